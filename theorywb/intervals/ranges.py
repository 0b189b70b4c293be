"""Interval arithmetic on thousands of boxes at once, in arrays of doubles.

The *range* of a formula is a pair of arrays, with a lower and an upper bound on its values on each box. Each operation
turns the ranges of its arguments into a range of its result. The arguments are treated as independent, so a range can
be wider than the true one, but it narrows with the box.

This is the fast counterpart of `formulas.enclosure`, to which it leaves the functions that it has no rule for. Its ends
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

# These are tuned, and affect only how the time is spent.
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
    """A Ranges gives the ranges of formulas on many boxes, from those of the symbols. Shared parts are enclosed once.

    >>> Ranges({X: (np.array([-1.0, 1.0]), np.array([1.0, 2.0]))}).enclose(1 / (1 + X**2))
    (array([0.5, 0.2]), array([1. , 0.5]))
    """

    def __init__(self, boxes: Mapping[sp.Symbol, Range]) -> None:
        self._ranges: dict[sp.Expr, Range] = dict(boxes)

    def enclose(self, expr: sp.Expr) -> Range:
        """Return the least and the largest value of the formula on each box, or numbers beyond them."""
        if expr not in self._ranges:
            with np.errstate(all="ignore"):
                self._ranges[expr] = _without_nan(self._range_of_operation(expr))
        return self._ranges[expr]

    def enclose_log_size(self, expr: sp.Expr) -> Range:
        """Return the range of log |formula|. It stays finite where a product or an exponential would overflow."""
        with np.errstate(all="ignore"):
            return _without_nan(self._log_size_of_operation(expr))

    def _range_of_operation(self, expr: sp.Expr) -> Range:
        """Apply the rule for the outermost operation of a formula to the ranges of its arguments."""
        if expr.is_Atom:
            value = np.array(float(expr) if expr.is_extended_real else np.nan)
            return value, value
        arguments = [self.enclose(argument) for argument in expr.args]
        if expr.is_Add:
            return self._range_of_sum(expr, arguments)
        if expr.is_Mul:
            return reduce(_product, arguments)
        if expr.is_Pow:
            return _power(expr, *arguments)
        if expr.func in _MONOTONE:
            return _monotone(expr.func, arguments[0])
        if expr.func in _RULES:
            return _RULES[expr.func](*arguments)
        return _range_in_arb(expr, arguments)

    def _range_of_sum(self, expr: sp.Expr, terms: list[Range]) -> Range:
        """Add the terms' ranges. A completed square gives a second range, and the values lie in both."""
        low, high = reduce(_plus, terms)
        square = _completed_square(expr)
        if square is None:
            return low, high
        sides = [self.enclose(variable) for variable in square.variables]
        square_low, square_high = _plus(square.range(sides), self.enclose(square.rest))
        return np.fmax(low, square_low), np.fmin(high, square_high)

    def _log_size_of_operation(self, expr: sp.Expr) -> Range:
        """Return the range of log |formula|, with the logarithm taken inside the outermost operation if it can be."""
        if isinstance(expr, sp.exp):
            return self.enclose(expr.args[0])
        if expr.is_Pow:
            return _product(self.enclose_log_size(expr.base), self.enclose(expr.exp))
        if expr.is_Mul:
            return self._log_size_of_product(expr)
        if isinstance(expr, sp.cosh | sp.sech):
            low, high = _log_of_hyperbolic_cosine(self.enclose(expr.args[0]))
            return (low, high) if isinstance(expr, sp.cosh) else (-high, -low)
        plain = _monotone(sp.log, _absolute(self.enclose(expr)))
        if expr.is_Add and not expr.is_polynomial():  # a polynomial seldom overflows, so its plain range will do
            return self._log_size_of_sum(expr, plain)
        return plain

    def _log_size_of_product(self, expr: sp.Expr) -> Range:
        """Add the logarithms of the factors. If one is 0 throughout a box, so is the product, whatever the others."""
        factors = [self.enclose_log_size(factor) for factor in expr.args]
        vanishes = reduce(np.logical_or, [high == -np.inf for _, high in factors])
        low, high = reduce(_plus, factors)
        return low, np.where(vanishes, -np.inf, high)

    def _log_size_of_sum(self, expr: sp.Expr, plain: Range) -> Range:
        """Add the terms in logarithms where none is negative. Elsewhere they may cancel, so the `plain` range stays."""
        lows, highs = zip(*map(self.enclose_log_size, expr.args), strict=True)
        has_no_negative_term = reduce(np.logical_and, [self.enclose(term)[0] >= 0 for term in expr.args])
        low = np.where(has_no_negative_term, reduce(np.logaddexp, lows), plain[0])
        high = np.where(has_no_negative_term, reduce(np.logaddexp, highs), plain[1])
        return low, high


def cost(expr: sp.Expr) -> int:
    """Return about the number of operations on each entry of the arrays that enclosing the formula takes."""
    total = 0
    for part in subexpressions(expr):
        has_rule = not part.is_Function or part.func in _MONOTONE or part.func in _RULES
        total += len(part.args) if has_rule else _ARB_COST
    return total


