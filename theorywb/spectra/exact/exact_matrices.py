"""Linear algebra on matrices of formulas, in which a zero must be proved and a result must stay short."""

from contextlib import suppress

import sympy as sp

from theorywb.algebra import exact as algebra
from theorywb.algebra.field import TooLargeError
from theorywb.base.errors import NoClosedFormError
from theorywb.spectra.exact.moments import Moments

_MOST_ROWS = 6  # of a matrix of rational functions whose determinant is expanded
_MOST_ROWS_AS_WRITTEN = 4  # of one whose determinant is written in its entries as they are, in 24 products
_LONGEST = 3000  # operations in an expanded determinant, which is then differentiated twice for the bounds


def is_zero(entry: sp.Expr, table: Moments) -> bool:
    """Proved either way: by a ball that excludes 0, or by algebra."""
    if entry.is_Rational or not table.value(entry).contains(0):
        return entry == 0
    if not algebra.is_zero(entry):
        raise NoClosedFormError("the rank of the kernel cannot be decided")
    return True


def echelon(matrix: sp.Matrix, table: Moments) -> tuple[sp.Matrix, list[int]]:
    """The rows of the reduced echelon form that are not 0, and the pivot columns."""
    rows, pivots = matrix.tolist(), []
    done: list[list[sp.Expr]] = []
    for j in range(matrix.cols):
        place = next((i for i, row in enumerate(rows) if not is_zero(row[j], table)), None)
        if place is not None:
            pivot = rows.pop(place)
            pivot = [entry / pivot[j] for entry in pivot]
            for row in (*done, *rows):
                row[:] = [a - row[j] * b for a, b in zip(row, pivot, strict=True)] if row[j] != 0 else row
            done.append(pivot)
            pivots.append(j)
    return sp.Matrix(done).applyfunc(lambda e: 0 if is_zero(e, table) else algebra.factor(e)), pivots


def determinant_coefficients(block: sp.Matrix) -> list[sp.Expr] | None:
    """Those of det(I + zB), from the constant up."""
    if block.rows == 1:
        return [sp.S.One, block[0]]
    if all(entry.is_Rational for entry in block):
        return (-block).charpoly().all_coeffs()
    if all(entry.is_rational_function() and not entry.has(sp.Function) for entry in block) and block.rows <= _MOST_ROWS:
        with suppress(TooLargeError):
            found = algebra.characteristic_coefficients(block)
            if sum(map(sp.count_ops, found)) <= _LONGEST:
                return found
    if block.rows > _MOST_ROWS_AS_WRITTEN:
        return None
    names = sp.Matrix(*block.shape, lambda i, j: sp.Symbol(f"b{i}{j}"))
    return [c.xreplace(dict(zip(names, block, strict=True))) for c in algebra.characteristic_coefficients(names)]
