"""A sum of radial kernels as a sum of Gaussians, each of which is a product over the inputs.

Matérn and rational-quadratic kernels are mixtures of Gaussians over the scale (Schoenberg 1938). So a profile k(r) is
approximated by Σ_j w_j exp(−b_j r²), with the rates b_j on a geometric grid. The weights are fitted to the formula by
least squares, and what the fit misses becomes part of the error. Short distances between inputs are rare, so the fit
may be poor there at little cost to the operator.

A *metric* is the weights m_a of a distance r² = Σ m_a (x_a − y_a)², and a *profile* is a kernel as a function of r.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.algebra.switches import CHOICES
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import DISTANCE
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.stationary import Metric
from theorywb.model.kernels.structure import KernelStructure

# The steps between the logarithms of the rates. The finer is tried only if the fit with the first misses by more than
# the share _GOOD of the kernel's size, and a fit that misses by more than _WORST is not used. All are tuned.
_STEPS = (0.3, 0.15)
_GOOD = 1e-11
_WORST = 1e-7
_MOST_DIM = 4  # short distances are taken to be no rarer than in so many dimensions, which errs on the safe side
_LONGEST_GAUSSIAN = 12  # operations in a term that is tested for being a Gaussian already


def radial_parts(kernel: Kernel) -> dict[Metric, sp.Expr] | None:
    """Return, for each metric, the sum of the terms that depend on its distance alone, as a formula in DISTANCE.

    A constant term joins the first metric. Return None if any other term remains, or if the formula has a choice such
    as max, which no sum of Gaussians can follow.
    """
    if kernel.expr is None or kernel.expr.has(*CHOICES):
        return None
    parts: dict[Metric, sp.Expr] = {}
    constant, varying = kernel.expr.as_independent(*kernel.space.symbols & kernel.expr.free_symbols, as_Add=True)
    for term in sp.Add.make_args(varying):
        form = KernelStructure(term, kernel.space).radial_form
        if form is None or not all(weight.is_number for weight in form.metric):
            return None
        earlier_terms = parts.get(form.metric, 0) if parts else constant
        parts[form.metric] = earlier_terms + form.profile
    return parts


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """A GaussianMixture is K ≈ Σ_j weights_j exp(−Σ_a rates_ja (x_a − y_a)²), within `miss` in the operators' norm."""

    weights: np.ndarray
    rates: np.ndarray
    miss: float


@dataclass(frozen=True)
class _Distances:
    """_Distances describe how far apart two inputs are in one metric.

    The chance of a distance below r is taken to be (r/`typical`)^`dim`, and none is beyond `farthest`.
    """

    typical: float
    farthest: float
    dim: int


@dataclass(frozen=True)
class _ProfileFit:
    """A _ProfileFit is k(r) ≈ Σ_j weights_j exp(−rates_j r²).

    `miss` is its largest error and `size` the profile's largest value, both weighted by the chance of a shorter r.
    """

    weights: np.ndarray
    rates: np.ndarray
    miss: float
    size: float


def gaussian_mixture(parts: dict[Metric, sp.Expr], spreads: np.ndarray, widths: np.ndarray) -> GaussianMixture | None:
    """Fit the `radial_parts` of a kernel, or return None if one of them cannot be fitted.

    Two inputs differ along each axis by about `spreads`, and by at most `widths`.
    """
    weights = []
    rates = []
    miss = 0.0
    for exact_metric, profile in parts.items():
        metric = np.array(exact_metric, dtype=float)
        fit = _fitted(profile, _distances(metric, spreads, widths))
        if fit is None:
            return None
        weights.append(fit.weights)
        rates.append(np.outer(fit.rates, metric))
        miss += fit.miss
    return GaussianMixture(np.concatenate(weights), np.vstack(rates), miss)


def _distances(metric: np.ndarray, spreads: np.ndarray, widths: np.ndarray) -> _Distances:
    """Describe the distances in a metric. Inputs come close as in fewer dimensions if it all but ignores some axes."""
    typical = float(np.sqrt(spreads**2 @ metric))
    farthest = float(np.sqrt(widths**2 @ metric))
    axis_matters = spreads * np.sqrt(metric) > typical / 10 / np.sqrt(len(metric))
    return _Distances(typical, farthest, min(int(axis_matters.sum()), _MOST_DIM))