# The rule for each operation. Each takes the ranges of the arguments, and returns the range of the result.


def _without_nan(t: Range) -> Range:
    """Replace each undefined end, such as ∞ − ∞, by the infinity on its side, which claims nothing."""
    low, high = t
    return np.fmax(low, -np.inf), np.fmin(high, np.inf)


def _plus(first: Range, second: Range) -> Range:
    return first[0] + second[0], first[1] + second[1]


def _product(first: Range, second: Range) -> Range:
    """Return the extremes among the four products of ends. An infinite end is never attained, so 0·∞ counts as 0."""
    corners = [a * b for a in first for b in second]
    corners = [np.where(np.isnan(corner), 0.0, corner) for corner in corners]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _absolute(t: Range) -> Range:
    """Return the range of |t|, which starts at 0 where that of t holds 0."""
    low, high = t
    return np.maximum(np.maximum(low, -high), 0.0), np.maximum(high, -low)


def _reciprocal(t: Range) -> Range:
    """Return the range of 1/t, which is unbounded on each side from which t can approach 0."""
    low, high = t
    least = np.where((low < 0) & (high >= 0), -np.inf, 1 / high)
    largest = np.where((low <= 0) & (high > 0), np.inf, 1 / low)
    return least, largest


def _power(expr: sp.Expr, base: Range, exponent: Range) -> Range:
    """Return the range of a power. Unless the exponent is whole, it is exp(exponent · log base), for a base ≥ 0."""
    if expr.exp.is_Integer:
        return _whole_power(base, int(expr.exp))
    return _monotone(sp.exp, _product(_monotone(sp.log, base), exponent))


def _whole_power(t: Range, n: int) -> Range:
    """Return the range of tⁿ. An odd power rises with t, and an even one with |t|."""
    low, high = t if n % 2 else _absolute(t)
    raised = (low ** abs(n), high ** abs(n))
    return raised if n > 0 else _reciprocal(raised)


def _monotone(function: type, t: Range) -> Range:
    """Return the range of a rising or falling function from its values at the ends, which are clipped to its domain."""
    formula = _applied_to_x(function)
    first, last = (walk(formula, {X: np.clip(end, *_MONOTONE[function])}, in_balls=False) for end in t)
    return np.minimum(first, last), np.maximum(first, last)


@lru_cache
def _applied_to_x(function: type) -> sp.Expr:
    return function(X, evaluate=False)


def _sign(t: Range) -> Range:
    """Return the range of sign(t). The value 0 is left out, since it is taken on no volume."""
    low, high = t
    return np.where(low < 0, -1.0, 1.0), np.where((high > 0) | (low >= 0), 1.0, -1.0)


def _sine(t: Range) -> Range:
    """Return the range of sin t: its values at the ends, or ±1 where t passes a crest or a trough."""
    low, high = t

    def passes(phase: float) -> np.ndarray:
        """Return whether phase + 2πj lies in the range for some whole j."""
        return np.floor((high - phase) / (2 * np.pi)) >= np.ceil((low - phase) / (2 * np.pi))

    least = np.where(passes(-np.pi / 2), -1.0, np.minimum(np.sin(low), np.sin(high)))
    largest = np.where(passes(np.pi / 2), 1.0, np.maximum(np.sin(low), np.sin(high)))
    return least, largest


def _cosine(t: Range) -> Range:
    low, high = t
    return _sine((low + np.pi / 2, high + np.pi / 2))


def _hyperbolic_cosine(t: Range) -> Range:
    """Return the range of cosh t, which rises with |t|."""
    low, high = _absolute(t)
    return np.cosh(low), np.cosh(high)


def _log_of_hyperbolic_cosine(t: Range) -> Range:
    """Return the range of log cosh t = log(exp(t) + exp(−t)) − log 2, without forming the exponentials."""
    low, high = _absolute(t)
    return np.logaddexp(low, -low) - np.log(2), np.logaddexp(high, -high) - np.log(2)


def _minimum(*arguments: Range) -> Range:
    lows, highs = zip(*arguments, strict=True)
    return reduce(np.minimum, lows), reduce(np.minimum, highs)


def _maximum(*arguments: Range) -> Range:
    lows, highs = zip(*arguments, strict=True)
    return reduce(np.maximum, lows), reduce(np.maximum, highs)


_RULES: dict[type, Callable[..., Range]] = {
    sp.Abs: _absolute,
    sp.sign: _sign,
    sp.sin: _sine,
    sp.cos: _cosine,
    sp.cosh: _hyperbolic_cosine,
    sp.sech: lambda t: _reciprocal(_hyperbolic_cosine(t)),
    sp.Min: _minimum,
    sp.Max: _maximum,
}


