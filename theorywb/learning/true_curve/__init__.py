"""The true learning curve, which joins simulation at small n to the theory at large n.

No formula in the eigenvalues gives the true error while the data are few, and no simulation reaches an enormous n. So a
value comes from the first of these sources that applies, and never leaves its proved bounds.

1. The bounds, if they are closer together than the tolerance.
2. A simulation at that n, if one fits the budget. Such an n is an *anchor*.
3. Interpolation between anchors, if more n were asked for than can each be simulated.
4. Extrapolation from the last anchors, along the theory's prediction.

Start with `evaluation`, which makes that choice. `anchors` decides where to simulate and for how long. `guide` has what
the theory says, which `interpolation` and `extrapolation` use to give `ranges`.
`under_test` adapts the extrapolation to test inputs of another distribution. `ridgeless` knows when a mean is infinite.
"""
