"""A fitted regression and its predictions."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.inference.core.input_kinds import AtPoints
from theorywb.inference.core.model import Model
from theorywb.inference.regression.gaussian import NOISE, GaussianEvidence
from theorywb.inference.regression.student import StudentEvidence
from theorywb.model.arguments import Fitted
from theorywb.output.results import Table

if TYPE_CHECKING:
    from theorywb.output.curves import Curves
    from theorywb.output.plotting import Picture

NO_STUDENT_CURVE = "The theory of learning curves is for Gaussian noise, so a fit with Student-t noise has none."
NO_UNEQUAL_CURVE = "The theory of learning curves is for one noise variance, so a fit with one for each row has none."
_BATCHES = 20


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(AtPoints):
    """At each of the `points`: the posterior mean, the sd of the latent function, and that of a new observation.

    After a Bayesian fit, `mean_error` is the Monte Carlo standard error of the mean. Student-t noise with at most
    2 degrees of freedom has no variance, so `sd_observation` is then infinite, and null in JSON. If the rows
    were given different noise variances, a new observation is taken to have their mean.
    """

    mean: np.ndarray
    sd_latent: np.ndarray
    sd_observation: np.ndarray
    mean_error: np.ndarray | None = None

    def _columns(self) -> dict[str, list[Any]]:
        names = ("mean", "sd_latent", "sd_observation", "mean_error")
        return {name: getattr(self, name).tolist() for name in names if getattr(self, name) is not None}

    def to_json(self) -> dict[str, Any]:
        columns = self._columns()
        columns["sd_observation"] = [sd if sd < np.inf else None for sd in columns["sd_observation"]]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        predictions = [point | row for point, row in zip(self._json_points(), rows, strict=True)]
        return {"inputs": list(self.inputs), "predictions": predictions}

    def _table(self) -> Table:
        columns = self._columns()
        rows = [[*point, *values] for point, *values in zip(self._shown_points(), *columns.values(), strict=True)]
        return Table(self._header(list(columns)), rows)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Model, Fitted):
    """A regression on data.

    With Student-t noise, `log_likelihood` is a lower bound and `noise_variance` is the square of the noise's scale.
    """

    _evidence: GaussianEvidence
    _mean: str
    _offset: float
    _targets: np.ndarray
    _draws: np.ndarray | None = None

    @property
    def noise_variance(self) -> Any:
        """A number, or an array if the rows were given different ones."""
        return float(self._values[-1]) if self._evidence.noise is None else copy(self._evidence.noise)

    @property
    def likelihood(self) -> str:
        return "gaussian" if self.degrees_of_freedom is None else "student"

    @property
    def degrees_of_freedom(self) -> float | None:
        """Of Student-t noise; None if the noise is Gaussian."""
        return self._evidence.degrees_of_freedom if isinstance(self._evidence, StudentEvidence) else None

    @property
    def _sampled(self) -> np.ndarray | None:
        return self._draws

    @property
    def _names(self) -> tuple[str, ...]:
        return self._family.names + (NOISE,) * (self._evidence.noise is None)

    def predict(self, X_new: Any) -> Prediction:
        """The posterior at new points; after a Bayesian fit, the moments of the mixture over the draws."""
        return self._predict(self._new_points(X_new))

    def _predict(self, points: np.ndarray) -> Prediction:
        draws = self._values[None] if self._draws is None else self._draws
        means, variance = np.empty((len(draws), len(points))), np.zeros(len(points))
        for i, first in product(range(len(draws)), range(0, len(points), 500)):
            rows = slice(first, first + 500)
            means[i, rows], conditional = self._evidence.posterior(draws[i], points[rows])
            variance[rows] += conditional.variance / len(draws)
        variance += means.var(axis=0)
        noise = np.mean(draws[:, -1] if self._evidence.noise is None else self._evidence.noise)
        if nu := self.degrees_of_freedom:
            noise = noise * nu / (nu - 2) if nu > 2 else np.inf
        error = None
        if len(draws) >= _BATCHES:  # by batch means, since successive draws are correlated
            batches = [batch.mean(axis=0) for batch in np.array_split(means, _BATCHES)]
            error = np.std(batches, axis=0, ddof=1) / np.sqrt(_BATCHES)
        mean = self._offset + means.mean(axis=0)
        sd_latent = np.sqrt(variance)
        sd_observation = np.sqrt(variance + noise)
        return Prediction(self.inputs, points, mean, sd_latent, sd_observation, error, input_kinds=self.input_kinds)

    def _normals(self, points: np.ndarray, draw: int) -> tuple[np.ndarray, np.ndarray]:
        mean, conditional = self._evidence.posterior(self._values if self._draws is None else self._draws[draw], points)
        return self._offset + mean[None], conditional.covariance()

    def learning_curve(self, n: Any = None) -> Curves:
        """The mean squared error that n rows like the training inputs would leave, if the fitted model is right.

        `mse_lc` is the prediction, between `mse_lower` and `mse_upper`. They are errors in the latent function, in the
        response's units squared; a new observation adds the noise variance. By default n is 1, 2, 4 and 10 times the
        rows fitted. The kernel and the noise are those of the likelihood's maximum, and are taken as known.

        >>> from theorywb import fit
        >>> x = np.linspace(0, 6, 30)
        >>> fit(x, np.sin(x), "exp(-r^2)", noise_variance=0.1).learning_curve().n.tolist()
        [30.0, 60.0, 120.0, 300.0]
        """
        from theorywb.model.inputs import Sample
        from theorywb.model.problem import Problem
        from theorywb.spectra.public import Spectrum
        from theorywb.spectra.subject import Subject
        from theorywb.theory.bounds import bounds

        if self.likelihood != "gaussian":
            raise InputError(NO_STUDENT_CURVE)
        if np.ndim(self.noise_variance):
            raise InputError(NO_UNEQUAL_CURVE)
        if not self.noise_variance:
            raise InputError("A learning curve needs a positive noise variance, and this fit has it fixed at 0.")
        family, points = self._family, self._evidence.gram.points
        kernel = family.kernel.substituted(dict(zip(family.symbols, map(sp.Float, self._values), strict=False)))
        sample = Sample(points[:, 0] if len(self.inputs) == 1 else points, "the training inputs")
        curves = bounds(
            Spectrum(Subject.of(Problem(kernel, sample))),
            n=[self.n * times for times in (1, 2, 4, 10)] if n is None else n,
            noise_variance=self.noise_variance,
            quantities=["mse_lower", "mse_lc", "mse_upper"],
        )
        return replace(curves, title=f"Mean squared error in {self.response} after n rows, without the noise")

    def _as_problem(self) -> tuple[str, np.ndarray, float | None]:
        is_plain = self.likelihood == "gaussian" and not np.ndim(self.noise_variance)
        return self.kernel, self._evidence.gram.points, float(self.noise_variance) if is_plain else None

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        evidence = self._evidence
        own = {
            "kind": "regression",
            "fixed_noise_variance": np.asarray(evidence.noise).tolist(),
            "jitter": evidence.jitter,
            "mean": self._mean,
            "offset": self._offset,
            "y": self._targets.tolist(),
        }
        if evidence.weights is not None:
            own |= {"degrees_of_freedom": self.degrees_of_freedom, "weights": evidence.weights.tolist()}
        return own, {}

    def _picture(self, marked: np.ndarray) -> Picture:
        from theorywb.inference.regression.picture import picture

        return picture(self, self._targets, marked)

    def to_json(self) -> dict[str, Any]:
        noise = np.asarray(self.noise_variance).tolist()
        own = {"mean": self._mean, "noise_variance": noise, "jitter": self._evidence.jitter}
        student = {"degrees_of_freedom": self.degrees_of_freedom, "approximation": "variational lower bound"}
        return super().to_json() | own | (student if self.degrees_of_freedom else {})

    def _sheet(self) -> Table:
        sheet = super()._sheet()
        fixed = [NOISE, self.noise_variance, *[None] * (len(sheet.header) - 2)]
        return replace(sheet, rows=[*sheet.rows, fixed]) if isinstance(self._evidence.noise, float) else sheet

    def _summary(self) -> Table:
        sheet = self._sheet()
        title = f"{self.response} on {', '.join(self.inputs)}: {self.n} rows, {self._mean} mean"
        notes = [f"Log-likelihood: {self.log_likelihood:.5f}"]
        if nu := self.degrees_of_freedom:
            variance = f"its variance is {nu / (nu - 2):.4g} times that" if nu > 2 else "it has no finite variance"
            notes[0] += " (approximate: a variational lower bound)"
            notes.append(f"Student-t noise, ν = {nu:g}: noise_variance is its squared scale, and {variance}.")
            notes.append("Predictions are approximate too; sd_observation includes the noise's whole variance.")
        if np.ndim(noise := self.noise_variance):
            notes.append(
                f"Each row has its own noise variance; sd_observation includes their mean, {noise.mean():.4g}."
            )
        if self.diagnostics:
            notes.append(f"MCMC: {_in_words(self.diagnostics)}")
        return Table(sheet.header, sheet.rows, title, notes + self._notes_on_dates(), digits=7)


def _in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        parts = [(key.replace("_", " "), _in_words(part), isinstance(part, Mapping)) for key, part in value.items()]
        return ", ".join(f"{key} ({text})" if nested else f"{key} {text}" for key, text, nested in parts)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
