"""The real frequency equations of a Green's-function kernel, with their eigenfunctions.

Differentiating the integral equation of such a kernel gives λP(d/dx)φ = N(d/dx)φ, where P and N are the even
polynomials of its `GreensSystem`. So e^(sx) is a solution if λ = N(s)/P(s). We write an eigenvalue in terms of a
*frequency* ω, as λ = N(iω)/P(iω). The solutions are then the combinations of these *basis* functions:

    at any order    cos ωt and sin ωt
    at order 4      also cosh κt and sinh κt, for the other exponents ±κ
    at order 6      also the products of cosh αt or sinh αt with cos βt or sin βt, for the other exponents ±α ± iβ

Terms of finite rank in the kernel add their *extra monomials* to the basis. The boundary conditions are a linear system
for the weights of the combination. Its determinant is the frequency equation, and the cofactors of a row are the
weights.

The variable t is measured from the lower end of the interval, and runs up to the *reach* T, which is the length L. If
the kernel is symmetric about the midpoint, t may be measured from there instead, with T = L/2. The even and the odd
solutions are then two separate families, each with half as many weights.

During the algebra, the symbol X stands for t, and the values cos ωT, sin ωT, cosh κT and so on are the plain symbols of
`wave_symbols`, so that the formulas can be factored. `FrequencyProblem.written` puts the functions and x back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import acb, ctx

from theorywb.algebra import exact as algebra
from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import OMEGA, Family
from theorywb.derivation.proofs.wave_symbols import (
    ALPHA,
    BETA,
    KAPPA,
    MOST_TERMS,
    TANH,
    WAVES,
    has_wave_symbols,
    wave_coefficients,
    with_squares_replaced,
)
from theorywb.formulas.complex_balls import complex_ball
from theorywb.formulas.symbols import Values, X, Y, Z
from theorywb.spectra.exact import exponentials
from theorywb.spectra.exact.exponentials import ExpMonomial
from theorywb.spectra.exact.greens.formulas import mirrored, polynomial_at
from theorywb.spectra.exact.greens.system import GreensSystem

# The largest basis for which frequency equations are sought. It is that of the sixth order, the last in the list above.
MOST_MONOMIALS = 6

# The numerical choice of independent conditions. The entries are evaluated with so many bits, since their terms may
# cancel. A row below the next size is not scaled up, since it is 0 but for rounding. A singular value below the last
# number counts as 0; that is tuned, and lies well above the rounding of doubles. A wrong choice fails the FamilyCheck.
_RANK_BITS = 256
_ZERO_ROW = 1e-30
_RANK_TOLERANCE = 1e-11

# The choice among equal forms of a squared norm, which is a matter of taste. A form with fewer operations than the
# first number is also tried as fL/2 plus a correction. A form that has cos ωT or sin ωT counts as so much longer.
_LONGEST_NORM_TO_SPLIT = 50
_COST_OF_WAVES = 4


def is_symmetric_about_midpoint(system: GreensSystem) -> bool:
    """Say whether the kernel is unchanged when both inputs are reflected in the midpoint of the interval."""
    sum_of_ends = system.lower + system.upper
    # The reflection takes the side y < x of the diagonal to the other side, where the mirrored formula holds.
    reflected = mirrored(system.branch).xreplace({X: sum_of_ends - X, Y: sum_of_ends - Y})
    return algebra.is_zero(reflected - system.branch)


@dataclass(frozen=True)
class FamilySolution:
    """A FamilySolution is a family of eigenpairs as the algebra leaves it: in the wave symbols, and with X for t.

    Attributes
    ----------
    problem
        The problem that it solves, which knows what the symbols stand for.
    parity
        It is 1 for the even eigenfunctions, −1 for the odd ones, and 0 if they are not taken apart.
    basis
        The functions of which an eigenfunction is a combination.
    equation
        The formula that is 0 at the frequencies.
    weights
        At a frequency, Σ weights·basis meets the boundary conditions.
    squared_norm
        The integral of the square of that combination under the density. It may hold only at the frequencies.
    """

    problem: FrequencyProblem
    parity: int
    basis: Sequence[sp.Expr]
    equation: sp.Expr
    weights: Sequence[sp.Expr]
    squared_norm: sp.Expr

    def family(self) -> Family:
        """Return the family as ordinary formulas in ω and x, with the eigenfunction normalised."""
        written = self.problem.written
        combination = sp.Add(*map(sp.Mul, self.weights, self.basis))
        eigenfunction = written(combination) / sp.sqrt(written(self.squared_norm))
        family = Family(written(self.equation), self.problem.eigenvalue, eigenfunction)
        return family.substituted(self.problem.named_exponents)


@dataclass(frozen=True)
class FrequencyProblem:
    """A FrequencyProblem is the boundary-value problem of a Green's-function kernel, in terms of a frequency ω.

    Attributes
    ----------
    system
        The kernel's differential equation.
    conditions
        The boundary conditions, as rows that act on φ, φ′, … at the lower end and then at the upper end. None means
        that there are no such local conditions, and that the integral equation itself is imposed.
    values
        The sample values of the parameters, at which independent conditions are chosen.
    by_parity
        Whether t is measured from the midpoint, so that even and odd solutions can be taken apart.
    hyperbolic
        Whether cosh ωt and sinh ωt take the place of cos ωt and sin ωt. That gives eigenvalues λ = N(ω)/P(ω), which
        no real frequency reaches.
    """

    system: GreensSystem
    conditions: sp.Matrix | None
    values: Values
    by_parity: bool
    hyperbolic: bool = False

    # The solutions of the differential equation.

    @property
    def reach(self) -> sp.Expr:
        """The greatest value T of t."""
        return self.system.length / 2 if self.by_parity else self.system.length

    @property
    def origin(self) -> sp.Expr:
        """The input x at which t is 0."""
        return self.system.upper - self.reach if self.by_parity else self.system.lower

    @property
    def _squared_exponent(self) -> sp.Expr:
        """The s² of the solutions e^(sx) that belong to ω itself."""
        return OMEGA**2 if self.hyperbolic else -(OMEGA**2)

    def _polynomials_at(self, square: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Return N(s) and P(s) at s² = `square`. Both are even, so every other coefficient is skipped."""
        return polynomial_at(self.system.numerator[::2], square), polynomial_at(self.system.denominator[::2], square)

    @cached_property
    def eigenvalue(self) -> sp.Expr:
        """λ as a formula in ω."""
        numerator, denominator = self._polynomials_at(self._squared_exponent)
        return factor(numerator / denominator)

    @cached_property
    def other_exponents(self) -> dict[sp.Expr, sp.Expr] | None:
        """The values of κ, or of α and β, as formulas in ω. At the second order there are none.

        Their squares are the other roots of λP − N, as a polynomial in s². None means that those roots are not known to
        be one positive number, or one complex pair, for every ω. No single real basis can be written then.
        """
        square = sp.Dummy()
        numerator, denominator = self._polynomials_at(square)
        quotient = factor((self.eigenvalue * denominator - numerator) / (square - self._squared_exponent))
        coefficients = [factor(coefficient) for coefficient in algebra.coefficients(quotient, square) or ()]
        if len(coefficients) == 1:
            return {}
        if len(coefficients) == 2:
            return _real_exponent(*coefficients)
        if len(coefficients) == 3:
            return _complex_exponents(*coefficients)
        return None

    @cached_property
    def _multiples_of_omega(self) -> dict[sp.Expr, sp.Expr]:
        """The other exponents that are constant multiples of ω. They are written out, and need no name."""
        exponents = self.other_exponents or {}
        return {name: value for name, value in exponents.items() if not (value / OMEGA).has(OMEGA)}

    @property
    def named_exponents(self) -> dict[sp.Expr, sp.Expr]:
        """The other exponents that keep their names in the statement, with their values."""
        exponents = self.other_exponents or {}
        return {name: value for name, value in exponents.items() if name not in self._multiples_of_omega}

    @property
    def _has_long_exponents(self) -> bool:
        """Whether α and β are nested radicals. Formulas in them are left unsimplified, since they are very long."""
        return ALPHA in self.named_exponents

    def _is_circular(self, rate: sp.Expr) -> bool:
        """Say whether one of ω, κ, α and β stands in cos and sin, and not in cosh and sinh."""
        return rate == BETA or (rate == OMEGA and not self.hyperbolic)

    def _even_and_odd_wave(self, rate: sp.Expr, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Return the cosine and the sine of rate·t, circular or hyperbolic as that rate requires."""
        angle = rate * t
        if self._is_circular(rate):
            return sp.cos(angle), sp.sin(angle)
        return sp.cosh(angle), sp.sinh(angle)

    def basis(self, parity: int) -> list[sp.Expr]:
        """Return the even (1), the odd (−1) or all (0) basis functions, with X for t."""
        exponents = self.other_exponents or {}
        functions = list(self._even_and_odd_wave(OMEGA, X))
        if KAPPA in exponents:
            functions += self._even_and_odd_wave(KAPPA, X)
        if ALPHA in exponents:
            for envelope in self._even_and_odd_wave(ALPHA, X):
                functions += [envelope * wave for wave in self._even_and_odd_wave(BETA, X)]
        functions += [_extra_function(monomial, parity) for monomial in self.system.extra_monomials]
        if not parity:
            return functions
        return [function for function in functions if function.xreplace({X: -X}) == parity * function]

    # To the wave symbols and back.

    def written(self, formula: sp.Expr) -> sp.Expr:
        """Return a formula as it is shown: with functions in place of the wave symbols, and x − origin for t."""
        meanings = {TANH: sp.tanh(KAPPA * self.reach), X: X - self.origin}
        for rate, symbols in WAVES.items():
            meanings.update(zip(symbols, self._even_and_odd_wave(rate, self.reach), strict=True))
        return formula.xreplace(meanings).xreplace(self._multiples_of_omega)

    def _in_wave_symbols(self, formula: sp.Expr) -> sp.Expr:
        """Rewrite in the wave symbols a formula whose exponents hold whole multiples of iωT, κT, αT and iβT."""

        def exponential(exponent: sp.Expr) -> sp.Expr:
            """Apply e^(±imθ) = (cos θ ± i sin θ)^m, or its hyperbolic form, to each rate in the exponent."""
            product = sp.exp(exponent.xreplace(dict.fromkeys(WAVES, 0)))
            for rate, (cosine, sine) in WAVES.items():
                unit = sp.I if self._is_circular(rate) else 1
                multiple = factor(exponent.diff(rate) / (unit * self.reach))
                product *= (cosine + sp.sign(multiple) * unit * sine) ** abs(multiple)
            return product

        return factor(formula.replace(sp.exp, exponential).xreplace(self._multiples_of_omega))

    # The linear system of the boundary conditions.

    def solutions(self, parity: int) -> Iterator[FamilySolution]:
        """Yield candidates for the family of one parity, all with the same frequency equation.

        Where the determinant is 0, the cofactors of any row solve the system. But those of one row may all vanish at a
        root, so each row is offered in turn, for the caller to check. Nothing is yielded unless the conditions form a
        square and real matrix.
        """
        basis = self.basis(parity)
        columns = [self._column(function) for function in basis]
        matrix = self._independent_rows(sp.Matrix.hstack(*columns))
        if not matrix.is_square or matrix.has(sp.I):
            return
        equation = self._oscillating_factors(self._simplified(matrix.det(method="laplace")))
        integrals = self._integrals_of_products(basis)

        for row in reversed(range(len(basis))):
            cofactors = [matrix.cofactor(row, j, method="laplace") for j in range(len(basis))]
            weights = self._rescaled(cofactors)
            squared_norm = self.system.density * _quadratic_form(integrals, weights)
            if squared_norm == 0:
                continue
            if not self._has_long_exponents:
                squared_norm = self._shortest_at_roots(squared_norm, equation)
            yield FamilySolution(self, parity, basis, equation, weights, squared_norm)

    def _column(self, function: sp.Expr) -> sp.Matrix:
        """Return what each condition gives for one basis function, by splitting that into exponentials."""
        # The system measures its variable from the lower end, which lies L − T before the origin of t.
        from_lower_end = function.xreplace({X: X - (self.system.length - self.reach)})
        column = sp.zeros(len(self.system.monomials), 1)
        for (monomial, _), coefficient in exponentials.separate(from_lower_end).items():
            column += coefficient * self._column_of_monomial(monomial)
        return column.applyfunc(self._in_wave_symbols)

    def _column_of_monomial(self, monomial: ExpMonomial) -> sp.Matrix:
        """Return what each condition gives for an exponential solution, or for an extra monomial.

        Without local conditions, we require (I + zK)φ = 0 at z = −1/λ. The operator maps each basis function into the
        span of the system's monomials, so the coordinates of that image are the conditions.
        """
        system = self.system
        z = -1 / self.eigenvalue
        _, exponent = monomial
        if monomial in system.extra_monomials:
            identity, under_kernel, _ = system.extra_images
            return (identity + z * under_kernel)[:, system.extra_monomials.index(monomial)]
        if self.conditions is None:
            at_lower_end, at_upper_end, _ = system.exponential_images([exponent])
            return z * (at_lower_end + at_upper_end * sp.exp(exponent * system.length))
        return self.conditions.xreplace({Z: z}) * self._derivatives_at_ends(exponent)

    def _derivatives_at_ends(self, exponent: sp.Expr) -> sp.Matrix:
        """Return the column of e^(sx) and its derivatives at x = 0, and then at x = L, where s is the `exponent`."""
        square = exponent**2
        if exponent.has(ALPHA) and self._has_long_exponents:
            # (±α ± iβ)² = α² − β² ± 2iαβ is short in ω. With that in place, α and β enter only linearly.
            alpha_squared = self.named_exponents[ALPHA] ** 2
            beta_squared = self.named_exponents[BETA] ** 2
            signed_i = exponent.diff(ALPHA) * exponent.diff(BETA)
            twice_product = sp.sqrt(factor(sp.expand(4 * alpha_squared * beta_squared)))
            square = factor(alpha_squared - beta_squared) + signed_i * twice_product
        powers = [square ** (i // 2) * exponent ** (i % 2) for i in range(self.system.order)]
        derivatives = []
        for end in (0, self.system.length):
            derivatives += [power * sp.exp(exponent * end) for power in powers]
        return sp.Matrix(derivatives)

    def _independent_rows(self, matrix: sp.Matrix) -> sp.Matrix:
        """Return the rows of the conditions that do not depend on earlier ones.

        On functions of one parity, the conditions at the two ends repeat each other. The rank is found numerically, at
        the sample values and at ω = e/L. There is nothing special about that frequency, so it should not be a root.
        """
        at_frequency = self.written(matrix).xreplace(self.named_exponents).xreplace({OMEGA: sp.E / self.system.length})
        entries = at_frequency.xreplace(self.values).tolist()
        with ctx.workprec(_RANK_BITS):
            evaluated: dict[sp.Expr, acb] = {}  # the entries share many subexpressions
            rows = np.array([[complex(complex_ball(entry, evaluated)) for entry in row] for row in entries])
        # Scale each column, and then each row, to the size 1, so that one tolerance serves.
        rows /= abs(rows).max(axis=0)
        rows /= np.maximum(abs(rows).max(axis=1, keepdims=True), _ZERO_ROW)

        kept: list[int] = []
        for i in range(matrix.rows):
            if np.linalg.matrix_rank(rows[[*kept, i]], tol=_RANK_TOLERANCE) > len(kept):
                kept.append(i)
        return matrix.extract(kept, range(matrix.cols))

    def _integrals_of_products(self, basis: Sequence[sp.Expr]) -> dict[tuple[int, int], sp.Expr]:
        """Return the integral over the interval of the i-th basis function times the j-th, for each j ≤ i."""
        integrals = {}
        for i, function in enumerate(basis):
            for j in range(i + 1):
                terms = exponentials.separate(function * basis[j]).items()
                up_to_reach = sp.Add(*(c * exponentials.integral(monomial, self.reach) for (monomial, _), c in terms))
                # A product of two functions of one parity is even, so both halves of the interval give the same.
                halves = 2 if self.by_parity else 1
                integrals[i, j] = self._simplified(halves * self._in_wave_symbols(up_to_reach))
        return integrals

    # Shorter forms of the results.

    def _simplified(self, formula: sp.Expr, known_squares: Values | None = None) -> sp.Expr:
        """Return a formula factored, after the squares of sines and of κ have been replaced by what they equal.

        `known_squares` gives the squares of further symbols. A formula that is too long is returned as it is.
        """
        if self._has_long_exponents or algebra.count_terms(formula) > MOST_TERMS**2:
            return formula
        numerator, denominator = factor(formula).as_numer_denom()
        if max(algebra.count_terms(numerator), algebra.count_terms(denominator)) > MOST_TERMS:
            return formula
        squares = {**self._squares(), **(known_squares or {})}
        # Replacing sin² brings in cos², so a known cos² needs a second pass.
        passes = 2 if known_squares else 1
        for _ in range(passes):
            numerator = with_squares_replaced(numerator, squares)
            denominator = with_squares_replaced(denominator, squares)
        return factor(numerator / denominator)

    def _squares(self) -> dict[sp.Expr, sp.Expr]:
        """Return the square of each named exponent, and sin² = 1 − cos² or sinh² = cosh² − 1 for each wave."""
        squares = {name: value**2 for name, value in self.named_exponents.items()}
        for rate, (cosine, sine) in WAVES.items():
            squares[sine] = 1 - cosine**2 if self._is_circular(rate) else cosine**2 - 1
        return squares

    def _in_tanh_if_possible(self, formula: sp.Expr) -> sp.Expr:
        """Write sinh κT as tanh κT · cosh κT, if the cosh then comes out of every sum as a common factor."""
        if self._has_long_exponents:
            return formula
        cosh, sinh = WAVES[KAPPA]
        in_tanh = factor(formula.xreplace({sinh: TANH * cosh}))
        if any(part.is_Add and part.has(cosh) for part in sp.preorder_traversal(in_tanh)):
            return formula
        return in_tanh

    def _oscillating_factors(self, determinant: sp.Expr) -> sp.Expr:
        """Return the frequency equation: those factors of the determinant's numerator that hold cos ωT or sin ωT."""
        kept = []
        for part in sp.Mul.make_args(self._in_tanh_if_possible(determinant)):
            base, power = part.as_base_exp()
            if power.is_positive and base.has(*WAVES[OMEGA]):
                kept.append(base)
        return sp.Mul(*kept)

    def _rescaled(self, weights: list[sp.Expr]) -> list[sp.Expr]:
        """Remove the common factor of the weights, by making the first that is not 0 equal to 1.

        Two weights whose ratio has no wave symbol become its denominator and its numerator, as in ω cos ωt + c sin ωt.
        """
        if self._has_long_exponents:
            return weights
        first = next((weight for weight in weights if factor(weight) != 0), None)
        if first is None:
            return weights
        ratios = [factor(weight / first) for weight in weights]
        if len(ratios) == 2 and ratios[0] != 0 and not has_wave_symbols(ratios[1]):
            numerator, denominator = ratios[1].as_numer_denom()
            return [denominator, numerator]
        return [self._in_tanh_if_possible(min(ratio, self._simplified(ratio), key=sp.count_ops)) for ratio in ratios]

    def _shortest_at_roots(self, squared_norm: sp.Expr, equation: sp.Expr) -> sp.Expr:
        """Return the shortest of several formulas that equal the squared norm wherever the equation holds."""
        cosh, sinh = WAVES[KAPPA]
        simplified = self._simplified(squared_norm.xreplace({TANH: sinh / cosh}))
        reduced = self._reduced_by_equation(simplified, equation)
        forms = [simplified] if reduced is None else [reduced, simplified]

        # A plain wave has about the squared norm fL/2, so the difference from that may be short.
        plain = self.system.density * self.system.length / 2
        split = [plain + factor(form - plain) for form in forms if sp.count_ops(form) < _LONGEST_NORM_TO_SPLIT]
        return min([*split, *forms, squared_norm], key=_cost_to_read)

    def _reduced_by_equation(self, formula: sp.Expr, equation: sp.Expr) -> sp.Expr | None:
        """Use a cos ωT + b sin ωT + c = 0 to remove waves from a formula. None means that it cannot be used.

        If one of a, b and c is 0, the equation gives one of the cosine and the sine, and the square of the other.
        """
        coefficients = wave_coefficients(equation)
        if coefficients is None or self.hyperbolic or equation.has(TANH):
            return None
        cos, sin = WAVES[OMEGA]
        a, b, c = coefficients
        if a == 0:
            return self._simplified(formula.xreplace({sin: -c / b}), {cos: 1 - (-c / b) ** 2})
        if b == 0:
            return self._simplified(formula.xreplace({cos: -c / a}), {sin: 1 - (-c / a) ** 2})
        if c == 0:
            return self._simplified(formula.xreplace({sin: -a * cos / b}), {cos: b**2 / (a**2 + b**2)})
        return None


def _real_exponent(constant: sp.Expr, slope: sp.Expr) -> dict[sp.Expr, sp.Expr] | None:
    """Return the κ for which s = ±κ solves slope·s² + constant = 0, or None unless it is known to be real."""
    square = factor(-constant / slope)
    return {KAPPA: sp.sqrt(square)} if square.is_positive else None


def _complex_exponents(c: sp.Expr, b: sp.Expr, a: sp.Expr) -> dict[sp.Expr, sp.Expr] | None:
    """Return the α and β for which s = ±α ± iβ solves as⁴ + bs² + c = 0, or None unless s² is known to be complex.

    The two values of s² have the modulus α² + β² and the real part α² − β².
    """
    if not factor((4 * a * c - b**2) / a**2).is_positive:
        return None
    modulus = sp.sqrt(factor(c / a))
    real_part = factor(-b / (2 * a))
    return {ALPHA: sp.sqrt(factor((modulus + real_part) / 2)), BETA: sp.sqrt(factor((modulus - real_part) / 2))}


def _extra_function(monomial: ExpMonomial, parity: int) -> sp.Expr:
    """Return the basis function for an extra monomial tᵖe^(μt).

    Where parities are taken apart, the rates come in pairs ±μ. One of a pair gives tᵖ cosh μt, the other tᵖ sinh μt.
    """
    power, rate = monomial
    if not parity:
        return X**power * sp.exp(rate * X)
    if rate.could_extract_minus_sign():
        return X**power * sp.sinh(rate * X)
    return X**power * sp.cosh(rate * X)


def _quadratic_form(lower_triangle: dict[tuple[int, int], sp.Expr], weights: Sequence[sp.Expr]) -> sp.Expr:
    """Return wᵀMw for a symmetric matrix M, of which the entries on and below the diagonal are given."""
    terms = []
    for (i, j), entry in lower_triangle.items():
        copies = 1 if i == j else 2
        terms.append(weights[i] * weights[j] * entry * copies)
    return sp.Add(*terms)


def _cost_to_read(formula: sp.Expr) -> int:
    """Count the operations of a formula, and a few more if it holds cos ωT or sin ωT, which hide in one symbol."""
    extra = _COST_OF_WAVES if formula.has(*WAVES[OMEGA]) else 0
    return int(sp.count_ops(formula)) + extra
