"""The leading term of a formula in the index k as k → ∞.

It gives the decay of eigenvalues that are a formula in k. The rates and the claims also use it for a limit in any other
variable, which they rename to k, the symbol INDEX.

A formula is written as (c + o(1)) · exp(E), where the exponent E is a sum of multiples of growing *scales*, such as
k log k, k and log k. That covers powers (k^−2 has E = −2 log k), exponentials and factorials alike.

The rules follow the formula from the inside out. The leading term of a product or a power is the product or the power
of the leading terms. That of a sum is the sum of its largest terms, unless those cancel, in which case the sum is
expanded in a series in 1/k. An exponent needs more than its leading term, because exp(k + 1) is not asymptotic to
exp(k), so it is expanded down to its constant. Special functions are replaced by their behaviour at infinity, such as
Stirling's formula.

The result holds for *generic* values of the parameters: those at which no coefficient happens to be 0, as the c in
ck + 1 could. It lists what it assumed, and `Leading.is_proved` says whether algebra confirms that for all values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

import sympy as sp
from flint import ctx

from theorywb.algebra.assumptions import Assumption
from theorywb.algebra.exact import is_zero
from theorywb.algebra.orders import Order, certain_sign, highest_order
from theorywb.algebra.series import Expander, NoSeriesError, TooShortError
from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import EVERYTHING, NotRealError, enclose
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import power
from theorywb.formulas.symbols import INDEX, Values, X, Y

SumOfScales = dict[Order, sp.Expr]  # a sum of terms in k, as the coefficient of each scale

# The scales 1, log k and log log k.
CONSTANT = Order()
LOG = Order(logs=sp.S.One)
LOG_LOG = Order(log_logs=sp.S.One)
# No Order equals log log log k. This one stands in for it, since it too lies between CONSTANT and LOG_LOG.
LOG_LOG_LOG = Order(log_logs=sp.S.Half)

# The powers of 1/k up to which a series is tried, in turn. They are tuned: a short series is cheap, and a longer one
# is needed only where many terms cancel. A limit of 1.5 keeps the whole powers up to 1, with none on the boundary.
_SERIES_LIMITS = (1.5, 4.5, 12.5)

# The precision at which a series decides that a coefficient is 0. It is tuned, so that a small one is rarely mistaken.
_BITS = 256

# The parameters take the powers of this number as their generic values. It is a ratio of primes that no formula is
# likely to single out.
_GENERIC_NUMBER = sp.Rational(7919, 10007)

# Functions of an argument t that tends to +∞, as formulas whose ratio to them tends to 1. The first is Stirling's.
_AT_INFINITY: dict[type, Callable[..., sp.Expr]] = {
    sp.gamma: lambda t: sp.sqrt(2 * sp.pi) * sp.exp((t - sp.S.Half) * sp.log(t) - t, evaluate=False),
    sp.erfc: lambda t: sp.exp(-(t**2)) / (t * sp.sqrt(sp.pi)),
    sp.besselk: lambda _, t: sp.sqrt(sp.pi / (2 * t)) * sp.exp(-t),
    sp.besseli: lambda _, t: sp.exp(t) / sp.sqrt(2 * sp.pi * t),
    sp.asinh: sp.log,
    sp.acosh: sp.log,
}
# Identities for t > 0 that split off a function's largest part, so that it can cancel, as it does in 1 − tanh k.
_LARGEST_PART_APART: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.tanh: lambda t: 1 - 2 / (sp.exp(2 * t) + 1),
    sp.coth: lambda t: 1 + 2 / (sp.exp(2 * t) - 1),
    sp.erf: lambda t: 1 - sp.erfc(t),
    sp.atan: lambda t: sp.pi / 2 - sp.atan(1 / t),
    sp.sinh: lambda t: sp.sinh(t).rewrite(sp.exp),
    sp.cosh: lambda t: sp.cosh(t).rewrite(sp.exp),
    sp.sech: lambda t: sp.sech(t).rewrite(sp.exp),
}
# The functions for which f(t)/t tends to 1 as t → 0.
_LIKE_THEIR_ARGUMENT = (sp.sin, sp.tan, sp.sinh, sp.tanh, sp.asin, sp.atan, sp.asinh)


@dataclass(frozen=True)
class Leading:
    """A Leading is the term coefficient · exp(exponent), where the exponent is a sum of multiples of growing Orders.

    So k^−2 has the exponent {LOG: −2}. Unlike an Order it has a constant, and can stand for 2^−k or 1/k! as well.

    A formula with this leading term is (coefficient + o(1)) · exp(exponent), provided that the `assumptions` hold.
    Within this module the coefficient may oscillate, as sin k does, but it is always bounded.
    """

    coefficient: sp.Expr
    exponent: SumOfScales
    assumptions: frozenset[Assumption] = field(default=frozenset(), repr=False, compare=False)

    def assuming(self, assumptions: Iterable[Assumption]) -> Leading:
        """Return the same term, resting on these assumptions as well."""
        return replace(self, assumptions=self.assumptions.union(assumptions))

    def is_proved(self, values: Values | None = None) -> bool:
        """Return whether this is proved for all values of the parameters, other than those that `values` fixes."""
        return all(assumption.is_proved(values or {}) for assumption in self.assumptions)

    def __mul__(self, other: Leading) -> Leading:
        """Multiply the coefficients and add the exponents. A scale is dropped only if it provably cancels."""
        exponent = {}
        for scale in dict.fromkeys([*self.exponent, *other.exponent]):
            multiple = self.exponent.get(scale, sp.S.Zero) + other.exponent.get(scale, 0)
            if not is_zero(multiple):
                exponent[scale] = multiple
        return Leading(self.coefficient * other.coefficient, exponent, self.assumptions | other.assumptions)

    def __pow__(self, exponent: sp.Expr) -> Leading:
        scaled = {scale: multiple * exponent for scale, multiple in self.exponent.items()}
        return Leading(power(self.coefficient, exponent), scaled, self.assumptions)

    @property
    def is_power_law(self) -> bool:
        """Whether the term is a product of powers of k, log k and log log k."""
        return self.exponent.keys() <= {LOG, LOG_LOG, LOG_LOG_LOG}

    @property
    def fastest(self) -> Order | None:
        """The scale of the largest term of the exponent; None if there is none, or it depends on the parameters.

        It tells the kinds of decay apart: it is log k for a power law, and k for a geometric sequence.
        """
        try:
            return highest_order(self.exponent) if self.exponent else None
        except NoSeriesError:
            return None

    @property
    def direction(self) -> int:
        """1 if exp(exponent) grows without bound, −1 if it tends to 0, and 0 if it is constant.

        The sign of the fastest scale decides. Raises UndecidedSignError, a NoSeriesError, if parameters decide that.
        """
        return certain_sign(self.exponent[highest_order(self.exponent)]) if self.exponent else 0


def leading(expr: sp.Expr) -> Leading | None:
    """Return the leading term of a formula in INDEX.

    The result is None if no rule applies, if the rule depends on the parameters, or if the coefficient oscillates.

    >>> leading(sp.gamma(INDEX + 1) / sp.gamma(INDEX + 4))
    Leading(coefficient=1, exponent={Order(power=0, logs=1, log_logs=0): -3})
    """
    try:
        with ctx.workprec(_BITS):
            expr = expr.replace(lambda part: isinstance(part, sp.sign) and part.has(INDEX), _settled_sign_function)
            expr = expr.replace(lambda part: part.func in _LARGEST_PART_APART, _with_largest_part_apart)
            term = _leading_term(expr)
    except (NoSeriesError, InputError, NotRealError):
        return None
    return None if term.coefficient.has(INDEX) else term


# Signs for large k.


def _steady_coefficient(term: Leading) -> sp.Expr:
    """Return a formula without k that has the sign of the coefficient, and is 0 only if the coefficient is.

    A factor that oscillates is replaced by its sign. Its enclosure over all k must exclude 0, as that of 2 + sin k
    does, since otherwise the o(1) beside it could decide the sign.
    """
    if not term.coefficient.has(INDEX):
        return term.coefficient
    steady, oscillating = sp.factor_terms(term.coefficient).as_independent(INDEX, as_Add=False)
    values = enclose(oscillating, {INDEX: EVERYTHING})
    if values.has_zero:
        raise NoSeriesError
    return steady if values.low > 0 else -steady


def _eventual_sign(term: Leading) -> int:
    """Return the sign that a formula with this leading term has from some k on, for all values of the parameters.

    The sign picks a branch, and the branch keeps no record of the term's assumptions. So they must be proved here.
    """
    if not term.is_proved():
        raise NoSeriesError
    return certain_sign(_steady_coefficient(term))


def _tends_to_plus_infinity(expr: sp.Expr) -> bool:
    """Return whether a formula is proved to grow without bound, and to be positive from some k on."""
    term = _leading_term(expr)
    return term.direction > 0 and _eventual_sign(term) > 0


def _settled_sign_function(sign: sp.Expr) -> sp.Expr:
    """Return the value that sign(f(k)) has from some k on."""
    return sp.Integer(_eventual_sign(_leading_term(sign.args[0])))


def _with_largest_part_apart(function: sp.Expr) -> sp.Expr:
    """Rewrite a function by its identity in `_LARGEST_PART_APART`, if its argument tends to +∞."""
    argument = function.args[0]
    return _LARGEST_PART_APART[function.func](argument) if _tends_to_plus_infinity(argument) else function


# The rule for each operation.


def _leading_term(expr: sp.Expr) -> Leading:
    """Return the leading term by the rule for the outermost operation, or raise NoSeriesError."""
    if not expr.has(INDEX):
        return Leading(expr, {})
    if expr == INDEX:
        return Leading(sp.S.One, {LOG: sp.S.One})
    if expr.is_Mul:
        return reduce(Leading.__mul__, map(_leading_term, expr.args))
    if expr.is_Add:
        return _leading_of_sum(expr)
    base, exponent = (sp.E, expr.exp) if isinstance(expr, sp.exp) else expr.as_base_exp()
    if exponent.has(INDEX):
        return _leading_of_exponential(exponent * sp.log(base))
    if expr.is_Pow:
        return _leading_of_power(_leading_term(base), exponent)
    return _leading_of_function(expr)


def _leading_of_exponential(exponent: sp.Expr) -> Leading:
    """Return the leading term of exp(exponent). The terms of the exponent that tend to 0 give the factor 1 + o(1).

    A series never divides by log k, so those terms are exactly the ones with a negative power of k.
    """
    terms, assumptions = _series_in_k(exponent)
    lasting = {scale: multiple for scale, multiple in terms.items() if certain_sign(scale.power) >= 0}
    constant = lasting.pop(CONSTANT, 0)
    return Leading(sp.exp(constant), lasting, assumptions)


def _leading_of_power(base: Leading, exponent: sp.Expr) -> Leading:
    """Return a constant power p of a leading term, with the condition for (c + o(1))^p = c^p + o(1).

    A negative power needs a coefficient c that is not 0, and a fractional one is real only if c is positive.
    """
    raised = base**exponent
    if exponent.is_positive and (exponent.is_integer or base.coefficient.is_nonnegative):
        return raised
    return raised.assuming([Assumption(_steady_coefficient(base), "nonzero" if exponent.is_integer else "positive")])


def _leading_of_sum(expr: sp.Expr) -> Leading:
    """Return the sum of the largest leading terms of a sum. If those cancel, a series finds what is left."""
    leading_terms = {summand: _leading_term(summand) for summand in expr.args}
    assumptions = [assumption for term in leading_terms.values() for assumption in term.assumptions]
    largest = reduce(_larger_or_sum, leading_terms.values())
    if not is_zero(largest.coefficient):
        return largest.assuming(assumptions)
    if not largest.is_power_law:
        raise NoSeriesError
    # The other summands are smaller than a power law without being one, so they fall faster than any power of k.
    power_laws = sp.Add(*(summand for summand, term in leading_terms.items() if term.is_power_law))
    return _leading_from_series(power_laws).assuming(assumptions)


def _larger_or_sum(first: Leading, second: Leading) -> Leading:
    """Return the term that outgrows the other, or their sum if both have the same exponent."""
    ratio = Leading(sp.S.One, second.exponent) * Leading(sp.S.One, first.exponent) ** sp.S.NegativeOne
    direction = ratio.direction
    if direction == 0:
        return Leading(first.coefficient + second.coefficient, first.exponent)
    return second if direction > 0 else first


def _leading_of_function(expr: sp.Expr) -> Leading:
    """Return the leading term of a function, by what is known of it for a large argument or a large order."""
    if isinstance(expr, sp.Min | sp.Max):
        return _leading_term(_eventual_choice(expr))
    *bessel_orders, argument = expr.args
    if any(nu.has(INDEX) for nu in bessel_orders):
        return _leading_for_large_order(expr)
    if isinstance(expr, sp.sin | sp.cos) and _leading_term(argument).direction > 0:
        return Leading(expr, {})  # it oscillates for ever, and is its own bounded coefficient
    if expr.func in _AT_INFINITY and _tends_to_plus_infinity(argument):
        return _leading_term(_AT_INFINITY[expr.func](*expr.args))
    return _leading_from_argument(expr, _leading_term(argument))


def _eventual_choice(choice: sp.Expr) -> sp.Expr:
    """Return the argument that a min or a max picks from some k on, by the eventual signs of the differences."""
    winning_sign = 1 if isinstance(choice, sp.Max) else -1
    winner, *rivals = choice.args
    for rival in rivals:
        if _eventual_sign(_leading_term(winner - rival)) != winning_sign:
            winner = rival
    return winner


def _leading_for_large_order(expr: sp.Expr) -> Leading:
    """Return the leading term of I_ν(t) or J_ν(t) as ν → ∞ with t fixed. Both are asymptotic to (t/2)^ν / Γ(ν + 1)."""
    if not isinstance(expr, sp.besseli | sp.besselj):
        raise NoSeriesError
    nu, t = expr.args
    if t.has(INDEX) or not _tends_to_plus_infinity(nu):
        raise NoSeriesError
    return _leading_term((t / 2) ** nu / sp.gamma(nu + 1))


def _leading_from_argument(expr: sp.Expr, inner: Leading) -> Leading:
    """Return the leading term of a function from that of its argument, `inner`, or failing that from a series."""
    if isinstance(expr, sp.Abs):
        return replace(inner, coefficient=abs(inner.coefficient))
    if isinstance(expr, sp.log) and inner.exponent:  # log(c·exp(E)) = E + log c, in which the fastest scale leads
        scale = highest_order(inner.exponent)
        is_real = Assumption(_steady_coefficient(inner), "positive")
        return _scale_as_leading(scale, inner.exponent[scale]).assuming([is_real, *inner.assumptions])
    if isinstance(expr, sp.log) and inner.coefficient == 1:  # log t is asymptotic to t − 1 as t → 1
        return _leading_term(expr.args[0] - 1).assuming(inner.assumptions)
    if inner.direction < 0 and isinstance(expr, _LIKE_THEIR_ARGUMENT):
        return inner
    return _leading_from_series(expr)


def _scale_as_leading(scale: Order, coefficient: sp.Expr) -> Leading:
    """Write c · k^a (log k)^b (log log k)^e as c · exp(a log k + b log log k + e log log log k)."""
    if scale == LOG_LOG_LOG:  # its exponent would need a fourth logarithm
        raise NoSeriesError
    multiples = zip((LOG, LOG_LOG, LOG_LOG_LOG), scale, strict=True)
    return Leading(coefficient, {logarithm: sp.S(multiple) for logarithm, multiple in multiples if multiple != 0})


# Series in 1/k.


def _leading_from_series(expr: sp.Expr) -> Leading:
    """Return the largest term of a formula's series that is not 0."""
    terms, assumptions = _series_in_k(expr, until_nonzero=True)
    scale = highest_order(terms)
    return _scale_as_leading(scale, terms[scale]).assuming(assumptions)


