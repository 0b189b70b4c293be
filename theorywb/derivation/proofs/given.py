"""What is derived of a spectrum that is given directly: its determinant."""

from __future__ import annotations

import sympy as sp

from theorywb.base.errors import NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import DET, EIGENVALUE, DerivedSpectrum, Shown
from theorywb.formulas.symbols import INDEX, Z
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.finite import FiniteSource
from theorywb.spectra.given.source import FormulaSource
from theorywb.writing.relations import equation
from theorywb.writing.sentences import step

_LONGEST_LIST = 100


def given_account(source: Source) -> DerivedSpectrum:
    if isinstance(source, FormulaSource):
        values = source.expr.xreplace({INDEX: INDEX + source.first})
        determinant, logdet = (
            kind(term, (INDEX, 0, sp.oo))
            for kind, term in ((sp.Product, 1 + Z * values), (sp.Sum, sp.log(1 + Z * values)))
        )
        statement = [step("Let its eigenvalues be, for $k = 0, 1, …$,", equation(EIGENVALUE(INDEX), values))]
        statement.append(step("Then", equation(DET, determinant)))
        return DerivedSpectrum(None, statement, determinant=determinant, logdet=logdet, eigenvalues=values)
    if not isinstance(source, FiniteSource) or source.rank > _LONGEST_LIST:
        raise NoClosedFormError(
            f"derive writes out a formula, or a list of up to {_LONGEST_LIST} eigenvalues; use bounds or rate."
        )
    determinant = sp.Mul(*((1 + Z * value) ** size for value, size in source.levels))
    logdet = sp.Add(*(size * sp.log(1 + Z * value) for value, size in source.levels))
    statement = [step("With the given eigenvalues,", equation(DET, determinant))]
    return DerivedSpectrum(None, statement, shown=Shown(logdet), determinant=determinant, logdet=logdet)
