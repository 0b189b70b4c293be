from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.reading import training
from theorywb.cli.running import emit, progress_bar


@click.command()
@options.data
@options.search
@options.regression
@click.option("--degree", default="3", metavar="P", show_default=True, help='Of the polynomial, or "auto".')
@click.option("--folds", default="10", metavar="K", show_default=True, help='A number, or "loo" for leave-one-out.')
@options.outputs
def command(as_json: bool, plot: str | None, csv: str | None, **arguments: Any) -> None:
    """Cross-validate a Gaussian process against other smoothers.

    They are a smoothing spline, local linear regression and a polynomial. Each is tuned afresh in every fold.
    """
    from theorywb.inference.core.observations import MAX_ROWS
    from theorywb.inference.regression.comparison import compare

    X, y, _ = training(arguments, MAX_ROWS)
    with progress_bar() as progress:
        comparison = compare(X, y, **arguments, progress=progress)
    emit(comparison, as_json, plot, csv)
