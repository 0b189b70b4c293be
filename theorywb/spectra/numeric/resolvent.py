"""Σ θ_k²/(1 + zλ_k)^j for a fixed function θ with coefficients θ_k, the part outside the eigenfunctions' span included.

The sum has a tail of its own: at large z it is ruled by the mass of θ beyond the modes that can be resolved. That mass
is known exactly, so the tail can be bracketed; where the bracket is too wide, its decay is fitted as that of the
eigenvalues is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import mpmath as mp
import numpy as np
from scipy.special import expit, ndtr

from theorywb.errors import InputError
from theorywb.estimate import Estimate
from theorywb.model.cover import DivergentError
from theorywb.model.line_function import LineFunction
from theorywb.model.problem import Problem
from theorywb.model.quadrature import gauss
from theorywb.spectra.numeric.counting import Candidate, Family, candidates, staircases, window_rule
from theorywb.spectra.numeric.discrete import Goal, Modes
from theorywb.spectra.numeric.layout import Layout
from theorywb.spectra.numeric.refine import Solution, solve

_MODES = 200
_ROUNDING = 3e-15  # of the norm of θ, on each coefficient


class Resolvent:
    """Called with z and the power j. Solutions are computed on demand, on a mesh that also resolves θ."""

    def __init__(self, problem: Problem, truth: LineFunction) -> None:
        square = truth.times(truth, f"square of the {truth.what}")
        try:
            self._norm = problem.density.integral(square)
        except DivergentError as error:
            raise InputError(f"{error} Its errors are infinite too.") from None
        self._truth, self._layout = truth, Layout(problem, square)
        self._expansions: dict[float, _Expansion] = {}

    def __call__(self, z: mp.mpf, power: int) -> Estimate:
        if not self._norm.value:
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        log_z = float(mp.log(z))
        found = self._expansion(0.0).total(log_z, power)
        if found.error > 1e-10 * found.value and self._layout.is_smooth:
            level = 10.0 ** -(10 * np.ceil(min(max(log_z, 1), 600) / 23))
            level = min((known for known in self._expansions if 0 < known <= level), default=level)
            found = min(found, self._expansion(level).total(log_z, power), key=lambda estimate: estimate.error)
        return Estimate(mp.mpf(found.value), mp.mpf(found.error))

    def _expansion(self, level: float) -> _Expansion:
        """In doubles if the level is 0, and otherwise with every eigenvalue above it, in balls."""
        if level not in self._expansions:
            start = self._expansion(0.0).solution if level else None
            goal = Goal(_MODES, 1e-12, level) if level else Goal(_MODES, 1e-12, vectors=True)
            self._expansions[level] = _Expansion(
                self._layout, solve(self._layout, goal, start), self._truth, self._norm
            )
        return self._expansions[level]


@dataclass(frozen=True)
class _Expansion:
    layout: Layout
    solution: Solution
    truth: LineFunction
    norm: Estimate

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """For the fine and the coarse modes: −log λ_k, θ_k², and the mass of θ beyond them."""
        noisy = np.flatnonzero(self.solution.errors > 1e-3)
        count = max(noisy[0], 1) if len(noisy) and not self.solution.fine.bits else len(self.solution.roots)

        def part(modes: Modes) -> tuple[np.ndarray, np.ndarray, float]:
            values = np.nan_to_num(self.truth.on(modes.mesh, gauss(modes.weights.shape[1])[0]))
            vector, basis = (values * np.sqrt(modes.weights)).ravel(), modes.vectors[:, :count]
            coefficients = vector @ basis
            rest = vector - basis @ coefficients
            return -2 * np.log(modes.roots[:count]), coefficients**2, float(rest @ rest)

        return [part(self.solution.fine), part(self.solution.coarse)]

    @cached_property
    def _dropped(self) -> float:
        """The mass of θ on the panels that the solver left out."""
        mesh, (s, _) = self.solution.mesh, gauss(24)
        left_out = ~np.isin(mesh.points(s[:1]), self.solution.fine.mesh.points(s[:1]))[:, 0]
        if not left_out.any():
            return 0.0
        weights = self.layout.problem.density.weights(mesh[left_out], 24)
        return float((np.where(weights > 0, self.truth.on(mesh[left_out], s), 0) ** 2 * weights).sum())

    def total(self, log_z: float, power: int) -> Estimate:
        def share(t: np.ndarray) -> np.ndarray:
            return expit(t - log_z) ** power

        (t, masses, rest), (other_t, other_masses, other_rest) = self._parts
        least = 1.0 if self.solution.fine.complete else float(share(t[-1]))
        value = masses @ share(t) + rest * (1 + least) / 2
        shared = abs(other_masses @ share(other_t) + other_rest * (1 + least) / 2 - value) * 3
        rounding = _ROUNDING * np.sqrt(self.norm.value * len(t))
        floor = 2 * rounding * np.sqrt(masses @ share(t) ** 2 + rest) + rounding**2 + self._dropped
        floor += power * (masses * share(t)) @ np.minimum(self.solution.errors[: len(t)], 1 - expit(t - log_z))
        bracketed = Estimate(float(value), float(rest * (1 - least) / 2 + shared + floor))
        if bracketed.error < 1e-11 * value or not self._fits:
            return bracketed
        best = self._fits[0]
        centre, width = best.staircase.centres[-1], best.staircase.widths[-1]
        nodes, weights = window_rule(centre, width, log_z)
        u = (nodes - centre) / width
        slope = share(nodes) * (
            power * expit(log_z - nodes) * ndtr(u) + np.exp(-(u**2) / 2) / (width * np.sqrt(2 * np.pi))
        )
        laws = [best.law(), best.early, best.law(more=1), *(other.law() for other in self._fits[1:])]
        tails = np.array([(law(nodes) * slope * weights).sum() for law in laws]) * self._unit
        continued = masses @ (share(t) * ndtr((centre - t) / width)) + tails[0]
        doubt = 3 * abs(tails - tails[0]).max() + 3 * best.miss * abs(tails[0]) + floor * abs(continued / value)
        plausible = abs(continued - value) <= bracketed.error + doubt and doubt < bracketed.error
        return Estimate(float(continued), float(doubt + self._dropped)) if plausible else bracketed

    @property
    def _unit(self) -> float:
        return self._parts[0][2]

    @cached_property
    def _fits(self) -> list[Candidate]:
        """The best laws for the mass beyond t, in units of that beyond the last mode; none if none predicts it."""
        t, masses, rest = self._parts[0]
        if rest < 1e-24 * self.norm.value:
            return []
        stairs = []
        for stair in staircases(t, self.solution.scatter):
            beyond = 1 + ndtr((t - stair.centres[:, None]) / stair.widths[:, None]) @ masses / rest
            noise = beyond * (1e-11 + _ROUNDING * np.sqrt(self.norm.value / rest))
            stairs.append(replace(stair, counts=beyond, noise=noise))
        if not stairs:
            return []
        half = len(t) // 2
        pace = np.log(len(t) / half) / (t[-1] - t[half])  # d log k / dt
        decay = np.log1p(masses[half:].sum() / rest) / np.log(len(t) / half)
        terms = self.layout.widom.terms if self.layout.widom else []
        pace = 1 / float(terms[0].power) if terms else pace

        def family(step: float, outside: bool) -> Family:
            def columns(u: np.ndarray, gamma: float) -> list[np.ndarray]:
                mu = np.exp((u - t[-1]) * pace)
                return [mu**0] * outside + [mu ** -(gamma + step * j) for j in range(10)]

            return Family("", columns, theta=(0.2, 6.0) if outside else (decay / 1.4, decay * 1.4 + 1e-3))

        ranked = candidates(stairs, [family(1, False), family(0.5, False)])
        if ranked[0].miss > 1e-6:  # perhaps part of θ lies outside the span
            ranked = sorted(ranked + candidates(stairs, [family(1, True)]), key=lambda candidate: candidate.miss)
        return [c for c in ranked if c.miss < min(8 * ranked[0].miss, 0.05)][:5]
