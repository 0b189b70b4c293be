"""Reading from a formula in several inputs the kink from which Widom's law follows.

A kernel that is not smooth at x = y has a local spectral density c(x)/|ω|^p, where p is the power of the kink and c its
strength. That is read from the formula only if the kink is in one Euclidean distance, whose square is a metric
Σ w_a (x_a − y_a)². Each metric in the formula is replaced by the square of a symbol, its radius. Along a ray from x the
formula is then a kernel on the line, whose expansion is known, and that is lifted to d dimensions.

A switch is an expression at whose zero the formula may fail to be smooth, such as the argument of a root or of abs.
"""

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

# The quantiles at which the panels of an axis end. They reach far out, since f^(d/p) has heavier tails than f.
_QUANTILES = (0, 1e-12, 1e-7, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-7, 1 - 1e-12, 1)
_ABSENT = 1e-9  # a strength below this share of the largest counts as 0

# Far out in a tail the density is near the smallest double, and its reciprocal would overflow. Such nodes are left out.
_NEGLIGIBLE_SHARE = 1e-100
_MOST_POINTS = 2_000_000  # of the grid on which the strength is integrated


@dataclass(frozen=True)
class _StrengthGrid:
    """A _StrengthGrid has, at each node of a tensor rule, the `density` f and the `strength` |c|.

    Its `weights` integrate against f^(d/p).
    """

    density: np.ndarray
    strength: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class CutKink(Kink):
    """A CutKink is a kink whose strength may jump, or change steeply, at the `cuts` of each axis.

    `next_power` is the least power after the leading one, in any kink of the kernel, and at most 2 above it.
    """

    cuts: tuple[frozenset[sp.Expr], ...] = ()
    next_power: float = np.inf

    def substituted(self, values: Values) -> CutKink:
        kink = super().substituted(values)
        return CutKink(kink.terms, kink.profile, kink.volume, kink.space, self.cuts, self.next_power)

    def strengths(self, density: Density, count: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return cf at the nodes of a grid, their shares of ∫(cf)^(d/p), and the mean of c^(d/p) under f^(d/p)."""
        grid = self._grid(density, count)
        shares = grid.weights * grid.strength ** float(self.exponent)
        total = shares.sum()
        is_present = shares > _NEGLIGIBLE_SHARE * total
        return (grid.strength * grid.density)[is_present], shares[is_present] / total, total / grid.weights.sum()

    def share_without(self, density: Density) -> float:
        """Return the share of the inputs, weighted by f^(d/p), on which the kink is absent."""
        grid = self._grid(density, 3)
        return float(grid.weights[grid.strength <= _ABSENT * grid.strength.max()].sum() / grid.weights.sum())

    def _grid(self, density: Density, count: int) -> _StrengthGrid:
        """Return a grid with about `count` nodes a panel, whose panels end at the cuts."""
        quantiles = density.quantile(np.array(_QUANTILES))
        edges = [np.union1d(quantiles, [float(at) for at in cuts | density.cover.kinks]) for cuts in self.cuts]
        count = _affordable_nodes(count, edges)
        axis_nodes, axis_weights = zip(*(composite(axis_edges, count) for axis_edges in edges), strict=True)
        nodes = np.ix_(*axis_nodes)

        f = reduce(np.multiply, (np.nan_to_num(density(along), posinf=0) for along in nodes))
        points = {x: along for (x, _), along in zip(self.space.pairs, nodes, strict=True)}
        weights = reduce(np.multiply, np.ix_(*axis_weights)) * f ** float(self.exponent)
        return _StrengthGrid(f, abs(floats(self.terms[0].coefficient, points)), weights)


def _affordable_nodes(count: int, edges: list[np.ndarray]) -> int:
    """Return the nodes a panel, reduced if many cuts would make the grid too large.

    Callers compare grids of different counts, so all counts are reduced by one factor: that which lets a count of 24
    fit in two dimensions, or of 8 in three. A large count also keeps a higher minimum than a small one.
    """
    dim = len(edges)
    panels = np.prod([len(axis_edges) - 1 for axis_edges in edges])
    room = (_MOST_POINTS / panels) ** (1 / dim)
    reduction = min(1, room / (24 if dim == 2 else 8))
    return max(3 if count > 5 else 2, round(count * reduction))


def find_kink(kernel: Kernel, values: Values, cuts: tuple[frozenset[sp.Expr], ...], density: Density) -> CutKink | None:
    """Return the sharpest kink, if all the kinks lie at x = y and each is a function of one Euclidean distance.

    Otherwise return None. Parameters stay symbolic, and their sample `values` decide which powers are smaller.
    """
    if kernel.expr is None or is_long(kernel.expr):
        return None
    space = kernel.space
    expr = kernel.expr.xreplace({DISTANCE: space.distance((sp.S.One,) * space.dim)})
    metrics = dict(_metrics(expr, space))
    radii = {metric: sp.Dummy(nonnegative=True) for metric in metrics}
    all_radii = list(radii.values())
    radial = space.in_coordinates(expr.xreplace({metric: radius**2 for metric, radius in radii.items()}))
    if _has_other_kinks(radial, all_radii, space) or _has_distant_kink(radial.xreplace(values), space, density):
        return None

    frozen, meanings = _frozen(radial, space)
    kinks = []
    for metric, weights in metrics.items():
        profile = _along_a_ray(radial, radii[metric], all_radii, weights[0], space)
        frozen_profile = _along_a_ray(frozen, radii[metric], all_radii, weights[0], space)
        on_the_line = local_symbol(frozen_profile, sp.S.Zero, 2, values)
        if on_the_line is None:
            return None
        unfrozen = [SpectralTerm(term.power, term.coefficient.xreplace(meanings)) for term in on_the_line]
        terms = [term_in_dimensions(term, space.dim) for term in unfrozen]
        if terms:
            kinks.append(CutKink(terms, profile, sp.sqrt(sp.Mul(*weights)), space, cuts))
    return _sharpest(kinks, values)


def _sharpest(kinks: list[CutKink], values: Values) -> CutKink | None:
    """Return the kink of the least power, or None if there is none or if two may be equally sharp."""
    if not kinks:
        return None
    sharpest, *others = sorted(kinks, key=lambda kink: kink.power.xreplace(values))
    if others and not (others[0].power - sharpest.power).is_positive:
        return None
    powers = sorted(float(term.power.xreplace(values)) for kink in kinks for term in kink.terms)
    return replace(sharpest, next_power=min([powers[0] + 2, *powers[1:]]))


def _frozen(radial: sp.Expr, space: Space) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """Return the formula with one symbol for both g(x) and g(y), for each g that is no polynomial; and each g(x).

    The leading term on the diagonal needs only their values. It then holds everywhere, also where some g is 0.
    """
    xs, ys = zip(*space.pairs, strict=True)
    y_as_x = dict(zip(ys, xs, strict=True))
    symbols: dict[sp.Expr, sp.Expr] = {}
    replacements = {}
    pending = [radial]
    seen = set()
    while pending:
        part = pending.pop()
        if part in seen or part.is_polynomial(*xs, *ys):
            continue
        seen.add(part)
        if part.has(sp.Dummy) or _has_both_points(part, space):  # the dummies are the radii
            pending += part.args
        else:
            new_symbol = sp.Symbol(f"g {len(symbols)}", real=True)
            replacements[part] = symbols.setdefault(part.xreplace(y_as_x), new_symbol)
    return radial.xreplace(replacements), {symbol: function for function, symbol in symbols.items()}


def _has_both_points(expr: sp.Expr, space: Space) -> bool:
    """Return whether a formula has coordinates of both x and y."""
    xs, ys = zip(*space.pairs, strict=True)
    return bool(expr.has(*xs) and expr.has(*ys))


def _has_other_kinks(radial: sp.Expr, radii: list[sp.Symbol], space: Space) -> bool:
    """Return whether a formula in the radii has a kink of a kind that Widom's law, as used here, does not cover.

    One kind is a choice, such as max or abs, that depends on a radius or on both points. The other is any remaining
    switch that vanishes at x = y, since it is not a Euclidean distance.
    """
    xs, ys = zip(*space.pairs, strict=True)
    if any(part.has(*radii) or _has_both_points(part, space) for part in radial.atoms(*CHOICES)):
        return True
    y_as_x = dict(zip(ys, xs, strict=True))
    return any(switch.xreplace(y_as_x) == 0 for switch in switches(radial, xs + ys))


def _has_distant_kink(radial: sp.Expr, space: Space, density: Density) -> bool:
    """Return whether a switch between x and y may vanish inside the box, as the distance to a mirror image of y does.

    Such a kink is as sharp as that on the diagonal, and changes the constant of Widom's law. One that only touches the
    boundary does not, so a thin margin of the box is left out.
    """
    xs, ys = zip(*space.pairs, strict=True)
    width = density.upper - density.lower
    margin = width / 1000 if width.is_finite else 0
    box = dict.fromkeys(xs + ys, (density.lower + margin, density.upper - margin))
    for switch in switches(radial, xs + ys):
        if not _has_both_points(switch, space) or switch.is_positive:
            continue
        if switch.has(sp.Dummy) or box_supremum(1 / switch, box) is None:
            return True
    return False


def _along_a_ray(radial: sp.Expr, radius: sp.Symbol, radii: list[sp.Symbol], weight: sp.Expr, space: Space) -> Kernel:
    """Return the kernel at two points that are `radius` apart along the first axis, as a kernel on the line.

    The other radii are set to 0. `weight` is that of the first axis in the radius's metric.
    """
    first_x, first_y = space.pairs[0]
    half_step = radius / sp.sqrt(weight) / 2
    places = dict.fromkeys(radii, sp.S.Zero) | {y: x for x, y in space.pairs}
    places[radius] = radius
    places[first_x] = first_x + half_step
    places[first_y] = first_x - half_step
    return Kernel(radial.xreplace(places).xreplace({radius: sp.Abs(X - Y)}))


def _metrics(expr: sp.Expr, space: Space) -> Iterator[tuple[sp.Expr, list[sp.Expr]]]:
    """Yield the switches of the form Σ w_a (x_a − y_a)², each with its weights w."""
    inputs = [symbol for pair in space.pairs for symbol in pair]
    for switch in sorted(switches(expr, inputs), key=sp.default_sort_key):
        if switch.is_polynomial(*inputs):
            weights = [switch.diff(x, 2) / 2 for x, _ in space.pairs]
            if _is_metric(switch, weights, space):
                yield switch, weights


def _is_metric(polynomial: sp.Expr, weights: list[sp.Expr], space: Space) -> bool:
    """Return whether a polynomial is Σ w_a (x_a − y_a)² with these weights, and they can be positive constants."""
    inputs = [symbol for pair in space.pairs for symbol in pair]
    if any(weight == 0 or weight.has(*inputs) for weight in weights):
        return False
    form = sp.Add(*(weight * (x - y) ** 2 for weight, (x, y) in zip(weights, space.pairs, strict=True)))
    return sp.expand(polynomial - form) == 0 and not any(weight.is_negative for weight in weights)
