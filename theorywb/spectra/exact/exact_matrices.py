"""Linear algebra on matrices of formulas, for the kernels of finite rank.

SymPy's own elimination guesses whether an entry is 0, and a wrong guess would give the wrong rank. Here each such
decision is proved, or the problem is refused. A determinant is written out only if it stays short enough to use.
"""

from contextlib import suppress

import sympy as sp

from theorywb.algebra import exact as algebra
from theorywb.algebra.field import TooLargeError
from theorywb.base.errors import NoClosedFormError
from theorywb.spectra.exact.moments import Moments

# These limits are tuned. Beyond them a determinant stays unexpanded, which changes the formulas but not the numbers.
_MOST_ROWS_EXPANDED = 6  # of a matrix of rational functions whose determinant is multiplied out
_MOST_ROWS_AS_WRITTEN = 4  # of a matrix whose determinant is written in its entries as they are, in 4! = 24 products
_MOST_OPERATIONS = 3000  # in an expanded determinant, which is then differentiated twice for the bounds


def is_zero(entry: sp.Expr, moments: Moments) -> bool:
    """Return whether a formula is 0, or raise NoClosedFormError if neither answer can be proved.

    A ball that excludes 0 at the sample values, which `moments` holds, proves that it is not. Only algebra can prove
    that it is.
    """
    if entry.is_Rational:
        return entry == 0
    if not moments.at_sample_values(entry).contains(0):
        return False
    if not algebra.is_zero(entry):
        raise NoClosedFormError("the rank of the kernel cannot be decided")
    return True


def echelon(matrix: sp.Matrix, moments: Moments) -> tuple[sp.Matrix, list[int]]:
    """Return the nonzero rows of the reduced echelon form, and the pivot columns, by Gauss–Jordan elimination.

    The pivot columns of the matrix are independent, and column j of the result expresses its column j in terms of them.
    """
    remaining = matrix.tolist()
    reduced: list[list[sp.Expr]] = []
    pivots = []
    for j in range(matrix.cols):
        place = next((i for i, row in enumerate(remaining) if not is_zero(row[j], moments)), None)
        if place is None:
            continue
        unscaled = remaining.pop(place)
        pivot_row = [entry / unscaled[j] for entry in unscaled]
        for row in (*reduced, *remaining):
            _clear_column(row, pivot_row, j)
        reduced.append(pivot_row)
        pivots.append(j)

    def simplified(entry: sp.Expr) -> sp.Expr:
        return sp.S.Zero if is_zero(entry, moments) else algebra.factor(entry)

    return sp.Matrix(reduced).applyfunc(simplified), pivots


def _clear_column(row: list[sp.Expr], pivot_row: list[sp.Expr], column: int) -> None:
    """Subtract from `row`, in place, the multiple of `pivot_row` that makes its entry in this column 0."""
    multiple = row[column]
    if multiple != 0:
        row[:] = [entry - multiple * pivot_entry for entry, pivot_entry in zip(row, pivot_row, strict=True)]


def determinant_coefficients(block: sp.Matrix) -> list[sp.Expr] | None:
    """Return the coefficients of the polynomial det(I + zB), from the constant up, or None if they are too long."""
    if block.rows == 1:
        return [sp.S.One, block[0]]
    if all(entry.is_Rational for entry in block):
        return (-block).charpoly().all_coeffs()  # those of det(tI + B), from the highest power down
    expanded = _expanded_coefficients(block)
    if expanded is not None:
        return expanded
    if block.rows > _MOST_ROWS_AS_WRITTEN:
        return None
    # Expand the determinant of a matrix of plain symbols, and put the entries in without multiplying them out.
    placeholders = sp.Matrix(*block.shape, lambda i, j: sp.Symbol(f"b{i}{j}"))
    entries = dict(zip(placeholders, block, strict=True))
    return [coefficient.xreplace(entries) for coefficient in algebra.characteristic_coefficients(placeholders)]


def _expanded_coefficients(block: sp.Matrix) -> list[sp.Expr] | None:
    """Return the coefficients in lowest terms, if the entries are rational functions and the result is short."""
    is_rational = all(entry.is_rational_function() and not entry.has(sp.Function) for entry in block)
    if is_rational and block.rows <= _MOST_ROWS_EXPANDED:
        with suppress(TooLargeError):
            coefficients = algebra.characteristic_coefficients(block)
            if sum(map(sp.count_ops, coefficients)) <= _MOST_OPERATIONS:
                return coefficients
    return None
