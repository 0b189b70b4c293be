"""Sums over a product of spectra, from the product ζ of their zeta functions.

If M is the Mellin transform of a summand G at z = 1, then F(z) = Σ G(zλ) = (1/2πi) ∫ M(s) z^s ζ(s) ds along Re s = c,
for any c at which ζ converges that is below the order of G. The trapezoidal rule with the step 2π/L gives exactly
Σ F(z e^(mL)) e^(−cmL) over the integers m. The terms with m ≠ 0 are its error, and F(z) ≤ z^σ ζ(σ)/min(σ, 1), which
holds for every σ that c could be, bounds them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import mpmath as mp
import numpy as np
from flint import acb, acb_poly, arb, ctx
from scipy.special import expit

from theorywb.base.errors import NoAnswerError
from theorywb.formulas.evaluate import balls
from theorywb.spectra.core.formula_summand import LAMBDA_K, FormulaSummand
from theorywb.spectra.core.summand import LogSummand, Summand
from theorywb.spectra.product.zeta import Zeta

_PLACES = expit(np.linspace(-12, 7, 58))  # between the ends of the strip
_MARGIN = 9.0  # the logarithm of how far F may lie below its best bound, at no cost in digits
_HEADROOM = 1.3  # so that a contour serves the neighbouring z too
_MOST_NODES = 200_000
_ONE = mp.mpf(1)


class Path(NamedTuple):
    """The nodes c + 2πij/period, up to the height."""

    c: float
    period: float
    height: float


@dataclass(frozen=True)
class Bound:
    """The logarithm of the bound on F at each σ, above that of the error that is `allowed`."""

    sigma: np.ndarray
    excess: np.ndarray
    allowed: float
    pole: int

    def least_path(self, c: float) -> Path:
        """The period and the height that keep the errors within what is allowed."""
        sigma, excess = self.sigma, self.excess
        sides = (np.min(excess[side] / abs(sigma[side] - c), initial=np.inf) for side in (sigma < c, sigma > c))
        size = np.interp(c, sigma, excess)  # an upper bound, as log ζ is convex
        return Path(float(c), float(max(sides)), (size + max(self.pole - 1, 1) * np.log(10 + size)) / np.pi)

    @cached_property
    def cheapest_path(self) -> Path:
        c, period, height = min(map(self.least_path, self.sigma[1:-1]), key=lambda path: path.period * path.height)
        return Path(c, _HEADROOM * period, _HEADROOM * height)

    def is_met_by(self, path: Path) -> bool:
        least = self.least_path(path.c)
        return least.period <= path.period and least.height <= path.height


@dataclass(frozen=True)
class Contour:
    """The nodes s of a path, and ζ at them."""

    path: Path
    bits: int
    s: np.ndarray
    zeta: np.ndarray
    polynomials: dict[Summand, acb_poly] = field(default_factory=dict)

    def integral(self, shape: Summand, z: arb) -> arb:
        """The sum over the nodes is a polynomial in z^(2πi/period)."""
        with ctx.workprec(self.bits):
            if shape not in self.polynomials:
                terms = self.zeta * np.array([shape.mellin(s) for s in self.s])
                self.polynomials[shape] = acb_poly([terms[0] / 2, *terms[1:]])
            turn = acb(2 * z.log() / self.path.period).exp_pi_i()
            return (2 * z ** arb(self.path.c) * self.polynomials[shape](turn).real / self.path.period).mid()


class Mellin:
    """The sums over `scale` times a product of spectra, each given with the number of times that it occurs."""

    def __init__(self, factors: Sequence[tuple[Zeta, int]], scale: arb) -> None:
        self._factors, self._scale = factors, scale
        self._profiles: dict[float, tuple[np.ndarray, np.ndarray]] = {}
        self._shared: dict[tuple[float, int], Path] = {}
        self._contours: dict[Path, Contour] = {}

    def total(self, summand: Summand, digits: int, reach: float) -> arb:
        """A contour is shared with the sums up to log z = `reach`, or else with those near this z, if it serves."""
        if isinstance(summand, FormulaSummand):
            return self._of_power(summand)
        z, small = arb(summand.z) * self._scale, arb(10) ** -(digits + 4)
        if z * self._ceiling < small:  # the first term of the Taylor series is enough
            moment = self._zeta(np.array([acb(summand.order)]))[0].real.mid() / self._ceiling**summand.order
            return summand(np.array([self._ceiling * self._scale]))[0] * moment * arb(1, (summand.pole + 1) * small)
        log_z, shape = float(z.log()), replace(summand, z=_ONE)
        bound = self._bound(shape, log_z, digits)
        shared = (self._shared_path(2 * np.ceil(at / 2), digits) for at in (log_z + reach - summand.log_z, log_z))
        path = next(filter(bound.is_met_by, shared), None) or bound.cheapest_path
        factor = summand(np.array([1 / arb(summand.z)]))[0] / shape(np.array([arb(1)]))[0]  # g(λ)/G(zλ)
        return factor * (self._contour(path).integral(shape, z) + arb(0, 8 * arb(bound.allowed).exp()))

    def _of_power(self, summand: FormulaSummand) -> arb:
        """Of other formulas than cλ^a the transform is not known."""
        constant, power = summand.expr.as_coeff_exponent(LAMBDA_K)
        if constant.has(LAMBDA_K) or power <= max(zeta.abscissa for zeta, _ in self._factors):
            raise NoAnswerError("Over a product, only a power of λ is summed directly.")
        return balls(constant) * self._scale ** balls(power) * self._zeta(np.array([acb(balls(power))]))[0].real

    def _zeta(self, s: np.ndarray) -> np.ndarray:
        return np.prod([zeta(s) ** repeats for zeta, repeats in self._factors], axis=0)

    @cached_property
    def _ceiling(self) -> arb:
        """Above every product of eigenvalues."""
        return (2 * abs(self._zeta(np.array([acb(8)]))[0]).root(8)).mid()

    def _bound(self, shape: Summand, log_z: float, digits: int) -> Bound:
        sigma, profile = self._profile(shape.order)
        bound = profile + sigma * log_z - np.log(np.minimum(sigma, 1)) * (shape.pole == 0)
        allowed = bound.min() - _MARGIN - digits * np.log(10)
        return Bound(sigma, bound - allowed, allowed, shape.pole)

    def _shared_path(self, log_z: float, digits: int) -> Path:
        if (log_z, digits) not in self._shared:
            self._shared[log_z, digits] = self._bound(LogSummand(_ONE), log_z, digits).cheapest_path
        return self._shared[log_z, digits]

    def _profile(self, end: float) -> tuple[np.ndarray, np.ndarray]:
        """Points across the strip, and log ζ at them."""
        if end not in self._profiles:
            abscissa = max(zeta.abscissa for zeta, _ in self._factors)
            sigma = np.append(abscissa + (end - abscissa) * _PLACES, end)
            with ctx.workprec(128):
                values = self._zeta(np.array([acb(point) for point in sigma]))
                self._profiles[end] = sigma, np.array([float(abs(value).log()) for value in values])
        return self._profiles[end]

    def _contour(self, path: Path) -> Contour:
        if path not in self._contours:
            if not (count := path.period * path.height / (2 * np.pi) + 2) < _MOST_NODES:
                raise NoAnswerError("n/noise_variance is too large for a sum over this product of spectra.")
            with ctx.workprec(bits := int(path.height * np.pi / np.log(2)) + 80):
                s = np.array([acb(path.c, 2 * arb.pi() * j / path.period) for j in range(int(count))])
                values = np.prod([zeta.on_progression(s) ** repeats for zeta, repeats in self._factors], axis=0)
                self._contours[path] = Contour(path, bits, s, values)
        return self._contours[path]
