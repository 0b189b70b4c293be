"""The test inputs as weights on the eigenvalues of a discretised problem.

Let λ_k and φ_k be the eigenvalues and the eigenfunctions under the training inputs. The *section* c_k(x) is the
integral of K(x, ·) φ_k under those inputs. It equals λ_k φ_k(x), and is defined at any x. With the gains
h_k = z/(1 + zλ_k), the posterior variance and the posterior mean of a true function θ are

    v_z(x) = K(x, x) − Σ h_k c_k(x)²,        θ̄_z(x) = Σ h_k θ_k c_k(x).

So T(z) = r + Σ m_k/(1 + zλ_k), where the *mass* m_k = ∫c_k² dg/λ_k is the prior variance that mode k has at the test
inputs, and the *rest* r is the prior variance that no mode has. One eigendecomposition thus serves every z.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads scipy.linalg on first use

from theorywb.base.errors import MissingError
from theorywb.base.estimate import Estimate
from theorywb.base.linear_algebra import EPS
from theorywb.spectra.core.safety import disagreement

# The rounding error of every eigenvalue as a share of the largest, and that of a sum of masses as a share of their
# total. They are tuned allowances of a few units in the last place.
_ROUNDING_OF_EIGENVALUES = 2 * EPS
_ROUNDING_OF_MASSES = 16 * EPS

# An eigenvalue below this multiple of its rounding error counts as lost in rounding. If there is one, z times that
# error must stay below the second number, for the effect of rounding to be linear in it. Both are tuned.
_LOST = 100
_LINEAR_RANGE = 0.1

# No model is asked for a larger z, so that its square is still a double.
LARGEST_Z = 1e150


class ShiftModel(ABC):
    """A ShiftModel is one computation of the errors under the test inputs, in doubles, for z up to `largest_z`.

    The errors of its results cover only what its rivals would share with it, such as rounding.
    """

    @property
    @abstractmethod
    def largest_z(self) -> float:
        """The z beyond which rounding hides the eigenvalues that matter."""

    @abstractmethod
    def variance(self, z: float, derivative: int) -> Estimate:
        """Return T(z), or T′(z) if `derivative` is 1."""

    @abstractmethod
    def bias(self, z: float) -> Estimate:
        """Return ∫(θ − θ̄_z)² dg for the true function with which the model was made."""

    @abstractmethod
    def rounding(self, quantity: Callable[[ShiftModel], Estimate]) -> float:
        """Return the part of a quantity's error that comes from rounding."""


@dataclass(frozen=True)
class ShiftStage:
    """A ShiftStage is a `best` model, with `rivals` whose disagreement with it gives its error.

    `enough` is a relative error at which the next stage is not worth its cost. `margin` is a further relative error,
    for what the rivals may all have missed.
    """

    best: ShiftModel
    rivals: Sequence[ShiftModel]
    enough: float = 0.0
    margin: float = 0.0

    @property
    def largest_z(self) -> float:
        return min(model.largest_z for model in (self.best, *self.rivals))

    def evaluate(self, quantity: Callable[[ShiftModel], Estimate]) -> Estimate:
        """Return a quantity of the best model, with the rivals' disagreement added to its error."""
        best = quantity(self.best)
        rival_values = [quantity(rival).value for rival in self.rivals]
        error = best.error + disagreement(best.value, rival_values) + self.margin * abs(best.value)
        return Estimate(best.value, error)


@dataclass(frozen=True, eq=False)
class FunctionFit:
    """A FunctionFit gives the bias for one true function.

    `values` are the function at the test points, and `terms` has θ_k c_k there, with a column for each mode. Both are
    multiplied by the square roots of the points' weights.
    """

    values: np.ndarray
    terms: np.ndarray

    def bias(self, gains: np.ndarray) -> Estimate:
        """Return ∫(θ − Σ h_k θ_k c_k)² dg for the gains h_k, with the error from rounding that sum."""
        distance = float(np.linalg.norm(self.values - self.terms @ gains))
        rounding = _ROUNDING_OF_MASSES * float(np.linalg.norm(self.values))
        return Estimate(distance**2, rounding * (2 * distance + rounding))


@dataclass(frozen=True, eq=False)
class TeacherFit:
    """A TeacherFit gives the bias on average over a teacher's functions, which is a quadratic in the gains.

    Its coefficients are the `constant` E∫θ² dg, the `linear` E∫θ θ_k c_k dg and the `quadratic` E∫θ_j c_j θ_k c_k dg.
    """

    constant: float
    linear: np.ndarray
    quadratic: np.ndarray

    def bias(self, gains: np.ndarray) -> Estimate:
        """Return the mean bias for the gains h_k, with the error from the cancellation of its terms."""
        of_prediction = float(gains @ self.quadratic @ gains)
        value = self.constant - 2 * float(self.linear @ gains) + of_prediction
        return Estimate(value, 2 * _ROUNDING_OF_MASSES * (self.constant + abs(of_prediction)))


Fit = FunctionFit | TeacherFit


