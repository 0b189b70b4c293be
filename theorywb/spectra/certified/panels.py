"""A quadrature rule for one input, with a proved bound on its error for the kernel's operator.

A positive semidefinite kernel is an inner product K(x, y) = ⟨Φ(x), Φ(y)⟩ of features. Its eigenvalues are those of the
operator T = ∫ Φ(x)⊗Φ(x) f(x) dx, and a quadrature rule replaces that integral by a sum. We bound the difference in the
*trace norm*, which is the sum of the absolute values of an operator's eigenvalues.

The support is cut into panels. On each, f(x) = (x − a)^α (b − x)^β g(x), and the Gauss rule for those powers is used.
Suppose that g(w) K(w, w̄) is analytic and at most M in size in a Bernstein ellipse of the panel. Then Φ extends
analytically to that ellipse, with ‖Φ(w)‖² = K(w, w̄), so g(w) Φ(w)⊗Φ(w) has a trace norm of at most M there. A rule with
m nodes is exact for its Chebyshev series up to the degree 2m − 1. The integral and the rule each have the total weight
W = ∫(x − a)^α (b − x)^β dx, so they differ by at most 2W times the error of that series.

A panel may also be left out. That errs by at most its part of the trace, ∫K(x, x) |f(x)| dx.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES
from theorywb.base.errors import NoProofError
from theorywb.formulas.enclosure import Interval, NotRealError, enclose
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.model.densities.density import Density
from theorywb.spectra.certified.ellipses import EllipseBound, Ellipses, Ends, bits_to_resolve
from theorywb.spectra.certified.ends import EndIntegral
from theorywb.spectra.certified.gauss import gauss_rule, weight_mass
from theorywb.spectra.certified.pieces import (
    EndPowers,
    branch_on,
    break_points,
    interquartile_range,
    shape_formula,
    split_end_powers,
)

# The numbers in this module only decide how much work is done. Any others would give a valid bound too.

_BITS = 96  # the precision of error bounds

# Each panel may err by the tolerance divided by this number, which is a typical number of panels.
_SHARES_OF_TOLERANCE = 8

# A panel is halved unless the formulas are analytic in an ellipse with this parameter. Its halves then need fewer nodes
# together. It is also halved if it needs more nodes than the next two numbers allow, which are a constant and a number
# for each decade of the tolerance, since long rules are slow to compute.
_LEAST_RHO = 1.5
_LONGEST_RULE = 60
_LONGEST_RULE_PER_DECADE = 2

# One panel is examined for every so many nodes that are allowed. That bounds the time before a refusal.
_NODES_PER_EXAMINED_PANEL = 4

# An unbounded support is cut at a distance that starts at a typical spread of the inputs, and grows by this factor at
# most so many times.
_CUT_GROWTH = sp.Rational(5, 4)
_MOST_CUT_STEPS = 60


class TooManyNodesError(NoProofError):
    """The tolerance cannot be met within the limit on the nodes. A looser tolerance may be."""


@dataclass(frozen=True)
class GaussPanel:
    """A GaussPanel is an interval with its density, and the number of nodes of its Gauss rule."""

    ends: Ends
    density: EndPowers
    count: int

    def nodes_and_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes, and the weights that integrate against the density, as balls at flint's precision."""
        left, right, rest = self.density
        bits = ctx.prec + bits_to_resolve(self.ends)
        unit_nodes, unit_weights = gauss_rule(self.count, left, right, ctx.prec)
        with ctx.workprec(bits):
            lower, upper = map(balls, self.ends)
            nodes = unit_nodes * (upper - lower) + lower
            return nodes, unit_weights * _stretch(self.ends, self.density) * balls(rest, {X: nodes})


def _stretch(ends: Ends, density: EndPowers) -> arb:
    """Return the factor by which the integral of (x − a)^α (b − x)^β exceeds that of t^α (1 − t)^β over [0, 1]."""
    lower, upper = ends
    return balls(upper - lower) ** (balls(density.left) + balls(density.right) + 1)


@dataclass(frozen=True)
class ProvedRule:
    """A ProvedRule is a set of `panels`, whose rules miss the operator by at most `error` in the trace norm."""

    panels: list[GaussPanel]
    error: arb

    @property
    def count(self) -> int:
        """The number of nodes."""
        return sum(panel.count for panel in self.panels)

    def nodes_and_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all the nodes and their weights, as balls at flint's precision."""
        nodes, weights = zip(*(panel.nodes_and_weights() for panel in self.panels), strict=True)
        return np.concatenate(nodes), np.concatenate(weights)


