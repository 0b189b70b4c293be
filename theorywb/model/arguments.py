"""What the public functions take as a problem besides formulas: scikit-learn's kernels, and our fitted models."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from theorywb.base.errors import InputError, notify
from theorywb.formulas import formula
from theorywb.formulas.symbols import N
from theorywb.model.kernels.scikit_learn import split_noise
from theorywb.model.reading import KEYWORDS

Function = TypeVar("Function", bound=Callable[..., Any])

OF_SPECTRA = ("method", "eigenvalues", "first_index", "gram")  # the keywords of a problem that a simulation lacks
_DEFAULTS = {"normalize": True, "method": "auto", "first_index": 0}


class Fitted(ABC):
    """A model that can stand for a problem."""

    @abstractmethod
    def _as_problem(self) -> tuple[str, np.ndarray, float | None]:
        """The kernel, a row for each training input, and the variance of the noise if that is Gaussian and equal."""


def takes_a_problem(*further: str) -> Callable[[Function], Function]:
    """For a function of a kernel, a density and `**options`. Its signature then shows those options, and `further`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, options = signature.parameters.values()

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            bound = signature.bind(*arguments, **keywords).arguments
            given = {**bound, **bound.get(options.name, {})}
            given.pop(options.name, None)
            return function(**restated(given, takes_noise="noise_variance" in signature.parameters))

        shown = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name))
            for name in (*KEYWORDS, *further)
            if name not in signature.parameters
        ]
        call.__signature__ = signature.replace(parameters=[*named, *shown, options])  # type: ignore[attr-defined]
        return call  # type: ignore[return-value]

    return decorate


def restated(arguments: Mapping[str, Any], takes_noise: bool = True) -> dict[str, Any]:
    """The arguments of a call, with formulas in place of scikit-learn's kernels and of fitted models.

    A WhiteKernel and a fitted model each come with a noise variance. If the function `takes_noise`, that variance is
    the default for `noise_variance`.
    """
    given = dict(arguments)
    if given.get("teacher") is not None:
        given["teacher"], level = split_noise(given["teacher"])
        if level is not None:
            notify("The WhiteKernel of the teacher is left out, since noise is no part of the true function.")

    kernel = given.get("kernel")
    noise: float | str | None = None
    if isinstance(kernel, Fitted):
        given["kernel"], rows, noise = kernel._as_problem()
        if all(given.get(name) is None for name in ("density", "domain", "data")):
            given["data"] = rows
        elif given.get("dim") is None:
            given["dim"] = rows.shape[1]
    elif kernel is not None:
        given["kernel"], noise = split_noise(kernel)
        if noise is not None:
            _announce_white_kernel(noise, given, takes_noise)

    if takes_noise and noise is not None and given.get("noise_variance") is None:
        given["noise_variance"] = noise
    return given


def _announce_white_kernel(level: float | str, given: Mapping[str, Any], takes_noise: bool) -> None:
    """Say what becomes of a WhiteKernel with this level."""
    if given.get("likelihood") == "logistic":
        raise InputError("A WhiteKernel is the variance of Gaussian noise, which the sigmoid model does not have.")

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


def _is_same_variance(first: Any, second: Any) -> bool:
    scope = formula.Scope({"n": N})
    try:
        return bool(formula.expression(first, scope) == formula.expression(second, scope))
    except InputError:  # which is reported when the noise variance itself is read
        return False
