"""The proposition for a periodic stationary kernel over whole periods."""

from __future__ import annotations

from contextlib import suppress

import sympy as sp

from theorywb.base.errors import NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import DET, KERNEL, DerivedSpectrum, Range, Shown
from theorywb.derivation.proofs.families import FamilyCheck
from theorywb.derivation.proofs.setting import strictly, where_positive
from theorywb.formulas.symbols import INDEX, X, Y, Z
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact.periodic.closed_form import PeriodicForm
from theorywb.spectra.exact.periodic.profile import COSINE
from theorywb.spectra.exact.periodic.rules import Cusp, Exponential, FourierPiece, Pole
from theorywb.spectra.exact.periodic.sums import multiplicity
from theorywb.writing.notation import auxiliary, indexed
from theorywb.writing.relations import Relation, definition, equation
from theorywb.writing.sentences import Sentence, Step, listed, say, step

_THETA, _MU = auxiliary("θ", signed=True), indexed("μ")
_RULES = {
    Exponential: "The generating function of the modified Bessel functions, and its derivatives, give",
    Pole: "On the unit circle a partial fraction has one pole inside, and its residue gives",
    Cusp: "Euler's beta integral gives",
}


def periodic_account(form: PeriodicForm, check: FamilyCheck) -> DerivedSpectrum:
    series, first = form.series, form.tail_start
    omega = 2 * sp.pi * series.periods / form.length
    waves = [sp.sqrt(2 / form.mass) * wave(INDEX * omega * X) for wave in (sp.cos, sp.sin)]
    head = {sp.Rational(j, series.periods): value for j, value in form.head.items()}
    is_uniform = head == {0: form.tail.xreplace({INDEX: 0})}
    general = equation(_MU(INDEX), form.tail)
    values = [step("where", general)] if is_uniform else [
        step("where", *(equation(_MU(j), value) for j, value in head.items())),
        step("and for whole {},", Relation(INDEX, "≥", first), general),
    ]  # fmt: skip
    factors = sp.Mul(*((1 + Z * _MU(j)) ** multiplicity(bool(j)) for j in head))
    logs = sp.Add(*(multiplicity(bool(j)) * sp.log(1 + Z * _MU(j)) for j in head))
    statement = [
        step(
            "The constant has the eigenvalue $μ_0$, and the two functions {} share the eigenvalue $μ_k$,", listed(waves)
        ),
        *values,
        step(
            "Every other eigenvalue is 0, and so",
            equation(DET, factors * sp.Product((1 + Z * _MU(INDEX)) ** 2, (INDEX, first, sp.oo))),
        ),
    ]
    growth = None
    with suppress(NoClosedFormError):
        growth = Growth.from_formula(form.expansion)
    shown = Shown(logs + 2 * sp.Sum(sp.log(1 + Z * _MU(INDEX)), (INDEX, first, sp.oo)))
    remainder = sp.S.One if growth and growth.complete else None
    return DerivedSpectrum(
        form.problem, statement, _proof(form, omega), _range(form, check), {}, shown, growth, remainder
    )


def _range(form: PeriodicForm, check: FamilyCheck) -> Range:
    """The kernel is a covariance if and only if no Fourier coefficient is negative."""
    pieces, values = form.series.pieces, check.values
    plain = [piece for piece in pieces if not piece.order]
    signs = [part for piece in plain for part in (piece.weight, *_inside(piece))]
    found = where_positive(signs, values)
    is_plain = len(pieces) == len(plain) == 1 and not isinstance(pieces[0], Cusp)
    is_plain &= all(part.is_nonnegative for part in form.series.added_waves.values())
    strict = [Sentence(strictly(relation)) for relation in found.inequalities]
    others = [say("every $μ_k$ below is nonnegative")] * bool(values and not is_plain)
    return Range(others=[*strict, *others])


def _inside(piece: FourierPiece) -> list[sp.Expr]:
    if isinstance(piece, Cusp):
        return [2 - piece.parameter, piece.parameter]
    return [piece.parameter, 1 - piece.parameter] if isinstance(piece, Pole) else [piece.parameter]


def _proof(form: PeriodicForm, omega: sp.Expr) -> list[Step]:
    series, g = form.series, sp.Function("g")

    def mean(shape: sp.Expr) -> sp.Expr:
        return sp.Integral(shape.xreplace({COSINE: sp.cos(_THETA)}) * sp.cos(INDEX * _THETA), (_THETA, 0, 2 * sp.pi))

    added = sp.Add(*(part * sp.cos(j * omega * (X - Y) / series.periods) for j, part in series.added_waves.items()))
    profile = sp.Add(*(piece.weight * piece.shape.xreplace({COSINE: sp.cos(_THETA)}) for piece in series.pieces))
    steps = [
        step(
            "The kernel depends on $x - y$ alone:",
            equation(KERNEL, g(omega * (X - Y)) + added),
            definition(g(_THETA), profile),
        ),
        step(
            "The interval holds {} of $g$, so the operator is a convolution on a circle. The cosines and sines are a "
            "complete set of eigenfunctions, and each eigenvalue is a Fourier coefficient of the kernel.",
            "one period" if series.periods == 1 else f"{series.periods} periods",
        ),
    ]
    for kind, text in _RULES.items():
        if pieces := [piece for piece in series.pieces if isinstance(piece, kind)]:
            steps.append(
                step(text, *(equation(mean(piece.shape) / (2 * sp.pi), piece.coefficient) for piece in pieces))
            )
    return steps
