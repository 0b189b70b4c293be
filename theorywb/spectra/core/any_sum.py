"""Σ g(λ_k) for any formula g, with its tail."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import mpmath as mp
import numpy as np
import scipy  # it loads scipy.optimize on first use
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.asymptotics import LOG, leading
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import as_mpf, balls
from theorywb.formulas.symbols import INDEX
from theorywb.intervals.survey import survey
from theorywb.spectra.core import refiner as refiner
from theorywb.spectra.core.formula_summand import LAMBDA_K, FormulaSummand
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import as_ball, from_ball
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source
from theorywb.spectra.core.summation import DivergentSumError

_DEPTHS = np.concatenate([np.arange(0, 120, 0.25), np.arange(120, 700, 4.0)])  # of log(λ₀/λ), where g is looked at
_BITS = 4500  # enough for a formula that cancels to the fourth order at the last of them
_MOST_LISTED = 2000  # levels of a finite spectrum that are simply added
_HEAD, _ATOMS, _MOST_MOMENTS = 300, 1200, 36  # of the bracket from D′
_DENSE = 1e12  # eigenvalues above a kink, from which a double cannot say between which two it lies
_WIDE = 1e-3  # a relative error at which that bracket is tried too


@dataclass(frozen=True)
class AnySum:
    """`g` is a formula in EACH alone. `growth` gives that of D, which decides whether a sum converges."""

    source: Source
    sums: Refiner
    g: sp.Expr
    growth: Callable[[], Growth]

    def total(self) -> Estimate:
        """Raises InputError if it diverges, or is not real."""
        if (rank := self.source.rank) and (listed := self._finite(rank)):
            return listed
        self._require_convergence()
        found, refusal = [], None
        try:
            found.append(self._by_stages())
        except DivergentSumError:
            raise self._divergent("its terms fall too slowly") from None
        except NoAnswerError as error:
            refusal = error
        if self._order > 0.999 and all(one.error > _WIDE * abs(one.value) for one in found):
            with suppress(NoAnswerError):
                found += [] if self.source.supported_n(1.0) else [self._by_moments()]
        if not found:
            raise NoAnswerError(f"The tail of {self._text} cannot be summed here. {refusal}")
        best = min(found, key=lambda one: one.error)
        is_dense = any(self.sums.logdet(1 / at, 1).value > _DENSE * at for at in self._marks[:1] if best.digits > 13)
        return best + Estimate(0, 1e-13 * abs(best.value) * is_dense, "estimate")

    @property
    def _text(self) -> str:
        return f"sum({self.g.xreplace({LAMBDA_K: sp.Symbol('lambda_k')})})".replace("**", "^")

    def _divergent(self, why: str) -> InputError:
        return InputError(f"The sum diverges: in {self._text}, {why}.")

    def _terms(self, levels: Estimate, sizes: list[int]) -> Estimate:
        with ctx.workprec(4 * self.sums.digits + 200):
            terms = np.broadcast_to(balls(self.g, {LAMBDA_K: np.array([*map(as_ball, levels)])}), len(sizes))
            if not (total := sum(terms * np.array(sizes, dtype=object), arb(0))).is_finite():
                raise InputError(f"The terms of {self._text} are not real and finite at every eigenvalue.")
        return from_ball(total, levels.error_kind)

    def _finite(self, rank: int) -> Estimate | None:
        if self.source.supported_n(1.0) is not None:
            return None
        levels, sizes = refiner.levels(self.source, min(rank, _MOST_LISTED), self.sums.digits)
        return self._terms(levels, [*sizes]) if sum(sizes) == rank else None

    @cached_property
    def _top(self) -> mp.mpf:
        first = refiner.eigenvalues(self.source, 1, 8)[0]
        return mp.mpf(first.value) * (1 + 1e-7) + first.error * (first.error_kind != "standard_error")

    @cached_property
    def _marks(self) -> list[mp.mpf]:
        """The λ of its kinks, and those across its narrow peaks."""
        found = survey(self.g, LAMBDA_K, sp.S.Zero, sp.Rational(str(mp.nstr(2 * self._top, 5))))
        flanks = [as_mpf(peak.place) + j * peak.width for peak in found.peaks for j in (-8, -4, -2, -1, 0, 1, 2, 4, 8)]
        return [at for at in (*map(as_mpf, found.breaks), *flanks) if at > 0]

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues from the top down, and g at them, in balls."""
        near = [float(mp.log(self._top / at)) + side for at in self._marks if at < self._top for side in (-1e-9, 1e-9)]
        with ctx.workprec(_BITS):
            points = np.array([(arb(self._top) * arb(-t).exp()).mid() for t in np.sort([*_DEPTHS, *near]).clip(0)])
            values = np.broadcast_to(balls(self.g, {LAMBDA_K: points}), points.shape)
        if not all(value.is_finite() for value in values):
            raise InputError(f"The terms of {self._text} are not real and finite up to the largest eigenvalue.")
        return points, values

    @cached_property
    def _slopes(self) -> np.ndarray:
        """Of log |g| in log λ, between the samples. It is large where g is 0, or falls faster than every power."""
        points, values = self._samples
        logs = np.array([[float(abs(part).log()) for part in parts] for parts in (points, values)])
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.diff(logs[1]) / np.diff(logs[0]), nan=50).clip(-50, 50)

    @property
    def _order(self) -> float:
        return round(float(self._slopes[-1]), 9)

    def _require_convergence(self) -> None:
        limit = leading(
            self.g.xreplace({LAMBDA_K: 1 / INDEX})
        )  # the formula shows a term that is too faint for the samples
        if limit and limit.coefficient != 0 and not self.source.rank:
            if limit.direction >= 0:
                raise self._divergent("the terms do not tend to 0")
            if limit.is_power_law and (power := -float(limit.exponent.get(LOG, 0))) < min(self._order, 1) - 0.1:
                raise NoAnswerError(
                    f"Below 1e-300 the terms of {self._text} are like λ^{power:.6g}, and may not converge."
                )
        if self._order >= 1 or self.source.rank or self.source.supported_n(1.0) is not None and self._order > 0:
            return
        if self._order < 1e-6:
            raise self._divergent("the terms do not tend to 0")
        if not (growth := self.growth()).terms:
            raise NoAnswerError(
                f"Whether {self._text} converges depends on a law for the eigenvalues, and none is known."
            )
        power, logs, _ = growth.leading({})[1].size({})
        has_logs = abs(self._slopes[-1] - self._slopes[-40]) > 1e-7
        if abs(self._order - power) < (0.02 if has_logs else 1e-8) and (has_logs or logs < -1):
            raise NoAnswerError(f"{self._text} is on the edge of convergence, where logarithms decide.")
        if self._order < power + 1e-8:
            raise self._divergent(f"the terms are like λ^{self._order:.6g}, and λ_k is like k^-{1 / power:.6g}")

    @cached_property
    def _knee(self) -> mp.mpf:
        """The λ below which g is a power."""
        (bent,) = np.nonzero(abs(self._slopes - self._slopes[-1]) > 0.3)
        lowest = from_ball(self._samples[0][bent[-1] + 1]).value if len(bent) else self._top
        return min([+lowest, *self._marks])

    def _by_stages(self) -> Estimate:
        """Sums take positive terms, so any other g has a multiple of a positive function added and taken off."""
        points, values = self._samples
        if self._order < 50 and (all(value > 0 for value in values) or all(value < 0 for value in values)):
            sign = 1 if values[0] > 0 else -1
            return self._positive(sign * self.g, self._order) * sign
        z, order = sp.Rational(str(mp.nstr(1 / self._knee, 3))), min(self._order, 1)
        base = LAMBDA_K / (1 + z * LAMBDA_K) if order == 1 else LAMBDA_K ** sp.Rational(str(round(order, 3)))
        ratios = values / balls(base, {LAMBDA_K: points})
        size = 2 * max(-min(ratios, key=arb.mid), abs(ratios[np.argmin(points > 1 / balls(z))]), key=arb.mid)
        size = sp.Rational(str(mp.nstr(from_ball(size.max(abs(ratios).max() / 10**4)).value, 3)))
        if not size:
            return Estimate(mp.mpf(0), mp.mpf(0))
        own = self.sums.logdet(as_mpf(z), 1) if order == 1 else self._positive(base, round(order, 3))
        return self._positive(self.g + size * base, order) - own * as_mpf(size)

    def _positive(self, expr: sp.Expr, order: float) -> Estimate:
        breaks = tuple(-float(mp.log(at)) for at in self._marks)
        return Refiner(self.source, self.sums.digits).total(
            FormulaSummand(1 / self._knee, expr, order, self._top, breaks)
        )

    def _by_moments(self) -> Estimate:
        """The first levels, and the least and the most that the rest can add if it has the right D′ at many z.

        Those are two linear programs for the trace that lies at each λ of a grid.
        """
        levels, sizes = refiner.levels(self.source, _HEAD if self.source.is_exact else _HEAD // 10, 12)
        values, edge = np.array([*map(mp.mpf, levels.value)]), mp.mpf(levels.value[-1] + levels.error[-1])
        reach = float(mp.log(edge / min(edge, self._knee))) + 8
        zs = np.append(0, np.exp(np.linspace(-1, reach, min(_MOST_MOMENTS, int(1.5 * reach)))))  # in units of 1/edge
        rests = [self.sums.logdet(z / edge, 1) - (values / (1 + z / edge * values)) @ np.array(sizes) for z in zs]
        slack = [np.array(sizes) @ (levels.error / (1 + z / edge * values) ** 2) for z in zs]
        shares, errors = (
            np.array(part, dtype=float)
            for part in zip(
                *((r.value / rests[0].value, (r.error + e) / r.value) for r, e in zip(rests, slack, strict=True)),
                strict=True,
            )
        )
        if not (shares > 0).all():
            raise NoAnswerError("The first eigenvalues leave nothing that can be resolved.")
        kinks = [float(at / edge) for at in self._marks if at < edge]
        atoms = np.append(np.exp(-np.append(np.linspace(0, reach + 10, _ATOMS), 60 + reach)), kinks)
        with ctx.workprec(1000):
            points = np.array([arb(edge) * atom for atom in atoms])
            ratios = (balls(self.g, {LAMBDA_K: points}) / points).astype(float)
        scales = np.interp(-np.log(atoms), np.log(zs[1:]), shares[1:])
        rows, gains = scales / (1 + np.outer(zs, atoms)) / shares[:, None], ratios * scales
        room, unit = abs(errors) + 1e-8, abs(gains).max() or 1.0
        ends = [
            scipy.optimize.linprog(side * gains / unit, np.vstack([rows, -rows]), np.append(1 + room, room - 1))
            for side in (1, -1)
        ]
        if not all(end.success for end in ends):
            raise NoAnswerError("No spectrum on the grid has these sums.")
        low, high = ends[0].fun * unit, -ends[1].fun * unit
        rest = Estimate(mp.mpf(low + high) / 2, mp.mpf(0.6 * (high - low) + 1e-6 * abs(high)))
        return self._terms(levels, [*sizes]) + rest * rests[0].value
