"""The proposition for eigenvalues that the user gives, as a formula in k or as a list.

There is nothing to prove. The statement only writes out Δ(z) = ∏(1 + zλ_k), from which the bounds follow.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.regions import assumed_region
from theorywb.base.errors import NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import (
    DET,
    EIGENVALUE,
    DerivedSpectrum,
    DisplayedLogdet,
    ParameterRange,
)
from theorywb.formulas.symbols import INDEX, Z
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.finite import FiniteSource
from theorywb.spectra.given.growth import has_finite_sum
from theorywb.spectra.given.source import FormulaSource
from theorywb.writing.relations import equation
from theorywb.writing.sentences import step

# The most listed eigenvalues that are written out. Each is a factor of Δ and a term of every bound, so a longer list
# would give pages of numbers. This is a matter of taste.
_LONGEST_LIST = 100


def derive_given(source: Source) -> DerivedSpectrum:
    """Return the determinant of given eigenvalues. Any but a formula or a short list raise NoClosedFormError."""
    if isinstance(source, FormulaSource):
        return _from_formula(source)
    if isinstance(source, FiniteSource) and source.rank <= _LONGEST_LIST:
        return _from_list(source)
    raise NoClosedFormError(
        f"derive needs the eigenvalues as a formula in k, or as a list of up to {_LONGEST_LIST} numbers. For other "
        "spectra, use bounds or rate."
    )


def _from_formula(source: FormulaSource) -> DerivedSpectrum:
    """State Δ as an infinite product. The index is shifted to start at 0, as it does in every derivation."""
    eigenvalues = source.expr.xreplace({INDEX: INDEX + source.first})
    determinant = sp.Product(1 + Z * eigenvalues, (INDEX, 0, sp.oo))
    logdet = sp.Sum(sp.log(1 + Z * eigenvalues), (INDEX, 0, sp.oo))
    statement = [
        step("Let its eigenvalues be, for $k = 0, 1, …$,", equation(EIGENVALUE(INDEX), eigenvalues)),
        step("Then", equation(DET, determinant)),
    ]
    parameter_range = ParameterRange(is_complete=_is_summable_by_assumption(eigenvalues))
    return DerivedSpectrum(
        None,
        statement,
        determinant=determinant,
        logdet=logdet,
        eigenvalues=eigenvalues,
        parameter_range=parameter_range,
    )


def _is_summable_by_assumption(eigenvalues: sp.Expr) -> bool:
    """Say whether the user's assumptions prove a formula to be positive with a finite sum, as b ≥ 2 does for k^−b."""
    decay = asymptotics.leading(eigenvalues) if assumed_region() and eigenvalues.is_positive else None
    return bool(decay and decay.is_proved() and has_finite_sum(decay))


def _from_list(source: FiniteSource) -> DerivedSpectrum:
    """State Δ as a polynomial, with one factor for each distinct eigenvalue."""
    determinant = sp.Mul(*((1 + Z * value) ** multiplicity for value, multiplicity in source.levels))
    logdet = sp.Add(*(multiplicity * sp.log(1 + Z * value) for value, multiplicity in source.levels))
    statement = [step("With the given eigenvalues,", equation(DET, determinant))]
    return DerivedSpectrum(None, statement, displayed=DisplayedLogdet(logdet), determinant=determinant, logdet=logdet)
