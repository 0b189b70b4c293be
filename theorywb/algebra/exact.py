"""Exact algebra on formulas, as quotients of polynomials in FLINT: factoring, zero tests and linear algebra.

Each part of a formula that is not a sum, a product or a whole power becomes a variable, so exp(0.4827163159) costs what
a symbol does. The work is limited by the size of the polynomials, which depends on the formula alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, product

import sympy as sp
from flint import fmpq_mpoly_ctx, fmpz_mpoly, fmpz_mpoly_ctx
from sympy.core.mul import _keep_coeff
from sympy.polys.polyutils import _sort_gens

from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import power, released, with_held_exponents

_MOST_PRODUCTS = 2_000_000  # of two terms, in one multiplication, which then takes some hundredths of a second
_MOST_WRITTEN = 600  # terms of a polynomial that is written as a formula; more fill pages, and SymPy is slow on them
_HIGHEST_POWER = 64  # of one variable that stands for another power of the same base
_MOST_COMBINED = 4  # variables among which a relation such as exp(a + b) = exp(a)·exp(b) is looked for
_MOST_POLES = 24  # of a function that is split into partial fractions
_SMALL_PRIMES = 100  # the largest that are taken out of a square root
_MOST_ENTRIES = 5000  # terms in all the entries of a matrix during elimination; a step then takes under a second
_NESTED_ROOTS = 3  # the depth to which a zero test multiplies out roots within roots

Family = tuple[sp.Expr, sp.Expr]  # the base b and the factor t of all the powers b^(ct) with a rational c


class TooLargeError(NoClosedFormError):
    """A formula has too many terms when it is multiplied out."""

    def __init__(self, message: str = "the formula is too large to analyse") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Quotient:
    """top/bottom, in lowest terms."""

    top: fmpz_mpoly
    bottom: fmpz_mpoly

    @staticmethod
    def of(top: fmpz_mpoly, bottom: fmpz_mpoly) -> Quotient:
        if bottom.is_zero():
            raise NoClosedFormError("the formula divides by zero")
        common = top.gcd(bottom) * (1 if bottom.leading_coefficient() > 0 else -1)
        return Quotient(top / common, bottom / common)

    def __add__(self, other: Quotient) -> Quotient:
        common = self.bottom.gcd(other.bottom)
        left, right = other.bottom / common, self.bottom / common
        return Quotient.of(_times(self.top, left) + _times(other.top, right), _times(self.bottom, left))

    def __neg__(self) -> Quotient:
        return Quotient(-self.top, self.bottom)

    def __mul__(self, other: Quotient) -> Quotient:
        return Quotient.of(_times(self.top, other.top), _times(self.bottom, other.bottom))

    def __pow__(self, exponent: int) -> Quotient:
        top, bottom = (self.top, self.bottom) if exponent >= 0 else (self.bottom, self.top)
        return Quotient.of(_raised(top, abs(exponent)), _raised(bottom, abs(exponent)))


def _times(first: fmpz_mpoly, second: fmpz_mpoly) -> fmpz_mpoly:
    if len(first) * len(second) > _MOST_PRODUCTS:
        raise TooLargeError
    return first * second


def _raised(polynomial: fmpz_mpoly, exponent: int) -> fmpz_mpoly:
    if exponent < 2:
        return polynomial**exponent
    return _times(_raised(polynomial, exponent // 2), _raised(polynomial, exponent - exponent // 2))


class Field:
    """The quotients of polynomials in the parts of some formulas. `variables` holds what each variable stands for."""

    def __init__(self, formulas: Iterable[sp.Expr]) -> None:
        monomials = _as_monomials({part for formula in formulas for part in _parts(formula)})
        # In SymPy's order, so that a factor has the sign that SymPy would give it.
        self.variables = _sort_gens(list(sp.ordered({v for monomial in monomials.values() for v, _ in monomial})))
        self._ring = fmpz_mpoly_ctx.get(("v", len(self.variables)), "lex")
        self.one = self._constant(sp.S.One)
        named = dict(zip(self.variables, (Quotient(v, self.one.top) for v in self._ring.gens()), strict=True))
        self._known = {
            part: math.prod((named[v] ** n for v, n in monomial), start=self.one)
            for part, monomial in monomials.items()
        }
        self._relations = [named[v].top ** 2 - int(v**2) for v in self.variables if (v**2).is_Integer]
        self._imaginary = named[sp.I].top if sp.I in named else None

    def _constant(self, number: sp.Rational) -> Quotient:
        return Quotient(self._ring.constant(int(number.p)), self._ring.constant(int(number.q)))

    def __call__(self, expr: sp.Expr) -> Quotient:
        """One of the formulas, or a part of one."""
        if expr.is_Rational:
            return self._constant(expr)
        if expr not in self._known:
            if expr.is_Pow:
                self._known[expr] = self(expr.base) ** int(expr.exp)
            else:
                first, *others = map(self, expr.args)
                self._known[expr] = sum(others, first) if expr.is_Add else math.prod(others, start=first)
        return self._known[expr]

    def reduced(self, polynomial: fmpz_mpoly) -> fmpz_mpoly:
        """With i² = −1, and the square of the square root of an integer as that integer."""
        for relation in self._relations:
            polynomial %= relation
        return polynomial

    def expanded(self, polynomial: fmpz_mpoly) -> sp.Expr:
        if len(polynomial) > _MOST_WRITTEN:
            raise TooLargeError
        return sp.Add(
            *(
                sp.Mul(int(c), *(v ** int(n) for v, n in zip(self.variables, powers, strict=True) if n))
                for powers, c in polynomial.terms()
            )
        )

    def factored(self, quotient: Quotient) -> sp.Expr:
        return _product(self.factors(quotient))

    def factors(self, quotient: Quotient) -> list[sp.Expr]:
        """Numbers and powers of irreducible polynomials, with a real denominator."""
        top, bottom = self.reduced(quotient.top), self.reduced(quotient.bottom)
        if self._imaginary is not None and bottom % self._imaginary != bottom:
            conjugate = 2 * (bottom % self._imaginary) - bottom
            top, bottom = (self.reduced(_times(part, conjugate)) for part in (top, bottom))
        lowest = Quotient.of(top, bottom)
        if len(lowest.top) + len(lowest.bottom) > 10 * _MOST_WRITTEN:  # its factors will hardly be short
            raise TooLargeError
        # Over the rationals, since python-flint 0.9 overflows when it sorts integer factors with long coefficients.
        ring, found = fmpq_mpoly_ctx.get(self._ring.names(), "lex"), []
        for polynomial, sign in ((lowest.top, 1), (lowest.bottom, -1)):
            content, irreducibles = ring.from_dict(polynomial.to_dict()).factor()
            found.append(sp.Rational(int(content.p), int(content.q)) ** sign)
            found += [self.expanded(irreducible) ** (sign * n) for irreducible, n in irreducibles]
        return [with_held_exponents(part) for part in found]

    def eliminate(self, matrix: sp.Matrix, above: bool) -> tuple[list[list[Quotient]], Quotient]:
        """The rows of an echelon form, reduced if `above`, and the signed product of the pivots."""
        rows = [[self(entry) for entry in row] for row in matrix.tolist()]
        done: list[list[Quotient]] = []
        volume = self.one
        for j in range(matrix.cols):
            sizes = [(len(row[j].top), i) for i, row in enumerate(rows) if not self.reduced(row[j].top).is_zero()]
            if not sizes:
                continue
            place = min(sizes)[1]
            pivot = rows.pop(place)
            volume *= -pivot[j] if place % 2 else pivot[j]
            pivot = [entry * pivot[j] ** -1 for entry in pivot]
            for row in rows + done * above:
                _clear(row, pivot, j)
            done.append(pivot)
            if sum(len(entry.top) + len(entry.bottom) for row in rows + done for entry in row) > _MOST_ENTRIES:
                raise TooLargeError
        return done, volume if not rows else self(sp.S.Zero)


def _clear(row: list[Quotient], pivot: list[Quotient], column: int) -> None:
    """Subtracts from the row the multiple of the pivot row that makes it 0 in this column."""
    if not (multiple := -row[column]).top.is_zero():
        row[:] = [a if b.top.is_zero() else a + multiple * b for a, b in zip(row, pivot, strict=True)]


def _parts(expr: sp.Expr) -> set[sp.Expr]:
    """What a formula is a rational function of."""
    if expr.is_Add or expr.is_Mul:
        return set().union(*map(_parts, expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        return _parts(expr.base)
    return set() if expr.is_Rational else {expr}


def _as_monomials(parts: set[sp.Expr]) -> dict[sp.Expr, list[tuple[sp.Expr, int]]]:
    """Each part as a product of whole powers of variables. Related parts, such as exp(a) and exp(−2a), share theirs."""
    powers = {part: _as_power(part) for part in parts}
    multiples: dict[Family, set[sp.Rational]] = {}
    for family, multiple in chain.from_iterable(powers.values()):
        multiples.setdefault(family, set()).add(multiple)
    counts = {family: _in_units(found) for family, found in multiples.items()}
    return {
        part: [
            (_variable(family, unit), n) for family, multiple in found for unit, n in counts[family][multiple].items()
        ]
        for part, found in powers.items()
    }


def _as_power(part: sp.Expr) -> list[tuple[Family, sp.Rational]]:
    """The part as a product of powers b^(ct), one for each term of its exponent."""
    base, exponent = (part, sp.S.One) if part is sp.I else part.as_base_exp()
    if base.is_Integer and base > 0 and exponent is sp.S.Half:  # √15 is √3·√5
        return [((sp.Integer(p), sp.S.One), n * exponent) for p, n in sp.factorint(base, limit=_SMALL_PRIMES).items()]
    terms = (
        term.as_coeff_Mul(rational=True) for term in sp.Add.make_args(sp.expand_mul(released(exponent), deep=False))
    )
    return [((base, rest), multiple) for multiple, rest in terms]


def _variable(family: Family, unit: sp.Rational) -> sp.Expr:
    return with_held_exponents(power(family[0], unit * family[1]))


def _in_units(multiples: set[sp.Rational]) -> dict[sp.Rational, dict[sp.Rational, int]]:
    """Each number as a sum of small whole multiples of a few units. {1/2, 3, 0.4827} has the units 1/2 and 0.4827."""
    units: list[sp.Rational] = []
    for number in sorted(map(abs, multiples)):
        if _counts(number, units) is None:
            finer = ([*units[:i], unit.gcd(number), *units[i + 1 :]] for i, unit in enumerate(units))
            smaller = [other for other in multiples if abs(other) <= number]
            units = next((u for u in finer if all(_counts(m, u) is not None for m in smaller)), [*units, number])
    return {number: _counts(number, units) or {number: 1} for number in multiples}


def _counts(number: sp.Rational, units: list[sp.Rational]) -> dict[sp.Rational, int] | None:
    for unit in units:
        if (count := number / unit).is_Integer and abs(count) <= _HIGHEST_POWER:
            return {unit: int(count)}
    for counts in product((0, 1, -1, 2, -2), repeat=len(units) * (len(units) <= _MOST_COMBINED)):
        if sum(count * unit for count, unit in zip(counts, units, strict=False)) == number:
            return dict(zip(units, counts, strict=False))
    return None


def _product(factors: Iterable[sp.Expr]) -> sp.Expr:
    """The product, without SymPy's habit of multiplying a number into a sum."""
    pairs = [factor.as_coeff_Mul() for factor in factors]
    return _keep_coeff(sp.Mul(*(number for number, _ in pairs)), sp.Mul(*(rest for _, rest in pairs)))


