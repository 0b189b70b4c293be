"""The quantities that a simulation measures, each defined by one record in `QUANTITIES`.

Only the inputs X of a data set are random here, because the formulas integrate out the noise and a function from the
prior. Let s be the noise variance, G = (K_X + sI)⁻¹ and θ the true function. At a test input x, with a = G k(x),

    v = K(x, x) − k(x)ᵀa    is the posterior variance,
    b = θ(x) − aᵀθ(X)       is the bias of the posterior mean, and
    N = s aᵀa               is the variance that the noise gives that mean.

A quantity whose name starts with `truth_` is for one fixed θ. The others are averages over θ from the prior, under
which the mean of b² + N is v.

To add a quantity, write its formula as a function here, add a record to `_RECORDS`, and list it in
docs/reference/quantities.md and in the docstring of `simulate`. Nothing else needs a change, unless the formula needs
more of the posterior than the engines' `PosteriorSummary` holds. The theory has its own records, since a simulation
must not import it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from theorywb.model.aliases import NamesLike
from theorywb.model.setting import NEEDS_MATCH, NEEDS_NOISE
from theorywb.model.shift import ABOUT_TRAINING_INPUTS
from theorywb.output import labels
from theorywb.output.curves import read_names
from theorywb.output.labels import QuantityLabel, Topic
from theorywb.simulation.engines.base import PosteriorSummary


class LocalPosterior(NamedTuple):
    """A LocalPosterior has v, b² and N at test inputs, and s. Without a true function, b² and N mean nothing.

    If the learner's ridge ρ is not the noise variance, `s` is that ridge, and `N_of_ridge` is ρ aᵀa, which is what N
    would be if the noise had the variance ρ.
    """

    v: np.ndarray
    b2: np.ndarray | float
    N: np.ndarray | float
    s: float
    N_of_ridge: np.ndarray | float = 0.0


@dataclass(frozen=True, kw_only=True)
class SimulatedQuantity:
    """A SimulatedQuantity is all that a simulation knows about one named function of the number of samples n.

    Attributes
    ----------
    name
        What users type. It starts with `truth_` if, and only if, the quantity needs a true function.
        If `truth_` + name is a quantity too, that is its *twin*.
    topic, words
        What it measures, and how a table or a legend calls this measurement of that.
    needs_truth, needs_matched_ridge, needs_noise
        Whether it has a meaning only with a true function; only if the ridge equals the noise variance, so that the
        learner is the Bayesian one; and only if that variance is above 0.
    needs_noise_part
        Whether it needs N although it has no true function.

    Exactly one of the next three fields measures it on a data set.

    at_test_input
        The function that is averaged over the test input. This is the usual kind.
    cumulative
        A function of the whole posterior, for a risk that sums the losses of all the inputs and needs no test inputs.
    from_fredholm
        A function of the Fredholm determinant log det(I + C/s) of the posterior covariance C.

    The search for rare data sets (`rare.effects`) follows any formula of the first kind. It treats one of the second
    kind as the cumulative log loss, and one of the third as `gibbs_printed`.

    predicts_nth_sample
        It is about predicting the n-th sample, so the learner has seen only n − 1.
    vanishes_without_noise
        It is then exactly 0, and is reported without any allowance for rounding or rare data sets.
    is_usual
        It is given if the user names no quantities.
    in_sigmoid_model
        The module `logistic` measures it too.
    """

    name: str
    topic: Topic
    words: str = "simulated"
    needs_truth: bool = False
    needs_matched_ridge: bool = True
    needs_noise: bool = True
    needs_noise_part: bool = False

    at_test_input: Callable[[LocalPosterior], np.ndarray] | None = None
    cumulative: Callable[[PosteriorSummary], np.ndarray] | None = None
    from_fredholm: Callable[[np.ndarray], np.ndarray] | None = None

    predicts_nth_sample: bool = False
    vanishes_without_noise: bool = False
    is_usual: bool = True
    in_sigmoid_model: bool = False

    def __post_init__(self) -> None:
        measurements = [way for way in (self.at_test_input, self.cumulative, self.from_fredholm) if way is not None]
        if len(measurements) != 1:
            raise TypeError(f"{self.name} needs exactly one of at_test_input, cumulative and from_fredholm.")
        if self.name.startswith("truth_") != self.needs_truth:
            raise TypeError(f"{self.name} must start with truth_ if, and only if, it needs a true function.")

    @property
    def is_cumulative(self) -> bool:
        return self.cumulative is not None

    @property
    def needs_fredholm(self) -> bool:
        return self.from_fredholm is not None

    def inputs_seen(self, n: int) -> int:
        """Return the number of inputs after which the posterior gives this quantity at n."""
        return n - 1 if self.predicts_nth_sample else n

    def why_not(self, noise: float, ridge: float, has_test_inputs: bool = False) -> str | None:
        """Say why the quantity has no meaning for this noise variance and ridge, or return None if it has one.

        `has_test_inputs` says that the test inputs are distributed differently from the training inputs.
        """
        if has_test_inputs and self.is_cumulative:
            return ABOUT_TRAINING_INPUTS
        if self.needs_matched_ridge and noise != ridge:
            return NEEDS_MATCH
        if self.needs_noise and not noise:
            return NEEDS_NOISE
        return None

    def ceiling(self, trace: float, s: float, noise_part: float = 0.0) -> float:
        """Return about the most that a data set can leave: the value before any input, with E K(x, x) for v and b².

        N is taken as `noise_part`. A cumulative risk has no such limit. It gets 0, so that its tail is not
        extrapolated.
        """
        if self.at_test_input is not None:
            return float(self.at_test_input(LocalPosterior(v=np.array(trace), b2=trace, N=noise_part, s=s)))
        if self.from_fredholm is not None:
            return float(self.from_fredholm(np.array(np.inf)))
        return 0.0


# The formulas, averaged over functions from the prior.


def _loss(at: LocalPosterior) -> np.ndarray:
    """Return ½log(1 + v/s), by which the log loss of predicting a label exceeds that of knowing the function."""
    return np.log1p(at.v / at.s) / 2


def _risk(posterior: PosteriorSummary) -> np.ndarray:
    """Return ½log det(I + K_X/s), which is the sum of the losses of predicting each input from those before it."""
    return posterior.logdet / 2


def _mse(at: LocalPosterior) -> np.ndarray:
    """Return v, which is the squared error of the posterior mean."""
    return at.v


def _mse_with_any_ridge(at: LocalPosterior) -> np.ndarray:
    """Return the squared error of ridge regression: v counts on noise of the variance ρ, and N has the real noise."""
    return at.v - at.N_of_ridge + at.N


def _gibbs_squared(at: LocalPosterior) -> np.ndarray:
    """Return E Δ²/2s = v/s. Here Δ is the error of a draw from the posterior, which has the variance 2v."""
    return at.v / at.s


def _gibbs_hellinger(at: LocalPosterior) -> np.ndarray:
    """Return 1 − E exp(−Δ²/8s) = 1 − (1 + v/2s)^(−½), the squared Hellinger distance between the laws of a label."""
    return -np.expm1(-np.log1p(at.v / (2 * at.s)) / 2)


def _gibbs_printed(fredholm: np.ndarray) -> np.ndarray:
    """Return 1 − det(I + C/s)^(−½), which is Opper's eq. 15 as printed, with the average over x in the exponent."""
    return -np.expm1(-fredholm / 2)


