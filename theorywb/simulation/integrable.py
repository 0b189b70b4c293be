"""Refuses a true function whose errors are infinite, which averages of finitely many draws would not show."""

from contextlib import suppress

import numpy as np

from theorywb.errors import InputError, NoAnswerError
from theorywb.model.cover import DivergentError
from theorywb.model.inputs import Sample
from theorywb.model.line_function import LineFunction
from theorywb.model.problem import Problem
from theorywb.model.reading import AnyProblem
from theorywb.model.space_problem import SpaceProblem
from theorywb.model.truth import Truth

_DRAWS = 200_000
_MOST_NUMBERS = 20_000_000
_LARGEST = 150
_LEAST_INDEX = 1.3  # the mean is infinite at 1, which is three standard errors of Hill's estimate away


def square_integrable(truth: Truth, problem: AnyProblem) -> Truth:
    if isinstance(problem, Problem) and isinstance(truth, LineFunction):
        _integrate(truth, problem)
    elif isinstance(problem, SpaceProblem) and not isinstance(problem.density, Sample):
        _weigh_tail(truth, problem)
    return truth


def _integrate(truth: LineFunction, problem: Problem) -> None:
    try:
        with suppress(NoAnswerError):  # too rough to integrate, but not too large
            problem.density.integral(truth.times(truth, truth.what))
    except DivergentError as error:
        raise InputError(
            f"The square of the {truth.what} has an infinite integral under the density (it diverges near "
            f"x = {error.where}), so its errors are infinite too."
        ) from None


def _weigh_tail(truth: Truth, problem: SpaceProblem) -> None:
    """Hill's estimate of a in P(θ² > t) ~ t^−a. Values that are not finite are left for the simulation to name."""
    points = problem.sample(min(_DRAWS, _MOST_NUMBERS // problem.density.width))
    sizes = np.sort(abs(truth(points)))[-_LARGEST - 1 :]
    if sizes[0] > 0 and np.isfinite(sizes).all() and 2 * np.log(sizes[1:] / sizes[0]).mean() > 1 / _LEAST_INDEX:
        raise NoAnswerError(
            f"The square of the {truth.what} has an integral that is infinite, or so concentrated on rare inputs "
            "that averages of draws cannot show it."
        )
