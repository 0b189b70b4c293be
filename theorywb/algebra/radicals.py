"""A zero test for formulas with roots within roots, such as √(3 + 2√2) − 1 − √2, which may have parameters.

Multiplying out cannot prove such an identity, since it holds for only one choice of the roots' signs. So the roots are
eliminated, and ball arithmetic makes the choice.

Let E be a polynomial in roots and parameters. Each root v = r^(1/q) satisfies the relation v^q − r = 0. Start from the
polynomial z − E, which is 0 at z = E, and take two steps for each root, from the outermost inwards:

1. Replace the polynomial by its resultant with the root's relation. That is free of v, and is still 0 at z = E.
2. Drop each irreducible factor whose ball at z = E excludes 0, for one sample of the parameters.

If just the factor z is left at the end, then E = 0. With parameters, the second step rests on the identity theorem.
Every r is proved to be positive for all their values, so each factor is analytic on a connected set. A product of such
functions is 0 throughout only if one of them is, and that is none of those that were dropped.

The cosine of a rational multiple of π is algebraic too, and is eliminated in the same way. The work is limited by the
sizes of the polynomials, which depend on the formula alone.
"""

from __future__ import annotations

import math
from itertools import combinations
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx, fmpq_mpoly, fmpq_mpoly_ctx, fmpz_mpoly, fmpz_poly

from theorywb.algebra.field import Field, TooLargeError
from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import subexpressions

# These limits are tuned. Larger ones would prove more identities, and take longer to give up on the others.
_HIGHEST_DEGREE = 64  # of one relation, and of z at any step
_MOST_TERMS = 20_000  # that a resultant may have, by a bound that is computed before it is
_MOST_BITS = 20_000  # of a coefficient in a resultant, by the same kind of bound
_MOST_COMPARED = 12  # functions and powers, among which equal ones are looked for
_SMALL_PRIMES = 100  # the limit of the search for primes to take out of a root

# The precision of the balls is this, plus some bits for each bit of the coefficients. Both are tuned. Too little
# precision can only lose a proof, since a factor is dropped only if its ball excludes 0.
_LEAST_BITS = 256
_BITS_PER_COEFFICIENT_BIT = 4

_CIRCULAR = (sp.cos, sp.sin, sp.tan, sp.cot, sp.sec, sp.csc)


class _Generator(NamedTuple):
    """A _Generator is a `symbol` that stands for an algebraic `value`, at which the formula `relation` is 0."""

    symbol: sp.Symbol
    value: sp.Expr
    relation: sp.Expr


def is_zero_with_roots(expr: sp.Expr) -> bool:
    """Return whether eliminating its roots proves a formula to be 0 wherever it is defined. False proves nothing.

    >>> is_zero_with_roots(sp.sqrt(3 + 2 * sp.sqrt(2)) - 1 - sp.sqrt(2))
    True
    >>> b = sp.Symbol("b", positive=True)
    >>> is_zero_with_roots(sp.sqrt(b + 2 + 2 * sp.sqrt(b + 1)) - 1 - sp.sqrt(b + 1))
    True
    """
    try:
        if not _is_near_zero_at_sample(expr):
            return False
        return _has_vanishing_numerator(_with_equal_parts_identified(expr))
    except (NoClosedFormError, InputError):  # the polynomials grew too large, or a part cannot be evaluated in balls
        return False


def _sample(expr: sp.Expr) -> dict[sp.Symbol, arb]:
    """Return a value for each symbol. They are whole numbers above 1, which suit an index and a parameter alike."""
    return {symbol: arb(sp.prime(i + 4)) for i, symbol in enumerate(sp.ordered(expr.free_symbols))}


def _is_near_zero_at_sample(expr: sp.Expr) -> bool:
    """Return whether the formula has a finite ball that holds 0 at the sample. This rejects most formulas at once."""
    with ctx.workprec(_LEAST_BITS):
        ball = balls(expr, _sample(expr))
    return bool(ball.is_finite() and ball.contains(0))


def _with_equal_parts_identified(expr: sp.Expr) -> sp.Expr:
    """Return the formula with f(b) written as f(a), and b^t as a^t, wherever elimination proves that a = b."""
    parts = [part for part in subexpressions(expr) if part.is_Function or (part.is_Pow and not part.exp.is_Rational)]
    replacements = {}
    for kept, other in combinations(list(sp.ordered(parts))[:_MOST_COMPARED], 2):
        if kept.func != other.func or len(kept.args) != len(other.args) or other in replacements:
            continue
        differences = [a - b for a, b in zip(kept.args, other.args, strict=True) if a != b]
        if all(map(_is_near_zero_at_sample, differences)) and all(map(_has_vanishing_numerator, differences)):
            replacements[other] = kept
    return expr.xreplace(replacements)


