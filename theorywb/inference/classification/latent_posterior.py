"""The exact posterior of a classifier's latent values at fixed parameters, sampled for as long as a prediction needs.

Independent chains give the standard error. Their run is a fixed sequence of stages, and a new point uses the first few
that make its error small. So a prediction does not depend on the other points, or on earlier calls.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from theorywb.base.errors import Doubt, NoAnswerError, notify
from theorywb.inference.classification import links
from theorywb.inference.classification.curvature import pivoted_root
from theorywb.inference.classification.hamiltonian import Sites, Whitening
from theorywb.inference.classification.laplace import ClassEvidence
from theorywb.inference.core.gram import Conditional, symmetric

_CHAINS = 64
_KEPT = 64  # draws of a chain in the first stage, and in a round of the warm-up
_MOST_STORED = 20_000_000  # weights in a later stage
_AIM, _PROMISE = 0.005, 0.01  # standard errors
_STAGES = 7
_DEAR, _MOST_WORK = 2e11, 4e12  # operations, past which the promise will do, and past which a run is not doubled
_WARM_UP = tuple(6 * 2**j for j in range(9))  # sweeps between one tuning and the next
_MOST_LEAPS = 24
_LARGEST_BASIS = 25_000_000  # entries; above it the sites are isotropic, which needs no copy for each contrast


class Stage(NamedTuple):
    """Draws of the weights, and a normal for what they leave open at a new point. The chain varies fastest."""

    weights: np.ndarray
    normals: np.ndarray
    sweeps: int


class LatentPosterior:
    _nu: np.ndarray  # the states of the chains

    def __init__(self, evidence: ClassEvidence, values: np.ndarray, seed: int) -> None:
        self._values, self._rng = values, np.random.default_rng(seed)
        features, pivots = pivoted_root(symmetric(evidence.gram.lower(values)))
        self._pivots, self._factor = evidence.gram.on_rows(pivots), features[pivots].T
        self._step, self._duration = 0.5, 2.0  # of a leap and of a trajectory
        self._stages: list[Stage] = []
        self._sweeps = max(self._warm_up(evidence, features), _KEPT if features.size < 200_000 else _KEPT // 4)

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of the classes, and their standard errors."""
        found, error = np.empty((2, len(points), self._nu.shape[1] + 1))
        for first in range(0, len(points), 100):
            rows = slice(first, first + 100)
            found[rows], error[rows] = self._averaged(self._conditional(points[rows]))
        if error.max(initial=0) > _PROMISE:
            notify(f"The chains mix slowly, so a probability has a standard error of {error.max():.2g}.", Doubt)
        return found, error

    def conditional(self, points: np.ndarray) -> tuple[np.ndarray, Conditional]:
        """Draws of the mean of the latent contrasts at the points, and the spread about each."""
        conditional = self._conditional(points)
        weights = np.concatenate([self._stage(index).weights for index in range(2)], axis=2)
        return np.tensordot(conditional.shares.T, weights, 1), conditional

    @property
    def _leaps(self) -> int:
        return min(int(np.ceil(self._duration / self._step)), _MOST_LEAPS)

    @property
    def _work(self) -> float:
        """Of a sweep, roughly: two products with the basis and an exponential for each latent value, at every leap."""
        (weights, width, chains), rows = self._nu.shape, len(self._whitening.sites.pull)
        copies = len(self._whitening.factor) / weights
        return (self._leaps + 2) * chains * rows * width * (4 * weights * copies + 300)

    def _conditional(self, points: np.ndarray) -> Conditional:
        return Conditional.given(self._pivots, self._values, self._factor, points)

    def _averaged(self, new: Conditional) -> tuple[np.ndarray, np.ndarray]:
        means = np.zeros((len(new.variance), self._nu.shape[1] + 1, _CHAINS))  # of each chain
        error, pending, sweeps, draws = np.empty(means.shape[:2]), np.arange(len(means)), 0, 0
        for stage in map(self._stage, range(_STAGES)):
            mean = np.tensordot(new.shares.T[pending], stage.weights, 1)
            p = links.predictive(mean, new.variance[pending], stage.normals)
            sweeps, draws = sweeps + stage.sweeps, draws + p.shape[2]
            latest = p.reshape(*p.shape[:2], -1, _CHAINS).mean(axis=2, dtype=float)
            means[pending] += (latest - means[pending]) * stage.sweeps / sweeps
            # The draws say nothing of a part of the posterior that is too small to hold one of them.
            error[pending] = np.sqrt(means[pending].var(axis=2, ddof=1) / _CHAINS + draws**-2.0)
            work = sweeps * self._work
            pending = pending[error[pending].max(axis=1) > (_AIM if work < _DEAR else 0.9 * _PROMISE)]
            if not len(pending) or work > _MOST_WORK:
                break
        return means.sum(axis=2) / means.sum(axis=(1, 2))[:, None], error

    def _stage(self, index: int) -> Stage:
        """Each is as long as all before it."""
        while len(self._stages) <= index:
            sweeps = sum(stage.sweeps for stage in self._stages) or self._sweeps
            kept = max(_KEPT, min(_KEPT * sweeps // self._sweeps, _MOST_STORED // self._nu.size))
            weights = self._whitening.weights(np.concatenate(self._run(sweeps, kept, tuning=False), axis=2))
            self._stages.append(Stage(weights, self._rng.standard_normal(weights.shape[1:]), sweeps))
        return self._stages[index]

    def _run(self, sweeps: int, most: int, tuning: bool) -> list[np.ndarray]:
        """At most so many states of the chains, evenly spaced."""
        kept = []
        for left in reversed(range(sweeps)):
            step = min(self._step, self._duration / self._leaps)
            self._nu, accepted = self._whitening.advanced(self._nu, step, self._leaps, self._rng)
            self._step = min(self._step * np.exp(tuning * 1.5 * (accepted - 0.8)), 1.0)
            if left % -(-sweeps // most) == 0:
                kept.append(self._nu)
        return kept

    def _warm_up(self, evidence: ClassEvidence, features: np.ndarray) -> int:
        """From Laplace's approximation, tune until the chains forget their start within a round. Returns its length."""
        if (mode := ClassEvidence(evidence.gram, evidence.codes, evidence.count).mode(self._values)) is None:
            raise NoAnswerError("The most probable latent values of the model cannot be found in double precision.")
        isotropic = features.size * (evidence.count - 1) ** 2 > _LARGEST_BASIS
        sites = Sites.matched(evidence.targets, links.to_contrasts(mode.f[..., None]), isotropic)
        self._whitening = Whitening(features, sites)
        self._nu = np.zeros(self._whitening.shift.shape[:2] + (_CHAINS,))
        for sweeps in _WARM_UP:
            latent = np.stack([self._whitening.latent(nu) for nu in self._run(sweeps, _KEPT, tuning=True)], axis=2)
            spread = latent.var(axis=3).mean(axis=2) + 1e-12
            if sweeps > _WARM_UP[0] and (latent.mean(axis=2).var(axis=2) / spread).max() < 0.35:
                return sweeps
            if sweeps * self._work > _MOST_WORK / 4:
                break
            late = latent[:, :, latent.shape[2] // 2 :].reshape(*latent.shape[:2], -1)
            weights = self._whitening.weights(self._nu)
            self._whitening = Whitening(features, Sites.matched(evidence.targets, late, isotropic))
            self._nu = self._whitening.whitened(weights)
            self._duration = 2 * np.sqrt(np.max(spread / (self._whitening.variances() + 1e-12), initial=1))
        notify(
            "The chains did not forget their start, so the probabilities may be off by more than their errors.", Doubt
        )
        return sweeps
