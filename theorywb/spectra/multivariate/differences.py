"""How a formula depends on x − y: whether it is stationary, and which terms are finer than the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import ctx

from theorywb.algebra.exact import count_terms, is_zero
from theorywb.algebra.separation import is_long
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, Y_NORM, X, subexpressions
from theorywb.intervals.survey import breaks_of, survey
from theorywb.intervals.zeros import range_of
from theorywb.model.kernels.kernel import Kernel

_MOST_EXPANDED = 200  # terms
_LONGEST_COMPARED = 60  # operations of a formula that is searched for an identity
_WAVES = (sp.sin, sp.cos, sp.sinc, sp.besselj)


@dataclass(frozen=True)
class Detail:
    """A term of a kernel. Its peak at x = y has this `width`, and along each axis it turns through these `phases`."""

    term: sp.Expr
    width: float
    phases: np.ndarray


def is_even(expr: sp.Expr, variable: sp.Symbol) -> bool:
    """Whether algebra shows that the sign of the variable does not matter."""
    plain, mirrored = (_expanded(expr.xreplace({variable: side})) for side in (variable, -variable))
    return plain == mirrored or (sp.count_ops(expr) <= _LONGEST_COMPARED and is_zero(plain - mirrored))


def is_stationary(kernel: Kernel) -> bool:
    """Whether the formula depends only on |x_1 − y_1|, …, |x_d − y_d|."""
    profile = _in_differences(kernel.expr, kernel.space)
    return profile is not None and all(is_even(profile, x) for x, _ in kernel.space.pairs)


def _in_differences(expr: sp.Expr, space: Space) -> sp.Expr | None:
    """The formula with each x_i standing for x_i − y_i; None if it needs more than these and the distance."""
    if expr.has(X_NORM, Y_NORM) or (expr.has(DOT) and len(subexpressions(expr)) > _LONGEST_COMPARED):
        return None
    held = sp.Dummy(nonnegative=True)
    moved = space.in_coordinates(expr.xreplace({DISTANCE: held})).xreplace({x: x + y for x, y in space.pairs})
    profile = _expanded(moved)
    return None if profile.has(*(y for _, y in space.pairs)) else profile.xreplace({held: DISTANCE})


@lru_cache(maxsize=4096)
def _expanded(expr: sp.Expr) -> sp.Expr:
    """With min and max of two written by abs, and the polynomials inside multiplied out, so that like terms cancel."""
    if expr.is_Atom:
        return expr
    parts = [_expanded(part) for part in expr.args]
    if isinstance(expr, sp.Min | sp.Max):
        if len(parts) > 2:
            return expr.func(*parts, evaluate=False)
        return (sum(parts) + (1 if isinstance(expr, sp.Max) else -1) * sp.Abs(_expanded(parts[0] - parts[1]))) / 2
    built = expr if tuple(parts) == expr.args else expr.func(*parts)
    is_short = built.is_polynomial() and count_terms(built) <= _MOST_EXPANDED
    return sp.expand(built) if is_short else built


def breaks_in_differences(kernel: Kernel, span: float) -> list[float]:
    """The distances along an axis at which a stationary formula switches, as at the end of a compact support."""
    if kernel.expr is None or (profile := _in_differences(kernel.expr, kernel.space)) is None:
        return []
    rays = (profile.xreplace(_ray(x, kernel.space)) for x, _ in kernel.space.pairs)
    return sorted({float(at) for ray in rays for at in breaks_of(ray, X, sp.S.Zero, sp.Rational(span)).points} - {0.0})


def _ray(axis: sp.Symbol, space: Space) -> dict[sp.Symbol, sp.Expr]:
    """The difference X along one axis."""
    return {x: sp.S.Zero for x, _ in space.pairs} | {axis: X, DISTANCE: X}


def details(kernel: Kernel, span: float) -> list[Detail]:
    """For each term, from a survey of its stationary parts along each axis, for differences up to `span`."""
    if kernel.expr is None:
        return []
    found = []
    for term in [kernel.expr] if is_long(kernel.expr) else _terms(kernel.expr):
        profiles = list(_stationary_parts(term, kernel.space))
        along = [_along(profiles, x, kernel.space, sp.Rational(span)) for x, _ in kernel.space.pairs]
        widths, phases = zip(*along, strict=True)
        found.append(Detail(term, min(widths), np.array(phases)))
    return found


def _terms(expr: sp.Expr) -> list[sp.Expr]:
    """With a product multiplied into the sums of several kernels that it holds."""
    if expr.is_Add:
        return [term for part in expr.args for term in _terms(part)]
    for k, factor in enumerate(expr.args if expr.is_Mul and count_terms(expr) <= _MOST_EXPANDED else ()):
        if factor.is_Add and factor.has(sp.exp, *_WAVES):
            others = sp.Mul(*expr.args[:k], *expr.args[k + 1 :])
            return [term for part in factor.args for term in _terms(others * part)]
    return [expr]


def _stationary_parts(expr: sp.Expr, space: Space) -> Iterator[sp.Expr]:
    """The largest ones, in the differences."""
    pending, seen = [expr], set()
    while pending:
        if (part := pending.pop()) not in seen and not part.is_number:
            seen.add(part)
            if (profile := _in_differences(part, space)) is None:
                pending += part.args
            else:
                yield profile


def _along(profiles: list[sp.Expr], axis: sp.Symbol, space: Space, span: sp.Expr) -> tuple[float, float]:
    """The least width of a peak at 0, and the largest phase of a wave; a peak elsewhere counts as a wave."""
    widths, phases = [np.inf], [0.0]
    for profile in (profile.xreplace(_ray(axis, space)) for profile in profiles):
        peaks = survey(profile, X, sp.S.Zero, span).peaks
        widths += [peak.width for peak in peaks if peak.place == 0]
        phases += [float(span) / peak.width for peak in peaks if peak.place != 0]
        with ctx.workprec(BITS):
            for wave in (part for part in subexpressions(profile) if isinstance(part, _WAVES)):
                low, high = range_of(wave.args[-1], X, Interval.between(sp.S.Zero, span)) or EVERYTHING
                phases.append(float(high) - float(low))
    return min(widths), max(phases)
