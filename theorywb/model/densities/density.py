"""The density of the inputs, on the line."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy as sp
from flint import ctx

from theorywb.algebra.integrals.definite import integrate
from theorywb.algebra.switches import CHOICES
from theorywb.base.errors import InputError, NoClosedFormError, notify, suggestion
from theorywb.base.estimate import Estimate
from theorywb.formulas import formula
from theorywb.formulas.cases import with_steps
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import held
from theorywb.formulas.functions import FUNCTIONS
from theorywb.formulas.symbols import X
from theorywb.intervals.cover import NODES, Cover, DivergentError, cover, inner_masses, probes
from theorywb.intervals.curves import pieces
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss, legendre_basis, to_coefficients
from theorywb.intervals.survey import inner_point
from theorywb.model.densities.named import DENSITIES, Shape, is_location, named_shape, switched_off
from theorywb.model.densities.scipy_distributions import is_distribution, read_distribution


class ReversedEndsError(InputError):
    """Which says little of a problem whose ends are symbolic: other values put them in order."""


@dataclass(frozen=True)
class Density:
    """f on [lower, upper]: its `shape`, divided by the shape's integral if `normalize`.

    `unit` says that the shape is known to integrate to 1. The numerical members need every parameter to have a value.
    A weight that is not normalised may have infinite mass, if its product with the kernel's `variance` has not. Its
    `cover` and its quantiles are then those of that product.
    """

    shape: LineFunction
    lower: sp.Expr
    upper: sp.Expr
    normalize: bool = True
    unit: bool = False
    text: str = ""
    variance: LineFunction | None = None

    @staticmethod
    def read(given: Any, domain: Any = None, normalize: bool = True, scope: formula.Scope | None = None) -> Density:
        """From text, a SymPy expression, a vectorised callable or a `scipy.stats` distribution."""
        scope = scope or formula.Scope()
        density = _whole(given, scope)
        if domain is None:
            return replace(density, normalize=normalize)._with_steps()
        a, b = (formula.expression(end, scope) for end in domain)
        lower, upper = sp.Max(density.lower, a), sp.Min(density.upper, b)
        if a == b or (b - a).is_extended_positive is False:
            raise InputError(f"The domain runs from {a} to {b}; its first end must be below its second.")
        if lower == upper or (upper - lower).is_extended_positive is False:
            raise InputError(f"The domain from {a} to {b} misses the support of the density {density.text}.")
        unit = density.unit and (lower, upper) == (density.lower, density.upper)
        ends = ", ".join(str({sp.oo: "inf", -sp.oo: "-inf"}.get(end, end)) for end in (a, b))
        return Density(density.shape, lower, upper, normalize, unit, f"{density.text} on [{ends}]")._with_steps()

    def _with_steps(self) -> Density:
        if self.shape.expr is None or self.parameters:
            return self
        return replace(self, shape=replace(self.shape, expr=with_steps(self.shape.expr, {X: (self.lower, self.upper)})))

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        parts = (part for part in (self.shape.expr, self.lower, self.upper) if part is not None)
        return frozenset(symbol for part in parts for symbol in part.free_symbols) - {X}

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> Density:
        shape, variance = (f and f.substituted(values) for f in (self.shape, self.variance))
        lower, upper = (end.xreplace(values) for end in (self.lower, self.upper))
        return replace(self, shape=shape or self.shape, lower=lower, upper=upper, variance=variance)

    @cached_property
    def expr(self) -> sp.Expr:
        """f as an exact formula in X, valid between the ends. Raises NoClosedFormError if there is none."""
        shape = self.shape.expr
        if shape is None:
            raise NoClosedFormError("The density is a callable, which has no formula to derive from.")
        if self.unit or not self.normalize:
            return shape
        try:
            mass = integrate(shape, self.lower, self.upper, {})
        except NoClosedFormError:
            raise NoClosedFormError(f"No closed form is found for the integral of the density {self.text}.") from None
        if not self.parameters and not abs(complex(mass) / self.shape_mass.value - 1) <= 1e-9:
            raise NoClosedFormError(f"The formula for the integral of {self.text} disagrees with quadrature.")
        return shape / mass

    @cached_property
    def cover(self) -> Cover:
        """Panels that resolve the shape. Building them is what finds a density to be negative or not integrable."""
        try:
            found = self._own_cover or self._cover_of_trace()
        except InputError:
            x = probes(self.lower, self.upper, 1e3, 201)[1:-1]
            self._refuse_negative(x, self.shape(x))
            raise
        self._refuse_negative(found.mesh.points(gauss(NODES)[0]), found.values)
        if not found.integral.value > 0:
            raise InputError(
                f"The density {self.text} is zero wherever it was looked at. Give its range with --domain."
            )
        return found

    @cached_property
    def _own_cover(self) -> Cover | None:
        try:
            return cover(self.shape, self.lower, self.upper)
        except DivergentError:
            if self.variance is None:
                raise
            return None

    def _cover_of_trace(self) -> Cover:
        assert self.variance
        return cover(self.shape.times(self.variance, f"{self.shape.what} times K(x, x)"), self.lower, self.upper)

    @property
    def has_infinite_mass(self) -> bool:
        return self.variance is not None and self._own_cover is None

    def check(self) -> None:
        if not self.lower < self.upper:
            raise ReversedEndsError("The ends of the density's support are in the wrong order.")
        if any(end.is_finite and abs(end) > 1e150 for end in (self.lower, self.upper)):
            raise InputError("A finite end of the density's support is limited to ±1e150. Use inf, or another unit.")
        self.cover  # noqa: B018  (building it is the check)

    def announce(self) -> None:
        if self.normalize and abs((mass := self.shape_mass.value) - 1) > 1e-12:
            notify(f"The density integrates to {mass:.10g} and was normalised; --no-normalize keeps its mass.")

    def _refuse_negative(self, x: np.ndarray, values: np.ndarray) -> None:
        negative = values < (0 if self.shape.expr is not None else -1e-14 * np.nanmax(abs(values)))
        if negative.any():
            where = x[negative][abs(x[negative]).argsort()[negative.sum() // 8]]
            raise InputError(f"The density {self.text} is negative at x = {where:.4g}. Restrict it with --domain.")

    @property
    def shape_mass(self) -> Estimate:
        if self.has_infinite_mass:
            return Estimate(np.inf, 0.0)
        return Estimate(1.0, 0.0, "bound") if self.unit else self.cover.integral

    @property
    def is_probability(self) -> bool:
        """Whether f integrates to 1."""
        return self.normalize or abs(self.shape_mass.value - 1) < 1e-12

    @property
    def factor(self) -> Estimate:
        """What the shape is multiplied by to give f."""
        return Estimate(1.0, 0.0, "bound") / self.shape_mass if self.normalize else Estimate(1.0, 0.0, "bound")

    @cached_property
    def support(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """The intervals outside which its formula is 0. Underflow does not count."""
        if self.shape.expr is None or not self.shape.expr.has(*CHOICES):
            return [(self.lower, self.upper)]
        found: list[tuple[sp.Expr, sp.Expr]] = []
        for start, stop in pieces(self.cover.kinks, self.lower, self.upper):
            if not self.vanishes_on(start, stop):
                found.append((found.pop()[0] if found and found[-1][1] == start else start, stop))
        return found or [(self.lower, self.upper)]

    def vanishes_on(self, lower: sp.Expr, upper: sp.Expr) -> bool:
        """Whether its formula is 0 throughout an interval that has no break inside."""
        if self.shape.expr is None or not self.shape.expr.has(*CHOICES):
            return False
        with ctx.workprec(BITS):
            value = balls(self.shape.expr, {X: balls(inner_point(lower, upper))})
        return bool(value.is_zero() or (value.contains(0) and value.rad() > 1e-300))

    @cached_property
    def frame(self) -> tuple[sp.Expr, sp.Expr] | None:
        """A location and a scale: from the ends, or from a logarithm that is linear or quadratic."""
        if self.shape.expr is None:
            return None
        if (width := self.upper - self.lower).is_finite:
            return self.lower, width
        if sp.count_ops(self.shape.expr) > 30:
            return None
        slope = sp.expand(sp.powsimp(self.shape.expr.diff(X) / self.shape.expr))
        if not slope.is_polynomial(X) or slope == 0 or (bend := slope.diff(X)).has(X):
            return None
        return (-slope.subs(X, 0) / bend, 1 / sp.sqrt(-bend)) if bend != 0 else (self.lower, 1 / abs(slope))

    @property
    def normal_parameters(self) -> tuple[sp.Expr, sp.Expr] | None:
        """The mean and the sd, if it is a normal density."""
        return self.frame if self.lower.is_infinite and self.upper.is_infinite and self.is_probability else None

    def contains(self, x: np.ndarray) -> np.ndarray:
        return (x >= float(self.lower)) & (x <= float(self.upper))

    def __call__(self, x: Any) -> np.ndarray:
        """f in doubles, 0 beyond the ends."""
        x = np.asarray(x, dtype=float)
        inside = self.contains(x)
        values = np.zeros(x.shape)
        values[inside] = self.shape(x[inside]) * self.factor.value
        return values

    def weights(self, mesh: Mesh, count: int) -> np.ndarray:
        """The weights that integrate against f at the `count` Gauss nodes of each panel."""
        nodes, weights = gauss(count)
        values = np.nan_to_num(self.shape.on(mesh, nodes), nan=0.0)
        found = np.maximum(values, 0) * mesh.jacobian(nodes) * weights
        if not self.has_infinite_mass and (inner := inner_masses(self.shape, mesh, self.cover.powers)).any():
            found[inner > 0] *= 1 + (inner / np.maximum(found.sum(axis=1), 1e-300))[inner > 0, None]
        return found * self.factor.value

    def integral(self, function: LineFunction) -> Estimate:
        """∫ g f dx. Raises InputError if it diverges."""
        product = self.shape.times(function, function.what)
        return cover(product, self.lower, self.upper, self.cover.kinks).integral * self.factor

    def quantile(self, probability: Any) -> np.ndarray:
        """The inverse of the distribution function: uniform random numbers go in, and inputs come out."""
        return np.interp(probability, *self._distribution)

    @property
    def extent(self) -> tuple[float, float]:
        """The range that a picture shows: the support, less half a percent of the inputs towards an infinite end."""
        low, high = self.quantile(
            [1e-6 if self.lower.is_finite else 0.005, 1 - (1e-6 if self.upper.is_finite else 0.005)]
        )
        return float(low), float(high)

    @cached_property
    def _distribution(self) -> tuple[np.ndarray, np.ndarray]:
        """The distribution function on a grid so fine that linear interpolation is off by about 1e-7."""
        masses = self.cover.masses
        kept = masses > 1e-17 * masses.sum()
        mesh, steps = self.cover.mesh[kept], 2048 if kept.sum() < 64 else 256
        middles = (np.arange(steps) + 0.5) / steps
        coefficients = (self.cover.values[kept] * mesh.jacobian(gauss(NODES)[0])) @ to_coefficients(NODES)
        cells = np.maximum(coefficients @ legendre_basis(middles, NODES).T, 0)
        cells *= (masses[kept] / cells.sum(axis=1))[:, None]
        cumulative = np.cumsum(np.pad(cells, ((0, 0), (1, 0))))
        return cumulative / cumulative[-1], np.maximum.accumulate(mesh.points(np.linspace(0, 1, steps + 1)).ravel())


def named_call(tree: ast.expr) -> tuple[str, dict[str, ast.expr]] | None:
    """The name and the arguments, if the whole formula is one named density."""
    if isinstance(tree, ast.Name) and tree.id.lower() in DENSITIES:
        tree = ast.Call(tree, [], [])
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)):
        return None
    name = tree.func.id.lower()
    of_x = any(isinstance(node, ast.Name) and node.id == "x" for node in ast.walk(tree))
    if (of_x or name in FUNCTIONS) and (name not in DENSITIES or (name in FUNCTIONS and len(tree.args) == 1 and of_x)):
        return None
    if name not in DENSITIES:
        raise InputError(f"Unknown density {tree.func.id}. {suggestion(name, DENSITIES)}")
    parameters = tuple(inspect.signature(DENSITIES[name]).parameters)
    arguments = formula.bind(tree, name, parameters)
    if missing := [parameter for parameter in parameters if parameter not in arguments]:
        raise InputError(f"The density {name}({', '.join(parameters)}) lacks its {' and '.join(missing)}.")
    return name, arguments


def located_arguments(tree: ast.expr) -> dict[str, ast.expr]:
    """The arguments of a named density that are locations or ends."""
    name, arguments = named_call(tree) or ("", {})
    return {argument: node for argument, node in arguments.items() if is_location(name, argument)}


def _whole(given: Any, scope: formula.Scope) -> Density:
    """The density on its whole support."""
    if is_distribution(given):
        shape, lower, upper, text = read_distribution(given)
        return Density(shape, lower, upper, unit=True, text=text)
    if callable(given) and not isinstance(given, sp.Expr):
        text = getattr(given, "__name__", "a callable")
        return Density(LineFunction(None, given, f"density {text}"), -sp.oo, sp.oo, text=text)
    text = str(given).strip()
    if isinstance(given, str) and (call := named_call(formula.parse(given))):
        name, arguments = call
        expr, lower, upper = _named_shape(name, arguments, scope)
        return Density(LineFunction(expr, what=f"density {text}"), lower, upper, unit=True, text=text)
    constants: dict[sp.Expr, sp.Expr] = {}
    calls = dict.fromkeys(DENSITIES, partial(_component, constants))
    expr = formula.expression(given, replace(scope, variables={"x": X, "x1": X}, calls=calls)).xreplace(constants)
    if expr.has(sp.oo, -sp.oo):
        raise InputError(f"The density {text} is infinite.")
    if expr.free_symbols and not expr.has(X):
        notify(f"The density {text} has no input, so it is constant. Write it in x.")
    return Density(LineFunction(expr, what=f"density {text}"), -sp.oo, sp.oo, text=text)


def _named_shape(name: str, arguments: dict[str, ast.expr], scope: formula.Scope) -> Shape:
    values = {argument: formula.build(node, scope) for argument, node in arguments.items()}
    exponents = {"beta": ("a", "b"), "gamma": ("shape",)}.get(name, ())
    return named_shape(name, values | {argument: held(values[argument]) for argument in exponents})


def _component(constants: dict[sp.Expr, sp.Expr], call: ast.Call, scope: formula.Scope) -> sp.Expr:
    """A named density inside a formula, as in a mixture: its formula, switched off beyond its support.

    Its constant may be longer than users may type, as Γ(1000) is, so a symbol from `constants` stands for it.
    """
    if getattr(call.func, "id", "").lower() in FUNCTIONS and len(call.args) == 1 and not call.keywords:
        return formula.call_function("gamma", call, scope)  # of one argument, it is Euler's function
    name, arguments = named_call(call) or ("", {})
    expr, lower, upper = _named_shape(name, arguments, replace(scope, variables={}))
    constants[symbol := sp.Dummy(positive=True)], expr = expr.as_coeff_Mul()
    return switched_off((expr * symbol, lower, upper))
