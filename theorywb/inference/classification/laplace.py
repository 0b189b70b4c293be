"""Laplace's approximation to the evidence of a classifier, by which the kernel's parameters are chosen.

The posterior of the latent values f has the log density Ψ(f) = log p(y | f) − ½ fᵀK⁻¹f, up to a constant. Laplace's
approximation replaces it by a normal distribution about its mode f̂, and gives

    log q(y) = Ψ(f̂) − ½ log det(I + KW)

(Rasmussen and Williams, eq. 3.32 for two classes and eq. 3.44 for more). W is the curvature of the log-likelihood at
the mode, which is diag(p) − ppᵀ for each row, and `curvature` supplies R = (W⁻¹ + K)⁻¹. K is never inverted: the code
keeps a vector a with f = Ka, so that fᵀK⁻¹f = aᵀf.

Latent values have a row for each row of the data, and one column (the sigmoid) or one for each class (the softmax).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from theorywb.inference.classification import links
from theorywb.inference.classification.curvature import Curvature, cheaper_curvature
from theorywb.inference.core.evidence import QuadraticModel
from theorywb.inference.core.gram import Gram, cache_last_result, symmetric

MOST_VARIANCE = 1e12  # of a latent value; beyond it, rounding in K is no longer small beside a logit

# These govern Newton's method, and are tuned, not derived. The size of a step is its largest change in a latent value.
_MOST_FACTORISATIONS = 1000  # separable classes under a huge variance take hundreds
_SETTLED_STEP = 1e-7  # a smaller step is not worth taking
_STALLED_STEP = 1e3 * _SETTLED_STEP  # below this, a step that is larger than the last is put down to rounding
_MOST_REUSES = 19  # further steps with one factorisation, each of which costs n² in place of n³
_LEAST_CONTRACTION = 0.7  # a factorisation is reused only while each step is below this share of the last
_MOST_HALVINGS = 30  # of a step that lowers Ψ
_ALLOWED_FALL = 1e-9  # in Ψ, which near the mode changes by less than its rounding


class LatentMode(NamedTuple):
    """A LatentMode holds the most probable latent values f = Ka, and Laplace's approximation about them."""

    log_evidence: float
    a: np.ndarray
    f: np.ndarray
    curvature: Curvature


