"""Opper's paper and Loh's slides: the claims that `verify` checks, and the figures that `reproduce` draws.

The paper is M. Opper's "Regression with Gaussian Processes: Average Case Performance", and equation numbers in this
package are its own. The slides are W. W. Loh's, on R. M. Neal's models. Throughout, s is the noise variance, z = n/s,
θ* is the true function, and f is the density of the inputs.

Start with `evidence`, which says what a claim is and how its verdict follows from its checks. `claims/` has the claims,
and `audit` runs them. `figures/` has the figures, which `plate` describes and `reproduction` writes to a folder. Both
take the paper's two problems from `examples`. The other modules supply calculations that are independent of the
workbench's own (`integrals`, `small_model`, `sampling`), and the material of single figures.
"""
