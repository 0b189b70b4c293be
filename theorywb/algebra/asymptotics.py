"""The leading behaviour of a formula in k as k → ∞, by rules for products, sums, powers and Stirling's formula."""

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

Sum = dict[Order, sp.Expr]  # a sum of terms in k, as the coefficient of each order

CONSTANT = Order()
LOG = Order(logs=sp.S.One)
LOG_LOG = Order(log_logs=sp.S.One)
# No Order equals log log log k. This one stands in for it, since it too lies between CONSTANT and LOG_LOG.
LOG_LOG_LOG = Order(log_logs=sp.S.Half)
_LIMITS = (1.5, 4.5, 12.5)  # the powers of 1/k up to which a series is tried, when its first terms cancel

# Functions of an argument that tends to +∞, in terms of others that have the same leading behaviour.
_AT_INFINITY: dict[type, Callable[..., sp.Expr]] = {
    sp.gamma: lambda t: sp.sqrt(2 * sp.pi) * sp.exp((t - sp.S.Half) * sp.log(t) - t, evaluate=False),
    sp.erfc: lambda t: sp.exp(-(t**2)) / (t * sp.sqrt(sp.pi)),
    sp.besselk: lambda _, t: sp.sqrt(sp.pi / (2 * t)) * sp.exp(-t),
    sp.besseli: lambda _, t: sp.exp(t) / sp.sqrt(2 * sp.pi * t),
    sp.asinh: sp.log,
    sp.acosh: sp.log,
}
# The same, exactly, with the limit split off so that it can cancel.
_WITH_LIMIT: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.tanh: lambda t: 1 - 2 / (sp.exp(2 * t) + 1),
    sp.coth: lambda t: 1 + 2 / (sp.exp(2 * t) - 1),
    sp.erf: lambda t: 1 - sp.erfc(t),
    sp.atan: lambda t: sp.pi / 2 - sp.atan(1 / t),
    **{f: lambda t, f=f: f(t).rewrite(sp.exp) for f in (sp.sinh, sp.cosh, sp.sech)},
}


@dataclass(frozen=True)
class Leading:
    """A Leading is the term coefficient · exp(exponent), where the exponent is a sum of multiples of growing Orders.

    So k^−2 has the exponent {LOG: −2}. Unlike an Order it has a constant, and can stand for 2^−k or 1/k! as well.

    A formula with this leading term is (coefficient + o(1)) · exp(exponent), provided that the `assumptions` hold.
    Within this module the coefficient may oscillate, as sin k does, but it is always bounded.
    """

    coefficient: sp.Expr
    exponent: Sum
    assumptions: frozenset[Assumption] = field(default=frozenset(), repr=False, compare=False)

    def assuming(self, assumptions: Iterable[Assumption]) -> Leading:
        return replace(self, assumptions=self.assumptions.union(assumptions))

    def is_proved(self, values: Values | None = None) -> bool:
        """Whether it is proved for all values of the parameters, and not only for generic ones. `values` fixes some."""
        return all(assumption.is_proved(values or {}) for assumption in self.assumptions)

    def __mul__(self, other: Leading) -> Leading:
        scales = dict.fromkeys([*self.exponent, *other.exponent])
        sums = {scale: self.exponent.get(scale, sp.S.Zero) + other.exponent.get(scale, 0) for scale in scales}
        exponent = {s: c for s, c in sums.items() if not is_zero(c)}
        return Leading(self.coefficient * other.coefficient, exponent, self.assumptions | other.assumptions)

    def __pow__(self, exponent: sp.Expr) -> Leading:
        scaled = {s: c * exponent for s, c in self.exponent.items()}
        return Leading(power(self.coefficient, exponent), scaled, self.assumptions)

    @property
    def is_power_law(self) -> bool:
        return self.exponent.keys() <= {LOG, LOG_LOG, LOG_LOG_LOG}

    @property
    def fastest(self) -> Order | None:
        """The scale of the largest term of the exponent; None if there is none, or it depends on the parameters."""
        try:
            return highest_order(self.exponent) if self.exponent else None
        except NoSeriesError:
            return None

    @property
    def direction(self) -> int:
        """1 if it grows without bound, −1 if it tends to 0, and otherwise 0."""
        return certain_sign(self.exponent[highest_order(self.exponent)]) if self.exponent else 0


