"""The quadrature rule for all the inputs together, as the product of a proved rule for each.

Write I_j for the integral over the j-th input, and Q_j for its rule. The products differ by a telescoping sum,

    Q_1 ⋯ Q_d − I_1 ⋯ I_d = Σ_j Q_1 ⋯ Q_(j−1) (Q_j − I_j) I_(j+1) ⋯ I_d.

In its j-th term only the j-th input has to be complex, while the others stay real and have the same value in both
arguments of the kernel. `panels` bounds Q_j − I_j for all those values at once. Each other factor multiplies that bound
by at most its total weight.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import NoProofError
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X, Y
from theorywb.model.densities.density import Density
from theorywb.model.problem import Problem
from theorywb.spectra.certified.panels import ProvedRule, RuleBuilder, ShapeMass, TooManyNodesError
from theorywb.spectra.certified.pieces import across_diagonal, has_choice_in_both_inputs, with_sinc

_BITS = 96  # the precision of error bounds

# The error in a density's mass changes every eigenvalue by the same share, so its rule may have many nodes cheaply.
_MOST_NODES_FOR_MASS = 10_000


class NotAnalyticError(NoProofError):
    """The kernel follows different formulas on the two sides of its diagonal, or of another line."""


@dataclass(frozen=True)
class BallPoints:
    """BallPoints are points of a `space`, with an array of balls for each of their `coordinates`."""

    space: Space
    coordinates: list[np.ndarray]

    def __getitem__(self, chosen: np.ndarray) -> BallPoints:
        return BallPoints(self.space, [coordinate[chosen] for coordinate in self.coordinates])

    def as_first_input(self) -> dict[sp.Symbol, np.ndarray]:
        """Return all the points as the values of a kernel's x."""
        return {x: coordinate for (x, _), coordinate in zip(self.space.pairs, self.coordinates, strict=True)}

    def as_second_input(self, index: int) -> dict[sp.Symbol, arb]:
        """Return one of the points as the value of a kernel's y."""
        return {y: coordinate[index] for (_, y), coordinate in zip(self.space.pairs, self.coordinates, strict=True)}


@dataclass(frozen=True)
class TensorRule:
    """A TensorRule is a quadrature rule for a kernel's operator, in units in which the trace is about 1.

    Attributes
    ----------
    space, kernel, variance
        The inputs, and the formulas for K(x, y) and for K(x, x) in their coordinates.
    axes
        The rule for each input, under the shape of its density.
    unit
        The exact number by which the weights are divided, so that the trace is about 1.
    scale
        A ball for the factor that turns an eigenvalue in these units into one of the problem.
    tolerance, error
        The error in the trace norm that was aimed at, and a proved bound on the one that was reached.
    """

    space: Space
    kernel: sp.Expr
    variance: sp.Expr
    axes: list[ProvedRule]
    unit: arb
    scale: arb
    tolerance: arb
    error: arb

    @property
    def count(self) -> int:
        """The number of nodes."""
        return math.prod(axis.count for axis in self.axes)

    def points_and_weights(self) -> tuple[BallPoints, np.ndarray]:
        """Return all the nodes and their weights, as balls at flint's precision."""
        nodes, weights = zip(*(axis.nodes_and_weights() for axis in self.axes), strict=True)
        coordinates = [grid.ravel() for grid in np.meshgrid(*nodes, indexing="ij")]
        products = math.prod(grid.ravel() for grid in np.meshgrid(*weights, indexing="ij"))
        return BallPoints(self.space, coordinates), products / self.unit


def kernel_along(space: Space, kernel: sp.Expr, axis: int) -> sp.Expr:
    """Return a kernel with one pair of coordinates named X and Y, and with each other y_i equal to its x_i."""
    if space.dim > 1 and _may_jump_where_inputs_meet(space, kernel):
        raise NotAnalyticError("The kernel may jump where its two inputs meet.")
    names = {y: x for x, y in space.pairs}
    names.update(zip(space.pairs[axis], (X, Y), strict=True))
    along = across_diagonal(kernel.xreplace(names))
    if along is None or has_choice_in_both_inputs(along):
        raise NotAnalyticError("The kernel is not smooth where its two inputs meet, or along another curve.")
    return along


