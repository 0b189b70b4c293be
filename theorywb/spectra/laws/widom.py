"""Widom's law: the leading term of D(z) for a kernel with a kink, from its local spectral density."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import Values
from theorywb.intervals.curves import SwitchSet
from theorywb.intervals.quadrature import composite, grid
from theorywb.intervals.survey import inner_point
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import Term, local_symbol
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth, Prediction, Theorem, logdet_per_count
from theorywb.spectra.core.source import Source
from theorywb.spectra.core.tail import disagreement
from theorywb.spectra.laws.levels import kink_level, widom_term
from theorywb.spectra.laws.widom_integral import float_error, phase_formula, phase_integral
from theorywb.writing.relations import equation, own
from theorywb.writing.sentences import say

_OTHER_VALUES = (sp.Rational(3, 97), sp.Rational(95, 97), sp.Rational(151, 97), sp.Rational(1000, 97))
_NEGATIVE_VALUE = sp.Rational(-151, 97)
_LONGEST_SIMPLIFIED = 60  # operations
_THEOREM = Theorem(
    "Widom's law, $D(z) ~ (2π)^{-d} ∬log(1 + z f(x) c(x)/|ω|^p) dx dω$, holds in $d$ dimensions for a kernel whose "
    "sharpest kink lies on its diagonal alone, if $∫(cf)^{d/p} dx$ is finite.",
    is_proved=False,
)


@dataclass(frozen=True)
class Kink:
    """The local spectral density c(x)/|ω|^p + … of a kernel, for the distance in which it is isotropic.

    `profile` is the kernel along a ray, as one on the line. A unit of volume measures `volume` in that distance.
    """

    terms: list[Term]
    profile: Kernel
    volume: sp.Expr = sp.S.One
    space: Space = Space()

    @property
    def power(self) -> sp.Expr:
        return self.terms[0].power

    @property
    def exponent(self) -> sp.Expr:
        """d/p."""
        return 1 / sp.expand(self.power / self.space.dim) if self.space.dim > 1 else 1 / self.power

    def substituted(self, values: Values) -> Kink:
        terms = [Term(term.power.xreplace(values), term.coefficient.xreplace(values)) for term in self.terms]
        return Kink(terms, self.profile.substituted(values), self.volume.xreplace(values), self.space)

    def strengths(self, density: Density, count: int) -> tuple[np.ndarray, np.ndarray, float]:
        """cf on a grid of `count` nodes a panel, their shares of ∫(cf)^(d/p), and the mean of c^(d/p) under f^(d/p)."""
        dim, exponent = self.space.dim, float(self.exponent)
        edges = density.quantile(np.array([0, 1e-12, 1e-7, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-7, 1 - 1e-12, 1]))
        nodes, weights = composite(np.unique(edges), count)
        heights = np.nan_to_num(density(nodes), posinf=0)
        f, plain = (grid([part] * dim).prod(axis=1) for part in (heights, weights * heights**exponent))
        points = {x: values for (x, _), values in zip(self.space.pairs, grid([nodes] * dim).T, strict=True)}
        local = abs(floats(self.terms[0].coefficient, points))
        shares = plain * local**exponent
        return (local * f)[shares > 0], shares[shares > 0] / shares.sum(), shares.sum() / plain.sum()


@dataclass(frozen=True)
class WidomLaw:
    """N(λ) ~ A λ^(−d/p) eigenvalues lie above λ: the volume of {c(x) f(x)/|ω|^p > λ}, over (2π)^d.

    So A is ∫(cf)^(d/p) dx times the volume of the unit ball over (2π)^d, and D(z) ~ A π z^(d/p)/sin(πd/p). In several
    dimensions the integral is a power of the `axis_integral` ∫f^(d/p), times a mean of c^(d/p). `count_constant` is A.
    Both are at the problem's sample values. The law leaves out kinks off the diagonal, so it has to be checked.
    """

    problem: Problem
    kink: Kink
    axis_integral: Estimate
    count_constant: Estimate

    @staticmethod
    def of(problem: Problem, kink: Kink) -> WidomLaw:
        """Raises NoClosedFormError if the integral diverges."""
        sample, density = kink.substituted(problem.sample_values), problem.at_sample_values.density
        dim, exponent = kink.space.dim, sample.exponent
        axis = phase_integral(sample.terms[0].coefficient if dim == 1 else sp.S.One, density, exponent)
        unit_logdet, _ = widom_term(exponent, [kink_level(sample.volume ** (1 - exponent), exponent, dim)], 1, dim)
        constant = axis * float(unit_logdet / logdet_per_count(exponent))
        if dim > 1:
            mean, rough = (sample.strengths(density, count)[2] for count in (24 if dim == 2 else 8, 5))
            constant *= Estimate(mean, disagreement(mean, [rough]) + 1e-13 * mean) * math.prod([axis] * (dim - 1))
        return WidomLaw(problem, kink, axis, constant)

    @property
    def logdet_constant(self) -> Estimate:
        return self.count_constant * float(logdet_per_count(self.kink.exponent.xreplace(self.problem.sample_values)))

    def growth(self, source: Source, **check: Any) -> Growth:
        """The leading term of D, which the eigenvalues of the source have to confirm. `check` goes to its Prediction.

        >>> problem = Problem.read("exp(-a*r)", "uniform(0, T)", symbolic=True)
        >>> WidomLaw.of(problem, leading_kink(problem)).growth(None).formula
        sqrt(2)*sqrt(T)*sqrt(a)*sqrt(z)
        """
        number, formula, (first, *_) = self.logdet_constant, self._formula(), self.kink.terms
        if self.kink.space.dim == 1:
            self._require_general(formula)
        values = equation(own("c"), first.coefficient), equation(own("p"), first.power)
        return Growth(
            [(formula, Order(self.kink.exponent))],
            (say("Widom's law starts from the local spectral density $c/|ω|^p$, with {} and {}.", *values),),
            relative_error=float_error(formula, number),
            predictions=(Prediction("Widom's law", source, number.value, Order(self.kink.exponent), **check),),
            theorem=_THEOREM,
        )

    def _require_general(self, formula: sp.Expr) -> None:
        """Refuses a formula that fails at other values of a parameter, as where they move a break past an end."""
        for name, other in other_values(self.problem.sample_values):
            found = None if formula.has(sp.Integral) else _constant_of(self.problem.substituted(other))
            if found is None or found.digits < 4:
                continue
            miss = abs(formula.xreplace(other).evalf() - found.value)
            if not (miss.is_Number and miss <= 1e-3 * found.value) and is_valid(self.problem.substituted(other)):
                raise NoClosedFormError(f"The constant in Widom's law has no one formula for every value of {name}.")

    def _formula(self) -> sp.Expr:
        """The constant of D in the problem's symbols; a float, in several dimensions, if c varies."""
        problem, kink, c = self.problem, self.kink, self.kink.terms[0].coefficient
        dim, exponent = kink.space.dim, kink.exponent
        if dim > 1 and c.free_symbols & kink.space.symbols:
            if problem.parameters:
                raise NoClosedFormError("A kink whose strength varies needs a value for every parameter.")
            return sp.Float(self.logdet_constant.value, max(1, int(min(self.logdet_constant.digits, 15))))
        if not kink.profile.parameters & kink.space.symbols:
            require_same_power(Problem(kink.profile, Line(problem.density), problem.sample_values))
        along, across = (c, sp.S.One) if dim == 1 else (sp.S.One, c / kink.volume)
        axis = phase_formula(along, problem.density, exponent, problem.sample_values, self.axis_integral)
        whole = across.is_number and sp.count_ops(across) > 8  # its power is long if it is spread over its factors
        strength = sp.Pow(across, exponent, evaluate=not whole)
        constant, _ = widom_term(exponent, [kink_level(kink.volume * strength, exponent, dim)], axis**dim, dim)
        return constant


