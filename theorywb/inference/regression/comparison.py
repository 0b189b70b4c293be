"""The cross-validated error of a Gaussian process, beside those of the simpler smoothers in `baselines`.

The rows are dealt at random into folds. Each fold is held out in turn, and every method is tuned and fitted on the
other rows and then predicts it. All methods see the same folds, so their errors can be compared row by row.

A record that was entered twice would be predicted from its copy, so copies are dropped first. `duplicates` tells them
from replicates: repeated measurements at one input, whose responses may agree by chance, as counts often do.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError, NoAnswerError, Notice, notify, read_seed, whole_number
from theorywb.base.estimate import Estimate
from theorywb.base.isolation import isolated
from theorywb.data.arrays import unmasked
from theorywb.inference.core import observations
from theorywb.inference.core.input_kinds import check_given_locations
from theorywb.inference.core.observations import InputColumns, NoiseLike, NoiseVariance
from theorywb.inference.core.parametric_kernel import GivenValues, ParametricKernel
from theorywb.inference.core.scikit_models import kernel_and_noise
from theorywb.inference.regression import baselines
from theorywb.inference.regression.duplicates import rows_of_a_fold, rows_without_copies
from theorywb.inference.regression.fit import fit_rows
from theorywb.model.aliases import KernelLike
from theorywb.output.blocks import Block, Paragraph
from theorywb.output.numerals import SUMMARY_DIGITS
from theorywb.output.results import Progress, Result, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A method under test. It takes a mask of the rows that are held out, fits the others, and predicts the held rows.
FoldPredictor: TypeAlias = Callable[[np.ndarray], np.ndarray]

_FEWEST_ROWS = 6  # chosen so that even two folds leave three rows to fit
_LABELS = {
    "gp": "Gaussian process",
    "smoothing_spline": "smoothing spline",
    "local_linear": "local linear",
    "polynomial": "polynomial",
}


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """A Comparison holds the cross-validated errors of `gp`, `smoothing_spline`, `local_linear` and `polynomial`.

    Attributes
    ----------
    n : int
        The number of rows, without any copies.
    folds : int
        The number of folds.
    degree : int or "auto"
        The degree of the polynomial.
    rmse : mapping
        By method, the root mean squared error with its standard error. None for a method that could not be fitted.
    difference : mapping
        By method, its `rmse` minus the Gaussian process's. None for the Gaussian process, and where `rmse` is None.
    unavailable : mapping
        For each method that could not be fitted, the reason.
    """

    n: int
    folds: int
    degree: int | str
    rmse: Mapping[str, Estimate | None]
    difference: Mapping[str, Estimate | None]
    unavailable: Mapping[str, str]

    def to_json(self) -> JsonObject:
        """Return the attributes as a dictionary for JSON."""

        def as_json(estimates: Mapping[str, Estimate | None]) -> JsonObject:
            return {name: estimate.to_json() if estimate else None for name, estimate in estimates.items()}

        return {
            "n": self.n,
            "folds": self.folds,
            "degree": self.degree,
            "rmse": as_json(self.rmse),
            "difference": as_json(self.difference),
            "unavailable": dict(self.unavailable),
        }

    def plot(self, *, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Plot the errors and their paired differences, with bars of two standard errors.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Axes of your own for the first panel.
        label : str, optional
            A name for that panel's curves in a legend.

        Returns
        -------
        matplotlib Figure
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, self._draw)

    def _draw(self) -> Figure:
        """Return a figure with a row for each method, the errors on the left and the differences on the right."""
        from theorywb.output import plotting

        with plotting.panels(2, height=1.7) as (figure, axes):
            for panel, estimates in zip(axes, (self.rmse, self.difference), strict=True):
                for row, estimate in enumerate(estimates.values()):
                    if estimate:
                        colour = plotting.COLOURS[row]
                        panel.errorbar(estimate.value, row, xerr=2 * estimate.error, fmt="o", color=colour)
                panel.set(yticks=range(len(estimates)), ylim=(len(estimates) - 0.5, -0.5), yticklabels=[])
            axes[0].set(xlabel="Root mean squared error", yticklabels=map(self._label, self.rmse))
            axes[1].set(xlabel="Paired difference from the Gaussian process")
            axes[1].axvline(0, color="black", linewidth=0.7)
            plotting.tag_panels(axes)
            plotting.set_title(figure, self._title())
        return figure

    def _title(self) -> str:
        scheme = "Leave-one-out" if self.folds == self.n else f"{self.folds}-fold"
        return f"{scheme} cross-validation on {self.n} rows"

    def _label(self, name: str) -> str:
        return f"{_LABELS[name]}, degree {self.degree}" if name == "polynomial" else _LABELS[name]

    def _table(self) -> Table:
        """Return a row for each method, with notes on how to read the errors and on any method that failed."""
        rows = [[self._label(name), self.rmse[name], self.difference[name]] for name in self.rmse]
        notes = ["± is one standard error. A difference within two of them does not separate the methods."]
        notes += [f"No {_LABELS[name]}: {reason}" for name, reason in self.unavailable.items()]
        return Table(["method", "root mean squared error", "minus the Gaussian process's"], rows, self._title(), notes)

    def _conclusion(self) -> str:
        """Say which methods differ from the Gaussian process by more than two standard errors, and in which way."""
        differences = {name: difference for name, difference in self.difference.items() if difference}
        if not differences:
            return "No other method could be compared with the Gaussian process."
        clear = {name: gap.value for name, gap in differences.items() if abs(gap.value) > 2 * gap.error}
        if not clear:
            return "No method differs clearly from the Gaussian process."
        better = [_LABELS[name] for name, gap in clear.items() if gap < 0]
        worse = [_LABELS[name] for name, gap in clear.items() if gap > 0]
        sides = (("better", better), ("worse", worse))
        return " ".join(
            f"Clearly {side} than the Gaussian process: {', '.join(names)}." for side, names in sides if names
        )

    def _brief_table(self) -> Table:
        return replace(self._table(), digits=SUMMARY_DIGITS, is_brief=True)

    def _blocks(self, width: int) -> Sequence[Block]:
        return [Paragraph(self._title(), "bold"), Paragraph(self._conclusion()), replace(self._brief_table(), title="")]

    def _detail_blocks(self, width: int) -> Sequence[Block]:
        return [self._table(), Paragraph(self._conclusion())]

    def _latex(self) -> str:
        title = f"{self._title()}: the root mean squared error (RMSE), and its difference from the Gaussian process's."
        return replace(self._brief_table(), header=["Method", "RMSE", "Difference"], title=title).latex_for_a_paper()

    def _sheet(self) -> Table:
        """Return the table for a CSV file, which has the methods' own names and no notes."""
        rows = [[name, self.rmse[name], self.difference[name]] for name in self.rmse]
        return Table(["method", "rmse", "difference"], rows)


