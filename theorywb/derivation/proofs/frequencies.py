"""The real frequency equations of a Green's-function kernel, with their eigenfunctions.

An eigenvalue λ = N(iω)/P(iω) has the solutions cos ωt and sin ωt, and others that grow or decay. The equation is the
determinant of the boundary conditions on them. If the kernel is symmetric about the midpoint, t is measured from
there, and the even and the odd solutions are two families.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import sympy as sp
from flint import acb, ctx

from theorywb.algebra import exact as algebra
from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import OMEGA, Family
from theorywb.formulas.symbols import Values, X, Y, Z
from theorywb.spectra.exact import exponentials
from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.exact.exponentials import Mode
from theorywb.spectra.exact.greens.formulas import mirrored, polynomial_at
from theorywb.spectra.exact.greens.system import GreensSystem
from theorywb.writing.notation import auxiliary

KAPPA, ALPHA, BETA = auxiliary("κ"), auxiliary("α"), auxiliary("β")
MOST_MODES = 6
# For each frequency, symbols in place of its cosine and sine, or their hyperbolic forms, over the interval.
WAVES = {frequency: sp.symbols("C S", real=True, cls=sp.Dummy) for frequency in (OMEGA, KAPPA, ALPHA, BETA)}
_TANH = sp.Dummy("T", positive=True)
_MOST_TERMS = 1500  # of a formula that is multiplied out to be tidied


@dataclass(frozen=True)
class Solutions:
    """One family: Σ weights·basis, with X for t, has the squared `norm` and meets the conditions at the roots.

    `parity` is 1 for even solutions, −1 for odd ones, and 0 for all. The formulas hold the symbols of WAVES.
    """

    parity: int
    basis: Sequence[sp.Expr]
    equation: sp.Expr
    weights: Sequence[sp.Expr]
    norm: sp.Expr


@dataclass(frozen=True)
class Frequencies:
    """`conditions` are the local boundary conditions, if there are such. `hyperbolic` takes ω for the real exponent."""

    system: GreensSystem
    conditions: sp.Matrix | None
    values: Values
    by_parity: bool
    hyperbolic: bool = False

    @staticmethod
    def is_symmetric(system: GreensSystem) -> bool:
        ends = system.lower + system.upper
        return algebra.is_zero(mirrored(system.branch).xreplace({X: ends - X, Y: ends - Y}) - system.branch)

    @property
    def reach(self) -> sp.Expr:
        """The greatest t."""
        return self.system.length / (1 + self.by_parity)

    @property
    def origin(self) -> sp.Expr:
        return self.system.upper - self.reach if self.by_parity else self.system.lower

    def _symbols(self, square: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        return polynomial_at(self.system.numerator[::2], square), polynomial_at(self.system.denominator[::2], square)

    @cached_property
    def eigenvalue(self) -> sp.Expr:
        top, bottom = self._symbols(OMEGA**2 if self.hyperbolic else -(OMEGA**2))
        return factor(top / bottom)

    @cached_property
    def exponents(self) -> dict[sp.Expr, sp.Expr] | None:
        """Those of the other solutions: none, ±κ, or ±α ± iβ. None if they may be of different kinds."""
        square = sp.Dummy()
        top, bottom = self._symbols(square)
        rest = factor((self.eigenvalue * bottom - top) / (square - OMEGA**2 * (1 if self.hyperbolic else -1)))
        match [factor(c) for c in algebra.coefficients(rest, square) or ()]:
            case [_]:
                return {}
            case [b, a] if (kappa := factor(-b / a)).is_positive:
                return {KAPPA: sp.sqrt(kappa)}
            case [c, b, a] if factor((4 * a * c - b**2) / a**2).is_positive:
                size, real = sp.sqrt(factor(c / a)), factor(-b / (2 * a))
                return {ALPHA: sp.sqrt(factor((size + real) / 2)), BETA: sp.sqrt(factor((size - real) / 2))}
        return None

    @cached_property
    def _simple(self) -> dict[sp.Expr, sp.Expr]:
        """The exponents that are multiples of ω, and need no name."""
        return {name: value for name, value in (self.exponents or {}).items() if not (value / OMEGA).has(OMEGA)}

    @property
    def names(self) -> dict[sp.Expr, sp.Expr]:
        return {name: value for name, value in (self.exponents or {}).items() if name not in self._simple}

    def _is_circular(self, frequency: sp.Expr) -> bool:
        return frequency == BETA or (frequency == OMEGA and not self.hyperbolic)

    def _pair(self, frequency: sp.Expr, at: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        angle = frequency * at
        return (sp.cos(angle), sp.sin(angle)) if self._is_circular(frequency) else (sp.cosh(angle), sp.sinh(angle))

    def written(self, formula: sp.Expr) -> sp.Expr:
        """With the functions in place of the symbols of WAVES, and x − origin in place of X."""
        waves = {s: f for name, pair in WAVES.items() for s, f in zip(pair, self._pair(name, self.reach), strict=True)}
        waves |= {_TANH: sp.tanh(KAPPA * self.reach), X: X - self.origin}
        return formula.xreplace(waves).xreplace(self._simple)

    def function(self, solutions: Solutions) -> sp.Expr:
        """Before it is normalised."""
        return self.written(sp.Add(*map(sp.Mul, solutions.weights, solutions.basis)))

    def family(self, solutions: Solutions) -> Family:
        normalised = self.function(solutions) / sp.sqrt(self.written(solutions.norm))
        return Family(self.written(solutions.equation), self.eigenvalue, normalised).substituted(self.names)

    def basis(self, parity: int) -> list[sp.Expr]:
        pairs = [self._pair(name, X) for name in (OMEGA, KAPPA) if name in (OMEGA, *(self.exponents or ()))]
        found = [function for pair in pairs for function in pair]
        if ALPHA in (self.exponents or ()):
            found += [a * b for a in self._pair(ALPHA, X) for b in self._pair(BETA, X)]
        for power, rate in self.system.extra_modes:
            wave = (sp.sinh if rate.could_extract_minus_sign() else sp.cosh) if parity else sp.exp
            found.append(X**power * wave(rate * X))
        return [function for function in found if not parity or function.xreplace({X: -X}) == parity * function]

    def _in_waves(self, formula: sp.Expr) -> sp.Expr:
        """A formula with exponentials of multiples of the frequencies times `reach`, in the symbols of WAVES."""

        def exponential(exponent: sp.Expr) -> sp.Expr:
            found = sp.exp(exponent.xreplace(dict.fromkeys(WAVES, 0)))
            for name, (even, odd) in WAVES.items():
                unit = sp.I if self._is_circular(name) else 1
                times = factor(exponent.diff(name) / (unit * self.reach))
                found *= (even + sp.sign(times) * unit * odd) ** abs(times)
            return found

        return factor(formula.replace(sp.exp, exponential).xreplace(self._simple))

    def _column(self, function: sp.Expr) -> sp.Matrix:
        """The residuals of the conditions for one solution."""
        terms = exponentials.separate(function.xreplace({X: X - (self.system.length - self.reach)}))
        parts = (c * self._residuals(mode) for (mode, _), c in terms.items())
        return sum(parts, sp.zeros(len(self.system.modes), 1)).applyfunc(self._in_waves)

    def _residuals(self, mode: Mode) -> sp.Matrix:
        system, z, rate = self.system, -1 / self.eigenvalue, mode[1]
        if mode in system.extra_modes:
            identity, under_kernel, _ = system.extra_images
            return (identity + z * under_kernel)[:, system.extra_modes.index(mode)]
        if self.conditions is None:
            start, end, _ = system.exponential_images([rate])
            return z * (start + end * sp.exp(rate * system.length))
        square = rate**2
        if rate.has(ALPHA) and ALPHA in self.names:  # so that α and β, which are long, enter only linearly
            a, b = self.names[ALPHA] ** 2, self.names[BETA] ** 2
            square = factor(a - b) + rate.diff(ALPHA) * rate.diff(BETA) * sp.sqrt(factor(sp.expand(4 * a * b)))
        powers = [square ** (i // 2) * rate ** (i % 2) for i in range(system.order)]
        slopes = [power * sp.exp(rate * end) for end in (0, system.length) for power in powers]
        return self.conditions.xreplace({Z: z}) * sp.Matrix(slopes)

    def _independent(self, matrix: sp.Matrix) -> sp.Matrix:
        """As many rows as columns, which are independent at an unremarkable frequency."""
        valued = self.written(matrix).xreplace(self.names).xreplace({OMEGA: sp.E / self.system.length})
        with ctx.workprec(256):
            known: dict[sp.Expr, acb] = {}
            rows = np.array(
                [[complex(complex_ball(e, known)) for e in row] for row in valued.xreplace(self.values).tolist()]
            )
        rows /= abs(rows).max(axis=0)
        rows /= np.maximum(abs(rows).max(axis=1, keepdims=True), 1e-30)
        kept: list[int] = []
        for i in range(matrix.rows):
            kept += [i] * int(np.linalg.matrix_rank(rows[[*kept, i]], tol=1e-11) > len(kept))
        return matrix.extract(kept, range(matrix.cols))

    def solutions(self, parity: int) -> Iterator[Solutions]:
        """The weights are the cofactors of one row, which may all vanish at a root. So each row is offered in turn."""
        basis = self.basis(parity)
        matrix = self._independent(sp.Matrix.hstack(*map(self._column, basis)))
        if not matrix.is_square or matrix.has(sp.I):
            return
        equation = self._without_trivial_factors(self._tidy(matrix.det(method="laplace")))
        products = [[self._integral(a * b) for b in basis[: i + 1]] for i, a in enumerate(basis)]
        for row in reversed(range(len(basis))):
            weights = self._scaled([matrix.cofactor(row, j, method="laplace") for j in range(len(basis))])
            terms = (
                weights[i] * weights[j] * p * (1 + (i > j)) for i, own in enumerate(products) for j, p in enumerate(own)
            )
            norm = self.system.density * sp.Add(*terms)
            if norm != 0:
                norm = norm if ALPHA in self.names else self._at_roots(norm, equation)
                yield Solutions(parity, basis, equation, weights, norm)

    def _integral(self, function: sp.Expr) -> sp.Expr:
        terms = exponentials.separate(function).items()
        half = sp.Add(*(c * exponentials.integral(mode, self.reach) for (mode, _), c in terms))
        return self._tidy((1 + self.by_parity) * self._in_waves(half))

    def _tidy(self, formula: sp.Expr, squares: Values | None = None) -> sp.Expr:
        """Factored, without squares of sines or of κ. With complex exponents it stays as it is."""
        if ALPHA in self.names or algebra.count_terms(formula) > _MOST_TERMS**2:
            return formula
        rules = {odd: (1 - even**2) * (1 if self._is_circular(f) else -1) for f, (even, odd) in WAVES.items()}
        rules |= {name: value**2 for name, value in self.names.items()} | {**(squares or {})}
        parts = factor(formula).as_numer_denom()
        if max(map(algebra.count_terms, parts)) > _MOST_TERMS:
            return formula
        for _ in range(1 + bool(squares)):
            parts = [
                sp.expand(part).replace(lambda e: e.is_Pow and e.base in rules, partial(_lowered, rules))
                for part in parts
            ]
        return factor(parts[0] / parts[1])

    def _with_tanh(self, formula: sp.Expr) -> sp.Expr:
        cosh, sinh = WAVES[KAPPA]
        found = formula if ALPHA in self.names else factor(formula.xreplace({sinh: _TANH * cosh}))
        return formula if any(part.is_Add and part.has(cosh) for part in sp.preorder_traversal(found)) else found

    def _without_trivial_factors(self, determinant: sp.Expr) -> sp.Expr:
        factors = (part.as_base_exp() for part in sp.Mul.make_args(self._with_tanh(determinant)))
        return sp.Mul(*(base for base, power in factors if power.is_positive and base.has(*WAVES[OMEGA])))

    def _scaled(self, weights: list[sp.Expr]) -> list[sp.Expr]:
        """With 1 for the first; or if they are rational in ω alone, as polynomials."""
        if ALPHA in self.names or not (first := next((w for w in weights if factor(w) != 0), None)):
            return weights
        ratios = [factor(weight / first) for weight in weights]
        if len(ratios) == 2 and not ratios[1].has(*(s for pair in WAVES.values() for s in pair)) and ratios[0] != 0:
            top, bottom = ratios[1].as_numer_denom()
            return [bottom, top]
        return [self._with_tanh(min(ratio, self._tidy(ratio), key=sp.count_ops)) for ratio in ratios]

    def _at_roots(self, norm: sp.Expr, equation: sp.Expr) -> sp.Expr:
        """The shortest of the formula and of what the equation a cos + b sin + c = 0 makes of it."""
        (cos, sin), (cosh, sinh) = WAVES[OMEGA], WAVES[KAPPA]
        forms, found = [self._tidy(norm.xreplace({_TANH: sinh / cosh}))], linear_form(equation)
        if found and not self.hyperbolic and not equation.has(_TANH):
            a, b, c = found
            if a == 0 or b == 0:
                known, other, value = (sin, cos, -c / b) if a == 0 else (cos, sin, -c / a)
                forms.insert(0, self._tidy(forms[0].xreplace({known: value}), {other: 1 - value**2}))
            elif c == 0:
                forms.insert(0, self._tidy(forms[0].xreplace({sin: -a * cos / b}), {cos: b**2 / (a**2 + b**2)}))
        mean = self.system.density * self.system.length / 2
        apart = [mean + factor(form - mean) for form in forms if sp.count_ops(form) < 50]
        return min([*apart, *forms, norm], key=lambda form: sp.count_ops(form) + 4 * form.has(cos, sin))


def _lowered(squares: Values, power: sp.Expr) -> sp.Expr:
    return power.base ** (power.exp % 2) * squares[power.base] ** (power.exp // 2)


def linear_form(equation: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """The a, b and c of a cos + b sin + c."""
    cos, sin = WAVES[OMEGA]
    if equation.has(*WAVES[ALPHA]) or algebra.count_terms(equation) > _MOST_TERMS:
        return None
    a, b = (factor(equation.diff(wave)) for wave in (cos, sin))
    return None if sp.Tuple(a, b).has(cos, sin) else (a, b, factor(equation.xreplace({cos: 0, sin: 0})))
