"""From the arguments that state a problem to the problem, checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from theorywb.base.errors import InputError, notify, suggestion
from theorywb.data.layout import LAYOUT_KEYWORDS
from theorywb.formulas.space import Space
from theorywb.model.inputs import Sample, Sphere, WeightedPoints
from theorywb.model.problem import Problem

MAX_ROWS = 100_000
KEYWORDS = ("domain", "normalize", "dim", "data", "inputs", "weights", "variables", "truth_column", *LAYOUT_KEYWORDS)


class Posed:
    """Holds a problem that has been read, and so stands for both the kernel and its inputs."""

    _problem: Problem | None

    def _stand_alone(self, *beside: Any) -> None:
        if any(part is not None for part in beside):
            raise InputError("A Spectrum already has its inputs and its parameters; give those to `spectrum`.")


def read_problem(
    kernel: Any,
    density: Any,
    values: Mapping[str, Any] | None = None,
    /,
    symbolic: bool = False,
    *,
    domain: Any = None,
    normalize: bool = True,
    dim: int | None = None,
    data: Any = None,
    inputs: Any = None,
    weights: Any = None,
    variables: Any = None,
    truth_column: str | None = None,
    **file_format: Any,
) -> Problem:
    """The keywords are those of `spectrum`. Unless `symbolic`, a parameter that is not in `values` is an error."""
    check_keywords(file_format)
    if isinstance(kernel, Posed):
        kernel._stand_alone(
            density, values or None, domain, dim, data, inputs, weights, variables, truth_column, *file_format.values()
        )
        if kernel._problem is None:
            raise InputError("This needs a kernel and its inputs, and the Spectrum has only eigenvalues.")
        return kernel._problem
    if not isinstance(data, str | Path) and (inputs is not None or any(v is not None for v in file_format.values())):
        raise InputError("--inputs and the options that describe a file go with a file given by --data.")
    dim = None if dim is None else Space(dim).dim
    if data is not None:
        if density is not None or domain is not None or not (normalize or weights is not None):
            raise InputError("Give either a density or the data, and not both.")
        density = _sample(data, inputs, weights, normalize, dim, file_format, truth_column)
    elif weights is not None or truth_column is not None:
        raise InputError(f"{'--truth-column' if weights is None else '--weights'} goes with --data.")
    elif isinstance(density, str) and density.strip().lower() == "sphere":
        density = _sphere(dim, domain)
    return Problem.read(kernel, density, domain, normalize, values, symbolic, dim, variables)


def check_keywords(options: Mapping[str, Any]) -> None:
    for name in sorted(options.keys() - KEYWORDS):
        raise TypeError(f"unexpected keyword argument {name!r}. {suggestion(name, KEYWORDS)}")


def require_probability(problem: Problem | None, command: str, normalize: bool = True) -> None:
    if not normalize or (problem and not problem.inputs.is_probability):
        raise InputError(f"{command} needs a probability density, so it does not take --no-normalize.")
    if problem:
        problem.trace  # noqa: B018  (raises if it is infinite)


def _sphere(dim: int | None, domain: Any) -> Sphere:
    if dim is None or dim < 2 or domain is not None:
        raise InputError("The sphere needs --dim, the dimension of the space around it, from 2 up, and no --domain.")
    return Sphere(dim)


def _sample(
    data: Any, inputs: Any, weights: Any, normalize: bool, dim: int | None, layout: dict[str, Any], labelled: str | None
) -> Sample:
    from theorywb.data import arrays, columns, source

    if labelled is not None and weights is not None:
        raise InputError("--truth-column takes the rows as a sample, so it does not go with --weights.")
    weights = weights if labelled is None else str(labelled)  # either is one further column
    name, column = "", weights if isinstance(weights, str) else None
    if isinstance(data, str | Path):
        name, found = (
            f" of {source.name_of(data)}",
            columns.read_data(data, None, inputs, most_rows=MAX_ROWS, beside=column, **layout),
        )
        data, weights = found.X, found.beside if column else weights
    elif column:
        if column not in getattr(data, "columns", ()):
            raise InputError(
                f"The data have no column {column}. Give its values as {'truth' if labelled else 'weights'}=."
            )
        data, weights = data.drop(columns=column), data[column]
    data, weights = arrays.unmasked(data, weights)
    points = arrays.doubles(data, "The data")
    if points.ndim not in (1, 2) or not points.size or not np.isfinite(points).all():
        raise InputError("The data must be finite numbers, with a row for each case and a column for each input.")
    if not 2 <= len(points) <= MAX_ROWS:
        raise InputError(f"The data must have from 2 to {MAX_ROWS} rows, and have {len(points)}.")
    sample = Sample(points.ravel() if points.size == len(points) else points, f"the {len(points)} rows{name}")
    if dim not in (None, sample.dim):
        raise InputError(f"The data have {sample.dim} inputs, not {dim}.")
    if labelled is not None:
        return replace(sample, labels=arrays.doubles(weights, "The labels"))
    return sample if weights is None else _weighted(sample, arrays.doubles(weights, "The weights"), normalize)


def _weighted(sample: Sample, weights: np.ndarray, normalize: bool) -> WeightedPoints:
    if weights.shape != (len(sample.points),) or not ((weights >= 0) & (weights < np.inf)).all() or not weights.any():
        raise InputError("The weights must be one finite number for each row, none negative and not all 0.")
    if normalize and abs(weights.sum() - 1) > 1e-9:
        notify(f"The weights add up to {weights.sum():.10g} and were normalised; --no-normalize keeps their mass.")
    kept, total = weights > 0, weights.sum() if normalize else 1
    return WeightedPoints(sample.points[kept], f"{sample.text}, with their weights", weights[kept] / total)
