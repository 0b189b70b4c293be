"""Widom's law for a kernel with a kink on its diagonal. The kernel need not be stationary.

A *kink* is a term such as |x − y|^q, which is not smooth at x = y. Near the point x it gives the kernel the *local
spectral density* c(x)/|ω|^p at large ω, with p = q + d in d dimensions. For inputs with the density f, the law of
`phase_space` then says that

    N(λ) ~ A λ^(−d/p) eigenvalues lie above λ,    with A = (2π)^−d · (volume of the unit ball) · ∫(cf)^(d/p) dx,
    D(z) ~ A z^(d/p) π/sin(πd/p).

`rate` reports the term of D as a formula, and the solvers use the number A to continue their eigenvalues. The law needs
a finite integral, and leaves out any kink off the diagonal, so it is always checked against the eigenvalues.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.exponents import substituted
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import Values
from theorywb.intervals.curves import SwitchSet
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import SpectralTerm
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import CheckSettings, Growth, LawPrediction, Theorem, logdet_per_count
from theorywb.spectra.core.safety import disagreement
from theorywb.spectra.core.source import Source
from theorywb.spectra.laws.parameters import is_valid, other_values_of, require_same_power
from theorywb.spectra.laws.phase_space import kink_level, widom_term
from theorywb.spectra.laws.widom_integral import (
    float_error,
    is_contradicted,
    phase_formula,
    phase_integral,
    require_in_all_cases,
    written_digits,
)
from theorywb.writing.notation import auxiliary
from theorywb.writing.relations import equation
from theorywb.writing.sentences import say

_THEOREM = Theorem(
    "Widom's law states that $D(z) ~ (2π)^{-d} ∬log(1 + z f(x) c(x)/|ω|^p) dx dω$ in $d$ dimensions, where $f$ is the "
    "density of the inputs and $c(x)/|ω|^p$ is the kernel's local spectral density at high frequencies. It holds if "
    "the kernel is less smooth at $x = y$ than anywhere else, and $∫(cf)^{d/p} dx$ is finite.",
    is_proved=False,
)

# The nodes in each panel of each axis, for the mean of c^(d/p) over a box. They are tuned to what a grid in two and in
# more dimensions can afford. The error is the disagreement with a coarser grid, plus a share for rounding.
_NODES_IN_THE_PLANE = 24
_NODES_IN_SPACE = 8
_COARSE_NODES = 5
_GRID_ROUNDING = 1e-13

# Two tuned limits on the operations in a formula. A longer one is not given to SymPy's `gammasimp`, which would be
# slow. The power of a longer number is not spread over its factors, which would make it longer still.
_LONGEST_SIMPLIFIED = 60
_LONGEST_SPREAD = 8

# A later term of D with the exponent (1 − δ)/p is reported for δ below this tuned limit. At δ = 1 it is a constant.
_LARGEST_LAG = 0.9


@dataclass(frozen=True)
class Kink:
    """A Kink is the local spectral density c(x)/|ω|^p + … of a kernel, in the distance in which it is isotropic.

    Attributes
    ----------
    terms
        The terms of that density at large ω, with the leading one first.
    profile
        The kernel along a ray, as a kernel on the line.
    volume
        The volume of the unit cube, as it measures in that distance.
    space
        The space of the inputs, which has their dimension d and the symbols of their coordinates.
    """

    terms: list[SpectralTerm]
    profile: Kernel
    volume: sp.Expr = sp.S.One
    space: Space = Space()

    @property
    def power(self) -> sp.Expr:
        """The p of the leading term."""
        return self.terms[0].power

    @property
    def exponent(self) -> sp.Expr:
        """The power d/p of z in D, written so that d is divided into a symbolic p."""
        return 1 / sp.expand(self.power / self.space.dim) if self.space.dim > 1 else 1 / self.power

    def substituted(self, values: Values) -> Kink:
        """Return the kink with these values in place of its parameters."""
        terms = [SpectralTerm(term.power.xreplace(values), term.coefficient.xreplace(values)) for term in self.terms]
        return Kink(terms, self.profile.substituted(values), self.volume.xreplace(values), self.space)

    def strengths(self, density: Density, count: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return cf at the nodes of a grid, their shares of ∫(cf)^(d/p), and the mean of c^(d/p) under f^(d/p).

        Each input has this `density`, and the grid has `count` nodes in each panel. Only a kink in several dimensions
        needs this. The solver for boxes supplies it in a subclass, since it knows where c jumps.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class WidomLaw:
    """A WidomLaw holds the numbers of the law for one problem, at the sample values of its parameters.

    Attributes
    ----------
    axis_integral
        ∫(cf)^(1/p) dx on the line. In several dimensions, where all the inputs have one density, it is ∫f^(d/p) dx
        along one axis. The whole integral is then its d-th power, times a mean of c^(d/p).
    count_constant
        The A of N(λ) ~ A λ^(−d/p).
    """

    problem: Problem
    kink: Kink
    axis_integral: Estimate
    count_constant: Estimate

    @staticmethod
    def from_kink(problem: Problem, kink: Kink) -> WidomLaw:
        """Return the law of a problem with this kink. Raises NoClosedFormError if its integral diverges."""
        sample_kink = kink.substituted(problem.sample_values)
        density = problem.at_sample_values.density
        dim = kink.space.dim
        exponent = sample_kink.exponent

        axis_integral = phase_integral(sample_kink.terms[0].coefficient if dim == 1 else sp.S.One, density, exponent)
        # A level is the volume of the frequencies at which the spectral density is above 1/z; see `phase_space`.
        # The constant for c = 1 and an integral of 1 is exact, and the numerical integrals multiply it.
        unit_level = kink_level(sample_kink.volume ** (1 - exponent), exponent, dim)
        unit_logdet, _ = widom_term(exponent, [unit_level], sp.S.One, dim)
        count_constant = axis_integral * float(unit_logdet / logdet_per_count(exponent))
        if dim > 1:
            count_constant *= _mean_strength(sample_kink, density) * math.prod([axis_integral] * (dim - 1))
        return WidomLaw(problem, kink, axis_integral, count_constant)

    @property
    def logdet_constant(self) -> Estimate:
        """The constant in front of z^(d/p) in D."""
        return self.count_constant * float(logdet_per_count(self.kink.exponent.xreplace(self.problem.sample_values)))

    def growth(self, source: Source, **check: Unpack[CheckSettings]) -> Growth:
        """Return the leading term of D, with a prediction for the source's eigenvalues that `check` adapts.

        >>> problem = Problem.read("exp(-a*r)", "uniform(0, T)", symbolic=True)
        >>> WidomLaw.from_kink(problem, leading_kink(problem)).growth(None).formula
        sqrt(2)*sqrt(T)*sqrt(a)*sqrt(z)
        """
        number = self.logdet_constant
        formula = self._logdet_formula()
        if self.kink.space.dim == 1:
            self._require_for_all_values(formula)

        order = Order(self.kink.exponent)
        note = say(
            "Widom's law is applied to the kernel's local spectral density, which at high frequencies is $c/|ω|^p$ "
            "with {} and {}.",
            equation(auxiliary("c"), self.kink.terms[0].coefficient),
            equation(auxiliary("p"), self.kink.power),
        )
        return Growth(
            [(formula, order)],
            (note,),
            relative_error=float_error(formula, number),
            predictions=(LawPrediction("Widom's law", source, number.value, order, **check),),
            theorem=_THEOREM,
        )

    def _logdet_formula(self) -> sp.Expr:
        """Return the constant of D in the problem's symbols. It is a float if c varies in several dimensions."""
        problem = self.problem
        kink = self.kink
        c = kink.terms[0].coefficient
        dim = kink.space.dim
        if dim > 1 and c.free_symbols & kink.space.symbols:
            if problem.parameters:
                raise NoClosedFormError(
                    "The strength of the kernel's kink at x = y varies with x, so the constant of the rate must be "
                    "computed numerically. That needs a value for every parameter."
                )
            return sp.Float(self.logdet_constant.value, written_digits(self.logdet_constant))
        # A profile that still holds other coordinates is not a kernel on the line, and cannot be tested as one.
        if not kink.profile.parameters & kink.space.symbols:
            require_same_power(Problem(kink.profile, Line(problem.density), problem.sample_values))

        # On the line c belongs inside the integral. In several dimensions it is a constant, and stands outside.
        inside = c if dim == 1 else sp.S.One
        outside = sp.S.One if dim == 1 else c / kink.volume
        axis_integral = phase_formula(inside, problem.density, kink.exponent, problem.sample_values, self.axis_integral)
        if dim > 1:  # on the line the whole constant is tested
            require_in_all_cases(axis_integral, inside, problem.density, kink.exponent, problem.sample_values)
        is_long_number = outside.is_number and sp.count_ops(outside) > _LONGEST_SPREAD
        strength = kink.volume * sp.Pow(outside, kink.exponent, evaluate=not is_long_number)
        constant, _ = widom_term(kink.exponent, [kink_level(strength, kink.exponent, dim)], axis_integral**dim, dim)
        return constant

    def _require_for_all_values(self, formula: sp.Expr) -> None:
        """Refuse a formula for the constant of D that fails at other valid values of a parameter."""
        if formula.has(sp.Integral):  # no closed form was chosen, so none can be the wrong one
            return
        for name, values in other_values_of(self.problem):
            moved = self.problem.substituted(values)
            number = _logdet_constant_if_any(moved)
            if number is not None and is_contradicted(substituted(formula, values), number) and is_valid(moved):
                raise NoClosedFormError(
                    f"No single formula gives the constant in Widom's law for every value of {name}."
                )


