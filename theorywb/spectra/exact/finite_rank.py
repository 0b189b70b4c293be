"""Kernels of finite rank, K = Σ C_ij g_i(x)g_j(y): the operator is the matrix CM, with the moments M = ∫ggᵀf."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import mpmath as mp
import numpy as np
import sympy as sp
from flint import acb, acb_mat, acb_poly, arb, ctx

from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import as_balls, ball_estimate, settled
from theorywb.formulas.symbols import INDEX, X, Z
from theorywb.intervals.line_function import LineFunction
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import Level
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.exact.exact_matrices import determinant_coefficients, echelon, is_zero
from theorywb.spectra.exact.moments import Moments
from theorywb.spectra.exact.precision import Sharpener
from theorywb.spectra.exact.separable import MAX_FUNCTIONS, Products, sides

_T = sp.Dummy("t")
_SHORT = 120  # operations in a formula that is still worth reading


class _LogPolynomial(sp.Function):
    """A derivative of log p(z), from its order, z, and p in _T. It is written out once z is anything but Z.

    Before SymPy takes the logarithm of a polynomial in one positive symbol, it isolates the real roots of the
    derivative. That takes minutes at a high degree, or with long coefficients.
    """

    @classmethod
    def eval(cls, order: sp.Integer, z: sp.Expr, polynomial: sp.Expr) -> sp.Expr | None:
        return None if z == Z else reduce(sp.diff, [_T] * int(order), sp.log(polynomial)).xreplace({_T: z})

    def _eval_derivative(self, _: sp.Symbol) -> sp.Expr:
        return _LogPolynomial(self.args[0] + 1, *self.args[1:])


@dataclass(frozen=True)
class FiniteRankForm(ClosedForm):
    family = "finite-rank kernels"

    problem: Problem
    functions: sp.Matrix  # g, linearly independent where the density is positive
    coefficients: sp.Matrix  # C, invertible
    moments: sp.Matrix  # M
    conditions: tuple[sp.Basic, ...]
    _polynomials: dict[int, acb_poly] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def recognise(cls, problem: Problem) -> FiniteRankForm:
        values = problem.sample_values
        products = sides(problem.kernel.expr, values)
        spanning = sorted({g for side in products for pair in side for g in pair}, key=_simplest_first)
        if len(spanning) > MAX_FUNCTIONS:
            raise NoClosedFormError(f"the kernel is made of more than {MAX_FUNCTIONS} functions")
        table = Moments(problem.density, spanning, values)
        matrix, kept = _in_independent_functions(products, spanning, table)
        mixing, pivots = echelon(matrix, table)  # C = mixingᵀ C[pivots, pivots] mixing
        g = mixing * sp.Matrix([spanning[j] for j in kept])
        # The longest first: if any moment has no formula, it is likely to be that one.
        found = {product: table.of(product) for product in reversed(dict.fromkeys(g * g.T))}
        moments = (g * g.T).applyfunc(found.get)
        _compare_with_quadrature(problem.substituted(values), g, found, table)
        with ctx.workprec(512):
            if not acb_mat([[table.value(entry) for entry in row] for row in moments.tolist()]).det().real > 0:
                raise NoClosedFormError("the kernel's functions cannot be proved independent")
        return cls(problem, g, matrix.extract(pivots, pivots), moments, tuple(dict.fromkeys(table.conditions)))

    @property
    def rank(self) -> int:
        return len(self.functions)

    @property
    def is_general(self) -> bool:
        return not self.conditions

    @cached_property
    def _operator(self) -> sp.Matrix:
        return self.coefficients * self.moments

    @cached_property
    def _blocks(self) -> list[tuple[list[int], list[sp.Expr] | None]]:
        """The indices of each diagonal block B of CM, and the coefficients of det(I + zB) if they can be written."""
        groups = self._operator.connected_components()
        return [(group, determinant_coefficients(self._operator.extract(group, group))) for group in groups]

    @cached_property
    def determinant(self) -> sp.Expr:
        return sp.Mul(
            *(
                sp.Add(*(c * Z**j for j, c in enumerate(found)))
                if found
                else sp.Determinant(sp.ImmutableMatrix(sp.eye(len(group)) + Z * self._operator.extract(group, group)))
                for group, found in self._blocks
            )
        )

    @property
    def logdet(self) -> sp.Expr:
        if self.determinant.has(sp.Determinant):
            return super().logdet
        return _LogPolynomial(0, Z, self.determinant.xreplace({Z: _T}))

    def determinant_at(self, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        with ctx.workprec(2048):
            known = {name: complex_ball(value) for name, value in values.items()}
            return sp.Float(ball_estimate(complex_ball(self.determinant, known).real).value, 30)

    @cached_property
    def expansion(self) -> sp.Expr:
        """The constant is the logarithm of the product of the eigenvalues."""
        tops = [found[-1] for _, found in self._blocks if found]
        return self.rank * sp.log(Z) + (sp.log(sp.Mul(*tops)) if len(tops) == len(self._blocks) else 0)

    @cached_property
    def eigenpairs(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """All the eigenpairs, in no order, if the blocks have at most two rows and the formulas are short."""
        if any(len(group) > 2 for group in self._operator.connected_components()):
            return []
        pairs = []
        for group, found in self._blocks:
            if not found or sum(map(sp.count_ops, found)) > _SHORT:
                return []
            block, g = self._operator.extract(group, group), self.functions.extract(group, [0])
            solved = [(found[1], sp.Matrix([1]))]
            if len(group) == 2:
                if 0 in (block[0, 1], block[1, 0]):
                    return []
                root = sp.sqrt(sp.factor_terms(sp.expand(found[1] ** 2 - 4 * found[2])))
                levels = [(found[1] + sign * root) / 2 for sign in (1, -1)]
                solved = [(level, sp.Matrix([1, (level - block[0, 0]) / block[0, 1]])) for level in levels]
            moments = self.moments.extract(group, group)
            pairs += [(level, v.dot(g) / sp.sqrt(v.dot(moments * v))) for level, v in solved]
        return pairs

    @cached_property
    def descending_eigenpairs(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """The eigenpairs in order, if the order is the same for all values of the parameters."""
        if not self.eigenpairs or len(self._blocks) == 1:
            return self.eigenpairs
        values = self.problem.sample_values
        pairs = sorted(self.eigenpairs, key=lambda pair: -sp.re(pair[0].xreplace(values).evalf(40)))
        gaps = (a[0] - b[0] for a, b in zip(pairs, pairs[1:], strict=False))
        return pairs if all(sp.factor_terms(gap).is_nonnegative for gap in gaps) else []

    def _indexed(self, part: int) -> sp.Expr | None:
        cases = [(pair[part], sp.Eq(INDEX, k)) for k, pair in enumerate(self.descending_eigenpairs)]
        return sp.Piecewise(*cases, (0, True)) if cases else None

    @property
    def eigenvalues(self) -> sp.Expr | None:
        return self._indexed(0)

    def levels(self, count: int, bits: int) -> list[Level] | None:
        formulas = [level for level, _ in self.descending_eigenpairs[:count]]
        if not formulas:
            return None
        return [(value, 1) for value in Sharpener()(lambda: [complex_ball(level).real for level in formulas], bits)]

    @property
    def eigenfunctions(self) -> sp.Expr | None:
        return self._indexed(1)

    def determinant_ball(self, z: acb) -> acb:
        if ctx.prec not in self._polynomials:
            known: dict[sp.Expr, acb] = {}
            negated = -_matrix(self.coefficients, known) * _matrix(self.moments, known)
            self._polynomials[ctx.prec] = acb_poly([c.real for c in negated.charpoly().coeffs()[::-1]])
        return self._polynomials[ctx.prec](z)

    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        """With M = LLᵀ the functions L⁻¹g are orthonormal, and in their terms the operator is the symmetric LᵀCL."""

        def spread() -> arb:
            moments = _matrix(self.moments, {})
            diagonal = np.prod([moments[k, k] for k in range(self.rank)])
            operator = _matrix(self.coefficients, {}) * moments
            return (diagonal / moments.det() * operator.trace() ** self.rank / operator.det()).real

        bits = 256 + 2 * int(float(Sharpener()(spread, 10).log()) / np.log(2))
        with ctx.workprec(2 * bits), mp.workprec(bits):
            c, m = (
                mp.matrix([[ball_estimate(entry.real).value for entry in row] for row in _matrix(given, {}).tolist()])
                for given in (self.coefficients, self.moments)
            )
            lower = mp.cholesky(m, tol=0)
            vectors = mp.inverse(lower.T) * mp.eigsy(lower.T * c * lower)[1]
            count = sum(repeats for _, repeats in levels)
            weights = [[sp.Float(w, precision=bits) for w in vectors[:, self.rank - 1 - k]] for k in range(count)]
        functions = [sp.Add(*(sp.Rational(w) * g for w, g in zip(row, self.functions, strict=True))) for row in weights]
        values = np.column_stack([settled(function, lambda: {X: as_balls(x)}) for function in functions])
        return Estimate(values, 2 * np.finfo(float).eps * abs(values) + 1e-30, "estimate")


def _in_independent_functions(
    products: list[Products], spanning: list[sp.Expr], table: Moments
) -> tuple[sp.Matrix, list[int]]:
    """The kernel's matrix in those of the spanning functions that are linearly independent, and their indices."""
    columns = [table.coordinates(g) for g in spanning]
    keys = dict.fromkeys(key for column in columns for key in column)
    relations, kept = echelon(sp.Matrix([[column.get(key, 0) for column in columns] for key in keys]), table)
    first, *others = (
        relations * sp.Matrix([[side.get((g, h), 0) for h in spanning] for g in spanning]) * relations.T
        for side in products
    )
    if not all(is_zero(entry, table) for other in (*others, first.T) for entry in other - first):
        raise NoClosedFormError("the kernel is not one symmetric sum of products")
    return first, kept


def _simplest_first(function: sp.Expr) -> tuple[int, tuple[object, ...]]:
    return sp.count_ops(function), sp.default_sort_key(function)


def _matrix(matrix: sp.Matrix, known: dict[sp.Expr, acb]) -> acb_mat:
    return acb_mat([[complex_ball(entry, known) for entry in row] for row in matrix.tolist()])


def _compare_with_quadrature(problem: Problem, g: sp.Matrix, found: dict[sp.Expr, sp.Expr], table: Moments) -> None:
    """Each moment, on the scale that the Cauchy–Schwarz inequality gives it."""
    values = {product: table.value(moment) for product, moment in found.items()}
    scales = {a * b: float(abs(values[a * a] * values[b * b]).sqrt()) for a in g for b in g}
    for product, value in values.items():
        try:
            reference = problem.density.integral(LineFunction(product.xreplace(table.values), what="moment"))
        except (InputError, NoAnswerError):
            raise NoClosedFormError("quadrature cannot confirm the moments") from None
        if not float(abs(value - float(reference.value))) <= 1e-9 * scales[product] + 3 * reference.error:
            raise NoClosedFormError("the formula for a moment disagrees with quadrature")
