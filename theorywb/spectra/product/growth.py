"""The leading term of D for a product, from those of its factors.

D ~ C z^a log^b z corresponds to a singularity A/(s − a)^m of ζ(s) = Σλ^s. For a > 0 it has m = b + 1 and
C = πA/(a sin(πa) Γ(m)); for a = 0 it has m = b − 1 and C = A/Γ(m + 2). Zeta functions multiply, so the factors with the
largest a add their m and multiply their A, and each of the others contributes its ζ(a).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import acb, ctx

from theorywb.errors import NoClosedFormError
from theorywb.estimate import DEFAULT_DIGITS
from theorywb.model.evaluate import balls
from theorywb.model.symbols import INDEX, Z
from theorywb.spectra import widom
from theorywb.spectra.product.factor import HEADS, Factor, top_and_ratio
from theorywb.spectra.symbolic import closed_form
from theorywb.spectra.symbolic.closed_form import ClosedForm
from theorywb.spectra.symbolic.spectrum import ExactSpectrum


@dataclass(frozen=True)
class Singularity:
    """ζ(s) ~ strength/(s − place)^order."""

    place: sp.Expr
    order: sp.Expr
    strength: sp.Expr

    @staticmethod
    def of(constant: sp.Expr, a: sp.Expr, b: sp.Expr) -> Singularity:
        """From D ~ constant·z^a log^b z."""
        order = b - 1 if a == 0 else b + 1
        return Singularity(a, order, constant / Singularity(a, order, sp.S.One).constant)

    @property
    def constant(self) -> sp.Expr:
        if self.place == 0:
            return self.strength / sp.gamma(self.order + 2)
        return self.strength * sp.pi / (self.place * sp.sin(sp.pi * self.place) * sp.gamma(self.order))

    @property
    def logdet(self) -> sp.Expr:
        return self.constant * Z**self.place * sp.log(Z) ** (self.order + (1 if self.place == 0 else -1))


def leading_term(scale: sp.Expr, factors: Sequence[Factor], values: widom.Values) -> sp.Expr | None:
    """None if the law of a factor that matters cannot be derived."""
    try:
        found = [_singularity(factor, values) for factor in factors]
        places = {one.place for one in found if one} or {sp.S.Zero}
        place = max(places, key=lambda a: a.xreplace(values))
        if any((place - other).is_nonnegative is None for other in places):
            return None  # the parameters decide which factor leads
        order, strength = sp.S.Zero, scale**place
        for factor, one in zip(factors, found, strict=True):
            if one and one.place == place:
                order += one.order * factor.repeats
                strength *= one.strength**factor.repeats
            else:
                strength *= _zeta_at(factor, place) ** factor.repeats
    except NoClosedFormError:
        return None
    return Singularity(place, order, strength).logdet


def _form(factor: Factor) -> ClosedForm | None:
    if not isinstance(factor.spectrum, ExactSpectrum):
        return None
    return closed_form(factor.line) if factor.line.parameters else factor.spectrum.form


def _singularity(factor: Factor, values: widom.Values) -> Singularity | None:
    """None for a factor without a closed form or a kink."""
    if (form := _form(factor)) is None:
        if rank := factor.spectrum.rank:
            return Singularity(sp.S.Zero, sp.S.Zero, sp.Integer(rank))
        if (kink := widom.leading_kink(factor.line)) is None:
            return None
        if widom.has_other_kink(factor.line, kink):
            raise NoClosedFormError("A kink off the diagonal changes the constant of Widom's law.")
        law = widom.widom_law(factor.line, kink)
        return Singularity.of(law.constant, 1 / law.power, sp.S.Zero)
    if geometric := top_and_ratio(form):
        return Singularity(sp.S.Zero, sp.S.One, 1 / sp.log(1 / geometric[1]))
    logarithm = sp.Dummy(positive=True)
    terms: dict[tuple[sp.Expr, sp.Expr], sp.Expr] = {}
    expansion = sp.expand(form.expansion, multinomial=False, power_exp=False)
    for term in sp.Add.make_args(expansion.xreplace({sp.log(Z): logarithm})):
        constant, shape = term.as_independent(Z, logarithm, as_Add=False)
        powers = sp.powsimp(shape).as_powers_dict()
        if powers.keys() - {Z, logarithm, sp.S.One}:
            return None
        key = sp.S(powers.get(Z, 0)), sp.S(powers.get(logarithm, 0))
        terms[key] = terms.get(key, 0) + constant
    a, b = max(terms, key=lambda key: [float(power.xreplace(values)) for power in key])
    return Singularity.of(terms[a, b], a, b)


def _zeta_at(factor: Factor, s: sp.Expr) -> sp.Expr:
    """ζ(s) of a factor that does not lead: a formula, or a float with the digits that are certain."""
    form = _form(factor)
    if form and (geometric := top_and_ratio(form)):
        return geometric[0] ** s / (1 - geometric[1] ** s)
    if form and form.rank and form.eigenvalues is not None:
        return sp.Add(*(form.eigenvalues.subs(INDEX, k) ** s for k in range(form.rank)))
    if s.is_number and s > 0 and not factor.line.parameters:
        for head in HEADS[1:4]:
            versions = factor.versions(head, DEFAULT_DIGITS)
            if versions is None or max(versions.best.abscissa, versions.rival.abscissa) >= s:
                break
            with ctx.workprec(128):
                point = np.array([acb(balls(s))])
                best, *others = (float(z(point)[0].real) for z in (versions.best, versions.rival, versions.raised))
            doubt = 5 * sum(abs(other / best - 1) for other in others) + 1e-12
            if doubt < 1e-7:
                return sp.Float(best, int(-np.log10(doubt)))
    raise NoClosedFormError(f"The zeta function of the factor {factor.line.kernel.text} is not known at {s}.")
