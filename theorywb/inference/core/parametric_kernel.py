"""A kernel with parameters to be fitted: their names, and the kernel's text once they have values."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, suggestion
from theorywb.data.arrays import doubles, kinds
from theorywb.formulas import formula
from theorywb.formulas.cases import without_conditions
from theorywb.formulas.evaluate import walk
from theorywb.formulas.grammar import typed_name
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import ScaledBesselK
from theorywb.formulas.syntax import free_names, with_parameters
from theorywb.inference.core.locations import Location, locations
from theorywb.model.kernels import named as named_kernels
from theorywb.model.kernels import named_calls
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.variables import in_standard_names, input_names

_CALLABLE = sp.Dummy("kernel")  # stands for the values of a kernel that is a Python function


@dataclass(frozen=True, eq=False)
class Family:
    """K(x, y; θ), where the entries of θ go with `names`. They are positive, except for the `locations`."""

    source: str  # as the user wrote it
    fixed: Mapping[str, float]
    kernel: Kernel
    symbols: tuple[sp.Symbol, ...] = ()
    tree: ast.expr | None = None  # with every argument spelled out; None for a callable
    locations: tuple[Location, ...] = ()
    declared: tuple[str, ...] = ()  # names such as Pi that are fitted here, though they are usually constants

    @staticmethod
    def read(
        given: Any,
        dim: int,
        values: Mapping[str, Any] | None = None,
        variables: Any = None,
        declared: Collection[str] = (),
    ) -> Family:
        """From text, a SymPy expression or a vectorised callable; the parameters in `values` are not fitted.

        Pi and the E of E^t are constants, unless they have values or are `declared` to be parameters.
        """
        if isinstance(given, sp.Expr):
            given = str(without_conditions(given).xreplace({sp.E: sp.Symbol("exp(1)")}))
        given = in_standard_names(given, input_names(given, variables, values or (), dim))
        if not isinstance(given, str):
            if not callable(given):
                raise InputError(f"A kernel is a formula or a function of two points, not {given!r:.60}.")
            kernel = Kernel.read(given, dim=dim)
            return Family(kernel.text, assigned(values, (), "A value"), kernel)
        space = Space(dim)
        tree = formula.parse(given)
        constants = {typed_name(node) for node in ast.walk(tree)}
        declared = tuple(name for name in declared if name in constants)
        tree = named_calls.complete(with_parameters(tree, {*declared, *(values or ())}), fitted_on=space)
        names = [
            name for name in free_names(tree) if name not in (*space.variables, *formula.CONSTANTS, "x", "y", "True")
        ]
        for name in names:  # which would be fitted as a constant
            if name.lower() in named_kernels.KERNELS or (isinstance(tree, ast.Name) and len(name) > 1):
                raise InputError(f"Unknown kernel {name}. {suggestion(name.lower(), named_kernels.KERNELS)}")
        fixed = assigned(values, names, "A value", signed=names)
        for name, argument, node in named_calls.spelled_out(tree):
            unknown = [parameter for parameter in free_names(node) if parameter in names and parameter not in fixed]
            if argument in named_kernels.NEVER_FITTED and unknown:
                raise InputError(f"The {argument} of {name} is never fitted: give it, as in {name}(2).")
        kernel, found = _kernel_and_locations(given.strip(), tree, space, names, fixed)
        symbols = sorted(kernel.parameters, key=lambda symbol: names.index(symbol.name))
        idle = {name: 1.0 for name in names if name not in fixed and name not in map(str, symbols)}
        return Family(kernel.text, fixed | idle, kernel, tuple(symbols), tree, found, declared)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(symbol.name for symbol in self.symbols)

    @property
    def signed_names(self) -> tuple[str, ...]:
        """The names of the parameters that may be negative."""
        return tuple(location.symbol.name for location in self.locations)

    @property
    def expr(self) -> sp.Expr:
        return _CALLABLE if self.kernel.expr is None else self.kernel.expr

    @cached_property
    def slopes(self) -> tuple[sp.Expr, ...]:
        """∂K/∂θ for each parameter."""
        return tuple(self.expr.diff(symbol) for symbol in self.symbols)

    @cached_property
    def ceilings(self) -> np.ndarray:
        """The greatest value of each parameter at which the kernel is a covariance, and its text can be read back."""
        ceilings = dict.fromkeys(self.symbols, np.inf)

        def limit(expr: sp.Expr, most: float) -> None:
            shift, rest = expr.as_coeff_Add()
            factor, symbol = rest.as_coeff_Mul()
            if symbol in ceilings and most * factor > 0 and (room := float((most - shift) / factor)) > 0:
                ceilings[symbol] = min(ceilings[symbol], room)

        orders = {call.args[0] for call in self.expr.atoms(sp.besselk, ScaledBesselK)}
        for nu in orders:
            limit(nu, named_kernels.MAX_NU)
        for raised in self.expr.atoms(sp.Pow):
            limit(raised.exp, 0.999 * formula.MAX_EXPONENT)
            limit(raised.exp, -0.999 * formula.MAX_EXPONENT)
            # K(0) − K(r) cannot vanish faster than r² (Schoenberg 1938). A Bessel function cancels such a power.
            if raised.exp.free_symbols and not raised.exp.has(*orders) and (order := self._order_at_zero(raised.base)):
                limit(raised.exp, 2 / order)
        return np.array(list(ceilings.values()))

    def _order_at_zero(self, part: sp.Expr) -> float:
        """m, if this part of the formula vanishes like r^m as the two inputs meet, and otherwise 0."""
        x = np.full((2, self.kernel.space.dim), 0.5)
        known = self.inputs(x, x + np.array([[2.0**-20], [2.0**-21]])) | dict.fromkeys(self.symbols, np.float64(1.1))
        with np.errstate(all="ignore"):
            far, near = np.broadcast_to(walk(part, known, in_balls=False), 2)
            order = round(float(np.log2(far / near)), 3)
        return order if order in (1, 2) else 0

    @cached_property
    def features(self) -> tuple[sp.Expr, ...]:
        """The largest parts of the formula that have inputs but no parameter."""

        def parts(expr: sp.Expr) -> list[sp.Expr]:
            if expr.free_symbols.isdisjoint(self.symbols):
                return [expr] if expr.free_symbols else []
            return [part for argument in expr.args for part in parts(argument)]

        return tuple(dict.fromkeys(parts(self.expr)))

    @cached_property
    def _input_symbols(self) -> frozenset[sp.Symbol]:
        return frozenset(self.expr.free_symbols - set(self.symbols))

    def inputs(self, x: np.ndarray, y: np.ndarray) -> dict[sp.Symbol, np.ndarray]:
        """The formula's input symbols at points that broadcast, with coordinates along the last axis."""
        if self.kernel.space.dim == 1:
            x, y = x[..., 0], y[..., 0]
        if self.kernel.expr is None:
            return {_CALLABLE: self.kernel(x, y)}
        return self.kernel.space.values(self._input_symbols, x, y)

    def text(self, values: Iterable[float]) -> str:
        """The kernel in the formula language, with numbers that read back as the same doubles."""
        if self.tree is None:
            return self.source
        numbers = {**self.fixed, **dict(zip(self.names, values, strict=True))}
        tree = _Written(lambda name: _as_an_operand(numbers[name]) if name in numbers else name)
        return ast.unparse(tree.visit(copy.deepcopy(self.tree))).replace(" ** ", "^")