def factor(expr: sp.Expr) -> sp.Expr:
    """The formula over one denominator, in lowest terms and factored. A sum that is too large for that stays as it is.

    >>> u = sp.exp(sp.Rational("0.4827163159"))
    >>> factor(u**2 + 2 * u + 1)
    (1 + exp(4827163159/10000000000))**2
    """
    return _product(_factors(sp.sympify(expr, strict=True)))


def _factors(expr: sp.Expr) -> list[sp.Expr]:
    if expr.is_Mul:
        return [part for argument in expr.args for part in _factors(argument)]
    if expr.is_Pow:
        return (
            [part**expr.exp for part in _factors(expr.base)] if expr.exp.is_Integer else [factor(expr.base) ** expr.exp]
        )
    if expr.is_Add:
        with suppress(TooLargeError):
            field = Field([expr])
            return field.factors(field(expr))
    return [expr]


def is_zero(expr: sp.Expr) -> bool:
    """Whether algebra proves the formula to be 0 wherever it is defined. False proves nothing.

    >>> x = sp.Symbol("x")
    >>> is_zero(sp.cos(x) ** 2 + sp.sin(x) ** 2 - 1), is_zero(sp.sqrt(x**2) - x)
    (True, False)
    """
    expr = sp.expand_log(expr).rewrite([sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh, sp.sech], sp.exp)
    try:
        for _ in range(_NESTED_ROOTS):
            field = Field([expr])
            # Writing the numerator as a formula lets SymPy merge the powers of one base.
            before, expr = expr, field.expanded(field.reduced(field(expr).top))
            expr = sp.Add(*(_whole_powers_apart(term) for term in sp.Add.make_args(expr)))
            if expr in (0, before):
                break
    except TooLargeError:
        return False
    return expr == 0


