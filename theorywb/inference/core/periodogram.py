"""The periods that the data suggest for the sines and cosines in a kernel.

As a function of a period, the evidence has a great many narrow maxima, and a climb finds the right one only from very
near it. The periodogram |Σⱼ yⱼ exp(−2πi f tⱼ)|² of the signal y says where to start. Here the *times* t are one input,
rescaled to [0, 1], so a frequency f is in cycles over the range of the data, and a peak is about 1 wide.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp
from scipy import fft, ndimage

from theorywb.formulas.symbols import DISTANCE
from theorywb.inference.core.gram import PointPairs
from theorywb.inference.core.parametric_kernel import ParametricKernel

# The numbers in this module are tuned, not derived. They affect only which periods are tried, since the evidence itself
# judges between those. More candidates, or wider bands, cost time.
_LOWEST_FREQUENCY = 0.5  # with less than half a cycle in the data, a period cannot be told from a slow drift
_OVERSAMPLING = 16  # frequencies that are computed within the width of a peak
_WIDEST_BAND = 8192  # of the frequencies in one scan, which sets the length of its Fourier transform
_NARROW_BAND = 1024  # of a scan around a frequency that is roughly known
_HARMONICS = (1, 2, 3, 6)  # how many are summed; a periodic signal that is no sine has power at multiples of f
_PEAKS_PER_SUM = 8  # that are kept for each number of harmonics
_BROAD_PEAKS = 12  # around which data in distant bursts are scanned again
_PEAKS_PER_NARROW_BAND = 4  # that are kept from each of those scans
_LONGEST_GAP = 30  # to which a gap between bursts is shortened, in upper quartiles of all the gaps
_RUNNING_MEAN_ROWS = 7  # subtracting their mean suppresses the periods that span many more rows
_MOST_OCTAVES = 30  # in which aliases are sought
_ALIAS_BAND = 256  # the most that is scanned of each octave, from its lower end
_LEAST_GRID_BAND = 64  # a narrower band gets the grid of this one, which is cheap and rounds the times less
_MULTIPLES = np.array([2, 3, 4, 5, 6, 7, 3 / 2, 4 / 3])  # of a period, which fit the data nearly as well as it does


@dataclass(frozen=True, eq=False)
class PeriodCandidates:
    """PeriodCandidates are the values worth trying for a parameter θ that alone sets the frequency of a sine or cosine.

    That frequency is f = rate · θ^power. So `power` is −1 if θ is a period, and 1 if it is a frequency.
    """

    rate: float
    power: float
    peaks: np.ndarray  # the frequencies at which the periodogram peaks, the likeliest first
    aliases: np.ndarray  # shifts of frequency that keep the phases of most times, as one a day does for daily bursts

    def suggested(self) -> np.ndarray:
        """Return the values of θ at the peaks of the periodogram, the likeliest first."""
        return self._parameter_at(self.peaks)

    def rivals(self, theta: float) -> np.ndarray:
        """Return the suggested values, and those that are easily mistaken for θ: multiples, fractions and aliases."""
        f = self.rate * theta**self.power
        related = np.concatenate([f * _MULTIPLES, f / _MULTIPLES, f + self.aliases, f - self.aliases])
        highest = 1.01 * max(f, self.peaks.max())  # none is sought much above those that are known
        related = related[(related > _LOWEST_FREQUENCY) & (related < highest)]
        return self._parameter_at(np.concatenate([self.peaks, related]))

    def _parameter_at(self, frequencies: np.ndarray) -> np.ndarray:
        return (frequencies / self.rate) ** (1 / self.power)


def period_candidates(kernel: ParametricKernel, points: np.ndarray, signal: np.ndarray) -> dict[int, PeriodCandidates]:
    """Return the candidates for each parameter that alone sets the frequency of a sine or cosine, by its index."""
    by_index: dict[int, PeriodCandidates] = {}
    for wave in sorted(kernel.expr.atoms(sp.sin, sp.cos), key=sp.default_sort_key):
        phase = wave.args[0]
        indices = [index for index, symbol in enumerate(kernel.symbols) if phase.has(symbol)]
        axis = _axis_of(phase, kernel)
        if len(indices) != 1 or indices[0] in by_index or axis is None:
            continue
        candidates = _candidates_of_wave(wave, kernel, axis, points[:, axis], signal)
        if candidates is not None:
            by_index[indices[0]] = candidates
    return by_index


def _axis_of(phase: sp.Expr, kernel: ParametricKernel) -> int | None:
    """Return the index of the first input on which the phase depends, or None if it depends on none."""
    for axis, (coordinate, _) in enumerate(kernel.space.pairs):
        if phase.has(coordinate) or phase.has(DISTANCE):
            return axis
    return None


def _candidates_of_wave(
    wave: sp.Expr, kernel: ParametricKernel, axis: int, x: np.ndarray, signal: np.ndarray
) -> PeriodCandidates | None:
    """Return the candidates for the one parameter of a sine or cosine along the input `axis`, whose values are x.

    None means that the input is constant, that the parameter does not set the frequency, or that there is no peak.
    """
    span = np.ptp(x)
    if not span:
        return None

    # The phase need not start from 0, so its speed is the difference between its values at the distances 1 and 0.
    # The speeds at θ = 1 and θ = 2 give the rate and the power.
    dim = kernel.space.dim
    phases = PointPairs(kernel.with_formula(wave.args[0]), np.outer([1, 0], np.eye(dim)[axis]), np.zeros((2, dim)))
    speed_at_1 = np.ptp(phases.values(np.full(len(kernel.symbols), 1.0)))
    speed_at_2 = np.ptp(phases.values(np.full(len(kernel.symbols), 2.0)))
    if not (0 < speed_at_1 < np.inf and 0 < speed_at_2 < np.inf) or speed_at_1 == speed_at_2:
        return None

    times = (x - x.min()) / span
    peaks = _peak_frequencies(times, signal)
    if not len(peaks):
        return None
    ignores_sign = kernel.expr.xreplace({wave: -wave}) == kernel.expr
    phase_of_a_cycle = np.pi if ignores_sign else 2 * np.pi  # sin² repeats after π
    rate = speed_at_1 * span / phase_of_a_cycle
    return PeriodCandidates(rate, np.log2(speed_at_2 / speed_at_1), peaks, _aliases(times))


def _peak_frequencies(times: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Return the frequencies at which the signal's periodogram peaks, the likeliest first.

    The scan reaches the Nyquist frequency of the closest two times, which for irregular times is far above n/2. It
    stops at ten times that of the lower quartile of the gaps, so that one close pair does not set it.

    Data in distant bursts may span too many cycles to scan. The gaps between bursts are then shortened, which keeps the
    broad shape of the periodogram, and the true times are scanned near the peaks of that shape.
    """
    distinct_times, index_of_time = np.unique(times, return_inverse=True)
    gaps = np.diff(distinct_times)
    highest = min(0.5 / gaps.min(), 5 / np.quantile(gaps, 0.25))
    # The band ends 0.1 above the highest frequency, so that a peak at that very frequency lies inside it.
    bands = [_peaks_in_band(times, signal, _LOWEST_FREQUENCY, min(highest - 0.4, _WIDEST_BAND))]

    shortened_gaps = np.minimum(gaps, _LONGEST_GAP * np.quantile(gaps, 0.75))
    compressed = np.append(0, np.cumsum(shortened_gaps))[index_of_time]
    span = compressed.max()
    if highest > _WIDEST_BAND and span < 0.5:  # the first band fell short, and long gaps fill over half of the range
        width = min(highest * span, _WIDEST_BAND)
        broad_peaks = _peaks_in_band(compressed / span, signal, _LOWEST_FREQUENCY, width) / span
        for frequency in broad_peaks[:_BROAD_PEAKS]:
            lowest = max(frequency - _NARROW_BAND / 2, _LOWEST_FREQUENCY)
            bands.append(_peaks_in_band(times, signal, lowest, _NARROW_BAND)[:_PEAKS_PER_NARROW_BAND])

    # The best peak of every band comes first, then the second best of every band, and so on.
    ranked: list[tuple[int, float]] = []
    for band in bands:
        ranked.extend(enumerate(band))
    return np.array([frequency for _, frequency in sorted(ranked)])


