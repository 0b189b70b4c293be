"""A proved bound for the sum of a user's formula g over a spectrum, from the leading eigenvalues and the trace.

The leading eigenvalues are added one by one, in ball arithmetic. The others lie between 0 and the last that was listed,
and their sum is what the list leaves of the trace. If g(0) = 0 and g is continuous there, then by the mean value
theorem each g(λ)/λ lies in the range of the slope g′. Their part of the sum is so that trace times such a slope.
"""

from __future__ import annotations

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import factor
from theorywb.base.estimate import Estimate, working_precision
from theorywb.formulas.enclosure import Interval, enclose, is_continuous, slope
from theorywb.formulas.evaluate import balls
from theorywb.spectra.core import refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import as_ball, from_ball
from theorywb.spectra.core.source import Source, bits_for_sums, digits_to_make_up

# The lengths of the lists that are tried. The first few are quick for every spectrum whose proofs are.
LIST_LENGTHS = (12, 24, 48, 96, 192, 384)
QUICK_LIST_LENGTHS = LIST_LENGTHS[:3]


def proved_sum(source: Source, g: sp.Expr, digits: int, lengths: tuple[int, ...]) -> Estimate | None:
    """Return Σ g(λ_k) with a proved error, from the shortest list that gives the digits, or else the best.

    The result is None if g does not vanish at 0 with a bounded slope. NoProofError is raised if the spectrum has no
    proved eigenvalues.
    """
    g = factor(g)  # over one denominator, a rational function is defined at 0
    if g.xreplace({LAMBDA_K: sp.S.Zero}) != 0:
        return None
    if not enclose(slope(g, LAMBDA_K), {LAMBDA_K: Interval(arb(0), arb(0))}).size.is_finite():
        return None  # no list would help, and the longest take seconds
    best = None
    list_digits = digits
    for length in lengths:
        with working_precision(list_digits), ctx.workprec(bits_for_sums(list_digits)):
            eigenvalues = refiner.eigenvalues(source, length, list_digits, or_fewer=True, needs_proof=True)
            trace = as_ball(refiner.Refiner(source, list_digits, needs_proof=True).logdet(mp.mpf(0), 1))
            listed = np.array([as_ball(eigenvalue) for eigenvalue in eigenvalues])
            slopes = _slopes_after(g, listed, trace)
            total = np.broadcast_to(balls(g, {LAMBDA_K: listed}), listed.shape).sum() + (trace - listed.sum()) * slopes
            if total.is_finite() and (best is None or total.rad() < best.error):
                best = from_ball(total)
                # The trace that a list leaves is a difference, and the slope multiplies its error.
                magnification = abs(slopes) * trace / abs(total.mid())
                list_digits = digits + _digits_of(magnification)
        if len(listed) < length or (best and best.digits >= digits):
            break
    return best


def _slopes_after(g: sp.Expr, listed: np.ndarray, trace: arb) -> arb:
    """Return a ball that holds g(λ)/λ for every eigenvalue after the listed ones. It may not be finite."""
    ceiling = (trace - listed.sum()).max(0)  # no eigenvalue exceeds the sum of them all
    if len(listed):
        ceiling = ceiling.min(listed[-1])
    box = {LAMBDA_K: Interval(arb(0), ceiling.upper())}
    if not is_continuous(g, box):
        return arb.nan()
    least, greatest = enclose(slope(g, LAMBDA_K), box)
    return least.union(greatest)


def _digits_of(magnification: arb) -> int:
    """Return the digits that are lost when an error is magnified so much, rounded up to a whole number of steps."""
    if not magnification.is_finite() or not magnification.upper() > 1:
        return 0
    return digits_to_make_up(float(magnification.upper().log() / arb(10).log()))
