"""Priors on a model's parameters."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp
from scipy import stats

from theorywb.base.errors import InputError, suggestion
from theorywb.formulas import formula
from theorywb.inference.core.location_transforms import Place

DEFAULT_SPREAD = 2  # the sd of the logarithm, in a default prior
_LOCATION_SPREAD = 2  # the sd of a location's default prior, in widths of its Place; that is the range of the data
_FURTHEST = 100  # the logarithm of a location's stand-in, at which it is as good as infinitely far from the data

# Each with the names of its arguments and SciPy's distribution.
_PRIORS: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "lognormal": (("median", "sd_of_log"), lambda median, sd: stats.lognorm(sd, scale=median)),
    "loguniform": (("a", "b"), stats.loguniform),
    "uniform": (("a", "b"), lambda a, b: stats.uniform(a, b - a)),
    "gamma": (("shape", "rate"), lambda shape, rate: stats.gamma(shape, scale=1 / rate)),
    "invgamma": (("shape", "scale"), lambda shape, scale: stats.invgamma(shape, scale=scale)),
    "exponential": (("rate",), lambda rate: stats.expon(scale=1 / rate)),
    "halfnormal": (("sd",), lambda sd: stats.halfnorm(scale=sd)),
    "halfcauchy": (("scale",), lambda scale: stats.halfcauchy(scale=scale)),
}
_LOCATION_PRIORS = _PRIORS | {"normal": (("mean", "sd"), stats.norm)}


@dataclass(frozen=True)
class Priors:
    """Priors on the parameters, as text and as SciPy's frozen distributions.

    The methods work in the logarithms of the parameters of a search, where a positive number stands in for a location.
    The distribution at an index in `places` is that of the location as this Place measures it.
    """

    texts: dict[str, str]
    distributions: list[Any]
    places: Mapping[int, Place]

    @staticmethod
    def read(
        centres: Mapping[str, float], given: Mapping[str, str] | None, places: Mapping[int, Place] | None = None
    ) -> Priors:
        """The priors that are given, and defaults for the rest. A prior for `length` serves `length[1]`… too.

        The default is log-normal about the centre, or for a location, normal about the middle of the data.
        """
        places = dict(places or {})
        given = dict(given or {})
        known = {*centres, *(name.partition("[")[0] for name in centres)}
        for name in given.keys() - known:
            raise InputError(f"A prior was given for {name}, which is not being fitted. {suggestion(name, known)}")
        texts = {}
        distributions = []
        for j, (name, centre) in enumerate(centres.items()):
            if j in places and name not in given:
                texts[name], distribution = _default_of_a_location(places[j])
                places[j] = replace(places[j], origin=sp.S.Zero, width=sp.S.One)  # the default is in these units
            else:
                default = f"lognormal({centre:.3g}, {DEFAULT_SPREAD})"
                texts[name] = given.get(name, given.get(name.partition("[")[0], default))
                distribution = _distribution(name, texts[name], is_location=j in places)
            distributions.append(distribution)
        return Priors(texts, distributions, places)

    def log_densities(self, logs: np.ndarray) -> np.ndarray:
        """Of the logarithm of each parameter. They lie along the last axis."""
        found = np.empty(logs.shape)
        with np.errstate(all="ignore"):
            for j, distribution in enumerate(self.distributions):
                if j in self.places:
                    place = self.places[j]
                    found[..., j] = distribution.logpdf(place.value(np.exp(logs))) + np.log(place.speed(np.exp(logs)))
                else:
                    found[..., j] = distribution.logpdf(np.exp(logs[..., j])) + logs[..., j]
        return np.where(np.isnan(found) | (abs(logs) > 600), -np.inf, found)

    def log_quantiles(self, values: np.ndarray, *levels: float) -> np.ndarray:
        """A row for each parameter, in order of size. A location's row is that at these `values` of the others."""
        quantiles = np.array([distribution.ppf(levels) for distribution in self.distributions])
        logs = np.log(np.clip(quantiles, 1e-250, 1e250))
        for j, place in self.places.items():
            logs[j] = np.sort(np.clip(place.logarithm(quantiles[j], values), -_FURTHEST, _FURTHEST))
        return logs

    def log_support(self, values: np.ndarray) -> np.ndarray:
        """For each parameter, the ends of a range outside which the density is 0, whatever the other parameters."""
        ends = self.log_quantiles(values, 0, 1)
        for j, place in self.places.items():
            if place.formula.free_symbols != {place.symbols[j]}:
                ends[j] = (-_FURTHEST, _FURTHEST)
        return ends


def _default_of_a_location(place: Place) -> tuple[str, Any]:
    """The prior as text, and as the distribution of the distance from the origin in units of the width."""
    origin = place.text(place.origin, digits=12)
    if place.is_one_sided:
        sign = "+" if place.width.is_positive else "-"
        distance = f"lognormal({place.text(abs(place.width), digits=4)}, {DEFAULT_SPREAD})"
        return f"{origin} {sign} {distance}", stats.lognorm(DEFAULT_SPREAD)
    sd = place.text(_LOCATION_SPREAD * place.width, digits=4)
    return f"normal({origin}, {sd})", stats.norm(0, _LOCATION_SPREAD)


def _distribution(name: str, text: str, is_location: bool) -> Any:
    tree = formula.parse(str(text))
    priors = _LOCATION_PRIORS if is_location else _PRIORS
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and tree.func.id.lower() in priors):
        choices = ", ".join(f"{kind}({', '.join(arguments)})" for kind, (arguments, _) in priors.items())
        raise InputError(f"Cannot read the prior {text!r} of {name}. The choices are: {choices}.")
    kind = tree.func.id.lower()
    parameters, make = priors[kind]
    arguments = formula.bind(tree, kind, parameters)
    if missing := [parameter for parameter in parameters if parameter not in arguments]:
        raise InputError(f"The prior {kind}({', '.join(parameters)}) of {name} lacks its {' and '.join(missing)}.")
    values = [
        float(formula.constant(formula.build(arguments[p], formula.Scope()), f"The {p} of the prior of {name}"))
        for p in parameters
    ]
    if kind == "normal":
        if values[1] <= 0:
            raise InputError(f"The prior {text} of {name} needs a positive sd.")
    elif kind == "uniform" and is_location:
        if values[0] >= values[1]:
            raise InputError(f"The prior {text} of {name} needs its ends in order.")
    elif (
        min(values) < 0
        or (min(values) == 0 and kind != "uniform")
        or (parameters == ("a", "b") and values[0] >= values[1])
    ):
        raise InputError(f"The prior {text} of {name} needs positive arguments{', in order' * ('a' in parameters)}.")
    return make(*values)
