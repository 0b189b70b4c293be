"""Distributions of inputs other than a density on the line. Each turns `width` uniform random numbers into a point."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import sympy as sp

from theorywb.model.density import Density


@dataclass(frozen=True)
class Independent:
    """The same density on each coordinate."""

    line: Density
    dim: int

    @property
    def text(self) -> str:
        return f"{self.line.text} in {self.dim} dimensions"

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return self.line.parameters

    @property
    def is_probability(self) -> bool:
        return self.line.is_probability

    @property
    def width(self) -> int:
        return self.dim

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> Independent:
        return replace(self, line=self.line.substituted(values))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.line.quantile(uniform)


class _Fixed:
    """A probability distribution without parameters."""

    parameters: ClassVar[frozenset[sp.Symbol]] = frozenset()
    is_probability: ClassVar[bool] = True

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> Self:
        return self


@dataclass(frozen=True)
class Sphere(_Fixed):
    """Uniform on the unit sphere of R^dim."""

    dim: int

    @property
    def text(self) -> str:
        return f"the sphere in {self.dim} dimensions"

    @property
    def width(self) -> int:
        return self.dim

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        normal = ndtri(np.clip(uniform, 1e-17, 1 - 1e-16))
        return normal / np.linalg.norm(normal, axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Sample(_Fixed):
    """The user's own rows, each as likely as another. With one input, `points` is flat."""

    points: np.ndarray
    text: str
    width: ClassVar[int] = 1

    @property
    def dim(self) -> int:
        return 1 if self.points.ndim == 1 else self.points.shape[1]

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.points[(uniform[..., 0] * len(self.points)).astype(int)]


Inputs = Independent | Sphere | Sample
