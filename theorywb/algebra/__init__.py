"""Symbolic algebra whose work is bounded by the size of the formula, for the closed forms, the rates and the proofs.

SymPy's `simplify`, `integrate` and `limit` can run for minutes, so the project uses the rules here in their place. A
rule gives an answer or declines, and none depends on a clock. Read `exact` first: it factors, tests for zero and does
linear algebra, in the quotients of polynomials that `field` defines. `radicals` has a slower test for zero, for
roots within roots.

`switches` finds where a formula can stop being smooth, and picks its smooth branches. `series` expands a kernel about
its diagonal, `asymptotics` finds the leading term of a formula at infinity, and `assumptions` records what those two
took for granted. `orders` compares orders of growth, `separation` separates variables, and `integrals/` finds definite
integrals in closed form.
"""