def _peaks_in_band(times: np.ndarray, signal: np.ndarray, lowest: float, width: float) -> np.ndarray:
    """Return the frequencies in a band at which the periodogram, summed over a few harmonics, peaks.

    Each way of detrending and each number of harmonics ranks the peaks. They are returned in order of their best rank.
    """
    ranked: list[tuple[int, int]] = []  # the rank of a peak, and its index among the frequencies
    for detrended in _detrended(times, signal):
        harmonics = [_periodogram(k * times, detrended, lowest, width) for k in range(1, _HARMONICS[-1] + 1)]
        partial_sums = np.cumsum(harmonics, axis=0)
        for count in _HARMONICS:
            power = partial_sums[count - 1]
            peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
            ranked.extend(enumerate(peaks[np.argsort(-power[peaks], kind="stable")[:_PEAKS_PER_SUM]]))
    indices = list(dict.fromkeys(index for _, index in sorted(ranked)))
    return lowest + np.array(indices) / _OVERSAMPLING


def _aliases(times: np.ndarray) -> np.ndarray:
    """Return some shifts of frequency that these times can hardly detect, at most one in each octave.

    They are the peaks of the spectral window, which is the periodogram of a constant, that reach half of its greatest
    possible height n². Only the start of a high octave is scanned. That finds the crowded aliases of a few distant
    bursts, but may miss the isolated ones of many regular bursts.

    The octaves end well below 1/closest gap. On a regular grid that shift is an exact alias, which fits no better.
    """
    closest = np.diff(np.unique(times)).min()
    octaves = min(np.log2(0.1 / closest), _MOST_OCTAVES)
    aliases = []
    for lowest in 2.0 ** np.arange(octaves):
        window = _periodogram(times, np.ones(len(times)), lowest, min(lowest, _ALIAS_BAND))
        if window.max() > len(times) ** 2 / 2:
            aliases.append(lowest + window.argmax() / _OVERSAMPLING)
    return np.array(aliases)


