from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit


@click.command(context_settings=options.FORMULAS)
@options.problem
@options.style
@options.as_json
@options.csv
def command(style: str, as_json: bool, csv: str | None, **problem: Any) -> None:
    """Derive the spectrum and the bounds, step by step. Parameters stay symbolic."""
    from theorywb.theory.derivation import derive

    emit(derive(**problem), as_json, csv=csv, style=style)
