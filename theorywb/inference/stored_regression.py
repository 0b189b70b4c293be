"""A regression as a saved document, and back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from theorywb.errors import InputError
from theorywb.inference import observations, storage
from theorywb.inference.family import Family
from theorywb.inference.fitted import Fit
from theorywb.inference.gaussian import NOISE, GaussianEvidence
from theorywb.inference.gram import Gram
from theorywb.inference.student import StudentEvidence


def save(model: Fit, path: str | Path) -> None:
    evidence, family = model._evidence, model._family
    if family.tree is None:
        raise InputError("A model whose kernel is a Python function cannot be saved. Write the kernel as a formula.")
    document = {
        "kind": "regression",
        "likelihood": model.likelihood,
        "formula": family.source,
        "set": family.fixed,
        "fitted": dict(zip(model._names, model._values.tolist(), strict=True)),
        "fixed_noise_variance": evidence.noise,
        "jitter": evidence.jitter,
        "mean": model._mean,
        "offset": model._offset,
        "log_likelihood": model.log_likelihood,
        "inputs": model.inputs,
        "response": model.response,
        "X": evidence.gram.points.tolist(),
        "y": model._targets.tolist(),
    }
    if evidence.weights is not None:
        document |= {"degrees_of_freedom": model.degrees_of_freedom, "weights": evidence.weights.tolist()}
    if model._draws is not None:
        draws = dict(zip(model._names, model._draws.T.tolist(), strict=True))
        document["posterior"] = {"priors": model.priors, "diagnostics": model.diagnostics, "draws": draws}
    storage.write(document, path)


def restore(document: Mapping[str, Any]) -> Fit:
    def number(key: str, least: float = -np.inf) -> float:
        if type(document[key]) not in (int, float) or not least <= document[key] < np.inf:
            raise ValueError(f"its {key} is {document[key]!r:.40}")
        return float(document[key])

    points, _ = observations.training_inputs(document["X"])
    targets, inputs = observations.numbers(document["y"], "The responses"), tuple(map(str, document["inputs"]))
    if targets.ndim != 1 or points.shape != (len(targets), len(inputs)):
        raise ValueError("its X, y and inputs do not match in size")
    family = Family.read(document["formula"], len(inputs), document["set"])
    noise = None if document["fixed_noise_variance"] is None else number("fixed_noise_variance", 0)
    names = family.names + (NOISE,) * (noise is None)

    def by_name(columns: Mapping[str, Any], ndim: int) -> np.ndarray:
        values = np.array([columns[name] for name in names], dtype=float)
        if values.ndim != ndim or not ((values > 0) & (values < np.inf)).all() or (ndim == 2 and not values.size):
            raise ValueError("its parameters are not all positive numbers")
        return values.T

    values, offset = by_name(document["fitted"], 1), number("offset")
    given = Gram(family, points), targets - offset, noise, number("jitter", 0)
    evidence = GaussianEvidence(*given)
    if document["likelihood"] == "student":
        weights = np.array(document["weights"], dtype=float)
        if weights.shape != targets.shape or not ((weights > 0) & (weights < np.inf)).all():
            raise ValueError("its weights are not a positive number for each row")
        evidence = StudentEvidence(*given, weights=weights, degrees_of_freedom=number("degrees_of_freedom", 1))
    height = number("log_likelihood")
    found = evidence(values)
    if not np.isfinite(found) or abs(found - height) > 1e-6 * (1 + abs(height)) + 100 * evidence.rounding(values):
        raise ValueError(f"its data and parameters give the log-likelihood {found:.10g}, not {height:.10g} as it says")
    posterior = document.get("posterior")
    bayes: Any = ()
    if posterior is not None:
        bayes = dict(posterior["priors"]), dict(posterior["diagnostics"]), by_name(posterior["draws"], 2)
    response, mean = str(document["response"]), str(document["mean"])
    return Fit(inputs, response, height, mean, offset, targets, evidence, values, *bayes)
