"""D and its derivatives for a product of spectra, from the product ζ of their zeta functions.

F(z) = (1/2πi) ∫ w(s) z^s ζ(s) π/sin(πs) ds along Re s = c is D(z) for w = 1/s, zD′(z) for w = 1 and −z²D″(z) for
w = 1 − s, if ζ converges at c and c < 1; the last allows c < 2. The trapezoidal rule with the step 2π/L gives exactly
Σ F(z e^(mL)) e^(−cmL) over the integers m. The terms with m ≠ 0 are its error, and F(z) ≤ z^σ ζ(σ)/min(σ, 1), which
holds for every σ that c could be, bounds them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from flint import acb, acb_poly, arb, ctx
from scipy.special import expit

from theorywb.errors import NoAnswerError
from theorywb.spectra.product.zeta import Zeta

_PLACES = np.append(expit(np.linspace(-12, 7, 58)), 1)  # between the ends of the strip
_MARGIN = 9.0  # the logarithm of how far F may lie below its best bound, at no cost in digits
_HEADROOM = 1.3  # so that a contour serves the neighbouring z too
_MOST_NODES = 200_000


@dataclass(frozen=True)
class Contour:
    """The nodes c + 2πij/period up to the height, and ζ at them."""

    c: float
    period: float
    height: float
    bits: int
    s: np.ndarray
    zeta: np.ndarray
    polynomials: dict[int, acb_poly] = field(default_factory=dict)

    def integral(self, z: arb, derivative: int) -> arb:
        """The sum over the nodes is a polynomial in z^(2πi/period)."""
        with ctx.workprec(self.bits):
            if derivative not in self.polynomials:
                weight = (1 / self.s, 1, 1 - self.s)[derivative]
                terms = self.zeta * weight * arb.pi() / np.array([s.sin_pi() for s in self.s])
                self.polynomials[derivative] = acb_poly([terms[0] / 2, *terms[1:]])
            turn = acb(2 * z.log() / self.period).exp_pi_i()
            return (2 * z ** arb(self.c) * self.polynomials[derivative](turn).real / self.period).mid()


class Mellin:
    """The sums over one product of spectra, each given with the number of times that it occurs."""

    def __init__(self, factors: Sequence[tuple[Zeta, int]]) -> None:
        self._factors = factors
        self.abscissa = max(zeta.abscissa for zeta, _ in factors)
        self._profiles: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._contours: list[Contour] = []

    def zeta(self, s: np.ndarray) -> np.ndarray:
        return np.prod([zeta(s) ** repeats for zeta, repeats in self._factors], axis=0)

    @cached_property
    def ceiling(self) -> arb:
        """Above every eigenvalue."""
        return (2 * abs(self.zeta(np.array([acb(8)]))[0]).root(8)).mid()

    def scaled_sum(self, z: arb, derivative: int, digits: int) -> arb:
        """F(z) for z > 0."""
        sigma, profile = self._profile(2 if derivative == 2 else 1)
        bound = profile + sigma * float(z.log()) - np.log(np.minimum(sigma, 1)) * (derivative == 0)
        allowed = bound.min() - _MARGIN - digits * np.log(10)
        excess = bound - allowed

        def needs(c: float) -> tuple[float, float]:
            """The period and the height that keep the errors within what is allowed."""
            sides = (np.min(excess[side] / abs(sigma[side] - c), initial=np.inf) for side in (sigma < c, sigma > c))
            size = np.interp(c, sigma, excess)  # an upper bound, as log ζ is convex
            return max(sides), (size + np.log(10 + size)) / np.pi

        def serves(contour: Contour) -> bool:
            period, height = needs(contour.c)
            return period <= contour.period and height <= contour.height

        contour = next(filter(serves, self._contours), None)
        if contour is None:
            c = min(sigma[1:-1], key=lambda c: np.prod(needs(c)))
            contour = self._contour(c, *(_HEADROOM * need for need in needs(c)))
        return contour.integral(z, derivative) + arb(0, 8 * arb(allowed).exp())

    def _profile(self, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Points across the strip, and log ζ at them."""
        if end not in self._profiles:
            sigma = self.abscissa + (end - self.abscissa) * _PLACES
            sigma[-1] = end
            with ctx.workprec(128):
                values = self.zeta(np.array([acb(point) for point in sigma]))
                self._profiles[end] = sigma, np.array([float(abs(value).log()) for value in values])
        return self._profiles[end]

    def _contour(self, c: float, period: float, height: float) -> Contour:
        count = period * height / (2 * np.pi) + 2
        if not count < _MOST_NODES:
            raise NoAnswerError("n/noise_variance is too large for a sum over this product of spectra.")
        bits = int(height * np.pi / np.log(2)) + 80
        with ctx.workprec(bits):
            s = np.array([acb(c, 2 * arb.pi() * j / period) for j in range(int(count))])
            self._contours.append(Contour(float(c), float(period), height, bits, s, self.zeta(s)))
        return self._contours[-1]
