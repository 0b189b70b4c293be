"""What `rate` returns: a `Rate` for each quantity, gathered in `Rates`, which prints, exports and draws them.

Nothing is derived here. Two things are computed only when they are asked for, since both need sums over the spectrum:
the n from which a leading term holds, and the curves of the figure.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError, NoAnswerError, suggestion
from theorywb.base.estimate import working_precision
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import N, Z, formula_text
from theorywb.output import latex as tex
from theorywb.output.curves import SIGNS, Kind
from theorywb.output.results import Result, Table
from theorywb.spectra.core.growth import Basis, Growth
from theorywb.spectra.core.refiner import Refiner, eigenvalues
from theorywb.spectra.core.source import Source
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
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TWO_SIDED = (
    "The bounds on both sides have the same leading term, so it is the rate of the true error (mse) and the true risk, "
    "constant included."
)

# An error is printed with two digits, which can lower it by up to 5%. It is first raised by that much.
_ROUNDING_UP = 1.05

# These are chosen for the look of the figure.
_DECADES_DRAWN = np.linspace(0, 30, 41)  # the powers of 10 that z times the largest eigenvalue runs through
_DIGITS_SOUGHT = 4  # that its sums aim at
_DIGITS_NEEDED = 2  # its curves end at the first sum with fewer
_LEAST_Z_OF_LAW = 20  # a law is not drawn below this z, where its log z and log log z are near 0


@dataclass(frozen=True)
class Rate:
    """A Rate is the behaviour of one quantity as the number of samples n grows.

    Attributes
    ----------
    leading : sympy.Expr or None
        A formula in n whose ratio to the quantity tends to 1. It is None if no rate was found.
    expansion : sympy.Expr or None
        The leading term plus further ones. It is None unless a closed form gives those.
    basis : str
        "derived" from the formulas, "fitted" to computed values, or "none" if there is no rate.
    kind : str
        What the quantity is, as in `bounds`: for example an upper bound, an approximation or the value itself.
    relative_error : float or None
        That of a constant that was fitted, found by quadrature or bracketed. It is None for an exact one.
    theorem : str or None
        The result on which the rate is based, with its hypotheses. It is None if there is no rate.
    is_proved : bool
        Whether that result is a theorem whose hypotheses were checked.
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
        """The n from which the leading term stays within 10% of the quantity; None if that is out of reach."""
        return self._settled.n


@dataclass(frozen=True)
class Expectation:
    """An Expectation is the verdict on a rate that the user expected. It is true if that holds.

    Attributes
    ----------
    quantity : str
        The name of the quantity that was tested.
    formula : sympy.Expr
        The expected rate F, as a formula in n.
    holds : bool
        Whether the quantity was found to be Θ(F).
    """

    quantity: str
    formula: sp.Expr
    holds: bool

    def __bool__(self) -> bool:
        return self.holds


