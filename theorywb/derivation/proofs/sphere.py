"""The proposition for a rotation-invariant kernel on the unit sphere in d dimensions.

Such a kernel is a function κ(t) of t = x·y, which we call its *profile*. The N_k spherical harmonics of degree k are
eigenfunctions with one eigenvalue, which by the Funk–Hecke formula is

    μ_k = Γ(d/2)/(√π Γ((d − 1)/2)) ∫κ(t) P_k(t) (1 − t²)^((d − 3)/2) dt  over [−1, 1].

Here P_k is the Legendre polynomial in d dimensions, with P_k(1) = 1. If `funk_hecke` has a rule for every term of the
profile, the statement gives the μ_k as formulas, which are checked against quadrature. Otherwise it gives the integral.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import sympy as sp
from flint import ctx

from theorywb.algebra.orders import Order
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import DerivedSpectrum, DisplayedLogdet, ParameterRange
from theorywb.derivation.proofs.funk_hecke import (
    LONGEST_PROFILE,
    EigenvaluesByDegree,
    count_harmonics,
    eigenvalues_by_degree,
    in_dot_product,
)
from theorywb.formulas.complex_balls import complex_ball
from theorywb.formulas.symbols import DOT, INDEX, Z, subexpressions
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import CLOSED_FORM, Growth
from theorywb.spectra.core.source import Source
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.spectra.sphere.profile import AngularProfile
from theorywb.spectra.sphere.source import SphereSource
from theorywb.writing.notation import auxiliary, indexed
from theorywb.writing.relations import Relation, definition, equation
from theorywb.writing.sentences import Step, say, step

# The symbols of the formula above.
_MU = indexed("μ")
_COUNT = indexed("N")
_T = auxiliary("t", signed=True)
_KAPPA = sp.Function("κ")

# The check compares so many degrees with a quadrature to so many digits, and allows this relative difference. They are
# tuned: a wrong formula misses by far more, and a tolerance near the quadrature's own error would refuse a right one.
_CHECKED_DEGREES = 8
_CHECK_DIGITS = 15
_CHECK_TOLERANCE = 1e-8

# The formulas are evaluated with so many bits, which leaves room for their terms to cancel.
_CHECK_BITS = 200

# An eigenvalue may be 0, so a difference is taken relative to at least this share of the largest.
_SMALLEST_SHARE = 1e-12

# Clauses that stand in the statement or in the proof, according to whether the integral has a closed form.
_THEOREM = (
    "The integral operator commutes with rotations, and the spherical harmonics are complete. By the Funk–Hecke formula"
)
_LEGENDRE = "where $P_k$ is the Legendre polynomial in that dimension, with $P_k(1) = 1$."
_RODRIGUES = (
    "Rodrigues' formula and $k$ integrations by parts turn this into the mean of the $k$-th derivative of $κ$ under "
    "the weight $(1 - t²)^{k+(d-3)/2}$ in $d$ dimensions, which is a classical integral for each term of $κ$."
)


def derive_on_sphere(problem: Problem, source: Source, dim: sp.Symbol | None) -> DerivedSpectrum:
    """Return the eigenvalue of each degree, with its proof.

    If `dim` is a symbol, the result is stated for that dimension, and the problem's own is only the sample in which the
    numerical `source` checks it.
    """
    d = dim or sp.Integer(problem.inputs.dim)
    profile = _profile(problem)
    as_integral = _derive_as_integral(problem, profile, dim, _growth_in_dimension(source, dim))
    try:
        by_degree = eigenvalues_by_degree(profile, d)
    except NoClosedFormError:
        return as_integral

    in_sample_dimension = by_degree.formula.xreplace({dim: problem.inputs.dim} if dim else {})
    spectrum = replace(
        as_integral,
        statement=[_harmonics_step(d), *_eigenvalue_steps(by_degree)],
        proof=[_profile_step(profile), step(f"{_THEOREM},", _funk_hecke_formula(d)), step(_LEGENDRE), step(_RODRIGUES)],
        parameter_range=ParameterRange() if _is_nonnegative(by_degree, d) else as_integral.parameter_range,
        eigenvalues=by_degree.formula,
        checks=[_check_by_quadrature(in_sample_dimension, problem, source)],
    )
    if by_degree.even == 0 and by_degree.odd == 0:
        return _with_finite_determinant(spectrum, by_degree, d)
    return _with_infinite_determinant(spectrum)


def _profile(problem: Problem) -> sp.Expr:
    """Return the kernel as a formula in x·y, or raise NoClosedFormError if that is too long to display."""
    formula = AngularProfile.from_kernel(problem.kernel, problem.sample_values).symbolic
    # Distinct subexpressions are counted first. That is quick even where nested layers repeat them very many times.
    if formula is not None and len(subexpressions(formula)) <= LONGEST_PROFILE:
        profile = in_dot_product(formula)
        if sp.count_ops(profile) <= LONGEST_PROFILE:
            return profile
    raise NoClosedFormError("The kernel's formula is too long to write out.")


def _growth_in_dimension(source: Source, dim: sp.Symbol | None) -> Growth | None:
    """Return the leading term of D in a symbolic dimension, with the check that the law has in the sample dimension.

    None means that there is no such law, or that the dimension is a number, for which `derive` finds the growth itself.
    """
    if not dim or not isinstance(source, SphereSource):
        return None
    with suppress(NoAnswerError):
        growth = source.growth()
        if growth:
            return replace(growth, terms=source.leading_term(dim), notes=())
    return None


def _derive_as_integral(
    problem: Problem, profile: sp.Expr, dim: sp.Symbol | None, growth: Growth | None
) -> DerivedSpectrum:
    """Return what holds for any profile: the harmonics are the eigenfunctions, and each eigenvalue is an integral."""
    d = dim or sp.Integer(problem.inputs.dim)
    conditions = [say("every $μ_k$ below is nonnegative")] if problem.parameters or dim else []
    return DerivedSpectrum(
        problem,
        statement=[
            _harmonics_step(d),
            _profile_step(profile),
            step("The eigenvalues are", _funk_hecke_formula(d)),
            step(_LEGENDRE),
        ],
        proof=[step(f"{_THEOREM}, the harmonics of each degree have the stated eigenvalue.")],
        parameter_range=ParameterRange(other_conditions=conditions),
        displayed=DisplayedLogdet(sp.Sum(_COUNT(INDEX) * sp.log(1 + Z * _MU(INDEX)), (INDEX, 0, sp.oo))),
        growth=growth,
        multiplicities=sp.Piecewise((1, sp.Eq(INDEX, 0)), (count_harmonics(INDEX, d), True)),
        kernel=profile,
        dim=dim,
    )


def _harmonics_step(d: sp.Expr) -> Step:
    """Say that the spherical harmonics are the eigenfunctions, and how many there are of each degree."""
    return step(
        "The spherical harmonics of degree $k$ are eigenfunctions with a common eigenvalue $μ_k$. Their numbers are, "
        "for degree 0 and for $k ≥ 1$,",
        equation(_COUNT(0), 1),
        equation(_COUNT(INDEX), count_harmonics(INDEX, d)),
    )


def _profile_step(profile: sp.Expr) -> Step:
    """Define κ(t)."""
    kappa = definition(_KAPPA(_T), profile.xreplace({DOT: _T}))
    return step("On the sphere the kernel is a function $κ$ of $t = x·y$ alone:", kappa)


def _funk_hecke_formula(d: sp.Expr) -> Relation:
    """Return μ_k as the mean of κP_k under the density that t = x·y has for a uniform input."""
    normalising_constant = sp.gamma(d / 2) / (sp.sqrt(sp.pi) * sp.gamma((d - 1) / 2))
    integrand = _KAPPA(_T) * indexed("P")(INDEX, _T) * (1 - _T**2) ** ((d - 3) / 2)
    return equation(_MU(INDEX), normalising_constant * sp.Integral(integrand, (_T, -1, 1)))


def _eigenvalue_steps(by_degree: EigenvaluesByDegree) -> list[Step]:
    """State in one sentence the eigenvalues of the low degrees, and the formula or the two formulas for the rest."""
    steps = []
    if by_degree.low:
        steps.append(step("The eigenvalues are", *(equation(_MU(k), value) for k, value in enumerate(by_degree.low))))
    if by_degree.even == by_degree.odd:
        cases = {"": by_degree.even}
    else:
        cases = {"even ": by_degree.even, "odd ": by_degree.odd}
    beyond_low = Relation(INDEX, "≥", len(by_degree.low))
    for parity, formula in cases.items():
        lead = "and" if steps else "The eigenvalues are,"
        steps.append(step("{} for {}{},", lead, parity, beyond_low, equation(_MU(INDEX), formula)))
    return steps


def _is_nonnegative(by_degree: EigenvaluesByDegree, d: sp.Expr) -> bool:
    """Say whether SymPy can tell that no eigenvalue is negative, so that the proposition need not assume it."""

    def with_sign_of_bessel(_order: sp.Expr, argument: sp.Expr) -> sp.Expr:
        """Stand in for I_ν(a), which is positive if a is. Otherwise its sign is unknown, like that of a new symbol."""
        return argument if argument.is_positive else sp.Dummy()

    at_least_two = {d: 2 + sp.Dummy(nonnegative=True)} if d.is_Symbol else {}
    formulas = (formula.xreplace(at_least_two) for formula in (*by_degree.low, by_degree.even, by_degree.odd))
    return all(formula.replace(sp.besseli, with_sign_of_bessel).is_nonnegative for formula in formulas)


def _with_infinite_determinant(spectrum: DerivedSpectrum) -> DerivedSpectrum:
    """Add Δ(z) = ∏(1 + zμ_k)^N_k and its logarithm, as formulas for the user."""
    assert spectrum.eigenvalues is not None and spectrum.multiplicities is not None
    factor = 1 + Z * spectrum.eigenvalues
    determinant = sp.Product(factor**spectrum.multiplicities, (INDEX, 0, sp.oo))
    logdet = sp.Sum(spectrum.multiplicities * sp.log(factor), (INDEX, 0, sp.oo))
    return replace(spectrum, determinant=determinant, logdet=logdet)


def _with_finite_determinant(spectrum: DerivedSpectrum, by_degree: EigenvaluesByDegree, d: sp.Expr) -> DerivedSpectrum:
    """Add the determinant of a polynomial profile, which has only low degrees, and the growth that follows from it.

    That growth is D = r log z + Σ N_k log μ_k + O(1/z), where the rank r is the sum of the N_k.
    """
    levels = []
    for k, value in enumerate(by_degree.low):
        if value != 0:
            count = count_harmonics(sp.Integer(k), d) if k > 0 else 1
            levels.append((value, count))
    determinant = sp.Mul(*((1 + Z * value) ** count for value, count in levels))
    logdet = sp.Add(*(count * sp.log(1 + Z * value) for value, count in levels))
    rank = sp.factor(sum(count for _, count in levels))
    constant = sum(count * sp.log(value) for value, count in levels)
    return replace(
        spectrum,
        determinant=determinant,
        logdet=logdet,
        displayed=DisplayedLogdet(logdet),
        growth=Growth([(rank, Order(logs=sp.S.One)), (constant, Order())], complete=True, theorem=CLOSED_FORM),
        remainder=1 / Z,
    )


def _check_by_quadrature(formula: sp.Expr, problem: Problem, source: Source) -> DerivationCheck:
    """Compare the formula for μ_k with the solver's first degrees, at the sample values, or raise NoAnswerError."""
    differences = []
    with ctx.workprec(_CHECK_BITS):
        by_quadrature = source.by_degree(_CHECKED_DEGREES, _CHECK_DIGITS)
        floor = _SMALLEST_SHARE * max(by_quadrature)
        for k, computed in zip(range(_CHECKED_DEGREES), by_quadrature, strict=True):
            derived = complex_ball(formula.xreplace({**problem.sample_values, INDEX: sp.Integer(k)})).real
            relative_difference = abs(derived - computed) / (abs(computed) + floor)
            differences.append(float(relative_difference.upper()))
    largest = max(differences)
    if not largest < _CHECK_TOLERANCE:
        raise NoAnswerError(
            "The derivation fails its numerical check: the formula for the eigenvalues differs from numerical "
            f"quadrature by a relative error of {largest:.1e}."
        )
    evidence = (
        f"For the first {_CHECKED_DEGREES} degrees, the formula agrees with numerical quadrature to a relative error "
        f"of {largest:.0e}."
    )
    return DerivationCheck("quadrature", evidence)
