"""The law of S(z) = Σθ_k²/(1 + zλ_k)^j from the roughest part of a target in several dimensions, or on a sphere.

The learner's kernel must have a kink, and be equally rough in all directions: its spectral density in the d dimensions
falls like |ω|^−p, or on a sphere its eigenvalues fall like the power p of the degree. It must also be able to represent
every smooth function. Then S is of the order z^−γ, for three kinds of target.

    a stationary teacher with the spectral density |ω|^−q             γ = (q − d)/p, with its constant
    a teacher on the sphere whose eigenvalues fall like degree^−q     γ = (q − d + 1)/p, with its constant
    a function with a term |distance|^σ across a surface              γ = (2σ + 1)/p, as on the line

A step has σ = 0, and a kink σ = 1. `rough_law` has the integral from which these follow.

The power j is 2 for the bias, and 1 for the bound on the cumulative risk. S cannot fall faster than z^−j.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.switches import CHOICES, switches
from theorywb.formulas.exponents import power as raised
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import subexpressions
from theorywb.model.problem import Problem
from theorywb.model.targets import Target, Teacher
from theorywb.model.truth import SpaceFunction
from theorywb.spectra.laws import widom
from theorywb.spectra.laws.chords import sharpest_break
from theorywb.spectra.laws.levels import unit_ball, volume_factor
from theorywb.spectra.laws.spans import spans_a_sobolev_space
from theorywb.spectra.laws.stationary import read_stationary
from theorywb.spectra.sphere.decay import complete_decays, decays_by_parity
from theorywb.theory.rates.smoothness.law import sum_of_laws
from theorywb.theory.rates.smoothness.rough_law import (
    Roughness,
    frequency_integral,
    local_law,
    local_order,
    note_on_teacher,
)


def roughness_in_space(problem: Problem, target: Target, j: int) -> Roughness | None:
    """Return the law of the target's roughest part, or None if it is of none of the module's three kinds."""
    if isinstance(target, Teacher):
        if problem.inputs.is_unit_sphere:
            return _roughness_of_teacher_on_sphere(problem, target.problem, j)
        return _roughness_of_stationary_teacher(problem, target.problem, j)
    if isinstance(target, SpaceFunction) and target.expr is not None:
        return _roughness_across_a_surface(problem, target.expr, j)
    return None


def has_an_unmatched_kink_in_space(problem: Problem, target: Target) -> bool:
    """Say whether the target is found to have a kink or a step, while the kernel's formula is analytic throughout."""
    kernel = problem.kernel
    if kernel.expr is None or switches(kernel.space.in_coordinates(kernel.expr), kernel.space.symbols):
        return False
    if isinstance(target, SpaceFunction):
        return target.expr is not None and sharpest_break(target.expr, problem.inputs, sp.oo) is not None
    if not isinstance(target, Teacher):
        return False
    if problem.inputs.is_unit_sphere:
        return bool(decays_by_parity(target.problem))
    stationary = read_stationary(target.problem)
    return stationary is not None and stationary.kink is not None


def _roughness_across_a_surface(problem: Problem, truth: sp.Expr, j: int) -> Roughness | None:
    """Return the order z^−γ, with γ = (2σ + 1)/p, for the least σ with a term |distance|^σ across a surface.

    The constant is an integral over the surface, which is not computed. None means that no such surface was found, that
    the kernel has no p, or that γ is above j. The search may miss a surface, so the law is known to lead only if the
    formula allows no smaller σ than the one that was found.
    """
    least_possible = _least_possible_break(truth)
    sigma = sharpest_break(truth, problem.inputs, max(least_possible, sp.S.Zero))
    if sigma is None:
        return None
    p = _spectral_power(problem)
    if p is None:
        return None
    gamma = (2 * released(sigma) + 1) / p
    if gamma > j:
        return None
    law = local_order(frequency_integral(gamma, p, j), gamma, "The true function is not smooth across a surface.")

    # The rest of the function may be slower. Unbounded inputs are learnt slowly in their tails, and at the faces of a
    # bounded support a smooth function is only known to reach γ = 1. A sphere has neither.
    rest_is_faster = problem.inputs.is_unit_sphere or (problem.inputs.is_bounded and gamma <= 1)
    return Roughness(law, is_leading=bool(rest_is_faster and sigma <= least_possible))


