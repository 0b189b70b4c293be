"""The exact value of one eigenvalue that the user has given, in a list or by a formula.

Given eigenvalues may come in any order, so claims evaluate λ_k from a sorted list of numbers. No number of digits shows
that two sides are equal, though. For that, the entry of the sorted list is traced back to the term that it came from.
"""

from __future__ import annotations

from contextlib import suppress

import sympy as sp
from flint import arb, ctx

from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX
from theorywb.spectra.core.head import as_ball
from theorywb.spectra.given.finite import FiniteSource
from theorywb.spectra.given.source import FormulaSource
from theorywb.theory.claims.eigenvalue_list import FIRST_BLOCK, EigenvalueList


def exact_eigenvalue(eigenvalues: EigenvalueList, index: int) -> sp.Expr | None:
    """Return the eigenvalue with an index from 0 as an exact number, or None. Run it inside `working_precision`."""
    source = eigenvalues.source
    if isinstance(source, FiniteSource):
        return _from_levels(source, index)
    if isinstance(source, FormulaSource):
        return _from_formula(source, eigenvalues, index)
    return None


def _from_levels(source: FiniteSource, index: int) -> sp.Expr | None:
    """Sort finitely many exact eigenvalues, and count down to an index."""
    with suppress(TypeError):  # which SymPy raises if it cannot order two numbers
        count = 0
        for value, multiplicity in sorted(source.levels, key=lambda level: level[0], reverse=True):
            count += multiplicity
            if index < count:
                return value
    return None


def _from_formula(source: FormulaSource, eigenvalues: EigenvalueList, index: int) -> sp.Expr | None:
    """Find a term of the formula that lies strictly between the two neighbours of an eigenvalue.

    Every positive term is an eigenvalue, so that term can only be this one. It is usually the term with the same index.
    """
    with ctx.workprec(BITS):
        larger = as_ball(eigenvalues[index - 1]) if index else arb.pos_inf()
        smaller = as_ball(eigenvalues[index + 1])
        for place in (index, *range(FIRST_BLOCK)):
            term = substituted(source.expr, {**source.sample_values, INDEX: sp.Integer(source.first + place)})
            if smaller < balls(term) < larger:
                return term
    return None
