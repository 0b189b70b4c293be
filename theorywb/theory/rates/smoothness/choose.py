"""Which law Σθ_k²/(1 + zλ_k)^j obeys: one that is derived from the formulas if there is one, and otherwise a fit."""

from __future__ import annotations

import math
from dataclasses import replace

import sympy as sp

from theorywb.base.errors import MissingError
from theorywb.base.estimate import working_precision
from theorywb.formulas.symbols import Z
from theorywb.model.problem import Problem
from theorywb.model.targets import Coefficients, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.given.weighted import decay_formula, prior_multiple
from theorywb.spectra.laws.spans import spans_a_sobolev_space
from theorywb.theory.question import Question
from theorywb.theory.rates.smoothness.coefficients import coefficient_laws
from theorywb.theory.rates.smoothness.fit import confirmed_far_out, fitted_law
from theorywb.theory.rates.smoothness.law import BY_COUNT, BY_FIT, Smoothness, added
from theorywb.theory.rates.smoothness.parts import has_a_faint_end, is_faint_in, main_and_faint, terms_of
from theorywb.theory.rates.smoothness.rough_law import Roughness
from theorywb.theory.rates.smoothness.roughness import has_a_kink, roughness_of
from theorywb.theory.rates.smoothness.span import order_by_span

_SAME_CONSTANT = 0.1  # two parts whose constants differ by more than this share cannot cancel
_SAME_EXPONENT = 0.01  # a fitted exponent that is within this of a derived one is taken to equal it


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
    slope = (constant * order.at(Z)).diff(Z)
    formula = slope if power == 1 else (Z * slope).diff(Z)
    error = math.inf if power == 2 and order.power == 0 else 0.0  # a geometric decay leaves a periodic factor
    words = "The true function is as smooth as a draw from the prior."
    return Smoothness(multiple * formula, 1 - order.power, words, BY_COUNT, error=error)


def _of_a_function(question: Question, growth: Growth, power: int) -> Smoothness:
    source, target = question.subject.source, question.target
    if isinstance(target, Coefficients) and decay_formula(source)[0] is not None:
        return confirmed_far_out(question, power, fitted_law(question, power))
    if source.problem is None or not isinstance(target, Teacher | Truth) or source.problem.inputs.is_discrete:
        return fitted_law(question, power)

    if source.rank:
        rough = order_by_span(source.problem, source.rank, target, power)
    else:
        if not _falls_like_a_power(growth) and has_a_kink(source.problem, target):
            raise MissingError("The target has a kink and the kernel has none, so the bias falls like no power of n.")
        rough = roughness_of(source.problem, target, power)
    if rough and rough.is_leading:
        return rough.law

    try:
        if isinstance(target, Teacher):
            law = _term_by_term(question, target, growth, power)
        else:
            law = _with_a_faint_part(question, main_and_faint(target, source.problem), growth, power)
    except MissingError:
        if rough is None or not rough.is_the_slowest:
            raise
        law = None
    if law is None or (rough is not None and not _is_as_slow(law, rough.law)):
        law = _fitted_unless_rougher(question, power, rough)
    if isinstance(target, Truth) and _overlooks_an_end(law, source.problem, target, growth):
        raise MissingError(
            "The true function is faint but not 0 at an end of the support. That part is learnt more slowly than "
            "a fit can show."
        )
    return law


def _overlooks_an_end(law: Smoothness, problem: Problem, truth: Truth, growth: Growth) -> bool:
    """Say whether a fit needs the eigenfunctions' boundary conditions to hold where it cannot see the function.

    Without those conditions γ is at most 1 + 1/p, where D grows like z^(1/p).
    """
    with_layers = 1 + growth.leading({})[1].power
    if not _falls_like_a_power(growth) or law.exponent < with_layers + _SAME_EXPONENT:
        return False
    return has_a_faint_end(truth, problem) and spans_a_sobolev_space(problem)


def _falls_like_a_power(growth: Growth) -> bool:
    return bool(growth.leading({})[1].power != 0)


def _is_as_slow(law: Smoothness, other: Smoothness) -> bool:
    return bool(law.exponent < other.exponent + _SAME_EXPONENT)


def _of_a_part(question: Question, part: Teacher | Truth, growth: Growth, power: int) -> Smoothness:
    return smoothness(replace(question, target=part), growth, power)[0]


def _hidden(part: Teacher | Truth, reason: MissingError) -> MissingError:
    return MissingError(f"The {part.what} is too faint for a fit to the whole, and has no law by itself. {reason}")


def _term_by_term(question: Question, teacher: Teacher, growth: Growth, power: int) -> Smoothness | None:
    """Add the laws of a teacher's terms, in which the sum is linear. None means that the whole is to be fitted."""
    terms = terms_of(teacher)
    if len(terms) == 1:
        return None
    laws = []
    for term in terms:
        try:
            laws.append(_of_a_part(question, term, growth, power))
        except MissingError as reason:
            if is_faint_in(term, teacher):
                raise _hidden(term, reason) from None
            if not _falls_like_a_power(growth):
                raise
    return added(laws) if len(laws) == len(terms) else None


def _with_a_faint_part(
    question: Question, parts: tuple[Truth, Truth] | None, growth: Growth, power: int
) -> Smoothness | None:
    """Give the law of a true function from those of its main and its faint part. None means that it has no such parts.

    The root of the sum is a norm of the function. So if one part is learnt more slowly, its law is that of the whole.
    """
    if parts is None:
        return None
    main, faint = parts
    try:
        main_law = _of_a_part(question, main, growth, power)
    except MissingError:
        main_law = None
    if main_law is not None and main_law.formula.is_number:  # nothing is slower than a part that is never learnt
        return None
    try:
        faint_law = _of_a_part(question, faint, growth, power)
    except MissingError as reason:
        raise _hidden(faint, reason) from None

    if main_law is not None and not _is_as_slow(faint_law, main_law):
        return main_law
    if main_law is not None and not _is_as_slow(main_law, faint_law):
        return faint_law
    whole = fitted_law(question, power)
    if _is_as_slow(whole, faint_law) or (main_law is not None and _may_cancel(main_law, faint_law)):
        return whole
    raise MissingError(f"The {faint.what} is learnt more slowly than a fit to the whole can show.")


def _may_cancel(first: Smoothness, second: Smoothness) -> bool:
    ratio = first.formula / second.formula
    return bool(ratio.is_number and abs(ratio - 1) < _SAME_CONSTANT)


def _fitted_unless_rougher(question: Question, power: int, rough: Roughness | None) -> Smoothness:
    """Fit a law. If the fit has not come to a rough part that the formula shows, that part takes over later."""
    if rough is None:
        return fitted_law(question, power)
    try:
        fitted = fitted_law(question, power)
        if _is_as_slow(fitted, rough.law):
            return fitted
    except MissingError:
        if not rough.is_the_slowest:  # something rougher may be why the fit is unsteady
            raise
    return replace(rough.law, theorem=rough.law.theorem + BY_FIT, is_fitted=True)
