"""What a simulation measures on one data set. The noise and the function are integrated out in these formulas.

At a test input, v is the posterior variance, b the bias of the posterior mean and N its variance under the noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from theorywb.model.setting import NEEDS_MATCH, NEEDS_NOISE
from theorywb.output.curves import read_names
from theorywb.simulation.engines.base import Posterior

# Each as a function of (v, s), to be averaged over the test input.
_PRIOR: dict[str, Callable[..., np.ndarray]] = {
    "loss": lambda v, s: np.log1p(v / s) / 2,
    "mse": lambda v, s: v,
    "gibbs_squared": lambda v, s: v / s,
    "gibbs_hellinger": lambda v, s: -np.expm1(-np.log1p(v / (2 * s)) / 2),
}
# Each as a function of (v, b², N, s).
_TRUTH: dict[str, Callable[..., np.ndarray]] = {
    "truth_loss": lambda v, b2, N, s: np.log1p(v / s) / 2 + (b2 + N - v) / (2 * (s + v)),
    "truth_mse": lambda v, b2, N, s: b2 + N,
    "truth_bias": lambda v, b2, N, s: b2 + 0 * v,
    "truth_variance": lambda v, b2, N, s: N + 0 * v,
    "truth_gibbs_squared": lambda v, b2, N, s: (v + b2 + N) / (2 * s),
    "truth_gibbs_hellinger": lambda v, b2, N, s: (
        -np.expm1(-np.log1p((v + N) / (4 * s)) / 2 - b2 / (8 * s + 2 * (v + N)))
    ),
}
_DEFAULT = ("loss", "risk", "mse", "gibbs_squared", "gibbs_hellinger")
OF_ANY_LEARNER = ("truth_mse", "truth_bias", "truth_variance")
NAMES = (*_DEFAULT, "gibbs_printed", *(f"truth_{name}" for name in _DEFAULT), *OF_ANY_LEARNER[1:])


def read_quantities(given: Any, truth: bool) -> tuple[str, ...]:
    """The names asked for. A true function adds the `truth_` twin of each, unless the list names some itself."""
    names = read_names(_DEFAULT if given is None else given, NAMES, truth)
    if truth and not any(map(needs_truth, names)):
        names += [f"truth_{name}" for name in names if name in _DEFAULT]
    return tuple(dict.fromkeys([*names, *OF_ANY_LEARNER * (truth and given is None)]))


def why_not(name: str, noise: float, ridge: float) -> str | None:
    """Why a quantity does not apply, if it does not."""
    if name in OF_ANY_LEARNER:
        return None
    return NEEDS_MATCH if noise != ridge else None if noise or name == "mse" else NEEDS_NOISE


@dataclass(frozen=True)
class Ridge:
    """The engines take the ridge for their noise variance. The true one is `noise_share` times that.

    If `is_limit`, that ridge is a tiny one that stands for 0. An error below `floor` is then as good as none.
    """

    noise_share: float = 1.0
    is_limit: bool = False
    floor: float = 0.0


def needs_truth(name: str) -> bool:
    return name.startswith("truth_")


def needs_probes(name: str) -> bool:
    return not name.endswith("risk")


def inputs_seen(name: str, n: int) -> int:
    """The loss L_n is that of predicting the n-th sample from those before it."""
    return n - name.endswith("loss")


def at_test_inputs(name: str, v: np.ndarray, b2: Any, N: Any, s: float) -> np.ndarray:
    """What is averaged over the test input, for a quantity that is such an average."""
    return _PRIOR[name](v, s) if name in _PRIOR else _TRUTH[name](v, b2, N, s)


def before_any_input(name: str, trace: float, s: float) -> float:
    """About the most that a data set can leave, with the trace for v and b². A risk has no such limit, and gets 0."""
    if name == "gibbs_printed":
        return 1.0
    return float(at_test_inputs(name, np.array(trace), trace, 0.0, s)) if needs_probes(name) else 0.0


@dataclass(frozen=True)
class Gauge:
    """Turns posteriors into quantities: `weights` average over the probes, and `truth` is θ* at them."""

    noise: float
    weights: np.ndarray
    truth: np.ndarray | None
    noise_share: float = 1.0

    def __call__(self, name: str, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        """The quantity on each data set, and a sample of its systematic error."""
        p, s = posterior, self.noise
        if name == "gibbs_printed":
            value, coarse = -np.expm1(-p.fredholm.T / 2)
            return value, coarse - value
        v = np.maximum(p.variance, 0)
        if name == "risk":
            value = p.logdet / 2
        elif name == "truth_risk":
            value = (p.logdet + p.fit - p.freedom) / 2
        elif name in _PRIOR:
            value = _PRIOR[name](v, s) @ self.weights
        else:
            value = (
                _TRUTH[name](v, (self.truth - p.mean) ** 2, self.noise_share * np.maximum(p.scatter, 0), s)
                @ self.weights
            )
        return value, abs(value) * p.truncation
