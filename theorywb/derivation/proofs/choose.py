"""Which proposition a problem has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sympy as sp

from theorywb.base.errors import NoClosedFormError
from theorywb.derivation.proofs.bessel import bessel_account
from theorywb.derivation.proofs.derived_spectrum import DerivedSpectrum
from theorywb.derivation.proofs.families import FamilyCheck
from theorywb.derivation.proofs.finite_rank import finite_rank_account
from theorywb.derivation.proofs.gaussian import gaussian_account
from theorywb.derivation.proofs.given import given_account
from theorywb.derivation.proofs.greens import greens_account
from theorywb.derivation.proofs.periodic import periodic_account
from theorywb.derivation.proofs.product import correlated_account, product_account
from theorywb.derivation.proofs.setting import without_invalid_ends
from theorywb.derivation.proofs.sphere import sphere_account
from theorywb.model.inputs import CorrelatedNormal, Independent
from theorywb.model.problem import Problem
from theorywb.spectra.exact import CLASSES, checks, closed_form
from theorywb.spectra.sphere.degrees import OnSphere
from theorywb.spectra.subject import Subject

_ACCOUNTS: dict[type, Callable[[Any, FamilyCheck], DerivedSpectrum]] = dict(
    zip(CLASSES, (finite_rank_account, greens_account, gaussian_account, periodic_account, bessel_account), strict=True)
)


def account_of(subject: Subject, dim: sp.Symbol | None = None) -> DerivedSpectrum:
    """Raises NoClosedFormError if there is none, and NoAnswerError if it fails a check. `dim` is for a sphere."""
    if (problem := subject.problem) is None:
        return given_account(subject.source)
    if problem.inputs.is_line:
        return _on_the_line(problem)
    if problem.kernel.expr is None:
        raise NoClosedFormError("A callable has no formula to derive from. The numerical solver takes it.")
    if isinstance(problem.inputs, Independent):
        return product_account(problem, _on_the_line)
    if isinstance(problem.inputs, CorrelatedNormal):
        return correlated_account(problem, _on_the_line)
    if isinstance(subject.source, OnSphere):
        return sphere_account(problem, subject.source, dim)
    raise NoClosedFormError(f"No closed form is derived for {problem.text}.")


def _on_the_line(problem: Problem) -> DerivedSpectrum:
    form = closed_form(problem)
    exact = checks.source_at_sample_values(form)
    passed = checks.run_checks(form, exact)
    found = _ACCOUNTS[type(form)](form, FamilyCheck(exact, problem.sample_values))
    formulas = {name: getattr(form, name) for name in ("determinant", "logdet", "eigenvalues", "eigenfunctions")}
    valid = without_invalid_ends(found.range, problem)
    return replace(found, range=valid, checks=[*passed[:-1], *found.checks, passed[-1]], **formulas)
