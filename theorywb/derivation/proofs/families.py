"""The numerical check of frequency equations, against the eigenpairs that the determinant proves.

A `Family` is an equation in a frequency ω, with an eigenpair for each positive root. The algebra that finds one cancels
factors and chooses among cofactors, so it might lose a root, gain a false one, or give an eigenfunction that vanishes.
The closed form knows the first eigenpairs in another way, from the zeros of det(I + zK) in ball arithmetic. So we scan
each equation for changes of sign, at the sample values of the parameters, and demand that they give just those
eigenpairs. The scan is on a grid, so this is a check and not a proof.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import NamedTuple

import mpmath as mp
import numpy as np
import sympy as sp
from flint import acb, arb, ctx, fmpq_poly

from theorywb.algebra import exact as algebra
from theorywb.base.estimate import working_precision
from theorywb.derivation.proofs.derived_spectrum import FREQUENCY, OMEGA, Family
from theorywb.formulas.complex_balls import complex_ball
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import Values, X
from theorywb.spectra.core import refiner
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.spectra.exact.source import ExactSource
from theorywb.writing.relations import Relation

# The most eigenpairs that are compared. This is tuned: more take longer, and fewer leave each family very few roots.
_CHECKED_MODES = 6

# The digits of the true eigenvalues, and the relative distance within which two numbers count as the same. The ten
# digits between them are room for what is lost on the way from an eigenvalue to its frequency.
_DIGITS = 30
_SAME_WITHIN = mp.mpf("1e-20")

# The precision at which an equation is evaluated. It is about three times _DIGITS, since terms cancel next to a root.
_BITS = 320

# The scan for false roots. It has so many points between two true frequencies. It goes on to the frequency of an
# eigenvalue that is so many times the largest, and down to the lowest frequency divided by the last number. All three
# are tuned: larger values search more closely or further, and more points take longer.
_POINTS_BETWEEN = 5
_ABOVE_LARGEST = 100
_BELOW_LOWEST = 20

# Eigenfunctions are compared at these quantiles of the inputs. They are irregular, so as to avoid nodes and symmetries.
_QUANTILES = (0.13, 0.41, 0.87)

# The error that is allowed there. The true eigenfunctions are doubles, and this is about half of their digits.
_EIGENFUNCTION_TOLERANCE = 1e-8

# How many frequencies a statement displays as numbers, and with how many digits.
_DISPLAYED_ROOTS = 3
_DISPLAYED_DIGITS = 7


class _FamilyRoot(NamedTuple):
    """A _FamilyRoot is a root of a family's equation. Its `eigenvalue` is 0 if no true eigenvalue belongs to it."""

    family: Family
    frequency: mp.mpf
    eigenvalue: mp.mpf


@dataclass(frozen=True)
class FamilyCheck:
    """A FamilyCheck compares families with `exact`, which is the closed form at the sample `values`.

    It computes the true eigenpairs only when it is first used, and keeps them for further candidates.
    """

    exact: ExactSource
    values: Values

    @cached_property
    def _true_eigenvalues(self) -> list[mp.mpf]:
        """The first eigenvalues with their multiplicities. One more is computed, so as to omit a level that is cut."""
        with working_precision(_DIGITS):
            *first, following = refiner.eigenvalues(self.exact, _CHECKED_MODES + 1, _DIGITS).value
            return [value for value in first if value > following * (1 + _SAME_WITHIN)]

    @cached_property
    def _true_eigenfunctions(self) -> tuple[np.ndarray, np.ndarray]:
        """A few inputs, and the values of the true eigenfunctions there, with a row for each input."""
        points = self.exact.problem.density.quantile(np.array(_QUANTILES))
        return points, self.exact.eigenfunctions(points, len(self._true_eigenvalues)).value

    def passed(self, families: Sequence[Family]) -> list[DerivationCheck]:
        """Return the record of the check if the roots give each of the first eigenpairs once, and nothing else.

        Otherwise the list is empty. That is no error, since the caller can try other families or state none.
        """
        with working_precision(_DIGITS), ctx.workprec(_BITS):
            roots = []
            for family in families:
                roots += self._scan_for_roots(family.substituted(self.values))
            eigenvalues = sorted((root.eigenvalue for root in roots), reverse=True)
            if len(eigenvalues) != len(self._true_eigenvalues):
                return []
            if not all(map(_is_same, eigenvalues, self._true_eigenvalues)):
                return []
            if not all(map(self._has_true_eigenfunction, roots)):
                return []
        evidence = f"The roots of the equations for ω reproduce the first {len(eigenvalues)} eigenpairs."
        return [DerivationCheck("families", evidence)]

    def first_roots(self, family: Family) -> tuple[Relation, ...]:
        """Return ω_0 ≈ …, ω_1 ≈ … for display, from the first true eigenvalues.

        The problem must have no parameters, and all its eigenvalues must come from this family's formula for λ(ω).
        """
        roots = []
        with working_precision(_DIGITS):
            for eigenvalue in self._true_eigenvalues[:_DISPLAYED_ROOTS]:
                roots += _frequencies_of(eigenvalue, family)
        return tuple(Relation(FREQUENCY(k), "≈", sp.Float(root, _DISPLAYED_DIGITS)) for k, root in enumerate(roots))

    def _scan_for_roots(self, family: Family) -> list[_FamilyRoot]:
        """Return a root for each change of sign of a family's equation, up to the last true frequency."""
        if not family.eigenvalue.has(OMEGA):
            # A single eigenpair, such as a constant mode, is written as the one root of ω − 1 = 0.
            return [_FamilyRoot(family, mp.mpf(1), as_mpf(family.eigenvalue))]
        candidates = self._candidates(family)
        frequencies = [candidate.frequency for candidate in candidates]
        beyond_largest = _frequencies_of(_ABOVE_LARGEST * self._true_eigenvalues[0], family)
        points = _scan_points(frequencies, beyond_largest)

        signs = [(point, complex_ball(family.equation, {OMEGA: acb(point)}).real > 0) for point in points]
        roots = []
        for (low, sign_below), (high, sign_above) in pairwise(signs):
            if sign_below != sign_above:
                enclosed = [candidate for candidate in candidates if low < candidate.frequency < high]
                roots.append(enclosed[0] if enclosed else _FamilyRoot(family, low, mp.mpf(0)))
        return roots

    def _candidates(self, family: Family) -> list[_FamilyRoot]:
        """Return, by rising frequency, the roots that the family would have if every true eigenvalue were its own."""
        candidates = []
        for eigenvalue, following in pairwise([*self._true_eigenvalues, 0]):
            if not _is_same(eigenvalue, following):
                candidates += [_FamilyRoot(family, omega, eigenvalue) for omega in _frequencies_of(eigenvalue, family)]
        return sorted(candidates, key=lambda root: (root.frequency, root.eigenvalue))

    def _has_true_eigenfunction(self, root: _FamilyRoot) -> bool:
        """Say whether the family's eigenfunction at a root is a normalised member of the true eigenspace.

        The true eigenfunctions are orthonormal, so it must be a combination of them with weights of length 1.
        """
        points, true_values = self._true_eigenfunctions
        eigenspace = true_values[:, [_is_same(root.eigenvalue, other) for other in self._true_eigenvalues]]
        values = np.array([_eigenfunction_at(root, x) for x in points])
        if not np.isfinite(values).all():
            return False
        weights = np.linalg.lstsq(eigenspace, values)[0]
        misfit = abs(eigenspace @ weights - values).max()
        error_of_norm = abs(np.linalg.norm(weights) - 1)
        return bool(misfit + error_of_norm < _EIGENFUNCTION_TOLERANCE)


