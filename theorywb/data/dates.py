"""Dates and times of day: the ways in which people write them, and their values in days.

A cell is matched against a fixed list of forms, rewritten in ISO 8601, and only then given to pandas. A general parser
would guess, and could read 03/04/2021 and 13/04/2021 in different orders within one column. Here the order of day and
month is settled once for the column, and a date whose order nothing settles has no value.
"""

from __future__ import annotations

import re
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

# What the numbers of an input stand for. A date is held as days since 1970-01-01 in UTC, and a duration as days.
# A time of day is the duration since midnight.
Kind = Literal["number", "date", "duration"]
DateOrder = Literal["day first", "month first"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_MONTHS |= {name[:3]: number for name, number in _MONTHS.items()}  # the abbreviations
_MONTHS["sept"] = _MONTHS["september"]

# The pieces of the forms below. A date with the year last has a `first` and a `second` number, of unknown order, and
# the same `mark` after each. A clock has the `rest` after its hour, which is the minutes and any seconds, and perhaps
# the `half` of the day, which is the a of am or the p of pm.
_YEAR = r"(?P<year>\d{4})"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? +)?"
_SEPARATOR = r"(?:[-/]|[.,]? *)"
_YEAR_LAST = re.compile(rf"(?P<first>[0-3]?\d)(?P<mark>[-/.])(?P<second>[0-3]?\d)(?P=mark){_YEAR}")
_CLOCK = r"(?P<hour>[012]?\d):(?P<rest>[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)(?: ?(?P<half>[ap])m)?"
_CLOCK_AND_ZONE = rf"(?:(?:T|,? +){_CLOCK} ?(?:Z|UTC|GMT|(?P<offset>[-+]\d\d(?::?\d\d)?))?)?"

# Every form has a year of four digits, since 04-03-21 does not say which of its numbers is the year.
_FORMS = [
    re.compile(form + _CLOCK_AND_ZONE, re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_YEAR}(?P<mark>[-/.])(?P<month>[01]?\d)(?P=mark){_DAY}",  # 2021-03-04
        rf"{_YEAR}[-/](?P<month>[01]\d)",  # 2021-03
        rf"{_YEAR}年(?P<month>[01]?\d)月(?:{_DAY}日)?",  # 2021年3月4日
        rf"{_YEAR}{_SEPARATOR}{_MONTH_NAME}(?:{_SEPARATOR}{_DAY})?",  # 2021 Mar 4
        rf"{_WEEKDAY}(?:{_DAY}{_SEPARATOR})?{_MONTH_NAME}{_SEPARATOR}{_YEAR}",  # Thu, 4 March 2021
        rf"{_WEEKDAY}{_MONTH_NAME}{_SEPARATOR}{_DAY}(?:[-/]|, *| +){_YEAR}",  # March 4th, 2021
        _YEAR_LAST.pattern,  # 04/03/2021
    )
]
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE | re.ASCII)
_PLAIN_NUMBER = re.compile(r"[-+]?\d*\.?\d*")  # what most cells are, and far quicker to rule out than each form
_LONGEST = 60  # characters, which is more than a weekday, a date, a time and a zone take
_SAMPLE = 100  # cells that decide whether a column holds dates or times of day; enough to outvote a few stray ones
_MICROSECONDS_IN_A_DAY = 86_400_000_000
_MOST_DAYS = 1e8  # NumPy's microseconds overflow a little further from 1970


def is_date(cell: str) -> bool:
    """Return whether the text has the form of a date or of a time of day. It need not be a valid one."""
    return _date_parts(cell) is not None


def kind_of(cells: pd.Series) -> Kind:
    """Return whether a column holds dates, or times of day, which are durations. Most of its first cells decide."""
    written = list(islice(filter(None, map(_date_parts, cells)), _SAMPLE))
    with_a_year = sum("year" in parts for parts in written)
    return "date" if 2 * with_a_year >= len(written) else "duration"


def date_order(cells: pd.Series) -> DateOrder | None:
    """Return whether a column's dates such as 03/04/2021 begin with the day or with the month.

    The first number above 12 decides, since it can only be a day. If there is none, the result is None.
    """
    for match in filter(None, map(_YEAR_LAST.match, cells)):
        if int(match["first"]) > 12:
            return "day first"
        if int(match["second"]) > 12:
            return "month first"
    return None


