"""What all results share: they print as tables in a terminal and in a notebook, and export as JSON, CSV and LaTeX."""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import wraps
from html import escape
from numbers import Number
from pathlib import Path
from typing import TYPE_CHECKING, Any

from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, whole_text
from theorywb.base.files import write_csv
from theorywb.base.isolation import isolated_members
from theorywb.base.text import distinct_names, printable
from theorywb.output import latex as tex

if TYPE_CHECKING:
    from pandas import DataFrame
    from rich.console import Console

Progress = Callable[[str, int, int], None]  # told what is being done, how much of it is, and how much there is


@dataclass(frozen=True)
class Table:
    """Rows of Estimates, text, plain numbers and None. Text is never read as markup."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    notes: Sequence[str] = ()
    digits: int = DEFAULT_DIGITS

    def cells(self) -> list[list[str]]:
        return [[self._text(cell) for cell in row] for row in self.rows]

    def _text(self, cell: Any) -> str:
        if isinstance(cell, Estimate):
            return cell.text(self.digits + 1)
        if isinstance(cell, float):
            return f"{cell:.{self.digits}g}"
        return "–" if cell is None else whole_text(cell) if type(cell) is int else printable(str(cell))

    def latex(self) -> str:
        """The table in LaTeX, where numbers are set as formulas. Text stays text, even if it looks like a number."""

        def written(cell: Any) -> str:
            text = self._text(cell)
            return tex.Numeral(text) if isinstance(cell, Estimate | Number) else text

        rows = [[written(cell) for cell in row] for row in self.rows]
        return tex.table(self.header, rows, self.title, self.notes)

    def show(self, console: Console) -> None:
        from rich import box, table, text

        drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in self.header:
            drawn.add_column(text.Text(printable(name)), overflow="fold")
        for row in self.cells():
            drawn.add_row(*map(text.Text, row))
        if self.title:
            console.print(text.Text(printable(self.title), style="bold"))
        console.print(drawn)
        for note in self.notes:
            console.print(text.Text(printable(note)))

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        caption = f"<caption>{escape(self.title)}</caption>" if self.title else ""
        body = "".join(line("td", row) for row in self.cells())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        head = line("th", self.header)
        return printable(f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>{notes}")

    def write_csv(self, path: str | Path) -> None:
        write_csv(path, *self.spread(as_text=True))

    def spread(self, as_text: bool) -> tuple[list[str], list[list[Any]]]:
        """The header and the rows. A column of Estimates becomes two: the values, and `<name>_error`.

        No two columns have one name: the later one gets an underscore.
        """
        paired = [any(isinstance(row[j], Estimate) for row in self.rows) for j in range(len(self.header))]

        def spread(cell: Any, pair: bool) -> list[Any]:
            if isinstance(cell, Estimate) and not as_text:
                return [cell.value, float(cell.error) if isinstance(cell.value, float) else cell.error]
            if isinstance(cell, Estimate):
                decimal = cell.to_json()
                return [decimal["value"], decimal["error"]]
            if not as_text and not pair:
                return [float(cell) if isinstance(cell, Decimal) else cell]
            return [cell, None] if pair else [whole_text(cell) if type(cell) is int else cell]

        header = [
            part for name, pair in zip(self.header, paired, strict=True) for part in [name, f"{name}_error"][: 1 + pair]
        ]
        rows = [[part for c, pair in zip(row, paired, strict=True) for part in spread(c, pair)] for row in self.rows]
        return distinct_names(header), rows


def _spelled_out(show: Callable[[Result], str]) -> Callable[[Result], str]:
    """A subclass's own `__repr__`, which then writes no control character to a terminal."""

    @wraps(show)
    def spelled(result: Result) -> str:
        return printable(show(result))

    return spelled


@isolated_members
class Result(ABC):
    """An answer of the workbench. Subclasses are frozen dataclasses with `repr=False`; most have `plot()`.

    The public members of every subclass are isolated from other threads and from the caller's settings.
    """

    def __init_subclass__(cls) -> None:
        if "__repr__" in vars(cls):
            cls.__repr__ = _spelled_out(cls.__repr__)  # type: ignore[method-assign]
        isolated_members(cls)

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What the command prints with `--json`."""

    @abstractmethod
    def _table(self) -> Table:
        """The result for a reader."""

    def _sheet(self) -> Table:
        """The result for a spreadsheet."""
        return self._table()

    def to_csv(self, path: str | Path) -> None:
        """What the command writes with `--csv`."""
        self._sheet().write_csv(path)

    def to_frame(self) -> DataFrame:
        """The table of `to_csv`, in pandas."""
        import pandas as pd

        header, rows = self._sheet().spread(as_text=False)
        return pd.DataFrame(rows, columns=header)

    def to_latex(self, standalone: bool = False) -> str:
        """A fragment for an article that loads amsmath and amsthm; or if `standalone`, a whole document."""
        return tex.document(self._latex()) if standalone else self._latex()

    def _latex(self) -> str:
        return self._table().latex()

    def _show(self, console: Console) -> None:
        self._table().show(console)

    def _repr_html_(self) -> str | None:
        return self._table().html()

    def __repr__(self) -> str:
        from theorywb.base.terminal import TextConsole

        text = io.StringIO()
        self._show(TextConsole(file=text, width=120, force_jupyter=False, force_terminal=False))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
