"""A rotation-invariant kernel on the unit sphere, as a function κ of the angle between its two inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, ScaledBesselK, replaced, subexpressions
from theorywb.formulas.tangent import DeepTangent
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.sphere.invariance import in_plane

_ROUNDING = 2.0**-48  # of a callable, relative to K(x, x)
_ARC = sp.acos(DOT)
_SPECIAL = (sp.besselj, sp.bessely, sp.besseli, sp.besselk, ScaledBesselK, sp.gamma, sp.erf, sp.erfc)
_FUNCTION_COST, _SPECIAL_COST = 3, 100  # in multiplications


@dataclass(frozen=True)
class AngularProfile:
    """`symbolic` is κ in DOT, DISTANCE and the parameters, or None for a callable. `kernel` has the `values` put in."""

    kernel: Kernel
    symbolic: sp.Expr | None
    values: Mapping[sp.Symbol, sp.Expr]

    @staticmethod
    def from_kernel(kernel: Kernel, values: Mapping[sp.Symbol, sp.Expr]) -> AngularProfile:
        coordinates = dict.fromkeys((symbol for pair in kernel.space.pairs for symbol in pair), sp.S.Zero)
        (x1, y1), (_, y2) = kernel.space.pairs[:2]
        plane = {**coordinates, x1: sp.S.One, y1: DOT, y2: sp.sqrt(1 - DOT**2), X_NORM: sp.S.One, Y_NORM: sp.S.One}
        symbolic = None if kernel.expr is None else replaced(kernel.expr, plane)
        return AngularProfile(kernel.substituted(values) if values else kernel, symbolic, values)

    @property
    def dim(self) -> int:
        return int(self.kernel.space.dim)

    @cached_property
    def expr(self) -> sp.Expr | None:
        return replaced(self.symbolic, self.values) if self.symbolic is not None and self.values else self.symbolic

    @cached_property
    def in_dot(self) -> sp.Expr | None:
        """κ in DOT and the parameters alone."""
        return None if self.symbolic is None else replaced(self.symbolic, {DISTANCE: sp.sqrt(2 - 2 * DOT)})

    @cached_property
    def polynomial(self) -> sp.Poly | None:
        if self.in_dot is None or not self.in_dot.is_polynomial(DOT):
            return None
        return sp.Poly(self.in_dot, DOT)

    @cached_property
    def operations(self) -> int:
        """The cost of one value, in multiplications."""
        parts = subexpressions(self.expr) if self.expr is not None else set()
        functions = sum(part.is_Function or part.is_Pow for part in parts)
        functions += sum(10 * int(part.args[0]) for part in parts if isinstance(part, DeepTangent))
        return len(parts) + _FUNCTION_COST * functions + _SPECIAL_COST * sum(isinstance(p, _SPECIAL) for p in parts)

    def __call__(self, angles: np.ndarray) -> np.ndarray:
        """κ in balls, at angles strictly between 0 and π."""
        if self.expr is None:
            values = in_plane(self.kernel, np.append(angles.astype(float), 0))
            return np.array([arb(value, _ROUNDING * abs(values[-1])) for value in values[:-1]])
        return np.broadcast_to(balls(self.expr, at_angles(angles)), angles.shape)

    def trace(self) -> arb:
        """K(x, x), which is the sum of all the eigenvalues."""
        if self.expr is None:
            return arb(float(in_plane(self.kernel, np.zeros(1))[0])) * arb(1, _ROUNDING)
        value = balls(self.expr, {DOT: arb(1), DISTANCE: arb(0)})
        if not value.is_finite():  # the formula reads 0/0
            bits = ctx.prec
            with ctx.workprec(20 * bits):
                near, nearer = self(np.array([arb(2) ** -bits, arb(2) ** (-2 * bits)]))
            value = nearer + arb(0, abs(near - nearer).upper())
        if not value.is_finite():
            raise NoAnswerError(f"The kernel {self.kernel.text} could not be evaluated at x = y.")
        return value


def at_angles(angles: np.ndarray) -> dict[sp.Expr, np.ndarray]:
    """The values of a profile's variables."""
    return {DOT: np.cos(angles), DISTANCE: 2 * np.sin(angles / 2), _ARC: angles}


def refuse_negative(profile: AngularProfile, where: str) -> InputError:
    return InputError(
        f"The kernel {profile.kernel.text} is not positive semidefinite on the sphere in {profile.dim} dimensions: "
        f"it has a negative eigenvalue {where}."
    )
