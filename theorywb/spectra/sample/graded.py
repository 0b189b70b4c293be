"""The eigenpairs of a Gram matrix whose columns differ in size by more than doubles can hold in one sum."""

from __future__ import annotations

import numpy as np
from scipy import linalg

BAND = 1e4  # one shift resolves the eigenvalues within this factor of itself, and they lose as much of their precision


def graded_eigh(gram: np.ndarray, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and their vectors, for M = BᵀB.

    The columns of B that are larger than √shift must be in descending order and far from parallel. Cholesky's method
    ignores the scale of a column, so it gives H = (M + shift)⁻¹ accurately, and the large eigenvalues of H are the
    small ones of M. The others are found in the same way on their own subspace, with a larger shift. An eigenvalue
    has an error of about eps·(shift + BAND·λ).

    >>> columns = np.array([[1e30, 1.0], [1e30, -3.0]])
    >>> graded_eigh(columns.T @ columns, 1.0)[0].round(9).tolist()[0]
    8.0
    """
    lower = linalg.cholesky(gram + shift * np.eye(len(gram)), lower=True)
    inverse = np.tril(linalg.lapack.dpotri(lower, lower=True)[0])
    inverse += np.tril(inverse, -1).T
    reciprocals, vectors = (part[..., ::-1] for part in linalg.eigh(inverse, driver="evd"))
    count = int(np.sum(reciprocals * shift * BAND > 1))
    # One product with H gives the tiny entries of a vector, those in the large columns, their relative precision.
    leading = gram.diagonal() > shift
    values, small = 1 / reciprocals[:count] - shift, vectors[:, :count].copy()
    small[leading] = inverse[leading] @ small / reciprocals[:count]
    if count == len(gram):
        return values, small
    basis = linalg.qr(vectors[:, count:].T, mode="r")[0].T  # its column j has no part in the columns of B before j
    larger, rotation = graded_eigh(basis.T @ gram @ basis, shift * BAND**2)
    return np.append(values, larger), np.hstack([small, basis @ rotation])
