"""Where a kernel is not smooth, apart from its diagonal: along straight lines, and at fixed values of either input."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy as sp

from theorywb.formulas.symbols import ScaledBesselK, X, Y
from theorywb.intervals.edges import edges
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.regularity import KernelSurvey

_BRANCHED = (sp.log, sp.asin, sp.acos, sp.acosh, sp.besselj, sp.bessely, sp.besseli, sp.besselk, ScaledBesselK)
_MOST_ECHOES = 24
_MOST_LINES = 40
_SLICES = ((0.011, 0.0137), (0.463, 0.4791), (0.9859, 0.989))


@dataclass(frozen=True)
class KinkLine:
    """y = slope·x + shift."""

    slope: float
    shift: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.slope * x + self.shift


DIAGONAL = KinkLine(1.0, 0.0)


@dataclass(frozen=True)
class Kinks:
    """`fractional` says that a kink may be worse than a corner, and `on_diagonal` that one may lie on x = y.

    `is_curved` says that one lies along a curve, which the quadrature does not follow.
    """

    lines: tuple[KinkLine, ...] = ()
    points: frozenset[sp.Expr] = frozenset()
    fractional: bool = False
    on_diagonal: bool = True
    is_curved: bool = False

    def echoes(self, sources: set[sp.Expr], lower: float, upper: float) -> set[sp.Expr]:
        """The images of the sources under the lines, again and again: eigenfunctions inherit kinks there."""
        known = [float(source) for source in sources]
        newest = known[:]
        found: set[sp.Expr] = set()
        span = min(upper - lower, 1 + max(map(abs, known), default=0))
        while newest and len(found) < _MOST_ECHOES:
            images, newest = sorted(line.slope * x + line.shift for line in self.lines for x in newest), []
            for x in images:
                if lower < x < upper and all(abs(x - other) > 1e-7 * span for other in known):
                    known.append(x)
                    newest.append(x)
                    found.add(sp.Rational(x))
        return found


def find_kinks(kernel: Kernel, survey: KernelSurvey | None, origin: sp.Expr, quantiles: np.ndarray) -> Kinks:
    """In the coordinate x − origin, which the kernel and the quantiles are in.

    They come from the survey, and from slices of the kernel's values if there is none or it is not complete.
    """
    if survey is None:
        return _from_slices(kernel, quantiles)
    found = survey.switch_set
    shifted = (sp.expand(curve.xreplace({X: X + origin}) - origin) for curve in sp.ordered(found.curves))
    lines = [KinkLine(float(g.diff(X)), float(g.xreplace({X: sp.S.Zero}))) for g in shifted if not g.diff(X).has(X)]
    points, is_curved = {point - origin for point in found.points}, len(lines) < len(found.curves)
    if not found.is_complete:
        sliced = _from_slices(kernel, quantiles)
        lines += [line for line in sliced.lines if not any(_same(line, other, quantiles) for other in lines)]
        points |= {point for point in sliced.points if all(abs(point - other) > 1e-9 for other in points)}
    on_diagonal = found.on_diagonal or not found.is_complete
    return Kinks(tuple(lines), frozenset(points), _may_be_fractional(survey.expr), on_diagonal, is_curved)


def _may_be_fractional(expr: sp.Expr) -> bool:
    roots = (power for power in expr.atoms(sp.Pow) if not power.exp.is_Integer)
    return any(part.has(X, Y) for part in (*roots, *expr.atoms(*_BRANCHED)))


def _same(a: KinkLine, b: KinkLine, x: np.ndarray) -> bool:
    return bool(abs(a(x) - b(x)).max() < 1e-5 * np.ptp(x))


def _from_slices(kernel: Kernel, quantiles: np.ndarray) -> Kinks:
    """Kinks that two nearby slices y = constant agree on: fixed in x, or moving with slope 1 or −1."""
    lower, upper = quantiles[0], quantiles[-1]
    lines = [DIAGONAL]
    points: list[sp.Expr] = []
    for pair in _SLICES:
        y0, y1 = np.quantile(quantiles, pair)
        first, second = (edges(lambda x, y=y: kernel(x, y), lower, upper) for y in (y0, y1))  # type: ignore[misc]
        for a, b, slope in product(first[:_MOST_LINES], second[:_MOST_LINES], (0, 1, -1)):
            if abs(float(b) - float(a) - slope * (y1 - y0)) > 1e-5 * (upper - lower):
                continue
            if not slope:
                points += [a] * all(abs(a - other) > 1e-5 * (upper - lower) for other in points)
                continue
            for line in (KinkLine(slope, y0 - slope * float(a)), KinkLine(slope, float(a) - slope * y0)):
                lines += [line] * (not any(_same(line, other, quantiles) for other in lines))
    return Kinks(tuple(lines[1:]), frozenset(points), fractional=True)
