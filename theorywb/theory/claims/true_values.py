"""Proved bounds that can stand in for the true error `mse` and the true `risk`, which cannot be computed.

Each bound is a formula in D(z) = Σ log(1 + zλ_k). If a claim is monotone in the true value, then the claim with the
right bound in its place is a stronger one, and a proof of that proves the original.

D says nothing about the error under test inputs of another distribution. The bounds are then the named quantities
`mse_lower` and `mse_upper` themselves.
"""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp
from flint import ctx
from sympy.core.function import AppliedUndef

from theorywb.formulas.enclosure import BITS, Interval, NotRealError
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.monotonicity import directions
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.statement import Statement
from theorywb.theory.language import Logdet
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.question import Question

# The quantities that are at most the leave-one-out bound.
_BELOW_LEAVE_ONE_OUT = ("mse", "mse_upper", "mse_upper_leave_one_out")


class StandIn(NamedTuple):
    """A StandIn is a `formula` that bounds a quantity, with a sentence that gives the `reason`."""

    formula: sp.Expr
    reason: str


def stand_in(quantity: sp.Expr, question: Question, is_upper: bool) -> StandIn | None:
    """Return an upper or a lower bound on an ingredient, or None unless it is a named quantity that has one."""
    setting = question.setting
    problem = question.subject.source.problem
    if not isinstance(quantity, AppliedUndef) or not setting.is_matched or not setting.noise.is_positive:
        return None
    if problem is not None and not problem.inputs.has_exactly_unit_mass:
        return None  # the theorems are about samples from a probability density

    if question.test:
        return _named_bound(quantity, is_upper)

    (n,) = quantity.args
    s = setting.noise
    if quantity.name == "risk" and is_upper:
        return StandIn(Logdet(0, n / s) / 2, "By Jensen's inequality, risk ≤ information.")
    if quantity.name == "mse" and not is_upper:
        return StandIn(Logdet(1, n / s), "By Opper and Vivarelli's theorem, mse ≥ mse_lower.")
    if quantity.name in _BELOW_LEAVE_ONE_OUT and is_upper and problem is not None:
        variance = problem.inputs.constant_variance(problem.kernel)
        if variance is not None:
            return StandIn(
                (1 + variance / s) * Logdet(1, (n + 1) / s),
                f"By the leave-one-out bound, {quantity.name} ≤ (1 + K(x, x)/s) D′((n + 1)/s), where s is the noise "
                "variance.",
            )
    return None


def _named_bound(quantity: AppliedUndef, is_upper: bool) -> StandIn | None:
    """Return the named quantity that bounds the true error under test inputs, or None for any other quantity."""
    if quantity.name != "mse":
        return None
    if is_upper:
        name = "mse_upper"
        reason = "No predictor has a smaller error than the posterior mean, which gives mse ≤ mse_upper."
    else:
        name = "mse_lower"
        reason = "By Jensen's inequality at each test input, mse ≥ mse_lower."
    return StandIn(sp.Function(name, real=True)(*quantity.args), reason)


class StrongerClaim(NamedTuple):
    """A StrongerClaim is a `claim` that implies another one, for a `reason` in full sentences."""

    claim: Statement
    reason: str


def with_bounds_for_true_values(comparer: Comparer, variable_range: SearchRange) -> StrongerClaim | None:
    """Return an inequality with a bound in place of each named quantity, or None unless each has a suitable one."""
    claim = comparer.in_logdet
    quantities = [part for part in claim.ingredients if isinstance(part, AppliedUndef) and part.name in QUANTITIES]
    if comparer.averages_over_test_inputs:  # the quantities that can be computed stay, since they are the bounds
        quantities = [quantity for quantity in quantities if QUANTITIES[quantity.name].between]
    is_nested = any(argument.has(AppliedUndef) for part in claim.ingredients for argument in part.args)
    if not quantities or is_nested:
        return None

    with ctx.workprec(BITS):
        box = {variable_range.symbol: Interval.between(variable_range.low, variable_range.high)}
        try:
            direction_of = directions(claim.difference, box)
        except NotRealError:
            return None

    formulas = {}
    reasons = []
    for quantity in quantities:
        direction = direction_of.get(quantity, 0)
        bound = stand_in(quantity, comparer.instances.general.question, is_upper=direction < 0)
        if not direction or bound is None:
            return None
        formulas[quantity] = bound.formula
        reasons.append(bound.reason)
    stronger = claim.with_sides_rewritten(lambda side: side.xreplace(formulas))
    return StrongerClaim(stronger, " ".join([*reasons, "So it is enough to prove the claim with that bound."]))
