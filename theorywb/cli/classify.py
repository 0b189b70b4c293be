from typing import Any

import click

from theorywb.cli import options
from theorywb.cli.predict import keep, new_points, where
from theorywb.cli.running import emit


def _named(flag: str, metavar: str, help: str) -> options.Decorator:
    return click.option(flag, multiple=True, metavar=metavar, callback=options.assignments, help=help)


@click.command()
@options.data
@click.option("--kernel", default="se", metavar="K", help="A formula whose parameters are fitted; se by default.")
@_named("--set", "NAME=VALUE", "Fix a parameter.")
@_named("--start", "NAME=VALUE", "Also search from this value.")
@click.option("--bayes", is_flag=True, help="Integrate the latent values and the parameters out by MCMC.")
@_named("--prior", "NAME=DIST", 'With --bayes, replace a prior: "length=lognormal(median, sd_of_log)".')
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the search and of MCMC; 0 by default.")
@where
@click.option("--save", type=click.Path(dir_okay=False), callback=options.writable, help="Write the model as JSON.")
@options.outputs
def command(
    file: str,
    response: str,
    inputs: str | None,
    at: str | None,
    at_file: str | None,
    save: str | None,
    as_json: bool,
    plot: str | None,
    csv: str | None,
    **arguments: Any,
) -> None:
    """Gaussian-process classification of a data file."""
    import pandas as pd

    from theorywb.data import read_data
    from theorywb.inference.classification import MAX_ROWS, classify
    from theorywb.inference.classifier import ClassForecast

    keep((file, at_file), (save, plot, csv))
    layout = {name: arguments.pop(name) for name in ("delimiter", "decimal", "skip_rows")}
    data = read_data(file, response, inputs, most_rows=MAX_ROWS, labels=True, **layout)
    points = new_points(at, at_file, data.inputs, **layout | {"skip_rows": None})
    X, y = pd.DataFrame(data.X, columns=list(data.inputs)), pd.Series(data.y, name=data.response)
    model = classify(X, y, **arguments)
    if save:
        model.save(save)
    emit(ClassForecast(model, None if points is None else model.predict(points)), as_json, plot, csv)
