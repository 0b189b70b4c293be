"""The leading eigenvalues by Galerkin's method (stationary kernels) or Nyström's (the others), at several orders."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import CHOLESKY_NOISE
from theorywb.formulas.symbols import DISTANCE, X
from theorywb.model.inputs import Line
from theorywb.model.inputs.independent import evaluable
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.spectra.core.safety import SAFETY, disagreement
from theorywb.spectra.core.trend import OVERWHELMING, has_trend
from theorywb.spectra.multivariate.axis import Axis
from theorywb.spectra.multivariate.box.cuts import Cuts
from theorywb.spectra.multivariate.box.galerkin import Galerkin
from theorywb.spectra.multivariate.box.modes import ROUNDING, Modes
from theorywb.spectra.multivariate.box.nystrom import all_eigenvalues, eigenvalues_beside_trend, leading_eigenvalues
from theorywb.spectra.multivariate.box.rules import Counts, Rule, Rules, size
from theorywb.spectra.multivariate.cost import affordable
from theorywb.spectra.multivariate.differences import Detail, details

_BLOCKS = (300, 1500)  # the size of a Galerkin block at each level
_NODES = {2: ((12, 17, 24), (28, 40, 56)), 3: ((6, 8, 10), (9, 12, 16))}  # on an uncut axis, at each level
_TRACE_NODES = {2: (48, 65, 96), 3: (24, 33, 48)}
_MOST_DENSE = {2: (1000, 3136), 3: (1000, 4096)}  # the nodes of a matrix that is formed, at each level
_MOST_NODES, _MOST_TRACE_NODES = (30_000, 40_000), 500_000
_MOST_COLUMNS, _MOST_ENTRIES = (300, 1000), (3_000_000, 12_000_000)  # of the factor of a larger matrix
_LEAST_SHRINKING = 0.6  # of the orders, to keep the matrix of a kink small enough to be formed
_PHASE_A_DEGREE = 1.4  # polynomials resolve a wave whose phase across the box is below about twice their degree
_FINE, _FINER_THAN_THE_REST = 1 / 50, 1 / 4  # a narrow term's width, as a share of the span and of the widest term's


@dataclass(frozen=True)
class Operator:
    """A kernel with the same density on each of its inputs. Its `kernel` and `axis` measure them from the `origin`."""

    problem: Problem

    @cached_property
    def origin(self) -> sp.Expr:
        """Near the inputs, if they are far from 0 and both formulas can be shifted exactly."""
        density = self.problem.density
        return sp.S.Zero if None in (self.problem.kernel.expr, density.shape.expr) else Line(density).origin

    @cached_property
    def kernel(self) -> Kernel:
        kernel = evaluable(self.problem.kernel)
        if self.origin == 0 or kernel.expr is None:
            return kernel
        space, held = kernel.space, sp.Dummy(nonnegative=True)
        moved = {held: DISTANCE} | {symbol: symbol + self.origin for pair in space.pairs for symbol in pair}
        return replace(kernel, expr=space.in_coordinates(kernel.expr.xreplace({DISTANCE: held})).xreplace(moved))

    @property
    def dim(self) -> int:
        return self.kernel.space.dim

    @cached_property
    def axis(self) -> Axis:
        density, origin = self.problem.density, self.origin
        if origin == 0 or density.shape.expr is None:
            return Axis(density)
        peaks = tuple(peak._replace(place=peak.place - origin) for peak in density.shape.peaks)
        shape = replace(density.shape, expr=density.shape.expr.xreplace({X: X + origin}), peaks=peaks)
        return Axis(replace(density, shape=shape, lower=density.lower - origin, upper=density.upper - origin))

    @cached_property
    def cuts(self) -> Cuts:
        return Cuts.of(self.kernel, self.axis)

    @property
    def unshifted_cuts(self) -> tuple[frozenset[sp.Expr], ...]:
        return tuple(frozenset(place + self.origin for place in places) for places in self.cuts.places)

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.kernel, self.axis, self.cuts)

    @cached_property
    def galerkin(self) -> Galerkin | None:
        """None unless the kernel is stationary and one family of polynomials suits the density."""
        found = Galerkin(self.kernel, self.axis)
        if not found.is_stationary or self.axis.has_narrow_modes:
            return None
        typical = self.axis.density.quantile(np.random.default_rng(0).random((64, self.dim)))
        return None if has_trend(self.kernel, typical, OVERWHELMING) else found

    @cached_property
    def trace(self) -> Estimate:
        """From integrals on the line where the formula allows, and otherwise from finer rules than the matrices'."""
        if (known := self.problem.trace).error_kind != "standard_error":
            return Estimate(known.value, known.error + ROUNDING * known.value)
        rules = map(self.rules.rule, self.rules.within(_TRACE_NODES[self.dim], _MOST_TRACE_NODES))
        *others, fine = (float((self.kernel(x, x) * weights).sum()) for x, weights in rules)
        error = disagreement(fine, others) + ROUNDING * fine + self.cuts.unseen
        if not error < fine:
            raise NoAnswerError("The integral of K(x, x) under the density does not settle at a positive number.")
        return Estimate(fine, error)

    def points(self, count: int) -> np.ndarray:
        """Points whose coordinates are drawn from the nodes of every piece."""
        random, (counts,) = np.random.default_rng(0), self.rules.within(_NODES[2][1][-1:], 10**12)
        return np.column_stack([random.choice(nodes, count) for nodes, _ in self.rules.axes(counts)])

    @cached_property
    def _details(self) -> list[Detail]:
        return details(self.kernel, self.axis.span)

    @property
    def has_several_terms(self) -> bool:
        return len(self._details) > 1

    def _trace_of(self, terms: list[Detail]) -> float:
        if not terms:
            return 0.0
        x, weights = self.rules.rule(self.rules.within(_NODES[self.dim][0], _MOST_NODES[0])[-1])
        return sum(float(abs(replace(self.kernel, expr=detail.term)(x, x)) @ weights) for detail in terms)

    def _waves(self, degrees: np.ndarray) -> list[Detail]:
        return [detail for detail in self._details if (detail.phases > _PHASE_A_DEGREE * degrees).any()]

    @cached_property
    def fine_trace(self) -> float:
        """That of the terms whose scale lies beyond the resolved eigenvalues, so that no law fitted to those has it."""
        widest = max((detail.width for detail in self._details if np.isfinite(detail.width)), default=0.0)
        least = min(_FINE * self.axis.span, _FINER_THAN_THE_REST * widest)
        narrow = [detail for detail in self._details if detail.width < least]
        return self._trace_of(narrow) + self._trace_of(self._waves(np.array(_NODES[self.dim][1][-1])))

    def modes(self, level: int, kink_power: float | None) -> Modes:
        """At level 0 or 1. Nyström's error falls as nodes^(−kink_power), which is extrapolated away if it is known."""
        return self._by_galerkin(self.galerkin, level) if self.galerkin else self._by_nystrom(level, kink_power)

    def _by_galerkin(self, galerkin: Galerkin, level: int) -> Modes:
        orders = galerkin.orders(_BLOCKS[level] * (2**self.dim if self.axis.is_symmetric else 2))
        count = galerkin.panel_nodes(orders)
        fine, coarse = galerkin.solve(orders, count), galerkin.solve((0.84 * orders).astype(int), count - 3)
        self._refuse_negative(fine.values, coarse.values)
        values = fine.values[: len(coarse.values)]
        modes = Modes.of(values, abs(values - coarse.values) + 4 * self.dim * fine.miss * abs(values), self.trace)
        left = abs(self.trace.value - fine.values.sum())
        modes = modes.widened(min(left, self._trace_of(self._waves(orders))))
        doubt = disagreement(fine.squares, [coarse.squares]) + 10 * (ROUNDING + self.dim * fine.miss) * fine.squares
        return modes.widened(np.sqrt(modes.missed_square(Estimate(fine.squares, doubt))))

    def _plan(self, level: int, has_kink: bool) -> tuple[list[Counts], int | None]:
        """The nodes of three orders, and the columns of a factor; None if the whole matrices are formed."""
        orders, thrift = _NODES[self.dim][level], affordable(self.kernel)
        counts, shrinking = self.rules.counts(orders, int(_MOST_DENSE[self.dim][level] * min(1, 2 * thrift) ** 0.5))
        if not self.rules.is_cut or shrinking >= (_LEAST_SHRINKING if has_kink else 1):
            return counts, None
        # A factor gains from twice the nodes on each axis, so long as it can keep all its columns.
        entries = int(_MOST_ENTRIES[level] * thrift)
        counts, shrinking = self.rules.counts([2 * n for n in orders], entries // _MOST_COLUMNS[level])
        counts = counts if shrinking > 1 / 2 else self.rules.within(orders, int(_MOST_NODES[level] * thrift**0.5))
        return counts, min(_MOST_COLUMNS[level], entries // size(counts[-1]))

    def _by_nystrom(self, level: int, kink_power: float | None) -> Modes:
        counts, rank = self._plan(level, kink_power is not None)
        rules = [self.rules.rule(own, kink_power is not None) for own in counts]
        power = kink_power if rank is None and self.axis.is_bounded and not self.axis.has_narrow_modes else None
        if apart := self._beside_trend(rules, counts, rank, power):
            return apart.widened(self.cuts.unseen)
        if rank is None:
            found, deficit = [all_eigenvalues(self.kernel, *rule) for rule in rules], np.zeros(1)
            self._refuse_negative(found[2], found[1])
        else:
            solved = [leading_eigenvalues(self.kernel, *rule, rank) for rule in rules]
            found, deficit = [values for values, _ in solved], solved[-1][1]
        fine, change = self._limit(found, counts, power)
        *others, trace = (float(self.kernel(x, x) @ weights) for x, weights in rules)
        missed = abs(trace - self.trace.value) - self.trace.error - disagreement(trace, others) - 10 * ROUNDING * trace
        return Modes.of(fine, change + deficit, self.trace).widened(max(SAFETY * missed, self.cuts.unseen))

    def _beside_trend(
        self, rules: list[Rule], counts: list[Counts], rank: int | None, power: float | None
    ) -> Modes | None:
        """Return the modes of a kernel that has a trend on each rule, and None for any other."""
        solved = []
        for rule in rules:
            graded = eigenvalues_beside_trend(self.kernel, *rule, rank)
            if graded is None:
                return None
            solved.append(graded)
        finest = solved[-1]
        apart = int(np.sum(finest.values > 2 * finest.rest_trace))
        large = [graded.values[:apart] for graded in solved]
        small = [graded.values[apart:] for graded in solved]

        *others, total = (float(graded.values[apart:].sum() + graded.left_trace) for graded in solved)
        rounding = finest.rounding[apart:].sum() + CHOLESKY_NOISE * finest.rest_trace
        trace = Estimate(total, disagreement(total, others) + rounding + self.cuts.unseen)
        rest = Modes.of(*self._limit(small, counts, power), trace)
        values = np.concatenate([large[-1], rest.values])
        errors = np.concatenate([SAFETY * self._limit(large, counts, None)[1], rest.errors])
        return Modes(values, errors + (finest.rounding + SAFETY * finest.deficits)[: len(values)], trace, apart)

    def _limit(
        self, found: list[np.ndarray], counts: list[Counts], power: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues that three orders tend to, and by how much they still change."""
        rough, coarse, fine = (values[: min(map(len, found))] for values in found)
        step, earlier = abs(fine - coarse), abs(coarse - rough)
        if self.cuts.is_crossed:
            return fine, np.maximum(step, earlier)
        if not power:
            # The steps shrink at least as 1/nodes; a step that is much smaller may be an accident, or be geometric.
            return fine, np.maximum(step, np.minimum(earlier / 4, 100 * step))
        nodes = np.array([np.prod([(pieces + 0.5).sum() for pieces in own]) for own in counts]) ** (1 / self.dim)
        gains = 1 / ((nodes[1:] / nodes[:-1]) ** power - 1)
        fine, coarse = fine + gains[1] * (fine - coarse), coarse + gains[0] * (coarse - rough)
        # On a cut axis the pieces' orders are rounded, and so are not quite in the ratio that is assumed.
        return fine, np.maximum(abs(fine - coarse), step / (10 if self.rules.is_cut else 30))

    def _refuse_negative(self, fine: np.ndarray, coarse: np.ndarray) -> None:
        if fine[-1] + SAFETY * abs(fine[-1] - coarse[-1]) < -1e-9 * fine[0]:
            raise InputError(f"The kernel {self.kernel.text} is not positive semidefinite in {self.dim} dimensions.")
