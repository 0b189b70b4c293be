"""Where a formula is not smooth, where it changes quickly, and how large it gets: read from enclosures, not samples.

`enclosure` bounds a formula over a box, `zeros` isolates the roots of one, and `survey` finds its breaks, peaks and
supremum along one variable. `kernel` does that for a kernel on the line. A callable has only `edges`, which samples.
"""
