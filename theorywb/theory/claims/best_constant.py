"""Finding the best constant in an inequality, which is what `check --find C` does.

Each position in the range of the claim needs some value of the constant, and the best constant is the most demanding of
those. It is approached from both sides:

1. A climb (see `hardest_position`) leads to a position at which the demand is locally largest. No better constant than
   the value that is needed there can do, so that is one end of the constant's error.
2. The claim is judged in the ordinary way, with a *safe* constant that is slightly beyond that value. If it is proved
   or holds, the safe constant is the other end. If it is refuted, its counterexample starts the next climb.

So the whole range is covered only by the ordinary proofs and the ordinary search. The *room* of a safe constant is its
relative distance from the needed value. A proof needs more room than a search, so several are tried.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import mpmath as mp
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate, in_doubles, working_precision
from theorywb.formulas.evaluate import as_mpf
from theorywb.theory.claims.hardest_position import Climber
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.needed_values import DIGITS, Need, Position, allowance
from theorywb.theory.claims.proofs import evidence_for_chain
from theorywb.theory.claims.records import BEST_FIRST, ClaimPoint, Judgement, Witness, place_phrase
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.unknown_constant import Judge, OpenInequality, not_monotone_error
from theorywb.theory.claims.verdicts import Refuted
from theorywb.theory.user_formulas.values import value_from_ingredients
from theorywb.writing.printers import plain

# The room that a safe constant is given, from the tightest. The first is tried only with an exact spectrum, since the
# search takes a numerical one to six digits. With the last, the constant still has three correct digits.
_ROOMS = (1e-9, 1e-6, 1e-5, 1e-4, 1e-3)

_MOST_SEARCHES = 12  # each but the last ends at a higher maximum; it is tuned, and most claims need one or two


def judge_with_unknown(
    statements: Sequence[Statement], unknown: sp.Symbol, sample_sizes: SearchRange, instances: Instances, judge: Judge
) -> Judgement:
    """Find the best constant for a chain of statements, and judge the chain with it.

    `judge` is the ordinary way to judge one statement. Raises InputError if the chain is not monotone in the constant.
    """
    try:
        inequalities = [
            OpenInequality.of(statement, unknown, sample_sizes, instances, judge)
            for statement in statements
            if unknown in statement.symbols
        ]
        if len({inequality.direction for inequality in inequalities}) > 1:
            raise not_monotone_error(unknown)
        with working_precision(DIGITS):
            judgements = [_ConstantFinder(inequality, judge).find() for inequality in inequalities]
    except NoAnswerError as error:
        return Judgement("undecided", str(error))

    judgements += [judge(statement) for statement in statements if unknown not in statement.symbols]
    return _joined(judgements, inequalities[0].direction)


def _joined(judgements: Sequence[Judgement], direction: int) -> Judgement:
    """Join the judgements on the links of a chain: the worst verdict, with the most demanding constant."""
    worst = max(judgements, key=lambda judgement: BEST_FIRST.index(judgement.verdict))
    with_constants = [(judgement, judgement.constant) for judgement in judgements if judgement.constant is not None]
    is_lost = worst.constant is None and not worst.passed
    if is_lost or not with_constants:
        return worst

    hardest, constant = max(with_constants, key=lambda entry: direction * entry[1].value + entry[1].error)
    unproved = replace(constant, error_kind="estimate")
    if hardest.verdict != worst.verdict:
        return replace(hardest, verdict=worst.verdict, evidence=worst.evidence, constant=unproved)
    if hardest.verdict != "proved":
        return hardest
    # A link whose constant is only estimated may need more than its error says.
    is_bound = all(other.error_kind == "bound" for _, other in with_constants)
    evidence = evidence_for_chain(judgement.evidence for judgement in (hardest, *judgements))
    return replace(hardest, evidence=evidence, constant=constant if is_bound else unproved)


@dataclass(frozen=True)
class _Trial:
    """A _Trial is the `judgement` on an inequality with one `value` of its constant."""

    value: sp.Expr
    judgement: Judgement


@dataclass
class _ConstantFinder:
    """A _ConstantFinder finds the best constant of one `inequality`, with the ordinary `judge` of statements."""

    inequality: OpenInequality
    judge: Judge

    @cached_property
    def _climber(self) -> Climber:
        return Climber(self.inequality)

    def _try(self, value: sp.Expr) -> _Trial:
        return _Trial(value, self.judge(self.inequality.at(value)))

    def find(self) -> Judgement:
        """Return the judgement with the best constant, or without one if there is none or it cannot be found."""
        need = self._climber.first_need()
        if need is None or need.demand.value == -mp.inf:
            # No start is at hand, so a search with a very demanding constant has to supply one.
            trial = self._try(self._climber.needs.trial_constants(-self.inequality.direction)[-1])
            need = self._need_at_counterexample(trial)
            if need is None:
                return self._without_best_constant(trial)
        need = self._climber.climb(need)

        rooms = list(_ROOMS if self._climber.is_exact else _ROOMS[1:])
        for _ in range(_MOST_SEARCHES):
            if need.is_impossible or self._allows_no_positive_constant(need):
                return self._refutation(need)
            trials = self._trials_near(need, rooms)
            if trials[-1].judgement.verdict != "refuted":
                return self._with_constant(need, trials)

            start = self._need_at_counterexample(trials[-1])
            if start is None or not self._climber.is_higher(start, need):
                break
            higher = self._climber.climb(start)
            if len(rooms) > 1 and higher.demand.value < _safe_demand(need, rooms[1]):
                rooms.pop(0)  # the climbs only creep upwards, so the tightest room is too much to ask
            need = higher

        return Judgement(
            "undecided",
            f"The search for the best {self.inequality.unknown} did not settle. The claim is false with "
            f"{self._assignment(trials[-1].value)}, but the value that it needs could not be found.",
        )

    def _need_at_counterexample(self, trial: _Trial) -> Need | None:
        """Return the need where a trial was refuted, or None if it was not or the need there cannot be computed."""
        witness = trial.judgement.witness
        if witness is None:
            return None
        return replace(self._climber.needs, final=True).at(self._climber.position_of(witness))

    def _allows_no_positive_constant(self, need: Need) -> bool:
        """Say whether the greatest constant is exactly 0, with which a bound such as mse >= C/n^(1/4) says nothing."""
        is_zero = need.demand.value == 0 and need.demand.error == 0
        return is_zero and self.inequality.direction < 0 and not self.inequality.is_added

    # Safe constants

    def _safe_value(self, need: Need, room: float) -> sp.Expr:
        """Return a short decimal that is safe by between half of this room and all of it."""
        step = sp.Integer(10) ** int(mp.floor(mp.log10(room * _size(need) / 2)))
        steps = int(mp.floor(_safe_demand(need, room) / as_mpf(step)))
        return self.inequality.direction * steps * step

    def _trials_near(self, need: Need, rooms: Sequence[float]) -> list[_Trial]:
        """Judge the claim with safe constants. The last trial is refuted if any is, and otherwise they go outwards."""
        tightest = self._try(self._safe_value(need, rooms[0]))
        if tightest.judgement.verdict == "proved" and need.exact is not None:
            exact = self._try(need.exact)  # it can be false, since a limit need not be attained
            if exact.judgement.verdict == "proved":
                return [exact]
        if tightest.judgement.verdict in ("proved", "refuted") or len(rooms) == 1:
            return [tightest]

        # If the most room does not improve the verdict, less room will not either.
        loosest = self._try(self._safe_value(need, rooms[-1]))
        trials = [tightest]
        for room in rooms[1:-1]:
            has_best_verdict = _rank(trials[-1]) <= _rank(loosest)
            if has_best_verdict or trials[-1].judgement.verdict == "refuted":
                break
            trials.append(self._try(self._safe_value(need, room)))
        return trials if trials[-1].judgement.verdict == "refuted" else [*trials, loosest]

    # The judgements

    def _with_constant(self, need: Need, trials: Sequence[_Trial]) -> Judgement:
        """Return the best verdict of some trials, with the constant between the need and the value of one of them."""
        inequality = self.inequality
        best = min(trials, key=_rank)  # the tightest of those with that verdict
        is_bound = (
            best.judgement.verdict == "proved" and need.demand.error_kind == "bound" and inequality.is_proved_monotone
        )
        # A proved error reaches to the value that was proved. An estimate can stop at the first that passed a search.
        safe_end = best if is_bound else next((trial for trial in trials if trial.judgement.passed), trials[-1])
        needed = need.demand * inequality.direction
        distance = abs(value_from_ingredients(safe_end.value, {}, {}, DIGITS) - Estimate(needed.value, 0, "bound"))
        error = max(needed.error, mp.fadd(distance.value, distance.error, rounding="u"))
        constant = Estimate(needed.value, error, "bound" if is_bound else "estimate")

        extreme = "least" if inequality.direction > 0 else "greatest"
        sentences = [f"With {self._assignment(best.value)}: {best.judgement.evidence}"]
        if not best.judgement.passed:
            sentences.append(
                f"So the claim needs the value that was found, but the {extreme} constant may lie beyond its error."
            )
        return replace(
            best.judgement,
            evidence=" ".join(sentences),
            constant=in_doubles(constant),
            attained_at=_as_point(need.position),
            unknown=inequality.unknown.name,
        )

    def _without_best_constant(self, trial: _Trial) -> Judgement:
        """Return the judgement if even the trial of a very demanding constant has led to no needed value."""
        unknown = self.inequality.unknown
        assignment = self._assignment(trial.value)
        if trial.judgement.passed:
            evidence = f"No best {unknown} was found, since the claim is true even with {assignment}."
            return replace(trial.judgement, evidence=f"{evidence} {trial.judgement.evidence}")
        if trial.judgement.verdict == "undecided":
            return replace(trial.judgement, evidence=f"No best {unknown} was found. {trial.judgement.evidence}")
        return Judgement(
            "undecided", f"The claim is false with {assignment}, but the value of {unknown} that it needs is not known."
        )

    def _refutation(self, need: Need) -> Judgement:
        """Return the judgement that no constant will do at the position of a need."""
        unknown = self.inequality.unknown
        is_only_positive = unknown.is_positive or not need.is_impossible
        value = "positive value" if is_only_positive else "value"
        failure = f"the claim fails for each of them {place_phrase(_as_point(need.position))}".rstrip()
        evidence = f"No {value} of {unknown} will do, since {failure}."
        return Judgement("refuted", evidence, self._witness(need.position))

    def _witness(self, position: Position) -> Witness | None:
        """Return the counterexample to the claim with the constant 1, at a position where every constant fails.

        None means that the sides cannot be shown there, as in a limit of several symbols.
        """
        example = self.inequality.at(sp.S.One)
        needs = self._climber.needs
        try:
            if not position.limits:
                needs.comparer(example, position.values).compare(position.values)
            elif len(position.limits) == 1:
                needs.claim_at_end(example, position, *position.limits).refute_if_contradicted()
        except Refuted as refuted:
            witness = refuted.judgement.witness
            assert witness
            return replace(witness, parameters={**witness.parameters, self.inequality.unknown.name: sp.S.One})
        except (NoAnswerError, InputError):
            return None
        return None

    def _assignment(self, value: sp.Expr) -> str:
        """Write a value of the constant in full, as in "C = 1.519261" or "C = 1/pi^2"."""
        is_long_decimal = value.is_Rational and len(str(value)) > len(_decimal_text(value))
        is_exactly_decimal = is_long_decimal and sp.Rational(_decimal_text(value)) == value
        return f"{self.inequality.unknown} = {_decimal_text(value) if is_exactly_decimal else plain(value)}"


def _rank(trial: _Trial) -> int:
    return BEST_FIRST.index(trial.judgement.verdict)


def _size(need: Need) -> mp.mpf:
    """Return the size to which the room of a constant is relative. It is 1 for a needed value that may be 0."""
    size = abs(need.demand.value)
    return size if size > need.demand.error else mp.mpf(1)


def _safe_demand(need: Need, room: float) -> mp.mpf:
    """Return the demand of a need, raised by its error and by this much room."""
    return need.demand.value + allowance(need.demand) + room * _size(need)


def _decimal_text(value: sp.Expr) -> str:
    return mp.nstr(as_mpf(value), DIGITS).replace(".0e", "e").removesuffix(".0")


def _as_point(position: Position) -> ClaimPoint:
    """Return a position as the user sees it, with each end in place of the symbol that tends to it."""
    witness = Witness.of({**position.values, **position.limits}, None, None)
    limits = tuple(symbol.name for symbol in position.order_of_limits)
    return ClaimPoint(witness.at, witness.parameters, limits)
