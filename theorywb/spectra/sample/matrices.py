"""From a kernel on the user's rows, or from a Gram matrix, to its spectrum."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from theorywb.base.errors import InputError
from theorywb.model.inputs import Sample
from theorywb.model.problem import Problem
from theorywb.spectra.sample import modes
from theorywb.spectra.sample.source import SampleSource
from theorywb.spectra.sample.terms import entries_of, formula_modes

MAX_GRAM_ROWS = 10_000


def sample_source(problem: Problem) -> SampleSource:
    """The eigenvalues of K(x_i, x_j)/m for a problem whose inputs are a Sample of m rows."""
    assert isinstance(problem.inputs, Sample)
    kernel, points = problem.kernel, problem.inputs.points
    diagonal = _checked_diagonal(kernel(points, points))
    if kernel.expr is None:
        return SampleSource(modes.decompose(entries_of(kernel, points), diagonal), None, diagonal, problem)
    return SampleSource(*formula_modes(kernel, points, diagonal), diagonal, problem)


def gram_source(matrix: Any) -> SampleSource:
    """The eigenvalues of K/m, for the symmetric positive semidefinite matrix K of a kernel on m rows.

    >>> from theorywb import spectrum
    >>> spectrum(gram=[[2, 1], [1, 2]]).eigenvalues(2).value.round(6).tolist()
    [1.5, 0.5]
    """
    try:
        given = np.asarray(matrix)
    except ValueError:
        raise InputError("A Gram matrix must be square, and its rows differ in length.") from None
    if given.dtype.kind not in "biuf":
        raise InputError("A Gram matrix must be an array of real numbers.")
    if given.ndim != 2 or given.shape[0] != given.shape[1]:
        raise InputError(f"A Gram matrix must be square, not of the shape {given.shape}.")
    if len(given) > MAX_GRAM_ROWS:
        raise InputError(f"The limit of a Gram matrix is {MAX_GRAM_ROWS:,} rows. Give the kernel and its data instead.")
    eps = max(modes.EPS, float(np.finfo(given.dtype).eps)) if given.dtype.kind == "f" else modes.EPS
    gram = modes.finite(given.astype(float, copy=False))
    diagonal = _checked_diagonal(gram.diagonal().copy())
    if not linalg.issymmetric(gram, atol=modes.slack(eps) * diagonal.max()):
        raise InputError("A Gram matrix must be symmetric, and this one is not.")
    if len(gram) > modes.DENSE_ROWS:  # a low-rank factor sees too few entries to tell
        padded = np.array(gram, order="F")
        np.fill_diagonal(padded, diagonal + modes.slack(eps) * diagonal.sum())
        if linalg.lapack.dpotrf(padded, overwrite_a=True)[1]:
            raise modes.indefinite()
    found = modes.decompose(lambda rows, columns: gram[np.ix_(rows, columns)], diagonal, eps)
    return SampleSource(found, None, diagonal, None)


def _checked_diagonal(diagonal: np.ndarray) -> np.ndarray:
    if len(diagonal) < 2:
        raise InputError(f"A sampling error needs at least 2 rows, not {len(diagonal)}.")
    if modes.finite(diagonal).min() < -modes.slack(modes.EPS) * diagonal.max():
        raise modes.indefinite()
    if not diagonal.any():
        raise InputError("K(x, x) is 0 on every row, so there is no spectrum.")
    if not 1e-100 < diagonal.max() < 1e100:
        raise InputError(f"The largest K(x, x) is {diagonal.max():.3g}, outside 1e-100 to 1e100. Change its units.")
    return np.maximum(diagonal, 0)
