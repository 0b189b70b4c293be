"""The cross-validated error of a Gaussian process beside those of simpler smoothers."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.base.errors import InputError, NoAnswerError, Notice, notify, read_seed, whole_number
from theorywb.base.estimate import Estimate
from theorywb.base.isolation import isolated
from theorywb.data.arrays import unmasked
from theorywb.inference.core import observations
from theorywb.inference.core.input_kinds import check_given_locations
from theorywb.inference.core.parametric_kernel import Family
from theorywb.inference.core.scikit_models import kernel_and_noise
from theorywb.inference.regression import baselines
from theorywb.inference.regression.duplicates import rows_of_a_fold, without_copies
from theorywb.inference.regression.fit import fit_rows
from theorywb.output.results import Progress, Result, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_ROWS = 6
_LABELS = {
    "gp": "Gaussian process",
    "smoothing_spline": "smoothing spline",
    "local_linear": "local linear",
    "polynomial": "polynomial",
}


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """By method: the root mean squared error `rmse`, and its `difference` from the Gaussian process's.

    The methods are `gp`, `smoothing_spline`, `local_linear` and `polynomial`. One that could not be fitted has None,
    and its reason in `unavailable`. The Gaussian process has None as its difference.
    """

    n: int
    folds: int
    degree: int | str
    rmse: Mapping[str, Estimate | None]
    difference: Mapping[str, Estimate | None]
    unavailable: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        def plain(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
            return {name: found and found.to_json() for name, found in estimates.items()}

        errors = {"rmse": plain(self.rmse), "difference": plain(self.difference), "unavailable": dict(self.unavailable)}
        return {"n": self.n, "folds": self.folds, "degree": self.degree} | errors

    def plot(self, *, ax: Any = None, label: str | None = None) -> Figure:
        """The errors and their paired differences, with bars of two standard errors.

        `ax` is an axes of your own for the first panel, and `label` names its curves.
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, self._drawn)

    def _drawn(self) -> Figure:
        from theorywb.output import plotting

        with plotting.panels(2, height=2.6) as (figure, axes):
            for panel, estimates in zip(axes, (self.rmse, self.difference), strict=True):
                for row, found in enumerate(estimates.values()):
                    if found:
                        panel.errorbar(found.value, row, xerr=2 * found.error, fmt="o", color=plotting.COLOURS[row])
                panel.set(yticks=range(len(estimates)), ylim=(len(estimates) - 0.5, -0.5), yticklabels=[])
            axes[0].set(title=self._title(), xlabel="root mean squared error", yticklabels=map(self._label, self.rmse))
            axes[1].set(title="Paired difference", xlabel="error minus the Gaussian process's")
            axes[1].axvline(0, color="black", linewidth=0.7)
        return figure

    def _title(self) -> str:
        return f"{'Leave-one-out' if self.folds == self.n else f'{self.folds}-fold'} cross-validation on {self.n} rows"

    def _label(self, name: str) -> str:
        return _LABELS[name] + (f", degree {self.degree}" if name == "polynomial" else "")

    def _table(self) -> Table:
        rows = [[self._label(name), self.rmse[name], self.difference[name]] for name in self.rmse]
        notes = ["± is one standard error. A difference within two of them does not separate the methods."]
        notes += [f"No {_LABELS[name]}: {reason}" for name, reason in self.unavailable.items()]
        return Table(["method", "root mean squared error", "minus the Gaussian process's"], rows, self._title(), notes)

    def _sheet(self) -> Table:
        return Table(["method", "rmse", "difference"], [[m, self.rmse[m], self.difference[m]] for m in self.rmse])


