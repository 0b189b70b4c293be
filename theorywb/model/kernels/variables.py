"""Kernels whose inputs are not called x and y."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, notify
from theorywb.formulas import syntax
from theorywb.formulas.formula import CONSTANTS, INPUT_NAME
from theorywb.formulas.tokens import plain_name
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.named import mentions_kernel

_MOST_NAMES = 12  # among which a symmetric pair is looked for


def input_names(kernel: Any, variables: Any, valued: Iterable[str], dim: int) -> dict[str, str]:
    """What the kernel's own names for its inputs become: from `variables`, a heading, or its one symmetric pair.

    Empty `variables` say that the kernel is in x and y already.
    """
    if isinstance(variables, tuple) and not variables:
        return {}
    if not isinstance(kernel, str | sp.Expr):
        if variables is not None:
            raise InputError("--variables names the inputs of a kernel that is a formula.")
        return {}
    names = _names(kernel)
    declared = _declared(variables, names) or (syntax.heading(kernel) if isinstance(kernel, str) else [])
    if len(declared) == 1 and declared[0] in names and declared != ["x"]:
        return {declared[0]: "r"}
    if len(declared) != 2 and not _has_inputs(kernel, names, dim):
        declared = _symmetric_pair(kernel, [name for name in names if name not in {*valued, *CONSTANTS}], dim)
    if "xy" in names and "xy" not in valued:
        notify("xy is one name, and so a parameter. For the product, write x y or x*y.")
    if len(declared) != 2 or declared == ["x", "y"]:
        return {}
    if taken := [name for name in names if name in ("x", "y") and name not in declared]:
        raise InputError(f"The inputs are {' and '.join(declared)}, so {taken[0]} has no meaning. Rename it.")
    return _meanings(*declared)


def in_standard_names(given: Any, names: dict[str, str]) -> Any:
    """A kernel in x and y. What is no formula stays as it is."""
    if isinstance(given, str) and names:
        return syntax.renamed(given, names)
    if isinstance(given, sp.Expr):
        return given.xreplace({s: sp.Symbol(names[s.name]) for s in given.free_symbols if s.name in names})
    return given


def of_one_input(given: Any, names: dict[str, str]) -> Any:
    """A density in x, if its heading or the kernel calls the input otherwise."""
    if not isinstance(given, str | sp.Expr) or "x" in _names(given):
        return given
    own = syntax.heading(given) if isinstance(given, str) else []
    used = [name for name in _names(given) if name in own or names.get(name) in ("x", "y")]
    return in_standard_names(given, {used[0]: "x"}) if len(used) == 1 else given


def _meanings(first: str, second: str) -> dict[str, str]:
    return {first + second: "(x*y)", first: "x", second: "y"}


def _names(given: str | sp.Expr) -> list[str]:
    return syntax.free_names(syntax.parse(given)) if isinstance(given, str) else sorted(map(str, given.free_symbols))


def _declared(variables: Any, names: list[str]) -> list[str]:
    if variables is None:
        return []
    given = re.split(r"[,\s]+", variables.strip()) if isinstance(variables, str) else map(str, variables)
    if len(declared := [*map(plain_name, given)]) != 2 or declared[0] == declared[1]:
        raise InputError(f"--variables takes the two names of the kernel's inputs, such as s,t, and not {variables!r}.")
    if "".join(declared) not in names and (absent := [name for name in declared if name not in names]):
        raise InputError(f"--variables names {absent[0]}, which is not in the kernel.")
    return declared


def _has_inputs(kernel: str | sp.Expr, names: list[str], dim: int) -> bool:
    """On the line, x1 and x2 alone may be the two inputs."""
    reserved = {name for name in names if INPUT_NAME.fullmatch(name)}
    is_named = isinstance(kernel, str) and mentions_kernel(syntax.parse(kernel))
    return is_named or (bool(reserved) and not (dim == 1 and reserved == {"x1", "x2"}))


def _symmetric_pair(kernel: str | sp.Expr, unknown: list[str], dim: int) -> list[str]:
    pairs = [pair for pair in combinations(unknown[:_MOST_NAMES], 2) if _is_symmetric(kernel, pair, dim)]
    if len(pairs) > 1:
        choices = " or ".join(f"--variables {first},{second}" for first, second in pairs[:4])
        raise InputError(f"The kernel {kernel} has no x or y, and several pairs could be its inputs. Give {choices}.")
    if pairs:
        notify(f"The kernel has no x or y, so its inputs are taken to be {' and '.join(pairs[0])}; see --variables.")
    elif unknown:
        notify(f"The kernel has no input: it is a constant in {', '.join(unknown)}. Write it in x and y, or in r.")
    return list(pairs[0]) if pairs else []


def _is_symmetric(kernel: str | sp.Expr, pair: tuple[str, str], dim: int) -> bool:
    try:
        found = Kernel.read(in_standard_names(kernel, _meanings(*pair)), dim=dim)
    except InputError:
        return False
    rng = np.random.default_rng(0)
    found = found.substituted({p: sp.Rational(rng.uniform(0.5, 0.9)) for p in sorted(found.parameters, key=str)})
    gram = found.gram(rng.uniform(0.1, 0.9, (6, dim)).squeeze())
    return bool(np.isfinite(gram).any() and np.allclose(gram, gram.T, rtol=1e-9, atol=0, equal_nan=True))
