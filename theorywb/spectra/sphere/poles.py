"""The singularities of a profile at x = y and x = −y, and the power laws that they give its eigenvalues.

A term a·r^p at x = y adds a·C(p)·Γ(k − p/2)/Γ(k + p/2 + d − 1) to λ_k, with
C(p) = 2^(p+d−2) Γ(d/2) Γ((p + d − 1)/2) / (√π Γ(−p/2)), which is 0 for even p. One at x = −y adds (−1)^k times that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import sympy as sp
from flint import ctx

from theorywb.algebra.series import Expander, NoSeriesError, Series, TooShortError
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import DISTANCE, DOT, X, Y, replaced, subexpressions
from theorywb.spectra.laws.parameters import other_values
from theorywb.spectra.sphere.profile import AngularProfile

_LIMITS = (3.5, 9.5, 17.5, 33.5)
_MOST_OPERATIONS = 400  # in the coefficients of a series that is expanded further


@dataclass(frozen=True)
class SingularTerm:
    """coefficient · r^power (log r)^logs, where `size` is the power at the sample values of the parameters."""

    size: float
    logs: int
    power: sp.Expr
    coefficient: sp.Expr

    @property
    def even(self) -> bool:
        return self.size % 2 == 0

    def amplitude(self, dim: int | sp.Expr) -> sp.Expr | None:
        """c of λ_k ~ c k^−(power + d − 1), or None if a logarithm of k comes with it."""
        if self.logs != self.even:
            return None
        p, d = self.power, sp.S(dim)
        # r^p log r is the derivative of r^p in p.
        pole = -((-1) ** (p / 2)) * sp.factorial(p / 2) / 2 if self.even else 1 / sp.gamma(-p / 2)
        return self.coefficient * 2 ** (p + d - 2) * sp.gamma(d / 2) * sp.gamma((p + d - 1) / 2) / sp.sqrt(sp.pi) * pole


def singular_terms(profile: AngularProfile) -> tuple[list[SingularTerm], list[SingularTerm]] | None:
    """The first terms that act on the even and on the odd degrees, strongest first; None if there is no such series."""
    if profile.symbolic is None:
        return None
    if _analytic(profile):
        return [], []
    s, other = X - Y, sp.sqrt(4 - (X - Y) ** 2)
    angle = 2 * sp.asin(s / 2)  # from the nearer pole, where acos(dot) itself has a branch point
    ends = [
        replaced(profile.symbolic, {DISTANCE: r, DOT: t, sp.acos(DOT): arc, sp.asin(DOT): sp.pi / 2 - arc})
        for r, t, arc in ((s, 1 - s**2 / 2, angle), (other, s**2 / 2 - 1, sp.pi - angle))
    ]
    found = None
    with ctx.workprec(300):
        point = {symbol: balls(sp.S(value)) for symbol, value in {**profile.values, X: sp.Rational(3, 7)}.items()}
        for limit in _LIMITS:
            try:
                found, order = _terms(expander := Expander(point, limit), ends)
            except TooShortError:
                continue
            except NoSeriesError:
                break
            if _is_enough(found, order, [expander(end) for end in ends]):
                break
    return found


def require_same_power(profile: AngularProfile, power: sp.Expr) -> None:
    """Refuses a profile whose parameters decide which singular term leads; `power` does at their sample values."""
    for name, other in other_values(profile.values):
        firsts = [terms[0] for terms in singular_terms(replace(profile, values=other)) or () if terms]
        if firsts and min(firsts, key=lambda term: term.size).power != power:
            raise NoClosedFormError(f"Which singularity of the kernel is the sharpest depends on {name}.")


def _is_enough(found: tuple[list[SingularTerm], list[SingularTerm]], order: float, series: list[Series]) -> bool:
    """Whether the series reach well past their first singular terms, or have none and are too long to go on with."""
    if not any(found):
        return len(subexpressions(sp.Tuple(*(c for one in series for c in one.terms.values())))) > _MOST_OPERATIONS
    return (all(found) or order > 7) and min(terms[0].size for terms in found if terms) + 1 < order


def _terms(expander: Expander, ends: list[sp.Expr]) -> tuple[tuple[list[SingularTerm], list[SingularTerm]], float]:
    near, far = map(expander, ends)
    order = min(near.order, far.order)

    def acting(sign: int) -> list[SingularTerm]:
        terms = (
            SingularTerm(
                expander.size(key[0]), key[1], key[0], sp.S(near.terms.get(key, 0) + sign * far.terms.get(key, 0))
            )
            for key in {*near.terms, *far.terms}
        )
        kept = (t for t in terms if t.size < order and (t.logs or not t.even) and not expander.vanishes(t.coefficient))
        return sorted(kept, key=lambda term: (term.size, -term.logs))

    return (acting(1), acting(-1)), order


def _analytic(profile: AngularProfile) -> bool:
    """Whether the formula is plainly free of branch points at the poles."""

    def plain(part: sp.Expr) -> bool:
        if part.is_Pow and not part.exp.is_Integer:
            if any(part.base.xreplace({DOT: sp.Integer(t)}).is_zero for t in (1, -1)):
                return False
        elif part.is_Function and not isinstance(part, sp.exp | sp.sin | sp.cos | sp.sinh | sp.cosh | sp.erf):
            return not part.has(DOT)
        return all(map(plain, part.args))

    return plain(profile.in_dot)
