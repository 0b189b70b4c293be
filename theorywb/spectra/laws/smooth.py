"""The laws for a smooth stationary kernel under light tails.

With log S(ω) ~ −c|ω|^α and log f(x) ~ −a|x|^β, the law depends on u = 1/α + 1/β. A bounded support has β = ∞, and a
band-limited kernel α = ∞. L stands for log z.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import mpmath as mp
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import Values
from theorywb.model.kernels.stationary import Metric
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.laws import analytic
from theorywb.spectra.laws.levels import (
    Factor,
    Level,
    NoLawError,
    phase_space_law,
    sign,
    unit_ball,
    volume_factor,
)
from theorywb.spectra.laws.tails import Axis

_SETTING = (
    "For a stationary kernel with the spectral density $S$, where $log S(ω) ~ -c|ω|^α$ and $log f(x) ~ -a|x|^β$ with "
    "$u = 1/α + 1/β$"
)
_FACTORIAL = Theorem(f"{_SETTING} below 1, $log λ_k ~ -2(1 - u) k log k$.", is_proved=False)
_GEOMETRIC = Theorem(f"{_SETTING} equal to 1, the eigenvalues fall geometrically.", is_proved=False)
_PERIODIC = Theorem(
    "A periodic kernel has about as many eigenvalues above $λ$ as it has Fourier coefficients above $λ$, if the inputs "
    "cover a period or the kernel is entire.",
    is_proved=False,
)
_COMPARISON = Theorem("The spectral density of the radial kernel lies between two such products.", is_proved=False)
_SQUARE, _OVER_LOG = Order(logs=sp.Integer(2)), Order(logs=sp.Integer(2), log_logs=sp.S.NegativeOne)


def smooth_law(spectrum: Level, axes: Sequence[Axis], metric: Metric, values: Values) -> Growth:
    """`spectrum` is the level of the kernel along a line, and `axes` has one entry for each input."""
    dim = len(axes)
    if all(sign(spectrum.logs + axis.level.logs - 1) > 0 for axis in axes):
        own = Level(
            unit_ball(dim) * (spectrum.size / 2) ** dim * volume_factor(metric), Order(logs=dim * spectrum.logs)
        )
        return phase_space_law([Factor(own, lambda _: (sp.nan, 0)), *(axis.factor for axis in axes)], dim)

    def product(stretch: sp.Expr) -> Growth:
        sizes = (spectrum.size * sp.sqrt(weight) * stretch for weight in metric)
        lines = [_on_a_line(spectrum._replace(size=size), axis) for size, axis in zip(sizes, axes, strict=True)]
        if dim == 1:
            return lines[0]
        found = Growth.product([(line, 1) for line in lines], values)
        return replace(found, theorem=found.theorem + _COMPARISON)

    # |ω|^α lies between Σ|ω_a|^α and the same sum of the ω_a over this.
    stretch = sp.S(dim) ** (spectrum.logs - sp.S.Half)
    low, high = map(product, sorted([sp.S.One, stretch]))
    return Growth.between(low, high, float(max(stretch, 1 / stretch) ** dim))


def _on_a_line(spectrum: Level, axis: Axis) -> Growth:
    u = spectrum.logs + axis.level.logs
    if sign(u - 1) < 0:
        return Growth([(1 / (4 * (1 - u)), _OVER_LOG)], theorem=_FACTORIAL)
    if sign(u - 1) > 0:
        return phase_space_law([Factor(spectrum, lambda _: (sp.nan, 0)), axis.factor], 1)
    if not axis.tails:
        longest = sp.Max(*(b - a for a, b in axis.support))
        low, high = (_in_a_strip(2 / spectrum.size, length) for length in (longest, axis.hull))
        return Growth.between(low, high, float((axis.hull / longest).xreplace(axis.values)))
    longer = sp.Max(*(tail.size for tail in axis.tails if tail.logs == axis.level.logs))
    if spectrum.logs == 0:  # the same operator, with x and ω exchanged
        symmetric = _in_a_strip(1 / longer, spectrum.size)
    elif spectrum.logs == sp.S.Half:
        symmetric = _gaussian(spectrum.size**2 / 16, 1 / longer**2)
    else:
        raise NoLawError("The eigenvalues fall geometrically, at a rate for which no formula is known here.")
    # One tail alone has at least the even eigenfunctions of two.
    return symmetric if axis.tails == axis.tails[:1] * 2 else Growth.between(symmetric.scaled(sp.S.Half), symmetric, 2)


def _geometric(decay: sp.Expr, error: float = 0.0) -> Growth:
    """For eigenvalues that fall by the factor exp(−decay)."""
    return Growth([(1 / (2 * decay), _SQUARE)], relative_error=error, theorem=_GEOMETRIC)


def _in_a_strip(gamma: sp.Expr, length: sp.Expr) -> Growth:
    """On an interval, with log S ~ −γ|ω|, the decay is πK′(κ)/2K(κ) for the modulus κ = tanh²(π length/4γ)."""
    angle = sp.pi * length / (4 * gamma)
    if not angle.is_number:
        return _geometric(sp.pi * sp.elliptic_k(1 - sp.tanh(angle) ** 4) / (2 * sp.elliptic_k(sp.tanh(angle) ** 4)))
    with mp.workdps(30):
        modulus = mp.tanh(as_mpf(angle)) ** 2
        complement = mp.sech(as_mpf(angle)) * mp.sqrt(1 + modulus)
        return _geometric(sp.Float(mp.pi / 2 * mp.agm(1, complement) / mp.agm(1, modulus), 17), 1e-14)


def _gaussian(b: sp.Expr, a: sp.Expr) -> Growth:
    """As for the kernel exp(−br²) under the density exp(−ax²)."""
    return _geometric(sp.log(1 + a / (2 * b) + sp.sqrt(a**2 / (4 * b**2) + a / b)))


def periodic_law(profile: sp.Expr, period: sp.Expr, axis: Axis) -> Growth:
    """Its coefficients fall like exp(−2πγj/period), or else like j^(−j/m) where log k(iy) grows as e^(2πmy/period)."""
    if (gamma := analytic.strip(profile, axis.values)) is None:
        if (rate := analytic.exponential_rate(profile)) is None:
            raise NoLawError("How fast the kernel's Fourier coefficients fall cannot be read from its formula.")
        return Growth([(rate * period / (2 * sp.pi), _OVER_LOG)], theorem=_PERIODIC)
    if not any((b - a - period).is_extended_nonnegative for a, b in axis.support):
        raise NoLawError("The law for this periodic kernel needs inputs that cover a whole period.")
    return Growth([(period / (2 * sp.pi * gamma), _SQUARE)], theorem=_PERIODIC)
