"""Gaussian-process classification, with the kernel's parameters fitted or integrated out.

A fit takes the same steps as a regression: it finds the plausible range of each parameter, and searches for the maximum
of the evidence. Here that is Laplace's approximation, from `laplace`. The latent values are not sampled until the first
prediction, unless the fit is Bayesian, in which case they are sampled at once together with the parameters.

The search works in the coordinates u = log(θ / centre), where the *centre* is the parameter's typical value. A
*location*, such as the c of x − c, may be negative, so the search sees a positive stand-in for it (see
`core.location_transforms`). The fitted model holds the kernel and its values *as written*, with the locations restored.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from theorywb.base.errors import Doubt, InputError, NoAnswerError, notify, read_seed
from theorywb.base.isolation import isolated
from theorywb.data.arrays import unmasked
from theorywb.inference.classification import labels
from theorywb.inference.classification.classifier import Classifier
from theorywb.inference.classification.laplace import MOST_VARIANCE, LaplaceEvidence
from theorywb.inference.core import identifiability, observations, validity
from theorywb.inference.core.evidence import LogEvidence
from theorywb.inference.core.gram import Gram
from theorywb.inference.core.input_kinds import check_given_locations
from theorywb.inference.core.location_transforms import LocationTransform, with_stand_ins
from theorywb.inference.core.parametric_kernel import GivenValues, ParametricKernel, read_parameter_values
from theorywb.inference.core.scikit_models import latent_kernel
from theorywb.inference.core.search_space import SearchSpace, kernel_search_space
from theorywb.inference.core.trust_region import LocalMaximum
from theorywb.model.aliases import KernelLike

if TYPE_CHECKING:
    from theorywb.inference.core.priors import Priors

# The numbers in this module are chosen, not derived.
MAX_ROWS = 5000  # for two classes; C > 2 classes hold a matrix for each, so their limit is this over √C
_MOST_ROWS_FOR_MCMC = 1000  # each of its many thousands of proposals costs n³
_SLOW_MCMC_ROWS = 200  # above which the user is warned of a wait
_TYPICAL_VARIANCE = 9.0  # of a latent function; one sd then takes a probability from 0.5 to 0.95
# At this variance separable classes are already divided by a step, and a larger one only slows the chains.
_STEP_LIKE_VARIANCE = 1e4


@isolated
def classify(
    X: ArrayLike,
    y: ArrayLike,
    kernel: KernelLike = "se",
    *,
    bayes: bool = False,
    prior: Mapping[str, str] | None = None,
    start: GivenValues | None = None,
    set: GivenValues | None = None,
    seed: int = 0,
    variables: str | Sequence[str] | None = None,
) -> Classifier:
    """Learn the probabilities of class labels from Gaussian processes with this kernel.

    With two classes, the second has the probability 1/(1 + exp(−f(x))). With more, class c has
    exp f_c(x) / Σ exp f_d(x), where the f_c are independent, have mean zero and share the kernel. The free parameters
    maximise the Laplace approximation of log p(y) (Rasmussen and Williams, eqs. 3.32 and 3.44). The probabilities are
    those of the exact posterior at these parameters, by Hamiltonian Monte Carlo.

    Parameters
    ----------
    X : array_like or DataFrame
        The inputs, of shape (n,) or (n, d). Dates and durations are measured in days.
    y : array_like
        The n labels, which are all text or all numbers.
    kernel : str, SymPy expression, callable or kernel of scikit-learn
        The covariance of each latent function, as for `fit`. A WhiteKernel is left out.
    bayes : bool
        Whether to integrate the parameters out too, by MCMC.
    prior : mapping, optional
        Priors that replace the defaults of a Bayesian fit, such as `{"length": "lognormal(3, 1)"}`.
    start : mapping, optional
        Values of parameters from which the search also climbs.
    set : mapping, optional
        Values of parameters that are fixed, and not fitted.
    seed : int
        The seed of the search and of the chains.
    variables : str or pair of str, optional
        The formula's names for its two inputs, such as "s,t", if they are not x and y.

    Returns
    -------
    Classifier
        The fitted model, which can predict, plot and save itself.

    Examples
    --------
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
    parametric = ParametricKernel.read(latent_kernel(kernel), points.shape[1], set, variables)
    check_given_locations(parametric, start, set, columns.kinds, points)

    searched_kernel, transforms = with_stand_ins(parametric, points)
    evidence = LaplaceEvidence(Gram(searched_kernel, points), codes, len(classes))
    space = validity.with_valid_centres(evidence.gram, _search_space(evidence, parametric, transforms))
    priors = _read_priors(space, prior) if bayes else None  # read now, so that a mistake does not wait for the search
    identifiability.notify_of_constant_inputs(evidence.gram, space, columns.names, "class")
    start_values = read_parameter_values(start, space.names, "A start", signed=parametric.signed_names)

    objective, maxima = _search(evidence, space, start_values, seed)
    values = space.as_written(space.values(maxima[0].u))
    evidence_as_written = replace(evidence, gram=Gram(parametric, points)) if transforms else evidence
    # The evidence is −inf beyond MOST_VARIANCE, so a search that ends within a factor of 10 was probably stopped there.
    if space.names and evidence_as_written.gram.diagonal(values).max() > MOST_VARIANCE / 10:
        notify("The latent variance ends at the limit of double precision. Subtract the inputs' mean from them.", Doubt)

    model = Classifier(
        _columns=columns,
        response=observations.response_name(y),
        log_likelihood=maxima[0].height,
        priors=None,
        diagnostics=None,
        _evidence=evidence_as_written,
        _values=values,
        classes=classes,
        _seed=seed,
    )
    if priors is not None:
        return _with_posterior_draws(model, evidence, objective, maxima, space, priors)
    identifiability.notify_of_limits(objective, space, maxima[0])
    return model


