"""Definite integrals in closed form: moments, the mass of a density, and the constant of Widom's law.

Read `definite` first. It holds `integrate` and the changes of variable. `terms` cuts the interval at the kinks and
multiplies the integrand out into standard terms, `search` tries the rules on one such term, and `table` holds the
integrals that the rules lead to. An integral outside the table has no closed form here, even if one exists.
"""
