"""The user's assumptions on the parameters, such as b ≥ 2 or 1 < a ≤ 3, and the sample values that satisfy them.

An equation such as l = 2 gives its parameter a value, as `set` does. The other assumptions make a `ParameterRegion`.
They are read before the problem, since the problem needs sample values that satisfy them. But only the problem knows
which of its parameters may be negative. So they are read with real symbols, which `region_for` then replaces.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.conditions import Condition
from theorywb.algebra.region_points import completed, inner_points
from theorywb.algebra.regions import ParameterRegion
from theorywb.base.errors import InputError, notify, suggestion
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N, Symbol, Values, Z
from theorywb.model.assumption_text import TypedChain, typed_chains

_MOST_TRIALS = 60  # of sample values within the assumptions. It limits the wait for the message that none is valid.

# What to do in place of an assumption on each of the variables.
_ADVICE_ON_VARIABLES = {
    N: "To restrict n in a claim, use --n, as in --n 100..inf.",
    Z: "To restrict z in a claim, use --n with a fixed noise variance, as in --n 100..inf --noise-variance 1.",
    INDEX: "A claim is about every k from --first-index on, and only n can be restricted, with --n.",
}


class _EveryName(frozenset[str]):
    """_EveryName holds all names. It tells a Scope that any parameter may be negative, and that none is a mistake."""

    def __contains__(self, name: object) -> bool:
        return True


class StatedAssumption(NamedTuple):
    """A StatedAssumption is a chain as it was `typed`, with the `sides` as formulas in the names that it uses."""

    typed: TypedChain
    sides: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Assumptions:
    """Assumptions are the conditions that a user has put on the parameters of a question.

    Attributes
    ----------
    stated
        The assumptions as the user gave them, for showing in a result.
    values
        The value of each parameter that an equation fixes, by its name.
    conditions
        The other assumptions, in real symbols and with all known values put in. Each is mapped to its text.
    needed
        Conditions that nobody stated, but without which the question is not valid. Only sample values heed them.
    """

    stated: tuple[StatedAssumption, ...] = ()
    values: Mapping[str, sp.Expr] = field(default_factory=dict)
    conditions: Mapping[Condition, str] = field(default_factory=dict)
    needed: tuple[Condition, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.stated)

    @staticmethod
    def read(given: object, set_values: Mapping[str, sp.Expr], noise: sp.Expr = NOISE_VARIANCE) -> Assumptions:
        """Read the argument `assume`, given the values in `set` and the formula of the noise variance."""
        stated = tuple(_stated(chain) for chain in typed_chains(given))
        in_real_symbols = noise.xreplace({symbol: _real(symbol.name) for symbol in noise.free_symbols - {N}})
        known = {_real(name): value for name, value in set_values.items()}
        known[_real(NOISE_VARIANCE.name)] = in_real_symbols

        conditions: dict[Condition, str] = {}
        for assumption in stated:
            for j, link in enumerate(assumption.typed.links):
                as_typed = Condition.between(assumption.sides[j], link.signs[0], assumption.sides[j + 1])
                condition = as_typed.at(known)
                _refuse_variables(condition, link.text)
                _refuse_conflict(as_typed, link.text, known)
                conditions[condition] = link.text
        values, others = _with_equations_solved(conditions)
        return Assumptions(stated, values, others)

    @property
    def text(self) -> str:
        """The assumptions as they were typed, for a message."""
        return " and ".join(assumption.typed.text for assumption in self.stated)

    @property
    def names(self) -> set[str]:
        """The names of the parameters that the assumptions restrict without fixing them."""
        return {symbol.name for condition in self.conditions for symbol in condition.formula.free_symbols}

    def refuse_unknown_names(self, known: Collection[str]) -> None:
        """Raise InputError if an assumption is about a name that is none of the `known` parameters."""
        for condition, text in self.conditions.items():
            for name in sorted(symbol.name for symbol in condition.formula.free_symbols if symbol.name not in known):
                hint = suggestion(name, known) if known else "The problem has no parameters without a value."
                raise InputError(f"The assumption {text} is about {name}, which is not a parameter. {hint}")

    def region_for(self, parameters: Iterable[sp.Symbol]) -> ParameterRegion:
        """Return the region in the symbols of a problem's `parameters`. Any other name is a positive parameter.

        Raises InputError if the assumptions contradict each other, or have a form that cannot be searched.
        """
        symbols = self._symbols_for(parameters)
        conditions = {condition.at(symbols): text for condition, text in self.conditions.items()}
        for condition, text in conditions.items():
            if condition.truth is False:
                raise InputError(f"The assumption {text} cannot hold.{_on_positivity(condition.formula.free_symbols)}")

        # A denominator is cleared once its sign is known, and that sign may follow from the simpler assumptions.
        simple = ParameterRegion(tuple(filter(_is_searchable, (condition.reduced() for condition in conditions))))
        reduced = [_searchable(condition, text, simple) for condition, text in conditions.items()]
        region = ParameterRegion(tuple(reduced))
        if region.is_empty:
            as_real_numbers = ParameterRegion(tuple(self.conditions))
            reminder = "" if as_real_numbers.is_empty else _on_positivity(region.parameters)
            raise InputError(f"The assumptions {self.text} contradict each other.{reminder}")
        if completed(region, {}, {}) is None:
            raise InputError(
                f"No values were found that satisfy the assumptions {self.text} with strict inequalities. If the "
                "assumptions fix a parameter, state its value with ==."
            )
        return region

    def _symbols_for(self, parameters: Iterable[sp.Symbol]) -> Values:
        """Map each real symbol to the parameter of that name."""
        by_name = {parameter.name: parameter for parameter in parameters}
        return {_real(name): by_name.get(name, Symbol(name, positive=True)) for name in self.names}

    def sampling_region(self, parameters: Collection[sp.Symbol]) -> ParameterRegion:
        """Return the region from which sample values are drawn. It heeds the `needed` conditions if it can."""
        region = self.region_for(parameters)
        by_name = {parameter.name: parameter for parameter in parameters}
        for condition in self.needed:
            symbols = {symbol: by_name.get(symbol.name, symbol) for symbol in condition.formula.free_symbols}
            narrower = region.narrowed([condition.at(symbols)])
            if completed(narrower, {}, {}) is not None:
                region = narrower
        return region

    def trial_values(self, parameters: Collection[sp.Symbol], usual: Iterable[Values]) -> Iterator[Values]:
        """Yield values of a problem's parameters that satisfy the assumptions. Any `usual` ones that do come first."""
        region = self.sampling_region(parameters).around(parameters) if self.conditions else None
        if not region:
            yield from usual
            return
        for values in usual:
            are_special = all(value.is_Integer for value in values.values())  # they are only ever a last resort
            if not are_special and completed(region, values, {}) is not None:
                yield values
        for point in islice(inner_points(region, also=parameters), _MOST_TRIALS):
            yield {parameter: point[parameter] for parameter in parameters}

    def no_valid_problem(self, values: Values, reason: InputError) -> InputError:
        """Return the refusal of assumptions under which every trial failed, as one did at these values."""
        trial = ", ".join(f"{name} = {float(value):.4g}" for name, value in values.items())
        return InputError(f"No valid problem was found that satisfies {self.text}. For example, with {trial}: {reason}")

    def uncovered_zeros(self, parameters: Iterable[sp.Symbol]) -> list[sp.Symbol]:
        """List the positive parameters for which an assumption such as c ≥ 0 seems to allow 0 or less."""
        as_real_numbers = ParameterRegion(tuple(self.conditions))
        uncovered = []
        for real, symbol in self._symbols_for(parameters).items():
            lower, _ = as_real_numbers.bounds_on(real, {})
            allows_zero = lower.end.is_finite and (lower.end < 0 or (lower.end == 0 and lower.is_closed))
            if symbol.is_positive and allows_zero:
                uncovered.append(symbol)
        return sorted(uncovered, key=str)

    def notify_of_uncovered_zeros(self, parameters: Iterable[sp.Symbol]) -> None:
        for symbol in self.uncovered_zeros(parameters):
            notify(f"The parameter {symbol} is taken to be positive, so the result does not cover {symbol} ≤ 0.")


