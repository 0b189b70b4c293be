"""A fitted classifier and its predictions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.inference.classification import links
from theorywb.inference.classification.laplace import ClassEvidence
from theorywb.inference.classification.latent_posterior import LatentPosterior
from theorywb.inference.core.gram import symmetric
from theorywb.inference.core.input_kinds import AtPoints
from theorywb.inference.core.model import Model
from theorywb.output.results import Table

if TYPE_CHECKING:
    from theorywb.inference.classification.latent_draws import Draws
    from theorywb.output.plotting import Picture


@dataclass(frozen=True, repr=False, eq=False)
class ClassPrediction(AtPoints):
    """`probabilities` has a row for each of the `points` and a column for each of the `classes`.

    `probability_error` is their Monte Carlo standard error.
    """

    classes: np.ndarray
    probabilities: np.ndarray
    probability_error: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The most probable class at each point."""
        return self.classes[self.probabilities.argmax(axis=1)]

    def _rows(self) -> list[tuple[Any, ...]]:
        columns = self.labels, self.probabilities, self.probability_error
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def to_json(self) -> dict[str, Any]:
        rows = [
            point | {"class": label, "probabilities": probabilities, "probability_error": errors}
            for point, (label, probabilities, errors) in zip(self._json_points(), self._rows(), strict=True)
        ]
        return {"inputs": list(self.inputs), "classes": self.classes.tolist(), "predictions": rows}

    def _sheet(self) -> Table:
        header = self._header(["class", *(f"P({label})" for label in self.classes)])
        rows = [
            [*point, label, *probabilities]
            for point, (label, probabilities, _) in zip(self._shown_points(), self._rows(), strict=True)
        ]
        return Table(header, rows)

    def _table(self) -> Table:
        sheet, error = self._sheet(), self.probability_error.max(initial=0)
        notes = [f"The largest Monte Carlo standard error is {error:.1g}."]
        return Table(sheet.header, sheet.rows, notes=notes, digits=4)


@dataclass(frozen=True, repr=False, eq=False)
class Classifier(Model):
    """A classification of data. Its `log_likelihood` is by the Laplace approximation."""

    _evidence: ClassEvidence
    classes: np.ndarray
    _seed: int
    _draws: Draws | None = None

    @property
    def likelihood(self) -> str:
        """`"logistic"` for two classes, and `"softmax"` for more."""
        return "logistic" if len(self.classes) == 2 else "softmax"

    @property
    def _sampled(self) -> np.ndarray | None:
        return None if self._draws is None else self._draws.values

    @cached_property
    def _posterior(self) -> LatentPosterior:
        return LatentPosterior(self._evidence, self._values, self._seed)

    def predict(self, X_new: Any) -> ClassPrediction:
        """The probability of each class at new points, averaged over the exact posterior of the latent values."""
        return self._predict(self._new_points(X_new))

    def _predict(self, points: np.ndarray) -> ClassPrediction:
        found = self._draws.predict(self._evidence.gram, points) if self._draws else self._posterior.predict(points)
        return ClassPrediction(self.inputs, points, self.classes, *found, input_kinds=self.input_kinds)

    def _normals(self, points: np.ndarray, draw: int) -> tuple[np.ndarray, np.ndarray]:
        gram, count = self._evidence.gram, len(self.classes)
        mean, new = self._draws.conditional(gram, points, draw) if self._draws else self._posterior.conditional(points)
        if count == 2:
            return mean[:, 0].T, new.covariance()
        shared = np.full((count, count), 1 / count)  # the labels say nothing of this part, so it keeps its prior
        covariance = np.kron(new.covariance(), np.eye(count) - shared)
        covariance += np.kron(symmetric(new.new.lower(new.theta)), shared)
        return links.from_contrasts(mean).transpose(2, 0, 1), covariance

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        own = {"kind": "classification", "seed": self._seed, "y": self.classes[self._evidence.codes].tolist()}
        return own, {"latent": self._draws and self._draws.latent.tolist()}

    def _picture(self, marked: np.ndarray) -> Picture:
        from theorywb.inference.classification.picture import picture

        return picture(self, self.classes, marked)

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
        return Table(sheet.header, sheet.rows, title, notes + self._notes_on_dates(), digits=7)
