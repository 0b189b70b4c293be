"""The leading term of each quantity as the number of samples n grows. The public `rate` and `check` are built on this.

The package `theory.growth` finds how D(z) = Σ log(1 + zλ_k) grows at large z, and this one draws the consequences. A
*law* is a statement "A ~ B", that the ratio of A to B tends to 1. Start with `large_n`, which sends each quantity down
one of three routes, and `results`, which holds the answers.

A quantity of the Bayesian learner, with a constant noise variance, has the leading term of a formula in D.

    logdet_terms      the terms of such a formula, from those of D
    closing           whether the bounds on both sides meet, so that the true error and risk have a rate too
    gain_growth       the growth that takes the place of D's for the worst-case information gain

A quantity of ridge regression depends on the ridge and on the true function.

    ridge_laws        its leading term in each regime of the ridge
    smoothness/       the law of the sum over the true function's coefficients, which gives the bias

A user's own formula gets its law from those of its ingredients.

    user_formulas     the search for that law, at all values of the parameters
    ingredient_laws   the law of each ingredient
    totals            the integral to which a user's sum tends
    remainders        the algebra that combines laws, and notices when what they leave out would decide the result

Under test inputs of another distribution, D is of no use.

    shifted/          the law of the error under the test inputs, and the rates that follow from it

The answers are shown in several formats.

    records           a quantity's `Rate`, and all else that the formats are written from
    groups            which quantities share a rate, and which rates come first
    caveats           what a reader must know before using them
    summary, details  the text for a terminal, without and with --verbose
    short_forms       how the summary shortens a formula
    typeset           the text for LaTeX and Markdown
    figure            the figure

`leading_terms` has the small steps between formulas and leading terms that the routes share.

Two helpers from other packages appear throughout. A `Leading` term keeps its powers of n, log n and log log n under the
keys LOG, LOG_LOG and LOG_LOG_LOG, since n^a = exp(a log n); its `direction` is 1, −1 or 0 as it tends to ∞, to 0 or to
a constant. `released` turns the fractions that are hidden from SymPy in exponents back into plain ones.
"""
