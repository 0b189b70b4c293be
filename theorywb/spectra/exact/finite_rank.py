"""Kernels of finite rank, whose operator is a matrix.

Write the kernel as K(x, y) = g(x)ᵀC g(y), with a vector g of linearly independent functions and an invertible symmetric
matrix C. Let M = ∫g gᵀf be the matrix of their *moments* under the density f. The operator maps the function vᵀg to
(CMv)ᵀg. So its nonzero eigenvalues are those of CM, an eigenvector v with vᵀMv = 1 gives a normalised eigenfunction,
and det(I + zK) = det(I + zCM).

Most of the work is to find g and C with the right rank. `separable` writes the kernel as a sum of products, `moments`
integrates them, and `exact_matrices` removes the dependent functions, with a proof for every entry that it takes as 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import mpmath as mp
import numpy as np
import sympy as sp
from flint import acb, acb_mat, acb_poly, arb, ctx

from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.complex_balls import complex_ball, complex_ball_matrix
from theorywb.formulas.evaluate import as_balls, ball_estimate, settled
from theorywb.formulas.symbols import INDEX, X, Z
from theorywb.intervals.line_function import LineFunction
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import Level
from theorywb.spectra.exact.closed_form import CHECKED_DIGITS, ClosedForm
from theorywb.spectra.exact.exact_matrices import determinant_coefficients, echelon, is_zero
from theorywb.spectra.exact.moments import DECIDING_BITS, Moments
from theorywb.spectra.exact.precision import AdaptivePrecision
from theorywb.spectra.exact.separable import MAX_FUNCTIONS, Products, products_on_each_side

Eigenpair = tuple[sp.Expr, sp.Expr]  # an eigenvalue, and its normalised eigenfunction as a formula in X

_T = sp.Dummy("t")  # the variable of the polynomial inside a _LogPolynomial

# Eigenpairs are written out only from a determinant with at most so many operations. It is a matter of taste.
_MOST_READABLE_OPERATIONS = 120

# These precisions are tuned to be generous, since the determinant of a matrix of moments cancels heavily.
_DETERMINANT_BITS = 2048  # at which the written determinant is evaluated for its check
_EIGENVECTOR_BITS = 256  # of the eigenvectors, before the allowance for ill-conditioning
_EIGENFUNCTION_FLOOR = 1e-30  # the absolute error that is stated for an eigenfunction, which matters only at its zeros

# A moment's formula may differ from quadrature by this share of its scale, and by so many times the quadrature's
# estimated error. Both are tuned: a wrong formula is wrong by far more, and smaller ones would refuse right formulas.
_MOMENT_TOLERANCE = 1e-9
_QUADRATURE_ERRORS = 3


class _LogPolynomial(sp.Function):
    """_LogPolynomial(j, z, p) is the j-th derivative of log p at z, for a polynomial p in _T.

    It stays unevaluated while z is the symbol Z, and is written out once z is anything else. That avoids a trap: before
    SymPy takes the logarithm of a polynomial in one positive symbol, it isolates the real roots of the derivative,
    which takes minutes at a high degree or with long coefficients. Both methods are SymPy's hooks.
    """

    @classmethod
    def eval(cls, order: sp.Integer, z: sp.Expr, polynomial: sp.Expr) -> sp.Expr | None:
        """Return the derivative written out, or None to tell SymPy that it stays unevaluated."""
        if z == Z:
            return None
        derivative = sp.log(polynomial)
        for _ in range(int(order)):
            derivative = sp.diff(derivative, _T)
        return derivative.xreplace({_T: z})

    def _eval_derivative(self, _: sp.Symbol) -> sp.Expr:
        order, z, polynomial = self.args
        return _LogPolynomial(order + 1, z, polynomial)


@dataclass(frozen=True)
class _DiagonalBlock:
    """A _DiagonalBlock is a group of the functions g that the operator does not mix with the others.

    Attributes
    ----------
    indices
        The positions of those functions in g.
    matrix
        The block B of CM in those rows and columns.
    coefficients
        The coefficients of det(I + zB) from the constant up, or None if they are too long to write out.
    """

    indices: list[int]
    matrix: sp.Matrix
    coefficients: list[sp.Expr] | None

    @property
    def determinant(self) -> sp.Expr:
        """det(I + ZB), as a polynomial if possible, and otherwise unevaluated."""
        if self.coefficients:
            return sp.Add(*(coefficient * Z**j for j, coefficient in enumerate(self.coefficients)))
        return sp.Determinant(sp.ImmutableMatrix(sp.eye(len(self.indices)) + Z * self.matrix))

    def eigenvectors(self) -> list[tuple[sp.Expr, sp.Matrix]] | None:
        """Return the descending eigenvalues of a block of one or two rows, each with an eigenvector.

        None means that the formulas would be too long, or that the block is triangular, for which they may fail.
        """
        if not self.coefficients or sum(map(sp.count_ops, self.coefficients)) > _MOST_READABLE_OPERATIONS:
            return None
        trace = self.coefficients[1]
        if len(self.indices) == 1:
            return [(trace, sp.Matrix([1]))]
        b = self.matrix
        if 0 in (b[0, 1], b[1, 0]):
            return None
        determinant = self.coefficients[2]
        root = sp.sqrt(sp.factor_terms(sp.expand(trace**2 - 4 * determinant)))
        eigenvalues = [(trace + sign * root) / 2 for sign in (1, -1)]
        return [(value, sp.Matrix([1, (value - b[0, 0]) / b[0, 1]])) for value in eigenvalues]


@dataclass(frozen=True)
class FiniteRankForm(ClosedForm):
    """A FiniteRankForm is a problem whose kernel is g(x)ᵀC g(y), and whose moments have closed forms.

    Attributes
    ----------
    functions
        The column g, of functions that are linearly independent where the density is positive.
    coefficients
        The invertible matrix C.
    moments
        The matrix M.
    conditions
        The inequalities among the parameters that were assumed to put kinks in order. The formulas hold under these.
    """

    family = "finite-rank kernels"

    problem: Problem
    functions: sp.Matrix
    coefficients: sp.Matrix
    moments: sp.Matrix
    conditions: tuple[sp.Basic, ...]
    _polynomial_by_precision: dict[int, acb_poly] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def recognise(cls, problem: Problem) -> FiniteRankForm:
        """Find g, C and M. The moments are confirmed by quadrature, and the rank is proved by det M > 0."""
        values = problem.sample_values
        sides = products_on_each_side(problem.kernel.expr, values)
        spanning = _spanning_functions(sides)
        integrals = Moments(problem.density, spanning, values)
        matrix, independent = _in_independent_functions(sides, spanning, integrals)

        # The matrix may still be singular, as that of (1 + x)(1 + y) in the functions 1 and x is. Being symmetric, it
        # equals RᵀCR, where R is its reduced echelon form and C is its part in the pivot rows and columns.
        mixing, pivots = echelon(matrix, integrals)
        g = mixing * independent

        products = g * g.T
        # The longest product is integrated first: if any has no formula, it is likely to be that one.
        moment_of = {product: integrals.integral(product) for product in reversed(dict.fromkeys(products))}
        moments = products.applyfunc(moment_of.get)
        _compare_with_quadrature(problem.substituted(values), g, moment_of, integrals)
        _prove_independent(moments, integrals)
        return cls(problem, g, matrix.extract(pivots, pivots), moments, tuple(dict.fromkeys(integrals.conditions)))

    @property
    def rank(self) -> int:
        return len(self.functions)

    @property
    def is_general(self) -> bool:
        return not self.conditions

    @cached_property
    def _operator(self) -> sp.Matrix:
        """The matrix CM."""
        return self.coefficients * self.moments

    @cached_property
    def _blocks(self) -> list[_DiagonalBlock]:
        """The diagonal blocks of CM. Under a symmetric density, for example, even and odd functions do not mix."""
        blocks = []
        for indices in self._operator.connected_components():
            matrix = self._operator.extract(indices, indices)
            blocks.append(_DiagonalBlock(indices, matrix, determinant_coefficients(matrix)))
        return blocks

    @cached_property
    def determinant(self) -> sp.Expr:
        return sp.Mul(*(block.determinant for block in self._blocks))

    @property
    def logdet(self) -> sp.Expr:
        """D(Z), with the logarithm of a polynomial kept from SymPy, for the reason that `_LogPolynomial` gives."""
        if self.determinant.has(sp.Determinant):
            return super().logdet
        return _LogPolynomial(0, Z, self.determinant.xreplace({Z: _T}))

    def determinant_at(self, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        """Evaluate the written determinant in balls, which also handle its unevaluated blocks."""
        with ctx.workprec(_DETERMINANT_BITS):
            known = {name: complex_ball(value) for name, value in values.items()}
            determinant = complex_ball(self.determinant, known).real
            return sp.Float(ball_estimate(determinant).value, CHECKED_DIGITS)

    @cached_property
    def expansion(self) -> sp.Expr:
        """D(Z) tends to rank·log Z + log det CM. The constant is left out if a block's determinant is not written."""
        leading = self.rank * sp.log(Z)
        block_determinants = [block.coefficients[-1] for block in self._blocks if block.coefficients]
        if len(block_determinants) < len(self._blocks):
            return leading
        return leading + sp.log(sp.Mul(*block_determinants))

    @cached_property
    def eigenpairs(self) -> list[Eigenpair]:
        """All the eigenpairs, block by block. It is empty unless each block has at most two rows and short formulas."""
        # The sizes are tested without `_blocks`, which would work out the determinants of large blocks for nothing.
        if any(len(indices) > 2 for indices in self._operator.connected_components()):
            return []
        pairs = []
        for block in self._blocks:
            eigenvectors = block.eigenvectors()
            if eigenvectors is None:
                return []
            g = self.functions.extract(block.indices, [0])
            moments = self.moments.extract(block.indices, block.indices)
            for eigenvalue, v in eigenvectors:
                pairs.append((eigenvalue, v.dot(g) / sp.sqrt(v.dot(moments * v))))
        return pairs

    @cached_property
    def descending_eigenpairs(self) -> list[Eigenpair]:
        """The eigenpairs in descending order. It is empty unless one order is proved for all values of the parameters.

        The order is found at the sample values, and then the sign of each gap must follow from its formula.
        """
        if not self.eigenpairs or len(self._blocks) == 1:
            return self.eigenpairs
        values = self.problem.sample_values
        pairs = sorted(self.eigenpairs, key=lambda pair: -sp.re(pair[0].xreplace(values).evalf(40)))
        for (larger, _), (smaller, _) in pairwise(pairs):
            if not sp.factor_terms(larger - smaller).is_nonnegative:
                return []
        return pairs

    @property
    def eigenvalues(self) -> sp.Expr | None:
        return _by_index([eigenvalue for eigenvalue, _ in self.descending_eigenpairs])

    @property
    def eigenfunctions(self) -> sp.Expr | None:
        return _by_index([eigenfunction for _, eigenfunction in self.descending_eigenpairs])

    def levels(self, count: int, bits: int) -> list[Level] | None:
        """Evaluate the formulas for the eigenvalues if there are any, as complex balls for their special functions."""
        formulas = [eigenvalue for eigenvalue, _ in self.descending_eigenpairs[:count]]
        if not formulas:
            return None
        values = AdaptivePrecision().evaluate(lambda: [complex_ball(formula).real for formula in formulas], bits)
        return [(value, 1) for value in values]

    def determinant_ball(self, z: acb) -> acb:
        """Return det(I + zCM), whose coefficients are those of the characteristic polynomial of −CM in reverse."""
        if ctx.prec not in self._polynomial_by_precision:
            known: dict[sp.Expr, acb] = {}
            negated = -complex_ball_matrix(self.coefficients, known) * complex_ball_matrix(self.moments, known)
            coefficients = [coefficient.real for coefficient in reversed(negated.charpoly().coeffs())]
            self._polynomial_by_precision[ctx.prec] = acb_poly(coefficients)
        return self._polynomial_by_precision[ctx.prec](z)

    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        """Return vᵀg(x) for the leading eigenvectors v. Its terms may cancel, so it is evaluated in balls."""
        count = sum(multiplicity for _, multiplicity in levels)
        columns = []
        for vector in self._leading_eigenvectors(count):
            terms = (sp.Rational(weight) * g for weight, g in zip(vector, self.functions, strict=True))
            columns.append(settled(sp.Add(*terms), lambda: {X: as_balls(x)}))
        values = np.column_stack(columns)
        return Estimate(values, 2 * np.finfo(float).eps * abs(values) + _EIGENFUNCTION_FLOOR, "estimate")

    def _leading_eigenvectors(self, count: int) -> list[list[sp.Float]]:
        """Return the first eigenvectors v of CM in high precision, orthonormal with respect to M.

        With M = LLᵀ the functions L⁻¹g are orthonormal, and in their terms the operator is the symmetric matrix LᵀCL.
        Its eigenvectors are orthogonal even for a repeated eigenvalue, and L⁻ᵀ maps them to those of CM.
        """
        log_condition = float(AdaptivePrecision().evaluate(self._condition_number, bits=10).log())
        bits = _EIGENVECTOR_BITS + 2 * int(log_condition / np.log(2))  # twice the bits that may be lost, to be safe
        with ctx.workprec(2 * bits), mp.workprec(bits):
            coefficients = _mpmath_matrix(self.coefficients)
            lower = mp.cholesky(_mpmath_matrix(self.moments), tol=0)
            _, ascending_vectors = mp.eigsy(lower.T * coefficients * lower)
            vectors = mp.inverse(lower.T) * ascending_vectors
            return [[sp.Float(w, precision=bits) for w in vectors[:, self.rank - 1 - k]] for k in range(count)]

    def _condition_number(self) -> arb:
        """Return a generous measure of how much the eigenvectors magnify rounding errors.

        It is the product of two ratios. ΠM_kk/det M grows as the functions become nearly dependent, and
        (tr CM)^rank/det CM is at least the ratio of the largest eigenvalue to the smallest.
        """
        moments = complex_ball_matrix(self.moments, {})
        diagonal_product = np.prod([moments[k, k] for k in range(self.rank)])
        operator = complex_ball_matrix(self.coefficients, {}) * moments
        return (diagonal_product / moments.det() * operator.trace() ** self.rank / operator.det()).real