def _mean_strength(kink: Kink, density: Density) -> Estimate:
    """Return the mean of c^(d/p) over a box, under the weight f^(d/p)."""
    _, _, mean = kink.strengths(density, _NODES_IN_THE_PLANE if kink.space.dim == 2 else _NODES_IN_SPACE)
    _, _, coarse_mean = kink.strengths(density, _COARSE_NODES)
    return Estimate(mean, disagreement(mean, [coarse_mean]) + _GRID_ROUNDING * mean)


def _logdet_constant_if_any(problem: Problem) -> Estimate | None:
    """Return the constant of D for a problem on the line that may be invalid; None if it cannot be had.

    It is 0 if the kernel is smooth on its diagonal, since D then grows more slowly than every power of z.
    """
    try:
        if not problem.density.lower < problem.density.upper:
            return None
        kink = leading_kink(problem)
        if kink:
            return WidomLaw.from_kink(problem, kink).logdet_constant
        is_smooth = problem.survey is not None and problem.survey.local_terms() == []
        return Estimate(0.0, 0.0) if is_smooth else None
    except (InputError, NoAnswerError):
        return None


def term_in_dimensions(term: SpectralTerm, dim: int) -> SpectralTerm:
    """Return the spectral density in `dim` dimensions of the power of r whose spectral density on the line is `term`.

    If that is c/|ω|^p on the line, it is c (2√π)^(d−1) Γ((p + d − 1)/2)/Γ(p/2) over |ω|^(p+d−1) in d dimensions.
    """
    power = term.power + dim - 1
    ratio = (2 * sp.sqrt(sp.pi)) ** (dim - 1) * sp.gamma(power / 2) / sp.gamma(term.power / 2)
    coefficient = ratio * term.coefficient
    if sp.count_ops(coefficient) < _LONGEST_SIMPLIFIED:
        coefficient = min(sp.gammasimp(coefficient), coefficient, key=sp.count_ops)
    return SpectralTerm(power, coefficient)


