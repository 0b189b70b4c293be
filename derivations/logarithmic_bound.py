# %% [markdown]
# # A logarithmic bound for the squared exponential kernel, for every $n$
#
# Take $K(x, y) = \exp(-(x - y)^2/2\ell^2)$ with $\ell = 0.3$, uniform inputs on $[0, 1]$, and the noise variance 1. Its
# eigenvalues $\lambda_0 \ge \lambda_1 \ge \dots$ have no closed form. We prove that the information bound
# $D(n)/2 = \frac12\sum_k \log(1 + n\lambda_k)$ on the cumulative risk satisfies
#
# $$D(n)/2 \le 1.55 \log^2 n \quad\text{for every whole number } n \ge 2.$$
#
# A bound on all the eigenvalues proves this for large $n$. The finitely many other $n$ need the first eigenvalues.

# %%
import sympy as sp
from flint import arb

import theorywb as tw

length = sp.Rational(3, 10)
constant = sp.Rational(155, 100)


def ball(number):
    """Return an exact fraction as an interval of python-flint."""
    return arb(number.p) / number.q


# %% [markdown]
# ## The kernel in the complex plane
#
# The kernel is an inner product $\langle\Phi(x), \Phi(y)\rangle$ of features, whose $j$-th component is
# $e^{-x^2/2\ell^2}(x/\ell)^j/\sqrt{j!}$. These are entire, and $\|\Phi(w)\|^2 = K(w, \bar w)$ at a complex point
# $w = s + it$.

# %%
x, y, s, t = sp.symbols("x y s t", real=True)
kernel = sp.exp(-((x - y) ** 2) / (2 * length**2))
squared_norm = kernel.subs({x: s + sp.I * t, y: s - sp.I * t})
squared_norm

# %% [markdown]
# That depends only on the height $t$. The Bernstein ellipse with the parameter $\rho$ has its foci at 0 and 1, and
# reaches the height $(\rho - 1/\rho)/4$. So $\|\Phi\|^2 \le M$ inside it, where $M$ is the value at the top. Any
# $\rho > 1$ gives a valid bound, and we take 2.

# %%
rho = sp.Integer(2)
M = squared_norm.subs(t, (rho - 1 / rho) / 4)
M

# %% [markdown]
# ## A bound on all the eigenvalues
#
# By Bernstein's theorem, the $j$-th Chebyshev coefficient of $\Phi$ has a norm of at most $2\sqrt{M}\rho^{-j}$. The
# first $m$ terms of the series stay in a space of $m$ dimensions. By Ky Fan's principle, the eigenvalues after the
# first $m$ therefore sum to at most the squared norm of the remaining terms:
#
# $$\sum_{k \ge m} \lambda_k \le \Big(\sum_{j \ge m} 2\sqrt{M}\rho^{-j}\Big)^2 = B e^{-am}, \qquad a = 2\log\rho.$$

# %%
j, m = sp.symbols("j m", integer=True, nonnegative=True)
remaining_terms = 2 * sp.sqrt(M) * rho**-m * sp.summation(rho**-j, (j, 0, sp.oo))
B = sp.simplify(remaining_terms**2 * rho ** (2 * m))
a = 2 * sp.log(rho)
B, a

# %% [markdown]
# ## A bound on $D$
#
# Let $v = \log(1 + Bz)$. No eigenvalue exceeds $B$, so each term of $D'(z) = \sum_k \lambda_k/(1 + z\lambda_k)$ is at
# most $B/(1 + Bz) = dv/dz$. For $m = \lceil v/a \rceil$, all the terms after the first $m$ sum to at most
# $Be^{-v} = dv/dz$ as well. Hence $D' \le (v/a + 2)\,dv/dz$, which we integrate from $z = 0$.

# %%
u, v = sp.symbols("u v", positive=True)
logdet_bound = sp.integrate(u / a + 2, (u, 0, v))
logdet_bound

# %% [markdown]
# ## Large $n$
#
# Write $L = \log n$. For $n \ge 1$ we have $v \le L + b$ with $b = \log(1 + B)$. The bound on $D/2$, divided by $L^2$,
# is then a polynomial in $1/L$.

# %%
L, b = sp.symbols("L b", positive=True)
ratio = sp.expand(logdet_bound.subs(v, L + b) / (2 * L**2))
coefficients = [ratio.coeff(L, -power) for power in range(3)]
coefficients

# %% [markdown]
# Its coefficients are positive, so it falls as $n$ rises. If it is below the constant at one $n$, it stays below at
# every later one. We evaluate it at $n = 100$ in interval arithmetic, which accounts for all rounding.

# %%
start = 100
B_ball = 16 * ball(sp.log(M)).exp()
a_ball = 2 * ball(rho).log()
v_at_start = arb(start).log() + (1 + B_ball).log()
ratio_at_start = (2 * v_at_start + v_at_start**2 / (2 * a_ball)) / (2 * arb(start).log() ** 2)
ratio_at_start

# %% [markdown]
# ## Small $n$
#
# For the $n$ below 100 we need the true values, with proved errors. The ratio to $\log^2 n$ is largest at $n = 2$,
# where it is 1.519, so the constant cannot be lowered by more than 2%.

# %%
sizes = list(range(2, start))
curves = tw.bounds("se(0.3)", "uniform(0, 1)", n=sizes, noise_variance=1, quantities=["information"], certify=True)
information = curves["information"]
small_ratios = [
    arb(float(value), float(error)) / arb(n).log() ** 2
    for n, value, error in zip(sizes, information.value, information.error, strict=True)
]
small_ratios[:3]

# %% [markdown]
# ## The same proof by `check`
#
# `check` carries out these steps for any analytic kernel, and chooses $\rho$ itself. It refutes the constant 1.5.

# %%
claims = ["information <= 1.55*log(n)^2", "information <= 1.5*log(n)^2"]
true_claim, false_claim = tw.check("se(0.3)", "uniform(0, 1)", claim=claims, n="2..inf", noise_variance=1).claims
print(true_claim.evidence)

# %%
assert sp.simplify(B - 16 * M) == 0
assert sp.expand(logdet_bound - (2 * v + v**2 / (2 * a))) == 0
assert all(coefficient.is_positive for coefficient in coefficients)
assert ratio_at_start < ball(constant)
assert information.error_kind == "bound"
assert all(small_ratio < ball(constant) for small_ratio in small_ratios)
assert (true_claim.verdict, false_claim.verdict) == ("proved", "refuted")
