"""Formulas and sentences for a terminal: in the notation of a textbook, and broken into lines where that reads best.

This differs from `printers.plain`, whose text goes into JSON and must stay as it is. Here π, Γ and the Bessel functions
have their usual letters, a formula with cases is written in words, and none of SymPy's own spellings is left.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

import sympy as sp

from theorywb.base.text import printable
from theorywb.output.results import SCREEN_WIDTH
from theorywb.writing.arithmetic import WrittenProduct
from theorywb.writing.cases import in_cases
from theorywb.writing.notation import Case, Cases
from theorywb.writing.printers import PlainPrinter
from theorywb.writing.relations import Relation, plain_formula
from theorywb.writing.sentences import Sentence, Step

if TYPE_CHECKING:
    from rich.console import Console

INDENT = "    "

# A terminal with fewer columns than this is left to fold the lines itself.
_FEWEST_COLUMNS = 60

# The usual names of SymPy's special functions. The order of a Bessel function or a polynomial becomes its subscript.
_FUNCTION_NAMES = {
    "gamma": "Γ",
    "besselj": "J_",
    "bessely": "Y_",
    "besseli": "I_",
    "besselk": "K_",
    "hermite": "H_",
    "airyai": "Ai",
    "airybi": "Bi",
    "airyaiprime": "Ai′",
    "airybiprime": "Bi′",
    "elliptic_k": "EllipticK",
    "ceiling": "ceil",
    "KroneckerDelta": "δ",
}

# Some notes and reasons are put together from SymPy's own text for a formula. These are its spellings, with ours.
_SPELLINGS = {
    r"\*\*": "^",
    r"\boo\b": "∞",
    r"\bAbs\(": "abs(",
    r"\bMin\(": "min(",
    r"\bMax\(": "max(",
}

# The places before which a formula may be broken, from the best to the worst: a condition, a relation, a term of a sum,
# an argument or a factor. The other matches are the brackets, which tell how deeply a place is nested.
_BREAKS = re.compile(r"(?P<relation> [=≤≥<>~≈] )|(?P<condition> if | and )|(?P<term> [-+] )|(?P<factor>[*/ ])|[()\[\]]")
_BREAK_RANKS = ("condition", "relation", "term", "factor")

# A line is filled to at least this share of its room, unless it ends before a relation.
_LEAST_FILLING = 0.3


class _ScreenPrinter(PlainPrinter):
    """A _ScreenPrinter writes a formula on one line, for reading and not for parsing."""

    def _print_Pi(self, _: sp.Expr) -> str:
        return "π"

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "e"

    def _print_Float(self, decimal: sp.Float) -> str:
        """Write a decimal without trailing zeros, so that 2.000 is 2 and 1.500e-7 is 1.5e-7."""
        mantissa, mark, exponent = str(decimal).partition("e")
        return mantissa.rstrip("0").rstrip(".") + mark + exponent

    def _product(self, product: WrittenProduct) -> str:
        """Write a product, without a first factor that is a decimal equal to 1."""
        return super()._product(product).removeprefix("1*")

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        """Write a power. Its exponent may have fractions even within O(…), where the rest has negative powers."""
        was_in_remainder = self._is_in_remainder
        self._is_in_remainder = False
        text = super()._power(base, exponent)
        self._is_in_remainder = was_in_remainder
        return text

    def _name_of_function(self, expr: sp.Function) -> str:
        name = super()._name_of_function(expr)
        return _FUNCTION_NAMES.get(name, name)

    def _print_Determinant(self, expr: sp.Determinant) -> str:
        return f"det({self._print(expr.arg)})"

    def _print_Case(self, case: Case) -> str:
        conditions = " and ".join(readable(condition) for condition in case.conditions)
        return self._print(case.value) + (f" if {conditions}" if conditions else " otherwise")

    def _print_Cases(self, cases: Cases) -> str:
        return "{" + "; ".join(self._print(case) for case in cases.args) + "}"

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        return self._print(in_cases(expr))


def readable(expr: sp.Basic) -> str:
    """Return a formula, a relation or a case as one line for a terminal.

    >>> b = sp.Symbol("b", positive=True)
    >>> readable(sp.Piecewise((sp.pi / b**2, b > 1), (sp.gamma(b), True)))
    '{π/b^2 if b > 1; Γ(b) otherwise}'
    """
    if isinstance(expr, Relation):
        return plain_formula(expr, readable)
    return _ScreenPrinter().doprint(expr)


def readable_sentence(text: str) -> str:
    """Return a note, a reason or the text of a step, with its formulas written for a terminal."""
    pieces = []
    for part in Sentence(text).parts:
        pieces.append(readable(part) if isinstance(part, sp.Basic) else str(Sentence(part)))
    sentence = "".join(pieces)
    for pattern, spelling in _SPELLINGS.items():
        sentence = re.sub(pattern, spelling, sentence)
    return sentence


def wrapped(words: str, columns: int, indent: str = "", later_indent: str | None = None) -> list[str]:
    """Break text into lines at its spaces. The `later_indent` is that of all lines but the first, if it differs."""
    return textwrap.wrap(
        printable(words),
        columns,
        initial_indent=indent,
        subsequent_indent=indent if later_indent is None else later_indent,
        break_on_hyphens=False,
    )


def formula_lines(formula: str, columns: int, indent: str = INDENT) -> list[str]:
    """Break the text of a formula into lines, outside as many of its brackets as possible."""
    lines: list[str] = []
    rest = printable(formula)
    margin = indent
    while len(margin) + len(rest) > columns:
        end = _best_break(rest, columns - len(margin))
        lines.append(margin + rest[:end])
        rest = rest[end:].lstrip()
        margin = indent + INDENT
    return [*lines, margin + rest]


def _best_break(formula: str, room: int) -> int:
    """Return the position before which a line with this much `room` should end. It is the last of the best places."""
    places: list[tuple[int, int, int]] = []
    depth = 0
    for mark in _BREAKS.finditer(formula):
        if mark.start() > room:
            break
        if mark.lastgroup is None:
            depth += 1 if mark[0] in "([" else -1
        elif mark.start() >= _LEAST_FILLING * room or (mark.lastgroup == "relation" and places):
            places.append((depth, _BREAK_RANKS.index(mark.lastgroup), -mark.start()))
    if not places:
        return room
    _, _, negated_position = min(places)
    return -negated_position


def case_lines(cases: Cases, columns: int, indent: str = INDENT) -> list[str]:
    """Return the lines of a formula with cases, in which each case starts a line."""
    return [line for case in cases.args for line in formula_lines(readable(case), columns, indent)]


def step_lines(steps: Sequence[Step], columns: int) -> list[str]:
    """Return the lines of some steps, with their equations indented below them."""
    lines = []
    for step in steps:
        lines += wrapped(readable_sentence(step.text), columns)
        for relation in step.equations:
            lines += formula_lines(readable(relation), columns)
    return lines


def columns_of(console: Console) -> int:
    """Return the length of a line on this console. Even on a wide one, longer lines would be hard to read."""
    return max(_FEWEST_COLUMNS, min(console.width, SCREEN_WIDTH))


def show(console: Console, lines: Iterable[str]) -> None:
    """Print lines as they are. Nothing in them is read as markup."""
    console.out("\n".join(lines), highlight=False)


def as_html(lines: Iterable[str]) -> str:
    """Return lines as a fragment of HTML that looks as they do on a terminal."""
    text = "\n".join(lines)
    return f"<pre>{escape(text)}</pre>"
