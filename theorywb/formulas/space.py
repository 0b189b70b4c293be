"""The inputs of a kernel, as symbols and as numbers, in any dimension."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import sympy as sp

from theorywb.base.errors import whole_number
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, Symbol, X, Y

MAX_DIM = 1000

Length: TypeAlias = sp.Expr | tuple[sp.Expr, ...]  # one for all inputs, or one for each


@dataclass(frozen=True)
class Space:
    """On the line everything is written in X and Y. Beyond it the distance, the inner product and the two norms stay
    symbols of their own, so that an isotropic formula is as short in 1,000 dimensions as in two."""

    dim: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", whole_number(self.dim, "The dimension", 1, MAX_DIM))

    @cached_property
    def pairs(self) -> tuple[tuple[sp.Symbol, sp.Symbol], ...]:
        """(x_i, y_i) for each coordinate."""
        if self.dim == 1:
            return ((X, Y),)
        return tuple(sp.symbols(f"x{i} y{i}", real=True, cls=Symbol) for i in range(1, self.dim + 1))

    @property
    def dot(self) -> sp.Expr:
        return X * Y if self.dim == 1 else DOT

    @property
    def norms(self) -> tuple[sp.Expr, sp.Expr]:
        return (sp.Abs(X), sp.Abs(Y)) if self.dim == 1 else (X_NORM, Y_NORM)

    def distance(self, length: Length = sp.S.One) -> sp.Expr:
        """r, in units of the length."""
        if not isinstance(length, tuple):
            return (sp.Abs(X - Y) if self.dim == 1 else DISTANCE) / length
        return sp.sqrt(self.squared_distance(length))

    def squared_distance(self, length: Length = sp.S.One) -> sp.Expr:
        if not isinstance(length, tuple):
            return ((X - Y) if self.dim == 1 else DISTANCE) ** 2 / length**2
        return sp.Add(*((x - y) ** 2 / scale**2 for (x, y), scale in zip(self.pairs, length, strict=True)))

    @cached_property
    def variables(self) -> dict[str, sp.Expr]:
        """What the names of the inputs mean in a formula."""
        plain = {"x": X, "y": Y} if self.dim == 1 else {}
        numbered = {
            f"{name}{i}": symbol
            for i, pair in enumerate(self.pairs, 1)
            for name, symbol in zip("xy", pair, strict=True)
        }
        return {**plain, "r": self.distance(), "dot": self.dot, **numbered}

    @cached_property
    def symbols(self) -> frozenset[sp.Symbol]:
        return frozenset({DISTANCE, DOT, X_NORM, Y_NORM, *(symbol for pair in self.pairs for symbol in pair)})

    def in_coordinates(self, expr: sp.Expr) -> sp.Expr:
        """The formula in the coordinates alone."""
        xs, ys = zip(*self.pairs, strict=True)
        meanings = {
            DISTANCE: lambda: self.distance((sp.S.One,) * self.dim),
            DOT: lambda: sp.Add(*(x * y for x, y in self.pairs)),
            X_NORM: lambda: sp.sqrt(sp.Add(*(x**2 for x in xs))),
            Y_NORM: lambda: sp.sqrt(sp.Add(*(y**2 for y in ys))),
        }
        return expr.xreplace({symbol: meaning() for symbol, meaning in meanings.items() if expr.has(symbol)})

    def values(self, symbols: Iterable[sp.Symbol], x: np.ndarray, y: np.ndarray) -> dict[sp.Symbol, np.ndarray]:
        """Those of the symbols that are inputs, at points that broadcast, with any coordinates along the last axis."""
        if self.dim == 1:
            return {X: x, Y: y}
        wanted = set(symbols)
        found = {
            s: p[..., i] for i, pair in enumerate(self.pairs) for s, p in zip(pair, (x, y), strict=True) if s in wanted
        }
        found |= {s: np.linalg.norm(p, axis=-1) for s, p in ((X_NORM, x), (Y_NORM, y)) if s in wanted}
        if DOT in wanted or (DISTANCE in wanted and self.dim > 8):
            found[DOT] = np.einsum("...i,...i->...", x, y, optimize=self.dim > 8)
        if DOT in wanted:  # rounding must not push the cosine of unit vectors past 1
            found[DOT] = np.where(abs(abs(found[DOT]) - 1) < 2e-15, np.sign(found[DOT]), found[DOT])
        if DISTANCE in wanted:
            found[DISTANCE] = np.sqrt(self._squared(x, y, found.get(DOT)))
        return found

    def _squared(self, x: np.ndarray, y: np.ndarray, dot: np.ndarray | None) -> np.ndarray:
        if dot is None or self.dim <= 8:
            return sum(((x[..., i] - y[..., i]) ** 2 for i in range(self.dim)), np.zeros(()))
        # From the inner product, which is a matrix product; then afresh for the close pairs, where that cancels.
        lengths = np.einsum("...i,...i->...", x, x) + np.einsum("...i,...i->...", y, y)
        squared = np.atleast_1d(lengths - 2 * dot)
        close = np.nonzero(squared < 1e-3 * lengths)
        first, second = (np.broadcast_to(p, (*squared.shape, self.dim))[close] for p in (x, y))
        squared[close] = ((first - second) ** 2).sum(axis=-1)
        return squared.reshape(dot.shape)
