"""How the observations of a learning curve are made and used: the likelihood, the noise variance and the ridge."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from theorywb.base.errors import InputError, suggestion
from theorywb.formulas import formula
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import NOISE_VARIANCE, N, Values

LIKELIHOODS = ("gaussian", "logistic")
# The relative entropy of two labels is at most (θ − θ*)²/8, which is that of Gaussian noise with this variance.
LOGISTIC_NOISE = sp.Integer(4)
NEEDS_NOISE = "It needs a noise variance above 0."
NEEDS_MATCH = (
    "It holds only for the learner that knows the prior and the noise, whose ridge is the noise variance. For this "
    "ridge, give a true function or a teacher."
)


@dataclass(frozen=True)
class Setting:
    """The learner predicts k(x)ᵀ(K + ridge·I)⁻¹y. Both are formulas in N; a `ridge` of None is the best one."""

    noise: sp.Expr
    ridge: sp.Expr | None
    text: str

    @staticmethod
    def read(
        noise_variance: Any,
        ridge: Any = None,
        values: Mapping[str, Any] | None = None,
        likelihood: str = "gaussian",
        symbolic: bool = False,
    ) -> Setting:
        """Unless `symbolic`, each parameter needs one of the `values`."""
        if likelihood not in LIKELIHOODS:
            raise InputError(f"Unknown likelihood {likelihood!r}. {suggestion(str(likelihood), LIKELIHOODS)}")
        if likelihood == "logistic":
            if noise_variance is not None or ridge is not None:
                raise InputError("The sigmoid model has no noise variance or ridge: leave out --noise-variance.")
            return Setting(LOGISTIC_NOISE, LOGISTIC_NOISE, "sigmoid model")
        if noise_variance is None:
            raise InputError("Give the variance of the noise, with --noise-variance.")
        scope = formula.Scope({"n": N, "noise_variance": NOISE_VARIANCE}, formula.assigned(values))
        noise = _amount(noise_variance, scope, "The noise variance")
        found = Setting(noise, noise, f"noise variance {noise_variance}")
        if isinstance(ridge, str) and ridge.strip().lower() == "best":
            found = Setting(noise, None, f"{found.text}, the best ridge")
        elif ridge is not None:
            own = _amount(ridge, replace(scope, variables={"n": N, "noise_variance": noise}), "The ridge")
            found = Setting(noise, own, f"{found.text}, ridge {ridge}")
        if not symbolic and found.parameters:
            names = ", ".join(sorted(map(str, found.parameters)))
            raise InputError(
                f"The noise variance and the ridge must be numbers or formulas in n; {names} has no value."
            )
        return found

    @property
    def parameters(self) -> set[sp.Symbol]:
        return sp.Tuple(self.noise, self.ridge or 0).free_symbols - {N}

    @property
    def is_matched(self) -> bool:
        return self.ridge == self.noise

    @property
    def is_plain(self) -> bool:
        """Whether the ridge is the noise variance, which is positive and does not change with n."""
        return self.is_matched and bool(self.noise.is_positive) and not self.noise.has(N)

    def for_the_prior(self) -> Setting:
        """Without a true function, the best ridge is the noise variance."""
        return replace(self, ridge=self.noise) if self.ridge is None else self

    def substituted(self, values: Values) -> Setting:
        ridge = None if self.ridge is None else substituted(self.ridge, values)
        return replace(self, noise=substituted(self.noise, values), ridge=ridge)

    def at(self, n: sp.Expr) -> tuple[sp.Expr, sp.Expr | None]:
        found = self.substituted({N: n})
        for what, value in (("The noise variance", found.noise), ("The ridge", found.ridge)):
            if value is not None and not (value.is_real and value >= 0):
                raise InputError(f"{what} must be a finite number that is not negative, and at n = {n} it is {value}.")
        return found.noise, found.ridge


def _amount(given: Any, scope: formula.Scope, what: str) -> sp.Expr:
    try:
        found = formula.expression(given, scope)
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    if found.is_infinite or found.is_negative or not (found.is_nonnegative or found.has(N)):
        raise InputError(f"{what} must be positive or 0, and finite, not {given}.")
    return found
