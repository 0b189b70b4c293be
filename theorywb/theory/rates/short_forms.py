"""The short forms in which a summary writes rates: with decimals, as multiples of each other, or by their orders."""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.formulas.symbols import N
from theorywb.theory.rates.groups import RateGroup
from theorywb.writing.cases import in_cases
from theorywb.writing.decimals import with_decimal_constant, with_short_decimals
from theorywb.writing.notation import Case, Cases, Theta
from theorywb.writing.screen import readable

# These lengths, in characters, are chosen for the look of the summary.
_LONG_RATE = 30  # a longer rate is written as a multiple of an earlier one, if that is shorter
_LONG_CASE = 56  # if the value of one case is longer, all the cases are given without their constants


def short_form(leading: sp.Expr) -> sp.Expr:
    """Return a leading term with a decimal for its constant, or its `Cases` if it has any."""
    if isinstance(leading, sp.Piecewise):
        return _short_cases(leading)
    return sp.Add(*map(_short_term, sp.Add.make_args(leading)))


def _short_term(term: sp.Expr) -> sp.Expr:
    """Return a product with a decimal for its constant. Beside parameters, an exact one is kept if it is as short."""
    decimal = with_decimal_constant(term)
    if term.free_symbols <= {N}:
        return decimal
    return _shortest([with_short_decimals(term), decimal])


def _shortest(forms: Sequence[sp.Expr]) -> sp.Expr:
    return min(forms, key=lambda form: len(readable(form)))


def _short_cases(formula: sp.Piecewise) -> Cases:
    """Return the cases of a rate. If any is too long for its line, each is given by its order in n alone."""
    cases = in_cases(formula).args
    values = [short_form(case.value) for case in cases]
    if any(len(readable(value)) > _LONG_CASE for value in values):
        values = [Theta(_order_in_n(case.value)) for case in cases]
    return Cases(*(Case(value, *case.conditions) for value, case in zip(values, cases, strict=True)))


def _order_in_n(formula: sp.Expr) -> sp.Expr:
    """Return a sum of positive terms without the factors that do not depend on n."""
    terms = sp.Add.make_args(sp.expand_power_base(formula))
    return sp.Add(*{term.as_independent(N, as_Add=False)[1] for term in terms})


def short_form_after(group: RateGroup, earlier: Sequence[RateGroup]) -> sp.Expr:
    """Return the short form of a rate. One that is long may be a multiple of an `earlier` rate, which is named."""
    forms = [short_form(group.leading)]
    if len(readable(forms[0])) > _LONG_RATE and group.leading.is_Mul:
        for other in earlier:
            if other.leading.is_Mul and not other.is_own:
                forms.append(_short_term(_ratio(group.leading, other.leading)) * sp.Symbol(other.name))
    return _shortest(forms)


def _ratio(numerator: sp.Expr, denominator: sp.Expr) -> sp.Expr:
    """Divide two leading terms. Most of their factors cancel once the powers of products are taken apart."""
    ratio = sp.powsimp(sp.expand_power_base(numerator / denominator), combine="exp")
    ratio = ratio.replace(sp.Pow, lambda base, exponent: base ** factor(exponent))
    return _shortest([ratio, sp.together(sp.expand_mul(ratio, deep=False))])
