"""The file of a saved model: versioned JSON, which holds numbers and formulas and is never run."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from theorywb.base.errors import InputError
from theorywb.base.files import write_text
from theorywb.data.source import opened
from theorywb.inference.core.observations import plain_names

FORMAT = "theorywb-model"
VERSION = 3


def write(fields: Mapping[str, Any], path: str | Path) -> None:
    """With one field to a line."""
    fields = {"format": FORMAT, "version": VERSION, **fields}
    lines = [f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in fields.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read(path: str | Path) -> dict[str, Any]:
    """The fields, as the current version has them."""
    with opened(path) as content:
        stored = content.stream.read()
    try:
        document = json.loads(stored)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved model, or is damaged: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a model that theorywb saved. Make one with fit --save or classify --save.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged: its format version is {version!r:.40}.")
    if version > VERSION:
        raise InputError(f"{path} has the newer format version {version}; this theorywb reads {VERSION}. Upgrade it.")
    if version <= 1:
        document = _from_version_1(document)
    if version <= 2:
        document = _from_version_2(document)
    return document


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no seed, and takes the names x, or x1, x2…, as made up."""
    names = document.get("inputs")
    return {"seed": 0, "named_inputs": isinstance(names, list) and tuple(names) != plain_names(len(names))} | document


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Version 2 does not know the kinds of its inputs, and its formulas read a few names otherwise.

    Whatever it fitted is a parameter, even if it is called Pi. Matern is another spelling of matern, with ν first.
    """
    migrated = dict(document)
    if isinstance(document.get("inputs"), list):
        migrated["input_kinds"] = [None] * len(document["inputs"])
    migrated["declared"] = document.get("fitted", ())
    if isinstance(document.get("formula"), str):
        migrated["formula"] = re.sub(r"\bMatern\b", "matern", document["formula"])
    return migrated
