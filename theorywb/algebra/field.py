"""Formulas as quotients of polynomials with integer coefficients, in which FLINT computes exactly and quickly.

Each part of a formula that is not a rational number, a sum, a product or a whole power becomes a variable. So
exp(0.4827163159) costs what a symbol does, whereas SymPy reads it as a polynomial of enormous degree. Powers of one
base share their variables where they can: with u = exp(a), exp(−2a) is 1/u².

This is sound in one direction. An identity between polynomials stays true when the variables are replaced by what they
stand for, so every result equals the formula wherever both are defined. But the variables may have relations that are
not known here, so a polynomial that is not 0 can still stand for 0.

The work is limited by the sizes of the polynomials, which depend on the formula alone. `exact` holds the functions that
the rest of the project calls.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, product
from typing import NamedTuple

import sympy as sp
from flint import fmpq_mpoly_ctx, fmpz_mpoly, fmpz_mpoly_ctx

from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.exponents import power, released, with_held_exponents

# These limits are tuned. Larger ones would find more closed forms, and take longer to refuse the others.
_MOST_PRODUCTS = 2_000_000  # of two terms, in one multiplication, which then takes some hundredths of a second
_MOST_WRITTEN = 600  # terms of a polynomial that is written as a formula; more fill pages, and SymPy is slow on them
_MOST_FACTORED = 10 * _MOST_WRITTEN  # terms of a quotient that is factored; a longer one will hardly have short factors
_MOST_ENTRIES = 5000  # terms in all the entries of a matrix during elimination; a step then takes under a second
_HIGHEST_POWER = 64  # of one variable that stands for another power of the same base
_MOST_COMBINED = 4  # variables among which a relation such as exp(a + b) = exp(a)·exp(b) is looked for
_SMALL_PRIMES = 100  # the limit of the search for primes to take out of a square root

_SMALL_COUNTS = (0, 1, -1, 2, -2)  # the powers of the variables in such a relation, the simplest first

# SymPy orders the variables of a polynomial by these letters, and puts all other names after them.
_LETTER_RANKS = {letter: rank for rank, letter in enumerate("xyzpqrstuvwabcdefghijklmno")}
_NAME_AND_NUMBER = re.compile(r"^(.*?)(\d*)$", re.MULTILINE)

Family = tuple[sp.Expr, sp.Expr]  # the base b and the factor t of all the powers b^(ct) with a rational c
Monomial = list[tuple[sp.Expr, int]]  # a product of variables, each with its whole power
UnitCounts = dict[sp.Rational, int]  # a rational number as Σ count · unit, with the count of each unit


class TooLargeError(NoClosedFormError):
    """A formula has too many terms when it is multiplied out."""

    def __init__(self, message: str = "the formula is too large to analyse") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Quotient:
    """A Quotient is top/bottom, for two polynomials. Its arithmetic gives lowest terms, or raises TooLargeError."""

    top: fmpz_mpoly
    bottom: fmpz_mpoly

    @staticmethod
    def in_lowest_terms(top: fmpz_mpoly, bottom: fmpz_mpoly) -> Quotient:
        """Return top/bottom without a common factor, and with a positive leading coefficient in the denominator."""
        if bottom.is_zero():
            raise NoClosedFormError("the formula divides by zero")
        sign = 1 if bottom.leading_coefficient() > 0 else -1
        common = top.gcd(bottom) * sign
        return Quotient(top / common, bottom / common)

    @property
    def term_count(self) -> int:
        return len(self.top) + len(self.bottom)

    def __add__(self, other: Quotient) -> Quotient:
        """Add over the least common denominator, which keeps the polynomials small."""
        common = self.bottom.gcd(other.bottom)
        multiplier = other.bottom / common
        other_multiplier = self.bottom / common
        top = _limited_product(self.top, multiplier) + _limited_product(other.top, other_multiplier)
        return Quotient.in_lowest_terms(top, _limited_product(self.bottom, multiplier))

    def __neg__(self) -> Quotient:
        return Quotient(-self.top, self.bottom)

    def __mul__(self, other: Quotient) -> Quotient:
        top = _limited_product(self.top, other.top)
        return Quotient.in_lowest_terms(top, _limited_product(self.bottom, other.bottom))

    def __pow__(self, exponent: int) -> Quotient:
        base = self if exponent >= 0 else Quotient(self.bottom, self.top)
        top = _limited_power(base.top, abs(exponent))
        return Quotient.in_lowest_terms(top, _limited_power(base.bottom, abs(exponent)))


def _limited_product(first: fmpz_mpoly, second: fmpz_mpoly) -> fmpz_mpoly:
    """Return the product of two polynomials, or raise TooLargeError before starting on one that would be slow."""
    if len(first) * len(second) > _MOST_PRODUCTS:
        raise TooLargeError
    return first * second


def _limited_power(polynomial: fmpz_mpoly, exponent: int) -> fmpz_mpoly:
    """Return a power as the product of two halves, so that the limit on the work applies at each step."""
    if exponent < 2:
        return polynomial**exponent
    half = exponent // 2
    return _limited_product(_limited_power(polynomial, half), _limited_power(polynomial, exponent - half))


class Echelon(NamedTuple):
    """An Echelon is the result of Gaussian elimination.

    `rows` are the nonzero rows of the echelon form, each with the pivot 1. `determinant` is the signed product of the
    pivots, or 0 if some row had none. For a square matrix that is its determinant.
    """

    rows: list[list[Quotient]]
    determinant: Quotient


class Field:
    """A Field is the set of quotients of polynomials in the parts of some formulas.

    Calling it turns one of those formulas into a Quotient, and `factored` turns a Quotient back into a formula.
    `variables` holds the formula that each variable stands for, and `one` is the Quotient 1.
    """

    def __init__(self, formulas: Iterable[sp.Expr]) -> None:
        monomials = _as_monomials({part for formula in formulas for part in _non_rational_parts(formula)})
        variables = {variable for monomial in monomials.values() for variable, _ in monomial}
        self.variables = sorted(sp.ordered(variables), key=_variable_order)
        self._ring = fmpz_mpoly_ctx.get(("v", len(self.variables)), "lex")
        self.one = self._constant(sp.S.One)

        generators = dict(zip(self.variables, self._ring.gens(), strict=True))
        self._quotients = {part: self._from_monomial(monomial, generators) for part, monomial in monomials.items()}

        # The polynomials v² − n that stand for 0, because v is i or the square root of the integer n.
        self._relations = [generators[v] ** 2 - int(v**2) for v in self.variables if (v**2).is_Integer]
        self._imaginary_unit = generators.get(sp.I)

    def _constant(self, number: sp.Rational) -> Quotient:
        return Quotient(self._ring.constant(int(number.p)), self._ring.constant(int(number.q)))

    def _from_monomial(self, monomial: Monomial, generators: dict[sp.Expr, fmpz_mpoly]) -> Quotient:
        """Return a monomial as a Quotient, given the polynomial that stands for each variable."""
        powers = (Quotient(generators[variable], self.one.top) ** n for variable, n in monomial)
        return math.prod(powers, start=self.one)

    def __call__(self, expr: sp.Expr) -> Quotient:
        """Return the Quotient for one of the field's formulas, or for a part of one. Each part is converted once."""
        if expr.is_Rational:
            return self._constant(expr)
        if expr not in self._quotients:  # then it is a whole power, a sum or a product
            if expr.is_Pow:
                self._quotients[expr] = self(expr.base) ** int(expr.exp)
            else:
                first, *others = map(self, expr.args)
                self._quotients[expr] = sum(others, first) if expr.is_Add else math.prod(others, start=first)
        return self._quotients[expr]

    def reduced(self, polynomial: fmpz_mpoly) -> fmpz_mpoly:
        """Return the polynomial with i² as −1 and (√n)² as n. Only multiples of formulas that are 0 are removed."""
        for relation in self._relations:
            polynomial %= relation
        return polynomial

    def expanded(self, polynomial: fmpz_mpoly) -> sp.Expr:
        """Return the formula that a polynomial stands for, as a sum of its terms. Raises TooLargeError."""
        if len(polynomial) > _MOST_WRITTEN:
            raise TooLargeError
        terms = []
        for exponents, coefficient in polynomial.terms():
            powers = (variable ** int(n) for variable, n in zip(self.variables, exponents, strict=True) if n)
            terms.append(sp.Mul(int(coefficient), *powers))
        return sp.Add(*terms)

    def factored(self, quotient: Quotient) -> sp.Expr:
        """Return the formula that a quotient stands for, as a product of its `factors`."""
        return undistributed_product(self.factors(quotient))

    def factors(self, quotient: Quotient) -> list[sp.Expr]:
        """Return the numbers and the powers of irreducible polynomials whose product is the quotient.

        The denominator is free of i. Raises TooLargeError.
        """
        lowest = self._with_real_denominator(quotient)
        if lowest.term_count > _MOST_FACTORED:
            raise TooLargeError
        # Over the rationals, since python-flint 0.9 overflows when it sorts integer factors with long coefficients.
        rational_ring = fmpq_mpoly_ctx.get(self._ring.names(), "lex")
        factors = []
        for polynomial, sign in ((lowest.top, 1), (lowest.bottom, -1)):
            content, irreducibles = rational_ring.from_dict(polynomial.to_dict()).factor()
            factors.append(sp.Rational(int(content.p), int(content.q)) ** sign)
            factors += [self.expanded(irreducible) ** (sign * n) for irreducible, n in irreducibles]
        return [with_held_exponents(factor) for factor in factors]

    def _with_real_denominator(self, quotient: Quotient) -> Quotient:
        """Return the quotient reduced, with a denominator a + ib cleared by multiplying both parts by a − ib."""
        top = self.reduced(quotient.top)
        bottom = self.reduced(quotient.bottom)
        if self._imaginary_unit is not None:
            real_part = bottom % self._imaginary_unit
            if real_part != bottom:
                conjugate = 2 * real_part - bottom
                top = self.reduced(_limited_product(top, conjugate))
                bottom = self.reduced(_limited_product(bottom, conjugate))
        return Quotient.in_lowest_terms(top, bottom)

    def eliminate(self, matrix: sp.Matrix, above: bool) -> Echelon:
        """Return an echelon form by Gaussian elimination. If `above`, the entries above the pivots are cleared too.

        A pivot is a formula that is not identically 0, so the rows hold for generic values of the parameters. Raises
        TooLargeError.
        """
        waiting = [list(map(self, row)) for row in matrix.tolist()]
        finished: list[list[Quotient]] = []
        determinant = self.one
        for column in range(matrix.cols):
            position = self._shortest_pivot(waiting, column)
            if position is None:
                continue
            pivot_row = waiting.pop(position)
            pivot = pivot_row[column]
            determinant *= -pivot if position % 2 else pivot  # moving the row to the top takes `position` swaps
            pivot_row = [entry * pivot**-1 for entry in pivot_row]
            for row in waiting + finished if above else waiting:
                _clear_entry(row, pivot_row, column)
            finished.append(pivot_row)
            _check_size(waiting + finished)
        return Echelon(finished, self(sp.S.Zero) if waiting else determinant)

    def _shortest_pivot(self, rows: list[list[Quotient]], column: int) -> int | None:
        """Return the row whose entry in the column has the shortest nonzero numerator, or None if all are 0.

        The arithmetic is exact, so any nonzero pivot is right. A short one keeps the other entries small.
        """
        candidates = [i for i, row in enumerate(rows) if not self.reduced(row[column].top).is_zero()]
        return min(candidates, key=lambda i: len(rows[i][column].top), default=None)


