"""SciPy's distributions as densities: as formulas where their class has one here, and otherwise as callables."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp

from theorywb.algebra.integrals.definite import integrate
from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.formulas import formula
from theorywb.formulas.exponents import held, substituted
from theorywb.formulas.symbols import X
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.survey import Peak
from theorywb.model.densities.named import DENSITIES, Shape, switched_off

# SciPy's name for each, with the arguments of its standard form that follow the shapes.
_CLASSIC: dict[str, tuple[Any, ...]] = {
    "uniform": ("uniform", 0, 1),
    "norm": ("normal", 0, 1),
    "expon": ("exponential", 1),
    "laplace": ("laplace", 0, 1),
    "cauchy": ("cauchy", 0, 1),
    "beta": ("beta",),
    "gamma": ("gamma", 1),
    "chi2": ("gamma", sp.S.Half),
}
_MOST_TYPED_DIGITS = 12  # a rounded double has 15 to 17 digits, but for one in a thousand or fewer
_LEAST_MASS = 1e-4  # a smaller probability is a difference of nearly equal numbers, which doubles cannot evaluate


def is_distribution(given: Any) -> bool:
    return hasattr(given, "support") and hasattr(given, "median") and hasattr(given, "cdf")


def read_distribution(given: Any) -> tuple[LineFunction, sp.Expr, sp.Expr, str]:
    """The density, the ends of its support, and its name."""
    from scipy import stats

    family = getattr(given, "dist", given)
    is_classic = isinstance(family, stats.rv_continuous | stats.rv_discrete)
    text = f"scipy.stats.{family.name if is_classic else type(given).__name__}"
    text = "scipy.stats.rv_histogram" if isinstance(family, stats.rv_histogram) else text
    if is_classic and family is given:
        if given.numargs:
            raise InputError(f"{text} needs its parameters, as in {text}({given.shapes}).")
        given = given()
    if isinstance(family, stats.rv_discrete) or _is_kind(given, "DiscreteDistribution"):
        raise InputError(f"{text} is discrete, so it has no density. Give draws from it as the data.")
    ends = np.asarray(given.support())
    if ends.ndim > 1 or not ends[0] < ends[1]:
        raise InputError(f"The parameters of {text} are not valid: each must be one number in its range.")
    if shape := _classic_shape(given, text) if is_classic else _shape(given, text):
        return LineFunction(shape[0], what=f"density {text}"), shape[1], shape[2], text
    lower, upper = map(_end, ends)
    return LineFunction(None, given.pdf, f"density {text}", _peaks(given, text)), lower, upper, text


def _peaks(given: Any, text: str) -> tuple[Peak, ...]:
    """The median of each component, so that a mesh finds a narrow one. Far out in a tail, SciPy may have none."""
    medians = [part.median() for part in getattr(given, "components", [given])]
    return tuple(Peak(formula.constant(f"{median:.12g}", text), np.inf) for median in medians if np.isfinite(median))


def _exact(number: Any, text: str) -> sp.Expr:
    return formula.constant(np.asarray(number).item(), f"A parameter of {text}")


def _shape(given: Any, text: str) -> Shape | None:
    """Of the distributions that came with SciPy 1.15."""
    from scipy import stats

    if type(given) in (stats.Normal, type(stats.Normal())):
        return DENSITIES["normal"](_exact(given.mu, text), _exact(given.sigma, text))
    if type(given) is stats.Uniform:
        return DENSITIES["uniform"](_exact(given.a, text), _exact(given.b, text))
    if _is_kind(given, "TransformedDistribution"):
        return _transformed_shape(given, text)
    if type(given) is not stats.Mixture:
        return None
    shapes = [shape for part in given.components if (shape := _shape(part, text))]
    return _mixed(shapes, [_exact(w, text) for w in given.weights]) if len(shapes) == len(given.weights) else None


def _is_kind(given: Any, name: str) -> bool:
    """Whether a distribution belongs to a class of SciPy's. These classes have no public names to import."""
    return any(kind.__name__ == name and kind.__module__.startswith("scipy.") for kind in type(given).__mro__)


def _transformed_shape(given: Any, text: str) -> Shape | None:
    """The formula of a shifted, scaled, truncated or folded variable, or of its exponential or its logarithm.

    It is None for any other transformation, and if the variable itself has no formula.
    """
    inner = _shape(given._dist, text)  # SciPy has no public name for the variable that was transformed
    if inner is None:
        return None
    if _is_kind(given, "ShiftedScaledDistribution"):
        # SciPy computes these two, as in X/3. A long one has been rounded, and must not become an exact number.
        if not (_is_short(given.loc) and _is_short(given.scale)):
            return None
        return _shifted_and_scaled(inner, _exact(given.loc, text), _exact(given.scale, text))
    if _is_kind(given, "TruncatedDistribution"):
        return _truncated(inner, _end(given.lb), _end(given.ub))
    if _is_kind(given, "FoldedDistribution"):
        return _folded(inner)

    expr, lower, upper = inner
    transformation = getattr(given, "_g", None)
    if transformation is np.exp:
        return expr.xreplace({X: sp.log(X)}) / X, sp.exp(lower), sp.exp(upper)
    if transformation is np.log:
        return expr.xreplace({X: sp.exp(X)}) * sp.exp(X), sp.log(lower) if lower > 0 else -sp.oo, sp.log(upper)
    return None


