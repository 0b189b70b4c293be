"""Inputs that are dates or durations: checking new points against them, and showing them as what they are.

A model holds a date as days since 1970-01-01 and a duration as days, and remembers the kind of each input. The kind is
None in a model that was saved before kinds were, which takes dates and numbers alike.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.base.errors import InputError, notify
from theorywb.base.text import distinct_names
from theorywb.data.arrays import kinds
from theorywb.data.dates import Kind, from_days, iso_date
from theorywb.inference.core.parametric_kernel import Family
from theorywb.output.results import Result

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from pandas import DataFrame

_YEARS = (1000, 3000)  # numbers in this range are more likely to be years than days since 1970
_YEAR = re.compile(r"[12]\d{3}(\.\d*)?")  # the text of such a number
_PLURALS = {"number": "plain numbers", "date": "dates", "duration": "durations or times of day"}


def check_kind(name: str, kind: Kind | None, fitted: np.ndarray, new_kind: Kind, new: np.ndarray) -> None:
    """Refuse new values of an input that are of another kind than those that were fitted. Both are given in days.

    Plain numbers are taken as days if they can hardly mean anything else.
    """
    if kind is None or new_kind == kind or not len(new):
        return
    low = fitted.min()
    high = fitted.max()
    if new_kind == "number" and _are_days(new, kind, low, high):
        since = f" since 1970-01-01, so {new[0]:.10g} is {iso_date(new[0])}" if kind == "date" else ""
        notify(f"The input {name} holds {_PLURALS[kind]}. The numbers are read as days{since}.")
        return

    if kind == "date":
        is_year = _YEARS[0] <= new[0] <= _YEARS[1]
        example = f"{int(new[0])}-01-01" if is_year else iso_date(low)
        held = f"dates, from {iso_date(low)} to {iso_date(high)}"
        advice = f"Give dates, such as {example}."
    elif kind == "duration":
        held = _PLURALS[kind]
        advice = "Give times such as 14:30, or durations."
    else:
        held = f"plain numbers, from {low:.10g} to {high:.10g}"
        advice = "Give numbers in the units of the data."
    raise InputError(f"The input {name} holds {held}, but the new points are {_PLURALS[new_kind]}. {advice}")


def _are_days(numbers: np.ndarray, kind: Kind, low: float, high: float) -> bool:
    """Whether numbers can be taken as days, for an input that runs from `low` to `high` days."""
    span = high - low
    is_near = bool(((numbers >= low - span) & (numbers <= high + span)).any())
    if kind == "duration":  # beside times within one day, a number such as 14 would be an hour
        return high > 1 or bool((abs(numbers) <= 1).all())
    could_be_years = bool(((numbers >= _YEARS[0]) & (numbers <= _YEARS[1])).all())
    return is_near and not could_be_years


def check_given_locations(
    family: Family,
    start: Mapping[str, Any] | None,
    values: Mapping[str, Any] | None,
    input_kinds: Sequence[Kind | None],
    X: np.ndarray,
) -> None:
    """Refuse a start or a fixed value of a location that is a year among dates, or a date among plain numbers."""
    for name, value in [*(start or {}).items(), *(values or {}).items()]:
        is_date = isinstance(value, str | date | np.datetime64) and kinds(value) == ("date",)
        if is_date and "date" not in input_kinds:
            raise InputError(f"{name} is given as a date, but no input holds dates. Use the units of the data.")
        if is_date or "date" not in input_kinds or not _YEAR.fullmatch(str(value).strip()):
            continue
        year = float(value)
        others = {other: given for other, given in (values or {}).items() if other != name}
        released = Family.read(family.source, X.shape[1], others, variables=())
        named = [location for location in released.locations if location.symbol.name == name]
        for pair, kind, days in zip(released.kernel.space.pairs, input_kinds, X.T, strict=True):
            is_along_dates = kind == "date" and any(location.is_a_value_of(pair) for location in named)
            if is_along_dates and not days.min() <= year <= days.max():
                raise InputError(
                    f"{name} is a location among dates, so {year:g} would be the day {iso_date(year)}. "
                    f"Give a date, such as {int(year)}-01-01."
                )


def notes_on_units(names: Sequence[str], kinds: Sequence[Kind | None]) -> list[str]:
    """A sentence for each input that is measured in days."""
    return [
        f"{name} holds {_PLURALS[kind]}, so lengths and periods along it are in days."
        for name, kind in zip(names, kinds, strict=True)
        if kind in ("date", "duration")
    ]


def on_an_axis(values: np.ndarray, kind: Kind | None) -> np.ndarray:
    """The coordinates at which matplotlib draws these values of an input."""
    from matplotlib import dates

    return values + dates.date2num(np.datetime64("1970-01-01")) if kind == "date" else values


def label_axis(axis: Axis, name: str, kind: Kind | None) -> None:
    """Name an axis after an input, and mark it with dates if the input holds them."""
    from matplotlib import dates

    from theorywb.output.plotting import literal

    axis.set_label_text(literal(f"{name} (days)" if kind == "duration" else name))
    if kind == "date":
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        axis.axis_date()
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


@dataclass(frozen=True, repr=False, eq=False)
class AtPoints(Result):
    """The base of predictions. `points` has a row for each point and a column for each input, with dates as days."""

    inputs: tuple[str, ...]
    points: np.ndarray
    input_kinds: tuple[Kind | None, ...] = field(kw_only=True)

    def to_frame(self) -> DataFrame:
        """The table of `to_csv`, in pandas. An input that holds dates has the type of dates."""
        frame = super().to_frame()
        for i, kind in enumerate(self.input_kinds):
            if kind == "date":
                frame[frame.columns[i]] = from_days(self.points[:, i], kind)
        return frame

    def _header(self, results: Sequence[str]) -> list[str]:
        """The names of the inputs and then of the results. An input gives way if it has the name of a result."""
        return [*distinct_names(self.inputs, taken=results, suffix="_input"), *results]

    def _shown_points(self) -> list[list[float | str]]:
        return [
            [iso_date(value) if kind == "date" else value for value, kind in zip(point, self.input_kinds, strict=True)]
            for point in self.points.tolist()
        ]

    def _json_points(self) -> list[dict[str, Any]]:
        """For each point its numbers `at` and, if any input holds dates, the same with ISO dates as `at_dates`."""
        points = self.points.tolist()
        if "date" not in self.input_kinds:
            return [{"at": point} for point in points]
        return [{"at": point, "at_dates": shown} for point, shown in zip(points, self._shown_points(), strict=True)]
