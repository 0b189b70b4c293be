"""The stages of a product of problems on the line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod

import mpmath as mp
import numpy as np
from flint import arb, ctx

from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.formulas.evaluate import balls
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import NO_HEAD, BallHead, first_levels, from_ball
from theorywb.spectra.core.safety import CHECK_SAFETY, error_of_fitted_formula
from theorywb.spectra.core.source import GOOD_ENOUGH, Source, Stage
from theorywb.spectra.core.summand import Summand
from theorywb.spectra.core.tail import Request, Tail
from theorywb.spectra.multivariate.subspace.source import WithEigenfunctions
from theorywb.spectra.product.factor import HEADS, LineFactor, ZetaVersions
from theorywb.spectra.product.factoring import FactoredKernel
from theorywb.spectra.product.growth import product_growth
from theorywb.spectra.product.levels import leading_indices, product_levels
from theorywb.spectra.product.mellin import Mellin

_MOST_DIGITS, _MOST_DIGITS_FITTED, _MOST_DIGITS_SOLVED = 100, 40, 13
_MOST_SOLVED = 640  # the eigenvalues that the solver is asked for, over all factors with a kink, at default digits
_WORST = 0.2  # the relative error beyond which a disagreement says little about the truth


class ProductSource(WithEigenfunctions):
    """Its sums come from the factors' zeta functions (`zeta`, `mellin`), and its rate from their laws (`growth`)."""

    problem: Problem
    counts_multiplicities = True

    def __init__(self, problem: Problem, product: FactoredKernel, line_source: Callable[[Problem], Source]) -> None:
        self.problem, self._scale = problem, product.scale
        lines = ((replace(line, inherited=problem.sample_values), places) for line, places in product.lines)
        self._factors = [LineFactor(line, places, line_source(line)) for line, places in lines]
        self.method = "exact" if all(factor.source.is_exact for factor in self._factors) else "numeric"
        self._tails: dict[tuple[int, int], _ProductTail | None] = {}

    @property
    def rank(self) -> int | None:
        return prod((factor.source.rank or 0) ** factor.repeats for factor in self._factors) or None

    def stages(self, request: Request) -> Iterator[Stage]:
        yield from self._summed(request.digits) if request.summand else [self._listed(request)]

    def _listed(self, request: Request) -> Stage:
        with ctx.workprec(_bits(request.digits)):
            scale, levels = self._scale_ball(), product_levels(self._factors, request.digits)
            taken = [(value * scale, size) for value, size in first_levels(levels, request.count, request.distinct)]
        return Stage(BallHead(taken, "bound" if self.is_exact else "estimate"), final=True)

    def _summed(self, digits: int) -> Iterator[Stage]:
        """With ever more eigenvalues ahead of each fitted law. A power law takes a short head only if it must."""
        fitted, is_exact = [factor for factor in self._factors if factor.is_fitted], self.is_exact
        digits = min(digits, _MOST_DIGITS_SOLVED if not is_exact else _MOST_DIGITS_FITTED if fitted else _MOST_DIGITS)
        enough = 10.0**-digits if is_exact or digits > DEFAULT_DIGITS + 2 else GOOD_ENOUGH
        heads, found = self._heads(fitted, digits), False
        for head in heads:
            if not (found and head < heads[0]) and (tail := self._tail(head, digits)):
                found = True
                yield Stage(NO_HEAD, tail, enough, _bits(digits))

    def _heads(self, fitted: Sequence[LineFactor], digits: int) -> Sequence[int]:
        """The longer ones that the budget allows, ascending, and then the shorter ones, descending."""
        if not fitted:
            return HEADS[:1]
        solved = sum(bool(factor.power) and not factor.source.is_exact for factor in fitted)
        allowed: Sequence[int] = [head for head in HEADS if solved * head <= _MOST_SOLVED] or HEADS[:1]
        if digits > DEFAULT_DIGITS + 2:
            allowed = HEADS
        elif solved and not self.problem.inputs.is_bounded:
            allowed = allowed[: 4 if solved == 1 else 3]  # the solver is slow there, and the law gains little from more
        first = min(2 * any(factor.power for factor in fitted), len(allowed) - 1)
        return (*allowed[first:], *allowed[:first][::-1])

    def _tail(self, head: int, digits: int) -> _ProductTail | None:
        """None if a factor cannot supply so many eigenvalues, or no law continues them."""
        if (head, digits) not in self._tails:
            versions = [known for factor in self._factors if (known := factor.versions(head, digits))]
            with ctx.workprec(_bits(digits)):
                complete = len(versions) == len(self._factors)
                tail = _ProductTail(self._factors, versions, self._scale_ball(), digits) if complete else None
            self._tails[head, digits] = tail
        return self._tails[head, digits]

    def _scale_ball(self) -> arb:
        return balls(self._scale.xreplace(self.sample_values))

    def growth(self) -> Growth | None:
        return product_growth(self._scale, self._factors, self.sample_values)

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        places = [factor for factor in self._factors for _ in factor.coordinates]
        indices, total = _mode_indices(places, count), Estimate(np.ones(1), np.zeros(1))
        for factor in self._factors:
            own = indices[:, [k for k, owner in enumerate(places) if owner is factor]]
            modes = factor.source.signed_eigenfunctions(x[:, factor.coordinates].T.ravel(), int(own.max()) + 1)
            values, errors = (np.split(part, factor.repeats) for part in (modes.value, modes.error))
            for value, error, columns in zip(values, errors, own.T, strict=True):
                total *= Estimate(value[:, columns], error[:, columns])
        return total


class _ProductTail(Tail):
    """The whole spectrum, summed for each of the factors' `ZetaVersions` by the Mellin transform."""

    def __init__(
        self, factors: Sequence[LineFactor], versions: Sequence[ZetaVersions], scale: arb, digits: int
    ) -> None:
        if any(factor.is_fitted for factor in factors):
            self.name = "fitted, as a power or a geometric law for the eigenvalues of each factor"
        repeats, self._digits = [factor.repeats for factor in factors], digits
        self._mismatch = sum(version.mismatch * times for version, times in zip(versions, repeats, strict=True))
        places = range(max(len(version.rivals) for version in versions))
        by_factor = [(version.best, *map(version.rival, places), version.raised) for version in versions]
        self._products = list(zip(*by_factor, strict=True))
        self._mellins = {zetas: Mellin(list(zip(zetas, repeats, strict=True)), scale) for zetas in self._products}

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        sums = {zetas: mellin.total(summand, self._digits, request.reach) for zetas, mellin in self._mellins.items()}
        best, *rivals, raised = (sums[zetas].mid() for zetas in self._products)
        error = error_of_fitted_formula(best, rivals, self._mismatch) + CHECK_SAFETY * abs(raised - best)
        found = from_ball(sums[self._products[0]] + arb(0, error.upper()), "estimate")
        return found if found.error < _WORST * found.value else replace(found, error=mp.inf)


def _mode_indices(places: Sequence[LineFactor], count: int) -> np.ndarray:
    """For each leading mode, a row with the index of the factor's own mode on each coordinate."""
    depth = min(count, 8)
    while True:
        logs = {f: np.array([float(v.log()) for v in f.eigenvalues(depth, DEFAULT_DIGITS)]) for f in set(places)}
        indices = leading_indices([logs[factor] for factor in places], count)
        if depth == count or indices.max() + 1 < depth:
            return indices
        depth = min(count, 2 * depth)


def _bits(digits: int) -> int:
    return 4 * digits + 160
