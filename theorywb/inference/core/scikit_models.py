"""What a kernel of scikit-learn means in a fit: its formula at its present values, and a WhiteKernel as the noise."""

from __future__ import annotations

import ast
from typing import Any

from theorywb.base.errors import notify
from theorywb.formulas import syntax
from theorywb.model.arguments import restated
from theorywb.model.kernels import named as named_kernels
from theorywb.model.kernels import named_calls
from theorywb.model.kernels.scikit_learn import has_search_bounds, in_named_kernels, is_scikit_kernel, split_noise


def kernel_and_noise(kernel: Any, noise_variance: Any) -> tuple[Any, Any]:
    """The kernel and the noise variance of a regression. A WhiteKernel gives the latter, unless the caller has."""
    text, level = split_noise(kernel)
    if level is not None and noise_variance is None and _leaves_the_noise_open(kernel, level):
        notify("The WhiteKernel is left out of the kernel. It has no level, so the noise variance is fitted.")
    elif level is not None:
        noise_variance = restated({"kernel": kernel, "noise_variance": noise_variance})["noise_variance"]
    return _with_its_variances(kernel, text, has_noise=level is not None), noise_variance


def latent_kernel(kernel: Any) -> Any:
    """The kernel of a classifier, whose only noise is that of the labels."""
    text, level = split_noise(kernel)
    if level is not None:
        notify("The WhiteKernel is left out of the kernel, since the only noise in a classifier is that of its labels.")
    return _with_its_variances(kernel, text, has_noise=level is not None)


def _leaves_the_noise_open(kernel: Any, level: float | str) -> bool:
    """Whether text has a WhiteKernel without a level, or with a parameter as its level."""
    if not isinstance(kernel, str):
        return False
    nodes = list(ast.walk(syntax.parse(kernel)))
    with_a_level = [node.func for node in nodes if isinstance(node, ast.Call) and (node.args or node.keywords)]
    is_bare = any(_name(node) == "WhiteKernel" and node not in with_a_level for node in nodes)
    return is_bare or isinstance(syntax.parse(str(level)), ast.Name)


def _with_its_variances(given: Any, text: Any, has_noise: bool) -> Any:
    """The text, with the variance 1 written into each of scikit-learn's classes if the kernel is a whole model.

    A fit would otherwise add a variance to each product, as it does for `se(0.5)`. An object is a whole model. So is
    text in scikit-learn's classes alone that leaves no argument open, and has a constant or a WhiteKernel.
    """
    is_object = is_scikit_kernel(given)
    if (is_object and given.n_dims) or (isinstance(given, str) and has_search_bounds(syntax.parse(given))):
        notify(
            "The scikit-learn kernel is held at its present values, whatever its bounds. To fit its parameters, "
            'give a formula that leaves them out, such as "se" or "matern(3/2)".'
        )
    if not is_object and not (isinstance(text, str) and _is_a_whole_model(text, has_noise)):
        return text
    return syntax.unparse(named_calls.complete(syntax.parse(text)))


def _is_a_whole_model(text: str, has_noise: bool) -> bool:
    tree = syntax.parse(text)
    if any(_name(node) in named_kernels.KERNELS for node in ast.walk(tree)):
        return False
    fixed = in_named_kernels(syntax.parse(text))
    fitted = in_named_kernels(syntax.parse(text), is_fitted=True)
    has_a_class = ast.dump(fixed) != ast.dump(tree)
    if not has_a_class or ast.dump(fitted) != ast.dump(fixed) or set(syntax.free_names(fixed)) - {"inf"}:
        return False
    terms_and_factors = syntax.operands(tree, ast.Add, ast.Mult)
    return has_noise or any(not any(map(_name, ast.walk(part))) for part in terms_and_factors)


def _name(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else None
