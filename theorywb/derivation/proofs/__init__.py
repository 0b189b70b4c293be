"""The spectrum of a problem as a proposition with its proof, for a reader. Its formulas are checked first."""
