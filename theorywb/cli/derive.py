from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit


@click.command(context_settings=options.FORMULAS)
@options.problem
@click.option("--quantities", metavar="LIST", help="The bounds to write out, by name.")
@options.define
@options.style
@options.as_json
@options.csv
def command(style: str | None, standalone: bool, as_json: bool, csv: str | None, **problem: Any) -> None:
    """State and prove the spectrum, and give the bounds. Parameters stay symbolic."""
    from theorywb.derivation.derive import derive

    emit(derive(**problem), as_json, csv=csv, style=style, standalone=standalone)
