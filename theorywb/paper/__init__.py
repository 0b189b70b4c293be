"""Opper's paper and Loh's slides: the claims that `verify` checks and the figures that `reproduce` draws."""
