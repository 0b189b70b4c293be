"""The commands that ask about the learning curve itself. They work as those of `problem_commands` do."""

import click

from theorywb.cli import options
from theorywb.cli.options import OptionValue
from theorywb.cli.running import emit


@click.command("samples", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.learner
@options.coefficients
@click.option("--mse", required=True, metavar="TARGET", help="The mean squared error to reach.")
@options.method
@options.outputs
def samples_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> None:
    """How many samples a target error needs."""
    from theorywb.learning.samples import samples

    emit(samples(**arguments), as_json, plot, csv)


# In the order of the help.
COMMANDS = (samples_command,)
