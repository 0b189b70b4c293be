"""The points at which a function or a kernel on the line is not smooth, and how rough it is there."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.series import Expander, NoSeriesError, TooShortError
from theorywb.algebra.switches import resolved, sign_at, switches
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.cases import with_steps
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.survey import breaks_of
from theorywb.intervals.zeros import is_between
from theorywb.model.densities.density import Density
from theorywb.model.problem import Problem

_BITS = 2048  # enough to tell a faint step from none
_HIGHEST_POWER = 8.5  # of the distance from a point, up to which a function is expanded there
_NEARBY = 1e-30  # a relative distance that is far above the error of a break that was found by bisection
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
    try:
        function = with_steps(function, {X: (density.lower, density.upper)})
    except InputError:  # a floor takes too many steps
        return None
    points: list[Singularity] = []
    for lower, upper in density.support:
        breaks = breaks_of(function, X, lower, upper)
        if breaks.open:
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
            yield from _singularity_near(function, place)
            return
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


def _singularity_near(function: sp.Expr, place: sp.Expr) -> Iterator[Singularity]:
    """At a break without a formula, find the first derivative in which the formulas on its two sides differ."""
    centre = balls(place)
    beside = [{X: centre + side * _NEARBY * (1 + abs(centre))} for side in (1, -1)]
    right, left = (resolved(function, partial(sign_at, point)) for point in beside)
    for switch in switches(right, [X]) | switches(left, [X]):
        if not balls(switch, beside[0]) * balls(switch, beside[1]) > 0:
            raise NoAnswerError("A root or a logarithm is singular at a break that has no formula.")
    terms = _expansion((right - left).xreplace({X: place + _STEP}), _HIGHEST_POWER)
    jumps = {power: sp.factorial(power) * value.evalf(17) for (power, _), value in terms.items()}
    # The error of the place turns a little of each jump into one of the derivative before it.
    largest = max(map(abs, jumps.values()), default=0)
    real = [power for power, jump in jumps.items() if abs(jump) > _NEARBY * largest]
    if real:
        yield Singularity(place.evalf(17), min(real), jumps[min(real)] ** 2)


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
    kernel = problem.kernel.expr
    assert kernel is not None
    sides = [side for side, end in ((1, problem.density.upper), (-1, problem.density.lower)) if place != end]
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
