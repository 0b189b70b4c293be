import click

from theorywb.cli import options
from theorywb.cli.running import emit


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@options.as_json
@options.csv
def command(ids: tuple[str, ...], as_json: bool, csv: str | None) -> int:
    """Check the paper's claims by computation.

    Checks those named, such as eq14 or gaussian-spectrum, or else all. Exits with 1 on an unexpected verdict.
    """
    from theorywb.paper.audit import verify

    audit = verify([name for listed in ids for name in listed.split(",")] or None)
    emit(audit, as_json, csv=csv)
    return int(not audit.passed)
