"""The options that several commands share. Each is passed on to the library under its own name."""

from collections.abc import Callable
from typing import Any

import click

from theorywb.base.files import declare_input, declare_output, names_a_file

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Lets a formula that starts with a minus sign through as an argument.
FORMULAS = {"ignore_unknown_options": True}


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _assignments(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """NAME=VALUE, repeated, as a dictionary."""
    found: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in given):
        if not equals or not name.strip():
            raise click.BadParameter(f"expected NAME=VALUE, not {name + equals + value!r}.")
        if found.setdefault(name.strip(), value) != value:
            raise click.BadParameter(f"{name} is given two values.")
    return found


class _File(click.Path):
    """Refuses, before any work is done, an output that cannot be written or that would replace another of the files."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name = str(super().convert(value, param, ctx))
        if not self.exists:
            declare_output(name)
            return name
        if name == "-" and ctx and ctx.meta.setdefault("standard input", param) is not param:
            raise click.UsageError("Only one file can come from standard input.")
        declare_input(name)
        return name


def _picture(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path is not None:
        from theorywb.output.plotting import picture_kind

        picture_kind(path)
    return path


def _named(flag: str, metavar: str, help: str) -> Decorator:
    return click.option(flag, multiple=True, metavar=metavar, callback=_assignments, help=help)


def _not_an_option(context: click.Context, argument: click.Parameter, text: str | None) -> str | None:
    if text and text.startswith("--"):
        raise click.NoSuchOption(text, possibilities=[name for p in context.command.params for name in p.opts])
    return text


def _needs_a_kernel(context: click.Context, option: click.Parameter, given: str | None) -> None:
    if given is not None:
        raise click.UsageError(
            f"{context.info_name} needs a kernel and a density: eigenvalues alone have no eigenfunctions."
        )


def _formula_or_file(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    return INPUT.convert(given, option, context) if names_a_file(given) else given


def _dimension(context: click.Context, option: click.Parameter, given: str | None) -> int | str | None:
    """For `derive` it may be a name."""
    if given is None or (given.isidentifier() and context.info_name == "derive"):
        return given
    return click.INT(given, option, context)


def _domains(context: click.Context, option: click.Parameter, given: tuple[Any, ...]) -> Any:
    return given[0] if len(given) == 1 else given or None


INPUT = _File(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = _File(dir_okay=False, readable=False, allow_dash=True)

file_format = _together(
    click.option("--delimiter", metavar="CHAR", help='What separates the columns: a character, "tab" or "space".'),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--skip-rows", type=click.IntRange(0), metavar="N", help="Lines before the header."),
    click.option("--no-header", "header", flag_value=False, default=None, help="The first row is data."),
    click.option("--encoding", metavar="NAME", help="The encoding of a text file that is not Unicode, such as cp1252."),
    click.option("--missing", metavar="LIST", help='The codes for a gap, such as -999; or "none".'),
)
_variables = click.option("--variables", metavar="S,T", help="The names of the kernel's inputs, if not x and y.")
_kernel = _together(
    click.argument("kernel", required=False, callback=_not_an_option),
    click.option("--density", metavar="D", help='Of the inputs: "uniform(0, 1)", "normal(0, 1)"…, or a formula in x.'),
    _variables,
    click.option(
        "--domain",
        nargs=2,
        multiple=True,
        metavar="A B",
        callback=_domains,
        help="Restrict the density to this interval: for all inputs, or once for each.",
    ),
    click.option("--no-normalize", "normalize", flag_value=False, default=True, help="Keep the density's mass."),
    click.option(
        "--dim", callback=_dimension, metavar="D", help='Apply the density to each of D coordinates; or it is "sphere".'
    ),
    click.option("--data", type=INPUT, help="In place of a density: your own inputs."),
    click.option("--inputs", metavar="LIST", help="The columns of --data to use; by default every numeric one."),
    click.option("--weights", metavar="COL", help="The column of --data with the weights of a rule or a mesh."),
    file_format,
    _named("--set", "NAME=VALUE", "Give a parameter a value."),
)
problem = _together(
    _kernel,
    click.option(
        "--eigenvalues",
        metavar="SPEC",
        callback=_formula_or_file,
        help="In place of a kernel: a formula in k, a list, or a file.",
    ),
    click.option("--first-index", type=int, default=0, help="The k of the first eigenvalue; 0 by default."),
)
kernel_problem = _together(
    _kernel, click.option("--eigenvalues", hidden=True, expose_value=False, callback=_needs_a_kernel)
)
method = click.option(
    "--method",
    type=click.Choice(["auto", "exact", "numeric"]),
    default="auto",
    help="A closed form, the solver, or (auto) the first where there is one.",
)
digits = click.option("--digits", type=int, help="Exit with 1 unless this many are reached. Without it the aim is 10.")
noise_variance = click.option("--noise-variance", metavar="S", help="The variance of the noise.")
define = _named("--define", "NAME=FORMULA", 'A quantity of your own, such as "mine=sum(min(lambda_k, 1/n))".')
learner = _together(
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
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
plot = click.option("--plot", type=OUTPUT, callback=_picture, help="Draw to a .png, .pdf or .svg.")
csv = click.option("--csv", type=OUTPUT, help="Write the table as CSV.")
outputs = _together(as_json, plot, csv)
data = _together(
    click.argument("file", type=INPUT),
    click.option("--response", required=True, metavar="COL", help="The column to predict."),
    click.option(
        "--inputs",
        metavar="LIST",
        help="The columns to predict from; by default every other numeric one. Quote a name that has a comma.",
    ),
    file_format,
)
seed = click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same numbers.")
style = _together(
    click.option("--format", "style", type=click.Choice(["text", "markdown", "latex"]), help="By default, text."),
    click.option("--standalone", is_flag=True, help="Print a whole LaTeX document, and not a fragment."),
)
search = _together(
    click.option("--kernel", default="se", metavar="K", show_default=True, help="Its parameters are fitted."),
    _variables,
    _named("--set", "NAME=VALUE", "Fix a parameter."),
    _named("--start", "NAME=VALUE", "Also search from this value."),
    seed,
)
regression = _together(
    click.option(
        "--mean", type=click.Choice(["sample", "zero"]), default="sample", show_default=True, help="The prior mean."
    ),
    click.option("--noise-variance", metavar="S", help="Fix the variance of the noise, which is otherwise fitted."),
    click.option("--noise-column", metavar="COL", help="The column with a known noise variance for each row."),
)
bayes = _together(
    click.option("--bayes", is_flag=True, help="Integrate the unknowns out by MCMC."),
    _named("--prior", "NAME=DIST", 'With --bayes, replace a prior: "length=lognormal(median, sd_of_log)".'),
)
where = _together(
    click.option("--at", metavar="LIST", help="Predict at these values of the one input."),
    click.option("--at-file", type=INPUT, help="Predict at its rows; columns go by name."),
)
save = click.option("--save", type=OUTPUT, help="Write the model as JSON.")
