"""The smoothers that a Gaussian process is compared with. Each tunes itself on the data it is given.

All are called as f(X, y, X_new) and return predictions. They standardise the inputs, so that units do not matter.
"""

from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.linalg import eigh, null_space, orth
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from theorywb.base.errors import NoAnswerError

MOST_DEGREE = 20
_RANK = 1e-10  # a singular value below this share of the largest is rounding


def smoothing_spline(X: np.ndarray, y: np.ndarray, X_new: np.ndarray) -> np.ndarray:
    """f(x) = b₀ + b·x + Σ cᵢ φ(|x − xᵢ|), with the penalty that minimises generalised cross-validation.

    φ is r³ for one input (the natural cubic spline), r² log r for two (the thin-plate spline) and −r for more (the
    thin-plate spline for three, and Duchon's beyond). With Q a basis of the vectors orthogonal to linear functions,
    c = Q (QᵀΦQ + λ)⁻¹ Qᵀy, so one eigendecomposition serves every λ. SciPy's spline takes neither repeated inputs nor
    several.
    """
    X, X_new = _standardised(X, X_new)
    level, y = y.mean(), y - y.mean()
    T, Phi = _monomials(X, 1), _radial(X, X)
    Q = null_space(T.T, _RANK)
    if Q.shape[1] < 2:
        raise NoAnswerError(f"{len(y)} training rows are too few to choose its penalty.")
    spectrum, U = eigh(Q.T @ Phi @ Q)
    # Repeated inputs give directions that no curve can follow.
    curved = spectrum > 1e-15 * len(y) ** 0.5 * np.linalg.norm(Phi)
    c, z = np.zeros(len(y)), U.T @ (Q.T @ y)
    if curved.any():
        spectrum = np.where(curved, spectrum, 0)
        penalties = np.geomspace(spectrum[curved].min() / 100, spectrum.max() * 1e4, 600)[:, None]
        left = penalties / (spectrum + penalties)
        score = ((left * z) ** 2).sum(1) / left.sum(1) ** 2
        # Near interpolation the score rests on a few close pairs of inputs, and can be lowest by chance. So a tenth of
        # the degrees of freedom must be left to the residuals.
        penalty = penalties[np.argmin(np.where(left.mean(1) >= 0.1, score, np.inf))]
        c = Q @ (U @ (curved * z / (spectrum + penalty)))
    b = np.linalg.lstsq(T, y - Phi @ c, _RANK)[0]
    return level + _monomials(X_new, 1) @ b + _radial(X_new, X) @ c


def local_linear(X: np.ndarray, y: np.ndarray, X_new: np.ndarray) -> np.ndarray:
    """A plane fitted at each point with Gaussian weights, whose bandwidths minimise the leave-one-out error.

    The search finds the best common bandwidth, and then improves each input's in turn.
    """
    X, X_new = _standardised(X, X_new)
    level, y = y.mean(), y - y.mean()
    n, d = X.shape
    if n < d + 3:
        raise NoAnswerError(f"{n} training rows are too few to choose its bandwidth.")

    def error(bandwidths: np.ndarray) -> float:
        return float(np.sum((y - _local_planes(X, y, None, bandwidths)) ** 2))

    # From well below the typical distance between neighbours to so wide that the fit is one plane.
    grid = np.geomspace(0.3 / max(n ** (1 / d), 3), 30, 24)
    best = min((np.full(d, h) for h in grid), key=error)
    for unit in np.eye(d) if d > 1 else ():
        best = min((best * factor**unit for factor in 2.0 ** np.arange(-2, 6)), key=error)
    best = min((best * factor for factor in 1.05 ** np.arange(-5, 6)), key=error)
    return level + _local_planes(X, y, X_new, best)


def polynomial(X: np.ndarray, y: np.ndarray, X_new: np.ndarray, degree: int | None = 3) -> np.ndarray:
    """Least squares on all terms up to a total degree. None takes the degree with the least leave-one-out error."""
    X, X_new = _standardised(X, X_new)
    level, y = y.mean(), y - y.mean()
    n, d = X.shape

    def error(degree: int) -> float:
        basis = orth(_monomials(X, degree), _RANK)
        free = 1 - (basis**2).sum(1)
        return float(np.sum(((y - basis @ (basis.T @ y)) / free) ** 2)) if free.min() > 1e-9 else np.inf

    if degree is None:
        degree = min((p for p in range(MOST_DEGREE + 1) if comb(p + d, d) <= max(1, n / 2)), key=error)
    if (terms := comb(degree + d, d)) > n:
        raise NoAnswerError(f"degree {degree} has {terms} terms, for {n} training rows. Try a lower degree.")
    return level + _monomials(X_new, degree) @ np.linalg.lstsq(_monomials(X, degree), y, _RANK)[0]


def _standardised(X: np.ndarray, X_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both, in units of the first's standard deviations. An input that does not vary there is left out."""
    varies = np.ptp(X, axis=0) > 0
    if not varies.any():
        raise NoAnswerError("no input varies in the training rows of one fold.")
    X, X_new = X[:, varies], X_new[:, varies]
    centre, scale = X.mean(0), X.std(0)
    return (X - centre) / scale, (X_new - centre) / scale


def _monomials(X: np.ndarray, degree: int) -> np.ndarray:
    """A basis of the polynomials of that total degree, for standardised inputs."""
    factors = np.column_stack([np.ones(len(X)), X / 2])  # halved, so that high powers stay near 1
    terms = combinations_with_replacement(range(factors.shape[1]), degree)
    return np.column_stack([factors[:, list(term)].prod(1) for term in terms])


def _radial(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    r, d = cdist(A, B), A.shape[1]
    return r**3 if d == 1 else xlogy(r**2, r) if d == 2 else -r


def _local_planes(X: np.ndarray, y: np.ndarray, at: np.ndarray | None, bandwidths: np.ndarray) -> np.ndarray:
    """The predictions at `at`, or, if that is None, at each row of X from the rows with other inputs."""
    points, (n, d) = X if at is None else at, X.shape
    W = cdist(points / bandwidths, X / bandwidths, "sqeuclidean")
    if at is None:
        W[W == 0] = np.inf  # a repeat of the same input would make the narrowest bandwidth look best
    W = np.exp(np.maximum((W.min(1, keepdims=True) - W) / 2, -300))
    Z = np.column_stack([X, y])
    total = W.sum(1, keepdims=True)
    centre = W @ Z / total
    products = W @ (X[:, :, None] * Z[:, None, :]).reshape(n, -1) / total
    covariance = products.reshape(-1, d, d + 1) - centre[:, :d, None] * centre[:, None, :]
    # The small ridge takes the slope as zero along a direction in which the neighbours do not spread.
    slope = np.linalg.solve(covariance[:, :, :d] + 1e-9 * np.eye(d), covariance[:, :, d:])[:, :, 0]
    return centre[:, d] + ((points - centre[:, :d]) * slope).sum(1)
