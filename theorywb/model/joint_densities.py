"""Reading a density of all the inputs together: the ball, a correlated normal, or a formula in x1, x2…"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import sympy as sp

from theorywb.algebra.separation import separated
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas import formula, syntax, vectors
from theorywb.formulas.evaluate import walk
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X
from theorywb.intervals.charts import FARTHEST
from theorywb.intervals.partition import ranges_on
from theorywb.model.densities.density import Density
from theorywb.model.densities.marginals import marginals
from theorywb.model.inputs import Ball, CorrelatedNormal, Independent, Inputs, Joint, Line
from theorywb.model.inputs.features import almost_everywhere, positive_terms
from theorywb.model.inputs.modes import Mode, modes_of
from theorywb.model.inputs.proposal import Proposal

_MOST_TERMS = 16  # of a mixture, for each to have a proposal of its own
_LARGEST_WEIGHT = 1e300  # so that the weights of a density that overflows still have a sum
_WIDER = 1.5  # than a joint density, for a normal density to cover its tails

# A proposal has missed a mode if a point there would weigh as much as this many ordinary points. Modes with less than
# the given share of the mass are not followed. Both are tuned.
_MISSED_WEIGHT = 1e3
_FAINTEST_MODE = 1e-15
_NEAR_A_MODE = 4  # widths, within which its proposal is fitted, so that the fit does not stray to another mode
_SAMPLE_POINTS = 4096  # from which the mass that a proposal reaches is estimated

Reader = Callable[[formula.Scope], Inputs]


def joint_reader(density: Any, domain: Any, dim: int | None, normalize: bool) -> tuple[int, Reader] | None:
    """The dimension, and the inputs given the parameters' values; None for densities of one input each."""
    if hasattr(density, "cov") and hasattr(density, "mean") and hasattr(density, "logpdf"):
        if type(density).__name__ != "multivariate_normal_frozen":
            raise InputError("Of SciPy's densities of several inputs, only a frozen multivariate_normal is taken.")
        density = f"normal({density.mean.tolist()}, covariance={density.cov.tolist()})"
        tree: ast.expr | None = _literal(density)
    else:
        tree = syntax.parse(density) if isinstance(density, str) else None
    call = ast.Call(tree, [], []) if isinstance(tree, ast.Name) else tree
    name = getattr(getattr(call, "func", None), "id", "").lower()
    if isinstance(call, ast.Call) and (name == "ball" or (name == "normal" and _has_lists(call))):
        if domain is not None:
            raise InputError(f"--domain cannot restrict the density {name}. Write the density as a formula in x1, x2…")
        return _ball(call, dim) if name == "ball" else _normal(call, dim)
    names = syntax.free_names(tree) if tree else map(str, getattr(density, "free_symbols", ()))
    used = [int(name[1:]) for name in names if re.fullmatch(r"x[1-9]\d*", name)]
    is_of_vector = isinstance(density, str) and (dim or 1) > 1 and re.search(r"norm\s*\(|\|\||‖|dot\s*\(", density)
    if max(used, default=0) < 2 and not is_of_vector:
        return None
    domains = [ends for _, ends in marginals("1", domain, dim or (None if np.ndim(domain) == 2 else max(used)), True)]
    return len(domains), lambda scope: _formula(density, domains, normalize, scope)


