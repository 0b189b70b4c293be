"""The named densities, each a formula with its support."""

from __future__ import annotations

from collections.abc import Callable

import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas.symbols import X

Shape = tuple[sp.Expr, sp.Expr, sp.Expr]  # the formula, and the two ends of its support


def _uniform(a: sp.Expr, b: sp.Expr) -> Shape:
    if (b - a).is_positive is False:
        raise InputError(f"uniform(a, b) needs a < b, not a = {a} and b = {b}.")
    return 1 / (b - a), a, b


def _normal(mean: sp.Expr, sd: sp.Expr) -> Shape:
    return sp.exp(-((X - mean) ** 2) / (2 * sd**2)) / (sp.sqrt(2 * sp.pi) * sd), -sp.oo, sp.oo


def _exponential(rate: sp.Expr) -> Shape:
    return rate * sp.exp(-rate * X), sp.S.Zero, sp.oo


def _laplace(loc: sp.Expr, scale: sp.Expr) -> Shape:
    return sp.exp(-sp.Abs(X - loc) / scale) / (2 * scale), -sp.oo, sp.oo


def _cauchy(loc: sp.Expr, scale: sp.Expr) -> Shape:
    return scale / (sp.pi * (scale**2 + (X - loc) ** 2)), -sp.oo, sp.oo


def _beta(a: sp.Expr, b: sp.Expr) -> Shape:
    return X ** (a - 1) * (1 - X) ** (b - 1) * sp.gamma(a + b) / (sp.gamma(a) * sp.gamma(b)), sp.S.Zero, sp.S.One


def _gamma(shape: sp.Expr, rate: sp.Expr) -> Shape:
    return rate**shape * X ** (shape - 1) * sp.exp(-rate * X) / sp.gamma(shape), sp.S.Zero, sp.oo


def _lognormal(median: sp.Expr, sd_of_log: sp.Expr) -> Shape:
    exponent = -((sp.log(X) - sp.log(median)) ** 2) / (2 * sd_of_log**2)
    return sp.exp(exponent) / (sp.sqrt(2 * sp.pi) * sd_of_log * X), sp.S.Zero, sp.oo


DENSITIES: dict[str, Callable[..., Shape]] = {
    shape.__name__.lstrip("_"): shape
    for shape in (_uniform, _normal, _exponential, _laplace, _cauchy, _beta, _gamma, _lognormal)
}
MAX_SHAPE = 1000
_LOCATIONS = {"uniform": ("a", "b"), "normal": ("mean",), "laplace": ("loc",), "cauchy": ("loc",)}


def is_location(name: str, argument: str) -> bool:
    return argument in _LOCATIONS.get(name, ())


def named_shape(name: str, arguments: dict[str, sp.Expr]) -> Shape:
    for argument, value in arguments.items():
        if value.is_infinite or (not is_location(name, argument) and value.is_positive is False):
            need = "finite" if is_location(name, argument) else "positive and finite"
            raise InputError(f"The {argument} of the {name} density must be {need}, not {value}.")
        if name in ("beta", "gamma") and argument != "rate" and value.is_number and value > MAX_SHAPE:
            raise InputError(f"The {argument} of the {name} density is limited to {MAX_SHAPE}, not {value}.")
    return DENSITIES[name](**arguments)


def switched_off(shape: Shape) -> sp.Expr:
    """The formula on the whole line, where it is 0 beyond its support."""
    expr, lower, upper = shape
    if _is_singular_at_an_end(shape):
        return _switched_off_at_a_singularity(shape)
    if lower.is_finite:
        expr = expr.xreplace({X: sp.Max(X, lower, evaluate=False)}) * (1 + sp.sign(X - lower)) / 2
    if upper.is_finite:
        expr = expr.xreplace({X: sp.Min(X, upper, evaluate=False)}) * (1 + sp.sign(upper - X)) / 2
    return expr


def _is_singular_at_an_end(shape: Shape) -> bool:
    """Whether the formula has no value at a finite end, as those of gamma(1/2, 1) and of lognormal have none at 0."""
    expr, *ends = shape
    parts = [part for part in expr.atoms(sp.Pow, sp.log) if part.has(X)]
    return any(part.xreplace({X: end}).has(sp.zoo, sp.nan) for part in parts for end in ends if end.is_finite)


def _switched_off_at_a_singularity(shape: Shape) -> sp.Expr:
    """Beyond the support, the formula is taken at a point inside it, where it is finite, and multiplied by 0."""
    expr, lower, upper = shape
    is_inside = sp.S.One
    if lower.is_finite:
        is_inside *= (1 + sp.sign(X - lower)) / 2
        inner_point = lower + 1
    if upper.is_finite:
        is_inside *= (1 + sp.sign(upper - X)) / 2
        inner_point = (lower + upper) / 2 if lower.is_finite else upper - 1
    return is_inside * expr.xreplace({X: X + (1 - is_inside) * (inner_point - X)})
