"""Green's-function kernels: sums of u(min)·v(max) with exponential-polynomial factors, under a uniform density."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from theorywb.algebra.exact import factor
from theorywb.algebra.field import TooLargeError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import ball_estimate, balls
from theorywb.formulas.symbols import INDEX, X, Y, Z
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import Level
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.exact.greens import formulas
from theorywb.spectra.exact.greens.balls import BallSystem, Function, function_values
from theorywb.spectra.exact.greens.formulas import ExplicitDeterminant, W, mirrored, polynomial_at
from theorywb.spectra.exact.greens.system import GreensSystem, S
from theorywb.spectra.exact.precision import Sharpener


@dataclass(frozen=True)
class GreensForm(ClosedForm):
    family = "Green's functions"

    problem: Problem
    system: GreensSystem
    _by_precision: dict[int, BallSystem] = field(default_factory=dict, repr=False)

    @classmethod
    def recognise(cls, problem: Problem) -> GreensForm:
        return cls(problem, GreensSystem.of(problem))

    @cached_property
    def explicit(self) -> ExplicitDeterminant | None:
        with suppress(TooLargeError):
            return ExplicitDeterminant.of(self.system)
        return None

    @cached_property
    def _exponents(self) -> list[sp.Expr]:
        """One of each pair ±s: a radical, or else a function of Z that the derivation defines."""
        named = [sp.Function(f"s_{j + 1}")(Z) for j in range(self.system.order // 2)]
        return formulas.exponents_in_radicals(self.system) or named

    @cached_property
    def determinant(self) -> sp.Expr:
        if self.explicit:
            return self.explicit.determinant()
        whole, volterra = formulas.matrices(self.system, self._exponents)
        return sp.Determinant(whole) / sp.Determinant(volterra)

    def determinant_at(self, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
        formula = self.determinant
        if not formula.has(sp.Determinant):
            return super().determinant_at(values)
        if formulas.exponents_in_radicals(self.system) is None:
            even = [
                self.characteristic_polynomial.coeff(S, i).xreplace(values).evalf(120)
                for i in range(self.system.order, -1, -2)
            ]
            squares = sp.Poly(even, S).nroots(100, maxsteps=2000)
            values = values | {s: sp.sqrt(square) for s, square in zip(self._exponents, squares, strict=True)}
        with ctx.workprec(1024):
            known = {name: complex_ball(value) for name, value in values.items()}
            return sp.Float(ball_estimate(complex_ball(formula, known).real).value, 30)

    @cached_property
    def characteristic_polynomial(self) -> sp.Expr:
        """P(S) + ZN(S)."""
        return polynomial_at(
            [p + Z * n for p, n in zip(self.system.denominator, self.system.numerator, strict=True)], S
        )

    @cached_property
    def expansion(self) -> sp.Expr:
        """The exponents that grow with Z are the roots of s^p ± cZ, and D starts with L times those on the right."""
        index, kink = next((i, kink) for i, kink in enumerate(self.system.derivative_jumps) if kink != 0)
        p = index + 1
        leading = self.system.length * sp.root(factor((-1) ** (p // 2) * kink), p) / sp.sin(sp.pi / p)
        lower = None
        with suppress(TooLargeError):
            lower = self.explicit.lower_terms() if self.explicit else formulas.lower_terms(self.system)
        return leading * sp.root(Z, p) + (lower or 0)

    @cached_property
    def _frequencies(self) -> sp.Expr | None:
        return self.explicit.frequencies() if len(self.system.modes) == 2 and self.explicit else None

    @cached_property
    def eigenvalues(self) -> sp.Expr | None:
        if self._frequencies is None or self.explicit is None:
            return None
        return factor(-1 / self.explicit.z.xreplace({W: sp.I * W})).xreplace({W: self._frequencies})

    @cached_property
    def boundary_conditions(self) -> sp.Matrix | None:
        with suppress(TooLargeError):
            return None if self.system.extra_modes else formulas.local_conditions(self.system)
        return None

    @cached_property
    def eigenfunctions(self) -> sp.Expr | None:
        """The combination of cos ω(x − a) and sin ω(x − a) that meets a boundary condition at a, normalised."""
        if self._frequencies is None or self.boundary_conditions is None:
            return None
        row = next((row for row in self.boundary_conditions.tolist() if row[2] == row[3] == 0), None)
        if row is None:
            return None
        system, angle = self.system, sp.expand(self._frequencies * self.system.length)
        cosine, sine = (-W * row[1], row[0]) if row[0] != 0 else (sp.S.One, sp.S.Zero)
        wave = cosine * sp.cos(W * X) + sine * sp.sin(W * X)
        # The angle ωL is a multiple of π/2, so sin 2ωL = 0.
        square = (cosine**2 + sine**2) * system.length / 2 + cosine * sine * (1 - sp.cos(2 * angle)) / (2 * W)
        normalised = wave / sp.sqrt(factor(system.density * square))
        found = normalised.xreplace({W: self._frequencies, X: X - system.lower})
        if self._frequencies.xreplace({INDEX: 0}) == 0:
            return sp.Piecewise((1 / sp.sqrt(system.density * system.length), sp.Eq(INDEX, 0)), (found, True))
        return found

    def residuals(self) -> list[sp.Expr]:
        if self.eigenfunctions is None or self.eigenvalues is None:
            return []
        system, function = self.system, self.eigenfunctions
        if isinstance(function, sp.Piecewise):
            cases = [(function.args[0].expr, sp.S.Zero), (function.args[1].expr, INDEX + 1)]
        else:
            cases = [(function, INDEX)]
        length = sp.Dummy("length", positive=True) if system.upper.is_Symbol and system.lower != 0 else system.length
        moved = {X: X + system.lower, Y: Y + system.lower, system.upper: system.lower + length}
        moved = {old: new for old, new in moved.items() if old.is_Symbol}
        branch, density, eigenvalue = (e.xreplace(moved) for e in (system.branch, system.density, self.eigenvalues))
        residuals = []
        for general, index in cases:
            phi = general.xreplace(moved | {INDEX: index})
            pieces = [(branch, sp.S.Zero, X), (mirrored(branch), X, length)]
            image = sum(formulas.integrated(kernel * phi.xreplace({X: Y}), start, end) for kernel, start, end in pieces)
            residuals.append(density * image - eigenvalue.xreplace({INDEX: index}) * phi.rewrite(sp.exp))
        return residuals

    @property
    def _balls(self) -> BallSystem:
        if ctx.prec not in self._by_precision:
            self._by_precision[ctx.prec] = BallSystem(self.system)
        return self._by_precision[ctx.prec]

    def determinant_ball(self, z: acb) -> acb:
        return self._balls.determinant(z)

    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        sharpen = Sharpener()
        columns: list[tuple[np.ndarray, np.ndarray]] = []
        with ctx.workprec(256):
            origin = balls(self.system.lower)
            points = [(arb(point) - origin).mid() for point in x]

        def add_eigenspace(level: Level) -> list[acb]:
            """Adds its columns if the precision suffices, which the widths of the returned balls tell."""
            functions: list[Function] = self._balls.eigenspace(*level)
            length, size = self._balls.length, (self._balls.density * self._balls.length).sqrt()
            spreads = [
                sum(c * length**p * (rate * length * end).exp() for c, p, rate in function) * size
                for function in functions
                for end in (0, 1)
            ]
            widths = [acb(arb(1, spread.rad())) for spread in spreads]
            if all(width.rel_accuracy_bits() >= 64 for width in widths):
                columns.extend(function_values(function, length, points) for function in functions)
            return widths

        for level in levels:
            sharpen(partial(add_eigenspace, level), 64, loss=256)
        values, errors = np.transpose(columns, (1, 2, 0))
        return Estimate(values, errors, "estimate")
