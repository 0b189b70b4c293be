"""The solver for kernels that do not factor, on two or three independent inputs with one density.

Read `source.py` first, and then `discrete.py`, which chooses the discretisation. A stationary kernel gets Galerkin's
method (`galerkin.py`). Any other gets Nyström's (`nystrom.py`), on tensor Gauss rules (`rules.py`) whose axes are cut
at the features of the formulas (`cuts.py`). `differences.py` finds terms that are too fine for either, and `modes.py`
holds the eigenvalues with their errors. `kink.py` reads the kernel's kink, from which `weyl.py` and `tail.py`
continue the eigenvalues by Widom's law. `moments.py` is a solver of its own, for kernels of finite rank in any
dimension.

Some words recur. The *effort* is 0 for a quick attempt and 1 for a finer one, and an *order* is the number of nodes or
polynomials on an axis. A *rival* is a second computation of the same number, whose difference from the first gives the
error. A *trend* is a part of the kernel that has finite rank and dwarfs the rest, as 1e12·x·y does beside a Matérn
kernel. In one sum of doubles it would round the rest away, so the two are kept apart.
"""
