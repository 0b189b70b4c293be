"""Breaking displayed formulas into lines that fit the page or the column of an article.

LaTeX does not break a displayed formula by itself, and we cannot run it to measure one. So the width of a formula is
estimated from its source, symbol by symbol, and lines are broken between the terms of a sum. All widths are in units of
the width of a digit. The tests typeset the derivations, and fail if a line is too wide.

A *chain* is a formula such as a ≤ b = c. Its *sides* are a, b and c, and its `signs` are the relations ≤ and =.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import sympy as sp

from theorywb.output import latex as tex
from theorywb.writing.printers import latex, latex_terms
from theorywb.writing.widths import TextWidth

# A line leaves this much room for the comma or the full stop that may follow it.
_FINAL_MARK = 1

# Two formulas share a row if they leave this much of it free, which keeps the row uncrowded.
_FREE_IN_SHARED_ROW = 3

# One term must share its line with a sign, the indentation of a continued line and a final mark.
_BESIDE_A_TERM = 7

# Later lines are indented past a left side that takes up to this share of a line. A longer one would waste the page.
_SHORT_LEFT = 2 / 9

# A formula with cases needs this much for its sign and its brace.
_BRACE = 5

# The widths below are rounded estimates for LaTeX's default font. They err on the wide side, since a formula that is
# broken too early is harmless, while one that is broken too late runs into the margin.
_DIGIT = 1.0
_ORDINARY_LETTER = 1.25
_WIDE_LETTER = 1.7  # a capital, m or w
_SCRIPT_SCALE = 0.8  # subscripts and superscripts are set in a smaller font
_AROUND_FRACTION = 0.6  # the space at the two ends of a fraction's bar
_AROUND_WORD = 0.4  # the space that follows a name such as log
_WORDS = {"log", "exp", "det", "min", "max", "lim", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan"}
_MODIFIERS = ("left", "right", "textrm", "text", "tilde", "operatorname", "mathrm", "mathbf", "middle", "limits")
_SPACED_SIGNS = ("+", "-", "pm", "times", "=", "<", ">", "le", "ge", "sim", "approx", "sum", "prod", "infty")
# The widths of the other symbols, by their names without the backslash. A modifier prints next to nothing of its own.
_WIDTHS = {
    **dict.fromkeys(_MODIFIERS, 0.2),
    **dict.fromkeys(_SPACED_SIGNS, 2.5),
    "int": 2.0,
    "sqrt": 2.0,
    "cdot": 1.5,
    "qquad": 4.0,
    "&": 2.0,
    "(": 1.0,
    ")": 1.0,
    ",": 0.8,
    "|": 0.7,
}

# A token of LaTeX is a command, an escaped character, or any other character but a space.
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S")


def width(formula: str) -> float:
    """Estimate the width of a formula that our LaTeX printer wrote, once it is typeset."""
    # An environment, such as a matrix, counts as a group with a pair of brackets.
    formula = re.sub(r"\\begin\{\w+\}", "{()", formula)
    formula = re.sub(r"\\end\{\w+\}", "}", formula)
    return _width_of_group(iter(_TOKEN.findall(formula)))


def _width_of_group(tokens: Iterator[str]) -> float:
    """Consume the tokens up to the closing brace or the end, and return the width of their widest row."""
    rows = [0.0]
    for token in tokens:
        if token == "}":
            break
        if token == r"\\":
            rows.append(0.0)
        else:
            rows[-1] += _width_of_atom(token, tokens)
    return max(rows)


def _width_of_atom(token: str, following: Iterator[str]) -> float:
    """Return the width of a token together with its arguments, which are consumed from the `following` tokens."""
    name = token.removeprefix("\\")
    if token == "{":
        return _width_of_group(following)
    if name == "frac":
        numerator = _width_of_atom(next(following), following)
        denominator = _width_of_atom(next(following), following)
        return max(numerator, denominator) + _AROUND_FRACTION
    if token in ("^", "_"):
        return _SCRIPT_SCALE * _width_of_atom(next(following), following)
    return _width_of_symbol(name)


def _width_of_symbol(name: str) -> float:
    """Return the width of a character, or of a command without arguments, which is named without its backslash."""
    if name in _WORDS:
        return len(name) + _AROUND_WORD
    if name in _WIDTHS:
        return _WIDTHS[name]
    if name.isdigit():
        return _DIGIT
    if name[0].isupper() or name in ("m", "w"):
        return _WIDE_LETTER
    return _ORDINARY_LETTER


def room_for_a_term(left_side: sp.Expr, room: TextWidth, is_in_cases: bool = False) -> float:
    """Return the width that one term may have in an equation with this left side. A term is never broken.

    `abbreviations` gives names to the parts of a wider term.
    """
    indent = width(latex(left_side))
    on_own_line = room.digits - _BESIDE_A_TERM
    if is_in_cases:
        return on_own_line - indent - _BRACE
    if indent <= _SHORT_LEFT * room.digits:
        return on_own_line - indent
    return on_own_line


def fitted_chain(sides: Sequence[sp.Expr], signs: Sequence[str], room: TextWidth) -> str:
    """Return the LaTeX of a chain of sides with signs between them: one line if that fits, or else aligned lines."""
    lines = _lines(sides, signs, room)
    if len(lines) == 1:
        return lines[0]
    return r"\begin{aligned}" + " \\\\\n".join(lines) + r"\end{aligned}"


def _lines(sides: Sequence[sp.Expr], signs: Sequence[str], room: TextWidth) -> list[str]:
    """Break a chain into lines. If there are several, each has an & at the place where they align."""
    left_terms = latex_terms(sides[0])
    later_sides = []
    all_terms = list(left_terms)
    for sign, side in zip(signs, sides[1:], strict=True):
        terms = latex_terms(side)
        terms[0] = f"{tex.math(sign)} {terms[0]}"
        later_sides.append(terms)
        all_terms += terms

    limit = room.digits - _FINAL_MARK
    whole = " ".join(all_terms)
    if width(whole) <= limit:
        return [whole]

    left = " ".join(left_terms)
    indent = width(left)
    if indent > _SHORT_LEFT * room.digits:
        return ["&" + line for line in _filled_lines(all_terms, limit)]

    # The left side is short, so each later side starts a line of its own, and their signs stand above each other.
    lines = []
    for terms in later_sides:
        lines += ["&" + line for line in _filled_lines(terms, limit - indent)]
    if len(lines) == 1:  # the right side is one wide term, which does best on a line of its own
        return ["&" + left, lines[0]]
    lines[0] = f"{left} {lines[0]}"
    return lines


def fitted_cases(left: sp.Expr, sign: str, cases: Sequence[tuple[sp.Expr, Sequence[str]]], room: TextWidth) -> str:
    """Return the LaTeX of a relation whose right side has cases. Each is a value with the LaTeX of its conditions.

    The conditions stand in a column beside the values if there is room, and otherwise below them.
    """
    limit = room.digits - width(latex(left)) - _BRACE - _FINAL_MARK
    values = [latex(value) for value, _ in cases]
    clauses = [_clause_of(conditions) for _, conditions in cases]
    on_one_line = [" ".join(clause) for clause in clauses]
    if max(map(width, values)) + width("&") + max(map(width, on_one_line)) <= limit:
        rows = [f"{value} & {clause}" for value, clause in zip(values, on_one_line, strict=True)]
    else:
        rows = []
        for (value, _), clause in zip(cases, clauses, strict=True):
            lines = _filled_lines(latex_terms(value), limit)
            lines += _filled_lines([rf"\quad {clause[0]}", *clause[1:]], limit)
            rows.append(" \\\\\n".join(lines))
    body = ", \\\\\n".join(rows)
    return rf"{latex(left)} {tex.math(sign)} \begin{{cases}}{body}\end{{cases}}"


def _clause_of(conditions: Sequence[str]) -> list[str]:
    """Return "if a and b" in LaTeX, in the pieces between which a line may end."""
    if not conditions:
        return [r"\text{otherwise}"]
    first, *others = conditions
    return [rf"\text{{if }} {first}", *(rf"\text{{ and }} {condition}" for condition in others)]


def _filled_lines(terms: list[str], limit: float) -> list[str]:
    """Put as many terms on each line as fit the `limit`, and indent each line that continues another."""
    lines = terms[:1]
    for term in terms[1:]:
        extended = f"{lines[-1]} {term}"
        if width(extended) <= limit:
            lines[-1] = extended
        else:
            lines.append(rf"\quad {term}")
    return lines


def punctuated_rows(formulas: Sequence[str], final_mark: str, room: TextWidth) -> list[str]:
    """Arrange formulas in rows, where short ones share a row. A comma follows each, and the `final_mark` the last."""
    rows: list[str] = []
    for number, formula in enumerate(formulas, start=1):
        mark = final_mark if number == len(formulas) else ","
        punctuated = _with_mark(formula, mark)
        if rows and _can_share_a_row(rows[-1], punctuated, room):
            rows[-1] = _side_by_side(rows[-1], punctuated)
        else:
            rows.append(punctuated)
    return rows


def _has_several_lines(formula: str) -> bool:
    return formula.endswith((r"\end{aligned}", r"\end{cases}"))


def _with_mark(formula: str, mark: str) -> str:
    """Put a punctuation mark at the end of a formula's last line."""
    if _has_several_lines(formula):
        lines, end, environment = formula.rpartition(r"\end")
        return lines + mark + end + environment
    return formula + mark


def _side_by_side(first: str, second: str) -> str:
    return rf"{first} \qquad {second}"


def _can_share_a_row(first: str, second: str, room: TextWidth) -> bool:
    """Return whether two formulas have one line each, and fit the page side by side."""
    if _has_several_lines(first) or _has_several_lines(second):
        return False
    return width(_side_by_side(first, second)) <= room.digits - _FREE_IN_SHARED_ROW