def _kernel_and_locations(
    text: str, tree: ast.expr, space: Space, names: list[str], fixed: Mapping[str, float]
) -> tuple[Kernel, tuple[Location, ...]]:
    """The kernel with its fixed values, and the locations among its free parameters."""

    def built(values: Mapping[str, float], signed: Iterable[str]) -> Kernel:
        exact = {name: formula.constant(value, name) for name, value in values.items()}
        scope = formula.Scope(space.variables, exact, frozenset(signed), named_calls.calls(space))
        expr = formula.build(tree, scope)
        if expr.has(sp.oo, -sp.oo):
            raise InputError(f"The kernel {text} is infinite.")
        return Kernel(expr, None, text, space)

    # A value that is not positive is left out at first, so that the formula shows whether it is that of a location.
    kernel = built({name: value for name, value in fixed.items() if value > 0}, signed=())
    preferred = sorted(kernel.parameters, key=lambda symbol: (symbol.name not in fixed, names.index(symbol.name)))
    found = locations(kernel, preferred)
    signed = [location.symbol.name for location in found]
    for name, value in fixed.items():
        if value <= 0 and name not in signed:
            raise InputError(f"A value for {name} must be positive, not {value:g}, since {name} is no location.")
    if not found:
        return kernel, ()

    kernel = built(fixed, signed)
    symbols = {symbol.name: symbol for symbol in kernel.parameters}
    free = [location for location in found if location.symbol.name in symbols]
    return kernel, tuple(replace(location, symbol=symbols[location.symbol.name]) for location in free)


def _as_an_operand(value: float) -> str:
    return f"({float(value)!r})" if value < 0 else repr(float(value))


def assigned(
    given: Mapping[str, Any] | None, names: Iterable[str], what: str, signed: Collection[str] = ()
) -> dict[str, float]:
    """Numbers by parameter. They must be positive, except that a parameter in `signed` takes any number, or a date.

    `length` stands for all of `length[1]`, `length[2]`…, with one value or a list.
    """
    names = list(names)
    found: dict[str, float] = {}
    for name, value in (given or {}).items():
        targets = [known for known in names if name in (known, known.partition("[")[0])]
        if not targets:
            hint = suggestion(str(name), names) if names else "There are none."
            raise InputError(f"{what} was given for {name}, which is not a free parameter. {hint}")
        if name in signed and kinds(value) == ("date",):
            value = doubles(value, f"{what} for {name}")
        exact = formula.constants(value, f"{what} for {name}", positive=name not in signed)
        numbers = [float(number) for number in exact]
        if len(numbers) not in (1, len(targets)):
            raise InputError(f"{what} for {name} has {len(numbers)} entries, but {len(targets)} belong there.")
        if not all(0 < abs(float(number)) < np.inf for number in exact if number != 0):
            raise InputError(f"{what} for {name} is beyond the range of double precision.")
        found |= dict(zip(targets, numbers * (len(targets) // len(numbers)), strict=True))
    return found


def grouped(names: Iterable[str], values: Iterable[float]) -> dict[str, Any]:
    """Values by name, with `length[1]`, `length[2]`… as one list if none of them is missing from the start."""
    found: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        entry = re.fullmatch(r"(.+)\[(\d+)\]", name)
        if entry and int(entry[2]) == len(found.get(entry[1], [])) + 1:
            found.setdefault(entry[1], []).append(float(value))
        else:
            found[name] = float(value)
    return found


class _Written(ast.NodeTransformer):
    """Turns parameters and numbers into names that `ast.unparse` prints as numbers."""

    def __init__(self, spelling: Callable[[str], str]) -> None:
        self.spelling = spelling

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self.spelling(node.id))

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return ast.Name(str(node.value).lower())

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return ast.Call(node.func, [*map(self.visit, node.args)], [*map(self.visit, node.keywords)])
