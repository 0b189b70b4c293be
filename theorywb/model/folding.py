"""A periodic kernel cannot tell inputs a period apart, so its eigenvalues are those of one period."""

from __future__ import annotations

import math

import sympy as sp

from theorywb.formulas.enclosure import slope
from theorywb.formulas.symbols import X, subexpressions
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.problem import Problem

_MOST_PERIODS = 20  # over which a density that is not constant is summed


def folded(problem: Problem) -> Problem | None:
    """The problem on its first period, with the densities of all periods added; None if it does not span several.

    >>> density = folded(Problem.read("exp(-abs(sin(pi*(x - y))))", "uniform(0, 3)")).density
    >>> density.lower, density.upper
    (0, 1)
    """
    density, expr = problem.density, problem.kernel.expr
    if expr is None or (shape := density.shape.expr) is None or problem.parameters or not density.normalize:
        return None
    if not (width := density.upper - density.lower).is_finite or (period := _period(expr)) is None:
        return None
    count = math.ceil(width / period)
    if count < 2 or (count > _MOST_PERIODS and shape.has(X)):
        return None
    if shape.has(X):
        *whole, last = (shape.xreplace({X: X + j * period}) for j in range(count))
    else:
        whole, last = [(count - 1) * shape], shape
    if (rest := width - (count - 1) * period) != period:
        end = density.lower + rest
        last = last.xreplace({X: sp.Min(X, end, evaluate=False)}) * (1 + sp.sign(end - X)) / 2
    summed = LineFunction(sp.Add(*whole, last), what=density.shape.what)
    return Problem(problem.kernel, Line(Density(summed, density.lower, density.lower + period, text=density.text)))


def _period(expr: sp.Expr) -> sp.Expr | None:
    """Half or all of the period of the slowest wave, if a shift of x by that leaves the formula as it is."""
    waves = [part for part in subexpressions(expr) if isinstance(part, sp.sin | sp.cos) and part.has(X)]
    rates = [abs(slope(wave.args[0], X)) for wave in waves]
    if not rates or not all(rate.is_number and rate.is_positive for rate in rates):
        return None

    def shifted(by: sp.Expr) -> sp.Expr:
        moved = {wave: wave.func(sp.expand(wave.args[0].xreplace({X: X + by}))) for wave in waves}
        return expr.xreplace(moved | {X: X + by})

    half = sp.pi / min(rates)
    return next((period for period in (half, 2 * half) if shifted(period) == shifted(sp.S.Zero)), None)
