"""The leading term of D for a product, from those of its factors.

The factors with the largest power a of z multiply as `Growth.product` says, and each of the others contributes the
value ζ(a) = Σλ^a of its zeta function.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp
from flint import ctx

from theorywb.base.errors import NoClosedFormError
from theorywb.base.estimate import DEFAULT_DIGITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX, Values
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.safety import FEW_RIVALS_CAUTION, disagreement
from theorywb.spectra.laws import NoLawError
from theorywb.spectra.product.factor import HEADS, LineFactor
from theorywb.writing.sentences import say

_NOTE = say(
    "The kernel is a product over the coordinates, so $∑λ^s$ is the product of the factors' own sums, and its "
    "rightmost singularity in $s$ gives the leading term. Later terms can be smaller by only a factor of $log n$."
)


def product_growth(scale: sp.Expr, factors: Sequence[LineFactor], values: Values) -> Growth | None:
    """None if no factor has a law, or if the parameters decide which of them leads."""
    known = {factor: growth for factor in factors if (growth := _growth(factor))}
    powers = {factor: growth.leading(values)[1].power for factor, growth in known.items()}
    if not known:
        return None
    a = max(powers.values(), key=lambda power: power.xreplace(values))
    if any((a - power).is_nonnegative is None for power in powers.values()):
        return None
    found = Growth.product([(known[f], f.repeats) for f in known if powers[f] == a], values).scaled(scale**a)
    for factor in (factor for factor in factors if powers.get(factor) != a):
        zeta, error = _zeta_at(factor, a)
        found = replace(
            found.scaled(zeta**factor.repeats), relative_error=found.relative_error + error * factor.repeats
        )
    own = (note for factor in known if powers[factor] == a for note in known[factor].notes)
    return replace(found, notes=(_NOTE, *dict.fromkeys(own)))


def _growth(factor: LineFactor) -> Growth | None:
    try:
        return Growth.of_rank(rank) if (rank := factor.source.rank) else factor.source.growth()
    except NoLawError:  # its own zeta function shows whether it could lead
        return None


def _zeta_at(factor: LineFactor, s: sp.Expr) -> tuple[sp.Expr, float]:
    """ζ(s) of a factor that does not lead, as a formula or a float, and its relative error."""
    formula, rank = factor.source.eigenvalue_formula, factor.source.rank
    if factor.geometric:
        return factor.geometric[0] ** s / (1 - factor.geometric[1] ** s), 0.0
    if rank and formula is not None:
        return sp.Add(*(formula.subs(INDEX, k) ** s for k in range(rank))), 0.0
    if s.is_number and s > 0 and not factor.line.parameters and (found := _summed_zeta(factor, s)):
        return found
    raise NoClosedFormError(f"The zeta function of the factor {factor.line.kernel.text} is not known at {s}.")


def _summed_zeta(factor: LineFactor, s: sp.Expr) -> tuple[sp.Expr, float] | None:
    for head in HEADS[1:4]:
        versions = factor.versions(head, DEFAULT_DIGITS)
        if versions is None or max(zeta.abscissa for zeta in (versions.best, *versions.rivals)) >= s:
            return None
        with ctx.workprec(128):
            best, *others = (float(zeta.at(balls(s))) for zeta in (versions.best, *versions.rivals, versions.raised))
        if (error := disagreement(best, others, FEW_RIVALS_CAUTION) / best + 1e-12) < 1e-7:
            return sp.Float(best, 1 - int(np.log10(error))), error
    return None