@dataclass(frozen=True, repr=False)
class Rates(Result):
    """Rates hold a Rate for each quantity, as in `rates["information"].leading`.

    Attributes
    ----------
    rates : mapping of str to Rate
        The rates, by the names of their quantities.
    expectation : Expectation or None
        The verdict on `expect`, or None if no rate was expected.
    title : str
        The description of the problem that stands above the table.
    """

    rates: Mapping[str, Rate]
    expectation: Expectation | None
    title: str
    _noise: sp.Expr | None  # the constant noise variance s for which n = sz, or None if the setting has no such one
    _growth: Growth  # of D, from which the rates follow
    _subject: Subject  # the spectrum, for the figure
    _further_notes: tuple[str, ...] = ()  # on the regimes, and on why some quantities have no rate

    def __getitem__(self, name: str) -> Rate:
        if name not in self.rates:
            raise InputError(f"There is no quantity {name!r} here. {suggestion(name, self.rates)}")
        return self.rates[name]

    def __bool__(self) -> bool:
        """Say whether the expectation holds, or without one, whether any rate was found."""
        if self.expectation is not None:
            return self.expectation.holds
        return any(rate.basis != "none" for rate in self.rates.values())

    @property
    def method(self) -> str:
        """`exact` if the growth of D was derived, and otherwise `numeric`."""
        return "exact" if self._growth.basis == "derived" else "numeric"

    # The notes

    @property
    def notes(self) -> tuple[str, ...]:
        """How the rates were found and checked, or why there are none."""
        return (
            *self._growth.notes,
            *self._further_notes,
            *self._notes_from_records(),
            *self._notes_on_settling(),
            *self._notes_on_fit(),
        )

    def _notes_from_records(self) -> list[str]:
        """Explain each quantity whose rule for its limit did not apply, and say if the true error has a rate."""
        listed = [quantity for name, quantity in QUANTITIES.items() if name in self.rates]
        notes = []
        if self._growth.terms and self._noise:  # otherwise the rules were never tried
            for quantity in listed:
                if quantity.no_limit_note and not self[quantity.name].leading:
                    notes.append(quantity.no_limit_note)
        if any(quantity.between and self[quantity.name].leading for quantity in listed):
            notes.append(_TWO_SIDED)
        return notes

    def _notes_on_settling(self) -> list[str]:
        """Say why the first rate has no `settles_at`, if a reason is known. The others mostly have the same one."""
        first = next(iter(self.rates.values()), None)
        if first is None or not first._settled.why:
            return []
        return [first._settled.why]

    def _notes_on_fit(self) -> list[str]:
        """Give the range and the exponent of a fitted growth. A derived growth has neither."""
        notes = []
        n_range = self._n_range()
        if n_range:
            first, last = n_range
            notes.append(f"The fit covers n from {first} to {last}; beyond that the law is an extrapolation.")
        if self._growth.exponent:
            notes.append(f"The fit gave D the exponent {self._growth.exponent.text(8)}.")
        return notes

    def _n_range(self) -> list[str] | None:
        """Write the first and the last n that a fit speaks for. None without a fit, or without a constant noise."""
        if not self._growth.z_range or self._noise is None:
            return None
        if self._noise.is_number:
            return [mp.nstr(z * as_mpf(self._noise), 2, min_fixed=-2, max_fixed=1) for z in self._growth.z_range]
        return [formula_text(sp.Float(z, 2) * self._noise) for z in self._growth.z_range]

    def _remarks(self) -> list[str]:
        """Return what stands below the rates: the notes, the first rate's theorem, and the verdict on `expect`."""
        remarks = list(self.notes)
        theorems = [rate.theorem for rate in self.rates.values() if rate.theorem]
        if theorems and self._growth.basis == "derived":
            remarks.append(say("It rests on this. {}", theorems[0]))

        tested = self.expectation
        if tested is not None:
            if tested.holds:
                verdict = "is"
            elif self.rates[tested.quantity].leading:
                verdict = "is not"
            else:
                verdict = "was not found to be"
            remarks.append(say("{} {} $Θ$({}).", tested.quantity, verdict, tested.formula))
        return remarks

    # JSON and tables

    def to_json(self) -> JsonObject:
        """Return what `theorywb rate --json` prints.

        Returns
        -------
        dict
            It has the keys `method`, `rates`, `n_range`, `fitted_exponent`, `expectation` and `notes`. Formulas are
            given as text.
        """
        tested = self.expectation
        expectation = None
        if tested is not None:
            expectation = {"quantity": tested.quantity, "formula": _text(tested.formula), "holds": tested.holds}
        exponent = self._growth.exponent
        return {
            "method": self.method,
            "rates": {name: _json_entry(rate) for name, rate in self.rates.items()},
            "n_range": self._n_range(),
            "fitted_exponent": exponent and exponent.to_json(),
            "expectation": expectation,
            "notes": list(self.notes),
        }

    def _table(self) -> Table:
        """Return a row for each quantity. A column that would be empty is left out, except that of the leading term."""
        columns: dict[str, Sequence[str | None]] = {"quantity": list(self.rates)}
        for heading, cell_of in _COLUMNS.items():
            columns[heading] = [cell_of(rate) for rate in self.rates.values()]
        shown = {heading: cells for heading, cells in columns.items() if any(cells) or heading == "leading term"}
        rows = list(zip(*shown.values(), strict=True))
        return Table(list(shown), rows, self.title, self._remarks())

    def _sheet(self) -> Table:
        """Return a row for each quantity, with all the keys that it has in JSON as the columns."""
        entries = self.to_json()["rates"]
        keys = next(iter(entries.values()))
        return Table(["quantity", *keys], [[name, *entry.values()] for name, entry in entries.items()])

    # Markdown and LaTeX

    def to_markdown(self) -> str:
        """Write the rates as displayed formulas, each with a sentence that introduces it.

        Returns
        -------
        str
            Markdown, with its mathematics in LaTeX.
        """
        return f"### {pages.escaped_for_markdown(self.title)}\n\n{pages.markdown(self._steps())}"

    def _latex(self) -> str:
        return f"{tex.comment(self.title)}\n{pages.with_loose_breaks(pages.latex(self._steps()))}"

    def _steps(self) -> list[Step]:
        """Return the text of both formats: an introduction, a formula for each rate, and the remarks.

        Long parts that recur in the formulas get short names, which avoid those of the parameters.
        """
        with_rate = {name: rate for name, rate in self.rates.items() if rate.leading is not None}
        steps = []
        if with_rate:
            steps.append(_introduction(list(with_rate.values())))
        steps += [_statement(name, rate) for name, rate in with_rate.items()]
        steps += map(Step, self._remarks())

        formulas = sp.Tuple(self._noise or 0, *(rate.leading for rate in with_rate.values()))
        parameters = {*self._subject.sample_values, *(formulas.free_symbols - {N})}
        return list(abbreviated(Proposition(tuple(steps), ()), parameters).steps)

    # The figure

    def plot(self, *, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Draw `information` and its local exponent against n, beside those of its law.

        The local exponent is d log D/d log n. Symbolic parameters take sample values, which the title gives.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Your own axes, which then take the curves of the first panel.
        label : str, optional
            The name of those curves in the legend.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure with two panels, or the figure of `ax`.
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, self._figure)

    def _figure(self) -> Figure:
        """Draw D/2 on the left and zD′/D on the right. They are drawn against z if there is no constant noise."""
        from theorywb.output import plotting

        n_per_z = self._noise or sp.S.One
        axis_label = "$n$" if self._noise else "$z$"
        values = dict.fromkeys(n_per_z.free_symbols, sp.S.One) | dict(self._subject.sample_values)
        scale = float(n_per_z.xreplace(values))
        z, logdet, slope = _computed_logdet(self._subject.source).T
        n = z * scale

        title = self.title
        if values:
            assignments = ", ".join(f"{name} = {float(value):.3g}" for name, value in values.items())
            title += f" (at {assignments})"

        with plotting.panels(2) as (figure, (left, right)):
            left.plot(n, logdet / 2, label="from the spectrum")
            right.plot(n, z * slope / logdet, label="from the spectrum")
            if self._growth.terms:
                law_logdet, law_slope = _logdet_by_law(self._growth.formula.xreplace(values), z).T
                left.plot(n, law_logdet / 2, "--", label=f"{self._growth.basis} law")
                right.plot(n, z * law_slope / law_logdet, "--", label=f"{self._growth.basis} law")
            left.set(xscale="log", yscale="log", xlabel=axis_label, title="information")
            right.set(xscale="log", ylim=(0, 1), xlabel=axis_label, title="its local exponent")
            left.legend()
            figure.suptitle(plotting.literal(title), wrap=True, fontsize="medium")
        return figure


