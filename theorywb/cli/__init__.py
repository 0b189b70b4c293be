"""The command line. It holds no mathematics, and imports the library only once a command runs.

Read `problem_commands` first, to see how a command passes its options to the library and its result to the terminal.
`data_commands` and `paper_commands` have the other commands, and `options` has the options that they share. `running`
prints results, notices and errors, and decides the exit status. `reading` reads the data files that options name,
`streams` copes with standard streams that fail or lack Unicode, and `waiting` shows that a long command is at work.
"""

import click

from theorywb.cli import curve_commands, data_commands, paper_commands, problem_commands
from theorywb.cli.running import CommandGroup


@click.group(
    cls=CommandGroup,
    commands=[*curve_commands.COMMANDS, *problem_commands.COMMANDS, *data_commands.COMMANDS, *paper_commands.COMMANDS],
    context_settings={"max_content_width": 110},
)
@click.version_option(package_name="theorywb", prog_name="theorywb")
def main() -> None:
    """A workbench for the theory of Gaussian-process learning. Every number comes with its error.

    \b
    theorywb bounds "min(x, y)" --density "uniform(0, 1)" --noise-variance 0.1 --n 10,1e6,1e30
    """
