"""Refining the mesh until two discretisations of different order agree on the eigenvalues that were asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.intervals.mesh import Mesh
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.line.discrete import Goal, LineModes, in_balls, in_doubles
from theorywb.spectra.line.layout import LineLayout, uneven

COARSE, FINE = 26, 32  # Gauss nodes on a panel
MOST_PANELS = 100
_MOST_PANELS_IN_BALLS = {True: 64, False: 24}  # for a smooth kernel, and for one with a kink
_MOST_ROUNDS = 24
_ROUNDED = 1e-8  # the relative error from rounding at which it shows in an eigenvector's roughness
_MOST_WORK = 21.0  # summed over the rounds and the fine solution; see `_work`


@dataclass(frozen=True, eq=False)
class LineSolution:
    """Two discretisations on one mesh. The finer gives the eigenvalues, and their difference the errors.

    `scatter` is that relative difference. `errors` adds rounding, and the trace `dropped` with the panels left out.
    """

    goal: Goal
    coarse: LineModes
    fine: LineModes
    scatter: np.ndarray
    errors: np.ndarray
    dropped: float
    mesh: Mesh

    @property
    def roots(self) -> np.ndarray:
        return self.fine.roots[: len(self.errors)]

    def count_within(self, tolerance: float) -> int:
        """How many of the first eigenvalues have at most that relative error."""
        return int(np.append(self.errors > tolerance, True).argmax())

    def reaches(self, goal: Goal) -> bool:
        enough = len(self.errors) >= goal.count or self.fine.complete
        return enough and bool((self.errors[: goal.count] <= goal.tolerance).all())


def solve(layout: LineLayout, goal: Goal, start: LineSolution | None = None) -> LineSolution:
    """Meet the goal as nearly as the limits on size allow: in doubles, or in balls from a `start` in doubles.

    The mesh is refined until the coarse modes look resolved. If the fine ones then disagree with them, that is repeated
    with a stricter test, for as long as it halves the disagreement.
    """
    refinement = _Refinement(layout, goal, start)
    excess = np.inf
    while True:
        found = refinement.solution()
        before, excess = excess, _excess(found)
        if excess <= 1 or excess > before / 2 or not refinement.tighten(excess):
            return _checked(layout, found)


class _Refinement:
    """A mesh as it is being refined, and the coarse modes on the panels that are kept."""

    def __init__(self, layout: LineLayout, goal: Goal, start: LineSolution | None) -> None:
        self._layout, self._goal = layout, goal
        self._bits = _first_bits(layout, start, goal) if start else 0
        self._most = _MOST_PANELS_IN_BALLS[layout.is_smooth] if start else MOST_PANELS
        is_affordable = start and (layout.is_smooth or len(start.fine.mesh) <= 1.5 * self._most)
        self._mesh = start.mesh if start and is_affordable else layout.mesh
        self._smallest = start.roots[-1] ** 2 if start else layout.problem.trace.value / goal.count**2
        self._strictness, self._rounds, self._work = 1.0, 0, 0.0

    def solution(self) -> LineSolution:
        """On the first mesh on which the coarse modes look resolved, or else on the last that the limits allow."""
        while (parts := self._solve_coarsely()) is not None and self._may_go_on:
            self._split(parts)
        layout, goal, mesh = self._layout, self._goal, self._mesh[self._kept]
        fine = _modes(layout, mesh, layout.problem.density.weights(mesh, FINE), goal, self._bits, goal.vectors)
        return _compared(layout, goal, self._coarse, fine, self._wanted, self._dropped, self._mesh)

    def tighten(self, excess: float) -> bool:
        """Cut the panels that fail a stricter test; False if there are none, or no room for them."""
        for step in (max(10, excess), 10, 10):
            self._strictness *= step
            if (parts := _parts(self._coarse, self._goal, self._wanted, self._strictness)).max() > 1:
                if worthwhile := self._may_go_on and parts.sum() <= self._most:
                    self._split(parts)
                return bool(worthwhile)
        return False

    @property
    def _may_go_on(self) -> bool:
        """Whether there is room for another round, and for the fine solution after it."""
        ahead = _work(self._layout, self._coarse) * (1 + (FINE / COARSE) ** 4)
        return self._rounds < _MOST_ROUNDS and self._work + ahead < _MOST_WORK

    def _solve_coarsely(self) -> np.ndarray | None:
        """Returns the parts into which to cut each panel, or None if no panel needs to be cut or taken back."""
        layout, goal = self._layout, self._goal
        negligible = goal.tolerance / 30 * max(self._smallest, goal.level)
        self._mesh, self._kept, weights, self._dropped = _trimmed(layout, self._mesh, negligible)
        _check_panels(layout, int(self._kept.sum()))
        self._coarse = coarse = _modes(layout, self._mesh[self._kept], weights, goal, self._bits, vectors=True)
        self._rounds, self._bits = self._rounds + 1, coarse.bits
        self._work += _work(layout, coarse)
        seen = int(np.count_nonzero(coarse.roots > max(30 * coarse.noise, np.sqrt(goal.level * goal.tolerance))))
        self._wanted = goal.count if seen > 0.8 * weights.size else min(max(seen, 1), goal.count)
        self._smallest = max(coarse.roots[min(self._wanted, len(coarse.roots)) - 1], coarse.noise) ** 2
        parts = _at_most(_parts(coarse, goal, self._wanted, self._strictness), self._most)
        dropped_too_much = self._dropped > goal.tolerance / 10 * max(self._smallest, goal.level, 1e-280)
        return parts if (parts > 1).any() or (dropped_too_much and len(parts) < self._most) else None

    def _split(self, parts: np.ndarray) -> None:
        everywhere = np.ones(len(self._mesh), dtype=int)
        everywhere[self._kept] = parts
        self._mesh = self._mesh.split(everywhere)


def _work(layout: LineLayout, modes: LineModes) -> float:
    """About the seconds that these modes cost on a slow core. It is a formula, so that an answer is repeatable."""
    panels, size = len(modes.mesh), modes.weights.size
    if not modes.bits:
        return 4e-10 * size**3
    assembly = 0 if layout.is_smooth else 0.3 * panels * (modes.bits / 256) ** 1.3
    return assembly + 3.3e-8 * size * len(modes.roots) ** 2


def _check_panels(layout: LineLayout, count: int) -> None:
    if count > 1.3 * MOST_PANELS:
        culprit = "true function, the density" if layout.extra else "density"
        raise NoAnswerError(f"The {culprit} or the kernel has too much detail: it needs over {MOST_PANELS} panels.")
    if not count:
        raise NoAnswerError("The inputs' mass lies closer to a point than the solver's doubles can follow.")


def _at_most(parts: np.ndarray, most: int) -> np.ndarray:
    """The parts, scaled down to make at most so many panels; or no cuts, if that takes too much away."""
    if parts.sum() <= most:
        return parts
    fewer = np.maximum(1, np.floor(parts * max(most / parts.sum(), 0.3))).astype(int)
    return fewer if fewer.sum() <= most else np.ones_like(parts)


def _modes(layout: LineLayout, mesh: Mesh, weights: np.ndarray, goal: Goal, bits: int, vectors: bool) -> LineModes:
    if not bits:
        return in_doubles(layout, mesh, weights, vectors)
    # A kinked kernel's modes depend on the goal only through its count, so sums at different z share them.
    key = (*mesh.anchor, mesh.start.tobytes(), weights.tobytes(), bits, goal if layout.is_smooth else goal.count)
    if key not in layout.solved:
        layout.solved[key] = in_balls(layout, mesh, weights, goal, bits)
    return layout.solved[key]


def _first_bits(layout: LineLayout, start: LineSolution, goal: Goal) -> int:
    """A guess at the precision that the goal needs, from the decay of the eigenvalues that are known."""
    drop = 2 * np.log2(start.roots[0] / start.roots[-1]) * max(1, goal.count / len(start.roots))
    if goal.level:
        drop = np.log2(start.roots[0] ** 2 / goal.level)
    if layout.kink and layout.count_constant:  # Widom's law sets a floor under a steep start
        floor = float(layout.kink.power) * np.log2(layout.count_constant / goal.count)
        drop = min(drop, max(2 * np.log2(start.roots[0]) - floor, 0) + 30)
    return 64 * int((min(drop, 700) + 190) // 64)


def _trimmed(layout: LineLayout, mesh: Mesh, negligible: float) -> tuple[Mesh, np.ndarray, np.ndarray, float]:
    """The mesh, evened out; which panels to keep; their weights; and the trace on the others, which is negligible.

    Leaving panels out moves no eigenvalue by more than the trace on them.
    """
    for remaining in reversed(range(14)):
        weights = layout.problem.density.weights(mesh, COARSE)
        x = layout.nodes(mesh, COARSE)[weights > 0]
        traces = np.zeros(weights.shape)
        traces[weights > 0] = abs(layout.kernel(x, x)) * weights[weights > 0]
        shares = traces.sum(axis=1)
        order = shares.argsort()
        kept = np.ones(len(mesh), dtype=bool)
        kept[order[shares[order].cumsum() <= negligible]] = False
        # A panel over which the density falls off a cliff would only be halved again and again, at a solve each time.
        coarse = kept & mesh.geometric & (traces.min(axis=1) < 1e-16 * traces.max(axis=1))
        coarse[kept] |= uneven(mesh[kept]) & layout.kinks.on_diagonal
        if not coarse.any() or not remaining or kept.sum() > MOST_PANELS / 2:
            break
        mesh = mesh.split(1 + coarse)
    return mesh, kept, weights[kept], float(shares[~kept].sum())


def _allowed(modes: LineModes, goal: Goal, count: int) -> np.ndarray:
    """The relative error that each eigenvalue may have: what the goal allows, or what rounding imposes."""
    roots = np.maximum(modes.roots[:count], 1e-290)
    slack = np.minimum(np.maximum(np.sqrt(goal.level * goal.tolerance), modes.noise) / roots, 1)
    return np.maximum(goal.tolerance, slack**2)


def _parts(modes: LineModes, goal: Goal, wanted: int, strictness: float) -> np.ndarray:
    """Into how many parts to cut each panel: by the number of modes that it holds, and then by their roughness."""
    seen = min(wanted, modes.weights.size // 2, len(modes.roots))
    allowed = _allowed(modes, goal, seen)
    if goal.sharp:
        allowed = np.maximum(allowed**2 * 100, 1e-21)
    capacity = np.interp(np.log10(allowed[-1]), [-21, -14, -10, -5], [5.4, 7.4, 8.8, 11])
    load = modes.shares(seen).sum(axis=1) * min(wanted / seen, 4 if modes.mesh.geometric.any() else 40) / capacity
    if load.max() > 1.3:
        return np.where(load > 1.1, np.ceil(load), 1).astype(int)
    # Rounding makes a mode rough on every mesh, so a mode that rounding limits is not held to a stricter test.
    is_rounded = modes.noise > modes.roots[:seen] * max(goal.tolerance, _ROUNDED) ** 0.5
    roughness = modes.roughness(seen) * (np.where(is_rounded, 1, strictness) / 30) / allowed
    failing = roughness.sum(axis=0) > 1
    if not failing.any():
        return np.ones(len(load), dtype=int)
    blame = roughness[:, failing].max(axis=1)
    return 1 + (blame > max(0.5 / len(load), 1e-4 * blame.max()))


def _compared(
    layout: LineLayout, goal: Goal, coarse: LineModes, fine: LineModes, count: int, dropped: float, mesh: Mesh
) -> LineSolution:
    count = min(count, len(coarse.roots), int(np.count_nonzero(fine.roots > 3 * fine.noise)))
    if not count:
        raise NoAnswerError(
            f"The solver resolves no eigenvalue of {layout.problem.text}: the kernel varies over distances far below "
            "the spread of the inputs."
        )
    roots = fine.roots[:count]
    # The largest among neighbours, without scipy.ndimage, whose import would slow every `bounds` command.
    scatter = sliding_window_view(np.pad(abs((coarse.roots[:count] / roots) ** 2 - 1), 1), 3).max(axis=1)
    # Where a mode is no polynomial at all, the two discretisations can agree by chance.
    roughness = coarse.roughness(count)
    scatter += (roughness * (roughness > 3e-3 * coarse.shares(count))).sum(axis=0)
    # The trace that the nodes miss, at a singular end say, beyond what rounding explains.
    density = layout.problem.density
    unsure = density.cover.integral.error / density.cover.integral.value
    missed = dropped + layout.blur + (unsure * layout.problem.trace.value if unsure > 1e-14 else 0)
    errors = (
        SAFETY * scatter + (fine.noise / roots) ** 2 + (np.sqrt(missed) / roots) ** 2 + 1e-14 + 2e-16 * np.arange(count)
    )
    return LineSolution(
        goal, coarse, replace(fine, complete=fine.complete and count == len(fine.roots)), scatter, errors, dropped, mesh
    )


def _excess(solution: LineSolution) -> float:
    """By what factor the two discretisations disagree more than they may."""
    allowed = _allowed(solution.fine, solution.goal, len(solution.scatter))
    return float((3.5 * solution.scatter / np.where(allowed > solution.goal.tolerance, 4 * allowed, allowed)).max())


def _checked(layout: LineLayout, solution: LineSolution) -> LineSolution:
    """The solution, unless both discretisations find the same eigenvalue well below 0."""
    coarse, fine, top = solution.coarse.roots[-1], solution.fine.roots[-1], solution.fine.roots[0]
    if fine < -1e-6 * top and abs(coarse / fine - 1) < 0.01:
        raise InputError(
            f"The kernel {layout.kernel.text} is not positive semidefinite on its domain: "
            f"it has the eigenvalue {-(fine**2):.3g}."
        )
    return solution
