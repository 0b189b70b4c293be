"""Spectra that the user gives directly, as a list of eigenvalues or as a formula λ(k), with no kernel behind them.

Start with `reading`, which turns the user's argument into a Source. A list becomes the `FiniteSource` of `finite`, and
a formula the `FormulaSource` of `source`. The formula may have breaks, late bumps and oscillations, and three modules
deal with those. `classes` splits a periodic formula into residue classes that do not oscillate, `terms` locates the
features of one class and bounds its values, and `blocks` sums the tail of a formula that cannot be made smooth.
`growth` derives the growth of D(z) = Σ log(1 + zλ_k) from the formula's decay. `weighted` does the same job as this
package for a true function: it pairs coefficients θ_k that are given directly with the eigenvalues of any spectrum.
`constants` keeps the digits of any constant in a formula whose terms cancel.
"""
