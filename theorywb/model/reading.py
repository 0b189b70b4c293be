"""From the arguments of a public function to a Problem that has been checked.

`read_problem` decides which kind of inputs the arguments describe. It makes rows of data and the sphere here, since
they are given by keywords. Densities may share parameters with the kernel, so `Problem.read` reads those with it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from theorywb.base.errors import InputError, notify
from theorywb.base.files import names_a_file
from theorywb.data.layout import FileKeywords
from theorywb.formulas.space import Space
from theorywb.model.aliases import AssignmentsLike, DataLike, DomainLike, KernelLike
from theorywb.model.assumptions import NO_ASSUMPTIONS, Assumptions
from theorywb.model.inputs import Sample, Sphere, WeightedPoints
from theorywb.model.keywords import DensityLike, Keywords, ProblemKeywords, keyword_names, selected
from theorywb.model.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 100_000  # the documented limit on the rows of `data`, which keeps the time and the memory in bounds

# Weights whose sum is this close to 1 were meant as probabilities, so they are normalised without a notice.
_ROUNDING_OF_WEIGHTS = 1e-9


class Posed:
    """A Posed holds a problem that has been read, and so stands for both the kernel and its inputs.

    It is the base of `Spectrum`, which this package may not import. `_problem` is None for eigenvalues alone.
    """

    _problem: Problem | None

    def _stand_alone(self, *beside: object) -> None:
        """Refuse any of these arguments that was given, since it would describe the problem a second time."""
        if any(part is not None for part in beside):
            raise InputError(
                "A Spectrum already has its inputs and its parameters, so they cannot be given again. To change them, "
                "call `spectrum` with the new ones."
            )


def read_problem(
    kernel: KernelLike | Posed | None,
    density: DensityLike | None,
    values: AssignmentsLike | None = None,
    /,
    symbolic: bool = False,
    assumptions: Assumptions = NO_ASSUMPTIONS,
    **options: Unpack[ProblemKeywords],
) -> Problem:
    """Return the problem that the arguments state. Unless `symbolic`, each parameter needs one of the `values`."""
    if isinstance(kernel, Posed):
        beside = [value for name, value in options.items() if name != "normalize"]
        kernel._stand_alone(density, values or None, *beside)
        if kernel._problem is None:
            raise InputError("This computation needs a kernel and its inputs, but the Spectrum has only eigenvalues.")
        return kernel._problem

    _refuse_file_options_without_a_file(options)
    stated_dim = options.get("dim")
    dim = None if stated_dim is None else Space(stated_dim).dim  # type: ignore[arg-type]  # Space checks it
    inputs = _inputs_or_density(density, dim, options)
    normalize = options.get("normalize", True)
    return Problem.read(
        kernel, inputs, options.get("domain"), normalize, values, symbolic, dim, options.get("variables"), assumptions
    )


def require_probability(problem: Problem | None, command: str, normalize: bool = True) -> None:
    """Refuse a problem that a `command` cannot draw samples from: one whose mass is not 1, or whose trace is infinite.

    Without a problem only `normalize` is checked, which can be done before the work of reading one.
    """
    if not normalize or (problem and not problem.inputs.is_probability):
        raise InputError(f"{command} needs a probability density, so it does not take --no-normalize.")
    if problem:
        problem.trace  # noqa: B018  (raises if it is infinite)


def _refuse_file_options_without_a_file(options: ProblemKeywords) -> None:
    """Raise InputError if an option describes a file, and `data` is none."""
    if isinstance(options.get("data"), str | Path):
        return
    about_a_file = [options.get("inputs"), *selected(FileKeywords, options).values()]
    if any(value is not None for value in about_a_file):
        raise InputError(
            "--inputs and the options for the format of a file can be used only with a file that is given by --data."
        )


def options_of_training_inputs(options: Keywords, further_files: Iterable[object]) -> Keywords:
    """Return the options without those about a file's format, if they can only be meant for one of the further files.

    Those are the test data and the design. An entry that is no file is ignored.
    """
    has_own_file = isinstance(options.get("data"), str | Path) or names_a_file(options.get("eigenvalues"))
    if has_own_file or not any(map(names_a_file, further_files)):
        return options
    about_a_file = ("inputs", *keyword_names(FileKeywords))
    return cast(Keywords, {name: value for name, value in options.items() if name not in about_a_file})


def _inputs_or_density(density: DensityLike | None, dim: int | None, options: ProblemKeywords) -> DensityLike | None:
    """Return the rows of data or the sphere, if the arguments ask for those, and otherwise the density as it is."""
    data = options.get("data")
    has_weights = options.get("weights") is not None
    if data is not None:
        describes_a_density = density is not None or options.get("domain") is not None
        # Rows without weights have no mass to keep, so normalize=False can only have been meant for a density.
        keeps_mass_of_a_density = not has_weights and not options.get("normalize", True)
        if describes_a_density or keeps_mass_of_a_density:
            raise InputError("Give either a density or the data, and not both.")
        return _read_rows(data, dim, options)

    if has_weights:
        raise InputError("--weights can be used only together with --data.")
    if options.get("truth_column") is not None:
        raise InputError("--truth-column can be used only together with --data.")
    if isinstance(density, str) and density.strip().lower() == "sphere":
        return read_sphere(dim, options.get("domain"))
    return density


def read_sphere(dim: int | None, domain: DomainLike | None) -> Sphere:
    """Return the unit sphere in `dim` dimensions, which cannot be restricted."""
    if dim is None or dim < 2 or domain is not None:
        raise InputError(
            "The sphere needs --dim, the dimension of the space that contains it, which must be at least 2. The "
            "sphere cannot be restricted with --domain."
        )
    return Sphere(dim)


def _read_rows(data: DataLike, dim: int | None, options: ProblemKeywords) -> Sample:
    """Return the rows of `data` as a sample, with their labels if they have any, or else as weighted points."""
    from theorywb.data import arrays, source

    truth_column = options.get("truth_column")
    weights = options.get("weights")
    if truth_column is not None and weights is not None:
        raise InputError("--truth-column treats the rows as a random sample, so it cannot be combined with --weights.")

    # The labels and the weights are each one further column beside the inputs, so they are read in the same way.
    origin = f" of {source.name_of(data)}" if isinstance(data, str | Path) else ""
    rows, names, further = _rows_and_column(data, weights if truth_column is None else str(truth_column), options)
    rows, further = arrays.unmasked(rows, further)
    sample = replace(_checked_sample(arrays.doubles(rows, "The data"), origin, dim), column_names=names)

    if truth_column is not None:
        return replace(sample, labels=arrays.doubles(further, "The labels"))
    if further is None:
        return sample
    return _with_weights(sample, arrays.doubles(further, "The weights"), options.get("normalize", True))


def _rows_and_column(
    data: DataLike, further: ArrayLike | str | None, options: ProblemKeywords
) -> tuple[ArrayLike, tuple[str, ...], ArrayLike | None]:
    """Return the inputs, their names, and the values of one `further` column, which is given by name or by value."""
    from theorywb.data import columns

    column = further if isinstance(further, str) else None
    if isinstance(data, str | Path):
        layout = selected(FileKeywords, options)
        table = columns.read_data(data, None, options.get("inputs"), most_rows=MAX_ROWS, beside=column, **layout)
        return table.X, table.inputs if table.has_header else (), table.beside if column else further
    if not column:
        return data, column_names(data), further

    if column not in getattr(data, "columns", ()):
        keyword = "truth" if options.get("truth_column") else "weights"
        raise InputError(f"The data have no column {column}. Give its values as {keyword}=.")
    frame: pd.DataFrame = data
    rows = frame.drop(columns=column)
    return rows, column_names(rows), frame[column]


def column_names(table: object) -> tuple[str, ...]:
    """Return the names of the columns of a data frame. An array has none, and nor has a frame that numbers them."""
    names = tuple(getattr(table, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def _checked_sample(points: np.ndarray, origin: str, dim: int | None) -> Sample:
    """Return the points as a Sample, or say what is wrong with them. `origin` names their file in its description."""
    if points.ndim not in (1, 2) or not points.size or not np.isfinite(points).all():
        raise InputError(
            "The data must be finite numbers, with a row for each observation and a column for each input variable."
        )
    if not 2 <= len(points) <= MAX_ROWS:
        raise InputError(f"The data must have from 2 to {MAX_ROWS} rows, and have {len(points)}.")

    has_one_input = points.size == len(points)
    sample = Sample(points.ravel() if has_one_input else points, f"the {len(points)} rows{origin}")
    if dim not in (None, sample.dim):
        raise InputError(f"The data have {sample.dim} input columns, but --dim is {dim}.")
    return sample


def _with_weights(sample: Sample, weights: np.ndarray, normalize: bool) -> WeightedPoints:
    """Return the rows of a sample as weighted points, without those whose weight is 0."""
    has_one_for_each_row = weights.shape == (len(sample.points),)
    if not has_one_for_each_row or not ((weights >= 0) & (weights < np.inf)).all() or not weights.any():
        raise InputError("The weights must be one finite number for each row, none negative and not all 0.")
    if normalize and abs(weights.sum() - 1) > _ROUNDING_OF_WEIGHTS:
        notify(
            f"The weights add up to {weights.sum():.10g} and were normalised. To use them as they are, give "
            "--no-normalize."
        )

    kept = weights > 0
    total = weights.sum() if normalize else 1
    text = f"{sample.text}, with their weights"
    return WeightedPoints(sample.points[kept], text, weights[kept] / total, column_names=sample.column_names)
