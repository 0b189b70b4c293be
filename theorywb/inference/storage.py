"""From a saved document to a model, with every field checked."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from theorywb.base.errors import InputError, read_seed
from theorywb.base.isolation import isolated
from theorywb.data.dates import Kind
from theorywb.inference.classification import labels
from theorywb.inference.classification.classifier import Classifier
from theorywb.inference.classification.classify import check_size
from theorywb.inference.classification.laplace import ClassEvidence
from theorywb.inference.classification.latent_draws import Draws
from theorywb.inference.core import file_format as document
from theorywb.inference.core import observations
from theorywb.inference.core.gram import Gram
from theorywb.inference.core.parametric_kernel import Family
from theorywb.inference.regression.fitted import Fit
from theorywb.inference.regression.gaussian import NOISE, GaussianEvidence
from theorywb.inference.regression.student import StudentEvidence

_LIKELIHOODS = {"regression": ("gaussian", "student"), "classification": ("logistic", "softmax")}


@isolated
def load(path: str | Path) -> Any:
    """A model that `.save` or `--save` wrote. Nothing is fitted again, and nothing in the file is run.

    >>> import tempfile, theorywb as tw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tw.fit([0, 1], [0, 2], "ou(1, variance=1)", noise_variance=0.1).save(f"{folder}/model.json")
    ...     load(f"{folder}/model.json").predict([0.5]).mean.round(6)
    array([1.])
    """
    saved = document.read(path)
    kind, likelihood = str(saved.get("kind")), str(saved.get("likelihood"))
    if likelihood not in _LIKELIHOODS.get(kind, ()):
        raise InputError(f"{path} holds a kind of model that this theorywb does not know: {kind}, {likelihood}.")
    try:
        return _regression(saved) if kind == "regression" else _classifier(saved)
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks the field {error}.") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {str(error).rstrip('.')}.") from None


def _regression(saved: Mapping[str, Any]) -> Fit:
    gram, noise = _gram(saved), saved["fixed_noise_variance"]
    targets = observations.responses(saved["y"], len(gram.points))
    if noise is not None and not isinstance(noise, list):
        noise = _number(saved, "fixed_noise_variance", 0)
    else:
        noise = observations.noise_variances(noise, len(targets))
    names = gram.family.names + (NOISE,) * (noise is None)
    signed = gram.family.signed_names
    values = _parameters(saved["fitted"], names, signed)
    offset = _number(saved, "offset")
    given = gram, targets - offset, noise, _number(saved, "jitter", 0)
    evidence = GaussianEvidence(*given)
    if saved["likelihood"] == "student":
        weights = np.array(saved["weights"], dtype=float)
        if weights.shape != targets.shape or not ((weights > 0) & (weights < np.inf)).all():
            raise ValueError("its weights are not a positive number for each row")
        evidence = StudentEvidence(*given, weights, degrees_of_freedom=_number(saved, "degrees_of_freedom", 1))
    found = evidence(values)
    slack = 1e-6 * (1 + abs(found)) + 100 * evidence.rounding(values) if np.isfinite(found) else 0
    posterior = saved.get("posterior")
    draws = None if posterior is None else _parameters(posterior["draws"], names, signed, -1)
    return Fit(*_common(saved, found, slack), evidence, values, str(saved["mean"]), offset, targets, draws)


def _classifier(saved: Mapping[str, Any]) -> Classifier:
    gram, draws = _gram(saved), None
    classes, codes = labels.encode(saved["y"], len(gram.points))
    if not 2 <= len(classes) <= labels.MAX_CLASSES or (len(classes) == 2) != (saved["likelihood"] == "logistic"):
        raise ValueError(f"its number of classes, {len(classes)}, does not suit its likelihood")
    check_size(len(codes), len(classes), bayes=False)
    evidence = ClassEvidence(gram, codes, len(classes))
    signed = gram.family.signed_names
    values = _parameters(saved["fitted"], gram.family.names, signed)
    if (posterior := saved.get("posterior")) is not None:
        latent = observations.numbers(posterior["latent"], "The latent values")
        if latent.shape[1:] != (len(codes), len(classes) - 1) or len(latent) < 2:
            raise ValueError("its latent values do not match its data in size")
        draws = Draws(_parameters(posterior["draws"], gram.family.names, signed, len(latent)), latent)
    found = evidence(values)
    slack = 1e-4 * (1 + abs(found)) + 1e-14 * len(codes) * abs(gram.diagonal(values)).max()
    model = Classifier(*_common(saved, found, slack), evidence, values, classes, read_seed(saved["seed"]), draws)
    model._summary()  # reads the diagnostics, so that damage to them shows now
    return model


def _gram(saved: Mapping[str, Any]) -> Gram:
    points, _ = observations.training_inputs(saved["X"])
    if points.shape != (len(saved["y"]), len(saved["inputs"])):
        raise ValueError("its X, y and inputs do not match in size")
    family = Family.read(saved["formula"], points.shape[1], saved["set"], variables=(), declared=saved["declared"])
    return Gram(family, points)


def _number(saved: Mapping[str, Any], key: str, least: float = -np.inf) -> float:
    if type(saved[key]) not in (int, float) or not least <= saved[key] < np.inf:
        raise ValueError(f"its {key} is {saved[key]!r:.40}")
    return float(saved[key])


def _parameters(columns: Mapping[str, Any], names: Sequence[str], signed: Collection[str], *draws: int) -> np.ndarray:
    """The values of these names: one row, or a row for each of the draws. Only the `signed` may be negative."""
    values = np.array([columns[name] for name in names], dtype=float).reshape(len(names), *draws)
    positive = values[[i for i, name in enumerate(names) if name not in signed]]
    if not (positive > 0).all() or not np.isfinite(values).all() or 0 in values.shape[1:]:
        raise ValueError("its parameters are not all finite numbers, and positive unless they are locations")
    return values.T


def _common(saved: Mapping[str, Any], found: float, slack: float) -> tuple[observations.Columns, str, float, Any, Any]:
    """The first fields of a Model, if the log-likelihood that was `found` from the data is the one stated."""
    stated = _number(saved, "log_likelihood")
    if not np.isfinite(found) or not abs(found - stated) <= slack:
        raise ValueError(f"its data and parameters give the log-likelihood {found:.10g}, not {stated:.10g} as it says")
    posterior = saved.get("posterior")
    priors, diagnostics = (None if posterior is None else dict(posterior[key]) for key in ("priors", "diagnostics"))
    kinds = tuple(saved["input_kinds"])
    if len(kinds) != len(saved["inputs"]) or any(kind not in (*get_args(Kind), None) for kind in kinds):
        raise ValueError(f"its input_kinds are {saved['input_kinds']!r:.60}")
    columns = observations.Columns(tuple(map(str, saved["inputs"])), bool(saved["named_inputs"]), kinds)
    return columns, str(saved["response"]), stated, priors, diagnostics
