"""The engine for interpolation without noise on the line, in arithmetic with hundreds of digits.

A smooth kernel's matrix on even ten inputs is singular in doubles. The tiny ridge that stands for 0 in the other
engines then changes the posterior variance v = K(x, x) − k(x)ᵀK_X⁻¹k(x) by a large factor. Here the kernel's formula is
evaluated and solved with Arb, which is some hundred times slower. The risk is infinite without noise, and is not found.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx

from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.symbols import X, Y
from theorywb.model.kernels.kernel import Kernel
from theorywb.simulation.engines.base import Batch, Breakdown, Engine, PosteriorSummary, TruthTerms, Workload

_LARGEST_N = 200  # a choice: one data set then takes seconds

# The bits of precision are the first number plus the second for each input. The ridge that guards against inputs which
# coincide takes up this share of them. All three are tuned, so that the ridge lies far below any variance that matters.
_FEWEST_BITS = 128
_BITS_PER_INPUT = 16
_SHARE_OF_RIDGE = 0.75

# The tuned coefficients of `Engine.seconds`.
_SECONDS_PER_KERNEL_VALUE = 6e-6
_SECONDS_PER_PRODUCT = 2e-7
_USUAL_BITS = 400  # beyond these, the cost grows about as the bits do


@dataclass(frozen=True)
class PreciseEngine(Engine):
    """A PreciseEngine interpolates with the formula of its `kernel`. It ignores `noise`, which stands for 0.

    `truth` is the formula in x of the true function, or None. A batch's own true values would be too coarse.
    """

    kernel: Kernel
    truth: sp.Expr | None = None
    name: ClassVar[str] = "precise"

    def largest_n(self) -> int:
        return _LARGEST_N

    def seconds(self, work: Workload) -> float:
        """Count the values of the kernel, and the products of one solve for all the test inputs."""
        n = work.sizes[-1]
        m = work.test_count
        at_usual_bits = _SECONDS_PER_KERNEL_VALUE * (n * (n + m) + m) + _SECONDS_PER_PRODUCT * n * n * (n / 3 + m)
        return at_usual_bits * max(1, _bits_for(n) / _USUAL_BITS)

    def footprint(self, work: Workload) -> float:
        """The data sets are solved one at a time, so a batch holds only their points."""
        return work.sizes[-1] + work.test_count

    def posteriors(self, batch: Batch, sizes: Sequence[int]) -> Iterator[PosteriorSummary]:
        for size in sizes:
            pairs = zip(batch.inputs[:, :size], batch.test_inputs, strict=True)
            variances, means = np.array([self._interpolate(x, t) for x, t in pairs]).swapaxes(0, 1)
            infinite = np.full(len(variances), np.inf)
            truth = None
            if self.truth is not None:
                truth = TruthTerms(infinite, np.full(len(variances), size), means, noise_part=np.zeros_like(means))
            yield PosteriorSummary(logdet=infinite, variance=variances, fredholm=None, truth=truth)

    def _interpolate(self, inputs: np.ndarray, tests: np.ndarray) -> list[list[float]]:
        """Return the posterior variance and mean at the test inputs of one data set, from the balls' midpoints."""
        bits = _bits_for(len(inputs))
        with ctx.workprec(bits):
            x = as_balls(inputs)[:, None]
            t = as_balls(tests)
            matrix = self._values(x, x.T)
            matrix[np.diag_indices(len(x))] *= 1 + arb(2) ** -int(_SHARE_OF_RIDGE * bits)
            across = self._values(x, t[None])
            try:
                solution = arb_mat(matrix.tolist()).solve(arb_mat(across.tolist()), algorithm="approx")
            except ZeroDivisionError:
                raise Breakdown from None

            weights = np.array(solution.tolist(), dtype=object)
            variances = self._values(t, t) - (across * weights).sum(axis=0)
            means = 0 * t if self.truth is None else (weights * balls(self.truth, {X: x})).sum(axis=0)
            return [[float(ball.mid()) for ball in row] for row in (variances, means)]

    def _values(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return K(x, y) as a new array of balls, even if the formula does not depend on both inputs."""
        assert self.kernel.expr is not None
        values = np.asarray(balls(self.kernel.expr, {X: x, Y: y}), dtype=object)
        return np.broadcast_to(values, np.broadcast_shapes(x.shape, y.shape)).copy()


def _bits_for(n: int) -> int:
    return _FEWEST_BITS + _BITS_PER_INPUT * n
