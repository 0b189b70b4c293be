"""The stages of the solver on two or three independent inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import mpmath as mp
import numpy as np
from flint import arb

from theorywb.base.errors import NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.model.kernels.rank import rank_on
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import DoubleHead
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.tail import Leftover, Request
from theorywb.spectra.laws import stationary_growth
from theorywb.spectra.laws.widom import WidomLaw
from theorywb.spectra.multivariate.box.discrete import Operator
from theorywb.spectra.multivariate.box.modes import Modes
from theorywb.spectra.multivariate.box.structure import CutKink, find_kink
from theorywb.spectra.multivariate.box.tail import CONSTANT_SLACK, BoxLaw, WithFineTerms, WithSecondLaw
from theorywb.spectra.multivariate.box.weyl import PhaseSpace
from theorywb.spectra.multivariate.subspace.source import SubspaceSource, WithEigenfunctions

MAX_DIM = 3
_FINEST = 1e-10  # the relative error that is not worth a finer solve
_WIDE = 0.02  # a relative error at which, without a law, the brackets of minorants are tried too
_RANK_POINTS = 1000
_CUTS = (0.5, 0.1, 1e-2, 1e-4)  # a head ends at the first eigenvalue with one of these relative errors


class BoxSource(WithEigenfunctions):
    """Two levels of discretisation (`discrete`), bracketed by the trace or continued by Widom's law (`tail`)."""

    problem: Problem
    widest, largest_z = 0.25, 1e200

    def __init__(self, problem: Problem) -> None:
        self.problem, self._operator = problem, Operator(problem.at_sample_values)
        self.quick_stages = 2 * len(_CUTS) + 1 if problem.inputs.dim == 2 else 2
        self._levels: dict[int, Modes] = {}
        self._brackets: dict[tuple[int, int], tuple[DoubleHead, Leftover | None]] = {}

    def stages(self, request: Request) -> Iterator[Stage]:
        if request.summand is None:
            yield self._listed(min(request.count, self.rank or request.count), request.digits)
            return
        for level in (0, 1):
            counts = sorted({self._count(level, tolerance) for tolerance in _CUTS} - {0}, reverse=True)
            yield from (Stage(*self._bracket(level, count), _FINEST * (count == counts[-1])) for count in counts)
        if self._fit:
            yield self._continued
        else:
            yield from (Stage(*self._bracket(1, count), _WIDE) for count in counts[-1:])
            yield from self._by_minorants.stages(request)

    @cached_property
    def _by_minorants(self) -> SubspaceSource:
        return SubspaceSource(self.problem)

    @cached_property
    def _continued(self) -> Stage:
        """The fitted law, with errors for the terms of the kernel that it does not describe."""
        assert self._kink and self._fit and self._fit.stage.tail
        tail = self._fit.stage.tail
        if self._share_without_kink > 0 and self._operator.has_several_terms:
            tail = WithSecondLaw(tail, self._fit, self._kink.next_power)
        if fine := self._operator.fine_trace:
            tail = WithFineTerms(tail, fine)
        return replace(self._fit.stage, tail=tail)

    @cached_property
    def _share_without_kink(self) -> float:
        assert self._kink
        return self._kink.substituted(self.sample_values).share_without(self.problem.at_sample_values.density)

    def logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate | None:
        """The trace is known without the eigenvalues."""
        trace = self._operator.trace
        return Estimate(mp.mpf(trace.value), mp.mpf(trace.error)) if not z and derivative == 1 else None

    def _listed(self, count: int, digits: int) -> Stage:
        first = self._modes(0)
        allowed = max(10.0**-digits, _FINEST) * first.values[:count] + 2 * first.noise
        modes = self._modes(level := int(count > len(first.values) or (first.errors[:count] > allowed).any()))
        known = self._count(level, 0.5)
        ceiling = (modes.values + modes.errors)[known] if known < len(modes.values) else np.inf
        return Stage(
            _head(modes, known), final=known == self.rank, floor=ceiling if ceiling <= 100 * modes.noise else 0
        )

    def _count(self, level: int, tolerance: float) -> int:
        return min(self._modes(level).resolved(tolerance), self.rank or 10**9)

    def _bracket(self, level: int, count: int) -> tuple[DoubleHead, Leftover | None]:
        if (level, count) not in self._brackets:
            modes = self._modes(level)
            values, errors, left = modes.values[:count], modes.errors[:count], modes.left_by(count)
            leftover = Leftover.from_sum(arb(left.value, left.error), arb(values[-1] + errors[-1]))
            head = DoubleHead(np.sqrt(values), errors / (values - errors))
            self._brackets[level, count] = head, None if count == self.rank else leftover
        return self._brackets[level, count]

    def _modes(self, level: int) -> Modes:
        if level not in self._levels:
            kink = None if self._operator.galerkin else self._kink
            power = float(kink.power.xreplace(self.sample_values)) if kink else None
            self._levels[level] = self._operator.modes(level, power)
        return self._levels[level]

    @cached_property
    def _kink(self) -> CutKink | None:
        density = self.problem.at_sample_values.density
        return find_kink(self.problem.kernel, self.sample_values, self._operator.unshifted_cuts, density)

    @cached_property
    def _law(self) -> WidomLaw | None:
        try:
            return WidomLaw.from_kink(self.problem, self._kink) if self._kink and self._share_without_kink < 1 else None
        except NoClosedFormError:
            return None

    @cached_property
    def _fit(self) -> BoxLaw | None:
        return BoxLaw.best(PhaseSpace.from_law(self._law), self._modes(1), self._operator.trace) if self._law else None

    @cached_property
    def rank(self) -> int | None:
        kernel = self._operator.kernel
        return rank_on(kernel, self._operator.points(_RANK_POINTS)) if kernel.structure.has_finite_rank else None

    def growth(self) -> Growth | None:
        if self.rank:  # which a parameter in an exponent, such as a degree, would change
            return Growth.of_rank(self.rank) if self.problem.kernel.structure.has_finite_rank else None
        if (found := stationary_growth(self.problem)) or (law := self._law) is None:
            return found

        def measure() -> list[Estimate]:
            """There is a fit only if its constant is within 20% and it accounts for the trace, whatever its error."""
            return [self._fit.measured * law.logdet_constant] if self._fit else []

        return law.growth(self, measure=measure, slack=CONSTANT_SLACK, widest=np.inf)


def _head(modes: Modes, count: int) -> DoubleHead:
    return DoubleHead(np.sqrt(modes.values[:count]), modes.errors[:count] / modes.values[:count])
