"""Kernels that do not factor, on two or three independent inputs."""
