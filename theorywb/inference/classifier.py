"""A fitted classifier and its predictions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.inference import observations
from theorywb.inference.family import grouped
from theorywb.inference.laplace_classes import ClassEvidence
from theorywb.results import Result, Table

if TYPE_CHECKING:
    from rich.console import Console

    from theorywb.inference.latent_draws import Draws
    from theorywb.plotting import Picture


@dataclass(frozen=True, repr=False, eq=False)
class ClassPrediction(Result):
    """`probabilities` has a row for each of the `points` and a column for each of the `classes`.

    `probability_error` is their Monte Carlo standard error. It leaves out the bias of the Laplace approximation.
    """

    inputs: tuple[str, ...]
    points: np.ndarray
    classes: np.ndarray
    probabilities: np.ndarray
    probability_error: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The most probable class at each point."""
        return self.classes[self.probabilities.argmax(axis=1)]

    def _rows(self) -> list[tuple[Any, ...]]:
        columns = self.points, self.labels, self.probabilities, self.probability_error
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def to_json(self) -> dict[str, Any]:
        rows = [dict(zip(("at", "class", "probabilities", "probability_error"), r, strict=True)) for r in self._rows()]
        return {"inputs": list(self.inputs), "classes": self.classes.tolist(), "predictions": rows}

    def _sheet(self) -> Table:
        header = [*self.inputs, "class", *(f"P({label})" for label in self.classes)]
        return Table(header, [[*at, label, *p] for at, label, p, _ in self._rows()])

    def _table(self) -> Table:
        sheet, error = self._sheet(), self.probability_error.max(initial=0)
        notes = [f"The largest Monte Carlo standard error is {error:.1g}."] if error else []
        return Table(sheet.header, sheet.rows, notes=notes, digits=4)


@dataclass(frozen=True, repr=False, eq=False)
class Classifier(Result):
    """A classification of data. The parameters, the kernel and the likelihood are those at Laplace's maximum."""

    inputs: tuple[str, ...]
    response: str
    classes: np.ndarray
    log_likelihood: float
    _evidence: ClassEvidence
    _values: np.ndarray
    priors: Mapping[str, str] | None = None
    diagnostics: Mapping[str, Any] | None = None
    _draws: Draws | None = None

    @property
    def n(self) -> int:
        return len(self._evidence.codes)

    @property
    def likelihood(self) -> str:
        """`"logistic"` for two classes, and `"softmax"` for more."""
        return "logistic" if len(self.classes) == 2 else "softmax"

    @property
    def parameters(self) -> dict[str, Any]:
        """The kernel's fitted parameters; a length for each input is a list."""
        return grouped(self._evidence.gram.family.names, self._values)

    @property
    def kernel(self) -> str:
        """The fitted kernel, as text that the other commands accept."""
        return self._evidence.gram.family.text(self._values)

    def predict(self, X_new: Any) -> ClassPrediction:
        """The probability of each class at new points, averaged over the posterior of the latent values."""
        points = observations.new_inputs(X_new, self.inputs)
        if self._draws is None:
            return ClassPrediction(self.inputs, points, self.classes, *self._evidence.predict(self._values, points))
        return ClassPrediction(self.inputs, points, self.classes, *self._draws.predict(self._evidence.gram, points))

    def save(self, path: str | Path) -> None:
        """Write the model, with its data, as JSON that `load` and the `predict` command read."""
        from theorywb.inference.stored_classification import save

        save(self, path)

    def plot(self) -> Picture:
        """The probabilities along the one input, or over the two that matter most with the others at their medians."""
        from theorywb.inference.class_picture import picture

        return picture(self, self._evidence.gram.points[:0])

    def to_json(self) -> dict[str, Any]:
        bayes = {} if self._draws is None else {"priors": self.priors, "diagnostics": self.diagnostics}
        return {
            "n": self.n,
            "inputs": list(self.inputs),
            "response": self.response,
            "classes": self.classes.tolist(),
            "likelihood": self.likelihood,
            "kernel": self.kernel,
            "parameters": self.parameters,
            "log_likelihood": self.log_likelihood,
            **bayes,
        }

    def _sheet(self) -> Table:
        rows = [
            [name, value] for name, value in zip(self._evidence.gram.family.names, self._values.tolist(), strict=True)
        ]
        if self._draws is None or not self.priors:
            return Table(["parameter", "value"], rows)
        quantiles = np.quantile(self._draws.values, [0.05, 0.5, 0.95], axis=0).T.tolist()
        rows = [[*row, *q, self.priors.get(row[0])] for row, q in zip(rows, quantiles, strict=True)]
        return Table(["parameter", "maximum likelihood", "posterior 5%", "median", "95%", "prior"], rows)

    def _summary(self) -> Table:
        sheet, counts = self._sheet(), np.bincount(self._evidence.codes)
        notes = [
            f"Classes: {', '.join(f'{label} ({count})' for label, count in zip(self.classes, counts, strict=True))}",
            f"Log-likelihood, by the Laplace approximation: {self.log_likelihood:.5f}",
        ]
        if found := self.diagnostics:
            notes.append(
                f"MCMC {'converged' if found['converged'] else 'has not converged'}: R-hat is at most "
                f"{max(found['r_hat'].values()):.3f}, with at least {min(found['effective_samples'].values())} "
                "effective samples"
            )
        title = f"{self.response} on {', '.join(self.inputs)}: {self.n} rows, {self.likelihood} model"
        return Table(sheet.header, sheet.rows, title, notes, digits=7)

    def _table(self) -> Table:
        table = self._summary()
        return Table(table.header, table.rows, table.title, [*table.notes, f"Kernel: {self.kernel}"], table.digits)

    def _show(self, console: Console) -> None:
        self._summary().show(console)
        console.out(f"Kernel: {self.kernel}", highlight=False)  # on one line, to be copied


@dataclass(frozen=True, repr=False, eq=False)
class ClassForecast(Result):
    """What `classify` and `predict` print: a classifier, with its predictions if they were asked for."""

    model: Classifier
    prediction: ClassPrediction | None

    def to_json(self) -> dict[str, Any]:
        return self.model.to_json() | (self.prediction.to_json() if self.prediction else {"predictions": []})

    def plot(self) -> Picture:
        from theorywb.inference.class_picture import picture

        return picture(self.model, self.prediction.points) if self.prediction else self.model.plot()

    def _table(self) -> Table:
        return (self.prediction or self.model)._sheet()

    def _show(self, console: Console) -> None:
        self.model._show(console)
        if self.prediction:
            console.print()
            self.prediction._show(console)
