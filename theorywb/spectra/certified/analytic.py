"""Proved eigenvalues of an analytic kernel, by Nyström's method with an error in the trace norm.

Three steps lead from the kernel's operator to a small matrix, and each has a proved error.

1. A quadrature rule replaces the operator by the matrix A with the entries √(w_i w_j) K(x_i, x_j). `panels` bounds the
   error for one input. For several, the rule is a product, and the errors of the axes add up.
2. Cholesky's method, in ball arithmetic, writes A = LLᵀ + R with few columns in L. The rest R is positive semidefinite
   because the kernel is, so its trace norm is its trace.
3. `matrices` encloses the eigenvalues μ_k of LᵀL.

Let ε be the sum of the errors of the first two steps. Lidskii's theorem then gives Σ|λ_k − μ_k| ≤ ε, with both lists in
descending order and μ_k = 0 beyond the last column (Simon, *Trace Ideals and Their Applications*, chapter 1). So
each eigenvalue is within ε of μ_k, and a sum Σ g(λ_k) is within ε·sup|g′| of Σ g(μ_k).

ε is absolute, so small eigenvalues and large z need a small one. It is measured in *decades* below the trace.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb, arb_mat, ctx

from theorywb.base.errors import NoProofError
from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import BallCholesky, pivoted_cholesky_in_balls
from theorywb.base.roots import last_true
from theorywb.formulas.evaluate import balls
from theorywb.model.problem import Problem
from theorywb.spectra.certified.axes import Axes, TensorRule
from theorywb.spectra.certified.matrices import enclosed_eigenvalues, right_singular_vectors
from theorywb.spectra.certified.panels import TooManyNodesError
from theorywb.spectra.core.head import BallHead, EnclosingHead, Window, as_ball, from_ball
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import DIGITS_OF_SOLVERS, Request

# The numbers in this module only decide how much work is done. Any others would give a valid bound too.

# The decades of ε at which a problem is solved. They are spaced so that one solve serves many requests. The square root
# of the last is still a double, which the approximate eigenvectors need.
_DECADES = (4, 6, 8, 10, 12, 14, 17, 20, 24, 28, 33, 39, 46, 54, 64, 75, 90, 110, 135, 165, 200, 250, 320, 400, 500)

# A solve aims at so many more digits than were asked for, since its error is the sum of a few parts of about that size.
_SPARE_DIGITS = 1

# The digits that the approximate eigenvectors give without refinement.
_UNREFINED_DIGITS = 13

# The first solve for a list assumes that its last eigenvalue lies so many decades below the trace, for each eigenvalue
# and at most. If that solve falls short, it shows how far down the next one has to reach.
_FIRST_DECADES_PER_EIGENVALUE = 0.6
_MOST_FIRST_DECADES = 12
_MOST_SOLVES_FOR_A_LIST = 4

# The logarithms of an entire kernel's eigenvalues fall a little faster than linearly in their index.
_DECAY_EXPONENT = 1.2

# Cholesky's method in balls loses up to a bit for each node, but fewer once most nodes are never pivots. If the
# precision still proves too low, it is doubled, at most so many times.
_MOST_BITS_FOR_NODES = 200
_GUARD_BITS = 96
_MOST_DOUBLINGS = 2


@dataclass(frozen=True)
class _Budget:
    """A _Budget limits the `nodes` of a solve, the `decades` of its error, and its `work`: nodes times columns²."""

    nodes: int
    decades: int
    work: float


# The budget of a proof that nobody asked for, which takes a few tenths of a second at most.
_QUICK = _Budget(nodes=150, decades=75, work=2e6)

# The budgets of a proof that somebody waits for, which takes up to about ten seconds. One bounded input may have more
# nodes, since those that crowd towards a singularity of its density add little to the rank. So may three inputs, whose
# product rule has far more nodes than the rank.
_PATIENT = _Budget(nodes=1500, decades=_DECADES[-1], work=1.6e8)
_PATIENT_WITH_MANY_NODES = _Budget(nodes=5000, decades=_DECADES[-1], work=1.6e8)

# An unbounded support that cannot be cut with an error so many decades below the trace counts as having a heavy tail.
_FEWEST_DECADES_IF_UNBOUNDED = 8

# The decades at which a problem must fit the quick budget, for ordinary requests to count as quick.
_ORDINARY_DECADES = 24


@dataclass(frozen=True, eq=False)
class NearbyHead(EnclosingHead):
    """A NearbyHead stands for a whole spectrum λ_k by a finite list μ_k, with Σ|λ_k − μ_k| at most `distance`.

    `values` are balls for the μ_k, in descending order. Their list counts as continued by zeros. `bits` is the
    precision that keeps their accuracy. `is_at_limit` says that the limit on the work kept the distance from being
    smaller.
    """

    values: Sequence[arb]
    distance: arb
    bits: int
    is_at_limit: bool

    def enclosures(self) -> Iterator[arb]:
        for value in self.values:
            yield value + arb(0, self.distance)

    @cached_property
    def _nearby(self) -> BallHead:
        return BallHead([(value, 1) for value in self.values])

    def total(self, summand: Summand, window: Window | None = None) -> Estimate:
        """Return the sum over the whole spectrum. By the mean value theorem, it is near that over the μ_k."""
        top = (self.values[0] + self.distance).upper()  # no λ_k and no μ_k is larger
        from_distance = (summand.steepest(top) * self.distance).upper()
        return from_ball(as_ball(self._nearby.total(summand)) + arb(0, from_distance))


class AnalyticMethod:
    """An AnalyticMethod proves the errors for a kernel that is analytic across its diagonal.

    `finite_rank` returns the rank if that is proved, or None. It is asked only if the eigenvalues seem to end.
    """

    theorems = (
        "The eigenvalues were enclosed by Nyström's method with Gauss quadrature, in interval arithmetic. The kernel "
        "and the density were verified to be analytic in a Bernstein ellipse round each subinterval, which bounds the "
        "error of the quadrature in the trace norm. Lidskii's theorem carries that bound over to the eigenvalues, and "
        "Ostrowski's theorem encloses those of the matrix."
    )

    def __init__(self, problem: Problem, axes: Axes, finite_rank: Callable[[], int | None]) -> None:
        self._axes = axes
        self._finite_rank = finite_rank
        self._trace = float(problem.trace.value)
        self._is_interval = problem.inputs.is_line and problem.inputs.is_bounded
        self._patient_budget = _PATIENT_WITH_MANY_NODES if self._is_interval or problem.inputs.dim > 2 else _PATIENT
        self._fewest_decades = _DECADES[0] if problem.inputs.is_bounded else _FEWEST_DECADES_IF_UNBOUNDED
        self._heads: dict[tuple[int, int, _Budget], NearbyHead] = {}

    @cached_property
    def is_quick(self) -> bool:
        """Whether the problem has one bounded input, and a rule for ordinary requests has few nodes."""
        return self._is_interval and self._is_affordable(_ORDINARY_DECADES, _QUICK)

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield one stage, which meets the request as far as its budget allows."""
        if not request.is_patient and not self.is_quick:
            return
        if request.summand is None:
            head = self._head_for_list(request)
            if head:
                yield Stage(head, final=self._is_whole(head, request))
            return
        # With z above 1/trace, an error ε changes each of the usual sums by a share of about zε.
        log_of_z_times_trace = max(request.reach, request.summand.log_z) + math.log(self._trace)
        head = self._head(request, depth=max(0.0, log_of_z_times_trace) / math.log(10))
        if head:
            yield Stage(head)

    def _head_for_list(self, request: Request) -> NearbyHead | None:
        """Return the last of some solves with ever smaller ε, each chosen from what the one before has shown."""
        depth = min(_FIRST_DECADES_PER_EIGENVALUE * request.count, _MOST_FIRST_DECADES)
        best = None
        for _ in range(_MOST_SOLVES_FOR_A_LIST):
            head = self._head(request, depth)
            if head is None or head is best or not head.resolved:
                break
            best = head
            if head.is_at_limit:
                break
            known = len(head.resolved)
            reached = self._decades_below_trace(head.distance)
            if request.count <= known or self._is_whole(head, request):
                depth = self._decades_below_trace(head.resolved[: request.count][-1])
                if reached - depth >= self._aim(request) - _SPARE_DIGITS / 2:
                    break
            else:  # the next eigenvalue is no larger than about ε
                depth = reached * (request.count / known) ** _DECAY_EXPONENT
        return best

    def _is_whole(self, head: NearbyHead, request: Request) -> bool:
        """Say whether a head has all the eigenvalues. The rank is asked for only if the last of them is far above ε."""
        has_ended = head.values[-1] > head.distance * 10**request.digits
        return has_ended and len(head.resolved) == self._finite_rank()

    def _aim(self, request: Request) -> int:
        """Return the digits to aim at. On an interval they are cheap, so they are at least those of the solver."""
        digits = max(request.digits, DIGITS_OF_SOLVERS + 1) if self._is_interval else request.digits
        return digits + _SPARE_DIGITS

    def _decades_below_trace(self, number: arb) -> float:
        return float((self._trace / number.mid()).log()) / math.log(10)

    def _head(self, request: Request, depth: float) -> NearbyHead | None:
        """Return a solve that gives the request's digits to a number `depth` decades below the trace.

        If the budget does not allow that, it gives as many as it can. The result is None if those are of no use: fewer
        than the solver in doubles gives, unless the request needs a proof.
        """
        budget = self._patient_budget if request.is_patient else _QUICK
        wanted = next((decades for decades in _DECADES if decades >= self._aim(request) + depth), _DECADES[-1])
        if request.needs_proof:
            self._axes.rule(self._fewest_decades, budget.nodes)  # raises if even the loosest rule is out of reach
            fewest: float = self._fewest_decades
        else:
            fewest = DIGITS_OF_SOLVERS + 1 + depth
        candidates = [decades for decades in _DECADES if fewest <= decades <= max(wanted, fewest)]
        decades = self._most_affordable(candidates, budget)
        if decades is None:
            return None
        digits = min(max(request.digits + 1, _UNREFINED_DIGITS), decades)
        if (decades, digits, budget) not in self._heads:
            rule = self._axes.rule(decades, budget.nodes)
            self._heads[decades, digits, budget] = _solve(rule, decades, digits, budget)
        return self._heads[decades, digits, budget]

    def _most_affordable(self, candidates: list[int], budget: _Budget) -> int | None:
        """Return the last of some ascending numbers of decades that fits a budget, or None if the first does not."""
        if not candidates or not self._is_affordable(candidates[0], budget):
            return None
        return candidates[last_true(lambda place: self._is_affordable(candidates[place], budget), 0, len(candidates))]

    def _is_affordable(self, decades: int, budget: _Budget) -> bool:
        if decades > budget.decades:
            return False
        try:
            self._axes.rule(decades, budget.nodes)
        except TooManyNodesError:
            return False
        return True


