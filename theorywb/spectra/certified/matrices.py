"""Proved balls for the eigenvalues of a positive definite matrix H, each accurate relative to its own size.

The eigenvalues of a smooth kernel span hundreds of decades, so an error relative to the largest would be useless. Take
approximate eigenvectors V, and compute in ball arithmetic

    VᵀHV = Δ(I + F)Δ    and    VᵀV = I + G,

where Δ is diagonal. Ostrowski's theorem says that passing from a symmetric A to SᵀAS multiplies the k-th eigenvalue by
a number between the least and the greatest eigenvalue of SᵀS (Horn and Johnson, *Matrix Analysis*, Theorem 4.5.9).
Applied twice, it puts the k-th eigenvalue of H within Δ_k² (1 ± ‖F‖)/(1 ± ‖G‖), where the Δ_k are sorted too.

The theorem holds for any V, so the way in which V is found needs no proof. It only decides how narrow the balls are.
"""

from __future__ import annotations

from itertools import pairwise

import mpmath as mp
import numpy as np
import scipy  # it loads scipy.linalg on first use
from flint import arb, arb_mat, ctx

from theorywb.base.errors import NoProofError
from theorywb.base.linear_algebra import midpoints
from theorywb.formulas.evaluate import ball_estimate

# A step of refinement about doubles the correct digits. So many steps reach well beyond a thousand digits.
_MOST_STEPS = 10

# The first step takes vectors from about 46 correct bits to 92, so it needs no more precision than this. Each later
# step gets twice as much, up to flint's precision.
_FIRST_STEP_BITS = 128

# Eigenvalues whose relative distance is below this form a cluster, within which a step cannot divide by their
# differences. It is about halfway, in digits, between 1 and the error of the starting vectors.
_CLUSTER_GAP = 1e-6


def right_singular_vectors(factor: np.ndarray) -> arb_mat:
    """Return approximate eigenvectors of LᵀL, as exact balls, for a tall matrix L of doubles with falling columns.

    LAPACK's one-sided Jacobi method is accurate relative to each singular value, however the columns are scaled.
    """
    # These options ask for accuracy under any scaling of rows and columns, for the right vectors only, and for no
    # column to be dropped or perturbed because it is small.
    _, _, vectors, _, _, failure = scipy.linalg.lapack.dgejsv(factor, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    if failure:
        raise NoProofError("The eigenvectors of the discretised kernel could not be computed.")
    return arb_mat(vectors.tolist())


def enclosed_eigenvalues(matrix: arb_mat, vectors: arb_mat, digits: float) -> list[arb]:
    """Return a ball for each eigenvalue of a positive definite matrix, in descending order.

    The approximate eigenvectors in the columns of `vectors` are refined until the balls have so many `digits`, or stop
    narrowing. The work is done at flint's precision. It raises NoProofError if the vectors are too poor for a proof.
    """
    wanted_defect = arb(10) ** -arb(digits)
    previous_defect = arb.pos_inf()
    for step in range(_MOST_STEPS):
        with ctx.workprec(min(ctx.prec, _FIRST_STEP_BITS << step)):
            transposed = vectors.transpose()
            rotated = np.array((transposed * (matrix * vectors)).tolist())
            overlaps = np.array((transposed * vectors).tolist())

            squares = midpoints(rotated.diagonal())  # the Δ_k², which are exact
            if not (squares > 0).all():
                break
            inverse_roots = 1 / np.sqrt(squares)
            norm_of_f = _distance_from_identity(rotated * np.outer(inverse_roots, inverse_roots))
            norm_of_g = _distance_from_identity(overlaps)
            defect = (norm_of_f + norm_of_g).upper()
            if not defect < 1:
                break
            if defect < wanted_defect or not 2 * defect < previous_defect:
                factor = arb(1, norm_of_f) / arb(1, norm_of_g)
                return [square * factor for square in sorted(squares, reverse=True)]
            previous_defect = defect
            vectors = _refined(vectors, midpoints(rotated), midpoints(overlaps))
    raise NoProofError("The eigenvalues of the discretised kernel could not be verified.")


def _distance_from_identity(matrix: np.ndarray) -> arb:
    """Return an exact upper bound on ‖A − I‖ for a symmetric A in these balls: the largest sum of a row's sizes."""
    deviations = matrix.copy()
    np.fill_diagonal(deviations, matrix.diagonal() - 1)
    row_sums = abs(deviations).sum(axis=1)
    if not all(row_sum.is_finite() for row_sum in row_sums):
        return arb.pos_inf()
    return max(row_sum.upper() for row_sum in row_sums)


def _refined(vectors: arb_mat, rotated: np.ndarray, overlaps: np.ndarray) -> arb_mat:
    """Return better eigenvectors, given M = VᵀHV and S = VᵀV, by a step of Ogita and Aishima's iteration (2018).

    The step is V(I + E), with E_ij = (M_ij − μ_j S_ij)/(μ_j − μ_i) for the approximate eigenvalues μ. Within a cluster
    it only makes the vectors orthonormal, and the cluster's own small eigenvalue problem then turns them.
    """
    values = midpoints(rotated.diagonal() / overlaps.diagonal())
    step = (rotated - overlaps * values) / (values - values[:, None])  # the entries that divide by 0 are replaced below
    for cluster in _clusters(values):
        block = np.ix_(cluster, cluster)
        identity = np.eye(len(cluster), dtype=int).astype(object)
        excess = overlaps[block] - identity
        step[block] = identity - excess / 2
        if len(cluster) > 1:
            step[:, cluster] = step[:, cluster] @ _eigenvectors(rotated[block] - excess * values[cluster[0]])
    return (vectors * arb_mat(midpoints(step).tolist())).mid()


def _clusters(values: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each group of nearly equal values. Most groups have a single member."""
    descending = np.argsort(-values)
    is_apart = [larger - smaller > _CLUSTER_GAP * larger for larger, smaller in pairwise(values[descending])]
    return np.split(descending, np.flatnonzero(is_apart) + 1)


def _eigenvectors(symmetric: np.ndarray) -> np.ndarray:
    """Return approximate orthonormal eigenvectors of a small symmetric matrix, at flint's precision."""
    with mp.workprec(ctx.prec):
        entries = mp.matrix([[ball_estimate(entry).value for entry in row] for row in symmetric])
        _, vectors = mp.eigsy(entries)
        return np.array([[arb(entry) for entry in row] for row in vectors.tolist()])
