"""The numerical solver on its own, for tests of its estimated errors."""

import theorywb as tw


def solved(kernel, density, **options):
    """Return a Spectrum that uses neither a closed form nor a proof, either of which would take the solver's place."""
    spectrum = tw.spectrum(kernel, density, method="numeric", **options)
    spectrum._source.certifier = None
    return spectrum
