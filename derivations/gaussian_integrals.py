# %% [markdown]
# # The Gaussian integrals of eqs. 9 and 18
#
# Opper bounds the risk from above, and the Gibbs error from below, by integrals over the prior:
#
# $$R_n(\theta^*) \le -\log\int d\mu(\theta)\, e^{-\frac{n}{2s}\|\theta-\theta^*\|^2} \quad (9), \qquad
# \varepsilon_2(n,\theta^*) \ge -\frac14\frac{\partial}{\partial n}
# \log\int d\mu(\theta)\, e^{-\frac{n}{s}\|\theta-\theta^*\|^2} \quad (18).$$
#
# Here $s$ is the noise variance and the norm is that of $L^2(f)$. Write $\theta = \sum_k w_k\sqrt{\lambda_k}\phi_k$.
# The weights are independent standard normal variables and $\|\theta-\theta^*\|^2 = \sum_k \lambda_k(w_k-w_k^*)^2$, so
# each integral is a product over the modes, and its logarithm is a sum. It is enough to do one mode.

# %%
import sympy as sp

from theorywb.formulas.symbols import N as n
from theorywb.paper.evidence import identity
from theorywb.paper.integrals import EIGENVALUE as lam
from theorywb.paper.integrals import TRUE_WEIGHT as w_true
from theorywb.paper.integrals import WEIGHT as w
from theorywb.paper.integrals import S as s
from theorywb.paper.integrals import average, log_average, quantity_mode

z = n / s

# %% [markdown]
# ## From eq. 9 to eq. 14
#
# `log_average` completes the square in $w$ and integrates what is left.

# %%
upper = -log_average(-n / (2 * s) * lam * (w - w_true) ** 2, w)
upper

# %% [markdown]
# Summed over the modes, with $z = n/s$, that is
#
# $$R_n(\theta^*) \le \frac12\sum_k\log(1+z\lambda_k) + \frac z2\sum_k\frac{w_k^{*2}\lambda_k}{1+z\lambda_k}.$$
#
# Our copy prints eq. 14 with $n/2s$ in place of $z$; `risk_bound_factor.py` shows that the factor matters.

# %%
eq14 = sp.log(1 + z * lam) / 2 + z / 2 * w_true**2 * lam / (1 + z * lam)

# %% [markdown]
# If $\theta^*$ is drawn from the prior, $w^*$ is standard normal too. With $D(z) = \sum_k\log(1+z\lambda_k)$ the bound
# becomes $D/2 + zD'/2$, which is `risk_upper`.

# %%
averaged_upper = average(upper, w_true)
averaged_upper

# %% [markdown]
# ## Eq. 18
#
# The integral is the same at twice the $n$. Its derivative has no logarithm left in it.

# %%
lower = -sp.diff(log_average(-n / s * lam * (w - w_true) ** 2, w), n) / 4
sp.apart(lower, lam)

# %% [markdown]
# That is
#
# $$\varepsilon_2(n,\theta^*) \ge \frac1{4s}\sum_k\left[\frac{\lambda_k}{1+2z\lambda_k}
# + \frac{w_k^{*2}\lambda_k}{(1+2z\lambda_k)^2}\right],$$
#
# and its average over the prior is $[D'(2z) + zD''(2z)]/2s$, which is `gibbs_squared_lower`.

# %%
eq18 = (lam / (1 + 2 * z * lam) + w_true**2 * lam / (1 + 2 * z * lam) ** 2) / (4 * s)
averaged_lower = sp.factor(average(lower, w_true))
averaged_lower

# %% [markdown]
# ## Checks
#
# The sums above are the integrals, `bounds` evaluates their averages, and quadrature agrees with completing the square.

# %%
assert identity("eq. 14", upper, eq14).true
assert identity("eq. 18", lower, eq18).true
assert identity("risk_upper", averaged_upper, quantity_mode("risk_upper")).true
assert identity("gibbs_squared_lower", averaged_lower, quantity_mode("gibbs_squared_lower")).true

values = {n: 3, s: sp.Rational(1, 2), lam: sp.Rational(2, 5), w_true: sp.Rational(3, 4)}
integrand = sp.exp(-(w**2) / 2 - n / (2 * s) * lam * (w - w_true) ** 2) / sp.sqrt(2 * sp.pi)
quadrature = sp.Integral(integrand.subs(values), (w, -12, 12)).evalf()
assert abs(sp.log(quadrature) + upper.subs(values)) < 1e-12