def _has_vanishing_numerator(expr: sp.Expr) -> bool:
    """Return whether the numerator is proved to be 0.

    The parts that no relation mentions, such as log n, need not be analytic. They are taken as independent variables,
    and the coefficient of each of their monomials must be 0.
    """
    tower = _Tower(expr)
    generators = tower.generators[::-1]
    field = Field([tower.formula, *(generator.relation for generator in generators)])
    relations = [field(generator.relation).top for generator in generators]

    # The ring's variables are the generators from the outermost inwards, then the others in their relations, then z.
    positions = [field.variables.index(generator.symbol) for generator in generators]
    meanings = [generator.value for generator in generators]
    for i, variable in enumerate(field.variables):
        if i not in positions and any(relation.degrees()[i] > 0 for relation in relations):
            positions.append(i)
            meanings.append(variable)
    ring = fmpq_mpoly_ctx.get(("v", len(positions) + 1), "lex")

    in_ring = [_coefficients(relation, positions, ring)[0] for relation in relations]
    elimination = _Elimination(in_ring, meanings)
    return all(map(elimination.proves_zero, _coefficients(field(tower.formula).top, positions, ring)))


def _coefficients(polynomial: fmpz_mpoly, positions: list[int], ring: fmpq_mpoly_ctx) -> list[fmpq_mpoly]:
    """Move the variables at these positions into the ring, and return the coefficient of each monomial in the rest."""
    by_monomial: dict[tuple[int, ...], dict[tuple[int, ...], int]] = {}
    for exponents, coefficient in polynomial.terms():
        in_ring = (*(exponents[i] for i in positions), 0)
        others = tuple(n for i, n in enumerate(exponents) if i not in positions)
        by_monomial.setdefault(others, {})[in_ring] = coefficient
    return [ring.from_dict(terms) for terms in by_monomial.values()]


