"""Two classes of kinked kernels whose formulas show that they can represent every smooth function."""

from __future__ import annotations

import sympy as sp
from flint import ctx

from theorywb.algebra.exact import factor
from theorywb.algebra.switches import resolved, sign_at
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.survey import inner_point
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.spectra.laws.analytic import vanishes_far_away
from theorywb.spectra.laws.choose import read_stationary
from theorywb.spectra.laws.widom import is_valid


def spans_a_sobolev_space(problem: Problem) -> bool:
    """Say whether the kernel is a stationary one with a spectral density like 1/|ω|^p, plus a smooth covariance."""
    form = read_stationary(problem)
    if form is None or form.kink is None or form.period is not None or form.axes[0].envelope != 1:
        return False
    if form.lag is not None or not form.has_smooth_trend or not vanishes_far_away(form.profile, form.values):
        return False
    # A trend that is taken off, as in a process that is conditioned on a value, leaves some functions out.
    return form.trend == 0 or is_valid(Problem(Kernel(form.trend, space=problem.kernel.space), problem.inputs))


def is_markov(problem: Problem) -> bool:
    """Say whether a kernel on an interval, without fixed breaks inside it, is u(min(x, y)) v(max(x, y))."""
    assert problem.survey
    if problem.survey.switch_set.curves:
        return False
    lower, upper = problem.survey.span
    middle = inner_point(lower, upper)
    with ctx.workprec(BITS):
        point = {X: balls(middle), Y: balls(inner_point(lower, middle))}
        below_the_diagonal = resolved(problem.kernel.expr, lambda switch: sign_at(point, switch))
    product = factor(sp.expand_power_exp(below_the_diagonal))
    return not product.as_independent(X, as_Add=False)[1].has(Y)
