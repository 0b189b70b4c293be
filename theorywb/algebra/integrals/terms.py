"""A function of x as a sum of standard terms, on each piece of an interval between its kinks."""

from collections.abc import Iterable
from functools import reduce
from itertools import combinations, pairwise

import sympy as sp

from theorywb.algebra.exact import TooLargeError, coefficients, count_terms, factor
from theorywb.algebra.switches import CHOICES, chosen, real_roots
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import Values, X

Terms = dict[tuple[sp.Expr, sp.Expr], sp.Expr]  # the coefficient of each factor(x)·exp(exponent(x))

_T = sp.Dummy("t", real=True)
_MOST_PRODUCTS = 2000  # of two terms in one multiplication, which SymPy then does in about a second
_HIGHEST_POWER = 100  # of a sum that is multiplied out
_MOST_WAVE_ZEROS = 16  # at which an interval is cut


def terms(expr: sp.Expr) -> Terms:
    """A function of X, multiplied out, with its sines and cosines as exponentials.

    >>> terms(X * sp.cosh(X))
    {(x, x): 1/2, (x, -x): 1/2}
    """
    if not expr.has(X):
        return {(sp.S.One, sp.S.Zero): expr}
    if expr.is_Add:
        return _gathered([term for part in expr.args for term in terms(part).items()])
    if expr.is_Mul:
        return reduce(times, map(terms, expr.args))
    base, power = expr.as_base_exp()
    if power.is_Integer and 1 < power <= _HIGHEST_POWER and base != X and count_terms(expr) <= _MOST_PRODUCTS:
        return reduce(times, [terms(base)] * int(power))
    if isinstance(expr, sp.sin | sp.cos | sp.sinh | sp.cosh):
        return terms(expr.rewrite(sp.exp, deep=False))
    if not base.has(X):
        constant, exponent = sp.expand(power * sp.log(base)).as_independent(X, as_Add=True)
        return {(sp.S.One, exponent): sp.exp(constant)}
    return {(expr, sp.S.Zero): sp.S.One}


def times(first: Terms, second: Terms) -> Terms:
    if len(first) * len(second) > _MOST_PRODUCTS:
        raise TooLargeError
    return _gathered([((g * h, u + v), a * b) for (g, u), a in first.items() for (h, v), b in second.items()])


def _gathered(found: list[tuple[tuple[sp.Expr, sp.Expr], sp.Expr]]) -> Terms:
    sums: Terms = {}
    for (part, exponent), coefficient in found:
        key = sp.powsimp(part, combine="exp") if part.is_Mul else part, exponent
        sums[key] = sums.get(key, sp.S.Zero) + coefficient
    return {key: total for key, total in sums.items() if total != 0}


def switch(node: sp.Expr) -> sp.Expr:
    """The quantity whose sign decides the branch of an abs, a sign, a min or a max."""
    return node.args[0] - sp.Add(*node.args[1:])


def branch(node: sp.Expr, sign: sp.Expr) -> sp.Expr:
    return chosen(node, lambda _: sign)


def _options(node: sp.Expr) -> list[sp.Expr]:
    """The formulas among which an abs, a sign, a min or a max chooses."""
    return list(node.args) if isinstance(node, sp.Min | sp.Max) else [branch(node, sp.S(sign)) for sign in (1, -1)]


def _exponential_zeros(function: sp.Expr, inner: sp.Expr, offset: sp.Expr, rate: sp.Expr) -> list[sp.Expr] | None:
    """The real zeros of a function, if it is a polynomial in `inner` and that is exp(offset + rate·x)."""
    polynomial = function.xreplace({inner: _T})
    if not isinstance(inner, sp.exp) or polynomial.has(X):
        return None
    levels = real_roots(polynomial, _T, strict=True)
    return levels and [(sp.log(level) - offset) / rate for level in levels if not level.is_nonpositive]


