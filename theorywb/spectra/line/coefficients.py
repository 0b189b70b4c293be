"""The squared coefficients θ_k² of a fixed function on the line, as a measure on the eigenvalues.

At large z its sums are ruled by the mass of θ beyond the modes that can be resolved, its part outside the
eigenfunctions' span included. That mass is known, so it brackets the tail; or else its decay is fitted.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # it loads its subpackages, which are slow to import, on first use
from flint import arb

from theorywb.base.errors import InputError
from theorywb.base.estimate import Estimate
from theorywb.intervals.cover import DivergentError
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.quadrature import gauss
from theorywb.model.problem import Problem
from theorywb.model.targets import Teacher
from theorywb.spectra.core.count_tail import CountTail
from theorywb.spectra.core.counting import Candidate, CountFamily, candidates, staircases
from theorywb.spectra.core.head import NO_HEAD, DoubleHead, Head, Window
from theorywb.spectra.core.safety import SAFETY, disagreement
from theorywb.spectra.core.source import Measure, Stage
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Leftover, Request
from theorywb.spectra.line.discrete import Goal, LineModes, deep_level
from theorywb.spectra.line.galerkin import assemble
from theorywb.spectra.line.layout import LineLayout
from theorywb.spectra.line.refine import LineSolution, solve

_MODES = 200
_ROUNDING = 3e-15  # of the norm of θ, on each coefficient


class LineCoefficients(Measure):
    """From solutions on a mesh that also resolves θ: in doubles, and for a smooth kernel in balls."""

    def __init__(self, problem: Problem, truth: LineFunction | Teacher) -> None:
        square = (
            truth.problem.variance if isinstance(truth, Teacher) else truth.times(truth, f"square of the {truth.what}")
        )
        try:
            self._norm = problem.density.integral(square)
        except DivergentError as error:
            raise InputError(f"{error} Its errors are infinite too.") from None
        self._truth, self._layout = truth, LineLayout(problem, square)
        self._expansions: dict[Goal, _Expansion] = {}

    def stages(self, request: Request) -> Iterator[Stage]:
        if not self._norm.value:
            yield Stage(NO_HEAD)
            return
        plain = self._expansion(Goal(_MODES, 1e-12, vectors=True))
        yield from plain.stages()
        if self._layout.is_smooth and not self._layout.narrow_terms:
            yield from self._expansion(Goal(_MODES, 1e-12, deep_level(max(request.reach, 3))), plain.solution).stages()

    def _expansion(self, goal: Goal, start: LineSolution | None = None) -> _Expansion:
        if goal not in self._expansions:
            self._expansions[goal] = _Expansion(self._layout, solve(self._layout, goal, start), self._truth, self._norm)
        return self._expansions[goal]


@dataclass(frozen=True, eq=False)
class _Expansion(Head):
    """θ in the eigenfunctions of one solution. It is the head of its own stages. `square` is ∫θ²f."""

    layout: LineLayout
    solution: LineSolution
    truth: LineFunction | Teacher
    square: Estimate

    @property
    def norm(self) -> float:
        return self.square.value

    def stages(self) -> Iterator[Stage]:
        yield Stage(self, self._leftover, 1e-11)
        yield Stage(self, self._law or self._leftover, 5e-11)

    def total(self, summand: Summand, window: Window | None) -> Estimate:
        """Its error adds the coarse solution's disagreement, the coefficients' rounding and the mass that is missed."""
        (fine, rest), (coarse, other_rest) = self._fine, self._coarse
        found, other = fine.total(summand, window), coarse.total(summand, window).value
        terms = np.exp(summand.logarithm(fine.t)) * (window(fine.t) if window else 1)
        rounding = 2 * self._rounding * np.sqrt(fine.weights @ terms**2) + (self._rounding * terms.max()) ** 2
        change = disagreement(found.value, [other + (0 if window else other_rest - rest)])
        return found + Estimate(0, change + rounding + max(self._dropped, self._unseen))

    @cached_property
    def _fine(self) -> tuple[DoubleHead, float]:
        return self._projected(self.solution.fine)

    @cached_property
    def _coarse(self) -> tuple[DoubleHead, float]:
        return self._projected(self.solution.coarse)

    def _projected(self, modes: LineModes) -> tuple[DoubleHead, float]:
        """The eigenvalues with the weights θ_k², and the mass of θ beyond them."""
        count = len(self.solution.roots) if self.solution.fine.bits else max(self.solution.count_within(1e-3), 1)
        if isinstance(self.truth, Teacher):
            squares = self._of_teacher(self.truth, modes, count)
            rest = max(self.norm - squares.sum(), 0.0)
            return DoubleHead(modes.roots[:count], self.solution.errors[:count], squares), rest
        values = np.nan_to_num(self.truth.on(modes.mesh, gauss(modes.weights.shape[1])[0]))
        vector, basis = (values * np.sqrt(modes.weights)).ravel(), modes.vectors[:, :count]
        coefficients = vector @ basis
        rest = vector - basis @ coefficients
        return DoubleHead(modes.roots[:count], self.solution.errors[:count], coefficients**2), float(rest @ rest)

    def _of_teacher(self, teacher: Teacher, modes: LineModes, count: int) -> np.ndarray:
        """⟨φ_k, Tφ_k⟩, from the teacher's own matrix on the mesh."""
        own = LineLayout(teacher.problem)
        matrix = assemble(
            own.kernel, modes.mesh.shifted(own.problem.origin), modes.weights.shape[1], own.kinks, own.doubles
        )
        weighted = modes.vectors[:, :count] * np.sqrt(modes.weights).reshape(-1, 1)
        return np.maximum(np.einsum("ik,ik->k", weighted, matrix @ weighted), 0)

    @property
    def _rounding(self) -> float:
        return _ROUNDING * np.sqrt(self.norm * len(self._fine[0]))

    @property
    def _unseen(self) -> float:
        """The mass of θ that the nodes miss, by its integral on a mesh of its own."""
        if isinstance(self.truth, Teacher):  # its squares are rounded, and so is what they leave
            return self._rounding * np.sqrt(self.norm) + self.square.error
        head, rest = self._fine
        missed = abs(np.sum(head.weights) + rest - self.norm)
        return missed - self.square.error - 2 * self._rounding * np.sqrt(self.norm)

    @cached_property
    def _dropped(self) -> float:
        """The mass of θ on the panels that the solver left out."""
        mesh, (s, _) = self.solution.mesh, gauss(24)
        left_out = ~np.isin(mesh.points(s[:1]), self.solution.fine.mesh.points(s[:1]))[:, 0]
        if not left_out.any() or isinstance(self.truth, Teacher):  # for a teacher it is in the rest
            return 0.0
        weights = self.layout.problem.density.weights(mesh[left_out], 24)
        return float((np.where(weights > 0, self.truth.on(mesh[left_out], s), 0) ** 2 * weights).sum())

    @cached_property
    def _leftover(self) -> Leftover:
        head, rest = self._fine
        ceiling = arb(0 if self.solution.fine.complete else head.roots[-1]) ** 2
        return Leftover.from_sum(arb(rest, 2 * self._rounding * np.sqrt(rest) + self._rounding**2), ceiling, power=0)

    @cached_property
    def _law(self) -> CountTail | None:
        """The laws are for the mass beyond t, in units of that beyond the last mode. None if none predicts it."""
        head, rest = self._fine
        if rest < 1e-24 * self.norm or not (ranked := self._ranked()):
            return None
        best, *others = ranked
        masses = [best.law(), best.early, best.law(more=1), *(other.law() for other in others)]
        counts = [lambda t, mass=mass: -rest * mass(t) for mass in masses]
        slack = SAFETY * best.miss + 2 * self._rounding / np.sqrt(rest)
        return CountTail(counts, best.staircase, head, None, None, slack=slack, step=0.0)

    def _ranked(self) -> list[Candidate]:
        head, rest = self._fine
        stairs = []
        for stair in staircases(head.t, self.solution.scatter):
            beyond = (
                1 + scipy.special.ndtr((head.t - stair.centres[:, None]) / stair.widths[:, None]) @ head.weights / rest
            )
            stairs.append(replace(stair, counts=beyond, noise=beyond * (1e-11 + _ROUNDING * np.sqrt(self.norm / rest))))
        if not stairs:
            return []
        ranked = candidates(stairs, [self._family(1, outside=False), self._family(0.5, outside=False)])
        if ranked[0].miss > 1e-6:
            ranked = sorted(ranked + candidates(stairs, [self._family(1, outside=True)]), key=lambda c: c.miss)
        return [c for c in ranked if c.miss < min(8 * ranked[0].miss, 0.05)][:5]

    def _family(self, step: float, outside: bool) -> CountFamily:
        """Powers k^−γ, k^−(γ + step)… of the index; and a constant, if part of θ may lie `outside` the span."""
        (head, rest), kink = self._fine, self.layout.kink
        t, half = head.t, len(head) // 2
        pace = 1 / float(kink.power) if kink else np.log(len(t) / half) / (t[-1] - t[half])  # d log k/dt
        decay = np.log1p(np.sum(np.asarray(head.weights)[half:]) / rest) / np.log(len(t) / half)

        def columns(u: np.ndarray, gamma: float) -> list[np.ndarray]:
            mu = np.exp((u - t[-1]) * pace)
            return [mu**0] * outside + [mu ** -(gamma + step * j) for j in range(10)]

        return CountFamily("", columns, theta=(0.2, 6.0) if outside else (decay / 1.4, decay * 1.4 + 1e-3))
