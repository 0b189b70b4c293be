"""The commands that ask about the learning curve itself. They work as those of `problem_commands` do."""

from collections.abc import Callable
from functools import partial

import click

from theorywb.cli import options
from theorywb.cli.options import OptionValue
from theorywb.cli.running import digits_status, emit
from theorywb.cli.waiting import progress_bar

_tolerance = click.option(
    "--tolerance",
    metavar="T",
    help="The relative accuracy to aim at in the true learning curve, such as 0.01 for 1%. The default is 0.02 for a "
    "density in one dimension, and otherwise 0.05. The errors of a --design are far more accurate than that.",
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
@options.design
@options.learner
@options.coefficients
@options.define
@options.likelihood
@click.option(
    "--n",
    metavar="LIST",
    help="The sample sizes n, such as 10,1e6,1e30. The default is a range over which the error falls by several "
    "orders of magnitude, or for a --design some sizes that are quick to compute.",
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
    "status 1 if it cannot reach that accuracy. The accuracy of the true values is set by --tolerance instead, "
    "unless they are those of a --design.",
)
@_tolerance
@_effort
@options.seed
@options.workers
@options.outputs
@options.plot_error
def curve_command(
    as_json: bool,
    plot: str | None,
    plot_error: str | None,
    csv: str | None,
    save_design: str | None,
    **arguments: OptionValue,
) -> int:
    """Compute the true learning curve: the error and the cumulative risk after n samples.

    The error is the mean squared error of the prediction at a new input. The cumulative risk is the excess log loss,
    summed over the first n predictions. Each value comes with its uncertainty, and lies between its proved lower and
    upper bounds. Small n are simulated, and the theory is used to extrapolate the curve to larger n. The command needs
    a kernel with a probability density, and the Gaussian likelihood.

    With --design the training inputs are chosen, and not random. The command then gives the mean squared error, the
    largest error and the information gain of those inputs.
    """
    _require_design(save_design, arguments["design"])
    from theorywb.learning.curve import read_curve_request

    further_files: dict[str, Callable[[str], None]] = {}
    with progress_bar() as progress:
        request = read_curve_request(**arguments, progress=progress)
        # The picture comes first, so that one which cannot be drawn is refused before the curve is computed.
        if plot_error:
            from theorywb.output import plotting

            further_files[plot_error] = partial(plotting.save, request.plot_error())
        result = request.answer()
    if save_design:
        further_files[save_design] = result._write_design
    emit(result, as_json, plot, csv, further_files=further_files)
    return digits_status(arguments["digits"])


@click.command("samples", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.test_inputs
@options.design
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
def samples_command(
    as_json: bool, plot: str | None, csv: str | None, save_design: str | None, **arguments: OptionValue
) -> None:
    """Find how many samples are needed to reach a target error.

    The estimate is the sample size at which the true learning curve (see the command curve) falls to the target, and it
    comes with a range that shows its uncertainty. Proved lower and upper bounds on the sample size are given beside it.
    If you give --eigenvalues in place of a kernel, the estimate is only an approximation. With --design, it is the
    smallest size of that design which reaches the target.
    """
    _require_design(save_design, arguments["design"])
    from theorywb.learning.samples import samples

    result = samples(**arguments)
    emit(result, as_json, plot, csv, further_files={save_design: result._write_design} if save_design else None)


def _require_design(save_design: str | None, design: str | None) -> None:
    """Refuse --save-design for random inputs, before any work is done."""
    if save_design is not None and design is None:
        raise click.UsageError(
            "--save-design needs a --design, such as --design greedy. Random inputs have no fixed points to save."
        )


# In the order of the help.
COMMANDS = (curve_command, samples_command)
