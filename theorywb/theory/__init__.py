"""What a spectrum says about learning: bounds on the error and the risk, their rates, and verdicts on claims.

Nearly all of it follows from D(z) = Σ log(1 + zλ_k) and its derivatives, where the λ_k are the eigenvalues, and z is
the number of samples n over the noise variance s. A setting is *plain* if s is a positive constant and the learner's
ridge equals it, so that the learner is the Bayesian one.

Start with `bounds`, the shortest public function. It reads its arguments into a `question.Question`, and evaluates the
quantities at each n. `rate` gives their leading terms at large n. The rest is arranged by job:

    quantities/     one record for each named quantity, which every command reads
    curves/         the values at a given n that need more than a formula in D
    shift/          the lower bound and the approximations under other test inputs; `shift_upper/` has the upper bounds
    growth/         how D grows at large z
    rates/          the leading terms that follow from that growth
    settling/       the n from which a leading term holds
    language        how a user's own formula is read
    user_formulas/  its value, its closed form, and whether its sums converge
    claims/         the verdicts of `check`
"""
