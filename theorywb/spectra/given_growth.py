"""The leading term of D(z) for eigenvalues that are a formula in k."""

import sympy as sp

from theorywb.model.effort import attempt
from theorywb.model.symbols import INDEX, Z


def leading_logdet(eigenvalue: sp.Expr) -> sp.Expr | None:
    """From the decay of λ_k: a power of k times one of log k, or exp(−a k^γ) with or without a factor log k above.

    With N(λ) eigenvalues above λ, D(z) = ∫N(λ) z dλ/(1 + zλ). That is N(1/z) π/sin(π/α) for the power k^−α, and the
    integral of N over log(1/λ) for a faster decay.
    """
    k = sp.Dummy(positive=True)
    value = eigenvalue.xreplace({INDEX: k})
    depth = sp.expand_log(-sp.log(value), force=True)

    def limit(expression: sp.Expr) -> sp.Expr | None:
        try:
            found = attempt(lambda: sp.limit(expression, k, sp.oo))
        except (ValueError, TypeError, sp.PoleError):
            return None
        return None if found is None or found.has(sp.oo, -sp.oo, sp.nan, sp.zoo, sp.Limit, sp.AccumBounds) else found

    if (alpha := limit(depth / sp.log(k))) is not None:
        beta = limit((depth - alpha * sp.log(k)) / sp.log(sp.log(k)))
        if beta is None or alpha == 1 or not (c := limit(sp.powsimp(value * k**alpha) * sp.log(k) ** beta)):
            return None
        return (
            sp.pi
            / sp.sin(sp.pi / alpha)
            * (c * alpha**beta) ** (1 / alpha)
            * Z ** (1 / alpha)
            / sp.log(Z) ** (beta / alpha)
        )
    if not (gamma := limit(k * depth.diff(k) / depth)):
        return None
    for logs in (0, 1):
        if a := limit(depth / (k**gamma * sp.log(k) ** logs)):
            count = (gamma**logs / a) ** (1 / gamma) * sp.log(Z) ** (1 / gamma) / sp.log(sp.log(Z)) ** (logs / gamma)
            return gamma / (gamma + 1) * count * sp.log(Z)
    return None
