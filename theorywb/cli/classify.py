from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.reading import training
from theorywb.cli.running import emit


@click.command()
@options.data
@options.search
@options.bayes
@options.where
@options.save
@options.outputs
def command(save: str | None, as_json: bool, plot: str | None, csv: str | None, **arguments: Any) -> None:
    """Gaussian-process classification of a data file."""
    from theorywb.inference.classification.classify import MAX_ROWS, classify
    from theorywb.inference.core.model import Forecast

    X, y, points = training(arguments, MAX_ROWS, labels=True)
    model = classify(X, y, **arguments)
    if save:
        model.save(save)
    emit(Forecast(model, None if points is None else model.predict(points)), as_json, plot, csv)
