"""The spectrum of a closed form: numbers with proved errors, from its determinant in ball arithmetic."""

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.errors import NoAnswerError
from theorywb.estimate import Estimate
from theorywb.model.evaluate import ball_estimate, balls
from theorywb.model.symbols import INDEX
from theorywb.spectra.base import RawSpectrum
from theorywb.spectra.levels import Level, repeated
from theorywb.spectra.symbolic.closed_form import ClosedForm
from theorywb.spectra.symbolic.precision import Sharpener, bits_for
from theorywb.spectra.symbolic.roots import Zeros

_EIGENFUNCTION_BITS = 128


class ExactSpectrum(RawSpectrum):
    method = "exact"

    def __init__(self, form: ClosedForm) -> None:
        self.form = form
        self.problem = form.problem
        self._ceiling = arb(2 * float(form.problem.trace.value + form.problem.trace.error))  # above every eigenvalue
        self._sharpen = Sharpener()
        self._zeros: Zeros | None = None

    @property
    def rank(self) -> int | None:
        return self.form.rank

    def logdet_expansion(self) -> sp.Expr:
        return self.form.expansion

    def compute_eigenvalues(self, count: int, digits: int) -> Estimate:
        return repeated(self._levels(count, bits_for(digits)), count, proved=True)

    def compute_eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        return self.form.eigenfunction_values(x, self._levels(count, _EIGENFUNCTION_BITS))[:, :count]

    def compute_logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        """A divided difference of D just above z, which is the derivative at some point there.

        Every term of D, D′ and D″ changes by a relative amount of at most 2δ/z over a distance δ, and a term of D′ or
        D″ by at most 2δλ₀, so the error is proved. Staying off z itself also avoids the removable singularities of a
        closed form, such as z = 0.
        """
        if z == 0 and derivative == 0:
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        if (summed := self.form.logdet_sum(z, derivative, digits)) is not None:
            return summed
        bits = bits_for(digits)

        def difference() -> arb:
            start = arb(z)
            scale = start + 1 / self._ceiling if derivative else start
            step = (scale * arb(2) ** -(bits + 4)).mid()
            values = [self.form.logdet_ball(start + step * (j + 1)) for j in range(derivative + 1)]
            for _ in range(derivative):
                values = [(right - left) / step for left, right in zip(values, values[1:], strict=False)]
            return values[0] * arb(1, arb(2) ** -(bits + 1))

        return ball_estimate(self._sharpen(difference, bits - 2, loss=derivative * bits))

    def _levels(self, count: int, bits: int) -> list[Level]:
        count = min(count, self.rank or count)
        if (levels := self.form.levels(count, bits)) is not None:
            return levels
        if (formula := self.form.eigenvalues) is not None:
            indices = np.array([arb(k) for k in range(count)], dtype=object)
            return [(value, 1) for value in self._sharpen(lambda: list(balls(formula, {INDEX: indices})), bits)]
        try:
            zeros = self._zeros_to(bits).first(count)
        except NoAnswerError:  # two zeros about as far apart as their balls are wide separate with narrower balls
            zeros = self._zeros_to(3 * bits).first(count)
        with ctx.workprec(bits + 32):
            return [(1 / zero, repeats) for zero, repeats in zeros]

    def _zeros_to(self, bits: int) -> Zeros:
        if self._zeros is None or self._zeros.bits < bits:
            self._zeros = Zeros(lambda t: self.form.determinant_ball(-t), (1 / self._ceiling).lower(), bits)
        return self._zeros
