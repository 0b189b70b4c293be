"""The check of real frequency equations against the eigenpairs that the determinant proves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest

import mpmath as mp
import numpy as np
import sympy as sp
from flint import acb, ctx

from theorywb.algebra import exact as algebra
from theorywb.base.estimate import working_precision
from theorywb.derivation.proofs.derived_spectrum import FREQUENCY, OMEGA, Family
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import Values, X
from theorywb.spectra.core import refiner
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.exact.source import ExactSource
from theorywb.writing.relations import Relation

_MODES, _DIGITS, _BITS = 6, 30, 320
_NEAR = mp.mpf("1e-20")  # the relative distance from an eigenvalue's frequency within which a root counts for it
_BETWEEN = 5  # points between two frequencies, at which a false root is looked for


@dataclass(frozen=True)
class FamilyCheck:
    """`exact` is the closed form at the sample `values`."""

    exact: ExactSource
    values: Values

    @cached_property
    def _eigenvalues(self) -> list[mp.mpf]:
        """With the last one left out if it may have a further copy."""
        with working_precision(_DIGITS):
            *found, last = refiner.eigenvalues(self.exact, _MODES + 1, _DIGITS).value
            return [value for value in found if value > last * (1 + _NEAR)]

    def passed(self, families: Sequence[Family]) -> list[DerivationCheck]:
        """Empty unless the roots give each of the first eigenpairs once, and nothing else."""
        with working_precision(_DIGITS), ctx.workprec(_BITS):
            valued = (family.substituted(self.values) for family in families)
            found = [(root, family) for family in valued for root in self._roots(family)]
            levels = sorted((root[0] for root, _ in found), reverse=True)
            if len(levels) != len(self._eigenvalues) or not all(map(_is_same, levels, self._eigenvalues)):
                return []
            if not all(self._has_eigenfunction(family, *root) for root, family in found):
                return []
        return [
            DerivationCheck(
                "families", f"The roots of the frequency equations give the first {len(levels)} eigenpairs."
            )
        ]

    def first_roots(self, family: Family) -> tuple[Relation, ...]:
        """For a problem without parameters, whose eigenvalues all come from this formula."""
        with working_precision(_DIGITS):
            roots = [root for value in self._eigenvalues[:3] for root in _frequencies(family.eigenvalue, value)]
        return tuple(Relation(FREQUENCY(k), "≈", sp.Float(root, 7)) for k, root in enumerate(roots))

    def _roots(self, family: Family) -> list[tuple[mp.mpf, mp.mpf]]:
        """The eigenvalue and the frequency at each change of sign. A false root has the eigenvalue 0."""
        distinct = [a for a, b in pairwise([*self._eigenvalues, 0]) if not _is_same(a, b)]
        if not family.eigenvalue.has(OMEGA):
            return [(as_mpf(family.eigenvalue), mp.mpf(1))]
        known = sorted((root, value) for value in distinct for root in _frequencies(family.eigenvalue, value))
        stops = [root for root, _ in known] + _frequencies(family.eigenvalue, 100 * distinct[0])
        ends = sorted([*stops, min(stops, default=0) / 20]) if stops else []
        points = [a + (b - a) * (j + 0.5) / _BETWEEN for a, b in pairwise(ends) for j in range(_BETWEEN)]
        points = sorted(points + [root * (1 + side * _NEAR) for root, _ in known for side in (-1, 1)])
        signs = [(at, complex_ball(family.equation, {OMEGA: acb(at)}).real > 0) for at in points]
        changes = [(a, b) for (a, before), (b, after) in pairwise(signs) if before != after]
        return [next(((value, root) for root, value in known if a < root < b), (mp.mpf(0), a)) for a, b in changes]

    @cached_property
    def _functions(self) -> tuple[np.ndarray, np.ndarray]:
        points = self.exact.problem.density.quantile(np.array([0.13, 0.41, 0.87]))
        return points, self.exact.eigenfunctions(points, len(self._eigenvalues)).value

    def _has_eigenfunction(self, family: Family, eigenvalue: mp.mpf, root: mp.mpf) -> bool:
        """Its values lie in the span of the true ones, with coefficients of length 1."""
        points, true = self._functions
        columns = true[:, [_is_same(eigenvalue, other) for other in self._eigenvalues]]
        at = ((_branch(family.eigenfunction, x), {OMEGA: acb(root), X: acb(x)}) for x in points)
        found = np.array([complex(complex_ball(*pair)) for pair in at])
        if not np.isfinite(found).all():
            return False
        weights = np.linalg.lstsq(columns, found)[0]
        return bool(abs(columns @ weights - found).max() + abs(np.linalg.norm(weights) - 1) < 1e-8)


def _branch(formula: sp.Expr, x: float) -> sp.Expr:
    cases = [part for part in sp.Mul.make_args(formula) if isinstance(part, sp.Piecewise)]
    return (
        formula.xreplace({part: next(f for f, test in part.args if test.xreplace({X: x})) for part in cases})
        if cases
        else formula
    )


def _is_same(a: mp.mpf, b: mp.mpf) -> bool:
    return bool(abs(a - b) <= _NEAR * abs(a))


def _frequencies(eigenvalue: sp.Expr, value: mp.mpf) -> list[mp.mpf]:
    """The positive ω at which a rational function of ω² has the value."""
    parts = (algebra.coefficients(part, OMEGA) or [] for part in eigenvalue.as_numer_denom())
    top, bottom = ([as_mpf(c) for c in part[::2]] for part in parts)
    gaps = [a - value * b for a, b in zip_longest(top, bottom, fillvalue=0)]
    scale = abs(gaps[0] / gaps[-1]) ** (mp.mpf(1) / (len(gaps) - 1)) or 1
    squares = mp.polyroots([c * scale**j for j, c in enumerate(gaps)][::-1], maxsteps=200, extraprec=100)
    return [mp.sqrt(scale * mp.re(s)) for s in squares if abs(mp.im(s)) < _NEAR < mp.re(s)]
