"""Written derivations: the spectrum of a problem as a proposition with its proof, and the bounds that follow from it.

The closed forms themselves are found in `spectra.exact` and `spectra.sphere`. This package turns them into text that a
reader can follow and put into a paper, and checks each against numbers before it is shown. Read `derive` first: it is
the public function, and puts the parts together. The package `proofs` has the statement and the proof for each class of
problems. `consequences` writes what follows from any of them, namely the decay of the eigenvalues and each bound with
its expansion at large n. `summary` picks the results that a terminal and a notebook show. How sentences and formulas
are printed is left to the package `writing`.
"""
