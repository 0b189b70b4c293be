"""What the learner is to find, if it is not a draw from the learner's own prior.

Such a *target* is given in one of four ways: as a function of the inputs (`truth.Truth`), as a draw from the process of
another kernel (`Teacher`), by its coefficients in the eigenfunctions (`Coefficients`), or by its values on the rows of
the data (`Labels`). Each has a `what`, which names it in titles and messages.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX
from theorywb.model.aliases import AssignmentsLike, KernelLike, NumbersLike, TruthLike
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.parameters import refuse_unset
from theorywb.model.problem import Problem
from theorywb.model.truth import Truth, read_truth


@dataclass(frozen=True)
class Teacher:
    """A Teacher is a Gaussian process from which the true function is drawn. Its `problem` has the learner's inputs."""

    problem: Problem
    what: str

    @property
    def kernel(self) -> Kernel:
        return self.problem.kernel


@dataclass(frozen=True)
class Coefficients:
    """Coefficients are the θ_k of the true function Σ θ_k φ_k(x). They are `given` as a formula in INDEX, or listed."""

    given: sp.Expr | tuple[sp.Expr, ...]
    what: str


@dataclass(frozen=True, eq=False)
class Labels:
    """Labels are the `values` of the true function, one for each row of the data."""

    values: np.ndarray
    what: str = "the labels of the rows"


Target = Truth | Teacher | Coefficients | Labels


@dataclass(frozen=True)
class StatedTarget:
    """A StatedTarget holds the arguments that can give a target, as the user typed them. At most one may be given."""

    truth: TruthLike | None = None
    teacher: KernelLike | None = None
    coefficients: NumbersLike | None = None

    def read(self, problem: Problem | None, values: AssignmentsLike | None, symbolic: bool = False) -> Target | None:
        """Return the target, which may also be a column of the problem's data; None if there is none.

        `problem` is None for a spectrum that has no kernel. If `symbolic`, coefficients may have unset parameters.
        """
        labels = problem.inputs.labels if problem else None
        if sum(part is not None for part in (self.truth, self.teacher, self.coefficients, labels)) > 1:
            raise InputError(
                "Give only one of --truth, --teacher, --coefficients and --truth-column, since each of them states "
                "the true function."
            )
        if self.teacher is not None:
            return _read_teacher(self.teacher, problem, values)
        if self.coefficients is not None:
            return _read_coefficients(self.coefficients, values, symbolic)
        if self.truth is not None:
            return _read_function_or_labels(self.truth, problem, values)
        return None if labels is None else Labels(labels)


def _read_teacher(given: KernelLike, problem: Problem | None, values: AssignmentsLike | None) -> Teacher:
    """Return the teacher of a kernel, which is checked to be a covariance on the problem's inputs."""
    if problem is None:
        raise InputError(
            "--teacher needs a problem with a kernel and its inputs. With --eigenvalues, give the true function by "
            "--coefficients."
        )
    try:
        checked = Problem.read(given, problem.at_sample_values.inputs, values=values_used_by(values, given))
    except InputError as error:
        raise InputError(f"The teacher kernel: {error}") from None
    return Teacher(checked, f"teacher {checked.kernel.text}")


def _read_coefficients(given: NumbersLike, values: AssignmentsLike | None, symbolic: bool) -> Coefficients:
    """Return the coefficients of a formula in k, or of a list of numbers."""
    if "k" not in names_in(given) or isinstance(given, tuple | list):
        listed = formula.constants(given, "The coefficients", place=Place.COEFFICIENTS)
        return Coefficients(tuple(listed), "the given coefficients")
    exact = formula.assigned(values)
    expr = formula.expression(
        given, formula.Scope({"k": INDEX}, exact, signed=frozenset(exact), place=Place.COEFFICIENTS)
    )
    if not symbolic:
        refuse_unset(expr.free_symbols - {INDEX}, Place.COEFFICIENTS)
    return Coefficients(expr, f"θ_k = {given}")


def _read_function_or_labels(given: TruthLike, problem: Problem | None, values: AssignmentsLike | None) -> Target:
    """Return the target of the argument `truth`: labels if it is a list of numbers, and otherwise a function."""
    array = np.asarray(given)
    if array.ndim != 1:
        return read_truth(given, values, problem.inputs.dim if problem else 1)

    rows = problem.inputs.finite_points if problem else None
    if rows is None or len(array) != len(rows) or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(
            "A true function can be given as a list of values only if the inputs are rows of data, and the list must "
            "have one finite number for each row."
        )
    return Labels(array.astype(float))


def names_in(given: object) -> set[str]:
    """Return every word that may be a name in a formula, or in a list or table of formulas. A function has none."""
    is_written = isinstance(given, str | sp.Expr | tuple | list | dict)
    return set(re.findall(r"[^\W\d]\w*", str(given))) if is_written else set()


def values_used_by(values: AssignmentsLike | None, *formulas: object) -> dict[str, sp.Expr]:
    """Return those of the `values` whose names occur in any of the formulas."""
    names = set().union(*map(names_in, formulas))
    return {name: value for name, value in formula.assigned(values).items() if name in names}


def problem_values(
    values: AssignmentsLike | None, beside: Iterable[object], *stated: object
) -> Mapping[str, sp.Expr] | None:
    """Return those of the `values` that belong to the problem, which refuses a value that it has no use for.

    `stated` are the formulas of the problem, and `beside` those of the rest of the question, such as the true function.
    A name is left out only if the latter use it and the former do not. So a misspelt name stays in, and is refused.
    """
    if not values:
        return values
    only_beside = set().union(*map(names_in, beside)).difference(*map(names_in, stated))
    return {name: value for name, value in values.items() if str(name) not in only_beside}