def _scan_points(frequencies: list[mp.mpf], further_stops: list[mp.mpf]) -> list[mp.mpf]:
    """Return the rising points at which the sign of an equation is read.

    Two lie close on either side of each of the true `frequencies`, to tell whether that is a root. The others look for
    false roots: between those frequencies, out to the `further_stops`, and down towards 0.
    """
    stops = frequencies + further_stops
    if not stops:
        return []
    stops.append(min(stops) / _BELOW_LOWEST)
    points = []
    for low, high in pairwise(sorted(stops)):
        points += [low + (high - low) * (j + 0.5) / _POINTS_BETWEEN for j in range(_POINTS_BETWEEN)]
    for frequency in frequencies:
        points += [frequency * (1 - _SAME_WITHIN), frequency * (1 + _SAME_WITHIN)]
    return sorted(points)


def _eigenfunction_at(root: _FamilyRoot, x: float) -> complex:
    """Evaluate the eigenfunction of a root. Any piecewise factor is first replaced by its piece that holds at x."""
    formula = root.family.eigenfunction
    pieces = {}
    for part in sp.Mul.make_args(formula):
        if isinstance(part, sp.Piecewise):
            pieces[part] = next(piece for piece, condition in part.args if condition.xreplace({X: x}))
    return complex(complex_ball(formula.xreplace(pieces), {OMEGA: acb(root.frequency), X: acb(x)}))


def _is_same(a: mp.mpf, b: mp.mpf) -> bool:
    return bool(abs(a - b) <= _SAME_WITHIN * abs(a))


def _frequencies_of(eigenvalue: mp.mpf, family: Family) -> list[mp.mpf]:
    """Return the positive ω at which a family's formula λ(ω) has the given value.

    That formula is a ratio N/P of polynomials in ω², so the squares ω² are the positive roots of N − λP.
    """
    numerator, denominator = map(_coefficients_in_square, family.eigenvalue.as_numer_denom())
    polynomial = [n - eigenvalue * p for n, p in zip_longest(numerator, denominator, fillvalue=0)]
    # The unit is the geometric mean of the roots' sizes, so that one tolerance serves at every length scale.
    degree = len(polynomial) - 1
    unit = abs(polynomial[0] / polynomial[-1]) ** (mp.mpf(1) / degree) or 1
    squares = _complex_roots([coefficient * unit**j for j, coefficient in enumerate(polynomial)])
    return [mp.sqrt(unit * mp.re(square)) for square in squares if abs(mp.im(square)) < _SAME_WITHIN < mp.re(square)]


def _complex_roots(coefficients: list[mp.mpf]) -> list[mp.mpc]:
    """Return the roots of a polynomial, with their multiplicities. The coefficients run from the constant up.

    They are taken as exact fractions, for which flint finds the roots even if some are close together or equal.
    """
    roots = []
    with ctx.workprec(_BITS):
        polynomial = fmpq_poly([arb(coefficient).fmpq() for coefficient in coefficients])
        for root, multiplicity in polynomial.complex_roots():
            roots += [mp.mpc(root.real.mid(), root.imag.mid())] * multiplicity
    return sorted(roots, key=mp.re)


def _coefficients_in_square(polynomial: sp.Expr) -> list[mp.mpf]:
    """Return the coefficients of 1, ω², ω⁴… in an even polynomial in ω."""
    coefficients = algebra.coefficients(polynomial, OMEGA) or []
    return [as_mpf(coefficient) for coefficient in coefficients[::2]]
