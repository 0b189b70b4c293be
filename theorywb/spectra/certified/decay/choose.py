"""The choice of the bounds on the decay of a spectrum's eigenvalues."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import sympy as sp
from flint import ctx

from theorywb.algebra.exact import coefficients
from theorywb.algebra.separation import is_long
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.enclosure import BITS, NotRealError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX
from theorywb.model.inputs import Independent, Line
from theorywb.model.problem import Problem
from theorywb.spectra.certified.axes import NotAnalyticError
from theorywb.spectra.certified.certifier import ProblemCertifier
from theorywb.spectra.certified.decay.analytic import BoundedAnalyticKernel, bounds_under_light_tails
from theorywb.spectra.certified.decay.bounds import (
    DecayBound,
    ExponentialDecay,
    PowerDecay,
    decimal_text,
    rounded_down,
    rounded_up,
)
from theorywb.spectra.certified.decay.formulas import support_of
from theorywb.spectra.certified.decay.kinked import KinkedKernel
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.weighted import decay_formula

# The work grows with the square of the number of inputs, and the bounds soon become too weak to prove anything.
_MOST_INPUTS = 12

# An exponent such as that of k^−2.5 is used only if its numerator is at most this, since SymPy is slow with long roots.
_LONGEST_EXPONENT = 100

# The ways in which the search for a bound ends without one.
_OBSTACLES = (NoAnswerError, InputError, NotRealError)


class Decay:
    """Decay has what can be proved of all the eigenvalues of one `source`. It does no work until it is asked.

    Nothing is proved of a spectrum with symbolic parameters.
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def bounds(self) -> list[DecayBound]:
        """The bounds, none of which is the best at every k. The list is empty if no theorem applies."""
        with ctx.workprec(BITS), suppress(*_OBSTACLES):
            return self._from_formula or self._from_kernel()
        return []

    def bound_up_to_a_factor(self, rate: sp.Expr) -> DecayBound | None:
        """Return a bound with this rate and an unknown factor, if the kernel is entire on a bounded support."""
        with ctx.workprec(BITS), suppress(*_OBSTACLES):
            if self._problem is not None and _is_bounded(self._problem):
                return BoundedAnalyticKernel(self._problem).bound_up_to_a_factor(rate)
        return None

    @property
    def hypothesis(self) -> str:
        """The sentence that establishes or assumes what the bounds rest on, or "" if they rest on nothing."""
        if self._problem is None or self._from_formula:
            return ""
        return ProblemCertifier(self._problem, lambda: None).definiteness

    @cached_property
    def _problem(self) -> Problem | None:
        """The problem, if its kernel is a formula of moderate length and its inputs are independent."""
        problem = self._source.problem
        if problem is None or problem.parameters or not isinstance(problem.inputs, Line | Independent):
            return None
        if problem.kernel.expr is None or problem.is_singular or problem.inputs.dim > _MOST_INPUTS:
            return None
        return None if is_long(problem.kernel.expr) else problem

    def _from_kernel(self) -> list[DecayBound]:
        problem = self._problem
        if problem is None:
            return []
        has_formula_on_line = problem.inputs.is_line and problem.density.shape.expr is not None
        if not _is_bounded(problem):
            return list(bounds_under_light_tails(problem)) if has_formula_on_line else []
        try:
            return list(BoundedAnalyticKernel(problem).bounds())
        except NotAnalyticError:
            return list(KinkedKernel(problem).bounds()) if problem.inputs.is_line else []

    @cached_property
    def _from_formula(self) -> list[DecayBound]:
        """The bound for eigenvalues that are exactly geometric or a power, or none for any others."""
        formula, first = decay_formula(self._source)
        if formula is None or formula.free_symbols != {INDEX} or self._source.sample_values:
            return []
        with ctx.workprec(BITS), suppress(*_OBSTACLES):
            from_zero = formula.xreplace({INDEX: INDEX + first})
            return _geometric(from_zero) or _power(from_zero)
        return []


def _is_bounded(problem: Problem) -> bool:
    """Say whether the density of each input is proved to vanish outside a bounded interval."""
    return all(end.is_finite for density in problem.inputs.independent_densities for end in support_of(density))


def _geometric(eigenvalue: sp.Expr) -> list[DecayBound]:
    """Return the bound for the eigenvalues λ₀q^k, whose tails are geometric series, or none for another formula."""
    rate = sp.S.Zero
    for part in sp.Mul.make_args(eigenvalue):
        if part.has(INDEX):
            base, exponent = part.as_base_exp()
            ascending = coefficients(exponent, INDEX) or []
            if base.has(INDEX) or len(ascending) != 2:
                return []
            rate -= ascending[1] * sp.log(base)
    if not balls(rate) > 0:
        return []
    size = rounded_up(balls(eigenvalue.xreplace({INDEX: sp.S.Zero})) / (1 - (-balls(rate)).exp()))
    least_rate = rounded_down(balls(rate))
    reason = (
        "The eigenvalues form a geometric series, so those after the first m sum to at most B exp(−am), where "
        f"B = {decimal_text(size)} and a = {decimal_text(least_rate)}."
    )
    return [ExponentialDecay(size, least_rate, sp.S.One, sp.S.One, reason)]


def _power(eigenvalue: sp.Expr) -> list[DecayBound]:
    """Return the bound for the eigenvalues C(k + t)^−b, or none for another formula.

    Those above λ have k + t < (C/λ)^(1/b), so there are at most max(0, 1 − t) + (C/λ)^(1/b) of them.
    """
    scale, shape = eigenvalue.as_independent(INDEX, as_Add=False)
    base, exponent = shape.as_base_exp()
    ascending = coefficients(base, INDEX) or []
    if len(ascending) != 2 or not exponent.is_Rational or not -_LONGEST_EXPONENT <= exponent.p < -exponent.q:
        return []
    constant, step = map(balls, ascending)
    if not (constant > 0 and step > 0 and balls(scale) > 0):
        return []
    offset = rounded_up(balls(sp.Max(0, 1 - ascending[0] / ascending[1])))
    weight = rounded_up(balls(scale) ** balls(-1 / exponent) / step)
    ceiling = rounded_up(balls(eigenvalue.xreplace({INDEX: sp.S.Zero})))
    reason = (
        f"By their formula, at most c + Wλ^(−{-1 / exponent}) eigenvalues exceed λ, where c = {decimal_text(offset)} "
        f"and W = {decimal_text(weight)}."
    )
    return [PowerDecay(offset, weight, -1 / exponent, ceiling, reason)]
