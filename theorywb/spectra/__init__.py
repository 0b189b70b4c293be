"""The eigenvalues of a kernel under a density, all infinitely many of them."""
