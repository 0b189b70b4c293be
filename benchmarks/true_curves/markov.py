"""The errors on one data set of a Markov kernel on the line, by one banded system. It takes n up to millions.

The states at the sorted inputs obey z_i = A_i z_(i−1) + noise of the covariance Q_i. With a multiplier m_i for each
step, the posterior mean solves

    −Q_i m_i + z_i − A_i z_(i−1) = 0,      m_i − A_(i+1)ᵀ m_(i+1) + p_i h hᵀ z_i = p_i h y_i,

where p_i is the precision of the observation hᵀz_i. No Q is inverted, so inputs may be arbitrarily close. Up to its
sign, the determinant of this system is det(I + KP). Its logarithmic derivative in p_i is the posterior variance at the
input i. So a tiny imaginary precision at each test input puts the mean posterior variance into the determinant's phase.
"""

from math import factorial

import numpy as np
from scipy import special
from scipy.linalg import lapack

from true_curves.kernels import Chain
from true_curves.problem import DataSet, Errors, Problem

Array = np.ndarray

IMAGINARY_STEP = 1e-20
NO_RIDGE = 1e-24  # stands for a ridge of 0
RIDGE_STEP = 1e-3  # relative, in the difference quotient that gives the gain
FORGOTTEN = 1e3  # a stationary chain starts this many correlation lengths before the first input
MERGED_SHARE = 1 / 60  # inputs are merged within this share of the distance over which the learner averages


def _step(chain: Chain, x: Array) -> tuple[dict, dict]:
    """Return the entries of A and of Q, for the state (f, (d/dx + rate) f, …), as arrays over the inputs."""
    start = x[0] - FORGOTTEN / chain.rate if chain.rate else 0.0
    gaps = np.diff(x, prepend=start)
    if chain.is_bridge:
        shrinkage = 1 - gaps / np.maximum(1 - x + gaps, np.finfo(float).tiny)
        return {(0, 0): shrinkage}, {(0, 0): chain.intensity * gaps * shrinkage}

    def moment(power: int) -> Array:
        """Integrate t^power exp(−2 rate t) over each gap."""
        if not chain.rate:
            return gaps ** (power + 1) / (power + 1)
        if power == 0:
            return -np.expm1(-2 * chain.rate * gaps) / (2 * chain.rate)
        return factorial(power) * special.gammainc(power + 1, 2 * chain.rate * gaps) / (2 * chain.rate) ** (power + 1)

    last = chain.order - 1
    moments = [moment(power) for power in range(2 * last + 1)]
    decay = np.exp(-chain.rate * gaps)
    transition = {}
    noise = {}
    for i, j in np.ndindex(chain.order, chain.order):
        noise[i, j] = chain.intensity / (factorial(last - i) * factorial(last - j)) * moments[2 * last - i - j]
        if j >= i:
            transition[i, j] = decay * gaps ** (j - i) / factorial(j - i)
    return transition, noise


