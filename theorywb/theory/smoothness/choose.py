"""Which law Σθ_k²/(1 + zλ_k)^j obeys: one that is derived from the formulas if there is one, and otherwise a fit."""

from __future__ import annotations

import math
from dataclasses import replace

import sympy as sp

from theorywb.errors import MissingError
from theorywb.estimate import working_precision
from theorywb.model.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.model.stationary import summands
from theorywb.model.symbols import Z, formula_text
from theorywb.model.targets import Coefficients, Teacher
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.weighted import decay_formula, prior_multiple
from theorywb.spectra.widom import is_valid
from theorywb.theory.question import Question
from theorywb.theory.smoothness.coefficients import coefficient_laws
from theorywb.theory.smoothness.fit import confirmed_far_out, fitted_law
from theorywb.theory.smoothness.law import BY_COUNT, BY_FIT, Smoothness, added
from theorywb.theory.smoothness.roughness import Roughness, has_a_kink, roughness_of

_SAME_EXPONENT = 0.01  # a fitted exponent that is within this of a derived one is taken to equal it
_MOST_TERMS = 6  # of a teacher that is fitted term by term


def smoothness(question: Question, growth: Growth, power: int) -> list[Smoothness]:
    """Give a law for each range of the parameters. Raises MissingError if there is none."""
    source, target = question.subject.source, question.target
    multiple = sp.S.One if target is None else prior_multiple(source, target)
    if multiple is not None and not source.rank:
        return [_of_the_prior(multiple, growth, question, power)]
    with working_precision(None):
        if isinstance(target, Coefficients) and (laws := coefficient_laws(question, growth, power)):
            return laws
        if source.sample_values or question.sample_values.keys() - question.setting.parameters:
            raise MissingError("The smoothness of this true function is found only with a value for each parameter.")
        return [_of_a_function(question, growth, power)]


def _of_the_prior(multiple: sp.Expr, growth: Growth, question: Question, power: int) -> Smoothness:
    """Where θ_k² is a multiple of λ_k, the sum is that multiple of D′, or of (zD′)′."""
    constant, order = growth.leading(question.sample_values)
    slope = (constant * order.of(Z)).diff(Z)
    formula = slope if power == 1 else (Z * slope).diff(Z)
    error = math.inf if power == 2 and order.power == 0 else 0.0  # a geometric decay leaves a periodic factor
    words = "The true function is as smooth as a draw from the prior."
    return Smoothness(multiple * formula, 1 - order.power, words, BY_COUNT, error=error)


def _of_a_function(question: Question, growth: Growth, power: int) -> Smoothness:
    source, target = question.subject.source, question.target
    if isinstance(target, Coefficients) and decay_formula(source)[0] is not None:
        return confirmed_far_out(question, power, fitted_law(question, power))
    if source.problem is None or target is None or source.rank:
        return fitted_law(question, power)
    falls_like_a_power = growth.leading({})[1].power != 0
    if not falls_like_a_power and has_a_kink(source.problem, target):
        raise MissingError("The target has a kink and the kernel has none, so the bias falls like no power of n.")
    rough = roughness_of(source.problem, target, power)
    if rough and rough.is_leading:
        return rough.law

    # The sum is linear in the teacher, so each of its terms can be fitted alone, however faint it is.
    teachers = _terms_of(target) if isinstance(target, Teacher) else []
    if len(teachers) > 1:
        try:
            return added([smoothness(replace(question, target=term), growth, power)[0] for term in teachers])
        except MissingError:
            if not falls_like_a_power:
                raise
    return _fitted_unless_rougher(question, power, rough)


def _fitted_unless_rougher(question: Question, power: int, rough: Roughness | None) -> Smoothness:
    """Fit a law. If the fit has not come to a rough part that the formula shows, that part takes over later."""
    if rough is None:
        return fitted_law(question, power)
    try:
        fitted = fitted_law(question, power)
        if fitted.exponent < rough.law.exponent + _SAME_EXPONENT:
            return fitted
    except MissingError:
        if not rough.is_as_rough_as_a_step:  # something rougher may be why the fit is unsteady
            raise
    return replace(rough.law, theorem=rough.law.theorem + BY_FIT, is_fitted=True)


def _terms_of(teacher: Teacher) -> list[Teacher]:
    """Split a teacher into terms that are covariances. Terms that are none by themselves stay together."""
    kernel = teacher.kernel
    terms = [] if kernel.expr is None else summands(kernel.expr, kernel.space)
    if not 1 < len(terms) <= _MOST_TERMS:
        return [teacher]

    def alone(term: sp.Expr) -> Problem:
        return Problem(Kernel(term, text=formula_text(term), space=kernel.space), teacher.problem.inputs)

    groups = [term for term in terms if is_valid(alone(term))]
    rest = sp.Add(*(term for term in terms if term not in groups))
    if rest != 0:
        if not groups or not is_valid(alone(rest)):
            return [teacher]
        groups.append(rest)
    return [Teacher(alone(group), f"teacher {formula_text(group)}") for group in groups]
