"""Exact algebra on formulas: factoring, zero tests, linear algebra, and polynomials in one variable.

Each function turns its formulas into quotients of polynomials, computes with those in FLINT, and writes the result as a
formula again. `field` explains that representation. Nothing is rounded, so a result equals what was asked for wherever
both are defined. A function that says so raises TooLargeError if the polynomials grow too long.
"""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import combinations

import sympy as sp

from theorywb.algebra.field import Field, Quotient, TooLargeError, undistributed_product
from theorywb.algebra.radicals import is_zero_with_roots

# These limits are tuned. Larger ones would decide more formulas, and take longer to give up on the others.
_MOST_POLES = 24  # of a function that is split into partial fractions, with their multiplicities
_NESTED_ROOTS = 3  # the depth to which a zero test multiplies out roots within roots
_MOST_LOGS = 4  # logarithms of numbers, among which related pairs are looked for

# The ratio of two logarithms is guessed from its digits, and the guess is then proved. So these only save work.
_RATIO_DIGITS = 30
_RATIO_TOLERANCE = 1e-25  # leaves five of those digits to rounding
_LARGEST_RATIO = 9  # with the next limit, this keeps the powers in the proof small
_LARGEST_DENOMINATOR = 8  # of the ratio

_MADE_OF_EXPONENTIALS = [sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh, sp.sech]

QuotientMatrix = list[list[Quotient]]


# Factoring and zero tests.


def factor(expr: sp.Expr) -> sp.Expr:
    """Return the formula over one denominator, in lowest terms and factored. A sum that is too large stays as it is.

    >>> u = sp.exp(sp.Rational("0.4827163159"))
    >>> factor(u**2 + 2 * u + 1)
    (1 + exp(4827163159/10000000000))**2
    """
    return undistributed_product(_factors(sp.sympify(expr, strict=True)))  # `strict` accepts numbers, and never text


def _factors(expr: sp.Expr) -> list[sp.Expr]:
    """Return the factors of a formula. Only sums are factored, so an existing product is never multiplied out."""
    if expr.is_Mul:
        return [part for argument in expr.args for part in _factors(argument)]
    if expr.is_Pow and expr.exp.is_Integer:
        return [part**expr.exp for part in _factors(expr.base)]
    if expr.is_Pow:  # (ab)^p is not a^p b^p if a and b are negative, so the base stays in one piece
        return [factor(expr.base) ** expr.exp]
    if expr.is_Add:
        with suppress(TooLargeError):
            field = Field([expr])
            return field.factors(field(expr))
    return [expr]


def is_zero(expr: sp.Expr) -> bool:
    """Return whether algebra proves the formula to be 0 wherever it is defined. False proves nothing.

    The formula is replaced by its numerator, multiplied out, which is 0 exactly where the formula is. Circular and
    hyperbolic functions are written as exponentials first, so that their identities become those of polynomials.

    >>> x = sp.Symbol("x")
    >>> is_zero(sp.cos(x) ** 2 + sp.sin(x) ** 2 - 1), is_zero(sp.sqrt(x**2) - x)
    (True, False)
    """
    expr = sp.expand_log(expr).rewrite(_MADE_OF_EXPONENTIALS, sp.exp)
    try:
        for _ in range(_NESTED_ROOTS):
            previous = expr
            expr = _expanded_numerator(expr)
            if expr in (0, previous):
                break
    except TooLargeError:
        return False
    return expr == 0


def is_zero_thoroughly(expr: sp.Expr) -> bool:
    """Return whether `is_zero`, or else the slower elimination of roots, proves the formula to be 0.

    >>> denested = sp.sqrt(5 + 2 * sp.sqrt(6)) - sp.sqrt(2) - sp.sqrt(3)
    >>> is_zero(denested), is_zero_thoroughly(denested)
    (False, True)
    """
    return is_zero(expr) or is_zero_with_roots(expr)


def _expanded_numerator(expr: sp.Expr) -> sp.Expr:
    """Return the numerator of a formula, multiplied out.

    Writing it as a formula lets SymPy merge the powers of one base, so (√(a + b))² becomes a + b. That uncovers the
    roots within, for another round.
    """
    field = Field([expr])
    numerator = field.expanded(field.reduced(field(expr).top))
    return sp.Add(*(_with_whole_powers_expanded(term) for term in sp.Add.make_args(numerator)))


def _with_whole_powers_expanded(term: sp.Expr) -> sp.Expr:
    """Write (a + b)^(3/2) as a(a + b)^(1/2) + b(a + b)^(1/2), so that terms with the same root can cancel."""
    for part in sp.Mul.make_args(term):
        is_power_of_sum = part.is_Pow and part.base.is_Add
        if is_power_of_sum and part.exp.is_Rational and not part.exp.is_Integer and part.exp > 1:
            return sp.Add(*(_with_whole_powers_expanded(term / part.base) * summand for summand in part.base.args))
    return term


