"""Displayed formulas in lines that fit the page of an article."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from theorywb.output import latex as tex
from theorywb.writing.printers import latex, latex_terms, plain
from theorywb.writing.relations import DEFINED, Relation

PAGE = 63  # in widths of a digit; an article has 69 at 10 points and 66 at 12
_SHORT_LEFT = 14  # a left side that later lines are indented past
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S")
_WORDS = {"log", "exp", "det", "min", "max", "lim", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan"}
_WIDTHS = {
    **dict.fromkeys(
        ("left", "right", "textrm", "text", "tilde", "operatorname", "mathrm", "mathbf", "middle", "limits"), 0.2
    ),
    **dict.fromkeys(("+", "-", "pm", "times", "=", "<", ">", "le", "ge", "sim", "approx", "sum", "prod", "infty"), 2.5),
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


def width(formula: str) -> float:
    """That of a formula of ours when it is typeset, a little too high."""
    return _width(
        iter(_TOKEN.findall(re.sub(r"\\(begin|end)\{\w+\}", lambda m: "{()" if m[1] == "begin" else "}", formula)))
    )


def _width(tokens: Iterator[str]) -> float:
    """Up to the end of the group. The rows of a matrix lie above each other."""
    rows = [0.0]
    while (token := next(tokens, "}")) != "}":
        if token == r"\\":
            rows.append(0.0)
        else:
            rows[-1] += _atom(token, tokens)
    return max(rows)


def _atom(token: str, tokens: Iterator[str]) -> float:
    name = token.removeprefix("\\")
    if token == "{":
        return _width(tokens)
    if name == "frac":
        return max(_atom(next(tokens), tokens), _atom(next(tokens), tokens)) + 0.6
    if token in "^_":
        return 0.8 * _atom(next(tokens), tokens)
    if name in _WORDS:
        return len(name) + 0.4
    return _WIDTHS.get(name, 1.0 if name.isdigit() else 1.7 if name[0].isupper() or name in "mw" else 1.25)


def _sign(sign: str) -> str:
    return "=" if sign == DEFINED else sign


def plain_formula(relation: Relation) -> str:
    return " ".join(_sign(part.name) if j % 2 else plain(part) for j, part in enumerate(relation.args))


def inline_formula(relation: Relation) -> str:
    parts = enumerate(relation.args)
    return " ".join(tex.math(_sign(part.name)) if j % 2 else latex(part, inline=True) for j, part in parts)


def room(relation: Relation) -> float:
    """The width that one term may have."""
    left = width(latex(relation.lhs))
    return PAGE - 7 - (left if left <= _SHORT_LEFT else 0)


def lines(relation: Relation) -> list[str]:
    """One line if it fits; otherwise several, with & where they align."""
    left, signs = latex_terms(relation.lhs), [tex.math(_sign(sign)) for sign in relation.signs]
    sides = [latex_terms(side) for side in relation.sides[1:]]
    pieces = [[f"{sign} {first}", *others] for sign, (first, *others) in zip(signs, sides, strict=True)]
    if width(whole := " ".join([*left, *(term for side in pieces for term in side)])) <= PAGE - 1:
        return [whole]
    if (indent := width(start := " ".join(left))) > _SHORT_LEFT:
        return ["&" + line for line in _filled([*left, *(term for side in pieces for term in side)], PAGE - 1)]
    found = [line for side in pieces for line in _filled(side, PAGE - 1 - indent)]
    return [f"{start} &{found[0]}", *("&" + line for line in found[1:])]


def _filled(terms: list[str], limit: float) -> list[str]:
    found = terms[:1]
    for term in terms[1:]:
        if width(f"{found[-1]} {term}") <= limit:
            found[-1] += f" {term}"
        else:
            found.append(rf"\quad {term}")
    return found


def one_formula(relation: Relation) -> str:
    found = lines(relation)
    return found[0] if len(found) == 1 else r"\begin{aligned}" + " \\\\\n".join(found) + r"\end{aligned}"


def displays(relations: Sequence[Relation], end: str) -> list[str]:
    """Short formulas share a line. Each is followed by a comma, and the last by `end`."""
    rows: list[str] = []
    for j, relation in enumerate(relations):
        mark, text = "," if j < len(relations) - 1 else end, one_formula(relation)
        text = text.replace(r"\end{aligned}", mark + r"\end{aligned}") if "aligned}" in text else text + mark
        if rows and "aligned}" not in rows[-1] + text and width(joined := rf"{rows[-1]} \qquad {text}") <= PAGE - 3:
            rows[-1] = joined
        else:
            rows.append(text)
    return rows
