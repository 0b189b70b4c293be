"""Kernels as scikit-learn writes or prints them, whether as objects or as text.

An object is first written as text, with all its digits. In the syntax tree of that text, each of scikit-learn's
classes is then replaced by the named kernel that has the same formula.
"""

from __future__ import annotations

import ast
import re
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from theorywb.base.errors import InputError
from theorywb.formulas import formula, syntax


class ScikitClass(NamedTuple):
    """The named kernel that matches a class of scikit-learn, and the arguments of that class."""

    named_kernel: str
    values: tuple[str, ...]  # the arguments that come before the bounds, in their order
    after_bounds: tuple[str, ...] = ()


# The parser has already turned length_scale= into length=, and periodicity= into period=.
_CLASSES = {
    "RBF": ScikitClass("se", ("length",)),
    "Matern": ScikitClass("matern", ("length",), after_bounds=("nu",)),
    "RationalQuadratic": ScikitClass("rq", ("length", "alpha")),
    "ExpSineSquared": ScikitClass("periodic", ("length", "period")),
    "DotProduct": ScikitClass("polynomial", ("sigma_0",)),
    "ConstantKernel": ScikitClass("constant", ("constant_value",)),
    "WhiteKernel": ScikitClass("", ("noise_level",)),
}
_DEFAULT = "1"  # scikit-learn's default for every argument but nu
_DEFAULT_NU = "1.5"
_MODULE = "sklearn.gaussian_process.kernels"
_WHITE_KERNEL = re.compile(r"WhiteKernel\b(?![-./\\])")  # but not as a part of the name of a file
_MISPLACED_NOISE = (
    "A WhiteKernel is the variance of the noise. It may be added to the rest of the kernel, and multiplied by a "
    "constant, but it cannot stand here. Leave it out, and give the variance with --noise-variance."
)


def split_noise(kernel: Any) -> tuple[Any, float | str | None]:
    """Separate a kernel from the WhiteKernel that is added to it.

    Returns the rest of the kernel and the variance of the noise. A kernel object of scikit-learn comes back as text.
    Any other kernel without a WhiteKernel comes back as it is. The variance is None if there is no WhiteKernel, a
    float if it is a decimal number, and otherwise a formula.

    >>> split_noise("2*RBF(0.5) + WhiteKernel(noise_level=0.1)")
    ('2 * RBF(0.5)', 0.1)
    """
    if is_scikit_kernel(kernel):
        kernel = _as_text(kernel)
    if not isinstance(kernel, str) or not _WHITE_KERNEL.search(kernel):
        return kernel, None

    signal, noise = _signal_and_noise(syntax.parse(kernel))
    if noise is None:
        return kernel, None
    if signal is None:
        raise InputError("A WhiteKernel alone is noise, and has no eigenvalues. Add it to another kernel.")
    return syntax.heading_text(kernel) + syntax.unparse(signal), _noise_level(noise)


def is_scikit_kernel(kernel: Any) -> bool:
    """Whether an object is one of scikit-learn's kernels. The test does not import scikit-learn."""
    return any(ancestor.__module__ == _MODULE for ancestor in type(kernel).__mro__)


def in_named_kernels(tree: ast.expr, is_fitted: bool = False) -> ast.expr:
    """The syntax tree with a named kernel in place of each of scikit-learn's classes.

    An argument that is left out takes scikit-learn's default. If the kernel `is_fitted`, the argument stays left out
    instead, so that it is fitted. The nu of Matern always takes its default, since scikit-learn never fits it.
    """
    translated: ast.expr = _Translator(is_fitted).visit(tree)
    return translated


