from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit


@click.command(context_settings=options.FORMULAS)
@options.problem
@options.learner
@options.coefficients
@click.option("--mse", required=True, metavar="TARGET", help="The mean squared error to reach.")
@options.method
@options.outputs
def command(as_json: bool, plot: str | None, csv: str | None, **arguments: Any) -> None:
    """How many samples a target error needs."""
    from theorywb.learning.samples import samples

    emit(samples(**arguments), as_json, plot, csv)
