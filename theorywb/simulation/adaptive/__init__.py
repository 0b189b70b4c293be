"""Simulations that run until they reach a tolerance or use up a budget, as the true learning curve needs them.

`simulate` draws a fixed number of plain data sets, which makes it a simple check on everything else. Here the aim is
the least error for a given amount of work. Work is counted in seconds by the engines' formulas, and never by a clock,
so a seed always gives the same answer.

Start with `simulator`, which plans a `measurement` for some numbers of samples, and `budget`, which shares the work
among measurements by their `costs`. `independent` measures any problem on plain data sets. On the line, `ordered` does
far better, by drawing the gaps between the sorted inputs (`ordered_data_sets`). It uses quasi-random numbers, draws the
wide gaps that cause most of the error more often (`gap_tilts`), and merges inputs that the kernel cannot tell apart
(`lumping`). Around test inputs that lie in only a few places, it also draws fewer or more inputs (`local_tilts`).
"""
