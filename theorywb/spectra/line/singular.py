"""The eigenvalues of a kernel that is infinite on its diagonal but integrable, such as |x − y|^−α with α < 1.

Galerkin's method, in the Lagrange polynomials of the Gauss nodes of panels that shrink towards each break, as in
`galerkin`. Blocks on and beside the diagonal are integrated in the distance between the inputs, which is given to the
formula as a variable of its own so that it keeps its digits however small it is.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp
from scipy import linalg

from theorywb.algebra.switches import resolved
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import composite, gauss
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import DoubleHead
from theorywb.spectra.core.safety import disagreement
from theorywb.spectra.core.source import Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.line.arithmetic import Doubles

_LAG = sp.Dummy("lag", positive=True)
# For the coarse and the fine discretisation: the nodes on a panel, and the panel at a break as a share of the inputs.
_ORDERS = ((11, 1e-9), (14, 1e-11))
_GRADING = 3.0  # the ratio of neighbouring panels towards a break
_MOST_PANELS = 260
_FAINTEST = 1e-18  # the share of the inputs that is left out towards an infinite end


class SingularSource(Source):
    problem: Problem

    def __init__(self, problem: Problem) -> None:
        if problem.parameters:
            problem.at_sample_values.trace  # noqa: B018  (raises: only eigenvalues can be had, and they need values)
        self.problem = problem
        self._heads: dict[int, DoubleHead] = {}

    def stages(self, request: Request) -> Iterator[Stage]:
        if request.summand:
            self.problem.trace  # noqa: B018  (raises, since it is infinite)
        for panels in sorted({min(8 + request.count // 3 * j, 160) for j in (1, 2)} | {24}):
            if panels not in self._heads:
                self._heads[panels] = self._head(panels)
            yield Stage(self._heads[panels])

    def growth(self) -> None:
        self.problem.trace  # noqa: B018  (raises, since D is infinite)

    def _head(self, panels: int) -> DoubleHead:
        coarse, fine = (self._eigenvalues(self._edges(panels, closest), nodes) for nodes, closest in _ORDERS)
        if fine[-1] < -1e-6 * fine[0] and abs(coarse[-1] / fine[-1] - 1) < 0.5:
            raise InputError(f"The kernel {self.problem.kernel.text} is not positive semidefinite on its domain.")
        values = fine[: len(coarse)]
        changes = np.array([disagreement(a, [b]) for a, b in zip(values, coarse, strict=True)])
        errors = np.maximum.accumulate((changes + 1e-13 * values[0]) / abs(values))
        count = int(np.append((errors > 0.1) | (values <= 0), True).argmax())
        return DoubleHead(np.sqrt(values[:count]), errors[:count])

    @cached_property
    def _pieces(self) -> list[tuple[float, float]]:
        problem, density = self.problem, self.problem.density
        assert problem.survey
        if problem.survey.switch_set.curves:
            raise NoAnswerError("A kernel that is infinite on its diagonal is solved only if it is smooth elsewhere.")
        cover = density.cover
        reach = cover.mesh[cover.masses > _FAINTEST * cover.masses.sum()].points(np.array([0.0, 1.0]))
        low, high = (
            float(end) if end.is_finite else far
            for end, far in ((density.lower, reach.min()), (density.upper, reach.max()))
        )
        found = pairwise(np.clip(sorted(self._breaks), low, high))
        return [(a, b) for a, b in found if a < b]

    def _edges(self, panels: int, closest: float) -> np.ndarray:
        """Those of the density's own panels, of about so many with equal mass, and of the grading."""
        density, peaks = self.problem.density, self.problem.survey.peaks if self.problem.survey else ()
        own = density.cover.mesh.points(np.array([0.0, 0.5, 1.0])).ravel()
        spread = [*density.quantile(np.linspace(0, 1, panels + 1)), *own]
        spread += [float(place) + side * width for place, width in peaks for side in (-1, 1)]
        found, scale = [], float(np.ptp(density.extent))
        for a, b in self._pieces:
            near = closest * min(b - a, scale)
            inside = np.unique([x for x in spread if a + 2 * near < x < b - 2 * near])
            ends = [end + side * near for end, side in ((a, 1), (b, -1)) if end in self._breaks]
            found += [a, b, *ends, *inside[np.diff(inside, prepend=a) > near + 1e-12 * abs(inside)]]
        return _evened(np.unique(found))

    @cached_property
    def _breaks(self) -> set[float]:
        density, points = self.problem.density, self.problem.survey.switch_set.points if self.problem.survey else ()
        return {float(point) for point in (density.lower, density.upper, *density.cover.kinks, *points)}

    def _eigenvalues(self, edges: np.ndarray, nodes: int) -> np.ndarray:
        count, widths = len(edges) - 1, np.diff(edges)
        mesh = Mesh.of((sp.S.Zero, a, b, False) for a, b in pairwise(edges))
        x, matrix = mesh.points(gauss(nodes)[0]), np.zeros((count, nodes, count, nodes))
        for i in range(2, count):
            matrix[i, :, : i - 1] = self.problem.kernel(x[i, :, None, None], x[: i - 1])
        (r, by_r), (u, by_u) = _graded_rule(nodes, 690), gauss(nodes + 2)
        t, weights = np.outer(1 - r, u).ravel(), np.outer(by_r * (1 - r), by_u).ravel()
        lag = np.repeat(r, len(u))
        above, below = (Doubles().cardinals(s, nodes) for s in (t + lag, t))
        r, by_r = _graded_rule(nodes, 32)
        outward = Doubles().cardinals(r, nodes) * by_r[:, None]
        for i, width in enumerate(widths):
            matrix[i, :, i] = (above.T * (weights * self._at(edges[i] + width * t, width * lag))) @ below
            if i:
                back = widths[i - 1] * r
                matrix[i, :, i - 1] = (
                    outward.T @ self._at(edges[i] - back, width * r[:, None] + back) @ outward[:, ::-1]
                )
        square, root = matrix.reshape(count * nodes, -1), np.sqrt(self.problem.density.weights(mesh, nodes)).ravel()
        if not np.isfinite(square).all():
            raise NoAnswerError(f"The kernel {self.problem.kernel.text} is not finite beside its diagonal.")
        return linalg.eigvalsh((square + square.T) * root * root[:, None])[::-1]

    @cached_property
    def _lagged(self) -> sp.Expr:
        """K(y + lag, y)."""
        expr = resolved(self.problem.kernel.expr, lambda switch: {X - Y: 1, Y - X: -1}.get(switch, 0))
        return expr.xreplace({X: Y + _LAG})

    def _at(self, y: np.ndarray, lag: np.ndarray) -> np.ndarray:
        return floats(self._lagged, {Y: y, _LAG: lag})


def _graded_rule(nodes: int, depth: float) -> tuple[np.ndarray, np.ndarray]:
    """A rule on [exp(−depth), 1] for polynomials times a power of the distance from 0."""
    t, weights = composite(np.unique(np.minimum([0, 0.5, *2.0 ** np.arange(11)], depth)), nodes + 4)
    return np.exp(-t), weights * np.exp(-t)


def _evened(edges: np.ndarray) -> np.ndarray:
    """With panels cut until none is over _GRADING times as long as a neighbour."""
    while len(edges) <= _MOST_PANELS:
        widths = np.diff(edges)
        after = np.flatnonzero(widths[1:] > 1.5 * _GRADING * widths[:-1]) + 1
        before = np.flatnonzero(widths[:-1] > 1.5 * _GRADING * widths[1:])
        if not len(after) + len(before):
            return edges
        steps = [np.minimum(_GRADING * widths[i + side], widths[i] / 2) for i, side in ((after, -1), (before, 1))]
        edges = np.unique([*edges, *(edges[after] + steps[0]), *(edges[before + 1] - steps[1])])
    raise NoAnswerError(f"The density or the kernel has too much detail: it needs over {_MOST_PANELS} panels.")