def _spanning_functions(sides: list[Products]) -> list[sp.Expr]:
    """Return every function in the products, the simplest first, so that those are the ones that elimination keeps."""
    functions: set[sp.Expr] = set()
    for products in sides:
        for pair in products:
            functions.update(pair)
    if len(functions) > MAX_FUNCTIONS:
        raise NoClosedFormError(f"the kernel is made of more than {MAX_FUNCTIONS} functions")
    return sorted(functions, key=lambda function: (sp.count_ops(function), sp.default_sort_key(function)))


def _in_independent_functions(
    sides: list[Products], spanning: list[sp.Expr], integrals: Moments
) -> tuple[sp.Matrix, sp.Matrix]:
    """Return the kernel's matrix of coefficients in independent ones of the `spanning` functions, and their column.

    In independent functions the coefficients are unique. So here it can be proved that the matrix is symmetric, and
    the same on both `sides` of the diagonal.
    """
    relations, kept = echelon(_coordinate_matrix(spanning, integrals), integrals)
    matrices = [relations * _coefficient_matrix(products, spanning) * relations.T for products in sides]
    matrix, *on_other_side = matrices
    for other in (*on_other_side, matrix.T):
        if not all(is_zero(entry, integrals) for entry in other - matrix):
            raise NoClosedFormError("the kernel is not the same symmetric sum of products on both sides of x = y")
    return matrix, sp.Matrix([spanning[j] for j in kept])


