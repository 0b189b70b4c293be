"""The stages of a spectrum from ever larger minorants, and eigenfunctions and true functions for any inputs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import mpmath as mp
import numpy as np

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.source import Measure, Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.core.trend import OVERWHELMING, has_trend
from theorywb.spectra.laws import stationary_growth
from theorywb.spectra.multivariate.subspace.landmarks import LandmarkCoefficients, LandmarkSolver
from theorywb.spectra.multivariate.subspace.minorant import MinorantHead, Solver, TwoMoments, WholeSpectrum
from theorywb.spectra.multivariate.subspace.radial import RadialSolver
from theorywb.spectra.multivariate.subspace.tensor import TensorSolver

# The relative error at each level that does not justify the next, unless more digits are asked for. It is that
# of D; its derivatives converge more slowly, and are allowed more.
_ENOUGH_FOR_SUMS = (1e-9, 1e-5, 2e-3, 1e-2)
_ENOUGH_IN_MANY_DIMENSIONS = (1e-9, 5e-4, 2e-3, 1e-2)
_ENOUGH_AT_RANDOM = (1e-4, 2e-2, 2e-2)
_ENOUGH_FOR_EIGENVALUES = (1e-10, 1e-6, 1e-4, 1e-4)


def solver_for(problem: Problem) -> Solver:
    if has_trend(problem.kernel, problem.inputs.sample(64), OVERWHELMING):
        return LandmarkSolver(problem)
    return RadialSolver.of(problem) or TensorSolver.of(problem) or LandmarkSolver(problem)


class WithEigenfunctions(Source):
    """For a Source that has only eigenvalues of its own."""

    problem: Problem

    @cached_property
    def solver(self) -> Solver:
        return solver_for(self.problem.at_sample_values)

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """Errors are the change from a smaller minorant, whose functions may mix where eigenvalues overlap."""
        solver, count = self.solver, min(count, self.rank or count)
        resolved = (
            (level, solver.minorant(level).counts[: solver.resolved(level)].sum()) for level in range(1, solver.levels)
        )
        if (level := next((level for level, known in resolved if known >= count), None)) is None:
            known = solver.minorant(solver.levels - 1).counts[: solver.resolved(solver.levels - 1)].sum()
            raise NoAnswerError(
                f"The solver resolves {known} eigenfunctions of this problem, and {count} were asked for."
            )
        fine, coarse, sample = (
            solver.minorant(level),
            solver.minorant(level - 1),
            self.problem.inputs.sample(200 + 3 * count),
        )
        own, others = fine.leading(count), coarse.leading(count + count // 2 + 10)
        points = np.concatenate([x, sample])
        found, before = fine.functions(points, count), coarse.functions(points, len(others))
        near = (
            abs(fine.values[own] - coarse.values[others, None])
            <= solver.errors(level)[own] + solver.errors(level - 1)[others, None]
        )
        mixing = np.linalg.lstsq(before[len(x) :], found[len(x) :])[0] * near
        change = abs(found - before @ mixing)
        floor = (
            np.sqrt(np.mean(change[len(x) :] ** 2, axis=0)) + ((fine.noise + fine.further_errors) / fine.values)[own]
        )
        kind = "standard_error" if fine.is_random else "estimate"
        return Estimate(found[: len(x)], SAFETY * change[: len(x)] + floor, kind)  # type: ignore[arg-type]

    def measure(self, truth: Truth | Teacher | Labels) -> Measure:
        return LandmarkCoefficients(LandmarkSolver(self.problem.at_sample_values), truth)


class SubspaceSource(WithEigenfunctions):
    """A sum is bracketed by the moments that a minorant leaves. Where that is wide, `further` may have a law."""

    counts_multiplicities, widest, largest_z = True, 1.0, 1e60

    def __init__(self, problem: Problem, further: Source | None = None) -> None:
        self.problem, self._further = problem, further
        self.largest_z = further.largest_z if further else self.largest_z
        self._sums: dict[int, tuple[MinorantHead, TwoMoments | None]] = {}

    @cached_property
    def rank(self) -> int | None:
        valued = self.problem.at_sample_values
        if not valued.kernel.structure.has_finite_rank:
            return None
        solver = self.solver if isinstance(self.solver, LandmarkSolver) else LandmarkSolver(valued)
        return solver.rank

    def stages(self, request: Request) -> Iterator[Stage]:
        is_default = request.digits <= DEFAULT_DIGITS + 2
        for level in range(self.solver.levels) if not request.summand or request.summand.z < 1e60 else ():
            own = self.solver.minorant(level)
            is_exhausted = own.left.value < 2 * own.left.error < 1e-10 * own.values[own.apart] and not own.rivals
            if request.summand:
                enough = (
                    _ENOUGH_AT_RANDOM
                    if own.is_random
                    else _ENOUGH_IN_MANY_DIMENSIONS
                    if self.problem.inputs.dim > 2
                    else _ENOUGH_FOR_SUMS
                )
                yield Stage(*self._summed(level), enough[level] * is_default * (1 + 2 * request.summand.pole))
            else:
                yield (stage := self._listed(level, request, is_exhausted))
                listed, sizes = stage.head.levels(request.count, request.distinct)
                is_whole = stage.final or (len(sizes) if request.distinct else sum(sizes)) >= request.count
                if (
                    is_default
                    and is_whole
                    and 10.0**-listed.digits < (2e-2 * level if own.is_random else _ENOUGH_FOR_EIGENVALUES[level])
                ):
                    return
            if is_exhausted:
                break
        if self._further and request.summand:
            yield from self._further.stages(request)

    def _summed(self, level: int) -> tuple[MinorantHead, TwoMoments | None]:
        own = self.solver.minorant(level)
        if self.solver.is_whole(level):
            return self._sums.setdefault(level, (WholeSpectrum(own), None))
        return self._sums.setdefault(level, (MinorantHead(own), TwoMoments(own, self.solver.shortfalls(level))))

    def _listed(self, level: int, request: Request, is_exhausted: bool) -> Stage:
        own, resolved, inputs = self.solver.minorant(level), self.solver.resolved(level), self.problem.inputs
        known = own.counts[:resolved].sum()
        points = None if inputs.finite_points is None else len(inputs.finite_points)
        beyond = np.append(own.values + self.solver.errors(level), own.left.value + own.left.error)[resolved]
        floor = max(beyond, own.noise) if beyond < 1e-9 * own.values[own.apart] else 0
        return Stage(self.solver.listed(level, request), final=known in (self.rank, points), floor=floor)

    def logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate | None:
        """The trace may be known without the eigenvalues."""
        trace = self.problem.at_sample_values.trace
        is_trace = not z and derivative == 1 and trace.error_kind != "standard_error"
        return Estimate(mp.mpf(trace.value), mp.mpf(trace.error), trace.error_kind) if is_trace else None

    def growth(self) -> Growth | None:
        if self._further:
            return self._further.growth()
        if self.rank:
            return Growth.of_rank(self.rank) if self.problem.kernel.structure.has_finite_rank else None
        return stationary_growth(self.problem)