def _computed_logdet(source: Source) -> np.ndarray:
    """Return rows of z, D and D′ for the figure, as far as the sums over the spectrum know them to 1%."""
    sums = Refiner(source, _DIGITS_SOUGHT)
    rows = []
    with working_precision(None):
        largest_eigenvalue = mp.mpf(eigenvalues(source, 1, _DIGITS_SOUGHT).value[0])
        for decade in _DECADES_DRAWN:
            z = 10**decade / largest_eigenvalue
            try:
                logdet = sums.logdet(z, 0)
                slope = sums.logdet(z, 1)
            except NoAnswerError:
                break
            if min(logdet.digits, slope.digits) < _DIGITS_NEEDED:
                break
            rows.append([float(z), float(logdet), float(slope)])
    return np.array(rows).reshape(-1, 3)


def _logdet_by_law(law: sp.Expr, z: np.ndarray) -> np.ndarray:
    """Return rows of D and D′ by a formula in Z. They are NaN, and so not drawn, where the formula makes no sense."""
    slope = law.diff(Z)
    rows = np.array([[float(law.evalf(subs={Z: at})), float(slope.evalf(subs={Z: at}))] for at in z])
    rows[(rows[:, 0] <= 0) | (rows[:, 1] <= 0) | (z < _LEAST_Z_OF_LAW)] = np.nan
    return rows