def _literal(text: str) -> ast.expr:
    """Of text that was written here, which may be longer than a user's."""
    tree = ast.parse(text, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = Decimal(repr(node.value))  # type: ignore[assignment]
    return tree


def _has_lists(call: ast.Call) -> bool:
    return any(isinstance(node, ast.List | ast.Tuple) for node in [*call.args, *(k.value for k in call.keywords)])


def _number(node: ast.expr, scope: formula.Scope, what: str) -> sp.Expr:
    value = formula.build(node, replace(scope, variables={}))
    if value.free_symbols:
        raise InputError(f"The {what} must be given in numbers, not as {value}.")
    return formula.constant(value, f"The {what}")


def _ball(call: ast.Call, dim: int | None) -> tuple[int, Reader]:
    if dim is None:
        raise InputError("The ball needs --dim.")
    given = formula.bind(call, "ball", ("radius",))
    radius = _number(given["radius"], formula.Scope(), "radius of the ball") if given else sp.S.One
    if not radius.is_positive:
        raise InputError(f"The radius of the ball must be positive, not {radius}.")
    return dim, lambda _: Ball(dim, radius) if dim > 1 else Line(Density.read(f"uniform(-({radius}), {radius})"))


def _normal(call: ast.Call, dim: int | None) -> tuple[int, Reader]:
    def entries(node: ast.expr, what: str) -> Any:
        is_list = isinstance(node, ast.List | ast.Tuple)
        return [entries(entry, what) for entry in node.elts] if is_list else _number(node, formula.Scope(), what)  # type: ignore[attr-defined]

    given = {
        name: entries(node, f"{name} of the normal density")
        for name, node in formula.bind(call, "normal", ("mean", "sd", "covariance")).items()
    }
    spread: Any = given.get("covariance", given.get("sd"))
    if len(given.keys() & {"sd", "covariance"}) != 1 or (np.ndim(np.array(spread, dtype=object)) == 2) != (
        "covariance" in given
    ):
        raise InputError(
            "Write normal([0, 0], [1, 2]) with the sds, or normal([0, 0], covariance=[[1, 0.6], [0.6, 2]])."
        )
    mean = given.get("mean", sp.S.Zero)
    size = len(mean if isinstance(mean, list) else spread)
    if dim not in (None, size):
        raise InputError(f"The normal density has {size} inputs, not {dim}.")
    mean, spread = (part if isinstance(part, list) else [part] * size for part in (mean, spread))
    if "sd" in given and not all(sd.is_positive for sd in spread):
        raise InputError("The sds of the normal density must be positive.")
    covariance = sp.ImmutableMatrix(spread) if "covariance" in given else sp.diag(*spread).as_immutable() ** 2
    found = CorrelatedNormal(sp.ImmutableMatrix(mean), covariance)
    if not covariance.is_diagonal():
        return size, lambda _: found
    each = tuple(Density.read(f"normal({m}, sqrt({v}))") for m, v in zip(mean, covariance.diagonal(), strict=True))
    return size, lambda _: Independent(each) if size > 1 else Line(each[0])


def _formula(given: Any, domains: list[Any], normalize: bool, scope: formula.Scope) -> Inputs:
    """A product over the coordinates is their independent densities."""
    space = Space(len(domains))
    names = [x for x, _ in space.pairs]
    scope = replace(scope, variables={str(x): x for x in names}, calls=vectors.calls(space))
    expr, text = space.in_coordinates(formula.expression(given, scope)), str(given).strip()
    if len(factors := _factors(expr, names)) == len(names):
        return Independent(
            tuple(Density.read(own, ends, normalize, scope) for own, ends in zip(factors, domains, strict=True))
        )
    if unknown := sorted(map(str, expr.free_symbols - set(names))):
        raise InputError(f"A joint density is given in numbers, and this one has {unknown[0]}.")
    if not normalize:
        raise InputError("A joint density that is no product over the inputs is always normalised.")
    ends = [[formula.expression(end, formula.Scope()) for end in own or ("-inf", "inf")] for own in domains]
    whole = _proposal(expr, names, ends, text)
    terms = positive_terms(almost_everywhere(expr), np.array(ends, dtype=float).T.clip(-FARTHEST, FARTHEST))
    proposals = [whole]
    if 1 < len(terms) <= _MOST_TERMS:
        proposals = [_exact_proposal(term, names, ends, text) or _proposal(term, names, ends, text) for term in terms]
    joint = Joint(whole, tuple(proposals))
    return joint if joint.is_located else _with_every_mode(joint, names, ends)


def _with_every_mode(joint: Joint, names: list[sp.Symbol], ends: list[list[sp.Expr]]) -> Joint:
    """The same density, with a further proposal for each mode that those of its terms have missed."""
    terms: list[Proposal] = []
    for term in joint.terms:
        if term.ratio.is_number:
            terms.append(term)
            continue
        points = term.base.sample(_SAMPLE_POINTS)
        modes = modes_of(term.formula, joint.chart.whole, points)
        reached = float(term.ratios(points).mean())
        log_mass = max([math.log(reached) if reached else -math.inf, *(mode.log_mass for mode in modes)])

        parts = [term]
        for mode in modes:
            if mode.log_mass < log_mass + math.log(_FAINTEST_MODE) or not _misses(parts[0], mode, log_mass):
                continue
            bases = [*(part.base for part in parts), _base(term.formula, names, ends, mode)]
            parts = _shared_out(term.formula, bases, names, term.text)
            if len(parts) > _MOST_TERMS or _misses(parts[0], mode, log_mass):
                return replace(joint, has_missed_modes=True)
        terms += parts
    return joint if len(terms) == len(joint.terms) else Joint(joint.whole, tuple(terms))


def _misses(proposal: Proposal, mode: Mode, log_mass: float) -> bool:
    """Whether a proposal draws far too few points at a mode, for a formula whose whole mass has this logarithm."""
    _, log_weight = ranges_on(np.array([mode.centre, mode.centre])).of_log_size(proposal.ratio)
    return bool(log_weight > log_mass + math.log(_MISSED_WEIGHT))


def _exact_proposal(term: sp.Expr, names: list[sp.Symbol], ends: list[list[sp.Expr]], text: str) -> Proposal | None:
    """A term of a mixture as independent densities; None unless it is a product whose factors can be integrated."""
    factors = _factors(term, names)
    if not factors:
        return None
    sides = list(zip(factors, map(tuple, ends), strict=True))
    try:
        distinct = {side: Density.read(*side) for side in dict.fromkeys(sides)}
        mass = math.prod(distinct[side].shape_mass.value for side in sides)
    except (InputError, NoAnswerError):
        return None
    if not 0 < mass < np.inf:
        return None
    return Proposal(Independent(tuple(distinct[side] for side in sides)), term, sp.Rational(mass), text)


def _proposal(expr: sp.Expr, names: list[sp.Symbol], ends: list[list[sp.Expr]], text: str) -> Proposal:
    base = _base(expr, names, ends)
    return Proposal(base, expr, expr / _density_formula(base, names), text)


def _shared_out(expr: sp.Expr, bases: list[Independent], names: list[sp.Symbol], text: str) -> list[Proposal]:
    """A formula as a term for each base, which takes a share of it in proportion to its own density at each point.

    This is the balance heuristic of multiple importance sampling (Veach and Guibas 1995). All have the same ratio.
    """
    densities = [_density_formula(base, names) for base in bases]
    ratio = expr / sp.Add(*densities)
    return [Proposal(base, ratio * density, ratio, text) for base, density in zip(bases, densities, strict=True)]


def _density_formula(base: Independent, names: list[sp.Symbol]) -> sp.Expr:
    product = sp.S.One
    for density, x in zip(base.densities, names, strict=True):
        assert density.shape.expr is not None
        product *= density.shape.expr.xreplace({X: x}) * sp.Rational(density.factor.value)
    return product


def _factors(expr: sp.Expr, names: list[sp.Symbol]) -> list[sp.Expr]:
    """One formula in x for each coordinate, or none."""
    products = separated(expr, {x: i for i, x in enumerate(names)}) or {}
    if len(products) != 1:
        return []
    ((factors, coefficient),) = products.items()
    found = [sp.S.One * (coefficient if not i else 1) for i in range(len(names))]
    for i, factor in factors:
        found[i] *= factor.xreplace({names[i]: X})
    return found


def _base(expr: sp.Expr, names: list[sp.Symbol], ends: list[list[sp.Expr]], mode: Mode | None = None) -> Independent:
    """Uniform between finite ends. Otherwise importance sampling finds its place, its width and its tails.

    That search starts from the `mode` if one is given, and otherwise from the origin.
    """
    low, high = np.array(ends, dtype=float).T
    is_bounded, rng = np.isfinite(high - low), np.random.default_rng(0)
    centre = np.where(is_bounded, (np.nan_to_num(low) / 2 + np.nan_to_num(high) / 2), np.clip(0, low, high))
    scale = np.where(is_bounded, np.nan_to_num(high - low) / 2, 1.0)
    if mode:
        centre = mode.centre
        scale = mode.widths
    for _ in range(0 if is_bounded.all() else 8):
        t = rng.standard_cauchy((40_000, len(names)))
        x = centre + scale * t
        inside = ((x > low) & (x < high)).all(axis=1)
        if mode:
            inside &= (abs(t) < _NEAR_A_MODE).all(axis=1)
        with np.errstate(all="ignore"):
            weights = np.nan_to_num(walk(expr, dict(zip(names, x[inside].T, strict=True)), in_balls=False)) * (
                1 + t[inside] ** 2
            ).prod(axis=1)
        if not (weights := np.clip(weights, 0, _LARGEST_WEIGHT)).any():
            scale = scale * 10
            continue
        left, centre, right = np.quantile(x[inside], [0.16, 0.5, 0.84], axis=0, weights=weights, method="inverted_cdf")
        scale = np.maximum((right - left) / 2, scale / 30)
    tails = "(1 + ((x - ({:.6g}))/{:.2g})^2/9)^-3"
    if not is_bounded.all():
        gaps = ((x[inside] - centre) / (_WIDER * scale))[:, ~is_bounded]
        logs = np.log(weights + 1e-300) - np.log1p(t[inside] ** 2).sum(axis=1) + (gaps**2).sum(axis=1) / 2
        if weights.any() and logs[weights > 0].max() < logs[weights.argmax()] + 10:
            tails, scale = "exp(-((x - ({:.6g}))/{:.2g})^2/2)", _WIDER * scale
    shapes = ("1" if bounded else tails.format(c, s) for bounded, c, s in zip(is_bounded, centre, scale, strict=True))
    return Independent(tuple(Density.read(shape, own) for shape, own in zip(shapes, ends, strict=True)))
