"""What the formula of a kernel shows about it: its terms, whether its rank is finite, and whether it is stationary.

Solvers and laws ask these questions of `kernel.structure`, which works out each answer when it is first wanted. The
algebra is in `terms.py` and `stationary.py`. It never evaluates the kernel, so True means "the formula shows it", and
False or None only means "the formula does not show it". So a question may be given up for a formula that
`is_long`, as the kernel of a deep network is, on which SymPy would be too slow.

There are several ways to split a kernel into a sum, because the callers look for different things:

    terms                        the kernels that the user added up
    terms_exposing_finite_rank   finer, so that a term of finite rank inside a product stands alone
    terms_exposing_scales        finer, so that a narrow or oscillating term inside a product stands alone
    expanded_terms               a kernel that is one product, multiplied out whatever its factors are

There are also several senses of "stationary":

    is_stationary_as_written     x and y occur only as x − y, which is quick to see in any dimension
    is_stationary                K is a function of x − y, perhaps after some algebra
    is_stationary_and_even       K is a function of |x_1 − y_1|, …, |x_d − y_d|
    radial_form                  K is a function of one distance between x and y
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from theorywb.algebra.separation import is_long
from theorywb.formulas.space import Space
from theorywb.model.kernels import stationary, terms
from theorywb.model.kernels.stationary import RadialForm


@dataclass(frozen=True)
class KernelStructure:
    """A KernelStructure answers questions about one formula, which is a kernel or a part of one.

    `expr` is written in the symbols of `space`. It is None for a kernel given as a Python function, which shows
    nothing: it has no terms, and every other answer is False or None.

    >>> from theorywb.model.kernels.kernel import Kernel
    >>> structure = Kernel.read("a*(x*y + exp(-r))").structure
    >>> structure.finite_rank_terms, structure.infinite_rank_terms
    ((a*x*y,), (a*exp(-Abs(x - y)),))
    >>> structure.is_stationary, structure.is_stationary_but_for_finite_rank
    (False, True)
    """

    expr: sp.Expr | None
    space: Space = Space()

    @cached_property
    def terms(self) -> tuple[sp.Expr, ...]:
        """The terms of the sum, with constant factors multiplied in: a(K₁ + K₂) has the terms aK₁ and aK₂."""
        if self.expr is None:
            return ()
        return tuple(terms.summands(self.expr, self.space))

    @cached_property
    def terms_exposing_finite_rank(self) -> tuple[sp.Expr, ...]:
        """The terms, with a product such as (1 + linear)(1 + se) multiplied out if that gives one of finite rank."""
        if self.expr is None:
            return ()
        return tuple(terms.exposing_finite_rank(self.expr, self.space))

    @cached_property
    def terms_exposing_scales(self) -> tuple[sp.Expr, ...]:
        """The terms, with a product such as K₁(K₂ + K₃) multiplied out if the sum holds an exponential or a wave."""
        if self.expr is None:
            return ()
        if is_long(self.expr):
            return (self.expr,)
        return tuple(terms.exposing_scales(self.expr))

    @cached_property
    def expanded_terms(self) -> tuple[sp.Expr, ...]:
        """The terms of the formula, multiplied out first if it is one short product. They need not be covariances."""
        if self.expr is None:
            return ()
        return terms.expanded(self.expr)

    @cached_property
    def has_finite_rank(self) -> bool:
        """Whether the formula expands into finitely many products g(x) h(y). `rank.py` counts them."""
        return self.expr is not None and terms.has_finite_rank(self.expr, self.space)

    @cached_property
    def finite_rank_terms(self) -> tuple[sp.Expr, ...]:
        """Those of the `terms` that have finite rank, such as a constant or a linear trend."""
        return tuple(term for term in self.terms if terms.has_finite_rank(term, self.space))

    @cached_property
    def infinite_rank_terms(self) -> tuple[sp.Expr, ...]:
        """Those of the `terms` that are not seen to have finite rank. They decide how the eigenvalues decay."""
        return tuple(term for term in self.terms if term not in self.finite_rank_terms)

    @cached_property
    def radial_form(self) -> RadialForm | None:
        """The kernel as a function of one distance, which may weight the coordinates unequally."""
        if self.expr is None:
            return None
        return stationary.radial_form(self.expr, self.space)

    @cached_property
    def in_differences(self) -> sp.Expr | None:
        """The kernel as a formula in DISTANCE and the symbols x_i, where each x_i stands for x_i − y_i."""
        if self.expr is None:
            return None
        return stationary.in_differences(self.expr, self.space)

    @cached_property
    def is_stationary_as_written(self) -> bool:
        """Whether the inputs occur only in their differences, so that a common shift cancels with no algebra."""
        return self.expr is not None and stationary.cancels_a_shift(self.expr, self.space)

    @cached_property
    def is_stationary(self) -> bool:
        """Whether the kernel depends on x − y alone. The tests run from the cheapest to the dearest."""
        return self.is_stationary_as_written or self.radial_form is not None or self.in_differences is not None

    @cached_property
    def is_stationary_and_even(self) -> bool:
        """Whether the kernel depends on |x_1 − y_1|, …, |x_d − y_d| alone, so that no reflection changes it."""
        profile = self.in_differences
        return profile is not None and all(stationary.is_even(profile, x) for x, _ in self.space.pairs)

    @cached_property
    def is_stationary_but_for_finite_rank(self) -> bool:
        """Whether each of the `infinite_rank_terms` is stationary."""
        if self.expr is None or is_long(self.expr):
            return False
        return all(KernelStructure(term, self.space).is_stationary for term in self.infinite_rank_terms)
