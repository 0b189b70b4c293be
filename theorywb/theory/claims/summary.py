"""The verdicts as a terminal and a notebook show them: first the verdict, and then its reason.

One claim is shown with its whole reason. Several are counted by their verdicts, and then take two lines each. The
details have everything about every claim. If a best constant was asked for, it comes before the verdict.
"""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from theorywb.base.text import printable
from theorywb.theory.claims.records import BEST_FIRST, Judgement, Witness, place_phrase, place_text, sides_apart
from theorywb.writing.decimals import SHOWN_DIGITS
from theorywb.writing.screen import INDENT, formula_lines, readable, readable_sentence, wrapped

# The summary gives the true formula of a refuted claim's left side if it takes at most so many lines.
_MOST_LINES_OF_FORMULA = 4

# The details give the two sides of a counterexample with at least so many digits, if they are known.
_DIGITS_IN_DETAILS = 12

# The summary gives a best constant with at most so many digits, which is what a numerical spectrum allows.
_DIGITS_OF_CONSTANT = 7

_NO_PROOF = "This evidence supports the claim, but it is not a proof."


def summary_lines(claims: Sequence[Judgement], columns: int) -> list[str]:
    """Return the summary, in lines of at most so many columns."""
    if len(claims) == 1:
        return _lines_of_one(claims[0], columns, in_full=False)

    # The failures come first. That is also what a failed test needs, since pytest shows only the start of a long text.
    lines = [_count_by_verdict(claims)]
    for judgement in sorted(claims, key=lambda entry: -BEST_FIRST.index(entry.verdict)):
        lines.append(_cut(_claim_with_name(judgement), columns))
        lines += _best_constant_lines(judgement, columns, INDENT, in_full=False)
        if judgement.witness is None:
            reason = f"{judgement.verdict}. {_first_sentence(judgement.evidence)}"
            lines.append(INDENT + _cut(reason, columns - len(INDENT)))
        else:
            lines += wrapped(f"{judgement.verdict}, {_in_brief(judgement.witness)}", columns, INDENT)
    return [*lines, "For each reason in full, add --verbose."]


def detail_lines(claims: Sequence[Judgement], columns: int) -> list[str]:
    """Return everything about each claim, in the order in which they were given."""
    blocks = [_lines_of_one(judgement, columns, in_full=True) for judgement in claims]
    if len(claims) == 1:
        return blocks[0]
    lines = [_count_by_verdict(claims)]
    for block in blocks:
        lines += ["", *block]
    return lines


def _count_by_verdict(claims: Sequence[Judgement]) -> str:
    """Count the claims with each verdict, as in "3 claims: 1 refuted, 2 proved"."""
    counts = Counter(judgement.verdict for judgement in claims)
    phrases = []
    for verdict in reversed(BEST_FIRST):
        if counts[verdict]:
            word = "hold" if verdict == "holds" and counts[verdict] > 1 else verdict
            phrases.append(f"{counts[verdict]} {word}")
    return f"{len(claims)} claims: {', '.join(phrases)}"


def _claim_with_name(judgement: Judgement) -> str:
    """Return the claim as it was typed, after its name if it has one."""
    if judgement.name == judgement.claim:
        return judgement.claim
    return f"{judgement.name}: {judgement.claim}"


def _cut(text: str, columns: int) -> str:
    """Return as much of a text as fits one line, with dots in place of the rest."""
    return textwrap.shorten(printable(text), columns, placeholder=" …", break_on_hyphens=False)


def _first_sentence(evidence: str) -> str:
    """Return the first sentence of the evidence, which is the one that states the finding."""
    return re.split(r"(?<=\.) (?=[A-Z])", readable_sentence(evidence), maxsplit=1)[0]


def _lines_of_one(judgement: Judgement, columns: int, in_full: bool) -> list[str]:
    """Return the verdict on one claim, its counterexample if it has one, and the evidence."""
    lines = _best_constant_lines(judgement, columns, "", in_full)
    lines += wrapped(f"{judgement.verdict}: {_claim_with_name(judgement)}", columns, later_indent=2 * INDENT)
    witness = judgement.witness
    if witness is not None:
        lines += wrapped(_counterexample(witness, in_full), columns, INDENT)
        lines += _true_left_side(witness, columns, in_full)
    lines += wrapped(readable_sentence(judgement.evidence), columns, INDENT)
    if judgement.verdict == "holds":
        lines += wrapped(_NO_PROOF, columns, INDENT)
    return lines


def _best_constant_lines(judgement: Judgement, columns: int, indent: str, in_full: bool) -> list[str]:
    """Give the best constant and the place that needs it. There are no lines if the claim has no such constant."""
    constant = judgement.constant
    place = judgement.attained_at
    if constant is None or place is None:
        return []
    value = constant.text(None if in_full else _DIGITS_OF_CONSTANT)
    kind = "a proved error" if constant.error_kind == "bound" else "an estimated error"
    role = "the best constant" if judgement.passed else "the best constant that was found"
    text = f"{judgement.unknown} = {value} is {role}, with {kind}."
    if place_phrase(place):
        text += f" It is needed {place_phrase(place)}."
    return wrapped(text, columns, indent)


def _in_brief(witness: Witness) -> str:
    """Write a counterexample in a few words, as in "at n = 430: left side 10.02, right side 10"."""
    left, right = sides_apart(witness, SHOWN_DIGITS)
    place = place_text(witness)
    sides = f"left side {left}, right side {right}"
    return f"at {place}: {sides}" if place else sides


def _counterexample(witness: Witness, in_full: bool) -> str:
    """Write a counterexample as a sentence. In a limit, the two sides are given by their leading terms."""
    left, right = sides_apart(witness, SHOWN_DIGITS)
    if in_full and isinstance(witness.left, sp.Expr) and isinstance(witness.right, sp.Expr):
        left, right = map(readable, (witness.left, witness.right))
    elif in_full:
        left, right = sides_apart(witness, _DIGITS_IN_DETAILS)
    place = place_text(witness)
    is_limit = any(value.is_infinite for value in (*witness.at.values(), *witness.parameters.values()))
    if any(isinstance(side, sp.Expr) for side in (witness.left, witness.right)):
        sides = f"the leading terms are {left} on the left and {right} on the right"
    else:
        sides = f"the left side is {left} and the right side is {right}"
    if not place:
        return f"{sides.replace('the', 'The', 1)}."
    if is_limit and witness.parameters and not any(value.is_infinite for value in witness.parameters.values()):
        limit = place_text(replace(witness, parameters={}))
        example = place_text(replace(witness, at={}))
        return f"As {limit} with the example values {example}, {sides}."
    return f"{'As' if is_limit else 'At'} {place}, {sides}."


def _true_left_side(witness: Witness, columns: int, in_full: bool) -> list[str]:
    """Give the formula that the left side really has, if one is known. A long one is left to the details."""
    if witness.instead is None or witness.instead == witness.left:
        return []
    subject = "The leading term of the left side" if isinstance(witness.left, sp.Expr) else "The left side"
    lines = formula_lines(f"{subject} is in fact {readable(witness.instead)}.", columns)
    if in_full or len(lines) <= _MOST_LINES_OF_FORMULA:
        return lines
    return wrapped("To see the formula that the left side really has, add --verbose.", columns, INDENT)
