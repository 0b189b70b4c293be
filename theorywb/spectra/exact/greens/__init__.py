"""Kernels that are Green's functions of differential equations with constant coefficients, under a uniform density.

On each side of the diagonal such a kernel is a sum of products of powers and exponentials, and its two formulas differ
by a function of x − y. The Wiener, bridge, Ornstein–Uhlenbeck, spline and half-integer Matérn kernels are examples.
Their integral equation reduces to a finite linear system, and det(I + zK) to a ratio of two small determinants.

Read `system` first, which explains that reduction and defines the symbols that the other modules use. `formulas` and
`explicit` work it out in symbols, `balls` evaluates it in ball arithmetic, and `closed_form` puts them together.
"""