def _coordinate_matrix(functions: list[sp.Expr], integrals: Moments) -> sp.Matrix:
    """Return a matrix with the coordinates of each function as a column, so that its columns have their relations."""
    columns = [integrals.coordinates(function) for function in functions]
    keys = dict.fromkeys(key for column in columns for key in column)
    return sp.Matrix([[column.get(key, 0) for column in columns] for key in keys])


def _coefficient_matrix(products: Products, functions: list[sp.Expr]) -> sp.Matrix:
    return sp.Matrix([[products.get((g, h), 0) for h in functions] for g in functions])


def _compare_with_quadrature(
    problem: Problem, g: sp.Matrix, moment_of: dict[sp.Expr, sp.Expr], integrals: Moments
) -> None:
    """Raise NoClosedFormError unless quadrature confirms the formula of each moment at the sample values.

    A moment M_ij may be 0, so it is judged on the scale √(M_ii M_jj), which bounds it by the Cauchy–Schwarz inequality.
    """
    values = {product: integrals.at_sample_values(moment) for product, moment in moment_of.items()}
    scales = {a * b: float(abs(values[a * a] * values[b * b]).sqrt()) for a in g for b in g}
    for product, value in values.items():
        try:
            reference = problem.density.integral(LineFunction(product.xreplace(integrals.values), what="moment"))
        except (InputError, NoAnswerError):
            raise NoClosedFormError(
                "the integrals of the kernel's functions under the density could not be checked numerically"
            ) from None
        gap = float(abs(value - float(reference.value)))
        if not gap <= _MOMENT_TOLERANCE * scales[product] + _QUADRATURE_ERRORS * reference.error:
            raise NoClosedFormError(
                "the formula for an integral under the density disagrees with numerical integration"
            )


def _prove_independent(moments: sp.Matrix, integrals: Moments) -> None:
    """Raise NoClosedFormError unless det M > 0, which rules out any relation that the coordinates did not show."""
    with ctx.workprec(DECIDING_BITS):
        numbers = acb_mat([[integrals.at_sample_values(entry) for entry in row] for row in moments.tolist()])
        if not numbers.det().real > 0:
            raise NoClosedFormError("the functions that make up the kernel cannot be proved linearly independent")


def _by_index(formulas: list[sp.Expr]) -> sp.Expr | None:
    """Return one formula in INDEX that picks among these and is 0 beyond them, or None if there are none."""
    if not formulas:
        return None
    cases = [(formula, sp.Eq(INDEX, k)) for k, formula in enumerate(formulas)]
    return sp.Piecewise(*cases, (0, True))


def _mpmath_matrix(matrix: sp.Matrix) -> mp.matrix:
    """Return the midpoints of a real matrix of formulas, evaluated at flint's current precision."""
    rows = complex_ball_matrix(matrix, {}).tolist()
    return mp.matrix([[ball_estimate(entry.real).value for entry in row] for row in rows])
