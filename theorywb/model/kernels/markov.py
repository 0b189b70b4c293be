"""The state-space structure of a Gauss–Markov kernel, read from its formula.

For x ≤ y such a kernel is h(y)ᵀ A(y, x) g(x), where A(y, x) = A(y, t) A(t, x) carries a short state along the line.
That is so whenever the formula, on that side of the diagonal, is a finite sum of products u(x) v(y). Exponentials and
powers of y − x are kept in A, where they neither overflow nor cancel as their factors would.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.algebra.exact import count_terms
from theorywb.algebra.switches import resolved
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.signs import sign_below_diagonal
from theorywb.model.kernels.kernel import Kernel

MOST_STATES = 12
_MOST_TERMS = 2000  # before like terms are added; a kernel with more will hardly have so few states
_AGREEMENT = 1e-11

Term = tuple[sp.Expr, sp.Expr]  # u(x) and v(y), both in the symbol X


@dataclass(frozen=True)
class Block:
    """The part v(y) exp(b(y) − b(x)) Σ u_k(x) (y − x)^k/k! of a kernel, given as b, v and the u_k."""

    exponent: sp.Expr
    reader: sp.Expr
    sources: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class StateSpace:
    """K(x, y) = h(y)ᵀ A(y, x) g(x) for x ≤ y. The state's axes come first in every array."""

    blocks: tuple[Block, ...]

    @property
    def order(self) -> int:
        return sum(len(block.sources) for block in self.blocks)

    def source(self, x: np.ndarray) -> np.ndarray:
        """g(x)."""
        return np.stack([floats(u, {X: x}) for block in self.blocks for u in block.sources])

    def reader(self, y: np.ndarray) -> np.ndarray:
        """h(y)."""
        parts = [part for block in self.blocks for part in [block.reader] + [sp.S.Zero] * (len(block.sources) - 1)]
        return np.stack([floats(v, {X: y}) for v in parts])

    def transition(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """A(y, x): a Jordan block's exponential for each block."""
        lag, start = y - x, 0
        matrix = np.zeros((self.order, self.order, *lag.shape))
        for block in self.blocks:
            b, size = block.exponent, len(block.sources)
            rate = b / X
            entry = np.exp(float(rate) * lag if rate.is_number else floats(b, {X: y}) - floats(b, {X: x}))
            for k in range(size):
                entry = entry * lag / k if k else entry
                for i in range(start, start + size - k):
                    matrix[i, i + k] = entry
            start += size
        return matrix


def state_space(kernel: Kernel, points: np.ndarray) -> StateSpace | None:
    """The structure of a kernel on the range of the ascending points, or None if its formula shows none.

    A min, max or abs is given a branch only if it provably keeps to it on the whole range. The points, a few hundred,
    serve to check on all their pairs that the form's terms do not cancel in doubles.

    >>> state_space(Kernel.read("matern(3/2, 1) + min(x, y)"), np.linspace(0, 1, 50)).order
    3
    """
    if (expr := kernel.expr) is None:
        return None
    x, y = (points[index] for index in np.triu_indices(len(points)))
    with np.errstate(all="ignore"):
        lower, upper = (sp.Rational(float(end)) for end in points[[0, -1]])
        forms = _forms(resolved(expr, lambda switch: sign_below_diagonal(switch, lower, upper)))
        return next((form for form in forms if form.order <= MOST_STATES and _agrees(form, kernel, x, y)), None)


def _forms(expr: sp.Expr) -> list[StateSpace]:
    """Ways to write the formula, the shortest state first: with powers of y as they stand, or as powers of y − x."""
    groups = _separated(expr)
    if not groups or len(groups) > MOST_STATES:
        return []
    shortest, lagged = [], []
    for exponent, terms in groups.items():
        plain, other = [Block(exponent, v, (u,)) for u, v in _fewest(terms)], _lagged(exponent, terms)
        # In a tie, what decays is best measured from nearby, and what does not from a fixed origin.
        shortest += plain if len(plain) + (exponent != 0) <= StateSpace(tuple(other)).order else other
        lagged += other
    return [StateSpace(tuple(shortest)), StateSpace(tuple(lagged))]


def _separated(expr: sp.Expr) -> dict[sp.Expr, list[Term]] | None:
    """The formula as a sum of u(x) v(y) exp(b(y) − b(x)), by b; None if it is not one, or has too many terms."""
    symbols: dict[sp.Expr, sp.Symbol] = {}
    polynomial = _as_polynomial(expr, symbols)
    if count_terms(polynomial) > _MOST_TERMS:
        return None
    parts = {symbol: part for part, symbol in symbols.items()}
    groups: dict[sp.Expr, list[Term]] = defaultdict(list)
    for monomial in sp.Add.make_args(sp.expand(polynomial)):
        if (found := _separated_term(monomial, parts)) is None:
            return None
        groups[found[0]].append(found[1])
    return groups


def _as_polynomial(part: sp.Expr, symbols: dict[sp.Expr, sp.Symbol]) -> sp.Expr:
    """A polynomial in X, Y and the `symbols` that it adds for exponentials and for functions of one input."""
    if part.is_Atom or not part.has(X, Y):
        return part
    if part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer and part.exp > 0):
        return part.func(*(_as_polynomial(argument, symbols) for argument in part.args))
    if part.is_Pow and not part.base.has(X, Y):
        part = sp.exp(part.exp * sp.log(part.base), evaluate=False)
    elif part.has(X) and part.has(Y) and (split := _split(part)) != part:
        return _as_polynomial(split, symbols)
    return symbols.setdefault(part, sp.Symbol(f"part {len(symbols):04}"))


