"""The eigenvalues of a kernel under a distribution of inputs, all infinitely many of them.

Read `choose` first, and follow a call of `spectrum` from there. It reads the arguments into a `Subject` (`subject`).
The table in `geometries` then picks the solver for that kind of inputs, which is a `Source` as `core` defines it. The
user gets a `Spectrum` (`public`), whose methods put questions to the Source. `listing` makes the table of its leading
eigenvalues, `picture` draws them, and `shares` counts the modes that hold a share of the trace.

Each solver is a package. `exact` has the closed forms on the line, and `line` the numerical solver there. In several
dimensions, `product` takes kernels that are products over the coordinates, `sphere` those that rotations leave
unchanged, and `multivariate` all others. `sample` takes rows of data, and `given` eigenvalues that a user supplies.
`laws` and `sums` derive how the eigenvalues fall from the kernel's formula, without computing them.
"""
