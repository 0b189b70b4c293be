"""One input with a density on the line.

Here nearly everything can be done better than by random draws. Integrals come from the density's own quadrature, and
points are placed at chosen quantiles. A *stratum* is an interval of probabilities, and so, through the quantile
function, an interval of inputs with a known mass.

`base.Inputs` says what each method is for. The docstrings here say how it is done for this kind of inputs.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import Values, X
from theorywb.intervals.cover import DivergentError
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density
from theorywb.model.densities.shape import Shape, switched_off
from theorywb.model.inputs.base import GREATEST_PROBABILITY, LEAST_PROBABILITY, Inputs, Probes
from theorywb.model.inputs.validity import check_covariance
from theorywb.model.inputs.variance import LargestVariance, largest_variance, prior_variance
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

# Inputs whose median is further from 0 than this many times their spread get an origin of their own. Nearer than that,
# measuring from 0 costs their differences only about one digit.
_FAR_FROM_ZERO = 8

_THINNEST = 1e-14  # the probability of a stratum that is not halved again, since doubles near 1 are 1e-16 apart

# Halving may multiply the number of strata by this factor, and add this many more. Both are tuned, to limit the work.
_MOST_GROWTH = 4
_SPARE_STRATA = 300

# The sizes of the sets of points below are tuned: more points see finer detail, and take longer.
_SIGN_PROBABILITIES = np.linspace(0.005, 0.995, 397)  # an irregular number of them, so as not to follow a period
_PLOT_POINTS = 400  # along a curve
_PROBE_STRATA = 1500  # of `probes`, before any are halved
_RAREST_PROBE = 1e-13  # the probability beyond the outermost of those
_ASCENDING_STRATA = 160  # of `ascending_points`, before any are halved

# The factor by which the density may vary across a stratum of those two sets. A mean is taken over the probes, so it
# has to be near 1 there. The ascending points only have to reach everywhere. Both are tuned.
_PROBE_RATIO = 1.05
_ASCENDING_RATIO = 4

_GOLDEN_FRACTION = 0.6180339887  # its multiples, modulo 1, are spread evenly and follow no period


@dataclass(frozen=True)
class Line(Inputs):
    """A Line is one input with a `density`, or with a weight whose mass is not 1."""

    density: Density
    dim = 1
    is_line = True

    @property
    def text(self) -> str:
        return self.density.text

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.density.quantile(uniform[..., 0])

    @property
    def independent_densities(self) -> tuple[Density]:
        return (self.density,)

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return self.density.parameters

    def substituted(self, values: Values) -> Self:
        return replace(self, density=self.density.substituted(values))

    @property
    def is_probability(self) -> bool:
        return self.density.is_probability

    def announce(self) -> None:
        self.density.announce()

    # The support

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [(self.density.lower, self.density.upper)]

    @cached_property
    def origin(self) -> sp.Expr:
        """0, or for inputs far from 0 an exact number near their median.

        It is the anchor of the nearest quadrature panel, which is the exact point from which that panel is measured.
        """
        low, median, high = self.density.quantile([0.1, 0.5, 0.9])
        if abs(median) <= _FAR_FROM_ZERO * (high - low):
            return sp.S.Zero
        mesh = self.density.cover.mesh
        return mesh.anchor[abs(mesh.base - median).argmin()]

    def into_support(self, x: np.ndarray) -> np.ndarray:
        """Return the nearest point of the support to each point. The support may be several intervals."""
        in_each_interval = np.array([x.clip(float(start), float(stop)) for start, stop in self.density.support])
        nearest = abs(in_each_interval - x).argmin(axis=0)
        return in_each_interval[nearest, np.arange(len(x))]

    def uniform_on_support(self) -> Line | None:
        """Return the uniform density on the same support, from which the rate of the largest information gain starts.

        It has the gaps of the support only if the density has no parameters. It is None if the support is unbounded.
        """
        support = self.ranges if self.parameters else self.density.support
        lower = support[0][0]
        upper = support[-1][1]
        if (upper - lower).is_infinite:
            return None
        shape = sp.S.One
        if len(support) > 1:
            shape = sp.Add(*(switched_off(Shape(sp.S.One, start, stop)) for start, stop in support))
        return Line(Density(LineFunction(shape), lower, upper, text="the uniform density"))

    def windows(self, depth: float) -> Windows:
        """Return the neighbourhoods that bound the posterior variance, down to exp(−depth) times a typical density."""
        return Windows.of_density(self.density, depth)

    # Points at chosen quantiles

    def sign_points(self) -> np.ndarray:
        """Return the quantiles at which the arbitrary sign of each eigenfunction is fixed."""
        return self.density.quantile(_SIGN_PROBABILITIES)

    def points_to_plot(self) -> np.ndarray:
        return np.linspace(*self.density.extent, _PLOT_POINTS)

    def strata(self, count: int, rarest: float, ratio: float) -> np.ndarray:
        """Return the edges, as probabilities, of an even number of strata: `count` equal ones, halved where needed.

        At large n much of the error sits where inputs are rare, in tails and between peaks, and equal strata would
        hardly ever put a point there. So a stratum is halved until the density varies by less than `ratio` across it,
        or its probability is below `rarest`. The ratio is squared if that takes too many strata.

        A simulation puts a test input in each stratum. Their number is even so that a coarser rule can pair them.
        """
        edges = np.linspace(0, 1, count + 1)
        while len(edges) < _MOST_GROWTH * count + _SPARE_STRATA:
            is_uneven = self._log_variation(edges) > np.log(ratio)
            can_be_halved = np.diff(edges) > max(rarest, _THINNEST)
            halved = np.flatnonzero(is_uneven & can_be_halved)
            if not len(halved):
                has_even_count = len(edges) % 2 == 1
                return edges if has_even_count else np.insert(edges, 1, edges[1] / 2)
            edges = np.insert(edges, halved + 1, (edges[halved] + edges[halved + 1]) / 2)
        return self.strata(count, rarest, ratio * ratio)

    def _log_variation(self, edges: np.ndarray) -> np.ndarray:
        """Return the logarithm of the factor by which the density varies across each stratum.

        A stratum is cut into quarters of equal probability, whose lengths are inversely proportional to the density.
        """
        lengths = np.diff(self.density.quantile(np.linspace(edges[:-1], edges[1:], 5)), axis=0)
        return np.ptp(np.log(abs(lengths) + 1e-300), axis=0)

    def probes(self) -> Probes:
        """Return the points on which a simulation builds and judges a low-rank approximation of the kernel.

        It is built on the edges of fine strata. It is judged at one trial point inside each, which weighs as much as
        its stratum.
        """
        edges = self.strata(_PROBE_STRATA, rarest=_RAREST_PROBE, ratio=_PROBE_RATIO)
        weights = np.diff(edges)
        # The trial points avoid the middles of the strata, which are evenly spaced and could hide a kernel's period.
        places = np.arange(1, len(edges)) * _GOLDEN_FRACTION % 1
        trial = self.density.quantile(edges[:-1] + weights * places)
        everywhere = self.density.quantile(np.clip(edges, _RAREST_PROBE, 1 - _RAREST_PROBE))
        return Probes(everywhere, trial, weights)

    def ascending_points(self) -> np.ndarray:
        """Return the points on which a simulation checks a kernel's state-space form.

        They are the edges of coarse strata, which reach as far into the tails as a random number can.
        """
        edges = self.strata(_ASCENDING_STRATA, rarest=0, ratio=_ASCENDING_RATIO)
        return np.unique(self.density.quantile(np.clip(edges, LEAST_PROBABILITY, GREATEST_PROBABILITY)))

    # A kernel and a true function

    def check(self, kernel: Kernel) -> None:
        self.density.check()
        check_covariance(kernel, self.density, self.origin)

    def trace(self, kernel: Kernel) -> Estimate:
        """Return ∫K(x, x) f(x) dx by quadrature. It raises InputError if that diverges."""
        variance = prior_variance(kernel)
        if variance.expr is not None and not variance.expr.has(X):
            return self.density.shape_mass * self.density.factor * float(variance.expr)
        try:
            return self.density.integral(variance)
        except DivergentError as error:
            raise InputError(
                f"The trace ∫K(x, x) f(x) dx is infinite (it diverges near x = {error.where}), and so is every bound. "
                "Use a density with lighter tails, or restrict it with --domain."
            ) from None

    def largest_variance(self, kernel: Kernel, values: Values) -> LargestVariance | None:
        return largest_variance(kernel, self.density, values)

    def check_square_integrable(self, truth: Truth) -> None:
        """Refuse a true function θ if quadrature shows ∫θ(x)² f(x) dx to diverge."""
        assert isinstance(truth, LineFunction)
        try:
            with suppress(NoAnswerError):  # it is too rough to integrate, but not too large
                self.density.integral(truth.times(truth, truth.what))
        except DivergentError as error:
            raise InputError(
                f"The square of the {truth.what} has an infinite integral under the density (it diverges near "
                f"x = {error.where}), so its errors are infinite too."
            ) from None
