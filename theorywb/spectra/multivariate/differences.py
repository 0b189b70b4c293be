"""How a formula depends on x − y: where it switches, and which terms are finer than the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import ctx

from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, X, subexpressions
from theorywb.intervals.survey import breaks_of, survey
from theorywb.intervals.zeros import range_of
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.stationary import OSCILLATING
from theorywb.model.kernels.structure import KernelStructure


@dataclass(frozen=True)
class Detail:
    """A term of a kernel. Its peak at x = y has this `width`, and along each axis it turns through these `phases`."""

    term: sp.Expr
    width: float
    phases: np.ndarray


def breaks_in_differences(kernel: Kernel, span: float) -> list[float]:
    """The distances along an axis at which a stationary formula switches, as at the end of a compact support."""
    profile = kernel.structure.in_differences
    if profile is None:
        return []
    rays = (profile.xreplace(_ray(x, kernel.space)) for x, _ in kernel.space.pairs)
    return sorted({float(at) for ray in rays for at in breaks_of(ray, X, sp.S.Zero, sp.Rational(span)).points} - {0.0})


def _ray(axis: sp.Symbol, space: Space) -> dict[sp.Symbol, sp.Expr]:
    """The difference X along one axis."""
    return {x: sp.S.Zero for x, _ in space.pairs} | {axis: X, DISTANCE: X}


def details(kernel: Kernel, span: float) -> list[Detail]:
    """For each term, from a survey of its stationary parts along each axis, for differences up to `span`."""
    found = []
    for term in kernel.structure.terms_exposing_scales:
        profiles = list(_stationary_parts(term, kernel.space))
        along = [_along(profiles, x, kernel.space, sp.Rational(span)) for x, _ in kernel.space.pairs]
        widths, phases = zip(*along, strict=True)
        found.append(Detail(term, min(widths), np.array(phases)))
    return found


def _stationary_parts(expr: sp.Expr, space: Space) -> Iterator[sp.Expr]:
    """The largest ones, in the differences."""
    pending, seen = [expr], set()
    while pending:
        if (part := pending.pop()) not in seen and not part.is_number:
            seen.add(part)
            if (profile := KernelStructure(part, space).in_differences) is None:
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
            for wave in (part for part in subexpressions(profile) if isinstance(part, OSCILLATING)):
                low, high = range_of(wave.args[-1], X, Interval.between(sp.S.Zero, span)) or EVERYTHING
                phases.append(float(high) - float(low))
    return min(widths), max(phases)