class _Translator(ast.NodeTransformer):
    def __init__(self, is_fitted: bool) -> None:
        self.is_fitted = is_fitted

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == "RBF":  # without brackets it is the usual name of the kernel, whose length is a parameter
            return ast.Name("se")
        return self._translated(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return self._translated(node)

    def _translated(self, node: ast.expr) -> ast.expr:
        name = _class_name(node)
        if name is None:
            return node
        if name == "WhiteKernel":
            raise InputError(_MISPLACED_NOISE)

        arguments = _arguments(name, node)
        if not self.is_fitted:
            for argument in _CLASSES[name].values:
                arguments.setdefault(argument, _number(_DEFAULT))

        if name == "Matern":
            arguments.setdefault("nu", _number(_DEFAULT_NU))
        if name == "DotProduct":
            arguments["degree"] = _number("1")
        if "sigma_0" in arguments:
            arguments["offset"] = ast.BinOp(arguments.pop("sigma_0"), ast.Pow(), _number("2"))
        if "constant_value" in arguments:
            value = arguments.pop("constant_value")
            arguments["variance"] = _product(value, arguments["variance"]) if "variance" in arguments else value
        if "length" in arguments:
            arguments["length"] = _lengths(arguments["length"])

        keywords = [ast.keyword(argument, value) for argument, value in arguments.items()]
        return ast.Call(ast.Name(_CLASSES[name].named_kernel), [], keywords)


def _class_name(node: ast.AST) -> str | None:
    """The class of scikit-learn that a node names or calls, if there is one."""
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id=name)) if name in _CLASSES:
            return name
        # C is the usual abbreviation, but C(a + b) is more likely to be a product that lacks its sign.
        case ast.Call(func=ast.Name(id="C"), args=arguments) if not arguments or not syntax.free_names(arguments[0]):
            return "ConstantKernel"
    return None


def _arguments(name: str, node: ast.expr) -> dict[str, ast.expr]:
    """The arguments of a class by their names. Bounds are dropped, since they are no part of the formula."""
    if not isinstance(node, ast.Call):
        return {}
    scikit_class = _CLASSES[name]
    count = len(scikit_class.values)
    positional = node.args[:count] + [argument for argument in node.args[count:] if not _is_bounds(name, argument)]
    keywords = [keyword for keyword in node.keywords if not str(keyword.arg).endswith("_bounds")]
    order = (*scikit_class.values, *scikit_class.after_bounds)

    if name == "Matern" and _has_nu_first(node):
        order = ("nu", "length")
    if name != "WhiteKernel":
        order = (*order, "variance")
    return formula.bind(ast.Call(node.func, positional, keywords), name, order)


def _is_bounds(name: str, argument: ast.expr) -> bool:
    """Whether a later positional argument is a pair of bounds, a list of such pairs, or the word "fixed"."""
    if isinstance(argument, ast.List) and name == "Matern":  # Matern(3/2, [1, 2]) has a list of lengths
        return any(isinstance(entry, ast.Tuple | ast.List) for entry in argument.elts)
    is_word = isinstance(argument, ast.Constant) and isinstance(argument.value, str)
    return is_word or isinstance(argument, ast.Tuple | ast.List)


def has_search_bounds(tree: ast.expr) -> bool:
    """Whether the text gives a class of scikit-learn a range within which it would fit a parameter."""
    for node in ast.walk(tree):
        name = _class_name(node)
        if name is None or not isinstance(node, ast.Call):
            continue
        bounds = [argument for argument in node.args[len(_CLASSES[name].values) :] if _is_bounds(name, argument)]
        bounds += [keyword.value for keyword in node.keywords if str(keyword.arg).endswith("_bounds")]
        if any(isinstance(bound, ast.Tuple | ast.List) for bound in bounds):
            return True
    return False


def _has_nu_first(call: ast.Call) -> bool:
    """Whether a call of Matern has the order of `matern`, as Matern(3/2, 0.3) and Matern(1.5, length=0.3) have."""
    has_named_length = any(keyword.arg == "length" for keyword in call.keywords)
    has_second_value = len(call.args) > 1 and not _is_bounds("Matern", call.args[1])
    return has_named_length or has_second_value


def _lengths(node: ast.expr) -> ast.expr:
    """A length, or a list with one for each input. As in scikit-learn, a list of one length serves every input."""
    match node:
        case ast.Call(func=ast.Name(id="array"), args=[entries], keywords=[]):
            return _lengths(entries)
        case ast.List(elts=[only]):
            return only
        case ast.Tuple(elts=entries):
            return ast.List(entries)
    return node