# The same for one true function. The error Δ of a draw from the posterior then has the variance v + N about the bias.


def _truth_loss(at: LocalPosterior) -> np.ndarray:
    """Return ½log(1 + v/s) + (b² + N − v)/(2(s + v)), the divergence of the prediction from the true law of a label."""
    return np.log1p(at.v / at.s) / 2 + (at.b2 + at.N - at.v) / (2 * (at.s + at.v))


def _truth_risk(posterior: PosteriorSummary) -> np.ndarray:
    """Return ½[log det(I + K_X/s) + θᵀGθ − tr K_X G], which is that divergence for all the labels together."""
    assert posterior.truth is not None
    return (posterior.logdet + posterior.truth.fit - posterior.truth.degrees_of_freedom) / 2


def _truth_mse(at: LocalPosterior) -> np.ndarray:
    """Return b² + N, the squared error of the posterior mean."""
    return np.asarray(at.b2 + at.N)


def _truth_gibbs_squared(at: LocalPosterior) -> np.ndarray:
    """Return E Δ²/2s = (v + b² + N)/2s."""
    return (at.v + at.b2 + at.N) / (2 * at.s)


def _truth_gibbs_hellinger(at: LocalPosterior) -> np.ndarray:
    """Return 1 − E exp(−Δ²/8s) = 1 − (1 + (v + N)/4s)^(−½) exp(−b²/(8s + 2(v + N)))."""
    spread = at.v + at.N
    return -np.expm1(-np.log1p(spread / (4 * at.s)) / 2 - at.b2 / (8 * at.s + 2 * spread))


def _truth_bias(at: LocalPosterior) -> np.ndarray:
    """Return b², in the shape of v."""
    return at.b2 + 0 * at.v


