"""A user's own formulas in sums over the spectrum: their language, values, closed forms and leading terms."""
