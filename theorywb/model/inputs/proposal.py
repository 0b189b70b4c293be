"""A joint density, or one term of it, as a multiple of independent densities that are easy to draw from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.intervals.cubature import Rule
from theorywb.intervals.quadrature import grid
from theorywb.model.inputs.independent import Independent

_MOST_CELLS, _MOST_NUMBERS = 2**20, 2**23  # of a table from which points are drawn, and of its corners
_FEWEST_EFFECTIVE = 5000  # of those cells


def table_size(dim: int) -> int:
    return min(_MOST_CELLS, _MOST_NUMBERS // dim)


def coordinates(x: np.ndarray) -> dict[sp.Symbol, np.ndarray]:
    """The values of x1, x2… at points whose coordinates lie along the last axis."""
    return {name: x[..., i] for i, (name, _) in enumerate(Space(x.shape[-1]).pairs)}


def refuse_invalid(text: str, invalid: np.ndarray) -> None:
    """Raises InputError if there are any points at which a formula is no density."""
    if len(invalid):
        at = ", ".join(f"{value:.4g}" for value in invalid[0])
        raise InputError(f"The density {text} is negative or not finite at ({at}). Restrict it with --domain.")


@dataclass(frozen=True, eq=False)
class Table:
    """Cells on which a density is taken as constant. Each has a row of `corners` and a row of `sides`."""

    corners: np.ndarray
    sides: np.ndarray
    masses: np.ndarray

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return self.masses.cumsum()[:-1] / self.masses.sum()

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """The first random number picks a cell, and the others a place in it."""
        cells = self._cumulative.searchsorted(uniform[..., 0], side="right")
        return self.corners[cells] + self.sides[cells] * uniform[..., 1:]


@dataclass(frozen=True)
class Proposal:
    """The `formula` is the density of the `base` times the `ratio`. `text` names the whole density in messages.

    If the formula is a product over the inputs, the base is exact and the ratio is a number. Otherwise the base is a
    guess at where the mass lies.
    """

    base: Independent
    formula: sp.Expr
    ratio: sp.Expr
    text: str

    def ratios(self, x: np.ndarray) -> np.ndarray:
        ratios = floats(self.ratio, coordinates(x))
        refuse_invalid(self.text, x[~(ratios >= 0) | np.isinf(ratios)])
        return ratios

    def weighted(self, points: np.ndarray, weights: np.ndarray) -> Rule:
        """A rule of the base, as one that integrates against the formula."""
        return points, weights * self.ratios(points)

    @property
    def mass(self) -> float:
        return float(self._table.masses.sum())

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Points of the formula's density, each from one more random number than it has coordinates."""
        return self.base.draw(self._table.draw(uniform))

    @cached_property
    def _table(self) -> Table:
        """Equal cells of the base's quantiles. Past three inputs they are points."""
        dim = self.base.dim
        if self.ratio.is_number:
            return Table(np.zeros((1, dim)), np.ones((1, dim)), np.array([float(self.ratio)]))
        if dim <= 3:
            side = 1 / round(table_size(dim) ** (1 / dim))
            corners = grid([np.arange(0, 1 - side / 2, side)] * dim)
        else:
            side = 0.0
            corners = np.random.default_rng(0).random((table_size(dim), dim))
        masses = self.ratios(self.base.draw(corners + side / 2)) / len(corners)
        if not masses.sum() ** 2 > _FEWEST_EFFECTIVE * (masses @ masses):
            raise NoAnswerError(
                f"The density {self.text} is not integrable, or fills little of its domain. Narrow the domain."
            )
        return Table(corners, np.broadcast_to(side, corners.shape), masses)