def is_ambiguous(cell: str) -> bool:
    """Return whether the date could begin with the day or with the month, as 03/04/2021 could.

    It explains to the user why a cell had no value, and so looks at the form of this cell alone.
    """
    parts = _date_parts(cell)
    return parts is not None and "first" in parts and max(int(parts["first"]), int(parts["second"])) <= 12


def days(cells: pd.Series) -> pd.Series:
    """Return a column of dates in days since 1970-01-01, or a column of times of day in days since midnight.

    A date without a zone is in UTC. A cell that is no valid date, or whose order nothing settles, gives nan.

    >>> days(pd.Series(["1970-01-02", "1970/1/3", "4 Jan 1970 12:00", "01/02/1970"])).tolist()
    [1.0, 2.0, 3.5, nan]
    """
    order = date_order(cells)
    kind = kind_of(cells)
    in_iso = pd.Series([_iso_text(cell, order, kind) for cell in cells], dtype=object)
    times = pd.to_datetime(in_iso, format="ISO8601", utc=True, errors="coerce")
    return pd.Series(in_days(times.dt.tz_localize(None).to_numpy()), index=cells.index)


def in_days(times: np.ndarray) -> np.ndarray:
    """Return NumPy's dates as days since 1970-01-01, or its durations as days, whatever their unit."""
    if times.dtype.kind == "M":
        times = times - np.datetime64("1970-01-01")
    return times / np.timedelta64(1, "D")


def from_days(values: np.ndarray, kind: Kind) -> np.ndarray:
    """Return days as NumPy's dates or durations, to the microsecond. Numbers stay as they are."""
    if kind == "number":
        return values
    microseconds = np.round(np.asarray(values) * _MICROSECONDS_IN_A_DAY).astype(np.int64)
    return microseconds.astype("datetime64[us]" if kind == "date" else "timedelta64[us]")


def iso_date(day: float) -> str:
    """Return a number of days since 1970-01-01 as an ISO date, with the time of day in UTC unless that is midnight.

    >>> iso_date(18690), iso_date(18690.25)
    ('2021-03-04', '2021-03-04T06:00')
    """
    if not abs(day) < _MOST_DAYS:
        return f"day {day:.10g}"
    milliseconds = round(day * _MICROSECONDS_IN_A_DAY / 1000)
    return str(np.datetime_as_string(np.datetime64(milliseconds, "ms"), unit="auto"))


def _date_parts(cell: str) -> dict[str, str] | None:
    """Return the year, the month, the hour and so on, as far as the text has them, or None if it is no date or time."""
    if len(cell) > _LONGEST or _PLAIN_NUMBER.fullmatch(cell):
        return None
    for form in (*_FORMS, _TIME_OF_DAY):
        match = form.fullmatch(cell)
        if match:
            return {name: part for name, part in match.groupdict().items() if part}
    return None


def _iso_text(cell: str, order: DateOrder | None, kind: Kind) -> str | None:
    """Return the cell in the form of ISO 8601, or None if it is not of its column's kind or cannot be read.

    A time of day falls on 1970-01-01, so that its value is the time since midnight.
    """
    parts = _date_parts(cell)
    if parts is None or ("year" in parts) != (kind == "date"):
        return None
    date = _iso_day(parts, order)
    hour = _hour_of_day(parts)
    if date is None or hour is None:
        return None
    return f"{date}T{hour:02}:{parts.get('rest', '00')}{parts.get('offset', 'Z')}"


def _iso_day(parts: dict[str, str], order: DateOrder | None) -> str | None:
    """Return the year, month and day as in 2021-03-04, or None if that depends on an order that is not known."""
    if "first" not in parts:
        day = parts.get("day", "1")
        month = parts.get("month", "1")
    elif order == "day first":
        day = parts["first"]
        month = parts["second"]
    elif order == "month first" or int(parts["first"]) == int(parts["second"]):
        day = parts["second"]
        month = parts["first"]
    else:
        return None
    month_number = int(month) if month.isdigit() else _MONTHS[month.lower()]
    return f"{parts.get('year', '1970')}-{month_number:02}-{int(day):02}"


def _hour_of_day(parts: dict[str, str]) -> int | None:
    """Return the hour on the 24-hour clock, or None for one such as 13 PM, which the 12-hour clock does not have."""
    hour = int(parts.get("hour", "0"))
    if "half" not in parts:
        return hour
    if not 1 <= hour <= 12:
        return None
    is_afternoon = parts["half"].lower() == "p"
    return hour % 12 + (12 if is_afternoon else 0)
