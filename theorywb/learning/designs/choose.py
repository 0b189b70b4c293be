"""Making the design that the user asked for."""

from __future__ import annotations

from collections.abc import Callable

from theorywb.learning.designs.base import Design
from theorywb.learning.designs.fixed import GivenDesign, GridDesign, SobolDesign
from theorywb.learning.designs.greedy import GreedyDesign
from theorywb.learning.designs.optimal import OptimalDesign
from theorywb.model.designs import StatedDesign
from theorywb.model.shift import ProblemUnderTest


def design_of(
    stated: StatedDesign, test: ProblemUnderTest | None, ridge_at: Callable[[int], float], seed: int
) -> Design:
    """Return the stated design. No points are computed until they are asked for.

    `ridge_at(n)` is the ridge that the learner uses with n points, which is by default the noise variance. Only the
    optimal design depends on the `test` inputs. The `seed` scrambles the Sobol points, which are one of its starts.
    """
    problem = stated.problem
    if stated.kind == "given":
        assert stated.points is not None
        return GivenDesign(stated.points, stated.text)
    if stated.kind == "grid":
        design = GridDesign(problem.inputs)
        design.check_useful()
        return design
    if stated.kind == "sobol":
        return SobolDesign(problem.inputs, seed)
    if stated.kind == "greedy":
        return GreedyDesign(problem, ridge_at)
    return OptimalDesign(problem, test or problem, ridge_at, seed)
