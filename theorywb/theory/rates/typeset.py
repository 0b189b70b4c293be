"""The text of `Rates` for a paper, which is set as LaTeX or as Markdown.

Each distinct rate is displayed once, under the symbol of what it is about, as in ε(n) ~ σ/(2√n). The quantities are
named in words, and never by the identifiers that users type.
"""

from __future__ import annotations

import sympy as sp

from theorywb.formulas.symbols import N
from theorywb.theory.rates.caveats import caveats, opening_warnings
from theorywb.theory.rates.groups import RateGroup, grouped, label_of
from theorywb.theory.rates.records import FoundRates
from theorywb.writing.abbreviations import abbreviated
from theorywb.writing.cases import in_cases
from theorywb.writing.decimals import with_short_decimals
from theorywb.writing.layout import room_for_a_term, width
from theorywb.writing.notation import Case, Cases, Series, SmallO, Theta, auxiliary
from theorywb.writing.printers import latex
from theorywb.writing.relations import Relation, definition
from theorywb.writing.sentences import Proposition, Sentence, Step, listed, say, step
from theorywb.writing.widths import TextWidth

_PROPER_NAMES = ("Hellinger", "Gibbs")  # a heading that starts with one keeps its capital within a sentence


def typeset_steps(found: FoundRates, room: TextWidth) -> tuple[Step, ...]:
    """Return an introduction, a formula for each distinct rate, and what a reader must know of them.

    Long parts of the formulas get short names, which avoid those of the parameters.
    """
    answer, others = grouped(found)
    groups = [*answer, *others]
    steps = [Step(found.on_assumptions)] if found.on_assumptions else []
    steps += [*map(Step, opening_warnings(found)), _introduction(groups)]
    constants: dict[sp.Expr, sp.Expr] = {}
    for group in groups:
        steps += _statement(group, constants, room)
    formulas = sp.Tuple(*(group.leading for group in groups))
    remarks = [*_on_fit(found), *caveats(found, groups, formulas), found.on_basis, _on_expectation(found)]
    steps += [Step(remark) for remark in remarks if remark]

    parameters = {*found.parameters, *(formulas.free_symbols - {N})}
    return abbreviated(Proposition(tuple(steps), ()), parameters, room).steps


def _introduction(groups: list[RateGroup]) -> Step:
    """Write the sentence that says what the rates are, and how they were found."""
    if not groups:
        return step("No leading term was found as the number of samples $n$ grows.")
    bases = " or ".join(dict.fromkeys(rate.basis for group in groups for rate in group.rates.values()))
    return step("Each rate is the leading term as the number of samples $n$ grows, and is {}.", bases)


def _statement(group: RateGroup, constants: dict[sp.Expr, sp.Expr], room: TextWidth) -> list[Step]:
    """Display the rate of a group. `constants` has the names of long constants, and gains those that are new here."""
    known = set(constants)
    has_cases = isinstance(group.leading, sp.Piecewise)
    limit = room_for_a_term(group.symbol, room, is_in_cases=has_cases)

    def written(formula: sp.Expr) -> sp.Expr:
        shortened = with_short_decimals(formula)
        is_limit_of_a_bound = group.sign in ("≤", "≥") and not formula.has(N)  # it gets a single factor 1 + o(1)
        terms = (shortened,) if is_limit_of_a_bound else sp.Add.make_args(shortened)
        return sp.Add(*(_fitted_term(term, group.sign, constants, limit) for term in terms))

    if has_cases:
        right_side = Cases(*(Case(written(case.value), *case.conditions) for case in in_cases(group.leading).args))
    else:
        right_side = written(group.leading)
    steps = [Step(_clause_before(group), (Relation(group.symbol, group.sign, right_side),))]
    definitions = [definition(name, value) for value, name in constants.items() if value not in known]
    if definitions:
        steps.append(step("where", *definitions))
    return steps


def _fitted_term(term: sp.Expr, sign: str, constants: dict[sp.Expr, sp.Expr], limit: float) -> sp.Expr:
    """Return one term of a rate. If it is wider than the `limit`, its constant is named, which leaves n in sight.

    The leading term of a bound holds only up to a factor 1 + o(1), which is written out.
    """
    allowance = Series(sp.S.One, SmallO(1)) if sign in ("≤", "≥") else sp.S.One
    constant, order = sp.expand_power_base(term).as_independent(N, as_Add=False)
    if width(latex(term * allowance)) <= limit or constant.is_Atom:
        return term * allowance
    name = constants.setdefault(constant, auxiliary(f"C_{len(constants) + 1}"))
    return name * order * allowance


def _clause_before(group: RateGroup) -> Sentence:
    """Return the words that lead to the formula of a group. They say which bounds and approximations have it."""
    if group.is_own:
        return say("The quantity {} satisfies", group.symbol)
    topic = _topic_in_words(group.name)
    sources = [_source_in_words(name) for name, rate in group.rates.items() if rate.kind != "value"]
    if not sources:
        return say("{} satisfies", _capitalised(topic))
    if group.is_formal:
        return say("For {}, the formula of {} is formally", topic, listed(sources))
    if len(sources) > 1:
        return say("By {}, {} satisfies", listed(sources), topic)
    return say("{} has {}", _capitalised(topic), sources[0])


def _capitalised(words: str) -> str:
    return words[0].upper() + words[1:]


def _topic_in_words(name: str) -> str:
    """Return what a built-in quantity is about, as in "the mean squared error"."""
    heading = label_of(name).topic.heading
    if heading.startswith(_PROPER_NAMES):
        return f"the {heading}"
    return f"the {heading[0].lower()}{heading[1:]}"


def _source_in_words(name: str) -> str:
    """Return the words for a bound or an approximation, with an article unless they start with its author's name."""
    words = label_of(name).words
    return words if words[0].isupper() else f"the {words}"


def _on_fit(found: FoundRates) -> list[str]:
    """Give the range of n that a fit speaks for. There is none if the rates were derived."""
    if found.fitted_range is None:
        return []
    first, last = found.fitted_range
    return [say("The fit covers $n$ from {} to {}; at larger $n$ the rates are an extrapolation.", first, last)]


def _on_expectation(found: FoundRates) -> str | None:
    """Give the verdict on the expected rate, if there is one."""
    tested = found.expectation
    if tested is None:
        return None
    label = label_of(tested.quantity)
    if label.topic.symbol is None:
        subject = f"the quantity {tested.quantity.replace('_', ' ')}"
    elif found.rates[tested.quantity].kind == "value":
        subject = _topic_in_words(tested.quantity)
    else:
        subject = f"{_source_in_words(tested.quantity)} for {_topic_in_words(tested.quantity)}"
    order = Theta(tested.formula)
    return say("{} {} {}.", _capitalised(subject), found.verb_of_verdict, order)