def check_size(rows: int, classes: int, bayes: bool) -> None:
    """Refuse more rows than a classifier with so many classes can fit, by MCMC if `bayes` is true."""
    most = MAX_ROWS if classes == 2 else int(MAX_ROWS / np.sqrt(classes))
    if bayes:
        most = min(most, _MOST_ROWS_FOR_MCMC)
    if rows > most:
        how = " by MCMC" if bayes else ""
        raise InputError(f"There are {rows:,} rows; the limit for {classes} classes{how} is {most:,}. Take a sample.")


def _search_space(
    evidence: LaplaceEvidence, kernel: ParametricKernel, transforms: Mapping[int, LocationTransform]
) -> SearchSpace:
    """Return the search space of the kernel's parameters, with a limit on the variance of each flexible term.

    If the classes are separable, the evidence may go on rising with the variance. A term of finite rank, such as an
    intercept or a trend, gets no such limit, since it may need any variance if the inputs are far from 0.

    An *amplitude* is a parameter that scales as some power of the variance: 1 for v in v·K, and ½ for a in a²·K. So in
    the coordinates u, its limit is that power times the logarithm of the greatest variance over the typical one.
    """
    is_commonest_class = evidence.codes == np.bincount(evidence.codes).argmax()
    signal = is_commonest_class.astype(float)  # its periodogram suggests periods
    space = kernel_search_space(kernel, transforms, evidence.gram.points, _TYPICAL_VARIANCE, signal)

    limits = space.limits.copy()
    for index in np.flatnonzero(space.is_amplitude):
        # The derivative by an amplitude is the term that it multiplies.
        term = kernel.derivatives[index].xreplace(dict.fromkeys(kernel.symbols, sp.S.One))
        if not kernel.with_formula(term).symbolic.structure.has_finite_rank:
            power = space.amplitude_step[index]
            end = 1 if power > 0 else 0  # a parameter that divides the term is limited from below
            limits[index, end] = power * np.log(_STEP_LIKE_VARIANCE / _TYPICAL_VARIANCE)
    return replace(space, limits=limits)


def _search(
    evidence: LaplaceEvidence, space: SearchSpace, start: Mapping[str, float], seed: int
) -> tuple[LogEvidence, list[LocalMaximum]]:
    """Return the evidence that was searched and its maxima, or refuse if there is none or the kernel is invalid."""
    objective, maxima = validity.valid_maxima(evidence, space, start, seed)
    # That tests a kernel without parameters only on a subset of the rows.
    if not space.names and not evidence.gram.is_semidefinite(np.empty(0)):
        raise validity.not_semidefinite(evidence.gram)
    if not maxima:
        raise NoAnswerError("The most probable latent values are lost in rounding. Give the kernel a smaller variance.")
    return objective, maxima


def _read_priors(space: SearchSpace, given: Mapping[str, str] | None) -> Priors:
    """Return the user's priors, with defaults about the typical values for the other parameters."""
    from theorywb.inference.core.priors import Priors  # SciPy's distributions are slow to import

    return Priors.read(dict(zip(space.names, space.centres.tolist(), strict=True)), given, space.transforms)


def _with_posterior_draws(
    model: Classifier,
    evidence: LaplaceEvidence,
    objective: LogEvidence,
    maxima: list[LocalMaximum],
    space: SearchSpace,
    priors: Priors,
) -> Classifier:
    """Return the model with draws from the joint posterior of its parameters and latent values.

    `evidence` has the kernel as searched, and `objective` and `maxima` are the results of the search on it.
    """
    from theorywb.inference.classification.latent_mcmc import sample_jointly
    from theorywb.inference.core.hyperposterior import Hyperposterior, mixture_of_modes

    if model.n > _SLOW_MCMC_ROWS and space.names:
        notify(f"MCMC factorises the matrix of {model.n:,} rows many thousands of times, which will take a while.")
    posterior = Hyperposterior(objective, priors, space.greatest_values)
    rng = np.random.default_rng(model._seed)
    mixture = mixture_of_modes(posterior, space, maxima, rng) if space.names else None
    draws, diagnostics = sample_jointly(evidence, posterior, mixture, rng)
    draws = replace(draws, values=space.as_written(draws.values))
    return replace(model, priors=priors.texts, diagnostics=diagnostics, _draws=draws)