def _introduction(rates: list[Rate]) -> Step:
    """Write the sentence that says how these rates were found, with the error of the first inexact constant."""
    bases = " or ".join(dict.fromkeys(rate.basis for rate in rates))
    text = f"Each rate is the leading term as the number of samples $n$ grows, and is {bases}."
    errors = [_error_text(rate) for rate in rates if rate.relative_error is not None]
    if errors:
        text += f" Its constant has a relative error of {errors[0]}."
    return step(text)


def _statement(name: str, rate: Rate) -> Step:
    """State a rate as a relation. A bound is written for what it bounds, as in R_n ≤ (√n/2)(1 + o(1))."""
    symbol, clause = symbol_and_description(name, is_formal=rate.kind == "formal")
    if rate.kind in ("upper", "lower"):
        relation = Relation(symbol, SIGNS[rate.kind], rate.leading * Series(sp.S.One, SmallO(1)))
    else:
        relation = Relation(symbol, "≈" if rate.kind == "approximation" else "~", rate.leading)
    return Step(clause, (relation,))


def in_decimals(term: sp.Expr) -> sp.Expr:
    """Return a leading term with its constant factor worked out to seven digits."""
    constant, order = term.as_independent(N, as_Add=False)
    return constant.evalf(7) * order


def _json_entry(rate: Rate) -> JsonObject:
    """Return one rate as it stands under `rates` in JSON. This runs the search for `settles_at`."""
    return {
        "leading": _text(rate.leading),
        "expansion": _text(rate.expansion),
        "basis": rate.basis,
        "kind": rate.kind,
        "relative_error": _error_text(rate),
        "theorem": rate.theorem,
        "settles_at": _settling_text(rate),
    }


# Each of these writes one cell of the table or one value in JSON, and returns None if there is nothing to show.


def _text(expr: sp.Expr | None) -> str | None:
    return None if expr is None else formula_text(expr)


def _leading_text(rate: Rate) -> str | None:
    return None if rate.leading is None else plain(rate.leading)


def _decimal_text(rate: Rate) -> str | None:
    """Write the leading term in decimals, unless its constant is a decimal already or has parameters."""
    if rate.leading is None or rate.relative_error or rate.leading.free_symbols - {N}:
        return None
    return plain(in_decimals(rate.leading))


def _further_terms_text(rate: Rate) -> str | None:
    """Write the expansion without its leading term, which has a column of its own."""
    if rate.expansion is None:
        return None
    further_terms = rate.expansion - rate.leading
    return plain(further_terms) if further_terms else None


def _settling_text(rate: Rate) -> str | None:
    return None if rate.settles_at is None else f"{rate.settles_at:.3g}"


def _error_text(rate: Rate) -> str | None:
    return None if rate.relative_error is None else f"{rate.relative_error * _ROUNDING_UP:.1e}"


# The columns of the table after the first, by their headings.
_COLUMNS: dict[str, Callable[[Rate], str | None]] = {
    "kind": lambda rate: rate.kind,
    "leading term": _leading_text,
    "in decimals": _decimal_text,
    "relative error": _error_text,
    "further terms": _further_terms_text,
    "within 10% from n": _settling_text,
    "basis": lambda rate: rate.basis,
}
