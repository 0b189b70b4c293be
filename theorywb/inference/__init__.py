"""Gaussian-process models of data: regression, classification, and the files in which they are saved.

Start with `regression/fit.py`, which follows one fit from the user's arrays to a fitted model. `classification/` does
the same for class labels. Both rest on `core/`, which reads a kernel with free parameters, maximises a marginal
likelihood and samples the parameters' posterior. `storage` turns a saved file back into a model of either kind.

Throughout the package, "Rasmussen and Williams" is their book Gaussian Processes for Machine Learning (2006). A *row*
is one observation, and the *parameters* of a kernel are what the book calls its hyperparameters.
"""
