"""Interval arithmetic on thousands of boxes at once, in arrays of doubles.

This is the fast counterpart of `model.enclosure`, to which it leaves the functions that it has no rule for. Its ends
are not rounded outwards, so it serves to locate features and never to prove a bound.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import sympy as sp
from flint import arb

from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import Interval, NotRealError, range_of_operation
from theorywb.formulas.evaluate import walk
from theorywb.formulas.symbols import X, subexpressions

Range = tuple[np.ndarray, np.ndarray]  # the least and the largest value on each box

_ARB_COST = 1000  # the time of one enclosure in Arb, in operations on one entry of an array
_MOST_IN_A_QUADRATIC = 20  # variables, for its square to be completed

# The monotone functions, each with its domain.
_WHOLE_LINE = (-np.inf, np.inf)
_MONOTONE = {
    **dict.fromkeys((sp.exp, sp.sinh, sp.asinh, sp.tanh, sp.atan, sp.erf, sp.erfc, sp.floor), _WHOLE_LINE),
    **dict.fromkeys((sp.asin, sp.acos, sp.atanh, sp.erfinv), (-1.0, 1.0)),
    sp.log: (0.0, np.inf),
    sp.acosh: (1.0, np.inf),
}


class Ranges:
    """The ranges of formulas on many boxes. Parts that the formulas share are enclosed once.

    >>> Ranges({X: (np.array([-1.0, 1.0]), np.array([1.0, 2.0]))}).of(1 / (1 + X**2))
    (array([0.5, 0.2]), array([1. , 0.5]))
    """

    def __init__(self, boxes: Mapping[sp.Symbol, Range]) -> None:
        self._known: dict[sp.Expr, Range] = dict(boxes)

    def of(self, expr: sp.Expr) -> Range:
        """The least and the largest value of the formula, or numbers beyond them."""
        if expr not in self._known:
            with np.errstate(all="ignore"):
                low, high = self._enclosed(expr)
            # An end that reads ∞ − ∞ says nothing.
            self._known[expr] = np.fmax(low, -np.inf), np.fmin(high, np.inf)
        return self._known[expr]

    def of_log_size(self, expr: sp.Expr) -> Range:
        """The range of log |formula|, which is found without overflow for products, powers and exponentials."""
        with np.errstate(all="ignore"):
            low, high = self._log_size(expr)
        return np.fmax(low, -np.inf), np.fmin(high, np.inf)

    def _enclosed(self, expr: sp.Expr) -> Range:
        if expr.is_Atom:
            value = np.array(float(expr) if expr.is_extended_real else np.nan)
            return value, value
        arguments = [self.of(argument) for argument in expr.args]
        if expr.is_Add:
            return self._sum(expr, arguments)
        if expr.is_Mul:
            return reduce(_product, arguments)
        if expr.is_Pow and expr.exp.is_Integer:
            return _whole_power(arguments[0], int(expr.exp))
        if expr.is_Pow:
            return _monotone(sp.exp, _product(_monotone(sp.log, arguments[0]), arguments[1]))
        if expr.func in _MONOTONE:
            return _monotone(expr.func, arguments[0])
        if expr.func in _RULES:
            return _RULES[expr.func](*arguments)
        return _in_arb(expr, arguments)

    def _sum(self, expr: sp.Expr, terms: list[Range]) -> Range:
        low, high = reduce(_plus, terms)
        quadratic = _Quadratic.of(expr)
        if quadratic is None:
            return low, high
        sides = [self.of(variable) for variable in quadratic.variables]
        completed = _plus(quadratic.range(sides), self.of(quadratic.rest))
        return np.fmax(low, completed[0]), np.fmin(high, completed[1])

    def _log_size(self, expr: sp.Expr) -> Range:
        if isinstance(expr, sp.exp):
            return self.of(expr.args[0])
        if expr.is_Pow:
            return _product(self.of_log_size(expr.base), self.of(expr.exp))
        if expr.is_Mul:
            factors = [self.of_log_size(factor) for factor in expr.args]
            vanishes = reduce(np.logical_or, [high == -np.inf for _, high in factors])
            low, high = reduce(_plus, factors)
            return low, np.where(vanishes, -np.inf, high)
        if isinstance(expr, sp.cosh | sp.sech):
            nearest, farthest = _absolute(self.of(expr.args[0]))
            low = np.logaddexp(nearest, -nearest) - np.log(2)
            high = np.logaddexp(farthest, -farthest) - np.log(2)
            return (low, high) if isinstance(expr, sp.cosh) else (-high, -low)
        low, high = _monotone(sp.log, _absolute(self.of(expr)))
        if expr.is_Add and not expr.is_polynomial():
            lows, highs = zip(*map(self.of_log_size, expr.args), strict=True)
            is_positive = reduce(np.logical_and, [self.of(term)[0] >= 0 for term in expr.args])
            low = np.where(is_positive, reduce(np.logaddexp, lows), low)
            high = np.where(is_positive, reduce(np.logaddexp, highs), high)
        return low, high


def cost(expr: sp.Expr) -> int:
    """About the number of operations on each entry of the arrays that enclosing the formula takes."""
    total = 0
    for part in subexpressions(expr):
        has_rule = not part.is_Function or part.func in _MONOTONE or part.func in _RULES
        total += len(part.args) if has_rule else _ARB_COST
    return total


def _plus(first: Range, second: Range) -> Range:
    return first[0] + second[0], first[1] + second[1]


def _product(first: Range, second: Range) -> Range:
    """A product of ends that reads 0·∞ is taken as 0."""
    corners = [a * b for a in first for b in second]
    corners = [np.where(np.isnan(corner), 0.0, corner) for corner in corners]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _absolute(t: Range) -> Range:
    low, high = t
    return np.maximum(np.maximum(low, -high), 0.0), np.maximum(high, -low)


def _reciprocal(t: Range) -> Range:
    low, high = t
    least = np.where((low < 0) & (high >= 0), -np.inf, 1 / high)
    largest = np.where((low <= 0) & (high > 0), np.inf, 1 / low)
    return least, largest


def _whole_power(t: Range, n: int) -> Range:
    low, high = t if n % 2 else _absolute(t)
    raised = low ** abs(n), high ** abs(n)
    return raised if n > 0 else _reciprocal(raised)


def _monotone(function: type, t: Range) -> Range:
    formula = _of_x(function)
    first, last = (walk(formula, {X: np.clip(end, *_MONOTONE[function])}, in_balls=False) for end in t)
    return np.minimum(first, last), np.maximum(first, last)


@lru_cache
def _of_x(function: type) -> sp.Expr:
    return function(X, evaluate=False)


def _sign(t: Range) -> Range:
    """The value 0 is left out, since it is taken on no volume."""
    low, high = t
    return np.where(low < 0, -1.0, 1.0), np.where((high > 0) | (low >= 0), 1.0, -1.0)


def _sine(t: Range) -> Range:
    low, high = t

    def passes(phase: float) -> np.ndarray:
        return np.floor((high - phase) / (2 * np.pi)) >= np.ceil((low - phase) / (2 * np.pi))

    least = np.where(passes(-np.pi / 2), -1.0, np.minimum(np.sin(low), np.sin(high)))
    largest = np.where(passes(np.pi / 2), 1.0, np.maximum(np.sin(low), np.sin(high)))
    return least, largest


def _cosine(t: Range) -> Range:
    return _sine((t[0] + np.pi / 2, t[1] + np.pi / 2))


def _hyperbolic_cosine(t: Range) -> Range:
    low, high = _absolute(t)
    return np.cosh(low), np.cosh(high)


def _least(*arguments: Range) -> Range:
    lows, highs = zip(*arguments, strict=True)
    return reduce(np.minimum, lows), reduce(np.minimum, highs)


def _largest(*arguments: Range) -> Range:
    lows, highs = zip(*arguments, strict=True)
    return reduce(np.maximum, lows), reduce(np.maximum, highs)


_RULES: dict[type, Callable[..., Range]] = {
    sp.Abs: _absolute,
    sp.sign: _sign,
    sp.sin: _sine,
    sp.cos: _cosine,
    sp.cosh: _hyperbolic_cosine,
    sp.sech: lambda t: _reciprocal(_hyperbolic_cosine(t)),
    sp.Min: _least,
    sp.Max: _largest,
}


def _in_arb(expr: sp.Expr, arguments: list[Range]) -> Range:
    """The outermost function of the formula, one box at a time."""

    def on_one_box(*ends: float) -> tuple[float, float]:
        intervals = [Interval(arb(low), arb(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)]
        try:
            low, high = range_of_operation(expr, intervals)
        except (NotRealError, InputError):
            return -np.inf, np.inf
        return float(low), float(high)

    return np.vectorize(on_one_box, otypes=[float, float])(*(end for argument in arguments for end in argument))


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """A sum as sign·|root·(x − centre)|² + rest.

    Term by term, x² − xy + y² seems able to be negative on any wide box, so a correlated normal density would seem
    to have mass everywhere. With its square completed it does not.
    """

    variables: list[sp.Symbol]
    sign: int
    root: np.ndarray
    centre: np.ndarray
    rest: sp.Expr

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(expr: sp.Expr) -> _Quadratic | None:
        """None unless the terms of degree 1 and 2 repeat a variable and make a definite form."""
        terms = [term for term in expr.args if 0 < degree(term) <= 2]
        quadratic = sp.Add(*terms)
        variables = sorted(quadratic.free_symbols, key=str)
        repeats = sum(len(term.free_symbols) for term in terms) > len(variables)
        if not repeats or len(variables) > _MOST_IN_A_QUADRATIC or degree(quadratic) < 2:
            return None

        # With a 1 appended to the variables, the quadratic is a form in them.
        form = np.zeros((len(variables) + 1,) * 2)
        for powers, coefficient in sp.Poly(quadratic, *variables).terms():
            i, j = [*np.repeat(np.arange(len(variables)), powers), -1, -1][:2]
            form[i, j] += float(coefficient) / 2
            form[j, i] += float(coefficient) / 2
        matrix = form[:-1, :-1]
        sign = 1 if matrix[0, 0] > 0 else -1
        try:
            root = np.linalg.cholesky(sign * matrix).T
            centre = np.linalg.solve(matrix, -form[:-1, -1])
        except np.linalg.LinAlgError:
            return None
        at_centre = quadratic.xreplace(dict(zip(variables, map(sp.Rational, centre), strict=True)))
        others = [term for term in expr.args if term not in terms]
        return _Quadratic(variables, sign, root, centre, sp.Add(at_centre, *others))

    def range(self, sides: list[Range]) -> Range:
        """That of the square with its sign, where each variable lies within its side."""
        low = np.stack(np.broadcast_arrays(*(side[0] for side in sides)), axis=-1) - self.centre
        high = np.stack(np.broadcast_arrays(*(side[1] for side in sides)), axis=-1) - self.centre
        least, largest = _whole_power(linear_range(self.root, (low, high)), 2)

        # Whatever the other variables are, the form is at least the square of one over its variance.
        variances = (np.linalg.inv(self.root) ** 2).sum(axis=1)
        from_one = (_absolute((low, high))[0] ** 2 / variances).max(axis=-1)
        least = np.maximum(least.sum(axis=-1), from_one)
        largest = largest.sum(axis=-1)
        return (least, largest) if self.sign > 0 else (-largest, -least)


def linear_range(matrix: np.ndarray, vectors: Range) -> Range:
    """The range of each entry of matrix·v, for vectors v that lie along the last axis."""
    low, high = vectors
    positive = np.maximum(matrix, 0).T
    negative = np.minimum(matrix, 0).T
    return low @ positive + high @ negative, high @ positive + low @ negative


@lru_cache(maxsize=4096)
def degree(expr: sp.Expr) -> float:
    """The total degree of a polynomial as it is written, and infinity for any other formula."""
    if expr.is_Atom:
        return 1 if expr.is_Symbol else 0
    degrees = [degree(argument) for argument in expr.args]
    if expr.is_Add or not any(degrees):
        return max(degrees)
    if expr.is_Mul:
        return sum(degrees)
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return degrees[0] * int(expr.exp)
    return np.inf
