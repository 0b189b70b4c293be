"""R = (W⁻¹ + K)⁻¹ and log det(I + KW), without inverting W or K, where a row's W is diag(p) − ppᵀ."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial, reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import blas, cho_solve, lapack

from theorywb.base.linear_algebra import lapack_cholesky
from theorywb.inference.classification import links
from theorywb.inference.core.gram import cholesky, symmetric

_NEGLIGIBLE = 1e-10  # a variance of the latent values, which have no units


class Dense:
    """For any K.

    With D = diag(p) and E = D^½ (I + D^½ K D^½)⁻¹ D^½ for each class, the softmax has the blocks
    R_cd = δ_cd E_c − E_c (ΣE)⁻¹ E_d. The sigmoid has R = E, with p(1 − p) in D.
    """

    def __init__(self, covariance: np.ndarray, p: np.ndarray) -> None:
        self.covariance = covariance
        self.joint = p.shape[1] > 1
        self.roots = np.sqrt(p if self.joint else p * (1 - p)).T
        self.factors = [_factor(_scaled(covariance, root), 1.0) for root in self.roots]
        self.logdet = 2 * sum(np.log(factor.diagonal()).sum() for factor in self.factors)
        if self.joint:
            self.coupling = _factor(reduce(np.add, self.blocks), 0.0)
            self.logdet += 2 * np.log(self.coupling.diagonal()).sum()

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """E for each column."""
        inverses = (symmetric(lapack.dpotri(factor)[0].T) for factor in self.factors)
        return [_scaled(inverse, root) for inverse, root in zip(inverses, self.roots, strict=True)]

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

    def solved(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a = (I + WK)⁻¹v, and Ka."""
        a = v - self.times(self.covariance @ v)
        return a, self.covariance @ a

    def block_trace(self) -> np.ndarray:
        """Σ_c R_cc."""
        return reduce(np.add, self.blocks) - sum(part.T @ part for part in self._crossed)

    def spreads(self) -> np.ndarray:
        """The posterior covariance of each row's latent values."""
        cross, prior = self.covariance, self.covariance.diagonal()
        found = np.zeros((len(cross), len(self.roots), len(self.roots)))
        if self.joint:
            parts = np.stack([cross @ part.T for part in self._crossed], axis=1)
            found += parts @ parts.transpose(0, 2, 1)
        for c, (factor, root) in enumerate(zip(self.factors, self.roots, strict=True)):
            shares = blas.dtrsm(1.0, factor, (cross * root).T, trans_a=1, overwrite_b=True)
            found[:, c, c] += prior - np.einsum("ij,ij->j", shares, shares)
        return found


class Factored:
    """For K = FFᵀ, in the space of weights: R = W − WΦA⁻¹ΦᵀW, with A = I + ΦᵀWΦ.

    Φ has a copy of F for each contrast between the classes, since what they share has no curvature.
    """

    def __init__(self, features: np.ndarray, p: np.ndarray) -> None:
        self.features, self.p = features, p
        self.contrasts = links.contrasts(p.shape[1])
        self.weights = links.curvatures(p[..., None])
        self.factor = weight_factor(features, self.weights)
        self.logdet = 2 * np.log(self.factor.diagonal()).sum()

    @cached_property
    def _whitened(self) -> np.ndarray:
        """H for each contrast, where ΦA⁻¹Φᵀ has the blocks H_a H_bᵀ."""
        inverse = np.triu(lapack.dtrtri(self.factor)[0])
        return self.features @ inverse.reshape(-1, len(self.contrasts), len(inverse)).transpose(1, 0, 2)

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.solved(links.curvature_times(self.p, v))[0]

    def solved(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a = (I + WK)⁻¹v, and Ka, for v with no part that the classes share. Nothing cancels, however large K is."""
        right = self.features.T @ v @ self.contrasts.T
        weights = cho_solve((self.factor, False), right.ravel(), check_finite=False).reshape(right.shape)
        f = self.features @ weights @ self.contrasts
        return v - links.curvature_times(self.p, f), f

    def block_trace(self) -> np.ndarray:
        """Σ_c R_cc."""
        parts = (self.weights @ self._whitened.transpose(1, 0, 2)).reshape(len(self.p), -1)
        return np.diag(np.einsum("iaa->i", self.weights)) - parts @ parts.T

    def spreads(self) -> np.ndarray:
        """The posterior covariance of each row's latent values, without what the classes share."""
        rows = self._whitened.transpose(1, 0, 2)
        return self.contrasts.T @ (rows @ rows.transpose(0, 2, 1)) @ self.contrasts


Curvature = Dense | Factored


def curvatures(covariance: np.ndarray, columns: int) -> Callable[[np.ndarray], Curvature]:
    """From probabilities to the curvature, in the cheaper form for this K."""
    features = pivoted_root(covariance)[0]
    count, share = max(columns - 1, 1), features.shape[1] / len(covariance)
    # Operations over n³. The dense form's run at about a third of the speed, and for the sigmoid it inverts nothing.
    is_cheaper = (count * share) ** 3 / 3 + count * (count + 1) * share**2 <= (3 * columns if columns > 1 else 1)
    if is_cheaper and abs(covariance - features @ features.T).max() <= 3 * _negligible(covariance):  # K is semidefinite
        return partial(Factored, features)
    return partial(Dense, covariance)


def pivoted_root(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F with FFᵀ = K but for a negligible variance, with at least one column, and the rows that make it triangular."""
    cholesky = lapack_cholesky(covariance, _negligible(covariance))
    if not len(cholesky.pivots):
        return np.sqrt(_NEGLIGIBLE) * np.eye(len(covariance), 1), np.arange(1)
    return cholesky.columns, cholesky.pivots


def weight_factor(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The upper factor of I + ΦᵀWΦ, given a square W for each row. Its index runs over features, then contrasts."""
    count, rank = weights.shape[1], features.shape[1]
    matrix = np.empty((rank, count, rank, count))
    for a, b in combinations_with_replacement(range(count), 2):
        matrix[:, a, :, b] = matrix[:, b, :, a] = features.T * weights[:, a, b] @ features
    return _factor(matrix.reshape(count * rank, -1), 1.0)


def _negligible(covariance: np.ndarray) -> float:
    return max(_NEGLIGIBLE, 20 * np.finfo(float).eps * covariance.diagonal().max())


def _scaled(matrix: np.ndarray, root: np.ndarray) -> np.ndarray:
    found = matrix * root
    found *= root[:, None]
    return found


def _factor(matrix: np.ndarray, shift: float) -> np.ndarray:
    factor = cholesky(matrix, shift)
    if factor is None:
        raise np.linalg.LinAlgError
    return factor
