"""Turning a solution on the line into a head and its tails.

The eigenvalues that the solver has resolved are the head. Two tails can follow it: the trace that it leaves, which
brackets every sum, and a law for the number of eigenvalues above λ, which is far sharper at large z. This module
decides which families of `laws` suit the problem, and `core.tail_fit` chooses among them.

The solver stores each eigenvalue λ as its *root* √λ, which doubles can hold even where λ underflows. The *noise* of a
solve is the root of the absolute error that rounding, or an early stop, leaves on every eigenvalue. A solution has a
coarse and a fine discretisation, and the relative difference of their eigenvalues is its *scatter*. Its *dropped* trace
lies on panels that were left out as negligible. Its modes have `bits` if they were found in balls, and are *complete*
if the kernel has no others.

A law describes the count N(t) of eigenvalues above λ = exp(−t). If the kernel has a kink of the power p, Widom's law
says that N ~ A exp(t/p), and A is the layout's `count_constant`. A *family* is a basis for N, and a *trial* fits its
first few terms. The trial's *miss* is by how many eigenvalues a fit to the early counts alone errs on the counts,
including the later ones that were *held out*. The *rivals* of the best law are other plausible fits, and their
disagreement with it is the error of a sum.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb

from theorywb.spectra.core.count_tail import ROUNDING_SLACK, CountTail, less_last_count
from theorywb.spectra.core.counting import (
    CountFamily,
    CountLaw,
    CountTrial,
    SmoothedCounts,
    ranked_families,
    smoothings,
)
from theorywb.spectra.core.head import DoubleHead
from theorywb.spectra.core.safety import FAR_TAIL_CAUTION, SAFETY
from theorywb.spectra.core.tail import Leftover
from theorywb.spectra.core.tail_fit import best_and_rivals, ranked
from theorywb.spectra.laws.widom import Kink
from theorywb.spectra.line import laws
from theorywb.spectra.line.layout import LineLayout
from theorywb.spectra.line.refine import LineSolution

# All the numbers below are tuned, not derived.

# The rounding of the head's sum and of its subtraction from the trace, as a share of the trace.
_ROUNDING_OF_TRACE = 4e-15

# The relative errors up to which eigenvalues join the head, and up to which a law is fitted to them. A fit needs the
# better ones, since it magnifies their errors.
HEAD_TOLERANCE = 1e-3
_FIT_TOLERANCE = 3e-5

# A law that misses the held-out counts by more than this many eigenvalues is not used.
_WORST_MISS = 0.7

# Thresholds on Widom's count divided by the true count, at the last eigenvalue that is fitted.
ROUGHEST_TERM_LEADS = 0.85  # below this, a smoother term of the kernel still supplies many of the eigenvalues
_CROSSOVER_IS_OVER = 0.99  # below this, what such a term supplies may still be too much for a fitted series
_OVERCOUNTS = 1.5  # above this, the eigenvalues contradict the law
_EXPONENT_APPLIES = 1 / 4  # below this, not even the exponent is trusted where other kinks change the constant

# The count by all the terms of a kink is used only if it is within this share of the true count. Its tail has the
# following relative error in any case, since that count is interpolated in a table.
_CROSSOVER_TOLERANCE = 0.15
_CROSSOVER_SLACK = 2e-5

# Widom's constant is kept unless fitting it predicts the held-out counts this many times better. A miss below the
# second number, in eigenvalues, is too small to tell the two apart.
_PREFERENCE_FOR_DERIVED = 100
_NEGLIGIBLE_MISS = 1e-7

# If log λ falls by more than this over the later half of the eigenvalues, which as a power would be steeper than
# k^−17, the laws of analytic kernels are the likelier.
_STEEP_FALL = 12


@dataclass(frozen=True)
class ResolvedSpectrum:
    """A ResolvedSpectrum is one `solution` of the problem in the `layout`, as a head with a bracket and a law."""

    layout: LineLayout
    solution: LineSolution

    @cached_property
    def head(self) -> DoubleHead:
        """The eigenvalues that are known to three digits or so, and at least the first."""
        count = None if self._is_factored_to_the_end else max(self.solution.count_within(HEAD_TOLERANCE), 1)
        return DoubleHead(self.solution.roots[:count], self.solution.errors[:count])

    @property
    def _is_factored_to_the_end(self) -> bool:
        """Whether the discrete eigenvalues are all there is, apart from a residue that the factorisation measured.

        That holds for an analytic kernel in balls. Its matrix is just its values at the nodes, so the matrix has the
        whole trace, and pivoted Cholesky reports how much of that it leaves.
        """
        return bool(self.solution.fine.bits) and self.layout.is_smooth

    @cached_property
    def leftover(self) -> Leftover:
        """The trace that the head leaves.

        Subtracting the head from the kernel's trace leaves an error near 1e-15 of that trace. After a solve in balls
        the rest may be far smaller, if the solve went to the end or stopped before its goal's count. Then we add it up.
        """
        ceiling = arb(self.head.roots[-1]) ** 2
        stopped_short_in_balls = self.solution.fine.bits and len(self.head) < self.solution.goal.count
        if self._is_factored_to_the_end or stopped_short_in_balls:
            return self._leftover_by_addition(ceiling)
        return self._leftover_by_subtraction(ceiling)

    def _leftover_by_addition(self, ceiling: arb) -> Leftover:
        """Return the sum of the discrete eigenvalues after the head, which raised precision gives however tiny it is.

        Those eigenvalues are not resolved, so their sum is trusted only to within a factor, which is tuned.
        """
        fine = self.solution.fine
        # The noise stands for what the factorisation left, which is not among the roots.
        rest = sum(arb(root) ** 2 for root in (*fine.roots[len(self.head) :], fine.noise))
        if not fine.complete:
            rest += self.solution.dropped
        factor = np.exp(0.5 if self._is_factored_to_the_end else 1)
        return Leftover(rest / factor, rest * factor + self._hidden_trace, ceiling)

    def _leftover_by_subtraction(self, ceiling: arb) -> Leftover:
        """Return the kernel's trace less the sum of the head, with the errors of both."""
        count = len(self.head)
        values = self.head.roots**2
        trace = self.layout.problem.trace
        from_trace = trace.error + _ROUNDING_OF_TRACE * trace.value
        # The full errors would count the dropped trace and the noise once for each eigenvalue, so we take the scatter.
        from_discretisation = SAFETY * values @ self.solution.scatter[:count]
        from_rounding = np.sqrt(count) * self.solution.fine.noise**2
        error = from_trace + from_discretisation + self.solution.dropped + from_rounding
        return Leftover.from_sum(arb(trace.value - values.sum(), error), ceiling)

    @property
    def _hidden_trace(self) -> float:
        """The trace of the kernel's terms that are so narrow that all their eigenvalues lie beyond the head."""
        return self.layout.hidden_trace(self.head.roots[-1] ** 2)

    @cached_property
    def law(self) -> CountTail | None:
        """The fitted tail. It is None if the rank is finite, the eigenvalues are too few, or no law predicts them."""
        if not self._smoothings or self.solution.fine.complete:
            return None
        kink = self.layout.kink
        # On an unbounded support, a missing constant may mean that Widom's integral diverges. The density's tails may
        # then set the exponent too.
        if kink is None or (self.layout.count_constant is None and self.layout.is_unbounded):
            return self._best_tail(self._ranked(self._families_without_constant()))
        return self._tail_by_widom(kink)

    @cached_property
    def _t(self) -> np.ndarray:
        """The values t = −log λ of the eigenvalues that are accurate enough to fit."""
        return self.head.t[: self.solution.count_within(_FIT_TOLERANCE)]

    @cached_property
    def _smoothings(self) -> list[SmoothedCounts]:
        """The steps of N(t) smoothed by Gaussians of several widths, since paired eigenvalues need a wider one.

        It is empty if there are too few eigenvalues for the narrowest.
        """
        return list(smoothings(self._t, self.solution.scatter))

    def _ranked(self, families: list[CountFamily]) -> list[CountTrial]:
        return ranked_families(self._smoothings, families)

    def _families_without_constant(self) -> list[CountFamily]:
        """Return the families that do not take their constant from the kernel, the likeliest first."""
        layout = self.layout
        t = self._t
        power_laws = laws.free_power_laws(t, layout.is_unbounded)
        if layout.kink:
            power_laws += laws.kinked_laws(t, layout, derived=False)
        if not layout.is_smooth and layout.kernel.expr is not None:  # the formula does not show it to be analytic
            return power_laws
        if t[-1] - t[len(t) // 2] > _STEEP_FALL:
            return laws.smooth_laws(t) + power_laws
        return power_laws + laws.smooth_laws(t)

    def _tail_by_widom(self, kink: Kink) -> CountTail | None:
        """Return a tail with Widom's exponent, and with his constant too where the eigenvalues agree with it."""
        layout = self.layout
        t = self._t
        constant = layout.count_constant
        widom_over_true_count = (constant or np.inf) * np.exp(t[-1] / float(kink.power)) / len(t)
        with_fitted_constant = laws.kinked_laws(t, layout, derived=False)
        if constant is None or layout.is_crossed:  # a kink off the diagonal may change the constant
            if widom_over_true_count > _EXPONENT_APPLIES:
                return self._best_tail(self._ranked(with_fitted_constant))
            return None
        if widom_over_true_count < ROUGHEST_TERM_LEADS:
            return self._crossover_tail(kink)
        if widom_over_true_count > _OVERCOUNTS:
            return None
        crossover_families = []
        if widom_over_true_count < _CROSSOVER_IS_OVER and len(kink.terms) > 1:
            crossover_families.append(laws.fading_crossover_law(layout, self.solution.fine, t[-1]))
        derived = self._ranked(laws.kinked_laws(t, layout, derived=True) + crossover_families)
        fitted = self._ranked(with_fitted_constant[:1])  # the plainest family alone serves to challenge the constant
        if derived[0].miss < _PREFERENCE_FOR_DERIVED * fitted[0].miss + _NEGLIGIBLE_MISS:
            # A long series in 1/μ can follow a crossover closely and yet end at the wrong constant, as do the rivals
            # from its own family. So the law that knows the later terms is a rival even if it predicts less well.
            crossover_rivals = [trial.law for trial in derived if trial.basis in crossover_families][:1]
            return self._tail(derived[0], best_and_rivals(derived) + crossover_rivals, ROUNDING_SLACK)
        return self._best_tail(fitted)

    def _crossover_tail(self, kink: Kink) -> CountTail | None:
        """Return the tail of a kernel whose roughest term takes over only beyond the resolved eigenvalues.

        Widom's count is then taken with all the known terms of the kink, and not the leading one alone. Two families
        add a fitted correction to it. One has the count that the interval's ends add for a Matérn kernel, and the other
        has none. The difference shows only beyond the resolved eigenvalues, so no held-out one can tell which is right,
        and the second is always a rival.
        """
        t = self._t
        count = laws.phase_space_count(kink, self.solution.fine, t[-1])
        if abs(count(t[-1]) / len(t) - 1) > _CROSSOVER_TOLERANCE:
            return None
        likeliest, other = laws.crossover_laws(count)
        # The family has only three terms. So more terms are not penalised, and no rival is made by adding another.
        trials = []
        for counts in self._smoothings:
            trials += [CountTrial(counts, likeliest, order) for order in (1, 2, 3)]
        trials = ranked(trials, handicap=1)
        best = trials[0]
        other_law = best.observations.fit(other, best.order)
        return self._tail(best, [*best_and_rivals(trials, more_terms=0), other_law], _CROSSOVER_SLACK)

    def _best_tail(self, trials: list[CountTrial]) -> CountTail | None:
        """Return the tail of the first of the ranked trials."""
        return self._tail(trials[0], best_and_rivals(trials), ROUNDING_SLACK)

    def _tail(self, best: CountTrial, count_laws: list[CountLaw], slack: float) -> CountTail | None:
        """Return the tail with the best trial's law and its rivals, or None if even the best predicts too poorly."""
        if best.miss > _WORST_MISS:
            return None
        family = best.basis
        is_fitted_in_far_tail = self.layout.is_unbounded and not family.derived
        return CountTail(
            less_last_count(count_laws, best.observations),
            best.observations,
            self.head,
            self.leftover,
            family.name,
            miss=best.miss,
            slack=slack,
            caution=FAR_TAIL_CAUTION if is_fitted_in_far_tail else 1,
            derived=family.derived,
            hidden=self._hidden_trace,
        )
