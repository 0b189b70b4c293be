"""A regression as a saved document, and back."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from theorywb.inference import document, observations
from theorywb.inference.fitted import Fit
from theorywb.inference.gaussian import NOISE, GaussianEvidence
from theorywb.inference.student import StudentEvidence


def save(model: Fit, path: str | Path) -> None:
    evidence = model._evidence
    own = {
        "kind": "regression",
        "fixed_noise_variance": evidence.noise,
        "jitter": evidence.jitter,
        "mean": model._mean,
        "offset": model._offset,
        "y": model._targets.tolist(),
    }
    if evidence.weights is not None:
        own |= {"degrees_of_freedom": model.degrees_of_freedom, "weights": evidence.weights.tolist()}
    document.write(model, own, path)


def restore(saved: Mapping[str, Any]) -> Fit:
    number, gram = partial(document.number, saved), document.gram(saved)
    targets = observations.responses(saved["y"], len(gram.points))
    noise = None if saved["fixed_noise_variance"] is None else number("fixed_noise_variance", 0)
    names = gram.family.names + (NOISE,) * (noise is None)
    values, offset = document.parameters(saved["fitted"], names), number("offset")
    given = gram, targets - offset, noise, number("jitter", 0)
    evidence = GaussianEvidence(*given)
    if saved["likelihood"] == "student":
        weights = np.array(saved["weights"], dtype=float)
        if weights.shape != targets.shape or not ((weights > 0) & (weights < np.inf)).all():
            raise ValueError("its weights are not a positive number for each row")
        evidence = StudentEvidence(*given, weights=weights, degrees_of_freedom=number("degrees_of_freedom", 1))
    found = evidence(values)
    slack = 1e-6 * (1 + abs(found)) + 100 * evidence.rounding(values) if np.isfinite(found) else 0
    posterior = saved.get("posterior")
    draws = None if posterior is None else document.parameters(posterior["draws"], names, -1)
    return Fit(*document.common(saved, found, slack), evidence, values, str(saved["mean"]), offset, targets, draws)
