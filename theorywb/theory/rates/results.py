"""What `rate` returns: `Rates`, which gathers a `Rate` for each quantity, and prints, exports and draws them.

Nothing is derived here. Two things are computed only when they are asked for, since both need sums over the spectrum:
the n from which a leading term holds, and the curves of the figure.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import mpmath as mp
import sympy as sp

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError, suggestion
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import formula_text
from theorywb.model.shift import ProblemUnderTest
from theorywb.output import latex as tex
from theorywb.output.results import SCREEN_WIDTH, Result, Table
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.subject import Subject
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.rates.details import detail_lines
from theorywb.theory.rates.records import Expectation, FoundRates, LongRun, Rate, error_text, in_decimals, settling_text
from theorywb.theory.rates.summary import summary_lines
from theorywb.theory.rates.typeset import typeset_steps
from theorywb.writing import pages, screen
from theorywb.writing.sentences import Step
from theorywb.writing.widths import COLUMN, PAGE, TextWidth, read_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import Console

__all__ = ["Expectation", "Rate", "Rates", "in_decimals"]

_TWO_SIDED = (
    "The bounds are asymptotically tight: for both the error and the risk, the lower and the upper bound have the "
    "same leading term. That term, with its constant, is therefore the rate of the true error (mse) or of the true "
    "risk (risk)."
)


@dataclass(frozen=True, repr=False)
class Rates(Result):
    """The leading terms of several quantities as the sample size n → ∞, as returned by `rate`.

    ``rates[name]`` gives the `Rate` of one quantity. The object is true if the expected rate holds or, without
    `expect`, if any rate was found. Printing it shows a summary, and `details` adds the exact constants and the notes.

    Attributes
    ----------
    rates : mapping of str to Rate
        The rate of each quantity, by its name.
    expectation : Expectation or None
        The outcome of testing the rate in `expect`, or None if none was given.
    title : str
        A one-line description of the problem.
    assumptions : tuple of str
        The conditions on the parameters that were given in `assume`, such as ``"b ≥ 2"``. If no single rate holds
        for all those values, the conditions of the case that was derived follow them.

    Examples
    --------
    >>> import theorywb as tw
    >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance=1, quantities=["mse", "risk"])
    >>> {name: rate.leading for name, rate in rates.rates.items()}
    {'mse': 1/(2*sqrt(n)), 'risk': sqrt(n)/2}
    >>> rates.method
    'exact'
    """

    rates: Mapping[str, Rate]
    expectation: Expectation | None
    title: str
    _noise: sp.Expr | None  # the constant noise variance s for which n = sz, or None if the setting has no such one
    _growth: Growth  # of D, from which the rates follow
    _subject: Subject  # the spectrum, for the figure
    _further_notes: tuple[str, ...] = ()  # on the regimes, and on why some quantities have no rate
    _reasons: Mapping[str, str] = field(default_factory=dict)  # for those of them that have a reason of their own
    _exceptions: tuple[sp.Expr, ...] = ()  # formulas in the parameters, at whose zeros the rates need not hold
    _are_requested: bool = False  # whether the user named the quantities
    assumptions: tuple[str, ...] = ()
    _long_run: LongRun | None = None  # whether the error under the test inputs tends to 0, if there are any
    _test: ProblemUnderTest | None = None  # the kernel under those, for the figure
    _error_term: sp.Expr | None = None  # the leading term of mse_lower under them, for the figure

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
        """``"exact"`` if the growth of the log-determinant D(z) was derived, and otherwise ``"numeric"``."""
        return "exact" if self._growth.basis == "derived" else "numeric"

    @property
    def tends_to_zero(self) -> bool | None:
        """Whether the error under the test inputs tends to 0, and not to a positive limit.

        It is None without test inputs, if that is not known, or if it depends on a symbolic parameter.
        """
        return None if self._long_run is None else self._long_run.tends_to_zero

    # The notes

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences that say how the rates were found and checked, and why any rate is missing."""
        on_limit = self._long_run.sentence if self._long_run else None
        return (
            *filter(None, [on_limit]),
            *self._growth.notes,
            *self._further_notes,
            *self._notes_from_records(),
            *self._notes_on_settling(),
            *self._notes_on_fit(),
        )

    def _notes_from_records(self) -> list[str]:
        """Explain each quantity whose rule for its limit did not apply, and say if the true error has a rate."""
        listed = [quantity for name, quantity in QUANTITIES.items() if name in self.rates]
        notes: list[str] = []
        if self._test:  # each missing rate has a reason of its own, and the upper bounds have no rates
            return notes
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
            notes.append(f"The fit covers n from {first} to {last}; at larger n the rates are an extrapolation.")
        if self._growth.exponent:
            notes.append(
                f"The fitted exponent of D(z) is {self._growth.exponent.text(8)}. It is the power of z in D, or the "
                "power of log z if D grows more slowly than any power of z."
            )
        return notes

    def _n_range(self) -> list[str] | None:
        """Write the first and the last n that a fit speaks for. None without a fit, or without a constant noise."""
        if not self._growth.z_range or self._noise is None:
            return None
        if self._noise.is_number:
            return [mp.nstr(z * as_mpf(self._noise), 2, min_fixed=-2, max_fixed=1) for z in self._growth.z_range]
        return [formula_text(sp.Float(z, 2) * self._noise) for z in self._growth.z_range]

    # JSON and tables

    def to_json(self) -> JsonObject:
        """Return what ``theorywb rate --json`` prints.

        Returns
        -------
        dict
            The keys are ``method``, ``rates``, ``n_range``, ``fitted_exponent``, ``expectation``, ``assumptions``
            and ``notes``. With test inputs there is also ``tends_to_zero``. Formulas are strings.

        Examples
        --------
        >>> import theorywb as tw
        >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance=1, quantity="information")
        >>> rates.to_json()["rates"]["information"]["leading"]
        'sqrt(n)/2'
        """
        tested = self.expectation
        expectation = None
        if tested is not None:
            expectation = {"quantity": tested.quantity, "formula": _text(tested.formula), "holds": tested.holds}
        exponent = self._growth.exponent
        under_test = {"tends_to_zero": self.tends_to_zero} if self._test else {}
        return {
            "method": self.method,
            "rates": {name: _json_entry(rate) for name, rate in self.rates.items()},
            **under_test,
            "n_range": self._n_range(),
            "fitted_exponent": exponent and exponent.to_json(),
            "expectation": expectation,
            "assumptions": list(self.assumptions),
            "notes": list(self.notes),
        }

    def _table(self) -> Table:
        """Return a row for each quantity, with all the keys that it has in JSON as the columns. It is for export."""
        entries = self.to_json()["rates"]
        keys = next(iter(entries.values()))
        return Table(["quantity", *keys], [[name, *entry.values()] for name, entry in entries.items()])

    # The text for a reader

    def _found(self) -> FoundRates:
        """Return what the text of each format is written from."""
        theorems = [rate.theorem for rate in self.rates.values() if rate.theorem]
        of_problem = (self._test or self._subject).sample_values
        fitted_range = None
        if self._growth.z_range and self._noise is not None:
            first, last = (sp.Float(mp.nstr(z, 2), 2) * self._noise for z in self._growth.z_range)
            fitted_range = (first, last)
        return FoundRates(
            rates=self.rates,
            expectation=self.expectation,
            title=self.title,
            are_requested=self._are_requested,
            reasons={name: self._why_no_rate(name) for name, rate in self.rates.items() if rate.leading is None},
            exceptions=self._exceptions,
            fitted_range=fitted_range,
            theorem=theorems[0] if theorems and self._growth.basis == "derived" else None,
            parameters=frozenset({*of_problem, *sp.Tuple(self._noise or 0).free_symbols}),
            assumptions=self.assumptions,
            long_run=self._long_run,
        )

    def _why_no_rate(self, name: str) -> str:
        """Say why a quantity has no rate: for a reason of its own, for want of a law for D, or by its record."""
        if name in self._reasons:
            return self._reasons[name]
        if not self._growth.terms:
            return " ".join(self._growth.notes)
        return QUANTITIES[name].no_limit_note or "The leading term is not known for this problem."

    def _show(self, console: Console) -> None:
        screen.show(console, summary_lines(self._found(), screen.columns_of(console)))

    def _show_details(self, console: Console) -> None:
        screen.show(console, detail_lines(self._found(), self.notes, screen.columns_of(console)))

    def _repr_html_(self) -> str:
        return screen.as_html(summary_lines(self._found(), SCREEN_WIDTH))

    def to_markdown(self) -> str:
        """Write the rates as Markdown, with each distinct rate as a displayed formula, followed by the notes.

        Returns
        -------
        str
            Markdown, with its mathematics in LaTeX.

        Examples
        --------
        >>> import theorywb as tw
        >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance=1, quantity="information")
        >>> print(rates.to_markdown().splitlines()[0])
        ### min(x, y) under uniform(0, 1), noise variance 1
        """
        blocks = [f"### {pages.escaped_for_markdown(self.title)}", pages.markdown(typeset_steps(self._found(), PAGE))]
        if self.notes:
            bullets = [f"- {pages.markdown([Step(note)])}" for note in self.notes]
            blocks += ["**Notes**", "\n".join(bullets)]
        return "\n\n".join(blocks)

    def to_latex(self, standalone: bool = False, width: str = "column") -> str:
        """Write the rates in LaTeX, with each distinct rate as a displayed formula that a sentence introduces.

        Parameters
        ----------
        standalone : bool, default False
            If True, return a whole document. Otherwise return a fragment for an article that loads amsmath.
        width : str, default "column"
            The width that the formulas must fit: ``"page"``, ``"column"`` for one column of a two-column article, or a
            length such as ``"8.5cm"``, ``"3.3in"`` or ``"240pt"``. A whole document gets this text width.

        Returns
        -------
        str
            The LaTeX source, in ASCII. The title and the notes are included as comments.

        Examples
        --------
        >>> import theorywb as tw
        >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance=1, quantity="information")
        >>> "documentclass" in rates.to_latex(standalone=True)
        True
        """
        room = read_width(width)
        fragment = self._latex(room)
        return pages.document(fragment, room) if standalone else fragment

    def _latex(self, room: TextWidth = COLUMN) -> str:
        comments = [tex.comment(line) for line in (self.title, *self.notes)]
        text = pages.latex(typeset_steps(self._found(), room), room)
        return "\n".join([*comments, pages.with_loose_breaks(text)])

    # The figure

    def plot(self, *, ax: Axes | None = None, label: str | None = None) -> Figure:
        """Plot the information bound against n beside its asymptotic formula, to show where that formula applies.

        The first panel shows the bound D(n/s)/2, and the second its local exponent d log D/d log n. Symbolic parameters
        are given sample values, which the title states. With test inputs, the panels show ``mse_lower`` instead.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes on which to draw the curves of the first panel. By default a new figure is made.
        label : str, optional
            The name of the curves in the legend of `ax`.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure with two panels, or the figure that contains `ax`.

        Examples
        --------
        >>> import theorywb as tw
        >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance=1, quantity="information")
        >>> figure = rates.plot()
        >>> len(figure.axes)
        2
        """
        from theorywb.output import plotting

        return plotting.first_panel_on(ax, label, self._figure)

    def _figure(self) -> Figure:
        from theorywb.theory.rates.figure import rates_figure, shifted_rates_figure

        if self._test:
            return shifted_rates_figure(self.title, self._subject, self._test, self._error_term, self._noise)
        return rates_figure(self.title, self._subject, self._growth, self._noise)


def _json_entry(rate: Rate) -> JsonObject:
    """Return one rate as it stands under `rates` in JSON. This runs the search for `settles_at`."""
    return {
        "leading": _text(rate.leading),
        "expansion": _text(rate.expansion),
        "basis": rate.basis,
        "kind": rate.kind,
        "relative_error": error_text(rate),
        "theorem": rate.theorem,
        "settles_at": settling_text(rate),
    }


def _text(expr: sp.Expr | None) -> str | None:
    return None if expr is None else formula_text(expr)
