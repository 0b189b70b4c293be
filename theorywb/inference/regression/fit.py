"""Gaussian-process regression, with the hyperparameters fitted or integrated out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.base.errors import Doubt, InputError, NoAnswerError, notify, read_seed
from theorywb.base.isolation import isolated
from theorywb.data.arrays import unmasked
from theorywb.formulas import formula
from theorywb.inference.core import observations, validity
from theorywb.inference.core import search_space as scales
from theorywb.inference.core.gram import Gram
from theorywb.inference.core.input_kinds import check_given_locations
from theorywb.inference.core.location_transforms import Place, anchored
from theorywb.inference.core.parametric_kernel import Family, assigned
from theorywb.inference.core.scikit_models import kernel_and_noise
from theorywb.inference.core.trust_region import Evidence, Peak, climb
from theorywb.inference.regression.duplicates import without_copies
from theorywb.inference.regression.fitted import Fit
from theorywb.inference.regression.gaussian import NOISE, GaussianEvidence
from theorywb.inference.regression.student import StudentEvidence, tamed

if TYPE_CHECKING:
    from theorywb.inference.core.priors import Priors

_LEAST_NOISE = 1e-12  # of the response's variance
_JITTER = 1e-10  # likewise: what a search adds to a fixed noise variance that is smaller
_ROWS_EACH, _INPUTS_EACH = 5, 3  # for a fitted parameter, below which its uncertainty matters to the sds


@isolated
def fit(
    X: Any,
    y: Any,
    kernel: Any = "se",
    *,
    mean: str = "sample",
    noise_variance: Any = None,
    likelihood: str = "gaussian",
    degrees_of_freedom: Any = None,
    bayes: bool = False,
    prior: Mapping[str, str] | None = None,
    start: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    variables: Any = None,
) -> Fit:
    """Fit y = m + f(x) + ε, where f is a Gaussian process with this kernel and ε is normal with the variance σ².

    The kernel's parameters that `set` does not fix, and σ² unless it is given, maximise
    log p(y) = −½ (y−m)ᵀ(K + σ²I)⁻¹(y−m) − ½ log det(K + σ²I) − (n/2) log 2π (Rasmussen and Williams, eq. 2.30),
    where m is the `"sample"` mean or `"zero"`. The search is global; `start` adds a place to look. With `bayes`,
    predictions are averaged over the parameters' posterior, under priors that `prior` replaces by name.
    `noise_variance` is a number, or a known variance for each row. Unless it is positive, a record that was entered
    twice counts once; replicates that happen to tie all count.

    Parameters are positive, except that a location, such as the c of x − c, may lie anywhere. A kernel object of
    scikit-learn is held at its present values, and a WhiteKernel that is added to it is the default noise variance.

    With `likelihood="student"`, ε/σ is Student-t with `degrees_of_freedom` (4 by default), which discounts outliers.
    The likelihood is then a variational lower bound, and `noise_variance` is σ², the square of the scale.

    >>> x = np.linspace(0, 6, 30)
    >>> model = fit(x, np.sin(x) + 0.01 * np.cos(99 * x**2))
    >>> sorted(model.parameters), model.predict([1.5]).mean.round(1)
    (['length', 'variance'], array([1.]))
    """
    kernel, noise_variance = kernel_and_noise(kernel, noise_variance)
    X, y, noise_variance = unmasked(X, y, noise_variance)
    points, columns = observations.training_inputs(X)
    targets, noise = observations.responses(y, len(points)), observations.noise_variances(noise_variance, len(points))
    if prior and not bayes:
        raise InputError("Priors are for a Bayesian fit: add --bayes, or bayes=True.")
    seed, nu = read_seed(seed), _degrees_of_freedom(likelihood, degrees_of_freedom, noise, bayes)
    family = Family.read(kernel, points.shape[1], set, variables)
    check_given_locations(family, start, set, columns.kinds, points)
    if not np.any(noise):
        rows = without_copies(points, targets, "To count them all, give the noise variance.")
        points, targets = points[rows], targets[rows]
    model = fit_rows(
        family, points, columns, targets, noise, mean=mean, nu=nu, bayes=bayes, prior=prior, start=start, seed=seed
    )
    return replace(model, response=observations.name_of(y, "y"))


def fit_rows(
    family: Family,
    points: np.ndarray,
    columns: observations.Columns,
    targets: np.ndarray,
    noise: float | np.ndarray | None,
    *,
    mean: str,
    start: Mapping[str, Any] | None,
    seed: int,
    nu: float | None = None,
    bayes: bool = False,
    prior: Mapping[str, str] | None = None,
) -> Fit:
    """The work of `fit`, on data that have been checked and of which every row counts."""
    if mean not in ("sample", "zero"):
        raise InputError(f"The mean is sample or zero, not {mean!r}.")
    typical = targets if nu is None else tamed(targets, nu)
    offset = float(typical.mean()) if mean == "sample" else 0.0
    searched_family, places = anchored(family, points)
    given = Gram(searched_family, points), targets - offset, noise
    evidence = GaussianEvidence(*given) if nu is None else StudentEvidence(*given, degrees_of_freedom=nu)

    region, spread = _region(evidence, family, places, typical, offset)
    region = validity.with_valid_centres(evidence.gram, region)
    priors = _priors(region, prior) if bayes else None  # read now, so that a mistake does not wait for the search
    if nu and region.names and len(points) > 1000:
        notify(f"Student-t noise factorises the matrix of {len(points):,} rows many times a step, which takes a while.")
    validity.remark_on_inputs(evidence.gram, region, columns.names, "response")
    start = assigned(start, region.names, "A start", signed=family.signed_names)
    evidence, searched, peaks = _maxima(evidence, region, spread, start, seed)
    values = region.as_written(region.values(peaks[0].u))
    if places:
        evidence = replace(evidence, gram=Gram(family, points))
    if isinstance(evidence, StudentEvidence):
        evidence = evidence.held(values)
    _remark_on_rounding(evidence, values)
    validity.remark(searched, region, peaks[0])
    result = Fit(columns, "y", evidence(values), None, None, evidence, values, mean, offset, targets)
    if priors is None:
        _remark_on_few_rows(points, region, is_gaussian=nu is None)
        return result

    from theorywb.inference.core.hyperposterior import Posterior, mixture_of_modes
    from theorywb.inference.core.mcmc import sample

    if len(points) > 500:
        notify(f"MCMC factorises the matrix of {len(points):,} rows many thousands of times, which will take a while.")
    posterior, rng = Posterior(searched, priors, region.maxima), np.random.default_rng(seed)
    draws, diagnostics = sample(posterior, mixture_of_modes(posterior, region, peaks, rng), rng)
    return replace(result, priors=priors.texts, diagnostics=diagnostics, _draws=region.as_written(draws))


def _priors(region: scales.Region, given: Mapping[str, str] | None) -> Priors:
    from theorywb.inference.core.priors import Priors

    if not region.names:
        raise InputError("The kernel and the noise are fixed, so a Bayesian fit has no parameter to integrate out.")
    centres = region.centres * [0.1 if name == NOISE else 1 for name in region.names]
    return Priors.read(dict(zip(region.names, centres.tolist(), strict=True)), given, region.places)


def _degrees_of_freedom(likelihood: str, given: Any, noise: Any, bayes: bool) -> float | None:
    """ν, or None for Gaussian noise."""
    if likelihood not in ("gaussian", "student"):
        raise InputError(f"The likelihood is gaussian or student, not {likelihood!r}.")
    if likelihood == "gaussian":
        if given is not None:
            raise InputError(
                'Degrees of freedom are for Student-t noise: add --likelihood student, or likelihood="student".'
            )
        return None
    if bayes:
        raise InputError(
            "A Bayesian fit needs Gaussian noise: with Student-t noise only a bound on the likelihood is known, "
            "and sampling that would not give the posterior. Leave out --bayes or --likelihood student."
        )
    if noise is not None and not np.all(noise):
        raise InputError("Student-t noise needs a positive noise variance. To interpolate, use Gaussian noise.")
    nu = 4.0 if given is None else float(formula.constant(given, "The number of degrees of freedom"))
    if not 1 <= nu < np.inf:
        raise InputError(f"The degrees of freedom must be finite and at least 1, not {given}.")
    return nu


def _region(
    evidence: GaussianEvidence, family: Family, places: Mapping[int, Place], targets: np.ndarray, offset: float
) -> tuple[scales.Region, float]:
    """Where the parameters may lie, and the variance of the response (or a stand-in, if it is constant)."""
    varies = np.ptp(targets) > 0
    if varies and np.ptp(targets) < 1e-100:
        raise InputError("The response varies by less than 1e-100. Change its units.")
    spread = float(targets.var()) if varies else float(targets[0] ** 2) or 1.0
    power = max(float(np.mean((targets - offset) ** 2)), spread)
    region = scales.region(family, places, evidence.gram.points, power, targets - offset)
    if evidence.noise is None:
        region = region.with_noise(NOISE, spread, (1e-4, 1), (_LEAST_NOISE, 1e3 * power / spread))
    if region.names and len(targets) == 1:
        raise InputError(f"1 sample cannot determine {', '.join(region.names)}. Give more rows, or fix their values.")
    if region.names and not varies:
        notify("The response is constant, so the data say nothing of the kernel or the noise.")
    return region, spread


def _maxima(
    evidence: GaussianEvidence, region: scales.Region, spread: float, start: Mapping[str, float], seed: int
) -> tuple[GaussianEvidence, Evidence, list[Peak]]:
    """The evidence with the jitter that it needs, the same as it was searched, and its maxima."""
    gram, theta = evidence.gram, region.centres[: len(evidence.gram.family.names)]
    # Jitter is constant during a search: were it to grow with the kernel, the search could use it as noise.
    tiny = bool(region.names) and evidence.noise is not None and np.min(evidence.noise) < _JITTER * spread
    size = abs(gram.diagonal(theta)).max() or spread
    for jitter in (_JITTER * spread * tiny, *(size * 10.0**power for power in (-12, -10, -8))):
        padded = replace(evidence, jitter=jitter)
        searched, peaks = validity.valid_maxima(padded, region, start, seed)
        if peaks:
            break
    else:
        if not gram.is_semidefinite(theta):
            raise validity.indefinite(gram)
        raise NoAnswerError("The covariance matrix is singular in double precision. Give a larger noise variance.")
    if not len(theta) and padded.has_negative_variance(region.values(peaks[0].u)):
        raise validity.indefinite(gram)
    if tiny and searched is padded and evidence.rounding(region.values(peaks[0].u)) < 1e-3:
        peak = climb(evidence, region, peaks[0].u, steps=500, tolerance=1e-10)
        if evidence.rounding(region.values(peak.u)) < 1e-3:
            return evidence, evidence, [peak, *peaks[1:]]
    return padded, searched, peaks


def _remark_on_rounding(evidence: GaussianEvidence, values: np.ndarray) -> None:
    if evidence.jitter:
        notify(
            f"The covariance matrix is singular in double precision, so a jitter of {evidence.jitter:.3g} was added "
            "to its diagonal. The likelihood and the predictions depend on it."
        )
    if (error := evidence.rounding(values)) > 0.01:
        notify(f"The covariance matrix is nearly singular: rounding may move the log-likelihood by {error:.1g}.")


def _remark_on_few_rows(points: np.ndarray, region: scales.Region, is_gaussian: bool) -> None:
    """Sds that take p fitted parameters as known are too small by a share of the order of p/n."""
    distinct, shapes = len(np.unique(points, axis=0)), int((~region.is_amplitude).sum())
    too_few_inputs = shapes and distinct < _INPUTS_EACH * (shapes + 1)
    if region.names and (len(points) < _ROWS_EACH * (len(region.names) + 1) or too_few_inputs):
        rows = f"{len(points)} rows" + f" at {distinct} distinct inputs" * (distinct < len(points))
        advice = "--bayes, or bayes=True, allows for that" + ", with Gaussian noise" * (not is_gaussian)
        notify(
            f"{rows} leave the fitted parameters uncertain. The sds take them as known, so they are too small; "
            f"{advice}.",
            Doubt,
        )
