"""Checking that a kernel is a covariance where the density puts its inputs."""

import numpy as np
import sympy as sp

from theorywb.errors import InputError
from theorywb.model.density import Density
from theorywb.model.kernel import Kernel

_ROUNDING = 1e-11


def check_covariance(kernel: Kernel, density: Density, origin: sp.Expr) -> None:
    """Refuse a kernel whose matrix on some sample inputs is not finite, not symmetric or not positive semidefinite.

    The inputs are quantiles, reaching into the tails, and clusters at three scales. A defect that is too faint to show
    on them is still caught if it shows in the eigenvalues that the solver or a simulation goes on to compute.
    """
    tails = 10.0 ** -np.arange(2.5, 7)
    spread = (np.arange(40) + 0.5 + 0.3 * np.sin(np.arange(40))) / 40
    clusters = [0.3183 + scale * np.arange(1, 7) for scale in (4e-3, 2e-4, 3e-6)]
    x = np.unique(density.quantile(np.concatenate([spread, tails, 1 - tails, *clusters])))
    inside = (x > float(density.lower)) & (x < float(density.upper))
    x = x[inside] if inside.any() else x
    check_matrix(kernel, kernel.shifted(origin).gram(x - float(origin)), x)


def check_matrix(kernel: Kernel, matrix: np.ndarray, x: np.ndarray) -> None:
    """Refuse the kernel if its matrix on the points x is not that of a covariance."""

    def refuse(problem: str, scores: np.ndarray, shown: str) -> InputError:
        i, j = np.unravel_index(np.argmax(scores), scores.shape)
        facts = shown.format(x=_point(x[i]), y=_point(x[j]), value=matrix[i, j], mirrored=matrix[j, i])
        return InputError(f"The kernel {kernel.text} is not {problem} on its domain: {facts}.")

    if not np.isfinite(matrix).all():
        raise refuse("real and finite", ~np.isfinite(matrix), "K({x}, {y}) = {value}")
    size = np.sqrt(np.maximum(abs(matrix.diagonal()), 1e-4 * np.median(abs(matrix.diagonal()))))
    size[size == 0] = np.sqrt(abs(matrix).max()) or 1.0
    scaled = matrix / size / size[:, None]
    if (skew := abs(scaled - scaled.T)).max() > _ROUNDING * max(1, abs(scaled).max()) * 100:
        raise refuse("symmetric", skew, "K({x}, {y}) = {value:.6g} but K({y}, {x}) = {mirrored:.6g}")
    if scaled.diagonal().min() < -_ROUNDING:
        raise refuse("positive semidefinite", np.diag(-scaled.diagonal()), "K({x}, {y}) = {value:.4g}")
    eigenvalues = np.linalg.eigvalsh(scaled)
    if eigenvalues[0] < -_ROUNDING * eigenvalues[-1]:
        raise InputError(
            f"The kernel {kernel.text} is not positive semidefinite on its domain: its correlation matrix on {len(x)} "
            f"of its inputs has the eigenvalue {eigenvalues[0]:.3g}."
        )


def _point(x: np.ndarray) -> str:
    return f"{x:.4g}" if np.ndim(x) == 0 else f"[{', '.join(f'{v:.4g}' for v in x[:4])}{', …' * (len(x) > 4)}]"
