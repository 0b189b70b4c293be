"""A radial kernel under a radial density: one problem in the radius for each degree of spherical harmonics.

By the Funk–Hecke formula, the degree l has the kernel ∫ S(ω) J_ν(ωρ) J_ν(ωσ) ω dω with ν = l + d/2 − 1, where S is the
spectral density. Cutting S off at a frequency gives a smaller operator that is analytic, so a Gauss rule in the radius
converges quickly for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np
import sympy as sp
from scipy import special
from scipy.interpolate import make_interp_spline
from scipy.linalg import eigh, eigvalsh

from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import DISTANCE
from theorywb.intervals.quadrature import composite
from theorywb.model.inputs import Ball, Independent
from theorywb.model.problem import Problem
from theorywb.spectra.core.harmonics import harmonics, multiplicity
from theorywb.spectra.multivariate.subspace.minorant import Minorant, Solver
from theorywb.spectra.multivariate.subspace.mixture import Mixture, radial_parts

MAX_DIM = 60  # beyond it the Bessel functions underflow
_PHASES = (70, 200, 480)  # the highest frequency times the range of the radius, by level
_MOST_DEGREES = 170
_NODES, _PANEL_PHASE = 24, 20  # of the rule in ω
_ROUNDING = 1e-13  # of an eigenvalue, as a share of the largest
_TAIL = 1e-16  # the probability that is cut from each end of a normal radius


@dataclass(frozen=True, eq=False)
class Round:
    """The unit ball or the standard normal, in (x − centre)/scales."""

    dim: int
    is_ball: bool
    centre: np.ndarray
    scales: np.ndarray

    @cached_property
    def radii(self) -> tuple[float, float]:
        if self.is_ball:
            return 0.0, 1.0
        inner, outer = (np.sqrt(2 * f(self.dim / 2, _TAIL)) for f in (special.gammaincinv, special.gammainccinv))
        return inner, outer

    def density(self, radius: np.ndarray) -> np.ndarray:
        """Of the points."""
        if self.is_ball:
            return np.full(np.shape(radius), special.gamma(self.dim / 2 + 1) / np.pi ** (self.dim / 2))
        return np.exp(-(radius**2) / 2) / (2 * np.pi) ** (self.dim / 2)

    def distance_density(self, r: np.ndarray) -> np.ndarray:
        if self.is_ball:
            return self.dim * r ** (self.dim - 1) * special.betainc((self.dim + 1) / 2, 0.5, 1 - r**2 / 4)
        return (r / 2) ** (self.dim - 1) * np.exp(-(r**2) / 4) / special.gamma(self.dim / 2)


class RadialSolver(Solver):
    def __init__(self, trace: Estimate, inputs: Round, profile: sp.Expr, mixture: Mixture) -> None:
        super().__init__()
        self._trace, self._inputs, self._profile, self._mixture = trace, inputs, profile, mixture
        self._rates = mixture.rates[:, 0]

    @staticmethod
    def of(problem: Problem) -> RadialSolver | None:
        inputs, dim = problem.inputs, problem.inputs.dim
        if isinstance(inputs, Ball):
            frames = [(sp.S.Zero, inputs.radius)] * dim
        elif isinstance(inputs, Independent) and all(density.normal_parameters for density in inputs.groups):
            frames = [density.normal_parameters or () for density in inputs.densities]  # type: ignore[misc]
        else:
            return None
        if not 2 <= dim <= MAX_DIM or not (parts := radial_parts(problem.kernel)):
            return None
        if any(len({w * scale**2 for w, (_, scale) in zip(metric, frames, strict=True)}) > 1 for metric in parts):
            return None
        profile = sp.Add(*parts.values()).xreplace({DISTANCE: frames[0][1] * DISTANCE})
        own = Round(dim, isinstance(inputs, Ball), *np.array(frames, dtype=float).T)
        spreads, widths = (
            np.full(dim, 1 / np.sqrt(dim) if own.is_ball else 1),
            np.full(dim, 2 * own.radii[1] / np.sqrt(dim)),
        )
        mixture = Mixture.of({(sp.S.One,) * dim: profile}, spreads, widths)
        return RadialSolver(problem.trace, own, profile, mixture) if mixture else None

    def _spectral_density(self, omega: np.ndarray) -> np.ndarray:
        """Without the constant term."""
        weights, rates = self._mixture.weights[self._rates > 0], self._rates[self._rates > 0]
        return np.exp(self._inputs.dim / 2 * np.log(np.pi / rates) - omega[:, None] ** 2 / (4 * rates)) @ weights

    def _rules(self, level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The radii and the roots of ρ f dρ; the frequencies and S ω dω."""
        (inner, outer), rates = self._inputs.radii, self._rates[self._rates > 0]
        top, panel = _PHASES[level] / outer, _PANEL_PHASE / outer
        graded = panel * 0.5 ** np.arange(max(int(np.log2(2 * panel / np.sqrt(rates.min()))), 0) + 1)
        omega, steps = composite(np.unique([0, *graded, *panel * np.arange(1, np.ceil(top / panel) + 1)]), _NODES)
        radii, widths = composite(np.array([inner, outer]), int(omega[-1] * (outer - inner) / 2) + 40)
        roots = np.sqrt(widths * radii * self._inputs.density(radii))
        return radii, roots, omega, steps * omega * self._spectral_density(omega)

    def _matrix(
        self, degree: int, bessel: np.ndarray, radii: np.ndarray, roots: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """From J with a row for each radius. Radii that the degree does not reach may be left out."""
        bessel = bessel * roots[:, None]
        matrix = bessel * weights @ bessel.T
        if not degree:
            constant = self._constant(radii, roots)
            matrix += self._mixture.weights[self._rates == 0].sum() * np.outer(constant, constant)
        return matrix

    def _constant(self, radii: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The function 1, as a vector."""
        dim = self._inputs.dim
        return roots * radii ** (dim / 2 - 1) * np.sqrt(2 * np.pi ** (dim / 2) / special.gamma(dim / 2))

    @cached_property
    def _squares(self) -> float:
        """tr K², from the density of the distance, which is graded towards both its ends."""
        near, far = 0.5 ** np.arange(5, 60), 1 - 0.5 ** np.arange(5, 30)
        r, weights = composite(2 * self._inputs.radii[1] * np.unique([*near, *far, *np.linspace(0, 1, 65)]), _NODES)
        return float(weights * self._inputs.distance_density(r) @ floats(self._profile, {DISTANCE: r}) ** 2)

    def _solve(self, level: int) -> Minorant:
        (radii, roots, omega, weights), dim = self._rules(level), self._inputs.dim
        cut_off = abs(self._spectral_density(omega[-1:]))[0] * self._inputs.density(radii).max() / 100
        spectra: list[np.ndarray] = []
        for degree, bessel in enumerate(_bessel_functions(dim / 2 - 1, np.outer(radii, omega))):
            rows = radii * omega[-1] > degree / 2 - 10
            spectra.append(eigvalsh(self._matrix(degree, bessel[rows], radii[rows], roots[rows], weights))[::-1])
            noise = self._mixture.miss + _ROUNDING * spectra[0][0]
            if spectra[-1][0] < max(noise, min(cut_off, 1e-6 * spectra[0][0]) / multiplicity(degree, dim) ** 0.5):
                break
        values, degrees = np.concatenate(spectra), np.repeat(np.arange(len(spectra)), [*map(len, spectra)])
        kept = np.argsort(-values, kind="stable")[: np.sum(values > noise)]
        values, degrees = values[kept], degrees[kept]
        counts = np.array([multiplicity(int(degree), dim) for degree in degrees], dtype=object)
        sizes, trace = counts.astype(float), self._trace
        left = Estimate(trace.value - sizes @ values, trace.error + 10 * _ROUNDING * trace.value)
        left_squared = Estimate(self._squares - sizes @ values**2, 2 * noise * trace.value)
        return Minorant(values, counts, noise, left, left_squared, partial(self._functions, level, degrees))

    def _functions(self, level: int, degrees: np.ndarray, x: np.ndarray, count: int) -> np.ndarray:
        """φ = Kφ/λ gives the radial factor at any radius."""
        (radii, roots, omega, weights), dim = self._rules(level), self._inputs.dim
        points, wanted = (x - self._inputs.centre) / self._inputs.scales, degrees[self.minorant(level).leading(count)]
        at = np.maximum(np.linalg.norm(points, axis=1), 1e-100 ** (1 / dim))
        surface, found = self._constant(np.ones(1), np.ones(1))[0], np.empty((len(x), len(wanted)))
        for degree in np.unique(wanted):
            bessel, columns = special.jv(degree + dim / 2 - 1, np.outer(radii, omega)), np.flatnonzero(wanted == degree)
            values, vectors = eigh(self._matrix(degree, bessel, radii, roots, weights))
            angular = harmonics(points, degree, len(columns))
            own = slice(-1, -2 - (len(columns) - 1) // angular.shape[1], -1)
            transform = weights[:, None] * (bessel.T * roots @ vectors[:, own])
            radial = self._synthesised(degree, at, omega, transform) / surface
            radial += (
                (not degree)
                * self._mixture.weights[self._rates == 0].sum()
                * (self._constant(radii, roots) @ vectors[:, own])
            )
            products = (radial / values[own])[:, :, None] * angular[:, None]
            found[:, columns] = products.reshape(len(x), -1)[:, : len(columns)]
        return found

    def _synthesised(self, degree: int, at: np.ndarray, omega: np.ndarray, transform: np.ndarray) -> np.ndarray:
        """Σ transform(ω) J(ωρ)/ρ^(d/2 − 1). It has no high frequency, so at many radii a spline will do."""
        order, outer = self._inputs.dim / 2 - 1, self._inputs.radii[1]
        knots = np.linspace(1e-100 ** (1 / self._inputs.dim), outer, int(2 * omega[-1] * outer))
        is_inside = (at <= outer) & (len(at) > 2 * len(knots))
        direct = np.append(at[~is_inside], knots if is_inside.any() else [])
        values = special.jv(degree + order, np.outer(direct, omega)) @ transform / direct[:, None] ** order
        found = np.empty((len(at), transform.shape[1]))
        found[~is_inside] = values[: np.sum(~is_inside)]
        if is_inside.any():
            found[is_inside] = make_interp_spline(knots, values[-len(knots) :], k=9)(at[is_inside])
        return found


def _bessel_functions(order: float, x: np.ndarray) -> Iterator[np.ndarray]:
    """J at the orders ν, ν + 1…, from the ratios of their continued fraction, which are stable downwards."""
    ratio, ratios, inverse = np.zeros(x.shape), [], 2 / x
    with np.errstate(divide="ignore"):
        for step in range(int(1.15 * x.max()) + 40, 0, -1):
            ratio = 1 / ((order + step) * inverse - ratio)
            ratios += [ratio] * (step < _MOST_DEGREES)
    bessel = special.jv(order, x)
    yield bessel
    for ratio in islice(reversed(ratios), _MOST_DEGREES):
        bessel = bessel * ratio
        bessel[abs(bessel) < 1e-140] = 0  # subnormal products are slow
        yield bessel
