"""Learning curves by Monte Carlo. Nothing here uses a spectrum, so that a simulation can check the theory.

Only the inputs of a data set are drawn; the noise and a function from the prior are integrated out exactly.

Start with `run`, which leads from the user's question to the answer, and `quantities`, which defines what is measured.
`design` lays out an `experiment`, which measures many `data_sets` and pools the results. `sampling` has the random
numbers, and `workers` the processes that share the work. `logistic` simulates the sigmoid model of classification.

Three packages do the mathematics. `cells` stratifies the inputs, so that test inputs miss nothing that is rare.
`engines` computes the posteriors. `rare` judges whether rare data sets were missed, and draws them by importance
sampling. `plans` runs experiments with that allowance. `adaptive` builds on all this to simulate to a tolerance.
`pointwise` gives the error at each of some points, in place of its average.
"""

from theorywb.simulation.run import simulate_problem

__all__ = ["simulate_problem"]
