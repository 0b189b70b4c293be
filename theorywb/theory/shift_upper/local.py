"""The upper bounds under test inputs that use the observations near each input.

`curves.local_variance` bounds the mean posterior variance at every input of the training support. At a test point
inside the support, that is already a bound on the error.

It also sharpens the bound T(n/(s + κ)) of `bounds`, in two stages. The first m observations give a first prediction.
The weighted mean of the other n − m then only has to correct it, and what it averages has at most the variance
κ_m = sup E v_m(y), where v_m is the posterior variance after the first stage. So, at any test inputs,

    error ≤ T((n − m)/(s + κ_m)).

If the training density is bounded below, κ_m tends to 0, and this bound meets `mse_lower`, which is T(n/s).

If K(y, y) has no bound, the second stage ignores the training inputs of the last classes. Let τ be the integral of
K(y, y) f over those. That multiplies the bound T(z) by at most (1 + zτ)².
"""

from __future__ import annotations

import mpmath as mp
import numpy as np

from theorywb.base.errors import MissingError
from theorywb.base.estimate import Estimate
from theorywb.theory.curves.curve import CurvePoint
from theorywb.theory.curves.local import depths_up_to, edges_of_phases, error_kind_of, rounded_up
from theorywb.theory.curves.local_variance import InputClassifier
from theorywb.theory.curves.under_test import errors_at
from theorywb.theory.shift_upper.prior import prior_error_at

# The windows are worked out for a noise variance of at least this share of the trace. Noise only adds to the error, so
# they then serve for no noise too. It is well within the range that `local_variance` accepts.
_LEAST_NOISE = mp.mpf("1e-80")

# The largest zτ that is allowed. It is tuned: a larger one loses more by its factor, and a smaller keeps a larger κ_m.
_IGNORED_SHARE = 1 / 16

_MOST_SAMPLES = mp.mpf(2) ** 990  # any further samples are ignored, so that their number is a double
_KEPT_BITS = 16  # z is rounded down to so many bits, so that it does not depend on the last digits of doubles


def _classifier_at(point: CurvePoint) -> InputClassifier:
    """Return the classes of the training inputs. They are shared with the bounds under the training density."""
    if point.n < 1:
        raise MissingError("The calculation needs n ≥ 1.")
    training = prior_error_at(point).test.training
    return point.curve.learner(max(point.s, _LEAST_NOISE * training.trace.value)).local.classifier


def at_points(point: CurvePoint) -> Estimate:
    """Return the mean, over finitely many test points, of the bound that the nearby observations give at each.

    A point outside the training support counts with the prior variance.
    """
    prior = prior_error_at(point)
    rule = prior.test.inputs.exact_rule
    if rule is None:
        raise MissingError("The calculation needs finitely many test inputs.")
    rows, weights = rule
    classifier = _classifier_at(point)

    bounds = []
    for depth in depths_up_to(point.n):
        classes = classifier.classes(depth)
        *inside, outside = np.bincount(classes.indices_at(rows), weights, minlength=len(classes.masses) + 1)
        mean_variance = classifier.s * rounded_up(classes.after(point.n).mean_variances @ np.array(inside))
        bounds.append(Estimate(mean_variance, 0, error_kind_of(classes)) + prior.on_a_set(outside))
    return min(bounds, key=lambda bound: bound.value)


def in_two_stages(point: CurvePoint) -> Estimate:
    """Return T(z) at the largest z that any size m of the first stage allows, with the factor for ignored inputs.

    The sizes come from a fixed list, so a larger n has all the choices of a smaller one.
    """
    classifier = _classifier_at(point)
    n = mp.floor(min(point.n, _MOST_SAMPLES))
    depths = depths_up_to(n)
    ignores_inputs = classifier.classes(depths[0]).unbounded_trace > 0
    if not ignores_inputs:
        depths = depths[:1]  # κ_m is then that of the last class, which a greater depth does not improve

    noise = float(point.s / classifier.s)
    noise_by_depth = {depth: _least_effective_noise(classifier, depth, n, noise, ignores_inputs) for depth in depths}
    depth = min(depths, key=noise_by_depth.__getitem__)
    z = _rounded_down(n / (classifier.s * noise_by_depth[depth]))

    variance = errors_at(point).variance(z) + Estimate(0, 0, error_kind_of(classifier.classes(depth)))
    return variance * mp.mpf(1 + _IGNORED_SHARE) ** 2 if ignores_inputs else variance


def _least_effective_noise(
    classifier: InputClassifier, depth: int, n: mp.mpf, noise: float, ignores_inputs: bool
) -> float:
    """Return the least n/z over the sizes of the first stage, and over the last class that the second stage uses.

    Both the result and the `noise` variance are in the classifier's unit. Unless it `ignores_inputs`, it uses them all.
    """
    classes = classifier.classes(depth)
    by_class = np.full(len(classes.masses), np.inf)
    for m in edges_of_phases(n)[:-1]:
        second_share = float((n - m) / n)
        by_class = np.minimum(by_class, (noise + classifier.mean_variances(depth, int(m))) / second_share)
    if not ignores_inputs:
        return float(by_class[-1])
    with np.errstate(over="ignore"):
        needed_for_ignored = float(n) * classes.traces_beyond / _IGNORED_SHARE
    return float(np.maximum(by_class, needed_for_ignored).min(initial=np.inf))


def _rounded_down(z: mp.mpf) -> mp.mpf:
    """Round a number down to `_KEPT_BITS` bits."""
    mantissa, exponent = mp.frexp(z)
    return mp.ldexp(mp.floor(mantissa * 2**_KEPT_BITS), exponent - _KEPT_BITS)
