"""The spectrum of a closed form: numbers with proved errors, from its determinant in ball arithmetic."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import ball_estimate, balls
from theorywb.formulas.symbols import INDEX
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.formula_tail import ball_indices
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import BallHead, Level, as_ball
from theorywb.spectra.core.source import DecayHints, Measure, Source, Stage
from theorywb.spectra.core.tail import Leftover, Request
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.precision import Sharpener, bits_for
from theorywb.spectra.exact.roots import DeterminantZeros
from theorywb.spectra.given.source import FormulaSource

_EIGENFUNCTION_BITS = 128
_SPARE_BITS = 48  # computed and then rounded away, so that the precision that happened to be used does not show
_HEAD = 24  # the eigenvalues of a sum that is no derivative of D


class ExactSource(Source):
    """What the closed form does not give, such as the coefficients of a function, comes from the `solver`."""

    method = "exact"
    problem: Problem

    def __init__(self, form: ClosedForm, solver: Callable[[Problem], Source]) -> None:
        self.form, self.problem, self._make_solver = form, form.problem, solver
        self._sharpen = Sharpener()
        self._zeros: dict[int, DeterminantZeros] = {}

    @cached_property
    def _solver(self) -> Source:
        return self._make_solver(self.problem)

    @cached_property
    def _sample(self) -> ClosedForm:
        """The closed form at the sample values."""
        return self.form.recognise(self.problem.at_sample_values) if self.problem.parameters else self.form

    @cached_property
    def _ceiling(self) -> arb:
        """Above every eigenvalue."""
        trace = self._sample.problem.trace
        return arb(2 * float(trace.value + trace.error))

    @property
    def rank(self) -> int | None:
        return self.form.rank

    @property
    def eigenvalue_formula(self) -> sp.Expr | None:
        return self.form.eigenvalues if self.form.is_general else None

    @property
    def logdet_formula(self) -> sp.Expr | None:
        return self.form.logdet if self.form.is_general else None

    def growth(self) -> Growth | None:
        try:
            growth = Growth.from_formula(self.form.expansion, "Derived from the determinant in closed form.")
        except NoClosedFormError:
            return self._solver.growth()
        if self.form.is_general:
            return growth
        return replace(growth, theorem=replace(growth.theorem, is_proved=False))

    def decay_hints(self) -> DecayHints:
        return self._solver.decay_hints()

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._solver.mode_variances()

    def measure(self, truth: Truth | Teacher | Labels) -> Measure:
        return self._solver.measure(truth)

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """A closed form holds on the support. Beyond it the integral equation defines φ, which is the solver's job."""
        if not self._sample.problem.density.contains(x).all():
            return self._solver.eigenfunctions(x, count)
        return self._sample.eigenfunction_values(x, self._levels(count, _EIGENFUNCTION_BITS))[:, :count]

    def stages(self, request: Request) -> Iterator[Stage]:
        bits = bits_for(request.digits)
        if request.summand is None:
            yield Stage(BallHead(self._levels(request.count, bits)), final=True)
        elif not self.form.has_logdet_ball:
            yield from self._sample.stages(request)
        elif self.rank:
            yield Stage(BallHead(self._levels(self.rank, bits)))
        elif (formula := self._sample.eigenvalues) is not None:
            yield from FormulaSource(formula, 0, self.text, "exact", {}).stages(request)
        else:
            levels, trace = self._levels(_HEAD, bits), self._from_determinant(mp.mpf(0), 1, request.digits)
            with ctx.workprec(2 * bits):
                leftover = Leftover.from_sum(
                    as_ball(trace) - sum(value * size for value, size in levels), levels[-1][0]
                )
            yield Stage(BallHead(levels), leftover)
            yield from self._solver.stages(request)

    def logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate | None:
        return self._from_determinant(z, derivative, digits) if self.form.has_logdet_ball else None

    def _from_determinant(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        """A divided difference of D just above z, which is the derivative at some point there.

        Every term of the j-th derivative changes by at most the share jδ/z over a distance δ (δ/z for D), and
        by at most jδλ₀, so the error is proved. Staying off z itself also avoids the removable singularities of a
        closed form, such as z = 0.
        """
        bits = bits_for(digits)

        def difference() -> arb:
            start = arb(z)
            scale = start + 1 / self._ceiling if derivative else start
            step = (scale * arb(2) ** -(bits + 4 + 2 * max(derivative - 2, 0))).mid()
            values = [self._sample.logdet_ball(start + step * (j + 1)) for j in range(derivative + 1)]
            for _ in range(derivative):
                values = [(right - left) / step for left, right in pairwise(values)]
            return values[0]

        found = self._sharpen(difference, bits + _SPARE_BITS, loss=derivative * bits)
        with mp.workprec(bits + 8):
            value = +ball_estimate(found).value
            return Estimate(value, mp.ldexp(abs(value) * 1.05, -bits - 1), "bound")

    def _levels(self, count: int, bits: int) -> list[Level]:
        count = min(count, self.rank or count)
        if (levels := self._sample.levels(count, bits)) is not None:
            return levels
        if (formula := self._sample.eigenvalues) is not None:
            values = Sharpener()(lambda: list(balls(formula, {INDEX: ball_indices(range(count))})), bits)
            return [(value, 1) for value in values]
        try:
            zeros = self._zeros_to(bits).first(count)
        except NoAnswerError:  # two zeros about as far apart as their balls are wide separate with narrower balls
            zeros = self._zeros_to(3 * bits).first(count)
        with ctx.workprec(bits + 32):
            return [(1 / zero, repeats) for zero, repeats in zeros]

    def _zeros_to(self, bits: int) -> DeterminantZeros:
        if bits not in self._zeros:
            with ctx.workprec(64):
                self._zeros[bits] = DeterminantZeros(
                    lambda t: self._sample.determinant_ball(-t), (1 / self._ceiling).lower(), bits
                )
        return self._zeros[bits]
