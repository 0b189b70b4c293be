"""How smooth a true function is, as measured against the kernel. This decides how fast the bias of a learner falls.

The *target* is what the data come from: a function θ, a list or formula of its coefficients, or a *teacher*, which is a
second kernel from which θ is drawn. Let θ_k be its coefficient on the eigenfunction with the eigenvalue λ_k; under a
teacher, θ_k² is the mean over the draws. A learner leaves the share 1/(1 + zλ_k) of that mode unlearnt, where z grows
with the number of samples. So the bias, and the bounds for one true function, follow from the *resolvent sum*

    S(z) = Σ θ_k²/(1 + zλ_k)^j,     with j = 2, or j = 1 for the bound on the cumulative risk.

This package finds the leading term of S at large z. As a rule it is a multiple of z^−γ, and a smoother target has a
larger γ. Since S cannot fall faster than z^−j, the rate *saturates* at γ = j. Start with `law`, which holds the answer,
and then `choose`, which picks among the ways to find it:

    coefficients, decay     from coefficients that the user gave
    roughness, in_space     from the steps, kinks and boundary values in a formula, on the line and beyond it
    rough_law               what those two share
    span                    from whether a kernel of finite rank can represent the target
    fit                     by fitting a power of z to computed values of S
    parts                   splits a target, so that a faint part cannot hide from that fit
"""
