"""Two classes of kernels with a kink, whose formulas show that they can represent every smooth function.

The rate at which a true function is learnt can be read from its roughness only if the kernel leaves nothing smooth out.
That holds for a stationary kernel whose spectral density falls like 1/|ω|^p, since its functions form a Sobolev space.
It holds too for the kernel of a Markov process, except at an end of the interval where the variance is 0.

The *profile* of a stationary kernel is its formula k(r) in the distance r. Its *trend* is the sum of its terms of
finite rank. An *envelope* is the factor a in a kernel a(x) a(y) k(x − y). A *second kink* is one at some distance r > 0
that is as sharp as the kink at r = 0.
"""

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
from theorywb.spectra.laws.parameters import is_valid
from theorywb.spectra.laws.stationary import StationaryProblem, read_stationary


def spans_a_sobolev_space(problem: Problem) -> bool:
    """Say whether the kernel is a stationary one with a spectral density like 1/|ω|^p, plus a smooth covariance."""
    stationary = read_stationary(problem)
    if stationary is None or not _has_one_plain_kink(stationary):
        return False
    # A profile that does not tend to 0 has atoms in its spectrum, and so has more than a spectral density.
    if not stationary.has_smooth_trend or not vanishes_far_away(stationary.profile, stationary.values):
        return False
    if stationary.trend == 0:
        return True
    # A trend that is subtracted, as in a process that is conditioned on a value, leaves some functions out.
    return is_valid(Problem(Kernel(stationary.trend, space=problem.kernel.space), problem.inputs))


def _has_one_plain_kink(problem: StationaryProblem) -> bool:
    """Say whether the kernel has a kink, and no period, envelope or second kink, any of which may leave gaps."""
    if problem.kink is None or problem.period is not None:
        return False
    return problem.axes[0].envelope == 1 and problem.second_kink is None


def is_markov(problem: Problem) -> bool:
    """Say whether a kernel on an interval, without fixed breaks inside it, is u(min(x, y)) v(max(x, y)).

    It is if its only kink is the diagonal, and its formula for y < x is a function of x times a function of y.
    """
    assert problem.survey
    if problem.survey.switch_set.curves:
        return False
    lower, upper = problem.survey.span
    middle = inner_point(lower, upper)
    with ctx.workprec(BITS):
        point = {X: balls(middle), Y: balls(inner_point(lower, middle))}
        below_the_diagonal = resolved(problem.kernel.expr, lambda switch: sign_at(point, switch))
    _, factors_with_x = factor(sp.expand_power_exp(below_the_diagonal)).as_independent(X, as_Add=False)
    return not factors_with_x.has(Y)
