"""The summary of a `Curves`, for a terminal or a notebook.

With a few values of n, each quantity has a row, under a heading that says what it bounds, and each n has a column. With
more than fit side by side, each n has a row, and the chief quantities have the columns. In both cases the layouts are
tried from the fullest to the barest, and the first that fits the width is taken.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from theorywb.output import labels
from theorywb.output.curve_columns import ShownCount, ShownQuantity, in_running_text
from theorywb.output.labels import Kind, Topic
from theorywb.output.latex import Numeral
from theorywb.output.numerals import ERRORS_IN_WORDS
from theorywb.output.tables import Table

# Up to this many values of n always have the columns, even if a narrow terminal must show them one below another.
_FEW_COUNTS = 3

_KINDS_IN_WORDS: dict[Kind, str] = {
    "upper": "upper bound",
    "lower": "lower bound",
    "approximation": "approximation",
    "value": "value",
    "formal": "formal",
}
_KINDS_IN_ONE_WORD: dict[Kind, str] = {
    "upper": "upper",
    "lower": "lower",
    "approximation": "approx.",
    "value": "value",
    "formal": "formal",
}

# A heading costs a line. So each topic on the left shares that of the topic on its right, if that one is shown too.
_SHARED_HEADINGS = {
    labels.TRUTH_BIAS: labels.TRUTH_MSE,
    labels.TRUTH_VARIANCE: labels.TRUTH_MSE,
    labels.TRUTH_RISK: labels.RISK,
    labels.TRUTH_LOSS: labels.LOSS,
    labels.TRUTH_GIBBS_SQUARED: labels.GIBBS_SQUARED,
    labels.TRUTH_GIBBS_HELLINGER: labels.GIBBS_HELLINGER,
}


@dataclass(frozen=True)
class CurveLayout:
    """A CurveLayout arranges some `quantities`, which are in reading order, against the `counts` of observations."""

    counts: Sequence[ShownCount]
    quantities: Sequence[ShownQuantity]
    digits: int

    def by_quantity(self, width: int) -> Table | None:
        """Return a table with a row for each quantity, or None if there are too many values of n for the width."""
        candidates = list(self._tables_by_quantity())
        for table in candidates:
            if table.fits(width):
                return table
        return candidates[-1] if len(self.counts) <= _FEW_COUNTS else None

    def _tables_by_quantity(self) -> Iterator[Table]:
        """Yield the tables with a row for each quantity, from the one that says most to the narrowest."""
        topics = {quantity.topic for quantity in self.quantities}
        are_values = all(quantity.kind == "value" for quantity in self.quantities)
        if are_values and len(topics) == len(self.quantities):  # headings would only double the number of lines
            rows = [[quantity.name, quantity.topic.heading, *quantity.cells] for quantity in self.quantities]
            yield Table(["quantity", "description", *self._count_headers()], rows, digits=self.digits, is_brief=True)
        yield self._under_headings(_description)
        if not are_values:
            yield self._under_headings(lambda quantity, _: _KINDS_IN_WORDS[quantity.kind], "kind")
            yield self._under_headings(lambda quantity, _: _KINDS_IN_ONE_WORD[quantity.kind], "kind")
        if are_values or len(self.counts) <= _FEW_COUNTS:
            yield self._under_headings(None)

    def _under_headings(
        self, describe: Callable[[ShownQuantity, Topic], str] | None, column: str = "description"
    ) -> Table:
        """Return the quantities in groups, each with what `describe` says of it under the topic of its group."""
        topics = {quantity.topic for quantity in self.quantities}
        groups: dict[str, list[list[object]]] = {}
        for quantity in self.quantities:
            shared = _SHARED_HEADINGS.get(quantity.topic)
            topic = shared if shared and shared in topics else quantity.topic
            description = [describe(quantity, topic)] if describe else []
            groups.setdefault(topic.heading, []).append([quantity.name, *description, *quantity.cells])

        rows: list[list[object]] = []
        headings = {}
        for heading, group in groups.items():
            headings[len(rows)] = heading
            rows += group
        header = ["quantity", *([column] if describe else []), *self._count_headers()]
        return Table(header, rows, digits=self.digits, is_brief=True, headings=headings)

    def _count_headers(self) -> list[str]:
        return [f"n = {count.text}" + ("\n(extrapolated)" if count.is_extrapolated else "") for count in self.counts]

    def by_count(self, width: int, chief: Sequence[str], required: Collection[str]) -> tuple[Table, CurveLayout]:
        """Return a table with a row for each n, and the layout of the quantities that it holds.

        Those are all if they fit. Otherwise they are the `required` ones, and as many of the `chief` ones as fit.
        """
        layout = self
        table = layout._table_by_count()
        for kept in range(len(chief), -1, -1):
            chosen = [each for each in self.quantities if each.name in required or each.name in chief[:kept]]
            if not chosen or table.fits(width):
                break
            layout = CurveLayout(self.counts, chosen, self.digits)
            table = layout._table_by_count()
        return table, layout

    def _table_by_count(self) -> Table:
        header = ["n", *(quantity.name for quantity in self.quantities)]
        counts = [
            count.text + " (extrapolated)" if count.is_extrapolated else Numeral(count.text) for count in self.counts
        ]
        columns = [counts, *(quantity.cells for quantity in self.quantities)]
        return Table(header, list(zip(*columns, strict=True)), digits=self.digits, is_brief=True)

    def legend(self) -> list[str]:
        """Return sentences that say what the quantities are, by their topics. The user's own need none."""
        built_in = [quantity for quantity in self.quantities if quantity.topic.symbol is not None]
        topics = {quantity.topic for quantity in built_in}
        if built_in and len(topics) == len(built_in) and all(quantity.kind == "value" for quantity in built_in):
            return ["; ".join(f"{each.name}: {in_running_text(each.topic.heading)}" for each in built_in) + "."]
        sentences = []
        for topic, group in groupby(built_in, key=lambda quantity: quantity.topic):
            entries = ", ".join(f"{quantity.name} ({quantity.words})" for quantity in group)
            sentences.append(f"{topic.heading}: {entries}.")
        return sentences