class _Tower:
    """A _Tower is a `formula` with symbols in place of its roots and cosines, and the `generators` that explain them.

    The relation of a generator mentions only earlier ones. A root that is not proved to be analytic stays as it is.
    """

    def __init__(self, expr: sp.Expr) -> None:
        self.generators: list[_Generator] = []
        self._roots: dict[tuple[sp.Expr, int], sp.Symbol] = {}  # the symbol for each rewritten radicand and degree
        self._degrees: dict[sp.Expr, int] = {}  # for each radicand, a multiple of the degrees of all its roots
        self._turns = 1  # every angle is a whole multiple of 2π over this number
        for part in subexpressions(expr):
            self._note(part)
        self._cosine = self._add_cosine() if self._turns > 1 else sp.S.One
        self.formula = self._rewritten(expr)

    def _note(self, part: sp.Expr) -> None:
        """Make the degrees and the number of turns fine enough for one part of the formula."""
        if _is_circular_constant(part):
            turn = part.args[0] / (2 * sp.pi)
            self._turns = math.lcm(self._turns, turn.q, 1 if isinstance(part, sp.cos) else 4)
        elif _is_root(part) and _is_analytic(part):
            for radicand, exponent in _radicands(part).items():
                self._degrees[radicand] = math.lcm(self._degrees.get(radicand, 1), exponent.q)

    def _add_cosine(self) -> sp.Expr:
        """Add the generator 2 cos(2π/turns), whose minimal polynomial FLINT knows, and return half of it."""
        if self._turns > _HIGHEST_DEGREE**2 or sp.totient(self._turns) > 2 * _HIGHEST_DEGREE:
            raise TooLargeError
        symbol = sp.Symbol("root 000", real=True)
        relation = _as_formula(fmpz_poly.cos_minpoly(self._turns), symbol)
        self.generators.append(_Generator(symbol, 2 * sp.cos(2 * sp.pi / self._turns, evaluate=False), relation))
        return symbol / 2

    def _rewritten(self, expr: sp.Expr) -> sp.Expr:
        if expr.is_Add or expr.is_Mul:
            return expr.func(*map(self._rewritten, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self._rewritten(expr.base) ** expr.exp
        if _is_circular_constant(expr):
            return self._in_cosine(expr)
        if _is_root(expr) and _is_analytic(expr):
            powers = _radicands(expr).items()
            return sp.Mul(*(self._root_of(base) ** (exponent * self._degrees[base]) for base, exponent in powers))
        return expr

    def _root_of(self, radicand: sp.Expr) -> sp.Symbol:
        """Return the symbol for the root of a radicand. A new one is added after the roots inside the radicand."""
        degree = self._degrees[radicand]
        if degree > _HIGHEST_DEGREE:
            raise TooLargeError
        inside = self._rewritten(radicand)
        if (inside, degree) not in self._roots:
            symbol = sp.Symbol(f"root {len(self._roots) + 1:03}", positive=True)
            value = sp.Pow(radicand, sp.Rational(1, degree), evaluate=False)
            self.generators.append(_Generator(symbol, value, symbol**degree - inside))
            self._roots[inside, degree] = symbol
        return self._roots[inside, degree]

    def _in_cosine(self, expr: sp.Expr) -> sp.Expr:
        """Write a circular function of jα, where α = 2π/turns, by Chebyshev's identity cos jα = T_j(cos α)."""

        def cosine(multiple: int) -> sp.Expr:
            return _as_formula(fmpz_poly.chebyshev_t(multiple % self._turns), self._cosine)

        j = int(expr.args[0] * self._turns / (2 * sp.pi))
        cos = cosine(j)
        if isinstance(expr, sp.cos):
            return cos
        sin = cosine(self._turns // 4 - j)
        return {sp.sin: sin, sp.tan: sin / cos, sp.cot: cos / sin, sp.sec: 1 / cos, sp.csc: 1 / sin}[expr.func]


def _as_formula(polynomial: fmpz_poly, variable: sp.Expr) -> sp.Expr:
    return sp.Add(*(int(coefficient) * variable**j for j, coefficient in enumerate(polynomial.coeffs())))


def _is_root(expr: sp.Expr) -> bool:
    return bool(expr.is_Pow and expr.exp.is_Rational and not expr.exp.is_Integer)


def _is_circular_constant(expr: sp.Expr) -> bool:
    return isinstance(expr, _CIRCULAR) and bool((expr.args[0] / sp.pi).is_Rational)


def _radicands(root: sp.Expr) -> dict[sp.Expr, sp.Rational]:
    """Write a root as a product of powers of positive formulas, so that √6 shares √2, and √(a² + ab) shares √a."""
    powers: dict[sp.Expr, sp.Rational] = {}
    for base, count in _positive_factors(root.base):
        powers[base] = powers.get(base, sp.S.Zero) + count * root.exp
    return powers


def _positive_factors(radicand: sp.Expr) -> list[tuple[sp.Expr, int]]:
    """Return the factors of a positive fraction or rational function with their powers, if they all are positive."""
    if radicand.is_Rational:
        counts = sp.factorrat(radicand, limit=_SMALL_PRIMES)
        return [(sp.Integer(base), count) for base, count in counts.items()]
    if any(part.is_Function or (part.is_Pow and not part.exp.is_Integer) for part in subexpressions(radicand)):
        return [(radicand, 1)]
    field = Field([radicand])
    factors = []
    for factor in field.factors(field(radicand)):
        if factor.is_Rational and factor > 0:
            factors += _positive_factors(factor)
        else:
            factors.append(factor.args if factor.is_Pow else (factor, 1))
    return factors if all(_is_positive(base) for base, _ in factors) else [(radicand, 1)]


def _is_analytic(expr: sp.Expr) -> bool:
    """Return whether a formula is made of real symbols and constants by arithmetic and roots of positive formulas."""
    if _is_root(expr):
        return _is_analytic(expr.base) and _is_positive(expr.base)
    if expr.is_number or expr.is_Symbol:
        return bool(expr.is_number or expr.is_real)
    is_arithmetic = expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)
    if not is_arithmetic or not all(map(_is_analytic, expr.args)):
        return False
    is_quotient = expr.is_Pow and expr.exp < 0
    return not is_quotient or _is_positive(expr.base)


def _is_positive(expr: sp.Expr) -> bool:
    """Return whether a formula is positive while each symbol ranges over a whole interval, even if it is an index."""
    if expr.is_number:
        with ctx.workprec(_LEAST_BITS):
            return bool(balls(expr) > 0)
    continuous = {}
    for symbol in expr.free_symbols:
        signs = [sign for sign in ("positive", "nonnegative") if getattr(symbol, f"is_{sign}")]
        continuous[symbol] = sp.Dummy(real=True, **dict.fromkeys(signs, True))
    return bool(expr.xreplace(continuous).is_positive)


class _Elimination:
    """An _Elimination removes the generators from polynomials, whose first variables they are and whose last is z.

    `relations` has the relation of each generator, and `meanings` the formula that each variable but z stands for.
    """

    def __init__(self, relations: list[fmpq_mpoly], meanings: list[sp.Expr]) -> None:
        self._relations = relations
        self._meanings = meanings

    def proves_zero(self, numerator: fmpq_mpoly) -> bool:
        """Return whether a polynomial that is free of z is proved to stand for 0. Raises TooLargeError."""
        z = numerator.context().gens()[-1]
        vanishing = z - numerator
        for position, relation in enumerate(self._relations):
            vanishing = _remainder(vanishing, relation, position)
            if vanishing.degrees()[position] > 0:
                _check_size_of_resultant(vanishing, relation, position)
                vanishing = vanishing.resultant(relation, position)
            if vanishing.is_zero():
                return False
            _, factors = vanishing.factor()
            possible = [factor for factor, _ in factors if self._may_vanish(factor, numerator)]
            vanishing = math.prod(possible, start=z**0)
        return vanishing == z

    def _may_vanish(self, polynomial: fmpq_mpoly, numerator: fmpq_mpoly) -> bool:
        """Return whether the ball of a polynomial at the sample, with the numerator for z, does not exclude 0."""
        bits = _LEAST_BITS + _BITS_PER_COEFFICIENT_BIT * (_coefficient_bits(polynomial) + _coefficient_bits(numerator))
        with ctx.workprec(bits):
            sample = _sample(sp.Tuple(*self._meanings))
            point = [balls(meaning, sample) for meaning in self._meanings]
            z = _value(numerator, [*point, arb(0)])
            return bool(_value(polynomial, [*point, z]).contains(0))


def _value(polynomial: fmpq_mpoly, point: list[arb]) -> arb:
    """Return a polynomial at a point, by products alone, since Arb's power of a ball that holds 0 is undefined."""
    powers = [[arb(1)] for _ in point]
    for coordinate, table, degree in zip(point, powers, polynomial.degrees(), strict=True):
        while len(table) <= degree:
            table.append(table[-1] * coordinate)
    total = arb(0)
    for exponents, coefficient in polynomial.terms():
        total += math.prod((table[n] for table, n in zip(powers, exponents, strict=True)), start=arb(coefficient))
    return total


def _coefficient_bits(polynomial: fmpq_mpoly) -> int:
    return max(int(coefficient.height_bits()) for coefficient in polynomial.coeffs())


def _remainder(polynomial: fmpq_mpoly, relation: fmpq_mpoly, position: int) -> fmpq_mpoly:
    """Lower the degree of a polynomial in one generator below that of its relation, by pseudo-division.

    Each step multiplies the polynomial by the relation's leading coefficient and subtracts a multiple of the relation.
    So a polynomial that stands for 0 still does. Raises TooLargeError.
    """
    generator = polynomial.context().gen(position)
    degree = relation.degrees()[position]
    leading = relation // generator**degree
    while polynomial.degrees()[position] >= degree:
        if len(polynomial) * len(relation) > _MOST_TERMS:
            raise TooLargeError
        polynomial = leading * polynomial - polynomial // generator**degree * relation
    return polynomial


def _check_size_of_resultant(first: fmpq_mpoly, second: fmpq_mpoly, position: int) -> None:
    """Raise TooLargeError if the resultant in the variable at this position might be slow to compute and to factor.

    With the degrees m and n in that variable, it is a sum of products of n coefficients of the first polynomial and
    m of the second. That bounds its degrees, the number of its terms, and roughly the size of its coefficients.
    """
    m = int(first.degrees()[position])
    n = int(second.degrees()[position])
    degrees = [n * int(a) + m * int(b) for a, b in zip(first.degrees(), second.degrees(), strict=True)]
    degrees[position] = 0
    monomial_count = math.prod(degree + 1 for degree in degrees)
    product_count = math.comb(len(first) + n - 1, n) * math.comb(len(second) + m - 1, m)
    bits = n * _coefficient_bits(first) + m * _coefficient_bits(second)
    if degrees[-1] > _HIGHEST_DEGREE or min(monomial_count, product_count) > _MOST_TERMS or bits > _MOST_BITS:
        raise TooLargeError
