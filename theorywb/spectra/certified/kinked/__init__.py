"""Proved eigenvalues of a kernel of one input that is analytic on each side of a kink on the diagonal x = y.

The method is that of Rayleigh and Ritz. The kernel's operator T is projected on piecewise polynomials, and all that the
projection misses is bounded too. That gives upper bounds as well as the usual lower ones. The modules are listed in the
order in which they work.

- `segments` cuts the support at the breaks of the formulas, and finds the analytic formula that holds on each part.
- `subintervals` halves those parts until polynomials of a modest degree approximate the kernel and the density.
- `interpolation` finds such polynomials, with proved errors.
- `blocks` and `projection` compute the projected operator, and the norms of the rest, from the polynomials.
- `rotation` brings the projected operator to a diagonal form.
- `ritz` has the theorems, which turn the result into bounds on the eigenvalues and on their sums.
- `method` chooses the number of polynomials and their accuracy for a request.

Throughout, the kernel is assumed to be symmetric and positive semidefinite, and the density to be nowhere negative.
"""

from theorywb.spectra.certified.kinked.method import KinkedMethod

__all__ = ["KinkedMethod"]
