"""The options that several commands share. Each is passed on to the library under its own name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Lets a formula that starts with a minus sign through as an argument.
FORMULAS = {"ignore_unknown_options": True}


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def assignments(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """NAME=VALUE, repeated, as a dictionary."""
    found: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in given):
        if not equals or not name.strip():
            raise click.BadParameter(f"expected NAME=VALUE, not {name + equals + value!r}.")
        if found.setdefault(name.strip(), value) != value:
            raise click.BadParameter(f"{name} is given two values.")
    return found


def writable(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Refuses an output that cannot be written before any work is done."""
    if path is not None and not Path(path).resolve().parent.is_dir():
        raise click.BadParameter(f"cannot write {path}: there is no folder {Path(path).parent}.")
    if path is not None and option.name == "plot":
        from theorywb.plotting import picture_kind

        picture_kind(path)
    return path


def _not_an_option(context: click.Context, argument: click.Parameter, text: str | None) -> str | None:
    if text and text.startswith("--"):
        raise click.NoSuchOption(text, possibilities=[name for p in context.command.params for name in p.opts])
    return text


def _needs_a_kernel(context: click.Context, option: click.Parameter, given: str | None) -> None:
    if given is not None:
        raise click.UsageError(
            f"{context.info_name} needs a kernel and a density: eigenvalues alone have no eigenfunctions."
        )


file_format = _together(
    click.option("--delimiter", metavar="CHAR", help='What separates the columns: a character, "tab" or "space".'),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--skip-rows", type=click.IntRange(0), metavar="N", help="Lines before the header."),
)
_kernel = _together(
    click.argument("kernel", required=False, callback=_not_an_option),
    click.option("--density", metavar="D", help='Of the inputs: "uniform(0, 1)", "normal(0, 1)"…, or a formula in x.'),
    click.option("--domain", nargs=2, metavar="A B", help="Restrict the density to this interval."),
    click.option("--no-normalize", "normalize", flag_value=False, default=True, help="Keep the density's mass."),
    click.option("--dim", type=int, metavar="D", help='Apply the density to each of D coordinates; or it is "sphere".'),
    click.option(
        "--data", type=click.Path(exists=True, dir_okay=False), help="In place of a density: your own inputs."
    ),
    click.option("--inputs", metavar="LIST", help="The columns of --data to use; by default every numeric one."),
    file_format,
    click.option("--set", multiple=True, metavar="NAME=VALUE", callback=assignments, help="Give a parameter a value."),
)
problem = _together(
    _kernel,
    click.option("--eigenvalues", metavar="SPEC", help="In place of a kernel: a formula in k, or a list."),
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
noise_variance = click.option("--noise-variance", required=True, metavar="S", help="The variance of the noise.")
observations = _together(
    click.option("--noise-variance", metavar="S", help="The variance of the noise."),
    click.option(
        "--likelihood",
        type=click.Choice(["gaussian", "logistic"]),
        default="gaussian",
        help="Noisy values, or the labels of the sigmoid model.",
    ),
)
counts = click.option("--n", required=True, metavar="LIST", help="Numbers of samples, such as 10,1e6,1e30.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
plot = click.option("--plot", type=click.Path(dir_okay=False), callback=writable, help="Draw to a .png, .pdf or .svg.")
csv = click.option("--csv", type=click.Path(dir_okay=False), callback=writable, help="Write the table as CSV.")
outputs = _together(as_json, plot, csv)
data = _together(
    click.argument("file", type=click.Path(exists=True, dir_okay=False)),
    click.option("--response", required=True, metavar="COL", help="The column to predict."),
    click.option("--inputs", metavar="LIST", help="The columns to predict from; by default every other numeric one."),
    file_format,
)
