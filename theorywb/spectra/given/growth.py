"""The leading term of D(z) for eigenvalues that are a formula in k."""

import sympy as sp

from theorywb.algebra.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG, leading
from theorywb.formulas.exponents import power, released
from theorywb.formulas.symbols import Z


def leading_logdet(eigenvalue: sp.Expr) -> sp.Expr | None:
    """From the decay of λ_k: a power of k times logarithms, or exp(−a k^γ) with or without a factor log k above.

    With N(λ) eigenvalues above λ, D(z) = ∫N(λ) z dλ/(1 + zλ). That is N(1/z) π/sin(π/α) for the power k^−α, and the
    integral of N over log(1/λ) for a faster decay.
    """
    found = leading(eigenvalue)
    if found is None or found.fastest is None:
        return None
    if found.fastest == LOG:
        alpha, beta = released(-found.exponent[LOG]), -found.exponent.get(LOG_LOG, sp.S.Zero)
        log_logs = power(sp.log(sp.log(Z)), found.exponent.get(LOG_LOG_LOG, sp.S.Zero) / alpha)
        if alpha == 1:  # D is z times the sum of the eigenvalues below 1/z
            if not (beta - 1).is_positive:
                return None
            return released(found.coefficient / (beta - 1) * Z * power(sp.log(Z), 1 - beta) * log_logs)
        scale = power(found.coefficient * power(alpha, beta), 1 / alpha)
        shape = power(Z, 1 / alpha) / power(sp.log(Z), beta / alpha) * log_logs
        return released(sp.pi / sp.sin(sp.pi / alpha) * scale * shape)
    gamma, logs, a = released(found.fastest[0]), found.fastest[1], -found.exponent[found.fastest]
    if gamma == 0 or logs > 1:
        return None
    scale = gamma / (gamma + 1) * power(gamma**logs / sp.expand_log(a), 1 / gamma)
    return released(scale * power(sp.log(Z), 1 + 1 / gamma) / power(sp.log(sp.log(Z)), logs / gamma))
