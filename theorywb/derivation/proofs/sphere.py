"""The proposition for a rotation-invariant kernel on the sphere, by the Funk–Hecke formula."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import sympy as sp
from flint import ctx

from theorywb.algebra.orders import Order
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import DerivedSpectrum, Range, Shown
from theorywb.derivation.proofs.funk_hecke import Degrees, in_dot, multiplicity
from theorywb.formulas.symbols import DOT, INDEX, Z, subexpressions
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import CLOSED_FORM, Growth
from theorywb.spectra.core.source import Source
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.sphere.profile import AngularProfile
from theorywb.spectra.sphere.source import SphereSource
from theorywb.writing.notation import auxiliary, indexed
from theorywb.writing.relations import Relation, definition, equation
from theorywb.writing.sentences import Step, say, step

_MU, _COUNT, _T, _KAPPA = indexed("μ"), indexed("N"), auxiliary("t", signed=True), sp.Function("κ")
_CHECKED = 8  # degrees
_LONGEST = 300  # operations in a profile that is worth displaying


def sphere_account(problem: Problem, source: Source, symbol: sp.Symbol | None) -> DerivedSpectrum:
    """`symbol` stands for the dimension, of which the problem's own is then a sample."""
    d, symbolic = (
        symbol or sp.Integer(problem.inputs.dim),
        AngularProfile.from_kernel(problem.kernel, problem.sample_values).symbolic,
    )
    if (
        symbolic is None
        or len(subexpressions(symbolic)) > _LONGEST
        or sp.count_ops(profile := in_dot(symbolic)) > _LONGEST
    ):
        raise NoClosedFormError("The kernel's formula is too long to write out.")
    front = sp.gamma(d / 2) / (sp.sqrt(sp.pi) * sp.gamma((d - 1) / 2))
    weighted = _KAPPA(_T) * indexed("P")(INDEX, _T) * (1 - _T**2) ** ((d - 3) / 2)
    integral = equation(_MU(INDEX), front * sp.Integral(weighted, (_T, -1, 1)))
    legendre = "where $P_k$ is the Legendre polynomial in that dimension, with $P_k(1) = 1$"
    kappa = step(
        "On the sphere the kernel is a function $κ$ of $t = x·y$ alone:",
        definition(_KAPPA(_T), profile.xreplace({DOT: _T})),
    )
    counts = equation(_COUNT(0), 1), equation(_COUNT(INDEX), multiplicity(INDEX, d))
    harmonics = step(
        "The spherical harmonics of degree $k$ are eigenfunctions with one eigenvalue $μ_k$. Their numbers are, "
        "for $k ≥ 1$,",
        *counts,
    )
    theorem = "The operator commutes with rotations, and the harmonics are complete. By the Funk–Hecke formula"
    general = Shown(sp.Sum(_COUNT(INDEX) * sp.log(1 + Z * _MU(INDEX)), (INDEX, 0, sp.oo)))
    positive = Range(
        is_complete=True, others=[say("every $μ_k$ below is nonnegative")] * bool(problem.parameters or symbol)
    )
    found = DerivedSpectrum(
        problem, range=positive, shown=general, growth=_growth(source, symbol), kernel=profile, dim=symbol
    )
    found = replace(found, multiplicities=sp.Piecewise((1, sp.Eq(INDEX, 0)), (counts[1].rhs, True)))
    try:
        degrees = Degrees.of(profile, d)
    except NoClosedFormError:
        statement = [harmonics, kappa, step("The eigenvalues are", integral), step(f"{legendre}.")]
        return replace(found, statement=statement, proof=[step(f"{theorem}, each degree has that eigenvalue.")])
    rules = (
        "Rodrigues' formula and $k$ integrations by parts turn this into the mean of the $k$-th derivative of "
        "$κ$ under "
        "the weight $(1 - t²)^{k+(d-3)/2}$ in $d$ dimensions, which is a classical integral for each term of $κ$."
    )
    found = replace(
        found,
        statement=[harmonics, *_values(degrees)],
        proof=[kappa, step(f"{theorem},", integral), step(f"{legendre}."), step(rules)],
        range=Range() if _is_nonnegative(degrees, d) else positive,
        eigenvalues=degrees.formula,
        checks=[_check(degrees.formula.xreplace({d: problem.inputs.dim} if symbol else {}), problem, source)],
    )
    return _with_determinant(found, degrees, d)


