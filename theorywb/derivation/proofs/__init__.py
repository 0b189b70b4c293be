"""The statement and the proof of the spectrum, for each class of problems that has a closed form.

Read `derived_spectrum` first, for the record that every derivation returns and for the shared notation. Then read
`gaussian`, which is the shortest derivation with a proof. `choose` picks the derivation of a problem, and `setting`
writes the opening that all share: the kernel, the inputs and the range of the parameters.

On the line, there is a derivation for each class of `spectra.exact`: `finite_rank`, `gaussian`, `periodic`, `bessel`
and `greens`. The last is the longest. It finds its frequency equations in `frequencies`, with the help of
`wave_symbols`, locates their roots in `location`, and has its sentences in `greens_steps` and `greens_determinant`.
`families` checks frequency equations against computed eigenpairs.

Beyond the line there are `product` and `sphere`, whose integrals are done in `funk_hecke`. Last, `given` is for
eigenvalues that the user supplies.
"""
