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
from scipy.linalg import blas, cho_solve, lapack

from theorywb.errors import NoAnswerError
from theorywb.inference import links
from theorywb.inference.gram import Gram, check_variances, cholesky, covariances_with

_NEWTON_STEPS = 100
_SETTLED = 1e-7  # a Newton step in the latent values that is not worth taking


class Curvature:
    """R = (W⁻¹ + K)⁻¹ and log det(I + KW), without inverting W or K.

    With D = diag(p) and E = D^½ (I + D^½ K D^½)⁻¹ D^½ for each class, the softmax has the blocks
    R_cd = δ_cd E_c − E_c (ΣE)⁻¹ E_d. The sigmoid has R = E, with p(1 − p) in D.
    """

    def __init__(self, covariance: np.ndarray, p: np.ndarray) -> None:
        self.joint = p.shape[1] > 1
        self.roots = np.sqrt(p if self.joint else p * (1 - p)).T
        self.factors = [_factor(covariance * root * root[:, None], 1.0) for root in self.roots]
        self.logdet = 2 * sum(np.log(factor.diagonal()).sum() for factor in self.factors)
        if self.joint:
            self.coupling = _factor(np.sum(self.blocks, axis=0), 0.0)
            self.logdet += 2 * np.log(self.coupling.diagonal()).sum()

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """E for each column."""
        inverses = (symmetric(lapack.dpotri(factor)[0].T) for factor in self.factors)
        return [inverse * root * root[:, None] for inverse, root in zip(inverses, self.roots, strict=True)]

    @cached_property
    def _crossed(self) -> list[np.ndarray]:
        """G for each class, where R_cd = δ_cd E_c − G_cᵀG_d."""
        return [blas.dtrsm(1.0, self.coupling, block.T, trans_a=1) for block in self.blocks] if self.joint else []

    def times(self, v: np.ndarray) -> np.ndarray:
        if not self.joint:
            return self.roots.T * cho_solve((self.factors[0], False), self.roots.T * v, check_finite=False)
        own = np.column_stack([block @ column for block, column in zip(self.blocks, v.T, strict=True)])
        shared = cho_solve((self.coupling, False), own.sum(axis=1), check_finite=False)
        return own - np.column_stack([block @ shared for block in self.blocks])

    def block_trace(self) -> np.ndarray:
        """Σ_c R_cc."""
        return np.sum(self.blocks, axis=0) - sum(part.T @ part for part in self._crossed)

    def covariances(self, cross: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """k** I − k*ᵀRk*, a matrix for each row k* of `cross`."""
        found = np.zeros((len(cross), len(self.roots), len(self.roots)))
        if self.joint:
            parts = np.stack([cross @ part.T for part in self._crossed], axis=1)
            found += parts @ parts.transpose(0, 2, 1)
        for c, (factor, root) in enumerate(zip(self.factors, self.roots, strict=True)):
            shares = blas.dtrsm(1.0, factor, (cross * root).T, trans_a=1, overwrite_b=True)
            found[:, c, c] += prior - np.einsum("ij,ij->j", shares, shares)
        return found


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
        mode = self.mode(values)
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
        p, spread = links.probabilities(f), curvature.covariances(covariance, covariance.diagonal())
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
        if guess is not None:  # a step from the mode of another kernel
            p = links.probabilities(guess)
            b = links.curvature_times(p, guess) + self.targets - p
            b -= Curvature(covariance, p).times(covariance @ b)
            if height(b, covariance @ b) > height(a, f):
                a, f = b, covariance @ b
        last = np.inf
        for _ in range(_NEWTON_STEPS):
            curvature = Curvature(covariance, links.probabilities(f))
            for turn in range(12):  # factorising is dear, so its result serves for as long as the steps shrink fast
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
        found, error = np.empty((2, len(points), self.count))
        for first in range(0, len(points), 200):
            rows = slice(first, first + 200)
            cross, prior = covariances_with(self.gram, values, points[rows])
            spread = mode.curvature.covariances(cross, prior)
            check_variances(self.gram, points[rows], np.einsum("icc->ic", spread).min(axis=1), prior)
            found[rows], error[rows] = links.averaged(cross @ mode.a, spread)
        return found, error


def symmetric(lower: np.ndarray) -> np.ndarray:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def _factor(matrix: np.ndarray, shift: float) -> np.ndarray:
    factor = cholesky(matrix, shift)
    if factor is None:
        raise np.linalg.LinAlgError
    return factor
