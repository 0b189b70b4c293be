from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit, progress_bar


@click.command(context_settings=options.FORMULAS)
@options.kernel_problem
@options.learner
@options.likelihood
@click.option("--n", required=True, metavar="LIST", help="Numbers of samples, such as 10,1000,1e6.")
@click.option("--quantities", metavar="LIST", help="Such as risk,mse. Without it, all but gibbs_printed.")
@click.option("--replicates", type=int, help="Data sets to draw. Without it, as many as take a few seconds.")
@options.seed
@click.option("--jobs", type=int, default=1, show_default=True, help="Worker processes; -1 is one for each core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, in place of --jobs.")
@options.outputs
def command(as_json: bool, plot: str | None, csv: str | None, **arguments: Any) -> None:
    """Learning curves by Monte Carlo, with standard errors."""
    from theorywb.learning.simulate import simulate

    with progress_bar() as progress:
        curves = simulate(**arguments, progress=progress)
    emit(curves, as_json, plot, csv)