def _truth_variance(at: LocalPosterior) -> np.ndarray:
    """Return N, in the shape of v."""
    return at.N + 0 * at.v


# The order of the records is that of the results, if the user names no quantities.
_RECORDS = (
    SimulatedQuantity(name="loss", topic=labels.LOSS, at_test_input=_loss, predicts_nth_sample=True),
    SimulatedQuantity(name="risk", topic=labels.RISK, cumulative=_risk, in_sigmoid_model=True),
    SimulatedQuantity(name="mse", topic=labels.MSE, at_test_input=_mse, needs_noise=False),
    SimulatedQuantity(name="gibbs_squared", topic=labels.GIBBS_SQUARED, at_test_input=_gibbs_squared),
    SimulatedQuantity(name="gibbs_hellinger", topic=labels.GIBBS_HELLINGER, at_test_input=_gibbs_hellinger),
    SimulatedQuantity(
        name="gibbs_printed",
        topic=labels.GIBBS_HELLINGER,
        words="simulated as Opper prints it",
        from_fredholm=_gibbs_printed,
        is_usual=False,
    ),
    SimulatedQuantity(
        name="truth_loss",
        topic=labels.TRUTH_LOSS,
        needs_truth=True,
        at_test_input=_truth_loss,
        predicts_nth_sample=True,
    ),
    SimulatedQuantity(
        name="truth_risk",
        topic=labels.TRUTH_RISK,
        needs_truth=True,
        cumulative=_truth_risk,
        in_sigmoid_model=True,
    ),
    SimulatedQuantity(
        name="truth_mse",
        topic=labels.TRUTH_MSE,
        needs_truth=True,
        needs_matched_ridge=False,
        needs_noise=False,
        at_test_input=_truth_mse,
    ),
    SimulatedQuantity(
        name="truth_gibbs_squared",
        topic=labels.TRUTH_GIBBS_SQUARED,
        needs_truth=True,
        at_test_input=_truth_gibbs_squared,
    ),
    SimulatedQuantity(
        name="truth_gibbs_hellinger",
        topic=labels.TRUTH_GIBBS_HELLINGER,
        needs_truth=True,
        at_test_input=_truth_gibbs_hellinger,
    ),
    SimulatedQuantity(
        name="truth_bias",
        topic=labels.TRUTH_BIAS,
        needs_truth=True,
        needs_matched_ridge=False,
        needs_noise=False,
        at_test_input=_truth_bias,
    ),
    SimulatedQuantity(
        name="truth_variance",
        topic=labels.TRUTH_VARIANCE,
        needs_truth=True,
        needs_matched_ridge=False,
        needs_noise=False,
        at_test_input=_truth_variance,
        vanishes_without_noise=True,
    ),
)
QUANTITIES = {quantity.name: quantity for quantity in _RECORDS}

# The error of a learner whose ridge is not the noise variance, averaged over the prior. The theory has no bounds for a
# simulation of it to check, so only `curve` measures it.
MSE_WITH_ANY_RIDGE = SimulatedQuantity(
    name="mse",
    topic=labels.MSE,
    needs_matched_ridge=False,
    needs_noise=False,
    needs_noise_part=True,
    at_test_input=_mse_with_any_ridge,
)


def read_quantities(given: NamesLike, has_truth: bool) -> list[SimulatedQuantity]:
    """Return the quantities that a user named. A true function adds the twin of each, unless the user named some."""
    names = read_names(given, QUANTITIES, has_truth)
    if has_truth and not any(QUANTITIES[name].needs_truth for name in names):
        names += [f"truth_{name}" for name in names if f"truth_{name}" in QUANTITIES]
    return [QUANTITIES[name] for name in dict.fromkeys(names)]


def usual_quantities(has_truth: bool, has_labels: bool, is_logistic: bool) -> list[SimulatedQuantity]:
    """Return the quantities to give if the user names none.

    Labelled rows get only those that have a meaning for any learner, since their prior and noise are not known.
    """
    usual = [quantity for quantity in QUANTITIES.values() if quantity.is_usual]
    if not has_truth:
        usual = [quantity for quantity in usual if not quantity.needs_truth]
    if is_logistic:
        return [quantity for quantity in usual if quantity.in_sigmoid_model]
    if has_labels:
        return [quantity for quantity in usual if not quantity.needs_matched_ridge]
    return usual


def labels_of(quantities: Sequence[SimulatedQuantity]) -> dict[str, QuantityLabel]:
    """Return the label of each quantity by its name, as a `Curves` needs it for its tables and figures."""
    return {quantity.name: QuantityLabel(quantity.topic, quantity.words) for quantity in quantities}
