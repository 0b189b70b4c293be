# %% [markdown]
# # Periodic kernels over a period
#
# If $K(x, y) = g(x - y)$ and the inputs are uniform over whole periods of $g$, the integral operator is a convolution
# on a circle. Its eigenfunctions are sines and cosines whatever $g$ is, and its eigenvalues are the Fourier
# coefficients of $g$: once for the constant, and twice for every other frequency.
#
# The usual periodic kernel is the exponential of a cosine, since $2\sin^2(\theta/2) = 1 - \cos\theta$, and
# $e^{a\cos\theta} = \sum_k I_k(a)\,e^{ik\theta}$.

# %%
import sympy as sp

import theorywb as tw

k = sp.Symbol("k", integer=True, nonnegative=True)
ell, q = sp.symbols("ell q", positive=True)

entire = tw.derive("exp(-2*sin(pi*(x - y)/p)^2/ell^2)", "uniform(0, p)")
entire

# %% [markdown]
# ## A pole off the real axis
#
# The smoothness of $g$ sets the decay. An entire $g$ has coefficients that fall like $1/k!$, so $D(z)$ grows like
# $\log^2 z/\log\log z$. Poisson's kernel has a pole at $e^{i\theta} = q$, whose residue is $q^k$, and $D(z)$ grows like
# $\log^2 z/\log(1/q)$.

# %%
poisson = tw.derive("(1 - q^2)/(1 - 2*q*cos(x - y) + q^2)", "uniform(-pi, pi)")
poisson

# %% [markdown]
# ## What was shown
#
# In descending order, the eigenvalues belong to the frequencies $0, 1, 1, 2, 2, \dots$ They are
# $e^{-1/\ell^2} I_j(1/\ell^2)$, whatever the period, and $q^j$.

# %%
for index, j in enumerate([0, 1, 1, 2, 2]):
    assert entire.eigenvalues.subs(k, index) == sp.exp(-1 / ell**2) * sp.besseli(j, 1 / ell**2)
    assert sp.cancel(poisson.eigenvalues.subs(k, index) - q**j) == 0
