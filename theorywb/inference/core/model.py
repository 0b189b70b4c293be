"""What a fitted regression and a fitted classifier share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.base.errors import InputError, read_seed, whole_number
from theorywb.data.dates import Kind, iso_date
from theorywb.inference.core import file_format as document
from theorywb.inference.core import observations
from theorywb.inference.core.input_kinds import notes_on_units
from theorywb.inference.core.parametric_kernel import Family, grouped
from theorywb.output.results import Result, Table

if TYPE_CHECKING:
    from rich.console import Console

    from theorywb.output.curves import Curves
    from theorywb.output.plotting import Picture

_MINUTES_IN_A_DAY = 1440


@dataclass(frozen=True, repr=False, eq=False)
class Model(Result):
    """The parameters, the kernel and the likelihood are those at the likelihood's maximum, also after MCMC."""

    _columns: observations.Columns
    response: str
    log_likelihood: float
    priors: Mapping[str, str] | None
    diagnostics: Mapping[str, Any] | None
    _evidence: Any
    _values: np.ndarray

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._columns.names

    @property
    def input_kinds(self) -> tuple[Kind | None, ...]:
        """For each input `"number"`, `"date"` or `"duration"`; None in a model saved before kinds were kept.

        Dates and durations are measured in days, and so are the kernel's lengths along them.
        """
        return self._columns.kinds

    @property
    def n(self) -> int:
        return len(self._evidence.gram.points)

    @property
    def parameters(self) -> dict[str, Any]:
        """The kernel's fitted parameters; a length for each input is a list."""
        return grouped(self._family.names, self._values[: len(self._family.names)])

    @property
    def kernel(self) -> str:
        """The fitted kernel, as text that the other commands accept."""
        return self._family.text(self._values[: len(self._family.names)])

    @property
    @abstractmethod
    def likelihood(self) -> str:
        """The name of the model of an observation."""

    @abstractmethod
    def predict(self, X_new: Any) -> Any:
        """A Result with the `points`."""

    @abstractmethod
    def _predict(self, points: np.ndarray) -> Any:
        """The same, at points that have been checked already and hold dates as days."""

    @abstractmethod
    def _normals(self, points: np.ndarray, draw: int) -> tuple[np.ndarray, np.ndarray]:
        """The latent posterior at one draw of the parameters, as equally likely means and a covariance that they share.

        The means lie along the first axis, and the covariance is between their flattened entries.
        """

    @abstractmethod
    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields of a saved model that belong to its kind, and those of its posterior."""

    @abstractmethod
    def _picture(self, marked: np.ndarray) -> Picture:
        """On axes that reach the marked points as well as the data."""

    @abstractmethod
    def _summary(self) -> Table:
        """The parameters, with a title and notes."""

    @property
    @abstractmethod
    def _sampled(self) -> np.ndarray | None:
        """After MCMC, a row of values for each draw."""

    @property
    def _family(self) -> Family:
        return self._evidence.gram.family

    @property
    def _names(self) -> tuple[str, ...]:
        """Of the `_values`."""
        return self._family.names

    def covariance(self, X_new: Any) -> np.ndarray:
        """The posterior covariance of the latent function between the new points, without the noise.

        Its shape is (m, m) for m points, or (m, C, m, C) for the latent functions of C > 2 classes.

        >>> from theorywb import fit
        >>> fit([1], [0], "min(x, y)", noise_variance=0).covariance([2, 3]).tolist()
        [[1.0, 1.0], [1.0, 2.0]]
        """
        points, count = self._joint_points(X_new), self._draw_count
        within, means = 0.0, []
        for draw in range(count):
            mean, covariance = self._normals(points, draw)
            within += covariance / count
            means.append(mean)
        gaps = np.concatenate(means).reshape(-1, len(covariance))
        gaps = gaps - gaps.mean(axis=0)
        return (within + gaps.T @ gaps / len(gaps)).reshape(mean.shape[1:] * 2)

    def sample(self, X_new: Any, count: int = 1, seed: int = 0) -> np.ndarray:
        """Joint draws of the latent function at the new points from its posterior, a row for each draw.

        The shape is (count, m), or (count, m, C) for C > 2 classes. A regression's draws have its mean, and no noise.
        """
        points, rng = self._joint_points(X_new), np.random.default_rng(read_seed(seed))
        draws = rng.integers(self._draw_count, size=whole_number(count, "The number of draws", 1, 10**8 // len(points)))
        parts = []
        for draw, times in zip(*np.unique(draws, return_counts=True), strict=True):
            means, covariance = self._normals(points, draw)
            variances, axes = np.linalg.eigh(covariance)
            offsets = rng.standard_normal((times, len(axes))) * np.sqrt(np.maximum(variances, 0)) @ axes.T
            parts.append(rng.choice(means, times) + offsets.reshape(times, *means.shape[1:]))
        return rng.permutation(np.concatenate(parts))

    @property
    def _draw_count(self) -> int:
        return 1 if self._sampled is None else len(self._sampled)

    def _new_points(self, X_new: Any) -> np.ndarray:
        return observations.new_inputs(X_new, self._columns, self._evidence.gram.points)

    def _joint_points(self, X_new: Any) -> np.ndarray:
        points = self._new_points(X_new)
        most = observations.MAX_ROWS // len(getattr(self, "classes", [None]))
        if not 0 < len(points) <= most:
            raise InputError(f"A joint posterior takes from 1 to {most:,} points, not {len(points):,}.")
        return points

    def save(self, path: str | Path) -> None:
        """Write the model, with its data, as JSON that `load` and the `predict` command read."""
        family, (own, posterior) = self._family, self._stored()
        if family.tree is None:
            raise InputError("A model whose kernel is a Python function cannot be saved. Write it as a formula.")
        fields = {
            "likelihood": self.likelihood,
            "formula": family.source,
            "set": family.fixed,
            "declared": family.declared,
            "fitted": dict(zip(self._names, self._values.tolist(), strict=True)),
            "log_likelihood": self.log_likelihood,
            "inputs": self.inputs,
            "named_inputs": self._columns.are_given,
            "input_kinds": self.input_kinds,
            "response": self.response,
            **own,
            "X": self._evidence.gram.points.tolist(),
        }
        if self._sampled is not None:
            draws = dict(zip(self._names, self._sampled.T.tolist(), strict=True))
            fields["posterior"] = {"priors": self.priors, "diagnostics": self.diagnostics, "draws": draws, **posterior}
        document.write(fields, path)

    def plot(self, *, ax: Any = None, label: str | None = None) -> Picture:
        """The data and the predictions. Inputs that are not on an axis are held at their medians.

        `ax` is an axes of your own for the first panel, and `label` names its curves.
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, lambda: self._picture(self._evidence.gram.points[:0]))

    def to_json(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "inputs": list(self.inputs),
            "input_kinds": list(self.input_kinds),
            "input_units": ["days" if kind in ("date", "duration") else None for kind in self.input_kinds],
            "response": self.response,
            "likelihood": self.likelihood,
            "kernel": self.kernel,
            "parameters": self.parameters,
            "log_likelihood": self.log_likelihood,
            **({} if self._sampled is None else {"priors": self.priors, "diagnostics": self.diagnostics}),
        }

    def _sheet(self) -> Table:
        rows = [[name, value] for name, value in zip(self._names, self._values.tolist(), strict=True)]
        if self._sampled is None or not self.priors:
            return Table(["parameter", "value"], rows)
        quantiles = np.quantile(self._sampled, [0.05, 0.5, 0.95], axis=0).T.tolist()
        rows = [[*row, *q, self.priors.get(row[0])] for row, q in zip(rows, quantiles, strict=True)]
        return Table(["parameter", "maximum likelihood", "posterior 5%", "median", "95%", "prior"], rows)

    def _notes_on_dates(self) -> list[str]:
        """Which inputs are measured in days, and the date of each location along one of them."""
        notes = notes_on_units(self.inputs, self.input_kinds)
        pairs = zip(self._family.kernel.space.pairs, self.input_kinds, strict=True)
        dates = {coordinate for pair, kind in pairs if kind == "date" for coordinate in pair}
        for location in self._family.locations:
            if location.is_a_value_of(dates):
                name = location.symbol.name
                to_the_minute = round(self.parameters[name] * _MINUTES_IN_A_DAY) / _MINUTES_IN_A_DAY
                notes.append(f"{name} is in days since 1970-01-01: it is {iso_date(to_the_minute)}.")
        return notes

    def _table(self) -> Table:
        table = self._summary()
        return replace(table, notes=[*table.notes, f"Kernel: {self.kernel}"])

    def _show(self, console: Console) -> None:
        self._summary().show(console)
        console.out(f"Kernel: {self.kernel}", highlight=False)  # on one line, to be copied


@dataclass(frozen=True, repr=False, eq=False)
class Forecast(Result):
    """What `fit`, `classify` and `predict` print: a model, with its predictions and learning curve if asked for."""

    model: Model
    prediction: Any
    learning_curve: Curves | None = None

    def to_json(self) -> dict[str, Any]:
        curve = {"learning_curve": self.learning_curve.to_json()} if self.learning_curve else {}
        return self.model.to_json() | (self.prediction.to_json() if self.prediction else {"predictions": []}) | curve

    def plot(self) -> Picture:
        return self.model._picture(self.prediction.points) if self.prediction else self.model.plot()

    def _table(self) -> Table:
        return (self.prediction or self.learning_curve or self.model)._sheet()

    def _show(self, console: Console) -> None:
        self.model._show(console)
        for part in filter(None, (self.prediction, self.learning_curve)):
            console.print()
            part._show(console)
