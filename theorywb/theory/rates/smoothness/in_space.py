"""The law of Σθ_k²/(1 + zλ_k)^j from the roughest part of a target in several dimensions, or on a sphere.

A teacher's law is the integral of `roughness`. A true function with a term |distance|^a across a surface has
γ = (2a + 1)/p, as on the line, where the kernel's spectral density in all the dimensions falls like |ω|^−p.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.switches import CHOICES, switches
from theorywb.formulas.exponents import power as raised
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import Z, subexpressions
from theorywb.model.problem import Problem
from theorywb.model.targets import Target, Teacher
from theorywb.model.truth import SpaceFunction
from theorywb.spectra.laws import widom
from theorywb.spectra.laws.chords import sharpest_break
from theorywb.spectra.laws.levels import unit_ball, volume_factor
from theorywb.spectra.laws.spans import spans_a_sobolev_space
from theorywb.spectra.laws.stationary import read_stationary
from theorywb.spectra.sphere.decay import complete_decays, decays_by_parity
from theorywb.theory.rates.smoothness.law import added
from theorywb.theory.rates.smoothness.rough_law import UNKNOWN, Roughness, local_law, over_frequencies, teacher_words


def roughness_in_space(problem: Problem, target: Target, power: int) -> Roughness | None:
    if isinstance(target, Teacher):
        under_teacher = _teacher_on_a_sphere if problem.inputs.is_unit_sphere else _stationary_teacher
        return under_teacher(problem, target.problem, power)
    if isinstance(target, SpaceFunction) and target.expr is not None:
        return _break_across_a_surface(problem, target.expr, power)
    return None


def has_a_kink_in_space(problem: Problem, target: Target) -> bool:
    """Say whether the target has a kink or a step, and the kernel's formula has none."""
    kernel = problem.kernel
    if kernel.expr is None or switches(kernel.space.in_coordinates(kernel.expr), kernel.space.symbols):
        return False
    if isinstance(target, SpaceFunction):
        return target.expr is not None and sharpest_break(target.expr, problem.inputs, sp.oo) is not None
    if not isinstance(target, Teacher):
        return False
    if problem.inputs.is_unit_sphere:
        return bool(decays_by_parity(target.problem))
    form = read_stationary(target.problem)
    return form is not None and form.kink is not None


def _break_across_a_surface(problem: Problem, truth: sp.Expr, power: int) -> Roughness | None:
    """Give the order of the law. Its constant is an integral over the surface, which is not computed."""
    least_power = _least_possible_power(truth)
    break_power = sharpest_break(truth, problem.inputs, max(least_power, sp.S.Zero))
    if break_power is None:
        return None
    kink_power = _kink_power(problem)
    if kink_power is None:
        return None
    exponent = (2 * released(break_power) + 1) / kink_power
    if exponent > power:
        return None
    shape = over_frequencies(exponent, kink_power, power).as_independent(Z)[1]
    cause = f"The true function is not smooth across a surface. {UNKNOWN} is a positive constant."

    # Unbounded inputs are learnt slowly in their tails, and the faces of a support cost up to γ = 1 + 1/p.
    is_within_reach = problem.inputs.is_unit_sphere or (problem.inputs.is_bounded and exponent <= 1)
    is_leading = is_within_reach and break_power <= least_power
    return Roughness(local_law(UNKNOWN, shape, exponent, cause), bool(is_leading))


def _least_possible_power(truth: sp.Expr) -> sp.Expr:
    """Give a power that no break of the formula is below: 1 if it has only abs, min and max, and 0 with steps."""
    least = sp.S.One
    for part in subexpressions(truth):
        if isinstance(part, sp.sign | sp.floor):
            least = sp.S.Zero
            continue
        may_have_a_pole = part.is_Pow and part.exp.is_negative and not part.base.is_positive
        if may_have_a_pole or (not isinstance(part, CHOICES) and _is_singular_itself(part)):
            return -sp.oo
    return least


def _is_singular_itself(part: sp.Expr) -> bool:
    """Say whether the outermost operation of a formula, such as a root or a logarithm, can fail to be smooth."""
    if not (part.is_Pow or part.is_Function):
        return False
    # Symbols stand in for the arguments, so that the switches within them do not count.
    arguments = [argument if argument.is_number else sp.Dummy() for argument in part.args]
    outermost = part.func(*arguments)
    meanings = dict(zip(arguments, part.args, strict=True))
    return any(not switch.xreplace(meanings).is_positive for switch in switches(outermost, outermost.free_symbols))


def _kink_power(problem: Problem) -> sp.Expr | None:
    """Give the p of a kernel that is equally rough in all directions and can learn every function."""
    if problem.inputs.is_unit_sphere:
        decays = complete_decays(problem)
        return decays[0].power if decays and decays[0].power == decays[1].power else None
    form = read_stationary(problem)
    if form is None or form.kink is None or not spans_a_sobolev_space(problem):
        return None
    return released(form.kink.power) + form.dim - 1


def _teacher_on_a_sphere(problem: Problem, teacher: Problem, power: int) -> Roughness | None:
    """Sum over the degrees k of each parity, which has k^(d − 2)/(d − 2)! harmonics for each unit of k."""
    taught = decays_by_parity(teacher)
    learnt = complete_decays(problem) if taught else None
    if learnt is None:
        return None
    dim = problem.inputs.dim
    laws = []
    for parity, decay in taught.items():
        exponent = (decay.power - dim + 1) / learnt[parity].power
        if exponent <= power:
            constant = decay.amplitude * raised(learnt[parity].amplitude, -exponent) / sp.factorial(dim - 2)
            shape = over_frequencies(exponent, learnt[parity].power, power)
            laws.append(local_law(constant, shape, exponent, teacher_words(decay.power)))
    return Roughness(added(laws), True) if laws else None


def _stationary_teacher(problem: Problem, teacher: Problem, power: int) -> Roughness | None:
    """Give the law for two stationary kernels of the same distance."""
    own, other = read_stationary(problem), read_stationary(teacher)
    if not (own and other and own.kink and other.kink and own.metric == other.metric):
        return None
    dim = own.dim
    learnt, taught = widom.term_in_dimensions(own.kink, dim), widom.term_in_dimensions(other.kink, dim)
    exponent = released((taught.power - dim) / learnt.power)
    if exponent >= 1 or not spans_a_sobolev_space(problem):
        return None

    constant = dim * unit_ball(dim) / (2 * sp.pi) ** dim * taught.coefficient
    constant *= raised(learnt.coefficient / volume_factor(own.metric), -exponent)
    error = 0.0
    for factor in own.region.factors():
        integral, relative_error = factor.integral(1 - exponent)
        constant *= integral**factor.repeats
        error += relative_error * factor.repeats
    shape = over_frequencies(exponent, released(learnt.power), power)
    law = local_law(constant, shape, exponent, teacher_words(taught.power), error)
    is_bounded = all(axis.hull.is_finite for axis in own.axes)
    return Roughness(law, other.has_smooth_trend and (is_bounded or teacher.largest_variance is not None))
