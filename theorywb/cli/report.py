from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.running import emit, progress_bar


@click.command(context_settings=options.FORMULAS)
@options.problem
@options.noise_variance
@click.option("--out", required=True, type=options.OUTPUT, metavar="FILE.html", help="The page to write.")
@click.option("--n", metavar="LIST", help="Numbers of samples, such as 10,1000,1e6. Without it, 1 to 1000.")
@options.seed
@options.method
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """One offline HTML page on a problem.

    It has the derivation, the spectrum, the rates, and the bounds against simulation. A part that cannot be had says
    why in its place.
    """
    from theorywb.reporting import report

    with progress_bar() as progress:
        written = report(**arguments, progress=progress)
    emit(written, as_json)
