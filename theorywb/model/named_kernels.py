"""The named kernels, each a formula in the distance, the inner product or the coordinates of its two inputs."""

from __future__ import annotations

import ast
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal

import sympy as sp

from theorywb.errors import InputError
from theorywb.model import formula
from theorywb.model.symbols import ScaledBesselK, X, Y

MAX_NU = 50


def _constant() -> sp.Expr:
    return sp.S.One


def _linear() -> sp.Expr:
    return X * Y


def _polynomial(degree: sp.Expr, offset: sp.Expr) -> sp.Expr:
    if degree.is_number and not degree.is_Integer:
        raise InputError(f"The degree of a polynomial kernel must be a whole number, not {degree}.")
    return formula.power(offset + X * Y, degree)


def _wiener() -> sp.Expr:
    return sp.Min(X, Y, evaluate=False)


def _bridge() -> sp.Expr:
    return _wiener() - X * Y


def _se(length: sp.Expr) -> sp.Expr:
    return sp.exp(-((X - Y) ** 2) / (2 * length**2))


def _ou(length: sp.Expr) -> sp.Expr:
    return sp.exp(-sp.Abs(X - Y) / length)


def _matern(nu: sp.Expr, length: sp.Expr) -> sp.Expr:
    if nu is sp.oo:
        return _se(length)
    if nu.is_number and nu > MAX_NU:
        raise InputError(f"matern takes nu up to {MAX_NU}, not {nu}; its limit for large nu is se.")
    shape = 2 ** (1 - nu) / sp.gamma(nu) * ScaledBesselK(nu, t := sp.Dummy(nonnegative=True))
    if not shape.has(ScaledBesselK):
        shape = sp.expand(shape * sp.exp(t)) * sp.exp(-t)
    return shape.xreplace({t: sp.sqrt(2 * nu) * sp.Abs(X - Y) / length})


def _rq(alpha: sp.Expr, length: sp.Expr) -> sp.Expr:
    return formula.power(1 + (X - Y) ** 2 / (2 * alpha * length**2), -alpha)


def _periodic(period: sp.Expr, length: sp.Expr) -> sp.Expr:
    return sp.exp(-2 * sp.sin(sp.pi * (X - Y) / period) ** 2 / length**2)


def _fbm(hurst: sp.Expr) -> sp.Expr:
    if hurst.is_number and hurst > 1:
        raise InputError(f"fbm needs a Hurst index between 0 and 1, not {hurst}.")
    return (sp.Abs(X) ** (2 * hurst) + sp.Abs(Y) ** (2 * hurst) - sp.Abs(X - Y) ** (2 * hurst)) / 2


KERNELS: dict[str, Callable[..., sp.Expr]] = {
    shape.__name__.lstrip("_"): shape
    for shape in (_constant, _linear, _polynomial, _wiener, _bridge, _se, _ou, _matern, _rq, _periodic, _fbm)
}


def argument_names(name: str) -> tuple[str, ...]:
    return (*inspect.signature(KERNELS[name]).parameters, "variance")


def complete(tree: ast.expr) -> ast.expr:
    """The tree with every named kernel a call that spells out all its arguments.

    An argument that was left out becomes a parameter of that occurrence alone: `length` if it is the only length left
    out, and otherwise `length_1`, `length_2`… from the left. A variance that was left out is 1.
    """
    tree = _Calls().visit(tree)
    calls = list(_named_calls(tree))
    given = [formula.bind(call, name, argument_names(name)) for name, call in calls]
    omitted = Counter(
        a for (name, _), bound in zip(calls, given, strict=True) for a in argument_names(name) if a not in bound
    )
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    seen: Counter[str] = Counter()
    for (name, call), bound in zip(calls, given, strict=True):
        bound.setdefault("variance", ast.Constant(Decimal(1)))  # type: ignore[arg-type]
        for argument in (a for a in argument_names(name) if a not in bound):
            seen[argument] += 1
            parameter = argument if omitted[argument] == 1 else f"{argument}_{seen[argument]}"
            if parameter in used:
                raise InputError(
                    f"{name} leaves out its {argument}, which would be called {parameter}, a name that the formula "
                    f"already uses. To share it, write {name}({argument}={parameter})."
                )
            bound[argument] = ast.Name(parameter)
        call.args, call.keywords = [], [ast.keyword(argument, bound[argument]) for argument in argument_names(name)]
    return tree


def build_call(call: ast.Call, scope: formula.Scope) -> sp.Expr:
    """The formula of one completed call."""
    name, _ = next(_named_calls(call))
    arguments = {}
    for argument in call.keywords:
        node = argument.value
        if argument.arg == "length" and isinstance(node, ast.List):
            if len(node.elts) != 1:
                raise InputError(f"{name} was given {len(node.elts)} lengths, but there is one input.")
            node = node.elts[0]
        value = formula.build(node, scope)
        may_vanish = argument.arg in ("offset", "degree", "variance")
        if value.has(X, Y) or (value.is_extended_nonnegative if may_vanish else value.is_extended_positive) is False:
            raise InputError(f"The {argument.arg} of {name} must be a positive constant, not {value}.")
        arguments[str(argument.arg)] = value
    return arguments.pop("variance") * KERNELS[name](**arguments)


class _Calls(ast.NodeTransformer):
    """Turns the bare name of a kernel into a call without arguments."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Call(node, [], []) if node.id in KERNELS else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(argument) for argument in node.keywords]
        return node


def _named_calls(node: ast.AST) -> Iterator[tuple[str, ast.Call]]:
    """The calls of named kernels, from the left."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id.lower() in KERNELS:
        yield node.func.id.lower(), node
    for child in ast.iter_child_nodes(node):
        yield from _named_calls(child)
