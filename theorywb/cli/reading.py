"""The data and the points that a command's options name."""

from collections.abc import Sequence
from typing import Any

import click

from theorywb.data.layout import LAYOUT_KEYWORDS


def training(arguments: dict[str, Any], most_rows: int, labels: bool = False) -> tuple[Any, Any, Any]:
    """X and y with their names, and the points to predict at or None. Takes their options out of `arguments`.

    X and the points are data frames, in which a column of dates has the type of dates.
    """
    import pandas as pd

    from theorywb.data.columns import read_data, typed_frame

    layout = {name: arguments.pop(name) for name in LAYOUT_KEYWORDS}
    columns = map(arguments.pop, ("file", "response", "inputs"))
    noise = arguments.pop("noise_column", None)
    if noise is not None and arguments["noise_variance"] is not None:
        raise click.UsageError("Give --noise-variance or --noise-column, not both.")
    data = read_data(*columns, most_rows=most_rows, labels=labels, beside=noise, **layout)
    if noise is not None:
        arguments["noise_variance"] = data.beside
    at, at_file = arguments.pop("at", None), arguments.pop("at_file", None)
    points = new_points(at, at_file, data.inputs, **layout | {"skip_rows": None, "header": None})
    return typed_frame(data.X, data.inputs, data.kinds), pd.Series(data.y, name=data.response), points


def new_points(at: str | None, at_file: str | None, inputs: Sequence[str], **file_format: Any) -> Any:
    """The points that --at or --at-file names, or None.

    They come as a data frame with the names of the inputs, in which a column of dates has the type of dates.
    """
    from theorywb.data.columns import read_points

    if at is not None and at_file is not None:
        raise click.UsageError("Give --at or --at-file, not both.")
    if at_file is not None:
        return read_points(at_file, inputs, **file_format)
    if at is None:
        return None
    if len(inputs) > 1:
        raise click.UsageError(f"--at is for one input. Use --at-file, with the columns {', '.join(inputs)}.")
    return _typed_points(at, inputs[0])


def _typed_points(at: str, name: str) -> Any:
    """The values in --at, which are all dates, all times of day, or all formulas for numbers."""
    import pandas as pd

    from theorywb.data import dates
    from theorywb.data.columns import split_list
    from theorywb.formulas.formula import constants

    # One date may have a comma of its own, as "March 4, 2021" has.
    entries = pd.Series([at.strip()] if dates.is_date(at.strip()) else split_list(at), dtype=object)
    if not any(map(dates.is_date, entries)):
        return pd.DataFrame({name: [float(value) for value in constants(at, "--at")]})
    days = dates.days(entries)
    if days.isna().any():
        raise click.UsageError(
            f"--at has dates, so each of {at!r} must be a valid one that can be read in only one way, "
            "such as 2021-03-31."
        )
    return pd.DataFrame({name: dates.from_days(days.to_numpy(), dates.kind_of(entries))})
