"""The designs that do not depend on the kernel: a grid, Sobol points, and the user's own points."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sympy import integer_nthroot

from theorywb.base.errors import InputError
from theorywb.intervals.quadrature import grid
from theorywb.learning.designs.base import MOST_DESIGN_POINTS, Design
from theorywb.learning.designs.cube import map_for_grid, map_for_sobol
from theorywb.learning.designs.quantiles import middle_quantiles
from theorywb.learning.designs.rows import grid_of_rows
from theorywb.model.inputs import Ball, Inputs

_OTHER_DESIGNS = "The designs sobol, greedy and optimal can have any n."


class GridDesign(Design):
    """A GridDesign has m^d points: the quantiles (i + ½)/m along each of the `axes` directions of the inputs."""

    _name = "A grid"

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._inputs = inputs
        self._map = None if inputs.is_discrete else map_for_grid(inputs)
        self.axes = inputs.dim if self._map is None else self._map.dim
        self.largest_n = self._side_within(MOST_DESIGN_POINTS) ** self.axes
        self.notes = _notes_on_grid(inputs)

    def _side_within(self, n: int) -> int:
        """Return the largest m with m^d ≤ n."""
        return int(integer_nthroot(int(n), self.axes)[0])

    def check_useful(self) -> None:
        """Raise InputError if the only grid within the limit is a single point."""
        if self.largest_n == 1:
            raise InputError(
                f"A grid with even two points along each of {self.axes} directions has 2^{self.axes} points, but a "
                f"design is limited to {MOST_DESIGN_POINTS:,}. Use the design sobol, greedy or optimal."
            )

    def check_size(self, n: int) -> None:
        super().check_size(n)
        side = self._side_within(n)
        if side**self.axes != n:
            raise InputError(
                f"A grid on these inputs has n = m^{self.axes} points for a whole number m, so it cannot have "
                f"{int(n):,}. The nearest sizes are {side**self.axes:,} and {(side + 1) ** self.axes:,}. "
                f"{_OTHER_DESIGNS}"
            )

    def sizes_up_to(self, most: int) -> Sequence[int]:
        longest_side = self._side_within(min(most, self.largest_n))
        return [side**self.axes for side in range(1, longest_side + 1)]

    def _make_points(self, n: int) -> np.ndarray:
        side = self._side_within(n)
        if self._map is None:
            return grid_of_rows(*self._inputs.rule_of_rows(), side)
        densities = self._inputs.independent_densities
        if densities:
            points = grid([middle_quantiles(density, side) for density in densities])
            return points[:, 0] if self._inputs.dim == 1 else points
        quantiles = (np.arange(side) + 0.5) / side
        return self._map.to_inputs(grid([quantiles] * self.axes))


def _notes_on_grid(inputs: Inputs) -> tuple[str, ...]:
    """Say what the grid is, unless it is simply the quantiles of each coordinate."""
    if inputs.dim == 1 or inputs.independent_densities:
        return ()
    if inputs.is_discrete:
        return (
            "The grid consists of rows of the data. The rows are cut into equally likely groups along each column in "
            "turn, and the grid takes a central row from each group.",
        )
    if inputs.is_unit_sphere and inputs.dim == 2:
        return ("The grid is evenly spaced on the circle.",)
    if inputs.is_unit_sphere:
        return ("The grid has one point in each of n cells of equal area, between latitudes and longitudes.",)
    if isinstance(inputs, Ball):
        return ("The grid is that of a cube, bent to fit the support so that its cells keep equal volumes.",)
    return ("The inputs are dependent, so the grid takes the quantiles of each coordinate given the earlier ones.",)


class SobolDesign(Design):
    """A SobolDesign is the start of a Sobol sequence that is scrambled with a seed. Its `map` leads to the inputs."""

    is_nested = True
    _name = "A Sobol design"

    def __init__(self, inputs: Inputs, seed: int) -> None:
        super().__init__()
        self.map = map_for_sobol(inputs)
        self._seed = seed
        if inputs.is_discrete:
            self.notes = ("The Sobol points are evenly spread rows of the data, and a row may occur more than once.",)

    def _make_points(self, n: int) -> np.ndarray:
        return self.map.sobol_points(n, self._seed)


class GivenDesign(Design):
    """A GivenDesign is the first n of the user's own points. `text` names them in a message."""

    is_nested = True

    def __init__(self, points: np.ndarray, text: str) -> None:
        super().__init__()
        self._given = points
        self._text = text
        self.largest_n = min(len(points), MOST_DESIGN_POINTS)

    def check_size(self, n: int) -> None:
        count = len(self._given)
        if n > count:
            points = "one point" if count == 1 else f"{count:,} points"
            raise InputError(f"n is {int(n):,}, but {self._text} has only {points}.")
        super().check_size(n)

    def _make_points(self, n: int) -> np.ndarray:
        return self._given[:n]