def _range_in_arb(expr: sp.Expr, arguments: list[Range]) -> Range:
    """Enclose the outermost function of a formula in Arb, one box at a time. Where that fails, nothing is claimed."""

    def on_one_box(*ends: float) -> tuple[float, float]:
        """Take the lower and the upper end of each argument in turn, and return those of the function."""
        intervals = [Interval(arb(low), arb(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)]
        try:
            low, high = range_of_operation(expr, intervals)
        except (NotRealError, InputError):
            return -np.inf, np.inf
        return float(low), float(high)

    all_ends = [end for argument in arguments for end in argument]
    return np.vectorize(on_one_box, otypes=[float, float])(*all_ends)


def linear_range(matrix: np.ndarray, vectors: Range) -> Range:
    """Return the range of each entry of matrix·v, for vectors v that lie along the last axis.

    An entry is least where each v_j is at its lower end for a positive coefficient, and its upper end for a negative.
    """
    low, high = vectors
    positive = np.maximum(matrix, 0).T
    negative = np.minimum(matrix, 0).T
    return low @ positive + high @ negative, high @ positive + low @ negative


# Quadratic forms.


@dataclass(frozen=True, eq=False)
class _CompletedSquare:
    """A _CompletedSquare is a sum written as sign·|root·(x − centre)|² + rest, where x holds the `variables`.

    Term by term, x² − xy + y² seems able to be negative on any wide box, so a correlated normal density would seem
    to have mass everywhere. With its square completed it does not.
    """

    variables: list[sp.Symbol]
    sign: int
    root: np.ndarray
    centre: np.ndarray
    rest: sp.Expr

    def range(self, sides: list[Range]) -> Range:
        """Return the range of the square with its sign, where each variable lies within its side."""
        low = np.stack(np.broadcast_arrays(*(side[0] for side in sides)), axis=-1) - self.centre
        high = np.stack(np.broadcast_arrays(*(side[1] for side in sides)), axis=-1) - self.centre
        least_squares, largest_squares = _whole_power(linear_range(self.root, (low, high)), 2)

        # For a positive definite A, the Cauchy–Schwarz inequality gives uᵀAu ≥ u_j² / (A⁻¹)_jj, whatever the other
        # entries of u are. That bound survives on a box that is very long in the other variables.
        variances = (np.linalg.inv(self.root) ** 2).sum(axis=1)
        distances, _ = _absolute((low, high))
        least_by_one_variable = (distances**2 / variances).max(axis=-1)

        least = np.maximum(least_squares.sum(axis=-1), least_by_one_variable)
        largest = largest_squares.sum(axis=-1)
        return (least, largest) if self.sign > 0 else (-largest, -least)


@lru_cache(maxsize=1024)
def _completed_square(expr: sp.Expr) -> _CompletedSquare | None:
    """Complete the square of a sum's terms of degree 1 and 2, or return None unless they make a definite form.

    It is also None if no variable occurs twice in them, since adding the terms' ranges is then exact already.
    """
    terms = [term for term in expr.args if 0 < degree(term) <= 2]
    quadratic = sp.Add(*terms)
    variables = sorted(quadratic.free_symbols, key=str)
    repeats_a_variable = sum(len(term.free_symbols) for term in terms) > len(variables)
    if not repeats_a_variable or len(variables) > _MOST_IN_A_QUADRATIC or degree(quadratic) < 2:
        return None

    matrix, vector = _quadratic_coefficients(quadratic, variables)
    sign = 1 if matrix[0, 0] > 0 else -1
    try:
        root = np.linalg.cholesky(sign * matrix).T
        centre = np.linalg.solve(matrix, -vector)
    except np.linalg.LinAlgError:
        return None
    at_centre = quadratic.xreplace(dict(zip(variables, map(sp.Rational, centre), strict=True)))
    other_terms = [term for term in expr.args if term not in terms]
    return _CompletedSquare(variables, sign, root, centre, sp.Add(at_centre, *other_terms))


def _quadratic_coefficients(quadratic: sp.Expr, variables: list[sp.Symbol]) -> tuple[np.ndarray, np.ndarray]:
    """Return the symmetric matrix A and the vector b of a quadratic xᵀAx + 2bᵀx + c."""
    # With a 1 appended to x, each monomial is a product of two entries, and the quadratic is a form in them.
    one = len(variables)
    form = np.zeros((one + 1, one + 1))
    for powers, coefficient in sp.Poly(quadratic, *variables).terms():
        factors = np.repeat(np.arange(len(variables)), powers)
        i, j = [*factors, one, one][:2]
        form[i, j] += float(coefficient) / 2
        form[j, i] += float(coefficient) / 2
    return form[:one, :one], form[:one, one]


@lru_cache(maxsize=4096)
def degree(expr: sp.Expr) -> float:
    """Return the total degree of a polynomial as it is written, without expanding it; or ∞ for any other formula."""
    if expr.is_Atom:
        return 1 if expr.is_Symbol else 0
    degrees = [degree(argument) for argument in expr.args]
    if expr.is_Add or not any(degrees):  # any function of constants is a constant
        return max(degrees)
    if expr.is_Mul:
        return sum(degrees)
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return degrees[0] * int(expr.exp)
    return np.inf