def with_related_logs(expr: sp.Expr) -> sp.Expr:
    """With the logarithm of each number that is a small power of another in terms of that one's.

    >>> g = (1 + sp.sqrt(5)) / 2
    >>> with_related_logs(sp.log(g + 1) / sp.log(g))
    2
    """
    numbers = [part for part in sp.ordered(expr.atoms(sp.log)) if part.is_number and part.args[0].is_positive]
    for kept, other in combinations(numbers[:_MOST_COMBINED], 2):
        ratio = (other / kept).evalf(30)
        near = sp.Rational(str(ratio)).limit_denominator(8) if ratio.is_Float and abs(ratio) < 9 else sp.S.Zero
        if near and abs(near - ratio) < 1e-25 and is_zero(other.args[0] ** near.q - kept.args[0] ** near.p):
            return with_related_logs(expr.xreplace({other: near * kept}))
    return expr


def _whole_powers_apart(term: sp.Expr) -> sp.Expr:
    """(a + b)^(3/2) as a(a + b)^(1/2) + b(a + b)^(1/2), so that one root of each sum is left."""
    for part in sp.Mul.make_args(term):
        if part.is_Pow and part.base.is_Add and part.exp.is_Rational and not part.exp.is_Integer and part.exp > 1:
            return sp.Add(*(_whole_powers_apart(term / part.base) * summand for summand in part.base.args))
    return term