def leading(expr: sp.Expr) -> Leading | None:
    """What a formula in INDEX is asymptotic to. None if no rule applies, or if that depends on the parameters.

    >>> leading(sp.gamma(INDEX + 1) / sp.gamma(INDEX + 4))
    Leading(coefficient=1, exponent={Order(power=0, logs=1, log_logs=0): -3})
    """
    try:
        with ctx.workprec(256):
            expr = expr.replace(lambda part: isinstance(part, sp.sign) and part.has(INDEX), _last_sign)
            found = _leading(expr.replace(lambda part: part.func in _WITH_LIMIT, _with_limit))
    except (NoSeriesError, InputError, NotRealError):
        return None
    return None if found.coefficient.has(INDEX) else found


def _steady_coefficient(found: Leading) -> sp.Expr:
    """The coefficient, with a factor that oscillates replaced by its sign. That factor must stay away from 0."""
    if not found.coefficient.has(INDEX):
        return found.coefficient
    steady, wave = sp.factor_terms(found.coefficient).as_independent(INDEX, as_Add=False)
    values = enclose(wave, {INDEX: EVERYTHING})
    if values.has_zero:
        raise NoSeriesError
    return steady if values.low > 0 else -steady


def _eventual_sign(found: Leading) -> int:
    """The sign that a formula with this leading term has from some k on, for all values of the parameters."""
    if not found.is_proved():
        raise NoSeriesError
    return certain_sign(_steady_coefficient(found))


def _is_large(argument: sp.Expr) -> bool:
    found = _leading(argument)
    return found.direction > 0 and _eventual_sign(found) > 0


def _last_sign(part: sp.Expr) -> sp.Expr:
    return sp.Integer(_eventual_sign(_leading(part.args[0])))


def _with_limit(part: sp.Expr) -> sp.Expr:
    return _WITH_LIMIT[part.func](part.args[0]) if _is_large(part.args[0]) else part


def _leading(expr: sp.Expr) -> Leading:
    if not expr.has(INDEX):
        return Leading(expr, {})
    if expr == INDEX:
        return Leading(sp.S.One, {LOG: sp.S.One})
    if expr.is_Mul:
        return reduce(Leading.__mul__, map(_leading, expr.args))
    if expr.is_Add:
        return _of_sum(expr)
    base, exponent = (sp.E, expr.exp) if isinstance(expr, sp.exp) else expr.as_base_exp()
    if exponent.has(INDEX):
        terms, assumptions = _series(exponent * sp.log(base))
        growing = {scale: c for scale, c in terms.items() if certain_sign(scale.power) >= 0}
        return Leading(sp.exp(growing.pop(CONSTANT, 0)), growing, assumptions)
    return _of_power(_leading(base), exponent) if expr.is_Pow else _of_function(expr)


def _of_power(base: Leading, exponent: sp.Expr) -> Leading:
    """A negative power needs a coefficient that is not 0, and a fractional one is real only if that is positive."""
    raised = base**exponent
    if exponent.is_positive and (exponent.is_integer or base.coefficient.is_nonnegative):
        return raised
    return raised.assuming([Assumption(_steady_coefficient(base), "nonzero" if exponent.is_integer else "positive")])


def _of_sum(expr: sp.Expr) -> Leading:
    """That of its largest terms, unless they cancel."""
    parts = {term: _leading(term) for term in expr.args}
    best, *others = parts.values()
    for other in others:
        direction = (Leading(sp.S.One, other.exponent) * Leading(sp.S.One, best.exponent) ** sp.S.NegativeOne).direction
        if direction >= 0:
            best = other if direction else Leading(best.coefficient + other.coefficient, best.exponent)
    if not is_zero(best.coefficient):
        return best.assuming(assumption for part in parts.values() for assumption in part.assumptions)
    if not best.is_power_law:
        raise NoSeriesError
    # The terms that are not powers of k fall faster than any power.
    found = _from_series(sp.Add(*(term for term, part in parts.items() if part.is_power_law)))
    return found.assuming(assumption for part in parts.values() for assumption in part.assumptions)


