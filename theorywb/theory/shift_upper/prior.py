"""The prior error ∫K(x, x) g on the test inputs, or on a part of them. No observation can raise the error above it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import mpmath as mp
import numpy as np
from flint import ctx

from theorywb.base.errors import InputError
from theorywb.base.estimate import Estimate, in_mpmath
from theorywb.formulas.enclosure import BITS, NotRealError, enclose
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.kernels.modulus import intervals
from theorywb.model.shift import ProblemUnderTest
from theorywb.theory.curves.curve import CurvePoint
from theorywb.theory.curves.local_variance import InputClassifier

_ROUNDED_UP = 1 + 1e-12  # covers the rounding of a few operations in doubles


@dataclass(frozen=True)
class PriorError:
    """A PriorError bounds integrals of K(x, x) under the inputs of a `test` problem, which has no parameters."""

    test: ProblemUnderTest

    @property
    def bounds(self) -> list[Estimate]:
        """Upper bounds on the whole prior error: that error itself, and the supremum, which is more often proved."""
        trace = in_mpmath(self.test.trace)
        return [trace] if self._largest_variance is None else [trace, self._largest_variance]

    def on_a_set(self, mass: float) -> Estimate:
        """Return a bound on the integral of K(x, x) over any set of test inputs that has this probability."""
        if not mass:
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        if self._largest_variance is not None:
            return self._largest_variance * mp.mpf(mass * _ROUNDED_UP)
        return Estimate(mp.mpf(self._classifier.trace_on_a_set(mass)), mp.mpf(0), "estimate")

    @cached_property
    def _classifier(self) -> InputClassifier:
        """It serves only for the moments of K(x, x), so its noise variance plays no part."""
        return InputClassifier(self.test, mp.mpf(1))

    @cached_property
    def _largest_variance(self) -> Estimate | None:
        """The supremum of K(x, x) over the test inputs, or a number above it; None if none is known."""
        inputs = self.test.inputs
        constant = inputs.constant_variance(self.test.kernel)
        if constant is not None:
            value = as_mpf(constant)
            return Estimate(value, value * mp.eps, "bound")
        enclosed = self._enclosed_at_rows()
        if np.isfinite(enclosed):
            return Estimate(mp.mpf(enclosed * _ROUNDED_UP), mp.mpf(0), "bound")

        largest = self.test.largest_variance
        if largest is None:
            return None
        value = as_mpf(largest.value)
        is_proved = largest.is_proved and not inputs.is_discrete  # at rows the kernel was only evaluated in doubles
        return Estimate(value, value * mp.eps, "bound" if is_proved else "estimate")

    def _enclosed_at_rows(self) -> float:
        """Return a proved bound on K(x, x) in the box round the test rows. It is ∞ without rows or a formula."""
        points = self.test.inputs.finite_points
        diagonal = None if points is None else self.test.inputs.diagonal(self.test.kernel)
        if points is None or diagonal is None:
            return np.inf
        rows = points.reshape(len(points), -1)
        sides = intervals(np.stack([rows.min(axis=0), rows.max(axis=0)], axis=-1))
        box = {x: side for (x, _), side in zip(self.test.kernel.space.pairs, sides, strict=True)}
        with ctx.workprec(BITS), suppress(NotRealError, InputError):
            return float(enclose(diagonal, box).high)
        return np.inf


def prior_error_at(point: CurvePoint) -> PriorError:
    """Return the prior error under the test inputs of a point's curve."""
    assert point.curve.test is not None
    return PriorError(point.curve.test.at_sample_values)
