"""Writing a formula as a finite sum of products, each factor a function of one group of its variables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache, reduce

import sympy as sp

Factors = frozenset[tuple[int, sp.Expr]]  # a function for each group that takes part
Products = dict[Factors, sp.Expr]  # with their coefficients

_MOST_PRODUCTS = 20_000  # that one multiplication may form
_LONGEST = 20_000  # operations, with every repetition
_PAIRS = {sp.cos: (sp.sin, -1), sp.cosh: (sp.sinh, 1)}  # for the addition formulas


class _InseparableError(Exception):
    pass


def is_long(expr: sp.Expr) -> bool:
    """Whether it repeats its parts so often, as a deep network's kernel does, that SymPy's walks over it are slow."""

    @cache
    def length(part: sp.Expr) -> int:
        return 1 + sum(map(length, part.args))

    return length(expr) > _LONGEST


def separated(expr: sp.Expr, groups: Mapping[sp.Symbol, int]) -> Products | None:
    """None if the formula shows no such sum, or a very long one. The functions need not be linearly independent.

    >>> a, b = sp.symbols("a b")
    >>> sorted((c, sorted(factors)) for factors, c in separated(2 + 3 * sp.exp(a - b), {a: 0, b: 1}).items())
    [(2, []), (3, [(0, exp(a)), (1, exp(-b))])]
    """
    try:
        return _Separator(groups)(expr)
    except _InseparableError:
        return None


class _Separator:
    def __init__(self, groups: Mapping[sp.Symbol, int]) -> None:
        self._groups = groups

    def _among(self, expr: sp.Expr) -> set[int]:
        return {self._groups[symbol] for symbol in expr.free_symbols if symbol in self._groups}

    def __call__(self, expr: sp.Expr) -> Products:
        if not (among := self._among(expr)):
            return {frozenset(): expr}
        if len(among) == 1:
            coefficient, function = expr.as_independent(*(expr.free_symbols & self._groups.keys()), as_Add=False)
            return {frozenset({(among.pop(), function)}): coefficient}
        if expr.is_Add:
            return _sum(term for part in self._gathered(expr) for term in self(part).items())
        if expr.is_Mul:
            return reduce(_product, map(self, self._gathered(expr)))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 1:
            half, odd = divmod(int(expr.exp), 2)
            root = self(expr.base**half)
            return reduce(_product, [root, root, *[self(expr.base)] * odd])
        return self._of_function(expr)

    def _gathered(self, expr: sp.Expr) -> list[sp.Expr]:
        """The terms or factors, with those that are in the same one group joined."""
        parts: dict[object, list[sp.Expr]] = {}
        for k, part in enumerate(expr.args):
            parts.setdefault(frozenset(among) if len(among := self._among(part)) == 1 else k, []).append(part)
        return [expr.func(*same) for same in parts.values()]

    def _summands(self, argument: sp.Expr) -> list[sp.Expr]:
        """An argument as a sum of terms that are each in one group."""
        terms = self(argument)
        if any(len(factors) > 1 for factors in terms):
            raise _InseparableError
        parts: dict[int, sp.Expr] = {}
        for factors, coefficient in terms.items():
            group, function = next(iter(factors), (-1, sp.S.One))
            parts[group] = parts.get(group, sp.S.Zero) + coefficient * function
        return list(parts.values())

    def _of_function(self, expr: sp.Expr) -> Products:
        base, exponent = expr.as_base_exp()
        if not self._among(base):
            return reduce(_product, (self(base**term) for term in self._summands(exponent)))
        if expr.is_Pow and not self._among(exponent) and len(inner := self(base)) == 1:
            ((factors, coefficient),) = inner.items()
            size = sp.S if exponent.is_Integer else sp.Abs  # a real fractional power has a positive base
            return {frozenset((group, size(g) ** exponent) for group, g in factors): size(coefficient) ** exponent}
        for even, (odd, sign) in _PAIRS.items():
            if isinstance(expr, even | odd):
                return self._by_addition(self._summands(expr.args[0]), even, odd, sign)[isinstance(expr, odd)]
        raise _InseparableError

    def _by_addition(self, terms: list[sp.Expr], even: type, odd: type, sign: int) -> tuple[Products, Products]:
        """The cosine and the sine of a sum, or their hyperbolic versions."""
        cosine, sine = self(even(terms[0])), self(odd(terms[0]))
        for term in terms[1:]:
            c, s, signed = self(even(term)), self(odd(term)), self(sign * odd(term))
            cosine, sine = (
                _sum([*_product(cosine, c).items(), *_product(sine, signed).items()]),
                _sum([*_product(sine, c).items(), *_product(cosine, s).items()]),
            )
        return cosine, sine


def _sum(terms: Iterable[tuple[Factors, sp.Expr]]) -> Products:
    total: Products = {}
    for factors, coefficient in terms:
        total[factors] = total.get(factors, sp.S.Zero) + coefficient
    return {factors: coefficient for factors, coefficient in total.items() if coefficient != 0}


def _product(first: Products, second: Products) -> Products:
    if len(first) * len(second) > _MOST_PRODUCTS:
        raise _InseparableError
    return _sum((_joined(a, b), c * d) for a, c in first.items() for b, d in second.items())


def _joined(first: Factors, second: Factors) -> Factors:
    functions = dict(first)
    for group, function in second:
        functions[group] = functions[group] * function if group in functions else function
    return frozenset(functions.items())
