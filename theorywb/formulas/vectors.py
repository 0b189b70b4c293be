"""Norms and inner products of the inputs x and y as vectors, in any dimension."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.space import Space

_X, _Y = sp.symbols("x y", real=True, cls=sp.Dummy)


def calls(space: Space) -> dict[str, Callable[[ast.Call, formula.Scope], sp.Expr]]:
    """The functions that take x and y as vectors."""
    table: dict[str, Callable[..., sp.Expr]] = {
        "norm": _norm,
        "abs": _norm,
        "dot": _dot,
        "inner": _dot,
        "sum": _over_inputs,
        "prod": _over_inputs,
    }
    table |= dict.fromkeys(("d", "dist", "distance"), _distance)
    return {name: partial(_call, space, name, function) for name, function in table.items()}


def _call(space: Space, name: str, function: Callable[..., sp.Expr], call: ast.Call, scope: formula.Scope) -> sp.Expr:
    count = 2 if function in (_dot, _distance) else 1
    if call.keywords or len(call.args) != count:
        if name == "d":
            raise formula.unknown_function(name, call, scope)
        raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}, without names.")
    if space.dim > 1:
        vectors = {"x": _X} | ({"y": _Y} if "y1" in scope.variables else {})
        scope = replace(scope, variables={**scope.variables, **vectors})
    return function(space, name, *(formula.build(argument, scope) for argument in call.args))


def _weights(vector: sp.Expr, name: str) -> tuple[sp.Expr, sp.Expr]:
    """The a and b of a·x + b·y."""
    a, b = vector.diff(_X), vector.diff(_Y)
    if a.has(_X, _Y) or b.has(_X, _Y) or vector.xreplace({_X: 0, _Y: 0}) != 0:
        raise InputError(f"In several dimensions, {name} takes x, y, or a sum of multiples of them such as x - y.")
    return a, b


def _dot(space: Space, name: str, left: sp.Expr, right: sp.Expr) -> sp.Expr:
    if space.dim == 1:
        return left * right
    (a, b), (c, d), (x, y) = _weights(left, name), _weights(right, name), space.norms
    if a + b == 0 and c + d == 0:
        return a * c * space.squared_distance()
    return a * c * x**2 + (a * d + b * c) * space.dot + b * d * y**2


def _norm(space: Space, name: str, vector: sp.Expr) -> sp.Expr:
    return sp.sqrt(_dot(space, name, vector, vector)) if vector.has(_X, _Y) else sp.Abs(vector)


def _distance(space: Space, name: str, left: sp.Expr, right: sp.Expr) -> sp.Expr:
    return _norm(space, name, left - right)


def _over_inputs(space: Space, name: str, term: sp.Expr) -> sp.Expr:
    if space.dim > 1 and (not term.has(_X, _Y) or term.free_symbols & space.symbols):
        raise InputError(
            f"{name} takes a formula in x and y without bars, such as (x - y)^2. Or write x1, x2 and so on."
        )
    terms = [term.xreplace({_X: x, _Y: y}) for x, y in space.pairs]
    return sp.Add(*terms) if name == "sum" else sp.Mul(*terms)
