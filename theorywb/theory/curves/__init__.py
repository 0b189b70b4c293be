"""The values of a learning curve at a given number of samples, for the quantities that are more than a formula in D.

Start with `curve`, whose `Curve` holds a spectrum, a learner and the sums that the quantities share. `bayes` has the
bounds and approximations for the learner that knows the prior and the noise. It draws on `local` for the bounds that
become tight at large n, which `local_variance` prepares, and on `gain` for the worst-case information gain. `ridge`
predicts the error of any ridge on a given true function, and `noise_free` covers observations without noise.

The package `quantities` gives these values their names.
"""
