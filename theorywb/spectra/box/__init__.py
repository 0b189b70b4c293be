"""Kernels that do not factor, on two or three independent inputs."""

from theorywb.spectra.box.spectrum import box_spectrum

__all__ = ["box_spectrum"]
