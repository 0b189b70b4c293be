"""The spectrum that the solver gives. It computes on demand, and keeps what it has computed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import mpmath as mp
import numpy as np

from theorywb.errors import NoAnswerError, notify
from theorywb.estimate import DEFAULT_DIGITS, Estimate
from theorywb.model.problem import Problem
from theorywb.model.quadrature import gauss
from theorywb.spectra.base import RawSpectrum
from theorywb.spectra.numeric.discrete import Goal
from theorywb.spectra.numeric.eigenfunctions import eigenfunctions
from theorywb.spectra.numeric.layout import Layout
from theorywb.spectra.numeric.refine import Solution, solve
from theorywb.spectra.numeric.sums import Summand

if TYPE_CHECKING:
    from theorywb.spectra.numeric.tail import Whole

MOST_EIGENVALUES = 800
LARGEST_Z = "1e300"
_FINEST = 1e-13
_FIRST_MODES, _MORE_MODES, _VARIANCE_MODES = 240, 600, 64
# In balls, for a smooth kernel and for one with a kink: the most modes, and those that a tail is fitted to.
_MOST_IN_BALLS, _FOR_TAIL_IN_BALLS = {True: 400, False: 190}, {True: 320, False: 110}
# Unless more digits are asked for, a sum over many modes that is this accurate is not worth a solve that costs
# ten times as much.
_GOOD_ENOUGH = 2e-7


class NumericSpectrum(RawSpectrum):
    """The spectrum by panel quadrature, refined until two orders agree; see `galerkin`, `refine` and `tail`."""

    method = "numeric"
    problem: Problem

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._layout = Layout(problem)
        self._solutions: dict[tuple[Goal, bool], Solution] = {}
        self._wholes: dict[Solution, Whole] = {}

    @property
    def rank(self) -> int | None:
        if not self._solutions:
            self._leading(Goal(20, 1e-10))
        for solution in list(self._solutions.values()):
            roots = solution.fine.roots
            ends = len(roots) <= len(solution.roots) or roots[len(solution.roots)] < 1e-5 * solution.roots[-1]
            if ends and not solution.fine.complete:
                self._leading(Goal(len(solution.roots) + 1, 1e-10))
        return next((len(s.roots) for s in self._solutions.values() if s.fine.complete), None)

    def compute_eigenvalues(self, count: int, digits: int) -> Estimate:
        solution = self._leading(Goal(min(count, MOST_EIGENVALUES), max(10.0**-digits, _FINEST)))
        roots, errors = solution.roots[:count], solution.errors[:count]
        values = (np.array([mp.mpf(root) for root in roots]) if roots[-1] < 1e-140 else roots) ** 2
        missing = 0 if solution.fine.complete else count - len(values)
        if missing and not solution.fine.bits and solution.fine.roots[len(values)] < 40 * solution.fine.noise:
            ceiling = 2000 * solution.fine.noise**2
            notify(
                f"Only {len(values)} eigenvalues stand above the rounding of doubles; the others are between 0 and "
                f"{ceiling:.1g}.{self._callable_hint}"
            )
            return Estimate(np.pad(values, (0, missing)), np.append(values * errors, np.full(missing, ceiling)))
        if missing or errors[-1] > 0.5:
            raise NoAnswerError(
                f"The solver resolves {np.count_nonzero(errors <= 0.5)} eigenvalues of this problem, and {count} were "
                "asked for. Sums over the spectrum do not need them all."
            )
        # A mode without one sure digit may be an artefact of a panel that could not be resolved, and stand for 0.
        return Estimate(values, values * np.where(errors > 0.1, 1, errors))

    def compute_eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        solution = self._leading(Goal(min(count, MOST_EIGENVALUES) + 3, 1e-10, vectors=True, sharp=True))
        if len(solution.roots) < count and not solution.fine.complete:
            raise NoAnswerError(f"The solver resolves {len(solution.roots)} eigenfunctions; {count} were asked for.")
        return eigenfunctions(self._layout, solution, x, count)

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        solution = self._solve(Goal(_VARIANCE_MODES, 1e-11, vectors=True))
        count = max(1, int(np.count_nonzero(solution.errors < 1e-7)))
        found = []
        for modes in (solution.fine, solution.coarse):
            x = modes.mesh.shifted(self.problem.origin).points(gauss(modes.weights.shape[1])[0]).ravel()
            found.append((modes.roots[:count] ** 2, self._layout.kernel(x, x) @ modes.vectors[:, :count] ** 2))
        return found

    def compute_logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        if z > mp.mpf(LARGEST_Z):
            raise NoAnswerError(f"The solver takes n/noise_variance up to {LARGEST_Z}.")
        aim = max(10.0**-digits, _FINEST)
        best, least, reach = None, 0.5 if derivative < 2 else 1.0, -np.inf
        for whole in map(self._whole, self._ladder(float(z))):
            summand = Summand.at(z, derivative, whole.t[0])
            total, law = whole.total(summand, aim)
            reach = max(reach, whole.reach)
            if np.isfinite(total.value) and total.error <= least * total.value:
                best, least = (summand.unscaled(total), law), total.error / total.value if total.value else 0.0
            cheap_to_improve = len(whole.t) < (60 if self._layout.is_smooth else 25)
            if least <= max(aim, 1e-11 if cheap_to_improve or digits > DEFAULT_DIGITS + 2 else _GOOD_ENOUGH):
                break
        if best is None:
            raise NoAnswerError(
                "No law that can be trusted continues the eigenvalues that were resolved, so the solver supports "
                f"n/noise_variance only up to about {mp.nstr(mp.exp(reach), 1)} here.{self._callable_hint}"
            )
        self.tail = best[1] or self.tail
        return best[0]

    @property
    def _callable_hint(self) -> str:
        return " A callable works in doubles; a formula would go further." * (self.problem.kernel.expr is None)

    @property
    def _can_raise_precision(self) -> bool:
        return self.problem.kernel.expr is not None and not self._layout.is_crossed

    def _solve(self, goal: Goal, start: Solution | None = None) -> Solution:
        """In doubles; or in balls, if there is a solution to start from."""
        key = goal, start is not None
        if key not in self._solutions:
            self._solutions[key] = solve(self._layout, goal, start)
        return self._solutions[key]

    def _whole(self, solution: Solution) -> Whole:
        from theorywb.spectra.numeric.tail import Whole

        return self._wholes.setdefault(solution, Whole(self._layout, solution))

    def _leading(self, goal: Goal) -> Solution:
        for known in self._solutions.values():
            if known.reaches(goal) and known.goal.sharp >= goal.sharp:
                return known
        plain = self._solve(goal)
        rounded = len(plain.roots) < goal.count or (plain.fine.noise / plain.roots[-1]) ** 2 > goal.tolerance / 2
        if plain.reaches(goal) or not rounded or not self._can_raise_precision:
            return plain
        most = _MOST_IN_BALLS[self._layout.is_smooth]
        return plain if len(plain.roots) > most else self._solve(replace(goal, count=min(goal.count, most)), plain)

    def _ladder(self, z: float) -> Iterator[Solution]:
        """Solutions of rising cost, for a sum at z."""
        smooth = self._layout.is_smooth
        level = 10.0 ** -(10 * np.ceil(np.log10(max(z, 1e-290)) / 10 - 0.1))
        deep = [solution for solution in self._solutions.values() if 0 < solution.goal.level <= level]
        yield from deep[:1]
        plain = self._solve(Goal(_FIRST_MODES, 1e-11))
        yield plain
        if len(plain.roots) == _FIRST_MODES and plain.errors[-1] < 1e-6:
            plain = self._solve(Goal(_MORE_MODES, 1e-10))
            yield plain
        most = _FOR_TAIL_IN_BALLS[smooth]
        rounded = np.count_nonzero(plain.fine.roots > 3e3 * plain.fine.noise) < most
        if self._can_raise_precision and not deep and rounded:
            start = self._solve(Goal(most // 4, 1e-10))
            yield self._solve(Goal(most, 1e-12 if smooth else 1e-10, level), start)
