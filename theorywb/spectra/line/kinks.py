"""Where a kernel K(x, y) is not smooth: on its diagonal, along other straight lines, and at fixed values of an input.

We call any such place a *kink*, whether the kernel has a corner there, a jump or a fractional power. A quadrature
converges quickly only if its pieces end at the kinks. They are read from the kernel's *survey*, the analysis of its
formula by interval arithmetic. A callable has no formula, so its kinks are looked for in its values.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy as sp

from theorywb.formulas.symbols import ScaledBesselK, X, Y
from theorywb.intervals.edges import edges
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.regularity import KernelSurvey

# The functions with branch points, which can make a kink worse than a corner.
_BRANCHED = (sp.log, sp.asin, sp.acos, sp.acosh, sp.besselj, sp.bessely, sp.besseli, sp.besselk, ScaledBesselK)

# No further generation of echoes is started once there are this many. Each costs a panel, and later ones are milder.
_MOST_ECHOES = 24

# An echo nearer than this share of the support to a known kink is that kink again, but for rounding.
_SAME_ECHO = 1e-7

# The pairs of nearby quantiles at which the kernel is sliced: near each end and in the middle. They are irregular so as
# not to fall on a kink at a round number.
_SLICES = ((0.011, 0.0137), (0.463, 0.4791), (0.9859, 0.989))

# Only so many kinks of a slice are compared, to limit the time.
_MOST_KINKS_IN_A_SLICE = 40

# Kinks found in slices are the same if they differ by less than this share of the inputs' range. It is tuned.
_SAME_KINK = 1e-5


@dataclass(frozen=True)
class KinkLine:
    """A KinkLine is the straight line y = slope·x + shift, along which a kernel has a kink."""

    slope: float
    shift: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.slope * x + self.shift

    def is_among(self, others: Iterable[KinkLine], x: np.ndarray) -> bool:
        """Return whether one of the other lines cannot be told from this one at the points x."""
        return any(abs(self(x) - other(x)).max() < _SAME_KINK * np.ptp(x) for other in others)


# The line x = y.
DIAGONAL = KinkLine(1.0, 0.0)


@dataclass(frozen=True)
class Kinks:
    """Kinks are the places where a kernel is not smooth.

    Attributes
    ----------
    lines
        The straight lines of kinks, other than the diagonal.
    points
        The values of either input at which the kernel has a kink whatever the other input is.
    fractional
        Whether a kink may be worse than a corner, like |x − y|^0.3, so that quadrature nodes must crowd towards it.
    on_diagonal
        Whether a kink may lie on x = y.
    is_curved
        Whether a kink lies along a curve, which the quadrature does not follow.
    """

    lines: tuple[KinkLine, ...] = ()
    points: frozenset[sp.Expr] = frozenset()
    fractional: bool = False
    on_diagonal: bool = True
    is_curved: bool = False

    def echoes(self, sources: set[sp.Expr], lower: float, upper: float) -> set[sp.Expr]:
        """Return the *echoes* of some points between two ends: their images under the lines, and the images of those.

        If φ·f has a kink at a source, such as an end of the support, then λφ(x) = ∫K(x, y) φ(y) f(y) dy has a milder
        one at each x where a line of kinks passes over that source. So panels must end at the echoes too.
        """
        known = [float(source) for source in sources]
        span = min(upper - lower, 1 + max(map(abs, known), default=0))  # finite even if the support is not
        echoes: set[sp.Expr] = set()
        generation = known[:]
        while generation and len(echoes) < _MOST_ECHOES:
            images = sorted(line.slope * x + line.shift for line, x in product(self.lines, generation))
            generation = []
            for x in images:
                if lower < x < upper and all(abs(x - other) > _SAME_ECHO * span for other in known):
                    known.append(x)
                    generation.append(x)
                    echoes.add(sp.Rational(x))
        return echoes


def find_kinks(kernel: Kernel, survey: KernelSurvey | None, origin: sp.Expr, quantiles: np.ndarray) -> Kinks:
    """Return the kinks in the coordinate x − origin, which the `kernel` and the inputs' `quantiles` are in already.

    They come from the survey, which is in x. If there is none, or it is not complete, slices of the kernel are
    searched.
    """
    if survey is None:
        return _kinks_from_slices(kernel, quantiles)
    switches = survey.switch_set
    lines = _straight_lines(switches.curves, origin)
    is_curved = len(lines) < len(switches.curves)
    points = {point - origin for point in switches.points}
    if not switches.is_complete:
        sliced = _kinks_from_slices(kernel, quantiles)
        lines += [line for line in sliced.lines if not line.is_among(lines, quantiles)]
        points |= {point for point in sliced.points if all(abs(point - other) > 1e-9 for other in points)}
    on_diagonal = switches.on_diagonal or not switches.is_complete
    return Kinks(tuple(lines), frozenset(points), _may_be_fractional(survey.expr), on_diagonal, is_curved)


def _straight_lines(curves: Iterable[sp.Expr], origin: sp.Expr) -> list[KinkLine]:
    """Return those of the curves y = g(x) that are straight, with both inputs measured from the origin."""
    lines = []
    for curve in sp.ordered(curves):
        shifted = sp.expand(curve.xreplace({X: X + origin}) - origin)
        slope = shifted.diff(X)
        if not slope.has(X):
            lines.append(KinkLine(float(slope), float(shifted.xreplace({X: sp.S.Zero}))))
    return lines


def _may_be_fractional(expr: sp.Expr) -> bool:
    """Return whether a formula applies a fractional power, or a function with a branch point, to its inputs."""
    fractional_powers = (power for power in expr.atoms(sp.Pow) if not power.exp.is_Integer)
    return any(part.has(X, Y) for part in (*fractional_powers, *expr.atoms(*_BRANCHED)))


def _kinks_from_slices(kernel: Kernel, quantiles: np.ndarray) -> Kinks:
    """Return the kinks that pairs of nearby slices agree on. Their order is unknown, so it may be fractional."""
    tolerance = _SAME_KINK * (quantiles[-1] - quantiles[0])
    lines = [DIAGONAL]
    points: list[sp.Expr] = []
    for probabilities in _SLICES:
        y, nearby_y = np.quantile(quantiles, probabilities)
        for x, slope in _matching_kinks(kernel, y, nearby_y, quantiles, tolerance):
            if not slope:
                if all(abs(x - other) > tolerance for other in points):
                    points.append(x)
                continue
            # A kernel is symmetric, so the line's mirror image in the diagonal is a line of kinks too.
            for line in (KinkLine(slope, y - slope * float(x)), KinkLine(slope, float(x) - slope * y)):
                if not line.is_among(lines, quantiles):
                    lines.append(line)
    return Kinks(tuple(lines[1:]), frozenset(points), fractional=True)


def _matching_kinks(
    kernel: Kernel, y: float, nearby_y: float, quantiles: np.ndarray, tolerance: float
) -> Iterator[tuple[sp.Expr, int]]:
    """Yield the kinks x of the slice K(·, y) that the nearby slice has too, each with its slope dx/dy: 0, 1 or −1."""

    def kinks_of_slice(at: float) -> list[sp.Expr]:
        return edges(lambda x: kernel(x, at), quantiles[0], quantiles[-1])[:_MOST_KINKS_IN_A_SLICE]

    for x, nearby_x, slope in product(kinks_of_slice(y), kinks_of_slice(nearby_y), (0, 1, -1)):
        if abs(float(nearby_x) - float(x) - slope * (nearby_y - y)) <= tolerance:
            yield x, slope
