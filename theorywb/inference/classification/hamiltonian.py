"""Hamiltonian Monte Carlo for a classifier's latent values, preconditioned by a Gaussian approximation.

Each row's likelihood is approximated by a site exp(hᵀf − ½ fᵀτf), as in expectation propagation. The chains move in
coordinates ν that would be standard normal if the sites were exact. The sites affect only how fast the chains mix:
their target is the exact posterior. Arrays have the axes (rows or weights, contrasts, chains).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas

from theorywb.inference.classification import links
from theorywb.inference.classification.curvature import weight_factor


@dataclass(frozen=True, eq=False)
class Sites:
    """τ and h for each row. τ is a matrix between the contrasts or, if the sites are isotropic, one number."""

    targets: np.ndarray
    precision: np.ndarray
    pull: np.ndarray

    @staticmethod
    def matched(targets: np.ndarray, latent: np.ndarray, isotropic: bool) -> Sites:
        """With the mean curvature and the mean slope of each row's log-likelihood over these draws.

        Where the draws spread over many logits the likelihood is nearly a step, whose curvature says little of the
        posterior's width. It is then smoothed to a quarter of their sd.
        """
        width = np.maximum(np.sqrt(latent.var(axis=2).mean(axis=1)) / 4, 1)[:, None, None]
        p = links.probabilities(links.from_contrasts(latent) / width)
        precision = links.curvatures(p) / width**2
        if isotropic:
            precision = np.einsum("iaa->i", precision)[:, None, None] / latent.shape[1]
        slope = links.to_contrasts(targets[..., None] - p.mean(axis=2, keepdims=True)) / width
        return Sites(targets, precision, slope + _times(precision, latent.mean(axis=2, keepdims=True)))

    def log_ratio(self, f: np.ndarray) -> np.ndarray:
        """Of the likelihood to the sites, for each chain."""
        sites = (f * (self.pull - _times(self.precision, f) / 2)).sum(axis=(0, 1))
        return links.log_likelihood(links.from_contrasts(f), self.targets) - sites


class Whitening:
    """With K = FFᵀ, the latent contrasts are f = Fz for weights z = U⁻¹(ν + U⁻ᵀFᵀh), where UᵀU = I + FᵀτF."""

    def __init__(self, features: np.ndarray, sites: Sites) -> None:
        self.sites, self.factor = sites, weight_factor(features, sites.precision)
        copies = np.kron(features, np.eye(sites.precision.shape[1]))
        self._basis = blas.dtrsm(1.0, self.factor, copies.T, trans_a=1, overwrite_b=True).T  # FU⁻¹
        self.shift = _applied(self._basis.T, sites.pull)

    @property
    def log_normaliser(self) -> float:
        """Of the prior times the sites."""
        copies = self.shift.size / len(self.factor)
        return float(np.vdot(self.shift, self.shift) / 2 - copies * np.log(self.factor.diagonal()).sum())

    def latent(self, nu: np.ndarray) -> np.ndarray:
        return _applied(self._basis, nu + self.shift)

    def variances(self) -> np.ndarray:
        """Of the latent contrasts, if the sites were exact."""
        return np.einsum("ij,ij->i", self._basis, self._basis).reshape(len(self.sites.pull), -1)

    def weights(self, nu: np.ndarray) -> np.ndarray:
        return blas.dtrsm(1.0, self.factor, (nu + self.shift).reshape(len(self.factor), -1)).reshape(nu.shape)

    def whitened(self, weights: np.ndarray) -> np.ndarray:
        return _applied(np.triu(self.factor), weights) - self.shift

    def advanced(self, nu: np.ndarray, step: float, leaps: int, rng: Any) -> tuple[np.ndarray, float]:
        """ν after one trajectory of each chain, and the share that were accepted.

        The standard normal part of the motion is a rotation, and is solved exactly (Shahbaba et al. 2014).
        """
        chains = nu.shape[2]
        # Some steps are much shorter, so that no chain sticks where the likelihood is steep.
        steps = step * rng.uniform(0.5, 1.2, chains) * np.where(rng.random(chains) < 0.1, 0.25, 1)
        cos, sin = np.cos(steps / 2), np.sin(steps / 2)
        position, momentum = nu, rng.standard_normal(nu.shape)
        before = self._energy(position, momentum)
        for _ in range(leaps):
            position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
            momentum += steps * self._force(position)
            position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
        accepted = self._energy(position, momentum) - before < rng.standard_exponential(chains)
        return np.where(accepted, position, nu), float(accepted.mean())

    def _force(self, nu: np.ndarray) -> np.ndarray:
        """The gradient of the log ratio. Single precision will do, since the Metropolis test corrects any error."""
        basis, precision, constant = self._single
        f = _applied(basis, (nu + self.shift).astype(np.float32))
        slope = _times(precision, f) + constant
        slope -= links.to_contrasts(links.probabilities(links.from_contrasts(f)))
        return _applied(basis.T, slope)

    @cached_property
    def _single(self) -> list[np.ndarray]:
        constant = links.to_contrasts(self.sites.targets[..., None]) - self.sites.pull
        return [
            np.where(abs(a) > 1e-15, a, 0).astype(np.float32) for a in (self._basis, self.sites.precision, constant)
        ]

    def _energy(self, nu: np.ndarray, momentum: np.ndarray) -> np.ndarray:
        return (nu**2 + momentum**2).sum(axis=(0, 1)) / 2 - self.sites.log_ratio(self.latent(nu))


def _times(precision: np.ndarray, f: np.ndarray) -> np.ndarray:
    return precision * f if precision.shape[1] == 1 else precision @ f


def _applied(matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
    """A matrix on the first axis of the array, or on its first two together."""
    return (matrix @ array.reshape(matrix.shape[1], -1)).reshape(-1, *array.shape[1:])
