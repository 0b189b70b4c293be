"""Maps from the unit cube to the inputs, under which a box may have a known range of each coordinate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from theorywb.intervals.charts import Chart
from theorywb.model.inputs import Inputs
from theorywb.simulation.cells.base import BELOW_ONE


@dataclass(frozen=True)
class CubeMap:
    """The inputs' `chart`, or without one their own way to draw a point, of which nothing more is known."""

    inputs: Inputs
    chart: Chart | None

    @staticmethod
    def of(inputs: Inputs) -> CubeMap:
        return CubeMap(inputs, inputs.chart if inputs.is_drawn_by_chart else None)

    def __call__(self, uniform: np.ndarray) -> np.ndarray:
        return (self.chart or self.inputs.draw)(np.minimum(uniform, BELOW_ONE))

    def ranges(self, box: np.ndarray) -> np.ndarray | None:
        """The least and the largest of each coordinate, in two rows, as the box has them of the random numbers."""
        return self.chart.ranges(box) if self.chart else None

    def axes(self, coordinates: list[int]) -> list[int]:
        """The random numbers on which these coordinates depend."""
        return self.chart.axes(coordinates) if self.chart else list(range(self.inputs.width))
