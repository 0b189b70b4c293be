"""Sentences with formulas in them, and the steps of an argument."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import sympy as sp

from theorywb.output import latex as tex
from theorywb.writing.layout import inline_formula, plain_formula
from theorywb.writing.printers import latex, plain
from theorywb.writing.relations import Relation


class Math(str):
    """A formula of our own in a sentence, written with Unicode letters and with braces for groups."""


class Sentence(str):
    """Its plain text. Its `parts` are words, `Math` and SymPy objects, which other formats set differently."""

    parts: tuple[Any, ...]

    def __new__(cls, *parts: Any) -> Sentence:
        flat = tuple(inner for part in parts for inner in getattr(part, "parts", [part]))
        self = super().__new__(cls, "".join(map(_plain, flat)))
        self.parts = flat
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.parts


def say(template: str, *values: Any) -> Sentence:
    """Our own words, with formulas between dollar signs. Each {} takes a SymPy object, a sentence or a text.

    >>> say("Put $z = n/σ²$ and {}.", Relation(sp.Symbol("c"), "=", 2))
    'Put z = n/σ² and c = 2.'
    """
    given, pieces = iter(values), re.split(r"(\$.*?\$|\{\})", template)
    return Sentence(*(next(given) if p == "{}" else Math(p[1:-1]) if p.startswith("$") else p for p in pieces))


def joined(parts: Iterable[Any], between: str = " ", last: str | None = None) -> Sentence:
    found = [piece for part in parts for piece in (between, part)][1:]
    if last and len(found) > 1:
        found[-2] = last
    return Sentence(*found)


def listed(parts: Iterable[Any]) -> Sentence:
    return joined(parts, ", ", " and ")


def _plain(part: Any) -> str:
    if isinstance(part, Math):
        return re.sub(r"\{(.*?)\}", lambda group: group[1] if group[1].isalnum() else f"({group[1]})", part)
    return (
        plain_formula(part) if isinstance(part, Relation) else plain(part) if isinstance(part, sp.Basic) else str(part)
    )


def set_in(text: str, words: Callable[[str], str], formula: Callable[[str], str]) -> str:
    """A sentence or any text in a format, which is given its words and the LaTeX of its formulas."""

    def one(part: Any) -> str:
        if isinstance(part, sp.Basic):
            return formula(inline_formula(part) if isinstance(part, Relation) else latex(part, inline=True))
        return formula(tex.math(part)) if isinstance(part, Math) else words(str(part))

    return "".join(map(one, Sentence(text).parts))


@dataclass(frozen=True)
class Step:
    """A sentence, and the equations that it leads to. One that starts in lower case goes on from the step before."""

    text: str
    equations: tuple[Relation, ...] = ()


def step(text: str, *parts: Any) -> Step:
    """The first parts fill the {} of the text, and the others are its equations."""
    count = 0 if isinstance(text, Sentence) else text.count("{}")
    return Step(text if isinstance(text, Sentence) else say(text, *parts[:count]), parts[count:])


@dataclass(frozen=True)
class Proposition:
    """Its `proof` is only an argument unless it `is_proved`. A lemma is for one factor of a larger problem."""

    statement: tuple[Step, ...]
    proof: tuple[Step, ...]
    consequences: tuple[Step, ...] = ()
    is_proved: bool = True
    kind: str = "proposition"

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.statement, *self.proof, *self.consequences)
