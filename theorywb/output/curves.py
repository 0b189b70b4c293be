"""Quantities against the number of samples: what `bounds` and `simulate` return."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, get_args

import mpmath as mp
import numpy as np

from theorywb.base.errors import InputError, NoAnswerError, suggestion
from theorywb.base.estimate import DEFAULT_DIGITS, FLOAT_DIGITS, Estimate, stack
from theorywb.output.results import Result, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Kind = Literal["upper", "lower", "approximation", "value", "formal"]
SIGNS = {"upper": "≤", "lower": "≥", "value": "=", "approximation": "≈"}  # between what a kind is of, and its formula

# The titles of the panels of a figure, in the order in which they are drawn.
Panel = Literal["risk and dimension", "Gibbs error and loss", "mean squared error", "other quantities"]

_PANELS: tuple[Panel, ...] = get_args(Panel)
_ROW_DIGITS = 5  # that JSON gives beyond those of a sampling error
_LINE_STYLES = {"upper": "--", "lower": ":", "approximation": "-."}


@dataclass(frozen=True)
class Row:
    n: int | Decimal
    quantities: Mapping[str, Estimate | None]


@dataclass(frozen=True, repr=False)
class Curves(Result):
    """One row for each n. `curves["mse"]` is a quantity over all of them, as an array Estimate.

    `method` says how they were computed, `kinds` what each quantity is, and `reasons` why one is missing (None).
    `tail` says how the solver continued the spectrum beyond the eigenvalues that it resolved, if it had to.
    For a sample of inputs, rows beyond `supported_n` are extrapolated: they do not hold for its population.
    """

    rows: Sequence[Row]
    method: str
    kinds: Mapping[str, Kind]
    reasons: Mapping[str, str] = field(default_factory=dict)
    title: str = ""
    digits: int = DEFAULT_DIGITS
    tail: str | None = None
    supported_n: float | None = None
    _panels: Mapping[str, Panel] = field(default_factory=dict)  # of the quantities that have a record

    @property
    def n(self) -> np.ndarray:
        return np.array([float(row.n) for row in self.rows])

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.kinds:
            raise InputError(f"There is no quantity {name!r} here. {suggestion(name, self.kinds)}")
        column = [found for row in self.rows if (found := row.quantities[name])]
        if len(column) < len(self.rows):
            raise NoAnswerError(f"{name}: {self.reasons[name]}")
        return stack(column)

    def to_json(self) -> dict[str, Any]:
        def entry(name: str, estimate: Estimate | None) -> Any:
            return estimate and self._written(estimate) | {"kind": self.kinds[name]}

        rows = [
            {"n": f"{Decimal(row.n):f}", "quantities": {name: entry(name, e) for name, e in row.quantities.items()}}
            | ({} if self.supported_n is None else {"extrapolated": row.n > self.supported_n})
            for row in self.rows
        ]
        return {
            "method": self.method,
            "rows": rows,
            "reasons": dict(self.reasons),
            "tail": self.tail,
            "supported_n": support_text(self.supported_n),
        }

    def _written(self, found: Estimate) -> dict[str, str]:
        """A sample's value gets more digits than its sampling error supports, since they describe its own rows."""
        if self.supported_n is None:
            return found.to_json()
        digits = int(min(found.digits + _ROW_DIGITS, FLOAT_DIGITS + 2))
        value = mp.nstr(mp.mpf(found.value), digits, min_fixed=-5, max_fixed=digits + 1).removesuffix(".0")
        return found.to_json() | ({"value": value} if found.error_kind == "standard_error" else {})

    def _table(self) -> Table:
        rows = [
            [self._label(row) if i == 0 else "", name, self.kinds[name], estimate]
            for row in self.rows
            for i, (name, estimate) in enumerate(row.quantities.items())
        ]
        notes = [f"{name}: {reason}" for name, reason in self.reasons.items()]
        notes += [f"The tail of the spectrum is {self.tail}."] if self.tail else []
        if self.supported_n is not None:
            notes.append(extrapolation_note(self.supported_n, max(row.n for row in self.rows)))
        return Table(["n", "quantity", "kind", "value"], rows, self.title, notes, self.digits)

    def _label(self, row: Row) -> str:
        return count_text(row.n) + " (extrapolated)" * (self.supported_n is not None and row.n > self.supported_n)

    def _sheet(self) -> Table:
        rows: list[list[Any]] = [[row.n, *(row.quantities[q] for q in self.kinds)] for row in self.rows]
        if self.supported_n is None:
            return Table(["n", *self.kinds], rows)
        return Table(["n", *self.kinds, "extrapolated"], [[*row, row[0] > self.supported_n] for row in rows])

    def plot(self, *others: Curves, ax: Any = None, label: str | None = None) -> Figure:
        """Every quantity against n, beside those of `others`: simulations as points, and the rest as lines.

        `ax` is an axes of your own, which takes them all. `label` names these curves in its legend.
        """
        from theorywb.output import plotting

        drawn = [(curves, name) for curves in (self, *others) for name in curves.kinds if curves._points(name)]
        if not drawn:
            raise NoAnswerError(f"There is nothing to draw. {' '.join(self.reasons.values())}")
        subjects = [*dict.fromkeys(curves._subject for curves in (self, *others))]
        is_single = len({name.removesuffix("_predicted") for _, name in drawn}) == 1
        titles = [title for title in _PANELS if any(curves._panel(name) == title for curves, name in drawn)]
        with plotting.panels(len(titles), ax=ax) as (figure, axes):
            for panel, title in zip(axes, titles, strict=False):
                shown = [(curves, name) for curves, name in drawn if ax or curves._panel(name) == title]
                points = [point for curves, name in shown for point in curves._points(name)]
                plotting.log_axes(panel, [n for n, _ in points], [found.value for _, found in points])
                colour: Any = None
                for curves, name in shown:
                    whose = curves._subject if subjects[1:] and (curves is not self or not label) else label
                    words = [whose] * bool(whose) + [name] * (not whose or not is_single)
                    shared = colour if is_single and not subjects[1:] else None
                    colour = curves._draw(panel, name, plotting.literal(": ".join(map(str, words))), shared)
                self._finish(panel, None if ax else title)
                if ax and label and is_single and not panel.get_ylabel():
                    panel.set_ylabel(plotting.literal(drawn[0][1]))
            if ax is None:
                whole = (
                    f"{len(subjects)} problems compared" if subjects[1:] else self._subject if others else self.title
                )
                figure.suptitle(plotting.literal(whole), wrap=True, fontsize="medium")
        return figure

    @property
    def _subject(self) -> str:
        """The title without the method."""
        return self.title.rpartition(" (")[0] or self.title

    def _panel(self, name: str) -> Panel:
        return self._panels.get(name) or _panel_by_name(name)

    def _finish(self, panel: Any, title: str | None) -> None:
        from theorywb.output import plotting

        panel.set(xlabel=panel.get_xlabel() or "$n$", **({"title": title} if title else {}))
        counts, x = sorted(row.n for row in self.rows), plotting.log_axes(panel)[0]
        if self.supported_n is not None and counts[-1] > self.supported_n:
            panel.axvspan(*x.at([max(self.supported_n, counts[0]), counts[-1]]), color="0.93", label="extrapolated")
        panel.legend()

    def _points(self, name: str) -> list[tuple[int | Decimal, Estimate]]:
        return sorted(((row.n, found) for row in self.rows if (found := row.quantities[name])), key=lambda p: p[0])

    def _draw(self, panel: Any, name: str, label: str, colour: Any) -> Any:
        """Returns the colour that it took."""
        from theorywb.output import plotting

        (x, y), points = plotting.log_axes(panel), self._points(name)
        column = stack([found for _, found in points])
        n, value = x.at(n for n, _ in points), y.at(column.value)
        if column.error_kind == "standard_error" and self.supported_n is None:
            ends = y.at(column.value - 2 * column.error), y.at(column.value + 2 * column.error)
            bars = np.nan_to_num(abs(np.array(ends) - value))
            return panel.errorbar(n, value, bars, fmt="o", color=colour, label=f"{label} (simulated)")[0].get_color()
        style = _LINE_STYLES.get(self.kinds[name], "-")
        return panel.plot(n, value, style, marker="." * (len(n) < 6), color=colour, label=label)[0].get_color()