@dataclass(frozen=True, eq=False)
class LaplaceEvidence:
    """A LaplaceEvidence is log q(y) as a function of the kernel's parameters. It is a `LogEvidence`."""

    gram: Gram
    codes: np.ndarray  # for each row, the index of its class
    class_count: int
    # The latent values at the last point of a climb, from which Newton's method starts at the next. There is at most
    # one entry; it is a list because the class is frozen.
    _warm_start: list[np.ndarray] = field(default_factory=list, init=False)
    is_iterative = True  # an evaluation costs several factorisations, so the search tries fewer points

    def __call__(self, values: np.ndarray) -> float:
        mode = self.mode(values)
        return -np.inf if mode is None else mode.log_evidence

    @cached_property
    def targets(self) -> np.ndarray:
        """The labels y, with a 1 in the column of each row's class. The sigmoid's one column is the second class."""
        one_hot = np.eye(self.class_count)[self.codes]
        return one_hot[:, 1:] if self.class_count == 2 else one_hot

    def best_scale(self, values: np.ndarray) -> float:
        """Return 1, since labels give no quick estimate of the latent variance."""
        return 1.0

    def on_rows(self, rows: np.ndarray) -> LaplaceEvidence:
        return LaplaceEvidence(self.gram.on_rows(rows), self.codes[rows], self.class_count)

    def quadratic_model(self, values: np.ndarray) -> QuadraticModel:
        """Return log q(y) with its gradient and an information matrix.

        With Kᵢ the derivative of K by the logarithm of parameter i, the gradient is

            ½ tr[(aaᵀ − R) Kᵢ] + sᵀ(I − KR) Kᵢa,    s = −½ ∂ log det(I + KW)/∂f̂

        (Rasmussen and Williams, Algorithm 5.1, here for the softmax too). The second term allows for the move of the
        mode. The information is that of a regression with the noise W⁻¹, which is ½ aᵀKᵢRKⱼa.
        """
        mode = self.mode(values)
        assert mode is not None
        self._warm_start[:] = [mode.f]
        a = mode.a
        curvature = mode.curvature

        # With b = (I − RK)s, both terms together are ½ tr[(aaᵀ + baᵀ + abᵀ − R) Kᵢ].
        b, _ = curvature.solve(_slope_of_occam_term(mode))
        half = (a / 2 + b) @ a.T
        gradient, products = self.gram.derivative_terms(values, half + half.T - curvature.block_trace(), a)

        information = np.einsum("inc,jnc->ij", products, [curvature.times(product) for product in products]) / 2
        eigenvalues, eigenvectors = np.linalg.eigh(information)  # rounding may have made some negative
        semidefinite = (eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.T
        return QuadraticModel(mode.log_evidence, gradient, semidefinite)

    @cache_last_result
    def mode(self, values: np.ndarray) -> LatentMode | None:
        """Return the mode at these parameters, or None if the kernel is no covariance or rounding hides the mode."""
        covariance = symmetric(self.gram.lower(values))
        if not abs(covariance).max() <= MOST_VARIANCE:
            return None
        guess = self._warm_start[0] if self._warm_start else None
        try:
            with np.errstate(all="ignore"):
                return _ModeFinder(covariance, self.targets).run(guess)
        except np.linalg.LinAlgError:
            return None


def _slope_of_occam_term(mode: LatentMode) -> np.ndarray:
    """Return s = −½ ∂ log det(I + KW)/∂f̂, the slope of the term by which log q(y) penalises a flexible kernel.

    For a row whose latent values have the posterior covariance Σ, that is −½ tr(Σ ∂W/∂f) = −½ W (diag Σ − 2Σp).
    """
    p = links.probabilities(mode.f)
    covariances = mode.curvature.row_covariances()
    variances = np.einsum("icc->ic", covariances)
    return -links.curvature_times(p, variances - 2 * np.einsum("icd,id->ic", covariances, p)) / 2


class _NewtonStep(NamedTuple):
    """A _NewtonStep is a change in a, with the change in f = Ka that goes with it."""

    in_a: np.ndarray
    in_f: np.ndarray
    size: float  # the largest change in a latent value


class _ModeFinder:
    """A _ModeFinder maximises Ψ by Newton's method (Rasmussen and Williams, Algorithms 3.1 and 3.3).

    It differs from those in three ways. A step is halved until it does not lower Ψ. A factorisation serves for further
    steps while those shrink fast. And the start may come from the mode under a similar kernel.
    """

    def __init__(self, covariance: np.ndarray, targets: np.ndarray) -> None:
        self._targets = targets
        self._curvature_at = cheaper_curvature(covariance, targets.shape[1])
        self._a = np.zeros(targets.shape)
        self._f = np.zeros(targets.shape)
        self._last_size = np.inf
        self._rounding = np.finfo(float).eps * covariance.diagonal().max() * np.sqrt(len(targets))  # of f = Ka
        self._settled_size = max(_SETTLED_STEP, self._rounding)

    def run(self, guess: np.ndarray | None) -> LatentMode | None:
        """Return the mode, or None if the steps fail to reach it. `guess` may hold latent values to start near."""
        curvature = None if guess is None else self._start_near(guess)
        for _ in range(_MOST_FACTORISATIONS):
            if curvature is None:
                curvature = self._curvature_at(links.probabilities(self._f))
                step = self._newton_step(curvature)
                # Only a fresh curvature may end the search, since the evidence needs its determinant at the mode.
                if self._has_converged(step):
                    log_evidence = self._log_posterior(self._a, self._f) - curvature.logdet / 2
                    return LatentMode(log_evidence, self._a, self._f, curvature)
                if not self._advance(step):
                    return None
            if not self._advance_while_contracting(curvature):
                return None
            curvature = None
        return None

    def _start_near(self, guess: np.ndarray) -> Curvature | None:
        """Move to the end of a Newton step from the guess, and return its curvature. If f = 0 is better, return None.

        The guess itself cannot be the start, since its a is not known under this kernel.
        """
        p = links.probabilities(guess)
        curvature = self._curvature_at(p)
        a, f = curvature.solve(links.curvature_times(p, guess) + self._targets - p)
        if not self._log_posterior(a, f) > self._log_posterior(self._a, self._f):
            return None
        self._a = a
        self._f = f
        return curvature

    def _newton_step(self, curvature: Curvature) -> _NewtonStep:
        """Return the step (K⁻¹ + W)⁻¹∇Ψ in f, where ∇Ψ = y − p − a."""
        in_a, in_f = curvature.solve(self._targets - links.probabilities(self._f) - self._a)
        return _NewtonStep(in_a, in_f, abs(in_f).max())

    def _has_converged(self, step: _NewtonStep) -> bool:
        """Return whether a step is negligible, or is small and has stopped shrinking because of rounding."""
        has_stalled = self._last_size < step.size < max(_STALLED_STEP, 10 * self._rounding)
        return step.size < self._settled_size or has_stalled

    def _advance_while_contracting(self, curvature: Curvature) -> bool:
        """Take further steps with an old curvature for as long as they shrink fast. Return False if one fails."""
        for _ in range(_MOST_REUSES):
            step = self._newton_step(curvature)
            # They go on well below the settled size, so that the next fresh step is likely to be the last.
            if not self._settled_size / 100 < step.size < _LEAST_CONTRACTION * self._last_size:
                break
            if not self._advance(step):
                return False
        return True

    def _advance(self, step: _NewtonStep) -> bool:
        """Move by the first of 1, ½, ¼… times the step that does not lower Ψ. Return False if there is none."""
        least_allowed = self._log_posterior(self._a, self._f) - (_ALLOWED_FALL + self._rounding)
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            a = self._a + share * step.in_a
            f = self._f + share * step.in_f
            if self._log_posterior(a, f) > least_allowed:
                self._a = a
                self._f = f
                self._last_size = step.size
                return True
        return False

    def _log_posterior(self, a: np.ndarray, f: np.ndarray) -> float:
        """Return Ψ = log p(y | f) − ½ aᵀf."""
        return float(links.log_likelihood(f, self._targets) - np.vdot(a, f) / 2)
