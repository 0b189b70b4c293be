"""The table of a `Curves` for a paper: a row for each n, under headings in words and symbols.

It must fit one column of a two-column page, and LaTeX neither wraps nor splits a table by itself. So the width of each
column is estimated from its characters. Columns that do not fit side by side are set as several tabulars, one below
another, and those that do not fit on one page go into further floats.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from theorywb.output import latex as tex
from theorywb.output.curve_columns import ShownCount, ShownQuantity, in_running_text
from theorywb.output.labels import Topic
from theorywb.output.tables import Table

# Widths in points, of Computer Modern in the \footnotesize of a 10-point article. That of a letter is an average, with
# a margin for capitals.
_COLUMN_OF_A_PAGE = 229  # in the article class with two columns, which is narrower than most journals' 8.5 cm
_GAP = 6  # the least between two columns
_USUAL_GAP = 12
_LETTER = 4.3
_DIGIT = 4.25
# The o of "to" in a range takes the two spaces round that word with it.
_WIDTHS_OF_SIGNS = {".": 2.4, "(": 3.3, ")": 3.3, "-": 6.6, "±": 10.4, "o": 10, " ": 0}
_TIMES_TEN = 15.6
_DIGIT_OF_AN_EXPONENT = 3.7
_MINUS_OF_AN_EXPONENT = 5.8

_LONGEST_WHOLE_WORD = 24  # characters; a longer name of a user's quantity is broken in its heading

_LINES_OF_A_HEADER = 6  # a usual height, with the space above it


@dataclass(frozen=True)
class _PaperColumn:
    """A _PaperColumn holds the topic of one quantity, the words that head its column, and its numbers as text."""

    topic: Topic
    words: str
    cells: Sequence[str]

    @property
    def width(self) -> float:
        """The width in points, if the headings wrap between their words."""
        heading = self.topic.heading if self.topic.symbol else ""
        longest_word = max(map(len, f"{heading} {self.words}".split()), default=0)
        return max(min(longest_word, _LONGEST_WHOLE_WORD) * _LETTER, *map(_numeral_width, self.cells))


def curve_tables(
    counts: Sequence[ShownCount], quantities: Sequence[ShownQuantity], digits: int, problem: str, notes: Sequence[str]
) -> str:
    """Return one or more floats that hold the quantities, which are in reading order, with a caption and notes."""
    counts = [replace(count, text=_with_power_of_ten(count.text)) for count in counts]
    room = _COLUMN_OF_A_PAGE - max(_count_width(count) for count in counts)
    panels = _side_by_side([_column(quantity, digits) for quantity in quantities], room)

    most_rows = tex.LINES_OF_A_FLOAT - _LINES_OF_A_HEADER
    floats: list[list[str]] = [[]]
    lines_used = 0
    for panel in panels:
        for first in range(0, len(counts), most_rows):
            rows = range(first, min(first + most_rows, len(counts)))
            if lines_used + _LINES_OF_A_HEADER + len(rows) > tex.LINES_OF_A_FLOAT:
                floats.append([])
                lines_used = 0
            floats[-1].append(_tabular(counts, panel, rows, room))
            lines_used += _LINES_OF_A_HEADER + len(rows)

    caption = _caption(quantities, problem)
    sources = [_float(floats[0], f"{caption}.", notes)]
    sources += [_float(tabulars, f"{caption} (continued).", notes) for tabulars in floats[1:]]
    return tex.joined_floats(sources)


def _with_power_of_ten(count: str) -> str:
    """Return an n such as 2000000 as 2e+6, if it has one digit before five zeros or more."""
    return re.sub(r"^(\d)(0{5,})$", lambda match: f"{match[1]}e+{len(match[2])}", count)


def _column(quantity: ShownQuantity, digits: int) -> _PaperColumn:
    """Return a quantity's column. Its heading says if it is an approximation, so its numbers need no sign for that."""
    table = Table([quantity.name], [[cell] for cell in quantity.cells], digits=digits, is_brief=True)
    cells = [tex.Numeral(text.removeprefix("≈ ")) for (text,) in table.cells()]
    if quantity.topic.symbol is None:
        return _PaperColumn(quantity.topic, quantity.name, cells)
    words = "" if quantity.words == "value" else quantity.words.replace("approximation", "approx.")
    return _PaperColumn(quantity.topic, words, cells)


def _numeral_width(text: str) -> float:
    """Return about how many points a number takes, such as "(1.25 ± 0.03)e-7" once its power of ten is typeset."""
    mantissas = re.sub(r"e[+-]\d+", "", text)
    width = sum(_WIDTHS_OF_SIGNS.get(character, _DIGIT) for character in mantissas)
    for sign, exponent in re.findall(r"e([+-])(\d+)", text):
        width += _TIMES_TEN + len(exponent) * _DIGIT_OF_AN_EXPONENT
        if sign == "-":
            width += _MINUS_OF_AN_EXPONENT
    return width