def determinant_ratio(top: sp.Matrix, bottom: sp.Matrix) -> sp.Expr:
    """det(top)/det(bottom), factored. Raises TooLargeError."""
    field = Field([*top, *bottom])
    return field.factored(field.eliminate(top, above=False)[1] * field.eliminate(bottom, above=False)[1] ** -1)


def characteristic_coefficients(matrix: sp.Matrix) -> list[sp.Expr]:
    """Those of det(I + zB), from the constant up, by the Faddeev–LeVerrier recurrence. Raises TooLargeError."""
    field = Field(matrix)
    zero, size = field(sp.S.Zero), range(matrix.rows)
    entries = [[field(entry) for entry in row] for row in matrix.tolist()]
    found, image = [field.one], [[zero for _ in size] for _ in size]
    for k in size:
        step = [[found[-1] + -image[i][j] if i == j else -image[i][j] for j in size] for i in size]
        image = [[sum((row[m] * step[m][j] for m in size), zero) for j in size] for row in entries]
        found.append(sum((image[i][i] for i in size), zero) * field(sp.Rational(1, k + 1)))
    return [field.factored(coefficient) for coefficient in found]


def reduced_echelon(matrix: sp.Matrix, first_row: int, first_column: int) -> sp.Matrix:
    """The lower right corner of the reduced echelon form, for generic parameters. Raises TooLargeError."""
    field = Field(matrix)
    rows = field.eliminate(matrix, above=True)[0]
    return sp.Matrix([[field.factored(entry) for entry in row[first_column:]] for row in rows[first_row:]])


