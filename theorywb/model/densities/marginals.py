"""From `density`, `domain` and `dim` as users give them, to a density and a domain for each input.

Users may give one density or a list, one domain or a list, and a dimension or none. This module lines those up. It
builds no formula: each density and each domain comes out as it was typed, ready for `Density.read`.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from theorywb.base.errors import InputError, notify
from theorywb.formulas import syntax
from theorywb.model.aliases import DomainLike, EndsLike, MarginalLike
from theorywb.model.densities.named import DENSITIES


class StatedMarginal(NamedTuple):
    """A StatedMarginal is the density of one input as it was typed, with the `ends` that restrict it, or None."""

    density: MarginalLike
    ends: EndsLike | None


def marginals(
    density: MarginalLike | Sequence[MarginalLike] | None, domain: DomainLike | None, dim: int | None, normalize: bool
) -> list[StatedMarginal]:
    """Return the density and the domain of each input.

    A single density or domain is that of every input. A list of either sets the dimension, if `dim` does not. A domain
    without a density has the uniform one.
    """
    densities = listed_densities(density)
    domains = _listed_domains(domain)
    dim = _dimension(len(densities), len(domains), dim)
    if len(densities) == 1 < dim and isinstance(density, str):
        _refuse_a_product(density, dim)

    if len(densities) == 1:
        densities = densities * dim
    if len(domains) == 1:
        domains = domains * dim
    return [_marginal(stated, ends, normalize) for stated, ends in zip(densities, domains, strict=True)]


def _dimension(density_count: int, domain_count: int, dim: int | None) -> int:
    """Return the number of inputs, after checking that there is one density or one for each, and so for the domains."""
    if dim is None and density_count == 1 < domain_count:
        notify(
            f"Each of the {domain_count} domains is taken to be the range of one coordinate, so the dimension is "
            f"{domain_count}."
        )
    dim = dim or max(density_count, domain_count)
    for what, count in (("densities", density_count), ("domains", domain_count)):
        if count not in (1, dim):
            inputs = "inputs" if dim > 1 else "input"
            raise InputError(f"There are {count} {what} for {dim} {inputs}. Give one, or one for each.")
    return dim


def listed_densities(density: MarginalLike | Sequence[MarginalLike] | None) -> list[MarginalLike | None]:
    """Return the densities of a Python list or of text in square brackets. Anything else is a list of one."""
    if isinstance(density, str) and isinstance(syntax.parse(density), ast.List):
        entries = _split_at_outer_commas(density.strip()[1:-1])
        density = [entry.strip() for entry in entries if entry.strip()]
    if not isinstance(density, list | tuple):
        return [density]
    if not density:
        raise InputError("The list of densities is empty.")
    return list(density)


def _split_at_outer_commas(text: str) -> list[str]:
    """Return the parts of a text between those commas that are outside all brackets."""
    parts = [""]
    depth = 0
    for character in text:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _listed_domains(domain: object) -> list[EndsLike | None]:
    """Return the pairs of ends in a list of domains. A single pair, or None, is a list of one."""
    if domain is None:
        return [None]
    stated = [domain]
    if _is_sequence(domain) and len(domain) and all(map(_is_sequence, domain)):
        stated = list(domain)

    domains: list[EndsLike | None] = []
    for ends in stated:
        if not _is_sequence(ends) or len(ends) != 2:
            raise InputError(f"A domain is a pair of ends, such as (0, 1), not {ends!r}.")
        domains.append(tuple(ends))
    return domains


def _is_sequence(given: object) -> TypeGuard[Sequence]:
    """Say whether something is a list, a tuple or an array, and not text."""
    return hasattr(given, "__len__") and not isinstance(given, str)


def _marginal(density: MarginalLike | None, ends: EndsLike | None, normalize: bool) -> StatedMarginal:
    """Return the marginal of one input. Without a density it is uniform, with the height 1 if not `normalize`."""
    if density is not None:
        return StatedMarginal(density, ends)
    if not normalize:
        return StatedMarginal("1", ends)
    assert ends is not None
    if any(_is_written_as_infinite(str(end)) for end in ends):
        raise InputError(
            "Without a density the inputs are uniform on the domain, so the ends of the domain must be finite."
        )
    return StatedMarginal(f"uniform({ends[0]}, {ends[1]})", None)


def _is_written_as_infinite(end: str) -> bool:
    return "inf" in end.lower() or end.lstrip("+-") in ("oo", "∞")


def _refuse_a_product(density: str, dim: int) -> None:
    """Refuse a product of as many named densities as there are inputs, since it may be meant as one for each."""
    # A name, and then its arguments in brackets, which may hold one further level of brackets.
    named = rf"({'|'.join(DENSITIES)})\s*\([^()]*(\([^()]*\)[^()]*)*\)"
    factors = [match[0] for match in re.finditer(named, density, re.IGNORECASE)]
    besides_factors = re.sub(named, "", density, flags=re.IGNORECASE).strip(" *×·()")
    if len(factors) == dim and not besides_factors:
        raise InputError(
            f"The density {density} is ambiguous in {dim} dimensions. To give each coordinate one of the factors, "
            f"write [{', '.join(factors)}]. To give every coordinate the whole product, write "
            f"[{', '.join([density.strip()] * dim)}]."
        )
