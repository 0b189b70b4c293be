"""The named kernels, each a formula in the distance, the inner product or the coordinates of its two inputs."""

from __future__ import annotations

import ast
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import sympy as sp

from theorywb.base.errors import InputError, LimitError
from theorywb.formulas import formula, vectors
from theorywb.formulas.space import Length, Space
from theorywb.formulas.symbols import ScaledBesselK, X, Y
from theorywb.formulas.syntax import operands
from theorywb.formulas.tangent import DeepTangent, tangent_profile
from theorywb.model.kernels.scikit_learn import in_named_kernels

MAX_NU = 50
MAX_ORDER = 10
MAX_DEPTH, _WRITTEN_OUT = 50, 6  # layers
NEVER_FITTED = ("degree", "order", "depth")


def _constant(space: Space) -> sp.Expr:
    return sp.S.One


def _linear(space: Space) -> sp.Expr:
    return space.dot


def _polynomial(space: Space, degree: sp.Expr, offset: sp.Expr) -> sp.Expr:
    if degree.is_number and not degree.is_Integer:
        raise InputError(f"The degree of a polynomial kernel must be a whole number, not {degree}.")
    return formula.power(offset + space.dot, degree)


def _wiener(space: Space) -> sp.Expr:
    return sp.Mul(*(sp.Min(x, y, evaluate=False) for x, y in space.pairs))


def _bridge(space: Space) -> sp.Expr:
    return sp.Mul(*(sp.Min(x, y, evaluate=False) - x * y for x, y in space.pairs))


def _se(space: Space, length: Length) -> sp.Expr:
    return sp.exp(-space.squared_distance(length) / 2)


def _ou(space: Space, length: Length) -> sp.Expr:
    return sp.exp(-space.distance(length))


def _matern(space: Space, nu: sp.Expr, length: Length) -> sp.Expr:
    if nu is sp.oo:
        return _se(space, length)
    if nu.is_number and nu > MAX_NU:
        raise LimitError(f"matern takes nu up to {MAX_NU}, not {nu}; its limit for large nu is se.")
    shape = 2 ** (1 - nu) / sp.gamma(nu) * ScaledBesselK(nu, t := sp.Dummy(nonnegative=True))
    if not shape.has(ScaledBesselK):
        shape = sp.expand(shape * sp.exp(t)) * sp.exp(-t)
    return shape.xreplace({t: sp.sqrt(2 * nu) * space.distance(length)})


def _rq(space: Space, alpha: sp.Expr, length: Length) -> sp.Expr:
    return formula.power(1 + space.squared_distance(length) / (2 * alpha), -alpha)


def _periodic(space: Space, period: Length, length: Length) -> sp.Expr:
    if isinstance(length, tuple) or isinstance(period, tuple):
        each = (given if isinstance(given, tuple) else (given,) * space.dim for given in (period, length))
        parts = list(zip((x - y for x, y in space.pairs), *each, strict=True))
    else:
        parts = [(X - Y if space.dim == 1 else space.distance(), period, length)]
    return sp.exp(sp.Add(*(-2 * sp.sin(sp.pi * gap / own) ** 2 / scale**2 for gap, own, scale in parts)))


def _fbm(space: Space, hurst: sp.Expr) -> sp.Expr:
    if hurst.is_number and hurst > 1:
        raise InputError(f"fbm needs a Hurst index between 0 and 1, not {hurst}.")
    x, y = space.norms
    return (x ** (2 * hurst) + y ** (2 * hurst) - space.distance() ** (2 * hurst)) / 2


def _arc_cosine(space: Space, order: sp.Expr) -> sp.Expr:
    """Cho and Saul (2009), eq. 3, over (2n − 1)!!. Their J obey J_(n+1) = (2n + 1) cos θ J_n + n² sin²θ J_(n−1)."""
    n = _whole(order, "order of arc_cosine", 0, MAX_ORDER)

    def profile(angle: sp.Expr) -> sp.Expr:
        cos, sin = sp.cos(angle), sp.sin(angle)
        j = [sp.pi - angle, sin + (sp.pi - angle) * cos]
        for i in range(1, n):
            j.append((2 * i + 1) * cos * j[i] + i**2 * sin**2 * j[i - 1])
        return j[n] / (sp.pi * sp.factorial2(2 * n - 1))

    return _homogeneous(space, profile, n)


