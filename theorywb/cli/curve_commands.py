"""The commands that ask about the learning curve itself. They work as those of `problem_commands` do."""

import click

from theorywb.cli import options
from theorywb.cli.options import OptionValue
from theorywb.cli.running import digits_status, emit
from theorywb.cli.waiting import progress_bar

_tolerance = click.option(
    "--tolerance",
    metavar="T",
    help="The relative accuracy to aim at in the true learning curve, such as 0.01 for 1%. The default is 0.02 for a "
    "density in one dimension, and otherwise 0.05.",
)
_effort = click.option(
    "--effort",
    default="1",
    metavar="F",
    help="The most work to spend on simulation, as a multiple of the usual budget of a few seconds. A larger budget "
    "can meet a smaller --tolerance, and lets larger n be simulated. The default is 1.",
)


@click.command("curve", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.test_inputs
@options.learner
@options.coefficients
@options.define
@options.likelihood
@click.option(
    "--n",
    metavar="LIST",
    help="The sample sizes n, such as 10,1e6,1e30. The default is a range over which the error falls by several "
    "orders of magnitude.",
)
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities to compute, such as mse,mse_lc. The list may include any quantity that the command bounds "
    "offers. The default is the true values with their lower and upper bounds.",
)
@options.method
@click.option(
    "--digits",
    type=int,
    metavar="N",
    help="The number of significant digits to which the bounds are computed and printed. The command exits with "
    "status 1 if it cannot reach that accuracy. The accuracy of the true values is set by --tolerance instead.",
)
@_tolerance
@_effort
@options.seed
@options.workers
@options.outputs
def curve_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> int:
    """Compute the true learning curve: the error and the cumulative risk after n samples.

    The error is the mean squared error of the prediction at a new input. The cumulative risk is the excess log loss,
    summed over the first n predictions. Each value comes with its uncertainty, and lies between its proved lower and
    upper bounds. Small n are simulated, and the theory is used to extrapolate the curve to larger n. The command needs
    a kernel with a probability density, and the Gaussian likelihood.
    """
    from theorywb.learning.curve import curve

    with progress_bar() as progress:
        result = curve(**arguments, progress=progress)
    emit(result, as_json, plot, csv)
    return digits_status(arguments["digits"])


@click.command("samples", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.test_inputs
@options.learner
@options.coefficients
@click.option("--mse", required=True, metavar="TARGET", help="The mean squared error to reach.")
@options.method
@options.certify
@_tolerance
@_effort
@options.seed
@options.workers
@options.outputs
def samples_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> None:
    """Find how many samples are needed to reach a target error.

    The estimate is the sample size at which the true learning curve (see the command curve) falls to the target, and it
    comes with a range that shows its uncertainty. Proved lower and upper bounds on the sample size are given beside it.
    If you give --eigenvalues in place of a kernel, the estimate is only an approximation.
    """
    from theorywb.learning.samples import samples

    emit(samples(**arguments), as_json, plot, csv)


# In the order of the help.
COMMANDS = (curve_command, samples_command)
