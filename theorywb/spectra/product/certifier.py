"""Proved errors for a product of problems on the line, from proved eigenvalues of its factors.

Each factor gives a list of its leading eigenvalues, and its trace. Two facts carry their proofs over to the product.

1. If each listed eigenvalue of the i-th factor is within the share η_i of a number, then the k-th largest product of
   listed eigenvalues is within the share Π(1 + η_i) − 1 of the k-th largest product of those numbers.
2. A product that holds an unlisted eigenvalue is at most a *ceiling*: the largest unlisted eigenvalue of that factor,
   times the largest eigenvalues of the others.

So the products above the ceiling are the leading eigenvalues. In a sum, all the others are a `Leftover`, whose total
follows from the traces.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import NoProofError
from theorywb.base.estimate import ErrorKind, working_precision
from theorywb.formulas.evaluate import balls
from theorywb.spectra.core import refiner
from theorywb.spectra.core.head import BallHead, Level, as_ball, first_levels, merge_overlapping
from theorywb.spectra.core.source import Certifier, Stage, bits_for_sums, digits_to_make_up
from theorywb.spectra.core.tail import DIGITS_OF_SOLVERS, Leftover, Request
from theorywb.spectra.product.factor import LineFactor
from theorywb.spectra.product.levels import product_levels

# The numbers in this module only decide how much work is done. Any others would give a valid bound too.

# The lengths of the factors' lists that are tried in turn, and the most products that are listed. A proof that nobody
# asked for takes only the first few lengths, and fewer products.
_LENGTHS = (8, 12, 18, 27, 40, 60, 90, 135, 200)
_QUICK_LENGTHS = _LENGTHS[:4]
_MOST_PRODUCTS = 5000
_MOST_QUICK_PRODUCTS = 400

# The products are ordered by the centres of their balls. This many bits of the precision allow for that rounding.
_ORDERING_BITS = 32


@dataclass(frozen=True)
class _FactorList:
    """A _FactorList has the leading eigenvalues of a factor as exact `centres`, each correct to the share `spread`.

    `listed_sum` and `trace` are balls for the sum of those eigenvalues and of all. No other exceeds `ceiling`.
    """

    centres: list[arb]
    spread: arb
    listed_sum: arb
    trace: arb
    ceiling: arb

    @property
    def top(self) -> arb:
        """A ball that reaches above the largest eigenvalue."""
        return self.centres[0] * (1 + self.spread)

    @staticmethod
    def compute(factor: LineFactor, length: int, digits: int) -> _FactorList:
        """Return up to `length` proved eigenvalues of a factor. It raises NoProofError if there is none."""
        estimates = refiner.eigenvalues(factor.source, length, digits, or_fewer=True, needs_proof=True)
        listed = [as_ball(estimate) for estimate in estimates]
        if not listed or not all(ball > 0 for ball in listed):
            raise NoProofError(f"No eigenvalue of the factor {factor.line.kernel.text} can be proved positive.")
        trace = as_ball(refiner.Refiner(factor.source, digits, needs_proof=True).logdet(mp.mpf(0), 1))
        listed_sum = sum(listed, arb(0))
        return _FactorList(
            centres=sorted((ball.mid() for ball in listed), reverse=True),
            spread=max((ball.rad() / ball.mid()).upper() for ball in listed),
            listed_sum=listed_sum,
            trace=trace,
            ceiling=min(listed[-1].upper(), abs(trace - listed_sum).upper()),
        )


@dataclass(frozen=True)
class _Products:
    """_Products are the leading eigenvalues of a product as a `head`, and the `leftover` of all its other eigenvalues.

    `is_longest` says that longer lists of the factors would give no more levels.
    """

    head: BallHead
    leftover: Leftover
    is_longest: bool


@dataclass(frozen=True)
class _ProductOfLists:
    """A _ProductOfLists is a `scale` times the factors with these `lists`, each taken as often as `repeats` says.

    `are_cut_short` says that no list could be made longer. The methods work at flint's precision.
    """

    lists: Sequence[_FactorList]
    repeats: Sequence[int]
    scale: arb
    are_cut_short: bool

    def _product(self, number_of: Callable[[_FactorList], arb]) -> arb:
        """Return the product of one number for each factor, without the scale."""
        return math.prod(map(pow, map(number_of, self.lists), self.repeats), start=arb(1))

    def _uncertainty(self) -> arb:
        """Return a ball round 1 that holds the k-th product of listed eigenvalues over that of their centres."""
        share = self._product(lambda each: 1 + each.spread) - 1 + arb(2) ** (_ORDERING_BITS - ctx.prec)
        return arb(1, share.upper())

    def _largest(self) -> arb:
        """Return a ball that reaches above every product."""
        return self.scale * self._product(lambda each: each.top)

    def _ceiling(self) -> arb:
        """Return an exact upper bound on every product that holds an unlisted eigenvalue."""
        drop = max((each.ceiling / each.top).upper() for each in self.lists)
        return (self._largest() * drop).upper()

    def _products_of_centres(self) -> Iterator[Level]:
        """Yield the products of the centres, times the scale, in descending order."""
        spectra = [[(centre, 1) for centre in each.centres] for each in self.lists]
        for value, multiplicity in product_levels(spectra, self.repeats):
            yield value * self.scale, multiplicity

    def leading(self, most: int) -> _Products:
        """Return at most so many levels that are proved to lie above the ceiling, and the leftover of the others."""
        uncertainty = self._uncertainty()
        ceiling = self._ceiling()
        above_ceiling = takewhile(lambda level: level[0] * uncertainty > ceiling, self._products_of_centres())
        central = list(islice(above_ceiling, most))
        levels = [(value * uncertainty, multiplicity) for value, multiplicity in central]

        # The rest is the smaller products of listed eigenvalues, and the products that hold an unlisted one.
        all_centres = self.scale * self._product(lambda each: sum(each.centres, arb(0)))
        leading_centres = sum((value * multiplicity for value, multiplicity in central), arb(0))
        smaller = (all_centres - leading_centres) * uncertainty
        unlisted = self.scale * (self._product(lambda each: each.trace) - self._product(lambda each: each.listed_sum))

        last_listed = levels[-1][0] if levels else self._largest()
        leftover = Leftover.from_sum(smaller + unlisted, last_listed)
        return _Products(BallHead(levels), leftover, is_longest=len(central) == most or self.are_cut_short)


class ProductCertifier(Certifier):
    """A ProductCertifier proves the errors for the product of some `factors` and a constant `scale`."""

    def __init__(self, factors: Sequence[LineFactor], scale: sp.Expr, rank: Callable[[], int | None]) -> None:
        self._factors = factors
        self._scale = scale
        self._rank = rank
        self._certifiers = [factor.source.certifier for factor in factors if factor.source.certifier]
        self._products: dict[tuple[int, int, int], _Products] = {}

    @property
    def is_quick(self) -> bool:
        """Whether some factor needs the solver, and all such are quick. Closed forms have quicker sums of their own."""
        return bool(self._certifiers) and all(certifier.is_quick for certifier in self._certifiers)

    @property
    def is_conditional(self) -> bool:
        return any(certifier.is_conditional for certifier in self._certifiers)

    @property
    def is_rank_proved(self) -> bool:
        return all(factor.source.rank and factor.source.rank_kind == "bound" for factor in self._factors)

    @property
    def method_of_proof(self) -> str:
        opening = "The kernel is a product over the inputs, so its eigenvalues are products of those of its factors."
        of_factors = dict.fromkeys(factor.source.method_of_proof for factor in self._factors)
        return " ".join([opening, *(f"For a factor: {text}" for text in of_factors)])

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield the stages, if they are quick or a proof is needed. An obstacle is reported only in the latter case."""
        if request.needs_proof:
            yield from self._stages_by_length(request)
        elif self.is_quick:
            with suppress(NoProofError):
                yield from self._stages_by_length(request)

    def _stages_by_length(self, request: Request) -> Iterator[Stage]:
        """Yield stages from ever longer lists of the factors' eigenvalues."""
        lengths = _LENGTHS if request.is_patient else _QUICK_LENGTHS
        most = _MOST_PRODUCTS if request.is_patient else _MOST_QUICK_PRODUCTS
        kind: ErrorKind = "bound" if request.needs_proof or not self.is_conditional else "estimate"
        digits = self._digits_for(request)
        for length in lengths:
            if (length, digits, most) not in self._products:
                with working_precision(digits), ctx.workprec(bits_for_sums(digits)):
                    self._products[length, digits, most] = self._product_of_lists(length, digits).leading(most)
            products = self._products[length, digits, most]
            if request.summand:
                yield Stage(products.head, products.leftover, bits=bits_for_sums(digits), kind=kind)
            else:
                yield replace(self._stage_for_list(products, request), kind=kind)
            if products.is_longest:
                return

    def _digits_for(self, request: Request) -> int:
        """Return the digits to ask of the factors."""
        # Where digits are cheap, give all that the solver in doubles would. Each factor then adds its own error.
        digits = max(request.digits, DIGITS_OF_SOLVERS) if self.is_quick else request.digits
        digits += len(str(sum(factor.repeats for factor in self._factors)))
        if request.summand is None:
            return digits
        log_trace = sum(factor.repeats * math.log(factor.line.at_sample_values.trace.value) for factor in self._factors)
        log_z = max(request.reach, request.summand.log_z) + log_trace + float(abs(balls(self._scale)).log())
        return digits + digits_to_make_up(log_z / math.log(10))  # a sum multiplies the error of the trace by up to z

    def _stage_for_list(self, products: _Products, request: Request) -> Stage:
        """Return the levels that were asked for, with those that cannot be told apart joined into one."""
        listed = sum(multiplicity for _, multiplicity in products.head.values)
        is_whole = listed == self._rank() and self.is_rank_proved
        with ctx.workprec(bits_for_sums(request.digits)):
            merged = list(merge_overlapping(products.head.values))
        if request.distinct and not is_whole:
            merged = merged[:-1]  # the next product may still belong to the last level
        return Stage(BallHead(list(first_levels(merged, request.count, request.distinct))), final=is_whole)

    def _product_of_lists(self, length: int, digits: int) -> _ProductOfLists:
        lists = [_FactorList.compute(factor, length, digits) for factor in self._factors]
        repeats = [factor.repeats for factor in self._factors]
        are_cut_short = all(len(each.centres) < length for each in lists)
        return _ProductOfLists(lists, repeats, balls(self._scale), are_cut_short)