def _may_jump_where_inputs_meet(space: Space, kernel: sp.Expr) -> bool:
    """Say whether a sign in the formula depends on both inputs.

    `across_diagonal` looks only beside the diagonal. A product rule also has points on it, where the sign is 0.
    """
    first, second = zip(*space.pairs, strict=True)
    return any(sign.has(*first) and sign.has(*second) for sign in kernel.atoms(sp.sign))


class Axes:
    """Axes makes the rules for a problem without parameters, whose inputs are independent.

    It raises NotAnalyticError if the kernel's formula has a kink where two coordinates meet.
    """

    def __init__(self, problem: Problem) -> None:
        self._space = problem.kernel.space
        self._densities = problem.inputs.independent_densities
        self._trace = float(problem.trace.value)
        self._kernel = with_sinc(self._space.in_coordinates(problem.kernel.expr))
        self._builders = [self._builder(axis) for axis in range(self._space.dim)]
        if self._space.dim == 1:  # a formula without |x − y| is quicker, and is defined at x = y
            self._kernel = kernel_along(self._space, self._kernel, 0)
        self._masses = {density: ShapeMass(density) for density in self._densities}
        self._rules: dict[tuple[int, int], TensorRule | TooManyNodesError] = {}

    def _builder(self, axis: int) -> RuleBuilder:
        ranges = {}
        for other, ((x, _), density) in enumerate(zip(self._space.pairs, self._densities, strict=True)):
            if other != axis:
                ranges[x] = (density.lower, density.upper)
        return RuleBuilder(kernel_along(self._space, self._kernel, axis), self._densities[axis], ranges)

    def rule(self, decades: int, most_nodes: int) -> TensorRule:
        """Return a rule that errs by about 10^−decades of the trace, or raise TooManyNodesError."""
        if (decades, most_nodes) not in self._rules:
            try:
                with ctx.workprec(4 * decades + _BITS):
                    self._rules[decades, most_nodes] = self._new_rule(decades, most_nodes)
            except TooManyNodesError as refusal:
                self._rules[decades, most_nodes] = refusal
        rule = self._rules[decades, most_nodes]
        if isinstance(rule, TooManyNodesError):
            raise rule
        return rule

    def _new_rule(self, decades: int, most_nodes: int) -> TensorRule:
        rough_masses = [float(density.shape_mass.value) for density in self._densities]
        normalisers = [density for density in self._densities if density.normalize]
        unit = arb(self._trace * math.prod(float(density.shape_mass.value) for density in normalisers))
        tolerance = (arb(10) ** -decades).mid()

        axes = []
        for axis, builder in enumerate(self._builders):
            other_masses = math.prod(rough_masses[:axis] + rough_masses[axis + 1 :])
            axes.append(builder.rule(tolerance * unit / other_masses, decades, most_nodes))
        if math.prod(axis.count for axis in axes) > most_nodes:
            raise TooManyNodesError("The inputs together need too many quadrature points for a proof.")

        scale = unit / math.prod((self._mass(density, decades) for density in normalisers), start=arb(1))
        variance = self._kernel.xreplace({y: x for x, y in self._space.pairs})
        error = self._error_of_product(axes, decades) / unit
        return TensorRule(self._space, self._kernel, variance, axes, unit, scale, tolerance, error.upper())

    def _mass(self, density: Density, decades: int) -> arb:
        return self._masses[density].ball(decades, _MOST_NODES_FOR_MASS)

    def _error_of_product(self, axes: list[ProvedRule], decades: int) -> arb:
        """Return the sum of the axes' errors, each multiplied by the total weights of the other axes."""
        if len(axes) == 1:
            return axes[0].error
        total_weights = []
        for axis, density in zip(axes, self._densities, strict=True):
            _, weights = axis.nodes_and_weights()
            total_weights.append(abs(weights).sum().max(self._mass(density, decades)))
        all_weights = math.prod(total_weights, start=arb(1))
        return sum((axis.error * all_weights / own for axis, own in zip(axes, total_weights, strict=True)), arb(0))