def _solve(rule: TensorRule, decades: int, digits: int, budget: _Budget) -> NearbyHead:
    """Return the head that a rule gives, with matrix eigenvalues that are enclosed to so many digits."""
    most_columns = min(rule.count, int(math.sqrt(budget.work / rule.count)))
    bits = math.ceil((decades + digits) * math.log2(10)) + min(rule.count, _MOST_BITS_FOR_NODES) + _GUARD_BITS
    for doubling in range(_MOST_DOUBLINGS + 1):
        with ctx.workprec(bits << doubling):
            cholesky, dropped_trace = _factorised(rule, most_columns)
            left_trace = cholesky.left_trace
            # The precision was enough unless the radii of the balls have grown to the size of the error.
            if cholesky.columns and left_trace.rad() < rule.tolerance / 4:
                break
    else:
        raise NoProofError("Rounding errors grew too large in the factorisation of the discretised kernel.")
    if any(entry < 0 for entry in cholesky.leftover):
        raise NoProofError(
            "The kernel is not positive semidefinite: its matrix at some points has a negative eigenvalue."
        )

    bits = math.ceil(digits * math.log2(10)) + _GUARD_BITS
    with ctx.workprec(bits):
        values = [value * rule.scale for value in _eigenvalues_of_factor(cholesky, digits)]
        distance = (rule.error + dropped_trace + abs(left_trace)) * rule.scale
        return NearbyHead(values, distance.upper(), bits, is_at_limit=len(values) == most_columns < rule.count)


