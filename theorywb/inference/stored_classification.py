"""A classifier as a saved document, and back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from theorywb.inference import document, labels, observations
from theorywb.inference.classification import check_size
from theorywb.inference.classifier import Classifier
from theorywb.inference.laplace_classes import ClassEvidence
from theorywb.inference.latent_draws import Draws


def save(model: Classifier, path: str | Path) -> None:
    own = {"kind": "classification", "y": model.classes[model._evidence.codes].tolist()}
    document.write(model, own, path, latent=model._draws and model._draws.latent.tolist())


def restore(saved: Mapping[str, Any]) -> Classifier:
    gram, draws = document.gram(saved), None
    classes, codes = labels.encode(saved["y"], len(gram.points))
    if not 2 <= len(classes) <= labels.MAX_CLASSES or (len(classes) == 2) != (saved["likelihood"] == "logistic"):
        raise ValueError(f"its number of classes, {len(classes)}, does not suit its likelihood")
    check_size(len(codes), len(classes), bayes=False)
    evidence = ClassEvidence(gram, codes, len(classes))
    values = document.parameters(saved["fitted"], gram.family.names)
    if (posterior := saved.get("posterior")) is not None:
        latent = observations.numbers(posterior["latent"], "The latent values")
        if latent.shape[1:] != (len(codes), len(classes) - 1) or len(latent) < 2:
            raise ValueError("its latent values do not match its data in size")
        draws = Draws(document.parameters(posterior["draws"], gram.family.names, len(latent)), latent)
    found = evidence(values)
    model = Classifier(*document.common(saved, found, 1e-4 * (1 + abs(found))), evidence, values, classes, draws)
    model._summary()  # reads the diagnostics, so that damage to them shows now
    return model
