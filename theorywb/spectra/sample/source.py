"""The spectrum of a sample, with the errors that it has as an estimate of its population's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import mpmath as mp
import numpy as np

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.base.roots import last_true
from theorywb.model.inputs.sample import SAMPLE_BIAS, Sample
from theorywb.model.inputs.variance import LargestVariance
from theorywb.model.kernels.kernel import factor_of
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.source import Measure, Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.sample.head import SampledCoefficients, SampledHead, standard_error
from theorywb.spectra.sample.modes import Modes
from theorywb.spectra.sample.remainder import Remainder

_STEPS_AN_OCTAVE = 512
_MOST_TAUGHT = 4000  # rows
_MIXED = 30  # later modes whose share in an eigenfunction's error is counted


class SampleSource(Source):
    """The eigenvalues of K/m, from its modes and its diagonal. Only a formula gives a `rank`."""

    counts_multiplicities = True

    def __init__(self, modes: Modes, rank: int | None, diagonal: np.ndarray, problem: Problem | None) -> None:
        self.problem, self._m, self._diagonal, self._modes, self._rank = problem, len(diagonal), diagonal, modes, rank
        self._remainder = Remainder(modes, modes.leftover)
        self._head = SampledHead(modes, self._remainder)
        self.largest_z = max(1e100 / modes.eigenvalues[0], 1e30 / modes.eigenvalues[-1])
        self.advice = f" {self._m:,} rows cannot tell what happens beyond."

    @property
    def rank(self) -> int | None:
        return self._rank

    @property
    def text(self) -> str:
        return super().text or f"a Gram matrix of {self._m:,} rows"

    @cached_property
    def largest_variance(self) -> LargestVariance:
        return LargestVariance.among(self._diagonal)

    def stages(self, request: Request) -> Iterator[Stage]:
        yield Stage(self._head, self._remainder, final=True)

    def supported_n(self, noise_variance: float) -> float:
        """The largest n up to which the sample's D′(n/s) is short of the population's by at most 10%, on average.

        The rows' leverages h_i sum to the sample's zD′(z). By Jensen's inequality the population's lies between the
        expectations of Σ h_i and of the leave-one-out sum Σ h_i/(1 − h_i). This is the n at which they part by 10%,
        so the effective dimension is then at most m/10. If they never do, as with a low rank, it is infinite.
        """
        return np.inf if self._supported_z is None else int(mp.mpf(self._supported_z) * noise_variance)

    @cached_property
    def _supported_z(self) -> float | None:
        values, leftover = self._modes.eigenvalues, self._remainder.diagonal
        least = SAMPLE_BIAS * self._m / self._diagonal.max()  # no leverage is above z K(x, x)/m

        def speaks(step: int) -> bool:
            z = least * 2 ** (step / _STEPS_AN_OCTAVE)
            leverages = self._head.squares @ (z * values / (1 + z * values)) / self._m
            leverages += (1 - leverages) * z * leftover / (self._m + z * leftover)
            return bool(
                leverages.max() < 1 and leverages.sum() >= (1 - SAMPLE_BIAS) * np.sum(leverages / (1 - leverages))
            )

        stride, last = 2 * _STEPS_AN_OCTAVE, int(_STEPS_AN_OCTAVE * np.log2(1e30 / values[-1] / least))
        if (fails := next((step for step in range(stride, last, stride) if not speaks(step)), None)) is None:
            return None
        return least * 2 ** (last_true(speaks, fails - stride, fails) / _STEPS_AN_OCTAVE)

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The sampling error of a bound comes with D′, unless the rank is finite and the modes alone make it up.

        Then the second copy is moved by so much that their disagreement is one standard error.
        """
        count = self._head.resolved
        values, squares = self._modes.eigenvalues[:count], self._head.squares[:, :count]
        variances = self._diagonal @ squares / self._m
        if self._rank is None:
            return [(values, variances)] * 2
        moved = variances + standard_error(self._diagonal[:, None] * squares) / SAFETY
        return [(values, variances), (values * (1 + standard_error(squares) / SAFETY), moved)]

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """By Nyström's extension. To first order, sampling mixes two of them by their coupling over their gap."""
        if self.problem is None:
            raise NoAnswerError("Eigenfunctions need the kernel, and only a Gram matrix was given.")
        assert isinstance(self.problem.inputs, Sample)
        if (count := min(count, self._rank or count)) > self._head.resolved:
            raise NoAnswerError(f"These rows resolve {self._head.resolved} eigenfunctions, and {count} were asked for.")
        kept, m = min(count + _MIXED, self._head.resolved), self._m
        values, functions, squares = (
            self._modes.eigenvalues[:kept],
            self._modes.functions[:, :kept],
            self._head.squares[:, :kept],
        )
        chunks = np.array_split(x, 1 + len(x) * m // 4_000_000)
        found = np.vstack(
            [self.problem.kernel.gram(chunk, self.problem.inputs.points) @ functions for chunk in chunks]
        ) / (m * values)
        coupling = squares.T @ squares[:, :count] / m**2 * np.maximum.outer(values, values[:count]) ** 2
        mixing = coupling / ((values[:, None] - values[:count]) ** 2 + coupling)
        np.fill_diagonal(mixing, standard_error(squares[:, :count]) ** 2 / 4)
        rounding = (self._modes.errors[:count] + self._remainder.shift) / values[:count] * (1 + abs(found[:, :count]))
        return Estimate(found[:, :count], np.sqrt(found**2 @ mixing) + rounding, "standard_error")

    def measure(self, truth: Truth | Teacher | Labels) -> Measure:
        if self.problem is None:
            raise NoAnswerError("It needs the inputs, and only a Gram matrix was given.")
        assert isinstance(self.problem.inputs, Sample)
        points = self.problem.inputs.points
        if isinstance(truth, Teacher):
            if self._m > _MOST_TAUGHT:
                raise NoAnswerError(f"A teacher is taken on up to {_MOST_TAUGHT:,} rows.")
            return SampledCoefficients(self._modes, self._remainder, factor_of(truth.kernel.gram(points)))
        target = truth.values if isinstance(truth, Labels) else np.asarray(truth(points), dtype=float)
        if target.shape != (self._m,) or not np.isfinite(target).all():
            raise InputError("The true function must have one finite value on each row.")
        return SampledCoefficients(self._modes, self._remainder, target[:, None])
