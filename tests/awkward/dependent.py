"""Inputs that depend on one another: correlated normal densities, and joint densities with clusters or heavy tails."""

from functools import reduce

import mpmath as mp
import numpy as np
from scipy import special

from awkward.finite_rank import from_moments
from awkward.known import from_levels, pick, place, size, text, union

_SMALLEST_LEVEL = 1e-17  # as a share of the largest eigenvalue
_HERMITE_NODES = 36  # on each axis, which resolves a kernel whose lengths are at least twice the inputs' sds


def _covariance(rng, dim):
    """A positive definite matrix with entries of two decimals."""
    root = (np.eye(dim) + 0.4 * rng.standard_normal((dim, dim))).round(1)
    return (root @ root.T + 0.2 * np.eye(dim)).round(2)


def _exact(matrix):
    """The decimals that are written for the entries, and not their nearest doubles."""
    return mp.matrix([[str(entry) for entry in row] for row in matrix])


def _quadratic(matrix, centre, width=1):
    """The formula (x − centre)ᵀ matrix (x − centre)/width²."""
    gaps = [f"(x{i} - {text(at)})" for i, at in enumerate(centre, 1)]
    terms = [f"({matrix[i, j]})*{gaps[i]}*{gaps[j]}" for i, j in np.ndindex(matrix.shape) if matrix[i, j]]
    return f"({' + '.join(terms)})/{text(width)}^2"


def correlated_sum(rng):
    """A sum of kernels with different metrics under a correlated normal, by Nyström's method on Hermite's nodes."""
    covariance = _covariance(rng, 2)
    mean = rng.integers(-2, 3, 2)
    shortest = 2 * np.sqrt(np.linalg.eigvalsh(covariance)[-1])
    lengths = (shortest * rng.uniform(1, 2, 3)).round(2)
    slope = round(rng.uniform(0.02, 0.5), 2)

    nodes, weights = special.roots_hermitenorm(_HERMITE_NODES)
    standard = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    points = mean + standard @ np.linalg.cholesky(covariance).T
    roots = np.sqrt(np.outer(weights, weights).ravel()) / weights.sum()
    gaps = points[:, None] - points

    def gaussian(length):
        return np.exp(-((gaps / length) ** 2).sum(axis=-1) / 2)

    second, matrix = pick(
        rng,
        (f"{slope}*dot", slope * points @ points.T),
        (f"se({lengths[2]})", gaussian(lengths[2])),
    )
    values = np.linalg.eigvalsh((gaussian(lengths[:2]) + matrix) * np.outer(roots, roots))
    call = {
        "kernel": f"se({lengths[:2].tolist()}) + {second}",
        "density": f"normal({mean.tolist()}, covariance={covariance.tolist()})",
    }
    return from_levels(call, [(mp.mpf(value), 1) for value in values if value > 1e-15])


def _with_a_linear_kernel(rng, call, mean, covariance):
    """The kernel c + x·y, whose eigenvalues come from the first two moments of the inputs."""
    constant = size(rng, 0.1, 10)
    means = [1, *mean]

    def moment(i, j):
        return means[i] * means[j] + (covariance[i - 1, j - 1] if i and j else 0)

    call = call | {"kernel": f"{text(constant)} + dot"}
    known, _ = from_moments(call, [constant] + [1] * len(mean), moment)
    return from_levels(call, [(value, 1) for value in known.scales], rank=known.rank)


def correlated_polynomial(rng):
    """A linear kernel under a correlated normal whose mean may be far from 0."""
    dim = pick(rng, 2, 3, 5)
    covariance = _covariance(rng, dim)
    mean = (pick(rng, 1, 100) * rng.integers(-3, 4, dim)).tolist()
    call = {"density": f"normal({mean}, covariance={covariance.tolist()})"}
    return _with_a_linear_kernel(rng, call, mean, _exact(covariance))


def _gaussian_levels(rates, mass):
    """Of exp(−Σ b (x − y)²) under standard normal inputs with this mass (Zhu et al. 1998)."""
    along_axes = []
    for rate in map(float, rates):
        total = 1 / 4 + rate + np.sqrt(1 / 16 + rate / 2)
        values = np.sqrt(1 / (2 * total)) * (rate / total) ** np.arange(60)
        along_axes.append(values[values > _SMALLEST_LEVEL * values[0]])
    values = reduce(np.multiply.outer, along_axes).ravel()
    return [(mass * mp.mpf(value), 1) for value in values[values > _SMALLEST_LEVEL * values.max()]]


def _two_clusters(rng, dim, width, relative_mass):
    """Two normal clusters, so far apart that the kernel does not join them. The second has the given width."""
    length = size(rng, 4, 8)
    direction = rng.choice([-1, 1], dim) * rng.uniform(0.7, 1, dim)
    far = [mp.mpf(int(at)) for at in float(length * size(rng, 20, 300)) * direction]
    height = mp.mpf(mp.nstr(relative_mass / width**dim, 3))

    terms = []
    masses = []
    variances = []
    for centre, scale, factor in [([0] * dim, mp.mpf(1), mp.mpf(1)), (far, width, height)]:
        precision = pick(rng, np.eye(dim), _covariance(rng, dim))
        terms.append(f"{text(factor)}*exp(-{_quadratic(precision, centre, scale)}/2)")
        masses.append(factor * scale**dim / mp.sqrt(mp.det(_exact(precision))))
        variances.append([scale**2 / value for value in mp.eigsy(_exact(precision), eigvals_only=True)])

    call = {"kernel": f"se({text(length)})", "density": " + ".join(terms), "dim": dim}
    parts = []
    for mass, along_axes in zip(masses, variances, strict=True):
        rates = [variance / (2 * length**2) for variance in along_axes]
        parts.append(from_levels(call, _gaussian_levels(rates, mass / sum(masses))))
    return union(call, parts)


def far_cluster(rng):
    """A second cluster of the same width, which may hold little of the mass."""
    return _two_clusters(rng, pick(rng, 2, 2, 3, 4), mp.mpf(1), size(rng, 1e-3, 1))


def narrow_mode(rng):
    """A second cluster that is far narrower than the first."""
    return _two_clusters(rng, pick(rng, 2, 2, 3), size(rng, 1e-4, 0.05), size(rng, 0.01, 3))


def heavy_joint_tails(rng):
    """Student's density in several inputs, or Neal's funnel, whose second input has the variance exp(x1)."""
    if pick(rng, True, False):
        dim = pick(rng, 2, 2, 3, 4)
        freedom = size(rng, 2.6, 6)
        precision = _covariance(rng, dim)
        mean = rng.integers(-3, 4, dim).tolist()
        density = f"(1 + {_quadratic(precision, mean)}/{text(freedom)})^(-({text(freedom)} + {dim})/2)"
        covariance = _exact(precision) ** -1 * freedom / (freedom - 2)
    else:
        dim = 2
        variance = place(rng, 2, 12)
        mean = [0, 0]
        density = f"exp(-x1^2/(2*{text(variance)}) - x1/2 - x2^2*exp(-x1)/2)"
        covariance = mp.diag([variance, mp.exp(variance / 2)])
    return _with_a_linear_kernel(rng, {"density": density, "dim": dim}, mean, covariance)
