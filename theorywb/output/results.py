"""What all results share: they print as tables in a terminal and in a notebook, and export as JSON, CSV and LaTeX.

A new kind of result subclasses `Result`, and says what its JSON and its `Table` are. Every other form is made from the
table. A table may hold users' text, such as the labels of classes, so each form escapes it in the way that it needs.
"""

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
from typing import TYPE_CHECKING

from theorywb.base.aliases import JsonObject
from theorywb.base.decimals import whole_text
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.base.files import write_csv
from theorywb.base.isolation import isolated_members
from theorywb.base.text import distinct_names, printable
from theorywb.output import latex as tex

if TYPE_CHECKING:
    from pandas import DataFrame
    from rich.console import Console

# A function that a long computation calls with what it is doing, how many steps it has done, and how many there are.
Progress = Callable[[str, int, int], None]

SCREEN_WIDTH = 100  # the characters in a line of a result's repr, and of output that goes to no terminal


@dataclass(frozen=True)
class Table:
    """A Table holds rows of cells, and can show them as text, HTML, LaTeX or CSV.

    A cell is an Estimate, a plain number, None for a gap, or anything else that `str` can show. Text is never read as
    markup. `header` names the columns, `title` stands above the table, and `notes` are sentences below it. `digits` is
    the number of significant digits to show of a float; an Estimate shows up to one more.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    notes: Sequence[str] = ()
    digits: int = DEFAULT_DIGITS

    def cells(self) -> list[list[str]]:
        """Return the rows as text for a reader."""
        return [[self._cell_text(cell) for cell in row] for row in self.rows]

    def _cell_text(self, cell: object) -> str:
        """Return one cell as text for a reader, with a dash for a gap."""
        if isinstance(cell, Estimate):
            # With the extra digit, rounding the text costs less than the last of the digits that were aimed at.
            return cell.text(self.digits + 1)
        if isinstance(cell, float):
            return f"{cell:.{self.digits}g}"
        if cell is None:
            return "–"
        if type(cell) is int:  # and not a bool
            return whole_text(cell)
        return printable(str(cell))

    def latex(self) -> str:
        """Return the table in LaTeX. Numbers are set as formulas, but text stays text even if it looks like one."""

        def latex_cell(cell: object) -> str:
            text = self._cell_text(cell)
            return tex.Numeral(text) if isinstance(cell, Estimate | Number) else text

        rows = [[latex_cell(cell) for cell in row] for row in self.rows]
        return tex.table(self.header, rows, self.title, self.notes)

    def show(self, console: Console) -> None:
        """Print the table. All text is wrapped in rich's `Text`, so that square brackets are not taken for styles."""
        from rich import box, table, text

        grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in self.header:
            grid.add_column(text.Text(printable(name)), overflow="fold")
        for row in self.cells():
            grid.add_row(*map(text.Text, row))
        if self.title:
            console.print(text.Text(printable(self.title), style="bold"))
        console.print(grid)
        for note in self.notes:
            console.print(text.Text(printable(note)))

    def html(self) -> str:
        """Return the table, followed by its notes, as a fragment of HTML."""

        def html_row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        caption = f"<caption>{escape(self.title)}</caption>" if self.title else ""
        head = html_row("th", self.header)
        body = "".join(html_row("td", row) for row in self.cells())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return printable(f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>{notes}")

    def write_csv(self, path: str | Path) -> None:
        """Write the header and the rows, without the title and the notes, to a CSV file."""
        header, rows = self.with_error_columns(as_text=True)
        write_csv(path, header, rows)

    def with_error_columns(self, as_text: bool) -> tuple[list[str], list[list[object]]]:
        """Return the header and the rows for export. A column of Estimates becomes two: values, and `<name>_error`.

        With `as_text`, Estimates and integers are written as decimal text, for a file. Otherwise they stay numbers, for
        a data frame. If two columns would have the same name, the later one gets an underscore.
        """
        has_errors = [any(isinstance(row[j], Estimate) for row in self.rows) for j in range(len(self.header))]
        header = []
        for name, has_error in zip(self.header, has_errors, strict=True):
            header.append(name)
            if has_error:
                header.append(f"{name}_error")

        rows = []
        for row in self.rows:
            exported: list[object] = []
            for cell, has_error in zip(row, has_errors, strict=True):
                if has_error:
                    exported.extend(_value_and_error(cell, as_text))
                else:
                    exported.append(_exported_cell(cell, as_text))
            rows.append(exported)
        return distinct_names(header), rows


def _value_and_error(cell: object, as_text: bool) -> tuple[object, object]:
    """Return the two exported cells for one cell of a column of Estimates. Anything else there has no error."""
    if not isinstance(cell, Estimate):
        return cell, None
    if as_text:
        decimals = cell.to_json()
        return decimals["value"], decimals["error"]
    if isinstance(cell.value, float):
        return cell.value, float(cell.error)
    return cell.value, cell.error


def _exported_cell(cell: object, as_text: bool) -> object:
    """Return a cell of a column without Estimates in a form that the CSV writer, or else pandas, can take."""
    if as_text:
        return whole_text(cell) if type(cell) is int else cell
    return float(cell) if isinstance(cell, Decimal) else cell


def _with_printable_text(represent: Callable[[Result], str]) -> Callable[[Result], str]:
    """Wrap a subclass's own `__repr__`, so that it writes no control character to a terminal."""

    @wraps(represent)
    def printable_repr(result: Result) -> str:
        return printable(represent(result))

    return printable_repr


@isolated_members
class Result(ABC):
    """A Result is an answer of the workbench, which can be printed and exported. Most also have a method `plot`.

    A subclass is a frozen dataclass with `repr=False`, and supplies `to_json` and `_table`. It may override `_sheet`,
    `_latex`, `_show` and `_repr_html_` if one table does not serve for all forms. Its public members are isolated from
    other threads and from the caller's settings, without its having to ask.
    """

    def __init_subclass__(cls) -> None:
        if "__repr__" in vars(cls):
            cls.__repr__ = _with_printable_text(cls.__repr__)  # type: ignore[method-assign]
        isolated_members(cls)

    @abstractmethod
    def to_json(self) -> JsonObject:
        """Return what the command prints with `--json`.

        Returns
        -------
        dict
            The result, in a form that `json.dumps` can write.
        """

    @abstractmethod
    def _table(self) -> Table:
        """Return the table that is shown to a reader."""

    def _sheet(self) -> Table:
        """Return the table that is exported to a spreadsheet or a data frame."""
        return self._table()

    def to_csv(self, path: str | Path) -> None:
        """Write the file that the command writes with `--csv`.

        Parameters
        ----------
        path : str or Path
            The file to write or replace, or "-" for standard output.
        """
        self._sheet().write_csv(path)

    def to_frame(self) -> DataFrame:
        """Return the table of `to_csv` in pandas.

        Returns
        -------
        pandas.DataFrame
            The table, in which each column of Estimates is followed by a column `<name>_error`.
        """
        import pandas as pd

        header, rows = self._sheet().with_error_columns(as_text=False)
        return pd.DataFrame(rows, columns=header)

    def to_latex(self, standalone: bool = False) -> str:
        """Return the result in LaTeX.

        Parameters
        ----------
        standalone : bool
            Whether to return a whole document. The default is a fragment for an article that loads amsmath and amsthm.

        Returns
        -------
        str
            The source, in ASCII.
        """
        return tex.document(self._latex()) if standalone else self._latex()

    def _latex(self) -> str:
        """Return the result as a fragment of LaTeX."""
        return self._table().latex()

    def _show(self, console: Console) -> None:
        """Print the summary of the result, with the answer first, as the command line and `repr` show it."""
        self._table().show(console)

    def _show_details(self, console: Console) -> None:
        """Print all that the result holds, as the command line does with --verbose."""
        self._show(console)

    def details(self) -> str:
        """Return what the command prints with `--verbose`.

        Returns
        -------
        str
            All that the result holds, where printing the result itself gives a summary.
        """
        return _as_text(self._show_details)

    def _repr_html_(self) -> str | None:
        """Return the HTML that a notebook shows, or None to use another form. This is a hook that IPython calls."""
        return self._table().html()

    def __repr__(self) -> str:
        return _as_text(self._show)


def _as_text(show: Callable[[Console], None]) -> str:
    """Return what a function prints on a console of a fixed width."""
    from theorywb.base.terminal import TextConsole

    text = io.StringIO()
    show(TextConsole(file=text, width=SCREEN_WIDTH, force_jupyter=False, force_terminal=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
