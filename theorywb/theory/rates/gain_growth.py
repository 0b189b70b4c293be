"""How the worst-case information gain grows: as `information` does under the best density on the support."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.formulas.symbols import X, Z
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.core.source import Source
from theorywb.spectra.geometries import source_of
from theorywb.spectra.laws import widom
from theorywb.spectra.laws.analytic import vanishes_far_away
from theorywb.theory.growth.search import find_growth

_BEST = Theorem(
    "The worst-case gain has the leading term of information under the density on the support that makes the constant "
    "of that law largest.",
    is_proved=False,
)
_APART = Theorem("On an unbounded support, inputs far apart give n independent observations.", is_proved=True)


def worst_case_growth(source: Source, noise: sp.Expr) -> Growth:
    """That of 2γ_n, in z = n/noise. Raises NoAnswerError if it is not known."""
    if (problem := source.problem) is None or problem.kernel.expr is None or problem.inputs.is_discrete:
        raise NoAnswerError("The rate of the gain needs a kernel with a formula, and inputs with a density.")
    if source.rank and problem.largest_variance:
        growth = Growth.of_rank(source.rank)
        return replace(growth, theorem=replace(growth.theorem, is_proved=source.is_exact))
    if (even := problem.inputs.uniform_on_support()) is None:
        form = problem.kernel.structure.radial_form
        if not (form and problem.largest_variance and vanishes_far_away(form.profile, problem.sample_values)):
            raise NoAnswerError("On an unbounded support, the rate of the gain needs a kernel that tends to 0.")
        return replace(
            Growth.from_formula(Z * noise * sp.log(1 + problem.largest_variance.value / noise)), theorem=_APART
        )
    best = Problem(problem.kernel, even, problem.sample_values)
    if not (even.is_homogeneous_for(problem.kernel) or problem.kernel.structure.is_stationary_but_for_finite_rank):
        best = _by_strength(best)
    found = find_growth(source_of(best, "auto"), "auto")
    terms = [found.leading(problem.sample_values)] if found.terms else []
    return replace(found, terms=terms, complete=False, theorem=found.theorem + _BEST)


def _by_strength(problem: Problem) -> Problem:
    """By Hölder's inequality, ∫(cf)^(1/p) is largest for f in proportion to c^(1/(p − 1))."""
    if problem.inputs.dim > 1 or (kink := widom.leading_kink(problem)) is None:
        raise NoAnswerError("The rate of the gain is known for stationary kernels, and for kinked ones on the line.")
    even, (_, strength) = problem.density, kink.terms[0].coefficient.as_independent(X, as_Add=False)
    if not strength.has(X):
        return problem
    shape = LineFunction(even.shape.expr * abs(strength) ** (1 / (kink.power - 1)))
    best = Density(shape, even.lower, even.upper, text=even.text)
    return replace(problem, inputs=replace(problem.inputs, density=best))  # type: ignore[type-var]
