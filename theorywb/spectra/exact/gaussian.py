"""Gaussian kernels under a normal density: both are exponentials of quadratics, and the modes are Hermite's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra import exact as algebra
from theorywb.base.errors import NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX, X, Y, Z
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import Level
from theorywb.spectra.exact import geometric
from theorywb.spectra.exact.closed_form import ClosedForm

_C = sp.Dummy("c", positive=True)
_T = sp.Dummy("t", real=True)


@dataclass(frozen=True)
class ExpQuadratic:
    """factor · exp(exponent), with an exponent that is quadratic in X and Y."""

    factor: sp.Expr
    exponent: sp.Expr

    @staticmethod
    def of(expr: sp.Expr, what: str) -> ExpQuadratic:
        factor, exponent = sp.S.One, sp.S.Zero
        for part in sp.Mul.make_args(sp.factor_terms(expr) if expr.is_Add else expr):
            base, power = part.as_base_exp()
            if not part.has(X, Y):
                factor *= part
            elif base.has(X, Y) or not base.is_positive:
                raise NoClosedFormError(f"the {what} is not the exponential of a quadratic")
            else:
                exponent += power * sp.log(base)
        scaled = algebra.coefficients(exponent.xreplace({X: _T * X, Y: _T * Y}), _T)
        if scaled is None or len(scaled) > 3:
            raise NoClosedFormError(f"the {what} is not the exponential of a quadratic")
        return ExpQuadratic(factor, sp.expand(exponent))

    def __mul__(self, other: ExpQuadratic) -> ExpQuadratic:
        return ExpQuadratic(self.factor * other.factor, self.exponent + other.exponent)

    def at(self, values: dict[sp.Symbol, sp.Expr]) -> ExpQuadratic:
        return ExpQuadratic(self.factor.xreplace(values), self.exponent.xreplace(values))

    def integral(self, variable: sp.Symbol) -> ExpQuadratic:
        """Over the whole line, by completing the square."""
        constant, slope, curvature = (self.exponent.diff(variable, j).xreplace({variable: 0}) for j in range(3))
        return ExpQuadratic(
            self.factor * sp.sqrt(sp.pi) / sp.sqrt(-curvature / 2), constant - slope**2 / (2 * curvature)
        )

    @property
    def expr(self) -> sp.Expr:
        return self.factor * sp.exp(algebra.factor(self.exponent))


@dataclass(frozen=True)
class GaussianForm(ClosedForm):
    family = "Gaussian kernels"

    problem: Problem
    kernel: ExpQuadratic
    density: ExpQuadratic

    @classmethod
    def recognise(cls, problem: Problem) -> GaussianForm:
        if (problem.density.lower, problem.density.upper) != (-sp.oo, sp.oo):
            raise NoClosedFormError("the inputs are not on the whole line")
        kernel, density = (
            ExpQuadratic.of(problem.kernel.expr, "kernel"),
            ExpQuadratic.of(problem.density.shape.expr, "density"),
        )
        if kernel.exponent.diff(X, Y) == 0:
            raise NoClosedFormError("the kernel has rank one")
        if problem.density.normalize and not problem.density.unit:
            mass = density.integral(X)
            density *= ExpQuadratic(1 / mass.factor, -mass.exponent)
        return cls(problem, kernel, density)

    @cached_property
    def symmetric_kernel(self) -> ExpQuadratic:
        """√f(x) K(x, y) √f(y), which has the eigenfunctions φ√f, in coordinates whose origin is its peak."""
        whole = self._uncentred.xreplace({X: X + self.centre, Y: Y + self.centre})
        quadratic = sum(whole.diff(a, b) * a * b / 2 for a in (X, Y) for b in (X, Y))
        peak = algebra.factor(whole.xreplace({X: 0, Y: 0}))
        return ExpQuadratic(self.kernel.factor * self.density.factor * sp.exp(peak), sp.expand(quadratic))

    @property
    def _uncentred(self) -> sp.Expr:
        return self.kernel.exponent + (self.density.exponent + self.density.exponent.xreplace({X: Y})) / 2

    @cached_property
    def centre(self) -> sp.Expr:
        slope = self._uncentred.xreplace({Y: X}).diff(X)
        return algebra.factor(-slope.xreplace({X: 0}) / slope.diff(X))

    @cached_property
    def _ground(self) -> ExpQuadratic:
        """The image of exp(−cx² + tx)."""
        return (self.symmetric_kernel * ExpQuadratic(sp.S.One, -_C * Y**2 + _T * Y)).integral(Y)

    @cached_property
    def gaussian_rate(self) -> sp.Expr:
        """The positive c for which exp(−cx²) keeps its width. The condition has the form c² = constant."""
        condition = (self._ground.exponent.diff(X, 2) / 2 + _C).as_numer_denom()[0]
        return sp.sqrt(algebra.factor(-2 * condition.xreplace({_C: 0}) / condition.diff(_C, 2)))

    @cached_property
    def _top(self) -> sp.Expr:
        return sp.factor_terms(sp.together(self._ground.factor.xreplace({_C: self.gaussian_rate})))

    @cached_property
    def ratio(self) -> sp.Expr:
        """The factor by which the operator shrinks t, and so each power of x relative to the one before."""
        return sp.factor_terms(sp.together(self._ground.exponent.diff(X, _T).xreplace({_C: self.gaussian_rate})))

    @property
    def eigenvalues(self) -> sp.Expr:
        return self._top * sp.Pow(self.ratio, INDEX, evaluate=False)

    @cached_property
    def _envelope(self) -> ExpQuadratic:
        """φ₀."""
        exponent = -self.gaussian_rate * (X - self.centre) ** 2 - self.density.exponent / 2
        mass = ExpQuadratic(self.density.factor, -2 * self.gaussian_rate * X**2).integral(X).factor
        return ExpQuadratic(1 / sp.sqrt(mass), exponent)

    @property
    def _argument(self) -> sp.Expr:
        return sp.sqrt(2 * self.gaussian_rate) * (X - self.centre)

    @cached_property
    def eigenfunctions(self) -> sp.Expr:
        hermite = sp.hermite(INDEX, self._argument) / sp.sqrt(2**INDEX * sp.factorial(INDEX))
        return self._envelope.expr * hermite

    @property
    def determinant(self) -> sp.Expr:
        return sp.Product(1 + Z * self.eigenvalues, (INDEX, 0, sp.oo))

    @property
    def logdet(self) -> sp.Expr:
        return sp.Sum(sp.log(1 + Z * self.eigenvalues), (INDEX, 0, sp.oo))

    def determinant_at(self, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
        return None

    @cached_property
    def expansion(self) -> sp.Expr:
        return geometric.expansion(self._top, self.ratio)

    def residuals(self) -> list[sp.Expr]:
        """exp(2ξt − t²) = Σ H_k(ξ)tᵏ/k!, so one integral covers every k: it must come back times λ₀, with qt for t."""
        generating = self._envelope * ExpQuadratic(sp.S.One, 2 * self._argument * _T - _T**2)
        image = (self.kernel * (self.density * generating).at({X: Y})).integral(Y)
        expected = generating.at({_T: self.ratio * _T}) * ExpQuadratic(self._top, sp.S.Zero)
        gap = image.exponent - expected.exponent
        varying = [gap.diff(*by).xreplace({X: 0, _T: 0}) for by in ((X,), (_T,), (X, X), (X, _T), (_T, _T))]
        level = image.factor / expected.factor
        constant = sp.Add(*(sp.log(part) for part in level.atoms(sp.exp))).expand(force=True)
        algebraic = level.replace(sp.exp, lambda _: sp.S.One)
        return [*varying, gap.xreplace({X: 0, _T: 0}) + constant, algebraic**2 - 1]

    def logdet_ball(self, z: arb) -> arb:
        return geometric.log_product(z * balls(self._top), balls(self.ratio))

    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        """By the three-term recurrence, which is stable, with the scale kept apart so that nothing overflows."""
        with ctx.workprec(256):
            points = {X: np.array([arb(point) for point in x], dtype=object)}
            xi = balls(self._argument, points).astype(float)
            scale = balls(sp.log(self._envelope.factor) + self._envelope.exponent, points)
            scale = np.broadcast_to(scale, x.shape).astype(float)
        before, now = np.zeros(len(x)), np.ones(len(x))
        values, errors = np.empty((2, len(x), len(levels)))
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for k in range(len(levels)):
                size = np.exp(scale)
                values[:, k] = now * size
                errors[:, k] = size * (8 + 4 * k + 2 * abs(scale) + xi**2) * np.finfo(float).eps
                before, now = now, np.sqrt(2 / (k + 1)) * xi * now - np.sqrt(k / (k + 1)) * before
                norm = np.hypot(before, now)
                before, now, scale = before / norm, now / norm, scale + np.log(norm)
        return Estimate(values, errors, "estimate")