def _series_in_k(expr: sp.Expr, until_nonzero: bool = False) -> tuple[SumOfScales, frozenset[Assumption]]:
    """Return the terms of a formula in powers of k and log k, and what the expansion assumed.

    The terms reach at least down to the constant, or if `until_nonzero` to the first one that is not 0.
    """
    coefficient, shape = expr.as_independent(INDEX, as_Add=False)
    base, exponent = shape.as_base_exp()
    if base == INDEX and not exponent.has(INDEX) and not exponent.is_number:  # c·k^p is its own series, for any p
        return {Order(exponent): coefficient}, frozenset()

    # An Expander writes X and Y about their midpoint, which it calls X. That needs a value, though it cancels in x − y.
    parameters = sorted(expr.free_symbols - {INDEX}, key=str)
    point = {symbol: balls(_GENERIC_NUMBER ** (i + 1)) for i, symbol in enumerate([*parameters, X])}
    for limit in _SERIES_LIMITS:
        expander = Expander(point, limit)
        try:
            terms, remainder_power = _expanded_in_reciprocal(expr, expander)
        except TooShortError:
            continue
        is_long_enough = bool(terms) if until_nonzero else remainder_power > 0
        if is_long_enough:
            return terms, frozenset(expander.assumptions)
    raise NoSeriesError


def _expanded_in_reciprocal(expr: sp.Expr, expander: Expander) -> tuple[SumOfScales, float]:
    """Return the nonzero terms of a formula in k, and the power of 1/k at which the remainder begins.

    An Expander expands in r = x − y. With r = 1/k, its term r^a (log r)^m is (−1)^m k^−a (log k)^m.
    """
    series = expander(expr.xreplace({INDEX: 1 / (X - Y)}))
    terms = {}
    for (a, m), coefficient in series.terms.items():
        if not expander.vanishes(coefficient):
            terms[Order(-a, sp.Integer(m))] = (-1) ** m * coefficient
    return terms, series.order
