# %% [markdown]
# # The factor of two in eq. 14
#
# Eq. 9 evaluates to
#
# $$B(z) = \frac12\sum_k\log(1+z\lambda_k) + \frac z2\sum_k\frac{w_k^{*2}\lambda_k}{1+z\lambda_k}$$
#
# at $z = n/s$ (see `gaussian_integrals.py`). As printed in our copy, eq. 14 has $z = n/2s$. That is a smaller number,
# so it could have been a sharper bound. One example shows that it is not a bound at all.

# %%
import sympy as sp

import theorywb as tw
from theorywb.formulas.symbols import X as x
from theorywb.formulas.symbols import Z as z

wiener = tw.derive("min(x, y)", "uniform(0, 1)")

# %% [markdown]
# ## The bound for a straight line
#
# Take the Wiener kernel and $\theta^*(x) = 2x$. Its weights are $w_k^* = \int\theta^*\phi_k\,dx/\sqrt{\lambda_k}$.

# %%
coefficient = sp.integrate(2 * x * wiener.eigenfunctions, (x, 0, 1))
weight_over_eigenvalue = sp.simplify(coefficient**2 / wiener.eigenvalues**2)
weight_over_eigenvalue

# %% [markdown]
# So $w_k^{*2} = 8\lambda_k$, and with $D = \log\det(I+zK)$ the second sum is
# $4\sum_k[\lambda_k - \lambda_k/(1+z\lambda_k)] = 4[D'(0) - D'(z)]$.

# %%
D = sp.log(wiener.determinant)
B = D / 2 + weight_over_eigenvalue / 2 * (sp.limit(D.diff(z), z, 0) - D.diff(z))
B

# %% [markdown]
# ## The risk of the first sample
#
# Let $s = n = 1$. At the input $x$ the target is $N(2x, 1)$, and the learner, which has seen nothing, predicts
# $N(0, 1+x)$. The risk is the relative entropy between them, averaged over $x$.

# %%
relative_entropy = sp.log(1 + x) / 2 + (1 + 4 * x**2) / (2 * (1 + x)) - sp.S.Half
risk = sp.integrate(relative_entropy, (x, 0, 1))
printed, derived = B.subs(z, sp.S.Half), B.subs(z, 1)
sp.Matrix([printed, risk, derived]).T.evalf(4)

# %% [markdown]
# The risk lies above the printed form and below the derived one.
#
# ## Why eq. 19 survives
#
# Averaged over the prior, the risk is at most $D(z)/2$, because $\log\det$ is concave. Mode by mode, with
# $u = z\lambda$, the averaged printed form exceeds that by a gap that starts at 0 and only grows.

# %%
u = sp.Symbol("u", positive=True)
gap = sp.log(1 + u / 2) / 2 + u / 4 / (1 + u / 2) - sp.log(1 + u) / 2
slope = sp.factor(gap.diff(u))
slope

# %%
assert weight_over_eigenvalue == 8
assert sp.expand(risk) == 7 * sp.log(2) / 2 - 2
assert printed < risk < derived
assert gap.subs(u, 0) == 0 and slope.is_positive
