"""Judging a user's claims about a spectrum.

Start with `checking`, which reads each claim into a `Statement`. An identity or an inequality goes to `relations`,
which tries `proofs` and then searches for a counterexample. A claim about a limit goes to `limits`.

The search has three levels. `comparison` evaluates both sides at one point, `scan` follows one variable over its whole
range, and `parameters` repeats that over the range of each parameter. Both of the last two use `refinement`.
"""
