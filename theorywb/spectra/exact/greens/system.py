"""The finite linear system behind a Green's-function kernel.

On [0, L] let fK(x, y) = e(x)ᵀ C e(y) for y < x, where the modes e span a space that is closed under d/dx. Then
K = V + R: R continues the formula for x < y to the whole square and maps into the span of e, and
Vφ(x) = ∫₀ˣ g(x − y) φ(y) dy carries the jump g between the two formulas. The Laplace transform of g is N(s)/P(s).

The functions that I + zK maps into the span of e are the exponentials e^(sx) with P(s) + zN(s) = 0, and the `extra`
modes that finite-rank terms bring. On these, I + zK and I + zV are two square matrices. V is a Volterra operator, with
determinant 1, so det(I + zK) is the ratio of their determinants.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.symbols import X, Y
from theorywb.model.problem import Problem
from theorywb.spectra.exact import exponentials
from theorywb.spectra.exact.branches import below_diagonal
from theorywb.spectra.exact.exponentials import MAX_MODES, Mode, Terms, collected, multiplicities

S = sp.Dummy("s")


@dataclass(frozen=True)
class GreensSystem:
    """`branch` is K for y < x as the user's variables have it; `terms` and `jump` are those of fK, moved to [0, L]."""

    lower: sp.Expr
    upper: sp.Expr
    density: sp.Expr
    branch: sp.Expr
    terms: Terms
    jump: Terms

    @staticmethod
    def of(problem: Problem) -> GreensSystem:
        lower, upper = problem.density.lower, problem.density.upper
        if lower.is_infinite or upper.is_infinite:
            raise NoClosedFormError("the inputs are not on a bounded interval")
        height = below_diagonal(problem.density.shape.expr, lower, upper)
        if height.has(X):
            raise NoClosedFormError("the density is not uniform")
        density = 1 / (upper - lower) if problem.density.normalize else height
        branch = below_diagonal(problem.kernel.expr, lower, upper)
        terms = exponentials.separate(branch.xreplace({X: X + lower, Y: Y + lower}))
        terms = {modes: density * coefficient for modes, coefficient in terms.items()}
        jump = collected([*terms.items(), *(((y, x), -c) for (x, y), c in terms.items())])
        system = GreensSystem(lower, upper, density, branch, terms, jump)
        if not jump:
            raise NoClosedFormError("the kernel has no kink on the diagonal")
        if len(system.modes) > MAX_MODES:
            raise NoClosedFormError(f"the differential equation has an order above {MAX_MODES}")
        along_x = [((dx, y), c * weight) for (x, y), c in jump.items() for dx, weight in exponentials.derivative(x)]
        if collected([*along_x, *(((y, x), -c) for (x, y), c in along_x)]):
            raise NoClosedFormError("the kink varies along the diagonal, and so do the equation's coefficients")
        return system

    @property
    def length(self) -> sp.Expr:
        return self.upper - self.lower

    @cached_property
    def modes(self) -> list[Mode]:
        rates = multiplicities(mode for pair in self.terms for mode in pair)
        return [(power, rate) for rate, repeats in rates.items() for power in range(repeats)]

    @cached_property
    def coefficients(self) -> sp.Matrix:
        """C."""
        return sp.Matrix([[self.terms.get((x, y), 0) for y in self.modes] for x in self.modes])

    @cached_property
    def _g(self) -> dict[Mode, sp.Expr]:
        return collected((x, c) for (x, y), c in self.jump.items() if y[0] == 0)

    @cached_property
    def order(self) -> int:
        """The degree of P, which is even."""
        return sum(multiplicities(self._g).values())

    @cached_property
    def derivative_jumps(self) -> list[sp.Expr]:
        """g(0), g′(0), …: the jumps of the derivatives of fK across the diagonal."""
        return [
            factor(sp.Add(*(c * math.perm(i, p) * rate ** (i - p) for (p, rate), c in self._g.items() if p <= i)))
            for i in range(self.order)
        ]

    @cached_property
    def denominator(self) -> list[sp.Expr]:
        """The coefficients of P, from the constant up."""
        product = sp.expand(sp.Mul(*((S - rate) ** repeats for rate, repeats in multiplicities(self._g).items())))
        return [product.coeff(S, i) for i in range(self.order + 1)]

    @cached_property
    def numerator(self) -> list[sp.Expr]:
        """The coefficients of N, the polynomial part of P(s) Σ g⁽ⁱ⁾(0)/sⁱ⁺¹, padded to the length of P's."""
        return [
            factor(
                sp.Add(*(p * kink for p, kink in zip(self.denominator[i + 1 :], self.derivative_jumps, strict=False)))
            )
            for i in range(self.order + 1)
        ]

    @cached_property
    def extra_modes(self) -> list[Mode]:
        in_jump = multiplicities(self._g)
        rates = multiplicities(self.modes)
        return [(power, rate) for rate, repeats in rates.items() for power in range(repeats - in_jump.get(rate, 0))]

    @cached_property
    def extra_images(self) -> tuple[sp.Matrix, sp.Matrix, sp.Matrix]:
        """The extra modes, and their images under K and under V, as columns of coordinates in the modes."""
        shape = len(self.modes), len(self.extra_modes)
        images = [
            collected(
                (exponentials.times(x, part), c * weight)
                for (x, y), c in self.jump.items()
                for part, weight in exponentials.primitive(exponentials.times(y, mode))
            )
            for mode in self.extra_modes
        ]
        volterra = sp.Matrix(*shape, lambda i, j: images[j].get(self.modes[i], 0))
        products = sp.Matrix(
            *shape,
            lambda i, j: exponentials.integral(exponentials.times(self.modes[i], self.extra_modes[j]), self.length),
        )
        identity = sp.Matrix(*shape, lambda i, j: int(self.modes[i] == self.extra_modes[j]))
        return identity, volterra + self.coefficients.T * products, volterra

    def exponential_images(self, roots: Sequence[sp.Expr]) -> tuple[sp.Matrix, sp.Matrix, sp.Matrix]:
        """A, B and W, a column for each s: I + zK maps e^(sx) to z(A + Be^(sL)), and I + zV maps it to zW."""
        start, end = (
            sp.Matrix([primitives(self.modes, s, at, sp.exp) for s in roots]).T for at in (sp.S.Zero, self.length)
        )
        matrix = self.coefficients
        return -matrix * start, matrix.T * end, (matrix.T - matrix) * start


def primitives(modes: Sequence[tuple[int, Any]], s: Any, at: Any, exp: Callable[[Any], Any]) -> list[Any]:
    """e^(−sx) ∫e(x) e^(sx) dx at x = `at`, without a constant of integration, for symbols or for balls."""
    found: list[Any] = []
    for power, rate in modes:
        term = at**power * exp(rate * at)
        found.append((term - power * found[-1] if power else term) / (rate + s))
    return found
