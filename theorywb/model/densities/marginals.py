"""From `density`, `domain` and `dim` as users give them, to a density and a domain for each input."""

from __future__ import annotations

import ast
import re
from typing import Any

from theorywb.base.errors import InputError, notify
from theorywb.formulas import syntax
from theorywb.model.densities.named import DENSITIES


def marginals(density: Any, domain: Any, dim: int | None, normalize: bool) -> list[tuple[Any, Any]]:
    """A list of densities, or of domains, sets the dimension. A domain alone has the uniform density."""
    densities, domains = _densities(density), _domains(domain)
    if dim is None and len(densities) == 1 < len(domains):
        notify(
            f"Each of the {len(domains)} domains is taken to be that of one input, so the dimension is {len(domains)}."
        )
    dim = dim or max(len(densities), len(domains))
    for what, found in (("densities", densities), ("domains", domains)):
        if len(found) not in (1, dim):
            raise InputError(
                f"There are {len(found)} {what} for {dim} input{'s' * (dim > 1)}. Give one, or one for each."
            )
    if len(densities) == 1 < dim and isinstance(density, str):
        _refuse_a_product(density, dim)
    pairs = zip(densities * (dim // len(densities)), domains * (dim // len(domains)), strict=True)
    return [_uniform_on(ends, normalize) if own is None else (own, ends) for own, ends in pairs]


def _densities(density: Any) -> list[Any]:
    if isinstance(density, str) and isinstance(syntax.parse(density), ast.List):
        density = [entry.strip() for entry in _entries(density.strip()[1:-1], ",") if entry.strip()]
    if isinstance(density, list | tuple) and not density:
        raise InputError("The list of densities is empty.")
    return list(density) if isinstance(density, list | tuple) else [density]


def _entries(text: str, separator: str) -> list[str]:
    """The parts between those separators that are outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        parts[-1:] = [parts[-1], ""] if character == separator and not depth else [parts[-1] + character]
    return parts


def _domains(domain: Any) -> list[Any]:
    def is_sequence(given: Any) -> bool:
        return hasattr(given, "__len__") and not isinstance(given, str)

    several = is_sequence(domain) and len(domain) and all(map(is_sequence, domain))
    found = [*domain] if several else [domain]
    for ends in found:
        if domain is not None and (not is_sequence(ends) or len(ends) != 2):
            raise InputError(f"A domain is a pair of ends, such as (0, 1), not {ends!r}.")
    return [ends if ends is None else tuple(ends) for ends in found]


def _uniform_on(ends: Any, normalize: bool) -> tuple[Any, Any]:
    if normalize and any("inf" in str(end).lower() or str(end).lstrip("+-") in ("oo", "∞") for end in ends):
        raise InputError("A domain without a density has the uniform one, so its ends must be finite.")
    return (f"uniform({ends[0]}, {ends[1]})", None) if normalize else ("1", ends)


def _refuse_a_product(density: str, dim: int) -> None:
    """As many named densities as inputs may be meant one for each."""
    named = rf"({'|'.join(DENSITIES)})\s*\([^()]*(\([^()]*\)[^()]*)*\)"
    factors = [found[0] for found in re.finditer(named, density, re.IGNORECASE)]
    if len(factors) == dim and not re.sub(named, "", density, flags=re.IGNORECASE).strip(" *×·()"):
        raise InputError(
            f"The density {density} is ambiguous in {dim} dimensions. For one factor on each input, write "
            f"[{', '.join(factors)}]; for their product on every input, [{', '.join([density.strip()] * dim)}]."
        )