def _signal_and_noise(node: ast.expr) -> tuple[ast.expr | None, ast.expr | None]:
    """The part of a tree without white noise, and the variance of that noise. A part that is absent is None."""
    if not any(_class_name(part) == "WhiteKernel" for part in ast.walk(node) if isinstance(part, ast.expr)):
        return node, None
    if _class_name(node) == "WhiteKernel":
        return None, _arguments("WhiteKernel", node).get("noise_level", _number(_DEFAULT))

    match node:
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            left_signal, left_noise = _signal_and_noise(left)
            right_signal, right_noise = _signal_and_noise(right)
            return _sum(left_signal, right_signal), _sum(left_noise, right_noise)
        case ast.BinOp(op=ast.Sub(), left=left, right=right):
            signal, noise = _signal_and_noise(left)
            if signal is not None and _signal_and_noise(right)[1] is None:
                return ast.BinOp(signal, ast.Sub(), right), noise
        case ast.BinOp(op=ast.Mult(), left=left, right=right):
            for factor, other in ((left, right), (right, left)):
                scale = _constant_value(factor)
                if scale is not None:
                    signal, noise = _signal_and_noise(other)
                    return _scaled(factor, signal), _scaled(scale, noise)
    raise InputError(_MISPLACED_NOISE)


def _constant_value(node: ast.expr) -> ast.expr | None:
    """The value of a factor that is made of numbers or is a ConstantKernel. It is None for any other factor."""
    if _class_name(node) == "ConstantKernel":
        arguments = _arguments("ConstantKernel", node)
        return _scaled(arguments.get("constant_value", _number(_DEFAULT)), arguments.get("variance", _number("1")))
    if any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return None
    return node


def _noise_level(noise: ast.expr) -> float | str:
    text = syntax.unparse(noise)
    if syntax.free_names(noise):
        return text
    level = formula.constant(text, "The level of the WhiteKernel")
    if level.is_negative:
        raise InputError(f"The level of the WhiteKernel is a variance, so it cannot be {text}.")
    is_decimal = formula.expression(float(level), formula.Scope()) == level
    return float(level) if is_decimal else text


def _as_text(kernel: Any) -> str:
    """A kernel object as text. Its own repr will not do, because that keeps three digits and drops brackets."""
    name = type(kernel).__name__
    if type(kernel).__module__ != _MODULE or name not in (*_CLASSES, "Sum", "Product", "Exponentiation"):
        raise InputError(f"scikit-learn's kernel {name} has no formula here. Write the kernel out as one.")
    if name == "Sum":
        return f"{_as_text(kernel.k1)} + {_as_text(kernel.k2)}"
    if name == "Product":
        return f"{_as_factor(kernel.k1)}*{_as_factor(kernel.k2)}"
    if name == "Exponentiation":
        return f"({_as_text(kernel.kernel)})^{float(kernel.exponent)!r}"

    values = {key: value for key, value in kernel.get_params().items() if not key.endswith("_bounds")}
    arguments = ", ".join(f"{key}={np.squeeze(value).tolist()}" for key, value in values.items())
    return f"{name}({arguments})"


def _as_factor(kernel: Any) -> str:
    text = _as_text(kernel)
    return f"({text})" if type(kernel).__name__ == "Sum" else text


def _number(digits: str) -> ast.expr:
    return ast.Constant(Decimal(digits))  # type: ignore[arg-type]


def _product(left: ast.expr, right: ast.expr) -> ast.expr:
    return ast.BinOp(left, ast.Mult(), right)


def _scaled(factor: ast.expr, part: ast.expr | None) -> ast.expr | None:
    return None if part is None else _product(factor, part)


def _sum(left: ast.expr | None, right: ast.expr | None) -> ast.expr | None:
    if left is None:
        return right
    if right is None:
        return left
    return ast.BinOp(left, ast.Add(), right)
