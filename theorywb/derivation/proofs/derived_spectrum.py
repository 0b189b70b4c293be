"""What is derived of one problem, and the notation that all derivations share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sympy as sp

from theorywb.formulas.symbols import INDEX, Values, X, Y, Z, replaced
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.writing.notation import auxiliary, indexed
from theorywb.writing.relations import Relation
from theorywb.writing.sentences import Step

KERNEL, DENSITY, PHI = sp.Function("K")(X, Y), sp.Function("f", positive=True), sp.Function("φ")
DET, LOGDET = sp.Function("Δ")(Z), sp.Function("D")(Z)
LAMBDA, OMEGA = auxiliary("λ"), auxiliary("ω")
EIGENVALUE, MODE, FREQUENCY = indexed("λ"), indexed("φ"), indexed("ω")
OVER_ALL = sp.Sum(sp.log(1 + Z * EIGENVALUE(INDEX)), (INDEX, 0, sp.oo))


def derivative(name: str, order: int, at: sp.Expr) -> sp.Expr:
    return sp.Function(name + ("′" * order if order < 4 else f"^{{({order})}}"))(at)


@dataclass(frozen=True)
class Family:
    """Each positive root omega of the `equation` gives this eigenvalue and this normalised eigenfunction of x."""

    equation: sp.Expr
    eigenvalue: sp.Expr
    eigenfunction: sp.Expr

    def substituted(self, values: Values) -> Family:
        return Family(*(replaced(part, values) for part in (self.equation, self.eigenvalue, self.eigenfunction)))


@dataclass(frozen=True)
class Range:
    """Inequalities on the parameters under which the kernel is a covariance. Unless `is_complete` that is assumed.

    `inside` writes a bounded parameter in terms of a new positive one, so that SymPy can tell signs in the range.
    `others` are further conditions of the result.
    """

    inequalities: Sequence[Relation] = ()
    is_complete: bool = True
    inside: Values = field(default_factory=dict)
    others: Sequence[str] = ()


@dataclass(frozen=True)
class Shown:
    """D as it is displayed, perhaps in a variable w with the `value` w(z). `slope` is dw/dz; it and `z` are in w.

    Unless w `is_named` in the proposition, its value is written out.
    """

    formula: sp.Expr = OVER_ALL
    variable: sp.Expr = Z
    value: sp.Expr = Z
    slope: sp.Expr = sp.S.One
    z: sp.Expr = Z
    is_named: bool = False


@dataclass(frozen=True)
class DerivedSpectrum:
    """The steps, `shown`, `growth` and `decay` are in the `names` that the statement defines; the other formulas are
    in the problem's parameters.

    The expansion of D is right to the order of the `remainder`, or without one, in its leading term. `decay` is that
    of the eigenvalues, if it goes beyond theirs. `lemmas` are the accounts of a product's factors.
    """

    problem: Problem | None
    statement: Sequence[Step] = ()
    proof: Sequence[Step] = ()
    range: Range = Range(is_complete=False)
    names: Mapping[sp.Expr, sp.Expr] = field(default_factory=dict)
    shown: Shown = Shown()
    growth: Growth | None = None
    remainder: sp.Expr | None = None
    decay: sp.Expr | None = None
    determinant: sp.Expr | None = None
    logdet: sp.Expr | None = None
    eigenvalues: sp.Expr | None = None
    multiplicities: sp.Expr | None = None
    eigenfunctions: sp.Expr | None = None
    families: Sequence[Family] = ()
    remarks: Sequence[Step] = ()
    checks: Sequence[DerivationCheck] = ()
    lemmas: Sequence[DerivedSpectrum] = ()
    kernel: sp.Expr | None = None  # a shorter formula than the problem's
    dim: sp.Expr | None = None  # a symbol, if it stands for the problem's dimension
