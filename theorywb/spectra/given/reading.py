"""Reading the argument `eigenvalues`, which is either a list of numbers or a formula in the index k."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sized

import sympy as sp
from flint import ctx

from theorywb.algebra.exact import is_zero
from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError, LimitError, whole_number
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.symbols import INDEX, Values
from theorywb.model.assumptions import NO_ASSUMPTIONS, Assumptions
from theorywb.model.parameters import refuse_unset, refuse_unused
from theorywb.spectra.core.refiner import MAX_EIGENVALUES
from theorywb.spectra.core.source import Method, Source
from theorywb.spectra.given.constants import with_accurate_constants
from theorywb.spectra.given.finite import FiniteSource, accurate_ball
from theorywb.spectra.given.source import FormulaSource

_LARGEST_FIRST_INDEX = 10**9  # a limit on the user's input

# The letter k as a name of its own: not after a letter, and not before a letter or a digit, except for ² and ³.
_INDEX_IN_TEXT = re.compile(r"(?<![^\W\d])k(?![^\W²³])")

# Parameters without values are given sample values, at which the formula is checked and its numbers are computed. The
# first suits an exponent, as in k^−a, and the second a ratio, as in q^k. They are arbitrary fractions, at which a
# formula is unlikely to change its form. Each further parameter is larger by the step, so that no two are equal.
_SAMPLE_VALUES = (sp.Rational(17, 7), sp.Rational(3, 7))
_SAMPLE_STEP = sp.Rational(1, 97)


def given_source(
    given: object,
    first_index: int,
    values: Mapping[str, FormulaLike] | None,
    symbolic: bool,
    method: str,
    assumptions: Assumptions = NO_ASSUMPTIONS,
) -> Source:
    """Return the Source for the eigenvalues that a user gave. Raises InputError unless they are a valid spectrum.

    A formula runs from k = `first_index`, and `values` are those of its parameters. If `symbolic`, parameters may lack
    a value, and the numbers are then those at the source's `sample_values`, which satisfy the `assumptions`. The
    eigenvalues are summed in the same way whatever the `method`; "numeric" only marks the source as not exact.
    """
    first_index = whole_number(first_index, "The first index", 0, _LARGEST_FIRST_INDEX)
    exact_values = formula.assigned(values)
    label: Method = "numeric" if method == "numeric" else "exact"
    if _is_formula(given):
        return _source_of_formula(given, first_index, exact_values, symbolic, label, assumptions)
    if first_index or exact_values:
        raise InputError("--first-index and --set go with a formula in k, and not with a list of eigenvalues.")
    if isinstance(given, Sized) and not isinstance(given, str) and len(given) > MAX_EIGENVALUES:
        raise InputError(f"A list may have up to {MAX_EIGENVALUES} eigenvalues, and this one has {len(given)}.")
    return _source_of_list(formula.constants(given, "The eigenvalues", place=Place.EIGENVALUES), label)


def _is_formula(given: object) -> bool:
    """Say whether the argument is meant as a formula in k. Other text is a list, with commas between its entries."""
    if isinstance(given, sp.Expr):
        return bool(given.free_symbols)
    return isinstance(given, str) and _INDEX_IN_TEXT.search(given) is not None


def _source_of_list(entries: list[sp.Expr], method: Method) -> FiniteSource:
    """Return the spectrum of the positive entries.

    It also keeps the whole list, since the k-th coefficient of a true function goes with the k-th entry given.
    """
    eigenvalues = [_checked_eigenvalue(value, position) for position, value in enumerate(entries, start=1)]
    levels = [(value, 1) for value in eigenvalues if value != 0]
    if not levels:
        raise InputError("All the eigenvalues are 0.")
    source = FiniteSource(levels, method)
    source.given = eigenvalues
    return source


def _checked_eigenvalue(value: sp.Expr, position: int) -> sp.Expr:
    """Return an entry of a list if it is positive, and a plain 0 if it can be proved to be 0. Refuse any other.

    The sign is read from a ball, since SymPy's own comparison gives up once about 100 digits cancel.
    """
    if value.is_Rational and value.p >= 0:
        return value
    with ctx.workprec(BITS):
        ball = accurate_ball(value)
    if ball > 0:
        return value
    if ball < 0:
        fits_a_double = -math.inf < float(ball) < 0
        shown = f"{float(ball):g}" if fits_a_double else ball.str(6, radius=False)
        raise InputError(f"Eigenvalues cannot be negative, but the list contains {shown}.")
    if ball.is_zero() or is_zero(value):
        return sp.S.Zero
    raise LimitError(
        f"Entry {position} of the eigenvalues is so small that it cannot be told from 0. If it is 0, write it as 0."
    )


def _source_of_formula(
    given: FormulaLike,
    first_index: int,
    values: Mapping[str, sp.Expr],
    symbolic: bool,
    method: Method,
    assumptions: Assumptions,
) -> FormulaSource:
    """Return the spectrum of a formula in k, with sample values for any parameters that stay symbolic."""
    # A parameter vanishes from the formula once it has its value, so unused ones are found in a reading without values.
    scope = formula.Scope({"k": INDEX}, declared=frozenset(values), place=Place.EIGENVALUES)
    without_values = formula.expression(given, scope)
    refuse_unused(values, without_values.free_symbols - {INDEX})

    expr = with_accurate_constants(formula.expression(given, formula.Scope({"k": INDEX}, values)))
    unset = sorted(expr.free_symbols - {INDEX}, key=str)
    if not symbolic:
        refuse_unset(unset, Place.EIGENVALUES)
    if not unset:
        return FormulaSource(expr, first_index, str(given), method, {})

    usual: list[Values] = [
        {name: sample + i * _SAMPLE_STEP for i, name in enumerate(unset)} for sample in _SAMPLE_VALUES
    ]
    usual.append(dict.fromkeys(unset, sp.Integer(2)))
    failures = []
    for sample_values in assumptions.trial_values(unset, usual):
        try:
            return FormulaSource(expr, first_index, str(given), method, sample_values)
        except InputError as error:  # the formula is no spectrum at these values
            failures.append((sample_values, error))
    if assumptions.conditions:
        raise assumptions.no_valid_problem(*failures[0])
    _, with_whole_numbers = failures[-1]  # its complaint is the easiest to read
    raise with_whole_numbers
