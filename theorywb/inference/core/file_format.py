"""Reading and writing the file of a saved model.

The file is one JSON object with a version number. It holds numbers and formulas, and nothing in it is ever run. Every
release reads all earlier versions, by bringing their fields up to date one version at a time. `Model.save` chooses the
fields, `storage` checks them and builds a model from them, and docs/reference/stored-formats.md lists them.
"""

from __future__ import annotations

import json
import re
from pathlib import Path

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError
from theorywb.base.files import write_text
from theorywb.data.source import opened
from theorywb.formulas.space import default_input_names

FORMAT = "theorywb-model"  # marks a JSON file as one of this project's models
VERSION = 3  # of the files that are written; a change to their fields needs a new one, and a migration below


def write(fields: JsonObject, path: str | Path) -> None:
    """Write the fields after the format's name and version, one to a line, so that a person can read the file."""
    fields = {"format": FORMAT, "version": VERSION, **fields}
    lines = [f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in fields.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read(path: str | Path) -> JsonObject:
    """Return the fields of a saved model, as the current version has them. Only the format and version are checked."""
    with opened(path) as content:
        stored = content.stream.read()
    try:
        fields = json.loads(stored)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved model, or is damaged: it is not JSON ({error}).") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"{path} is not a model that theorywb saved. Make one with fit --save or classify --save.")

    version = fields.get("version")
    if type(version) is not int or version < 1:  # `isinstance` would let `true` pass
        raise InputError(f"{path} is damaged: its format version is {version!r:.40}.")
    if version > VERSION:
        raise InputError(
            f"{path} was saved in the newer format version {version}, but this release of theorywb reads only up to "
            f"version {VERSION}. Upgrade theorywb to read it."
        )
    if version <= 1:
        fields = _version_1_to_2(fields)
    if version <= 2:
        fields = _version_2_to_3(fields)
    return fields


def _version_1_to_2(fields: JsonObject) -> JsonObject:
    """Add the two fields that version 1 lacks: the seed, and whether the inputs' names came with the data.

    The names x, or x1, x2…, are taken as made up.
    """
    names = fields.get("inputs")
    named_inputs = isinstance(names, list) and tuple(names) != default_input_names(len(names))
    return {"seed": 0, "named_inputs": named_inputs} | fields


def _version_2_to_3(fields: JsonObject) -> JsonObject:
    """Mark the kinds of the inputs as unknown, and keep the meaning that version 2 gives to its formula.

    Whatever version 2 fitted is a parameter, even if it is called Pi. Its `Matern` is another spelling of `matern`,
    with ν first, and not the class of scikit-learn. A damaged field is left for `storage` to refuse.
    """
    migrated = dict(fields)
    if isinstance(fields.get("inputs"), list):
        migrated["input_kinds"] = [None] * len(fields["inputs"])
    migrated["declared"] = fields.get("fitted", ())
    if isinstance(fields.get("formula"), str):
        migrated["formula"] = re.sub(r"\bMatern\b", "matern", fields["formula"])
    return migrated
