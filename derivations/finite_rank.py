# %% [markdown]
# # Kernels of finite rank
#
# If $K(x, y) = \sum_{ij} C_{ij}\,g_i(x)\,g_j(y)$, the operator maps every function into the span of the $g_i$.
# On that span it is the matrix $CM$, where $M_{ij} = \int g_i g_j f$. So $\det(I + zK) = \det(I + zCM)$, a polynomial.
# The density matters only through a few moments. Here is Bayesian linear regression with an intercept.

# %%
import sympy as sp

import theorywb as tw

c, s, w, z = sp.symbols("c s w z", positive=True)
m = sp.Symbol("m", real=True)

line = tw.derive("c + x*y", "normal(m, s)")
line

# %% [markdown]
# ## A sinusoid of known frequency
#
# The kernel $\cos w(x - y)$ is $\cos wx \cos wy + \sin wx \sin wy$, so its rank is 2. Its moments are values of the
# characteristic function of the density.

# %%
wave = tw.derive("cos(w*(x - y))", "normal(0, s)")
wave

# %% [markdown]
# ## What was shown
#
# The mean of the inputs changes the trace but not the product $cs^2$ of the eigenvalues, so for large $z$ the log
# determinant $2\log z + \log cs^2$ forgets it. The sinusoid has the eigenvalues $(1 \pm e^{-2w^2s^2})/2$.

# %%
overlap = sp.exp(-2 * w**2 * s**2)
assert sp.expand(line.determinant - (1 + (c + m**2 + s**2) * z + c * s**2 * z**2)) == 0
assert sp.expand(wave.determinant - (1 + z * (1 + overlap) / 2) * (1 + z * (1 - overlap) / 2)) == 0
