"""Bounds on the eigenvalues of an operator and on their sums, from its projection on a subspace.

Let T be positive semidefinite with a finite trace. Let P project on a subspace with the orthonormal basis v_j, and let
Q = I − P. Then T has the blocks

    A = PTP,    E = QTP,    C = QTQ.

The basis is such that A is nearly diagonal, with the *Ritz values* μ_j on its diagonal. Of the other blocks we know
only a few numbers: the *residuals* e_j = ‖Ev_j‖, the trace and the Hilbert–Schmidt norm c of C, and a *ceiling*
γ ≥ ‖C‖. The theorems are stated and proved in the methods that use them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import arb, ctx

from theorywb.base.errors import NoProofError
from theorywb.base.estimate import Estimate
from theorywb.spectra.core.head import EnclosingHead, Window, as_ball, from_ball
from theorywb.spectra.core.summand import LogSummand, RationalSummand, Summand
from theorywb.spectra.core.tail import Leftover

# The upper bound on an eigenvalue is searched for in doubles, by so many bisections of the logarithm of its distance
# from the pole below it. The search starts from the following range, in units of the largest eigenvalue. The distance
# is then enlarged by the margin, which covers the rounding of the search, and is verified in ball arithmetic.
_BISECTIONS = 24
_SEARCHED_DISTANCES = (1e-150, 1e10)
_MARGIN = 1.001

# A general sum takes some leading eigenvalues one by one, and the others together. So many lengths are tried.
_CUTS = 10


class _SchurComplement(NamedTuple):
    """A _SchurComplement describes B = C − zEJEᵀ at one z, where J = (I + zA)⁻¹.

    Attributes
    ----------
    damping
        Balls for the eigenvalues of J.
    removed, removed_twice
        Balls for the traces of zEJEᵀ and of zEJ²Eᵀ.
    """

    damping: np.ndarray
    removed: arb
    removed_twice: arb


class _Cut(NamedTuple):
    """A _Cut gives the eigenvalues from the index `start` on, by their sum and by the sum of their squares."""

    start: int
    by_trace: Leftover
    by_squares: Leftover


@dataclass(frozen=True, eq=False)
class RitzHead(EnclosingHead):
    """A RitzHead stands for a whole spectrum, by what a projection proves about it.

    Attributes
    ----------
    values, uncertainty
        Exact μ_j ≥ 0 in descending order, and an exact δ ≥ ‖A − diag μ‖.
    residuals
        Balls for the e_j.
    missed_norm, ceiling
        A ball for c, and an exact γ.
    trace, norm
        Balls for the trace and the Hilbert–Schmidt norm of T.
    excess
        The problem's eigenvalues are no larger than those of T, and their sum is smaller by at most this exact number.
    bits
        The precision that keeps the accuracy of these numbers.
    """

    values: np.ndarray
    uncertainty: arb
    residuals: np.ndarray
    missed_norm: arb
    ceiling: arb
    trace: arb
    norm: arb
    excess: arb
    bits: int

    # The eigenvalues.

    def enclosures(self) -> Iterator[arb]:
        for low, high in zip(self._lower_bounds, self._upper_bounds, strict=True):
            yield low.union(high)

    @cached_property
    def _lower_bounds(self) -> np.ndarray:
        """Exact lower bounds on the problem's eigenvalues. By the min–max principle, T's are at least A's."""
        with ctx.workprec(self.bits):
            return np.array([max(value.lower(), arb(0)) for value in self.values - self.uncertainty - self.excess])

    @cached_property
    def _upper_bounds(self) -> np.ndarray:
        """Exact upper bounds on the eigenvalues of T, and so on those of the problem.

        Theorem. If s exceeds both μ_k and γ, and Σ e_j²/(s − μ_j) ≤ s − γ with the sum over j ≥ k, then λ_k ≤ s + δ.

        Proof. By the min–max principle, λ_k is at most the largest ⟨u, Tu⟩ for unit vectors u that are orthogonal to
        the first k of the v_j. Write u = Σ x_j v_j + y with y = Qu. Then

            ⟨u, Tu⟩ ≤ δ + Σ μ_j x_j² + 2‖y‖ Σ |x_j| e_j + γ‖y‖².

        Since 2‖y‖ |x_j| e_j ≤ (s − μ_j) x_j² + ‖y‖² e_j²/(s − μ_j), the right side is at most δ + s.
        """
        with ctx.workprec(self.bits):
            squares = np.array([(residual * residual).upper() for residual in self.residuals])
            bounds = []
            best = self.norm.upper()  # a bound on one eigenvalue holds for all the later ones
            for k, distance in enumerate(self._approximate_distances(squares)):
                pole = max(self.values[k], self.ceiling)
                s = (pole + distance).upper()
                if s > pole and (squares[k:] / (s - self.values[k:])).sum() <= s - self.ceiling:
                    best = min(best, (s + self.uncertainty).upper())
                bounds.append(best)
            return np.array(bounds)

    def _approximate_distances(self, squares: np.ndarray) -> list[arb]:
        """Return for each k about the least s − max(μ_k, γ) that meets the theorem's condition. This needs no proof."""
        unit = self.norm.upper()
        poles = np.array([max(value, self.ceiling) for value in self.values])
        to_values = ((poles[:, None] - self.values) / unit).astype(float)
        to_values[np.tril_indices(len(poles), -1)] = np.inf  # which drops the terms with j < k
        to_ceiling = ((poles - self.ceiling) / unit).astype(float)
        numerators = (squares / (unit * unit)).astype(float)

        too_small, enough = (np.full(len(poles), end) for end in _SEARCHED_DISTANCES)
        for _ in range(_BISECTIONS):
            middle = np.sqrt(too_small * enough)
            is_enough = (numerators / (to_values + middle[:, None])).sum(axis=1) * _MARGIN <= to_ceiling + middle
            enough = np.where(is_enough, middle, enough)
            too_small = np.where(is_enough, too_small, middle)
        return [unit * float(distance) for distance in enough]

    # The sums.

    def total(self, summand: Summand, window: Window | None = None) -> Estimate:
        """Return the sum over the whole spectrum. It is an estimate for a summand whose range is only sampled."""
        with ctx.workprec(max(ctx.prec, self.bits)):
            z = arb(summand.z)
            if isinstance(summand, LogSummand):
                total = self._logdet(z)
            elif isinstance(summand, RationalSummand) and summand.p == summand.q == 1:
                total = self._slope_of_logdet(z)
            else:
                total = self._any_sum(summand)
            return from_ball(total, "bound" if summand.is_standard else "estimate")

    @cached_property
    def _projected_eigenvalues(self) -> np.ndarray:
        """Balls for the eigenvalues of A. By Weyl's inequality they are within δ of the μ_j, and none is negative."""
        with ctx.workprec(self.bits):
            return np.array([(value + arb(0, self.uncertainty)).nonnegative_part() for value in self.values])

    @cached_property
    def _missed_trace(self) -> arb:
        """A ball for the trace of C."""
        with ctx.workprec(self.bits):
            return self.trace - self._projected_eigenvalues.sum()

    def _schur_complement(self, z: arb) -> _SchurComplement:
        """Return the traces that describe B.

        With diag μ in place of A, they are z Σ e_j²/(1 + zμ_j) and z Σ e_j²/(1 + zμ_j)². Both inverses have a norm of
        at most 1, so that replacement changes J by at most zδ, and J² by at most 2zδ.
        """
        squares = self.residuals * self.residuals
        diagonal_damping = 1 / (self.values * z + 1)
        damped = squares * diagonal_damping
        error = arb(0, (z * self.uncertainty * squares.sum()).abs_upper())
        return _SchurComplement(
            damping=1 / (self._projected_eigenvalues * z + 1),
            removed=z * (damped.sum() + error),
            removed_twice=z * (damped @ diagonal_damping + 2 * error),
        )

    def _logdet(self, z: arb) -> arb:
        """Return a ball for the problem's D(z). The theorem is for log det(I + zT), which the excess then lowers.

        Theorem. Let b = tr B, m = min(γ, c²/b), and let n be c − tr zEJEᵀ or 0 if that is negative. Then

            b log(1 + zm)/m ≤ D(z) − log det(I + zA) ≤ zb − z²n²/(2 + 2zγ).

        Proof. I + zB is the Schur complement of I + zA in I + zT. So the difference is Σ log(1 + zβ) over the
        eigenvalues β of B, and 0 ≤ B ≤ C because I + zT ≥ I. Hence β ≤ γ and Σβ² ≤ c², and Σβ² ≥ n² by the triangle
        inequality. The function log(1 + zβ)/β is convex and falls, so Jensen's inequality with the weights β/b gives
        the lower bound. The upper bound follows from log(1 + x) ≤ x − x²/(2 + 2x).
        """
        schur = self._schur_complement(z)
        b = self._missed_trace - schur.removed
        least_b, m = self._least_trace_and_mean(b)
        least = least_b * (z * m).log1p() / m
        most = z * b - z * z * self._least_square(schur.removed) / (2 + 2 * z * self.ceiling)
        from_excess = z * self.excess  # the slope of log(1 + zλ) is at most z
        return np.log1p(self._projected_eigenvalues * z).sum() + _between(least - from_excess, most)

    def _slope_of_logdet(self, z: arb) -> arb:
        """Return a ball for the problem's D′(z) = Σ λ/(1 + zλ). The theorem is again for T.

        Theorem. Let u = tr B − tr zEJ²Eᵀ, m = min(γ, c²/u), and let n be c − tr zE(J + J²)Eᵀ or 0 if that is negative.
        Then

            u/(1 + zm) ≤ D′(z) − tr JA ≤ u − zn²/(1 + zγ).

        Proof. The difference is the derivative of log det(I + zB), which is tr (I + zB)⁻¹U with U = (zB)′ = B − zEJ²Eᵀ.
        Here U = XᵀTX for X = Q − zJEᵀ, so 0 ≤ U ≤ B ≤ C, and n² ≤ tr U² ≤ tr BU ≤ c². In the eigenvectors of B the
        difference is Σ U_ii/(1 + zβ_i). Jensen's inequality with the weights U_ii/u gives the lower bound, and
        1/(1 + zβ) ≤ 1 − zβ/(1 + zγ) gives the upper.
        """
        schur = self._schur_complement(z)
        removed = schur.removed + schur.removed_twice
        u = self._missed_trace - removed
        least_u, m = self._least_trace_and_mean(u)
        least = least_u / (1 + z * m)
        most = u - z * self._least_square(removed) / (1 + z * self.ceiling)
        from_excess = self.excess  # the slope of λ/(1 + zλ) is at most 1
        return self._projected_eigenvalues @ schur.damping + _between(least - from_excess, most)

    def _least_trace_and_mean(self, trace: arb) -> tuple[arb, arb]:
        """Return an exact lower bound on the trace b or u, which is not negative, and an exact upper bound on its m."""
        least = trace.lower()
        if not least > 0:
            return arb(0), self.ceiling
        c = self.missed_norm.upper()
        return least, min(self.ceiling, (c * c / least).upper())

    def _least_square(self, removed: arb) -> arb:
        """Return a lower bound on n², given the trace that is taken from C."""
        n = (self.missed_norm - removed).lower()
        return n * n if n > 0 else arb(0)

    @cached_property
    def _trace_of_problem(self) -> arb:
        with ctx.workprec(self.bits):
            return self.trace + arb(0, self.excess)

    @cached_property
    def _cuts(self) -> list[_Cut]:
        """What the problem's sums Σλ and Σλ² leave after some numbers of eigenvalues.

        The excess lowers Σλ² by at most twice the largest eigenvalue times itself. The second Leftover has the power 0,
        since the λ² serve as its weights.
        """
        with ctx.workprec(self.bits):
            of_squares = self.norm * self.norm + arb(0, (2 * self.norm * self.excess).upper())
            cuts = []
            for start in range(0, len(self.values), math.ceil(len(self.values) / _CUTS)):
                lower = self._lower_bounds[:start]
                upper = self._upper_bounds[:start]
                ceiling = self._upper_bounds[start]
                by_trace = _leftover(self._trace_of_problem, lower, upper, ceiling, power=1)
                by_squares = _leftover(of_squares, lower * lower, upper * upper, ceiling, power=0)
                cuts.append(_Cut(start, by_trace, by_squares))
            return cuts

    def _any_sum(self, summand: Summand) -> arb:
        """Return a ball for any sum, as the intersection of the brackets that the cuts give.

        For g = λ^p/(1 + zλ)^q with p ≥ 2, the later terms are also λ² times a known function. For p = 1, the identity
        g = λ/(1 + zλ) − z Σ λ²/(1 + zλ)^j, with j from 2 to q, leads to D′ and to such sums.
        """
        least, most = summand.between(self._lower_bounds, self._upper_bounds)
        brackets = []
        for cut in self._cuts:
            leading = _between(least[: cut.start].sum(initial=arb(0)), most[: cut.start].sum(initial=arb(0)))
            brackets.append(leading + as_ball(cut.by_trace.total(summand)))
            if isinstance(summand, RationalSummand) and summand.p >= 2:
                over_square = RationalSummand(summand.z, summand.p - 2, summand.q)
                brackets.append(leading + as_ball(cut.by_squares.total(over_square)))
        if isinstance(summand, RationalSummand) and summand.p == 1:
            z = arb(summand.z)
            second_order = (self._any_sum(RationalSummand(summand.z, 2, j)) for j in range(2, summand.q + 1))
            brackets.append(self._slope_of_logdet(z) - z * sum(second_order, arb(0)))
        return _intersection(brackets)


def _leftover(total: arb, lower: np.ndarray, upper: np.ndarray, ceiling: arb, power: int) -> Leftover:
    """Return what a total leaves after terms with these lower and upper bounds."""
    least = (total - upper.sum(initial=arb(0))).lower()
    most = (total - lower.sum(initial=arb(0))).upper()
    return Leftover(max(least, arb(0)), max(most, arb(0)), ceiling, power)


def _between(least: arb, most: arb) -> arb:
    """Return a ball for a number that is at least some number in one ball, and at most some number in another."""
    return least.lower().union(most.upper())


def _intersection(brackets: Iterable[arb]) -> arb:
    """Return the common part of those balls that are finite. They all hold the same number, if T is as assumed."""
    finite = [bracket for bracket in brackets if bracket.is_finite()]
    if not finite:
        return arb.nan()
    least = max(bracket.lower() for bracket in finite)
    most = min(bracket.upper() for bracket in finite)
    if least > most:
        raise NoProofError(
            "The kernel is not positive semidefinite: the bounds that this would imply are contradictory."
        )
    return least.union(most)
