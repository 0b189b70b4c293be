"""Panels on the line, which can crowd towards a singular point and stretch towards infinity."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp


@dataclass(frozen=True, eq=False)
class Mesh:
    """Panels from left to right. Panel i runs from anchor[i] + start[i] to anchor[i] + stop[i] as s runs over [0, 1].

    The anchors are exact, so a point 1e-200 away from one is still told apart from it. A `geometric` panel is uniform
    in the logarithm of the offset, which makes a power of the distance to the anchor an entire function of s.
    """

    anchor: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    geometric: np.ndarray

    @staticmethod
    def of(panels: Iterable[tuple[sp.Expr, float, float, bool]]) -> Mesh:
        anchor, start, stop, geometric = zip(*panels, strict=True)
        return Mesh(np.array(anchor, dtype=object), np.array(start), np.array(stop), np.array(geometric))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: np.ndarray | slice | list[int]) -> Mesh:
        return Mesh(self.anchor[which], self.start[which], self.stop[which], self.geometric[which])

    @cached_property
    def base(self) -> np.ndarray:
        """The anchors as doubles."""
        doubles = {anchor: float(anchor) for anchor in set(self.anchor)}
        return np.array([doubles[anchor] for anchor in self.anchor])

    @cached_property
    def growth(self) -> np.ndarray:
        """log(stop/start) of a geometric panel, and 0 of another."""
        return np.log(np.divide(self.stop, self.start, out=np.ones(len(self)), where=self.geometric))

    def offsets(self, s: np.ndarray) -> np.ndarray:
        """Shape (panels, points), for an s that is shared by the panels or has a row for each."""
        start, stop = self.start[:, None], self.stop[:, None]
        linear = start + (stop - start) * s
        if not self.geometric.any():
            return linear
        return np.where(self.geometric[:, None], start * np.exp(self.growth[:, None] * s), linear)

    def points(self, s: np.ndarray) -> np.ndarray:
        return self.base[:, None] + self.offsets(s)

    def jacobian(self, s: np.ndarray) -> np.ndarray:
        """dx/ds."""
        width = (self.stop - self.start)[:, None]
        return np.where(self.geometric[:, None], self.offsets(s) * self.growth[:, None], width)

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        """The s of points, given as a row for each panel; 0 or 1 for those beyond its ends."""
        start, stop = self.start[:, None], self.stop[:, None]
        offset = np.clip(x - self.base[:, None], start, stop)
        with np.errstate(all="ignore"):
            logarithmic = np.log(offset / start) / self.growth[:, None]
        return np.where(self.geometric[:, None], logarithmic, (offset - start) / (stop - start))

    def split(self, parts: np.ndarray) -> Mesh:
        """Each panel cut into that many parts, equal in s."""
        owner = np.repeat(np.arange(len(self)), parts)
        place = np.concatenate([np.arange(count) for count in parts])
        parent = self[owner]
        start, stop = parent.offsets(np.stack([place, place + 1], axis=1) / parts[owner, None]).T
        return Mesh(parent.anchor, start, np.where(place + 1 == parts[owner], parent.stop, stop), parent.geometric)

    def shifted(self, origin: sp.Expr) -> Mesh:
        """The same panels in the coordinate x − origin."""
        return self if origin == 0 else Mesh(self.anchor - origin, self.start, self.stop, self.geometric)
