"""Kernels that rotations leave unchanged, under the uniform distribution on the unit sphere of R^d.

Such a kernel is a function κ(t) of t = x·y, which we call its *profile*. Its eigenfunctions are the spherical
harmonics. By the Funk–Hecke formula, the m_k harmonics of the *degree* k share the eigenvalue λ_k = E[κ(t) P_k(t)],
where P_k is the Gegenbauer polynomial with P_k(1) = 1 (Atkinson and Han, Spherical Harmonics, 2012, Theorem 2.22). The
two *poles* are the pairs x = y and x = −y, at which t is ±1. Since P_k(−1) = (−1)^k, the even and the odd degrees may
behave differently, and the *parity* of a degree is k mod 2.

Read `source` first, which turns the other modules into the stages of a spectrum.

| Step | Modules |
|---|---|
| Read the kernel | `invariance` says whether it belongs here, and `profile` evaluates κ. |
| Analyse κ | `features` finds its kinks and narrow peaks, and `poles` its singularities at the poles. |
| Find λ_k up to some degree | `polynomial` is exact. Otherwise `tables` refines `funk_hecke` on the `rules`. |
| Continue to all degrees | `tail` fits power laws. For a narrow peak, `high_degrees` sums `polar_integrals` first. |
| Derive rates | `growth` gives the leading term of D, and `decay` that of λ_k. |
| Expand functions | `degrees` gives the eigenfunctions, and `powers` the power of a true function in each degree. |
"""
