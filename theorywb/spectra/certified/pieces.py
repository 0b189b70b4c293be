"""The smooth formula that a kernel or a density follows on a part of the support.

A formula with abs, sign, min or max is not analytic, but between its breaks it equals one that is. A proof may use that
*branch* only if the sign of every switch (see `algebra.switches`) is proved on the whole part. Two other things can
hide an analytic function: a quotient such as sin(r)/r, and a power such as √x at an end of the support.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from flint import ctx

from theorywb.algebra.exact import coefficients, factor, is_zero
from theorywb.algebra.field import TooLargeError
from theorywb.algebra.switches import CHOICES, branches, real_roots, resolved, sign_at, switches
from theorywb.base.errors import NoProofError
from theorywb.formulas.enclosure import BITS, Interval, enclose, is_defined
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.survey import inner_point
from theorywb.model.densities.density import Density
from theorywb.spectra.certified.ellipses import Ends

# The precision at which the ends of intervals and the roots of switches are compared. It is far above what the
# narrowest panel needs. A comparison that it leaves open counts as unknown.
_COMPARING_BITS = 2048


# What a proof needs of a density.


def shape_formula(density: Density) -> sp.Expr:
    """Return the formula of a density's shape, or raise NoProofError if it has none."""
    if density.shape.expr is None:
        raise NoProofError("The density is a Python function, and a proof needs its formula.")
    return density.shape.expr


def interquartile_range(density: Density) -> float:
    """Return a typical distance between the inputs. It only guides choices, so it need not be accurate."""
    low, high = density.quantile([0.25, 0.75])
    if not high > low:
        raise NoProofError("The inputs lie too close together, for their distance from 0, to measure their spread.")
    return float(high - low)


# The two sides of the diagonal.


def beside_diagonal(kernel: sp.Expr, side: int) -> sp.Expr:
    """Return the kernel's formula where x − y has the sign `side`. Choices that this does not settle stay in it."""

    def sign_of(switch: sp.Expr) -> int:
        slope = switch.coeff(X)
        if not slope.is_number or sp.expand_mul(switch - slope * (X - Y)) != 0:
            return 0
        return side * sign_at({}, slope)

    return resolved(with_sinc(kernel), sign_of)


def across_diagonal(kernel: sp.Expr) -> sp.Expr | None:
    """Return one formula for both sides of the diagonal, such as cos(x − y) for cos |x − y|, or None if they differ."""
    below = beside_diagonal(kernel, 1)
    above = beside_diagonal(kernel, -1)
    return below if below == above or is_zero(below - above) else None


def with_sinc(kernel: sp.Expr) -> sp.Expr:
    """Return the formula with sin(u)/u written as sinc(u), which ball arithmetic can evaluate near u = 0."""

    def is_quotient_with_sine(part: sp.Expr) -> bool:
        has_divisor = any(argument.is_Pow and argument.exp.is_negative for argument in part.args)
        return part.is_Mul and has_divisor and any(isinstance(term.as_base_exp()[0], sp.sin) for term in part.args)

    def rewritten(product: sp.Expr) -> sp.Expr:
        factors = []
        for term in product.args:
            base, exponent = term.as_base_exp()
            if isinstance(base, sp.sin) and exponent.is_Integer:
                (angle,) = base.args
                factors += [factor(angle**exponent), sp.sinc(angle) ** exponent]
            else:
                factors.append(factor(term) if term.is_Pow else term)
        return sp.Mul(*(part for term in factors for part in sp.Mul.make_args(term)))

    return kernel.replace(is_quotient_with_sine, rewritten) if kernel.has(sp.sin) else kernel


# The branch on an interval.


def break_points(formulas: Iterable[sp.Expr], ends: Ends) -> list[sp.Expr]:
    """Return the ends of an interval, and between them the zeros of the polynomial switches of formulas in X.

    The points are in ascending order. They only tell a method where to cut: no proof relies on the list being complete.
    """
    lower, upper = ends
    roots: set[sp.Expr] = set()
    for formula in formulas:
        for switch in switches(formula, [X]):
            for branch in branches(switch):
                if branch.free_symbols == {X}:
                    roots.update(real_roots(branch, X) or ())
    with ctx.workprec(_COMPARING_BITS):
        points = [lower]
        for root in sorted(roots, key=lambda root: (balls(root).mid(), sp.default_sort_key(root))):
            if balls(points[-1]) < balls(root) < balls(upper):
                points.append(root)
    return [*points, upper]


