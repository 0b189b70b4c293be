"""The rank of a kernel whose formula is a finite sum of products.

Write such a kernel as K(x, y) = Σ C_ij g_i(x) g_j(y), and let M_ij = ∫g_i g_j f be the moments of its features g under
the density f. The eigenvalues that are not 0 are those of CM. With M = LLᵀ, they are also those of the symmetric matrix
LᵀCL, so the rank is the number of columns in a Cholesky factor of that.

The features may be nearly or exactly dependent, and in doubles a tiny eigenvalue cannot be told from rounding. So the
factorisations work in hundreds of bits, and a pivot counts as 0 only when it has lost half of them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat

from theorywb.algebra.exact import rational_terms
from theorywb.algebra.field import TooLargeError
from theorywb.algebra.separation import Factors, is_long, separated
from theorywb.base.errors import InputError
from theorywb.base.linear_algebra import midpoints, pivoted_cholesky_in_balls
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.model.kernels.kernel import Kernel

# These limits are tuned for time. A factorisation takes the cube of the matrix's size in operations, which are on balls
# for features, and on exact fractions in compiled code for monomials.
_MOST_FEATURES = 130
_MOST_MONOMIALS = 1000

# The precisions at which the rank is sought. They are tuned. At the higher one a pivot counts down to about 1e-308 of
# its scale, which is the range of doubles.
_BITS = (512, 2048)

# A negative part of the operator below this share of its trace is put down to coefficients that the user rounded. A
# larger one shows that the kernel is no covariance. The value is tuned.
_TOLERATED_NEGATIVE = 1e-9


@dataclass(frozen=True, eq=False)
class FeatureExpansion:
    """A FeatureExpansion writes a `kernel` as K(x, y) = Σ C_ij g_i(x) g_j(y).

    `functions` holds each feature g_i as its factors, which are formulas in x, each with the number of its coordinate.
    `coefficients` holds those C_ij that are not 0.
    """

    kernel: Kernel
    functions: list[Factors]
    coefficients: dict[tuple[int, int], sp.Expr]

    @staticmethod
    def read(kernel: Kernel, by_coordinate: bool) -> FeatureExpansion | None:
        """Return the expansion of a kernel, or None if its formula shows no short one.

        With `by_coordinate`, each feature must be a product of functions of one coordinate, so that its moments on a
        box are products of integrals on the line. Otherwise it is a single factor, with the number 0, in all of x.
        """
        space = kernel.space
        if kernel.expr is None or is_long(kernel.expr) or space.dim > _MOST_FEATURES:
            return None
        groups = {}  # those of x are numbered from 0, and those of y from the dimension
        for coordinate, (x, y) in enumerate(space.pairs):
            groups[x] = coordinate if by_coordinate else 0
            groups[y] = groups[x] + space.dim
        products = separated(space.in_coordinates(kernel.expr), groups)
        if not products:
            return None

        numbers: dict[Factors, int] = {}  # of the features, in the order in which they turn up
        coefficients = {}
        for factors, coefficient in products.items():
            in_x, in_y = _two_features(factors, kernel)
            i = numbers.setdefault(in_x, len(numbers))
            j = numbers.setdefault(in_y, len(numbers))
            coefficients[i, j] = coefficient
        if len(numbers) > _MOST_FEATURES:
            return None
        return FeatureExpansion(kernel, list(numbers), coefficients)

    def precision_and_factor(self, moments: Callable[[], np.ndarray]) -> tuple[int, np.ndarray]:
        """Return the precision in bits that decides the rank, and `factor` at that precision.

        `moments` returns M, and is called at each precision that is tried. Full rank is accepted at once. A lower one
        is accepted only at the highest precision, since the missing pivots may just be very small.
        """
        for bits in _BITS:
            with ctx.workprec(bits):
                factor = self.factor(moments())
            if factor.shape[1] == len(self.functions):
                break
        return bits, factor

    def factor(self, moments: np.ndarray) -> np.ndarray:
        """Return G with GGᵀ = LᵀCL, where LLᵀ is the matrix of `moments`. It has a column for each eigenvalue.

        Raises InputError if LᵀCL has a clearly negative part.
        """
        L = _factor_of_moments(moments)
        CL = np.full(L.shape, arb(0))
        uncancelled = np.full(L.shape[1], arb(0))  # the diagonal of |L|ᵀ|C||L|, which sets the scale of the rounding
        for (i, j), coefficient in self.coefficients.items():
            row = L[j] * balls(coefficient)
            CL[i] += row
            uncancelled += abs(row) * abs(L[i])
        operator = entries(arb_mat(L.T.tolist()) * arb_mat(CL.tolist()))
        G, leftover = _cholesky((operator + operator.T) / 2, uncancelled)
        if min(leftover) < -_TOLERATED_NEGATIVE * abs(operator.diagonal()).sum():
            raise InputError(
                f"The kernel {self.kernel.text} is not positive semidefinite in {self.kernel.space.dim} dimensions."
            )
        return G


def _two_features(factors: Factors, kernel: Kernel) -> tuple[Factors, Factors]:
    """Split a product g(x) h(y) into the factors of g and those of h, both written and numbered as functions of x."""
    dim = kernel.space.dim
    y_to_x = {y: x for x, y in kernel.space.pairs}
    g = frozenset((group, function) for group, function in factors if group < dim)
    h = frozenset((group - dim, function.xreplace(y_to_x)) for group, function in factors - g)
    return g, h


def _factor_of_moments(moments: np.ndarray) -> np.ndarray:
    """Return L with LLᵀ = M. The features are first scaled to the norm 1, so that none is dropped for being small."""
    norms = np.array([entry.sqrt().mid() if entry > 0 else arb(1) for entry in moments.diagonal()])
    scaled_factor, _ = _cholesky(moments / norms / norms[:, None], np.full(len(norms), arb(1)))
    return scaled_factor * norms[:, None]


def entries(matrix: arb_mat) -> np.ndarray:
    """Return the midpoints of a matrix of balls, as a NumPy array."""
    return np.array(matrix.mid().tolist())


def _cholesky(matrix: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pivoted Cholesky factor of a matrix of balls, and the diagonal that it leaves unexplained.

    A pivot counts as 0 once it has lost half the working precision, relative to its entry in `scales`.
    """
    floors = midpoints(scales * arb(2) ** -(ctx.prec // 2))
    cholesky = pivoted_cholesky_in_balls(matrix.diagonal(), lambda j: matrix[:, j], floors)
    factor = np.full((len(matrix), len(cholesky.columns)), arb(0))
    for k, column in enumerate(cholesky.columns):
        factor[:, k] = column
        factor[cholesky.pivots[:k], k] = arb(0)  # only rounding is left in the rows of earlier pivots
    return factor, cholesky.leftover


def rank_on(kernel: Kernel, points: np.ndarray) -> int | None:
    """Return the rank of a kernel on these points, or None if its formula shows no short sum of products.

    The moments are sums over the points, which are the rows of the array. A polynomial with too many features for
    that gets its rank on the whole space instead.
    """
    expansion = FeatureExpansion.read(kernel, by_coordinate=False)
    if expansion is None:
        return _polynomial_rank(kernel)

    def moments() -> np.ndarray:
        coordinates = {x: as_balls(column) for (x, _), column in zip(kernel.space.pairs, points.T, strict=True)}
        rows = []
        for factors in expansion.functions:
            feature = sp.Mul(*(function for _, function in factors))
            rows.append(np.broadcast_to(balls(feature, coordinates), len(points)).tolist())
        values = arb_mat(rows).mid()
        return entries(values * values.transpose())

    _, factor = expansion.precision_and_factor(moments)
    return factor.shape[1]


def _polynomial_rank(kernel: Kernel) -> int | None:
    """Return the exact rank of a polynomial with rational coefficients, or None for another or a very long kernel.

    Its features are monomials, which are linearly independent. So its rank is that of the matrix C.
    """
    if kernel.expr is None:
        return None
    xs, ys = zip(*kernel.space.pairs, strict=True)
    expr = kernel.space.in_coordinates(kernel.expr)
    if not expr.is_polynomial(*xs, *ys):
        return None
    try:
        coefficients = rational_terms(expr, [*xs, *ys])  # by the powers of x_1, …, x_d, y_1, …, y_d
    except TooLargeError:
        return None
    if coefficients is None:
        return None
    dim = kernel.space.dim
    monomials = {powers[:dim] for powers in coefficients}
    if len(monomials) > _MOST_MONOMIALS:
        return None
    numbers = {monomial: k for k, monomial in enumerate(monomials)}
    C = fmpq_mat(len(numbers), len(numbers))
    for powers, coefficient in coefficients.items():
        C[numbers[powers[:dim]], numbers[powers[dim:]]] = fmpq(int(coefficient.p), int(coefficient.q))
    return int(C.rank())
