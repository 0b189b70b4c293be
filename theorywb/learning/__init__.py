"""The public functions that stand above both the theory and the simulation, which must not import each other.

Start with `samples`, which says how many samples bring the error down to a target. It takes the counts from `counts`
for the Bayesian learner with constant noise, and from `crossings` for any other learner. `simulate` is the public entry
to Monte Carlo learning curves; it asks the theory for the best ridge, and leaves the rest to the package `simulation`.
"""