def with_related_logs(expr: sp.Expr) -> sp.Expr:
    """Return the formula with log b written as (p/q) log a, wherever two of its positive numbers have b^q = a^p.

    The two logarithms would otherwise be independent variables, and could not cancel.

    >>> g = (1 + sp.sqrt(5)) / 2
    >>> with_related_logs(sp.log(g + 1) / sp.log(g))
    2
    """
    logs = [part for part in sp.ordered(expr.atoms(sp.log)) if part.is_number and part.args[0].is_positive]
    for kept, other in combinations(logs[:_MOST_LOGS], 2):
        ratio = _proved_ratio(other, kept)
        if ratio is not None:
            return with_related_logs(expr.xreplace({other: ratio * kept}))
    return expr


def _proved_ratio(log_b: sp.Expr, log_a: sp.Expr) -> sp.Rational | None:
    """Return log b / log a if it is a small fraction p/q, or None. Digits suggest it, and b^q − a^p = 0 proves it."""
    ratio = (log_b / log_a).evalf(_RATIO_DIGITS)
    if not (ratio.is_Float and abs(ratio) < _LARGEST_RATIO):
        return None
    guess = sp.Rational(str(ratio)).limit_denominator(_LARGEST_DENOMINATOR)
    is_close = guess != 0 and abs(guess - ratio) < _RATIO_TOLERANCE
    if is_close and is_zero_thoroughly(log_b.args[0] ** guess.q - log_a.args[0] ** guess.p):
        return guess
    return None


