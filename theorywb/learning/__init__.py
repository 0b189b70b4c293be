"""The public functions that stand above both the theory and the simulation, which must not import each other.

Start with `curve`, which gives the true learning curve. The package `true_curve` finds its values, and `curve_result`
shows them. `samples` says how many samples bring that curve down to a target. It takes its proved counts from `counts`
for the Bayesian learner with constant noise, and from `crossings` for any other learner; `true_count` finds its
estimate, and `samples_result` shows all three. `simulate` is the public entry to plain Monte Carlo learning curves; it
asks the theory for the best ridge, and leaves the rest to the package `simulation`.

If the training inputs are chosen and not random, the package `designs` makes them and computes their errors, and
`design_curve` and `design_samples` give the results. `pointwise` has the error as a function of the input, for both
kinds of training inputs, and `canvas` chooses the points at which it is drawn.
"""
