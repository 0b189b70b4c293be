"""On the sphere: eigenfunctions, and the power of a true function in each degree."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb
from scipy.linalg import eigh_tridiagonal

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.formulas.evaluate import floats
from theorywb.intervals.quadrature import grid
from theorywb.model.inputs.space_survey import Formula
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import SpaceFunction, Truth
from theorywb.spectra.core.harmonics import gegenbauer, harmonics, multiplicity
from theorywb.spectra.core.head import Head, Window
from theorywb.spectra.core.refiner import eigenvalues
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.source import Measure, Source, Stage
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Request
from theorywb.spectra.multivariate.subspace.coefficients import LandmarkCoefficients
from theorywb.spectra.sphere.invariance import is_invariant

_MOST_POINTS, _MOST_NODES, _FEWEST_NODES = 400_000, 256, 7
_MOST_DEGREE = 128
_ROUNDING = 4e-15  # of a coefficient, as a share of the function's norm


class OnSphere(Source):
    """A subclass supplies `by_degree`. Its maker sets `with_kernel`, which solves another problem on the sphere."""

    problem: Problem
    with_kernel: Callable[[Problem], Source]

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """The harmonics of each degree, in the order of their eigenvalues."""
        if abs(np.linalg.norm(x, axis=1) - 1).max(initial=0) > 1e-6:
            raise InputError("On the sphere, every row of x must have the length 1.")
        least = eigenvalues(self, count, 4)[-1]
        columns, degrees = list[np.ndarray](), 8
        while sum(part.shape[1] for part in columns) < min(count, self.rank or count):
            if degrees > 2048:
                raise NoAnswerError(f"The first {count} eigenfunctions reach beyond the degree 1,024.")
            values, degrees = [float(value) for value in self.by_degree(degrees, DEFAULT_DIGITS)], 2 * degrees
            wanted = [
                k
                for k in np.argsort(np.negative(values), kind="stable")
                if values[k] >= (least.value - least.error) * (1 - 1e-9)
            ]
            columns = [harmonics(x, degree, count) for degree in wanted]
        found = np.hstack(columns)[:, :count]
        return Estimate(found, 1e-15 * degrees * (1 + abs(found)))

    def measure(self, truth: Truth | Teacher | Labels) -> Measure:
        if isinstance(truth, Teacher):
            is_known = is_invariant(truth.kernel)
            return _TeacherPowers(self, truth) if is_known else LandmarkCoefficients(self.problem, truth)
        assert isinstance(truth, SpaceFunction)
        self.problem.inputs.check_square_integrable(truth)
        powers = DegreePowers(self, truth)
        # The rules in the latitudes may all miss a narrow feature, which the general solver's rules resolve.
        survey = None if truth.expr is None else self.problem.inputs.survey(Formula(truth.expr, 2))
        if (survey and survey.has_features) or not powers.nodes:
            return LandmarkCoefficients(self.problem, truth)
        return powers


class DegreePowers(Measure):
    """By Gauss rules in the latitudes of the coordinates that the function has, which are exact for a polynomial."""

    def __init__(self, source: Source, truth: SpaceFunction) -> None:
        every = [x for x, _ in truth.space.pairs]
        self._source, self._truth = source, truth
        self._used = [a for a, x in enumerate(every) if truth.expr is None or truth.expr.has(x)] or [0]

    @cached_property
    def nodes(self) -> list[int]:
        """On each axis, for the rule and its rivals; none if there are too many coordinates."""
        most = min(int(_MOST_POINTS ** (1 / min(len(self._used), self._truth.space.dim - 1))), _MOST_NODES)
        expr = self._truth.expr
        if expr is not None and expr.is_polynomial() and (degree := sp.total_degree(expr)) < most:
            return [int(degree) + 1]
        return [most, 3 * most // 8 * 2 + 1 - most % 2, most // 2] if most >= _FEWEST_NODES else []

    def stages(self, request: Request) -> Iterator[Stage]:
        yield Stage(self._head)

    @cached_property
    def _head(self) -> _Powers:
        powers = [self._powers(count) for count in self.nodes]
        return _Powers(self._source.by_degree(min(len(powers[0]) + 1, _MOST_DEGREE), DEFAULT_DIGITS + 2), powers)

    def _powers(self, count: int) -> np.ndarray:
        """For each degree below `count`, and last what is left."""
        dim = self._truth.space.dim
        rules = [_rule(dim - i, count) for i in range(len(self._used))]
        shares = grid([nodes for nodes, _ in rules])
        radii = np.cumprod(np.column_stack([np.ones(len(shares)), np.sqrt(1 - shares[:, :-1] ** 2)]), axis=1)
        values = self._values(shares * radii).reshape([len(nodes) for nodes, _ in rules])
        if not np.isfinite(values).all():
            raise InputError(f"The {self._truth.what} is not real and finite on the whole sphere.")
        parts, left = [values[..., None]], 0.0  # for each degree in the later coordinates, its coefficients
        for i in reversed(range(len(rules))):
            (nodes, weights), grown = rules[i], [list[np.ndarray]() for _ in range(count)]
            earlier = grid([w for _, w in rules[:i]]).prod(axis=1) if i else np.ones(1)
            for later, part in enumerate(parts):
                basis = (
                    np.stack([nodes**0, nodes])[:count]
                    if dim - i == 1
                    else gegenbauer(nodes, 1.0, dim - i, later, count - later)
                )
                basis = basis * (1 - nodes**2) ** (later / 2)
                coefficients = basis * weights @ part
                left += float(earlier @ (weights @ (part - basis.T @ coefficients) ** 2).sum(axis=-1).ravel())
                for n in range(len(basis)):
                    grown[later + n].append(coefficients[..., n, :])
            parts = [np.concatenate(own, axis=-1) for own in grown if own]
        return np.array([*(np.sum(part**2) for part in parts), left])

    def _values(self, coordinates: np.ndarray) -> np.ndarray:
        """The function of its own coordinates, which need not be padded to a thousand."""
        if self._truth.expr is None:
            return self._truth(coordinates)
        names = [x for x, _ in self._truth.space.pairs]
        moved = self._truth.expr.xreplace({names[a]: names[i] for i, a in enumerate(self._used)})
        return np.broadcast_to(floats(moved, dict(zip(names, coordinates.T, strict=False))), len(coordinates))


class _TeacherPowers(Measure):
    """A teacher that rotation does not change has the same harmonics, so its power in a degree is its eigenvalues'."""

    def __init__(self, source: OnSphere, teacher: Teacher) -> None:
        digits, dim = DEFAULT_DIGITS + 2, teacher.problem.inputs.dim
        own = source.with_kernel(teacher.problem).by_degree(_MOST_DEGREE - 1, digits)
        balls = [value * multiplicity(k, dim) for k, value in enumerate(own)]
        doubt = sum(float(ball.rad()) for ball in balls) / SAFETY
        powers = np.array([max(float(ball), 0.0) for ball in balls])
        left = max(teacher.problem.trace.value - powers.sum(), 0.0)
        rivals = [np.append(powers, left + more) for more in (0, doubt + 1e-15 * powers.sum())]
        self._head = _Powers(source.by_degree(_MOST_DEGREE, digits), rivals)

    def stages(self, request: Request) -> Iterator[Stage]:
        yield Stage(self._head)


