# %% [markdown]
# # The averaged loss falls
#
# The last step of eq. 16, $L_n \le R_n/n$, says that the last of $n$ losses is below their mean. That follows if the
# loss is nonincreasing. Our copy says "nondecreasing".
#
# Averaged over the prior, the loss at an input is $\frac12\log(1+v/s)$, where $v$ is the posterior variance there. So
# the question is what one more sample does to $v$. Take any covariance $K = LL^T$ between the sample's input and the
# test input; it may itself be a posterior covariance.

# %%
import sympy as sp

from theorywb.paper import small_model
from theorywb.paper.claims.gibbs import constant_kernel_risk
from theorywb.paper.integrals import TRUE_WEIGHT as w_true
from theorywb.paper.integrals import average

before = small_model.target_covariance(2)[1, 1]
_, after = small_model.predictive(1)
gain = sp.factor(before - after)
gain

# %% [markdown]
# The gain is a square over a positive number. The variance never rises, and since the inputs are identically
# distributed, neither does the averaged loss.
#
# ## A fixed true function
#
# For one $\theta^*$ the loss need not be monotone either way. Let $K = 1$ and $s = 1$, so that $\theta^*$ is a constant
# $w^*$. Eq. 7 gives the risk exactly, and the losses are its differences.

# %%
risks = [0, *(constant_kernel_risk(n) for n in (1, 2, 3))]
losses = sp.Matrix([risks[n + 1] - risks[n] for n in range(3)])
losses

# %% [markdown]
# If $w^* = 0$, the prior's mean is already right. The first noisy sample moves the prediction away from it, and later
# ones bring it back. The first row is that case, and the second is the average over $w^*$.

# %%
fixed = losses.subs(w_true, 0)
averaged = losses.applyfunc(lambda loss: average(loss, w_true))
fixed.row_join(averaged).T.evalf(4)

# %%
assert gain.is_nonnegative
assert averaged[0] > averaged[1] > averaged[2]
assert fixed[0] < fixed[1] and fixed[1] > fixed[2]
