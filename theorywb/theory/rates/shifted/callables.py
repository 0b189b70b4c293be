"""The law for a kernel with a kink on the line, if the training or the test density is a Python function.

Only a formula shows where a density vanishes, and how fast. So this gives just the plain case, in which the integral of
the local formula converges, and finds that out by quadrature.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, MissingError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import X
from theorywb.intervals.line_function import LineFunction
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS, FLOAT_ROUNDING
from theorywb.theory.rates.shifted.law import ErrorLaw, ParameterCase
from theorywb.theory.rates.shifted.line import read_kink
from theorywb.theory.rates.shifted.local import LocalVariance, prior_variance, require_values
from theorywb.theory.rates.shifted.unlearnt import UNKNOWN_LIMIT

_WIDEST = 0.01  # an integral with a larger relative error may be divergent; tuned
_TRIAL_POINTS = 4000  # of the test inputs, among which one beyond the training inputs is looked for; tuned for time

_NEEDS_FORMULAS = (
    "The rate under these test inputs depends on where the densities vanish, which only their formulas show. Give each "
    "density as a formula, and not as a Python function."
)


def has_callable_density(test: ProblemUnderTest) -> bool:
    """Say whether both inputs have a density on the line, and either is a Python function."""
    if not (test.inputs.is_line and test.training.inputs.is_line):
        return False
    return test.density.shape.expr is None or test.training.density.shape.expr is None


def law_by_quadrature(test: ProblemUnderTest, case: ParameterCase) -> ErrorLaw | None:
    """Return the law of a problem that `has_callable_density`; None if the kernel shows no kink."""
    require_values(sp.Tuple(*test.parameters), test.kernel.space)
    f = test.training.density
    kink, period = read_kink(test.kernel, f, test.density, case)
    if kink is None:
        return None
    if period is not None:
        raise MissingError(_NEEDS_FORMULAS)
    local = LocalVariance(kink)
    a = float(local.a)

    points = test.inputs.sample(_TRIAL_POINTS)
    outside = points[~f.contains(points)]
    if np.any(floats(local.strength, {X: outside}) * np.ones(len(outside)) > 0):
        return replace(UNKNOWN_LIMIT, kinks=(kink,))

    mean = _mean_of_local_formula(local.strength, a, test)
    if not test.kernel.structure.is_stationary:  # a smoother part must not decide the rate; see `KinkOnLine`
        _mean_of_local_formula(prior_variance(test.kernel), a, test)
    relative_error = float(mean.error / mean.value + f.factor.error / f.factor.value) + FLOAT_ROUNDING
    law = local.law(local.unit * sp.Float(mean.value, FLOAT_DIGITS), relative_error)
    return replace(law, holds_for_true_error=test.inputs.is_bounded, kinks=(kink,))


def _mean_of_local_formula(strength: sp.Expr, a: float, test: ProblemUnderTest) -> Estimate:
    """Return the mean of strength^a f^(a − 1) over the test inputs. Raises MissingError if it may be infinite."""

    def local_formula(x: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return abs(floats(strength, {X: x})) ** a * test.training.density(x) ** (a - 1)

    try:
        mean = test.density.integral(LineFunction(None, local_formula, "local formula"))
    except InputError:
        raise MissingError(_NEEDS_FORMULAS) from None
    if not mean.error < _WIDEST * mean.value:
        raise MissingError(_NEEDS_FORMULAS)
    return mean
