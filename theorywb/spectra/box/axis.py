"""One coordinate: the orthonormal polynomials of its density, their Gauss rule, and their correlations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import eigh_tridiagonal

from theorywb.model.density import Density
from theorywb.model.quadrature import composite, gauss, legendre_basis
from theorywb.model.symbols import X

_NEGLIGIBLE = 1e-17  # the mass that is cut from an infinite end


def _recurrence(t: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The Jacobi matrix of a discrete measure, by Lanczos's method with full reorthogonalisation."""
    vectors, diagonal, beside = np.zeros((count + 1, len(t))), np.zeros(count), np.zeros(count)
    vectors[0] = np.sqrt(weights / weights.sum())
    for k in range(count):
        step = t * vectors[k]
        diagonal[k] = step @ vectors[k]
        for _ in range(2):
            step -= (vectors[: k + 1] @ step) @ vectors[: k + 1]
        beside[k] = np.linalg.norm(step)
        vectors[k + 1] = step / beside[k]
    return diagonal, beside


@dataclass(frozen=True)
class Axis:
    """A density on the line. Towards an infinite end, polynomials are in t = asinh((x − centre)/scale)."""

    density: Density

    @property
    def is_bounded(self) -> bool:
        return bool(self.density.lower.is_finite and self.density.upper.is_finite)

    @property
    def is_uniform(self) -> bool:
        return self.density.shape.expr is not None and not self.density.shape.expr.has(X)

    @cached_property
    def measure(self) -> tuple[np.ndarray, np.ndarray]:
        """Ascending points and weights that stand for the density."""
        mesh = self.density.cover.mesh
        x, weights = mesh.points(gauss(128)[0]).ravel(), self.density.weights(mesh, 128).ravel()
        kept = np.flatnonzero(np.isfinite(x) & (weights > 1e-80 * weights.sum()))
        kept = kept[x[kept].argsort()]
        return x[kept], weights[kept]

    @cached_property
    def scale(self) -> float:
        return float(np.ptp(self.density.quantile([0.16, 0.84])))

    @cached_property
    def centre(self) -> float:
        if self.is_bounded:
            return float(self.density.lower + self.density.upper) / 2
        x, weights = self.measure
        median = self.density.quantile(0.5)
        return float(np.average(x, weights=weights) if np.ptp(x) < 500 * self.scale else median)

    @cached_property
    def is_symmetric(self) -> bool:
        x = self.density.quantile(np.linspace(0.0013, 0.9991, 301))
        return bool(np.allclose(self.density(x), self.density(2 * self.centre - x), rtol=1e-11, atol=0))

    @cached_property
    def ends(self) -> tuple[float, float]:
        x, weights = self.measure
        cut = _NEGLIGIBLE * weights.sum()
        lower = float(self.density.lower if self.density.lower.is_finite else x[weights.cumsum() > cut][0])
        upper = float(self.density.upper if self.density.upper.is_finite else x[::-1][weights[::-1].cumsum() > cut][0])
        return (lower, 2 * self.centre - lower) if self.is_symmetric and not self.is_bounded else (lower, upper)

    def _mapped(self, x: np.ndarray) -> np.ndarray:
        return (np.asarray if self.is_bounded else np.arcsinh)((x - self.centre) / self.scale)

    def _unmapped(self, t: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * (t if self.is_bounded else np.sinh(t))

    def rule(self, count: int, gathered: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The Gauss rule of the density. It is `gathered` towards the centre if asked, or if the tails are heavy."""
        x, weights = self.measure
        gathered = not self.is_bounded and (gathered or np.ptp(x) > 500 * self.scale)
        scale = self.scale / (3 if gathered else 1)
        t = (x - self.centre) / scale
        diagonal, beside = _recurrence(np.arcsinh(t) if gathered else t, weights, count)
        t, vectors = eigh_tridiagonal(diagonal, beside[:-1], lapack_driver="stev")
        return self.centre + scale * (np.sinh(t) if gathered else t), weights.sum() * vectors[0] ** 2

    def differences(self, order: int, shortest: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        """A rule for u = |x − y| with `count` nodes a panel, graded towards the kernel's kink down to `shortest`."""
        width, panels = self.ends[1] - self.ends[0], order // 5 + 2
        steps = (1 - np.cos(np.pi * np.arange(1, panels + 1) / panels)) / 2
        if self.is_bounded:
            edges = width * steps
        else:
            edges = self.scale * np.sinh(np.arcsinh(width / self.scale) * np.linspace(0, 1, panels + 5)[1:] ** 1.5)
        levels = max(1, int(np.ceil(np.log(edges[0] / shortest) / np.log(4))))
        # The panels next to the kink hold so little of the integral that they need fewer nodes.
        near = pairwise([0, *edges[0] * 0.25 ** np.arange(levels, -1, -1)])
        rules = [composite(np.array(ends), min(count, count // 4 + 2 * k)) for k, ends in enumerate(near)]
        nodes, weights = zip(*rules, composite(edges, count), strict=True)
        return np.concatenate(nodes), np.concatenate(weights)

    def correlations(self, order: int, u: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        """C + Cᵀ at each u, with C_ij = ∫ q_i f (x + u) q_j f (x) dx, and the relative error of the rule's mass."""
        lower, upper = self.ends
        table, miss = np.empty((len(u), order, order)), 0.0
        if self.is_uniform:
            width, height = upper - lower, float(self.density(np.array([self.centre]))[0])
            nodes, weights = gauss(order)
            for k, shift in enumerate(u / width):
                first, second = (legendre_basis(s + (1 - shift) * nodes, order) for s in (shift, 0))
                table[k] = (first.T * weights) @ second * (1 - shift) * height
        else:
            edges = self._edges(order, count)
            weighted, miss = self._weighted_polynomials(order, *composite(edges, count))
            for k, shift in enumerate(u):
                both = np.unique(np.clip(np.concatenate([edges, edges - shift]), lower, upper - shift))
                x, weights = composite(both, count)
                table[k] = (weighted(x + shift) * weights) @ weighted(x).T
        return table + table.transpose(0, 2, 1), miss

    def _edges(self, order: int, count: int) -> np.ndarray:
        """Panels that resolve the polynomials and the density, graded towards a finite end."""
        lower, upper = self.ends
        first, last = self._mapped(np.array(self.ends))
        even = self._unmapped(first + (last - first) * (1 - np.cos(np.linspace(0, np.pi, order // 3 + 6))) / 2)
        near = self.scale * 0.2 ** np.arange(2, count + 3)
        parts = [even[1:-1], np.array(self.ends), self.density.quantile(np.linspace(0.02, 0.98, 9))]
        parts += [lower + near] if self.density.lower.is_finite else []
        parts += [upper - near] if self.density.upper.is_finite else []
        parts.append(np.array([float(kink) for kink in self.density.cover.kinks]))
        return np.unique(np.clip(np.concatenate(parts), lower, upper))

    def _weighted_polynomials(
        self, order: int, nodes: np.ndarray, weights: np.ndarray
    ) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
        def density(x: np.ndarray) -> np.ndarray:
            return np.nan_to_num(self.density(x), posinf=0)

        weights = weights * density(nodes)
        diagonal, beside = _recurrence(self._mapped(nodes), weights, order)

        def weighted(x: np.ndarray) -> np.ndarray:
            t, values = self._mapped(x), np.zeros((order + 1, len(x)))
            values[0] = density(x) / np.sqrt(weights.sum())
            for k in range(order - 1):
                values[k + 1] = ((t - diagonal[k]) * values[k] - beside[k - 1] * values[k - 1]) / beside[k]
            return values[:order]

        return weighted, float(abs(weights.sum() / self.measure[1].sum() - 1))