def _is_short(number: float) -> bool:
    """Whether a double is a decimal with so few digits that it is no result of rounding."""
    return bool(float(f"{number:.{_MOST_TYPED_DIGITS}g}") == number)


def _end(number: Any) -> sp.Expr:
    """An end of a range, which may be infinite."""
    return formula.expression(float(number), formula.Scope())


def _shifted_and_scaled(shape: Shape, loc: sp.Expr, scale: sp.Expr) -> Shape:
    """The density of loc + scale·X. The scale may be negative."""
    expr, lower, upper = shape
    ends = sorted([loc + scale * lower, loc + scale * upper])
    return expr.xreplace({X: (X - loc) / scale}) / abs(scale), ends[0], ends[1]


def _truncated(shape: Shape, start: sp.Expr, stop: sp.Expr) -> Shape | None:
    """The density of X given that it lies between two ends; None unless the probability of that has a closed form."""
    expr = shape[0]
    lower = max(shape[1], start)
    upper = min(shape[2], stop)
    try:
        mass = integrate(expr, lower, upper, {})
    except NoClosedFormError:
        return None
    if not complex(mass).real > _LEAST_MASS:
        return None
    return expr / mass, lower, upper


def _folded(shape: Shape) -> Shape:
    """The density of |X|."""
    expr, lower, upper = shape
    if lower >= 0:
        return shape
    mirrored = _shifted_and_scaled(shape, sp.S.Zero, sp.S.NegativeOne)
    if upper <= 0:
        return mirrored
    if lower == -upper:
        return expr + mirrored[0], sp.S.Zero, upper
    return switched_off(shape) + switched_off(mirrored), sp.S.Zero, max(-lower, upper)


def _histogram_shape(histogram: Any, text: str) -> Shape:
    """The density of an rv_histogram, from the numbers that it was given. Those that SciPy derives are rounded."""
    heights, given_edges = histogram._histogram  # SciPy has no public names for its arguments
    bins = list(pairwise(_exact(edge, text) for edge in np.asarray(given_edges)))
    weights = [_exact(height, text) for height in np.asarray(heights)]
    if any(weight < 0 for weight in weights):
        raise InputError(f"A bin of {text} has a negative height.")

    are_densities = histogram._density
    if are_densities is None:  # SciPy then takes them for counts, unless the bins differ in width
        widths = np.diff(given_edges)
        are_densities = not np.allclose(widths, widths[0])
    if are_densities:
        weights = [weight * (right - left) for weight, (left, right) in zip(weights, bins, strict=True)]
    return _mixed([DENSITIES["uniform"](*ends) for ends in bins], weights)


def _mixed(shapes: list[Shape], weights: list[sp.Expr]) -> Shape:
    expr = sp.Add(*(weight * switched_off(shape) for weight, shape in zip(weights, shapes, strict=True)))
    return expr / sum(weights), min(shape[1] for shape in shapes), max(shape[2] for shape in shapes)


def _classic_shape(frozen: Any, text: str) -> Shape | None:
    """The formula is built with a symbol for each parameter, since some become exponents."""
    keys = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(keys, frozen.args, strict=False)) | frozen.kwds
    numbers = [_exact(given[key], text) for key in keys]
    *shapes, loc, scale = symbols = [
        sp.Symbol(f"p{i}", real=True, positive=v.is_positive) for i, v in enumerate(numbers)
    ]
    if (standard := _standard_shape(frozen.dist, shapes, text)) is None:
        return None
    values = dict(zip(symbols, [*map(held, numbers[:-2]), *numbers[-2:]], strict=True))
    expr, lower, upper = standard
    parts = expr.xreplace({X: (X - loc) / scale}) / scale, loc + scale * lower, loc + scale * upper
    expr, lower, upper = (substituted(part, values) for part in parts)
    return expr, lower, upper


def _standard_shape(family: Any, shapes: list[sp.Expr], text: str) -> Shape | None:
    """A class of the user's own may have any name, so the name does not count."""
    from scipy import stats

    if type(family) is type(stats.vonmises):  # its own pdf repeats along the whole line
        return sp.exp(shapes[0] * sp.cos(X)) / (2 * sp.pi * sp.besseli(0, shapes[0])), -sp.pi, sp.pi
    if type(family) is stats.rv_histogram:
        return _histogram_shape(family, text)
    if type(family) is type(stats.lognorm) and (family.a, family.b) == (0, np.inf):
        return DENSITIES["lognormal"](sp.S.One, shapes[0])
    for scipy_name, (name, *standard) in _CLASSIC.items():
        model = getattr(stats, scipy_name)
        if type(family) is type(model) and (family.a, family.b) == (model.a, model.b):
            return DENSITIES[name](*([shapes[0] / 2] if scipy_name == "chi2" else shapes), *map(sp.S, standard))
    return None
