"""Periodic stationary kernels over whole periods: the modes are waves, and the eigenvalues Fourier coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import factor
from theorywb.base.errors import NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.exponents import held, power
from theorywb.formulas.symbols import INDEX, X, Y, Z
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import Level
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.exact import geometric
from theorywb.spectra.exact.branches import below_diagonal
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.periodic.profile import COSINE, PeriodicProfile
from theorywb.spectra.exact.periodic.rules import Cusp, Exponential, FourierSeries, Pole
from theorywb.spectra.exact.periodic.sums import Harmonics, multiplicity
from theorywb.spectra.exact.precision import Sharpener


@dataclass(frozen=True)
class PeriodicForm(ClosedForm):
    family = "periodic kernels"
    has_logdet_ball = False

    problem: Problem
    series: FourierSeries
    length: sp.Expr
    mass: sp.Expr

    @classmethod
    def recognise(cls, problem: Problem) -> PeriodicForm:
        kernel, density = problem.kernel.expr, problem.density
        if kernel is None or not any(wave.has(X, Y) for wave in kernel.atoms(sp.sin, sp.cos)):
            raise NoClosedFormError("the kernel has no sine or cosine")
        if density.lower.is_infinite or density.upper.is_infinite:
            raise NoClosedFormError("the inputs are not on a bounded interval")
        height = below_diagonal(density.shape.expr, density.lower, density.upper)
        if height.has(X):
            raise NoClosedFormError("the density is not uniform")
        length = factor(density.upper - density.lower)
        mass = sp.S.One if density.normalize else factor(height * length)
        return cls(problem, FourierSeries.of(PeriodicProfile.of(kernel, length)), length, mass)

    @cached_property
    def tail(self) -> sp.Expr:
        """The eigenvalue of cos kθ and sin kθ, but for the added trigonometric polynomial."""
        terms = []
        for piece in self.series.pieces:
            constant, varying = (self.mass * piece.weight * piece.coefficient).as_independent(INDEX, as_Add=False)
            terms.append((factor(constant) if constant.free_symbols else constant) * varying)
        return sp.Add(*terms)

    @cached_property
    def tail_start(self) -> int:
        """The k from which `tail` is the whole eigenvalue."""
        periods = self.series.periods
        return 1 + max((j // periods for j in self.series.added_waves if j % periods == 0), default=0)

    @cached_property
    def head(self) -> dict[int, sp.Expr]:
        """The other eigenvalues, by the number of cycles on the interval, without those that are plainly 0."""
        head = {k * self.series.periods: self.tail.xreplace({INDEX: sp.Integer(k)}) for k in range(self.tail_start)}
        for j, part in self.series.added_waves.items():
            head[j] = head.get(j, sp.S.Zero) + self.mass * part / multiplicity(j)
        return {j: value for j, value in sorted(head.items()) if sp.expand_mul(value) != 0}

    @cached_property
    def _harmonics(self) -> Harmonics:
        pieces = (piece.weight * piece.shape.xreplace({COSINE: sp.S.One}) for piece in self.series.pieces)
        trace = self.mass * sp.Add(*self.series.added_waves.values(), *pieces)
        envelopes = (sp.Abs(piece.weight, evaluate=False) * piece.envelope for piece in self.series.pieces)
        envelope = self.mass * sp.Add(*envelopes)
        return Harmonics(self.head, self.tail, envelope, self.tail_start, self.series.periods, trace)

    @cached_property
    def eigenvalues(self) -> sp.Expr | None:
        """Only if they are known to descend with the harmonic: for Bessel and geometric terms with positive weights."""
        pieces, added = self.series.pieces, self.series.added_waves
        constant = added.get(0, sp.S.Zero)
        if added.keys() - {0} or not constant.is_nonnegative or any(isinstance(p, Cusp) or p.order for p in pieces):
            return None
        # A lone piece has a positive weight and parameter, or the kernel would be no covariance.
        if len(pieces) > 1 and not all(p.weight.is_positive and p.parameter.is_positive for p in pieces):
            return None
        return self.tail.xreplace({INDEX: sp.ceiling(INDEX / 2)}) + self.mass * constant * sp.KroneckerDelta(INDEX, 0)

    @property
    def eigenfunctions(self) -> sp.Expr | None:
        if self.eigenvalues is None:
            return None
        angle = 2 * sp.pi * self.series.periods * sp.ceiling(INDEX / 2) * X / self.length
        return sp.sqrt((2 - sp.KroneckerDelta(INDEX, 0)) / self.mass) * sp.cos(angle - sp.pi * sp.Mod(INDEX, 2) / 2)

    @property
    def determinant(self) -> sp.Expr:
        head = sp.Mul(*((1 + Z * value) ** multiplicity(j) for j, value in self.head.items()))
        return head * sp.Product((1 + Z * self.tail) ** 2, (INDEX, self.tail_start, sp.oo))

    @property
    def logdet(self) -> sp.Expr:
        head = sp.Add(*(multiplicity(j) * sp.log(1 + Z * value) for j, value in self.head.items()))
        return head + 2 * sp.Sum(sp.log(1 + Z * self.tail), (INDEX, self.tail_start, sp.oo))

    def determinant_at(self, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
        return None

    @cached_property
    def expansion(self) -> sp.Expr:
        """The piece that falls most slowly decides, and the sum over k is to leading order an integral."""
        pieces = self.series.pieces
        if cusps := [piece for piece in pieces if isinstance(piece, Cusp)]:
            for cusp in cusps:
                if all((other.parameter - cusp.parameter).is_positive for other in cusps if other is not cusp):
                    p, scale = held(1 + cusp.parameter), self.mass * cusp.weight * cusp.amplitude
                    return 2 * sp.pi / sp.sin(sp.pi / p) * power(scale, 1 / p) * Z ** (1 / p)
            raise NoClosedFormError("Which power of the sine is the roughest depends on the parameters.")
        if all(isinstance(piece, Exponential) for piece in pieces):  # log(1/λ) ~ k log k
            return sp.log(Z) ** 2 / sp.log(sp.log(Z))
        if len(pieces) == 1 and not pieces[0].order:
            head = sum(multiplicity(j) * (sp.log(Z) + sp.log(value)) for j, value in self.head.items())
            top = self.tail.xreplace({INDEX: sp.Integer(self.tail_start)})
            return head + 2 * geometric.expansion(top, pieces[0].parameter)
        # A negative pole cannot be the slowest alone, or some coefficients would be negative.
        ratio = sp.Max(*{piece.parameter for piece in pieces if isinstance(piece, Pole)})
        return sp.log(Z) ** 2 / sp.log(1 / ratio)

    def levels(self, count: int, bits: int) -> list[Level]:
        return [(value, multiplicity(j)) for value, j in self._leading(count, bits)]

    def _leading(self, count: int, bits: int) -> list[tuple[arb, int]]:
        found: list[tuple[arb, int]] = []

        def values() -> list[arb]:
            found[:] = self._harmonics.leading(count)
            return [value for value, _ in found]

        Sharpener()(values, bits)
        return found

    def stages(self, request: Request) -> Iterator[Stage]:
        return self._harmonics.stages(request)

    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        """The sine before the cosine. The phase is reduced in balls, so a far interval costs no digits."""
        leading = self._leading(sum(repeats for _, repeats in levels), 64)
        with ctx.workprec(256):
            turns = as_balls(x) / balls(self.length)
            angle = 2 * np.pi * np.array([float(turn - turn.mid().floor()) for turn in turns])
            height = float(balls(1 / sp.sqrt(self.mass)))
        columns = [(j, wave) for _, j in leading for wave in (np.sin, np.cos)[-multiplicity(j) :]]
        values = np.column_stack([height * np.sqrt(multiplicity(j)) * wave(j * angle) for j, wave in columns])
        errors = [height * (4 + 30 * j) * np.finfo(float).eps for j, _ in columns]
        return Estimate(values, np.broadcast_to(errors, values.shape), "estimate")
