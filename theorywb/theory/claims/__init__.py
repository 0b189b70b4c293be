"""Judging a user's claims about a spectrum, such as "information <= sqrt(n)/2" or "lambda_k ~ 1/(pi*k)^2".

A claim is about every value of its *variables* (n, z and k) and of its *parameters* (any other symbol, such as a length
scale or the noise variance). Its verdict is "proved", "refuted" with a counterexample, "holds" if a search of the whole
range finds no counterexample, or "undecided" if a part of the range cannot be searched.

Start with `checking`, which has the public `check`. It reads each claim (`statement`, `manuscript`) and returns the
`verdicts`, whose `records` are shown by `summary`. An identity or an inequality goes to `relations`, which first tries
`proofs` (by `identities` or by `interval_proofs`) and then searches for a counterexample. A claim with ~, Theta, O, o
or Omega goes to `limits`, which compares the `leading_terms` of its sides.

An inequality that still needs the spectrum goes to `spectral_proofs`. That uses proved `spectrum_values` on the near
part of its range, and bounds on all the eigenvalues (`takeover`, `rays`) on the far part. The same bounds prove
`upper_orders`, and `true_values` has the bounds that stand in for the true error and risk.

The search has three levels:

- `comparison` evaluates both sides at one point. It gets the problem at given values of the parameters from
  `instances`, and single eigenvalues from `eigenvalue_list`.
- `scan` follows one variable over its whole range. `between_points` and `monotonicity` say what can happen between its
  points, `ends` says what happens beyond them, and `search_record` notes what was tried.
- `parameters` repeats the scan over the `valid_ranges` of the parameters.

The last two levels work alike. Each lays a `margin_grid` over a `search_range`, adds the `special_points` of the
formulas, and refines the grid wherever the `margins` show that the inequality comes close to failing.

The user's assumptions on the parameters narrow every range, and `assumed_proofs` tries the proofs that need them.

An inequality with an `unknown_constant` goes to `best_constant`. That alternates between the ordinary judgement and a
climb to the `hardest_position`, at which the `needed_values` of the constant are most demanding.
"""
