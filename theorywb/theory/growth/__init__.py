"""How D(z) = Σ log(1 + zλ_k) grows at large z. Every rate in the number of samples follows from this growth.

Start with `search`. It takes the law that a spectrum derives for itself and checks it against the eigenvalues, or else
has a law fitted. `fitted_laws` has the forms that a fitted law may take, and `decay` the regressions that fit them.
Those two use only resolved eigenvalues, and never the model of the tail, so that they can serve as a check on it.
"""