def _ntk(space: Space, depth: sp.Expr) -> sp.Expr:
    layers = _whole(depth, "depth of ntk", 1, MAX_DEPTH)
    if layers > _WRITTEN_OUT:
        return _homogeneous(space, partial(DeepTangent, layers), 1)
    return _homogeneous(space, lambda angle: tangent_profile(layers, angle, sp), 1)


def _homogeneous(space: Space, profile: Callable[[sp.Expr], sp.Expr], power: int) -> sp.Expr:
    """(|x||y|)^power times a function of the angle between x and y."""
    x, y = space.norms
    if space.dim == 1:
        size, signed = ((x * y) ** power, X * Y * (x * y) ** (power - 1)) if power else (1, sp.sign(X) * sp.sign(Y))
        return (size + signed) / 2 + profile(sp.pi) * (size - signed) / 2
    # These are 2|x||y|(1 ∓ cos θ). Whatever the rounding, the sine below is at most 1, and is 0 where x = y.
    apart, together = (sp.Abs(space.squared_distance() - (x + side * y) ** 2) for side in (-1, 1))
    return (x * y) ** power * profile(2 * sp.asin(sp.sqrt(apart / (apart + together))))


def _whole(value: sp.Expr, what: str, least: int, most: int) -> int:
    if not value.is_Integer or not least <= value <= most:
        given = f"not {value}" if value.is_number else "and is never fitted or left as a symbol"
        raise InputError(f"The {what} must be a whole number from {least} to {most}, {given}.")
    return int(value)


KERNELS: dict[str, Callable[..., sp.Expr]] = {
    shape.__name__.lstrip("_"): shape
    for shape in (
        *(_constant, _linear, _polynomial, _wiener, _bridge, _se, _ou, _matern, _rq, _periodic, _fbm),
        *(_arc_cosine, _ntk),
    )
}


def calls(space: Space) -> dict[str, Callable[[ast.Call, formula.Scope], sp.Expr]]:
    """What a kernel's formula may call beside the functions of numbers."""
    return vectors.calls(space) | dict.fromkeys(KERNELS, partial(_build_call, space))


def mentions_kernel(tree: ast.expr) -> bool:
    return any(_named_calls(_Calls().visit(in_named_kernels(tree))))


def argument_names(name: str) -> tuple[str, ...]:
    return (*list(inspect.signature(KERNELS[name]).parameters)[1:], "variance")


def complete(tree: ast.expr, fitted_on: Space | None = None) -> ast.expr:
    """The tree with every named kernel a call that spells out all its arguments.

    An argument that was left out becomes a parameter of that occurrence alone: `length` if it is the only length left
    out, and otherwise `length_1`, `length_2`… from the left. A variance that was left out is 1.

    For a kernel that is to be fitted on a space, each product of named kernels has one variance among its parameters,
    and on several inputs a length that was left out is the list `length[1]`, `length[2]`…
    """
    tree = _Calls().visit(in_named_kernels(tree, is_fitted=fitted_on is not None))
    calls = list(_named_calls(tree))
    given = [formula.bind(call, name, argument_names(name)) for name, call in calls]
    scaled = [call for (_, call), bound in zip(calls, given, strict=True) if "variance" in bound]
    free = _free_variances(tree, scaled, fitted_on) if fitted_on else []
    for (_, call), bound in zip(calls, given, strict=True):
        if call not in free:
            bound.setdefault("variance", ast.Constant(Decimal(1)))  # type: ignore[arg-type]
    _name_omitted([(name, bound) for (name, _), bound in zip(calls, given, strict=True)], tree, fitted_on)
    for (name, call), bound in zip(calls, given, strict=True):
        call.args, call.keywords = [], [ast.keyword(argument, bound[argument]) for argument in argument_names(name)]
    return tree


