"""The summary of `Rates` that a terminal and a notebook show: about twenty lines, with the answer first.

The answer has a line for each of its groups. A table follows, which has the other rates and says which quantities
share each. A long rate is written there as a multiple of an earlier one, and a formula with cases as a line for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from theorywb.output import labels
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.rates.caveats import caveats, opening_warnings
from theorywb.theory.rates.groups import RateGroup, grouped, label_of
from theorywb.theory.rates.records import FoundRates, basis_text, settling_text
from theorywb.theory.rates.shifted.quantities import FROM_VARIANCE
from theorywb.theory.rates.short_forms import short_form, short_form_after
from theorywb.writing import screen
from theorywb.writing.notation import Cases
from theorywb.writing.screen import INDENT, readable, readable_sentence

# A summary with more lines than this is written again in *brief*: where several quantities share a rate, only the first
# is described in words, and the cases of a rate share lines.
_MOST_LINES = 22

_WIDEST_CELL = 32  # characters; a longer rate has a line to itself in the table
_ROW_INDENT = "  "
_GAP = "  "
_OTHER_TOPICS = "Other quantities"
_NOT_UNDER_TEST = "Their rates do not carry over to these test inputs."


@dataclass(frozen=True)
class _Stated:
    """A _Stated is the rate of a `group` as the summary gives it: by a `formula`, or else as the `same_as` another."""

    group: RateGroup
    formula: sp.Expr | None
    same_as: str = ""

    @property
    def text(self) -> str:
        """What follows the sign. The cases of a rate come later, on lines of their own."""
        if self.formula is None:
            return f"as {self.same_as}"
        return "by cases" if isinstance(self.formula, Cases) else readable(self.formula)

    def case_lines(self, columns: int, indent: str, share_lines: bool) -> list[str]:
        """Return the lines of the rate's cases, if it has any. They may share one line if all of them fit there."""
        if not isinstance(self.formula, Cases):
            return []
        in_one_line = indent + "; ".join(readable(case) for case in self.formula.args)
        if share_lines and len(in_one_line) <= columns:
            return [in_one_line]
        return screen.case_lines(self.formula, columns, indent)


def summary_lines(found: FoundRates, columns: int) -> list[str]:
    """Return the summary, in lines of at most so many columns."""
    answer, others = grouped(found)
    stated = [_Stated(group, short_form(group.leading)) for group in answer]
    sections = _sections(stated, others)
    shown = sp.Tuple(*(row.formula for rows in (stated, *sections.values()) for row in rows if row.formula))

    remarks = []
    for remark in _on_missing_rates(found, columns):
        remarks += screen.wrapped(readable_sentence(remark), columns)
    if answer or others:
        remarks += screen.wrapped(" ".join(_closing_sentences(found, answer, others, shown)), columns)

    for in_brief in (False, True):
        lines = opening_lines(found, columns)
        for warning in opening_warnings(found):
            lines += screen.wrapped(readable_sentence(warning), columns)
        for entry in stated:
            lines += _answer_lines(entry, columns, in_brief)
        if sections:
            lines += ["", *_table_lines(sections, columns, in_brief)]
        lines += ["", *remarks]
        if len(lines) <= _MOST_LINES:
            break
    return lines


def opening_lines(found: FoundRates, columns: int) -> list[str]:
    """Return the verdict on the expected rate, if there is one, and then the title and any assumptions."""
    lines = []
    tested = found.expectation
    if tested is not None:
        outcome = "holds" if tested.holds else "fails"
        claim = f"{tested.quantity} {found.verb_of_verdict} Θ({readable(tested.formula)})"
        lines += screen.wrapped(f"The expected rate {outcome}: {claim}.", columns)
    lines += screen.wrapped(found.title, columns)
    if found.on_assumptions:
        lines += screen.wrapped(readable_sentence(found.on_assumptions), columns)
    return lines


# The answer


def _answer_lines(entry: _Stated, columns: int, in_brief: bool) -> list[str]:
    """State one rate of the answer, with how well it is known. A quantity that shares it with no other is named."""
    group = entry.group
    if group.is_own:
        start = f"Your quantity {group.name} {group.sign}"
    else:
        symbol = readable(group.symbol).replace("^*", "*")
        start = f"{group.topic.heading}: {symbol} {group.sign}"

    facts: list[str] = [basis_text(group.rate)]
    if len(group.rates) == 1 and not group.is_own:
        facts.insert(0, group.name if in_brief else _described(group, in_brief))
    if group.rate.settles_at is not None:
        facts.append(f"within 10% by n = {settling_text(group.rate)}")
    remark = f"[{'; '.join(facts)}]"

    lines = screen.formula_lines(f"{start} {entry.text}", columns, indent="")
    if len(lines[-1] + _GAP + remark) <= columns:
        lines[-1] += _GAP + remark
    else:
        lines += screen.wrapped(remark, columns, INDENT)
    return lines + entry.case_lines(columns, INDENT, share_lines=False)


