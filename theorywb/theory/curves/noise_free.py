"""The error that n observations leave even without noise: the trace less the n largest eigenvalues."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX
from theorywb.spectra.core import refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import from_ball
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source
from theorywb.theory.curves.ridge import effective_z

_MOST_LISTED, _MOST_WITH_FORMULA = 150, 1000
_SEARCHES = 14
_SMALLEST_LEVEL = mp.mpf("1e-4000")  # the level enters a formula as a fraction, and Python limits its digits


def noise_free_lower(source: Source, sums: Refiner, count: int, total: Callable[[sp.Expr], Estimate]) -> Estimate:
    """It is also the largest value of Σ min(λ_k, t) − nt, which t = λ_n attains. `total` sums a formula in EACH."""
    if count >= (source.rank or mp.inf):
        return Estimate(mp.mpf(0), mp.mpf(0), "bound")

    def at(t: mp.mpf) -> Estimate:
        if t < _SMALLEST_LEVEL:
            raise NoAnswerError("The eigenvalues have fallen below 1e-4000 at this n, and their sum is not evaluated.")
        level = sp.Rational(str(mp.nstr(t, sums.digits + 5)))
        subtracted = count * mp.mpf(level.p) / level.q
        rounding = 4 * mp.eps * subtracted + t * mp.mpf(10) ** -(sums.digits + 4)  # of the product, and of the level
        return total(sp.Min(LAMBDA_K, level)) - Estimate(subtracted, rounding, "bound")

    if count <= (_MOST_LISTED if source.eigenvalue_formula is None else _MOST_WITH_FORMULA):
        with suppress(NoAnswerError):
            values = refiner.eigenvalues(source, count + 1, sums.digits + 6)
            largest = mp.fsum(values.value[:count])
            head = Estimate(largest, mp.fsum(values.error[:count]) + 2 * mp.eps * largest, values.error_kind)
            found = Refiner(source, sums.digits + 6).logdet(mp.mpf(0), 1) - head
            if found.digits >= min(sums.digits - 2, 8) or not values.value[-1]:
                return found
            level = at(mp.mpf(values.value[-1])) + Estimate(0, values.error[-1])
            return min(found, level, key=lambda one: one.error)
    if (formula := source.eigenvalue_formula) is not None and not formula.has(
        sp.Piecewise, sp.KroneckerDelta, sp.ceiling
    ):
        with ctx.workprec(4 * sums.digits + 400):
            last = from_ball(balls(formula, {INDEX: arb(count)}))
        return at(last.value) + Estimate(0, last.error, "bound")
    return _largest(at, 1 / effective_z(sums, mp.mpf(count), mp.mpf(0), 4).value)


def _largest(at: Callable[[mp.mpf], Estimate], guess: mp.mpf) -> Estimate:
    """Of a concave function, by parabolas through ever closer points. Its error covers what the last step gained."""
    t, step = guess, mp.mpf("0.3")
    for _ in range(_SEARCHES):
        low, middle, high = (at(t * (1 + side * step)) for side in (-1, 0, 1))
        bend = 2 * middle.value - low.value - high.value
        if bend < 4 * middle.error and middle.value + 2 * middle.error >= max(low.value, high.value):
            break
        move = (high.value - low.value) / (2 * bend) if bend > 0 else 2 * mp.sign(high.value - low.value)
        t, step = t * (1 + step * max(-2, min(move, 2))), step / (12 if abs(move) < 1 else 1)
    return middle + Estimate(0, max(abs(middle.value - side.value) for side in (low, high)))
