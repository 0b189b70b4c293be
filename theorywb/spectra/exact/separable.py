"""Writing a kernel as a finite sum of products g(x)h(y)."""

from collections.abc import Mapping
from functools import reduce

import sympy as sp
from flint import arb

from theorywb.algebra.exact import count_terms
from theorywb.algebra.integrals.terms import branch, switch
from theorywb.algebra.switches import CHOICES
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.spectra.exact.exponentials import check_product, collected

Products = dict[tuple[sp.Expr, sp.Expr], sp.Expr]  # the coefficient of each g(x)h(y), with g and h written in X

MAX_FUNCTIONS = 32
MAX_PRODUCTS = 1000
_NOT_FINITE = "the kernel is not a finite sum of products g(x)h(y)"
_ONE = sp.S.One
# f(u + v) = f(u)·even(v) + f′(u)·odd(v)
_ADDITION = {
    sp.cos: (sp.cos, sp.sin),
    sp.sin: (sp.cos, sp.sin),
    sp.cosh: (sp.cosh, sp.sinh),
    sp.sinh: (sp.cosh, sp.sinh),
}


def sides(kernel: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> list[Products]:
    """The products for x > y and, if the formula switches on the diagonal, those for x < y."""
    switches = {}
    for node in kernel.atoms(*CHOICES):
        if node.has(X) and node.has(Y) and len(node.args) <= 2:
            gap = switch(node)
            slope = gap.xreplace({X: _ONE, Y: sp.S.Zero})
            if slope.is_nonzero and sp.expand_mul(gap - slope * (X - Y)) == 0:
                switches[node] = sp.sign(slope)
    if not switches:
        return [split(kernel)]
    both = [kernel.xreplace({node: branch(node, side * sign) for node, sign in switches.items()}) for side in (1, -1)]
    point = {X: arb(0.7), Y: arb(0.3)} | {name: balls(value) for name, value in values.items()}
    if not balls(both[0], point).overlaps(balls(both[1], point)):
        raise NoClosedFormError("the kernel has a kink on the diagonal")
    return [split(side) for side in both]


def split(expr: sp.Expr) -> Products:
    """Raises NoClosedFormError unless the formula is a finite sum of products.

    >>> split(sp.cos(X - Y))
    {(cos(x), cos(x)): 1, (sin(x), sin(x)): 1}
    """
    if not expr.has(X) or not expr.has(Y):
        constant, function = expr.as_independent(X, Y, as_Add=False)
        return {(_ONE, function.xreplace({Y: X})) if expr.has(Y) else (function, _ONE): constant} if expr != 0 else {}
    if expr.is_Add:
        found = [term for part in expr.args for term in split(part).items()]
        check_product((coefficient for _, coefficient in found), [_ONE])
        return collected(found)
    if expr.is_Mul:
        return reduce(_product, map(split, expr.args))
    base, power = expr.as_base_exp()
    if power.is_Integer and power > 1:
        return _power(split(base), int(power))
    if not base.has(X, Y):
        u, v = _summands(power)
        return _product(split(base**u), split(base**v))
    return _split_function(expr)


def _split_function(expr: sp.Expr) -> Products:
    """A wave by its addition theorem; a power, an absolute value or a sign of a product, factor by factor."""
    base, power = expr.as_base_exp()
    if expr.func in _ADDITION:
        (u, v), (even, odd) = _summands(expr.args[0]), _ADDITION[expr.func]
        return split(expr.func(u) * even(v) + expr.func(X).diff(X).xreplace({X: u}) * odd(v))
    if expr.is_Pow and not power.has(X, Y):
        u, v = _factors(base)
        return _product(*(split((part if power.is_Integer else abs(part)) ** power) for part in (u, v)))
    if isinstance(expr, sp.Abs | sp.sign):
        return _product(*(split(expr.func(part)) for part in _factors(expr.args[0])))
    raise NoClosedFormError(_NOT_FINITE)


def _summands(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    if count_terms(expr) > MAX_PRODUCTS:
        raise NoClosedFormError(_NOT_FINITE)
    u, v = expr.expand(power_exp=False, power_base=False, log=False).as_independent(Y, as_Add=True)
    if v.has(X):
        raise NoClosedFormError(_NOT_FINITE)
    return u, v


def _factors(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    products = split(expr)
    if len(products) != 1:
        raise NoClosedFormError(_NOT_FINITE)
    [((g, h), coefficient)] = products.items()
    return coefficient * g, h.xreplace({X: Y})


def _power(base: Products, power: int) -> Products:
    if len(base) > 1 and power > MAX_FUNCTIONS:  # its rank is above the power
        raise NoClosedFormError(f"the kernel is made of more than {MAX_FUNCTIONS} functions")
    return reduce(_product, [base] * power)


def _product(first: Products, second: Products) -> Products:
    check_product(first.values(), second.values())
    if len(first) * len(second) > MAX_PRODUCTS:
        raise NoClosedFormError(f"the kernel has more than {MAX_PRODUCTS} products when multiplied out")
    return collected(((g * u, h * v), a * b) for (g, h), a in first.items() for (u, v), b in second.items())
