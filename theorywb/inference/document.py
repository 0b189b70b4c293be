"""The fields that every saved model has."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from theorywb.errors import InputError
from theorywb.files import write_text
from theorywb.inference import observations
from theorywb.inference.family import Family
from theorywb.inference.gram import Gram
from theorywb.inference.model import Model

FORMAT = "theorywb-model"
VERSION = 1


def write(model: Model, own: Mapping[str, Any], path: str | Path, **posterior: Any) -> None:
    """With the fields of the model's `own` kind, one to a line."""
    family = model._family
    if family.tree is None:
        raise InputError("A model whose kernel is a Python function cannot be saved. Write the kernel as a formula.")
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "likelihood": model.likelihood,
        "formula": family.source,
        "set": family.fixed,
        "fitted": dict(zip(model._names, model._values.tolist(), strict=True)),
        "log_likelihood": model.log_likelihood,
        "inputs": model.inputs,
        "response": model.response,
        **own,
        "X": model._evidence.gram.points.tolist(),
    }
    if model._sampled is not None:
        draws = dict(zip(model._names, model._sampled.T.tolist(), strict=True))
        fields["posterior"] = {"priors": model.priors, "diagnostics": model.diagnostics, "draws": draws, **posterior}
    lines = [f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in fields.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def gram(document: Mapping[str, Any]) -> Gram:
    points, _ = observations.training_inputs(document["X"])
    if points.shape != (len(document["y"]), len(document["inputs"])):
        raise ValueError("its X, y and inputs do not match in size")
    return Gram(Family.read(document["formula"], points.shape[1], document["set"]), points)


def number(document: Mapping[str, Any], key: str, least: float = -np.inf) -> float:
    if type(document[key]) not in (int, float) or not least <= document[key] < np.inf:
        raise ValueError(f"its {key} is {document[key]!r:.40}")
    return float(document[key])


def parameters(columns: Mapping[str, Any], names: Sequence[str], *draws: int) -> np.ndarray:
    """The values of these names: one row, or a row for each of the draws."""
    values = np.array([columns[name] for name in names], dtype=float).reshape(len(names), *draws)
    if not ((values > 0) & (values < np.inf)).all() or 0 in values.shape[1:]:
        raise ValueError("its parameters are not all positive numbers")
    return values.T


def common(document: Mapping[str, Any], found: float, slack: float) -> tuple[tuple[str, ...], str, float, Any, Any]:
    """The public fields of a Model, if the log-likelihood that was `found` from the data is the one stated."""
    stated = number(document, "log_likelihood")
    if not np.isfinite(found) or not abs(found - stated) <= slack:
        raise ValueError(f"its data and parameters give the log-likelihood {found:.10g}, not {stated:.10g} as it says")
    posterior = document.get("posterior")
    priors, diagnostics = (None if posterior is None else dict(posterior[key]) for key in ("priors", "diagnostics"))
    return tuple(map(str, document["inputs"])), str(document["response"]), stated, priors, diagnostics