class Partition:
    """An interval, cut into `pieces` at the kinks of some functions.

    The kinks are ordered at the sample `values` of the parameters; `conditions` holds what that assumes.
    """

    def __init__(self, functions: Iterable[sp.Expr], lower: sp.Expr, upper: sp.Expr, values: Values) -> None:
        self.values, self._span = values, (lower, upper)
        self.conditions: list[sp.Basic] = []
        nodes = sp.ordered(sp.Tuple(*functions).atoms(*CHOICES))
        ends = [lower, upper]
        for kink in sorted({kink for node in nodes for kink in self._kinks(node)}, key=sp.default_sort_key):
            if kink not in ends and 0 < (place := sum(self._below(end, kink) for end in ends)) < len(ends):
                ends.insert(place, kink)
        self.pieces = list(pairwise(ends))

    def sign(self, function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        """The sign of a function at one point inside the piece from a to b."""
        inside = (a + b) / 2 if a != -sp.oo and b != sp.oo else a + 1 if a != -sp.oo else b - 1 if b != sp.oo else 0
        value = substituted(function, {X: sp.S(inside)})
        sign = sp.sign(substituted(value, self.values))
        if not sign.is_Integer:
            raise NoClosedFormError("the branch of a formula depends on the parameters")
        # A factor without x puts no kink in the interval, and yet its sign chooses the branch.
        constant = factor(function).as_independent(X, as_Add=False)[0]
        if constant.free_symbols:
            self._below(sp.S.Zero, constant)
        return sign

    def on(self, function: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        """The smooth formula of a function on the piece from a to b."""
        return function.replace(
            lambda node: isinstance(node, CHOICES) and node.has(X),
            lambda node: chosen(node, lambda gap: self.sign(gap, a, b) or sp.S.One),
        )

    def _below(self, a: sp.Expr, b: sp.Expr) -> bool:
        below = (a < b).xreplace(self.values)
        if below not in (sp.true, sp.false):
            raise NoClosedFormError("the order of the kinks depends on the parameters")
        if (condition := a < b if below else b <= a) is not sp.true:
            self.conditions.append(condition)
        return bool(below)

    def _kinks(self, node: sp.Expr) -> list[sp.Expr]:
        if not isinstance(node, CHOICES) or not node.has(X):
            return []
        if inner := next((part for part in sp.ordered(sp.Tuple(*node.args).atoms(*CHOICES)) if part.has(X)), None):
            return [kink for option in _options(inner) for kink in self._kinks(node.xreplace({inner: option}))]
        gaps = [a - b for a, b in combinations(node.args, 2)] or node.args
        return [zero for gap in gaps for zero in self._zeros(gap)]

    def _zeros(self, function: sp.Expr) -> list[sp.Expr]:
        zeros: list[sp.Expr] = []
        for part in sp.Mul.make_args(factor(function)):
            if (found := self._zeros_of_factor(part.base if part.is_Pow else part)) is None:
                raise NoClosedFormError("the kinks of the kernel or of the density have no formula")
            zeros += found
        return zeros

    def _zeros_of_factor(self, function: sp.Expr) -> list[sp.Expr] | None:
        """The real zeros of a polynomial in x or in one exponential, or those of a sine or cosine in the interval."""
        if not function.has(X) or function.is_positive:
            return []
        inner = [part for part in function.atoms(sp.sin, sp.cos, sp.exp) if part.has(X)]
        if len(inner) != 1 or len(line := coefficients(inner[0].args[0], X) or []) != 2:
            return real_roots(function, X, strict=True)
        if isinstance(function, sp.sin | sp.cos):
            return self._wave_zeros(line[0] + (sp.pi / 2 if isinstance(function, sp.cos) else 0), line[1])
        return _exponential_zeros(function, inner[0], *line)

    def _wave_zeros(self, phase: sp.Expr, frequency: sp.Expr) -> list[sp.Expr] | None:
        """Those of sin(phase + frequency·x) in the interval, if they are few."""
        turns = [substituted((phase + frequency * end) / sp.pi, self.values) for end in self._span]
        if (
            not all(turn.is_comparable and turn.is_finite for turn in turns)
            or abs(turns[1] - turns[0]) > _MOST_WAVE_ZEROS
        ):
            return None
        return [(j * sp.pi - phase) / frequency for j in range(sp.ceiling(min(turns)), sp.floor(max(turns)) + 1)]
