from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.reading import training
from theorywb.cli.running import emit


@click.command()
@options.data
@options.search
@options.regression
@click.option(
    "--likelihood",
    type=click.Choice(["gaussian", "student"]),
    default="gaussian",
    show_default=True,
    help="The noise; student discounts outliers.",
)
@click.option("--degrees-of-freedom", metavar="NU", help="Of Student-t noise, from 1 up; 4 by default.")
@options.bayes
@options.where
@click.option("--learning-curve", is_flag=True, help="Say what mean squared error more rows would buy.")
@options.save
@options.outputs
def command(
    learning_curve: bool, save: str | None, as_json: bool, plot: str | None, csv: str | None, **arguments: Any
) -> None:
    """Gaussian-process regression on a data file."""
    from theorywb.inference.core.model import Forecast
    from theorywb.inference.core.observations import MAX_ROWS
    from theorywb.inference.regression.fit import fit
    from theorywb.inference.regression.fitted import NO_STUDENT_CURVE, NO_UNEQUAL_CURVE

    if learning_curve and arguments["likelihood"] == "student":
        raise click.UsageError(NO_STUDENT_CURVE)
    if learning_curve and arguments["noise_column"] is not None:
        raise click.UsageError(NO_UNEQUAL_CURVE)
    X, y, points = training(arguments, MAX_ROWS)
    model = fit(X, y, **arguments)
    if save:
        model.save(save)
    prediction = None if points is None else model.predict(points)
    emit(Forecast(model, prediction, model.learning_curve() if learning_curve else None), as_json, plot, csv)