def _periodogram(times: np.ndarray, values: np.ndarray, lowest: float, width: float) -> np.ndarray:
    """Return |Σⱼ vⱼ exp(−2πi f tⱼ)|² for f from `lowest` to `lowest + width`, in steps of 1/_OVERSAMPLING.

    The band is first shifted down to start at 0. The times are then rounded to a grid with at least eight points in the
    band's shortest cycle, so that one fast Fourier transform gives all the sums.
    """
    length = 2 ** int(np.ceil(np.log2(8 * _OVERSAMPLING * max(width, _LEAST_GRID_BAND))))
    bins = np.round(times * length / _OVERSAMPLING).astype(int) % length
    binned = np.zeros(length, dtype=complex)
    np.add.at(binned, bins, values * np.exp(-2j * np.pi * lowest * times))
    transform = fft.fft(binned, overwrite_x=True)
    return abs(transform[: int(_OVERSAMPLING * width) + 1]) ** 2


def _detrended(times: np.ndarray, signal: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the signal less a fitted parabola, and then that less its running mean.

    On irregular times a slow drift leaks into every frequency. The first version keeps long periods, and the second
    shows short ones beside a drift of any shape.
    """
    powers = np.vander(times, 3)
    residuals = signal - powers @ np.linalg.lstsq(powers, signal)[0]
    yield residuals
    order = np.argsort(times, kind="stable")
    running_mean = ndimage.uniform_filter1d(residuals[order], _RUNNING_MEAN_ROWS)
    yield residuals - running_mean[np.argsort(order)]