def leading_kink(problem: Problem, depth: int = 0) -> Kink | None:
    """Return the kink of a kernel on the line, with its terms up to `depth` powers of ω after the leading one.

    None means that the kernel is smooth on its diagonal, or that its formula cannot be expanded there. If only the
    later terms cannot be found, the kink has just the leading one.
    """
    if problem.survey is None:
        return None
    leading_terms = problem.survey.local_terms()
    if not leading_terms:
        return None
    deeper_terms = problem.survey.local_terms(depth) if depth else None
    return Kink(deeper_terms or leading_terms[:1], problem.kernel)


def slower_exponents(problem: Problem, kink: Kink) -> list[float]:
    """Return the powers of z in the terms of D that follow closely on the leading one, for a kernel on the line.

    A second term c′/|ω|^(p+δ) in the spectral density, with δ < 1, adds the powers (1 − δ)/p and (1 − 2δ)/p. They fade
    so slowly that a check of the leading constant against the eigenvalues has to allow for them.
    """
    p = float(kink.power.xreplace(problem.sample_values))
    with_next_terms = leading_kink(problem.at_sample_values, depth=1)
    for term in with_next_terms.terms if with_next_terms else ():
        delta = float(term.power) - p
        if 0 < delta < 1:
            return [(1 - lag) / p for lag in (delta, 2 * delta) if lag < _LARGEST_LAG]
    return []


def other_kink(problem: Problem, kink: Kink) -> str | None:
    """Return the reason why a kink off the diagonal changes the law's constant, or may do so; None if none does.

    With symbolic parameters, a kink that other values would move into the domain counts too.
    """
    assert problem.survey
    values = problem.sample_values
    reason = problem.survey.other_kink(kink.power.xreplace(values))
    if reason or not values:
        return reason
    if not SwitchSet.from_formula(
        problem.survey.expr, -sp.oo, sp.oo
    ).curves:  # there is no such kink anywhere in the plane
        return None
    for _, changed in other_values_of(problem):
        moved = problem.substituted(changed)
        if is_valid(moved) and moved.survey:
            reason = moved.survey.other_kink(kink.power.xreplace(changed))
            if reason:
                return reason
    return None
