"""The functions of the formula language, as SymPy builds them."""

from __future__ import annotations

from collections.abc import Callable

import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas import cases, special
from theorywb.formulas.symbols import Digamma, Polygamma

_UNARY = (
    "exp log sqrt sin cos tan cot sec csc asin acos atan sinh cosh tanh coth sech asinh acosh atanh "
    "sinc sign erf erfc gamma floor airyai airyaiprime"
)


def _extreme(function: type, arguments: tuple[sp.Expr, ...]) -> sp.Expr:
    """Min or Max. SymPy's own attempt to order the arguments is slow, so it is made only when they are numbers."""
    if any(argument.is_extended_real is False for argument in arguments):
        raise InputError("min and max need real arguments.")
    return function(*arguments, evaluate=all(argument.is_number for argument in arguments))


# Each function with the least and the most arguments that it takes.
FUNCTIONS: dict[str, tuple[Callable[..., sp.Expr], int, float]] = {
    **{name: (getattr(sp, name), 1, 1) for name in _UNARY.split()},
    **{f"arc{name}": (getattr(sp, f"a{name}"), 1, 1) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"bessel{kind}": (getattr(sp, f"bessel{kind}"), 2, 2) for kind in "jyik"},
    "log": (sp.log, 1, 2),
    "ln": (sp.log, 1, 1),
    "log10": (lambda t: sp.log(t, 10), 1, 1),
    "log2": (lambda t: sp.log(t, 2), 1, 1),
    "factorial": (lambda t: sp.gamma(t + 1), 1, 1),
    "γ": (sp.gamma, 1, 1),
    "digamma": (Digamma, 1, 1),
    "trigamma": (lambda t: Polygamma(1, t), 1, 1),
    "polygamma": (special.polygamma, 1, 2),
    **dict.fromkeys(("atan2", "arctan2"), (special.atan2, 2, 2)),
    "square": (lambda t: t**2, 1, 1),
    "sinc_pi": (lambda t: sp.sinc(sp.pi * t), 1, 1),
    "rational": (lambda p, q: p / q, 2, 2),
    "normal_cdf": (lambda t: sp.erfc(-t / sp.sqrt(2), evaluate=t.is_number) / 2, 1, 1),
    "normal_quantile": (lambda p: -sp.sqrt(2) * sp.erfcinv(2 * p), 1, 1),
    "heaviside": (cases.heaviside, 1, 2),
    "mod": (cases.mod, 2, 2),
    **dict.fromkeys(("ceil", "ceiling"), (cases.ceiling, 1, 1)),
    **dict.fromkeys(("abs", "fabs", "absolute", "norm"), (sp.Abs, 1, 1)),
    **dict.fromkeys(("min", "minimum"), (lambda *args: _extreme(sp.Min, args), 2, 8)),
    **dict.fromkeys(("max", "maximum"), (lambda *args: _extreme(sp.Max, args), 2, 8)),
}
# Of constant arguments, for the functions whose values overflow, or take very long, beyond them.
LARGEST_ARGUMENTS = {
    **dict.fromkeys(("gamma", "γ", "factorial"), (450,)),
    **dict.fromkeys(("erf", "erfc", "normal_cdf", "floor", "ceil", "ceiling", "airyai", "airyaiprime"), (1e100,)),
    **{f"bessel{kind}": (1000, 1e100) for kind in "jyik"},
}
