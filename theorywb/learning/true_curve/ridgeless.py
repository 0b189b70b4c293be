"""Two facts about learning without a ridge: the mean error may be infinite, or it may be exactly 0.

Let two inputs lie a distance δ apart, and let the kernel's increment K(x, x) + K(y, y) − 2K(x, y) be of the order δ^α.
The interpolant passes through both labels, whose noises differ. Far from the pair, that moves it by the order δ^(1 −
α). In d dimensions such a pair has a probability of the order δ^d, so the mean square is infinite if 2(α − 1) ≥ d. A
kernel that is differentiable has α = 2, and fails in one and two dimensions. The Matérn kernel has α = min(2ν, 2).

Any simulation would still give a number, from the closest pair that it happened to draw. So the test is made first.
"""

from __future__ import annotations

import numpy as np
import sympy as sp

from theorywb.base.errors import MissingError
from theorywb.model.problem import Problem

# The power α is measured at so many random inputs, between successive distances. These are in units of the random
# numbers from which inputs are made. An increment counts only while it is this far above the rounding of K(x, x).
_TRIED_INPUTS = 32
_DISTANCES = 10.0 ** -np.arange(2, 9)
_RESOLVED = 1e-11
_MARGIN = 0.02  # tuned: a measured power may fall short of the true one by this much

_NOT_ANALYTIC = (sp.Abs, sp.sign, sp.Min, sp.Max, sp.Heaviside, sp.Piecewise, sp.floor, sp.ceiling, sp.KroneckerDelta)

_CLOSE_PAIRS = (
    "The mean error is infinite. Without a ridge, the prediction interpolates the noisy labels, so two inputs that "
    "almost coincide give it a very steep slope. That happens too often for the average over data sets to be finite. "
    "Any ridge above 0 makes the mean finite."
)
_NEAR_THE_RANK = (
    "The mean error is infinite, or is dominated by rare data sets whose kernel matrix is almost singular, since n is "
    "within 1 of the kernel's rank and there is no ridge. Any ridge above 0 makes the mean finite."
)


class InfiniteMeanError(MissingError):
    """An InfiniteMeanError says that an average over data sets does not exist, so no approximation can stand for it."""


def infinite_mean(problem: Problem, rank: int | None, n: int) -> InfiniteMeanError | None:
    """Return the refusal if interpolating n noisy labels has no finite mean error, or None if nothing shows that.

    Beyond a finite `rank` r the learner no longer interpolates, but fits by least squares. On the line that still fails
    if all n inputs fall within a distance δ. The fit then moves by the order δ^(1 − r), with a probability of the order
    δ^(n − 1), so the mean square is infinite up to n = 2r − 1.
    """
    if problem.inputs.is_discrete or n == 1:
        return None
    dimension = problem.inputs.dim - (1 if problem.inputs.is_unit_sphere else 0)
    if rank and rank > 1 and abs(n - rank) <= 1:
        return InfiniteMeanError(_NEAR_THE_RANK)
    if rank and n > (2 * rank - 1 if dimension == 1 else rank):
        return None
    if _power_of_increments(problem) >= 1 + dimension / 2 - _MARGIN:
        return InfiniteMeanError(_CLOSE_PAIRS)
    return None


def is_learnt_exactly(problem: Problem, rank: int | None, n: int, test: Problem | None = None) -> bool:
    """Say whether n labels without noise determine every function from the prior, for almost all inputs.

    That takes a finite rank of at most n. The kernel's features must also be analytic, so that no combination of them
    vanishes on a set of positive probability. The function is then known at any `test` inputs too, unless it was seen
    only on a sphere and they lie off it.
    """
    expr = problem.kernel.expr
    if not rank or n < rank or expr is None or problem.inputs.is_discrete:
        return False
    if test and problem.inputs.is_unit_sphere and not test.inputs.is_unit_sphere:
        return False
    return not expr.has(*_NOT_ANALYTIC)


def _power_of_increments(problem: Problem) -> float:
    """Return the typical α, at the smallest distances that doubles resolve, or 0 for a locally constant kernel."""
    inputs = problem.inputs
    kernel = problem.kernel
    generator = np.random.default_rng(0)
    uniform = _DISTANCES[0] + (1 - 2 * _DISTANCES[0]) * generator.random((_TRIED_INPUTS, inputs.width))
    directions = generator.uniform(0.5, 1, uniform.shape)
    x = inputs.draw(uniform)

    powers = np.zeros(_TRIED_INPUTS)
    previous = np.full(_TRIED_INPUTS, np.nan)
    for distance in _DISTANCES:
        y = inputs.draw(uniform + distance * directions)
        increments = kernel(x, x) + kernel(y, y) - 2 * kernel(x, y)
        increments = np.where(increments > _RESOLVED * kernel(x, x), increments, np.nan)
        measured = np.log10(previous / increments)
        powers = np.where(np.isnan(measured), powers, measured)
        previous = increments
    return float(np.median(powers))