def count_text(n: int | Decimal) -> str:
    """A count in full while that is short, and otherwise as 1e+30."""
    full = f"{Decimal(n):f}"
    return full if len(full) < 9 else mp.nstr(mp.mpf(full), 12, min_fixed=0, max_fixed=0).replace(".0e", "e")


def support_text(supported: float | None) -> str | None:
    """`supported_n` in JSON, which has no infinity."""
    return None if supported in (None, np.inf) else str(supported)


def extrapolation_note(supported: float, largest: int | Decimal) -> str:
    beyond = (
        " Beyond that the numbers are extrapolated, and too hopeful for new inputs. The bounds still hold for inputs "
        "drawn again from these rows; the approximations may be far too low even for those."
    ) * (largest > supported)
    reach = f"up to n = {supported}" if supported < np.inf else "at every n"
    return f"The sample speaks for its population {reach}.{beyond}"


def _panel_by_name(name: str) -> Panel:
    """Choose the panel of a simulated quantity, or of one that the user defined, from the words in its name."""
    words = (("risk", "information", "dimension", "gain"), ("gibbs", "loss"), ("mse", "truth_"), ("",))
    return next(title for title, own in zip(_PANELS, words, strict=True) if any(word in name for word in own))


def read_names(given: Any, known: Collection[str], has_truth: bool) -> list[str]:
    """The quantities in a list, or in text with commas. Those named truth_… need a true function."""
    listed = given.split(",") if isinstance(given, str) else given
    if not isinstance(listed, Iterable) or not (names := [str(name).strip() for name in listed]):
        raise InputError(f"quantities must list some of {', '.join(known)}; it is {given!r}.")
    for name in names:
        if name not in known:
            raise InputError(f"There is no quantity {name!r} here. {suggestion(name, known)}")
        if name.startswith("truth_") and not has_truth:
            raise InputError(f'{name} needs a true function, as in --truth "sin(x)".')
    return names
