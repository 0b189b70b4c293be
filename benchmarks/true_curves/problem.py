"""A learning problem, and the errors that a learner makes on one data set of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from true_curves.inputs import Inputs, Rule
from true_curves.kernels import Kernel

Array = np.ndarray


@dataclass(frozen=True)
class Truth:
    """A true function, with the places on the line at which it has a kink or a jump."""

    text: str
    function: Callable[[Array], Array]
    breaks: tuple[float, ...] = ()


def _first_coordinate(dim: int) -> str:
    return "x" if dim == 1 else "x1"


def wave(frequency: float, dim: int) -> Truth:
    total = "x" if dim == 1 else f"x1 + x{dim}/2"
    share_of_last = 0 if dim == 1 else 0.5
    return Truth(f"sin({frequency}*({total}))", lambda x: np.sin(frequency * (x[:, 0] + share_of_last * x[:, -1])))


def kink(place: float, dim: int) -> Truth:
    return Truth(f"exp(-abs({_first_coordinate(dim)} - ({place})))", lambda x: np.exp(-abs(x[:, 0] - place)), (place,))


def jump(place: float, dim: int) -> Truth:
    return Truth(f"sign({_first_coordinate(dim)} - ({place}))", lambda x: np.sign(x[:, 0] - place), (place,))


class Ridge(NamedTuple):
    """The ridge factor·n^power."""

    factor: float
    power: float = 0

    @property
    def text(self) -> str:
        return f"{self.factor}*n^({self.power})" if self.power else str(self.factor)


@dataclass(frozen=True)
class Problem:
    kernel: Kernel
    inputs: Inputs
    noise_variance: float
    n: tuple[int, ...]
    ridge: Ridge | None = None
    truth: Truth | None = None
    teacher: Kernel | None = None

    def ridge_at(self, n: int) -> float:
        return self.ridge.factor * n**self.ridge.power if self.ridge else self.noise_variance

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.truth.breaks if self.truth else ()

    @property
    def has_target(self) -> bool:
        return bool(self.truth or self.teacher)

    @property
    def keywords(self) -> dict[str, object]:
        """The arguments that state this problem to theorywb."""
        parts = {"ridge": self.ridge, "truth": self.truth, "teacher": self.teacher}
        texts = {name: part.text for name, part in parts.items() if part}
        setting = {"n": list(self.n), "noise_variance": self.noise_variance}
        return {"kernel": self.kernel.text} | self.inputs.keywords | setting | texts


class DataSet(NamedTuple):
    points: Array
    counts: Array  # the number of observations at each point
    tests: Rule


class Errors(NamedTuple):
    """What one data set gives. The learner weighs the observations by a = (K + ρI)⁻¹k(x) at a test input x."""

    log_determinant: float  # log det(I + K/ρ)
    posterior_variance: float  # the mean over x of K(x, x) − aᵀk(x)
    gain: float  # the mean over x of aᵀa, by which the variance of the noise enters the error
    squared_bias: float  # the mean over x of (θ(x) − aᵀθ(X))², for the true function or a draw from the teacher


def quantities(problem: Problem, errors: Errors) -> dict[str, float]:
    """Return the quantities that the problem has, under theorywb's names."""
    noise = problem.noise_variance
    values = {}
    if problem.ridge is None:
        values["mse"] = errors.posterior_variance
    if noise > 0 and problem.ridge is None:
        values["risk"] = errors.log_determinant / 2
    if problem.has_target:
        values["truth_mse"] = errors.squared_bias + noise * errors.gain
        values["truth_bias"] = errors.squared_bias
    if problem.has_target and noise > 0:
        values["truth_variance"] = noise * errors.gain
    return values