def count_terms(expr: sp.Expr) -> int:
    """Return a bound on the number of terms of a formula when it is multiplied out, without doing that.

    The n-th power of a sum of m terms has at most C(m + n − 1, n), the number of monomials of that degree. A
    negative power counts like the positive one, since a denominator is multiplied out too.

    >>> x, y = sp.symbols("x y")
    >>> count_terms((1 + x + y) ** 10 * (1 + x))
    132
    """
    if expr.is_Add:
        return sum(map(count_terms, expr.args))
    if expr.is_Mul:
        return math.prod(map(count_terms, expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        exponent = abs(int(expr.exp))
        return math.comb(count_terms(expr.base) + exponent - 1, exponent)
    return 1


# Linear algebra.


def determinant_ratio(top: sp.Matrix, bottom: sp.Matrix) -> sp.Expr:
    """Return det(top)/det(bottom), factored. It may be short though both determinants are long.

    Raises TooLargeError.
    """
    field = Field([*top, *bottom])
    numerator = field.eliminate(top, above=False).determinant
    denominator = field.eliminate(bottom, above=False).determinant
    return field.factored(numerator * denominator**-1)


def characteristic_coefficients(matrix: sp.Matrix) -> list[sp.Expr]:
    """Return the coefficients c_k of det(I + zB) = Σ c_k z^k for the matrix B, from the constant up.

    The Faddeev–LeVerrier recurrence needs no pivots. From c_0 = 1 and P_0 = 0, it is

        P_k = B (c_(k−1) I − P_(k−1)),    c_k = tr P_k / k.

    Raises TooLargeError.
    """
    field = Field(matrix)
    zero = field(sp.S.Zero)
    size = matrix.rows
    b = [list(map(field, row)) for row in matrix.tolist()]
    p = [[zero] * size for _ in range(size)]
    c = [field.one]
    for k in range(1, size + 1):
        p = _matrix_product(b, _scalar_minus_matrix(c[-1], p), zero)
        trace = sum((p[i][i] for i in range(size)), zero)
        c.append(trace * field(sp.Rational(1, k)))
    return [field.factored(coefficient) for coefficient in c]


def _scalar_minus_matrix(scalar: Quotient, matrix: QuotientMatrix) -> QuotientMatrix:
    """Return scalar·I − matrix."""
    difference = [[-entry for entry in row] for row in matrix]
    for i, row in enumerate(difference):
        row[i] = scalar + row[i]
    return difference


def _matrix_product(left: QuotientMatrix, right: QuotientMatrix, zero: Quotient) -> QuotientMatrix:
    """Return the product of two square matrices, whose field has this `zero`."""
    indices = range(len(right))
    return [[sum((row[m] * right[m][j] for m in indices), zero) for j in indices] for row in left]


def reduced_echelon(matrix: sp.Matrix, first_row: int, first_column: int) -> sp.Matrix:
    """Return the lower right corner of the reduced echelon form, for generic values of the parameters.

    For a system [A | b] with an invertible A, the columns after those of A hold the solution. Only the corner is
    written as formulas, which is the slow step. Raises TooLargeError.
    """
    field = Field(matrix)
    rows = field.eliminate(matrix, above=True).rows
    return sp.Matrix([[field.factored(entry) for entry in row[first_column:]] for row in rows[first_row:]])


# Polynomials and rational functions.


def coefficients(expr: sp.Expr, variable: sp.Symbol) -> list[sp.Expr] | None:
    """Return the factored coefficients of a polynomial in the variable, from the constant up.

    The result is None for any other function of the variable, and [0] for 0. Raises TooLargeError.
    """
    if not expr.is_polynomial(variable):
        return None
    field = Field([expr, variable])
    quotient = field(expr)
    x = field(variable).top
    ascending: list[sp.Expr] = []
    rest = field.reduced(quotient.top)
    while not ascending or not rest.is_zero():
        rest, constant = divmod(rest, x)
        ascending.append(field.factored(Quotient(constant, quotient.bottom)))
    return ascending


def rational_terms(expr: sp.Expr, variables: list[sp.Symbol]) -> dict[tuple[int, ...], sp.Rational] | None:
    """Return the coefficient of each monomial of a polynomial, keyed by the powers of the variables in their order.

    The result is None unless the formula is a polynomial in them with rational coefficients. Raises TooLargeError.
    """
    field = Field([expr, *variables])
    quotient = field(expr)
    if set(field.variables) != set(variables) or not quotient.bottom.is_constant():
        return None
    positions = [field.variables.index(variable) for variable in variables]
    denominator = int(quotient.bottom.leading_coefficient())
    terms = {}
    for exponents, numerator in quotient.top.terms():
        monomial = tuple(int(exponents[position]) for position in positions)
        terms[monomial] = sp.Rational(int(numerator), denominator)
    return terms


def partial_fractions(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return a rational function as a polynomial plus terms c·xʲ/qᵐ.

    Each q is a monic irreducible factor of the denominator, and j is below its degree. Raises TooLargeError.

    >>> x = sp.Symbol("x")
    >>> partial_fractions(x**2 / (x**2 - 1), x)
    1 - 1/(2*(x + 1)) + 1/(2*(x - 1))
    """
    numerator, poles = over_poles(expr, x)
    degrees = {pole: len(coefficients(pole, x) or []) - 1 for pole in poles}
    if sum(degrees[pole] * multiplicity for pole, multiplicity in poles.items()) > _MOST_POLES:
        raise TooLargeError
    denominator = sp.Mul(*(pole**multiplicity for pole, multiplicity in poles.items()))
    polynomial_part, remainder = divide(numerator, denominator, x)
    fractions = []
    for pole, multiplicity in poles.items():
        for m in range(1, multiplicity + 1):
            fractions += [x**j / pole**m for j in range(degrees[pole])]
    return polynomial_part + _as_combination(remainder, denominator, fractions, x)


def over_poles(expr: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, dict[sp.Expr, int]]:
    """Write a rational function as N / Π qᵐ with monic irreducible q. Return N, and the power m of each q."""
    numerator = sp.S.One
    poles = {}
    for part in sp.Mul.make_args(factor(expr)):
        base, exponent = part.as_base_exp()
        ascending = coefficients(base, x) if base.has(x) and exponent < 0 else None
        if ascending:
            leading = ascending[-1]
            monic = sp.Add(*(factor(c / leading) * x**j for j, c in enumerate(ascending)))
            poles[monic] = int(-exponent)
            numerator *= leading**exponent
        else:
            numerator *= part
    return numerator, poles


def divide(top: sp.Expr, monic: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, list[sp.Expr]]:
    """Divide a polynomial by a monic one. Return the quotient, and the remainder's coefficients from the constant up.

    Raises TooLargeError.
    """
    divisor = coefficients(monic, x)
    remainder = coefficients(top, x)
    if divisor is None or remainder is None:
        raise TooLargeError  # `factor` has left a sum that was too large to put over one denominator
    quotient = sp.S.Zero
    while len(remainder) >= len(divisor):
        shift = len(remainder) - len(divisor)
        leading = remainder.pop()  # subtracting leading·x^shift·monic cancels this term
        quotient += leading * x**shift
        remainder[shift:] = [factor(a - leading * b) for a, b in zip(remainder[shift:], divisor[:-1], strict=True)]
    return quotient, remainder


def _as_combination(numerator: list[sp.Expr], denominator: sp.Expr, fractions: list[sp.Expr], x: sp.Symbol) -> sp.Expr:
    """Write a proper fraction, whose numerator is given by its coefficients, as a combination of partial fractions.

    Multiplying by the denominator and comparing the powers of x gives a square linear system. It has one solution,
    since the partial fractions are a basis of the proper fractions with this denominator.
    """
    size = len(fractions)
    columns = [coefficients(fraction * denominator, x) or [] for fraction in fractions]
    columns.append(numerator)
    system = sp.Matrix(size, size + 1, lambda i, j: columns[j][i] if i < len(columns[j]) else 0)
    weights = reduced_echelon(system, 0, size)
    return sp.Add(*(weight * fraction for weight, fraction in zip(weights, fractions, strict=True)))
