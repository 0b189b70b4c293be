"""The choice of the basis and of the accuracy with which a request is served.

A solve has a *size*, which is about its number of basis functions. It also has an accuracy: its approximations err by
so many *decades* less than the trace. The size limits how many eigenvalues are resolved. The decades must reach below
the smallest eigenvalue that matters, by the digits that are wanted.

The numbers in this module only decide how much work is done. Any others would give a valid bound too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import mpmath as mp
from flint import arb, ctx

from theorywb.model.problem import Problem
from theorywb.spectra.certified.kinked.projection import projected_head
from theorywb.spectra.certified.kinked.ritz import RitzHead
from theorywb.spectra.certified.kinked.segments import SegmentedProblem
from theorywb.spectra.certified.kinked.subintervals import (
    Accuracy,
    Layout,
    Subinterval,
    TooLargeBasisError,
    analytic_subintervals,
    layout,
)
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.tail import DIGITS_OF_SOLVERS, Request

_BITS = 96  # the precision of error bounds

# The sizes and the decades of the solves. They are spaced so that one solve serves many requests. The square of the last
# accuracy is still a double, which the searches for eigenvectors and for upper bounds need.
_SIZES = (56, 112, 224, 400)
_DECADES = (16, 26, 38, 56, 84, 120)

# A solve is refused if its decades times the cube of its number of basis functions exceed this. It allows the largest
# size at the usual accuracy.
_MOST_WORK = 2.5e9

# The first solve has so many decades more than the digits that are wanted. A deeper one follows if its errors are not
# below the smallest eigenvalue that matters, by those digits and the following margin.
_SPARE_DECADES = 8
_MARGIN_DECADES = 2

# A request for at most so many digits tries the smallest size first. A user's six digits come with two guard digits.
_FEW_DIGITS = 8

# A list needs about so many basis functions for each eigenvalue, for few digits and for more.
_SIZE_PER_ROUGH_EIGENVALUE = 2.5
_SIZE_PER_EIGENVALUE = 4

# The error of a sum falls only like a power of the size. So a sum does not use the largest size, and aims at no more
# than so many digits. Unless more digits are wanted than a solver gives, the following relative error is enough.
_LARGEST_SIZE_FOR_SUMS = 224
_MOST_DIGITS_OF_SUMS = 28
_ENOUGH_FOR_SUMS = 1e-6


class KinkedMethod:
    """A KinkedMethod proves the errors for a kernel of one input that has a kink on its diagonal.

    It takes seconds, so it does nothing until a request needs a proof.
    """

    theorems = (
        "The eigenvalues were enclosed by the Rayleigh–Ritz method with piecewise polynomials, in interval arithmetic. "
        "The kernel on each side of its diagonal, and the density apart from powers at the ends, were verified to be "
        "analytic in a Bernstein ellipse round each subinterval, which bounds the error of their Chebyshev "
        "interpolants. The min–max principle gives lower bounds, and with the residuals and the Hilbert–Schmidt norm "
        "of the neglected part it gives upper bounds. The log-determinant and its derivative were bounded through the "
        "Schur complement, whose trace and norm are known."
    )
    is_quick = False

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._layouts: dict[tuple[int, int], Layout | None] = {}
        self._heads: dict[tuple[Layout, int], RitzHead] = {}

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield solves of growing size. Each is repeated with more decades for as long as those limit its answer."""
        if not request.needs_proof:
            return
        sizes = _sizes(request)
        decades = self._first_decades(sizes[0], request)
        for size in sizes:
            head = self._head(size, decades)
            while head is not None:
                is_enough = size > _SIZES[0] and request.digits <= DIGITS_OF_SOLVERS
                yield Stage(head, enough=_ENOUGH_FOR_SUMS if is_enough else 0.0)
                deeper = self._deeper_decades(head, decades, request)
                head = self._head(size, deeper) if deeper else None
                if deeper and head:
                    decades = deeper

    def _first_decades(self, size: int, request: Request) -> int:
        """Return the decades that the digits call for, or the most that can be afforded. Raise if none can."""
        wanted = _rounded_up(_digits(request) + _SPARE_DECADES)
        for decades in reversed(_DECADES):
            if decades <= wanted and self._layout(size, decades):
                return decades
        raise TooLargeBasisError

    def _deeper_decades(self, head: RitzHead, decades: int, request: Request) -> int | None:
        """Return the decades of a further solve, or None if this one's accuracy does not limit its answer.

        The smallest eigenvalue that matters is the last of a list, or 1/z for a sum. Nothing below the head's ceiling
        is resolved at any accuracy.
        """
        with ctx.workprec(_BITS):
            if request.summand is None:
                smallest = head.values[: request.count][-1]
            else:
                smallest = 1 / (arb(request.summand.z) + 1 / head.trace)
            smallest = max(smallest.mid(), head.ceiling)
            reached = float((smallest / (head.uncertainty + head.excess)).log()) / math.log(10)
        shortfall = _digits(request) + _MARGIN_DECADES - reached
        if not shortfall > 0 or decades == _DECADES[-1]:
            return None
        return _rounded_up(decades + shortfall)

    @cached_property
    def _subintervals(self) -> list[Subinterval]:
        """The coarsest subintervals. Finding them raises NoProofError for a problem outside the class."""
        (density,) = self._problem.inputs.independent_densities
        with ctx.workprec(_BITS):
            return analytic_subintervals(SegmentedProblem(self._problem.kernel.expr, density))

    def _accuracy(self, decades: int) -> Accuracy:
        """Return the errors to aim at. They come from estimates of the trace and the mass, on which no proof relies."""
        (density,) = self._problem.inputs.independent_densities
        shape_mass = arb(mp.mpmathify(density.shape_mass.value))
        mean_variance = self._trace if density.normalize else self._trace / shape_mass
        share = arb(10) ** -decades
        return Accuracy(decades, (share * mean_variance).mid(), (share * shape_mass).mid())

    @property
    def _trace(self) -> arb:
        return arb(mp.mpmathify(self._problem.trace.value))

    def _layout(self, size: int, decades: int) -> Layout | None:
        """Return the basis of a solve, or None if it would take too much work."""
        subintervals = self._subintervals
        if (size, decades) not in self._layouts:
            basis = None
            if size**3 * decades <= _MOST_WORK:
                with ctx.workprec(_BITS), suppress(TooLargeBasisError):
                    basis = layout(subintervals, size, self._accuracy(decades))
            is_affordable = basis is not None and sum(basis.counts) ** 3 * decades <= _MOST_WORK
            self._layouts[size, decades] = basis if is_affordable else None
        return self._layouts[size, decades]

    def _head(self, size: int, decades: int) -> RitzHead | None:
        """Return the result of a solve, or None if it would take too much work."""
        basis = self._layout(size, decades)
        if basis is None:
            return None
        if (basis, decades) not in self._heads:
            (density,) = self._problem.inputs.independent_densities
            with ctx.workprec(_BITS):
                aim = (self._trace * arb(10) ** -decades).mid()
                self._heads[basis, decades] = projected_head(basis, self._accuracy(decades), density.normalize, aim)
        return self._heads[basis, decades]


def _sizes(request: Request) -> list[int]:
    """Return the sizes that are worth trying for a request, ascending."""
    wants_few_digits = request.digits <= _FEW_DIGITS
    if request.summand is None:
        least = request.count * (_SIZE_PER_ROUGH_EIGENVALUE if wants_few_digits else _SIZE_PER_EIGENVALUE)
        return [size for size in _SIZES if size >= min(least, _SIZES[-1])]
    sizes = [size for size in _SIZES if size <= _LARGEST_SIZE_FOR_SUMS]
    return sizes if wants_few_digits or not request.summand.z else sizes[1:]


def _digits(request: Request) -> int:
    """Return the digits to aim at. At z = 0 a sum is a trace, which any size gives to all the digits of its accuracy."""
    if request.summand is not None and request.summand.z:
        return min(request.digits, _MOST_DIGITS_OF_SUMS)
    return request.digits


def _rounded_up(decades: float) -> int:
    """Return the first of the accuracies that has so many decades, or else the last."""
    return next((step for step in _DECADES if step >= decades), _DECADES[-1])
