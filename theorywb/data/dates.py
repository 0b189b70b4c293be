"""Dates and times of day: the ways in which people write them, and their values in days."""

from __future__ import annotations

import re
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

# What the numbers of an input stand for. A date is held as days since 1970-01-01 in UTC, and a duration as days.
# A time of day is the duration since midnight.
Kind = Literal["number", "date", "duration"]
Order = Literal["day first", "month first"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, len(name))}
_MONTHS["sept"] = 9

_YEAR = r"(?P<year>\d{4})"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? +)?"
_GAP = r"(?:[-/]|[.,]? *)"
_YEAR_LAST = re.compile(rf"(?P<first>[0-3]?\d)(?P<mark>[-/.])(?P<second>[0-3]?\d)(?P=mark){_YEAR}")
_CLOCK = r"(?P<hour>[012]?\d):(?P<rest>[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)(?: ?(?P<half>[ap])m)?"
_CLOCK_AND_ZONE = rf"(?:(?:T|,? +){_CLOCK} ?(?:Z|UTC|GMT|(?P<offset>[-+]\d\d(?::?\d\d)?))?)?"

# Every form has a year of four digits, since 04-03-21 does not say which of its numbers is the year.
_FORMS = [
    re.compile(form + _CLOCK_AND_ZONE, re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_YEAR}(?P<mark>[-/.])(?P<month>[01]?\d)(?P=mark){_DAY}",
        rf"{_YEAR}[-/](?P<month>[01]\d)",
        rf"{_YEAR}年(?P<month>[01]?\d)月(?:{_DAY}日)?",
        rf"{_YEAR}{_GAP}{_MONTH_NAME}(?:{_GAP}{_DAY})?",
        rf"{_WEEKDAY}(?:{_DAY}{_GAP})?{_MONTH_NAME}{_GAP}{_YEAR}",
        rf"{_WEEKDAY}{_MONTH_NAME}{_GAP}{_DAY}(?:[-/]|, *| +){_YEAR}",
        _YEAR_LAST.pattern,
    )
]
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE | re.ASCII)
_PLAIN_NUMBER = re.compile(r"[-+]?\d*\.?\d*")  # what most cells are, and far quicker to rule out than each form
_LONGEST = 60  # characters, which is more than a weekday, a date, a time and a zone take
_SAMPLE = 100  # cells that decide whether a column holds dates or times of day
_MICROSECONDS_IN_A_DAY = 86_400_000_000
_MOST_DAYS = 1e8  # NumPy's microseconds overflow a little further from 1970


def is_date(cell: str) -> bool:
    """Whether the text has the form of a date or of a time of day. It need not be a valid one."""
    return _parts(cell) is not None


def kind_of(cells: pd.Series) -> Kind:
    """The kind of a column of dates or times: that of most of its first cells."""
    written = list(islice(filter(None, map(_parts, cells)), _SAMPLE))
    with_a_year = sum("year" in parts for parts in written)
    return "date" if 2 * with_a_year >= len(written) else "duration"


def order_of(cells: pd.Series) -> Order | None:
    """Whether dates such as 03/04/2021 begin with the day or with the month, as the first number above 12 shows."""
    for match in filter(None, map(_YEAR_LAST.match, cells)):
        if int(match["first"]) > 12:
            return "day first"
        if int(match["second"]) > 12:
            return "month first"
    return None


def is_ambiguous(cell: str) -> bool:
    """Whether the date could begin with the day or with the month, as 03/04/2021 could."""
    parts = _parts(cell)
    return parts is not None and "first" in parts and max(int(parts["first"]), int(parts["second"])) <= 12


def days(cells: pd.Series) -> pd.Series:
    """The values of a column of dates, in days since 1970-01-01, or of times of day, in days since midnight.

    A date without a zone is in UTC. A cell that is no valid date, or whose order nothing settles, gives nan.

    >>> days(pd.Series(["1970-01-02", "1970/1/3", "4 Jan 1970 12:00", "01/02/1970"])).tolist()
    [1.0, 2.0, 3.5, nan]
    """
    order = order_of(cells)
    kind = kind_of(cells)
    in_iso = pd.Series([_in_iso(cell, order, kind) for cell in cells], dtype=object)
    times = pd.to_datetime(in_iso, format="ISO8601", utc=True, errors="coerce")
    return pd.Series(in_days(times.dt.tz_localize(None).to_numpy()), index=cells.index)


def in_days(times: np.ndarray) -> np.ndarray:
    """NumPy's dates or durations as days, whatever their unit."""
    if times.dtype.kind == "M":
        times = times - np.datetime64("1970-01-01")
    return times / np.timedelta64(1, "D")


def from_days(values: np.ndarray, kind: Kind) -> np.ndarray:
    """Days as NumPy's dates or durations, to the microsecond. Numbers stay as they are."""
    if kind == "number":
        return values
    microseconds = np.round(np.asarray(values) * _MICROSECONDS_IN_A_DAY).astype(np.int64)
    return microseconds.astype("datetime64[us]" if kind == "date" else "timedelta64[us]")


def iso_date(day: float) -> str:
    """A number of days since 1970-01-01 as an ISO date, with the time of day in UTC unless that is midnight.

    >>> iso_date(18690), iso_date(18690.25)
    ('2021-03-04', '2021-03-04T06:00')
    """
    if not abs(day) < _MOST_DAYS:
        return f"day {day:.10g}"
    milliseconds = round(day * _MICROSECONDS_IN_A_DAY / 1000)
    return str(np.datetime_as_string(np.datetime64(milliseconds, "ms"), unit="auto"))


def _parts(cell: str) -> dict[str, str] | None:
    """The year, the month, the hour and so on that the text has, or None if it is no date and no time."""
    if len(cell) > _LONGEST or _PLAIN_NUMBER.fullmatch(cell):
        return None
    for form in (*_FORMS, _TIME_OF_DAY):
        match = form.fullmatch(cell)
        if match:
            return {name: part for name, part in match.groupdict().items() if part}
    return None


def _in_iso(cell: str, order: Order | None, kind: Kind) -> str | None:
    """The cell in the form of ISO 8601, or None if it is not of this kind. A time of day falls on 1970-01-01."""
    parts = _parts(cell)
    if parts is None or ("year" in parts) != (kind == "date"):
        return None

    month = parts.get("month", "1")
    day = parts.get("day", "1")
    if "first" in parts:
        if order is None and int(parts["first"]) != int(parts["second"]):
            return None
        day = parts["first" if order == "day first" else "second"]
        month = parts["second" if order == "day first" else "first"]
    month_number = int(month) if month.isdigit() else _MONTHS[month.lower()]

    hour = int(parts.get("hour", "0"))
    if "half" in parts:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)

    date = f"{parts.get('year', '1970')}-{month_number:02}-{int(day):02}"
    return f"{date}T{hour:02}:{parts.get('rest', '00')}{parts.get('offset', 'Z')}"
