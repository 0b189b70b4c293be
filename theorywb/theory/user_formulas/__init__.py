"""What can be said about a user's own formula, such as sum(lambda_k^2) or mse_lower/information.

`theory.language` reads such a formula into ingredients: sums over the eigenvalues, derivatives of D, single eigenvalues
and named quantities. Start with `values`, which evaluates them and the formula. `closed` rewrites a formula in terms of
D, and writes it out where the spectrum has a closed form. `convergence` decides whether a sum is finite at all. The
leading term of a formula is found in the package `rates`.
"""