def _clear_entry(row: list[Quotient], pivot_row: list[Quotient], column: int) -> None:
    """Subtract from the row, in place, the multiple of the pivot row that makes it 0 in this column."""
    multiple = -row[column]
    if multiple.top.is_zero():
        return
    for j, pivot_entry in enumerate(pivot_row):
        if not pivot_entry.top.is_zero():
            row[j] = row[j] + multiple * pivot_entry


def _check_size(rows: list[list[Quotient]]) -> None:
    """Raise TooLargeError if the entries have grown so long that the next step of elimination would be slow."""
    if sum(entry.term_count for row in rows for entry in row) > _MOST_ENTRIES:
        raise TooLargeError


def undistributed_product(factors: Iterable[sp.Expr]) -> sp.Expr:
    """Return the product of some factors. SymPy's own product would undo the factoring of 2(x + 1), into 2x + 2."""
    pairs = [factor.as_coeff_Mul() for factor in factors]
    number = sp.Mul(*(coefficient for coefficient, _ in pairs))
    rest = sp.Mul(*(others for _, others in pairs))
    if number is sp.S.One:
        return rest
    if number is sp.S.NegativeOne:
        return -rest
    if number == 0:
        return number * rest
    if rest.is_Add:  # here SymPy would distribute the number
        return sp.Mul(number, rest, evaluate=False)
    if not rest.is_Mul:
        return number * rest
    parts = list(rest.args)
    if parts[0].is_Number:  # the factors have made a new number, as √2·√2 does
        number *= parts.pop(0)
    if number != 1:
        parts.insert(0, number)
    return sp.Mul(*parts, evaluate=False)


