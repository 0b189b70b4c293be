"""What a reader must know before using the rates, in sentences that the terminal and LaTeX share."""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.quantities.leading_terms import RidgeLaw
from theorywb.theory.rates.groups import ERROR_FOR_A_TRUE_FUNCTION, RateGroup
from theorywb.theory.rates.records import FoundRates, rounded_up
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR
from theorywb.theory.rates.smoothness.law import SATURATED
from theorywb.theory.rates.smoothness.rough_law import UNKNOWN_CONSTANT
from theorywb.theory.rates.smoothness.span import UNLEARNT
from theorywb.writing.decimals import SHOWN_DIGITS
from theorywb.writing.relations import Relation
from theorywb.writing.sentences import Math, Sentence, say

# The most by which a constant changes, relative to its size, when it is rounded for display.
_ROUNDING_ERROR = 5 * 10.0**-SHOWN_DIGITS

_PERCENT = 100


def caveats(found: FoundRates, groups: Sequence[RateGroup], shown: sp.Basic) -> list[Sentence]:
    """Return a sentence on each named constant in the `shown` formulas, on inexact constants, and on exceptions."""
    sentences = [sentence for group in groups for sentence in _on_named_constants(group, shown)]
    if any(group.is_formal for group in groups):
        sentences.append(say("A formal value is not a bound, because the input density is not normalised."))
    errors = [rate.relative_error for group in groups for rate in group.rates.values() if rate.relative_error]
    if errors:
        percent = float(f"{rounded_up(_PERCENT * (max(errors) + _ROUNDING_ERROR)):.2g}")
        sentences.append(say("The constants have a relative error of at most {}%.", f"{percent:g}"))
    for formula in found.exceptions:
        sentences.append(say("The rates need not hold where {}.", Relation(formula, "=", 0)))
    return list(dict.fromkeys(sentences))


def opening_warnings(found: FoundRates) -> list[Sentence]:
    """Return what a reader must be told before the rates: that the error has a positive limit, or has no rate."""
    on_limit = found.long_run.sentence if found.long_run else None
    return [*filter(None, [on_limit]), *_on_the_true_function(found)]


def _on_the_true_function(found: FoundRates) -> list[Sentence]:
    """Return what to say first if the error for the true function has no rate, lest another rate be taken for it."""
    rate = found.rates.get(ERROR_FOR_A_TRUE_FUNCTION)
    if found.are_requested or rate is None or rate.leading is not None:
        return []
    return [
        say("No rate was found for the error on this true function. {}", found.reasons[ERROR_FOR_A_TRUE_FUNCTION]),
        say("Unless they mention the true function, the rates below are averages over the kernel's own prior."),
    ]


def _on_named_constants(group: RateGroup, shown: sp.Basic) -> list[Sentence]:
    """Say what each constant in a leading term stands for, if it depends on the true function and has no formula."""
    symbols = group.leading.free_symbols & shown.free_symbols
    sentences = []
    if SATURATED in symbols:
        sentences.append(_on_saturation(group.name))
    if UNKNOWN_CONSTANT in symbols:
        sentences.append(say("{} is a positive constant whose value is not known.", UNKNOWN_CONSTANT))
    if UNKNOWN_FACTOR in symbols:
        sentences.append(
            say(
                "Only the order is known: the factor {} stays between two positive constants.",
                UNKNOWN_FACTOR,
            )
        )
    if UNLEARNT in symbols:
        sentences.append(
            say("{} is the mean square of the part of the true function that the kernel cannot represent.", UNLEARNT)
        )
    return sentences


def _on_saturation(name: str) -> Sentence:
    """Say which sum over the true function's coefficients is the constant of this quantity's saturated rate."""
    law = QUANTITIES[name].law if name in QUANTITIES else None
    if not isinstance(law, RidgeLaw):
        return say("{} is a constant that depends on the true function.", SATURATED)
    total = Math(f"∑θ_k²/λ_k^{law.resolvent_power}")
    return say("{} is {}, where $θ_k$ are the true function's coefficients.", SATURATED, total)
