"""Wiener, bridge and Ornstein–Uhlenbeck kernels under densities that are powers, linear functions or exponentials.

Such a kernel is a product u(min(x, y))·v(max(x, y)), and its integral equation is a differential equation of the second
order with the density in a coefficient. For these densities, Bessel or Airy functions solve it.

Read `closed_form` first, for the method. `structure` reads the kernel's factors and the density's pieces from their
formulas, and `solutions` solves the differential equation from each end of the interval.
"""
