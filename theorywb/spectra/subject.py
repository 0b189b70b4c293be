"""The subject of a question: a problem, or eigenvalues without one, together with the way to solve it.

Some questions, such as a simulation, need only the problem, and choosing a solver can be slow or be refused. So the
functions of the theory pass a `Subject` around, which makes its `Source` only when that is first used.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from theorywb.formulas.symbols import Values
from theorywb.model.problem import Problem
from theorywb.spectra.core.source import Source
from theorywb.spectra.geometries import source_of


@dataclass(frozen=True)
class Subject:
    """A Subject is a spectrum that has been described, and is solved when its `source` is first needed.

    Attributes
    ----------
    problem
        The kernel and its inputs, or None if the user gave eigenvalues or a Gram matrix.
    build
        A function that makes the Source, given the method.
    method
        The method that the user asked for: "auto", "exact" or "numeric".
    needs_proof
        Whether the user asked for every error to be proved.
    """

    problem: Problem | None
    build: Callable[[str], Source]
    method: str
    needs_proof: bool = False

    @staticmethod
    def from_problem(problem: Problem, method: str = "auto") -> Subject:
        """Return the Subject of a problem, for which `geometries` will choose the solver."""
        return Subject(problem, partial(source_of, problem), method)

    def __reduce__(self) -> tuple[type[Subject], tuple[object, ...]]:
        """Leave the Source out of a copy or a pickle, since its balls and closures cannot be pickled."""
        return Subject, (self.problem, self.build, self.method, self.needs_proof)

    @cached_property
    def source(self) -> Source:
        """The solver. It is kept, so later questions reuse what it has computed."""
        return self.build(self.method)

    @property
    def text(self) -> str:
        """The subject in the user's words. If there is a problem, no Source is made for this."""
        return (self.problem or self.source).text

    @property
    def sample_values(self) -> Values:
        """The numbers that stand in for symbolic parameters in numerical work."""
        return (self.problem or self.source).sample_values

    def numerical(self) -> Subject:
        """Return the same subject solved without a closed form, which gives an independent check of one."""
        if self.source.method == "numeric":
            return self
        return replace(self, method="numeric")
