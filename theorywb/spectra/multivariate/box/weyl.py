"""The radius in frequency of an eigenvalue on a box: the coordinate in which its count is smoothed and continued."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.laws.widom import WidomLaw

_BINS = 300


@dataclass(frozen=True)
class PhaseSpace:
    """The count for S = c/(κ² + ω²)^(p/2), which has the first two terms of the kernel's own, as a function of s.

    The radius s is defined by s² + shift = (constant · λ^(−d/p))^(2/d); under a uniform density the count is s^d.
    Elsewhere the `shares` of the volume each set in at their own s² = `onsets`. `gaps` are those below 2 from p to the
    later powers in S.
    """

    dim: int
    power: float
    constant: Estimate
    shift: float
    shares: np.ndarray
    onsets: np.ndarray
    gaps: tuple[float, ...]

    lowest = 1e-3

    @staticmethod
    def of(law: WidomLaw) -> PhaseSpace:
        kink, constant = law.kink.substituted(law.problem.sample_values), law.count_constant
        dim, terms, power, c, volume = kink.space.dim, kink.terms, kink.power, kink.terms[0].coefficient, kink.volume
        heights, shares, _ = kink.strengths(law.problem.at_sample_values.density, 24 if dim == 2 else 8)
        second = next((sp.factor_terms(t.coefficient) / sp.factor_terms(c) for t in terms if t.power == power + 2), 0)
        squared = 0.0 if sp.S(second).free_symbols else max(0.0, float(-2 * second / power))
        onsets = constant.value ** (2 / dim) * (float(volume) / heights) ** float(2 / power)
        bins = (np.log(onsets / onsets.min()) ** 0.5 * _BINS / 6).astype(int)
        totals = np.bincount(bins, shares)
        onsets = squared * np.bincount(bins, shares * onsets)[totals > 0] / totals[totals > 0]
        gaps = tuple(float(term.power - power) for term in terms[1:] if term.power < power + 2)
        return PhaseSpace(dim, float(power), constant, onsets[0], totals[totals > 0], onsets - onsets[0], gaps)

    def at(self, t: np.ndarray) -> np.ndarray:
        """The radius s at λ = exp(−t)."""
        return np.sqrt(np.maximum(self.constant.value ** (2 / self.dim) * np.exp(2 * t / self.power) - self.shift, 0))

    def depth(self, s: np.ndarray) -> np.ndarray:
        return self.power * (np.log(s**2 + self.shift) / 2 - np.log(self.constant.value) / self.dim)

    def pace(self, s: np.ndarray) -> np.ndarray:
        return (s + self.shift / s) / self.power

    def ripple(self, summand: Summand, centre: float, width: float) -> float:
        """The steps of the count show in the sum if the summand bends within one: it has poles at an angle π/p."""
        bend = np.exp(np.clip((summand.log_z - self.depth(np.array(centre))) / self.power, 0, 100))
        turn = np.sin(np.pi / self.power) * centre * bend * min(3.0, 2 / width)
        return self.power * (centre * bend) ** (self.dim / 2) * np.exp(-turn) * (1 + turn) ** summand.pole

    def count(self, s: np.ndarray) -> np.ndarray:
        return np.maximum(np.maximum(s, 0)[..., None] ** 2 - self.onsets, 0) ** (self.dim / 2) @ self.shares