def _fitted(profile: sp.Expr, distances: _Distances) -> _ProfileFit | None:
    """Return Gaussians that sum to a profile, or None if they miss by too much. A Gaussian term is kept as it is."""
    exact_weights = []
    exact_rates = []
    other_terms = []
    for term in sp.Add.make_args(profile):
        rate = _gaussian_rate(term)
        if rate is None:
            other_terms.append(term)
        else:
            exact_weights.append(float(term.xreplace({DISTANCE: 0})))
            exact_rates.append(rate)
    rest = sp.Add(*other_terms)
    if rest == 0:
        return _ProfileFit(np.array(exact_weights), np.array(exact_rates), miss=0.0, size=0.0)

    for step in _STEPS:
        fit = _least_squares(rest, distances, step)
        if fit.miss < _GOOD * fit.size:
            break
    if not fit.miss < _WORST * fit.size:
        return None
    return _ProfileFit(np.append(fit.weights, exact_weights), np.append(fit.rates, exact_rates), fit.miss, fit.size)


def _gaussian_rate(term: sp.Expr) -> float | None:
    """Return b if a term is a multiple of exp(−br²), which makes a constant 0, and None for any other term."""
    if term.count_ops() >= _LONGEST_GAUSSIAN:
        return None
    rate = sp.expand(-term.diff(DISTANCE) / term / 2 / DISTANCE)
    return float(rate) if rate.is_number and rate >= 0 else None


def _least_squares(profile: sp.Expr, distances: _Distances, step: float) -> _ProfileFit:
    """Fit Gaussians whose rates are `step` apart in their logarithms. A distance counts by the chance of a shorter."""
    farthest = distances.farthest
    # Below this distance, a kink that the fit ignores changes the operator by about 1e-12 of itself.
    nearest = min(30 * _narrowest_length(profile, distances.typical), distances.typical)
    nearest *= 10 ** (-12 / (distances.dim + 1))
    # The rates run from a Gaussian that is nearly flat over all the inputs to one as narrow as that. The first is 0.
    rates = np.append(0, np.exp(np.arange(np.log(0.1 / farthest**2), -2 * np.log(nearest), step)))

    r = np.union1d(np.geomspace(nearest / 30, farthest, 12 * len(rates)), np.linspace(0, farthest, 2000))
    chances = np.minimum(r / distances.typical, 1) ** distances.dim
    values = floats(profile, {DISTANCE: r})
    size = abs(chances * values).max()
    if not np.isfinite(size):
        return _ProfileFit(rates, rates, miss=np.inf, size=0.0)

    # Only every other distance is fitted, so the rest test the fit. The Gaussians are nearly dependent, and a ridge at
    # the level of rounding keeps the weights from growing until they cancel.
    basis = np.exp(-np.outer(r**2, rates))
    ridge = 1e-14 * size / abs(values).max() * np.eye(len(rates))
    system = np.vstack([(chances[:, None] * basis)[::2], ridge])
    target = np.append((chances * values)[::2], 0 * rates)
    norms = np.linalg.norm(system, axis=0)
    weights = np.linalg.lstsq(system / norms, target, rcond=1e-16)[0] / norms
    largest_residual = float(abs(chances * (basis @ weights - values)).max())
    return _ProfileFit(weights, rates, miss=3 * largest_residual, size=float(size))


def _narrowest_length(profile: sp.Expr, typical: float) -> float:
    """Return the distance at which a profile first differs by 1% from its value at 0, and at most `typical`.

    So small a change finds the length of a narrow part even if that is faint.
    """
    scan = typical * np.geomspace(1e-12, 1, 200)
    values = floats(profile, {DISTANCE: np.append(0, scan)})
    has_changed = abs(values[1:] - values[0]) > 0.01 * abs(values[0])
    return scan[has_changed.argmax()] if has_changed.any() else scan[-1]
