"""The Laplace approximation for classes: its evidence, and the gradient of that. It chooses the parameters.

Latent values have a row for each case, and one column (the sigmoid model) or one for each class (the softmax). In both
a row's curvature is W = diag(p) − ppᵀ. See Rasmussen and Williams, Gaussian Processes for Machine Learning, §3.4, §3.5
and §5.5.1.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from theorywb.inference.classification import links
from theorywb.inference.classification.curvature import Curvature, curvatures
from theorywb.inference.core.gram import Gram, remembered, symmetric
from theorywb.inference.core.trust_region import Expansion

MOST_VARIANCE = 1e12  # of a latent value; beyond it, rounding in K is no longer small beside a logit
_NEWTON_STEPS = 1000  # separable classes under a huge variance take hundreds
_SETTLED = 1e-7  # a Newton step in the latent values that is not worth taking


class Mode(NamedTuple):
    """The most probable latent values f = Ka."""

    log_evidence: float
    a: np.ndarray
    f: np.ndarray
    curvature: Curvature


@dataclass(frozen=True, eq=False)
class ClassEvidence:
    """log q(y) = log p(y | f̂) − ½ f̂ᵀK⁻¹f̂ − ½ log det(I + KW), as a function of the kernel's parameters."""

    gram: Gram
    codes: np.ndarray  # of each row, the index of its class
    count: int  # of classes
    _recent: list[np.ndarray] = field(default_factory=list, init=False)  # the mode that a climb last visited
    is_iterative = True

    def __call__(self, values: np.ndarray) -> float:
        mode = self.mode(values)
        return -np.inf if mode is None else mode.log_evidence

    @cached_property
    def targets(self) -> np.ndarray:
        return np.eye(self.count)[self.codes][:, int(self.count == 2) :]

    def best_scale(self, values: np.ndarray) -> float:
        return 1.0

    def on_rows(self, rows: np.ndarray) -> ClassEvidence:
        return ClassEvidence(self.gram.on_rows(rows), self.codes[rows], self.count)

    def expansion(self, values: np.ndarray) -> Expansion:
        """∂/∂θ = ½ tr[(aaᵀ − R) K′] + sᵀ(I − KR) K′a, where s = −½ ∂ log det(I + KW)/∂f̂ allows for the mode's move.

        The information is that of a regression with the noise W⁻¹: ½ aᵀKᵢRKⱼa.
        """
        mode = self.mode(values)
        assert mode is not None
        height, a, f, curvature = mode
        self._recent[:] = [f]
        p, spread = links.probabilities(f), curvature.spreads()
        s = -links.curvature_times(p, np.einsum("icc->ic", spread) - 2 * np.einsum("icd,id->ic", spread, p)) / 2
        half = (a / 2 + curvature.solved(s)[0]) @ a.T
        gradient, products = self.gram.derivatives(values, half + half.T - curvature.block_trace(), a)
        information = np.einsum("inc,jnc->ij", products, [curvature.times(product) for product in products]) / 2
        variances, axes = np.linalg.eigh(information)
        return Expansion(height, gradient, axes * np.maximum(variances, 0) @ axes.T)

    @remembered
    def mode(self, values: np.ndarray) -> Mode | None:
        """None if the kernel is no covariance at these parameters, or rounding hides the mode."""
        covariance = symmetric(self.gram.lower(values))
        if not abs(covariance).max() <= MOST_VARIANCE:
            return None
        try:
            with np.errstate(all="ignore"):
                return self._newton(covariance, *self._recent)
        except np.linalg.LinAlgError:
            return None

    def _height(self, a: np.ndarray, f: np.ndarray) -> float:
        return float(links.log_likelihood(f, self.targets) - np.vdot(a, f) / 2)

    def _newton(self, covariance: np.ndarray, guess: np.ndarray | None = None) -> Mode | None:
        a = f = np.zeros(self.targets.shape)
        curvature_at, borrowed = curvatures(covariance, self.targets.shape[1]), None
        if guess is not None:  # a step from the mode of another kernel
            curvature = curvature_at(p := links.probabilities(guess))
            first = curvature.solved(links.curvature_times(p, guess) + self.targets - p)
            if self._height(*first) > self._height(a, f):
                (a, f), borrowed = first, curvature
        rounding = np.finfo(float).eps * covariance.diagonal().max() * np.sqrt(len(f))
        settled, last = max(_SETTLED, rounding), np.inf
        for _ in range(_NEWTON_STEPS):
            curvature = borrowed or curvature_at(links.probabilities(f))
            # Factorising is dear, so its result serves for as long as the steps shrink fast.
            turns, borrowed = range(borrowed is not None, 20), None
            for turn in turns:
                step, move = curvature.solved(self.targets - links.probabilities(f) - a)
                size = abs(move).max()
                if not turn and (size < settled or last < size < max(1e3 * _SETTLED, 10 * rounding)):
                    return Mode(self._height(a, f) - curvature.logdet / 2, a, f, curvature)
                if turn and not settled / 100 < size < 0.7 * last:
                    break
                if not (share := self._share_of(step, move, a, f, slack=1e-9 + rounding)):
                    return None
                a, f, last = a + share * step, f + share * move, size
        return None

    def _share_of(self, step: np.ndarray, move: np.ndarray, a: np.ndarray, f: np.ndarray, slack: float) -> float:
        """The first of 1, ½, ¼… of a Newton step that does not lower the posterior; 0 if there is none."""
        level = self._height(a, f) - slack
        return next((s for s in 0.5 ** np.arange(30) if self._height(a + s * step, f + s * move) > level), 0.0)
