"""The options that several commands share.

Each public name in the second half of this module is a decorator, which adds an option or a group of them to a command.
An option is passed to the library under its own name, so --noise-variance becomes `noise_variance`. Most values stay
text, because the library reads formulas and exact numbers itself. The first half has the callbacks with which click
converts or checks the other values; each takes click's context, the option, and the value that was given.

A description must make sense to a newcomer who reads no other, and states the default. `help_pages` puts the options
under headings.
"""

from collections.abc import Callable
from os import PathLike
from typing import Any, TypeAlias

import click

from theorywb.base.files import declare_input, declare_output, names_a_file
from theorywb.cli.running import VERBOSE

# The value of an option, as click passes it to a command. Its type depends on the option, and a command hands it on to
# the library, which checks it.
OptionValue: TypeAlias = Any

CommandFunction = Callable[..., int | None]  # it returns the exit status, or None for 0
Decorator = Callable[[CommandFunction], CommandFunction]

# The settings of a command whose argument is a formula. click would take one such as "-x*y" for an unknown option.
ALLOW_LEADING_MINUS = {"ignore_unknown_options": True}


class _DeclaredFile(click.Path):
    """A _DeclaredFile is the type of an option that names a file: an input if it must exist, and otherwise an output.

    It declares the file to `base.files` while the options are parsed. So an output that cannot be written, or that
    would replace another file of the same command, is refused before any work is done.
    """

    def convert(self, value: str | PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> str:
        """Check and declare the file, and return its name."""
        name = str(super().convert(value, param, ctx))
        if not self.exists:
            declare_output(name)
            return name
        if name == "-" and ctx:
            first_reader = ctx.meta.setdefault("standard input", param)
            if first_reader is not param:
                raise click.UsageError("Only one file can come from standard input.")
        declare_input(name)
        return name


INPUT = _DeclaredFile(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = _DeclaredFile(dir_okay=False, readable=False, allow_dash=True)


def _read_assignments(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Return the values of a repeated option NAME=VALUE as a dictionary."""
    assignments: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter(f"expected NAME=VALUE, not {text!r}.")
        first_value = assignments.setdefault(name.strip(), value)
        if first_value != value:
            raise click.BadParameter(f"{name} is given two values.")
    return assignments


def _read_dimension(context: click.Context, option: click.Parameter, given: str | None) -> int | str | None:
    """Return --dim as an integer. For `derive` it may also be a name, so that the dimension stays symbolic."""
    if given is None or (given.isidentifier() and context.info_name == "derive"):
        return given
    return click.INT(given, option, context)


def _read_domain(
    context: click.Context, option: click.Parameter, given: tuple[tuple[str, str], ...]
) -> tuple[str, str] | tuple[tuple[str, str], ...] | None:
    """Return --domain as the library takes it: None, one interval for all inputs, or an interval for each."""
    if not given:
        return None
    return given[0] if len(given) == 1 else given


def _declare_if_file(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    """Treat --eigenvalues as an input file if it names one. A formula or a list passes unchanged."""
    if given is not None and names_a_file(given):
        return INPUT.convert(given, option, context)
    return given


def _declare_if_design_file(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    """Treat --design as an input file if it names one, unless it is also the name of a design."""
    if given is None:
        return None
    from theorywb.model.designs import is_named_design

    return given if is_named_design(given) else _declare_if_file(context, option, given)


def _check_picture_suffix(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Refuse, before any work is done, a --plot whose name does not say what kind of picture it is."""
    if path is not None:
        from theorywb.output.plotting import picture_kind

        picture_kind(path)
    return path


def _refuse_eigenvalues(context: click.Context, option: click.Parameter, given: str | None) -> None:
    """Refuse --eigenvalues for a command that needs a kernel, with a reason in place of "no such option"."""
    if given is not None:
        raise click.UsageError(
            f"{context.info_name} needs a kernel and a density, and does not take --eigenvalues, because the "
            "eigenvalues alone do not determine the eigenfunctions."
        )


def _remember_verbose(context: click.Context, option: click.Parameter, given: bool) -> None:
    """Leave --verbose in the context for `emit`, so that no command has to pass it on."""
    context.meta[VERBOSE] = given


def _option_group(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds all these options to a command."""

    def add_options(command: CommandFunction) -> CommandFunction:
        for decorator in reversed(decorators):  # as if they were stacked above the function
            command = decorator(command)
        return command

    return add_options


def _assignment_option(flag: str, metavar: str, help: str) -> Decorator:
    """Return an option of the form NAME=VALUE that may be repeated. Its value is a dictionary."""
    return click.option(flag, multiple=True, metavar=metavar, callback=_read_assignments, help=help)


# How a data file is written.
file_format = _option_group(
    click.option(
        "--delimiter",
        metavar="CHAR",
        help='The character that separates the columns of a text file, or the word "tab" or "space".',
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of the numbers in the file."),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="The number of lines to skip at the top of the file."
    ),
    click.option(
        "--no-header",
        "header",
        flag_value=False,
        default=None,
        help="Read the file's first row as data, and not as the names of the columns.",
    ),
    click.option("--encoding", metavar="NAME", help="The encoding of a text file that is not Unicode, such as cp1252."),
    click.option(
        "--missing",
        metavar="LIST",
        help='Additional codes that mark a missing value in the file, such as -999. Give "none" to read a number '
        "such as -999, or a class label such as NA, as an ordinary value.",
    ),
)

# The problem. `problem` accepts eigenvalues in place of a kernel, and `kernel_problem` explains why it cannot.
_variables = click.option(
    "--variables",
    metavar="S,T",
    help='The names of the two inputs in the kernel\'s formula, such as s,t for "min(s, t)". The default is x,y.',
)
_kernel = _option_group(
    click.argument("kernel", required=False),
    click.option(
        "--density",
        metavar="DENSITY",
        help='The probability density of the inputs: a named density such as "uniform(0, 1)" or "normal(0, 1)", or a '
        'formula in x. Together with --dim, it may also be "sphere" or "ball".',
    ),
    _variables,
    click.option(
        "--domain",
        nargs=2,
        multiple=True,
        metavar="A B",
        callback=_read_domain,
        help="Restrict the inputs to the interval from A to B. In several dimensions, give the option once for all "
        "coordinates, or once for each coordinate. Without --density, the inputs are uniform on the domain.",
    ),
    click.option(
        "--no-normalize",
        "normalize",
        flag_value=False,
        default=True,
        help="Use the density as it is written, even if it does not integrate to 1. By default the density is "
        "normalised.",
    ),
    click.option(
        "--dim",
        callback=_read_dimension,
        metavar="D",
        help="The dimension of the inputs. If --density has one variable, the coordinates are independent and each "
        'has that density, so "uniform(0, 1)" gives the unit cube. The default is 1.',
    ),
    click.option(
        "--data", type=INPUT, help="A data file whose rows are a sample of the inputs. It replaces --density."
    ),
    click.option(
        "--inputs",
        metavar="LIST",
        help="The columns of --data that hold the inputs. The default is every numeric column.",
    ),
    click.option(
        "--weights",
        metavar="COL",
        help="The column of --data that holds a weight for each row. Use it if the rows are the nodes of a quadrature "
        "rule or of a mesh, and not a random sample.",
    ),
    file_format,
    _assignment_option(
        "--set",
        "NAME=VALUE",
        'Give a value to a parameter in any of the formulas, such as b=2 for "exp(-b*r)". Repeat the option for each '
        "parameter.",
    ),
)
problem = _option_group(
    _kernel,
    click.option(
        "--eigenvalues",
        metavar="SPEC",
        callback=_declare_if_file,
        help='The eigenvalues λ_k, given directly in place of KERNEL and --density: a formula in k such as "1/(k + '
        '1)^2", a list of numbers, or a file.',
    ),
    click.option(
        "--first-index",
        type=int,
        default=0,
        metavar="K",
        help="The value of k at the first eigenvalue, for formulas in k. For example, give 1 with --eigenvalues "
        '"1/k^2". The default is 0.',
    ),
)
kernel_problem = _option_group(
    _kernel, click.option("--eigenvalues", hidden=True, expose_value=False, callback=_refuse_eigenvalues)
)

# What is asked of a problem, and how it is computed.
method = click.option(
    "--method",
    type=click.Choice(["auto", "exact", "numeric"]),
    default="auto",
    metavar="METHOD",
    help='How the eigenvalues are computed: "exact" requires a closed form, and "numeric" always uses the numerical '
    'solver. The default, "auto", uses a closed form if one is found, and otherwise the solver.',
)
digits = click.option(
    "--digits",
    type=int,
    metavar="N",
    help="The number of significant digits to compute and print. The command exits with status 1 if it cannot reach "
    "that accuracy, except for the few bounds that are limited to double precision. Without this option the command "
    "aims at 10 digits, and only gives a notice if it reaches fewer.",
)
certify = click.option(
    "--certify",
    is_flag=True,
    help="Prove every error bound, even if that is slow. If there is no proof, the command exits with status 1 and "
    "says what stands in the way. Without this option, errors are proved only where that takes little time.",
)
noise_variance = click.option("--noise-variance", metavar="S", help="The variance of the noise in the observations.")
define = _assignment_option(
    "--define",
    "NAME=FORMULA",
    'Define a quantity of your own, such as "mine=sum(min(lambda_k, 1/n))". The formula may use n, the other '
    "quantities, and sums over the eigenvalues lambda_k. Repeat the option for each quantity.",
)
assume = click.option(
    "--assume",
    multiple=True,
    metavar="TEXT",
    help='A condition on the parameters, such as "b >= 2" or "1 < a <= 3". The answer is then about just the values '
    "that satisfy it. Repeat the option for each condition.",
)
learner = _option_group(
    click.option(
        "--noise-variance",
        metavar="S",
        help="The variance of the noise in the observations: a number, which may be 0, or a formula in n.",
    ),
    click.option(
        "--ridge",
        metavar="R",
        help='The ridge parameter ρ in (K + ρI)⁻¹y: a number, a formula in n, or "best" for the ridge with the least '
        "predicted error. The default is the noise variance, which gives the Bayesian posterior mean.",
    ),
    click.option(
        "--truth",
        metavar="FORMULA",
        help='The true function that is to be learnt, as a formula in x such as "sin(6*x)". This adds the quantities '
        "whose names start with truth_. By default the errors are averaged over true functions drawn from the prior.",
    ),
    click.option(
        "--teacher",
        metavar="KERNEL",
        help="Average over true functions that are drawn from a Gaussian process with this teacher kernel. The "
        "learner still uses its own kernel.",
    ),
    click.option(
        "--truth-column", metavar="COL", help="The column of --data that holds the values of the true function."
    ),
)
test_inputs = _option_group(
    click.option(
        "--test-density",
        metavar="DENSITY",
        help="Average the error under this density, and not under that of the training inputs. It is written as "
        '--density is, or is a single point such as "point(0.9)" or "point([0.5, 1])".',
    ),
    click.option(
        "--test-domain",
        nargs=2,
        multiple=True,
        metavar="A B",
        callback=_read_domain,
        help="Restrict the test inputs to the interval from A to B, as --domain restricts the training inputs. Without "
        "--test-density, the test inputs are uniform on it.",
    ),
    click.option(
        "--test-data", type=INPUT, help="Average the error over the rows of this data file. It replaces --test-density."
    ),
)
design = _option_group(
    click.option(
        "--design",
        metavar="DESIGN",
        callback=_declare_if_design_file,
        help='Choose the training inputs, which by default are drawn at random. Give "grid" for equally spaced '
        'quantiles of each coordinate, "sobol" for scrambled Sobol points, "greedy" for each next point where the '
        'posterior variance is largest, "optimal" for the points with the least error that a search finds, or a data '
        "file whose first n rows are the inputs.",
    ),
    click.option(
        "--save-design",
        type=OUTPUT,
        help="Write the points of the --design to this CSV file. The command curve writes those for the largest n, and "
        "the command samples those that reach the target.",
    ),
)
coefficients = click.option(
    "--coefficients",
    metavar="FORMULA",
    help="The true function, given by its coefficients θ_k in the basis of the eigenfunctions: a formula in k, or a "
    "list of numbers.",
)
likelihood = click.option(
    "--likelihood",
    type=click.Choice(["gaussian", "logistic"]),
    default="gaussian",
    metavar="NAME",
    help='The model of the observations: "gaussian" for the true function plus Gaussian noise, or "logistic" for '
    'binary labels whose probability is the logistic sigmoid of the true function. The default is "gaussian".',
)
counts = click.option("--n", required=True, metavar="LIST", help="The sample sizes n, such as 10,1e6,1e30.")
seed = click.option(
    "--seed",
    type=int,
    default=0,
    metavar="N",
    help="The seed of the random numbers. The same seed gives the same results. The default is 0.",
)
workers = _option_group(
    click.option(
        "--jobs",
        type=int,
        default=1,
        metavar="N",
        help="The number of processes that share the simulation, or -1 for one on each processor core. The default is "
        "1.",
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run the simulation on the Dask cluster whose scheduler has this address, and not on this computer.",
    ),
)

# The output.
as_json = _option_group(
    click.option(
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=_remember_verbose,
        help="Print all the details, and not only the summary.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document, in place of text."),
)
plot = click.option(
    "--plot",
    type=OUTPUT,
    callback=_check_picture_suffix,
    help="Plot the result in this file, whose name must end in .png, .pdf or .svg.",
)
plot_error = click.option(
    "--plot-error",
    type=OUTPUT,
    callback=_check_picture_suffix,
    help="Plot the error against the input at the largest n, in this file, whose name must end in .png, .pdf or .svg. "
    "The inputs must have one or two dimensions.",
)
csv = click.option(
    "--csv",
    type=OUTPUT,
    help="Write the result's table to this CSV file. To write to standard output, give - as the name.",
)
outputs = _option_group(as_json, plot, csv)
style = _option_group(
    click.option(
        "--format",
        "style",
        type=click.Choice(["text", "markdown", "latex"]),
        metavar="FORMAT",
        help='Print the result as "text", "markdown" or "latex". The default is "text".',
    ),
    click.option("--standalone", is_flag=True, help="Print the result as a whole LaTeX document, ready to compile."),
    click.option(
        "--width",
        metavar="WIDTH",
        help='The text width that the LaTeX output must fit: "page", "column" (of a two-column article), or a length '
        "such as 8.5cm.",
    ),
)

# The data of a fit, its model, and what is done with the model.
data = _option_group(
    click.argument("file", type=INPUT),
    click.option("--response", required=True, metavar="COL", help="The column of FILE to predict."),
    click.option(
        "--inputs",
        metavar="LIST",
        help="The columns of FILE to predict from, separated by commas. Put quotation marks around a name that "
        "contains a comma. The default is every numeric column other than the response.",
    ),
    file_format,
)
search = _option_group(
    click.option(
        "--kernel",
        default="se",
        metavar="KERNEL",
        help='The covariance function: a formula in the inputs x and y, or named kernels as in "matern(5/2) + '
        'linear". Every parameter without a value is fitted. The default is "se", the squared exponential.',
    ),
    _variables,
    _assignment_option(
        "--set",
        "NAME=VALUE",
        "Fix a parameter of the kernel, as in length=2, so that it is not fitted. Repeat the option for each "
        "parameter.",
    ),
    _assignment_option(
        "--start",
        "NAME=VALUE",
        "Give the optimiser a starting value for a parameter, as in length=2, which it tries in addition to its "
        "own. Repeat the option for each parameter.",
    ),
    seed,
)
regression = _option_group(
    click.option(
        "--mean",
        type=click.Choice(["sample", "zero"]),
        default="sample",
        metavar="MEAN",
        help='The mean of the prior: "sample" for the mean of the response, or "zero". The default is "sample".',
    ),
    click.option("--noise-variance", metavar="S", help="Fix the variance of the noise. By default it is fitted."),
    click.option("--noise-column", metavar="COL", help="The column of FILE with a known noise variance for each row."),
)
bayes = _option_group(
    click.option(
        "--bayes",
        is_flag=True,
        help="Average over the posterior of the parameters by Markov chain Monte Carlo (MCMC). By default the "
        "parameters that maximise the marginal likelihood are used.",
    ),
    _assignment_option(
        "--prior",
        "NAME=DIST",
        'With --bayes, choose the prior of a parameter, as in "length=lognormal(1, 0.5)". Repeat the option for each '
        "parameter.",
    ),
)
where = _option_group(
    click.option(
        "--at",
        metavar="LIST",
        help="Predict at these values of the input, such as 1,2.5. If the model has several input variables, use "
        "--at-file.",
    ),
    click.option(
        "--at-file",
        type=INPUT,
        help="Predict at each row of this file. Its columns must have the same names as the model's inputs.",
    ),
)
save = click.option(
    "--save", type=OUTPUT, help="Save the fitted model as a JSON file, which the command predict can read."
)
