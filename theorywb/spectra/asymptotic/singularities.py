"""The points at which a function or a kernel on the line is not smooth, and how rough it is there."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx

from theorywb.errors import NoAnswerError
from theorywb.model.density import Density
from theorywb.model.evaluate import balls
from theorywb.model.problem import Problem
from theorywb.model.regularity.survey import breaks_of
from theorywb.model.regularity.switches import switches
from theorywb.model.regularity.zeros import is_between
from theorywb.model.series import Expander, NoSeriesError, TooShortError
from theorywb.model.symbols import X, Y

_BITS = 2048  # enough to tell a faint step from none
_HIGHEST_POWER = 8.5  # of the distance from a point, up to which a function is expanded there
_STEP = X - Y  # the small positive variable of an Expander


class Singularity(NamedTuple):
    """Near `place`, a function is smooth but for a term of the order |x − place|^power.

    The square of its Fourier transform falls like strength/|ω|^(2·power + 2). At an end of the support, and for a term
    with a logarithm, the strength is None.
    """

    place: sp.Expr
    power: sp.Expr
    strength: sp.Expr | None


def singularities(function: sp.Expr, density: Density) -> list[Singularity] | None:
    """List those of a formula in X on the support of a density. None means that some could not be read.

    >>> unit = Problem.read("1", "uniform(0, 1)").density
    >>> singularities(sp.exp(X) + abs(X - sp.S.Half), unit)
    [Singularity(place=1/2, power=1, strength=4)]
    """
    points = []
    for lower, upper in density.support:
        breaks = breaks_of(function, X, lower, upper)
        if breaks.open or function.has(sp.floor):
            return None
        for place in sp.ordered(breaks.points):
            sides = [side for side, end in ((1, upper), (-1, lower)) if place != end]
            try:
                points += _singularity_at(function, place, sides)
            except NoAnswerError:
                return None
    return points


def _singularity_at(function: sp.Expr, place: sp.Expr, sides: list[int]) -> Iterator[Singularity]:
    """Yield the sharpest term at which the expansions on the two sides are not those of one smooth function."""
    with ctx.workprec(_BITS):
        if not any(balls(switch, {X: balls(place)}).contains(0) for switch in switches(function, [X])):
            raise NoAnswerError("The break is known only roughly.")
        series = [_expansion(function.xreplace({X: place + side * _STEP}), _HIGHEST_POWER) for side in sides]
        for power, logs in sorted({key for terms in series for key in terms}, key=lambda key: (key[0], -key[1])):
            if len(sides) == 1 or logs:
                if logs or not power.is_Integer:
                    yield Singularity(place, power, None)
                    return
                continue
            right, left = (terms.get((power, 0), sp.S.Zero) for terms in series)
            phase = sp.pi * power
            strength = sp.gamma(power + 1) ** 2 * ((right - left * sp.cos(phase)) ** 2 + (left * sp.sin(phase)) ** 2)
            if not balls(strength).contains(0):
                yield Singularity(place, power, strength)
                return


def _expansion(expr: sp.Expr, limit: float) -> dict[tuple[sp.Expr, int], sp.Expr]:
    """Give the coefficients that are not 0, by the powers of _STEP and of its logarithm."""
    expander = Expander({X: arb(1)}, limit)
    try:
        series = expander(expr)
        return {key: value for key, value in series.terms.items() if not expander.vanishes(value)}
    except (NoSeriesError, TooShortError):
        raise NoAnswerError("The formula cannot be expanded at its break.") from None


def fixed_breaks(problem: Problem, with_ends: bool) -> list[sp.Expr] | None:
    """List the x at which a kernel may fail to be smooth for every y. None means that they are not all known."""
    if problem.survey is None or not problem.survey.switch_set.is_complete:
        return None
    support = problem.density.support
    ends = {end for piece in support for end in piece}
    points = problem.survey.switch_set.points - (set() if with_ends else ends)
    return [point for point in sp.ordered(points) if any(is_between(low, point, high) for low, high in support)]


def increment_power(problem: Problem, place: sp.Expr) -> sp.Expr:
    """Give the σ, up to 2, with which the increments of a draw over a distance r near a point have the variance r^σ."""
    kernel, lower, upper = problem.kernel.expr, problem.density.lower, problem.density.upper
    sides = [side for side, end in ((1, upper), (-1, lower)) if place != end]
    pairs = [(side, 2 * side) for side in sides]
    if len(sides) == 2:
        pairs.append((-1, 1))

    def covariance(a: int, b: int) -> sp.Expr:
        return kernel.xreplace({X: place + a * _STEP, Y: place + b * _STEP})

    powers = [sp.Integer(2)]
    with ctx.workprec(_BITS):
        for a, b in pairs:
            variance = covariance(a, a) + covariance(b, b) - 2 * covariance(a, b)
            powers += [power for power, _ in _expansion(variance, 2.5)]
    return min(powers)
