"""Writing a kernel as a finite sum of products g(x)h(y)."""

from collections.abc import Iterable, Mapping
from functools import reduce

import sympy as sp
from flint import arb

from theorywb.algebra import separation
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
_IN_X, _IN_Y = range(2)  # the groups of variables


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
    """Return the formula as a finite sum of products, or raise NoClosedFormError with the reason.

    >>> split(sp.cos(X - Y))
    {(cos(x), cos(x)): 1, (sin(x), sin(x)): 1}
    """
    try:
        separated = _ExpandingSeparator({X: _IN_X, Y: _IN_Y}).separate(expr)
    except separation.InseparableError:
        raise NoClosedFormError(_NOT_FINITE) from None
    products = {}
    for factors, coefficient in separated.items():
        if coefficient != 0:
            functions = dict(factors)
            g = functions.get(_IN_X, _ONE)
            h = functions.get(_IN_Y, _ONE).xreplace({Y: X})
            products[g, h] = coefficient
    return products


class _ExpandingSeparator(separation.Separator):
    """This Separator has the arithmetic that a closed form needs, and refuses what would be too long for one.

    It expands coefficients and arguments, so that every cancellation is seen. It keeps the terms of a sum apart, so
    that the functions stay simple enough to be integrated and proved independent.
    """

    def terms_of(self, total: sp.Expr) -> list[sp.Expr]:
        return list(total.args)

    def terms_of_argument(self, argument: sp.Expr) -> list[sp.Expr]:
        if count_terms(argument) > MAX_PRODUCTS:
            raise separation.InseparableError
        return super().terms_of_argument(argument.expand(power_exp=False, power_base=False, log=False))

    def add(self, terms: Iterable[tuple[separation.Factors, sp.Expr]]) -> separation.Products:
        terms = list(terms)
        check_product((coefficient for _, coefficient in terms), [_ONE])
        return collected(terms)

    def multiply(self, first: separation.Products, second: separation.Products) -> separation.Products:
        check_product(first.values(), second.values())
        if len(first) * len(second) > MAX_PRODUCTS:
            raise NoClosedFormError(f"the kernel has more than {MAX_PRODUCTS} products when multiplied out")
        return collected(separation.pairwise_products(first, second))

    def power(self, base: sp.Expr, exponent: int) -> separation.Products:
        """Multiply by one factor at a time, which forms fewer products at once than squaring does."""
        products = self.separate(base)
        if len(products) > 1 and exponent > MAX_FUNCTIONS:  # the rank of a power of a sum is above the exponent
            raise NoClosedFormError(f"the kernel is made of more than {MAX_FUNCTIONS} functions")
        return reduce(self.multiply, [products] * exponent)
