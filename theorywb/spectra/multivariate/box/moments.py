"""A finite sum of products of functions of single coordinates, solved from their moments on the line.

The functions are evaluated, and the matrices factorised, in raised precision. A quadrature with positive weights
changes every eigenvalue by a similar share, so the smallest keep their digits however far the inputs are from 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx
from scipy.linalg.lapack import dgejsv

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.symbols import X
from theorywb.intervals.cover import Cover, cover
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss
from theorywb.model.kernels.rank import FeatureExpansion, entries
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import BallHead, merge_overlapping, positive_descending
from theorywb.spectra.core.safety import SAFETY, disagreement
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.multivariate.subspace.source import WithEigenfunctions

_NODES = (32, 24)  # on each panel, for the rule and its rival
_SPLITS = (1, 2, 4, 8, 16)  # into which each panel is cut, until the rules agree
_MOST_WORK = 400_000  # nodes times functions
_AGREEMENT = 1e-11
_ROUNDING = 4e-15  # relative, for each coordinate
_GAP = 1e12  # singular values on the two sides of such a gap do not affect each other in doubles
_FAINTEST = arb(2) ** -(10**5)  # a node with less weight is left out
_BITS = 128


class MomentSource(WithEigenfunctions):
    """With K = Σ C_ij g_i(x) g_j(y), the eigenvalues are those of CM, where M_ij = ∫g_i g_j f."""

    problem: Problem
    counts_multiplicities = True

    def __init__(self, problem: Problem, features: FeatureExpansion) -> None:
        self.problem, self._density, self._features = problem, problem.at_sample_values.density, features
        coordinates = [x for x, _ in problem.kernel.space.pairs]
        places = {sp.S.One: 0}
        self._indices = np.zeros((len(coordinates), len(features.functions)), dtype=int)
        for k, factors in enumerate(features.functions):
            for axis, function in sorted(factors):
                self._indices[axis, k] = places.setdefault(function.xreplace({coordinates[axis]: X}), len(places))
        self._functions = list(places)
        self._cover = self._covered()

    @staticmethod
    def of(problem: Problem) -> MomentSource | None:
        """None if the formula shows no such sum, or if the squares of its functions cannot be integrated."""
        features = FeatureExpansion.read(problem.at_sample_values.kernel, by_coordinate=True)
        try:
            return MomentSource(problem, features) if features else None
        except (InputError, NoAnswerError):
            return None

    def _covered(self) -> Cover:
        """Panels that resolve the density and every function."""
        density = self._density
        squares = LineFunction(sp.Add(*(g**2 for g in self._functions)))
        return cover(density.shape.times(squares, "variance"), density.lower, density.upper, density.cover.kinks)

    @property
    def rank(self) -> int:
        return self._first[1].shape[1]

    def stages(self, request: Request) -> Iterator[Stage]:
        yield Stage(self._head, final=True)

    def growth(self) -> Growth | None:
        """None if a parameter in an exponent, such as a degree, decides the rank."""
        is_fixed = self.problem.kernel.structure.has_finite_rank or not self.problem.kernel.parameters
        return Growth.of_rank(self.rank) if is_fixed else None

    @cached_property
    def _first(self) -> tuple[int, np.ndarray]:
        return self._features.precision_and_factor(lambda: self._moments(self._cover.mesh, _NODES[0]))

    @cached_property
    def _head(self) -> BallHead:
        (bits, factor), mesh = self._first, self._cover.mesh
        for parts in _SPLITS:
            with ctx.workprec(bits):
                finer = mesh.split(np.full(len(mesh), parts))
                factor = factor if parts == 1 else self._features.factor(self._moments(finer, _NODES[0]))
                rival = self._features.factor(self._moments(finer, _NODES[1]))
            with ctx.workprec(_BITS):
                values, others = _squared_singular_values(factor), _squared_singular_values(rival)
                others += [arb(0)] * len(values)
                errors = [disagreement(1, [float(b / a)]) for a, b in zip(values, others, strict=False)]
            if max(errors) < _AGREEMENT or 2 * _NODES[0] * len(finer) * len(self._functions) > _MOST_WORK:
                break
        with ctx.workprec(_BITS):
            shared = self._shared_error(float(sum(values)), max(errors))
            levels = [
                (value * arb(1, min(error + shared, 0.99)), 1) for value, error in zip(values, errors, strict=True)
            ]
            return BallHead(list(merge_overlapping(positive_descending(levels))), "estimate")

    def _shared_error(self, total: float, disagreed: float) -> float:
        """What both rules leave out: rounding, the mass beyond the last panels, and any other part of the trace."""
        integral, factor, trace = self._cover.integral, self._density.factor, self.problem.at_sample_values.trace
        beyond = abs(self._cover.masses.sum() / integral.value - 1)
        missed = (abs(total - trace.value) - trace.error) / total - disagreed if trace.error_kind == "estimate" else 0
        return len(self._indices) * (_ROUNDING + SAFETY * beyond + factor.error / factor.value) + max(missed, 0)

    def _moments(self, mesh: Mesh, count: int) -> np.ndarray:
        """M at flint's precision: the product over the coordinates of the moments on the line."""
        x, weights = self._rule(mesh, count)
        known = {X: x}
        values = np.array([np.broadcast_to(balls(g, known), len(x)) for g in self._functions])
        table = entries(arb_mat((values * weights).tolist()).mid() * arb_mat(values.T.tolist()).mid())
        return np.prod([table[own[:, None], own] for own in self._indices], axis=0)

    def _rule(self, mesh: Mesh, count: int) -> tuple[np.ndarray, np.ndarray]:
        """In balls, so that a node keeps its offset from a distant anchor, and small weights do not underflow."""
        (nodes, plain), density = gauss(count), self._density
        x = as_balls(mesh.offsets(nodes)) + np.array([balls(anchor).mid() for anchor in mesh.anchor])[:, None]
        if density.shape.expr is None:
            weights = as_balls(density.weights(mesh, count))
        else:
            with ctx.workprec(2 * _BITS):
                heights = balls(density.shape.expr, {X: x})
            weights = as_balls(mesh.jacobian(nodes) * plain) * heights * arb(density.factor.value)
        kept = (weights > _FAINTEST).astype(bool)
        return x[kept], weights[kept]


def _squared_singular_values(factor: np.ndarray) -> list[arb]:
    """Of a pivoted Cholesky factor, descending, each with a small relative error.

    With its columns scaled to length 1 such a factor is well conditioned, which is what Jacobi's method needs.
    """
    sizes = np.array([length.sqrt().mid() for length in (factor * factor).sum(axis=0)])
    _, triangle = np.linalg.qr((factor / sizes).astype(float))
    gaps = [k for k in range(1, len(sizes)) if sizes[k - 1] > _GAP * sizes[k]]
    found = []
    for start, stop in pairwise([0, *gaps, len(sizes)]):
        unit = (sizes[start] * sizes[stop - 1]).sqrt()
        block = triangle[start:stop, start:stop] * (sizes[start:stop] / unit).astype(float)
        roots, _, _, work, *_ = dgejsv(block, joba=0, jobu=3, jobv=3, jobr=0, jobt=0, jobp=0)
        found += [((arb(root * work[0] / work[1]) * unit) ** 2).mid() for root in roots]
    return sorted(found, reverse=True)
