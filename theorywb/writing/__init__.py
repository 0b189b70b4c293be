"""Writing mathematics for a reader: one set of sentences and formulas, as plain text, Markdown and LaTeX.

Derivations and the notes of `rate` are built once, as sentences that hold SymPy formulas, and are then set in any of
the three formats. Nothing here does mathematics: it only decides how a formula looks.

Start with `sentences`, which has the steps and the propositions that other packages build. `relations` has their
displayed equations, and `notation` the symbols in those. `pages` sets steps as Markdown and LaTeX, `screen` sets them
for a terminal, and `abbreviations` gives names to long or repeated parts. Below them, `layout` breaks a formula into
lines of one of the `widths`, and `printers` prints one formula, with the sums and products of `arithmetic` in the order
that `ordering` chooses. `name_clashes` keeps a derivation's own symbols apart from the user's parameters. `cases`
tidies the conditions of a formula with cases, and `decimals` rounds its constants.
"""
