"""Reading a TOML file that holds all the claims of a manuscript.

The file has a [[check]] table for each claim, whose keys are the keywords of `check`. Keys above the first table hold
for all the tables. This module only checks that each value has a sensible type, so that a mistake is reported in the
file's own terms. The formulas are read later, as those of any call are.
"""

from __future__ import annotations

import math
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from theorywb.base.errors import InputError, notify, suggestion
from theorywb.base.files import declare_input, names_a_file
from theorywb.model.arguments import CallArguments
from theorywb.model.assumption_text import TypedChain, typed_chains
from theorywb.model.assumptions import names_assumed
from theorywb.model.targets import names_in

# The keys that state a problem by its kernel and inputs. The alternative is to give its `eigenvalues`.
_KEYS_OF_A_KERNEL = ("kernel", "density", "domain", "dim", "data", "inputs", "normalize")
# The keys that state the test inputs by a density. The alternative is to give their `test_data`.
_KEYS_OF_A_TEST_DENSITY = ("test_density", "test_domain")
# The keys whose text is always the name of a file.
_KEYS_OF_FILES = ("data", "test_data")

# Some things can be stated in two ways. A table that has one of these keys inherits none of the keys beside it.
_REPLACED_BY = {
    "eigenvalues": (*_KEYS_OF_A_KERNEL, *_KEYS_OF_A_TEST_DENSITY, "test_data"),
    "kernel": ("eigenvalues",),
    "test_data": _KEYS_OF_A_TEST_DENSITY,
    **dict.fromkeys(_KEYS_OF_A_TEST_DENSITY, ("test_data",)),
}

_MOST_BYTES = 10_000_000  # room for the longest list of eigenvalues that can be given
_MOST_DIGITS = 4000  # of a number; Python converts no integer of more than 4,300 to text


@dataclass(frozen=True)
class _ValueShape:
    """A _ValueShape says which TOML values a key takes. Its `description` completes the message for any other value.

    A value has one of the `types`, or is a list of those that is nested at most `depth` deep. If it `may_be_table`, it
    can also be a table of such values, and if it `must_be_table` it can be nothing else.
    """

    description: str
    types: tuple[type, ...] = (str, int, Decimal)
    depth: int = 0
    may_be_table: bool = False
    must_be_table: bool = False

    def admits(self, value: object) -> bool:
        """Say whether a value from the file has this shape."""
        if isinstance(value, dict):
            return self.may_be_table and all(self._admits_nested(entry, self.depth) for entry in value.values())
        return not self.must_be_table and self._admits_nested(value, self.depth)

    def _admits_nested(self, value: object, depth: int) -> bool:
        """Say whether a value has one of the types, or is a list of them that is nested at most `depth` deep."""
        if isinstance(value, list):
            return depth > 0 and all(self._admits_nested(entry, depth - 1) for entry in value)
        return type(value) in self.types  # isinstance would take true and false for integers


# The shapes that several keys share.
_FORMULA = _ValueShape("a formula in quotation marks, or a number")
_TEXT = _ValueShape("text in quotation marks", types=(str,))
_SWITCH = _ValueShape("true or false", types=(bool,))
_WHOLE_NUMBER = _ValueShape("a whole number", types=(int, str))
_LIST = _ValueShape("a formula in quotation marks, a number, or a list of those", depth=1)
_NESTED_LIST = _ValueShape("a formula in quotation marks, a number, a list of those, or a list of such lists", depth=2)

# The shape of each key's value. A key that is not listed takes a formula.
_SHAPES = {
    "name": _ValueShape("text in quotation marks"),
    "claim": _ValueShape(
        "a claim in quotation marks, or a list or a table of them", types=(str,), depth=1, may_be_table=True
    ),
    "assume": _ValueShape('a condition in quotation marks, as in "b >= 2", or a list of them', types=(str,), depth=1),
    "set": _ValueShape('a table, as in set = { a = "2" }', depth=1, may_be_table=True, must_be_table=True),
    "define": _ValueShape('a table, as in define = { a = "2" }', may_be_table=True, must_be_table=True),
    "find": _TEXT,
    **dict.fromkeys(_KEYS_OF_FILES, _ValueShape("the name of a file in quotation marks, or a list of rows", depth=2)),
    "inputs": _ValueShape("the names of columns, in quotation marks", types=(str, int), depth=1),
    "variables": _ValueShape("names in quotation marks", types=(str,), depth=1),
    "truth_column": _ValueShape("the name of a column, in quotation marks", types=(str, int)),
    **dict.fromkeys(("method", "delimiter", "decimal", "encoding"), _TEXT),
    **dict.fromkeys(("normalize", "header"), _SWITCH),
    **dict.fromkeys(("dim", "first_index", "skip_rows"), _WHOLE_NUMBER),
    **dict.fromkeys(("density", "test_density", "n", "weights", "missing", "truth", "coefficients"), _LIST),
    **dict.fromkeys(("domain", "test_domain", "eigenvalues"), _NESTED_LIST),
}


def read_manuscript(file: str | Path, keywords: Collection[str], given: Mapping[str, object]) -> list[CallArguments]:
    """Return the arguments of `check` for each [[check]] table of a file, whose keys must be among the `keywords`.

    The arguments `given` in the call override the keys above the first table, and a table's own keys override both.
    """
    path = Path(file)
    content = _parse_toml(path)
    tables = content.pop("check", None)
    if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path.name} has no [[check]] table. Start each claim with a line [[check]].")

    common = _overridden(_checked_arguments(content, keywords, path), given)
    if "claim" in common and all("claim" in table for table in tables):
        notify(f"{path.name}: the claim above the first [[check]] was skipped, since every table has its own.")
    checks = [_with_inherited(_checked_arguments(table, keywords, path), common) for table in tables]
    _refuse_unused_assumptions(common, checks, path)
    return checks


