"""Linear algebra on matrices of formulas, in which a zero must be proved and a result must stay short."""

import sympy as sp

from theorywb.errors import NoClosedFormError
from theorywb.model.effort import attempt
from theorywb.spectra.symbolic.moments import Moments

_MOST_ROWS = 6  # of a matrix of rational functions whose determinant is expanded


def is_zero(entry: sp.Expr, table: Moments) -> bool:
    """Proved either way: by a ball that excludes 0, or by simplification."""
    if entry.is_Rational or not table.value(entry).contains(0):
        return entry == 0
    if sp.simplify(entry) != 0:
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
    return sp.Matrix(done).applyfunc(lambda e: 0 if is_zero(e, table) else e if e.is_Atom else sp.simplify(e)), pivots


def determinant_coefficients(block: sp.Matrix) -> list[sp.Expr] | None:
    """Those of det(I + zB), from the constant up."""
    if block.rows == 1:
        return [sp.S.One, block[0]]
    if all(entry.is_Rational for entry in block):
        return (-block).charpoly().all_coeffs()
    if all(entry.is_rational_function() and not entry.has(sp.Function) for entry in block) and block.rows <= _MOST_ROWS:
        found = attempt(lambda: [sp.factor(c) for c in _charpoly(block)], 500_000)
        if found:
            return found
    if block.rows > 4:
        return None
    names = sp.Matrix(*block.shape, lambda i, j: sp.Dummy())
    return [c.xreplace(dict(zip(names, block, strict=True))) for c in _charpoly(names)]


def _charpoly(block: sp.Matrix) -> list[sp.Expr]:
    exact = (-block).to_DM()
    return [exact.domain.to_sympy(c) for c in exact.charpoly()]
