"""Gaussian-process classification: class labels whose probabilities are a sigmoid or softmax of latent functions.

Read `classify` first: it follows a fit from the user's labels to the result, which `classifier` holds and `picture`
draws. `labels` numbers the classes, and `links` turns latent values into probabilities.

The posterior of the latent values is not normal, and is treated in two ways. To choose the kernel's parameters it is
replaced by Laplace's approximation, in `laplace`, whose linear algebra is in `curvature`. To predict it is sampled by
the Hamiltonian Monte Carlo of `hamiltonian`. `latent_posterior` does that at the fitted parameters. For a Bayesian fit,
`latent_mcmc` samples the parameters too, and `latent_draws` predicts from its draws.
"""
