"""Equations and inequalities as a derivation displays them, in chains such as a ≤ b = c."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import sympy as sp
from sympy.core.symbol import Str
from sympy.printing.printer import Printer

from theorywb.output import latex as tex
from theorywb.writing import layout
from theorywb.writing.notation import Cases
from theorywb.writing.printers import latex, plain
from theorywb.writing.widths import PAGE, TextWidth

# The sign of a definition. It is printed as =, but code can tell that its left side is a new name.
DEFINED = ":="


class Relation(sp.Basic):
    """A Relation is a chain of formulas with a sign between each two, as in Relation(a, "≤", b, "=", c).

    Unlike SymPy's Eq, it is never evaluated to True or False, and it may have more than two sides.
    """

    def __new__(cls, *parts: sp.Basic | str | int) -> Relation:
        # A sign is wrapped as it is. It is never parsed, since SymPy's parser runs code.
        arguments = [Str(part) if isinstance(part, str) else sp.S(part) for part in parts]
        return super().__new__(cls, *arguments)

    @property
    def sides(self) -> tuple[sp.Expr, ...]:
        return self.args[::2]

    @property
    def signs(self) -> tuple[str, ...]:
        return tuple(sign.name for sign in self.args[1::2])

    @property
    def lhs(self) -> sp.Expr:
        return self.args[0]

    @property
    def rhs(self) -> sp.Expr:
        return self.args[-1]

    def mapped(self, change: Callable[[sp.Expr], sp.Expr]) -> Relation:
        """Return the relation with the same signs, and with `change` applied to each side."""
        parts = list(self.args)
        parts[::2] = [change(side) for side in self.sides]
        return Relation(*parts)

    def _sympystr(self, printer: Printer) -> str:
        """Write the relation for `str`. This is a hook of SymPy's printers."""
        return " ".join(printer.doprint(part) for part in self.args)

    def _latex(self, printer: Printer) -> str:
        """Write the relation for `sympy.latex` and for notebooks. This is a hook of SymPy's printers."""
        return displayed_formula(self)


def equation(first: sp.Basic | int, second: sp.Basic | int, *others: sp.Basic | int) -> Relation:
    """Return the chain first = second = …, without any later side that only repeats the one before it."""
    parts = [first, "=", second]
    for previous, side in pairwise([second, *others]):
        if side != previous:
            parts += ["=", side]
    return Relation(*parts)


def definition(name: sp.Expr, value: sp.Basic | int) -> Relation:
    """Return the equation that introduces `name` as an abbreviation of `value`."""
    return Relation(name, DEFINED, value)


def is_definition(relation: Relation) -> bool:
    return relation.signs == (DEFINED,)


def _printed_signs(relation: Relation) -> list[str]:
    """Return the signs of a relation as a reader sees them."""
    return ["=" if sign == DEFINED else sign for sign in relation.signs]


def plain_formula(relation: Relation, written: Callable[[sp.Basic], str] = plain) -> str:
    """Return a relation as one line of plain text, in which each side is `written` by that function."""
    words = [written(relation.lhs)]
    for sign, side in zip(_printed_signs(relation), relation.sides[1:], strict=True):
        words += [sign, written(side)]
    return " ".join(words)


def inline_formula(relation: Relation) -> str:
    """Return the LaTeX of a relation that stands within a sentence."""
    words = [latex(relation.lhs, inline=True)]
    for sign, side in zip(_printed_signs(relation), relation.sides[1:], strict=True):
        words += [tex.math(sign), latex(side, inline=True)]
    return " ".join(words)


def displayed_formula(relation: Relation, room: TextWidth = PAGE) -> str:
    """Return the LaTeX of a relation that is displayed, in several aligned lines if it is too wide for one."""
    if isinstance(relation.rhs, Cases):
        cases = [(case.value, [inline_formula(part) for part in case.conditions]) for case in relation.rhs.args]
        return layout.fitted_cases(relation.lhs, relation.signs[0], cases, room)
    return layout.fitted_chain(relation.sides, _printed_signs(relation), room)


def displayed_rows(relations: Sequence[Relation], final_mark: str, room: TextWidth) -> list[str]:
    """Return the LaTeX rows of a display. Each relation is followed by a comma, and the last by the `final_mark`."""
    return layout.punctuated_rows([displayed_formula(relation, room) for relation in relations], final_mark, room)
