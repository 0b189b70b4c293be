"""The terms at large n of a quantity that is a formula in D(z) = Σ log(1 + zλ_k) and its derivatives.

D is known as a sum of terms c · z^a (log z)^b (log log z)^e, and z is a multiple of n, such as n/s for the noise
variance s. `quantity_terms` differentiates that sum, puts it into the quantity's formula, and collects the result by
its orders in n. For example, D ~ √z gives `mse_lower` = D′(n/s) ~ √s/(2√n). `order_of` reads such an order back.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError
from theorywb.formulas.symbols import N, Values, Z
from theorywb.spectra.core.growth import LOG, LOG_LOG, Growth, terms_by_order
from theorywb.theory.quantities.formulas import LogdetFormula
from theorywb.writing.screen import readable


def quantity_terms(
    formula: LogdetFormula, growth: Growth, noise_variance: sp.Expr, values: Values
) -> list[tuple[sp.Expr, Order]]:
    """Return the constant and the order in n of each term of a quantity, from the `growth` of D.

    The terms are sorted with the largest first, as they compare at the sample `values` of the parameters. The expansion
    of D may be differentiated term by term because D′ and D″ are monotone.

    With z = rn, log z is log n + log r. If the expansion is a polynomial in log z, that sum is multiplied out, and all
    the terms are returned. Otherwise log z is taken for log n, which leaves only the leading term right.
    """
    is_polynomial_in_log = all(_is_polynomial_in_log(order) for _, order in growth.terms)
    stand_ins = _StandIns()
    terms_of_logdet = []
    for constant, order in growth.terms:
        terms_of_logdet.append(stand_ins.hide(constant) * Order(*map(stand_ins.hide, order)).at(Z))
    logdet = sp.Add(*terms_of_logdet)
    noise = stand_ins.hide(noise_variance, positive=True)

    def D(z: sp.Expr, derivative: int) -> sp.Expr:
        """Return a derivative of the expansion at z = rn, with the symbols LOG and LOG_LOG for the logarithms of n."""
        r = z.diff(N)
        log_z = LOG + sp.log(r) if is_polynomial_in_log else LOG
        return logdet.diff(Z, derivative).xreplace({sp.log(sp.log(Z)): LOG_LOG, sp.log(Z): log_z, Z: r * N})

    terms = []
    for constant, order in terms_by_order(sp.expand(formula(D, N, noise), log=False), N):
        constant = stand_ins.restore(sp.factor_terms(constant))
        exponents = [_as_one_fraction(stand_ins.restore(exponent)) for exponent in order]
        if constant != 0:
            terms.append((constant, Order(*exponents)))
    terms.sort(key=lambda term: term[1].size(values), reverse=True)
    return terms if is_polynomial_in_log else terms[:1]


def _is_polynomial_in_log(order: Order) -> bool:
    return bool(order.logs.is_Integer and order.logs >= 0 and order.log_logs == 0)


def _as_one_fraction(exponent: sp.Expr) -> sp.Expr:
    """Put an exponent with parameters over one denominator, so that 1/p − 1 is printed as −(p − 1)/p."""
    return sp.factor(sp.cancel(exponent)) if exponent.free_symbols else exponent


@dataclass
class _StandIns:
    """_StandIns are symbols that take the place of constants, so that `expand` cannot multiply those out."""

    constants: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)

    def hide(self, constant: sp.Expr, **assumptions: bool) -> sp.Expr:
        """Return a new symbol with these assumptions for the constant. A fraction needs none, and stays as it is."""
        if constant.is_Rational:
            return constant
        symbol = sp.Dummy(**assumptions)
        self.constants[symbol] = constant
        return symbol

    def restore(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.constants)


def order_of(expr: sp.Expr, values: Values) -> Order:
    """Return the order of a formula that is built from n by sums, products, constant powers and logarithms.

    Symbolic exponents are compared at the `values`, so this answers where `algebra.asymptotics` would say that the
    parameters decide. It raises InputError for any other formula, and for one whose largest terms may cancel.

    >>> order_of(sp.sqrt(N + 1) * sp.log(3 * N) ** 2 - N ** sp.Rational(1, 3), {})
    Order(power=1/2, logs=2, log_logs=0)
    """
    if not expr.has(N):
        return Order()
    if expr == N:
        return Order(power=sp.S.One)
    if expr.is_Mul:
        orders = [order_of(part, values) for part in expr.args]
        return Order(*(sp.Add(*exponents) for exponents in zip(*orders, strict=True)))
    if expr.is_Pow and not expr.exp.has(N):
        return Order(*(exponent * expr.exp for exponent in order_of(expr.base, values)))
    if expr.is_Add:
        return _order_of_sum(expr, values)
    return _order_of_logarithm(expr, values)


def _order_of_sum(expr: sp.Expr, values: Values) -> Order:
    """Return the order of the largest terms of a sum. Raises InputError if they differ in sign, and so may cancel."""
    orders = {term: order_of(term, values) for term in expr.args}
    highest = max(orders.values(), key=lambda order: order.size(values))
    signs = {term.could_extract_minus_sign() for term, order in orders.items() if order == highest}
    if len(signs) != 1:
        raise _unknown_growth(expr)
    return highest


def _order_of_logarithm(expr: sp.Expr, values: Values) -> Order:
    """Return log n for the logarithm of a power of n, and log log n for that of a power of log n.

    It raises InputError for any other logarithm, and any other function.
    """
    if isinstance(expr, sp.log):
        inner = order_of(expr.args[0], values)
        if inner.power != 0:
            return Order(logs=sp.S.One)
        if inner.logs != 0:
            return Order(log_logs=sp.S.One)
    raise _unknown_growth(expr)


def _unknown_growth(expr: sp.Expr) -> InputError:
    return InputError(f"Cannot tell how {readable(expr)} grows. Write it with powers of n, log(n) and log(log(n)).")
