"""Reading a problem as the equation ψ″ = (a² + zcf)ψ: the two factors of the kernel, and the law of the density."""

from __future__ import annotations

from dataclasses import dataclass, replace

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import X
from theorywb.model.problem import Problem
from theorywb.spectra.exact.branches import below_diagonal
from theorywb.spectra.exact.exponentials import ONE, Mode, Terms, separate, value

_OTHER_DENSITY = "the density is not a power of a linear function, nor an exponential"
_OTHER_KERNEL = "the kernel is not u(min)v(max) with linear factors, or with exponential ones of one rate"


def at_point(expr: sp.Expr, point: sp.Expr) -> sp.Expr:
    return substituted(expr, {X: point})


def _sign(expr: sp.Expr, problem: Problem) -> int:
    """Where the parameters leave it open, the sign at the problem's sample values, which the steps then state."""
    if expr.is_finite and is_zero(expr):
        return 0
    if expr.is_extended_positive is None:
        expr = expr.xreplace(problem.sample_values)
    return 1 if expr.is_extended_positive else -1


@dataclass(frozen=True)
class KernelFactors:
    """K = u(min)v(max), where u″ = a²u, v″ = a²v and u′v − uv′ = c."""

    u: sp.Expr
    v: sp.Expr
    a: sp.Expr
    c: sp.Expr

    @staticmethod
    def of(problem: Problem) -> KernelFactors:
        terms = _kernel_terms(problem)
        first, second = _two_modes(terms)
        matrix = sp.Matrix([[terms.get((i, j), 0) for j in (first, second)] for i in (first, second)])
        if not is_zero(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]):
            raise NoClosedFormError(_OTHER_KERNEL)
        row, column = next((i, j) for j in (1, 0) for i in (0, 1) if matrix[i, j] != 0)
        basis = [value(mode, X) for mode in (first, second)]
        u = sp.Add(*(factor(matrix[row, j] / matrix[row, column]) * basis[j] for j in (0, 1)))
        v = sp.factor_terms(matrix[:, column].dot(basis))
        c = _tidy(sp.expand(at_point(u.diff(X) * v - u * v.diff(X), sp.S.Zero)))
        if c == 0:
            raise NoClosedFormError("the kernel has no kink on the diagonal")
        return KernelFactors(u, v, first[1] * _sign(first[1], problem), c)


def _kernel_terms(problem: Problem) -> Terms:
    """The terms of the kernel for y < x. An infinite end is replaced by a symbolic one."""
    lower, upper, length = problem.density.lower, problem.density.upper, sp.Dummy("length", positive=True)
    if lower.is_infinite:
        lower = (sp.Dummy("end", real=True) if upper.is_infinite else upper) - length
    return separate(below_diagonal(problem.kernel.expr, lower, lower + length if upper.is_infinite else upper))


def _two_modes(terms: Terms) -> list[Mode]:
    """1 and x, or exp(ax) and exp(−ax) with a real a."""
    modes = sorted({mode for pair in terms for mode in pair}, key=sp.default_sort_key)
    if len(modes) == 2:
        (p, a), (q, b) = modes
        if modes == [ONE, (1, 0)] or (p == q == 0 and not a.has(sp.I) and is_zero(a + b)):
            return modes
    raise NoClosedFormError(_OTHER_KERNEL)


