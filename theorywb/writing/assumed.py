"""The user's assumptions on the parameters, as a result states them."""

from __future__ import annotations

import re
from collections.abc import Collection

import sympy as sp

from theorywb.formulas.symbols import NOISE_VARIANCE, Symbol
from theorywb.model.assumptions import Assumptions
from theorywb.writing.relations import Relation
from theorywb.writing.sentences import Sentence

_PRINTED_SIGNS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}


def assumed_clauses(assumptions: Assumptions, parameters: Collection[sp.Symbol], noise: sp.Expr) -> list[Sentence]:
    """Return each assumption as a clause that can follow "assume that", in the symbols of a problem's `parameters`.

    The noise variance is written as `noise`. If c ≥ 0 is assumed of a parameter that is taken to be positive, a further
    clause says that c > 0.
    """
    by_name = {parameter.name: parameter for parameter in parameters} | {NOISE_VARIANCE.name: noise}
    clauses = []
    for typed, sides in assumptions.stated:
        first, *later = map(_with_decimals, sides, typed.sides)
        parts: list[sp.Expr | str] = [first]
        for sign, side in zip(typed.signs, later, strict=True):
            parts += [_PRINTED_SIGNS.get(sign, sign), side]
        chain = Relation(*parts)
        symbols = {real: by_name.get(real.name, Symbol(real.name, positive=True)) for real in chain.free_symbols}
        clauses.append(Sentence(chain.xreplace(symbols)))
    return clauses + [Sentence(Relation(symbol, ">", 0)) for symbol in assumptions.uncovered_zeros(parameters)]


def _with_decimals(side: sp.Expr, typed: str) -> sp.Expr:
    """Return a side with each number that was typed as a decimal in that form, so that 1.999 is not 1999/1000."""
    decimals = {}
    for text in re.findall(r"\d*\.\d+", typed):
        value = sp.Rational(text)
        if not value.is_Integer:
            decimal = sp.Float(text, len(text.replace(".", "").lstrip("0")))
            decimals[value] = decimal
            decimals[-value] = -decimal
    return side.xreplace(decimals)
