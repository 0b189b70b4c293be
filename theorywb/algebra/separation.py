"""Separation of variables: writing a formula as a finite sum of products, each factor in one group of its variables.

With the groups {x} and {y} this writes a kernel as Σ c g(x) h(y). With a group for each coordinate it shows whether a
density is a product, or reduces an integral over a box to integrals on the line.

The method is a walk over the formula. Sums, products and whole powers are multiplied out. An exp, sin, cos, sinh or
cosh of a sum comes apart by its addition theorem, and a power, an absolute value or a sign of one product comes apart
factor by factor. Any other function of several groups is inseparable.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache, reduce

import sympy as sp

Factors = frozenset[tuple[int, sp.Expr]]  # one product: the number of each group that takes part, with its function
Products = dict[Factors, sp.Expr]  # a sum of products, each with its constant coefficient

# Both limits are tuned to bound the time that SymPy takes. Beyond them the callers use numerical methods.
_MOST_PRODUCTS = 20_000  # that one multiplication of two sums may form
_LONGEST = 20_000  # nodes in the tree of a formula, with a repeated part counted each time

# For each even function: its odd partner, and the sign in even(u + v) = even(u) even(v) ± odd(u) odd(v).
_ADDITION_THEOREMS = {sp.cos: (sp.sin, -1), sp.cosh: (sp.sinh, 1)}
_CONSTANT = -1  # stands for the group of a term that holds no variable


class InseparableError(Exception):
    """The formula shows no finite sum of products, or only a very long one."""


def is_long(expr: sp.Expr) -> bool:
    """Return whether a formula repeats its parts so often, as a deep network's kernel does, that SymPy is slow.

    Callers ask this before they separate or expand a kernel, and leave a long one to numerical methods.
    """

    @cache
    def length(part: sp.Expr) -> int:
        return 1 + sum(map(length, part.args))

    return length(expr) > _LONGEST


def separated(expr: sp.Expr, groups: Mapping[sp.Symbol, int]) -> Products | None:
    """Return the formula as a sum of products, or None if it shows no such sum, or only a very long one.

    `groups` gives each variable the number of its group, and other symbols are constants. The functions in the
    products need not be linearly independent.

    >>> a, b = sp.symbols("a b")
    >>> sorted((c, sorted(factors)) for factors, c in separated(2 + 3 * sp.exp(a - b), {a: 0, b: 1}).items())
    [(2, []), (3, [(0, exp(a)), (1, exp(-b))])]
    """
    try:
        return Separator(groups).separate(expr)
    except InseparableError:
        return None


class Separator:
    """A Separator is the walk over a formula, for one division of the variables into groups.

    `separate` is the walk, and the other public methods are its arithmetic, which a subclass may replace. Here they
    keep the sum short, and leave the coefficients as they come, which suits a numerical use. The closed forms in
    `spectra.exact.separable` replace them, since they need the functions multiplied out.
    """

    def __init__(self, groups: Mapping[sp.Symbol, int]) -> None:
        self._groups = groups

    def separate(self, expr: sp.Expr) -> Products:
        """Return the formula as a sum of products, or raise InseparableError."""
        groups = self._groups_in(expr)
        if not groups:
            return {frozenset(): expr}
        if len(groups) == 1:
            variables = expr.free_symbols & self._groups.keys()
            coefficient, function = expr.as_independent(*variables, as_Add=False)
            return {frozenset({(groups.pop(), function)}): coefficient}
        if expr.is_Add:
            return self.add(term for part in self.terms_of(expr) for term in self.separate(part).items())
        if expr.is_Mul:
            return reduce(self.multiply, map(self.separate, self._gathered(expr)))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 1:
            return self.power(expr.base, int(expr.exp))
        return self._separate_function(expr)

    def terms_of(self, total: sp.Expr) -> list[sp.Expr]:
        """Return the terms of a sum that are separated one by one. Those in the same single group count as one."""
        return self._gathered(total)

    def terms_of_argument(self, argument: sp.Expr) -> list[sp.Expr]:
        """Write the argument of a function as a sum with one term for each group, and perhaps a constant."""
        by_group: dict[int, sp.Expr] = {}
        for factors, coefficient in self.separate(argument).items():
            if len(factors) > 1:
                raise InseparableError
            group, function = next(iter(factors), (_CONSTANT, sp.S.One))
            by_group[group] = by_group.get(group, sp.S.Zero) + coefficient * function
        return list(by_group.values()) or [sp.S.Zero]

    def add(self, terms: Iterable[tuple[Factors, sp.Expr]]) -> Products:
        """Return the sum of products with their coefficients, without those that cancel."""
        total: Products = {}
        for factors, coefficient in terms:
            total[factors] = total.get(factors, sp.S.Zero) + coefficient
        return {factors: coefficient for factors, coefficient in total.items() if coefficient != 0}

    def multiply(self, first: Products, second: Products) -> Products:
        """Return the product of two sums, multiplied out."""
        if len(first) * len(second) > _MOST_PRODUCTS:
            raise InseparableError
        return self.add(pairwise_products(first, second))

    def power(self, base: sp.Expr, exponent: int) -> Products:
        """Return a whole power above the first, by repeated squaring."""
        root = self.separate(base ** (exponent // 2))
        square = self.multiply(root, root)
        if exponent % 2:
            return self.multiply(square, self.separate(base))
        return square

    def _groups_in(self, expr: sp.Expr) -> set[int]:
        return {self._groups[symbol] for symbol in expr.free_symbols if symbol in self._groups}

    def _gathered(self, expr: sp.Expr) -> list[sp.Expr]:
        """Return the terms of a sum or the factors of a product, with those in the same single group joined."""
        parts: dict[frozenset[int] | int, list[sp.Expr]] = {}
        for position, part in enumerate(expr.args):
            groups = self._groups_in(part)
            key = frozenset(groups) if len(groups) == 1 else position  # a key of its own keeps any other part apart
            parts.setdefault(key, []).append(part)
        return [expr.func(*joined) for joined in parts.values()]

    def _separate_function(self, expr: sp.Expr) -> Products:
        """Separate a function or a power whose arguments hold several groups."""
        base, exponent = expr.as_base_exp()
        if not self._groups_in(base):  # b^(u + v) = b^u b^v
            return reduce(self.multiply, (self.separate(base**term) for term in self.terms_of_argument(exponent)))
        if expr.is_Pow and not self._groups_in(exponent):
            return self._power_of_product(base, exponent)
        if isinstance(expr, sp.Abs | sp.sign):
            factors, coefficient = self._single_product(expr.args[0])
            parts = [coefficient, *(function for _, function in factors)]
            return reduce(self.multiply, (self.separate(expr.func(part)) for part in parts))
        for even, (odd, _) in _ADDITION_THEOREMS.items():
            if isinstance(expr, even | odd):
                cosine, sine = self._by_addition_theorem(self.terms_of_argument(expr.args[0]), even)
                return sine if isinstance(expr, odd) else cosine
        raise InseparableError

    def _single_product(self, expr: sp.Expr) -> tuple[Factors, sp.Expr]:
        """Return the factors and the coefficient of a formula that must be one product."""
        products = self.separate(expr)
        if len(products) != 1:
            raise InseparableError
        return next(iter(products.items()))

    def _power_of_product(self, base: sp.Expr, exponent: sp.Expr) -> Products:
        """Raise one product to a constant power, factor by factor."""

        def raised(part: sp.Expr) -> sp.Expr:
            # A real fractional power has a positive base, but the factors of that base may be negative.
            return (part if exponent.is_Integer else sp.Abs(part)) ** exponent

        factors, coefficient = self._single_product(base)
        return {frozenset((group, raised(function)) for group, function in factors): raised(coefficient)}

    def _by_addition_theorem(self, terms: list[sp.Expr], even: type[sp.Function]) -> tuple[Products, Products]:
        """Return the cosine and the sine of a sum of terms, or their hyperbolic versions if `even` is cosh."""
        odd, sign = _ADDITION_THEOREMS[even]
        cosine = self.separate(even(terms[0]))
        sine = self.separate(odd(terms[0]))
        for term in terms[1:]:
            cosine_of_term = self.separate(even(term))
            sine_of_term = self.separate(odd(term))
            cos_cos = self.multiply(cosine, cosine_of_term)
            sin_sin = self.multiply(sine, self.separate(sign * odd(term)))
            sin_cos = self.multiply(sine, cosine_of_term)
            cos_sin = self.multiply(cosine, sine_of_term)
            cosine = self.add([*cos_cos.items(), *sin_sin.items()])
            sine = self.add([*sin_cos.items(), *cos_sin.items()])
        return cosine, sine


def pairwise_products(first: Products, second: Products) -> Iterable[tuple[Factors, sp.Expr]]:
    """Yield each product of the first sum times each of the second, with its coefficient."""
    for first_factors, first_coefficient in first.items():
        for second_factors, second_coefficient in second.items():
            yield _joined(first_factors, second_factors), first_coefficient * second_coefficient


def _joined(first: Factors, second: Factors) -> Factors:
    """Multiply two products group by group. A group whose functions cancel takes no part in the result."""
    functions = dict(first)
    for group, function in second:
        functions[group] = functions[group] * function if group in functions else function
    return frozenset((group, function) for group, function in functions.items() if function != 1)
