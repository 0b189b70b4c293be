"""The records of what `rate` has found. `results.Rates` hands them to the user, and has them shown in each format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from theorywb.formulas.symbols import N
from theorywb.output.curves import Kind
from theorywb.spectra.core.growth import Basis, Growth
from theorywb.theory.settling.search import Settled
from theorywb.writing.cases import in_cases
from theorywb.writing.sentences import Sentence, joined, listed, say

# An error is printed with two digits, which can lower it by up to 5%. It is first raised by that much.
_ROUNDING_UP = 1.05


@dataclass(frozen=True)
class Rate:
    """The behaviour of one quantity as the sample size n → ∞, as `rate` returns it in ``rates[name]``.

    Attributes
    ----------
    leading : sympy.Expr or None
        The leading term: a formula in n whose ratio to the quantity tends to 1. It is None if no rate was found.
    expansion : sympy.Expr or None
        The leading term together with further terms, if a closed form gives them, and otherwise None.
    basis : str
        ``"derived"`` if the rate was derived from the formulas, ``"fitted"`` if it was fitted to computed values, or
        ``"none"`` if there is no rate.
    kind : str
        What the quantity is: an ``"upper"`` or ``"lower"`` bound, an ``"approximation"``, or the ``"value"`` itself. It
        is ``"formal"`` for a formula that is not a bound because the density is not normalised.
    relative_error : float or None
        The relative error of the constant in the leading term, if that constant was fitted, was computed by quadrature,
        or is known only to lie in an interval. It is None if the constant is exact.
    theorem : str or None
        The mathematical result on which the rate is based, with its hypotheses. It is None if there is no rate.
    is_proved : bool
        Whether the rate follows from a proved theorem whose hypotheses were checked for this problem.

    Examples
    --------
    >>> import theorywb as tw
    >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance=1, quantity="information")
    >>> information = rates["information"]
    >>> information.leading
    sqrt(n)/2
    >>> information.expansion
    sqrt(n)/2 - log(2)/2
    >>> information.basis, information.is_proved
    ('derived', True)
    """

    leading: sp.Expr | None
    expansion: sp.Expr | None
    basis: Basis
    kind: Kind
    relative_error: float | None = None
    theorem: str | None = None
    # The search for `settles_at`, which is run on demand. It is None for a rate that has no such search.
    _settle: Callable[[], Settled] | None = field(default=None, repr=False, compare=False)
    is_proved: bool = field(default=False, kw_only=True)

    @cached_property
    def _settled(self) -> Settled:
        return self._settle() if self._settle else Settled()

    @property
    def settles_at(self) -> float | None:
        """The sample size from which the leading term stays within 10% of the quantity, or None if that is not known.

        It is found by a numerical search on first use, and is not proved.
        """
        return self._settled.n


@dataclass(frozen=True)
class Expectation:
    """The outcome of testing an expected rate, which `rate` returns in `Rates.expectation` if `expect` is given.

    The object is true if the expected rate holds.

    Attributes
    ----------
    quantity : str
        The name of the quantity that was tested.
    formula : sympy.Expr
        The expected rate F, as a formula in n.
    holds : bool
        Whether the quantity was found to be Θ(F), that is, of the same order as F. It is also False if the order of the
        quantity could not be determined.

    Examples
    --------
    >>> import theorywb as tw
    >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance=1, quantity="mse_lower", expect="1/sqrt(n)")
    >>> rates.expectation
    Expectation(quantity='mse_lower', formula=1/sqrt(n), holds=True)
    """

    quantity: str
    formula: sp.Expr
    holds: bool

    def __bool__(self) -> bool:
        return self.holds


@dataclass(frozen=True)
class LongRun:
    """A LongRun says whether the error under test inputs `tends_to_zero`. None means unknown, or for some parameters.

    It tends to a positive limit where the parameters meet the condition `has_limit_if`, which may be true or false.
    """

    tends_to_zero: bool | None
    has_limit_if: sp.Basic = sp.false

    @property
    def sentence(self) -> Sentence | None:
        """The warning that the error does not tend to 0, if there is a case in which it does not."""
        if self.has_limit_if is sp.false:
            return None
        cause = "the training inputs never reveal the function at some of the test inputs"
        if self.has_limit_if is sp.true:
            return say("The error does not tend to 0. It tends to a positive limit, because {}.", cause)
        return say(
            "The error does not tend to 0 if {}. It then tends to a positive limit, because {}.",
            in_words(self.has_limit_if),
            cause,
        )


def in_words(condition: sp.Basic) -> Sentence:
    """Write a condition on the parameters as a clause."""
    alternatives = in_cases(sp.Piecewise((1, condition), evaluate=False)).args
    return joined([listed(case.conditions) for case in alternatives], ", or if ")


@dataclass(frozen=True)
class FoundRates:
    """FoundRates hold what the summary, the details and the typeset text of a result are written from.

    Attributes
    ----------
    rates, expectation, title
        These are as in `Rates`.
    are_requested
        Whether the user named the quantities.
    reasons
        Why each quantity without a rate has none, by its name.
    exceptions
        Formulas in the parameters, at whose zeros the rates need not hold.
    fitted_range
        The first and the last n that a fit to the eigenvalues speaks for, or None.
    theorem
        The result on which the first rate rests, or None if the growth of D was not derived.
    parameters
        The symbols of the problem and of the noise variance.
    assumptions
        The user's conditions on the parameters, as clauses.
    long_run
        Whether the error under the test inputs tends to 0, or None without test inputs.
    """

    rates: Mapping[str, Rate]
    expectation: Expectation | None
    title: str
    are_requested: bool
    reasons: Mapping[str, str]
    exceptions: tuple[sp.Expr, ...]
    fitted_range: tuple[sp.Expr, sp.Expr] | None
    theorem: str | None
    parameters: frozenset[sp.Symbol]
    assumptions: tuple[str, ...] = ()
    long_run: LongRun | None = None

    @property
    def on_assumptions(self) -> Sentence | None:
        """The sentence that states the `assumptions`, if there are any."""
        return say("Assume that {}.", listed(self.assumptions)) if self.assumptions else None

    @property
    def on_basis(self) -> Sentence | None:
        """The sentence that quotes the `theorem`, if there is one."""
        return None if self.theorem is None else say("Basis of these rates: {}", self.theorem)

    @property
    def verb_of_verdict(self) -> str:
        """The words that stand between the tested quantity and Θ(F). There must be an expectation."""
        assert self.expectation is not None
        if self.expectation.holds:
            return "is"
        return "could not be shown to be" if self.rates[self.expectation.quantity].leading is None else "is not"


def in_decimals(term: sp.Expr) -> sp.Expr:
    """Return a leading term with its constant factor worked out to seven digits."""
    constant, order = term.as_independent(N, as_Add=False)
    return constant.evalf(7) * order


def rounding_for(relative_error: float) -> Growth:
    """Return a Growth without terms, which serves only to round constants with this error as those of D are rounded."""
    return Growth([], relative_error=relative_error)


def rounded_up(error: float) -> float:
    """Return an error that has been raised so far that printing it with two digits cannot make it look smaller."""
    return error * _ROUNDING_UP


def error_text(rate: Rate) -> str | None:
    return None if rate.relative_error is None else f"{rounded_up(rate.relative_error):.1e}"


def basis_text(rate: Rate) -> str:
    """Write how a rate was found, and whether it is proved."""
    return "derived and proved" if rate.is_proved else rate.basis


def settling_text(rate: Rate) -> str | None:
    return None if rate.settles_at is None else f"{rate.settles_at:.3g}"