def _constant_of(problem: Problem) -> Estimate | None:
    """The constant of D for a problem on the line that may be invalid; None if it cannot be had."""
    try:
        kink = leading_kink(problem) if problem.density.lower < problem.density.upper else None
        return WidomLaw.of(problem, kink).logdet_constant if kink else None
    except (InputError, NoAnswerError):
        return None


def lifted(term: Term, dim: int) -> Term:
    """The transform in `dim` dimensions of the power of r whose transform on the line is `term`."""
    power = term.power + dim - 1
    ratio = (2 * sp.sqrt(sp.pi)) ** (dim - 1) * sp.gamma(power / 2) / sp.gamma(term.power / 2)
    exact = ratio * term.coefficient
    simpler = sp.gammasimp(exact) if sp.count_ops(exact) < _LONGEST_SIMPLIFIED else exact
    return Term(power, min(simpler, exact, key=sp.count_ops))


def leading_kink(problem: Problem, depth: int = 0) -> Kink | None:
    """The kink of a kernel on the line, with its terms up to `depth` powers later; None if none can be read."""
    if problem.survey is None or not (terms := problem.survey.local_terms()):
        return None
    return Kink((depth and problem.survey.local_terms(depth)) or terms[:1], problem.kernel)


def slower_exponents(problem: Problem, kink: Kink) -> list[float]:
    """Those of the terms of D that the next kink adds on the line, if they are close behind the leading one."""
    p, fuller = float(kink.power.xreplace(problem.sample_values)), leading_kink(problem.at_sample_values, depth=1)
    gaps = [gap for term in (fuller.terms if fuller else ()) if 0 < (gap := float(term.power) - p) < 1][:1]
    return [(1 - j * gap) / p for gap in gaps for j in (1, 2) if j * gap < 0.9]


