"""True functions of several uniform inputs, each a trend with a narrow feature: a strip, an oblique strip or a bump.

The kernel is 1 + w·x1·y1, so three integrals of the feature give the function's expansion.
"""

from dataclasses import replace
from typing import NamedTuple

import mpmath as mp

from awkward.finite_rank import from_moments
from awkward.known import pick, place, size, text


class Feature(NamedTuple):
    """A function u with the means of u, x1·u and u²."""

    text: str
    mean: mp.mpf
    mean_with_x1: mp.mpf
    mean_square: mp.mpf


def _beside_a_trend(rng, dim, feature):
    """The true function x1 + h·u, where the feature's part of the mean square is between 1e-6 and 1."""
    slope = size(rng, 0.1, 10)
    height = mp.mpf(mp.nstr(mp.sqrt(size(rng, 1e-6, 1) / feature.mean_square), 3))
    call = {"kernel": f"1 + {text(slope)}*x1*y1", "density": "uniform(0, 1)", "dim": dim}
    known, vectors = from_moments(call, [1, slope], lambda *indices: 1 / mp.mpf(1 + sum(indices)))

    with_one = mp.mpf(1) / 2 + height * feature.mean
    with_x1 = mp.mpf(1) / 3 + height * feature.mean_with_x1
    mean_square = mp.mpf(1) / 3 + 2 * height * feature.mean_with_x1 + height**2 * feature.mean_square
    overlaps = vectors.T * mp.matrix([with_one, mp.sqrt(slope) * with_x1])
    squares = [overlap**2 / value for value, overlap in zip(known.scales, overlaps, strict=True)]
    outside = mean_square - mp.fsum(squares)

    def resolvent(z):
        return outside + mp.fsum(square / (1 + z * value) for value, square in zip(known.scales, squares, strict=True))

    return replace(known, truth=f"x1 + {text(height)}*{feature.text}", resolvent=resolvent)


def _between(rng, formula, start, stop):
    """One of three ways to write that a formula lies between two numbers."""
    return pick(
        rng,
        f"({formula} > {text(start)})*({formula} < {text(stop)})",
        f"(({formula} > {text(start)}) - ({formula} > {text(stop)}))",
        f"(abs({formula} - {text((start + stop) / 2)}) < {text((stop - start) / 2)})",
    )


def strip_in_the_truth(rng):
    """The indicator of a narrow range of the last input."""
    dim = pick(rng, 2, 2, 3, 6)
    start = place(rng)
    width = size(rng, 1e-7, 1e-2)
    return _beside_a_trend(rng, dim, Feature(_between(rng, f"x{dim}", start, start + width), width, width / 2, width))


def oblique_strip_in_the_truth(rng):
    """The indicator of a narrow range of x1 + x2, which has the density s below 1. There x1 has the mean s/2."""
    start = place(rng, 0.2, 0.9)
    stop = start + size(rng, 1e-5, 1e-2)
    mass = (stop**2 - start**2) / 2
    feature = Feature(_between(rng, "x1 + x2", start, stop), mass, (stop**3 - start**3) / 6, mass)
    return _beside_a_trend(rng, pick(rng, 2, 2, 3, 5), feature)


def bump_in_the_truth(rng):
    """A round Gaussian bump, so far inside the cube that its integrals are those over all space."""
    dim = pick(rng, 2, 2, 3, 4)
    centre = [place(rng, 0.2, 0.8) for _ in range(dim)]
    width = size(rng, 1e-5, 2e-2)
    distance = " + ".join(f"(x{i} - {text(at)})^2" for i, at in enumerate(centre, 1))
    mass = (mp.sqrt(mp.pi) * width) ** dim
    feature = Feature(f"exp(-({distance})/{text(width)}^2)", mass, centre[0] * mass, mass / mp.sqrt(2) ** dim)
    return _beside_a_trend(rng, dim, feature)
