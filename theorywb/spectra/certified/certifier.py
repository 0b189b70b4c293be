"""The choice of a method of proof for a problem, and the hypothesis on which every such proof rests.

A kernel that is analytic across its diagonal goes to `analytic`. One that has a kink there goes to `kinked`, if it has
a single input. Any other problem has no proof, and is refused with the reason if a proof is asked for.

The theorems assume that the kernel is positive semidefinite. If its formula does not show that, a result is called a
`bound` only for a user who asked for a proof, and who is then told of the hypothesis.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from theorywb.algebra.separation import is_long
from theorywb.base.errors import NoProofError
from theorywb.model.kernels.definiteness import definiteness_argument
from theorywb.model.kernels.rank import FeatureExpansion
from theorywb.model.problem import Problem
from theorywb.spectra.certified.analytic import AnalyticMethod
from theorywb.spectra.certified.axes import Axes, NotAnalyticError
from theorywb.spectra.core.source import ASSUMES_DEFINITENESS, Certifier, Stage
from theorywb.spectra.core.tail import Request

# A product rule in more dimensions has too many nodes for even a few digits.
MOST_INPUTS = 3


class MethodOfProof(Protocol):
    """A MethodOfProof proves the errors for one class of problems. Its members are as those of a `Certifier`."""

    theorems: str  # full sentences that say to a referee how the eigenvalues were enclosed

    @property
    def is_quick(self) -> bool: ...

    def stages(self, request: Request) -> Iterator[Stage]: ...


class ProblemCertifier(Certifier):
    """A ProblemCertifier proves the errors for a problem with one input, or with a few independent ones.

    `finite_rank` returns the rank that the numerical solver finds, or None. If the problem has parameters, all is at
    their sample values.
    """

    def __init__(self, problem: Problem, finite_rank: Callable[[], int | None]) -> None:
        self.problem = problem.at_sample_values
        self._finite_rank = finite_rank

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield the stages of the problem's method. An obstacle is reported only if the request needs a proof."""
        try:
            for stage in self.method.stages(request):
                yield stage if request.needs_proof or not self.is_conditional else replace(stage, kind="estimate")
        except NoProofError:
            if request.needs_proof:
                raise

    @cached_property
    def is_quick(self) -> bool:
        try:
            return self.method.is_quick
        except NoProofError:
            return False

    @property
    def is_conditional(self) -> bool:
        return self._why_definite is None

    @cached_property
    def _why_definite(self) -> str | None:
        ranges = self.problem.inputs.ranges
        assert ranges
        return definiteness_argument(self.problem.kernel, ranges)

    @property
    def is_rank_proved(self) -> bool:
        return self._proved_rank is not None

    @cached_property
    def _proved_rank(self) -> int | None:
        """The solver's rank if the formula has just that many features, since no rank exceeds their number."""
        kernel = self.problem.kernel
        expansion = FeatureExpansion.read(kernel, by_coordinate=False) if kernel.structure.has_finite_rank else None
        if expansion is None or len(expansion.functions) != self._finite_rank():
            return None
        return len(expansion.functions)

    @property
    def definiteness(self) -> str:
        """The sentence that establishes that the kernel is positive semidefinite, or states that as a hypothesis."""
        if self._why_definite is None:
            return ASSUMES_DEFINITENESS
        return f"The kernel is positive semidefinite because {self._why_definite}."

    @property
    def method_of_proof(self) -> str:
        return f"{self.method.theorems} {self.definiteness}"

    @property
    def method(self) -> MethodOfProof:
        """The method for this problem's class. It raises NoProofError if the problem is in none."""
        if isinstance(self._method_or_obstacle, NoProofError):
            raise self._method_or_obstacle
        return self._method_or_obstacle

    @cached_property
    def _method_or_obstacle(self) -> MethodOfProof | NoProofError:
        try:
            self._require_formula()
            return self._method_for_formula()
        except NoProofError as obstacle:
            return obstacle

    def _require_formula(self) -> None:
        """Raise NoProofError unless the kernel is a formula of moderate length in few inputs, with a finite trace."""
        kernel = self.problem.kernel
        if kernel.expr is None:
            raise NoProofError("The kernel is a Python function, and a proof needs its formula.")
        if self.problem.is_singular:
            raise NoProofError("The kernel is infinite on its diagonal x = y, and a proof needs a finite trace.")
        if kernel.space.dim > MOST_INPUTS:
            raise NoProofError(
                f"A kernel that is not a product over its inputs can be certified in at most {MOST_INPUTS} dimensions."
            )
        if is_long(kernel.expr):
            raise NoProofError("The kernel's formula is too long to be examined for a proof.")

    def _method_for_formula(self) -> MethodOfProof:
        try:
            return AnalyticMethod(self.problem, Axes(self.problem), lambda: self._proved_rank)
        except NotAnalyticError:
            if not self.problem.inputs.is_line:
                raise NoProofError(
                    "The kernel is not analytic where its two inputs meet. In several dimensions, a proof needs a "
                    "kernel that is analytic, or that is a product over the inputs."
                ) from None
        from theorywb.spectra.certified.kinked import KinkedMethod

        return KinkedMethod(self.problem)
