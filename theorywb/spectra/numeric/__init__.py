"""The numerical solver: any kernel under any density, without a closed form."""

from theorywb.spectra.numeric.spectrum import NumericSpectrum

__all__ = ["NumericSpectrum"]
