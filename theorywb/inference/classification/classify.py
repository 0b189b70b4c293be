"""Gaussian-process classification, with the hyperparameters fitted or integrated out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import Doubt, InputError, NoAnswerError, notify, read_seed
from theorywb.base.isolation import isolated
from theorywb.data.arrays import unmasked
from theorywb.inference.classification import labels
from theorywb.inference.classification.classifier import Classifier
from theorywb.inference.classification.laplace import MOST_VARIANCE, ClassEvidence
from theorywb.inference.core import observations, validity
from theorywb.inference.core import search_space as scales
from theorywb.inference.core.gram import Gram
from theorywb.inference.core.input_kinds import check_given_locations
from theorywb.inference.core.location_transforms import Place, anchored
from theorywb.inference.core.parametric_kernel import Family, assigned
from theorywb.inference.core.scikit_models import latent_kernel

MAX_ROWS = 5000  # for two classes; with C of them, this over √C
_MOST_SAMPLED = 1000
_TYPICAL_VARIANCE = 9.0  # of a latent function
_STEP_LIKE = 1e4  # a variance at which separable classes are already divided by a step, and more only slows the chains


@isolated
def classify(
    X: Any,
    y: Any,
    kernel: Any = "se",
    *,
    bayes: bool = False,
    prior: Mapping[str, str] | None = None,
    start: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    variables: Any = None,
) -> Classifier:
    """Learn the probabilities of the labels y, which are text or numbers, from Gaussian processes with this kernel.

    With two classes, the second has the probability 1/(1 + exp(−f(x))). With more, class c has
    exp f_c(x) / Σ exp f_d(x), where the f_c are independent, have mean zero and share the kernel. The parameters that
    `set` does not fix maximise the Laplace approximation of log p(y) (Rasmussen and Williams, eqs. 3.32 and 3.44);
    `start` adds a place to look. The probabilities are those of the exact posterior at these parameters, by Hamiltonian
    Monte Carlo. With `bayes` the parameters are integrated out too, under priors that `prior` replaces by name.

    >>> x = np.arange(12)
    >>> model = classify(x, list("aaaababbbbbb"), "se(3, variance=4)")
    >>> model.classes.tolist(), model.predict([1, 10]).labels.tolist()
    (['a', 'b'], ['a', 'b'])
    """
    X, y = unmasked(X, y)
    points, columns = observations.training_inputs(X)
    classes, codes = labels.encode(y, len(points))
    labels.check(classes, codes)
    check_size(len(points), len(classes), bayes)
    if prior and not bayes:
        raise InputError("Priors are for a Bayesian fit: add --bayes, or bayes=True.")
    seed = read_seed(seed)
    family = Family.read(latent_kernel(kernel), points.shape[1], set, variables)
    check_given_locations(family, start, set, columns.kinds, points)
    searched_family, places = anchored(family, points)
    evidence = ClassEvidence(Gram(searched_family, points), codes, len(classes))
    region = validity.with_valid_centres(evidence.gram, _region(evidence, family, places))
    if bayes:
        from theorywb.inference.core.priors import Priors

        priors = Priors.read(dict(zip(region.names, region.centres.tolist(), strict=True)), prior, places)
    validity.remark_on_inputs(evidence.gram, region, columns.names, "class")
    start = assigned(start, region.names, "A start", signed=family.signed_names)
    searched, peaks = validity.valid_maxima(evidence, region, start, seed)
    if not region.names and not evidence.gram.is_semidefinite(np.empty(0)):
        raise validity.indefinite(evidence.gram)
    if not peaks:
        raise NoAnswerError("The most probable latent values are lost in rounding. Give the kernel a smaller variance.")
    values = region.as_written(region.values(peaks[0].u))
    response = observations.name_of(y, "y")
    written = replace(evidence, gram=Gram(family, points)) if places else evidence
    result = Classifier(columns, response, peaks[0].height, None, None, written, values, classes, seed)
    if region.names and written.gram.diagonal(values).max() > MOST_VARIANCE / 10:
        notify("The latent variance ends at the limit of double precision. Subtract the inputs' mean from them.", Doubt)
    if not bayes:
        validity.remark(searched, region, peaks[0])
        return result

    from theorywb.inference.classification.latent_mcmc import sample
    from theorywb.inference.core.hyperposterior import Posterior, mixture_of_modes

    if len(points) > 200 and region.names:
        notify(f"MCMC factorises the matrix of {len(points):,} rows many thousands of times, which will take a while.")
    posterior, rng = Posterior(searched, priors, region.maxima), np.random.default_rng(seed)
    mixture = mixture_of_modes(posterior, region, peaks, rng) if region.names else None
    draws, diagnostics = sample(evidence, posterior, mixture, rng)
    draws = replace(draws, values=region.as_written(draws.values))
    return replace(result, priors=priors.texts, diagnostics=diagnostics, _draws=draws)


def check_size(rows: int, classes: int, bayes: bool) -> None:
    most = MAX_ROWS if classes == 2 else int(MAX_ROWS / np.sqrt(classes))
    if rows > (most := min(most, _MOST_SAMPLED) if bayes else most):
        how = " by MCMC" * bayes
        raise InputError(f"There are {rows:,} rows; the limit for {classes} classes{how} is {most:,}. Take a sample.")


def _region(evidence: ClassEvidence, family: Family, places: Mapping[int, Place]) -> scales.Region:
    """A term of finite rank, such as an intercept or a trend, may need any variance if the inputs are far from 0."""
    commonest = evidence.codes == np.bincount(evidence.codes).argmax()
    region = scales.region(family, places, evidence.gram.points, _TYPICAL_VARIANCE, commonest.astype(float))
    limits = region.limits.copy()
    for i in np.flatnonzero(region.is_amplitude):
        term = replace(family.kernel, expr=family.slopes[i].xreplace(dict.fromkeys(family.symbols, sp.S.One)))
        if not term.structure.has_finite_rank:
            limits[i, int(region.amplitude[i] > 0)] = region.amplitude[i] * np.log(_STEP_LIKE / _TYPICAL_VARIANCE)
    return replace(region, limits=limits)
