"""Proved upper bounds on all the eigenvalues at once, as formulas. They carry a proof of `check` to infinity.

A solver encloses finitely many eigenvalues, and so D(z) = Σ log(1 + zλ_k) only up to some z. The bounds here are less
sharp, but hold for every k and every z. Their constants are exact fractions that were rounded the safe way.

Read `bounds` first. It has the two kinds of bound, and derives from each what follows for λ_k, D and its derivatives.
`analytic` and `kinked` find such bounds from a kernel's formula, and `choose` picks the method for a spectrum.
"""
