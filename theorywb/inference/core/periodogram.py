"""The periods that the data suggest for the sines and cosines in a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp
from scipy import fft, ndimage

from theorywb.formulas.symbols import DISTANCE
from theorywb.inference.core.gram import Pairs
from theorywb.inference.core.parametric_kernel import Family

_OVERSAMPLING = 16  # frequencies in the width of a peak
_WIDEST_BAND, _NARROW_BAND = 8192, 1024  # in cycles over the range of the times
_HARMONICS = (1, 2, 3, 6)
_PEAKS = 8  # for each number of harmonics
_MULTIPLES = np.array([2, 3, 4, 5, 6, 7, 3 / 2, 4 / 3])  # of a period, which fit the data nearly as well as it does


@dataclass(frozen=True, eq=False)
class Period:
    """A parameter θ that alone sets the frequency of a sine or cosine, to `rate` θ^`power` cycles over the data."""

    rate: float
    power: float
    peaks: np.ndarray  # of the periodogram, the likeliest first
    aliases: np.ndarray  # shifts of frequency that keep the phases of most times, as whole days do for daily bursts

    def suggested(self) -> np.ndarray:
        return (self.peaks / self.rate) ** (1 / self.power)

    def rivals(self, theta: float) -> np.ndarray:
        """The suggested values, and those that are easily mistaken for this one."""
        f = self.rate * theta**self.power
        near = np.concatenate([f * _MULTIPLES, f / _MULTIPLES, f + self.aliases, f - self.aliases])
        near = near[(near > 0.5) & (near < 1.01 * max(f, self.peaks.max()))]
        return (np.concatenate([self.peaks, near]) / self.rate) ** (1 / self.power)


def periods(family: Family, points: np.ndarray, signal: np.ndarray) -> dict[int, Period]:
    """By the index of the parameter."""
    found, space = {}, family.kernel.space
    for wave in sorted(family.expr.atoms(sp.sin, sp.cos), key=sp.default_sort_key):
        phase = wave.args[0]
        own = [i for i, symbol in enumerate(family.symbols) if phase.has(symbol)]
        axes = [i for i, (x, _) in enumerate(space.pairs) if phase.has(x) or phase.has(DISTANCE)]
        if len(own) != 1 or own[0] in found or not axes or not np.ptp(x := points[:, axes[0]]):
            continue
        # The phase at a step of 1 and at no step, since it need not start from 0.
        unit_step = np.outer([1, 0], np.eye(space.dim)[axes[0]]), np.zeros((2, space.dim))
        pair = Pairs(replace(family, kernel=replace(family.kernel, expr=phase)), *unit_step)
        speed, doubled = (np.ptp(pair.values(np.full(len(family.symbols), theta))) for theta in (1.0, 2.0))
        t = (x - x.min()) / np.ptp(x)
        if 0 < speed < np.inf and 0 < doubled < np.inf and speed != doubled and len(peaks := _peaks(t, signal)):
            turn = np.pi if family.expr.xreplace({wave: -wave}) == family.expr else 2 * np.pi  # sin² repeats after π
            found[own[0]] = Period(speed * np.ptp(x) / turn, np.log2(doubled / speed), peaks, _aliases(t))
    return found


def _peaks(t: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """For times in [0, 1], up to the Nyquist frequency of the closest two. If irregular, that is far above n/2.

    Between bursts there may be too many cycles to scan. The gaps are then shortened, which keeps the broad shape of the
    periodogram, and the true times are scanned near its peaks.
    """
    distinct, place = np.unique(t, return_inverse=True)
    gaps = np.diff(distinct)
    highest = min(0.5 / gaps.min(), 5 / np.quantile(gaps, 0.25))
    close = np.append(0, np.cumsum(np.minimum(gaps, 30 * np.quantile(gaps, 0.75))))[place]
    found = [_band(t, signal, 0.5, min(highest - 0.4, _WIDEST_BAND))]
    if highest > _WIDEST_BAND and close.max() < 0.5:
        broad = _band(close / close.max(), signal, 0.5, min(highest * close.max(), _WIDEST_BAND)) / close.max()
        found += [_band(t, signal, max(f - _NARROW_BAND / 2, 0.5), _NARROW_BAND)[:4] for f in broad[:12]]
    return np.array([f for _, f in sorted(pair for band in found for pair in enumerate(band))])


def _band(t: np.ndarray, signal: np.ndarray, lowest: float, width: float) -> np.ndarray:
    """The frequencies in a band at which the periodogram, summed over a few harmonics, peaks; the likeliest first."""
    ranked: list[tuple[int, int]] = []
    for wiggle in _detrended(t, signal):
        sums = np.cumsum([_power(k * t, wiggle, lowest, width) for k in range(1, _HARMONICS[-1] + 1)], axis=0)
        for height in sums[np.subtract(_HARMONICS, 1)]:
            tops = 1 + np.flatnonzero((height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:]))
            ranked += enumerate(tops[np.argsort(-height[tops], kind="stable")[:_PEAKS]])
    return lowest + np.array(list(dict.fromkeys(index for _, index in sorted(ranked)))) / _OVERSAMPLING


def _aliases(t: np.ndarray) -> np.ndarray:
    """In each octave, the highest peak of the spectral window, if it is high."""
    found = []
    for lowest in 2.0 ** np.arange(min(np.log2(0.1 / np.diff(np.unique(t)).min()), 30)):
        window = _power(t, np.ones(len(t)), lowest, min(lowest, _NARROW_BAND / 4))
        if window.max() > len(t) ** 2 / 2:
            found.append(lowest + window.argmax() / _OVERSAMPLING)
    return np.array(found)


def _power(t: np.ndarray, values: np.ndarray, lowest: float, width: float) -> np.ndarray:
    """|Σ v exp(−2πi f t)|² for f in a band, by one Fourier transform with the times rounded to an eighth of a cycle."""
    length = 2 ** int(np.ceil(np.log2(8 * _OVERSAMPLING * max(width, 64))))
    binned = np.zeros(length, dtype=complex)
    bins = np.round(t * length / _OVERSAMPLING).astype(int) % length
    np.add.at(binned, bins, values * np.exp(-2j * np.pi * lowest * t))
    return abs(fft.fft(binned, overwrite_x=True)[: int(_OVERSAMPLING * width) + 1]) ** 2


def _detrended(t: np.ndarray, signal: np.ndarray) -> Iterator[np.ndarray]:
    """The signal less a parabola, and less a running mean. On irregular times a trend leaks into every frequency."""
    powers = np.vander(t, 3)
    wiggle = signal - powers @ np.linalg.lstsq(powers, signal)[0]
    yield wiggle
    order = np.argsort(t, kind="stable")
    yield wiggle - ndimage.uniform_filter1d(wiggle[order], 7)[np.argsort(order)]