def _described(group: RateGroup, in_brief: bool) -> str:
    """List the quantities of a group, each in words and by its name. In brief, only the first has its words."""
    described = [f"{label_of(name).words} ({name})" for name in group.rates]
    if in_brief:
        described[1:] = list(group.rates)[1:]
    text = ", ".join(described)
    return f"formal: {text}" if group.is_formal else text


# The table


def _sections(answer: list[_Stated], others: list[RateGroup]) -> dict[str, list[_Stated]]:
    """Return the rows of the table under their headings. No row repeats a rate that was stated before it.

    A group of the answer has a row only to list its quantities. A minor topic with one row would spend a line on its
    heading, so all such topics share a heading.
    """
    stated = [entry.group for entry in answer]
    listed = [group for group in stated if len(group.rates) > 1] + others
    topics = [group.topic for group in listed]
    major_topics = {labels.MSE, labels.RISK, *(group.topic for group in stated)}

    def heading_of(group: RateGroup) -> str:
        return group.topic.heading if group.topic in major_topics or topics.count(group.topic) > 1 else _OTHER_TOPICS

    sections: dict[str, list[_Stated]] = {}
    for group in sorted(listed, key=lambda group: (heading_of(group) == _OTHER_TOPICS, topics.index(group.topic))):
        twin = next((other for other in stated if other.leading == group.leading), None)
        if group in stated:
            row = _Stated(group, None, "above")
        elif twin is not None:
            row = _Stated(group, None, twin.name)
        else:
            row = _Stated(group, short_form_after(group, stated))
        sections.setdefault(heading_of(group), []).append(row)
        stated.append(group)
    return sections


def _table_lines(sections: dict[str, list[_Stated]], columns: int, in_brief: bool) -> list[str]:
    """Return the table, in which the quantities stand in a column to the right of their rates."""
    lengths = [len(f"{row.group.sign} {row.text}") for rows in sections.values() for row in rows]
    cell_width = max((length for length in lengths if length <= _WIDEST_CELL), default=0)
    margin = " " * (len(_ROW_INDENT + _GAP) + cell_width)
    lines = []
    for heading, rows in sections.items():
        lines.append(heading)
        for row in rows:
            rate = f"{row.group.sign} {row.text}"
            quantities = _described(row.group, in_brief)
            if heading == _OTHER_TOPICS:
                quantities = f"{row.group.topic.heading}: {quantities}"
            if len(rate) <= cell_width:
                lines += screen.wrapped(quantities, columns, (_ROW_INDENT + rate).ljust(len(margin)), margin)
            else:
                lines += screen.formula_lines(rate, columns, _ROW_INDENT)
                lines += screen.wrapped(quantities, columns, margin)
            lines += row.case_lines(columns, _ROW_INDENT + INDENT, share_lines=in_brief)
    return lines


# The remarks below the table


def _on_missing_rates(found: FoundRates, columns: int) -> list[str]:
    """Name the quantities without a rate in one line. The reason is given for any that the user is waiting for."""
    missing = [name for name, rate in found.rates.items() if rate.leading is None]
    is_all_missing = len(missing) == len(found.rates)
    tested = found.expectation.quantity if found.expectation is not None else None
    is_under_test = found.long_run is not None
    shared_reason = _NOT_UNDER_TEST if is_under_test else ""
    names_by_reason: dict[str, list[str]] = {}
    for name in missing:
        is_main = name in FROM_VARIANCE if is_under_test else is_all_missing
        is_awaited = is_main or found.are_requested or name not in QUANTITIES or name == tested
        names_by_reason.setdefault(found.reasons[name] if is_awaited else shared_reason, []).append(name)
    if is_under_test and shared_reason in names_by_reason:  # it comes last
        names_by_reason[shared_reason] = names_by_reason.pop(shared_reason)
    return [f"{_no_rate_for(names, columns)} {reason}" for reason, names in names_by_reason.items()]


def _no_rate_for(names: Sequence[str], columns: int) -> str:
    """Return a sentence that lists as many of the names as fit on a line."""
    for count in range(len(names), 0, -1):
        rest = f" and {len(names) - count} more" if count < len(names) else ""
        sentence = f"No rate for {', '.join(names[:count])}{rest}."
        if len(sentence) <= columns:
            break
    return sentence


def _closing_sentences(
    found: FoundRates, answer: list[RateGroup], others: list[RateGroup], shown: sp.Basic
) -> list[str]:
    """Say what the rates mean, which are fitted, and what else limits their use."""
    sentences = ["These are the leading terms as n → ∞."]
    fitted = [group.name for group in others if group.rate.basis == "fitted"]
    if found.fitted_range:
        first, last = map(readable, found.fitted_range)
        sentences.append(f"They are fitted for n from {first} to {last}, and extrapolated beyond.")
    elif fitted:
        sentences.append(f"These rates are fitted numerically: {', '.join(fitted)}.")
    sentences += caveats(found, [*answer, *others], shown)
    reasons = [group.rate._settled.why for group in answer if group.rate._settled.why]
    sentences += reasons[:1]  # the others mostly have the same one
    sentences.append("For more, add --verbose.")
    return [readable_sentence(sentence) for sentence in sentences]
