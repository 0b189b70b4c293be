"""Formulas on a terminal: their cases say what the Piecewise says, and breaking them into lines loses nothing."""

import itertools
import operator

import pytest
import sympy as sp

from theorywb.writing.cases import in_cases
from theorywb.writing.screen import formula_lines, readable

A, B = sp.symbols("a b", positive=True)
COMPARE = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge, "=": operator.eq, "≠": operator.ne}


def is_true(relation, values):
    sides = [side.subs(values) for side in relation.sides]
    pairs = itertools.pairwise(sides)
    return all(COMPARE[sign](left, right) for sign, (left, right) in zip(relation.signs, pairs, strict=True))


@pytest.mark.parametrize(
    "condition",
    [
        (B > 1) & (B < 2),
        sp.Eq(B, 2) | (B > 2),
        ((2 * B - 1) / A < 2) & ((A + B - 3) / A > 0),
        sp.Eq(2 * A - 2 * B, -1) | ((A < 1) & (B >= 2)),
        (B - 1) / (4 * A - 5) < 1,  # the denominator may be negative
        sp.Ne(A, B) & (2 - A > B),
    ],
)
def test_a_tidied_condition_holds_where_the_original_does(condition):
    cases = in_cases(sp.Piecewise((A, condition), (B, True))).args
    for a, b in itertools.product([sp.Rational(j, 2) for j in range(1, 7)], repeat=2):
        values = {A: a, B: b}
        chosen = next(case for case in cases if all(is_true(part, values) for part in case.conditions))
        assert (chosen.value == A) == bool(condition.subs(values))


def test_a_long_formula_is_broken_outside_its_brackets():
    text = readable(sp.Add(*(sp.log(A + j * B + sp.sqrt(A + j)) for j in range(2, 12))))
    lines = formula_lines(text, 70)
    assert " ".join(line.strip() for line in lines) == text
    assert all(len(line) <= 70 and line.count("(") == line.count(")") for line in lines)


def test_text_without_a_place_to_break_is_cut():
    assert formula_lines("1" * 100, 60, indent="") == ["1" * 60, "    " + "1" * 40]
