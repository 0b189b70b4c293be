"""Every named quantity of one learning curve, at any n."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import sympy as sp

from theorywb.base.errors import MissingError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import as_mpf
from theorywb.model.setting import NEEDS_MATCH, NEEDS_NOISE, Setting
from theorywb.model.targets import Target
from theorywb.output.curves import Kind
from theorywb.spectra.core.any_sum import AnySum
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source
from theorywb.theory.curves.learning import GAIN_KINDS, MSE_KINDS, Learner
from theorywb.theory.curves.noise_free import noise_free_lower
from theorywb.theory.curves.quantities import QUANTITIES
from theorywb.theory.curves.ridge import RidgeRegression, effective_z
from theorywb.theory.growth.search import find_growth

PREDICTED: dict[str, Kind] = dict.fromkeys(
    ("truth_mse_predicted", "truth_bias_predicted", "truth_variance_predicted"), "approximation"
)
TRUTH_KINDS: dict[str, Kind] = {"truth_risk_upper": "upper", "truth_gibbs_squared_lower": "lower", **PREDICTED}
NOISE_FREE = "mse_lower_noise_free"
KINDS: dict[str, Kind] = {
    **{name: quantity.kind for name, quantity in QUANTITIES.items()},
    **MSE_KINDS,
    NOISE_FREE: "lower",
    **TRUTH_KINDS,
    "ridge": "value",
    **GAIN_KINDS,
}
_WITHOUT_NOISE = ("mse_lc", "mse_upper_projection", "mse_upper")
# The noise variances that stand in for none are powers of 10: each down to so many decades below the trace, then fewer.
_EVERY_DECADE = 30
_SPARSE_DECADES = 5


def why_not(name: str, is_matched: bool, has_noise: bool) -> str | None:
    """Why a quantity does not apply to a setting, if it does not."""
    if name in (*PREDICTED, NOISE_FREE, "ridge"):
        return None
    if not is_matched:
        return NEEDS_MATCH
    return None if has_noise or name in _WITHOUT_NOISE else NEEDS_NOISE


@dataclass(frozen=True)
class Curve:
    """Its methods run inside `working_precision`.

    `limited` collects the results that fall short of the digits only because a step works in doubles.
    """

    source: Source
    setting: Setting
    digits: int
    target: Target | None = None
    limited: list[Estimate] = field(default_factory=list)
    _learners: dict[mp.mpf, Learner] = field(default_factory=dict)
    _best: dict[sp.Expr, Estimate] = field(default_factory=dict)

    @cached_property
    def sums(self) -> Refiner:
        return Refiner(self.source, self.digits + 2)

    @cached_property
    def regression(self) -> RidgeRegression:
        return RidgeRegression(self.source, self.sums, self.target, self.digits)

    @cached_property
    def _growth(self) -> Growth:
        return find_growth(self.source, "auto")

    def total(self, g: sp.Expr) -> Estimate:
        return AnySum(self.source, self.sums, g, lambda: self._growth).total()

    def learner(self, s: mp.mpf) -> Learner:
        return self._learners.setdefault(s, Learner(self.source, s, self.digits, self.sums, self.limited))

    def ridge(self, count: sp.Expr) -> Estimate:
        noise, ridge = self.setting.at(count)
        if ridge is not None:
            return Estimate(value := as_mpf(ridge), value * mp.eps, "bound")
        if count not in self._best:
            self._best[count] = self.regression.best_ridge(as_mpf(count), as_mpf(noise))
            self.limited.append(self._best[count])
        return self._best[count]

    def supported_n(self, count: sp.Expr) -> float | None:
        """For rows of data, the n up to which they speak for their population under the ridge of this count."""
        if (z := self.source.supported_n(2.0**100)) is None or self.setting.is_plain or z == mp.inf:
            return self.source.supported_n(float(self.setting.noise)) if self.setting.is_plain else z
        z = mp.ldexp(z, -100)
        return int(z * (self.ridge(count).value + self.sums.logdet(z, 1).value))

    def value(self, name: str, count: sp.Expr) -> Estimate:
        """Raises MissingError, with the reason, if it does not apply or lacks an ingredient."""
        noise, ridge = self.setting.at(count)
        n, s = as_mpf(count), as_mpf(noise)
        if reason := why_not(name, noise == ridge, noise != 0):
            raise MissingError(reason)
        if name in QUANTITIES:
            return QUANTITIES[name].formula(self.sums.logdet, n, s)
        if name == "ridge":
            return self.ridge(count)
        if name == NOISE_FREE:
            return noise_free_lower(self.source, self.sums, int(count), self.total)
        if name in TRUTH_KINDS:
            return self._of_truth(name, n, s, self.ridge(count).value)
        if s or name == "mse_upper_projection":
            return getattr(self.learner(s), name)(n)
        if n >= (self.source.rank or mp.inf) and name == "mse_lc":
            return Estimate(mp.mpf(0), mp.mpf(0), "bound")
        likely = n / effective_z(self.sums, min(n, (self.source.rank or mp.inf) - 0.5), s, self.digits)
        if name == "mse_lc":
            return likely
        return self._upper_without_noise(n, likely.value)

    def _upper_without_noise(self, n: mp.mpf, likely: mp.mpf) -> Estimate:
        """Give the least `mse_upper` at any noise variance of a fixed grid, from the `likely` error upwards.

        The error without noise is below each of them. A larger n has more of the grid, so the result cannot rise.
        """
        bounds = [self.learner(mp.mpf(0)).trace]
        with suppress(MissingError):
            bounds.append(self.learner(mp.mpf(0)).mse_upper_projection(n))
        top = int(mp.ceil(mp.log10(bounds[0].value))) + 1
        for decades in range(top - int(mp.nint(mp.log10(likely))), -1, -1):
            if decades > _EVERY_DECADE and decades % _SPARSE_DECADES:
                continue
            learner = self.learner(mp.mpf(10) ** (top - decades))
            if learner.D(n / learner.s, 1).value >= min(bound.value for bound in bounds):
                break  # mse_lower at this noise variance is no better, and it rises with the noise
            bounds.append(learner.mse_upper(n))
        return min(bounds, key=lambda bound: bound.value + bound.error)

    def _of_truth(self, name: str, n: mp.mpf, s: mp.mpf, ridge: mp.mpf) -> Estimate:
        D, own = self.sums.logdet, self.regression
        if name == "truth_risk_upper":  # eq. 14 as derived
            return (D(n / s, 0) + own.resolvent(n / s, 1) * (n / s)) / 2
        if name == "truth_gibbs_squared_lower":  # eq. 18
            return (D(2 * n / s, 1) + own.resolvent(2 * n / s, 2)) / (4 * s)
        if name == "truth_bias_predicted":
            return own.bias(n, ridge)
        return own.variance(n, s, ridge) if name == "truth_variance_predicted" else own.mse(n, s, ridge)
