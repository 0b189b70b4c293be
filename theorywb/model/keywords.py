"""The keywords that the public functions share, each declared and documented once.

A public function ends in `**options: Unpack[SomeKeywords]`, with one of the classes below. Editors and mypy read that
annotation. So does `arguments.takes_a_problem`, which refuses any other keyword at run time, and copies the entries
under "Attributes" below into the function's `help`. Each class extends one or two of those before it.

    FileKeywords             how a file is written (it is in `data.layout`)
    ProblemKeywords          the inputs of a kernel
    SpectrumKeywords         what may stand in place of a kernel    spectrum, derive, report
    ShiftKeywords            the test inputs
    SimulationKeywords       a kernel's inputs and test inputs      simulate
    CurveKeywords            what is asked of a learning curve      rate
    CurveAndMethodKeywords   how the spectrum is found              bounds, samples, check
    QuestionKeywords         the learner and the true function      Question.read

To add a keyword, give it a type and an entry in the first class whose functions should take it. Then use it in the
reader of that class: `reading.read_problem`, `shift_reading.read_test_problem`, `spectra.choose.read_subject`
or `Question.read`. Nothing between the public function and the reader has to change.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypedDict, TypeVar, cast

import sympy as sp
from numpy.typing import ArrayLike

from theorywb.base import advice
from theorywb.base.errors import suggestion
from theorywb.data.layout import FileKeywords
from theorywb.model.aliases import (
    AssignmentsLike,
    DataLike,
    DomainLike,
    KernelLike,
    MarginalLike,
    NumberLike,
    NumbersLike,
    TruthLike,
)
from theorywb.model.inputs import Inputs

Keywords = TypeVar("Keywords", bound=Mapping[str, object])

# The distribution of the inputs: one density, a density for each input, or Inputs that have been made already.
DensityLike: TypeAlias = MarginalLike | Sequence[MarginalLike] | Inputs

# What `help` shows as the default of a keyword, where that is not None.
DEFAULTS = {"normalize": True, "method": "auto", "first_index": 0}


class ProblemKeywords(FileKeywords, total=False):
    """ProblemKeywords describe the inputs of a kernel, beside the density or in its place.

    Attributes
    ----------
    domain : pair or list of pairs, optional
        The interval (a, b) to which the inputs are restricted. In several dimensions, give one interval for all
        coordinates, or a list with an interval for each. If no density is given, the inputs are uniform on the domain.
        By default the domain is the support of the density.
    normalize : bool, default True
        If True, the density is scaled to integrate to 1, and `weights` are scaled to sum to 1. If False, they are used
        as they are given.
    dim : int, optional
        The dimension of the inputs. If the density has one variable, the coordinates are independent and each has that
        density. The densities "sphere" and "ball" need `dim`. By default the dimension is 1, unless the density, the
        domain or the data imply another.
    data : array, DataFrame or path, optional
        A sample of inputs to use in place of a density, with a row for each observation and a column for each input
        variable.
    inputs : str or list, optional
        The names of the columns to read, if `data` or `eigenvalues` is a file. By default every numeric column of
        `data` is an input variable.
    weights : array or str, optional
        A weight for each row of `data`, or the name of the column that holds the weights. With weights, the rows are
        treated as the nodes of a quadrature rule or of a mesh. By default they are treated as a random sample.
    variables : str or pair, optional
        The names of the two inputs in the kernel's formula, such as "s,t" for "min(s, t)". By default they are x and y.
    truth_column : str, optional
        The name of the column of `data` that holds the values of the true function. By default there is no such column.
    """

    domain: DomainLike | None
    normalize: bool
    dim: int | str | None
    data: DataLike | None
    inputs: str | int | Sequence[str | int] | None
    weights: ArrayLike | str | None
    variables: str | Sequence[str | sp.Symbol] | None
    truth_column: str | None


class SpectrumKeywords(ProblemKeywords, total=False):
    """SpectrumKeywords add the ways to give a spectrum without a kernel and its inputs.

    Attributes
    ----------
    eigenvalues : str, list or path, optional
        The eigenvalues, given directly in place of the kernel and the density: a formula in k such as "1/(k + 1)^2", a
        list of numbers, or a file.
    first_index : int, default 0
        The value of k at the first eigenvalue, for formulas in k. For example, give 1 with `eigenvalues="1/k^2"`.
    gram : array, optional
        The Gram matrix K(x_i, x_j) of the kernel on a sample of inputs, given in place of the kernel and the density.
    """

    eigenvalues: NumbersLike | Path | None
    first_index: int
    gram: ArrayLike | None


class ShiftKeywords(TypedDict, total=False):
    """ShiftKeywords describe test inputs that are not distributed as the training inputs are.

    Attributes
    ----------
    test_density : str, callable, distribution or list, optional
        The density of the inputs over which the error is averaged, in any form that `density` takes, or a single point
        such as "point(0.9)" or "point([0.5, 1])". It may reach outside the support of the training inputs. By default
        the error is averaged under the density of the training inputs.
    test_domain : pair or list of pairs, optional
        The interval to which the test inputs are restricted, or a list with one for each coordinate. Without
        `test_density` they are uniform on it. By default a named test density keeps its own support, and a formula is
        taken on `domain`.
    test_data : array, DataFrame or path, optional
        The rows over which the error is averaged, in place of `test_density`. If the columns of `data` have names, the
        same columns are read here, and so is the `truth_column`.
    """

    test_density: DensityLike | None
    test_domain: DomainLike | None
    test_data: DataLike | None


class SimulationKeywords(ProblemKeywords, ShiftKeywords, total=False):
    """SimulationKeywords describe the training inputs of a kernel and its test inputs."""


class CurveKeywords(SpectrumKeywords, ShiftKeywords, total=False):
    """CurveKeywords are the options of every function that asks a `Question` about a learning curve.

    An option that `bounds`, `rate`, `samples` and `check` share belongs here. Those that they list in their own
    signatures cannot be repeated here, and are in `QuestionKeywords`.
    """


class CurveAndMethodKeywords(CurveKeywords, total=False):
    """CurveAndMethodKeywords add `method`, for the functions that do not list it in their own signatures.

    Attributes
    ----------
    method : {"auto", "exact", "numeric"}, default "auto"
        How the eigenvalues are computed. "exact" requires a closed form, and "numeric" always uses the numerical
        solver. "auto" uses a closed form if one is found, and otherwise the solver.
    """

    method: str


class QuestionKeywords(CurveAndMethodKeywords, total=False):
    """QuestionKeywords are all that states a `Question`, besides the kernel and the density.

    The public functions list those below in their own signatures, and `bounds` documents them.
    """

    noise_variance: NumberLike | None
    ridge: NumberLike | None
    likelihood: str
    truth: TruthLike | None
    teacher: KernelLike | None
    coefficients: NumbersLike | None
    define: AssignmentsLike | None
    set: AssignmentsLike | None


# The classes whose docstrings have entries for `help`, in the order in which it shows them.
_DOCUMENTED = (CurveAndMethodKeywords, ProblemKeywords, ShiftKeywords, SpectrumKeywords, FileKeywords)


def keyword_names(keywords: type) -> tuple[str, ...]:
    """Return the names that a class of keywords declares, with those that it inherits."""
    return tuple(keywords.__annotations__)


def selected(keywords: type[Keywords], arguments: Mapping[str, object]) -> Keywords:
    """Return those of the arguments that a class of keywords declares.

    >>> selected(FileKeywords, {"dim": 2, "decimal": ","})
    {'decimal': ','}
    """
    names = keyword_names(keywords)
    return cast(Keywords, {name: value for name, value in arguments.items() if name in names})


def question_keywords(call: Mapping[str, object]) -> QuestionKeywords:
    """Return all the keywords of a public call that state its question, so that it can pass them on at once.

    `call` is the `locals()` of the public function, which has its named arguments and its `options`. No other local
    variable may have the name of a keyword.

    >>> question_keywords({"n": 10, "ridge": "best", "options": {"dim": 2}})
    {'ridge': 'best', 'dim': 2}
    """
    options = call["options"]
    assert isinstance(options, Mapping)
    return selected(QuestionKeywords, {**call, **options})


def refuse_unknown_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """Raise a TypeError that suggests the nearest known name, if a keyword is not known."""
    for name in sorted(given):
        if name not in known:
            meant = advice.option_meant(name, known) or name
            reason = None if meant in known else advice.about_a_missing_option(name)
            raise TypeError(f"unexpected keyword argument {name!r}. {reason or suggestion(meant, known)}")


def help_section(keywords: type) -> str:
    """Return the section of a NumPy-style docstring that documents every keyword of a class."""
    names = set(keyword_names(keywords))
    lines = ["Other Parameters", "----------------"]
    for documented in _DOCUMENTED:
        _, _, entries = inspect.cleandoc(documented.__doc__ or "").partition("Attributes\n----------\n")
        if entries and names.issuperset(keyword_names(documented)):
            lines.append(entries)
    return "\n".join(lines)
