"""The growth of D for a stationary kernel, from the formulas of the kernel and the density."""

from theorywb.spectra.laws.choose import stationary_growth
from theorywb.spectra.laws.levels import NoLawError
from theorywb.spectra.laws.regions import tail_levels

__all__ = ["NoLawError", "stationary_growth", "tail_levels"]
