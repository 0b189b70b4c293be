import click

from theorywb.cli import options
from theorywb.cli.running import emit, progress_bar


@click.command()
@click.option("--out", default="figures", metavar="DIR", show_default=True, help="The folder to write to.")
@click.option("--fossil", type=options.INPUT, help="The slides' data, to add their figures.")
@click.option("--download", is_flag=True, help="Fetch those data from CRAN's mirror on GitHub, and check their hash.")
@options.as_json
def command(out: str, fossil: str | None, download: bool, as_json: bool) -> int:
    """Check every claim of the paper and draw its figures.

    Writes the claims as a page, each figure as PNG and PDF with its numbers as CSV, and an index. Exits with 1 if a
    claim's verdict is not the expected one.
    """
    from theorywb.paper.reproduction import reproduce

    with progress_bar(always=True) as progress:
        reproduction = reproduce(out, fossil=fossil, download=download, progress=progress)
    emit(reproduction, as_json)
    return int(not reproduction.passed)
