"""Periodic stationary kernels, under a uniform density on a whole number of periods.

The operator is then a convolution on a circle. Its eigenfunctions are sines and cosines, and its eigenvalues are the
kernel's Fourier coefficients. A *harmonic* is the number j of cycles that such a wave has on the interval.

Read `closed_form` first. `profile` rewrites the kernel as a function of the cosine of one angle, `rules` gives the
Fourier coefficients of that function as formulas, and `sums` sorts and sums them in ball arithmetic.
"""
