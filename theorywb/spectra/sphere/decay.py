"""The power at which a kernel's eigenvalues fall with the degree on a sphere, as its formula shows it."""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from theorywb.formulas.exponents import released
from theorywb.model.problem import Problem
from theorywb.spectra.sphere.features import ProfileFeatures
from theorywb.spectra.sphere.invariance import is_invariant
from theorywb.spectra.sphere.poles import singular_terms
from theorywb.spectra.sphere.profile import AngularProfile
from theorywb.spectra.sphere.source import sphere_source

_FIRST_DEGREES = 16  # whose eigenvalues are tested for a 0. The power laws are trusted for the others.
_DIGITS = 6


class DegreeDecay(NamedTuple):
    """The eigenvalue of the degree k tends to amplitude/k^power."""

    amplitude: sp.Expr
    power: sp.Expr


def decays_by_parity(problem: Problem) -> dict[int, DegreeDecay]:
    """Give the laws for the even and the odd degrees. A parity is left out if no singular pole gives it one."""
    if problem.kernel.expr is None or not is_invariant(problem.kernel):
        return {}
    profile = AngularProfile.from_kernel(problem.kernel, {})
    terms = singular_terms(profile)
    if terms is None or not any(terms) or ProfileFeatures.of(profile).has_kinks:
        return {}
    decays = {}
    for parity, acting in enumerate(terms):
        if acting:
            amplitude = acting[0].amplitude(profile.dim)
            if amplitude is None:
                return {}
            decays[parity] = DegreeDecay(amplitude, released(acting[0].power) + profile.dim - 1)
    return decays


def complete_decays(problem: Problem) -> dict[int, DegreeDecay] | None:
    """Give both laws if every degree has a positive eigenvalue, so that the kernel can learn every function."""
    decays = decays_by_parity(problem)
    if len(decays) < 2:
        return None
    first = sphere_source(problem, "auto").by_degree(_FIRST_DEGREES, _DIGITS)
    return decays if all(value > 0 for value in first) else None
