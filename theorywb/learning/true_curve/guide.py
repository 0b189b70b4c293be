"""What the theory says about a true learning curve at any n: the bounds round it, a prediction, and two shapes.

The true value of a quantity is written as a *base* plus an *excess*. The base is what the quantity would be if the
inputs were spread perfectly evenly, and is known from the eigenvalues. The excess comes from their being random, and
only a simulation can measure it. Beyond the simulations it is continued along two shapes, one for each of its causes.

- In the *bulk* of the density, the number of inputs near each point fluctuates. The theory's prediction, after Sollich
  and after Canatar, Bordelon and Pehlevan, accounts for that if the point is a typical one. Its excess is the first
  shape.
- In a *tail*, there are always places that no input has reached. The error there does not depend on a small noise
  variance, and so falls like that of a learner whose noise is as large as the signal. That is the second shape.

With D(z) = Σ log(1 + zλ_k), the noise variance s and the ridge ρ, the predictions use the z that solves
n = zD′(z) + ρz. The *share* zD′(z)/n is the part of the samples that is used up on learning one mode each. It is near 1
while the noise hardly matters, and the excess is small once it is near 0.

The error of a learner who saw evenly spread inputs is D′(z). If the test inputs have a distribution of their own, it is
the function T(z) of `theory.shift` instead, while z and the share still come from the training inputs. Such test inputs
may all lie in one place where training inputs are rare. Their excess then collapses once that place has been reached,
which neither shape foresees. So there is a third, the *local* shape: the excess of the ε that solves ε = T(n/(ρ + ε)).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import mpmath as mp
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import STANDARD_ERRORS, Estimate
from theorywb.base.roots import increasing_root
from theorywb.theory.curves.curve import Curve, CurvePoint
from theorywb.theory.curves.noise_free import is_below_all_use, most_modes
from theorywb.theory.curves.ridge import RidgeRegression, effective_z
from theorywb.theory.quantities.catalogue import QUANTITIES

Key = TypeVar("Key")
Answer = TypeVar("Answer")

# Once the share is this small, it is the base's distance from the prediction to first order. Subtracting the two would
# leave only their errors. The number is tuned.
_SMALL_SHARE = 0.01

_WORST_ERROR = 0.2  # tuned: a prediction whose evaluation has a larger relative error guides worse than none

# The local shape is needed only roughly. In it, a ridge of 0 is replaced by this share of the trace, which is about the
# least that doubles resolve.
_DIGITS_OF_A_SHAPE = 3
_LEAST_RIDGE = 1e-12


class LocalShape(NamedTuple):
    """A LocalShape is the `excess` of the local prediction under test inputs, and its `part` of that prediction."""

    excess: mp.mpf
    part: mp.mpf


@dataclass(frozen=True)
class Prediction:
    """A Prediction is the theory's account of one quantity at one n.

    Attributes
    ----------
    value, error
        The predicted value, and the numerical error of evaluating it.
    bulk_excess
        How far the predicted value lies above the base. It is negative for the risk, whose base is an upper bound.
    tail_shape
        A function of n to which an excess that comes from a tail is roughly proportional.
    share
        The part of the samples that is used up on learning one mode each.
    has_value
        False if the theory could not predict the quantity, and only the shapes mean anything.
    """

    value: mp.mpf
    error: mp.mpf
    bulk_excess: mp.mpf
    tail_shape: mp.mpf
    share: mp.mpf
    has_value: bool = True

    @property
    def base(self) -> mp.mpf:
        return self.value - self.bulk_excess

    @property
    def is_usable(self) -> bool:
        """Whether the value is above 0 and was evaluated well enough to guide a curve."""
        return self.has_value and bool(self.bulk_excess) and self.error < _WORST_ERROR * self.value

    @staticmethod
    def unknown(name: str, n: mp.mpf) -> Prediction:
        """Return what stands in where the theory has no answer. Its shape is midway among the usual powers of n."""
        shape = mp.sqrt(n) if name == "risk" else 1 / mp.sqrt(n)
        return Prediction(shape, mp.mpf(0), shape, shape, share=mp.mpf(1), has_value=False)

    def at_its_largest(self) -> Prediction:
        """Return the prediction with its value raised by its error, which it then no longer has."""
        largest = self.value + self.error
        return replace(self, value=largest, error=mp.mpf(0), bulk_excess=self.bulk_excess * largest / self.value)

    def without_value(self) -> Prediction:
        """Return a prediction whose base is 0, and whose two shapes are both the tail's."""
        return Prediction(self.tail_shape, mp.mpf(0), self.tail_shape, self.tail_shape, self.share, has_value=False)


