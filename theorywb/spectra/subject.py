"""What a question is about: a problem, or eigenvalues without one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from theorywb.formulas.symbols import Values
from theorywb.model.problem import Problem
from theorywb.spectra.core.source import Source
from theorywb.spectra.geometries import source_of


@dataclass(frozen=True)
class Subject:
    """`build` makes its Source by a method, when that is first needed."""

    problem: Problem | None
    build: Callable[[str], Source]
    method: str

    @staticmethod
    def from_problem(problem: Problem, method: str = "auto") -> Subject:
        return Subject(problem, partial(source_of, problem), method)

    def __reduce__(self) -> Any:
        """A copy, or a worker process, starts afresh: the balls and closures of a Source do not pickle."""
        return Subject, (self.problem, self.build, self.method)

    @cached_property
    def source(self) -> Source:
        return self.build(self.method)

    @property
    def text(self) -> str:
        return (self.problem or self.source).text

    @property
    def sample_values(self) -> Values:
        return (self.problem or self.source).sample_values

    def numerical(self) -> Subject:
        """The same, solved without a closed form."""
        return self if self.source.method == "numeric" else replace(self, method="numeric")
