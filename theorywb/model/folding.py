"""A periodic problem on the line, reduced to one period.

A kernel with the period p cannot tell inputs that are p apart. So its eigenvalues under a density f are those under the
*folded* density f(x) + f(x + p) + f(x + 2p) + …, on the first period alone.

The law for the eigenvalues needs this. It takes the kink on the diagonal to be the only one so sharp, but a periodic
kernel repeats that kink wherever x − y is a multiple of p.
"""

from __future__ import annotations

import math

import sympy as sp

from theorywb.formulas.enclosure import slope
from theorywb.formulas.symbols import X, subexpressions
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.problem import Problem

# A density that is not constant gets a term for each period, so past this many its formula is too slow. It is tuned.
_MOST_PERIODS = 20


def folded(problem: Problem) -> Problem | None:
    """Return the problem on its first period, with the densities of all the periods added.

    It is None unless the kernel is periodic, and the density is a formula on a bounded interval of more than one
    period, and of at most _MOST_PERIODS unless it is constant. Neither may have parameters. A weight that keeps its
    mass is not folded, since the new density is normalised.

    >>> density = folded(Problem.read("exp(-abs(sin(pi*(x - y))))", "uniform(0, 3)")).density
    >>> density.lower, density.upper
    (0, 1)
    """
    density = problem.density
    shape: sp.Expr = density.shape.expr
    width = density.upper - density.lower
    has_formulas = problem.kernel.expr is not None and shape is not None
    if not has_formulas or problem.parameters or not density.normalize or not width.is_finite:
        return None
    period = _period(problem.kernel.expr)
    if period is None:
        return None
    count = math.ceil(width / period)
    if count < 2 or (count > _MOST_PERIODS and shape.has(X)):
        return None

    summed = LineFunction(_sum_over_periods(density, period, count), what=density.shape.what)
    on_one_period = Density(summed, density.lower, density.lower + period, text=density.text)
    return Problem(problem.kernel, Line(on_one_period))


def _sum_over_periods(density: Density, period: sp.Expr, count: int) -> sp.Expr:
    """Return the sum of the density's shape over `count` periods, of which the last may be incomplete."""
    shape: sp.Expr = density.shape.expr
    if shape.has(X):
        *complete, last = (shape.xreplace({X: X + j * period}) for j in range(count))
    else:
        complete = [(count - 1) * shape]
        last = shape

    last_width = density.upper - density.lower - (count - 1) * period
    if last_width != period:
        # The last term stops where the support does. Its argument is clamped, since it may have no value beyond.
        end = density.lower + last_width
        last = last.xreplace({X: sp.Min(X, end, evaluate=False)}) * (1 + sp.sign(end - X)) / 2
    return sp.Add(*complete, last)


def _period(kernel: sp.Expr) -> sp.Expr | None:
    """Return a period of a kernel's formula in x; None if none is found.

    Two are tried: half the period of its slowest sine or cosine, which suits |sin| and sin², and then the whole.
    """
    waves = [part for part in subexpressions(kernel) if isinstance(part, sp.sin | sp.cos) and part.has(X)]
    frequencies = [abs(slope(wave.args[0], X)) for wave in waves]
    if not frequencies or not all(frequency.is_number and frequency.is_positive for frequency in frequencies):
        return None

    def shifted(distance: sp.Expr) -> sp.Expr:
        # Expanding the phases lets SymPy take multiples of π out of them.
        moved = {wave: wave.func(sp.expand(wave.args[0].xreplace({X: X + distance}))) for wave in waves}
        return kernel.xreplace(moved | {X: X + distance})

    half_period = sp.pi / min(frequencies)
    for period in (half_period, 2 * half_period):
        if shifted(period) == shifted(sp.S.Zero):
            return period
    return None