@dataclass(frozen=True, eq=False)
class ModeWeights(ShiftModel):
    """ModeWeights are the `masses` on some `eigenvalues`, with the `rest`. Each eigenvalue has the error `noise`.

    `fits` give the bias, and there are none without a true function. Each takes the gains of the eigenvalues that are
    paired with it, and the bias is their sum. `guessed` has the masses of those modes whose eigenvalue is known only
    roughly, and 0 for the others. It is None if there are no such modes.
    """

    eigenvalues: np.ndarray
    masses: np.ndarray
    rest: float
    noise: float
    fits: tuple[tuple[np.ndarray, Fit], ...] = ()
    guessed: np.ndarray | None = None

    @staticmethod
    def joined(parts: Sequence[ModeWeights]) -> ModeWeights:
        """Return the weights of all the test inputs, from those of some parts of them that were solved separately."""
        return ModeWeights(
            np.concatenate([part.eigenvalues for part in parts]),
            np.concatenate([part.masses for part in parts]),
            sum(part.rest for part in parts),
            max(part.noise for part in parts),
            tuple(fit for part in parts for fit in part.fits),
            np.concatenate([0 * part.masses if part.guessed is None else part.guessed for part in parts]),
        )

    @property
    def largest_z(self) -> float:
        if not self.noise or self.eigenvalues.min() > _LOST * self.noise:
            return np.inf
        return _LINEAR_RANGE / self.noise

    def rounding(self, quantity: Callable[[ShiftModel], Estimate]) -> float:
        return float(quantity(replace(self, guessed=None)).error)

    def variance(self, z: float, derivative: int) -> Estimate:
        variance = self._with_rounding(z, derivative)
        if self.guessed is None:
            return variance
        # A guessed mode is right to first order in z, and may be wrong by its whole mass once it is learnt.
        unlearnt = 1 / (1 + z * self.eigenvalues)
        learnt = z * self.eigenvalues * unlearnt
        doubtful_shares = 2 * learnt * self.eigenvalues * unlearnt if derivative else learnt**2
        return Estimate(variance.value, variance.error + float(self.guessed @ doubtful_shares))

    def _with_rounding(self, z: float, derivative: int) -> Estimate:
        """Return T or T′ with the error from rounding alone."""
        unlearnt = 1 / (1 + z * self.eigenvalues)
        slope = -float(self.masses @ (self.eigenvalues * unlearnt**2))
        # These are the changes of T′ and of T if every eigenvalue moves by `noise` while ∫c_k² dg stays as it is.
        if derivative:
            from_eigenvalues = 2 * z * self.noise * float(self.masses @ (self.eigenvalues * unlearnt**3))
            of_lost_modes = float((self.masses * self.eigenvalues * unlearnt**2) @ (self.eigenvalues < self.noise))
            return Estimate(slope, abs(from_eigenvalues) + 2 * abs(of_lost_modes) + _ROUNDING_OF_MASSES * abs(slope))
        from_eigenvalues = z * self.noise * z * abs(slope)
        from_masses = _ROUNDING_OF_MASSES * (abs(self.rest) + float(abs(self.masses).sum()))
        return Estimate(self.rest + float(self.masses @ unlearnt), from_eigenvalues + from_masses)

    def bias(self, z: float) -> Estimate:
        value = 0.0
        error = 0.0
        for eigenvalues, fit in self.fits:
            part = fit.bias(z / (1 + z * eigenvalues))
            with_rounded_eigenvalues = fit.bias(z / (1 + z * (eigenvalues + self.noise)))
            value += part.value
            error += part.error + abs(with_rounded_eigenvalues.value - part.value)
        return Estimate(value, error)


@dataclass(frozen=True, eq=False)
class DiscreteModes:
    """DiscreteModes are the `eigenvalues` of a matrix, none below their rounding error `noise`, and its `vectors`."""

    eigenvalues: np.ndarray
    vectors: np.ndarray
    noise: float

    @staticmethod
    def of_matrix(matrix: np.ndarray) -> DiscreteModes:
        """Return the modes of a symmetric matrix. A negative eigenvalue is all error, and its sign is dropped."""
        require_finite(matrix)
        values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
        noise = _ROUNDING_OF_EIGENVALUES * values[-1]
        return DiscreteModes(np.maximum(abs(values), noise / _LOST), vectors, noise)

    def weights(self, squares: np.ndarray, prior_error: float, fit: Fit | None) -> ModeWeights:
        """Return the weights of test inputs at which the sections have the mean `squares` ∫c_k² dg."""
        require_finite(squares)
        masses = squares / self.eigenvalues
        fits = () if fit is None else ((self.eigenvalues, fit),)
        return ModeWeights(self.eigenvalues, masses, prior_error - float(masses.sum()), self.noise, fits)


def function_fit(sections: np.ndarray, coefficients: np.ndarray, values: np.ndarray) -> FunctionFit:
    """Return the fit of a function with the `coefficients` θ_k. The other two include the roots of the weights."""
    if not (np.isfinite(coefficients).all() and np.isfinite(values).all()):
        raise MissingError("The true function is not finite at some of the points used for numerical integration.")
    return FunctionFit(values, sections * coefficients)


def teacher_fit(sections: np.ndarray, covariance: np.ndarray, cross: np.ndarray, mean_square: float) -> TeacherFit:
    """Return the fit of a teacher, from the `covariance` E θ_jθ_k and the `cross` covariance E θ(x)θ_k.

    `cross` and `sections` have a row for each test point, which is multiplied by the square root of its weight.
    """
    return TeacherFit(mean_square, (sections * cross).sum(axis=0), covariance * (sections.T @ sections))


def require_finite(values: np.ndarray) -> None:
    """Raise MissingError unless some numbers that were computed from the kernel are all finite."""
    if not np.isfinite(values).all():
        raise MissingError("The kernel overflows, or is undefined, at some of the training inputs or the test inputs.")
