"""A stationary kernel with a second kink, at a distance R, that is as sharp as the one on its diagonal."""

from __future__ import annotations

from dataclasses import dataclass

import mpmath as mp
import numpy as np
import scipy  # it loads scipy.linalg on first use
import sympy as sp

from theorywb.formulas.symbols import DISTANCE, Values, X, Y
from theorywb.intervals.quadrature import composite
from theorywb.model.densities.density import Density
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import Term, local_symbol
from theorywb.model.kernels.regularity import KernelSurvey
from theorywb.spectra.laws.levels import NoLawError
from theorywb.spectra.laws.widom import lifted

_MOST_POINTS = 400  # a distance R apart, that the law on the line couples


@dataclass(frozen=True)
class Lag:
    """At large ω the spectral density is c(1 + share · cos(ωR + phase))/|ω|^p."""

    distance: float
    share: float

    @staticmethod
    def of(profile: sp.Expr, kink: Term, dim: int, reach: sp.Expr, values: Values) -> Lag | None:
        """None if every kink up to the distance `reach` is milder than that at 0.

        In d dimensions a kink on a sphere counts as milder by (d − 1)/2 than it is along a line.
        """
        valued, kink = profile.xreplace(values), Term(kink.power.xreplace(values), kink.coefficient.xreplace(values))
        survey = KernelSurvey(Kernel(valued.xreplace({DISTANCE: abs(X - Y)})), [(sp.S.Zero, reach)], {})
        limit = float(kink.power) + (dim - 1) / 2
        sharp = {abs(curve - X): power for curve, power in survey.other_kinks.items() if power <= limit}
        if not survey.switch_set.is_complete or len(sharp) > 1 or min(sharp.values(), default=limit) < limit:
            raise NoLawError("The kernel has, or may have, sharp kinks off its diagonal that no law here allows for.")
        if not sharp:
            return None
        (distance,) = sharp
        above, below = (valued.xreplace({DISTANCE: distance + side * (X - Y)}) for side in (1, -1))
        sizes = []  # of the parts that are even and odd about R, in the spectral density on the line
        for part, gain in ((above + below, 0), ((X - Y) * (above - below), 1)):
            terms = local_symbol(Kernel(part), sp.S.Zero) or []
            sizes += [float(term.coefficient) / limit**gain for term in terms[:1] if float(term.power) - gain == limit]
        edge = np.linalg.norm(sizes) * (2 * np.pi * float(distance)) ** ((dim - 1) / 2)
        return Lag(float(distance), abs(edge / float(lifted(kink, dim).coefficient)))

    def mean_factor(self, exponent: float) -> float:
        """The mean of (1 + share · cos θ)^exponent: the least factor that the second kink can put on Widom's law."""
        return float(mp.hyp2f1(-exponent / 2, (1 - exponent) / 2, 1, min(self.share**2, 1)))

    def factor_on_the_line(self, density: Density, exponent: float, whole: float) -> tuple[float, float]:
        """The factor on Widom's law, and its error. `whole` is ∫f^exponent.

        The points x + jR share one local spectral density, a tridiagonal matrix, and the law holds with the trace of
        its power. Points too far out to be coupled are counted at the `mean_factor`.
        """
        low, middle, high = density.quantile(np.array([0, 0.5, 1]))
        first = max(float(density.support[0][0]), 2 * low - middle, middle - _MOST_POINTS * self.distance / 2)
        count = min(_MOST_POINTS, int((min(float(density.upper), 2 * high - middle) - first) / self.distance) + 1)
        breaks = [float(at) for at in (density.lower, density.upper, *density.cover.kinks) if at.is_finite]
        scales = density.quantile(np.linspace(0.02, 0.98, 9))
        cuts = np.unique(np.append((np.append(breaks, scales) - first) % self.distance, [0, self.distance]))

        def factor(order: int) -> tuple[float, float]:
            nodes, weights = composite(cuts, order)
            f = np.nan_to_num(density(first + nodes[:, None] + self.distance * np.arange(count + 1)), posinf=0)
            coupled = (scipy.linalg.eigvalsh_tridiagonal(g, self.share / 2 * np.sqrt(g[1:] * g[:-1])) for g in f)
            traces = [(np.maximum(levels, 0) ** exponent).sum() for levels in coupled]
            left = 1 - weights @ (f**exponent).sum(axis=1) / whole
            return weights @ traces / whole + left * self.mean_factor(exponent), left

        (fine, left), (coarse, _) = factor(20), factor(10)
        return fine, 2 * abs(fine - coarse) + abs(left) * (1 - self.mean_factor(exponent)) + 1e-9
