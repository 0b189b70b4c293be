"""The stages of any rotation-invariant kernel on the sphere: ever longer tables of degrees, and their tails."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import DOT, INDEX
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth, LawPrediction, Theorem
from theorywb.spectra.core.head import BallHead, Level, first_levels, from_ball, merge_overlapping, positive_descending
from theorywb.spectra.core.source import Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.sphere.degrees import OnSphere
from theorywb.spectra.sphere.features import ProfileFeatures
from theorywb.spectra.sphere.funk_hecke import DegreeTable, Tabulation, midpoints, multiplicity
from theorywb.spectra.sphere.high_degrees import TABLE_DEGREE, HighDegrees, can_be_sampled
from theorywb.spectra.sphere.poles import SingularTerm, require_same_power, singular_terms
from theorywb.spectra.sphere.polynomial import polynomial_source
from theorywb.spectra.sphere.profile import AngularProfile, refuse_negative
from theorywb.spectra.sphere.tail import DegreeLaw, PowerLaws, sum_of_amplitudes
from theorywb.writing.sentences import say

MAX_DEGREE = 1024
_FIRST_BITS, _MOST_BITS = 96, 40_000
_FIRST_DEGREE, _TAIL_DEGREE = 16, 128
_USUAL_DIGITS = DEFAULT_DIGITS + 2  # those of a sum, unless more are asked for
_MOST_WORK = 7e6  # of all the tables for one answer with the usual digits, in multiplications of short balls
_REFINING_SHARE = 0.2  # of that work, after which one table's rule is no longer refined
_ENOUGH = 1e-9  # with the high degrees; a longer table would add little
_EXPONENTIAL = Theorem(
    "By the Funk–Hecke formula, $exp(ax·y)$ has modified Bessel functions of $a$ for its eigenvalues.", True
)
_SINGULARITY = Theorem(
    "By the Funk–Hecke formula, the sharpest singularity of a kernel at a pole of the sphere sets the power at which "
    "its eigenvalues fall with the degree, if the kernel is smoother everywhere else.",
    is_proved=False,
)


def sphere_source(problem: Problem, method: str) -> Source:
    profile = AngularProfile.from_kernel(problem.kernel, problem.sample_values)
    is_closed = profile.polynomial is not None and method != "numeric"
    if method == "exact" and not is_closed:
        raise NoClosedFormError("On the sphere only a polynomial in dot and r^2 has a closed form; use method numeric.")
    found = polynomial_source(problem, profile) if is_closed else SphereSource(problem, profile)
    found.with_kernel = partial(sphere_source, method="auto")
    return found


def _is_exponential(kappa: sp.Expr) -> bool:
    """Whether it is c·exp(a·dot): the logarithm of each term has the same constant slope."""

    def rate(factor: sp.Expr) -> sp.Expr:
        base, power = factor.as_base_exp()
        return DOT if base.has(DOT) else sp.log(base) * power.diff(DOT)

    terms = sp.Add.make_args(kappa.as_independent(DOT, as_Add=False)[1])
    first, *others = {sp.Add(*(rate(f) for f in sp.Mul.make_args(term) if f.has(DOT))) for term in terms}
    return not others and first != 0 and not first.has(DOT)


class SphereSource(OnSphere):
    counts_multiplicities = True
    quick_stages = 3

    def __init__(self, problem: Problem, profile: AngularProfile) -> None:
        self.problem, self._profile = problem, profile
        self.advice = " A callable works in doubles: give a formula." * (profile.expr is None)
        self._finite = None if profile.polynomial is None else polynomial_source(problem, profile)
        self._features, terms = ProfileFeatures.of(profile), singular_terms(profile)
        self._smooth = terms is not None and all(t.size % 1 == 0 and not t.logs for t in terms[0] + terms[1])
        # A kink between the poles adds an oscillation that their power laws leave out.
        self._terms = terms if terms and any(terms) and not self._features.has_kinks else ([], [])
        self._feature_degree = self._features.degree(profile.dim)
        is_narrow = self._feature_degree > TABLE_DEGREE
        self._is_sampled = is_narrow and terms is not None and can_be_sampled(profile, self._features)
        self._strongest = {parity: terms[0] for parity, terms in enumerate(self._terms) if terms}
        self._known: dict[tuple[int, int, float], DegreeTable] = {}
        self._plans: dict[tuple[int, int], Tabulation] = {}
        self._fitted: dict[DegreeTable, PowerLaws] = {}
        self._sampled: dict[DegreeTable, HighDegrees | None] = {}
        self._check()

    def _check(self) -> None:
        if not self._table(_FIRST_DEGREE, _FIRST_BITS, _MOST_WORK).trace > 0:
            raise InputError(f"The kernel {self._profile.kernel.text} is 0 on the sphere.")
        amplitudes = (term.amplitude(self._profile.dim) for term in self._strongest.values())
        if any(amplitude is not None and self._number(amplitude) < 0 for amplitude in amplitudes):
            raise refuse_negative(self._profile, "at every other high degree, or at all of them")

    @property
    def rank(self) -> int | None:
        return self._finite.rank if self._finite else None

    def stages(self, request: Request) -> Iterator[Stage]:
        for table in self._tables(request.digits):
            if request.summand is None:
                with ctx.workprec(table.bits + 64):
                    stage = self._listed(table, request)
                yield stage
                continue
            is_whole = self._profile.polynomial is not None and table.resolved > self._profile.polynomial.degree()
            yield Stage(table.head, None if is_whole else table.tail)
            if self._features.breaks and table.degree >= max(_TAIL_DEGREE, self._feature_degree):
                yield Stage(table.head, table.falling_tail)
            if high := self._high_degrees(table):
                yield Stage(high.head, high, _ENOUGH * (request.digits <= _USUAL_DIGITS), bits=192)
            elif table.degree >= self._feature_degree and (laws := self._laws(table)):
                yield laws.stage

    def _tables(self, digits: int) -> Iterator[DegreeTable]:
        """Better and better tables, within a budget: longer while their last degrees are resolved, or more precise."""
        degree, bits, in_doubles = _FIRST_DEGREE, max(int(3.33 * digits) + 34, _FIRST_BITS), self._profile.expr is None
        budget, spent = _MOST_WORK * max(1, digits - _USUAL_DIGITS + 1) ** 2, 0.0
        while True:
            if self._strongest and degree >= _TAIL_DEGREE:
                bits = max(bits, 150 + int(max(term.size for term in self._strongest.values()) * math.log2(degree)))
            rounded = _FIRST_BITS if in_doubles else 32 * -(-bits // 32)
            if spent and spent + self._plan(degree, rounded).least_work > budget:
                return
            yield (table := self._table(degree, rounded, budget))
            spent += table.work
            if not table.has_ended and degree < (MAX_DEGREE // 4 if in_doubles else MAX_DEGREE):
                degree *= 2
            elif table.has_ended and not in_doubles and self._may_hide_more(table, bits):
                bits *= 2
            else:
                return

    def _may_hide_more(self, table: DegreeTable, bits: int) -> bool:
        """Whether more precision may show more degrees: not if 100 bits for each degree found have shown none."""
        return bits < _MOST_BITS and table.has_converged and (table.resolved > bits / 100 or self.rank is not None)

    def _plan(self, degree: int, bits: int) -> Tabulation:
        plan = Tabulation(self._profile, self._features, self._smooth, degree, bits)
        return self._plans.setdefault((degree, bits), plan)

    def _table(self, degree: int, bits: int, budget: float) -> DegreeTable:
        if (key := (degree, bits, budget)) not in self._known:
            self._known[key] = self._plan(degree, bits).table(_REFINING_SHARE * budget)
        return self._known[key]

    def _high_degrees(self, table: DegreeTable) -> HighDegrees | None:
        if self._is_sampled and table.degree == TABLE_DEGREE and table not in self._sampled:
            self._sampled[table] = HighDegrees.of(self._profile, self._terms, table, self._features.pole_width)
        return self._sampled.get(table)

    def _laws(self, table: DegreeTable) -> PowerLaws | None:
        if self._strongest and table.degree >= _TAIL_DEGREE and table not in self._fitted:
            self._fitted[table] = PowerLaws(self._profile, self._terms, table)
        return self._fitted.get(table)

    def _listed(self, table: DegreeTable, request: Request) -> Stage:
        """The levels that are surely above those of all later degrees. If they are too few, the laws give more."""
        values, beyond = list(table.eigenvalues), table.ceiling(table.degree + 1)
        levels = self._levels_above(values, beyond, request)
        if (len(levels) if request.distinct else sum(size for _, size in levels)) < request.count:
            if high := self._high_degrees(table):
                beyond = beyond.min(high.ceiling)
            elif table.degree >= self._feature_degree and (laws := self._laws(table)):
                values += [laws.eigenvalue(k) for k in range(len(values), len(values) + 2 * request.count + 2)]
                beyond = values.pop().max(values.pop()).upper()
            elif self._shows_its_largest(table):
                beyond = beyond.min(table.late_ceiling)
            levels = self._levels_above(values, beyond, request)
        return Stage(BallHead(levels, "estimate"), final=sum(size for _, size in levels) == self.rank)

    def _shows_its_largest(self, table: DegreeTable) -> bool:
        """Whether, for a profile without a law, no later eigenvalue is taken to exceed the table's second half.

        With a feature that is too narrow for the table, that feature must rule it, and the eigenvalues must be falling.
        """
        if table.degree >= self._feature_degree:
            return self._profile.expr is None or self._features.has_kinks
        if self._is_sampled or self._features.frequency > table.degree:
            return False
        first, *_, third, last = (max(midpoints(part)) for part in np.array_split(table.eigenvalues, 4))
        return bool(last < third and (2 * last > first or table.degree == MAX_DEGREE))

    def _levels_above(self, values: Sequence[arb], beyond: arb, request: Request) -> list[Level]:
        """From eigenvalues by degree. Degrees whose eigenvalues cannot be told apart make one level."""
        unknown = max([beyond, *(value.upper() for value in values if not value > 0)])
        by_size = positive_descending((value, degree) for degree, value in enumerate(values))
        levels = merge_overlapping((value, multiplicity(degree, self._profile.dim)) for value, degree in by_size)
        return list(first_levels(takewhile(lambda level: level[0] > unknown, levels), request.count, request.distinct))

    def by_degree(self, count: int, digits: int) -> list[arb]:
        """From the first table that has them to these digits of their size, or of the trace's if they may be 0."""
        if self._finite:
            return self._finite.by_degree(count, digits)
        for table in self._tables(digits):
            with ctx.workprec(table.bits + 64):
                later = (arb(0, table.ceiling(k)) for k in range(table.degree + 1, count))
                found, aim = [*table.eigenvalues[:count], *later], arb(10) ** -digits
                if table.degree + 1 >= count and all(
                    v.rad() < aim * max(v.mid(), aim * table.trace.mid()) for v in found
                ):
                    break
        return found

    def growth(self) -> Growth | None:
        if self._finite:
            return self._finite.growth()
        if self._strongest:
            return self._power_growth()
        if self._profile.in_dot is None or not _is_exponential(self._profile.in_dot):
            return None
        note = say("The profile is exponential in $x·y$, so $log λ$ is about $-k log k$ at degree $k$.")
        return Growth(self.leading_term(sp.Integer(self._profile.dim)), (note,), theorem=_EXPONENTIAL)

    def leading_term(self, d: sp.Expr) -> list[tuple[sp.Expr, Order]]:
        """The leading term of D that `growth` finds, in any dimension d.

        A parity has k^q/q! harmonics below k, q = d − 1. If λ ~ c k^−s, it adds (cz)^(q/s) π/(q! sin(πq/s)).
        """
        if not self._strongest:
            return [(2 / sp.factorial(d), Order(logs=d, log_logs=1 - d))]
        share, factor = self._share(d)
        amplitudes = (term.amplitude(d) for term in self._sharpest.values())
        is_short = not d.is_Integer or d <= 10
        return [(factor * sp.Add(*(sp.Pow(c, share, evaluate=is_short and None) for c in amplitudes)), Order(share))]

    @property
    def _sharpest(self) -> dict[int, SingularTerm]:
        """By parity."""
        lowest = min(term.size for term in self._strongest.values())
        return {parity: term for parity, term in self._strongest.items() if term.size == lowest}

    def _share(self, d: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        share = (d - 1) / (d - 1 + next(iter(self._sharpest.values())).power)
        return share, sp.pi / (sp.factorial(d - 1) * sp.sin(sp.pi * share))

    def _power_growth(self) -> Growth | None:
        d, amplitudes = sp.Integer(self._profile.dim), self._sharpest
        if any(term.amplitude(d) is None for term in amplitudes.values()):
            return None
        require_same_power(self._profile, power := next(iter(amplitudes.values())).power)
        ((constant, _),), (share, factor) = self.leading_term(d), self._share(d)

        def measure() -> Iterator[Estimate]:
            for laws in self._fits():
                if laws.keys() >= amplitudes.keys():
                    yield sum_of_amplitudes(laws, list(amplitudes), self._number(share)) * from_ball(
                        self._number(factor)
                    )

        derived = from_ball(self._number(constant)).value
        return Growth(
            [(constant, Order(share))],
            (
                say(
                    "The kernel's singularity of order {} makes the eigenvalues fall like {} with the degree $k$.",
                    power,
                    INDEX ** (1 - d - power),
                ),
            ),
            predictions=(
                LawPrediction("the law of the singularity", self, derived, Order(share), measure=measure, slack=5e-4),
            ),
            theorem=_SINGULARITY,
        )

    def _fits(self) -> Iterator[dict[int, list[DegreeLaw]]]:
        """Ever better fits of the laws, by parity: to the degrees beyond a narrow peak, if those can be had."""
        for table in self._tables(0):
            if fitted := self._high_degrees(table) if self._is_sampled else self._laws(table):
                yield fitted.laws
            if self._is_sampled and table.degree >= TABLE_DEGREE:
                return

    def _number(self, expr: sp.Expr) -> arb:
        with ctx.workprec(300):
            return balls(expr, {symbol: balls(sp.S(value)) for symbol, value in self.sample_values.items()})
