from pathlib import Path
from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit, progress_bar


@click.command()
@options.data
@click.option("--kernel", default="se", metavar="K", show_default=True, help="Of the Gaussian process.")
@click.option("--mean", type=click.Choice(["sample", "zero"]), default="sample", help="Its prior mean.")
@click.option("--noise-variance", metavar="S", help="Fix its noise variance, which is otherwise fitted.")
@click.option("--set", multiple=True, metavar="NAME=VALUE", callback=options.assignments, help="Fix a parameter.")
@click.option("--start", multiple=True, metavar="NAME=VALUE", callback=options.assignments, help="A starting value.")
@click.option("--degree", default="3", metavar="P", show_default=True, help='Of the polynomial, or "auto".')
@click.option("--folds", default="10", metavar="K", show_default=True, help='A number, or "loo" for leave-one-out.')
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same folds.")
@options.outputs
def command(
    file: str, response: str, inputs: str | None, as_json: bool, plot: str | None, csv: str | None, **arguments: Any
) -> None:
    """Cross-validate a Gaussian process against other smoothers.

    They are a smoothing spline, local linear regression and a polynomial. Each is tuned afresh in every fold.
    """
    from theorywb.data import read_data
    from theorywb.inference.comparison import compare
    from theorywb.inference.regression import MAX_ROWS

    for output in (plot, csv):
        if output and Path(output).exists() and Path(output).samefile(file):
            raise click.UsageError(f"{output} is the data file, which would be overwritten. Choose another name.")
    layout = {name: arguments.pop(name) for name in ("delimiter", "decimal", "skip_rows")}
    data = read_data(file, response, inputs, most_rows=MAX_ROWS, **layout)
    with progress_bar() as progress:
        comparison = compare(data.X, data.y, **arguments, progress=progress)
    emit(comparison, as_json, plot, csv)
