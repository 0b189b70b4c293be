"""What a figure of curves calls them, in its legends, on its vertical axes and in its title.

A *curve* is one quantity of one result. The vertical axis says what the curves of a panel have in common, and the
legend says what tells them apart: the problem if there are several, the topic if there are several, and how each
relates to its topic, as in "lower bound".
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from theorywb.output.labels import QuantityLabel, Topic
from theorywb.output.plotting import literal

_MOST_TOPICS_ON_AXIS = 2  # more headings would be too long for it, and go into the legend


@dataclass(frozen=True)
class CurveName:
    """A CurveName holds all that may be said of a curve.

    Attributes
    ----------
    quantity, kind
        The label of the quantity, and whether it is an upper bound, an approximation and so on.
    problem
        The problem in words.
    users_label
        What the user calls the result, if anything.
    """

    quantity: QuantityLabel
    kind: str
    problem: str
    users_label: str | None

    @property
    def topic(self) -> Topic:
        return self.quantity.topic

    @property
    def is_users_quantity(self) -> bool:
        return self.topic.symbol is None

    @property
    def words(self) -> str:
        """How the curve relates to its topic. It is empty for one that is simply the topic's value."""
        if self.is_users_quantity:
            return literal(self.quantity.words)
        if self.kind == "formal":
            return f"{self.quantity.words} (formal)"
        return "" if self.quantity.words == "value" else self.quantity.words


def axis_label(names: Sequence[CurveName]) -> str:
    """Return the label of the vertical axis of a panel with these curves."""
    topics = _topics(names)
    if not topics:
        return ", ".join(dict.fromkeys(name.words for name in names))
    if len(topics) > _MOST_TOPICS_ON_AXIS:
        group, *other_groups = dict.fromkeys(topic.panel for topic in topics)
        if other_groups:  # on the user's own axes
            return ", ".join(f"${topic.symbol}$" for topic in topics)
        return group[0].upper() + group[1:]
    headings = ", ".join(_heading(topic) for topic in topics)
    return _joined(headings, names[0].words) if _differ_only_in_owner(names) else headings


def legend_texts(names: Sequence[CurveName]) -> list[str]:
    """Return the entry in the legend for each of a panel's curves."""
    owners = _owners(names)
    if _differ_only_in_owner(names):
        return owners

    topics = _topics(names)
    explained = set(topics) if len(topics) <= _MOST_TOPICS_ON_AXIS else set()
    texts = []
    for name, owner in zip(names, owners, strict=True):
        if name.is_users_quantity or (len(topics) == 1 and name.words):
            text = name.words
        elif name.topic in explained:
            text = _joined(f"${name.topic.symbol}$", name.words)
        else:
            text = _joined(_heading(name.topic), name.words)
            explained.add(name.topic)
        texts.append(f"{owner}: {text}" if owner else text)
    return texts


def shared_text(problems: Sequence[str]) -> str:
    """Return what is true of all these problems, which is the title of their figure.

    >>> shared_text(["wiener under uniform(0, 1), noise variance 1", "ou(1) under uniform(0, 1), noise variance 1"])
    'Kernels under uniform(0, 1), noise variance 1'
    """
    text = _text_of(_shared_clauses(problems))
    return f"Kernels {text}" if text.startswith("under ") else text


def _topics(names: Sequence[CurveName]) -> list[Topic]:
    """Return the distinct topics, apart from that of the user's own quantities, which says nothing."""
    return list(dict.fromkeys(name.topic for name in names if not name.is_users_quantity))


def _heading(topic: Topic) -> str:
    return f"{topic.heading} ${topic.symbol}$"


def _joined(subject: str, words: str) -> str:
    return f"{subject}, {words}" if words else subject


def _differ_only_in_owner(names: Sequence[CurveName]) -> bool:
    """Return whether all the curves show one quantity, and each has a problem or a label to go by."""
    return len({(name.topic, name.words) for name in names}) == 1 and all(_owners(names))


def _owners(names: Sequence[CurveName]) -> list[str]:
    """Return what to call the result of each curve: the user's label, or else what sets its problem apart."""
    problems = [name.problem for name in names]
    shared = _shared_clauses(problems)
    owners = []
    for name in names:
        if name.users_label:
            owners.append(literal(name.users_label))
        elif len(set(problems)) == 1:
            owners.append("")
        else:
            distinctive = [clause for clause in _clauses(name.problem) if clause not in shared]
            owners.append(literal(_text_of(distinctive) or name.problem))
    return owners


def _shared_clauses(problems: Sequence[str]) -> list[str]:
    first, *others = (_clauses(problem) for problem in problems)
    return [clause for clause in first if all(clause in clauses for clauses in others)]


def _clauses(problem: str) -> list[str]:
    """Split a problem into its kernel, its inputs, its noise and so on. Each clause keeps what leads up to it."""
    clauses = [""]
    for piece in re.split(r"(?=[,;] | under )", problem):
        so_far = clauses[-1]
        is_within_brackets = so_far.count("(") + so_far.count("[") > so_far.count(")") + so_far.count("]")
        if is_within_brackets or not so_far:
            clauses[-1] += piece
        else:
            clauses.append(piece)
    return clauses


def _text_of(clauses: Sequence[str]) -> str:
    return "".join(clauses).lstrip(",; ")
