"""Proved errors for the eigenvalues of kernels that have no closed form.

The numerical solvers estimate their errors by comparing two discretisations. The methods here replace that comparison
by a theorem, whose hypotheses they check in ball arithmetic. They share no discretisation with those solvers.

Read `certifier` first. It sorts a problem into one of two classes, and decides when a proof is worth its time.

- `analytic` takes a kernel that is analytic, in up to three dimensions. It uses Nyström's method, with a quadrature
  rule from `panels` and `gauss`. The parts of the support that the rule leaves out are bounded in `ends`.
- `kinked` takes a kernel of one input that is analytic on each side of the diagonal x = y.

Both find the smooth formula that holds on each part of the support with `pieces`, bound it in the complex plane with
`ellipses`, and enclose the eigenvalues of a matrix with `matrices`. `decay` bounds all the later eigenvalues by a
formula, which lets `check` prove a claim for every n.

All the theorems assume that the kernel is positive semidefinite, and that the density is nowhere negative.
"""
