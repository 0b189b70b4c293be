# %% [markdown]
# # Uneven densities: Bessel and Airy functions
#
# Let $K = u(\min(x,y))\,v(\max(x,y))$, where $u'' = a^2u$, $v'' = a^2v$ and $u'v - uv' = c$. With $z = -1/\lambda$,
# two derivatives turn the integral equation into $\varphi'' = (a^2 + zcf)\varphi$. The kernel gives the boundary
# conditions, and the density $f$ decides which functions solve the equation.
#
# ## The Wiener process under a power law
#
# For $f = p\,x^{p-1}$ the variable $\int\sqrt{zf}$ gives Bessel's equation of order $1/(p+1)$.

# %%
import sympy as sp

import theorywb as tw

z, p, b = sp.symbols("z p b", positive=True)

power = tw.derive("min(x, y)", "beta(p, 1)")
power

# %% [markdown]
# ## The Wiener process on a half-line
#
# Under an exponential density the same variable maps the half-line to an interval. The order is 0, and of the two
# solutions only $I_0$ stays bounded.

# %%
half_line = tw.derive("min(x, y)", "exponential(b)")
half_line

# %% [markdown]
# ## The Ornstein–Uhlenbeck process under a ramp
#
# When $f$ is linear, so is $a^2 + zcf$, and the equation is Airy's.

# %%
ramp = tw.derive("exp(-abs(x - y))", "beta(2, 1)")
ramp

# %% [markdown]
# ## What was shown
#
# At $p = 1$ the density is uniform, and the determinant is $\cosh\sqrt z$ again. On the half-line the eigenvalues are
# $4/(b\,j_k^2)$, over the zeros $j_k$ of $J_0$. Near $z = 0$ a determinant is $1 + z\,\mathrm{tr}K$, and the
# Ornstein–Uhlenbeck kernel has the trace 1.

# %%
assert abs((power.determinant.subs(p, 1) - sp.cosh(sp.sqrt(z))).subs(z, 7).evalf(30)) < 1e-25
assert half_line.determinant == sp.besseli(0, 2 * sp.sqrt(z / b))
assert abs((ramp.determinant.subs(z, sp.Rational(1, 10**8)).evalf(30) - 1) * 10**8 - 1) < 1e-7
