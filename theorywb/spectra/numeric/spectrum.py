"""The Spectrum that the solver gives. It computes on demand, and keeps what it has computed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import mpmath as mp
import numpy as np

from theorywb.errors import NoAnswerError, notify
from theorywb.estimate import DEFAULT_DIGITS, Estimate
from theorywb.model.problem import Problem
from theorywb.spectra.base import Spectrum
from theorywb.spectra.numeric.discrete import Goal
from theorywb.spectra.numeric.layout import Layout
from theorywb.spectra.numeric.refine import Solution, solve
from theorywb.spectra.numeric.sums import Summand

MOST_EIGENVALUES = 800
LARGEST_Z = "1e300"
_FINEST = 1e-13
_FIRST_MODES, _MORE_MODES, _MODES_IN_BALLS = 240, 600, {True: 320, False: 150}
# Unless more digits are asked for, a sum over a kinked kernel that is this accurate is not worth a solve that costs
# ten times as much.
_GOOD_ENOUGH = 5e-8


class NumericSpectrum(Spectrum):
    """The spectrum by panel quadrature, refined until two orders agree; see `galerkin`, `refine` and `tail`."""

    method = "numeric"
    problem: Problem

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._layout = Layout(problem)
        self._solutions: dict[tuple[Goal, bool], Solution] = {}
        self._wholes: dict[int, object] = {}

    @property
    def rank(self) -> int | None:
        """Known to be finite once a computation has run into it: ask for the eigenvalues first."""
        if not self._solutions:
            self._leading(Goal(40, 1e-10))
        return next((len(s.roots) for s in self._solutions.values() if s.fine.complete), None)

    def compute_eigenvalues(self, count: int, digits: int) -> Estimate:
        solution = self._leading(Goal(count, max(10.0**-digits, _FINEST)))
        roots, errors = solution.roots[:count], solution.errors[:count]
        if roots[-1] < 1e-140:
            roots = np.array([mp.mpf(root) for root in roots])
        values = roots**2
        missing = 0 if solution.fine.complete else count - len(values)
        if missing and not solution.fine.bits and solution.fine.roots[len(values)] < 40 * solution.fine.noise:
            notify(
                f"Only {len(values)} eigenvalues stand above the rounding of doubles; the others are between 0 and "
                f"{2000 * solution.fine.noise**2:.1g}."
                + " As a formula, the kernel would be evaluated in higher precision."
                * (not self.problem.kernel.expr)
            )
            return Estimate(
                np.pad(values, (0, missing)),
                np.pad(values * errors, (0, missing), constant_values=2000 * solution.fine.noise**2),
            )
        if missing or errors[-1] > 0.1:
            known = int(np.count_nonzero(errors < 0.1))
            raise NoAnswerError(f"The solver resolves {known} eigenvalues of this problem, and {count} were asked for.")
        return Estimate(values, values * errors)

    def compute_eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        from theorywb.spectra.numeric.eigenfunctions import eigenfunctions

        solution = self._leading(Goal(count + 3, 1e-10, sharp=True))
        if len(solution.roots) < count and not solution.fine.complete:
            raise NoAnswerError(
                f"The solver resolves {len(solution.roots)} eigenfunctions, and {count} were asked for."
            )
        return eigenfunctions(self._layout, solution, x, count)

    def compute_logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        from theorywb.spectra.numeric.tail import Whole

        if z > mp.mpf(LARGEST_Z):
            raise NoAnswerError(f"The solver takes z = n/noise_variance up to {LARGEST_Z}.")
        aim = max(10.0**-digits, _FINEST)
        best: tuple[Estimate, str] | None = None
        enough = max(aim, 1e-11 if self._layout.is_smooth or digits > DEFAULT_DIGITS + 2 else _GOOD_ENOUGH)
        for solution in self._ladder(float(z)):
            whole = self._wholes.setdefault(id(solution), Whole(self._layout, solution))
            assert isinstance(whole, Whole)
            summand = Summand.at(z, derivative, whole.t[0])
            total, tail = whole.total(summand, aim)
            if best is None or total.error * abs(best[0].value) < best[0].error * total.value:
                best = summand.unscaled(total), tail
            if total.error <= enough * total.value < np.inf:
                break
        assert best
        found, tail = best
        if not found.error <= abs(found.value) * (0.5 if derivative < 2 else 1) and z * abs(found.value) ** 0.5 > 0:
            limit = mp.exp(
                min(whole.t[-1], whole.rest[1] - 3) if whole.rest[1] < whole.t[-1] + 3 else whole.rest[1] - 3
            )
            raise NoAnswerError(
                f"No law that can be trusted continues the {len(whole.t)} eigenvalues that were resolved, so the "
                f"solver supports n/noise_variance only up to about {mp.nstr(limit, 1)}."
                + " A callable works in doubles; a formula would go further."
                * (self.problem.kernel.expr is None)
            )
        if tail != "the trace":
            self.tail = tail
        return found

    def _solve(self, goal: Goal, start: Solution | None = None) -> Solution:
        """In doubles; or in balls, if there is a solution to start from."""
        key = goal, start is not None
        if key not in self._solutions:
            self._solutions[key] = solve(self._layout, goal, start, precise=start is not None)
        return self._solutions[key]

    def _can_raise_precision(self) -> bool:
        return self.problem.kernel.expr is not None and not self._layout.is_crossed

    def _leading(self, goal: Goal) -> Solution:
        if goal.count > MOST_EIGENVALUES:
            if self._leading(replace(goal, count=40)).fine.complete:
                return self._leading(replace(goal, count=40))
            raise NoAnswerError(f"The solver gives up to {MOST_EIGENVALUES} eigenvalues; `bounds` still sums them all.")
        for known in self._solutions.values():
            if known.reaches(goal) and known.goal.sharp >= goal.sharp:
                return known
        plain = self._solve(goal)
        rounded = len(plain.roots) < goal.count or (plain.fine.noise / plain.roots[-1]) ** 2 > goal.tolerance / 2
        if plain.reaches(goal) or not rounded or not self._can_raise_precision():
            return plain
        most = _MODES_IN_BALLS[self._layout.is_smooth] * 5 // 4
        if len(plain.roots) > most or (goal.count > most and len(plain.roots) == goal.count):
            return plain
        return self._solve(replace(goal, count=min(goal.count, most)), plain)

    def _ladder(self, z: float) -> Iterator[Solution]:
        """Solutions of rising cost, for a sum at z."""
        smooth = self._layout.is_smooth
        level = 10.0 ** -(10 * np.ceil(np.log10(max(z, 1e-290)) / 10 - 0.1))
        deep = [
            s for (g, precise), s in self._solutions.items() if precise and (0 < g.level <= level or s.fine.complete)
        ]
        yield from deep[:1]
        plain = self._solve(Goal(_FIRST_MODES, 1e-11))
        yield plain
        if len(plain.roots) == _FIRST_MODES and plain.errors[-1] < 1e-6:
            plain = self._solve(Goal(_MORE_MODES, 1e-10))
            yield plain
        most = _MODES_IN_BALLS[smooth]
        if self._can_raise_precision() and not deep and np.count_nonzero(plain.errors < 1e-6) < most:
            start = self._solve(Goal(most // 4, 1e-10))
            yield self._solve(Goal(most, 1e-12 if smooth else 1e-11, level * smooth), start)
