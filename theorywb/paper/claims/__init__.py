"""Every claim that `verify` checks, in the order of the sources.

Each module covers some sections of the paper, or the slides. It has a function for each claim, which returns its
`Evidence`, and it ends in a list `CLAIMS` that quotes the claims as they are printed. To add a claim, write its
function and list it there. Start with `bayes`.

The paper's notation is used throughout. θ is a function drawn from the prior μ, and θ* is the true one. Their weights
in the eigenbasis are w and w*. L_n is the expected log loss on the n-th sample, and the risk R_n is the sum of the
first n losses. ε₁ and ε₂ are two errors of the Gibbs algorithm.
"""

from theorywb.paper.claims import bayes, gibbs, risk, slides, worked

CLAIMS = (*bayes.CLAIMS, *risk.CLAIMS, *gibbs.CLAIMS, *worked.CLAIMS, *slides.CLAIMS)
