"""The power at which a kernel's eigenvalues fall with the degree on a sphere, as its formula shows it.

The rate at which one kernel learns a function that is drawn from another, the teacher, follows from comparing the two
kernels' eigenvalues degree by degree. This module gives the theory those laws, from the singular terms of `poles`.

The spherical harmonics of the degree k share the eigenvalue λ_k, and the *parity* of k is k mod 2. A *singular term* is
a term r^p that is not smooth, in the kernel's expansion in the distance r from x = y or from x = −y.
"""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from theorywb.formulas.exponents import released
from theorywb.model.problem import Problem
from theorywb.spectra.sphere.features import find_features
from theorywb.spectra.sphere.invariance import is_invariant
from theorywb.spectra.sphere.poles import singular_terms, strongest_terms
from theorywb.spectra.sphere.profile import AngularProfile
from theorywb.spectra.sphere.source import sphere_source

# The eigenvalues of so many degrees are computed to see that none is 0, and the power laws are trusted for the others.
# Only their signs matter, so few digits are asked for.
_CHECKED_DEGREES = 16
_CHECKED_DIGITS = 6


class DegreeDecay(NamedTuple):
    """A DegreeDecay is the law λ_k ~ amplitude/k^power, for the large degrees k of one parity."""

    amplitude: sp.Expr
    power: sp.Expr


def decays_by_parity(problem: Problem) -> dict[int, DegreeDecay]:
    """Return the laws of the even degrees (under the key 0) and of the odd degrees (under 1).

    A parity is left out if no singular term acts on it. Both are left out if the eigenvalues may not follow pure
    powers: when a kink between the poles makes them oscillate, or a logarithm comes with the power.
    """
    if problem.kernel.expr is None or not is_invariant(problem.kernel):
        return {}
    profile = AngularProfile.from_kernel(problem.kernel, {})
    terms = singular_terms(profile)
    if terms is None or not any(terms) or find_features(profile).has_kinks:
        return {}
    decays = {}
    for parity, term in strongest_terms(terms).items():
        amplitude = term.amplitude(profile.dim)
        if amplitude is None:
            return {}
        decays[parity] = DegreeDecay(amplitude, released(term.power) + profile.dim - 1)
    return decays


def complete_decays(problem: Problem) -> dict[int, DegreeDecay] | None:
    """Return both laws if every degree has a positive eigenvalue, so that the kernel can learn every function.

    Return None otherwise.
    """
    decays = decays_by_parity(problem)
    if len(decays) < 2:
        return None
    first_eigenvalues = sphere_source(problem, "auto").by_degree(_CHECKED_DEGREES, _CHECKED_DIGITS)
    return decays if all(value > 0 for value in first_eigenvalues) else None
