"""A claim as two formulas and a relation, and the values of n that it is about."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N, Z
from theorywb.formulas.syntax import MAX_LENGTH
from theorywb.theory.claims.axis import Axis
from theorywb.theory.language import Ingredient, Total, in_n, ingredients
from theorywb.theory.question import Question

_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "∼": "~", "≍": "Theta", r"\sim": "~", r"\asymp": "Theta"}
_SPELLINGS |= {r"\le": "<=", r"\leq": "<=", r"\ge": ">=", r"\geq": ">="}
_SIGN = re.compile(r"[<>=!]=|[<>=≤≥~∼≍≠]|\\(?:[lg]eq?|sim|asymp)\b")
_ORDER = re.compile(r"\s*\\?(Theta|Θ|Omega|Ω|O|o)\s*(\(.*\))\s*", re.DOTALL)
_ORDERS = {"Theta": ("==",), "O": ("==", "<=", "<"), "o": ("==", "<=", "<"), "Omega": ("==", ">=", ">")}


@dataclass(frozen=True)
class Statement:
    """`relation` is ==, <=, <, >=, >, ~, Theta, O, o or Omega.

    `sums` are the sums over the eigenvalues as they were typed, with any that cancel when the formulas are read.
    """

    left: sp.Expr
    relation: str
    right: sp.Expr
    sums: frozenset[Total] = frozenset()

    @property
    def is_asymptotic(self) -> bool:
        return self.relation in ("~", *_ORDERS)

    @property
    def is_strict(self) -> bool:
        return self.relation in ("<", ">")

    @property
    def ordered(self) -> tuple[sp.Expr, sp.Expr]:
        """The side that is said to be the smaller, and the other."""
        return (self.right, self.left) if ">" in self.relation else (self.left, self.right)

    @property
    def gap(self) -> sp.Expr:
        return self.ordered[1] - self.ordered[0]

    @property
    def symbols(self) -> set[sp.Symbol]:
        return self.left.free_symbols | self.right.free_symbols

    @property
    def ingredients(self) -> list[sp.Expr]:
        """What the two sides need from the spectrum."""
        return ingredients(sp.Tuple(self.left, self.right))

    @property
    def has_quantities(self) -> bool:
        """Whether it names a quantity, such as mse_lc. That depends on the noise, although its formula hides it."""
        return not all(isinstance(part, Ingredient) for part in self.ingredients)

    def mapped(self, rewrite: Callable[[sp.Expr], sp.Expr]) -> Statement:
        """The same relation between the rewritten sides."""
        return replace(self, left=rewrite(self.left), right=rewrite(self.right))

    @property
    def variable(self) -> sp.Symbol | None:
        return next((symbol for symbol in (N, Z, INDEX) if symbol in self.symbols), None)


def read_counts(given: Any) -> Axis:
    """Read the values of n that a claim is about: a list, a range such as "10..1e6", or by default every n ≥ 1."""
    if given is None:
        return Axis(N, sp.S.One, is_whole=True)
    if not isinstance(given, str) or ".." not in given:
        listed = sorted({*formula.constants(given, "n", positive=True)})
        return Axis(N, listed[0], listed[-1], is_whole=True, listed=(*listed,))
    first, _, last = (part.strip() for part in given.partition(".."))
    high = sp.oo if last in ("inf", "oo", "∞") else sp.floor(formula.constant(last, "The end of the range of n"))
    if (low := sp.ceiling(formula.constant(first, "The start of the range of n", positive=True))) > high:
        raise InputError(f"The range {given} holds no whole n.")
    return Axis(N, low, high, is_whole=True)


def read_claim(text: Any, question: Question, in_counts: bool) -> list[Statement]:
    """One for each link of a chain. z stays the variable of a claim without n, unless it is wanted `in_counts`."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InputError(f'A claim is text of up to {MAX_LENGTH} characters, such as "information <= sqrt(n)/2".')
    signs = [found for found in _SIGN.finditer(text) if not _depth(text[: found.start()])]
    if not signs or any(found[0] in ("!=", "≠") for found in signs):
        raise InputError(f"The claim {text!r} needs one of ==, <=, <, >=, > and ~ between two formulas.")
    edges = [0, *(edge for found in signs for edge in found.span()), len(text)]
    sides = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    links = zip(sides, (_SPELLINGS.get(found[0], found[0]) for found in signs), sides[1:], strict=False)
    return [_checked(_link(*link, question), question, in_counts) for link in links]


def _depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _link(left: str, relation: str, right: str, question: Question) -> Statement:
    if (order := _ORDER.fullmatch(right)) and all(_depth(order[2][:end]) for end in range(1, len(order[2]))):
        name = {"Θ": "Theta", "Ω": "Omega"}.get(order[1], order[1])
        if relation not in _ORDERS[name]:
            raise InputError(f"{name}(…) follows {' or '.join(_ORDERS[name])}, and not {relation}.")
        relation, right = name, order[2]
    if re.search(r"(?<!\w)(Theta|Θ|Omega|Ω|O|o)\(", left + " " + right):
        raise InputError("An order stands alone on the right, as in information - sqrt(n)/2 == O(1).")
    first, second = (question.language.read(side, "The claim", with_index=True) for side in (left, right))
    return Statement(
        first, relation, second, frozenset(question.language.sums_in(left) | question.language.sums_in(right))
    )


def _checked(found: Statement, question: Question, in_counts: bool) -> Statement:
    """A name that is no parameter may be a variable of both sides or of a sum, or a constant factor in an order."""
    inside = sp.Tuple(*ingredients(found.left), *ingredients(found.right)).free_symbols
    known = {N, Z, INDEX, NOISE_VARIANCE, *question.sample_values, *inside}
    right = found.right.as_independent(N, Z, INDEX, as_Add=False)[1] if found.relation in _ORDERS else found.right
    for name in sorted(map(str, (found.left.free_symbols ^ right.free_symbols) - known)):
        raise InputError(f"Unknown name {name} in the claim. For a constant, give its value, as in --set {name}=1.")
    keeps_z = not in_counts and N not in found.symbols and not (found.left + found.right).atoms(AppliedUndef)
    keeps_z = keeps_z and not (NOISE_VARIANCE in found.symbols and question.setting.noise.has(N))
    left, right = (
        side.xreplace({NOISE_VARIANCE: question.setting.noise}) if keeps_z else in_n(side, question.setting)
        for side in (found.left, found.right)
    )
    found = replace(found, left=left, right=right)
    if found.is_asymptotic and len(found.symbols & {N, Z, INDEX}) != 1:
        raise InputError("An asymptotic claim is about one of n, z and k.")
    return found
