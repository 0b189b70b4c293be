# %% [markdown]
# # The Gaussian kernel under a normal density
#
# The kernel and the density are exponentials of quadratics, so the integral operator maps Gaussians to Gaussians. One
# width is kept by it. Shifted Gaussians of that width generate the Hermite functions, and the operator only shrinks the
# shift, by a factor $q$. The eigenvalues are therefore geometric.

# %%
import sympy as sp

import theorywb as tw

k = sp.Symbol("k", integer=True, nonnegative=True)
b, sd = sp.symbols("b sd", positive=True)

general = tw.derive("exp(-b*(x - y)^2)", "normal(0, sd)")
general

# %% [markdown]
# ## Opper's example
#
# The paper takes $b = 1$ and $f = e^{-x^2}$, which is not normalised. The ratio is the inverse square of the golden
# ratio $g$, and the eigenvalues must add up to $\int f = \sqrt\pi$.

# %%
paper = tw.derive("exp(-(x - y)^2)", "exp(-x^2)", normalize=False)
paper

# %% [markdown]
# ## What was shown
#
# With $a = 1/(4\,\mathrm{sd}^2)$ and $A = a + b + \sqrt{a^2 + 2ab}$, the eigenvalues are $\sqrt{2a/A}\,(b/A)^k$. In the
# paper's example they are $\sqrt\pi\,g^{-(2k+1)}$.

# %%
a = 1 / (4 * sd**2)
A = a + b + sp.sqrt(a**2 + 2 * a * b)
top, second = (general.eigenvalues.subs(k, j) for j in (0, 1))
assert "proof" in [check.name for check in general.checks]
assert sp.simplify(top**2 - 2 * a / A) == 0
assert sp.simplify(second / top - b / A) == 0
assert all(
    abs(paper.eigenvalues.subs(k, j) - sp.sqrt(sp.pi) / sp.GoldenRatio ** (2 * j + 1)).n(30) < 1e-25 for j in range(4)
)