def _count_width(count: ShownCount) -> float:
    """Return about how many points an n takes. A power of ten is written without a factor, as in `_count_formula`."""
    width = _numeral_width(count.text) + (_DIGIT if count.is_extrapolated else 0)
    return width - _DIGIT - _WIDTHS_OF_SIGNS["-"] if count.text.startswith("1e") else width


def _width_of(columns: Sequence[_PaperColumn]) -> float:
    """Return the points that some columns take, with the gap before each."""
    return sum(column.width + _GAP for column in columns)


def _side_by_side(columns: Sequence[_PaperColumn], room: float) -> list[list[_PaperColumn]]:
    """Deal the columns into panels that each fit the room. Those of one topic stay together if they can."""
    panels: list[list[_PaperColumn]] = [[]]
    for _, members in groupby(columns, key=lambda column: column.topic):
        group = list(members)
        pieces = [group] if _width_of(group) <= room else [[column] for column in group]
        for piece in pieces:
            if panels[-1] and _width_of(panels[-1] + piece) > room:
                panels.append([])
            panels[-1] += piece
    return panels


def _tabular(counts: Sequence[ShownCount], panel: Sequence[_PaperColumn], rows: range, room: float) -> str:
    """Return some rows of one panel. The header has the topics, and below them the words of each column."""
    # Room to spare goes first to the gaps, up to LaTeX's usual one, and the rest to the headings, to save them lines.
    spare = max(room - _width_of(panel), 0) / len(panel)
    gap = _GAP + min(spare / 2, _USUAL_GAP - _GAP)
    widening = _GAP + spare - gap

    topics = []
    for topic, members in groupby(panel, key=lambda column: column.topic):
        group = list(members)
        span = _width_of(group) + len(group) * spare - gap
        heading = _stacked(topic.heading, span, topic.symbol) if topic.symbol else ""
        topics.append(rf"\multicolumn{{{len(group)}}}{{c}}{{{heading}}}")
    words = [_stacked(column.words, column.width + widening) for column in panel]

    lines = [rf"\setlength{{\tabcolsep}}{{{gap / 2:.1f}pt}}%"]
    lines += [rf"\begin{{tabular}}{{@{{}}r{'c' * len(panel)}@{{}}}}", r"\hline\noalign{\smallskip}"]
    if any(words):
        lines += [" & ".join(["", *topics]) + r" \\", " & ".join(["$n$", *words]) + r" \\"]
    else:
        lines.append(" & ".join(["$n$", *topics]) + r" \\")
    lines.append(r"\hline\noalign{\smallskip}")
    # Only a number with dozens of digits is wider than the room. It wraps, in a box with this share of the line.
    shares = [(room - _GAP) / _COLUMN_OF_A_PAGE if column.width + _GAP > room else None for column in panel]
    for i in rows:
        cells = [tex.cell(column.cells[i], share) for column, share in zip(panel, shares, strict=True)]
        tight = [cell.replace(r" \times ", r"{\times}") for cell in cells]
        lines.append(" & ".join([_count_formula(counts[i]), *tight]) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}"])


def _stacked(words: str, width: float, symbol: str | None = None) -> str:
    """Return a heading, wrapped into as many lines as it needs to stay within so many points, and then any symbol."""
    characters = round(width / _LETTER)
    wrapped = textwrap.wrap(words, characters)
    lines = [f"{{{tex.escaped(line)}}}" for line in wrapped]
    if symbol:
        has_room = len(wrapped[-1] + " ε(n)") < characters
        lines.append(f"{lines.pop()} ${symbol}$" if has_room else f"${symbol}$")
    if len(lines) <= 1:
        return "".join(lines)
    return r"\begin{tabular}[b]{@{}c@{}}" + r"\\".join(lines) + r"\end{tabular}"


def _count_formula(count: ShownCount) -> str:
    """Return an n as a formula, with a star if it is extrapolated."""
    formula = tex.cell(tex.Numeral(count.text), None).replace(r"$1 \times ", "$").replace(r" \times ", r"{\times}")
    return formula + "*" if count.is_extrapolated else formula


def _caption(quantities: Sequence[ShownQuantity], problem: str) -> str:
    """Return what the table holds, and for which problem. The topics are named if there are no more than two."""
    topics = list(dict.fromkeys(quantity.topic for quantity in quantities))
    subject = "Learning curves"
    if len(topics) <= 2 and all(topic.symbol for topic in topics):
        subject = " and ".join([topics[0].heading, *(in_running_text(topic.heading) for topic in topics[1:])])
    return f"{subject}: {problem}" if problem else subject


def _float(tabulars: Sequence[str], caption: str, notes: Sequence[str]) -> str:
    lines = [r"\begin{table}[htbp]\centering\sloppy", rf"\caption{{{tex.breakable(caption)}}}"]
    lines.append(r"\smallskip\footnotesize")
    lines.append("\n\\par\\medskip\n".join(tabulars))
    if notes:
        lines.append(rf"\par\smallskip{{\raggedright {tex.breakable(' '.join(notes))}\par}}")
    return "\n".join([*lines, r"\end{table}"])