def _parse_toml(path: Path) -> dict[str, object]:
    """Parse a file, and turn each way of failing into an InputError. Decimals stay exact, so that 0.1 is a tenth."""
    from theorywb.data.source import opened, text_of

    try:
        with opened(path, _MOST_BYTES) as content:
            return tomllib.loads(text_of(content), parse_float=Decimal)
    except InputError:
        raise  # it has its message already, and must not be taken for one of the errors below
    except UnicodeError:
        raise InputError(f"{path.name} is not encoded in UTF-8, which TOML requires. Save the file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name} is not valid TOML: {error}.") from None
    except (ValueError, ArithmeticError):
        raise InputError(f"{path.name} has a number with too many digits.") from None
    except RecursionError:
        raise InputError(f"{path.name} has lists or tables that are nested too deeply.") from None


def _checked_arguments(table: Mapping[str, object], keywords: Collection[str], path: Path) -> CallArguments:
    """Check the keys and values of one table, and return them with the keys spelled as the library's keywords."""
    arguments: CallArguments = {}
    for spelling, value in table.items():
        key = spelling.replace("-", "_")
        if key not in keywords:
            raise InputError(f"{path.name} has the unknown key {key}. {suggestion(key, keywords)}")
        if key in arguments:
            raise InputError(f"{path.name} gives {key} twice in one table.")
        _check_value(key, value, path)
        arguments[key] = _with_file_located(key, value, path.parent)
    return arguments


def _check_value(key: str, value: object, path: Path) -> None:
    """Raise InputError if a value has the wrong shape for its key, or holds a number that is too long to handle."""
    shape = _SHAPES.get(key, _FORMULA)
    if not shape.admits(value):
        raise InputError(f"In {path.name}, {key} must be {shape.description}.")
    if _has_too_many_digits(value):
        raise InputError(f"In {path.name}, {key} has a number with too many digits. The limit is {_MOST_DIGITS}.")


def _has_too_many_digits(value: object) -> bool:
    """Say whether a value, or any entry of a list or a table, is a number of more than `_MOST_DIGITS` digits."""
    if isinstance(value, dict):
        return any(map(_has_too_many_digits, value.values()))
    if isinstance(value, list):
        return any(map(_has_too_many_digits, value))
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits) > _MOST_DIGITS
    return isinstance(value, int) and value.bit_length() > _MOST_DIGITS * math.log2(10)


def _with_file_located(key: str, value: object, folder: Path) -> object:
    """Return the name of a data file as a path in the manuscript's folder, and any other value as it is.

    Text under `eigenvalues` may also be a formula, so it counts as a file only if that file exists. A file is declared
    as an input, so that no output of the command can replace it.
    """
    if key not in (*_KEYS_OF_FILES, "eigenvalues") or not isinstance(value, str):
        return value
    located = folder / value
    is_file = key in _KEYS_OF_FILES or (names_a_file(str(located)) and os.path.isfile(located))
    if not is_file:
        return value
    declare_input(located)
    return str(located)


def _overridden(general: CallArguments, specific: Mapping[str, object]) -> CallArguments:
    """Return the `specific` arguments, with those `general` ones that they neither repeat nor state in another way."""
    replaced = {other for key in specific for other in _REPLACED_BY.get(key, ())}
    return {key: value for key, value in general.items() if key not in replaced} | dict(specific)


def _with_inherited(table: CallArguments, common: CallArguments) -> CallArguments:
    """Return the arguments of a table together with those that it inherits from the `common` ones above the first."""
    arguments = _overridden(common, table)
    arguments["define"] = common.get("define", {}) | table.get("define", {})

    # A value for a name that no formula has would be refused, so a table inherits only the values that it uses.
    used_names = _names_used(arguments)
    inherited_values = {name: value for name, value in common.get("set", {}).items() if name in used_names}
    arguments["set"] = inherited_values | table.get("set", {})

    # The same goes for assumptions. A table's own are added to those that it inherits.
    inherited = [link.text for link in _common_assumptions(common) if names_assumed(link) <= used_names]
    own = table.get("assume", [])
    arguments["assume"] = [*inherited, *([own] if isinstance(own, str) else own)]
    return arguments


def _names_used(arguments: CallArguments) -> set[str]:
    """Return the names in the formulas of a table. Every table has a noise variance, even if it does not name one."""
    used_names = {"noise_variance"}
    for key, value in arguments.items():
        if key not in ("set", "assume", "name"):
            used_names |= names_in(value)
    return used_names


def _common_assumptions(common: CallArguments) -> list[TypedChain]:
    """List the assumptions above the first table, with each chain such as 1 < a < b cut into single relations."""
    return [link for chain in typed_chains(common.get("assume")) for link in chain.links]


def _refuse_unused_assumptions(common: CallArguments, checks: list[CallArguments], path: Path) -> None:
    """Raise InputError for an assumption above the first table that no table inherits, since it may be misspelt."""
    for link in _common_assumptions(common):
        if not any(link.text in arguments["assume"] for arguments in checks):
            names = " and ".join(sorted(names_assumed(link)))
            raise InputError(f"The assumption {link.text} applies to no claim in {path.name}, since none has {names}.")
