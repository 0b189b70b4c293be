"""Cutting the text of the user's assumptions into chains of relations, such as 1 < a <= 3.

Only the layout of the text is read here. `assumptions` reads the sides of each chain as formulas.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from theorywb.base.errors import InputError
from theorywb.formulas.chains import split_at_signs, split_outside_brackets
from theorywb.formulas.syntax import MAX_LENGTH

# One text with conditions on the parameters, or a list of such texts.
AssumeLike: TypeAlias = str | list[str] | tuple[str, ...]

_MOST_RELATIONS = 30  # a limit on the user's input: the algebra has a case for each choice among the bounds

_AND = re.compile(r"[,;∧]|&&?|\band\b|\\(?:land|wedge)\b")
_OR = re.compile(r"∨|\|\||\bor\b|\\(?:lor|vee)\b")
_NAME = re.compile(r"\\?[^\W\d]\w*")
_INTERVAL = re.compile(
    r"(?P<name>.+?)(?:\bin\b|∈|\\in\b)\s*(?P<opening>[(\[])(?P<ends>.*)(?P<closing>[)\]])", re.DOTALL
)
_INFINITY = re.compile(r"\s*[-−+]?\s*(?:inf|oo|∞|\\infty)\s*")
_SIGNS = ("<", "<=", ">", ">=", "==", "!=")


class TypedChain(NamedTuple):
    """A TypedChain has the `sides` of one assumption as they were typed, and the `signs` between them."""

    sides: tuple[str, ...]
    signs: tuple[str, ...]

    @property
    def text(self) -> str:
        later = (f"{sign} {side}" for sign, side in zip(self.signs, self.sides[1:], strict=True))
        return " ".join([self.sides[0], *later])

    @property
    def links(self) -> list[TypedChain]:
        """The relations between neighbouring sides, each as a chain of its own."""
        return [TypedChain(sides, (sign,)) for sides, sign in zip(pairwise(self.sides), self.signs, strict=True)]


def typed_chains(given: object) -> list[TypedChain]:
    """Return the chains in the argument `assume`. Raises InputError for any text that is no condition.

    >>> [chain.text for chain in typed_chains("a, b ≥ 1 and c in (0, 1]")]
    ['a >= 1', 'b >= 1', '0 < c <= 1']
    """
    if given is None:
        return []
    chains = []
    for text in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise InputError(f'An assumption must be a string of at most {MAX_LENGTH} characters, such as "b >= 2".')
        if _OR.search(text):
            raise InputError(f'The assumption {text!r} has "or". Ask about each of its cases separately.')
        chains += _chains_in(text.replace("$", ""))
    if sum(len(chain.signs) for chain in chains) > _MOST_RELATIONS:
        raise InputError(f"There may be at most {_MOST_RELATIONS} assumptions.")
    return list(dict.fromkeys(chains))


def _chains_in(text: str) -> list[TypedChain]:
    """Return the chains of one text. A bare name shares the condition that follows it, as the a of "a, b > 1" does."""
    parts, _ = split_outside_brackets(text, _AND)
    chains = []
    waiting_names = []
    for part in filter(None, map(str.strip, parts)):  # ", and" leaves an empty part
        if _NAME.fullmatch(part):
            waiting_names.append(part)
            continue
        subject = _NAME.match(part)
        if waiting_names and not (subject and subject[0] in _chain_of(part).sides):
            raise _no_condition(waiting_names[0])
        chains += [_chain_of(_NAME.sub(name.replace("\\", r"\\"), part, count=1)) for name in waiting_names]
        chains.append(_chain_of(part))
        waiting_names = []
    if waiting_names or not chains:
        raise _no_condition(text)
    return chains


def _chain_of(text: str) -> TypedChain:
    """Read one chain or one interval. An infinite end says nothing, and is left out."""
    sides, signs = split_at_signs(_interval_as_chain(text))
    if not signs or not set(signs) <= set(_SIGNS) or not all(side.strip() for side in sides):
        raise _no_condition(text)
    if len(signs) > 1 and _is_above(sides[-1], signs[-1]):
        del sides[-1], signs[-1]
    if len(signs) > 1 and _is_below(sides[0], signs[0]):
        del sides[0], signs[0]
    return TypedChain(tuple(side.strip() for side in sides), tuple(signs))


def _is_above(side: str, sign: str) -> bool:
    """Say whether a chain ends in "< ∞"."""
    return sign in ("<", "<=") and bool(_INFINITY.fullmatch(side)) and not side.strip().startswith(("-", "−"))


def _is_below(side: str, sign: str) -> bool:
    """Say whether a chain starts with "−∞ <"."""
    return sign in ("<", "<=") and bool(_INFINITY.fullmatch(side)) and side.strip().startswith(("-", "−"))


def _interval_as_chain(text: str) -> str:
    """Write "a in (1, 3]" as "1 < a <= 3", and leave any other text as it is."""
    interval = _INTERVAL.fullmatch(text)
    if interval is None:
        return text
    ends, _ = split_outside_brackets(interval["ends"], re.compile(","))
    if len(ends) != 2:
        raise _no_condition(text)
    lower_sign = "<=" if interval["opening"] == "[" else "<"
    upper_sign = "<=" if interval["closing"] == "]" else "<"
    return f"{ends[0]} {lower_sign} {interval['name']} {upper_sign} {ends[1]}"


def _no_condition(text: str) -> InputError:
    return InputError(
        f"The assumption {text!r} is not a condition. It needs one of <, <=, >, >=, == and != between two formulas, as "
        'in "b >= 2" or "1 < a <= 3".'
    )