def _rule(dim: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For one coordinate on the sphere of R^dim."""
    if dim == 1:
        return np.array([-1.0, 1.0]), np.full(2, 0.5)
    n, order = np.arange(2, count), dim / 2 - 1
    beside = np.sqrt([0.5 / (1 + order), *(n * (n + 2 * order - 1) / (4 * (n + order) * (n + order - 1)))])
    nodes = eigh_tridiagonal(np.zeros(count), beside[: count - 1], eigvals_only=True)
    return nodes, 1 / (gegenbauer(nodes, 1.0, dim, 0, count) ** 2).sum(axis=0)


@dataclass(frozen=True, eq=False)
class _Powers(Head):
    values: list[arb]
    powers: list[np.ndarray]

    def total(self, summand: Summand, window: Window | None) -> Estimate:
        best, *rivals = (self._total(summand, powers) for powers in self.powers)
        return best + Estimate(0, SAFETY * max((abs(rival.value - best.value) for rival in rivals), default=0))

    def _total(self, summand: Summand, powers: np.ndarray) -> Estimate:
        """The summand falls. Beyond the known degrees, the eigenvalue is between 0 and that of the last two."""
        known = min(len(powers) - 1, len(self.values))
        lows, highs = (np.array([max(float(end(v)), 0.0) for v in self.values]) for end in (arb.lower, arb.upper))
        powers = np.append(powers[:known], powers[known:].sum())
        most, least = (
            summand(np.append(own[:known], last)) for own, last in ((lows, 0.0), (highs, highs[known - 2 :].max()))
        )
        unit = _ROUNDING * np.sqrt(powers.sum())
        rounding = most @ (2 * unit * np.sqrt(powers) + unit**2)
        return Estimate(mp.mpf((most + least) @ powers / 2), mp.mpf((most - least) @ powers / 2 + rounding))
