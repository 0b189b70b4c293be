# %% [markdown]
# # The risk of classification in the sigmoid model
#
# Opper's outlook turns to labels with $p_\theta(y = 1 \mid x) = \sigma(\theta(x))$, where $\sigma(t) = 1/(1 + e^{-t})$.
# His eq. 8 does not care what the likelihood is. It moves the average over the data inside the exponential, and leaves
#
# $$R_n(\theta^*) \le -\log \int d\mu(\theta) \exp\Big[-n \int \mathrm{KL}(\theta^*(x), \theta(x))\, f(x)\, dx\Big],$$
#
# where KL is the relative entropy of one label. For Gaussian noise of variance $s$ that is $(\theta - \theta^*)^2/2s$,
# which gives eq. 9. Any quadratic above KL therefore gives a bound of the same form.

# %%
import numpy as np
import sympy as sp

import theorywb as tw

theta, true = sp.symbols("theta theta^*", real=True)
p, q = 1 / (1 + sp.exp(-true)), 1 / (1 + sp.exp(-theta))
entropy = p * sp.log(p / q) + (1 - p) * sp.log((1 - p) / (1 - q))

# %% [markdown]
# As a function of $\theta$, it vanishes at $\theta^*$ together with its slope. Its curvature is $q(1 - q)$, which falls
# short of $1/4$ by a square.

# %%
assert entropy.subs(theta, true) == 0
assert sp.simplify(entropy.diff(theta).subs(theta, true)) == 0
curvature = sp.simplify(entropy.diff(theta, 2))
assert sp.simplify(sp.Rational(1, 4) - (q - sp.Rational(1, 2)) ** 2 - curvature.rewrite(sp.exp)) == 0
curvature

# %% [markdown]
# By Taylor's theorem $\mathrm{KL} \le (\theta - \theta^*)^2/8$, and no smaller constant will do, since the curvature
# reaches $1/4$ at $\theta = 0$. So eq. 9 holds with this noise variance:

# %%
noise_variance = 1 / curvature.subs(theta, 0)
assert noise_variance == 4

# %% [markdown]
# What follows from eq. 9 carries over: `risk_upper`, its form for a fixed $\theta^*$, and the bound of eq. 16 on the
# Hellinger error. The lower bounds and the mean squared errors rest on a Gaussian posterior, and do not.
#
# Here is the bound beside the simulated excess of the cumulative log loss, for a rough and a smooth prior.

# %%
n = [3, 20, 100]
for problem in [("9*min(x, y)", "uniform(0, 1)"), ("4*exp(-(x-y)^2)", "normal(0, sqrt(1/2))")]:
    bound = tw.bounds(*problem, n=n, likelihood="logistic")["risk_upper"]
    risk = tw.simulate(*problem, n=n, likelihood="logistic", replicates=150)["risk"]
    print(problem[0], "\n  bound    ", bound.value.round(2), "\n  simulated", risk)

    regression = tw.bounds(*problem, n=n, noise_variance=noise_variance, quantities="risk_upper")["risk_upper"]
    assert np.array_equal(bound.value, regression.value)
    assert (risk.value + 3 * risk.error < bound.value).all()
    assert risk.value[-1] > bound.value[-1] / 3  # and it is of the right order