def _name_omitted(calls: list[tuple[str, dict[str, ast.expr]]], tree: ast.expr, fitted_on: Space | None) -> None:
    """Adds a new parameter to the arguments of each call, for every argument that it leaves out."""
    omitted = [(name, bound, a) for name, bound in calls for a in argument_names(name) if a not in bound]
    counts = Counter(argument for *_, argument in omitted)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    seen: Counter[str] = Counter()
    for name, bound, argument in omitted:
        seen[argument] += 1
        parameter = argument if counts[argument] == 1 else f"{argument}_{seen[argument]}"
        if parameter in used:
            raise InputError(
                f"{name} leaves out its {argument}, which would be called {parameter}, a name that the formula "
                f"already uses. To share it, write {name}({argument}={parameter})."
            )
        bound[argument] = ast.Name(parameter)
        if argument == "length" and fitted_on and fitted_on.dim > 1:
            bound[argument] = ast.List([ast.Name(f"{parameter}[{i + 1}]") for i in range(fitted_on.dim)])


def spelled_out(tree: ast.expr) -> Iterator[tuple[str, str, ast.expr]]:
    """(kernel, argument, its formula) for each argument of each named kernel in a completed tree."""
    return ((name, str(given.arg), given.value) for name, call in _named_calls(tree) for given in call.keywords)


def _free_variances(node: ast.expr, scaled: list[ast.Call], space: Space) -> list[ast.Call]:
    """The calls whose variance is fitted: the first of each product, unless the product has an amplitude already.

    It has one if a variance is written in it, if a factor is made of parameters alone, or if a factor is a sum of
    named kernels, whose terms have their own.
    """
    factors = operands(node, ast.Mult, ast.Div)
    own = [call for factor in factors for _, call in _named_calls(factor) if call is factor]
    others = [factor for factor in factors if factor not in own]
    parts = [part for factor in others for part in ast.iter_child_nodes(factor) if isinstance(part, ast.expr)]
    inner = [call for part in parts for call in _free_variances(part, scaled, space)]
    if inner or any(call in scaled for call in own) or any(_is_amplitude(factor, space) for factor in others):
        return inner
    return own[:1]


def _is_amplitude(factor: ast.expr, space: Space) -> bool:
    """Whether a factor is made of parameters alone."""
    called = [part.func for part in ast.walk(factor) if isinstance(part, ast.Call)]
    names = {part.id for part in ast.walk(factor) if isinstance(part, ast.Name) and part not in called} - {"pi", "e"}
    return bool(names) and names.isdisjoint(space.variables) and not any(_named_calls(factor))


def _build_call(space: Space, call: ast.Call, scope: formula.Scope) -> sp.Expr:
    """The formula of one completed call."""
    name, _ = next(_named_calls(call))

    def checked(argument: str | None, node: ast.expr) -> sp.Expr:
        value = formula.build(node, scope)
        sign = (
            value.is_extended_nonnegative
            if argument in ("offset", "degree", "order", "variance")
            else value.is_extended_positive
        )
        if value.free_symbols & space.symbols or sign is False:
            raise InputError(f"The {argument} of {name} must be a positive constant, not {value}.")
        return value

    arguments: dict[str, Any] = {}
    for argument, node in ((str(keyword.arg), keyword.value) for keyword in call.keywords):
        if argument not in ("length", "period") or not isinstance(node, ast.List):
            arguments[argument] = checked(argument, node)
            continue
        lengths = tuple(checked(argument, entry) for entry in node.elts)
        if len(lengths) != space.dim:
            raise InputError(f"{name} was given {len(lengths)} {argument}s, but the dimension is {space.dim}.")
        arguments[argument] = lengths if space.dim > 1 else lengths[0]
    return arguments.pop("variance") * KERNELS[name](space, **arguments)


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
