"""The spectrum of a kernel on the user's own rows of data, or of a Gram matrix.

The m rows are taken for a sample from a population. The eigenvalues of K/m estimate the population's, and every result
has a standard error. Read `source.py` first. `matrices.py` checks the input and builds the source. `modes.py` finds the
eigenpairs of a matrix, and `terms.py` uses a kernel's formula to find more of them than doubles would. `head.py` gives
the sums over those eigenpairs with their sampling errors, and `remainder.py` brackets what the eigenpairs leave out.
"""
