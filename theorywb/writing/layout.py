"""Breaking displayed formulas into lines that fit the page of an article.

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

# The width of a line. LaTeX's article class has 69 digits at 10 points and 66 at 12 points, and this leaves a margin.
PAGE = 63

# A line leaves room for the comma or the full stop that may follow it.
_LINE = PAGE - 1

# Two formulas share a row if they fit this width together. It is a little below a line, to keep the row uncrowded.
_SHARED_ROW = PAGE - 3

# One term must share its line with a sign, the indentation of a continued line and a final mark.
_TERM = PAGE - 7

# Later lines are indented past a left side of up to this width. Indenting past a longer one would waste the page.
_SHORT_LEFT = 14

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


def room_for_a_term(left_side: sp.Expr) -> float:
    """Return the width that one term may have in an equation with this left side. A term is never broken.

    `abbreviations` gives names to the parts of a wider term.
    """
    indent = width(latex(left_side))
    if indent <= _SHORT_LEFT:
        return _TERM - indent
    return _TERM


def fitted_to_page(sides: Sequence[sp.Expr], signs: Sequence[str]) -> str:
    """Return the LaTeX of a chain of sides with signs between them: one line if that fits, or else aligned lines."""
    lines = _lines(sides, signs)
    if len(lines) == 1:
        return lines[0]
    return r"\begin{aligned}" + " \\\\\n".join(lines) + r"\end{aligned}"


def _lines(sides: Sequence[sp.Expr], signs: Sequence[str]) -> list[str]:
    """Break a chain into lines. If there are several, each has an & at the place where they align."""
    left_terms = latex_terms(sides[0])
    later_sides = []
    all_terms = list(left_terms)
    for sign, side in zip(signs, sides[1:], strict=True):
        terms = latex_terms(side)
        terms[0] = f"{tex.math(sign)} {terms[0]}"
        later_sides.append(terms)
        all_terms += terms

    whole = " ".join(all_terms)
    if width(whole) <= _LINE:
        return [whole]

    left = " ".join(left_terms)
    indent = width(left)
    if indent > _SHORT_LEFT:
        return ["&" + line for line in _filled_lines(all_terms, _LINE)]

    # The left side is short, so each later side starts a line of its own, and their signs stand above each other.
    lines = []
    for terms in later_sides:
        lines += ["&" + line for line in _filled_lines(terms, _LINE - indent)]
    lines[0] = f"{left} {lines[0]}"
    return lines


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


def punctuated_rows(formulas: Sequence[str], final_mark: str) -> list[str]:
    """Arrange formulas in rows, where short ones share a row. A comma follows each, and the `final_mark` the last."""
    rows: list[str] = []
    for number, formula in enumerate(formulas, start=1):
        mark = final_mark if number == len(formulas) else ","
        punctuated = _with_mark(formula, mark)
        if rows and _can_share_a_row(rows[-1], punctuated):
            rows[-1] = _side_by_side(rows[-1], punctuated)
        else:
            rows.append(punctuated)
    return rows


def _has_several_lines(formula: str) -> bool:
    return "aligned}" in formula


def _with_mark(formula: str, mark: str) -> str:
    """Put a punctuation mark at the end of a formula's last line."""
    if _has_several_lines(formula):
        return formula.replace(r"\end{aligned}", mark + r"\end{aligned}")
    return formula + mark


def _side_by_side(first: str, second: str) -> str:
    return rf"{first} \qquad {second}"


def _can_share_a_row(first: str, second: str) -> bool:
    """Return whether two formulas have one line each, and fit the page side by side."""
    if _has_several_lines(first) or _has_several_lines(second):
        return False
    return width(_side_by_side(first, second)) <= _SHARED_ROW