@isolated
def compare(
    X: ArrayLike,
    y: ArrayLike,
    kernel: KernelLike = "se",
    *,
    folds: int | str = 10,
    degree: int | str = 3,
    mean: str = "sample",
    noise_variance: NoiseLike | None = None,
    start: GivenValues | None = None,
    set: GivenValues | None = None,
    seed: int = 0,
    variables: str | Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Cross-validate a Gaussian process, a smoothing spline, local linear regression and a polynomial.

    Each is tuned afresh on the training rows of every fold. With eᵢ the error on row i when it is held out, the result
    is R = √(Σeᵢ²/n), and its standard error is that of the mean of eᵢ²/2R (the delta method, with the rows taken as
    independent). A difference is paired row by row. A record that was entered twice counts once; replicates that tie
    all count.

    Parameters
    ----------
    X : array_like or DataFrame
        The inputs, of shape (n,) or (n, d).
    y : array_like
        The n responses.
    kernel, mean, noise_variance, start, set, variables
        These describe the Gaussian process, as they do for `fit`.
    folds : int or "loo"
        The number of folds. "loo" leaves one row out at a time.
    degree : int or "auto"
        The degree of the polynomial. "auto" chooses it in each fold.
    seed : int
        The seed that deals the rows to the folds, and that of each fit.
    progress : callable, optional
        It is called before each fold, with a description, the number of folds done and their total.

    Returns
    -------
    Comparison
        The error of each method, and its difference from that of the Gaussian process.

    Examples
    --------
    >>> x = np.linspace(0, 10, 40)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 40)
    >>> worse = compare(x, y, folds=4).difference["polynomial"]
    >>> bool(worse.value > 2 * worse.error)
    True
    """
    kernel, noise_variance = kernel_and_noise(kernel, noise_variance)
    X, y, noise_variance = unmasked(X, y, noise_variance)
    points, columns = observations.training_inputs(X)
    targets = observations.responses(y, len(points))
    noise = observations.noise_variances(noise_variance, len(points))
    rows = rows_without_copies(points, targets, "A held-out row would otherwise be predicted from its copy.")
    points = points[rows]
    targets = targets[rows]
    if isinstance(noise, np.ndarray):
        noise = noise[rows]

    n = len(rows)
    fold_count = _read_fold_count(folds, n)
    if degree != "auto":
        degree = whole_number(degree, 'degree, unless it is "auto",', 0, baselines.MOST_DEGREE)
    seed = read_seed(seed)
    parametric = ParametricKernel.read(kernel, points.shape[1], set, variables)
    check_given_locations(parametric, start, set, columns.kinds, points)

    gp = _GaussianProcessOnFolds(parametric, points, columns, targets, noise, mean, start, seed)
    methods: dict[str, FoldPredictor] = {"gp": gp, **_baselines_on_folds(points, targets, degree)}
    fold_of_row = np.random.default_rng(seed).permutation(n) % fold_count
    errors, unavailable = _held_out_errors(methods, targets, fold_of_row, fold_count, progress)
    if gp.notices:
        notify(
            f"The Gaussian process gave a notice in {len(gp.notices)} of the {fold_count} folds. "
            f"The first: {gp.notices[0]}"
        )

    rmse: dict[str, Estimate | None] = dict.fromkeys(methods)
    difference: dict[str, Estimate | None] = dict.fromkeys(methods)
    for name in errors:
        rmse[name] = _rmse(errors[name])
        if name != "gp":
            difference[name] = _rmse(errors[name], minus=errors["gp"])
    return Comparison(n, fold_count, degree, rmse, difference, unavailable)


def _read_fold_count(folds: int | str, rows: int) -> int:
    """Return the number of folds, which is at most the number of rows. Too few rows are refused."""
    if rows < _FEWEST_ROWS:
        raise InputError(f"Cross-validation needs at least {_FEWEST_ROWS} rows, not {rows}.")
    if folds == "loo":
        return rows
    return min(rows, whole_number(folds, 'folds, unless it is "loo",', 2, 10**9))


@dataclass
class _GaussianProcessOnFolds:
    """A _GaussianProcessOnFolds is a FoldPredictor that calls `fit_rows`. Its fields are those of the whole data.

    The fits would repeat their notices in every fold, so only the first of each fold is kept, in `notices`.
    """

    kernel: ParametricKernel
    points: np.ndarray
    columns: InputColumns
    targets: np.ndarray
    noise: NoiseVariance | None
    mean: str
    start: GivenValues | None
    seed: int
    notices: list[str] = field(default_factory=list)

    def __call__(self, is_held_out: np.ndarray) -> np.ndarray:
        points = self.points[~is_held_out]
        targets = self.targets[~is_held_out]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", Notice)
            noise = self.noise
            if isinstance(noise, np.ndarray):  # it becomes one number if the remaining rows all have the same
                noise = observations.noise_variances(noise[~is_held_out], len(targets))
            if noise is None or not np.any(noise):
                # If only replicates that agree remain, they suggest that there is no noise, so they count once.
                rows = rows_of_a_fold(points, targets)
                points = points[rows]
                targets = targets[rows]
            model = fit_rows(
                self.kernel, points, self.columns, targets, noise, mean=self.mean, start=self.start, seed=self.seed
            )
            predicted = model._predict(self.points[is_held_out]).mean
        if caught:
            self.notices.append(str(caught[0].message))
        return predicted


def _baselines_on_folds(points: np.ndarray, targets: np.ndarray, degree: int | str) -> dict[str, FoldPredictor]:
    """Return the three simpler methods by name, each as a FoldPredictor on these data."""

    def on_folds(smoother: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> FoldPredictor:
        return lambda is_held_out: smoother(points[~is_held_out], targets[~is_held_out], points[is_held_out])

    fixed_degree = degree if isinstance(degree, int) else None
    return {
        "smoothing_spline": on_folds(baselines.smoothing_spline),
        "local_linear": on_folds(baselines.local_linear),
        "polynomial": on_folds(partial(baselines.polynomial, degree=fixed_degree)),
    }


def _held_out_errors(
    methods: Mapping[str, FoldPredictor],
    targets: np.ndarray,
    fold_of_row: np.ndarray,
    fold_count: int,
    progress: Progress | None,
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return each method's error on every row when that is held out, and the reason of each method that failed.

    A simpler method that fails in any fold is dropped. If the Gaussian process fails, there is nothing to compare.
    """
    errors = {name: np.empty(len(targets)) for name in methods}
    unavailable = {}
    for fold in range(fold_count):
        if progress:
            progress("Cross-validating", fold, fold_count)
        is_held_out = fold_of_row == fold
        for name in list(errors):
            try:
                errors[name][is_held_out] = targets[is_held_out] - methods[name](is_held_out)
            except NoAnswerError as reason:
                if name == "gp":
                    raise NoAnswerError(f"In fold {fold + 1} of {fold_count}: {reason}") from reason
                unavailable[name] = str(reason)
                del errors[name]
    return errors, unavailable


def _rmse(errors: np.ndarray, minus: np.ndarray | None = None) -> Estimate:
    """Return the root mean square R of the errors, less that of the errors `minus` on the same rows if they are given.

    R is the mean of the rows' contributions eᵢ²/R. By the delta method, half of a row's contribution is its influence
    on R, so the standard error of R is half of that of this mean.
    """

    def contributions_of(e: np.ndarray) -> np.ndarray:
        return e**2 / (np.sqrt(np.mean(e**2)) or 1)  # the 1 avoids 0/0 if every prediction is exact

    contributions = contributions_of(errors)
    if minus is not None:
        contributions = contributions - contributions_of(minus)
    standard_error = contributions.std(ddof=1) / 2 / np.sqrt(len(contributions))
    return Estimate(contributions.mean(), standard_error, "standard_error")
