from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit


def where(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say where to predict."""
    at = click.option("--at", metavar="LIST", help="Predict at these values of the one input.")
    at_file = click.option(
        "--at-file", type=click.Path(exists=True, dir_okay=False), help="Predict at its rows; columns go by name."
    )
    return at(at_file(command))


def new_points(at: str | None, at_file: str | None, inputs: Sequence[str], **file_format: Any) -> Any:
    """The points that --at or --at-file names, or None."""
    from theorywb.model.formula import constants

    if at is not None and at_file is not None:
        raise click.UsageError("Give --at or --at-file, not both.")
    if at_file is not None:
        from theorywb.data import read_points

        return read_points(at_file, inputs, **file_format)
    if at is not None and len(inputs) > 1:
        raise click.UsageError(f"--at is for one input. Use --at-file, with the columns {', '.join(inputs)}.")
    return None if at is None else [float(value) for value in constants(at, "--at")]


def keep(sources: Sequence[str | None], outputs: Sequence[str | None]) -> None:
    """Refuses an output that would replace a file that is being read."""
    for output in filter(None, outputs):
        if Path(output).exists() and any(map(Path(output).samefile, filter(None, sources))):
            raise click.UsageError(f"{output} is being read, and would be overwritten. Choose another name.")


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
@where
@options.file_format
@options.outputs
def command(
    model: str, at: str | None, at_file: str | None, as_json: bool, plot: str | None, csv: str | None, **layout: Any
) -> None:
    """Predictions from a model that fit or classify saved."""
    from theorywb.inference.classifier import ClassForecast, Classifier
    from theorywb.inference.fitted import Forecast
    from theorywb.inference.storage import load

    if at is None and at_file is None and plot is None:
        raise click.UsageError("Say where to predict, with --at LIST or --at-file FILE.")
    keep((model, at_file), (plot, csv))
    fitted = load(model)
    points = new_points(at, at_file, fitted.inputs, **layout)
    prediction = None if points is None else fitted.predict(points)
    forecast = ClassForecast if isinstance(fitted, Classifier) else Forecast
    emit(forecast(fitted, prediction), as_json, plot, csv)
