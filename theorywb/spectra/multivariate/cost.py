"""How dear a kernel is to evaluate, which sets the solvers' budgets."""

import sympy as sp

from theorywb.formulas.symbols import ScaledBesselK, subexpressions
from theorywb.formulas.tangent import DeepTangent
from theorywb.model.kernels.kernel import Kernel

_CHEAP, _BESSEL_COST, _LAYER_COST = 40, 100, 25  # operations on arrays
_BESSEL = (ScaledBesselK, sp.besselj, sp.besseli, sp.besselk, sp.bessely)


def affordable(kernel: Kernel) -> float:
    """The share of a cheap formula's evaluations that this one can have for the same work."""
    parts = [part for part in subexpressions(kernel.expr) if part.args] if kernel.expr is not None else []
    layers = sum(int(part.args[0]) for part in parts if isinstance(part, DeepTangent))
    cost = _LAYER_COST * layers + sum(_BESSEL_COST if isinstance(part, _BESSEL) else 1 for part in parts)
    return _CHEAP / max(_CHEAP, cost)
