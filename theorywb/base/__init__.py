"""The foundations that every other package uses. Nothing here knows about kernels or spectra.

Read `estimate` first: it defines a value with its error, which is what nearly every computation returns. `rounding`
bounds the rounding errors of its arithmetic, `decimals` prints it, and `delivery` converts it to the form that users
get. `errors` has the refusals and the notices, and `aliases` the names of common types. `isolation` keeps a public call
apart from other threads and from its caller's settings, and `files` makes sure that an output never replaces an input.
`text` and `terminal` make users' text harmless to show. `roots` has two searches along a line, and `linear_algebra` the
matrix routines that several solvers share.
"""