def _factorised(rule: TensorRule, most_columns: int) -> tuple[BallCholesky, arb]:
    """Return Cholesky's factor of the rule's matrix at flint's precision, and the trace of the nodes that it drops.

    A node whose part of the trace is negligible is dropped, which also spares us the root of a weight near 0.
    """
    points, weights = rule.points_and_weights()
    diagonal = weights * balls(rule.variance, points.as_first_input())
    negligible = rule.tolerance / (4 * rule.count)
    is_kept = diagonal > negligible
    dropped_trace = abs(diagonal[~is_kept]).sum(initial=arb(0))
    if not dropped_trace < rule.tolerance or not (weights[is_kept] > 0).all():
        raise NoProofError("The density or the variance K(x, x) is negative or undefined at a point of the support.")
    points = points[is_kept]
    diagonal = diagonal[is_kept]
    roots = np.sqrt(weights[is_kept])

    def column(pivot: int) -> np.ndarray:
        values = balls(rule.kernel, {**points.as_first_input(), **points.as_second_input(pivot)})
        entries = roots * roots[pivot] * values
        entries[pivot] = diagonal[pivot]  # the formula may take a root of a distance whose ball reaches below 0
        return entries

    def is_enough(_: list[float], root_of_left_trace: float) -> bool:
        return bool(root_of_left_trace < rule.tolerance.sqrt())

    cholesky = pivoted_cholesky_in_balls(diagonal, column, negligible, most_columns, is_enough, keeps_radii=True)
    return cholesky, dropped_trace


def _eigenvalues_of_factor(cholesky: BallCholesky, digits: int) -> list[arb]:
    """Return balls for the eigenvalues of LᵀL, in descending order."""
    transposed = np.array(cholesky.columns)
    vectors = right_singular_vectors(transposed.astype(float).T)
    factor = arb_mat(transposed.tolist()) * 1  # which rounds it to flint's precision
    return enclosed_eigenvalues(factor * factor.transpose(), vectors, digits)
