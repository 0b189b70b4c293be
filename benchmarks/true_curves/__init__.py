"""Seeded problems with their true learning curves, against which benchmarks/curve_coverage.py judges `curve`.

Nothing in this package imports theorywb, so the two share no mistake in a kernel, a sampler or a solver.

    kernels.py, inputs.py   the kernels and the distributions of the inputs, each with its spelling in theorywb
    problem.py              a problem, and the errors of one data set
    dense.py                one data set by a Cholesky factor, for any kernel
    markov.py               one data set by a banded system, for Markov kernels on the line
    features.py             one data set of counts on a fine grid, for smooth kernels at any n
    designs.py              random data sets, with the devices that reduce the variance of their average
    averaging.py            the average over data sets, with its standard error
    tuning.py, held_out.py  the two sets of problems
    references.py           computing and storing the averages, in tuning.csv and held-out.csv
"""