def _least_possible_break(truth: sp.Expr) -> sp.Expr:
    """Return a σ that no break of the formula is below, judging by the functions in it.

    It is 1 if only abs, min and max can cause a break, and 0 if there are also signs or floors. It is −∞, for unknown,
    if a pole, a root or a logarithm can.
    """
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
    """Say whether the outermost operation of a formula, such as a root or a logarithm, can fail to be smooth.

    It can fail only at a zero of one of its switches, such as the argument of the root. A positive switch has none.
    """
    if not (part.is_Pow or part.is_Function):
        return False
    # Symbols stand in for the arguments, so that the switches within them do not count.
    stand_ins = [argument if argument.is_number else sp.Dummy() for argument in part.args]
    outermost = part.func(*stand_ins)
    arguments = dict(zip(stand_ins, part.args, strict=True))
    return any(not switch.xreplace(arguments).is_positive for switch in switches(outermost, outermost.free_symbols))


def _spectral_power(problem: Problem) -> sp.Expr | None:
    """Return the p of the learner's kernel, or None unless it meets the hypotheses at the top of the module."""
    if problem.inputs.is_unit_sphere:
        decays = complete_decays(problem)
        if not decays or decays[0].power != decays[1].power:  # the even and the odd degrees must fall alike
            return None
        return decays[0].power
    stationary = read_stationary(problem)
    if stationary is None or stationary.kink is None or not spans_a_sobolev_space(problem):
        return None
    # The kink's own power is that along a line. Each further dimension adds 1.
    return released(stationary.kink.power) + stationary.dim - 1


def _roughness_of_teacher_on_sphere(problem: Problem, teacher: Problem, j: int) -> Roughness | None:
    """Return the law for two kernels of the angle on the unit sphere in d dimensions, or None if there is none.

    The spherical harmonics are the eigenfunctions of both. Over the degrees k of one parity, let the learner have the
    eigenvalues c/k^p and the teacher t/k^q. That parity has k^(d−2)/(d − 2)! harmonics for each unit of k, so it adds

        t c^−γ/(d − 2)! · ∫k^(−1−pγ)/(1 + zk^−p)^j dk,     with γ = (q − d + 1)/p,

    provided that γ ≤ j. Every degree must have a positive eigenvalue under the learner.
    """
    teacher_decays = decays_by_parity(teacher)
    learner_decays = complete_decays(problem) if teacher_decays else None
    if learner_decays is None:
        return None
    d = problem.inputs.dim
    laws = []
    for parity, (t, q) in teacher_decays.items():
        c, p = learner_decays[parity]
        gamma = (q - d + 1) / p
        if gamma <= j:
            constant = t * raised(c, -gamma) / sp.factorial(d - 2)
            laws.append(local_law(constant, frequency_integral(gamma, p, j), gamma, note_on_teacher(q)))
    return Roughness(sum_of_laws(laws), is_leading=True) if laws else None


def _roughness_of_stationary_teacher(problem: Problem, teacher: Problem, j: int) -> Roughness | None:
    """Return the law for two stationary kernels with kinks in the same distance, or None if there is none.

    With the spectral densities c/|ω|^p of the learner and t/|ω|^q of the teacher, and the density f of the inputs,

        S ~ A/(2π)^d · t c^−γ ∫f^(1−γ) dx · ∫ω^(−1−pγ)/(1 + zω^−p)^j dω,     with γ = (q − d)/p,

    where A is the area of the unit sphere. It needs γ < 1, since beyond that the faces of the support may count for as
    much. The law leads if the teacher's other terms are smooth, and cannot grow without bound in the tails.
    """
    learner_form = read_stationary(problem)
    teacher_form = read_stationary(teacher)
    if not (learner_form and teacher_form and learner_form.kink and teacher_form.kink):
        return None
    if learner_form.metric != teacher_form.metric:
        return None
    d = learner_form.dim
    learner_term = widom.term_in_dimensions(learner_form.kink, d)
    teacher_term = widom.term_in_dimensions(teacher_form.kink, d)
    gamma = released((teacher_term.power - d) / learner_term.power)
    if gamma >= 1 or not spans_a_sobolev_space(problem):
        return None

    constant = d * unit_ball(d) / (2 * sp.pi) ** d * teacher_term.coefficient
    # Frequencies are measured in the kernels' own distance, in which the density f is divided by the volume factor.
    constant *= raised(learner_term.coefficient / volume_factor(learner_form.metric), -gamma)
    error = 0.0
    for density_factor in learner_form.region.factors():
        integral, relative_error = density_factor.integral(1 - gamma)
        constant *= integral**density_factor.repeats
        error += relative_error * density_factor.repeats
    over_frequencies = frequency_integral(gamma, released(learner_term.power), j)
    law = local_law(constant, over_frequencies, gamma, note_on_teacher(teacher_term.power), error)

    inputs_are_bounded = all(axis.hull.is_finite for axis in learner_form.axes)
    is_leading = teacher_form.has_smooth_trend and (inputs_are_bounded or teacher.largest_variance is not None)
    return Roughness(law, is_leading)
