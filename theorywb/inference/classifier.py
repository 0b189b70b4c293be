"""A fitted classifier and its predictions."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.inference import observations
from theorywb.inference.laplace_classes import ClassEvidence
from theorywb.inference.model import Model
from theorywb.results import Result, Table

if TYPE_CHECKING:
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
class Classifier(Model):
    """A classification of data. Its `log_likelihood` is by the Laplace approximation."""

    _evidence: ClassEvidence
    classes: np.ndarray
    _draws: Draws | None = None

    @property
    def likelihood(self) -> str:
        """`"logistic"` for two classes, and `"softmax"` for more."""
        return "logistic" if len(self.classes) == 2 else "softmax"

    @property
    def _sampled(self) -> np.ndarray | None:
        return None if self._draws is None else self._draws.values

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

    def _picture(self, marked: np.ndarray) -> Picture:
        from theorywb.inference.class_picture import picture

        return picture(self, marked)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"classes": self.classes.tolist()}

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
