"""The Laplace approximation for classes: its evidence, the gradient of that, and its predictions.

Latent values have a row for each case, and one column (the sigmoid model) or one for each class (the softmax). In both
a row's curvature is W = diag(p) − ppᵀ. See Rasmussen and Williams, Gaussian Processes for Machine Learning, §3.4, §3.5
and §5.5.1.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from theorywb.errors import NoAnswerError
from theorywb.inference import links
from theorywb.inference.curvature import Curvature, Dense, curvatures, symmetric
from theorywb.inference.gram import Gram, check_variances, covariances_with

_NEWTON_STEPS = 100
_SETTLED = 1e-7  # a Newton step in the latent values that is not worth taking


class Mode(NamedTuple):
    """The most probable latent values f = Ka."""

    log_evidence: float
    a: np.ndarray
    f: np.ndarray
    covariance: np.ndarray
    curvature: Curvature


@dataclass(frozen=True, eq=False)
class ClassEvidence:
    """log q(y) = log p(y | f̂) − ½ f̂ᵀK⁻¹f̂ − ½ log det(I + KW), as a function of the kernel's parameters."""

    gram: Gram
    codes: np.ndarray  # of each row, the index of its class
    count: int  # of classes
    strict: bool = False  # whether K itself must be semidefinite, which costs one more factorisation
    _recent: list[np.ndarray] = field(default_factory=list, init=False)  # the mode that a climb last visited

    def __call__(self, values: np.ndarray) -> float:
        mode = self.mode(values, *self._recent)
        return -np.inf if mode is None else mode.log_evidence

    @cached_property
    def targets(self) -> np.ndarray:
        return np.eye(self.count)[self.codes][:, int(self.count == 2) :]

    def best_scale(self, values: np.ndarray) -> float:
        return 1.0

    def with_gradient(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """∂/∂θ = ½ tr[(aaᵀ − R) K′] + sᵀ(I − KR) K′a, where s = −½ ∂ log det(I + KW)/∂f̂ allows for the mode's move."""
        mode = self.mode(values, *self._recent)
        if mode is None:
            return -np.inf, np.zeros(len(values))
        self._recent[:] = [mode.f]
        _, a, f, covariance, curvature = mode
        p, spread = links.probabilities(f), curvature.spreads()
        s = -links.curvature_times(p, np.einsum("icc->ic", spread) - 2 * np.einsum("icd,id->ic", spread, p)) / 2
        half = (a / 2 + s - curvature.times(covariance @ s)) @ a.T
        return mode.log_evidence, self.gram.contracted(values, half + half.T - curvature.block_trace())

    def mode(self, values: np.ndarray, guess: np.ndarray | None = None) -> Mode | None:
        """None if the kernel is no covariance at these parameters, or rounding hides the mode."""
        if (values > self.gram.family.ceilings).any() or (self.strict and not self.gram.is_semidefinite(values)):
            return None
        try:
            with np.errstate(all="ignore"):
                return self._newton(symmetric(self.gram.lower(values)), guess)
        except np.linalg.LinAlgError:
            return None

    def _newton(self, covariance: np.ndarray, guess: np.ndarray | None) -> Mode | None:
        def height(a: np.ndarray, f: np.ndarray) -> float:
            return links.log_likelihood(f, self.targets) - float(np.vdot(a, f)) / 2

        a = f = np.zeros(self.targets.shape)
        curvature_at, borrowed = curvatures(covariance, self.targets.shape[1]), None
        if guess is not None:  # a step from the mode of another kernel
            p = links.probabilities(guess)
            b = links.curvature_times(p, guess) + self.targets - p
            curvature = curvature_at(p)
            b -= curvature.times(covariance @ b)
            if height(b, covariance @ b) > height(a, f):
                a, f, borrowed = b, covariance @ b, curvature
        last = np.inf
        for _ in range(_NEWTON_STEPS):
            curvature = borrowed or curvature_at(links.probabilities(f))
            # Factorising is dear, so its result serves for as long as the steps shrink fast.
            turns, borrowed = range(borrowed is not None, 20), None
            for turn in turns:
                slope = self.targets - links.probabilities(f) - a
                step = slope - curvature.times(covariance @ slope)
                move, level = covariance @ step, height(a, f)
                size = abs(move).max()
                if not turn and (size < _SETTLED or last < size < 1e3 * _SETTLED):
                    return Mode(level - curvature.logdet / 2, a, f, covariance, curvature)
                if turn and not _SETTLED / 100 < size < 0.7 * last:
                    break
                share = 1.0
                while not height(a + share * step, f + share * move) > level - 1e-9:
                    if (share := share / 2) < 1e-9:
                        return None
                a, f, last = a + share * step, f + share * move, size
        return None

    def predict(self, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of the classes, averaged over the approximate posterior, and the errors of averaging."""
        mode = self.mode(values)
        if mode is None:
            raise NoAnswerError("The most probable latent values of the model cannot be found in double precision.")
        curvature = Dense(mode.covariance, links.probabilities(mode.f))
        found, error = np.empty((2, len(points), self.count))
        for first in range(0, len(points), 200):
            rows = slice(first, first + 200)
            cross, prior = covariances_with(self.gram, values, points[rows])
            spread = curvature.covariances(cross, prior)
            check_variances(self.gram, points[rows], np.einsum("icc->ic", spread).min(axis=1), prior)
            found[rows], error[rows] = links.averaged(cross @ mode.a, spread)
        return found, error
