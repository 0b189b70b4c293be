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
@click.option("--top", type=int, default=10, metavar="K", help="List the K largest eigenvalues. The default is 10.")
@click.option(
    "--levels", type=int, metavar="K", help="List the K largest distinct eigenvalues, with their multiplicities."
)
@click.option(
    "--degrees",
    type=int,
    metavar="K",
    help="For inputs on a sphere, list the eigenvalue of each of the first K degrees of spherical harmonics.",
)
@click.option(
    "--share",
    metavar="P",
    help="Count how many of the largest eigenvalues make up this fraction of the trace (the sum of all the "
    "eigenvalues), such as 0.99.",
)
@options.method
@options.digits
@options.certify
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
    """List the largest eigenvalues of a kernel under an input density.

    The eigenvalues are the numbers λ for which ∫K(x, y) φ(y) f(y) dy = λφ(x) has a nonzero solution φ, where K is the
    kernel and f is the density of the inputs. The bounds and the rates of the other commands are based on them.
    """
    from theorywb.spectra.choose import spectrum
    from theorywb.spectra.listing import Listing

    subject = spectrum(**problem)._subject  # the problem with its solver, which the public Spectrum wraps
    emit(Listing.compute(subject, top, digits, levels, degrees, share), as_json, plot, csv)
    return digits_status(digits)


@click.command("bounds", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.test_inputs
@options.learner
@options.coefficients
@options.define
@options.likelihood
@options.counts
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities to compute, such as mse_lower,mse_upper. The default is every quantity that applies to the "
    "problem and is quick to compute.",
)
@options.method
@options.digits
@options.certify
@options.outputs
def bounds_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> int:
    """Compute proved bounds on the error and the cumulative risk after n samples.

    The error is the mean squared error of the prediction at a new input. The cumulative risk is the excess log loss,
    summed over the first n predictions. The bounds are computed from the eigenvalues, without simulation, so n may be
    as large as 1e30. Approximations are listed beside the bounds, and are marked with ≈. For the error itself, use the
    command curve.
    """
    from theorywb.theory.bounds import bounds

    emit(bounds(**arguments), as_json, plot, csv)
    return digits_status(arguments["digits"])


@click.command("rate", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.assume
@options.test_inputs
@options.learner
@options.coefficients
@options.define
@options.method
@click.option("--quantity", metavar="NAME", help="Give the rate of this quantity only, such as mse_lower.")
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities whose rates are wanted, such as information,gain_upper. The default is every quantity that "
    "applies to the problem, except gain_lower and gain_upper.",
)
@click.option(
    "--expect",
    metavar="F",
    help='Test the rate that you expect, given as a formula in n such as "sqrt(n)". The command exits with status 1 '
    "unless the tested quantity is of the order Θ(F). The test applies to the first quantity that you name. If you "
    "name none, it applies to information, to truth_mse_predicted if a true function is given, or else to mse_lower "
    "if there are test inputs.",
)
@options.style
@options.outputs
def rate_command(
    style: str | None,
    standalone: bool,
    width: str | None,
    as_json: bool,
    plot: str | None,
    csv: str | None,
    **arguments: OptionValue,
) -> int:
    """Find how fast the error falls and the cumulative risk grows at large n.

    The command gives the leading asymptotic term of each quantity as a formula in n, including its constant factor. The
    parameters of the problem and the noise variance may be left as symbols.
    """
    from theorywb.theory.rate import rate

    rates = rate(**arguments)
    emit(rates, as_json, plot, csv, style, standalone, width)
    return 0 if rates else 1  # false if --expect does not hold, or if no rate was found


@click.command("derive", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.assume
@click.option(
    "--quantities",
    metavar="LIST",
    help="The bounds to write out as formulas. The default is information,effective_dimension,mse_lower.",
)
@options.define
@options.style
@options.as_json
@options.csv
def derive_command(
    style: str | None, standalone: bool, width: str | None, as_json: bool, csv: str | None, **problem: OptionValue
) -> None:
    """Derive the eigenvalues and the bounds in closed form, with a proof.

    The command writes a proposition and its proof, as text, Markdown or LaTeX. The parameters of the problem may be
    left as symbols.
    """
    from theorywb.derivation.derive import derive

    emit(derive(**problem), as_json, csv=csv, style=style, standalone=standalone, width=width)


@click.command("check", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.assume
@click.option(
    "--claim",
    multiple=True,
    metavar="CLAIM",
    help="A claim to check: two formulas with ==, <=, <, >=, > or ~ (asymptotically equal) between them, such as "
    '"information <= sqrt(n)/2", or an order of growth such as "mse == O(1/sqrt(n))". Repeat the option for each '
    "claim.",
)
@click.option(
    "--find",
    metavar="NAME",
    help='An unknown constant in an inequality, such as C in "information <= C*sqrt(n)". The result gives its best '
    "value, and says where that value is needed.",
)
@click.option(
    "--n",
    metavar="LIST",
    help="The sample sizes n for which the claims are made: a list, or a range such as 100..inf. The default is every "
    "n from 1 up.",
)
@options.test_inputs
@options.learner
@options.coefficients
@options.define
@options.method
@options.as_json
@options.csv
@click.pass_context
def check_command(context: click.Context, /, as_json: bool, csv: str | None, **arguments: OptionValue) -> int:
    """Prove or refute your own claims about a spectrum or a learning curve.

    If you give no value for a parameter or for the noise variance, the claim is taken to be about all its values. The
    command exits with status 1 unless every claim gets the verdict "proved" or "holds". The verdict "holds" means that
    a numerical search found no counterexample, which is not a proof. In place of KERNEL you may name a .toml file that
    lists problems and the claims about them.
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
@options.test_inputs
@options.learner
@options.likelihood
@click.option("--n", required=True, metavar="LIST", help="The sample sizes n, such as 10,1000,1e6.")
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities to measure, such as risk,mse. The default is all except gibbs_printed (the Gibbs error as "
    "equation 15 of Opper's paper prints it).",
)
@click.option(
    "--replicates",
    type=int,
    metavar="N",
    help="The number of random data sets to average over. The default is as many as can be simulated in a few seconds.",
)
@options.seed
@options.workers
@options.outputs
def simulate_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> None:
    """Measure the error and the cumulative risk by simulating random data sets.

    Each value is an average over the data sets, and comes with its standard error. The simulation does not use the
    eigenvalues, so it is an independent check of the theory.
    """
    from theorywb.learning.simulate import simulate

    with progress_bar() as progress:
        curves = simulate(**arguments, progress=progress)
    emit(curves, as_json, plot, csv)


@click.command("report", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.noise_variance
@click.option("--out", required=True, type=options.OUTPUT, metavar="FILE.html", help="The HTML file to write.")
@click.option(
    "--n", metavar="LIST", help="The sample sizes n, such as 10,1000,1e6. The default is a range from 1 to 1000."
)
@options.seed
@options.method
@options.as_json
def report_command(as_json: bool, **arguments: OptionValue) -> None:
    """Write all the results for a problem as one HTML page.

    The page has the learning curve with its bounds, the rates, the spectrum and the derivation, and needs no internet
    connection. If a part cannot be computed, the page gives the reason in its place.
    """
    from theorywb.reporting.writing import report

    with progress_bar() as progress:
        written = report(**arguments, progress=progress)
    emit(written, as_json)


COMMANDS = (
    spectrum_command,
    bounds_command,
    rate_command,
    derive_command,
    check_command,
    simulate_command,
    report_command,
)
