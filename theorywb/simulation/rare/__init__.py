"""Rare data sets, which a simulation may never draw, and which can yet dominate an average.

A standard error knows only what was drawn. This package estimates what was not, so that the error can be widened or
the data sets drawn again. Start with `events`, which decides that. `effects` predicts roughly how much each rare event
changes a quantity, and `tilting` is the importance sampling that makes those events common. `heavy_tails` covers rare
data sets that no event describes, from the power law of the largest values that were seen.
"""
