"""The spectrum under the empirical distribution of the user's own inputs."""

from theorywb.spectra.empirical.sources import empirical_spectrum, gram_spectrum

__all__ = ["empirical_spectrum", "gram_spectrum"]
