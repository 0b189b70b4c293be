"""Whether a user's sum Σ g(λ_k) over the eigenvalues converges.

The far terms are those with a small λ, so we put λ = 1/t and find the leading term of g at large t. Some sums are then
decided without knowing how fast the eigenvalues fall: terms that are O(λ) converge with the trace, and terms that do
not tend to 0 diverge. For the others the sum converges if ∫g(1/t) dN(t) does, where N(t) is the number of eigenvalues
above 1/t. The order of N follows from that of D(z) = Σ log(1 + zλ_k).

The module `algebra.asymptotics` works in the symbol INDEX, which therefore stands for t here. It keeps a leading
term as a `Leading`, which is c·exp(a·LOG + b·LOG_LOG + e·LOG_LOG_LOG) for c t^a (log t)^b (log log t)^e. So the entry
under LOG is the power of t itself, and that under LOG_LOG is the power of log t.
"""

from __future__ import annotations

from typing import Protocol

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG, Leading
from theorywb.algebra.orders import Order
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import NoAnswerError
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, Values, subexpressions
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.growth import has_finite_sum
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients
from theorywb.theory.question import Question

_FINITE_RANK = Order(logs=sp.S.One)  # the order of D for finitely many eigenvalues


class KnownSpectrum(Protocol):
    """A KnownSpectrum has a question and the growth of its D, as `LargeN` has. The growth is found only if needed."""

    @property
    def question(self) -> Question: ...

    @property
    def growth(self) -> Growth: ...


def converges(total: Total, spectrum: KnownSpectrum, at: Values | None = None, trust_fits: bool = False) -> bool | None:
    """Say whether a sum over the eigenvalues converges.

    The answer is True if the sum converges absolutely, and False if it diverges. Either answer holds at every n, and
    at every valid value of the parameters that `at` leaves symbolic. The answer is None if it depends on those values,
    or is not known. A law that was only fitted to the eigenvalues decides nothing, unless `trust_fits` is set.

    Only the far terms are examined, so a single term may still be infinite, as in sum(lambda_k/(1 - lambda_k)). A sum
    inside the terms of another needs a call of its own: `expr.atoms(Total)` lists them all. SymPy has already
    cancelled sum(1) - sum(1) when a formula is read, so `Language.sums_in` lists the sums as they were typed.
    """
    source = spectrum.question.subject.source
    if source.rank and not source.sample_values:
        return True
    at = at or {}
    far_terms = _near_zero(substituted(total.args[0], at))
    if far_terms is None:
        return None
    if far_terms.coefficient == 0:
        return True

    if _is_within_finite_trace(far_terms, source):
        return True

    order = _order_of_logdet(spectrum, trust_fits)
    if order == _FINITE_RANK:
        return True
    if not source.rank and _direction(far_terms) in (0, 1):  # infinitely many terms that do not tend to 0
        return _diverges_unless_zero(far_terms)
    if order is None:
        return None
    return _by_integral_test(far_terms, order, at)


def _is_within_finite_trace(far_terms: Leading, source: Source) -> bool:
    """Say whether the terms are O(λ) and the eigenvalues have a finite sum, as they do unless K(x, x) is infinite."""
    has_finite_trace = source.problem is None or not source.problem.is_singular
    over_eigenvalue = far_terms * Leading(sp.S.One, {LOG: sp.S.One})  # dividing by λ is multiplying by t
    return has_finite_trace and _direction(over_eigenvalue) in (-1, 0)


def _by_integral_test(far_terms: Leading, order_of_logdet: Order, at: Values) -> bool | None:
    """Say whether the integral of the terms against the count of the eigenvalues is finite."""
    order = Order(*(substituted(exponent, at) for exponent in order_of_logdet))
    is_finite = has_finite_sum(far_terms * _density_of_count(order))
    return _diverges_unless_zero(far_terms) if is_finite is False else is_finite


def _diverges_unless_zero(far_terms: Leading) -> bool | None:
    """Give the verdict on terms of a divergent order: False, or None if some parameters could make them vanish."""
    return False if far_terms.coefficient.is_nonzero else None


def _near_zero(terms: sp.Expr) -> Leading | None:
    """Find the leading term of g(1/t) at large t. It is None if some value of a parameter could make g larger.

    That can happen where g divides by a part, or takes its logarithm, whose own leading coefficient may vanish. Any
    ingredient inside g is the same for every term, so it is treated as a constant.
    """
    constants = {part: sp.Dummy(real=True, positive=_is_positive(part) or None) for part in ingredients(terms)}
    in_t = terms.xreplace(constants).xreplace({LAMBDA_K: 1 / INDEX})
    for part in subexpressions(in_t):
        is_divisor = part.is_Pow and not part.exp.is_nonnegative
        if (is_divisor or isinstance(part, sp.log)) and part.args[0].has(INDEX):
            inner = asymptotics.leading(part.args[0])
            if inner is None or not inner.coefficient.is_nonzero:
                return None
    return asymptotics.leading(in_t)


def _is_positive(ingredient: sp.Expr) -> bool:
    """Say whether an ingredient is known to be positive: a sum of positive terms, D at z > 0, or an eigenvalue."""
    if isinstance(ingredient, Total):
        return bool(ingredient.args[0].is_positive)
    if isinstance(ingredient, Logdet):
        derivative, z = ingredient.args
        return bool(derivative == 0 and z.is_positive)
    return isinstance(ingredient, Eigenvalue)


def _order_of_logdet(spectrum: KnownSpectrum, trust_fits: bool) -> Order | None:
    """Return the order of the leading term of D, or None if it is unknown or comes from a fit that is not trusted."""
    try:
        growth = spectrum.growth
    except NoAnswerError:
        return None
    if not growth.terms or (growth.basis == "fitted" and not trust_fits):
        return None
    return growth.leading(spectrum.question.sample_values)[1]


def _density_of_count(order: Order) -> Leading:
    """Return the order of dN/dt, from the `order` z^a log^b z of D. For 0 < a < 1, N has the order of D itself."""
    logs = order.logs
    if order.power == 0:  # the count is the slope of D in log z, and its own slope has lost two logarithms
        logs -= 2
    elif order.power == 1:  # the trace only just converges; D is then z Σλ over λ < 1/z, with one logarithm more than N
        logs -= 1
    exponents = {LOG: order.power - 1, LOG_LOG: logs, LOG_LOG_LOG: order.log_logs}
    return Leading(sp.S.One, {scale: exponent for scale, exponent in exponents.items() if exponent != 0})


def _direction(term: Leading) -> int | None:
    """Give 1 if it grows, −1 if it tends to 0, and 0 if it does neither; or None if the parameters decide."""
    try:
        return term.direction
    except NoSeriesError:
        return None
