"""From which n a leading term stays within 10% of its quantity. This is the `settles_at` of a rate.

Start with `search`, which compares the two over many decades of n. It takes its sums over the spectrum from `table`,
which interpolates between a few quick ones. `second_scales` finds the features of a problem that count only at a large
n, and could undo a leading term that seems to have settled.
"""