def _is_nonnegative(degrees: Degrees, d: sp.Expr) -> bool:
    above = {d: 2 + sp.Dummy(nonnegative=True)} if d.is_Symbol else {}
    values = (value.xreplace(above) for value in (*degrees.low, degrees.even, degrees.odd))
    return all(v.replace(sp.besseli, lambda _, a: a if a.is_positive else sp.Dummy()).is_nonnegative for v in values)


def _growth(source: Source, symbol: sp.Symbol | None) -> Growth | None:
    """In a symbolic dimension, with the check that the law has in the sample dimension."""
    with suppress(NoAnswerError):
        if symbol and isinstance(source, SphereSource) and (growth := source.growth()):
            return replace(growth, terms=source.leading_term(symbol), notes=())
    return None


def _values(degrees: Degrees) -> list[Step]:
    low, start = [equation(_MU(k), value) for k, value in enumerate(degrees.low)], len(degrees.low)
    steps, lead = [step("The eigenvalues are", *low)] * bool(low), "and" if low else "The eigenvalues are,"
    cases = {"": degrees.even} if degrees.even == degrees.odd else {"even ": degrees.even, "odd ": degrees.odd}
    for kind, value in cases.items():
        steps.append(step("{} for {}{},", lead, kind, Relation(INDEX, "≥", start), equation(_MU(INDEX), value)))
        lead = "and"
    return steps


def _with_determinant(found: DerivedSpectrum, degrees: Degrees, d: sp.Expr) -> DerivedSpectrum:
    if degrees.even != 0 or degrees.odd != 0:
        assert found.eigenvalues is not None and found.multiplicities is not None
        factor, every = 1 + Z * found.eigenvalues, (INDEX, 0, sp.oo)
        determinant, logdet = (
            sp.Product(factor**found.multiplicities, every),
            sp.Sum(found.multiplicities * sp.log(factor), every),
        )
        return replace(found, determinant=determinant, logdet=logdet)
    levels = [(value, multiplicity(sp.Integer(k), d) if k else 1) for k, value in enumerate(degrees.low) if value != 0]
    logdet = sp.Add(*(size * sp.log(1 + Z * value) for value, size in levels))
    rank, constant = sp.factor(sum(size for _, size in levels)), sum(size * sp.log(value) for value, size in levels)
    determinant = sp.Mul(*((1 + Z * value) ** size for value, size in levels))
    growth = Growth([(rank, Order(logs=sp.S.One)), (constant, Order())], complete=True, theorem=CLOSED_FORM)
    return replace(found, determinant=determinant, logdet=logdet, shown=Shown(logdet), growth=growth, remainder=1 / Z)


def _check(formula: sp.Expr, problem: Problem, source: Source) -> DerivationCheck:
    with ctx.workprec(200):
        numbers = source.by_degree(_CHECKED, 15)
        own = [
            complex_ball(formula.xreplace({**problem.sample_values, INDEX: sp.Integer(k)})).real
            for k in range(_CHECKED)
        ]
        gap = max(
            float((abs(a - b) / (abs(b) + 1e-12 * max(numbers))).upper()) for a, b in zip(own, numbers, strict=True)
        )
    if not gap < 1e-8:
        raise NoAnswerError(f"The derivation fails its check: the formula and quadrature differ by {gap:.1e}.")
    return DerivationCheck(
        "quadrature", f"The first {_CHECKED} degrees and their quadrature differ by a relative {gap:.0e}."
    )
