"""What a fitted regression and a fitted classifier share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from theorywb.inference.family import Family, grouped
from theorywb.results import Result, Table

if TYPE_CHECKING:
    from rich.console import Console

    from theorywb.curves import Curves
    from theorywb.plotting import Picture


@dataclass(frozen=True, repr=False, eq=False)
class Model(Result):
    """The parameters, the kernel and the likelihood are those at the likelihood's maximum, also after MCMC."""

    inputs: tuple[str, ...]
    response: str
    log_likelihood: float
    priors: Mapping[str, str] | None
    diagnostics: Mapping[str, Any] | None
    _evidence: Any
    _values: np.ndarray

    @property
    def n(self) -> int:
        return len(self._evidence.gram.points)

    @property
    def parameters(self) -> dict[str, Any]:
        """The kernel's fitted parameters; a length for each input is a list."""
        return grouped(self._family.names, self._values[: len(self._family.names)])

    @property
    def kernel(self) -> str:
        """The fitted kernel, as text that the other commands accept."""
        return self._family.text(self._values[: len(self._family.names)])

    @property
    @abstractmethod
    def likelihood(self) -> str:
        """The name of the model of an observation."""

    @abstractmethod
    def predict(self, X_new: Any) -> Any:
        """A Result with the `points`."""

    @abstractmethod
    def _picture(self, marked: np.ndarray) -> Picture:
        """On axes that reach the marked points as well as the data."""

    @abstractmethod
    def _summary(self) -> Table:
        """The parameters, with a title and notes."""

    @property
    @abstractmethod
    def _sampled(self) -> np.ndarray | None:
        """After MCMC, a row of values for each draw."""

    @property
    def _family(self) -> Family:
        return self._evidence.gram.family

    @property
    def _names(self) -> tuple[str, ...]:
        """Of the `_values`."""
        return self._family.names

    def plot(self) -> Picture:
        """The data and the predictions. Inputs that are not on an axis are held at their medians."""
        return self._picture(self._evidence.gram.points[:0])

    def to_json(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "inputs": list(self.inputs),
            "response": self.response,
            "likelihood": self.likelihood,
            "kernel": self.kernel,
            "parameters": self.parameters,
            "log_likelihood": self.log_likelihood,
            **({} if self._sampled is None else {"priors": self.priors, "diagnostics": self.diagnostics}),
        }

    def _sheet(self) -> Table:
        rows = [[name, value] for name, value in zip(self._names, self._values.tolist(), strict=True)]
        if self._sampled is None or not self.priors:
            return Table(["parameter", "value"], rows)
        quantiles = np.quantile(self._sampled, [0.05, 0.5, 0.95], axis=0).T.tolist()
        rows = [[*row, *q, self.priors.get(row[0])] for row, q in zip(rows, quantiles, strict=True)]
        return Table(["parameter", "maximum likelihood", "posterior 5%", "median", "95%", "prior"], rows)

    def _table(self) -> Table:
        table = self._summary()
        return replace(table, notes=[*table.notes, f"Kernel: {self.kernel}"])

    def _show(self, console: Console) -> None:
        self._summary().show(console)
        console.out(f"Kernel: {self.kernel}", highlight=False)  # on one line, to be copied


@dataclass(frozen=True, repr=False, eq=False)
class Forecast(Result):
    """What `fit`, `classify` and `predict` print: a model, with its predictions and learning curve if asked for."""

    model: Model
    prediction: Any
    learning_curve: Curves | None = None

    def to_json(self) -> dict[str, Any]:
        curve = {"learning_curve": self.learning_curve.to_json()} if self.learning_curve else {}
        return self.model.to_json() | (self.prediction.to_json() if self.prediction else {"predictions": []}) | curve

    def plot(self) -> Picture:
        return self.model._picture(self.prediction.points) if self.prediction else self.model.plot()

    def _table(self) -> Table:
        return (self.prediction or self.learning_curve or self.model)._sheet()

    def _show(self, console: Console) -> None:
        self.model._show(console)
        for part in filter(None, (self.prediction, self.learning_curve)):
            console.print()
            part._show(console)
