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
    help="On the sphere, list the eigenvalues of the first K degrees of spherical harmonics.",
)
@click.option(
    "--share", metavar="P", help="Say how many eigenvalues make up this share of the sum of all, such as 0.99."
)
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
    """The largest eigenvalues of a kernel under a density.

    They are the λ of ∫K(x, y) φ(y) f(y) dy = λφ(x), for the kernel K and the density f of the inputs. All the bounds
    and rates follow from them.
    """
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
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities to give, such as mse_lower,mse_upper. The default is all that apply and are quick.",
)
@options.method
@options.digits
@options.outputs
def bounds_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> int:
    """Proved bounds on the error and the cumulative risk after n samples.

    They come from the eigenvalues, without simulation, so n may be as large as 1e30. Approximations are given beside
    them, and are marked as such. The command curve gives the error itself.
    """
    from theorywb.theory.bounds import bounds

    emit(bounds(**arguments), as_json, plot, csv)
    return digits_status(arguments["digits"])


@click.command("rate", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@options.learner
@options.coefficients
@options.define
@options.method
@click.option("--quantity", metavar="NAME", help="Give the rate of just this quantity, such as mse_lower.")
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities to give the rates of, such as information,gain_upper. The default is all that apply, except "
    "gain_lower and gain_upper.",
)
@click.option(
    "--expect",
    metavar="F",
    help='Test a rate, such as "sqrt(n)": exit with 1 unless the first quantity that you name is Θ(F). By default '
    "that quantity is information, or with a true function truth_mse_predicted.",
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
    """How fast the error falls and the risk grows at large n.

    It gives the leading term of each quantity as a formula in n, with its constant. Parameters and the noise variance
    may be left as symbols.
    """
    from theorywb.theory.rate import rate

    rates = rate(**arguments)
    emit(rates, as_json, plot, csv, style, standalone, width)
    return 0 if rates else 1  # false if --expect does not hold, or if no rate was found


@click.command("derive", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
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

    It writes a proposition and its proof, as text, Markdown or LaTeX. Parameters may be left as symbols.
    """
    from theorywb.derivation.derive import derive

    emit(derive(**problem), as_json, csv=csv, style=style, standalone=standalone, width=width)


@click.command("check", context_settings=options.ALLOW_LEADING_MINUS)
@options.problem
@click.option(
    "--claim",
    multiple=True,
    metavar="CLAIM",
    help='A claim to judge: two formulas with ==, <=, <, >=, > or ~ between them, such as "information <= sqrt(n)/2", '
    'or an order such as "mse == O(1/sqrt(n))". It may be repeated.',
)
@click.option(
    "--n",
    metavar="LIST",
    help="The numbers of samples that the claims are about: a list, or a range such as 100..inf. The default is every "
    "n from 1 up.",
)
@options.learner
@options.coefficients
@options.define
@options.method
@options.as_json
@options.csv
@click.pass_context
def check_command(context: click.Context, /, as_json: bool, csv: str | None, **arguments: OptionValue) -> int:
    """Prove or refute your own claims about a spectrum or a learning curve.

    A claim is about every value of each parameter that has none, and of the noise variance if that is not given. The
    command exits with 1 unless each claim is proved or holds. In place of KERNEL you may name a .toml file, which
    states its own problems and claims.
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
@click.option("--n", required=True, metavar="LIST", help="The numbers of samples, such as 10,1000,1e6.")
@click.option(
    "--quantities",
    metavar="LIST",
    help="The quantities to measure, such as risk,mse. The default is all but gibbs_printed.",
)
@click.option(
    "--replicates",
    type=int,
    metavar="N",
    help="The number of random data sets to average over. The default is as many as take a few seconds.",
)
@options.seed
@options.workers
@options.outputs
def simulate_command(as_json: bool, plot: str | None, csv: str | None, **arguments: OptionValue) -> None:
    """Measure the error and the risk on random data sets, with standard errors.

    It uses no eigenvalues, so it is an independent check of the theory.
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
    "--n", metavar="LIST", help="The numbers of samples, such as 10,1000,1e6. The default is a range from 1 to 1000."
)
@options.seed
@options.method
@options.as_json
def report_command(as_json: bool, **arguments: OptionValue) -> None:
    """Write one HTML page with everything about a problem.

    The page has the learning curve with its bounds, the rates, the spectrum and the derivation, and needs no internet
    connection. A part that cannot be computed says why in its place.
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
