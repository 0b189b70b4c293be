"""A finite sum of products of functions of single coordinates, solved from their moments on the line.

For K(x, y) = Σ C_ij g_i(x) g_j(y), the eigenvalues are those of CM, where M_ij = ∫ g_i g_j f. If each g is a product
over independent coordinates, M is a product of integrals on the line, so the dimension hardly matters.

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

# Two rules, with these nodes on each panel, are compared. Each panel is cut into ever more parts until the eigenvalues
# agree to _AGREEMENT, or until the next rule would be too much work. All of these are tuned.
_NODES = 32
_RIVAL_NODES = 24
_SPLITS = (1, 2, 4, 8, 16)
_AGREEMENT = 1e-11
_MOST_WORK = 400_000  # nodes times functions

_ROUNDING = 4e-15  # the relative error allowed for each coordinate, whose nodes and weights start as doubles
_GAP = 1e12  # singular values on the two sides of such a gap do not affect each other in doubles
_FAINTEST = arb(2) ** -(10**5)  # a node with less weight is left out
_BITS = 128  # for the eigenvalues, which have the digits of doubles but may lie beyond their range


class MomentSource(WithEigenfunctions):
    """A MomentSource gives the whole spectrum of a kernel of finite rank, in one stage.

    `features` holds C and the g_i. All the inputs have the same density.
    """

    problem: Problem
    counts_multiplicities = True

    def __init__(self, problem: Problem, features: FeatureExpansion) -> None:
        self.problem = problem
        self._density = problem.at_sample_values.density
        self._features = features
        # g_k is the product over the axes a of the function on the line with the number _indices[a, k].
        coordinates = [x for x, _ in problem.kernel.space.pairs]
        numbers = {sp.S.One: 0}
        self._indices = np.zeros((len(coordinates), len(features.functions)), dtype=int)
        for k, factors in enumerate(features.functions):
            for axis, function in sorted(factors):
                self._indices[axis, k] = numbers.setdefault(function.xreplace({coordinates[axis]: X}), len(numbers))
        self._line_functions = list(numbers)
        self._cover = self._resolving_cover()

    @staticmethod
    def if_applicable(problem: Problem) -> MomentSource | None:
        """Return the source, or None if the formula shows no such sum or its functions are not square-integrable."""
        features = FeatureExpansion.read(problem.at_sample_values.kernel, by_coordinate=True)
        if not features:
            return None
        try:
            return MomentSource(problem, features)
        except (InputError, NoAnswerError):
            return None

    def _resolving_cover(self) -> Cover:
        """Return panels that resolve the density times the sum of the functions' squares."""
        density = self._density
        squares = LineFunction(sp.Add(*(g**2 for g in self._line_functions)))
        return cover(density.shape.times(squares, "variance"), density.lower, density.upper, density.cover.kinks)

    @property
    def rank(self) -> int:
        _, factor = self._bits_and_factor
        return factor.shape[1]

    def stages(self, request: Request) -> Iterator[Stage]:
        yield Stage(self._head, final=True)

    def growth(self) -> Growth | None:
        """Return rank·log z, or None if a parameter in an exponent, such as a degree, decides the rank."""
        is_fixed = self.problem.kernel.structure.has_finite_rank or not self.problem.kernel.parameters
        return Growth.of_rank(self.rank) if is_fixed else None

    @cached_property
    def _bits_and_factor(self) -> tuple[int, np.ndarray]:
        """The precision that decides the rank, and on the first rule a factor G such that GGᵀ has the eigenvalues."""
        return self._features.precision_and_factor(lambda: self._moments(self._cover.mesh, _NODES))

    @cached_property
    def _head(self) -> BallHead:
        """All the eigenvalues with their errors. Those that overlap count as one, with a multiplicity."""
        values, errors = self._converged_eigenvalues()
        with ctx.workprec(_BITS):
            shared = self._shared_error(float(sum(values)), max(errors))
            levels = []
            for value, error in zip(values, errors, strict=True):
                levels.append((value * arb(1, min(error + shared, 0.99)), 1))  # the ball must stay positive
            return BallHead(list(merge_overlapping(positive_descending(levels))), "estimate")

    def _converged_eigenvalues(self) -> tuple[list[arb], list[float]]:
        """Split the panels until two rules agree, and return the eigenvalues with their relative errors."""
        bits, factor = self._bits_and_factor
        mesh = self._cover.mesh
        for parts in _SPLITS:
            with ctx.workprec(bits):
                finer = mesh.split(np.full(len(mesh), parts))
                if parts > 1:
                    factor = self._features.factor(self._moments(finer, _NODES))
                rival_factor = self._features.factor(self._moments(finer, _RIVAL_NODES))
            with ctx.workprec(_BITS):
                values = _squared_singular_values(factor)
                rivals = _squared_singular_values(rival_factor) + [arb(0)] * len(values)  # it may have a lower rank
                errors = [disagreement(1, [float(rival / value)]) for value, rival in zip(values, rivals, strict=False)]
            next_work = 2 * _NODES * len(finer) * len(self._line_functions)
            if max(errors) < _AGREEMENT or next_work > _MOST_WORK:
                break
        return values, errors

    def _shared_error(self, total: float, disagreed: float) -> float:
        """Return the relative error that both rules share, so that their disagreement does not show it.

        Each coordinate adds its rounding, the mass beyond its last panels, and the error of the density's normalising
        factor. The eigenvalues' `total` may also miss the trace by more than the rules have `disagreed`. That is tested
        against a trace from quadrature, which is an `estimate`. One from random draws is too rough, and the exact one
        of a constant K(x, x) would only test the mass again.
        """
        factor = self._density.factor
        beyond_panels = abs(self._cover.masses.sum() / self._cover.integral.value - 1)
        of_coordinate = _ROUNDING + SAFETY * beyond_panels + factor.error / factor.value
        trace = self.problem.at_sample_values.trace
        missed = 0.0
        if trace.error_kind == "estimate":
            missed = max((abs(total - trace.value) - trace.error) / total - disagreed, 0)
        return len(self._indices) * of_coordinate + missed

    def _moments(self, mesh: Mesh, count: int) -> np.ndarray:
        """Return M at flint's precision, by a rule with `count` nodes a panel."""
        x, weights = self._rule(mesh, count)
        values = np.array([np.broadcast_to(balls(g, {X: x}), len(x)) for g in self._line_functions])
        on_the_line = entries(arb_mat((values * weights).tolist()).mid() * arb_mat(values.T.tolist()).mid())
        return np.prod([on_the_line[numbers[:, None], numbers] for numbers in self._indices], axis=0)

    def _rule(self, mesh: Mesh, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes and the weights of the density.

        They are balls, so that a node keeps its offset from a distant anchor, and small weights do not underflow.
        """
        nodes, plain_weights = gauss(count)
        density = self._density
        x = as_balls(mesh.offsets(nodes)) + np.array([balls(anchor).mid() for anchor in mesh.anchor])[:, None]
        if density.shape.expr is None:
            weights = as_balls(density.weights(mesh, count))
        else:
            with ctx.workprec(2 * _BITS):
                heights = balls(density.shape.expr, {X: x})
            weights = as_balls(mesh.jacobian(nodes) * plain_weights) * heights * arb(density.factor.value)
        kept = (weights > _FAINTEST).astype(bool)
        return x[kept], weights[kept]


def _squared_singular_values(factor: np.ndarray) -> list[arb]:
    """Return the squared singular values of a pivoted Cholesky factor, descending, each with a small relative error.

    With its columns scaled to length 1 such a factor is well conditioned, which is what Jacobi's method (LAPACK's
    dgejsv) needs. The lengths may span more than doubles hold, so groups of columns between wide gaps are solved apart.
    """
    sizes = np.array([square.sqrt().mid() for square in (factor * factor).sum(axis=0)])
    _, triangle = np.linalg.qr((factor / sizes).astype(float))
    gaps = [k for k in range(1, len(sizes)) if sizes[k - 1] > _GAP * sizes[k]]
    squares = []
    for start, stop in pairwise([0, *gaps, len(sizes)]):
        unit = (sizes[start] * sizes[stop - 1]).sqrt()
        block = triangle[start:stop, start:stop] * (sizes[start:stop] / unit).astype(float)
        # The codes ask for relative accuracy under any scaling of the columns, and for no singular vectors.
        roots, _, _, scaling, *_ = dgejsv(block, joba=0, jobu=3, jobv=3, jobr=0, jobt=0, jobp=0)
        squares += [((arb(root * scaling[0] / scaling[1]) * unit) ** 2).mid() for root in roots]
    return sorted(squares, reverse=True)