class BandedSystem:
    """The system of the module's docstring. The unknowns of each input are its multipliers and then its states."""

    def __init__(self, chains: tuple[Chain, ...], x: Array) -> None:
        orders = [chain.order for chain in chains]
        self.states = sum(orders)
        self.block = 2 * self.states
        self.width = self.states
        firsts = np.cumsum([0, *orders[:-1]])
        self.observed = self.states + firsts
        self.band = np.zeros((len(x), self.block, 3 * self.width + 1), complex)
        for first, chain in zip(firsts, chains, strict=True):
            transition, noise = _step(chain, x)
            for (i, j), values in noise.items():
                self._entries(self.band, first + i, first + j)[:] = -values
            for i in range(first, first + chain.order):
                self._entries(self.band, i, self.states + i)[:] = 1
                self._entries(self.band, self.states + i, i)[:] = 1
            for (i, j), values in transition.items():
                self._entries(self.band, self.block + first + i, self.states + first + j)[:-1] = -values[1:]
                self._entries(self.band, first + j - self.states, first + i)[1:] = -values[1:]

    def _entries(self, band: Array, row: int, column: int) -> Array:
        """Return one entry of each block in LAPACK's band storage. The row may be that of a neighbouring block."""
        return band[:, column, 2 * self.width + row - column]

    def solve(self, precisions: Array, labels: Array | None = None) -> tuple[float, float, Array | None]:
        """Return the logarithm of the determinant's modulus, its phase, and the posterior mean for these labels."""
        band = self.band.copy()
        for i in self.observed:
            for j in self.observed:
                self._entries(band, i, j)[:] = precisions
        stored = band.reshape(-1, band.shape[-1]).T
        factor, pivots, _ = lapack.zgbtrf(stored, self.width, self.width, overwrite_ab=True)
        diagonal = factor[2 * self.width].copy()
        log_modulus = np.log(np.abs(diagonal.real)).sum()
        phase = (diagonal.imag / diagonal.real).sum()
        if labels is None:
            return log_modulus, phase, None
        right = np.zeros((len(precisions), self.block), complex)
        right[:, self.observed] = (precisions.real * labels)[:, None]
        solution, _ = lapack.zgbtrs(factor, self.width, self.width, right.ravel(), pivots)
        return log_modulus, phase, solution.real.reshape(right.shape)[:, self.observed].sum(axis=1)


def _merged(chains: tuple[Chain, ...], ridge: float, x: Array, counts: Array) -> tuple[Array, Array]:
    """Replace each group of very close sorted inputs by its mean, which errs to second order for a smooth process."""
    if not ridge or min(chain.order for chain in chains) == 1:
        return x, counts
    span = max(1, len(x) // 10)
    densest = (counts.sum() / 10) / np.min(x[span:] - x[:-span])
    reach = min((ridge / (densest * chain.intensity)) ** (1 / (2 * chain.order)) for chain in chains)
    bins = np.floor(x / (MERGED_SHARE * reach))
    starts = np.flatnonzero(np.diff(bins, prepend=-np.inf))
    totals = np.add.reduceat(counts, starts)
    return np.add.reduceat(counts * x, starts) / totals, totals


def applies(problem: Problem) -> bool:
    """Say whether this engine takes the problem. With no ridge, rounding ruins its mean and its sums of chains."""
    chains = problem.kernel.chains
    if not chains or problem.teacher:
        return False
    return problem.ridge_at(1) > 0 or (len(chains) == 1 and not problem.truth)


def errors(problem: Problem, ridge: float, data: DataSet) -> Errors:
    """Return the errors on a data set whose inputs are sorted."""
    inputs, counts = _merged(problem.kernel.chains, ridge, data.points[:, 0], data.counts)
    x = np.concatenate([inputs, data.tests.points[:, 0]])
    order = np.argsort(x, kind="stable")
    x = x[order]
    counts = np.concatenate([counts, np.zeros(len(data.tests.weights))])[order]
    weights = np.concatenate([np.zeros(len(inputs)), data.tests.weights])[order]

    ridge = ridge or NO_RIDGE
    system = BandedSystem(problem.kernel.chains, x)
    probes = 1j * IMAGINARY_STEP * weights
    labels = problem.truth.function(x[:, None]) if problem.truth else None
    log_determinant, phase, mean = system.solve(counts / ridge + probes, labels)
    variance = phase / IMAGINARY_STEP
    squared_bias = weights @ (labels - mean) ** 2 if problem.truth else 0.0

    gain = 0.0
    if problem.truth:
        # The gain aᵀa is the derivative of the posterior variance in the ridge.
        _, nudged_phase, _ = system.solve(counts / (ridge * (1 + RIDGE_STEP)) + probes)
        gain = (nudged_phase / IMAGINARY_STEP - variance) / (ridge * RIDGE_STEP)
    return Errors(log_determinant, variance, gain, squared_bias)
