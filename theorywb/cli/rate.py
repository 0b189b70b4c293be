from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit


@click.command(context_settings=options.FORMULAS)
@options.problem
@options.learner
@options.coefficients
@options.define
@options.method
@click.option("--quantity", metavar="NAME", help="Only this quantity, such as mse_lower.")
@click.option("--quantities", metavar="LIST", help="Only these, which may include gain_lower and gain_upper.")
@click.option("--expect", metavar="F", help="Exit with 1 unless the quantity (by default information) is Θ(F).")
@options.style
@options.outputs
def command(
    style: str | None, standalone: bool, as_json: bool, plot: str | None, csv: str | None, **arguments: Any
) -> int:
    """How the risk and the errors grow or fall with n. Parameters may stay symbolic."""
    from theorywb.theory.rate import rate

    found = rate(**arguments)
    emit(found, as_json, plot, csv, style, standalone)
    return int(not found)
