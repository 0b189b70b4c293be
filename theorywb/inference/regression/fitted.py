"""The results of a regression: the fitted model, and its predictions at new points.

At given parameters the posterior is normal, and `gaussian` computes it. After a Bayesian fit it is an equal mixture of
such posteriors, one for each draw of the parameters, and a prediction holds the moments of that mixture.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError
from theorywb.base.estimate import DEFAULT_DIGITS
from theorywb.inference.core.input_kinds import ResultAtPoints
from theorywb.inference.core.model import Model
from theorywb.inference.core.observations import NoiseVariance, PointsLike
from theorywb.inference.regression.gaussian import NOISE, GaussianEvidence
from theorywb.inference.regression.student import StudentEvidence
from theorywb.model.arguments import Fitted
from theorywb.output.blocks import Block
from theorywb.output.latex import Numeral
from theorywb.output.numerals import SUMMARY_DIGITS, error_text, float_text
from theorywb.output.results import Table

if TYPE_CHECKING:
    from theorywb.output.curves import Curves
    from theorywb.output.plotting import Picture

NO_STUDENT_CURVE = "The theory of learning curves is for Gaussian noise, so a fit with Student-t noise has none."
NO_UNEQUAL_CURVE = "The theory of learning curves is for one noise variance, so a fit with one for each row has none."

# The draws are cut into so many batches for their standard error. The choice is conventional: fewer give a noisy
# estimate, and more are too short to be independent.
_BATCHES = 20
_POINTS_AT_ONCE = 500  # which limits the memory that their covariances with the data take
_DEFAULT_CURVE_MULTIPLES = (1, 2, 4, 10)  # of the rows that were fitted

_HEADINGS_IN_A_PAPER = {
    "mean": "Mean",
    "sd_latent": "SD of f",
    "sd_observation": "SD of y",
    "mean_error": "Monte Carlo error",
}


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(ResultAtPoints):
    """A Prediction holds the posterior of a regression at each of the new `points`.

    Attributes
    ----------
    mean : ndarray
        The posterior mean of m + f.
    sd_latent : ndarray
        The posterior standard deviation of f.
    sd_observation : ndarray
        That of a new observation, which adds the noise. If the rows were given different noise variances, it adds their
        mean. Student-t noise with at most 2 degrees of freedom has no variance, so this is infinite (null in JSON).
    mean_error : ndarray or None
        The Monte Carlo standard error of the mean. None unless the fit is Bayesian.
    """

    mean: np.ndarray
    sd_latent: np.ndarray
    sd_observation: np.ndarray
    mean_error: np.ndarray | None = None

    def _columns(self) -> JsonObject:
        """Return each predicted quantity as a list, by its name."""
        columns = {
            "mean": self.mean.tolist(),
            "sd_latent": self.sd_latent.tolist(),
            "sd_observation": self.sd_observation.tolist(),
        }
        if self.mean_error is not None:
            columns["mean_error"] = self.mean_error.tolist()
        return columns

    def to_json(self) -> JsonObject:
        """Return the names of the inputs, and an entry for each point with its coordinates and its prediction."""
        columns = self._columns()
        columns["sd_observation"] = [sd if sd < np.inf else None for sd in columns["sd_observation"]]
        predictions = []
        for point, *values in zip(self._json_points(), *columns.values(), strict=True):
            predictions.append(point | dict(zip(columns, values, strict=True)))
        return {"inputs": list(self.inputs), "predictions": predictions}

    def _sheet(self) -> Table:
        """Return a row for each point, with its coordinates and its prediction."""
        columns = self._columns()
        rows = [[*point, *values] for point, *values in zip(self._shown_points(), *columns.values(), strict=True)]
        return Table(self._header(list(columns)), rows)

    def _table(self) -> Table:
        """Return the same rows with few digits."""
        rows = []
        for i, point in enumerate(self._written_points()):
            mean = float_text(self.mean[i], _digits_of_mean(self.mean[i], self.sd_latent[i]))
            row = [*point, Numeral(mean), float(self.sd_latent[i]), float(self.sd_observation[i])]
            if self.mean_error is not None:
                row.append(Numeral(error_text(self.mean_error[i])))
            rows.append(row)
        notes = ["sd_latent is the standard deviation of the function, and sd_observation that of a new observation."]
        if self.mean_error is not None:
            notes.append("mean_error is the Monte Carlo standard error of the mean.")
        return Table(self._header(list(self._columns())), rows, "Predictions", notes, SUMMARY_DIGITS, is_brief=True)

    def _detail_blocks(self, width: int) -> Sequence[Block]:
        return [replace(self._sheet(), title="Predictions", notes=self._table().notes)]

    def _latex(self) -> str:
        header = [*self.inputs, *(_HEADINGS_IN_A_PAPER[name] for name in self._columns())]
        title = "The posterior mean, and the standard deviations (SD) of the function f and of an observation y."
        return replace(self._table(), header=header, title=title, notes=()).latex_for_a_paper()


def _digits_of_mean(mean: float, sd: float) -> int:
    """Return the digits to show of a mean: the usual few, or as many as reach the second digit of its uncertainty.

    A ratio of 0.707412 that is known to 0.000005 would otherwise look the same at every point.
    """
    if not (0 < sd < abs(mean) < np.inf):
        return SUMMARY_DIGITS
    needed = int(np.floor(np.log10(abs(mean))) - np.floor(np.log10(sd))) + 2
    return min(max(needed, SUMMARY_DIGITS), DEFAULT_DIGITS)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Model, Fitted):
    """A Fit is a regression y = m + f(x) + ε that has been fitted to data. `Model` describes what it inherits.

    With Student-t noise, `log_likelihood` is a lower bound and `noise_variance` is the square of the noise's scale.
    """

    _evidence: GaussianEvidence
    _mean: str  # how m was chosen: "sample" or "zero"
    _offset: float  # m itself
    _targets: np.ndarray  # the responses y
    _draws: np.ndarray | None = None  # of the parameters by MCMC, a row for each; None unless the fit is Bayesian

    @property
    def noise_variance(self) -> NoiseVariance:
        """The fitted or given σ². It is a number, or an array if the rows were given different ones."""
        return float(self._values[-1]) if self._evidence.noise is None else copy(self._evidence.noise)

    @property
    def likelihood(self) -> str:
        """The distribution of the noise: `"gaussian"` or `"student"`."""
        return "gaussian" if self.degrees_of_freedom is None else "student"

    @property
    def degrees_of_freedom(self) -> float | None:
        """The degrees of freedom of Student-t noise, or None if the noise is Gaussian."""
        return self._evidence.degrees_of_freedom if isinstance(self._evidence, StudentEvidence) else None

    @property
    def _parameter_draws(self) -> np.ndarray | None:
        return self._draws

    @property
    def _names(self) -> tuple[str, ...]:
        names = self._parametric_kernel.names
        return (*names, NOISE) if self._evidence.noise is None else names

    def predict(self, X_new: PointsLike) -> Prediction:
        """Return the posterior at new points (Rasmussen and Williams, eqs. 2.25 and 2.26).

        Parameters
        ----------
        X_new : array_like, DataFrame or mapping
            The new points, of shape (m, d), or (m,) for one input. Labelled columns are matched to the inputs by name.

        Returns
        -------
        Prediction
            The mean and the sds at each point. After a Bayesian fit, they are those of the mixture over the draws.
        """
        return self._predict(self._new_points(X_new))

    def _predict(self, points: np.ndarray) -> Prediction:
        """Return the prediction at points that have been checked already, and hold dates as days."""
        draws = self._values[None] if self._draws is None else self._draws
        means = np.empty((len(draws), len(points)))
        # The variance of a mixture is the mean of its components' variances plus the variance of their means.
        variance = np.zeros(len(points))
        for i, values in enumerate(draws):
            for first in range(0, len(points), _POINTS_AT_ONCE):
                chunk = slice(first, first + _POINTS_AT_ONCE)
                means[i, chunk], conditional = self._evidence.posterior(values, points[chunk])
                variance[chunk] += conditional.variance / len(draws)
        variance += means.var(axis=0)
        return Prediction(
            self.inputs,
            points,
            mean=self._offset + means.mean(axis=0),
            sd_latent=np.sqrt(variance),
            sd_observation=np.sqrt(variance + self._variance_of_new_noise(draws)),
            mean_error=_batch_means_error(means),
            input_kinds=self.input_kinds,
        )

    def _variance_of_new_noise(self, draws: np.ndarray) -> float:
        """Return the variance of ε in a new observation: the mean of σ², times ν/(ν − 2) for Student-t noise."""
        squared_scale = float(np.mean(draws[:, -1] if self._evidence.noise is None else self._evidence.noise))
        nu = self.degrees_of_freedom
        if nu is None:
            return squared_scale
        return squared_scale * nu / (nu - 2) if nu > 2 else np.inf

    def _latent_mixture(self, points: np.ndarray, draw: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the one normal distribution that is the posterior of m + f at a draw of the parameters."""
        values = self._values if self._draws is None else self._draws[draw]
        mean, conditional = self._evidence.posterior(values, points)
        return self._offset + mean[None], conditional.covariance()

    def learning_curve(self, n: ArrayLike | None = None) -> Curves:
        """Return the mean squared error that n rows like the training inputs would leave, if the fitted model is right.

        The kernel and the noise are those at the likelihood's maximum, and are taken as known.

        Parameters
        ----------
        n : number or sequence of numbers, optional
            The numbers of rows. By default they are 1, 2, 4 and 10 times the rows that were fitted.

        Returns
        -------
        LearningCurve
            The true error `mse` of `curve` between `mse_lower` and `mse_upper`, and the approximation `mse_lc`. They
            are errors in the latent function, in the response's units squared; a new observation adds the noise
            variance.

        Examples
        --------
        >>> from theorywb import fit
        >>> x = np.linspace(0, 6, 30)
        >>> fit(x, np.sin(x), "exp(-r^2)", noise_variance=0.1).learning_curve().n.tolist()
        [30.0, 60.0, 120.0, 300.0]
        """
        from theorywb.learning.curve import OVERVIEW_SECONDS_ELSEWHERE, curve_of, read_counts
        from theorywb.learning.true_curve.evaluation import Effort
        from theorywb.model.inputs import Sample
        from theorywb.model.problem import Problem
        from theorywb.spectra.public import Spectrum
        from theorywb.spectra.subject import Subject
        from theorywb.theory.question import Question

        if self.likelihood != "gaussian":
            raise InputError(NO_STUDENT_CURVE)
        noise_variance = self.noise_variance
        if isinstance(noise_variance, np.ndarray):
            raise InputError(NO_UNEQUAL_CURVE)
        if not noise_variance:
            raise InputError("A learning curve needs a positive noise variance, and this fit has it fixed at 0.")

        fitted_values = dict(zip(self._parametric_kernel.symbols, map(sp.Float, self._theta), strict=True))
        kernel = self._parametric_kernel.symbolic.substituted(fitted_values)
        sample = Sample(self._points[:, 0] if len(self.inputs) == 1 else self._points, "the training inputs")
        spectrum = Spectrum(Subject.from_problem(Problem(kernel, sample)))
        question = Question.read(spectrum, None, noise_variance=noise_variance)
        counts = read_counts([self.n * multiple for multiple in _DEFAULT_CURVE_MULTIPLES] if n is None else n)
        quantities = ["mse", "mse_lower", "mse_lc", "mse_upper"]
        curve = curve_of(question, counts, Effort(), quantities, seconds=OVERVIEW_SECONDS_ELSEWHERE)
        return replace(
            curve,
            title=f"Mean squared error in {self.response} after n rows, without the noise",
            _are_named=False,
            _can_work_harder=False,
        )

    def _as_problem(self) -> tuple[str, np.ndarray, float | None]:
        """Return the kernel, the inputs and the noise variance, by which a fit stands for a problem of the theory.

        The noise variance is None unless the noise is Gaussian and the same for all rows.
        """
        noise_variance = self.noise_variance
        if self.likelihood != "gaussian" or isinstance(noise_variance, np.ndarray):
            return self.kernel, self._points, None
        return self.kernel, self._points, float(noise_variance)

    def _saved_fields(self) -> JsonObject:
        """Return the responses, their mean and the noise, with the weights of the rows if that is Student-t."""
        evidence = self._evidence
        fields = {
            "kind": "regression",
            "fixed_noise_variance": np.asarray(evidence.noise).tolist(),  # None, a number or a list
            "jitter": evidence.jitter,
            "mean": self._mean,
            "offset": self._offset,
            "y": self._targets.tolist(),
        }
        if evidence.weights is not None:
            fields |= {"degrees_of_freedom": self.degrees_of_freedom, "weights": evidence.weights.tolist()}
        return fields

    def _picture(self, marked: np.ndarray) -> Picture:
        """Return the plot. Its module is imported only here, since matplotlib is slow to load."""
        from theorywb.inference.regression.picture import draw_regression

        return draw_regression(self, self._predict, self._targets, marked)

    def to_json(self) -> JsonObject:
        """Return the fitted parameters, the noise and their description, without the data, as a dictionary for JSON."""
        fields = super().to_json()
        fields["mean"] = self._mean
        fields["noise_variance"] = np.asarray(self.noise_variance).tolist()
        fields["jitter"] = self._evidence.jitter
        if self.degrees_of_freedom is not None:
            fields["degrees_of_freedom"] = self.degrees_of_freedom
            fields["approximation"] = "variational lower bound"
        return fields

    def _sheet(self) -> Table:
        """Return the table of the fitted parameters, with a row for a noise variance that is one fixed number."""
        sheet = super()._sheet()
        if not isinstance(self._evidence.noise, float):
            return sheet
        empty_cells = [None] * (len(sheet.header) - 2)
        return replace(sheet, rows=[*sheet.rows, [NOISE, self.noise_variance, *empty_cells]])

    def _summary(self, in_detail: bool = False) -> Table:
        """Return the table of the parameters, with notes on the likelihood, the noise and any MCMC."""
        sheet = self._sheet()
        title = f"{self.response} on {', '.join(self.inputs)}: {self.n} rows, {self._mean} mean"
        notes = [f"Log-likelihood: {self._log_likelihood_text(in_detail)}"]
        nu = self.degrees_of_freedom
        if nu is not None:
            variance = f"its variance is {nu / (nu - 2):.4g} times that" if nu > 2 else "it has no finite variance"
            notes[0] += " (approximate: a variational lower bound)"
            notes.append(f"Student-t noise, ν = {nu:g}: noise_variance is its squared scale, and {variance}.")
            notes.append("Predictions are approximate too; sd_observation includes the noise's whole variance.")
        noise = self.noise_variance
        if isinstance(noise, np.ndarray):
            notes.append(
                f"Each row has its own noise variance; sd_observation includes their mean, {noise.mean():.4g}."
            )
        if self.diagnostics and in_detail:
            notes.append(f"MCMC: {_in_words(self.diagnostics)}")
        elif self.diagnostics:
            notes.append("MCMC converged." if self.diagnostics.get("converged") else "MCMC has not converged.")
        return Table(sheet.header, sheet.rows, title, notes + self._notes_on_dates())


def _batch_means_error(means: np.ndarray) -> np.ndarray | None:
    """Return the standard error of the average of these rows, or None if there are too few of them.

    Successive draws of a chain are correlated, but the averages of long batches of them are nearly independent.
    """
    if len(means) < _BATCHES:
        return None
    batch_means = [batch.mean(axis=0) for batch in np.array_split(means, _BATCHES)]
    return np.std(batch_means, axis=0, ddof=1) / np.sqrt(_BATCHES)


def _in_words(diagnostics: Mapping[str, object]) -> str:
    """Return the diagnostics on one line, such as "steps 300, r hat (length 1.01, variance 1.02)"."""
    phrases = []
    for key, value in diagnostics.items():
        if isinstance(value, Mapping):
            text = f"({_in_words(value)})"
        elif isinstance(value, float):
            text = f"{value:.4g}"
        else:
            text = str(value)
        phrases.append(f"{key.replace('_', ' ')} {text}")
    return ", ".join(phrases)
