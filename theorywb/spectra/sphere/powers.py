"""The power of a true function in each degree on the sphere.

The error of learning a function θ is a sum Σ θ_j² g(λ_j) over its coefficients in the eigenfunctions. All the harmonics
of one degree share an eigenvalue, so only their total matters: the *power* of θ in that degree, which is the mean
square of its projection on them. An array of powers here has an entry for each degree from 0, and ends with the power
that is left for all higher degrees. A *rival* is a second such array, whose difference from the best shows the error.

For a given function, the powers come from Gauss rules in the *latitudes* t₁, t₂, …, which are independent:

    x₁ = t₁,   x₂ = t₂ √(1 − t₁²),   x₃ = t₃ √(1 − t₁²) √(1 − t₂²),   …

Each t_i is distributed like one coordinate on the sphere of R^(d−i+1). The harmonics are products of one function of
each latitude (see `core.harmonics`), so θ is expanded in one latitude at a time, from the last to the first. We number
the coordinates that θ uses first, so a function of a few coordinates is cheap in any dimension.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb
from scipy.linalg import eigh_tridiagonal

from theorywb.base.errors import InputError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.formulas.evaluate import floats
from theorywb.intervals.quadrature import grid
from theorywb.model.problem import Problem
from theorywb.model.truth import SpaceFunction
from theorywb.spectra.core.harmonics import gegenbauer, multiplicity
from theorywb.spectra.core.head import Head, Window
from theorywb.spectra.core.safety import SAFETY, disagreement
from theorywb.spectra.core.source import Measure, Source, Stage
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Request

# Limits on the cost: the points of a whole rule, its nodes in one latitude, and the degrees that get an eigenvalue.
_MOST_POINTS = 400_000
_MOST_NODES = 256
_MOST_DEGREES = 128

# With fewer nodes in a latitude, the rules resolve too few degrees to be of use. It is tuned.
_FEWEST_NODES = 7

# The digits that are asked of the eigenvalues, with two to spare for the sums.
_DIGITS = DEFAULT_DIGITS + 2

# The rounding that is allowed for: in a coefficient as a share of the function's norm, and in a sum of doubles as a
# share of itself. They are about 18 and 5 units in the last place.
_COEFFICIENT_ROUNDING = 4e-15
_SUM_ROUNDING = 1e-15


class _LatitudeRule(NamedTuple):
    """A _LatitudeRule is a Gauss rule for one coordinate on the sphere of R^`dim`. Its weights add up to 1."""

    dim: int
    nodes: np.ndarray
    weights: np.ndarray


class FunctionPowers(Measure):
    """FunctionPowers are the powers of a given function, as weights on the eigenvalues of a source."""

    def __init__(self, source: Source, truth: SpaceFunction) -> None:
        self._source = source
        self._truth = truth
        self._symbols = [x for x, _ in truth.space.pairs]
        # A callable may use any coordinate. A constant is treated as a function of the first.
        self._used_symbols = [x for x in self._symbols if truth.expr is None or truth.expr.has(x)] or self._symbols[:1]

    @cached_property
    def node_counts(self) -> list[int]:
        """The nodes in each latitude, for the best rule and then its rivals. It is empty if no rule is affordable."""
        latitudes = min(len(self._used_symbols), self._truth.space.dim - 1)  # the last of all d is only a sign
        most = min(int(_MOST_POINTS ** (1 / latitudes)), _MOST_NODES)
        expr = self._truth.expr
        if expr is not None and expr.is_polynomial():
            degree = sp.total_degree(expr)
            if degree < most:
                return [int(degree) + 1]  # this rule is exact, and needs no rival
        if most < _FEWEST_NODES:
            return []
        # One rival is odd if the best is even, and the reverse, so that one rule has a node at 0 and another has not.
        three_quarters = 3 * most // 8 * 2 + 1 - most % 2
        return [most, three_quarters, most // 2]

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield the only stage. Its head brackets the higher degrees itself, so it has no tail."""
        yield Stage(self._head)

    @cached_property
    def _head(self) -> _PowersHead:
        """The powers by each of the rules, with the eigenvalues that they weigh."""
        versions = [self._powers(count) for count in self.node_counts]
        degrees = min(len(versions[0]) + 1, _MOST_DEGREES)  # two more than have a power, for the bracket
        return _PowersHead(self._source.by_degree(degrees, _DIGITS), versions)

    def _powers(self, count: int) -> np.ndarray:
        """Return the powers of the degrees below `count` and of the rest, by `count` nodes in each latitude."""
        rules = [_latitude_rule(self._truth.space.dim - i, count) for i in range(len(self._used_symbols))]
        # Entry m holds the coefficients of the harmonics of the degree m in the latitudes that have been expanded. Its
        # last axis runs over those harmonics, and the others over the nodes of the latitudes that remain.
        by_degree = [self._values_on_grid(rules)[..., None]]
        power_left = 0.0
        while rules:
            rule = rules.pop()
            outer_weights = grid([outer.weights for outer in rules]).prod(axis=1) if rules else np.ones(1)
            by_degree, residuals = _expand_in_latitude(by_degree, rule, count)
            for residual in residuals:
                power_left += float(outer_weights @ residual.ravel())
        powers = [np.sum(coefficients**2) for coefficients in by_degree]
        return np.array([*powers, power_left])

    def _values_on_grid(self, rules: list[_LatitudeRule]) -> np.ndarray:
        """Return the function at every combination of the rules' nodes, with an axis for each latitude."""
        latitudes = grid([rule.nodes for rule in rules])
        shrinking = np.column_stack([np.ones(len(latitudes)), np.sqrt(1 - latitudes[:, :-1] ** 2)])
        coordinates = latitudes * np.cumprod(shrinking, axis=1)
        values = self._values_at(coordinates).reshape([len(rule.nodes) for rule in rules])
        if not np.isfinite(values).all():
            raise InputError(f"The {self._truth.what} is not real and finite on the whole sphere.")
        return values

    def _values_at(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the function at points that have a column only for each coordinate that it uses."""
        if self._truth.expr is None:
            return self._truth(coordinates)
        renumbered = self._truth.expr.xreplace(dict(zip(self._used_symbols, self._symbols, strict=False)))
        columns = dict(zip(self._symbols, coordinates.T, strict=False))
        return np.broadcast_to(floats(renumbered, columns), len(coordinates))


def _expand_in_latitude(
    by_degree: list[np.ndarray], rule: _LatitudeRule, count: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Expand coefficients in one more latitude, the last that remains, keeping the total degrees below `count`.

    Return the new coefficients by their total degree. Also return, for each old degree, the power that the expansion
    misses at each node of the outer latitudes.
    """
    pieces_by_degree: list[list[np.ndarray]] = [[] for _ in range(count)]
    residuals = []
    for later_degree, values in enumerate(by_degree):
        basis = _latitude_basis(rule, later_degree, count)
        coefficients = (basis * rule.weights) @ values
        missed = values - basis.T @ coefficients
        residuals.append((rule.weights @ missed**2).sum(axis=-1))
        for n in range(len(basis)):
            pieces_by_degree[later_degree + n].append(coefficients[..., n, :])
    return [np.concatenate(pieces, axis=-1) for pieces in pieces_by_degree if pieces], residuals


def _latitude_basis(rule: _LatitudeRule, later_degree: int, count: int) -> np.ndarray:
    """Return the orthonormal functions of a latitude that go with a harmonic of `later_degree` in the later ones.

    Row n has the values at the nodes of the function that raises the degree by n. The total stays below `count`.
    """
    t = rule.nodes
    if rule.dim == 1:
        polynomials = np.stack([t**0, t])[:count]
    else:
        polynomials = gegenbauer(t, 1.0, rule.dim, later_degree, count - later_degree)
    return polynomials * (1 - t**2) ** (later_degree / 2)


def _latitude_rule(dim: int, count: int) -> _LatitudeRule:
    """Return Gauss's rule for one coordinate on the sphere of R^dim. For dim = 1 that sphere is the two points ±1.

    The nodes are the eigenvalues of the tridiagonal matrix of the recurrence of the orthonormal Gegenbauer polynomials
    p_n, and the weight at a node is 1/Σ p_n².
    """
    if dim == 1:
        return _LatitudeRule(dim, np.array([-1.0, 1.0]), np.full(2, 0.5))
    order = dim / 2 - 1
    n = np.arange(2, count)
    first_square = 0.5 / (1 + order)  # the general formula is 0/0 for n = 1 on the circle
    later_squares = n * (n + 2 * order - 1) / (4 * (n + order) * (n + order - 1))
    off_diagonal = np.sqrt([first_square, *later_squares])[: count - 1]
    nodes = eigh_tridiagonal(np.zeros(count), off_diagonal, eigvals_only=True)
    weights = 1 / (gegenbauer(nodes, 1.0, dim, 0, count) ** 2).sum(axis=0)
    return _LatitudeRule(dim, nodes, weights)


class TeacherPowers(Measure):
    """TeacherPowers are the mean powers of a function that is drawn from another kernel, the teacher.

    If rotations leave the teacher unchanged, it has the same harmonics. Its power in a degree is then its own
    eigenvalue times the multiplicity, and its trace gives the power that is left.
    """

    def __init__(self, source: Source, teacher_source: Source, teacher_problem: Problem) -> None:
        dim = teacher_problem.inputs.dim
        teacher_eigenvalues = teacher_source.by_degree(_MOST_DEGREES - 1, _DIGITS)
        balls = [value * multiplicity(k, dim) for k, value in enumerate(teacher_eigenvalues)]
        powers = np.array([max(float(ball), 0.0) for ball in balls])
        power_left = max(teacher_problem.trace.value - powers.sum(), 0.0)

        # A rival has the errors of all the powers added to what is left. The head will multiply that by SAFETY.
        doubt = sum(float(ball.rad()) for ball in balls) / SAFETY + _SUM_ROUNDING * powers.sum()
        versions = [np.append(powers, power_left), np.append(powers, power_left + doubt)]
        self._head = _PowersHead(source.by_degree(_MOST_DEGREES, _DIGITS), versions)

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield the only stage. Its head brackets the higher degrees itself, so it has no tail."""
        yield Stage(self._head)


@dataclass(frozen=True, eq=False)
class _PowersHead(Head):
    """A _PowersHead sums Σ power_k·g(λ_k) over the degrees, for a summand g that falls as λ grows.

    Attributes
    ----------
    eigenvalues
        The kernel's eigenvalues by degree.
    versions
        The best array of powers, and then any rivals, whose disagreement with it is an error.
    """

    eigenvalues: list[arb]
    versions: list[np.ndarray]

    def total(self, summand: Summand, window: Window | None) -> Estimate:
        """Return the sum by the best powers. No tail follows this head, so there is no window."""
        best, *rivals = (self._bracket(summand, powers) for powers in self.versions)
        return best + Estimate(0, disagreement(best.value, [rival.value for rival in rivals]))

    def _bracket(self, summand: Summand, powers: np.ndarray) -> Estimate:
        """Return the sum for one array of powers, between the least and the most that the eigenvalues allow.

        Beyond the degrees that have both a power and an eigenvalue, λ is taken to lie between 0 and the largest value
        from the last two of them on. Two are needed because one parity may vanish.
        """
        known = min(len(powers) - 1, len(self.eigenvalues))
        powers = np.append(powers[:known], powers[known:].sum())
        lows = np.array([max(float(value.lower()), 0.0) for value in self.eigenvalues])
        highs = np.array([max(float(value.upper()), 0.0) for value in self.eigenvalues])
        most = summand(np.append(lows[:known], 0.0))
        least = summand(np.append(highs[:known], highs[known - 2 :].max()))

        # An error δ in the norm of a projection changes its power p by up to 2δ√p + δ².
        delta = _COEFFICIENT_ROUNDING * np.sqrt(powers.sum())
        rounding = most @ (2 * delta * np.sqrt(powers) + delta**2)
        middle = (most + least) @ powers / 2
        half_width = (most - least) @ powers / 2
        return Estimate(mp.mpf(middle), mp.mpf(half_width + rounding))