def _separated_term(monomial: sp.Expr, parts: dict[sp.Symbol, sp.Expr]) -> tuple[sp.Expr, Term] | None:
    """The b, u and v of one term, whose symbols stand for the `parts`."""
    exponent, u, v = sp.S.Zero, sp.S.One, sp.S.One
    for factor in sp.Mul.make_args(monomial):
        base, power = factor.as_base_exp()
        if isinstance(parts.get(base), sp.exp):
            exponent += power * parts[base].args[0]
        elif not (factor := factor.xreplace(parts)).has(Y):
            u *= factor
        elif not factor.has(X):
            v *= factor.xreplace({Y: X})
        else:
            return None
    a, b = sp.expand(exponent).as_independent(Y, as_Add=True)
    if b.has(X):
        return None
    b = b.xreplace({Y: X})
    return b, (u * sp.exp(a + b), v)


def _split(part: sp.Expr) -> sp.Expr:
    """A function of both inputs by its addition theorem, or a power of a product as a product; else unchanged."""
    if isinstance(part, sp.sin | sp.cos | sp.sinh | sp.cosh):
        if isinstance(part, sp.sinh | sp.cosh):
            return part.rewrite(sp.exp)
        a, b = sp.expand(part.args[0]).as_independent(Y, as_Add=True)
        if not b.has(X):
            return part.func(a) * sp.cos(b) + part.func(a + sp.pi / 2) * sp.sin(b)
    elif part.is_Pow and not part.exp.has(X, Y):
        u, v = sp.factor_terms(part.base).as_independent(Y, as_Add=False)
        if u.has(X) and not v.has(X):
            return u**part.exp * v**part.exp
    return part


def _fewest(terms: list[Term]) -> list[Term]:
    """The same sum, with terms merged wherever their v, or up to a constant their u, is the same."""
    by_reader: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for u, v in terms:
        by_reader[v] += u
    by_source: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for v, u in by_reader.items():
        if u != 0:
            constant, shape = sp.factor_terms(u).as_independent(X, as_Add=False)
            sign = -1 if shape.could_extract_minus_sign() else 1
            by_source[sign * shape] += sign * constant * v
    return list(by_source.items())


def _lagged(exponent: sp.Expr, terms: list[Term]) -> list[Block]:
    """Blocks in which each whole power of y is written as one of x + (y − x)."""
    sources: dict[sp.Expr, dict[int, list[sp.Expr]]] = defaultdict(lambda: defaultdict(list))
    for u, v in terms:
        power = sp.S(v.as_powers_dict().get(X, 0))
        power = int(power) if power.is_Integer and 0 <= power < MOST_STATES else 0
        for k in range(power + 1):
            sources[v / X**power][k].append(u * sp.ff(power, k) * X ** (power - k))
    blocks = []
    for v, by_order in sources.items():
        sums = [sp.expand_mul(sp.Add(*by_order[k])) for k in range(len(by_order))]
        while sums and sums[-1] == 0:
            sums.pop()
        blocks += [Block(exponent, v, tuple(sums))] * bool(sums)
    return blocks


def _agrees(form: StateSpace, kernel: Kernel, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the form gives the kernel on these pairs, from terms that are not so large that they cancel."""
    if not form.order:
        return False
    g, h, A = form.source(x), form.reader(y), form.transition(y, x)
    terms = h[:, None] * A * g
    variances = kernel(x, x), kernel(y, y)
    scale = np.sqrt(abs(variances[0])) * np.sqrt(abs(variances[1])) + np.median(variances[0])
    error = abs(terms.sum(axis=(0, 1)) - kernel(x, y)) + 1e-15 * abs(terms).sum(axis=(0, 1))
    return bool((error <= _AGREEMENT * scale).all() and max(abs(part).max() for part in (g, h, A)) < 1e100)