def _description(quantity: ShownQuantity, under: Topic) -> str:
    """Return what stands beside a quantity's name, under the heading of a topic that may not be its own."""
    if quantity.topic.symbol is None:
        return "as you defined it"
    if quantity.topic == under:
        return quantity.words
    if under == labels.TRUTH_MSE:
        return f"its {in_running_text(quantity.topic.heading)}"
    relation = quantity.words if quantity.kind == "value" else _KINDS_IN_WORDS[quantity.kind]
    return f"{relation}, true function"


def notes_on_error_kinds(quantities: Sequence[ShownQuantity]) -> list[str]:
    """Return a sentence for each kind of error that occurs, which names its quantities unless it is the only kind."""
    names_by_kind: dict[str, list[str]] = {kind: [] for kind in ERRORS_IN_WORDS}
    for quantity in quantities:
        kinds = {value.error_kind for value in quantity.values if value}
        for kind in kinds:
            names_by_kind[kind].append(quantity.name if len(kinds) == 1 else f"{quantity.name} at some n")

    occurring = [kind for kind in ERRORS_IN_WORDS if names_by_kind[kind]]
    if len(occurring) == 1:
        return [f"± is {ERRORS_IN_WORDS[occurring[0]]}."]
    return [f"± is {ERRORS_IN_WORDS[kind]} for {', '.join(names_by_kind[kind])}." for kind in occurring]


def notes_on_gaps(reasons: Mapping[str, str], shown: Collection[str]) -> list[str]:
    """Return a sentence for each distinct reason why quantities are missing. Those `shown` lack only some values."""
    names_by_cause: dict[tuple[bool, str], list[str]] = {}
    for name, reason in reasons.items():
        names_by_cause.setdefault((name in shown, reason), []).append(name)

    notes = []
    for (is_shown, reason), names in names_by_cause.items():
        opening = "No value at some n for" if is_shown else "No value for"
        explanation = f"For each of these: {reason}" if len(names) > 1 else reason
        notes.append(f"{opening} {', '.join(names)}. {explanation}")
    return notes


def brief_notes_on_gaps(
    reasons: Mapping[str, str], shown: Collection[str], not_carried_over: Collection[str]
) -> list[str]:
    """Return `notes_on_gaps`, with one sentence for all the quantities that do not carry over to the test inputs."""
    notes = notes_on_gaps({name: reason for name, reason in reasons.items() if name not in not_carried_over}, shown)
    if not_carried_over:
        notes.append(
            f"{len(not_carried_over)} other quantities do not carry over to these test inputs; --verbose says why."
        )
    return notes