@dataclass(frozen=True)
class Guide:
    """A Guide gives the bounds and the predictions of a `curve` of the theory. It runs inside `working_precision`."""

    curve: Curve
    _bounds: dict[tuple[str, sp.Expr], Estimate | NoAnswerError] = field(default_factory=dict)
    _predictions: dict[tuple[str, sp.Expr], Prediction | NoAnswerError] = field(default_factory=dict)
    _local_shapes: dict[sp.Expr, LocalShape | NoAnswerError] = field(default_factory=dict)
    _solutions: dict[sp.Expr, mp.mpf] = field(default_factory=dict)

    def bound(self, name: str, count: sp.Expr) -> Estimate:
        """Return a quantity of the catalogue, or raise NoAnswerError. `mse_lower` has its own form without noise."""
        noise, ridge = self.curve.setting.at(count)
        if name == "mse_lower" and noise == 0 and ridge == 0:
            name = "mse_lower_noise_free"
        return _remembered(self._bounds, (name, count), lambda: QUANTITIES[name].value(self.curve, count))

    def prediction(self, name: str, count: sp.Expr) -> Prediction:
        """Return the prediction of mse, risk, truth_bias or truth_variance, or raise NoAnswerError."""
        return _remembered(self._predictions, (name, count), lambda: self._predict(name, self.curve.point(count)))

    def local_shape(self, count: sp.Expr) -> LocalShape:
        """Return the third shape of an excess under test inputs, or raise NoAnswerError."""
        return _remembered(self._local_shapes, count, lambda: self._local_shape(self.curve.point(count)))

    def _local_shape(self, at: CurvePoint) -> LocalShape:
        T = self.curve.even_error
        ridge = max(at.ridge.value, _LEAST_RIDGE * self._trace)

        def samples_needed(z: mp.mpf) -> tuple[Estimate, None]:
            return Estimate(z * (ridge + max(T(z).value, 0)), 0), None

        lowest = at.n / (ridge + 2 * T(mp.mpf(0)).value)
        z = increasing_root(samples_needed, at.n, lowest, 2 * at.n / ridge, _DIGITS_OF_A_SHAPE).value
        error = T(z).value
        to_first_order = -z * T(z, derivative=1).value * error / (ridge + error)
        excess = max(error - T(at.n / ridge).value, to_first_order)
        if not 0 < excess <= 2 * error:
            raise NoAnswerError("The error under the test inputs is not known well enough at this n.")
        return LocalShape(excess, excess / error)

    def _predict(self, name: str, at: CurvePoint) -> Prediction:
        ridge = at.ridge.value
        rank = most_modes(self.curve)
        if not ridge and is_below_all_use(self.curve, at.n):
            raise NoAnswerError("Without a ridge, the eigenvalues that matter at this n are too small to be summed.")
        if not ridge and at.n >= rank:
            if not self.curve.source.rank:
                raise NoAnswerError("Without a ridge, the theory has no prediction once n exceeds the number of rows.")
            share = rank / at.n
        else:
            z = self._z(at)
            share = min(z * self._D(z, 1).value / at.n, mp.mpf(1))

        tail_shape = self.curve.even_error(at.n / self._trace).value
        if name == "risk":
            value, excess = self._risk(at, share)
            tail_shape *= at.n  # the risk sums the losses of n steps
        elif name == "mse" and ridge == at.s and at.s:
            value, excess = self._bayes_error(at, share)
        else:
            value = self._ridge_error(name, at)
            excess = value.value * share

        # The standard error of rows of data is about their population, whereas the curve is that of the rows
        # themselves.
        error = 0 if self.curve.source.is_sample else full_error(value)
        return Prediction(mp.mpf(value.value), mp.mpf(error), excess, tail_shape, share)

    def _bayes_error(self, at: CurvePoint, share: mp.mpf) -> tuple[Estimate, mp.mpf]:
        """Return Sollich's approximation D′(z), at z = (1 − share)n/s, and its excess over the bound D′(n/s)."""
        z = self._z(at)
        error = self.curve.even_error(z)
        if share < _SMALL_SHARE:
            return error, -z * self.curve.even_error(z, derivative=1).value * share
        return error, error.value - self.curve.even_error(at.n / at.s).value

    def _risk(self, at: CurvePoint, share: mp.mpf) -> tuple[Estimate, mp.mpf]:
        """Return the predicted risk, and its excess over the upper bound D(n/s)/2.

        The prediction sums the losses ½log(1 + ε/s) of n steps, for Sollich's approximation ε = D′(z) of the error.
        Since ε/(s + ε) is the share, that sum is ½[D(z) + n log(1 + ε/s) − n·share].
        """
        z = self._z(at)
        if share < _SMALL_SHARE:
            excess = -at.n * share**2 / 4
            return self._D(at.n / at.s, 0) / 2 + excess, excess
        error = self._D(z, 1).value
        risk = (self._D(z, 0) + at.n * (mp.log1p(error / at.s) - share)) / 2
        return risk, risk.value - self._D(at.n / at.s, 0).value / 2

    def _ridge_error(self, name: str, at: CurvePoint) -> Estimate:
        """Return the predicted error of ridge regression, or a part of it. `mse` is the average over the prior."""
        if name == "mse":
            return self._regression_on_the_prior.mse(at.n, at.s, at.ridge.value)
        return QUANTITIES[f"{name}_predicted"].value_at(at)

    @cached_property
    def _regression_on_the_prior(self) -> RidgeRegression:
        return replace(self.curve, target=None).regression

    def _z(self, at: CurvePoint) -> mp.mpf:
        if at.count not in self._solutions:
            self._solutions[at.count] = effective_z(self.curve.sums, at.n, at.ridge.value, self.curve.digits).value
        return self._solutions[at.count]

    def _D(self, z: mp.mpf, derivative: int) -> Estimate:
        return self.curve.sums.logdet(z, derivative)

    @cached_property
    def _trace(self) -> mp.mpf:
        return self._D(mp.mpf(0), 1).value


def full_error(estimate: Estimate) -> mp.mpf:
    """Return how far the truth may be from an Estimate, which may be several standard errors."""
    return mp.mpf(estimate.error) * (STANDARD_ERRORS if estimate.error_kind == "standard_error" else 1)


def _remembered(known: dict[Key, Answer | NoAnswerError], key: Key, compute: Callable[[], Answer]) -> Answer:
    """Return an answer that is computed only once. A refusal is kept too, since it may have taken long."""
    if key not in known:
        try:
            known[key] = compute()
        except NoAnswerError as refusal:
            known[key] = refusal
    answer = known[key]
    if isinstance(answer, NoAnswerError):
        raise answer
    return answer