def other_kink(problem: Problem, kink: Kink) -> str | None:
    """Why a kink off the diagonal changes the constant, or may; None if none does.

    With symbolic parameters, one that other values would move into the domain counts too.
    """
    assert problem.survey
    values, whole_line = problem.sample_values, (-sp.oo, sp.oo)
    found = problem.survey.other_kink(kink.power.xreplace(values))
    if found or not values or not SwitchSet.of(problem.survey.expr, *whole_line).curves:
        return found
    for _, other in other_values(values):
        if is_valid(moved := problem.substituted(other)) and moved.survey:
            found = found or moved.survey.other_kink(kink.power.xreplace(other))
    return found


def require_same_power(problem: Problem) -> None:
    """Refuses a problem, such as the sum of two Matérn kernels, whose parameters decide which kink leads."""
    if not (values := problem.sample_values):
        return
    at = inner_point(*problem.at_sample_values.density.support[0])
    usual = local_symbol(problem.kernel, at, values=values)
    for name, other in other_values(values):
        terms = local_symbol(problem.kernel, at, values=other) if name in problem.kernel.parameters else usual
        if terms and usual and terms[0].power != usual[0].power and is_valid(problem.substituted(other)):
            raise NoClosedFormError(f"Which kink of the kernel is the sharpest depends on {name}.")


def other_values(values: Values) -> Iterator[tuple[sp.Symbol, Values]]:
    """The values with one parameter at a time made small, near 1 on either side, large, and negative if it may be."""
    for name in values:
        for value in (*_OTHER_VALUES, *[_NEGATIVE_VALUE] * (not name.is_positive)):
            yield name, {**values, name: value}


def is_valid(problem: Problem) -> bool:
    """Say whether a problem without parameters is a covariance with a finite trace, on inputs that exist."""
    formulas = sp.Tuple(problem.kernel.expr or 0, *(sp.Tuple(*ends) for ends in problem.inputs.ranges or ()))
    if formulas.has(sp.nan, sp.zoo) or not all(lower < upper for lower, upper in problem.inputs.ranges or ()):
        return False
    try:
        problem.check()
    except InputError:
        return False
    return not problem.is_singular
