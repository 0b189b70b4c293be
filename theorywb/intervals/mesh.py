"""Panels on the line, which can crowd towards a singular point and stretch towards infinity.

A *panel* is an interval that carries one quadrature rule, in a local coordinate s from 0 to 1. Its points are stored as
*offsets* from an exact *anchor*, so that a point 1e-200 away from a singularity at 1/3 is still told apart from it.

A linear panel has the offsets start + (stop − start)·s. A *geometric* panel has start·(stop/start)^s. On it any power
of the distance to the anchor is an exponential in s, which a Gauss rule integrates well over many orders of magnitude.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp


class MeshPanel(NamedTuple):
    """A MeshPanel runs from anchor + start to anchor + stop. If it is `geometric`, those offsets have the same sign."""

    anchor: sp.Expr
    start: float
    stop: float
    geometric: bool = False


@dataclass(frozen=True, eq=False)
class Mesh:
    """A Mesh is a row of panels from left to right. Each field is an array of that field of the `MeshPanel`s.

    Indexing it gives the mesh of the selected panels.
    """

    anchor: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    geometric: np.ndarray

    @staticmethod
    def from_panels(panels: Iterable[MeshPanel]) -> Mesh:
        anchor, start, stop, geometric = zip(*panels, strict=True)
        return Mesh(np.array(anchor, dtype=object), np.array(start), np.array(stop), np.array(geometric))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: np.ndarray | slice | list[int]) -> Mesh:
        return Mesh(self.anchor[which], self.start[which], self.stop[which], self.geometric[which])

    @cached_property
    def base(self) -> np.ndarray:
        """The anchors as doubles. SymPy is slow to convert one, so each distinct anchor is converted once."""
        doubles = {anchor: float(anchor) for anchor in set(self.anchor)}
        return np.array([doubles[anchor] for anchor in self.anchor])

    @cached_property
    def growth(self) -> np.ndarray:
        """The logarithm of stop/start for a geometric panel, and 0 for a linear one."""
        return np.log(np.divide(self.stop, self.start, out=np.ones(len(self)), where=self.geometric))

    def offsets(self, s: np.ndarray) -> np.ndarray:
        """Return the offsets at the local coordinates s, with a row for each panel.

        Here and below, s is either one row that the panels share, or has a row for each.
        """
        start = self.start[:, None]
        stop = self.stop[:, None]
        linear = start + (stop - start) * s
        if not self.geometric.any():
            return linear
        return np.where(self.geometric[:, None], start * np.exp(self.growth[:, None] * s), linear)

    def points(self, s: np.ndarray) -> np.ndarray:
        """Return the points x at the local coordinates s. They are doubles, which lose a tiny offset."""
        return self.base[:, None] + self.offsets(s)

    def jacobian(self, s: np.ndarray) -> np.ndarray:
        """Return dx/ds at the local coordinates s, which turns the weights of a rule in s into weights in x."""
        width = (self.stop - self.start)[:, None]
        return np.where(self.geometric[:, None], self.offsets(s) * self.growth[:, None], width)

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        """Return the local coordinates of points, given as a row for each panel. Those beyond its ends get 0 or 1."""
        start = self.start[:, None]
        stop = self.stop[:, None]
        offset = np.clip(x - self.base[:, None], start, stop)
        with np.errstate(all="ignore"):  # on a linear panel this is undefined, and is not used
            logarithmic = np.log(offset / start) / self.growth[:, None]
        return np.where(self.geometric[:, None], logarithmic, (offset - start) / (stop - start))

    def split(self, parts: np.ndarray) -> Mesh:
        """Return the mesh with panel i cut into parts[i] panels, which are equal in s."""
        parent_index = np.repeat(np.arange(len(self)), parts)
        parents = self[parent_index]
        siblings = parts[parent_index]
        position = np.concatenate([np.arange(count) for count in parts])  # of each new panel within its parent
        ends_in_parent = np.stack([position, position + 1], axis=1) / siblings[:, None]
        start, stop = parents.offsets(ends_in_parent).T
        stop = np.where(position + 1 == siblings, parents.stop, stop)  # rounding must not open a gap to the next panel
        return Mesh(parents.anchor, start, stop, parents.geometric)

    def shifted(self, origin: sp.Expr) -> Mesh:
        """Return the same panels in the coordinate x − origin. Only the exact anchors change, so nothing is rounded."""
        return self if origin == 0 else Mesh(self.anchor - origin, self.start, self.stop, self.geometric)
