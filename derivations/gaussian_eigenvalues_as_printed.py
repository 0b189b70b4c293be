# %% [markdown]
# # The eigenvalues of example b
#
# For $K = e^{-(x-y)^2}$ and $f = e^{-x^2}$, our copy prints
#
# $$\lambda_k = \frac{\sqrt\pi}{\sqrt{2+\sqrt3}}\left(\frac1{\sqrt{2+\sqrt3}}\right)^k.$$
#
# Eigenvalues add up to the trace $\int K(x,x)f\,dx$, which gives a test that needs no eigenfunction.

# %%
import sympy as sp

import theorywb as tw
from theorywb.formulas.symbols import INDEX as k
from theorywb.formulas.symbols import X as x


def first_and_ratio(eigenvalues):
    """A geometric sequence, by its first term and its ratio."""
    return eigenvalues.subs(k, 0), eigenvalues.subs(k, 1) / eigenvalues.subs(k, 0)


def total(eigenvalues):
    first, ratio = first_and_ratio(eigenvalues)
    return first / (1 - ratio)


printed = sp.sqrt(sp.pi) / sp.sqrt(2 + sp.sqrt(3)) ** (k + 1)
trace = sp.integrate(sp.exp(-(x**2)), (x, -sp.oo, sp.oo))
total(printed).evalf(5), trace.evalf(5)

# %% [markdown]
# ## The right ones
#
# The printed values add up to too much. Solving the integral equation with Hermite functions gives
# $\lambda_k = \sqrt\pi\,g^{-(2k+1)}$, where $g$ is the golden ratio.

# %%
derived = tw.derive("exp(-(x-y)^2)", "exp(-x^2)", normalize=False).eigenvalues
derived

# %% [markdown]
# ## Where $2+\sqrt3$ comes from
#
# It belongs to the narrower density $e^{-2x^2}$. The printed prefactor is that problem's $\lambda_0$, and the printed
# ratio is the square root of that problem's.

# %%
narrower = tw.derive("exp(-(x-y)^2)", "exp(-2*x^2)", normalize=False).eigenvalues
narrower

# %% [markdown]
# Any geometric spectrum has $\log\det(I+zK)$ of order $\log^2 z$, so eqs. 22 to 24 are not affected.


# %%
def same(left, right):
    return abs((left - right).evalf(40)) < 1e-30


g = (1 + sp.sqrt(5)) / 2
assert total(printed) - trace > 0.1
assert same(total(derived), trace)
assert all(same(derived.subs(k, i), sp.sqrt(sp.pi) / g ** (2 * i + 1)) for i in range(5))
assert same(first_and_ratio(narrower)[0], first_and_ratio(printed)[0])
assert same(first_and_ratio(narrower)[1], first_and_ratio(printed)[1] ** 2)
