"""A design: training inputs that are chosen, and not drawn at random. This module reads what the user asks for.

The package `learning.designs` makes the points of a named design, and computes the errors of any design.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from theorywb.base.errors import InputError, suggestion
from theorywb.base.files import names_a_file
from theorywb.model.aliases import DataLike
from theorywb.model.keywords import ProblemKeywords
from theorywb.model.points import check_covariance_with, notify_if_outside, read_points
from theorywb.model.problem import Problem

DesignKind = Literal["grid", "sobol", "greedy", "optimal", "given"]

# The designs that have a name, each with its words for a title.
NAMED_DESIGNS = {
    "grid": "inputs on a grid",
    "sobol": "Sobol inputs",
    "greedy": "greedy inputs",
    "optimal": "optimal inputs",
}


@dataclass(frozen=True, eq=False)
class StatedDesign:
    """A StatedDesign is the `kind` of design that the user asked for, with `text` for a title.

    `points` are the user's own, in their order, if the kind is "given". `problem` is the user's problem, with a kernel
    that can be evaluated at those points even if they lie outside the support. `column_names` are those of the user's
    columns, if they had any.
    """

    kind: DesignKind
    text: str
    problem: Problem
    points: np.ndarray | None = None
    column_names: tuple[str, ...] = ()


def is_named_design(given: object) -> bool:
    """Say whether `design` is the name of a design. A name wins over a file that happens to be called the same."""
    return isinstance(given, str) and given.strip().lower() in NAMED_DESIGNS


def read_design(given: DataLike | None, problem: Problem | None, options: ProblemKeywords) -> StatedDesign | None:
    """Return the design that is given by its name, as a file or as an array. None stands for random inputs."""
    if given is None:
        return None
    if problem is None:
        raise InputError(
            "A design needs a kernel and its inputs. Eigenvalues or a Gram matrix alone do not say where the inputs "
            "may lie."
        )
    if is_named_design(given):
        name = str(given).strip().lower()
        return StatedDesign(cast(DesignKind, name), NAMED_DESIGNS[name], problem)
    if isinstance(given, str) and not names_a_file(given):
        raise InputError(
            f"The design {given!r} is neither the name of a design nor a file. {suggestion(given, NAMED_DESIGNS)}"
        )

    read = read_points(given, problem.inputs, "the design", options)
    points = read.points
    kernel = problem.kernel_at_any_points
    check_covariance_with(kernel, problem.inputs, points, "the points of the design")
    notify_if_outside(problem.inputs, points, "the design")
    with_that_kernel = problem if kernel == problem.kernel else Problem(kernel, problem.inputs)
    text = f"the design{read.origin}" if read.origin else "the given design"
    return StatedDesign("given", text, with_that_kernel, points, read.column_names)
