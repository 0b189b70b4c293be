"""The profile κ of a kernel on the unit sphere: its value as a function of the angle θ between the two inputs.

If rotations leave the kernel unchanged, we may take x = (1, 0, …) and y = (cos θ, sin θ, 0, …). A formula is then left
with two variables, DOT = x·y = cos θ and DISTANCE = |x − y| = 2 sin(θ/2). Both are kept, because the distance would
lose its digits near θ = 0 if it were computed from the dot product.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, ScaledBesselK, Values, replaced, subexpressions
from theorywb.formulas.tangent import DeepTangent
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.sphere.invariance import values_in_plane

# The error that is assumed in the values of a callable, relative to K(x, x). It is 16 units in a double's last place.
_CALLABLE_ROUNDING = 2.0**-48

# The rough costs of evaluating a formula, in multiplications: of a function or a power, and in addition of a special
# function. One layer of a network counts as several functions. They are tuned, and serve only to budget work.
_FUNCTION_COST = 3
_SPECIAL_FUNCTION_COST = 100
_FUNCTIONS_PER_LAYER = 10
_SPECIAL_FUNCTIONS = (sp.besselj, sp.bessely, sp.besseli, sp.besselk, ScaledBesselK, sp.gamma, sp.erf, sp.erfc)

# A formula that reads 0/0 at θ = 0 is evaluated at θ = 2^(−2·bits), with this many times the usual bits. That leaves
# full accuracy if its terms cancel down to θ⁹.
_PRECISION_FOR_A_LIMIT = 20

_ARC_COSINE = sp.acos(DOT)


@dataclass(frozen=True)
class AngularProfile:
    """An AngularProfile is a kernel on the sphere as a function κ of the angle between its inputs.

    Attributes
    ----------
    kernel
        The kernel, with the `values` put in for its parameters.
    symbolic
        κ as a formula in DOT, DISTANCE and the parameters, or None if the kernel is a callable.
    values
        The numbers that stand in for the parameters.
    """

    kernel: Kernel
    symbolic: sp.Expr | None
    values: Values

    @staticmethod
    def from_kernel(kernel: Kernel, values: Values) -> AngularProfile:
        """Return the profile of a kernel, which the caller has found to be unchanged by rotations."""
        in_plane = {symbol: sp.S.Zero for pair in kernel.space.pairs for symbol in pair}
        (x1, y1), (_, y2) = kernel.space.pairs[:2]
        in_plane.update({x1: sp.S.One, y1: DOT, y2: sp.sqrt(1 - DOT**2), X_NORM: sp.S.One, Y_NORM: sp.S.One})
        symbolic = None if kernel.expr is None else replaced(kernel.expr, in_plane)
        return AngularProfile(kernel.substituted(values) if values else kernel, symbolic, values)

    @property
    def dim(self) -> int:
        """The dimension d of the space that the sphere lies in."""
        return int(self.kernel.space.dim)

    @cached_property
    def expr(self) -> sp.Expr | None:
        """κ in DOT and DISTANCE, with the values put in for the parameters. It is None for a callable."""
        if self.symbolic is None or not self.values:
            return self.symbolic
        return replaced(self.symbolic, self.values)

    @cached_property
    def in_dot(self) -> sp.Expr | None:
        """κ in DOT and the parameters alone, for algebra. It is None for a callable."""
        if self.symbolic is None:
            return None
        return replaced(self.symbolic, {DISTANCE: sp.sqrt(2 - 2 * DOT)})

    @cached_property
    def polynomial(self) -> sp.Poly | None:
        """κ as a polynomial in DOT, or None if it is not one."""
        if self.in_dot is None or not self.in_dot.is_polynomial(DOT):
            return None
        return sp.Poly(self.in_dot, DOT)

    @cached_property
    def operations(self) -> int:
        """The rough cost of one value of the formula, in multiplications. A callable counts as free."""
        if self.expr is None:
            return 0
        parts = subexpressions(self.expr)
        layers = sum(int(part.args[0]) for part in parts if isinstance(part, DeepTangent))
        functions = sum(part.is_Function or part.is_Pow for part in parts) + _FUNCTIONS_PER_LAYER * layers
        special_functions = sum(isinstance(part, _SPECIAL_FUNCTIONS) for part in parts)
        return len(parts) + _FUNCTION_COST * functions + _SPECIAL_FUNCTION_COST * special_functions

    def __call__(self, angles: np.ndarray) -> np.ndarray:
        """Return κ in balls, at angles that are balls strictly between 0 and π."""
        if self.expr is not None:
            return np.broadcast_to(balls(self.expr, variables_at(angles)), angles.shape)
        *values, at_zero = values_in_plane(self.kernel, np.append(angles.astype(float), 0))
        rounding = _CALLABLE_ROUNDING * abs(at_zero)
        return np.array([arb(value, rounding) for value in values])

    def trace(self) -> arb:
        """Return K(x, x), which is the same at every x and is therefore the sum of all the eigenvalues."""
        if self.expr is None:
            at_zero = float(values_in_plane(self.kernel, np.zeros(1))[0])
            return arb(at_zero) * arb(1, _CALLABLE_ROUNDING)
        value = balls(self.expr, {DOT: arb(1), DISTANCE: arb(0)})
        if not value.is_finite():
            value = self._limit_at_zero()
        if not value.is_finite():
            raise NoAnswerError(f"The kernel {self.kernel.text} could not be evaluated at x = y.")
        return value

    def _limit_at_zero(self) -> arb:
        """Return κ(0) for a formula that reads 0/0 there, from two tiny angles whose difference gives the error."""
        bits = ctx.prec
        with ctx.workprec(_PRECISION_FOR_A_LIMIT * bits):
            near, nearer = self(np.array([arb(2) ** -bits, arb(2) ** (-2 * bits)]))
        return nearer + arb(0, abs(near - nearer).upper())

    def negative_eigenvalue_error(self, where: str) -> InputError:
        """Return the error to raise if the kernel proves to be no covariance. `where` is as in "at degree 3"."""
        return InputError(
            f"The kernel {self.kernel.text} is not positive semidefinite on the sphere in {self.dim} dimensions: "
            f"it has a negative eigenvalue {where}."
        )


def variables_at(angles: np.ndarray) -> dict[sp.Expr, np.ndarray]:
    """Return the values of a profile's variables at these angles.

    acos(DOT) is given directly too, since computing it from the cosine would lose digits near the poles.
    """
    return {DOT: np.cos(angles), DISTANCE: 2 * np.sin(angles / 2), _ARC_COSINE: angles}
