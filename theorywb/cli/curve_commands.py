"""The commands that ask about the learning curve itself. They work as those of `problem_commands` do."""

import click

from theorywb.cli import options
from theorywb.cli.options import OptionValue
from theorywb.cli.running import digits_status, emit
from theorywb.cli.waiting import progress_bar

_tolerance = click.option(
    "--tolerance",
    metavar="T",
    help="The relative error to aim at in the true curve, such as 0.01. The default is 0.02 for one input with a "
    "density, and otherwise 0.05.",
)
_effort = click.option(
    "--effort",
    default="1",
    metavar="F",
    help="The most simulation to spend on reaching the tolerance, as a multiple of the usual few seconds. More also "
    "reaches larger n. The default is 1.",
)


@click.command("curve", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.learner
@options.coefficients
@options.define
@options.likelihood
@click.option(
    "--n",
    metavar="LIST",
    help="The numbers of samples, such as 10,1e6,1e30. The default is a range over which the error falls by several "
    "decades.",
)
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities to give, such as mse,mse_lc. Any of the command bounds may be among them. The default is the "
    "true values and their bounds.",
)
@options.method
@click.option(
    "--digits",
    type=int,
    metavar="N",
    help="The number of correct digits to compute and print of the bounds. The command exits with 1 if they are not "
    "reached. The true values follow --tolerance.",
)
@_tolerance
@_effort
@options.seed
@options.workers
@options.outputs
def curve_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> int:
    """The true error and cumulative risk after n samples.

    Each comes with an error that covers the truth, and lies between its proved bounds. Small n are simulated, and the
    theory carries the curve on to any n. It needs a kernel with a probability density, and the Gaussian likelihood.
    """
    from theorywb.learning.curve import curve

    with progress_bar() as progress:
        result = curve(**arguments, progress=progress)
    emit(result, as_json, plot, csv)
    return digits_status(arguments["digits"])


@click.command("samples", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.learner
@options.coefficients
@click.option("--mse", required=True, metavar="TARGET", help="The mean squared error to reach.")
@options.method
@_tolerance
@_effort
@options.seed
@options.workers
@options.outputs
def samples_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> None:
    """How many samples it takes to reach a target error.

    The estimate is where the true curve of the command curve falls to the target, and comes with its range. Two proved
    counts enclose it. For given eigenvalues the estimate is only an approximation.
    """
    from theorywb.learning.samples import samples

    emit(samples(**arguments), as_json, plot, csv)


# In the order of the help.
COMMANDS = (curve_command, samples_command)