def branch_on(expr: sp.Expr, ends: Ends) -> sp.Expr:
    """Return a formula that equals this one wherever X and Y both lie strictly between the ends, which may be infinite.

    Each choice is made if the signs of its switches can be proved there. The other choices stay in the formula.
    """
    return resolved(expr, lambda switch: _sign_between(switch, ends))


def _sign_between(switch: sp.Expr, ends: Ends) -> int:
    """Return the sign that a switch is proved to keep while X and Y lie strictly between the ends, or else 0."""
    symbols = switch.free_symbols
    if not symbols <= {X, Y}:
        return 0
    with ctx.workprec(_COMPARING_BITS):
        if len(symbols) == 1:
            in_x = switch.xreplace({Y: X})
            if _has_no_root_between(in_x, ends):
                return sign_at({X: balls(inner_point(*ends))}, in_x)
        box = dict.fromkeys((X, Y), Interval.between(*ends))
        if not is_defined(switch, box):
            return 0
        values = enclose(switch, box)
    if values.low > 0:
        return 1
    return -1 if values.high < 0 else 0


def _has_no_root_between(switch: sp.Expr, ends: Ends) -> bool:
    """Say whether a switch is a polynomial whose real roots are all known, and none lies strictly between the ends."""
    roots = _all_real_roots(switch)
    if roots is None:
        return False
    lower, upper = ends
    return all(root in ends or balls(root) < balls(lower) or balls(root) > balls(upper) for root in roots)


@lru_cache(maxsize=256)
def _all_real_roots(switch: sp.Expr) -> list[sp.Expr] | None:
    return real_roots(switch, X, strict=True)


def has_choice_in_both_inputs(kernel: sp.Expr) -> bool:
    """Say whether some abs, sign, min or max in a kernel depends on both of its inputs."""
    return any(choice.has(X) and choice.has(Y) for choice in kernel.atoms(*CHOICES))


# Powers at the ends of an interval.


class EndPowers(NamedTuple):
    """EndPowers write a density on the interval (a, b) as (x − a)^`left` · (b − x)^`right` · `rest`."""

    left: sp.Expr
    right: sp.Expr
    rest: sp.Expr


def split_end_powers(density: sp.Expr, ends: Ends) -> EndPowers:
    """Take the fractional powers that vanish or blow up at the ends of a bounded interval out of a density's formula.

    The formula is a branch, without choices. For a < x < b, the rule (uv)^p = u^p v^p is used only with u > 0, so the
    result equals the density there. Its `rest` need not be analytic at the ends, which `Ellipses` will show.

    >>> split_end_powers(sp.sqrt(1 - X**2), (sp.S.Zero, sp.S.One))
    EndPowers(left=0, right=1/2, rest=sqrt(x + 1))
    """
    lower, upper = ends
    left = right = sp.S.Zero
    rest = []
    for term in sp.Mul.make_args(density):
        base, exponent = term.args if term.is_Pow else (term, sp.S.One)
        if exponent.is_number and not exponent.is_Integer and base.has(X):
            base, at_lower = _divided_by_root(base, lower, 1)
            base, at_upper = _divided_by_root(base, upper, -1)
            left += at_lower * exponent
            right += at_upper * exponent
            term = base**exponent
        rest.append(term)
    with ctx.workprec(BITS):
        if balls(left) > -1 and balls(right) > -1:
            return EndPowers(left, right, sp.Mul(*rest))
    return EndPowers(sp.S.Zero, sp.S.Zero, density)  # another factor makes up for these powers


def _divided_by_root(polynomial: sp.Expr, root: sp.Expr, sign: int) -> tuple[sp.Expr, int]:
    """Divide a polynomial by sign·(x − root) as often as that is exact. Return the quotient and the multiplicity."""
    if sp.expand(polynomial.xreplace({X: root})) != 0:
        return polynomial, 0
    with suppress(TooLargeError):
        # These are the coefficients of the powers of t = sign·(x − root).
        ascending = coefficients(polynomial.xreplace({X: root + sign * X}), X)
        if ascending:
            multiplicity = next((j for j, coefficient in enumerate(ascending) if coefficient != 0), 0)
            t = sign * (X - root)
            quotient = sp.Add(*(coefficient * t**j for j, coefficient in enumerate(ascending[multiplicity:])))
            return quotient, multiplicity
    return polynomial, 0
