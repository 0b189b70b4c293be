"""Gaussian-process models of data."""
