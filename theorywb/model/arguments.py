"""The decorator `takes_a_problem`, which prepares the arguments of every public function of a kernel and its inputs.

It refuses misspelt keywords, and makes `help` list the right ones. It also restates as formulas the two kinds of object
that bring a noise variance with them: a kernel of scikit-learn with a WhiteKernel, and a fitted regression.
"""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, get_args, get_type_hints

import numpy as np

from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError, notify
from theorywb.formulas import formula
from theorywb.formulas.symbols import N
from theorywb.model.aliases import KernelLike
from theorywb.model.kernels.scikit_learn import split_noise
from theorywb.model.keywords import DEFAULTS, help_section, keyword_names, refuse_unknown_keywords
from theorywb.model.reading import Posed

if TYPE_CHECKING:
    import pandas as pd

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# The arguments of a call by name. The type of each depends on its name, as the public function's signature says.
CallArguments: TypeAlias = dict[str, Any]


# The training inputs of a model, with a row for each. They are a data frame if their columns have names.
TrainingRows: TypeAlias = "np.ndarray | pd.DataFrame"


class Fitted(ABC):
    """A Fitted is a model that was fitted to data, and can stand for a kernel, its inputs and its noise."""

    @abstractmethod
    def _as_problem(self) -> tuple[str, TrainingRows, float | None]:
        """Return the kernel, a row for each training input, and the noise variance if it is Gaussian and constant."""


# The first argument of a public function: a kernel, a Spectrum or a fitted regression.
ProblemLike: TypeAlias = KernelLike | Posed | Fitted


def takes_a_problem(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Return the function with its keywords checked, its arguments `restated`, and its options shown by `help`.

    The function's parameters must end in `**options: Unpack[SomeKeywords]`, with a class of `model.keywords`.
    """
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    keywords = _unpacked_class(function, options)
    known = [*(parameter.name for parameter in named), *keyword_names(keywords)]
    takes_noise = "noise_variance" in known

    @wraps(function)
    def call(*arguments: Arguments.args, **given: Arguments.kwargs) -> Returned:
        refuse_unknown_keywords(given, known)
        by_name = dict(signature.bind(*arguments, **given).arguments)
        by_name.update(by_name.pop(options.name, {}))
        by_keyword: Callable[..., Returned] = function
        return by_keyword(**restated(by_name, takes_noise))

    # `help` and notebooks read the signature at run time, and do not look inside Unpack.
    shown = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=DEFAULTS.get(name))
        for name in keyword_names(keywords)
    ]
    call.__signature__ = signature.replace(parameters=[*named, *shown])  # type: ignore[attr-defined]
    call.__doc__ = f"{inspect.getdoc(function) or ''}\n\n{help_section(keywords)}"
    return call


def _unpacked_class(function: Callable[..., object], options: inspect.Parameter) -> type:
    """Return the class SomeKeywords of a function's parameter `**options: Unpack[SomeKeywords]`."""
    # Only this annotation is evaluated, since the others may use names that are imported only for the type checker.
    annotated = SimpleNamespace(__annotations__={options.name: options.annotation})
    (keywords,) = get_args(get_type_hints(annotated, function.__globals__)[options.name])
    return keywords


def restated(arguments: Mapping[str, object], takes_noise: bool = True) -> CallArguments:
    """Return the arguments of a call, with formulas in place of scikit-learn's kernels and of fitted models.

    A WhiteKernel and a fitted model each come with a noise variance. If the function `takes_noise`, that variance is
    the default for `noise_variance`.
    """
    given: CallArguments = dict(arguments)
    if given.get("teacher") is not None:
        given["teacher"], level = split_noise(given["teacher"])
        if level is not None:
            notify("The WhiteKernel in the teacher kernel is left out, since noise is not part of the true function.")

    kernel = given.get("kernel")
    noise: float | str | None = None
    if isinstance(kernel, Fitted):
        given["kernel"], rows, noise = kernel._as_problem()
        _default_to_training_inputs(given, rows)
    elif kernel is not None:
        given["kernel"], noise = split_noise(kernel)
        if noise is not None:
            _announce_white_kernel(noise, given, takes_noise)

    if takes_noise and noise is not None and given.get("noise_variance") is None:
        given["noise_variance"] = noise
    return given


def _default_to_training_inputs(given: CallArguments, rows: TrainingRows) -> None:
    """Take a model's training rows as the inputs. If the caller gave other inputs, take only their dimension."""
    if all(given.get(name) is None for name in ("density", "domain", "data")):
        given["data"] = rows
    elif given.get("dim") is None:
        given["dim"] = rows.shape[1]


def _announce_white_kernel(level: float | str, given: CallArguments, takes_noise: bool) -> None:
    """Tell the user what becomes of a WhiteKernel with this level."""
    if given.get("likelihood") == "logistic":
        raise InputError(
            "A WhiteKernel stands for Gaussian noise, which the logistic likelihood does not have. Leave it out."
        )

    stated = given.get("noise_variance")
    if not takes_noise:
        notify(f"The WhiteKernel is left out of the kernel. Its level, {level}, is the variance of the noise.")
    elif stated is None or _is_same_variance(level, stated):
        notify(f"The WhiteKernel is left out of the kernel. Its level, {level}, is taken as the noise variance.")
    else:
        notify(
            f"The noise variance is given twice: as {stated}, and as {level} by the WhiteKernel. "
            f"The WhiteKernel is left out, and {stated} is used."
        )


def _is_same_variance(first: FormulaLike, second: FormulaLike) -> bool:
    """Say whether two noise variances are the same formula in n, as 0.1 and "1/10" are."""
    scope = formula.Scope({"n": N})
    try:
        return bool(formula.expression(first, scope) == formula.expression(second, scope))
    except InputError:  # which is reported when the noise variance itself is read
        return False
