"""What the learner is to find, if it is not a draw from its own prior: a function, however that is given."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX
from theorywb.model.inputs import Sample
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem, refuse_unset
from theorywb.model.truth import Truth, read_truth


@dataclass(frozen=True)
class Teacher:
    """A draw from the Gaussian process of another kernel on the same inputs."""

    problem: Problem
    what: str

    @property
    def kernel(self) -> Kernel:
        return self.problem.kernel


@dataclass(frozen=True)
class Coefficients:
    """θ_k, as a formula in INDEX or as a list."""

    given: sp.Expr | tuple[sp.Expr, ...]
    what: str


@dataclass(frozen=True, eq=False)
class Labels:
    """One for each row of the data."""

    values: np.ndarray
    what: str = "the labels of the rows"


Target = Truth | Teacher | Coefficients | Labels


@dataclass(frozen=True)
class StatedTarget:
    """The arguments that give a target, of which there may be one."""

    truth: Any = None
    teacher: Any = None
    coefficients: Any = None

    def read(self, problem: Problem | None, values: Mapping[str, Any] | None, symbolic: bool = False) -> Target | None:
        labels = getattr(problem and problem.inputs, "labels", None)
        if sum(part is not None for part in (self.truth, self.teacher, self.coefficients, labels)) > 1:
            raise InputError("Give one of --truth, --teacher, --coefficients and --truth-column, and not several.")
        if self.teacher is not None:
            return _teacher(self.teacher, problem, values)
        if self.coefficients is not None:
            return _coefficients(self.coefficients, values, symbolic)
        if np.ndim(self.truth) == 1:
            return _labels(self.truth, problem)
        if self.truth is not None:
            return read_truth(self.truth, values, problem.inputs.dim if problem else 1)
        return None if labels is None else Labels(labels)


def _teacher(given: Any, problem: Problem | None, values: Mapping[str, Any] | None) -> Teacher:
    if problem is None:
        raise InputError("A teacher needs a kernel and its inputs. Beside --eigenvalues, give --coefficients.")
    used = {name: value for name, value in (values or {}).items() if str(name) in names_in(given)}
    try:
        found = Problem.read(given, problem.at_sample_values.inputs, values=used)
    except InputError as error:
        raise InputError(f"The teacher: {error}") from None
    return Teacher(replace(found, inputs=problem.at_sample_values.inputs), f"teacher {found.kernel.text}")


def _coefficients(given: Any, values: Mapping[str, Any] | None, symbolic: bool) -> Coefficients:
    if "k" not in names_in(given) or isinstance(given, tuple | list):
        return Coefficients(tuple(formula.constants(given, "The coefficients")), "the given coefficients")
    exact = formula.assigned(values)
    expr = formula.expression(given, formula.Scope({"k": INDEX}, exact, frozenset(exact)))
    refuse_unset(() if symbolic else expr.free_symbols - {INDEX})
    return Coefficients(expr, f"θ_k = {given}")


def _labels(given: Any, problem: Problem | None) -> Labels:
    values = np.asarray(given)
    rows = len(problem.inputs.points) if problem and isinstance(problem.inputs, Sample) else None
    if len(values) != rows or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError("A true function that is given by its values needs data, and one finite number for each row.")
    return Labels(values.astype(float))


def names_in(given: Any) -> set[str]:
    is_written = isinstance(given, str | sp.Expr | tuple | list | dict)
    return set(re.findall(r"[^\W\d]\w*", str(given))) if is_written else set()


def problem_values(values: Mapping[str, Any] | None, beside: Any, *stated: Any) -> Mapping[str, Any] | None:
    """`values` without the names that the formulas `beside` use and the `stated` parts of the problem do not."""
    own = {name for part in beside for name in names_in(part)}.difference(*map(names_in, stated))
    return values and {name: value for name, value in values.items() if str(name) not in own}
