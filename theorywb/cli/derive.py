from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit


@click.command(context_settings=options.FORMULAS)
@options.problem
@click.option("--format", "style", type=click.Choice(["text", "markdown", "latex"]), default="text", show_default=True)
@options.as_json
@options.csv
def command(style: str, as_json: bool, csv: str | None, **problem: Any) -> None:
    """Derive the spectrum and the bounds, step by step. Parameters stay symbolic."""
    from theorywb.theory.derivation import derive

    derivation = derive(**problem)
    if as_json:
        emit(derivation, as_json, csv=csv)
        return
    if csv:
        derivation.to_csv(csv)
    click.echo({"text": derivation.to_text, "markdown": derivation.to_markdown, "latex": derivation.to_latex}[style]())
