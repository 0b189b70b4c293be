"""Checking that a kernel is a covariance where the density puts its inputs."""

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas.evaluate import as_balls, settled
from theorywb.formulas.symbols import X, Y
from theorywb.model.densities.density import Density
from theorywb.model.kernels.kernel import Kernel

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
    shifted, offsets = kernel.shifted(origin), x - float(origin)
    if not (finite := np.isfinite(shifted(offsets, offsets))).all():  # each such value is slow to confirm
        offsets, x = offsets[~finite][:1], x[~finite][:1]
    matrix = shifted.gram(offsets)
    try:
        check_matrix(kernel, matrix, x)
    except InputError:
        if shifted.expr is None or not np.isfinite(matrix).all():
            raise
        # Rounding can be to blame, in a formula that cancels or has a large phase. Balls leave none.
        pairs = {X: as_balls(np.repeat(offsets, len(x))), Y: as_balls(np.tile(offsets, len(x)))}
        check_matrix(kernel, settled(shifted.expr, lambda: pairs).reshape(len(x), len(x)), x)
    check_no_nugget(shifted, offsets)


def check_symmetric(kernel: Kernel, points: np.ndarray) -> None:
    """For a kernel that has no values on its diagonal."""
    x, y = np.array_split(points, 2)
    if not np.allclose(kernel(x, y), kernel(y, x), rtol=1e-9, atol=0):
        raise InputError(f"The kernel {kernel.text} is not real and symmetric on its domain.")


def check_no_nugget(kernel: Kernel, x: np.ndarray) -> None:
    """Refuse white noise: it adds to K(x, x), and to the risk, but to no eigenvalue. Of formulas only `sign` jumps.

    A continuous kernel, however rough, falls further over a longer step. A jump is the same over both.
    """
    if kernel.expr is not None and not kernel.expr.has(sp.sign):
        return
    variance, spread = kernel(x, x), abs(x) + np.median(abs(x))
    near, far = (variance - kernel(x, x + step * spread) for step in (1e-15, 1e-12))
    if np.mean((near > 1e-7 * variance) & (abs(far - near) < 1e-4 * near)) > 0.25:
        raise InputError(
            f"The kernel {kernel.text} jumps at x = y, as white noise does, which has no eigenvalues. "
            "Leave that part out, and add its variance to the noise variance."
        )


def check_matrix(kernel: Kernel, matrix: np.ndarray, x: np.ndarray) -> None:
    """Refuse the kernel if its matrix on the points x is not that of a covariance."""

    def refuse(problem: str, scores: np.ndarray, shown: str) -> InputError:
        i, j = np.unravel_index(np.argmax(scores), scores.shape)
        facts = shown.format(x=_point(x[i]), y=_point(x[j]), value=matrix[i, j], mirrored=matrix[j, i])
        return InputError(f"The kernel {kernel.text} is not {problem} on its domain: {facts}.")

    if not np.isfinite(matrix).all():
        raise refuse("real and finite", ~np.isfinite(matrix), "K({x}, {y}) = {value} in doubles")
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
