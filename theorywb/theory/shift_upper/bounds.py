"""Upper bounds on the mean squared error under a test density g, after n training inputs from the density f.

Let T(z) be the mean under g of the posterior variance v_z, which belongs to the smooth data set of density zf with unit
noise. Then `mse_lower` is T(n/s), for the noise variance s. Every predictor bounds the error from above, and the bounds
here come from three kinds of them.

- A weighted mean of the observations has about the error T(n/(s + κ)), where κ is the supremum of K(y, y) over the
  training inputs: the function's own variation acts as further noise. This holds at any test input, even outside the
  support. It gives the projection bound and the leave-one-out bound.
- The observations near an input bound the variance there. `local` uses that at test points, and to lower κ.
- Where g ≤ c·f, the error is at most c times that under f. The other test inputs count with their prior variance.

The functions take a point of a curve that has test inputs, and run inside `working_precision`. None of the bounds rises
with n, beyond the numerical error of T.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.base.errors import MissingError, NoAnswerError, NoProofError
from theorywb.base.estimate import ErrorKind, Estimate
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.shift import ProblemUnderTest
from theorywb.theory.curves.curve import CurvePoint
from theorywb.theory.curves.local import edges_of_phases
from theorywb.theory.curves.under_test import errors_at
from theorywb.theory.shift_upper import local
from theorywb.theory.shift_upper.density_ratio import ratio_table
from theorywb.theory.shift_upper.prior import PriorError, prior_error_at

UpperBound = Callable[[CurvePoint], Estimate]

_ACCURATE = 0.01  # a bound with a smaller relative error than this is used as it is. It is tuned.
# Without noise, the bound under f is taken with the noise variances that are so many decades below the trace. They are
# tuned for time; any noise variance gives a bound.
_DECADES_OF_NOISE = (1, 3, 6)
# The bound under f ignores any samples beyond these. It is tuned: sums over the spectrum further out can take minutes.
_MOST_SAMPLES_FOR_RATIO = mp.mpf(2) ** 64


def mse_upper(point: CurvePoint) -> Estimate:
    """Return the least of the prior error and of those upper bounds whose ingredients are at hand.

    The leave-one-out bound is left out, since it is never below the projection bound.
    """
    bounds = prior_error_at(point).bounds
    for upper_bound in (local.at_points, local.in_two_stages, mse_upper_projection, by_ratio):
        bounds += _here_or_earlier(upper_bound, point, to_beat=_upper_end(_least(bounds)))
    if point.curve.needs_proof:
        bounds = [bound for bound in bounds if bound.error_kind == "bound"]
    if not bounds:
        raise NoProofError("No upper bound under these test inputs has a proved error, not even the prior error.")
    best = _least(bounds)
    if best.error_kind == "estimate" and best.error > _ACCURATE * best.value:
        return Estimate(_upper_end(best), mp.mpf(0), "estimate")  # its middle may be too low to be a bound
    return best


def _here_or_earlier(upper_bound: UpperBound, point: CurvePoint, to_beat: mp.mpf) -> list[Estimate]:
    """Return a bound at this point, and also at smaller n from a fixed list if it has a wide error here, or no value.

    That happens at a very large n, where sums are extrapolated. More data never raise the error, so a bound for a
    smaller n still holds, and it keeps `mse_upper` from rising. The search ends once no smaller n can get below
    `to_beat`.
    """

    @cache
    def value_after(count: sp.Expr) -> Estimate | None:
        with suppress(NoAnswerError):
            return upper_bound(replace(point, count=count, n=as_mpf(count)))
        return None

    earlier = [sp.Integer(count) for count in edges_of_phases(point.n)[1:-1]]
    values = []
    for count in [point.count, *reversed(earlier)]:
        value = value_after(count)
        if value is None:
            if value_after(sp.S.One) is None:
                break  # the bound does not apply to this problem at any n
            continue
        values.append(value)
        to_beat = min(to_beat, _upper_end(value))
        if value.error <= _ACCURATE * value.value or value.value - value.error >= to_beat:
            break
    return values


def _upper_end(bound: Estimate) -> mp.mpf:
    return bound.value + bound.error


def _least(bounds: list[Estimate]) -> Estimate:
    return min(bounds, key=_upper_end)


def mse_upper_projection(point: CurvePoint) -> Estimate:
    """Return T(z) − (T(0) − T(z))/(n − 1) at z = (n − 1)/(s + κ), the error of the best weighted mean.

    For n < 2 it is the slightly larger T(n/(s + κ)).
    """
    n = point.n
    effective_noise = point.s + _largest_training_variance(point)
    T = errors_at(point).variance
    if n < 2:
        return point.learner.resting_on_largest_variance(T(n / effective_noise))
    variance = T((n - 1) / effective_noise)
    prior_error = T(mp.mpf(0))
    return point.learner.resting_on_largest_variance(variance - (prior_error - variance) / (n - 1))


def mse_upper_leave_one_out(point: CurvePoint) -> Estimate:
    """Return (1 + κ/s) T((n + 1)/s). It holds because it is above the projection bound in every mode."""
    factor = 1 + _largest_training_variance(point) / point.s
    variance = errors_at(point).variance((point.n + 1) / point.s)
    return point.learner.resting_on_largest_variance(variance * factor)


def _largest_training_variance(point: CurvePoint) -> mp.mpf:
    """Return κ, or raise MissingError if the bounds that need it do not apply."""
    if point.n < 1:
        raise MissingError("The calculation needs n ≥ 1.")
    if point.learner.largest_variance is None:
        raise MissingError(
            "The calculation needs a prior variance K(x, x) that is bounded over the training inputs, and no bound on "
            "it was found."
        )
    return point.learner.largest_variance


def mse_upper_local(point: CurvePoint) -> Estimate:
    """Return the lesser of the two bounds that follow from the observations near each input."""
    bounds = [local.in_two_stages(point)]
    with suppress(MissingError):
        bounds.append(local.at_points(point))
    return _least(bounds)


# The bound by the ratio of the densities


class _RatioSplits(NamedTuple):
    """_RatioSplits are ways to split the test inputs into a part with g ≤ c·f and a rest.

    For each of the `log_ratios`, which is a log c, `rests` bounds the prior error on the rest. `kind` is that of both.
    """

    log_ratios: np.ndarray
    rests: np.ndarray
    kind: ErrorKind


@lru_cache(maxsize=8)
def _ratio_splits(test: ProblemUnderTest) -> _RatioSplits | None:
    """Return the splits that have a finite c, or None if there are none. They depend on neither n nor the noise."""
    table = ratio_table(test.inputs, test.training.inputs)
    if table is None or not np.isfinite(table.log_ratios).any():
        return None
    is_finite = np.isfinite(table.log_ratios)
    prior = PriorError(test)
    rests = [prior.on_a_set(mass) for mass in table.masses_beyond[is_finite]]
    is_proved = table.is_proved and all(rest.error_kind == "bound" for rest in rests)
    upper_ends = np.array([float(_upper_end(rest)) for rest in rests])
    return _RatioSplits(table.log_ratios[is_finite], upper_ends, "bound" if is_proved else "estimate")


def _under_training_density(point: CurvePoint) -> Estimate:
    """Return an upper bound on the error under f. Noise only adds to the error, so without any, a little is put in."""
    n = min(point.n, _MOST_SAMPLES_FOR_RATIO)
    if point.s:
        return point.learner.mse_upper(n)
    trace = point.learner.trace.value
    highest_power = int(mp.ceil(mp.log10(trace)))
    noises = [mp.mpf(10) ** (highest_power - decades) for decades in _DECADES_OF_NOISE]
    return _least([point.curve.learner(noise).mse_upper(n) for noise in noises])


def by_ratio(point: CurvePoint) -> Estimate:
    """Return the least, over the splits, of c times the upper bound under f plus the prior error on the rest."""
    splits = _ratio_splits(prior_error_at(point).test)
    if splits is None:
        raise MissingError("No bound was found on the ratio of the test density to the training density.")
    under_training = _under_training_density(point)
    log_error = float(mp.log(max(_upper_end(under_training), 0)))
    with np.errstate(divide="ignore"):
        best = np.argmin(np.logaddexp(splits.log_ratios + log_error, np.log(splits.rests)))
    return under_training * mp.exp(splits.log_ratios[best]) + Estimate(mp.mpf(splits.rests[best]), 0, splits.kind)
