"""The command line. It holds no mathematics, and imports the library only once a command runs."""

import click

from theorywb.cli.running import Commands


@click.group(cls=Commands, context_settings={"max_content_width": 110})
@click.version_option(package_name="theorywb", prog_name="theorywb")
def main() -> None:
    """A workbench for the theory of Gaussian-process learning. Every number comes with its error.

    \b
    theorywb bounds "min(x, y)" --density "uniform(0, 1)" --noise-variance 0.1 --n 10,1e6,1e30
    """
