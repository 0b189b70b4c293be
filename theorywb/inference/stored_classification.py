"""A classifier as a saved document, and back."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from theorywb.errors import InputError
from theorywb.inference import labels, observations, storage
from theorywb.inference.classification import check_size
from theorywb.inference.classifier import Classifier
from theorywb.inference.family import Family
from theorywb.inference.gram import Gram
from theorywb.inference.laplace_classes import ClassEvidence
from theorywb.inference.latent_draws import Draws


def save(model: Classifier, path: str | Path) -> None:
    evidence, family = model._evidence, model._evidence.gram.family
    if family.tree is None:
        raise InputError("A model whose kernel is a Python function cannot be saved. Write the kernel as a formula.")
    document = {
        "kind": "classification",
        "likelihood": model.likelihood,
        "formula": family.source,
        "set": family.fixed,
        "fitted": dict(zip(family.names, model._values.tolist(), strict=True)),
        "log_likelihood": model.log_likelihood,
        "inputs": model.inputs,
        "response": model.response,
        "X": evidence.gram.points.tolist(),
        "y": model.classes[evidence.codes].tolist(),
    }
    if model._draws is not None:
        document["posterior"] = {
            "priors": model.priors,
            "diagnostics": model.diagnostics,
            "draws": dict(zip(family.names, model._draws.values.T.tolist(), strict=True)),
            "latent": model._draws.latent.tolist(),
        }
    storage.write(document, path)


def restore(document: Mapping[str, Any]) -> Classifier:
    points, _ = observations.training_inputs(document["X"])
    inputs = tuple(map(str, document["inputs"]))
    if points.shape != (len(document["y"]), len(inputs)):
        raise ValueError("its X, y and inputs do not match in size")
    classes, codes = labels.encode(document["y"], len(points))
    if not 2 <= len(classes) <= labels.MAX_CLASSES or (len(classes) == 2) != (document["likelihood"] == "logistic"):
        raise ValueError(f"its number of classes, {len(classes)}, does not suit its likelihood")
    check_size(len(points), len(classes), bayes=False)
    family = Family.read(document["formula"], len(inputs), document["set"])

    def by_name(columns: Mapping[str, Any], *shape: int) -> np.ndarray:
        values = np.array([columns[name] for name in family.names], dtype=float).reshape(len(family.names), *shape)
        if not ((values > 0) & (values < np.inf)).all():
            raise ValueError("its parameters are not all positive numbers")
        return values.T

    evidence, values = ClassEvidence(Gram(family, points), codes, len(classes)), by_name(document["fitted"])
    height, found = float(document["log_likelihood"]), evidence(values)
    if not np.isfinite(found) or not abs(found - height) <= 1e-4 * (1 + abs(found)):
        raise ValueError(f"its data and parameters give the log-likelihood {found:.10g}, not {height:.10g} as it says")
    model = Classifier(inputs, str(document["response"]), classes, height, evidence, values)
    if (posterior := document.get("posterior")) is None:
        return model
    latent = observations.numbers(posterior["latent"], "The latent values")
    if latent.shape[1:] != (len(points), len(classes) - 1) or len(latent) < 2:
        raise ValueError("its latent values do not match its data in size")
    draws, diagnostics = Draws(by_name(posterior["draws"], len(latent)), latent), dict(posterior["diagnostics"])
    model = replace(model, priors=dict(posterior["priors"]), diagnostics=diagnostics, _draws=draws)
    model._summary()  # reads the diagnostics, so that damage to them shows now
    return model
