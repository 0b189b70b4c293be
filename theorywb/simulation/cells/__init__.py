"""The inputs cut into cells of known probability, so that what is rare and yet matters has cells of its own.

A random point of each cell makes an unbiased average over the test input, and data sets can be drawn with more or fewer
inputs in some cells than they would have.
"""

from theorywb.model.inputs import Sample
from theorywb.model.problem import Problem
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import Cells, Resolution
from theorywb.simulation.cells.boxes import boxes
from theorywb.simulation.cells.intervals import intervals
from theorywb.simulation.cells.rows import clusters

__all__ = ["Cells", "Resolution", "cells_of"]


def cells_of(problem: Problem, truth: Truth | None, resolution: Resolution) -> Cells:
    """Intervals of the line, clusters of rows, or else boxes of the random numbers from which a point is made."""
    if problem.inputs.is_line:
        return intervals(problem, truth, resolution)
    if isinstance(problem.inputs, Sample):
        return clusters(problem.inputs, problem.kernel, truth, resolution)
    return boxes(problem, truth, resolution)