@dataclass(frozen=True)
class DensityPiece:
    """f = scale·t^exponent, or without a `root` f = scale·exp(exponent·x), between two ends.

    The distance t = side·(x − root) is positive. The integral of √f is ±`phase`, which is positive, and which grows
    with x if `direction` is 1 and falls if it is −1.
    """

    scale: sp.Expr
    exponent: sp.Expr
    root: sp.Expr | None
    side: int
    direction: int
    lower: sp.Expr
    upper: sp.Expr

    @staticmethod
    def of(shape: sp.Expr, lower: sp.Expr, upper: sp.Expr, problem: Problem) -> DensityPiece:
        """From f′/f, which is a constant for an exponential, and exponent/(x − root) for a power."""
        top, bottom = _logarithmic_derivative(shape).as_numer_denom()
        if top == 0 or top.has(X) or bottom.diff(X).has(X):
            raise NoClosedFormError("the density is uniform" if top == 0 else _OTHER_DENSITY)
        if not bottom.has(X):
            return DensityPiece(
                at_point(shape, sp.S.Zero), top / bottom, None, 1, _sign(top / bottom, problem), lower, upper
            )
        exponent, root = factor(top / bottom.diff(X)), factor(-at_point(bottom, sp.S.Zero) / bottom.diff(X))
        side = _sign(upper - root, problem) or -1
        if _sign(lower - root, problem) == -side:
            raise NoClosedFormError("the density has a zero or a pole inside the interval")
        if exponent == -2:
            raise NoClosedFormError("an inverse square leads to Euler's equation, not to Bessel's")
        scale = _tidy(sp.expand_func(at_point(shape, root + side)))
        return DensityPiece(scale, exponent, root, side, side * _sign(exponent + 2, problem), lower, upper)

    @property
    def distance(self) -> sp.Expr:
        return self.side * (X - self.root)

    @property
    def density(self) -> sp.Expr:
        return self.scale * (sp.exp(self.exponent * X) if self.root is None else self.distance**self.exponent)

    @property
    def phase(self) -> sp.Expr:
        if self.root is None:
            return 2 * sp.sqrt(self.scale) * sp.exp(self.exponent * X / 2) / (self.direction * self.exponent)
        power = self.exponent + 2
        return 2 * sp.sqrt(self.scale) * self.distance ** (power / 2) / (self.direction * self.side * power)

    def is_singular(self, end: sp.Expr) -> bool:
        """Whether the phase is 0 at this end."""
        return bool(end.is_infinite) or (self.root is not None and is_zero(end - self.root))

    def across(self, primitive: sp.Expr) -> sp.Expr:
        """The change from end to end of a function that is 0 at a singular end."""
        start, stop = (
            sp.S.Zero if self.is_singular(end) else at_point(primitive, end) for end in (self.lower, self.upper)
        )
        return stop - start

    @property
    def mass(self) -> sp.Expr:
        if self.root is None:
            return self.across(self.density) / self.exponent
        power = self.exponent + 1
        return self.side * self.scale * self.across(self.distance**power / power if power else sp.log(self.distance))


def _logarithmic_derivative(shape: sp.Expr) -> sp.Expr:
    """f′/f in lowest terms, which must be a rational function."""
    powers = [part.as_base_exp() for part in sp.Mul.make_args(sp.factor_terms(shape)) if part.has(X)]
    slope = sp.Add(*(e * b.diff(X) / b + (e.diff(X) * sp.log(b) if e.has(X) else 0) for b, e in powers))
    slope = factor(slope.rewrite([sp.sinh, sp.cosh], sp.exp))
    if not slope.is_rational_function(X):
        raise NoClosedFormError(_OTHER_DENSITY)
    return slope


def _tidy(ratio: sp.Expr) -> sp.Expr:
    """Only rational functions are factored, since factors such as exp(1/2) − 1 make a formula longer."""
    rational = not ratio.has(sp.exp) and all(power.exp.is_Integer for power in ratio.atoms(sp.Pow))
    return factor(ratio) if rational else sp.factor_terms(sp.together(ratio))


def _smooth_pieces(problem: Problem) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The density's formula on each side of its one kink, or its only formula; and the ends of those pieces."""
    shape, ends = problem.density.shape.expr, [problem.density.lower, problem.density.upper]
    assert shape is not None
    kinks = [part for part in shape.atoms(sp.Abs) if part.has(X)]
    slopes = [kink.args[0].diff(X) for kink in kinks]
    if len(kinks) > 1 or any(slope.has(X) for slope in slopes):
        raise NoClosedFormError(_OTHER_DENSITY)
    shapes = [shape]
    if kinks:
        inner = kinks[0].args[0] * _sign(slopes[0], problem)
        centre = factor(-at_point(inner, sp.S.Zero) / inner.diff(X))
        sides = [side for side, end in zip((-1, 1), ends, strict=True) if _sign(end - centre, problem) == side]
        shapes = [shape.xreplace({kinks[0]: side * inner}) for side in sides]
        ends[1:1] = [centre] * (len(sides) - 1)
    return shapes, ends


def laws(problem: Problem) -> list[DensityPiece]:
    """The law of the density, or the two that meet at its peak, as those of a Laplace density do."""
    density, (shapes, ends) = problem.density, _smooth_pieces(problem)
    found = [DensityPiece.of(part, ends[i], ends[i + 1], problem) for i, part in enumerate(shapes)]
    if len(found) == 2 and ([law.direction for law in found] != [1, -1] or found[0].is_singular(ends[1])):
        raise NoClosedFormError("the density has a kink that is not a peak between two such laws")
    if density.unit or not density.normalize:
        return found
    mass = sp.Add(*(law.mass for law in found))
    return [replace(law, scale=_tidy(law.scale / mass)) for law in found]
