"""The commands that ask about a problem, which is a kernel under a distribution of inputs, or its eigenvalues.

Each calls the library's function of the same name. It takes out the options that choose the output, passes all the
others on under their own names, and gives the result to `emit`. A command's docstring is its help, and the number that
it returns, if any, is its exit status. The library is imported inside each command, which keeps `--help` quick.

Only `spectrum` has a second step: the library's Spectrum lists nothing until it is asked, so --top and the like go to a
`Listing`, which is the table of eigenvalues.
"""

import click
from click.core import ParameterSource

from theorywb.cli import options
from theorywb.cli.options import OptionValue
from theorywb.cli.running import digits_status, emit
from theorywb.cli.waiting import progress_bar


@click.command("spectrum", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@click.option("--top", type=int, default=10, show_default=True, help="How many eigenvalues.")
@click.option("--levels", type=int, metavar="K", help="List this many distinct eigenvalues, with their multiplicities.")
@click.option("--degrees", type=int, metavar="K", help="On the sphere, list the first K degrees in their order.")
@click.option("--share", metavar="P", help="Say how many modes hold this share of the trace.")
@options.method
@options.digits
@options.outputs
def spectrum_command(
    top: int,
    levels: int | None,
    degrees: int | None,
    share: str | None,
    digits: int | None,
    as_json: bool,
    plot: str | None,
    csv: str | None,
    **problem: OptionValue,
) -> int:
    """The leading eigenvalues of a kernel under a density."""
    from theorywb.spectra.choose import spectrum
    from theorywb.spectra.listing import Listing

    subject = spectrum(**problem)._subject  # the problem with its solver, which the public Spectrum wraps
    emit(Listing.compute(subject, top, digits, levels, degrees, share), as_json, plot, csv)
    return digits_status(digits)


@click.command("bounds", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.learner
@options.coefficients
@options.define
@options.likelihood
@options.counts
@click.option("--quantities", metavar="LIST", help="Only these, by name.")
@options.method
@options.digits
@options.outputs
def bounds_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> int:
    """Bounds on the risk and the errors after n samples."""
    from theorywb.theory.bounds import bounds

    emit(bounds(**arguments), as_json, plot, csv)
    return digits_status(arguments["digits"])


@click.command("rate", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.learner
@options.coefficients
@options.define
@options.method
@click.option("--quantity", metavar="NAME", help="Only this quantity, such as mse_lower.")
@click.option("--quantities", metavar="LIST", help="Only these, which may include gain_lower and gain_upper.")
@click.option("--expect", metavar="F", help="Exit with 1 unless the quantity (by default information) is Θ(F).")
@options.style
@options.outputs
def rate_command(
    style: str | None, standalone: bool, as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue
) -> int:
    """How the risk and the errors grow or fall with n. Parameters may stay symbolic."""
    from theorywb.theory.rate import rate

    rates = rate(**arguments)
    emit(rates, as_json, plot, csv, style, standalone)
    return 0 if rates else 1  # false if --expect does not hold, or if no rate was found


@click.command("derive", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@click.option("--quantities", metavar="LIST", help="The bounds to write out, by name.")
@options.define
@options.style
@options.as_json
@options.csv
def derive_command(style: str | None, standalone: bool, as_json: bool, csv: str | None, **problem: OptionValue) -> None:
    """State and prove the spectrum, and give the bounds. Parameters stay symbolic."""
    from theorywb.derivation.derive import derive

    emit(derive(**problem), as_json, csv=csv, style=style, standalone=standalone)


@click.command("check", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@click.option("--claim", multiple=True, help='Such as "information <= sqrt(n)/2". It may be repeated.')
@click.option("--n", metavar="LIST", help="Numbers of samples, or a range such as 100..inf. By default, every n.")
@options.learner
@options.coefficients
@options.define
@options.method
@options.as_json
@options.csv
@click.pass_context
def check_command(context: click.Context, /, as_json: bool, csv: str | None, **arguments: OptionValue) -> int:
    """Judge your own claims, or those in a .toml file.

    Exits with 1 unless each is proved or holds.
    """
    from theorywb.theory.claims.checking import check

    # A .toml file states its own problems, so the library has to know which options the user really gave.
    given = {
        name: value
        for name, value in arguments.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    verdicts = check(**given)
    emit(verdicts, as_json, csv=csv)
    return 0 if verdicts.passed else 1


@click.command("simulate", context_settings=options.ALLOW_LEADING_MINUS)
@options.kernel_problem
@options.learner
@options.likelihood
@click.option("--n", required=True, metavar="LIST", help="Numbers of samples, such as 10,1000,1e6.")
@click.option("--quantities", metavar="LIST", help="Such as risk,mse. Without it, all but gibbs_printed.")
@click.option("--replicates", type=int, help="Data sets to draw. Without it, as many as take a few seconds.")
@options.seed
@options.workers
@options.outputs
def simulate_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> None:
    """Learning curves by Monte Carlo, with standard errors."""
    from theorywb.learning.simulate import simulate

    with progress_bar() as progress:
        curves = simulate(**arguments, progress=progress)
    emit(curves, as_json, plot, csv)


@click.command("report", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.noise_variance
@click.option("--out", required=True, type=options.OUTPUT, metavar="FILE.html", help="The page to write.")
@click.option("--n", metavar="LIST", help="Numbers of samples, such as 10,1000,1e6. Without it, 1 to 1000.")
@options.seed
@options.method
@options.as_json
def report_command(as_json: bool, **arguments: OptionValue) -> None:
    """One offline HTML page on a problem.

    It has the derivation, the spectrum, the rates, and the bounds against simulation. A part that cannot be had says
    why in its place.
    """
    from theorywb.reporting.writing import report

    with progress_bar() as progress:
        written = report(**arguments, progress=progress)
    emit(written, as_json)


# In the order of the help.
COMMANDS = (
    spectrum_command,
    bounds_command,
    rate_command,
    derive_command,
    check_command,
    simulate_command,
    report_command,
)
