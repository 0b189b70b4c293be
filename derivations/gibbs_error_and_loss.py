# %% [markdown]
# # Which Gibbs error the loss bounds
#
# Eq. 16 says that the Gibbs error after $n$ samples is at most the loss $L_n$, both averaged over the prior. As printed
# in our copy, eq. 15 defines that error with the average over $x$ inside the exponential. The Hellinger distance has
# it outside:
#
# $$\varepsilon_1 = 1 - e^{-\frac1{4s}\int(\theta-\theta^*)^2f\,dx}, \qquad
# \varepsilon_H = \int\left[1 - e^{-\frac1{8s}(\theta-\theta^*)^2}\right]f\,dx.$$
#
# Given the data, the Gibbs draw $\theta$ and the truth $\theta^*$ are independent draws from the posterior. Where its
# variance is $v$, their difference has variance $2v$, and both errors need one Gaussian integral.

# %%
import sympy as sp

from theorywb.paper.integrals import WEIGHT as w
from theorywb.paper.integrals import log_average

a, v, u = sp.symbols("a v u", positive=True)
overlap = sp.Lambda((a, v), sp.exp(log_average(-a * 2 * v * w**2, w)))
overlap

# %% [markdown]
# ## A counterexample for $\varepsilon_1$
#
# Let there be two inputs, of probability ¼ and ¾, with $K = \mathrm{diag}(12, 0)$ and $s = n = 1$. Only the value at
# the first is uncertain. The sample falls there with probability ¼ and cuts its variance from 12 to 12/13.

# %%
p = sp.Rational(1, 4)
outcomes = [(p, sp.Rational(12, 13)), (1 - p, 12)]
printed = sum(chance * (1 - overlap(p / 4, variance)) for chance, variance in outcomes)
hellinger = sum(chance * p * (1 - overlap(sp.Rational(1, 8), variance)) for chance, variance in outcomes)
loss = p * sp.log(1 + 12) / 2
sp.Matrix([[hellinger, loss, printed], [hellinger.evalf(4), loss.evalf(4), printed.evalf(4)]])

# %% [markdown]
# ## The inequality for $\varepsilon_H$
#
# At one input, with $s = 1$, the next loss is $\frac12\log(1+v)$ and the Hellinger error is $1 - (1+v/2)^{-1/2}$. Put
# $v = 2u(u+2)$ to clear the root. Their gap is 0 at $u = 0$ and has a positive slope, so
# $\varepsilon_H(n) \le L_{n+1} \le L_n$.

# %%
variance = 2 * u * (u + 2)
gap = sp.log(1 + variance) / 2 - 1 + sp.factor(overlap(sp.Rational(1, 8), variance))
sp.factor(gap.diff(u))

# %% [markdown]
# ## What remains true of $\varepsilon_1$
#
# Since $1 - e^{-a} \le a$, $\varepsilon_1 \le \varepsilon_2/2$, which is the mean of $v/2s$. The logarithm is concave,
# so it lies above its chord from 0 to $\kappa = \sup K(x,x)/s$. Hence
#
# $$\varepsilon_1(n) \le \frac{\varepsilon_2(n)}2 \le \frac{\kappa}{\log(1+\kappa)}\,L_{n+1},$$
#
# and the rates of eqs. 20 and 23 stand, with a larger constant.

# %%
assert printed == sp.Rational(5, 8) - sp.sqrt(13) / 16
assert hellinger < loss < printed
assert gap.subs(u, 0) == 0 and sp.factor(gap.diff(u)).is_positive
assert (a - 1 + sp.exp(-a)).diff(a, 2).is_positive and sp.log(1 + u).diff(u, 2).is_negative
