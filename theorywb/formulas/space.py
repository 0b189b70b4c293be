"""The inputs of a kernel in any dimension: the symbols that stand for them, and their values at given points.

On the line everything is written in the symbols X and Y. In several dimensions there are the coordinates x1, y1, x2,
y2… and four more symbols: DISTANCE for |x − y|, DOT for x·y, and X_NORM and Y_NORM for |x| and |y|. These four are not
written out in coordinates unless a caller asks, so an isotropic formula is as short in 1,000 dimensions as in two.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import sympy as sp

from theorywb.base.errors import whole_number
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, Symbol, X, Y

MAX_DIM = 1000  # a chosen limit on users' input: each coordinate has two symbols, and SymPy slows down with many

# Up to this dimension a distance is summed coordinate by coordinate. Above it, a matrix product gives x·y, and the
# distance follows from that. It is tuned, for speed.
_FEW_DIMENSIONS = 8

# |x|² + |y|² − 2x·y loses three digits when it is this share of |x|² + |y|². Closer pairs are summed directly.
_CLOSE_PAIR = 1e-3

_ROUNDED_COSINE = 2e-15  # about ten roundings: an inner product this close to ±1 is taken to be ±1

Length: TypeAlias = sp.Expr | tuple[sp.Expr, ...]  # one length scale for all the inputs, or one for each


@dataclass(frozen=True)
class Space:
    """A Space is R^dim as the home of a kernel's two inputs. It lets one formula serve every dimension."""

    dim: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", whole_number(self.dim, "The dimension", 1, MAX_DIM))

    @cached_property
    def pairs(self) -> tuple[tuple[sp.Symbol, sp.Symbol], ...]:
        """The symbols (x_i, y_i) of each coordinate."""
        if self.dim == 1:
            return ((X, Y),)
        return tuple(sp.symbols(f"x{i} y{i}", real=True, cls=Symbol) for i in range(1, self.dim + 1))

    @property
    def dot(self) -> sp.Expr:
        """The inner product x·y."""
        return X * Y if self.dim == 1 else DOT

    @property
    def norms(self) -> tuple[sp.Expr, sp.Expr]:
        """The norms |x| and |y|."""
        return (sp.Abs(X), sp.Abs(Y)) if self.dim == 1 else (X_NORM, Y_NORM)

    def distance(self, length: Length = sp.S.One) -> sp.Expr:
        """Return the distance between x and y, with each coordinate measured in units of its length."""
        if isinstance(length, tuple):
            return sp.sqrt(self.squared_distance(length))
        distance = sp.Abs(X - Y) if self.dim == 1 else DISTANCE
        return distance / length

    def squared_distance(self, length: Length = sp.S.One) -> sp.Expr:
        """Return the square of `distance`, in a form with no root or absolute value."""
        if isinstance(length, tuple):
            return sp.Add(*((x - y) ** 2 / scale**2 for (x, y), scale in zip(self.pairs, length, strict=True)))
        difference = X - Y if self.dim == 1 else DISTANCE
        return difference**2 / length**2

    @cached_property
    def variables(self) -> dict[str, sp.Expr]:
        """The meaning of each name for the inputs that a user may write in a kernel."""
        variables = {"x": X, "y": Y} if self.dim == 1 else {}
        variables["r"] = self.distance()
        variables["dot"] = self.dot
        for i, (x, y) in enumerate(self.pairs, 1):
            variables[f"x{i}"] = x
            variables[f"y{i}"] = y
        return variables

    @cached_property
    def symbols(self) -> frozenset[sp.Symbol]:
        """All the symbols that depend on the inputs. Any other symbol in a kernel is a parameter."""
        return frozenset({DISTANCE, DOT, X_NORM, Y_NORM, *(symbol for pair in self.pairs for symbol in pair)})

    def in_coordinates(self, expr: sp.Expr) -> sp.Expr:
        """Return the formula with the distance, the inner product and the norms written out in the coordinates."""
        xs, ys = zip(*self.pairs, strict=True)
        meanings = {}  # each is a sum of dim terms, so it is built only if it is needed
        if expr.has(DISTANCE):
            meanings[DISTANCE] = self.distance((sp.S.One,) * self.dim)
        if expr.has(DOT):
            meanings[DOT] = sp.Add(*(x * y for x, y in self.pairs))
        for norm, coordinates in ((X_NORM, xs), (Y_NORM, ys)):
            if expr.has(norm):
                meanings[norm] = sp.sqrt(sp.Add(*(coordinate**2 for coordinate in coordinates)))
        return expr.xreplace(meanings)

    def values(self, symbols: Iterable[sp.Symbol], x: np.ndarray, y: np.ndarray) -> dict[sp.Symbol, np.ndarray]:
        """Return the values at the points x and y of those of the symbols that depend on the inputs.

        The arrays of points broadcast. In several dimensions their last axis holds the coordinates.
        """
        if self.dim == 1:
            return {X: x, Y: y}
        wanted = set(symbols)
        values = self._coordinate_values(wanted, x, y)
        for norm, points in ((X_NORM, x), (Y_NORM, y)):
            if norm in wanted:
                values[norm] = np.linalg.norm(points, axis=-1)
        has_many_dimensions = self.dim > _FEW_DIMENSIONS
        if DOT in wanted or (DISTANCE in wanted and has_many_dimensions):
            values[DOT] = np.einsum("...i,...i->...", x, y, optimize=has_many_dimensions)
        if DOT in wanted:  # rounding must not push the cosine of unit vectors past 1
            dot = values[DOT]
            values[DOT] = np.where(abs(abs(dot) - 1) < _ROUNDED_COSINE, np.sign(dot), dot)
        if DISTANCE in wanted:
            values[DISTANCE] = np.sqrt(self._squared_distances(x, y, values.get(DOT)))
        return values

    def _coordinate_values(self, wanted: set[sp.Symbol], x: np.ndarray, y: np.ndarray) -> dict[sp.Symbol, np.ndarray]:
        """Return the values of those coordinates x_i and y_i that are wanted."""
        values = {}
        for i, (x_symbol, y_symbol) in enumerate(self.pairs):
            if x_symbol in wanted:
                values[x_symbol] = x[..., i]
            if y_symbol in wanted:
                values[y_symbol] = y[..., i]
        return values

    def _squared_distances(self, x: np.ndarray, y: np.ndarray, dot: np.ndarray | None) -> np.ndarray:
        """Return |x − y|². In many dimensions it is |x|² + |y|² − 2x·y, except for close pairs, where that cancels."""
        if dot is None or self.dim <= _FEW_DIMENSIONS:
            return sum(((x[..., i] - y[..., i]) ** 2 for i in range(self.dim)), np.zeros(()))
        squared_norms = np.einsum("...i,...i->...", x, x) + np.einsum("...i,...i->...", y, y)
        squared = np.atleast_1d(squared_norms - 2 * dot)
        close = np.nonzero(squared < _CLOSE_PAIR * squared_norms)
        close_x = np.broadcast_to(x, (*squared.shape, self.dim))[close]
        close_y = np.broadcast_to(y, (*squared.shape, self.dim))[close]
        squared[close] = ((close_x - close_y) ** 2).sum(axis=-1)
        return squared.reshape(dot.shape)


def default_input_names(dim: int) -> tuple[str, ...]:
    """Return the names of inputs that came without any: x, or x1, x2…"""
    return ("x",) if dim == 1 else tuple(f"x{i + 1}" for i in range(dim))
