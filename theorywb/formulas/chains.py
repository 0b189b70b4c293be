"""Cutting a chain of relations, such as 1 < a ≤ 3, into its sides and its signs. Claims and assumptions are chains."""

from __future__ import annotations

import re

# Any sign between two formulas.
_SIGN = re.compile(r"[<>=!]=|[<>=≤≥~∼≍≠]|\\(?:[lgn]eq?|sim|asymp)\b")

# The other spellings of the signs, as they may be pasted from a paper.
_SPELLINGS = {
    "=": "==",
    **dict.fromkeys(("≤", r"\le", r"\leq"), "<="),
    **dict.fromkeys(("≥", r"\ge", r"\geq"), ">="),
    **dict.fromkeys(("≠", r"\ne", r"\neq"), "!="),
    **dict.fromkeys(("∼", r"\sim"), "~"),
    **dict.fromkeys(("≍", r"\asymp"), "Theta"),
}


def split_at_signs(text: str) -> tuple[list[str], list[str]]:
    """Return the sides of a chain, and the signs between them in their plain spellings.

    >>> split_at_signs("1<a≤3")
    (['1', 'a', '3'], ['<', '<='])
    """
    sides, signs = split_outside_brackets(text, _SIGN)
    return sides, [_SPELLINGS.get(sign, sign) for sign in signs]


def split_outside_brackets(text: str, separator: re.Pattern[str]) -> tuple[list[str], list[str]]:
    """Return the parts of a text, and the separators between them. One inside brackets belongs to its part."""
    parts = []
    separators = []
    start_of_part = 0
    for match in separator.finditer(text):
        if open_brackets(text[: match.start()]) == 0:
            parts.append(text[start_of_part : match.start()])
            separators.append(match[0])
            start_of_part = match.end()
    parts.append(text[start_of_part:])
    return parts, separators


def open_brackets(text: str) -> int:
    """Count the brackets that are still open at the end of a text."""
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
