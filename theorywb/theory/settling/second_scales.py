"""The second scales that a problem's formulas show, at which a leading term that seems to have settled may fail again.

A faint narrow term of a kernel, or a late bump in given eigenvalues, counts only from some large z on. Sums over the
spectrum see it only if they are taken near that z, and only if the solver has resolved the modes that it touches.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, Values, X, Z
from theorywb.intervals.survey import survey
from theorywb.model.inputs import Independent, Line, Sphere
from theorywb.model.problem import Problem
from theorywb.spectra.core import refiner
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.source import FormulaSource

Stretch = tuple[float, float]  # of log z

_LAG = sp.Dummy("lag", positive=True)
_SAME_WIDTH = 4  # widths within this factor of each other are one scale
_RESOLVED = 70  # the eigenvalues that the solver's first stage resolves, beyond which its sums follow a law
_COUNT_AGREES = 1.25  # the factor within which the leading law must count those, if the sums are to be trusted beyond
_NEAR_A_SCALE = 30  # a feature can come and go while the count is within this factor of the modes that it touches
_MOST_AXES = 4  # along which a kernel in several dimensions is examined
_POINTS = 2000  # drawn from the inputs, to see how far they spread
_QUANTILES = (0.001, 0.999)  # between which the inputs are taken to lie
_LOG_Z = np.arange(2.0, 690)  # at which the leading law's count is looked up


@dataclass(frozen=True)
class Scales:
    """Sums must be taken densely over the `stretches`. `doubt` says why they cannot be trusted, if they cannot."""

    stretches: tuple[Stretch, ...] = ()
    doubt: str | None = None


def scales_of(source: Source, growth: Growth) -> Scales:
    if isinstance(source, FormulaSource):
        return Scales(tuple(source.irregular_stretches()))
    problem = source.problem
    if problem is None or problem.kernel.expr is None or source.rank:
        return Scales()
    terms = list(problem.kernel.structure.infinite_rank_terms)
    try:
        by_axis = list(_modes_touched(problem, terms))
    except (InputError, NoAnswerError):
        return Scales(doubt="The formula of the kernel could not be searched for a second scale.")
    has_two_widths = any(max(modes) > _SAME_WIDTH * min(modes) for modes in by_axis if modes)
    if len(terms) <= 1 and not has_two_widths and not _has_uneven_density(problem):
        return Scales()

    narrowest = max((max(modes) for modes in by_axis if modes), default=1.0)
    if source.is_exact and not has_two_widths:  # its sums are right at every z, and no term comes and goes
        return Scales()
    if source.is_exact and isinstance(problem.inputs, Line):
        counts = _leading_counts(growth, _LOG_Z)
        first, last = np.interp([narrowest / _NEAR_A_SCALE, narrowest * _NEAR_A_SCALE], counts, _LOG_Z)
        return Scales(((float(first), float(last)),))
    return Scales(doubt=_doubt(source, growth, narrowest ** min(problem.inputs.dim, _MOST_AXES)))


def _doubt(source: Source, growth: Growth, modes_touched: float) -> str | None:
    """The solver's sums hold beyond its eigenvalues only if no feature is narrower, and the leading term rules them."""
    if modes_touched > _RESOLVED:
        return "The kernel has a second scale, which is too narrow for the eigenvalues that were resolved."
    try:
        values = refiner.eigenvalues(source, _RESOLVED, 2, or_fewer=True).value
    except NoAnswerError:
        return "The problem has a second scale, and too few eigenvalues were resolved to see past it."
    resolved = [value for value in values if value > 0]
    counted = _leading_counts(growth, np.array([-float(mp.log(resolved[-1]))]))[0]
    if 1 / _COUNT_AGREES < counted / len(resolved) < _COUNT_AGREES:
        return None
    return "The problem has a second scale, and the leading term takes over beyond the eigenvalues that were resolved."


def _leading_counts(growth: Growth, log_z: np.ndarray) -> np.ndarray:
    """Give the number of eigenvalues above 1/z by the leading term of D."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.broadcast_to(floats(growth.count({}), {Z: np.exp(log_z)}), log_z.shape))


def _has_uneven_density(problem: Problem) -> bool:
    """Say whether a density is a sum of unlike parts, of which a faint one may hold many of the modes."""
    if not isinstance(problem.inputs, Line | Independent):
        return False
    densities = [problem.density] if isinstance(problem.inputs, Line) else problem.inputs.groups
    shapes = [density.shape.expr for density in densities if density.shape.expr is not None]
    return any(not part.is_polynomial(X) for shape in shapes for part in shape.atoms(sp.Add))


def _modes_touched(problem: Problem, terms: list[sp.Expr]) -> Iterator[list[float]]:
    """For each of a few lines through the inputs, list how often each feature of the kernel fits along it."""
    for on_the_line, span in _lines(problem):
        widths = []
        for part in (part for term in terms for part in _factors(term)):
            along = part.xreplace(on_the_line)
            peaks = survey(along, _LAG, sp.S.Zero, span).peaks if along.has(_LAG) else ()
            widths += [min(peak.width for peak in peaks)] if peaks else []
        yield [max(float(span) / width, 1.0) for width in widths]


def _factors(expr: sp.Expr) -> Iterator[sp.Expr]:
    """Take a formula apart at its sums and products, so that a faint part is examined by itself."""
    if expr.is_Add or expr.is_Mul:
        for part in expr.args:
            yield from _factors(part)
    else:
        yield expr
        for inner in expr.args:
            if inner.atoms(sp.exp):
                yield from _factors(inner)


def _lines(problem: Problem) -> Iterator[tuple[Values, sp.Expr]]:
    """Yield the kernel's symbols in terms of the _LAG between two inputs on a line, with the length of that line."""
    space = problem.kernel.space
    if isinstance(problem.inputs, Sphere):
        yield {DOT: sp.cos(_LAG), DISTANCE: 2 * sp.sin(_LAG / 2), X_NORM: sp.S.One, Y_NORM: sp.S.One}, sp.Integer(3)
        return
    points = np.reshape(problem.inputs.sample(_POINTS), (-1, space.dim))
    ends = np.quantile(points, _QUANTILES, axis=0)
    low = [sp.Rational(repr(float(end))) for end in ends[0]]
    start = {symbol: low[axis] for axis, pair in enumerate(space.pairs) for symbol in pair}
    for axis, (x, _) in enumerate(space.pairs[:_MOST_AXES]):
        moved = {**start, x: low[axis] + _LAG}
        derived = {symbol: space.in_coordinates(symbol).xreplace(moved) for symbol in (DOT, X_NORM, Y_NORM)}
        yield {**moved, **derived, DISTANCE: _LAG}, sp.Rational(f"{ends[1, axis] - ends[0, axis]:.3g}")
