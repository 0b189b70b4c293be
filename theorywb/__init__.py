"""A workbench for the theory of Gaussian-process learning.

The names listed here are the public interface; the modules behind them are not. Each is imported on first use, which
keeps the command line quick to start.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Estimate": "estimate",
    "GaussianProcessRegressor": "inference.estimator",
    "InputError": "errors",
    "NoAnswerError": "errors",
    "Notice": "errors",
    "Spectrum": "spectra.base",
    "bounds": "theory.bounds",
    "classify": "inference.classification",
    "compare": "inference.comparison",
    "derive": "theory.derivation",
    "fit": "inference.regression",
    "load": "inference.storage",
    "rate": "theory.rates",
    "report": "reporting",
    "reproduce": "paper.reproduction",
    "samples": "theory.samples",
    "simulate": "simulation",
    "spectrum": "spectra.choose",
    "verify": "paper.audit",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'theorywb' has no attribute {name!r}")
    return getattr(import_module(f"theorywb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
