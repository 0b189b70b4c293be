"""The posterior after the first n points of a design, for several n at once, with an estimate of its rounding.

The symbols are those of `simulation.engines.base`, with ρ for the ridge and LLᵀ = K_X + ρI. The dense engine gives the
whitened row w = L⁻¹k(x) of a test input. Its first n entries are that row for the first n points, and the leading
blocks of H = L⁻¹L⁻ᵀ and of S = L⁻¹T_X L⁻ᵀ, for a teacher's kernel T, are nested in the same way. So each of

    v = K(x, x) − w·w,    aᵀθ(X) = w·L⁻¹θ(X),    aᵀa = wᵀHw,    aᵀT_X a = wᵀSw

is a running sum, and hundreds of sizes cost little more than the largest.

Rounding acts like a change δ of each kernel value K_ij by a small multiple of d_i d_j, where d_i² = K_ii + ρ. To first
order that changes v by δK(x, x) − 2aᵀδk + aᵀδK_X a, which has the size of that multiple of K(x, x) + Σ d_i²a_i². The
sum is estimated from a few *probes*, which are vectors d·z with random normal z, as the mean of (aᵀ(d·z))².
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from theorywb.base.linear_algebra import EPS
from theorywb.learning.designs.effort import blocks_of, seconds_per_kernel_value
from theorywb.learning.designs.learner import DesignLearner
from theorywb.model.kernels.kernel import Kernel
from theorywb.simulation.engines.base import Breakdown, solve_lower
from theorywb.simulation.engines.dense import DenseFactors, lower_triangles
from theorywb.simulation.quantities import MSE_WITH_ANY_RIDGE, QUANTITIES, LocalPosterior

# Test inputs are taken in blocks with about this many kernel values, but never fewer inputs than the second number.
# Both are tuned, for speed.
_VALUES_IN_A_BLOCK = 2**16
_FEWEST_IN_A_BLOCK = 512

# Running sums are quicker point by point than size by size if the sizes are many, or have few points between them.
# Those with the probes then advance by a step of several points at a time. All three numbers are tuned.
_MANY_SIZES = 100
_FEW_POINTS_PER_SIZE = 6
_POINTS_IN_A_STEP = 64

_PROBES = 12  # their mean square is then below a quarter of its expectation once in 200 times
# The factorisation and the sums change a kernel value by the first number of roundings, plus the second times the root
# of the number of points. They are tuned against higher precision, with a margin for the scatter of the probes.
_ROUNDINGS = 6
_ROUNDINGS_PER_ROOT = 2
# The first order is trusted while rounding changes no pivot of the factorisation by more than this share. It is tuned.
_WORST_PIVOT = 0.2

_SECONDS_PER_PRODUCT = 1.7e-11  # for each entry of L, in whitening one test input; tuned
_SECONDS_PER_TEST_INPUT = 4e-7  # for making it and handling its results; tuned
_SECONDS_PER_SIZE = 4e-8  # for its results at each further size; tuned


class Rounded(NamedTuple):
    """A Rounded is an array of `values`, with an array of the `roundings` by which each may be wrong."""

    values: np.ndarray
    roundings: np.ndarray


class ErrorParts(NamedTuple):
    """ErrorParts are v, b² and aᵀa, by size and test input. A part that no quantity needs is None."""

    variance: Rounded
    squared_bias: Rounded | None
    squared_weights: Rounded | None


class PosteriorOfDesign(ABC):
    """A PosteriorOfDesign is the posterior of a `learner` after each of the ascending `sizes`."""

    learner: DesignLearner
    sizes: list[int]

    @abstractmethod
    def seconds_per_input(self, names: Sequence[str]) -> float:
        """Return roughly what these quantities cost at one test input. It is a formula, and not a timing."""

    @abstractmethod
    def information_gain(self) -> Rounded:
        """Return ½ log det(I + K_X/ρ) at each size."""

    @abstractmethod
    def restricted_to(self, sizes: Sequence[int]) -> PosteriorOfDesign:
        """Return a posterior whose last sizes are these neighbours among the sizes, and which has no larger ones."""

    @abstractmethod
    def _parts(self, x: np.ndarray, labels: np.ndarray | None, needs_bias: bool, needs_weights: bool) -> ErrorParts:
        """Return the parts of the errors at a block of test inputs."""

    def errors_at(self, names: Sequence[str], x: np.ndarray, labels: np.ndarray | None = None) -> Rounded:
        """Return the quantities by name, size and test input. `labels` stand for a true function that has no formula.

        The test inputs x are measured from the learner's origin.
        """
        values = np.empty((len(names), len(self.sizes), len(x)))
        roundings = np.empty_like(values)
        for block in self._blocks(len(x)):
            labels_of_block = None if labels is None else labels[block]
            parts = self._parts(x[block], labels_of_block, self._needs_bias(names), self._needs_weights(names))
            for row, name in enumerate(names):
                values[row, :, block], roundings[row, :, block] = self._quantity(name, parts)
        return Rounded(values, roundings)

    def errors_on_prior(self, x: np.ndarray) -> np.ndarray:
        """Return the quantity mse by size and test input. A search needs no roundings, and may be quicker without."""
        return self.errors_at(["mse"], x).values[0]

    def _blocks(self, count: int) -> list[slice]:
        return blocks_of(count, max(_FEWEST_IN_A_BLOCK, _VALUES_IN_A_BLOCK // max(1, self.sizes[-1])))

    def _needs_bias(self, names: Sequence[str]) -> bool:
        return "truth_mse" in names or "truth_bias" in names

    def _needs_weights(self, names: Sequence[str]) -> bool:
        """Say whether aᵀa is needed: for the noise's part of an error, or to correct v for a mismatched ridge."""
        if "mse" in names and self.learner.ridge != self.learner.noise:
            return True
        return self.learner.noise > 0 and ("truth_mse" in names or "truth_variance" in names)

    def _quantity(self, name: str, parts: ErrorParts) -> Rounded:
        """Return one quantity by the simulation's formula. Being linear in the parts, it also adds their roundings."""
        noise = self.learner.noise
        ridge = self.learner.ridge
        formula = (MSE_WITH_ANY_RIDGE if name == "mse" and noise != ridge else QUANTITIES[name]).at_test_input
        assert formula is not None
        v, v_rounding = parts.variance
        b2, b2_rounding = parts.squared_bias or (0.0, 0.0)
        a2, a2_rounding = parts.squared_weights or (0.0, 0.0)
        values = formula(LocalPosterior(v, b2, noise * a2, ridge, ridge * a2))
        # The last part is subtracted, so its rounding is given the opposite sign.
        roundings = formula(LocalPosterior(v_rounding, b2_rounding, noise * a2_rounding, ridge, -ridge * a2_rounding))
        return Rounded(np.maximum(values, 0), roundings)