NO_ASSUMPTIONS = Assumptions()


def _real(name: str) -> sp.Symbol:
    return Symbol(name, real=True)


def _stated(chain: TypedChain) -> StatedAssumption:
    """Read the sides of a chain, with a real symbol for each name."""
    variables = {"n": N, "z": Z, "k": INDEX, NOISE_VARIANCE.name: _real(NOISE_VARIANCE.name)}
    scope = formula.Scope(variables, signed=_EveryName())
    try:
        sides = tuple(formula.expression(side, scope) for side in chain.sides)
    except InputError as error:
        raise InputError(f"The assumption {chain.text}: {error}") from None
    if any(side.has(sp.oo, -sp.oo) for side in sides):
        raise InputError(f"The assumption {chain.text} has an infinite side. Every parameter is finite.")
    return StatedAssumption(chain, sides)


def names_assumed(chain: TypedChain) -> set[str]:
    """Return the names of the parameters in an assumption."""
    return {symbol.name for symbol in sp.Tuple(*_stated(chain).sides).free_symbols - {N, Z, INDEX}}


def _refuse_variables(condition: Condition, text: str) -> None:
    """Raise InputError if a condition is about n, z or k, perhaps through a noise variance that depends on n."""
    for variable, advice in _ADVICE_ON_VARIABLES.items():
        if condition.formula.has(variable):
            raise InputError(f"The assumption {text} depends on {variable}, which is not a parameter. {advice}")