# The choice of the variables. A *family* is all the powers b^(ct) with one b and t, such as exp(a/2) and exp(3a). Its
# *units* are the few values of c that get a variable: here 1/2 alone, since exp(3a) is the sixth power of exp(a/2).


def _variable_order(variable: sp.Expr) -> tuple[int, str, int]:
    """Return a key that sorts variables as SymPy's polynomials do, so that a factor gets the sign SymPy gives it."""
    name, number = _NAME_AND_NUMBER.findall(str(variable))[0]
    return _LETTER_RANKS.get(name, len(_LETTER_RANKS)), name, int(number or 0)


def _non_rational_parts(expr: sp.Expr) -> set[sp.Expr]:
    """Return the parts of which a formula is a rational function: its symbols, roots, exponentials and so on."""
    if expr.is_Add or expr.is_Mul:
        return set().union(*map(_non_rational_parts, expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        return _non_rational_parts(expr.base)
    return set() if expr.is_Rational else {expr}


def _as_monomials(parts: set[sp.Expr]) -> dict[sp.Expr, Monomial]:
    """Write each part as a product of whole powers of variables, which related parts share.

    Each part is a product of powers b^(ct). For each family (b, t), the rational multiples c that occur are written in
    a few units, and each unit u gives the variable b^(ut).
    """
    powers = {part: _as_powers(part) for part in parts}
    multiples: dict[Family, set[sp.Rational]] = {}
    for family, multiple in chain.from_iterable(powers.values()):
        multiples.setdefault(family, set()).add(multiple)
    counts = {family: _in_common_units(numbers) for family, numbers in multiples.items()}

    monomials: dict[sp.Expr, Monomial] = {}
    for part, factors in powers.items():
        monomials[part] = []
        for family, multiple in factors:
            monomials[part] += [(_variable_for(family, unit), n) for unit, n in counts[family][multiple].items()]
    return monomials


def _as_powers(part: sp.Expr) -> list[tuple[Family, sp.Rational]]:
    """Write a part as a product of powers b^(ct), one for each term of its exponent, and return each (b, t) and c."""
    base, exponent = (part, sp.S.One) if part is sp.I else part.as_base_exp()  # SymPy would write i as (−1)^(1/2)
    if base.is_Integer and base > 0 and exponent is sp.S.Half:  # √15 is √3·√5
        primes = sp.factorint(base, limit=_SMALL_PRIMES)
        return [((sp.Integer(prime), sp.S.One), n * exponent) for prime, n in primes.items()]
    powers = []
    for term in sp.Add.make_args(sp.expand_mul(released(exponent), deep=False)):
        multiple, rest = term.as_coeff_Mul(rational=True)
        powers.append(((base, rest), multiple))
    return powers


def _variable_for(family: Family, unit: sp.Rational) -> sp.Expr:
    """Return the formula b^(ut) that the unit u of the family (b, t) stands for."""
    base, rest = family
    return with_held_exponents(power(base, unit * rest))


def _in_common_units(numbers: set[sp.Rational]) -> dict[sp.Rational, UnitCounts]:
    """Write each number as a sum of small whole multiples of a few units. {1/2, 3, 0.4827} needs 1/2 and 0.4827.

    One unit, the greatest common divisor, would always do. But the counts are degrees of polynomials, and 3 is 30,000
    units of 0.0001.
    """
    units: list[sp.Rational] = []
    for number in sorted(map(abs, numbers)):
        if _unit_counts(number, units) is None:
            numbers_so_far = [other for other in numbers if abs(other) <= number]
            units = _units_extended_to(number, units, numbers_so_far)
    return {number: _unit_counts(number, units) or {number: 1} for number in numbers}


def _units_extended_to(number: sp.Rational, units: list[sp.Rational], needed: list[sp.Rational]) -> list[sp.Rational]:
    """Return units that give a new number too: with one made finer if all `needed` numbers allow, or else one more."""
    for i, unit in enumerate(units):
        finer = [*units[:i], unit.gcd(number), *units[i + 1 :]]
        if all(_unit_counts(other, finer) is not None for other in needed):
            return finer
    return [*units, number]


def _unit_counts(number: sp.Rational, units: list[sp.Rational]) -> UnitCounts | None:
    """Write a number as a whole multiple of one unit, or as a small combination of several. None if neither works."""
    for unit in units:
        count = number / unit
        if count.is_Integer and abs(count) <= _HIGHEST_POWER:
            return {unit: int(count)}
    if len(units) > _MOST_COMBINED:
        return None
    for counts in product(_SMALL_COUNTS, repeat=len(units)):
        if sum(count * unit for count, unit in zip(counts, units, strict=True)) == number:
            return dict(zip(units, counts, strict=True))
    return None
