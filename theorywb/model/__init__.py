"""The problem that a user poses: a kernel, a distribution of inputs, the noise, and perhaps a true function.

This package reads a problem and checks it. It finds no eigenvalues. Read `problem` first, which has the class that the
rest of the workbench receives, and then `inputs.base`, which lists what can be asked of the inputs.

    kernels/         kernels, and what their formulas show about them
    densities/       densities of one input
    inputs/          the kinds of inputs: the line, independent coordinates, the sphere, rows of data…
    keywords         the keywords that the public functions share; `aliases` names the types of their values
    arguments        the decorator that checks those keywords
    reading          from the keywords to a Problem, with `joint_densities` and `parameters` for two of the steps
    setting          the likelihood, the noise variance and the ridge
    targets, truth   what is to be learnt, if it is not a draw from the prior
    shift            test inputs that have a distribution of their own, which `shift_reading` reads
    designs          training inputs that are chosen; `points` reads those and any other list of points
    folding          a periodic problem, reduced to one period
"""