def _refuse_conflict(condition: Condition, text: str, known: Values) -> None:
    """Raise InputError if a condition is false, or has no meaning, at the values that the user gave elsewhere."""
    valued = condition.at(known)
    if valued.truth or (valued.formula.free_symbols and not valued.formula.has(sp.zoo, sp.nan)):
        return
    options = []
    for symbol in sorted(condition.formula.free_symbols & known.keys(), key=str):
        is_noise = symbol.name == NOISE_VARIANCE.name
        options.append(f"--noise-variance {known[symbol]}" if is_noise else f"--set {symbol}={known[symbol]}")
    if not options:
        raise InputError(f"The assumption {text} is false.")
    raise InputError(f"The assumption {text} conflicts with {' and '.join(options)}.")


def _with_equations_solved(conditions: Mapping[Condition, str]) -> tuple[dict[str, sp.Expr], dict[Condition, str]]:
    """Return the values that the equations give, and the other conditions with those values put in."""
    values: dict[str, sp.Expr] = {}
    remaining = _in_simple_parts(conditions)
    while True:
        equations = [condition for condition in remaining if condition.relation == "=="]
        if not equations:
            return values, remaining
        equation = min(equations, key=lambda condition: len(condition.formula.free_symbols))
        symbol, value = _solution_of(equation, remaining[equation])
        values[symbol.name] = value

        valued = {}
        for condition, text in remaining.items():
            at_value = condition.at({symbol: value})
            if condition != equation and not at_value.formula.free_symbols and not at_value.truth:
                raise InputError(f"The assumptions {remaining[equation]} and {text} contradict each other.")
            valued[at_value] = text
        remaining = _in_simple_parts(valued)


def _in_simple_parts(conditions: Mapping[Condition, str]) -> dict[Condition, str]:
    """Drop the conditions without parameters, write |c| < 1 as two, and join b ≥ 2 and b ≤ 2 into an equation."""
    parts = {}
    for condition, text in conditions.items():
        opposite = Condition(-condition.formula, ">=")
        if condition.relation == ">=" and opposite in conditions:
            parts[Condition(condition.formula, "==")] = f"{text} and {conditions[opposite]}"
        else:
            parts |= dict.fromkeys(_without_absolute_value(condition), text)
    for part, text in parts.items():
        if not part.formula.free_symbols and not part.truth:  # as one half of |c − 1| < c − 2 is
            raise InputError(f"The assumption {text} cannot hold.")
    return {condition: text for condition, text in parts.items() if condition.formula.free_symbols}


def _without_absolute_value(condition: Condition) -> list[Condition]:
    """Return B − |g| > 0 as the two conditions B − g > 0 and B + g > 0, and any other condition as it is."""
    for term in sp.Add.make_args(condition.formula):
        weight, part = term.as_coeff_Mul()
        if isinstance(part, sp.Abs) and weight < 0 and condition.relation in (">", ">="):
            rest = condition.formula - term
            return [Condition(rest + sign * weight * part.args[0], condition.relation) for sign in (1, -1)]
    return [condition]


def _solution_of(equation: Condition, text: str) -> tuple[sp.Symbol, sp.Expr]:
    """Return the parameter that an equation fixes, and its value. Raises InputError unless it fixes just one."""
    symbol, *others = sorted(equation.formula.free_symbols, key=str)
    if others:
        raise InputError(
            f"The assumption {text} ties several parameters together by an equation. Use the equation to remove one "
            "of them from your formulas."
        )
    numerator, _ = sp.fraction(sp.together(equation.formula))
    bound = Condition(numerator, ">=").bound_on(symbol)
    if bound is None or not equation.at({symbol: bound.end}).truth:
        raise InputError(f"The assumption {text} cannot be solved for {symbol}. Give the value, as in {symbol} == 2.")
    return symbol, bound.end


def _is_searchable(condition: Condition) -> bool:
    """Say whether a condition leaves each parameter an interval while the others are fixed, or excludes one point."""
    return all(condition.is_monotone_in(symbol) for symbol in condition.formula.free_symbols)


def _searchable(condition: Condition, text: str, simple: ParameterRegion) -> Condition:
    """Return a condition in a form that `_is_searchable`, with the help of the `simple` ones. Or raise InputError."""
    if condition.truth and _is_searchable(condition):
        return condition  # c > 0 says nothing new of a positive parameter, but a result should know that it was stated
    for form in (condition.reduced(), condition):
        if _is_searchable(form):
            return form
    form = condition.reduced(lambda part: simple.sign_of(part) or None)
    if not _is_searchable(form):
        raise InputError(
            f"The assumption {text} cannot be solved for each of its parameters. Write it as simple bounds, such as "
            '"1 < a <= 3" or "2*a > b + 1". If it has a denominator, assume the sign of that too.'
        )
    return form


def _on_positivity(symbols: Iterable[sp.Symbol]) -> str:
    """Remind the user which of these parameters are positive. The sentence starts with a space, or is empty."""
    names = sorted(symbol.name for symbol in symbols if symbol.is_positive)
    if not names:
        return ""
    return f" A parameter is positive unless it is a location or an end of an interval, so {', '.join(names)} > 0."
