"""Wiener, bridge and Ornstein–Uhlenbeck kernels under power-law, linear and exponential densities.

For K = u(min)v(max), det(I + zK) is the Wronskian of the solutions of ψ″ = (a² + zcf)ψ that start as u from the lower
end and as v from the upper end, divided by c. It is entire in z, so the branch cuts of its parts cancel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from theorywb.algebra.exact import factor
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Z
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import Level
from theorywb.spectra.exact.bessel.solutions import EndSolution, Jet, elementary, jet_at, sum_of_terms, wronskian
from theorywb.spectra.exact.bessel.structure import DensityPiece, KernelFactors, laws
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.exact.precision import Sharpener

_BITS = 64  # of an eigenfunction's values, before they are rounded to doubles


@dataclass(frozen=True)
class BesselForm(ClosedForm):
    family = "Bessel and Airy functions"

    problem: Problem
    kernel: KernelFactors
    pieces: list[DensityPiece]
    left: EndSolution
    right: EndSolution

    @classmethod
    def recognise(cls, problem: Problem) -> BesselForm:
        pieces = laws(problem)
        kernel = KernelFactors.of(problem)
        return cls(problem, kernel, pieces, EndSolution(kernel, pieces[0], 1), EndSolution(kernel, pieces[-1], -1))

    @cached_property
    def followed(self) -> list[EndSolution]:
        """Those that are followed across the interval: away from a singular end, the way that rounding errors fade."""
        return [side for side in (self.left, self.right) if side.piece.direction == side.inward]

    @property
    def meeting_point(self) -> sp.Expr:
        """The point where the Wronskian is taken."""
        return self.left.piece.upper if self.left in self.followed else self.left.end

    @cached_property
    def jets(self) -> list[Jet]:
        jets = (side.jet if side in self.followed else elementary(side.factor) for side in (self.left, self.right))
        return [jet_at(jet, self.meeting_point) for jet in jets]

    @cached_property
    def determinant(self) -> sp.Expr:
        return sum_of_terms((c / self.kernel.c, special) for c, special in wronskian(*reversed(self.jets)))

    @cached_property
    def expansion(self) -> sp.Expr:
        """By the Liouville–Green approximation, with the amplitude that each end gives its solution."""
        (first, p), (second, q) = self.left.amplitude, self.right.amplitude
        length = sp.sqrt(self.kernel.c) * sp.Add(*(law.direction * law.across(law.phase) for law in self.pieces))
        constant = sp.expand_log(sp.log(sp.powsimp(sp.factor_terms(first * second / (2 * self.kernel.c)))))
        return sp.factor_terms(length) * sp.sqrt(Z) + factor(p + q) * sp.log(Z) + constant

    def determinant_ball(self, z: acb) -> acb:
        return complex_ball(self.determinant, {Z: z})

    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        sharpen = Sharpener()
        found = [sharpen(partial(self._eigenfunction, x, level), _BITS, loss=_BITS) for level, _ in levels]
        values = np.array([[float(value.real) for value in column] for column in found]).T
        return Estimate(values, np.spacing(abs(values)) + np.spacing(abs(values).max(axis=0)), "estimate")

    @cached_property
    def _formulas(self) -> tuple[list[sp.Expr], dict[int, sp.Expr]]:
        """Both solutions and their slopes at the meeting point; and those that are followed, as functions of X."""
        met = [sum_of_terms(terms) for jet in self.jets for terms in jet]
        return met, {side.inward: sum_of_terms(side.jet[0]) for side in self.followed}

    def _eigenfunction(self, x: np.ndarray, eigenvalue: arb) -> list[acb]:
        """Its values as real parts. The imaginary parts hold its scale, against which their accuracy is then judged."""
        met, functions = self._formulas
        z = acb((-1 / eigenvalue.mid()).mid())
        step = (z * arb(2) ** -_BITS).mid()
        slope = (self.determinant_ball(z + step) - self.determinant_ball(z - step)) / (2 * step)
        known = {Z: z}
        left, left_slope, right, right_slope = (complex_ball(part, known).real for part in met)
        ratio = (left * right + left_slope * right_slope) / (right * right + right_slope * right_slope)
        weights = {1: 1 / (ratio * slope.real).sqrt()}
        weights[-1] = weights[1] * ratio
        for part in (part for function in functions.values() for part in sp.preorder_traversal(function)):
            if not part.has(X):
                complex_ball(part, known)

        # Just inside the ends, where a power times a Bessel function may read 0·∞.
        margin = arb(float(np.ptp(self.problem.density.quantile([0.001, 0.999]))) or 1) * arb(2) ** (16 - ctx.prec)
        ends = [balls(side.end) for side in (self.left, self.right)]
        margin = (margin + sum(2**16 * end.rad() for end in ends)).mid() * arb(2) ** (ctx.prec // 4)
        first, last = (ends[0] + margin).mid(), (ends[1] - margin).mid()
        scale, meeting = 1 / balls(sp.Add(*(law.mass for law in self.pieces))).sqrt(), float(self.meeting_point)
        values = []
        for point in x:
            side = self.followed[-1 if point > meeting else 0].inward
            inside = first if first > point else last if last < point else arb(point)
            values.append(acb(weights[side] * complex_ball(functions[side], known | {X: acb(inside)}).real, scale))
        return values