@isolated
def compare(
    X: Any,
    y: Any,
    kernel: Any = "se",
    *,
    folds: int | str = 10,
    degree: int | str = 3,
    mean: str = "sample",
    noise_variance: Any = None,
    start: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    variables: Any = None,
    progress: Progress | None = None,
) -> Comparison:
    """Cross-validate a Gaussian process, a smoothing spline, local linear regression and a polynomial.

    Each is tuned afresh on the training rows of every fold. With eᵢ the error on row i when it is held out, the result
    is R = √(Σeᵢ²/n), and its standard error is that of the mean of eᵢ²/2R (the delta method, with the rows taken as
    independent). A difference is paired row by row. `folds` is a number, or "loo" to leave one row out at a time;
    `seed` deals the rows to the folds. `degree` is the polynomial's, or "auto" to choose it in each fold. The kernel
    and the other arguments go to `fit`. A record that was entered twice counts once; replicates that tie all count.

    >>> x = np.linspace(0, 10, 40)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 40)
    >>> worse = compare(x, y, folds=4).difference["polynomial"]
    >>> bool(worse.value > 2 * worse.error)
    True
    """
    kernel, noise_variance = kernel_and_noise(kernel, noise_variance)
    X, y, noise_variance = unmasked(X, y, noise_variance)
    X, columns = observations.training_inputs(X)
    y, noise = observations.responses(y, len(X)), observations.noise_variances(noise_variance, len(X))
    rows = without_copies(X, y, "A held-out row would otherwise be predicted from its copy.")
    X, y, noise = X[rows], y[rows], noise[rows] if np.ndim(noise) else noise
    if (n := len(rows)) < _FEWEST_ROWS:
        raise InputError(f"Cross-validation needs at least {_FEWEST_ROWS} rows, not {n}.")
    count = n if folds == "loo" else min(n, whole_number(folds, 'folds, unless it is "loo",', 2, 10**9))
    if degree != "auto":
        degree = whole_number(degree, 'degree, unless it is "auto",', 0, baselines.MOST_DEGREE)
    seed = read_seed(seed)
    family = Family.read(kernel, X.shape[1], set, variables)
    check_given_locations(family, start, set, columns.kinds, X)
    remarks: list[str] = []

    def gp(X: np.ndarray, y: np.ndarray, X_new: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", Notice)
            known = observations.noise_variances(noise[~held], len(y)) if np.ndim(noise) else noise
            kept = np.arange(len(y)) if np.any(known) else rows_of_a_fold(X, y)
            fitted = fit_rows(family, X[kept], columns, y[kept], known, mean=mean, start=start, seed=seed)
            predicted = fitted._predict(X_new).mean
        remarks.extend(str(remark.message) for remark in caught[:1])
        return predicted

    polynomial = partial(baselines.polynomial, degree=degree if isinstance(degree, int) else None)
    smoothers = (gp, baselines.smoothing_spline, baselines.local_linear, polynomial)
    methods: dict[str, Any] = dict(zip(_LABELS, smoothers, strict=True))
    errors, unavailable = {name: np.empty(n) for name in methods}, {}
    fold_of = np.random.default_rng(seed).permutation(n) % count
    for fold in range(count):
        if progress:
            progress("Cross-validating", fold, count)
        held = fold_of == fold
        for name in list(errors):
            try:
                errors[name][held] = y[held] - methods[name](X[~held], y[~held], X[held])
            except NoAnswerError as reason:
                if name == "gp":
                    raise NoAnswerError(f"In fold {fold + 1} of {count}: {reason}") from reason
                unavailable[name] = str(reason)
                del errors[name]
    if remarks:
        notify(f"The Gaussian process gave a notice in {len(remarks)} of the {count} folds. The first: {remarks[0]}")
    rmse = {name: _rmse(errors[name]) if name in errors else None for name in methods}
    paired = {name: _rmse(found, errors["gp"]) for name, found in errors.items() if name != "gp"}
    return Comparison(n, count, degree, rmse, {name: paired.get(name) for name in methods}, unavailable)


def _rmse(errors: np.ndarray, minus: np.ndarray | None = None) -> Estimate:
    """The root mean square of the errors, less that of other errors on the same rows."""

    def shares(e: np.ndarray) -> np.ndarray:
        """Their mean is the root mean square, and half of each is that row's influence on it."""
        return e**2 / (np.sqrt(np.mean(e**2)) or 1)

    each = shares(errors) - (0 if minus is None else shares(minus))
    return Estimate(each.mean(), each.std(ddof=1) / 2 / np.sqrt(len(each)), "standard_error")
