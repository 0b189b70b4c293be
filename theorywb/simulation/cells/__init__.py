"""Stratified sampling: the inputs are cut into strata of known probability, which are called cells here.

A standard error knows only what was drawn. So whatever is rare and yet matters, such as a far tail or a narrow peak of
the true function, gets cells of its own. The cells have two uses. A random test input from each of them makes an
unbiased average that misses none. And the package `rare` draws data sets with more or fewer inputs in some cells.

Start with `base`, which says what cells provide. `intervals` cuts the line, `rows` clusters the rows of a data set, and
`boxes` cuts several inputs. The other modules serve `boxes`: `magnitudes` has the functions whose large values must not
be missed, `axes` places cuts along each coordinate, and `surveyed` takes over where no few boxes will do.
`shifted` adapts the cells to test inputs that are distributed differently from the training inputs.
"""

import numpy as np

from theorywb.model.inputs import Sample
from theorywb.model.problem import Problem
from theorywb.model.truth import Truth
from theorywb.simulation.cells.base import Cells, Resolution
from theorywb.simulation.cells.boxes import cut_into_boxes
from theorywb.simulation.cells.intervals import cut_into_intervals
from theorywb.simulation.cells.rows import cluster_rows

__all__ = ["Cells", "Resolution", "stratify"]


def stratify(
    problem: Problem, truth: Truth | None, resolution: Resolution, further_cuts: np.ndarray | None = None
) -> Cells:
    """Return cells that suit the problem's kind of inputs, its kernel, and the true function if there is one.

    `further_cuts` are points at which cells must end. Only a density on the line can take them.
    """
    if problem.inputs.is_line:
        return cut_into_intervals(problem, truth, resolution, further_cuts)
    if isinstance(problem.inputs, Sample):
        return cluster_rows(problem.inputs, problem.kernel, truth, resolution)
    return cut_into_boxes(problem, truth, resolution)