@dataclass(frozen=True)
class _NestedForm:
    """A _NestedForm is a symmetric matrix M, held as its `diagonal` and as the `triangle` by which wᵀMw is summed."""

    diagonal: np.ndarray
    triangle: np.ndarray

    @staticmethod
    def whitening(matrix: np.ndarray, factor: np.ndarray) -> _NestedForm:
        """Return L⁻¹AL⁻ᵀ for the lower triangles of a matrix A and a factor L. It overwrites the matrix."""
        if not matrix.size:
            return _NestedForm(np.empty(0), matrix)
        upper, _ = lapack.dsygst(matrix.T, factor.T, overwrite_a=True)  # the transposes have Fortran's order
        diagonal = upper.diagonal().copy()
        np.fill_diagonal(upper, diagonal / 2)
        return _NestedForm(diagonal, upper)

    def increments(self, whitened: np.ndarray) -> np.ndarray:
        """Return M_tt w_t + 2Σ_{j<t} M_tj w_j for each row w. The running sum of w_t times that is wᵀMw."""
        if not whitened.size:
            return whitened
        return blas.dtrmm(2.0, self.triangle, whitened.T, trans_a=1).T


class PosteriorInDoubles(PosteriorOfDesign):
    """A PosteriorInDoubles takes one Cholesky factor from the dense engine. It raises Breakdown if there is none."""

    def __init__(self, learner: DesignLearner, sizes: Sequence[int]) -> None:
        self.learner = learner
        self.sizes = list(sizes)
        generator = np.random.default_rng(0)
        useful = learner.useful_points(self.sizes[-1])
        self._counts = useful.searchsorted(self.sizes)
        self._stretches = [slice(start, stop) for start, stop in pairwise([0, *self._counts])]
        # Between two sizes the order is free. In a sorted one the running sums would have large terms that cancel.
        self._order = np.concatenate([generator.permutation(useful[stretch]) for stretch in self._stretches])

        self._points = learner.points[self._order]
        self._factors = DenseFactors(learner.kernel, self._points[None], learner.ridge)
        self._scales = learner.kernel(self._points, self._points) + learner.ridge  # which are the d_i²
        self._probes = self._whiten(np.sqrt(self._scales) * generator.standard_normal((_PROBES, len(self._points))))
        roundings = _ROUNDINGS + _ROUNDINGS_PER_ROOT * np.sqrt(self._counts)
        self._unit = EPS * roundings[:, None] + learner.rounding_of_kernel

    @staticmethod
    def as_far_as_possible(learner: DesignLearner, sizes: Sequence[int]) -> PosteriorInDoubles | None:
        """Return the posterior for as many of the ascending sizes as doubles can factorise; None if there is none."""
        best = None
        possible = 0
        impossible = len(sizes) + 1
        tried = len(sizes)
        while possible + 1 < impossible:
            try:
                posterior = PosteriorInDoubles(learner, sizes[:tried])
                trusted = posterior._trusted_sizes()
            except Breakdown:
                trusted = None
            if trusted == tried:
                best = posterior
                possible = tried
            else:
                impossible = tried if trusted is None else max(trusted, possible) + 1
            tried = (possible + impossible) // 2 if trusted in (None, tried) else impossible - 1
        return best

    def _trusted_sizes(self) -> int:
        """Return how many of the sizes have only pivots that stand clear of their own rounding."""
        rounding_of_pivots = self._unit[-1] * (self._probes**2).mean(axis=0)  # relative to each pivot
        doubtful = np.flatnonzero(~(rounding_of_pivots < _WORST_PIVOT))
        return int(self._counts.searchsorted(doubtful[0], side="right")) if len(doubtful) else len(self.sizes)

    def seconds_per_input(self, names: Sequence[str]) -> float:
        n = len(self._points)
        seconds_per_value = seconds_per_kernel_value(self.learner.kernel)
        triangles = 2 if self._needs_weights(names) else 1
        if self._needs_bias(names) and self.learner.teacher:
            seconds_per_value *= 2
            triangles += 2
        handling = _SECONDS_PER_TEST_INPUT + _SECONDS_PER_SIZE * min(len(self.sizes) - 1, _MANY_SIZES)
        return handling + n * seconds_per_value + triangles * n * n * _SECONDS_PER_PRODUCT

    def restricted_to(self, sizes: Sequence[int]) -> PosteriorInDoubles:
        return self if sizes[-1] == self.sizes[-1] else PosteriorInDoubles(self.learner, sizes)

    def errors_on_prior(self, x: np.ndarray) -> np.ndarray:
        if self._needs_weights(["mse"]):
            return super().errors_on_prior(x)
        explained = np.empty((len(self.sizes), len(x)))
        for block in self._blocks(len(x)):
            whitened = self._factors.whitened(x[None, block])[0]
            explained[:, block] = self._running_dots(whitened, whitened)
        return np.maximum(self.learner.kernel(x, x) - explained, 0)

    def information_gain(self) -> Rounded:
        """The gain is the sum of the losses at the points. Rounding changes log det by tr(G δK_X)."""
        variances = np.maximum(self._factors.conditional_variances[0], 0)
        loss = QUANTITIES["loss"].at_test_input
        assert loss is not None
        gains = self._running_totals(loss(LocalPosterior(variances, 0.0, 0.0, self.learner.ridge)))
        # Each term is at most K_tt/ρ, and keeps its relative precision if that is small.
        sensitivities = (self._probes**2).mean(axis=0) * (1 - self.learner.ridge / self._scales)
        return Rounded(gains[:, 0], (self._unit * (self._running_totals(sensitivities) + gains))[:, 0])

    # The parts of the error

    def _parts(self, x: np.ndarray, labels: np.ndarray | None, needs_bias: bool, needs_weights: bool) -> ErrorParts:
        whitened = self._factors.whitened(x[None])[0]
        prior = self.learner.kernel(x, x)
        scaled_weights = self._running_mean_squares(whitened, self._probes)  # Σ d_i²a_i²
        sensitivity = prior + scaled_weights
        variance = Rounded(prior - self._running_dots(whitened, whitened), self._unit * sensitivity)

        squared_bias = None
        if needs_bias and self.learner.teacher:
            squared_bias = self._bias_under_teacher(self.learner.teacher, x, whitened, sensitivity)
        elif needs_bias:
            true_values = self.learner.true_values(x) if labels is None else labels
            squared_bias = self._bias_of_function(true_values, whitened, sensitivity)
        squared_weights = self._squared_weights(whitened, sensitivity) if needs_weights else None
        return ErrorParts(variance, squared_bias, squared_weights)

    def _bias_of_function(self, true_values: np.ndarray, whitened: np.ndarray, sensitivity: np.ndarray) -> Rounded:
        """Return b². With α = Gθ(X), rounding changes the mean by αᵀ(δk − δK_X a) and by aᵀδθ."""
        values, scaled_coefficients, unit_probes = self._whitened_truth
        bias = true_values - self._running_dots(whitened, np.broadcast_to(values, whitened.shape))
        weights = np.sqrt(self._running_mean_squares(whitened, unit_probes))  # the length of a
        from_kernel = self._unit * np.sqrt(scaled_coefficients * sensitivity)
        from_truth = self.learner.rounding_of_truth * (1 + weights) + self._unit * abs(true_values)
        return squared(bias, from_kernel + from_truth)

    @cached_property
    def _whitened_truth(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row L⁻¹θ(X); the sum Σ d_i²α_i² at each size; and whitened probes that are not scaled by d."""
        values = self._whiten(self.learner.values_at_points[self._order][None])
        scaled_coefficients = self._running_mean_squares(values, self._probes)
        unit_probes = self._whiten(np.random.default_rng(1).standard_normal(self._probes.shape))
        return values, scaled_coefficients, unit_probes

    def _bias_under_teacher(
        self, teacher: Kernel, x: np.ndarray, whitened: np.ndarray, sensitivity: np.ndarray
    ) -> Rounded:
        """Return the mean of b² over the teacher's functions, which is T(x, x) − 2aᵀt(x) + aᵀT_X a."""
        form = self._teacher_form
        prior = teacher(x, x)
        pulled = form.increments(whitened) - 2 * self._factors.whitened(x[None], teacher)[0]
        squared_bias = np.maximum(prior + self._running_dots(whitened, pulled), 0)

        # The mean square of row t of L⁻¹ times a probe is about d_t²H_tt.
        scaled_rows = (self._probes**2).mean(axis=0)
        ratios = teacher(self._points, self._points) / self._scales
        uncancelled = prior + self._running_dots(whitened, whitened * (ratios * scaled_rows + form.diagonal))
        scaled_coefficients = self._running_totals(scaled_rows * abs(form.diagonal))  # about the mean of Σ d_i²α_i²
        through_weights = squared(np.sqrt(squared_bias), self._unit * np.sqrt(scaled_coefficients * sensitivity))
        return Rounded(squared_bias, through_weights.roundings + self._unit * uncancelled)

    @cached_property
    def _teacher_form(self) -> _NestedForm:
        assert self.learner.teacher
        matrix = lower_triangles(self.learner.teacher, self._points[None])[0]
        return _NestedForm.whitening(matrix, self._factors.lower[0])

    def _squared_weights(self, whitened: np.ndarray, sensitivity: np.ndarray) -> Rounded:
        """Return aᵀa. Rounding changes a by G(δk − δK_X a), and the norm of G is at most tr H, and at most 1/ρ."""
        form = self._weights_form
        squared_weights = np.maximum(self._running_dots(whitened, form.increments(whitened)), 0)
        norm = self._running_totals(form.diagonal)
        if self.learner.ridge:
            norm = np.minimum(norm, 1 / self.learner.ridge)
        change = self._unit * norm * np.sqrt(self._scales.max(initial=0) * sensitivity)
        uncancelled = self._running_dots(whitened, whitened * form.diagonal)
        through_weights = squared(np.sqrt(squared_weights), change)
        return Rounded(squared_weights, through_weights.roundings + self._unit * uncancelled)

    @cached_property
    def _weights_form(self) -> _NestedForm:
        return _NestedForm.whitening(np.eye(len(self._points)), self._factors.lower[0])

    # Sums over the first n points, with a first axis for the sizes

    @property
    def _sums_by_point(self) -> bool:
        return len(self.sizes) > min(_MANY_SIZES, len(self._points) / _FEW_POINTS_PER_SIZE)

    def _whiten(self, rows: np.ndarray) -> np.ndarray:
        return solve_lower(self._factors.lower, rows[None])[0]

    def _running_totals(self, terms: np.ndarray) -> np.ndarray:
        """Return the sums of one term for each point, as a column."""
        return np.append(0.0, terms.cumsum())[self._counts, None]

    def _running_dots(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the inner product of each row with the same row of the `others`."""
        if self._sums_by_point:
            return self._at_sizes(rows * others)
        return np.cumsum([np.einsum("ij,ij->i", rows[:, part], others[:, part]) for part in self._stretches], axis=0)

    def _running_mean_squares(self, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """Return the mean square of each row's inner products with the `probes`."""
        if not self._sums_by_point:
            products = np.cumsum([rows[:, part] @ probes[:, part].T for part in self._stretches], axis=0)
            return (products**2).mean(axis=-1)

        # With the products p so far, a row's entry w_t and the probes' column q_t add w_t q_t·(2p + w_t q_t) to |p|².
        increments = np.empty(rows.shape)
        products = np.zeros((len(rows), len(probes)))
        for part in blocks_of(rows.shape[1], _POINTS_IN_A_STEP):
            overlaps = probes[:, part].T @ probes[:, part]
            within = rows[:, part] @ (np.triu(overlaps) + np.triu(overlaps, 1))
            increments[:, part] = rows[:, part] * (within + (2 * products) @ probes[:, part])
            products += rows[:, part] @ probes[:, part].T
        return abs(self._at_sizes(increments)) / len(probes)

    def _at_sizes(self, terms: np.ndarray) -> np.ndarray:
        """Return the running sums of each row of terms, with one term for each point."""
        sums = np.zeros((len(terms), 1 + terms.shape[1]))
        np.cumsum(terms, axis=1, out=sums[:, 1:])
        return sums.T[self._counts]


def squared(values: np.ndarray, roundings: np.ndarray) -> Rounded:
    """Return the squares of some values, with what their roundings do to those."""
    return Rounded(values**2, roundings * (2 * abs(values) + roundings))
