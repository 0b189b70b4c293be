"""Reading from a formula in several inputs the kink from which Widom's law follows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import sympy as sp

from theorywb.algebra.separation import is_long
from theorywb.algebra.switches import CHOICES, switches
from theorywb.formulas.evaluate import floats
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, Values, X, Y
from theorywb.intervals.box_supremum import box_supremum
from theorywb.intervals.quadrature import composite
from theorywb.model.densities.density import Density
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import SpectralTerm, local_symbol
from theorywb.spectra.laws.widom import Kink, term_in_dimensions

_QUANTILES = (0, 1e-12, 1e-7, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-7, 1 - 1e-12, 1)  # the edges of panels
_ABSENT = 1e-9  # of the largest strength
_MOST_POINTS = 2_000_000


@dataclass(frozen=True)
class CutKink(Kink):
    """One whose strength may jump, or change steeply, at the `cuts` of each axis.

    `next_power` is the least power after the leading one, in any kink of the kernel, and at most 2 above it.
    """

    cuts: tuple[frozenset[sp.Expr], ...] = ()
    next_power: float = np.inf

    def substituted(self, values: Values) -> CutKink:
        kink = super().substituted(values)
        return CutKink(kink.terms, kink.profile, kink.volume, kink.space, self.cuts, self.next_power)

    def strengths(self, density: Density, count: int) -> tuple[np.ndarray, np.ndarray, float]:
        f, plain, local = self._on_grid(density, count)
        shares = plain * local ** float(self.exponent)
        return (local * f)[shares > 0], shares[shares > 0] / shares.sum(), shares.sum() / plain.sum()

    def share_without(self, density: Density) -> float:
        """The part of the inputs, weighted by f^(d/p), on which the kink is absent."""
        _, plain, local = self._on_grid(density, 3)
        return float(plain[local <= _ABSENT * local.max()].sum() / plain.sum())

    def _on_grid(self, density: Density, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """f, the weights of f^(d/p), and |c|, on panels that end at the cuts. Many cuts take fewer nodes each."""
        quantiles = density.quantile(np.array(_QUANTILES))
        edges = [np.union1d(quantiles, [float(at) for at in cuts | density.cover.kinks]) for cuts in self.cuts]
        room = (_MOST_POINTS / np.prod([len(own) - 1 for own in edges])) ** (1 / len(edges))
        count = max(2 + (count > 5), round(count * min(1, room / (24 if len(edges) == 2 else 8))))
        nodes, weights = (np.ix_(*part) for part in zip(*(composite(own, count) for own in edges), strict=True))
        f = reduce(np.multiply, (np.nan_to_num(density(along), posinf=0) for along in nodes))
        points = {x: along for (x, _), along in zip(self.space.pairs, nodes, strict=True)}
        return (
            f,
            reduce(np.multiply, weights) * f ** float(self.exponent),
            abs(floats(self.terms[0].coefficient, points)),
        )


def find_kink(kernel: Kernel, values: Values, cuts: tuple[frozenset[sp.Expr], ...], density: Density) -> CutKink | None:
    """The sharpest kink, if it lies at x = y alone and is a function of one Euclidean distance."""
    if kernel.expr is None or is_long(kernel.expr):
        return None
    space = kernel.space
    expr = kernel.expr.xreplace({DISTANCE: space.distance((sp.S.One,) * space.dim)})
    metrics = dict(_metrics(expr, space.pairs))
    radii = {metric: sp.Dummy(nonnegative=True) for metric in metrics}
    radial = space.in_coordinates(expr.xreplace({metric: r**2 for metric, r in radii.items()}))
    if _has_other_kinks(radial, list(radii.values()), space) or _has_distant_kink(
        radial.xreplace(values), space, density
    ):
        return None
    found, (frozen, meanings) = [], _frozen(radial, space)
    for metric, weights in metrics.items():
        profile, local = (
            _along_a_ray(e, radii[metric], list(radii.values()), weights[0], space) for e in (radial, frozen)
        )
        if (terms := local_symbol(local, sp.S.Zero, 2, values)) is None:
            return None
        if terms:
            own = [
                term_in_dimensions(SpectralTerm(t.power, t.coefficient.xreplace(meanings)), space.dim) for t in terms
            ]
            found.append(CutKink(own, profile, sp.sqrt(sp.Mul(*weights)), space, cuts))
    return _sharpest(found, values)


def _sharpest(found: list[CutKink], values: Values) -> CutKink | None:
    """None if there is none, or if two may be equally sharp."""
    found.sort(key=lambda kink: kink.power.xreplace(values))
    if len(found) > 1 and not (found[1].power - found[0].power).is_positive:
        return None
    powers = sorted(float(term.power.xreplace(values)) for kink in found for term in kink.terms)
    return replace(found[0], next_power=min([powers[0] + 2, *powers[1:]])) if found else None


def _frozen(radial: sp.Expr, space: Space) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """The formula with one symbol for g(x) and g(y), for each g that is no polynomial; and the g(x) of each symbol.

    The leading term on the diagonal needs only their values. It then holds everywhere, also where some g is 0.
    """
    xs, ys = (set(side) for side in zip(*space.pairs, strict=True))
    names: dict[sp.Expr, sp.Expr] = {}
    parts, pending, seen = {}, [radial], set()
    while pending:
        if (part := pending.pop()) in seen or part.is_polynomial(*xs, *ys):
            continue
        seen.add(part)
        if part.has(sp.Dummy) or (part.has(*xs) and part.has(*ys)):
            pending += part.args
        else:
            function = part.xreplace({y: x for x, y in space.pairs})
            parts[part] = names.setdefault(function, sp.Symbol(f"g {len(names)}", real=True))
    return radial.xreplace(parts), {name: function for function, name in names.items()}


def _has_other_kinks(radial: sp.Expr, radii: list[sp.Symbol], space: Space) -> bool:
    """Whether a formula in the radii and the coordinates switches at a radius, or between x and y in another way."""
    xs, ys = zip(*space.pairs, strict=True)
    if any(part.has(*radii) or (part.has(*xs) and part.has(*ys)) for part in radial.atoms(*CHOICES)):
        return True
    return any(switch.xreplace(dict(zip(ys, xs, strict=True))) == 0 for switch in switches(radial, xs + ys))


def _has_distant_kink(radial: sp.Expr, space: Space, density: Density) -> bool:
    """Whether a switch between x and y may vanish inside the box, as the distance from x to a mirror image of y does.

    Such a kink is as sharp as that on the diagonal, and changes the constant of Widom's law.
    """
    xs, ys = zip(*space.pairs, strict=True)
    margin = (density.upper - density.lower) / 1000 if (density.upper - density.lower).is_finite else 0
    inside = density.lower + margin, density.upper - margin
    mixed = (s for s in switches(radial, xs + ys) if s.has(*xs) and s.has(*ys) and not s.is_positive)
    return any(
        switch.has(sp.Dummy) or box_supremum(1 / switch, dict.fromkeys(xs + ys, inside)) is None for switch in mixed
    )


def _along_a_ray(radial: sp.Expr, radius: sp.Symbol, radii: list[sp.Symbol], weight: sp.Expr, space: Space) -> Kernel:
    """The kernel at two points that are `radius` apart along the first axis, with the other radii at 0."""
    (x, y), half = space.pairs[0], radius / sp.sqrt(weight) / 2
    places = {
        **dict.fromkeys(radii, sp.S.Zero),
        **{b: a for a, b in space.pairs},
        radius: radius,
        x: x + half,
        y: x - half,
    }
    return Kernel(radial.xreplace(places).xreplace({radius: sp.Abs(X - Y)}))


def _metrics(expr: sp.Expr, pairs: tuple[tuple[sp.Symbol, sp.Symbol], ...]) -> Iterator[tuple[sp.Expr, list[sp.Expr]]]:
    """The parts of the form Σ w_a (x_a − y_a)² at whose zero the formula may have a kink, each with its w."""
    inputs = [symbol for pair in pairs for symbol in pair]
    for part in sorted(switches(expr, inputs), key=sp.default_sort_key):
        if not part.is_polynomial(*inputs):
            continue
        weights = [part.diff(x, 2) / 2 for x, _ in pairs]
        if all(weight != 0 and not weight.has(*inputs) for weight in weights):
            form = sp.Add(*(weight * (x - y) ** 2 for weight, (x, y) in zip(weights, pairs, strict=True)))
            if sp.expand(part - form) == 0 and not any(weight.is_negative for weight in weights):
                yield part, weights
