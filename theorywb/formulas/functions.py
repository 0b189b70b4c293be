"""The allow-list of the functions of numbers that a formula may call, and how SymPy builds each of them.

Several names may stand for one function, so that a formula can be pasted from NumPy, MATLAB or a paper. To be
evaluated, a new SymPy function also needs a row in the table of `evaluate.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas import cases, special
from theorywb.formulas.symbols import Digamma, Polygamma


class AllowedFunction(NamedTuple):
    """An AllowedFunction says how to `build` a call from SymPy arguments, and how many of those it takes."""

    build: Callable[..., sp.Expr]
    least_arguments: int = 1
    most_arguments: int = 1


# The functions of one argument that have the same name in SymPy.
_AS_IN_SYMPY = (
    "exp sqrt sin cos tan cot sec csc asin acos atan sinh cosh tanh coth sech asinh acosh atanh "
    "sinc sign erf erfc gamma floor airyai airyaiprime"
)
_WITH_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_BESSEL_FUNCTIONS = ("besselj", "bessely", "besseli", "besselk")

_MOST_COMPARED = 8  # arguments of min or max; a chosen limit, since each one adds cases to the later algebra


def _extreme(function: type[sp.Min | sp.Max], *arguments: sp.Expr) -> sp.Expr:
    """Return Min or Max. SymPy's attempt to order the arguments is slow, so it is made only when they are numbers."""
    if any(argument.is_extended_real is False for argument in arguments):
        raise InputError("min and max need real arguments.")
    return function(*arguments, evaluate=all(argument.is_number for argument in arguments))


def _normal_cdf(t: sp.Expr) -> sp.Expr:
    """Return Φ(t) = erfc(−t/√2)/2. SymPy would turn erfc(−u) into 2 − erfc(u), which cancels in the lower tail."""
    return sp.erfc(-t / sp.sqrt(2), evaluate=t.is_number) / 2


# Every function that a formula may call, by its name in lower case.
FUNCTIONS: dict[str, AllowedFunction] = {
    **{name: AllowedFunction(getattr(sp, name)) for name in _AS_IN_SYMPY.split()},
    **{f"arc{name}": AllowedFunction(getattr(sp, f"a{name}")) for name in _WITH_INVERSES},
    **{name: AllowedFunction(getattr(sp, name), 2, 2) for name in _BESSEL_FUNCTIONS},
    "log": AllowedFunction(sp.log, 1, 2),  # the second argument is the base
    "ln": AllowedFunction(sp.log),
    "log10": AllowedFunction(lambda t: sp.log(t, 10)),
    "log2": AllowedFunction(lambda t: sp.log(t, 2)),
    "factorial": AllowedFunction(lambda t: sp.gamma(t + 1)),
    "γ": AllowedFunction(sp.gamma),  # this is Γ, since names are looked up in lower case
    "digamma": AllowedFunction(Digamma),
    "trigamma": AllowedFunction(lambda t: Polygamma(1, t)),
    "polygamma": AllowedFunction(special.polygamma, 1, 2),
    **dict.fromkeys(("atan2", "arctan2"), AllowedFunction(special.atan2, 2, 2)),
    "square": AllowedFunction(lambda t: t**2),
    "sinc_pi": AllowedFunction(lambda t: sp.sinc(sp.pi * t)),
    "rational": AllowedFunction(lambda p, q: p / q, 2, 2),
    "normal_cdf": AllowedFunction(_normal_cdf),
    "normal_quantile": AllowedFunction(lambda p: -sp.sqrt(2) * sp.erfcinv(2 * p)),
    "heaviside": AllowedFunction(cases.heaviside, 1, 2),
    "mod": AllowedFunction(cases.mod, 2, 2),
    **dict.fromkeys(("ceil", "ceiling"), AllowedFunction(cases.ceiling)),
    **dict.fromkeys(("abs", "fabs", "absolute", "norm"), AllowedFunction(sp.Abs)),
    **dict.fromkeys(("min", "minimum"), AllowedFunction(partial(_extreme, sp.Min), 2, _MOST_COMPARED)),
    **dict.fromkeys(("max", "maximum"), AllowedFunction(partial(_extreme, sp.Max), 2, _MOST_COMPARED)),
}

# The largest size of each constant argument, for the functions whose values overflow, or take very long, beyond it.
# 450! has about 1,000 digits, the limit for any constant. The other limits are chosen to lie far beyond ordinary use.
LARGEST_ARGUMENTS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("gamma", "γ", "factorial"), (450,)),
    **dict.fromkeys(("erf", "erfc", "normal_cdf", "floor", "ceil", "ceiling", "airyai", "airyaiprime"), (1e100,)),
    **dict.fromkeys(_BESSEL_FUNCTIONS, (1000, 1e100)),
}
