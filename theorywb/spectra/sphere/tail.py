"""The eigenvalues beyond a table: the power laws of the poles, with their coefficients fitted to its last degrees."""

from __future__ import annotations

from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from theorywb.model.evaluate import balls
from theorywb.spectra.sphere.funk_hecke import Table
from theorywb.spectra.sphere.levels import multiplicity
from theorywb.spectra.sphere.poles import Term
from theorywb.spectra.sphere.profile import Profile
from theorywb.spectra.summation import smooth_sum, summands

MOST_DIGITS = 18
_BITS = 400
_SHAPES = 14


class Law:
    """λ_k = Σ c_p Γ(k − p/2)/Γ(k + p/2 + d − 1) for one parity, made to pass through `count` degrees up to `last`."""

    def __init__(self, profile: Profile, terms: list[Term], table: Table, last: int, count: int) -> None:
        self.dim = profile.dim
        shapes = {
            (round(term.size + 2 * j, 9), logs): balls(term.power.xreplace(profile.values)) / 2 + j
            for term in terms
            for j in range(count)
            for logs in range(term.logs + 1 - term.even)
        }
        self._shapes = [(shapes[key], key[1]) for key in sorted(shapes, key=lambda key: (key[0], -key[1]))[:count]]
        degrees = [last - 2 * j * max(1, last // (5 * count)) for j in range(count)]
        rows = np.array([self._basis(arb(k)) for k in degrees])
        matrix = arb_mat((rows / rows[0] / (rows[:, :1] / rows[0, 0])).tolist())
        wanted = [[table.eigenvalues[k].mid() / (row[0] / rows[0, 0])] for k, row in zip(degrees, rows, strict=True)]
        solution = matrix.mid().solve(arb_mat(wanted).mid(), algorithm="approx")
        self.coefficients = np.array([c.mid() for c in np.array(solution.entries()) / rows[0]])
        self._known: dict[Any, tuple[arb, arb]] = {}

    def _basis(self, k: arb) -> np.ndarray:
        found: list[arb] = []
        for nu, logs in self._shapes:
            low, high = k - nu.mid(), k + nu.mid() + (self.dim - 1)
            below = next((i for i in range(len(found)) if not logs and self._follows(i, nu)), None)
            if below is not None:
                found.append(found[below] / (low * (high - 1)))
            else:
                ratio = (low.lgamma() - high.lgamma()).exp()
                found.append(ratio * (low.digamma() + high.digamma()) ** logs if logs else ratio)
        return np.array(found)

    def _follows(self, index: int, nu: arb) -> bool:
        return not self._shapes[index][1] and self._shapes[index][0].overlaps(nu - 1)

    def at(self, k: arb) -> tuple[arb, arb]:
        """The eigenvalue and the multiplicity at a real degree. Sums at different z meet the same degrees again."""
        k = k.mid()
        if (key := k.man_exp()) not in self._known:
            d = self.dim
            with ctx.workprec(_BITS // 2 + 2 * int(float(k.log()))):
                size = (2 * k + d - 2) / k * k.rising(d - 2) / arb.fac_ui(d - 2)
                self._known[key] = abs(self._basis(k) @ self.coefficients).mid(), size.mid()
        return self._known[key]

    def total(self, first: int, z: arb, derivative: int, digits: int, scale: arb) -> arb:
        """What the degrees first, first + 2, … add to D, D′ or −D″."""

        def terms(halves: np.ndarray) -> np.ndarray:
            values, sizes = np.array([self.at(2 * j + first % 2) for j in halves]).T
            return summands(values, z, derivative) * sizes

        # Below this degree λ and its multiplicity change too much in a step to pass for smooth functions.
        start, smooth = first // 2, max(first, 8 * self.dim + 16 * int(float(self._shapes[0][0]))) // 2
        steps = terms(np.array([arb(j) for j in range(start, smooth)])).sum() if smooth > start else arb(0)
        return steps + smooth_sum(terms, smooth, None, digits, scale + steps)


class Tail:
    """Two fits for each parity. Its error is their disagreement, and their failure to add up to the trace left over."""

    def __init__(self, profile: Profile, terms: tuple[list[Term], list[Term]], table: Table) -> None:
        self.table, self.laws = table, {}
        with ctx.workprec(_BITS):
            for parity in (p for p in (0, 1) if terms[p]):
                self.laws[parity] = [
                    Law(profile, terms[parity], table, last - (last - parity) % 2, count)
                    for last, count in ((table.degree, _SHAPES), (table.degree * 7 // 8, _SHAPES - 2))
                ]
            rest = table.leftover(table.degree + 1)
            self._mismatch = arb(0)
            summed = self.total(arb(0), 1, MOST_DIGITS, arb(0))
            self._mismatch = (
                (abs(summed.mid() - rest.mid()) - rest.rad() - summed.rad()).max(0) / abs(summed.mid())
            ).upper()

    def _lawless(self, parity: int) -> arb:
        """A generous estimate of the trace of a parity that has no law, and so falls faster than the other."""
        k = self.table.degree - (self.table.degree - parity) % 2
        return (abs(self.table.eigenvalues[k]) * multiplicity(k, self.table.dim) * k).upper()

    def total(self, z: arb, derivative: int, digits: int, scale: arb) -> arb:
        """What the degrees beyond the table add to D, D′ or −D″."""
        found, first = arb(0), self.table.degree + 1
        for parity in (0, 1):
            if parity in self.laws:
                start = first + (first - parity) % 2
                best, other = (law.total(start, z, derivative, digits, scale) for law in self.laws[parity])
                found += best + arb(0, (4 * abs(best.mid() - other.mid()) + 4 * self._mismatch * abs(best)).upper())
            elif self.table.eigenvalues[first - 1 - (first - 1 - parity) % 2] > 0:
                rest = self._lawless(parity)
                found += arb(0).union(rest * (z, 1, rest / multiplicity(first, self.table.dim))[derivative])
        return found

    def eigenvalue(self, degree: int) -> arb:
        if degree % 2 not in self.laws:
            return arb(0, (self._lawless(degree % 2) / multiplicity(degree, self.table.dim)).upper())
        best, other = (law.at(arb(degree))[0] for law in self.laws[degree % 2])
        return best + arb(0, (4 * abs(best - other) + (4 * self._mismatch + arb(10) ** -40) * best).upper())
