from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.reading import new_points
from theorywb.cli.running import emit


@click.command()
@click.argument("model", type=options.INPUT)
@options.where
@options.file_format
@options.outputs
def command(
    model: str, at: str | None, at_file: str | None, as_json: bool, plot: str | None, csv: str | None, **layout: Any
) -> None:
    """Predictions from a model that fit or classify saved."""
    from theorywb.inference.core.model import Forecast
    from theorywb.inference.storage import load

    if at is None and at_file is None and plot is None:
        raise click.UsageError("Say where to predict, with --at LIST or --at-file FILE.")
    fitted = load(model)
    points = new_points(at, at_file, fitted.inputs, **layout)
    emit(Forecast(fitted, None if points is None else fitted.predict(points)), as_json, plot, csv)
