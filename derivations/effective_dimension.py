# %% [markdown]
# # The effective dimension of a smooth prior
#
# A model with $D$ parameters has an error of order $D/n$, so the paper reads $n\,\varepsilon(n)$ as the number of
# degrees of freedom that $n$ samples explore. As printed in our copy, for the Gaussian kernel that number grows at
# least like $\log/n$ and at most like $\log^2/n$. Both tend to 0. They are the orders of the error itself, from eqs. 23
# and 24, and the factor $n$ is missing.

# %%
import numpy as np
import sympy as sp

import theorywb as tw
from theorywb.formulas.symbols import N as n

s = sp.Rational(1, 10)
gaussian = tw.spectrum("exp(-(x-y)^2)", "normal(0, sqrt(1/2))")
rates = tw.rate(gaussian, noise_variance=s).rates
at_least, at_most = (n * rates[name].leading for name in ("gibbs_squared_lower", "gibbs_hellinger_upper"))
at_least, at_most

# %% [markdown]
# ## It is $\log n$
#
# The paper leaves the order between $\log n$ and $\log^2 n$. With $D(z) = \sum_k\log(1+z\lambda_k)$ and $K(x,x) = 1$,
# the Bayes mean squared error lies between two bounds of the same order:
#
# $$D'(n/s) \le \mathrm{mse}(n) \le (1 + 1/s)\,D'((n+1)/s).$$
#
# And $n\,\varepsilon_2 = n\,\mathrm{mse}/s$, so it is of the order of $zD'(z) = \sum_k z\lambda_k/(1+z\lambda_k)$ at
# $z = n/s$. That sum counts the eigenvalues above $1/z$. Each is $g^2$ times the next, with $g$ the golden ratio, so
# there are about $\log n/(2\log g)$ of them.

# %%
g = (1 + sp.sqrt(5)) / 2
dimension = tw.bounds(gaussian, n=[10**10, 10**20, 10**30], noise_variance=s)["effective_dimension"]
per_log = np.diff(dimension.value) / np.log(1e10)
per_log, float(1 / (2 * sp.log(g)))

# %% [markdown]
# A simulation, which uses no eigenvalue, falls between the two bounds.

# %%
simulated = tw.simulate(
    "exp(-(x-y)^2)", "normal(0, sqrt(1/2))", n=100, noise_variance=s, replicates=50, quantities=["mse"]
)
mse = simulated["mse"][0]
lower, shifted = tw.bounds(gaussian, n=[100, 101], noise_variance=s)["mse_lower"].value
upper = float(1 + 1 / s) * shifted
lower, mse, upper

# %%
assert sp.limit(at_least / (sp.log(n) ** 2 / n), n, sp.oo) == sp.oo
assert abs(sp.limit(at_least / sp.log(n), n, sp.oo) - 1 / (16 * sp.log(g))).evalf() < 1e-12
assert abs(sp.limit(at_most / sp.log(n) ** 2, n, sp.oo) - 1 / (8 * sp.log(g))).evalf() < 1e-12
assert np.allclose(per_log, float(1 / (2 * sp.log(g))), rtol=1e-7)
assert lower < mse.value - 4 * mse.error and mse.value + 4 * mse.error < upper
