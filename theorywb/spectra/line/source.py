"""The stages of the solver on the line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.line_function import LineFunction
from theorywb.model.folding import folded
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import DoubleHead
from theorywb.spectra.core.source import GOOD_ENOUGH, DecayHints, Measure, Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.laws import stationary_growth, widom
from theorywb.spectra.line.coefficients import LineCoefficients
from theorywb.spectra.line.discrete import Goal, deep_level
from theorywb.spectra.line.eigenfunctions import eigenfunctions
from theorywb.spectra.line.laws import phase_space_count
from theorywb.spectra.line.layout import LineLayout
from theorywb.spectra.line.refine import LineSolution, solve
from theorywb.spectra.line.tail import ResolvedSpectrum

MOST_EIGENVALUES = 800
_FINEST = 1e-13
_ROUGH_DIGITS, _ROUGH_MODES = 2, 70
_FIRST_MODES, _MORE_MODES, _VARIANCE_MODES, _RANK_MODES = 240, 600, 64, 20
# In balls, for a smooth kernel and for one with a kink: the most modes, and those that a tail is fitted to.
_MOST_IN_BALLS, _FOR_TAIL_IN_BALLS = {True: 400, False: 190}, {True: 320, False: 110}
_CHEAP_PANELS = 20  # with more, a kinked kernel's errors are left wider unless more digits were asked for
_ENTIRE = (sp.Add, sp.Mul, sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.sinc, sp.erf, sp.erfc)


def line_source(problem: Problem) -> Source:
    if problem.at_sample_values.is_singular:
        from theorywb.spectra.line.singular import SingularSource

        return SingularSource(problem)
    return LineSource(problem)


class LineSource(Source):
    """Panel quadrature, refined until two orders agree; see `galerkin`, `refine` and `tail`."""

    problem: Problem
    widest, largest_z = 0.5, 1e300

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.advice = " A callable works in doubles; a formula would go further." * (problem.kernel.expr is None)
        self._layout = LineLayout(problem.at_sample_values)
        self._solutions: dict[tuple[Goal, LineSolution | None], LineSolution] = {}
        self._resolved: dict[LineSolution, ResolvedSpectrum] = {}

    def stages(self, request: Request) -> Iterator[Stage]:
        if request.summand is None:
            goal = Goal(min(request.count, MOST_EIGENVALUES), max(10.0**-request.digits, _FINEST))
            yield _listed(self._leading(goal))
            return
        for solution in self._solutions_for_sums(request.reach, request.digits):
            resolved = self._resolved.setdefault(solution, ResolvedSpectrum(self._layout, solution))
            yield Stage(resolved.head, resolved.leftover, _FINEST)
            is_cheap = len(resolved.head) < (60 if self._layout.is_smooth else 25)
            enough = 1e-11 if is_cheap or request.digits > DEFAULT_DIGITS + 2 else GOOD_ENOUGH
            yield Stage(resolved.head, resolved.law or resolved.leftover, enough)

    def _solutions_for_sums(self, log_z: float, digits: int) -> Iterator[LineSolution]:
        """In doubles; with more modes, if those were resolved; and in balls, if rounding was the limit."""
        if digits <= _ROUGH_DIGITS:
            if self._layout.is_smooth:
                yield self._leading(Goal(_ROUGH_MODES * 2 // 3, 1e-9))
            else:
                yield self._solve(Goal(_ROUGH_MODES, 1e-9))
        yield (plain := self._solve(Goal(_FIRST_MODES, 1e-11)))
        if len(plain.roots) == _FIRST_MODES and plain.errors[-1] < 1e-6:
            yield (plain := self._solve(Goal(_MORE_MODES, 1e-10)))
        most = _FOR_TAIL_IN_BALLS[smooth := self._layout.is_smooth]
        if self._can_raise_precision and np.count_nonzero(plain.fine.roots > 3e3 * plain.fine.noise) < most:
            start = self._solve(Goal(most // 4, 1e-10))
            yield self._solve(Goal(most, 1e-12 if smooth else 1e-10, deep_level(log_z)), start)

    def _leading(self, goal: Goal) -> LineSolution:
        """In doubles, unless their rounding stands in the way of the goal and more bits are worth their cost."""
        plain = self._solve(goal)
        rounded = len(plain.roots) < goal.count or (plain.fine.noise / plain.roots[-1]) ** 2 > goal.tolerance / 2
        if plain.reaches(goal) or not rounded or not self._can_raise_precision:
            return plain
        is_costly = not self._layout.is_smooth and len(plain.fine.mesh) > _CHEAP_PANELS
        if is_costly and len(plain.roots) >= goal.count and goal.tolerance >= 10.0 ** -(DEFAULT_DIGITS + 2):
            return plain
        most = _MOST_IN_BALLS[self._layout.is_smooth]
        return plain if len(plain.roots) > most else self._solve(replace(goal, count=min(goal.count, most)), plain)

    def _solve(self, goal: Goal, start: LineSolution | None = None) -> LineSolution:
        """In doubles; or in balls, if there is a solution to start from."""
        if (goal, start) not in self._solutions:
            self._solutions[goal, start] = solve(self._layout, goal, start)
        return self._solutions[goal, start]

    @property
    def _can_raise_precision(self) -> bool:
        """More bits do not help with a kink off the diagonal, or with a term that is too narrow for the nodes."""
        return self.problem.kernel.expr is not None and not self._layout.is_crossed and not self._layout.narrow_terms

    @cached_property
    def rank(self) -> int | None:
        """Pivots in high precision decide, if the formula or a sudden drop of the eigenvalues suggests a rank."""
        if not self._layout.is_smooth or self._layout.narrow_terms:
            return None
        plain = self._solve(Goal(_RANK_MODES, 1e-10))
        count, expected = len(plain.roots), self._layout.problem.kernel.structure.has_finite_rank
        if not expected and not (plain.fine.roots[count : count + 1] < 1e-3 * plain.roots[-1]).all():
            return None
        while not (found := self._solve(Goal(count + 1, 1e-10), plain)).fine.complete:
            if not expected or (count := 2 * count) > _MOST_IN_BALLS[True]:
                return None
        return len(found.roots)

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        solution = self._leading(Goal(min(count, MOST_EIGENVALUES) + 3, 1e-10, vectors=True, sharp=True))
        if len(solution.roots) < count and not solution.fine.complete:
            raise NoAnswerError(f"The solver resolves {len(solution.roots)} eigenfunctions; {count} were asked for.")
        return eigenfunctions(self._layout, solution, x, count)

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        solution = self._solve(Goal(_VARIANCE_MODES, 1e-11, vectors=True))
        count = max(1, int(np.count_nonzero(solution.errors < 1e-7)))
        found = []
        for modes in (solution.fine, solution.coarse):
            x = self._layout.nodes(modes.mesh, modes.weights.shape[1]).ravel()
            found.append((modes.roots[:count] ** 2, self._layout.kernel(x, x) @ modes.vectors[:, :count] ** 2))
        return found

    def measure(self, truth: Truth | Teacher | Labels) -> Measure:
        assert isinstance(truth, LineFunction | Teacher)
        return LineCoefficients(self._layout.problem, truth)

    @cached_property
    def _kink(self) -> widom.Kink | None:
        return widom.leading_kink(self.problem)

    def growth(self) -> Growth | None:
        if self._kink and (one_period := folded(self.problem)):
            return LineSource(one_period).growth()
        if (found := stationary_growth(self.problem)) or (kink := self._kink) is None:
            return found
        return widom.WidomLaw.from_kink(self.problem, kink).growth(
            self,
            slower=widom.slower_exponents(self.problem, kink),
            objection=lambda: widom.other_kink(self.problem, kink),
            out_of_reach=self._count_by_later_terms,
        )

    def _count_by_later_terms(self) -> str | None:
        """The evidence for a kink whose leading term takes over only beyond the eigenvalues that can be resolved."""
        solution, kink = self._solve(Goal(_FIRST_MODES, 1e-11)), self._layout.kink
        if kink is None or not (count := solution.count_within(1e-3)):
            return None
        last = -2 * np.log(solution.roots[count - 1])
        leading, full = (
            phase_space_count(replace(kink, terms=terms), solution.fine, last)(last)
            for terms in (kink.terms[:1], kink.terms)
        )
        if self._layout.hidden_trace(np.exp(-last)) or not (
            leading < 0.85 * full and abs(full - count) < 0.1 * count + 2
        ):
            return None
        return f"with the kernel's later terms the law counts {full:.0f} eigenvalues where {count} were resolved"

    def decay_hints(self) -> DecayHints:
        expr = self.problem.kernel.expr
        is_entire = expr is not None and not self._layout.is_unbounded and _is_entire(expr)
        return DecayHints((60, 120), self._kink and self._kink.power, is_entire, is_kernel=True)


def _listed(solution: LineSolution) -> Stage:
    """An eigenvalue without one sure digit may come from a panel that could not be resolved, and stand for 0."""
    fine, errors = solution.fine, solution.errors
    count = len(errors) if errors[-1] <= 0.5 else int(np.count_nonzero(errors <= 0.5))
    head = DoubleHead(solution.roots[:count], np.where(errors > 0.1, 1, errors)[:count])
    rounded = not fine.bits and (fine.roots[len(errors) : len(errors) + 1] < 40 * fine.noise).any()
    return Stage(head, final=fine.complete, floor=2000 * fine.noise**2 * rounded)


def _is_entire(expr: sp.Expr) -> bool:
    operations = (part for part in sp.preorder_traversal(expr) if part.args and part.has(X, Y))
    return all(
        isinstance(part, _ENTIRE) or (part.is_Pow and part.exp.is_Integer and part.exp > 0) for part in operations
    )
