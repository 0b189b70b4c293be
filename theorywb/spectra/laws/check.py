"""The problem on the line whose eigenvalues check the law of a stationary kernel.

The user's own problem is often useless as a check. In several dimensions, or at a very short or long length scale, the
eigenvalues that can be resolved are still far from their law. What needs checking is the reading of the formulas, and
that does not depend on the dimension or the length. So the same law is applied to a *section* of the problem: its
leading terms, along one input, at a moderate length. `theory.growth.search` compares that with the eigenvalues.

The *profile* of a stationary kernel is its formula k(r) in the distance r. An *axis* is one input with its density, and
its *hull* is the length of the least interval that holds its support. An *envelope* is the factor a in a kernel a(x)
a(y) k(x − y). A *second kink* is one at some distance r > 0 that is as sharp as the kink at r = 0. The *level* of a
function is the volume on which it is above 1/z, at large z. It has the form size · z^power · (log z)^logs; see
`levels`. A density's level has a positive power only if its tails are heavy, and the kernel's only if it has a kink.
"""

from __future__ import annotations

import numpy as np
import sympy as sp

from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import DISTANCE, X, Y
from theorywb.spectra.core.growth import Growth, LawPrediction
from theorywb.spectra.laws.levels import NoLawError, deciding_sign
from theorywb.spectra.laws.regions import InputRegion, uniform_density
from theorywb.spectra.laws.stationary import StationaryProblem, problem_on_a_line
from theorywb.spectra.laws.tails import InputAxis

# The eigenvalues soon follow their law if the kernel's half-width is between these multiples of the density's
# interquartile range. They are tuned: a narrower kernel starts with a long plateau of eigenvalues, and a wider one has
# too few above rounding.
_SHORTEST_WIDTH = 0.4
_LONGEST_WIDTH = 2.0
# A kink is checked on an interval of so many half-widths, which is tuned in the same way.
_WIDTHS_IN_INTERVAL = 3

# The `slack` and `sharp` of the LawPrediction. They are tuned, and looser than the defaults, because most of these laws
# are approached only as fast as a logarithm grows.
_SLACK = 0.02
_SHARP = 0.08


def section_to_check(problem: StationaryProblem) -> StationaryProblem:
    """Return the problem's section, without parameters, along the input that has the heaviest tails."""
    profile = _deciding_terms(problem).xreplace(problem.values)
    source_axis = problem.axes[0] if problem.period else problem.heaviest_axis
    if problem.period:
        axis = InputAxis(uniform_density(problem.period.xreplace(problem.values)), {})
    elif _kink_decides(problem, source_axis):
        length = _to_two_digits(_WIDTHS_IN_INTERVAL * _half_width(profile))
        axis = InputAxis(uniform_density(min(length, problem.axes[0].hull.xreplace(problem.values))), {})
    else:  # the tails are a part of the law, so the density stays and the kernel is stretched to suit it
        axis = InputAxis(source_axis.sample_density, {}, source_axis.envelope.xreplace(problem.values))
        profile = profile.xreplace({DISTANCE: _moderating_stretch(profile, axis) * DISTANCE})

    # A kink such as −|r| is a covariance on an interval only together with its constant.
    keeps_constant = problem.kink and not axis.density.upper.is_infinite
    constant = problem.constant.xreplace(problem.values) if keeps_constant else sp.S.Zero
    return StationaryProblem(profile, (sp.S.One,), InputRegion((axis,)), {}, constant)


def prediction_on_a_line(problem: StationaryProblem, section: StationaryProblem, section_law: Growth) -> LawPrediction:
    """Return what the law says of the eigenvalues of the problem's section."""
    (axis,) = section.axes
    kernel = section.profile * axis.envelope * axis.envelope.xreplace({X: Y}) + section.constant
    is_unchanged = (section.profile, axis.density) == (problem.profile, problem.axes[0].density)
    is_the_problem_itself = problem.has_one_term and problem.dim == 1 and is_unchanged
    name = (
        "the asymptotic formula"
        if is_the_problem_itself
        else (
            "the asymptotic formula (for a test problem in one dimension, with the kernel's leading terms and a "
            "moderate length scale)"
        )
    )
    constant, order = section_law.terms[0]
    return LawPrediction(
        name,
        problem_on_a_line(kernel, axis.density, {}),
        float(constant),
        order,
        slower=_slower_powers(section),
        slack=section_law.relative_error + _SLACK,
        sharp=_SHARP,
    )


def _deciding_terms(problem: StationaryProblem) -> sp.Expr:
    """Return the part of the profile on which the law rests. Only the law for light tails drops any terms."""
    if problem.kink or problem.period or problem.heaviest_axis.level.power:
        return problem.profile
    return sp.Add(*problem.leading_smooth_terms)


def _kink_decides(problem: StationaryProblem, axis: InputAxis) -> bool:
    """Say whether what needs checking is a kink, or a pair of them, so that a uniform density will do."""
    if not problem.kink:
        return False
    return problem.second_kink is not None or deciding_sign(problem.spectral_level.power - axis.level.power) > 0


def _moderating_stretch(profile: sp.Expr, axis: InputAxis) -> sp.Rational:
    """Return the factor on r that brings the kernel's half-width within the moderate range for this input."""
    interquartile_range = float(np.ptp(axis.density.quantile(np.array([0.25, 0.75]))))
    if not interquartile_range > 0:
        raise NoLawError(
            "The inputs lie too close together, for their distance from 0, to check the rate against computed "
            "eigenvalues. Shift them so that they lie near 0."
        )
    width = _half_width(profile) / interquartile_range
    return _to_two_digits(width / np.clip(width, _SHORTEST_WIDTH, _LONGEST_WIDTH))


def _half_width(profile: sp.Expr) -> float:
    """Return the distance at which the kernel has first changed by half of k(0), or of its largest change if less."""
    r = np.geomspace(1e-60, 1e60, 2401)  # 20 points in each decade, over any length scale that is likely to occur
    values = floats(profile, {DISTANCE: r})
    change = np.nan_to_num(abs(values - values[0]))
    full_change = min(change.max(), abs(values[0]) or 1)
    return float(r[np.argmax(change >= full_change / 2)])


def _to_two_digits(number: float) -> sp.Rational:
    """Round a length to a short exact fraction, which keeps the section's formulas quick to work with."""
    return sp.Rational(f"{number:.2g}")


def _slower_powers(section: StationaryProblem) -> list[float]:
    """Return the power of z in a later term of D. There is one if the kink and the tails have different powers."""
    if section.period:
        return []
    of_tails = float(section.heaviest_axis.level.power)
    of_kink = float(section.spectral_level.power) if section.kink else 0.0
    lower = min(of_tails, of_kink)
    return [lower] if lower and of_tails != of_kink else []