def coefficients(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr] | None:
    """Those of a polynomial in the variable, from the constant up; None for another function. Raises TooLargeError."""
    if not expr.is_polynomial(variable):
        return None
    field = Field([expr, variable])
    whole, x = field(expr), field(variable).top
    found: list[sp.Expr] = []
    rest = field.reduced(whole.top)
    while not found or not rest.is_zero():
        rest, constant = divmod(rest, x)
        found.append(field.factored(Quotient(constant, whole.bottom)))
    return found


def partial_fractions(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """A rational function as a polynomial plus terms c·xʲ/qᵐ, each q monic and irreducible, and j below its degree.

    >>> x = sp.Symbol("x")
    >>> partial_fractions(x**2 / (x**2 - 1), x)
    1 - 1/(2*(x + 1)) + 1/(2*(x - 1))
    """
    top, poles = over_poles(expr, x)
    degrees = {pole: len(coefficients(pole, x) or []) - 1 for pole in poles}
    if sum(degrees[pole] * repeats for pole, repeats in poles.items()) > _MOST_POLES:
        raise TooLargeError
    bottom = sp.Mul(*(pole**repeats for pole, repeats in poles.items()))
    whole, rest = divide(top, bottom, x)
    basis = [x**j / q ** (m + 1) for q, repeats in poles.items() for m in range(repeats) for j in range(degrees[q])]
    return whole + _in_basis(rest, basis, bottom, x)


def over_poles(expr: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, dict[sp.Expr, int]]:
    """The numerator of a rational function, and the monic irreducible factors of its denominator with their powers."""
    top, poles = sp.S.One, {}
    for part in sp.Mul.make_args(factor(expr)):
        base, exponent = part.as_base_exp()
        if base.has(x) and exponent < 0 and (found := coefficients(base, x)):
            poles[sp.Add(*(factor(c / found[-1]) * x**j for j, c in enumerate(found)))] = int(-exponent)
            part = found[-1] ** exponent
        top *= part
    return top, poles


def divide(top: sp.Expr, monic: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, list[sp.Expr]]:
    """The quotient of two polynomials, and the coefficients of the remainder."""
    divisor, rest, whole = coefficients(monic, x), coefficients(top, x), sp.S.Zero
    if divisor is None or rest is None:
        raise TooLargeError  # to be put over one denominator
    while (shift := len(rest) - len(divisor)) >= 0:
        whole += rest[-1] * x**shift
        rest[shift:] = [factor(a - rest[-1] * b) for a, b in zip(rest[shift:-1], divisor, strict=False)]
    return whole, rest


def _in_basis(top: list[sp.Expr], basis: list[sp.Expr], bottom: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """The proper fraction with the coefficients `top` over `bottom`, as a combination of the basis."""
    size = len(basis)
    columns = [*(coefficients(fraction * bottom, x) or [] for fraction in basis), top]
    system = sp.Matrix(size, size + 1, lambda i, j: columns[j][i] if i < len(columns[j]) else 0)
    return sp.Add(*(c * fraction for c, fraction in zip(reduced_echelon(system, 0, size), basis, strict=True)))


def rational_terms(expr: sp.Expr, variables: list[sp.Symbol]) -> dict[tuple[int, ...], sp.Rational] | None:
    """The coefficient of each monomial of a polynomial; None unless all are rational. Raises TooLargeError."""
    field = Field([expr, *variables])
    whole = field(expr)
    if set(field.variables) != set(variables) or not whole.bottom.is_constant():
        return None
    places, scale = [field.variables.index(v) for v in variables], int(whole.bottom.leading_coefficient())
    return {tuple(int(powers[i]) for i in places): sp.Rational(int(c), scale) for powers, c in whole.top.terms()}


def count_terms(expr: sp.Expr) -> int:
    """A bound on the number of terms of a formula when it is multiplied out, found without doing that.

    >>> x, y = sp.symbols("x y")
    >>> count_terms((1 + x + y) ** 10 * (1 + x))
    132
    """
    if expr.is_Add or expr.is_Mul:
        counts = [count_terms(argument) for argument in expr.args]
        return sum(counts) if expr.is_Add else math.prod(counts)
    if expr.is_Pow and expr.exp.is_Integer:
        exponent = abs(int(expr.exp))
        return math.comb(count_terms(expr.base) + exponent - 1, exponent)
    return 1
