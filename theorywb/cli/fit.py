from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.predict import new_points, where
from theorywb.cli.running import emit


def _named(flag: str, metavar: str, help: str) -> options.Decorator:
    return click.option(flag, multiple=True, metavar=metavar, callback=options.assignments, help=help)


@click.command()
@options.data
@click.option("--kernel", default="se", metavar="K", help="A formula whose parameters are fitted; se by default.")
@click.option(
    "--mean", type=click.Choice(["sample", "zero"]), default="sample", help="The prior mean; sample by default."
)
@click.option("--noise-variance", metavar="S", help="Fix the variance of the noise, which is otherwise fitted.")
@click.option(
    "--likelihood",
    type=click.Choice(["gaussian", "student"]),
    default="gaussian",
    help="The noise; gaussian by default. student discounts outliers.",
)
@click.option("--degrees-of-freedom", metavar="NU", help="Of Student-t noise, from 1 up; 4 by default.")
@_named("--set", "NAME=VALUE", "Fix a parameter.")
@_named("--start", "NAME=VALUE", "Also search from this value.")
@click.option("--bayes", is_flag=True, help="Integrate the parameters out by MCMC.")
@_named("--prior", "NAME=DIST", 'With --bayes, replace a prior: "length=lognormal(median, sd_of_log)".')
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the search and of MCMC; 0 by default.")
@where
@click.option("--learning-curve", is_flag=True, help="Say what mean squared error more rows would buy.")
@click.option("--save", type=click.Path(dir_okay=False), callback=options.writable, help="Write the model as JSON.")
@options.outputs
def command(
    file: str,
    response: str,
    inputs: str | None,
    at: str | None,
    at_file: str | None,
    learning_curve: bool,
    save: str | None,
    as_json: bool,
    plot: str | None,
    csv: str | None,
    **arguments: Any,
) -> None:
    """Gaussian-process regression on a data file."""
    from pathlib import Path

    import pandas as pd

    from theorywb.data import read_data
    from theorywb.inference.fitted import NO_STUDENT_CURVE, Forecast
    from theorywb.inference.regression import MAX_ROWS, fit

    if learning_curve and arguments["likelihood"] == "student":
        raise click.UsageError(NO_STUDENT_CURVE)
    for output in (save, plot, csv):
        if output and Path(output).exists() and Path(output).samefile(file):
            raise click.UsageError(f"{output} is the data file, which would be overwritten. Choose another name.")
    layout = {name: arguments.pop(name) for name in ("delimiter", "decimal", "skip_rows")}
    data = read_data(file, response, inputs, most_rows=MAX_ROWS, **layout)
    points = new_points(at, at_file, data.inputs, **layout | {"skip_rows": None})
    model = fit(pd.DataFrame(data.X, columns=list(data.inputs)), pd.Series(data.y, name=data.response), **arguments)
    if save:
        model.save(save)
    prediction = None if points is None else model.predict(points)
    emit(Forecast(model, prediction, model.learning_curve() if learning_curve else None), as_json, plot, csv)
