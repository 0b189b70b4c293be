"""What `rate` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError, suggestion
from theorywb.base.estimate import working_precision
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import N, Z, formula_text
from theorywb.output import latex as tex
from theorywb.output.curves import SIGNS, Kind
from theorywb.output.results import Result, Table
from theorywb.spectra.core.growth import Basis, Growth
from theorywb.spectra.core.refiner import Refiner, eigenvalues
from theorywb.spectra.subject import Subject
from theorywb.theory.quantities.catalogue import QUANTITIES, symbol_and_description
from theorywb.theory.settling.search import Settled
from theorywb.writing import pages
from theorywb.writing.abbreviations import abbreviated
from theorywb.writing.notation import Series, SmallO
from theorywb.writing.printers import plain
from theorywb.writing.relations import Relation
from theorywb.writing.sentences import Proposition, Step, say, step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TWO_SIDED = (
    "The bounds on both sides have the same leading term, so it is the rate of the true error (mse) and the true risk, "
    "constant included."
)


@dataclass(frozen=True)
class Rate:
    """One quantity at large n: its `leading` term, and with a closed form its `expansion`, as SymPy expressions.

    `relative_error` is that of a constant that was fitted, found by quadrature or bracketed, and None for an exact one.
    `theorem` states the result on which the rate is based, with its hypotheses.
    `is_proved` is true only if that result is a theorem whose hypotheses were checked.
    """

    leading: sp.Expr | None
    expansion: sp.Expr | None
    basis: Basis
    kind: Kind
    relative_error: float | None = None
    theorem: str | None = None
    _settle: Callable[[], Settled] | None = field(default=None, repr=False, compare=False)
    is_proved: bool = field(default=False, kw_only=True)

    @cached_property
    def _settled(self) -> Settled:
        return self._settle() if self._settle else Settled()

    @property
    def settles_at(self) -> float | None:
        """The n from which the leading term stays within 10% of the quantity; None if that is out of reach."""
        return self._settled.n


@dataclass(frozen=True)
class Expectation:
    """Whether a quantity was found to be Θ(formula)."""

    quantity: str
    formula: sp.Expr
    holds: bool

    def __bool__(self) -> bool:
        return self.holds


@dataclass(frozen=True, repr=False)
class Rates(Result):
    """A Rate for each quantity, as in `rates["information"].leading`, and the `expectation` if one was tested."""

    rates: Mapping[str, Rate]
    expectation: Expectation | None
    title: str
    _noise: sp.Expr | None  # None unless n is z times a constant noise variance
    _growth: Growth
    _subject: Subject
    _further: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Rate:
        if name not in self.rates:
            raise InputError(f"There is no quantity {name!r} here. {suggestion(name, self.rates)}")
        return self.rates[name]

    def __bool__(self) -> bool:
        """Whether the expectation holds, or without one, whether any rate was found."""
        if self.expectation is not None:
            return self.expectation.holds
        return any(rate.basis != "none" for rate in self.rates.values())

    @property
    def method(self) -> str:
        """`exact` if the rates were derived, and otherwise `numeric`."""
        return "exact" if self._growth.basis == "derived" else "numeric"

    @property
    def notes(self) -> tuple[str, ...]:
        """How the rates were found and checked, or why there are none."""
        notes = self._growth.notes + self._further
        listed = [quantity for name, quantity in QUANTITIES.items() if name in self.rates]
        if self._growth.terms and self._noise:
            without_rate = [quantity for quantity in listed if not self[quantity.name].leading]
            notes += tuple(quantity.no_limit_note for quantity in without_rate if quantity.no_limit_note)
        if any(quantity.between and self[quantity.name].leading for quantity in listed):
            notes += (_TWO_SIDED,)
        notes += tuple(rate._settled.why for rate in list(self.rates.values())[:1] if rate._settled.why)
        if span := self._n_range():
            notes += (f"The fit covers n from {span[0]} to {span[1]}; beyond that the law is an extrapolation.",)
        if exponent := self._growth.exponent:
            notes += (f"The fit gave D the exponent {exponent.text(8)}.",)
        return notes

    def _n_range(self) -> list[str] | None:
        if not self._growth.z_range or self._noise is None:
            return None
        if self._noise.is_number:
            return [mp.nstr(z * as_mpf(self._noise), 2, min_fixed=-2, max_fixed=1) for z in self._growth.z_range]
        return [formula_text(sp.Float(z, 2) * self._noise) for z in self._growth.z_range]

    def to_json(self) -> dict[str, Any]:
        def entry(rate: Rate) -> dict[str, Any]:
            return {
                "leading": _text(rate.leading),
                "expansion": _text(rate.expansion),
                "basis": rate.basis,
                "kind": rate.kind,
                "relative_error": _error_text(rate),
                "theorem": rate.theorem,
                "settles_at": _count_text(rate),
            }

        tested, exponent = self.expectation, self._growth.exponent
        return {
            "method": self.method,
            "rates": {name: entry(rate) for name, rate in self.rates.items()},
            "n_range": self._n_range(),
            "fitted_exponent": exponent and exponent.to_json(),
            "expectation": None
            if tested is None
            else {"quantity": tested.quantity, "formula": _text(tested.formula), "holds": tested.holds},
            "notes": list(self.notes),
        }

    def _table(self) -> Table:
        rates = self.rates.values()
        further = [None if r.expansion is None else (r.expansion - r.leading) or None for r in rates]
        columns: dict[str, list[Any]] = {
            "quantity": list(self.rates),
            "kind": [rate.kind for rate in rates],
            "leading term": [None if rate.leading is None else plain(rate.leading) for rate in rates],
            "in decimals": [_decimal_text(rate) for rate in rates],
            "relative error": [_error_text(rate) for rate in rates],
            "further terms": [None if terms is None else plain(terms) for terms in further],
            "within 10% from n": [_count_text(rate) for rate in rates],
            "basis": [rate.basis for rate in rates],
        }
        shown = {name: cells for name, cells in columns.items() if any(cells) or name == "leading term"}
        return Table(list(shown), list(zip(*shown.values(), strict=True)), self.title, self._remarks())

    def _remarks(self) -> list[str]:
        theorems = [say("It rests on this. {}", rate.theorem) for rate in self.rates.values() if rate.theorem]
        remarks = [*self.notes, *theorems[:1] * (self._growth.basis == "derived")]
        if (tested := self.expectation) is None:
            return remarks
        verdict = "is" if tested.holds else "is not" if self.rates[tested.quantity].leading else "was not found to be"
        return [*remarks, say("{} {} $Θ$({}).", tested.quantity, verdict, tested.formula)]

    def _steps(self) -> list[Step]:
        found = {name: rate for name, rate in self.rates.items() if rate.leading is not None}
        errors = [f" Its constant has a relative error of {e}." for e in map(_error_text, found.values()) if e]
        basis = " or ".join(dict.fromkeys(rate.basis for rate in found.values()))
        words = f"Each rate is the leading term as the number of samples $n$ grows, and is {basis}."
        steps = [step(words + "".join(errors[:1]))] * bool(found)
        for name, rate in found.items():
            symbol, clause = symbol_and_description(name, rate.kind == "formal")
            if rate.kind in ("upper", "lower"):
                law = Relation(symbol, SIGNS[rate.kind], rate.leading * Series(sp.S.One, SmallO(1)))
            else:
                law = Relation(symbol, "≈" if rate.kind == "approximation" else "~", rate.leading)
            steps.append(Step(clause, (law,)))
        proposition = Proposition((*steps, *map(Step, self._remarks())), ())
        parameters = sp.Tuple(self._noise or 0, *(rate.leading for rate in found.values())).free_symbols - {N}
        return [*abbreviated(proposition, {*self._subject.sample_values, *parameters}).steps]

    def to_markdown(self) -> str:
        return f"### {pages.escaped_for_markdown(self.title)}\n\n{pages.markdown(self._steps())}"

    def _latex(self) -> str:
        return f"{tex.comment(self.title)}\n{pages.with_loose_breaks(pages.latex(self._steps()))}"

    def _sheet(self) -> Table:
        entries = self.to_json()["rates"]
        header = ["quantity", *next(iter(entries.values()))]
        return Table(header, [[name, *entry.values()] for name, entry in entries.items()])

    def plot(self, *, ax: Any = None, label: str | None = None) -> Figure:
        """`information` and its local exponent against n, beside those of its law. Parameters take sample values.

        `ax` is an axes of your own for the first panel, and `label` names its curves.
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, self._drawn)

    def _drawn(self) -> Figure:
        from theorywb.output import plotting

        scale, label = (self._noise, "$n$") if self._noise else (sp.S.One, "$z$")
        values = dict.fromkeys(scale.free_symbols, sp.S.One) | dict(self._subject.sample_values)
        noise = float(scale.xreplace(values))
        z, logdet, slope = self._measured().T
        with plotting.panels(2) as (figure, (left, right)):
            left.plot(z * noise, logdet / 2, label="from the spectrum")
            right.plot(z * noise, z * slope / logdet, label="from the spectrum")
            if self._growth.terms:
                law = self._growth.formula.xreplace(values)
                curve = np.array([[float(e.evalf(subs={Z: at})) for e in (law, law.diff(Z))] for at in z])
                curve[(curve[:, 0] <= 0) | (curve[:, 1] <= 0) | (z < 20)] = np.nan
                left.plot(z * noise, curve[:, 0] / 2, "--", label=f"{self._growth.basis} law")
                right.plot(z * noise, z * curve[:, 1] / curve[:, 0], "--", label=f"{self._growth.basis} law")
            left.set(xscale="log", yscale="log", xlabel=label, title="information")
            right.set(xscale="log", ylim=(0, 1), xlabel=label, title="its local exponent")
            left.legend()
            sample = ", ".join(f"{name} = {float(value):.3g}" for name, value in values.items())
            figure.suptitle(
                plotting.literal(self.title + f" (at {sample})" * bool(sample)), wrap=True, fontsize="medium"
            )
        return figure

    def _measured(self) -> np.ndarray:
        """Rows of z, D and D′ over 30 decades, as far as the spectrum knows them to 1%."""
        sums, rows = Refiner(self._subject.source, 4), []
        with working_precision(None):
            top = mp.mpf(eigenvalues(self._subject.source, 1, 4).value[0])
            for z in (10**decade / top for decade in np.linspace(0, 30, 41)):
                try:
                    found = [sums.logdet(z, derivative) for derivative in (0, 1)]
                except NoAnswerError:
                    break
                if min(part.digits for part in found) < 2:
                    break
                rows.append([float(z), *map(float, found)])
        return np.array(rows).reshape(-1, 3)


def _text(expr: sp.Expr | None) -> str | None:
    return None if expr is None else formula_text(expr)


def _decimal_text(rate: Rate) -> str | None:
    """The leading term with an exact constant worked out."""
    if rate.leading is None or rate.relative_error or rate.leading.free_symbols - {N}:
        return None
    return plain(in_decimals(rate.leading))


def in_decimals(term: sp.Expr) -> sp.Expr:
    constant, growth = term.as_independent(N, as_Add=False)
    return constant.evalf(7) * growth


def _count_text(rate: Rate) -> str | None:
    return None if rate.settles_at is None else f"{rate.settles_at:.3g}"


def _error_text(rate: Rate) -> str | None:
    return None if rate.relative_error is None else f"{rate.relative_error * 1.05:.1e}"
