"""Keeping the symbols of a derivation apart from a user's parameters of the same name.

A derivation may call a frequency ω while the user's kernel has a parameter omega. SymPy tells the two apart, because
ours is a Dummy, but they would be printed alike. So ours gets a tilde.
"""

from __future__ import annotations

import re

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.formulas.symbols import Symbol
from theorywb.writing.printers import TILDE, latex
from theorywb.writing.sentences import Math, Sentence, SentencePart, Step

# A letter that is a symbol in a hand-written formula.
_LONE_LETTER = re.compile(
    r"""
    (?<![A-Za-z_])      # It is not within a word, nor a subscript.
    (?!d[xyω])          # It is not the d of a differential.
    [^\W\d_]
    (?![A-Za-z]{2}|_)   # It starts no word such as "log", and has no subscript.
    """,
    re.VERBOSE,
)


def without_name_clashes(step: Step, printed_parameters: set[str]) -> Step:
    """Put a tilde on each of a step's own symbols and functions whose LaTeX is among the `printed_parameters`."""
    words = [_renamed(part, printed_parameters) for part in Sentence(step.text).parts]
    equations = [relation.mapped(lambda side: _renamed(side, printed_parameters)) for relation in step.equations]
    return Step(Sentence(*words), tuple(equations))


def _renamed(part: SentencePart, printed_parameters: set[str]) -> SentencePart:
    """Return a part of a sentence, or of a formula, with a distinct name for each symbol and function of ours."""
    if isinstance(part, Math):
        return Math(_LONE_LETTER.sub(lambda letter: _distinct_name(letter[0], printed_parameters), part))
    if isinstance(part, sp.Dummy):
        return Symbol(_distinct_name(part.name, printed_parameters), **part.assumptions0)
    if not isinstance(part, sp.Basic) or not part.args:
        return part
    arguments = tuple(_renamed(argument, printed_parameters) for argument in part.args)
    if isinstance(part, AppliedUndef):
        return sp.Function(_distinct_name(part.name, printed_parameters))(*arguments)
    if arguments == part.args:
        return part
    return _rebuilt(part, arguments)


def _distinct_name(name: str, printed_parameters: set[str]) -> str:
    """Return a name as it is, or with a tilde on its letter if it would look like a parameter.

    The derivative φ′ clashes if φ does. A subscript is part of a name, so a_1 does not clash with a, nor λ_k with λ.
    """
    if name.endswith("_"):
        return name
    stem = re.split(r"[_′″^]", name)[0]
    visible_name = name if "_" in name else stem
    if latex(sp.Symbol(visible_name)) not in printed_parameters:
        return name
    return stem + TILDE + name.removeprefix(stem)


def _rebuilt(expr: sp.Basic, arguments: tuple[sp.Basic, ...]) -> sp.Basic:
    """Build a formula again from new arguments, without letting SymPy multiply 2(a + b) out."""
    if expr.is_Mul and len(arguments) == 2 and arguments[0].is_Number and arguments[1].is_Add:
        return sp.Mul(*arguments, evaluate=False)
    return expr.func(*arguments)
