"""The options that several commands share.

Each public name in the second half of this module is a decorator, which adds an option or a group of them to a command.
An option is passed to the library under its own name, so --noise-variance becomes `noise_variance`. Most values stay
text, because the library reads formulas and exact numbers itself. The first half has the callbacks with which click
converts or checks the other values; each takes click's context, the option, and the value that was given.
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


def _check_picture_suffix(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Refuse, before any work is done, a --plot whose name does not say what kind of picture it is."""
    if path is not None:
        from theorywb.output.plotting import picture_kind

        picture_kind(path)
    return path


def _refuse_unknown_option(context: click.Context, argument: click.Parameter, kernel: str | None) -> str | None:
    """Refuse a misspelt option, which `ALLOW_LEADING_MINUS` has let through as if it were the kernel."""
    if kernel and kernel.startswith("--"):
        known = []
        for parameter in context.command.params:
            known.extend(parameter.opts)
        raise click.NoSuchOption(kernel, possibilities=known)
    return kernel


def _refuse_eigenvalues(context: click.Context, option: click.Parameter, given: str | None) -> None:
    """Refuse --eigenvalues for a command that needs a kernel, with a reason in place of "no such option"."""
    if given is not None:
        raise click.UsageError(
            f"{context.info_name} needs a kernel and a density: eigenvalues alone have no eigenfunctions."
        )


def _remember_verbose(context: click.Context, option: click.Parameter, given: bool) -> None:
    """Leave --verbose in the context for `emit`, so that no command has to pass it on."""
    context.meta[VERBOSE] = given


def _option_group(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds all these options to a command. The help lists them in this order."""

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
    click.option("--delimiter", metavar="CHAR", help='What separates the columns: a character, "tab" or "space".'),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--skip-rows", type=click.IntRange(0), metavar="N", help="Lines before the header."),
    click.option("--no-header", "header", flag_value=False, default=None, help="The first row is data."),
    click.option("--encoding", metavar="NAME", help="The encoding of a text file that is not Unicode, such as cp1252."),
    click.option("--missing", metavar="LIST", help='The codes for a gap, such as -999; or "none".'),
)

# The problem. `problem` accepts eigenvalues in place of a kernel, and `kernel_problem` explains why it cannot.
_variables = click.option("--variables", metavar="S,T", help="The names of the kernel's inputs, if not x and y.")
_kernel = _option_group(
    click.argument("kernel", required=False, callback=_refuse_unknown_option),
    click.option("--density", metavar="D", help='Of the inputs: "uniform(0, 1)", "normal(0, 1)"…, or a formula in x.'),
    _variables,
    click.option(
        "--domain",
        nargs=2,
        multiple=True,
        metavar="A B",
        callback=_read_domain,
        help="Restrict the density to this interval: for all inputs, or once for each.",
    ),
    click.option("--no-normalize", "normalize", flag_value=False, default=True, help="Keep the density's mass."),
    click.option(
        "--dim",
        callback=_read_dimension,
        metavar="D",
        help='Apply the density to each of D coordinates; or it is "sphere".',
    ),
    click.option("--data", type=INPUT, help="In place of a density: your own inputs."),
    click.option("--inputs", metavar="LIST", help="The columns of --data to use; by default every numeric one."),
    click.option("--weights", metavar="COL", help="The column of --data with the weights of a rule or a mesh."),
    file_format,
    _assignment_option("--set", "NAME=VALUE", "Give a parameter a value."),
)
problem = _option_group(
    _kernel,
    click.option(
        "--eigenvalues",
        metavar="SPEC",
        callback=_declare_if_file,
        help="In place of a kernel: a formula in k, a list, or a file.",
    ),
    click.option("--first-index", type=int, default=0, help="The k of the first eigenvalue; 0 by default."),
)
kernel_problem = _option_group(
    _kernel, click.option("--eigenvalues", hidden=True, expose_value=False, callback=_refuse_eigenvalues)
)

# What is asked of a problem, and how it is computed.
method = click.option(
    "--method",
    type=click.Choice(["auto", "exact", "numeric"]),
    default="auto",
    help="A closed form, the solver, or (auto) the first where there is one.",
)
digits = click.option("--digits", type=int, help="Exit with 1 unless this many are reached. Without it the aim is 10.")
noise_variance = click.option("--noise-variance", metavar="S", help="The variance of the noise.")
define = _assignment_option(
    "--define", "NAME=FORMULA", 'A quantity of your own, such as "mine=sum(min(lambda_k, 1/n))".'
)
learner = _option_group(
    click.option("--noise-variance", metavar="S", help="The variance of the noise: 0, a number or a formula in n."),
    click.option("--ridge", metavar="R", help='The same, or "best". By default it is the noise variance.'),
    click.option("--truth", metavar="FORMULA", help="A true function of x, which adds the quantities named truth_…."),
    click.option("--teacher", metavar="KERNEL", help="Draw the true function from this kernel."),
    click.option("--truth-column", metavar="COL", help="Take the true function from this column of --data."),
)
coefficients = click.option("--coefficients", metavar="FORMULA", help="The true function's θ_k, as a formula in k.")
likelihood = click.option(
    "--likelihood",
    type=click.Choice(["gaussian", "logistic"]),
    default="gaussian",
    help="Noisy values, or the labels of the sigmoid model.",
)
counts = click.option("--n", required=True, metavar="LIST", help="Numbers of samples, such as 10,1e6,1e30.")
seed = click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same numbers.")
workers = _option_group(
    click.option("--jobs", type=int, default=1, show_default=True, help="Worker processes; -1 is one for each core."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, in place of --jobs."),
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
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document."),
)
plot = click.option("--plot", type=OUTPUT, callback=_check_picture_suffix, help="Draw to a .png, .pdf or .svg.")
csv = click.option("--csv", type=OUTPUT, help="Write the table as CSV.")
outputs = _option_group(as_json, plot, csv)
style = _option_group(
    click.option("--format", "style", type=click.Choice(["text", "markdown", "latex"]), help="By default, text."),
    click.option("--standalone", is_flag=True, help="Print a whole LaTeX document, and not a fragment."),
)

# The data of a fit, its model, and what is done with the model.
data = _option_group(
    click.argument("file", type=INPUT),
    click.option("--response", required=True, metavar="COL", help="The column to predict."),
    click.option(
        "--inputs",
        metavar="LIST",
        help="The columns to predict from; by default every other numeric one. Quote a name that has a comma.",
    ),
    file_format,
)
search = _option_group(
    click.option("--kernel", default="se", metavar="K", show_default=True, help="Its parameters are fitted."),
    _variables,
    _assignment_option("--set", "NAME=VALUE", "Fix a parameter."),
    _assignment_option("--start", "NAME=VALUE", "Also search from this value."),
    seed,
)
regression = _option_group(
    click.option(
        "--mean", type=click.Choice(["sample", "zero"]), default="sample", show_default=True, help="The prior mean."
    ),
    click.option("--noise-variance", metavar="S", help="Fix the variance of the noise, which is otherwise fitted."),
    click.option("--noise-column", metavar="COL", help="The column with a known noise variance for each row."),
)
bayes = _option_group(
    click.option("--bayes", is_flag=True, help="Integrate the unknowns out by MCMC."),
    _assignment_option("--prior", "NAME=DIST", 'With --bayes, replace a prior: "length=lognormal(median, sd_of_log)".'),
)
where = _option_group(
    click.option("--at", metavar="LIST", help="Predict at these values of the one input."),
    click.option("--at-file", type=INPUT, help="Predict at its rows; columns go by name."),
)
save = click.option("--save", type=OUTPUT, help="Write the model as JSON.")