class RuleBuilder:
    """A RuleBuilder makes rules for a kernel in X and Y under the shape of a density, which is not normalised.

    The kernel must be one formula on both sides of the diagonal. It may depend on further inputs, which have the same
    value in both of its arguments. The error then holds for each value of those in their `real_ranges`.
    """

    def __init__(self, kernel: sp.Expr, density: Density, real_ranges: Mapping[sp.Symbol, Ends] | None = None) -> None:
        self._kernel = kernel
        self._density = density
        self._shape = shape_formula(density)
        self._real_ranges = dict(real_ranges or {})
        self._variance = kernel.xreplace({Y: X})
        self._breaks = break_points([self._shape, self._variance], (density.lower, density.upper))
        # What is known of a panel does not depend on the tolerance, so it is kept for the next rule.
        self._analytic_forms: dict[Ends, tuple[EndPowers, Ellipses] | None] = {}
        self._traces: dict[Ends, arb] = {}
        self._end_integrals: dict[tuple[sp.Expr, int], EndIntegral] = {}

    def rule(self, tolerance: arb, decades: int, most_nodes: int) -> ProvedRule:
        """Return a rule whose error is about `tolerance`, which lies so many `decades` below the trace.

        It raises TooManyNodesError if that takes more than `most_nodes`.
        """
        with ctx.workprec(_BITS):
            allowed = tolerance / _SHARES_OF_TOLERANCE
            longest_rule = _LONGEST_RULE + _LONGEST_RULE_PER_DECADE * decades
            points, error = self._bounded_breaks(allowed)
            pending = list(pairwise(points))
            panels: list[GaussPanel] = []
            node_count = 0
            for _ in range(len(pending) + most_nodes // _NODES_PER_EXAMINED_PANEL):
                ends = pending.pop()
                panel, panel_error = self._treatment(ends, allowed, longest_rule)
                if panel_error is None:
                    middle = (ends[0] + ends[1]) / 2
                    pending += [(ends[0], middle), (middle, ends[1])]
                    continue
                error += panel_error
                if panel:
                    panels.append(panel)
                    node_count += panel.count
                if node_count > most_nodes:
                    raise TooManyNodesError(self._reason_for_many_nodes())
                if not pending:
                    return ProvedRule(panels, error.upper())
        raise TooManyNodesError(
            f"The kernel and the density cannot be shown to be analytic near x = {float(ends[0]):.4g}."
        )

    def _reason_for_many_nodes(self) -> str:
        if self._density.lower.is_finite and self._density.upper.is_finite:
            return "The kernel or the density varies on so short a scale that too many quadrature points are needed."
        return (
            "The tails of the density are too heavy for the kernel's length scale, so that too many quadrature points "
            "are needed. Restrict the inputs with --domain."
        )

    def _treatment(self, ends: Ends, allowed: arb, longest_rule: int) -> tuple[GaussPanel | None, arb | None]:
        """Return the rule for an interval and its error. Without a rule it is left out, and without an error halved."""
        if self._trace_on(ends) <= allowed:
            return None, self._trace_on(ends)
        form = self._analytic_form(ends)
        if form is None:
            return None, None
        density, ellipses = form
        twice_weight = 2 * weight_mass(density.left, density.right) * _stretch(ends, density)

        def nodes_needed(bound: EllipseBound) -> float:
            return max(1.0, (bound.degree_for(allowed / twice_weight) + 1) / 2)

        bound = ellipses.best(nodes_needed, _LEAST_RHO)
        if bound is None or not nodes_needed(bound) <= longest_rule:
            return None, None
        count = math.ceil(nodes_needed(bound))
        return GaussPanel(ends, density, count), twice_weight * bound.truncation_error(2 * count - 1)

    def _analytic_form(self, ends: Ends) -> tuple[EndPowers, Ellipses] | None:
        """Return the density on an interval, and the ellipses of g(w) K(w, w̄). None if a choice stays open."""
        if ends not in self._analytic_forms:
            shape = branch_on(self._shape, ends)
            kernel = branch_on(self._kernel, ends)
            self._analytic_forms[ends] = None
            if not any(choice.has(X, Y) for choice in sp.Tuple(shape, kernel).atoms(*CHOICES)):
                density = split_end_powers(shape, ends)
                # SymPy must not cancel a factor of the density against one of the kernel: each has to be analytic.
                both = sp.Mul(density.rest, kernel, evaluate=False)
                self._analytic_forms[ends] = density, Ellipses(both, ends, self._real_ranges)
        return self._analytic_forms[ends]

    # The parts that are left out.

    @cached_property
    def _box(self) -> dict[sp.Symbol, Interval]:
        with ctx.workprec(_BITS):
            return {symbol: Interval.between(*span) for symbol, span in self._real_ranges.items()}

    def _integrand_on(self, ends: Ends) -> sp.Expr:
        """Return K(x, x) f(x) on an interval."""
        return branch_on(self._shape, ends) * branch_on(self._variance, ends)

    def _trace_on(self, ends: Ends) -> arb:
        """Return an upper bound on ∫K(x, x) |f(x)| dx over a bounded interval, which is infinite if none is found."""
        if ends not in self._traces:
            lower, upper = ends
            trace = arb.pos_inf()
            with ctx.workprec(_BITS + bits_to_resolve(ends)), suppress(NotRealError):
                size = enclose(self._integrand_on(ends), {**self._box, X: Interval.between(lower, upper)}).size
                trace = (size * balls(upper - lower)).upper() if size.is_finite() else self._trace_at_a_pole(ends)
            self._traces[ends] = trace
        return self._traces[ends]

    def _trace_at_a_pole(self, ends: Ends) -> arb:
        """Return a bound on the trace over an interval that ends at a break, where the integrand may be unbounded."""
        lower, upper = ends
        for point, direction in ((lower, 1), (upper, -1)):
            if point in self._breaks:
                if (point, direction) not in self._end_integrals:
                    neighbour = self._breaks[self._breaks.index(point) + direction]
                    segment = (point, neighbour) if direction > 0 else (neighbour, point)
                    integrand = self._integrand_on(segment)
                    self._end_integrals[point, direction] = EndIntegral.to_point(integrand, point, direction, self._box)
                trace = self._end_integrals[point, direction].from_u(1 / (upper - lower))
                if trace.is_finite():
                    return trace
        return arb.pos_inf()

    def _bounded_breaks(self, allowed: arb) -> tuple[list[sp.Expr], arb]:
        """Return the breaks with a finite cut in place of each infinite end, and the trace beyond the cuts."""
        points = list(self._breaks)
        error = arb(0)
        for place, direction in ((0, -1), (-1, 1)):
            if points[place].is_infinite:
                points[place], beyond = self._cut(direction, allowed)
                error += beyond
        return points, error

    def _cut(self, direction: int, allowed: arb) -> tuple[sp.Expr, arb]:
        """Return a point beyond which the trace towards +∞ or −∞ is within what is allowed, and that trace."""
        origin, distance = self._origin_and_spread(direction)
        end = direction * sp.oo
        if (end, direction) not in self._end_integrals:
            integrand = self._integrand_on((origin, end) if direction > 0 else (end, origin))
            self._end_integrals[end, direction] = EndIntegral.to_infinity(integrand, origin, direction, self._box)
        for _ in range(_MOST_CUT_STEPS):
            trace = self._end_integrals[end, direction].from_u(distance)
            if trace <= allowed:
                return origin + direction * distance, trace
            distance = _short_fraction(float(distance * _CUT_GROWTH))
        raise TooManyNodesError(
            f"The tail of the density towards {'−' if direction < 0 else ''}∞ is too heavy, or has a formula that "
            "cannot be bounded. Restrict the inputs with --domain."
        )

    def _origin_and_spread(self, direction: int) -> tuple[sp.Expr, sp.Expr]:
        """Return the last break in a direction, or the median if there is none, and the inputs' interquartile range."""
        (median,) = self._density.quantile([0.5])
        spread = _short_fraction(interquartile_range(self._density))
        finite_breaks = [point for point in self._breaks if point.is_finite]
        if not finite_breaks:
            return round(median / float(spread)) * spread, spread
        return finite_breaks[-1 if direction > 0 else 0], spread


def _short_fraction(number: float) -> sp.Rational:
    """Return a positive number rounded to two digits, as an exact fraction."""
    return sp.Rational(f"{number:.1e}")


class ShapeMass:
    """A ShapeMass gives the integral of a density's shape as a proved ball, by a rule for the constant kernel 1."""

    def __init__(self, density: Density) -> None:
        self._density = density
        self._builder = RuleBuilder(sp.S.One, density)

    def ball(self, decades: int, most_nodes: int) -> arb:
        """Return the integral to about so many digits. It raises TooManyNodesError if that takes too many nodes."""
        if self._density.unit:
            return arb(1)
        tolerance = arb(float(self._density.shape_mass.value)) * arb(10) ** -decades
        rule = self._builder.rule(tolerance, decades, most_nodes)
        with ctx.workprec(4 * decades + _BITS):
            _, weights = rule.nodes_and_weights()
            return weights.sum() + arb(0, rule.error)
