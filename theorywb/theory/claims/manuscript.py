"""A TOML file of claims."""

from __future__ import annotations

import math
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from theorywb.base.errors import InputError, notify, suggestion
from theorywb.base.files import declare_input, names_a_file
from theorywb.model.targets import names_in

_OF_A_KERNEL = ("kernel", "density", "domain", "dim", "data", "inputs", "normalize")
_MOST_BYTES = 10_000_000  # room for the longest list of eigenvalues that can be given
_MOST_DIGITS = 4000  # of a number; Python converts no integer of more than 4,300 to text


@dataclass(frozen=True)
class _Expected:
    """The values that a key takes: those of some `types`, in lists up to a `depth`, or in a table."""

    description: str
    types: tuple[type, ...] = (str, int, Decimal)
    depth: int = 0
    may_be_table: bool = False
    must_be_table: bool = False

    def admits(self, value: object) -> bool:
        if isinstance(value, dict):
            return self.may_be_table and all(self._admits_nested(entry, self.depth) for entry in value.values())
        return not self.must_be_table and self._admits_nested(value, self.depth)

    def _admits_nested(self, value: object, depth: int) -> bool:
        if isinstance(value, list):
            return depth > 0 and all(self._admits_nested(entry, depth - 1) for entry in value)
        return type(value) in self.types


_FORMULA = _Expected("a formula in quotation marks, or a number")
_TEXT = _Expected("text in quotation marks", (str,))
_SWITCH = _Expected("true or false", (bool,))
_WHOLE_NUMBER = _Expected("a whole number", (int, str))
_LIST = _Expected("a formula in quotation marks, a number, or a list of those", depth=1)
_NESTED_LIST = _Expected("a formula in quotation marks, a number, or a list of those or of their lists", depth=2)
_EXPECTED = {
    "name": _Expected("text in quotation marks"),
    "claim": _Expected("a claim in quotation marks, or a list or a table of them", (str,), 1, may_be_table=True),
    "set": _Expected('a table, as in set = { a = "2" }', depth=1, may_be_table=True, must_be_table=True),
    "define": _Expected('a table, as in define = { a = "2" }', may_be_table=True, must_be_table=True),
    "data": _Expected("the name of a file in quotation marks, or a list of rows", depth=2),
    "inputs": _Expected("the names of columns, in quotation marks", (str, int), 1),
    "variables": _Expected("names in quotation marks", (str,), 1),
    "truth_column": _Expected("the name of a column, in quotation marks", (str, int)),
    **dict.fromkeys(("method", "delimiter", "decimal", "encoding"), _TEXT),
    **dict.fromkeys(("normalize", "header"), _SWITCH),
    **dict.fromkeys(("dim", "first_index", "skip_rows"), _WHOLE_NUMBER),
    **dict.fromkeys(("density", "n", "weights", "missing", "truth", "coefficients"), _LIST),
    **dict.fromkeys(("domain", "eigenvalues"), _NESTED_LIST),
}


def read_manuscript(file: str | Path, keywords: Collection[str], given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The arguments of each [[check]]. Those `given` take the place of the keys above the first table."""
    path = Path(file)
    content = _parsed(path)
    tables = content.pop("check", None)
    if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path.name} has no [[check]] table.")
    common = _arguments(content, keywords, path) | dict(given)
    if "claim" in common and all("claim" in table for table in tables):
        notify(f"{path.name}: the claim above the first [[check]] was skipped, since every table has its own.")
    return [_joined(common, _arguments(table, keywords, path)) for table in tables]


def _parsed(path: Path) -> dict[str, Any]:
    from theorywb.data.source import opened, text_of

    try:
        with opened(path, _MOST_BYTES) as content:
            return tomllib.loads(text_of(content), parse_float=Decimal)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f"{path.name} is not in the encoding UTF-8, which TOML needs. Save it as that.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name} is not valid TOML: {error}.") from None
    except (ValueError, ArithmeticError):
        raise InputError(f"{path.name} has a number with too many digits.") from None
    except RecursionError:
        raise InputError(f"{path.name} has lists or tables that are nested too deeply.") from None


def _check_value(key: str, value: object, path: Path) -> None:
    expected = _EXPECTED.get(key, _FORMULA)
    if not expected.admits(value):
        raise InputError(f"In {path.name}, {key} is {expected.description}.")
    if _has_too_many_digits(value):
        raise InputError(f"In {path.name}, {key} has a number with too many digits. The limit is {_MOST_DIGITS}.")


def _has_too_many_digits(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_has_too_many_digits, value.values()))
    if isinstance(value, list):
        return any(map(_has_too_many_digits, value))
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits) > _MOST_DIGITS
    return isinstance(value, int) and value.bit_length() > _MOST_DIGITS * math.log2(10)


def _arguments(table: dict[str, Any], keywords: Collection[str], path: Path) -> dict[str, Any]:
    """The checked keys of one table, spelled as the library's keywords. Files are looked for beside the manuscript."""
    found: dict[str, Any] = {}
    for spelling, value in table.items():
        key = spelling.replace("-", "_")
        if key not in keywords:
            raise InputError(f"{path.name} has the unknown key {key}. {suggestion(key, keywords)}")
        if key in found:
            raise InputError(f"{path.name} gives {key} twice in one table.")
        _check_value(key, value, path)
        found[key] = value
        if key in ("data", "eigenvalues") and isinstance(value, str):
            beside = path.parent / value
            if key == "data" or (names_a_file(str(beside)) and os.path.isfile(beside)):
                found[key] = str(beside)
                declare_input(beside)
    return found


def _joined(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A table that states its problem in another way inherits none of it, and no value that it has no use for."""
    replaced = _OF_A_KERNEL if "eigenvalues" in own else ("eigenvalues",) if "kernel" in own else ()
    found = {key: value for key, value in common.items() if key not in replaced} | own
    found["define"] = common.get("define", {}) | own.get("define", {})
    used = {name for key, value in found.items() if key not in ("set", "name") for name in names_in(value)}
    found["set"] = {name: value for name, value in common.get("set", {}).items() if name in used} | own.get("set", {})
    return found
