"""An orthogonal change of basis that makes a symmetric matrix diagonal, up to a small and proved absolute error.

Let V hold approximate eigenvectors of A, and let g ≥ ‖VᵀV − I‖ be below 1. The polar decomposition V = WS has an exactly
orthogonal W and S = (VᵀV)^½, so ‖V − W‖ = ‖S − I‖ ≤ g. For any diagonal matrix M it follows that

    ‖WᵀAW − M‖ ≤ ‖VᵀAV − M‖ + g(2 + g)‖A‖.

This holds for any V, so the way in which V is found needs no proof. Unlike `certified.matrices`, which encloses the
eigenvalues of a definite matrix, this gives the vectors too, and accepts eigenvalues that are lost in the errors of A.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from flint import arb, arb_mat

from theorywb.base.errors import NoProofError
from theorywb.spectra.certified.kinked.blocks import squared_norm

# A step usually gains more than ten digits, so this many reach the highest accuracy that is asked for.
_MOST_STEPS = 24

# Eigenvalues form a cluster if their gaps are below this multiple of the largest off-diagonal entry. Between clusters a
# step then turns the vectors by so small an angle that first-order perturbation theory is accurate.
_CLUSTER_GAP = 1e7


@dataclass(frozen=True)
class Rotation:
    """A Rotation says that ‖WᵀAW − diag(`values`)‖ ≤ `error`, for an orthogonal W with ‖W − `vectors`‖ ≤ `skew`.

    The values are exact and in descending order. The vectors are the columns of an exact matrix.
    """

    values: list[arb]
    vectors: arb_mat
    error: arb
    skew: arb


def rotation(matrix: arb_mat, aim: arb) -> Rotation:
    """Return a Rotation of a symmetric matrix in these balls, with an error near `aim`. It uses flint's precision."""
    size = matrix.nrows()
    norm = squared_norm(matrix).abs_upper().sqrt().upper()
    scaled = (matrix * (1 / norm)).mid()  # so that doubles neither overflow nor underflow
    vectors = _approximate_eigenvectors(scaled, float(aim / norm) / size)

    transposed = vectors.transpose()
    rotated = transposed * matrix * vectors
    diagonal = [rotated[k, k].mid() for k in range(size)]
    skew = _distance_from_diagonal(transposed * vectors, [arb(1)] * size)
    error = _distance_from_diagonal(rotated, diagonal) + skew * (2 + skew) * norm
    if not skew < 1 or not error.is_finite():
        raise NoProofError("The eigenvalues of the projected kernel could not be verified.")

    descending = sorted(range(size), key=diagonal.__getitem__, reverse=True)
    columns = transposed.tolist()
    sorted_vectors = arb_mat([columns[k] for k in descending]).transpose()
    return Rotation([diagonal[k] for k in descending], sorted_vectors, error.upper(), skew)


def _distance_from_diagonal(matrix: arb_mat, diagonal: list[arb]) -> arb:
    """Return an exact upper bound on the Frobenius norm of a matrix minus a diagonal one."""
    return squared_norm(_minus_diagonal(matrix, diagonal)).abs_upper().sqrt().upper()


def _minus_diagonal(matrix: arb_mat, diagonal: list[arb]) -> arb_mat:
    difference = arb_mat(matrix)
    for k, entry in enumerate(diagonal):
        difference[k, k] -= entry
    return difference


def _approximate_eigenvectors(matrix: arb_mat, tolerance: float) -> arb_mat:
    """Return exact vectors V for which the entries of VᵀV − I, and those of VᵀAV off its diagonal, are within a tolerance.

    The matrix has a norm of at most 1. LAPACK's vectors are improved by steps like those of Ogita and Aishima (2018).
    The small defects are computed at flint's precision, and the correction from them in doubles.
    """
    size = matrix.nrows()
    vectors = arb_mat(np.linalg.eigh(_in_doubles(matrix))[1].tolist())
    for _ in range(_MOST_STEPS):
        transposed = vectors.transpose()
        overlaps = (transposed * vectors).mid()
        rotated = (transposed * (matrix * vectors).mid()).mid()
        values = np.array([(rotated[k, k] / overlaps[k, k]).mid() for k in range(size)])

        # To first order, making the vectors orthonormal leaves these couplings between them.
        excess = _in_doubles(_minus_diagonal(overlaps, [arb(1)] * size))
        couplings = _in_doubles(rotated) - excess * np.add.outer(values.astype(float), values.astype(float)) / 2
        np.fill_diagonal(couplings, 0)
        couplings = (couplings + couplings.T) / 2
        if max(abs(excess).max(), abs(couplings).max()) <= tolerance:
            break
        vectors = _corrected(vectors, values, excess, couplings, tolerance)
    return vectors


def _corrected(
    vectors: arb_mat, values: np.ndarray, excess: np.ndarray, couplings: np.ndarray, tolerance: float
) -> arb_mat:
    """Return the vectors after one step, which removes the `excess` of VᵀV over I, and the `couplings`.

    Between clusters, the vector j gains coupling_ij/(value_j − value_i) times the vector i. Within a cluster the gaps
    are too small for that, and the cluster's own eigenvalue problem is solved in doubles.
    """
    gaps = (values - values[:, None]).astype(float)
    ascending = np.argsort(values)
    is_apart = gaps[ascending[:-1], ascending[1:]] > _CLUSTER_GAP * abs(couplings).max()
    clusters = np.split(ascending, np.flatnonzero(is_apart) + 1)

    denominators = gaps.copy()
    for cluster in clusters:
        denominators[np.ix_(cluster, cluster)] = np.inf
    step = arb_mat((couplings / denominators).tolist()) - arb_mat((excess / 2).tolist())
    columns = np.array((vectors + vectors * step).mid().tolist())

    for cluster in clusters:
        within = couplings[np.ix_(cluster, cluster)]
        if abs(within).max() > tolerance:
            _, turn = np.linalg.eigh(within + np.diag(gaps[cluster[0], cluster]))
            columns[:, cluster] = (arb_mat(columns[:, cluster].tolist()) * arb_mat(turn.tolist())).mid().tolist()
    return arb_mat(columns.tolist())


def _in_doubles(matrix: arb_mat) -> np.ndarray:
    return np.array(matrix.entries(), dtype=float).reshape(matrix.nrows(), matrix.ncols())
