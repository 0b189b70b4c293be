"""The two arithmetics in which the operator is assembled: doubles, and balls at flint's current precision."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from theorywb.base.linear_algebra import midpoints
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import ball_gauss, gauss, legendre_basis
from theorywb.model.kernels.kernel import Kernel


@dataclass(frozen=True)
class Doubles:
    """`crowding` is the power by which quadrature nodes are drawn towards a kink. Points stay within `ends`."""

    crowding: int = 4
    ends: tuple[float, float] = field(default=(-np.inf, np.inf), compare=False)

    def gauss(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return gauss(count)

    def cardinals(self, s: np.ndarray, count: int) -> np.ndarray:
        """The Lagrange polynomials of the Gauss nodes at s, each divided by its node's weight."""
        return legendre_basis(s, count) @ legendre_basis(gauss(count)[0], count).T

    def points(self, mesh: Mesh, s: np.ndarray) -> np.ndarray:
        return np.clip(mesh.points(s), *self.ends)

    def evaluate(self, kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return kernel(x, y)

    def product(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a @ b


@dataclass(frozen=True)
class Balls:
    """Only kernels with a mild kink need these, so a milder crowding serves, and keeps polynomials exact."""

    bits: int
    crowding: int = 2

    def gauss(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = ball_gauss(count, ctx.prec)
        return midpoints(nodes), midpoints(weights)

    def cardinals(self, s: np.ndarray, count: int) -> np.ndarray:
        nodes, weights = self.gauss(count)
        gaps = nodes[:, None] - nodes + np.eye(count, dtype=int)
        apart = s[:, None] - nodes + arb(2) ** (-2 * self.bits)  # never exactly 0
        return midpoints(np.prod(apart, axis=1)[:, None] / (apart * (np.prod(gaps, axis=1) * weights)))

    def points(self, mesh: Mesh, s: np.ndarray) -> np.ndarray:
        ends = zip(mesh.anchor, as_balls(mesh.start), as_balls(mesh.stop), mesh.geometric, strict=True)
        rows = [(np.exp(s * (b / a).log()) * a if bent else s * (b - a) + a) + balls(at) for at, a, b, bent in ends]
        return midpoints(np.array(rows))

    def evaluate(self, kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        x, y = np.broadcast_arrays(x, y)
        values = np.broadcast_to(balls(kernel.expr, {X: x, Y: y}), x.shape).copy()
        undefined = ~np.frompyfunc(arb.is_finite, 1, 1)(values).astype(bool)
        if undefined.any():  # 0/0 on the diagonal, whose limit is taken
            with ctx.workprec(8 * self.bits):
                values[undefined] = balls(kernel.expr, {X: x[undefined], Y: y[undefined] + arb(2) ** -self.bits})
        return values

    def product(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.ndim > 2 or b.ndim > 2:
            count = len(a if a.ndim > 2 else b)
            return np.array([self.product(a[i] if a.ndim > 2 else a, b[i] if b.ndim > 2 else b) for i in range(count)])
        return as_array(arb_mat(a.tolist()) * arb_mat(b.tolist()))


Arithmetic = Doubles | Balls


def as_array(matrix: Any) -> np.ndarray:
    return np.array(matrix.entries(), dtype=object).reshape(matrix.nrows(), matrix.ncols())