def _of_function(expr: sp.Expr) -> Leading:
    *orders, argument = expr.args
    if isinstance(expr, sp.Min | sp.Max):
        side = 1 if isinstance(expr, sp.Max) else -1
        return _leading(reduce(lambda a, b: a if _eventual_sign(_leading(a - b)) == side else b, expr.args))
    if any(order.has(INDEX) for order in orders):
        if isinstance(expr, sp.besseli | sp.besselj) and not argument.has(INDEX) and _is_large(orders[0]):
            return _leading((argument / 2) ** orders[0] / sp.gamma(orders[0] + 1))
        raise NoSeriesError
    if isinstance(expr, sp.sin | sp.cos) and _leading(argument).direction > 0:
        return Leading(expr, {})
    if expr.func in _AT_INFINITY and _is_large(argument):
        return _leading(_AT_INFINITY[expr.func](*expr.args))
    return _of_argument(expr, _leading(argument))


def _of_argument(expr: sp.Expr, inner: Leading) -> Leading:
    """A function of one argument, from the leading behaviour of that argument."""
    if isinstance(expr, sp.Abs):
        return replace(inner, coefficient=abs(inner.coefficient))
    if isinstance(expr, sp.log) and inner.exponent:
        scale = highest_order(inner.exponent)
        is_real = Assumption(_steady_coefficient(inner), "positive")
        return _of_scale(scale, inner.exponent[scale]).assuming([is_real, *inner.assumptions])
    if isinstance(expr, sp.log) and inner.coefficient == 1:
        return _leading(expr.args[0] - 1).assuming(inner.assumptions)
    if inner.direction < 0 and isinstance(expr, sp.sin | sp.tan | sp.sinh | sp.tanh | sp.asin | sp.atan | sp.asinh):
        return inner
    return _from_series(expr)


def _of_scale(scale: Order, coefficient: sp.Expr) -> Leading:
    if scale == LOG_LOG_LOG:
        raise NoSeriesError
    powers = zip((LOG, LOG_LOG, LOG_LOG_LOG), scale, strict=True)
    return Leading(coefficient, {s: sp.S(c) for s, c in powers if c != 0})


def _from_series(expr: sp.Expr) -> Leading:
    terms, assumptions = _series(expr, nonzero=True)
    scale = highest_order(terms)
    return _of_scale(scale, terms[scale]).assuming(assumptions)


def _series(expr: sp.Expr, nonzero: bool = False) -> tuple[Sum, frozenset[Assumption]]:
    """The terms in powers of k and log k, at least down to the constant, or if `nonzero` to the first that is not 0.

    What the expansion assumed is returned with them.
    """
    coefficient, shape = expr.as_independent(INDEX, as_Add=False)
    base, exponent = shape.as_base_exp()
    if base == INDEX and not exponent.has(INDEX) and not exponent.is_number:  # it is its own series, for any exponent
        return {Order(exponent): coefficient}, frozenset()
    names = sorted(expr.free_symbols - {INDEX}, key=str)
    point = {name: balls(sp.Rational(7919, 10007) ** (i + 1)) for i, name in enumerate([*names, X])}
    for limit in _LIMITS:
        expander = Expander(point, limit)
        try:
            series = expander(expr.xreplace({INDEX: 1 / (X - Y)}))  # the expansion is in r = x − y
        except TooShortError:
            continue
        terms: Sum = {
            Order(-a, sp.Integer(m)): (-1) ** m * c for (a, m), c in series.terms.items() if not expander.vanishes(c)
        }
        if terms if nonzero else series.order > 0:
            return terms, frozenset(expander.assumptions)
    raise NoSeriesError
