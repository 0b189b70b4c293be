"""The public function `derive`, and the `Derivation` that it returns.

A derivation is put together from three parts.

1. `proofs.choose` gives a `DerivedSpectrum`: the eigenpairs and the determinant Δ(z) = det(I + zK), as a statement with
   its proof. Its formulas have been checked against numbers.
2. The `Growth` of D(z) = log Δ(z) at large z comes with the closed form, or else from a law such as Widom's. For a
   problem without a closed form, that law is all that the proposition states.
3. `Consequences` draws the decay of the eigenvalues and the bounds from those two.

Parameters without a value stay symbolic throughout. Numerical checks, and any comparison that algebra cannot decide,
use their *sample values*.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

import sympy as sp

from theorywb.algebra.regions import assumed_region, assuming
from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.base.isolation import isolated
from theorywb.derivation.consequences import SIGMA, Consequences
from theorywb.derivation.proofs.choose import derive_spectrum
from theorywb.derivation.proofs.derived_spectrum import OMEGA, DerivedSpectrum, Family
from theorywb.derivation.proofs.setting import assumptions, opening
from theorywb.derivation.summary import DerivationSummary, summary_of
from theorywb.formulas import formula
from theorywb.formulas.symbols import NOISE_VARIANCE, N, Symbol, Values, Z, formula_text
from theorywb.model.aliases import AssignmentsLike, NamesLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.assumption_text import AssumeLike
from theorywb.model.keywords import DensityLike, SpectrumKeywords
from theorywb.output import latex as tex
from theorywb.output.curves import read_names
from theorywb.output.results import Result, Table
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.spectra.subject import Subject
from theorywb.theory.growth.search import confirmed, find_growth
from theorywb.theory.language import Logdet, in_n, ingredients
from theorywb.theory.quantities.catalogue import logdet_formulas
from theorywb.theory.question import Question
from theorywb.theory.rates.exceptions import exceptions_to
from theorywb.theory.rates.one_case import for_all_or_one_case
from theorywb.theory.user_formulas.closed import in_closed_form, in_terms_of_logdet, symbolic_logdet
from theorywb.writing import pages, screen
from theorywb.writing.abbreviations import abbreviated
from theorywb.writing.assumed import assumed_clauses
from theorywb.writing.notation import auxiliary
from theorywb.writing.relations import Relation, displayed_formula, equation
from theorywb.writing.sentences import Proposition, Sentence, Step, step
from theorywb.writing.widths import PAGE, TextWidth, read_width

if TYPE_CHECKING:
    from rich.console import Console

# The bounds that are written out unless the user picks others.
_DEFAULT_QUANTITIES = ("information", "effective_dimension", "mse_lower")

# The sample value of a sphere's dimension, where that is a symbol. The numerical checks run in this dimension.
# The choice is free, and this is the ordinary sphere.
_SAMPLE_DIM = 3

# The attributes of a Derivation that hold one formula or None, in the order of its JSON keys.
_FORMULA_ATTRIBUTES = (
    "determinant",
    "characteristic_equation",
    "eigenvalues",
    "eigenfunctions",
    "multiplicities",
    "eigenvalue_asymptotics",
)


@dataclass(frozen=True, repr=False)
class Derivation(Result):
    """A proposition about a spectrum with its proof, and its results as SymPy formulas, as returned by `derive`.

    Printing the object shows the results, and `details` adds the proof and the checks. A formula that could not be
    derived is None. To substitute values into a formula, get its symbols from `symbols`.

    Attributes
    ----------
    title : str
        A one-line description of the problem.
    propositions : tuple of Proposition
        The main proposition. If the kernel is a product over the input variables, a lemma for each distinct factor
        comes first.
    assumptions : tuple of str
        The conditions on the parameters under which the proposition holds, such as ``"T > 0"``.
    determinant : sympy.Expr or None
        The Fredholm determinant det(I + zK) = ∏(1 + zλ_k), as a formula in z. Its zeros are at z = −1/λ_k.
    eigenvalues : sympy.Expr or None
        The eigenvalues, as a formula in k. A product kernel has one index for each input variable, named k_1, k_2 and
        so on. On a sphere, k is the degree of the spherical harmonics.
    multiplicities : sympy.Expr or None
        On a sphere, the number of spherical harmonics of degree k. It is None for other inputs.
    eigenfunctions : sympy.Expr or None
        The normalised eigenfunctions, as a formula in k and x. For a product kernel, the formula is in the indices k_1,
        k_2, … and the variables x1, x2, ….
    eigenvalue_asymptotics : sympy.Expr or None
        A formula in k whose ratio to the k-th eigenvalue tends to 1 as k → ∞.
    families : tuple of Family
        The equations whose roots give the eigenvalues and eigenfunctions, for a kernel whose spectrum is described in
        that way. Otherwise the tuple is empty.
    quantities : dict of str to sympy.Expr
        The bounds on the learning curve by name, as formulas in n and ``noise_variance``.
    checks : tuple of DerivationCheck
        The checks that the formulas passed. If a check fails, `derive` raises NoAnswerError and returns nothing.

    Examples
    --------
    >>> import theorywb as tw
    >>> derivation = tw.derive("min(x, y)", "uniform(0, 1)")
    >>> derivation.determinant
    cosh(sqrt(z))
    >>> derivation.quantities["information"]
    log(cosh(sqrt(n)/sqrt(noise_variance)))/2
    """

    title: str
    propositions: tuple[Proposition, ...]
    assumptions: tuple[str, ...]
    determinant: sp.Expr | None
    eigenvalues: sp.Expr | None
    multiplicities: sp.Expr | None
    eigenfunctions: sp.Expr | None
    eigenvalue_asymptotics: sp.Expr | None
    families: tuple[Family, ...]
    quantities: Mapping[str, sp.Expr]
    checks: tuple[DerivationCheck, ...]
    # The propositions before any part of their formulas was given a name. A narrower text needs more such names.
    _drafts: tuple[Proposition, ...]
    _parameters: tuple[sp.Symbol, ...]
    _summary: DerivationSummary

    @property
    def characteristic_equation(self) -> sp.Expr | None:
        """Another name for `determinant`. The eigenvalues are the λ for which this formula is 0 at z = −1/λ."""
        return self.determinant

    @property
    def steps(self) -> tuple[Step, ...]:
        """The sentences of all the propositions in order, each with the equations that are displayed after it."""
        return tuple(part for proposition in self.propositions for part in proposition.steps)

    def _sections(self) -> list[tuple[str, Sequence[Step]]]:
        """Return the steps under their headings, such as "Proposition" and "Proof"."""
        return [section for proposition in self.propositions for section in pages.sections(proposition)]

    def _check_lines(self) -> list[str]:
        return [f"{check.name}: {check.evidence}" for check in self.checks]

    def to_markdown(self) -> str:
        """Write the proposition, its proof and its checks as Markdown.

        Returns
        -------
        str
            Markdown, with its mathematics in LaTeX.

        Examples
        --------
        >>> import theorywb as tw
        >>> derivation = tw.derive("min(x, y)", "uniform(0, 1)")
        >>> print(derivation.to_markdown().splitlines()[0])
        ### min(x, y) under uniform(0, 1)
        """
        blocks = [f"### {pages.escaped_for_markdown(self.title)}"]
        for heading, steps in self._sections():
            blocks.append(f"**{heading}.** {pages.markdown(steps)}")
        if self.checks:
            bullets = [f"- {pages.escaped_for_markdown(line)}" for line in self._check_lines()]
            blocks += ["**Checks**", "\n".join(bullets)]
        return "\n\n".join(blocks)

    def to_latex(self, standalone: bool = False, width: str = "page") -> str:
        """Write the proposition and its proof in LaTeX, for use in a paper.

        Parameters
        ----------
        standalone : bool, default False
            If True, return a whole document. Otherwise return a fragment for an article that loads amsmath and amsthm.
        width : str, default "page"
            The width that the formulas must fit: ``"page"``, ``"column"`` for one column of a two-column article, or a
            length such as ``"8.5cm"``, ``"3.3in"`` or ``"240pt"``. A whole document gets this text width.

        Returns
        -------
        str
            The LaTeX source, in ASCII. The title and the checks are included as comments.

        Examples
        --------
        >>> import theorywb as tw
        >>> derivation = tw.derive("min(x, y)", "uniform(0, 1)")
        >>> "begin{proof}" in derivation.to_latex()
        True
        """
        room = read_width(width)
        fragment = self._latex(room)
        return pages.document(fragment, room) if standalone else fragment

    def _latex(self, room: TextWidth = PAGE) -> str:
        """Return the fragment for `to_latex`. The title and the checks are comments, which a paper does not show."""
        comments = [tex.comment(line) for line in (self.title, *self._check_lines())]
        propositions = [abbreviated(draft, self._parameters, room) for draft in self._drafts]
        return "\n".join([*comments, pages.propositions_as_latex(propositions, room)])

    def to_json(self) -> JsonObject:
        """Return what ``theorywb derive --json`` prints.

        Returns
        -------
        dict
            The ``steps``, each with its text and its equations in LaTeX, and the ``assumptions``, ``families``,
            ``quantities`` and ``checks``. Each formula, such as ``determinant``, is a string under its own name, or
            None.

        Examples
        --------
        >>> import theorywb as tw
        >>> derivation = tw.derive("min(x, y)", "uniform(0, 1)")
        >>> derivation.to_json()["determinant"]
        'cosh(sqrt(z))'
        """
        formulas = {}
        for name in _FORMULA_ATTRIBUTES:
            value = getattr(self, name)
            formulas[name] = None if value is None else _one_line(value)
        return {
            "steps": [_step_as_json(part) for part in self.steps],
            "assumptions": list(self.assumptions),
            **formulas,
            "families": [_formulas_as_text(vars(family)) for family in self.families],
            "quantities": _formulas_as_text(self.quantities),
            "checks": [asdict(check) for check in self.checks],
        }

    def _table(self) -> Table:
        """Return the formulas of the quantities, which is what `to_csv` and `to_frame` export."""
        rows = list(_formulas_as_text(self.quantities).items())
        return Table(["quantity", "formula"], rows, self.title)

    def _show(self, console: Console) -> None:
        """Print the results, without their proof."""
        screen.show(console, self._summary.lines(screen.columns_of(console)))

    def _show_details(self, console: Console) -> None:
        """Print the whole derivation and its checks."""
        columns = screen.columns_of(console)
        lines = screen.wrapped(self.title, columns)
        for heading, steps in self._sections():
            lines += ["", heading, *screen.step_lines(steps, columns)]
        if self.checks:
            lines += ["", "Checks"]
        for check in self._check_lines():
            lines += screen.wrapped(screen.readable_sentence(check), columns, screen.INDENT, 2 * screen.INDENT)
        screen.show(console, lines)

    def _repr_html_(self) -> None:
        """Offer no HTML through this hook of Jupyter's, so that a notebook typesets the Markdown instead."""

    def _repr_markdown_(self) -> str:
        """Return what a notebook shows, which is the summary. This is a hook of Jupyter's."""
        return self._summary.markdown()


def _one_line(expr: sp.Expr) -> str:
    """Write a formula as one line of text, without the padding that SymPy gives the entries of a matrix."""
    return " ".join(formula_text(expr).split())


def _formulas_as_text(formulas: Mapping[str, sp.Expr]) -> dict[str, str]:
    return {name: _one_line(expr) for name, expr in formulas.items()}


def _step_as_json(part: Step) -> JsonObject:
    return {"text": part.text, "latex": [displayed_formula(relation) for relation in part.equations]}


@isolated
@takes_a_problem
def derive(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    set: AssignmentsLike | None = None,
    quantities: NamesLike | None = None,
    define: AssignmentsLike | None = None,
    assume: AssumeLike | None = None,
    **options: Unpack[SpectrumKeywords],
) -> Derivation:
    """Derive the spectrum of a kernel in closed form, with a proof and the learning-curve bounds that follow.

    The result is a proposition that states the eigenvalues, the eigenfunctions and the Fredholm determinant det(I +
    zK), and can be exported to LaTeX. If the problem has no closed form, the proposition states only the growth of the
    log-determinant D(z) = log det(I + zK) at large z, with the argument for it.

    Parameters
    ----------
    kernel : str or Spectrum, optional
        The kernel K, as a formula in x and y such as ``"min(x, y)"``, or a named kernel such as ``"ou(l)"``. A Spectrum
        stands for both the kernel and the density. Leave the kernel out if you give `eigenvalues`.
    density : str or distribution, optional
        The density f of the inputs, such as ``"uniform(0, T)"``. For ``"sphere"``, the dimension stays symbolic if
        `dim` is a name or is left out.
    set : dict, optional
        Values for the parameters in the formulas, such as ``{"l": 0.3}``. A parameter without a value stays symbolic.
    quantities : str or list of str, optional
        The names of the bounds to write out. Only those that are formulas in D and its derivatives are available. By
        default the text states ``information``, ``effective_dimension`` and ``mse_lower``, and the result's
        `quantities` has all the available ones.
    define : dict, optional
        Your own quantities, as a dictionary from names to formulas, such as ``{"mine": "sum(min(lambda_k, 1/n))"}``. A
        formula may use n, z, ``noise_variance``, the built-in quantities, ``logdet(z)``, and ``sum(...)`` of an
        expression in ``lambda_k``. Each is written out if its closed form follows from the formula for D.
    assume : str or list of str, optional
        Conditions on the parameters, such as ``"c > 1"``. They pick the case where the formulas depend on one, and the
        proposition states them, together with any further conditions that it needs.

    Returns
    -------
    Derivation
        The proposition with its proof, and the results as SymPy formulas.

    Raises
    ------
    InputError
        If an argument is invalid.
    NoAnswerError
        If neither a closed form nor the growth of D can be derived, or if a formula fails its numerical check.

    Examples
    --------
    >>> import theorywb as tw
    >>> derivation = tw.derive("min(x, y)", "uniform(0, T)")
    >>> derivation.determinant
    cosh(sqrt(T)*sqrt(z))
    """
    names = None if quantities is None else read_names(quantities, logdet_formulas(), has_truth=False)
    dim = _symbolic_dimension(density, options.get("dim"))
    if dim is not None:
        options["dim"] = _SAMPLE_DIM
    read = partial(
        Question.read,
        kernel,
        density,
        noise_variance=NOISE_VARIANCE,
        define=define,
        set=set,
        symbolic=True,
        beside=dim,
        **options,
    )
    question = read(assume=assume)
    if dim is not None:
        _check_symbolic_dimension(dim, question.subject)

    def derivation_under(assumptions: list[str] | None) -> Derivation:
        return _derivation_for(read(assume=assumptions) if assumptions else question, names, dim)

    return for_all_or_one_case(question, derivation_under)


def _derivation_for(question: Question, names: Sequence[str] | None, dim: sp.Symbol | None) -> Derivation:
    """Return the derivation for a question, with its own quantities and under its assumptions."""
    # Each becomes a formula in n alone, without z, and its sums over the eigenvalues become derivatives of D.
    user_quantities = {
        name: in_terms_of_logdet(in_n(expr, question.setting), question.setting)
        for name, expr in question.language.defined.items()
    }
    assumed = assumed_clauses(question.assumptions, question.subject.sample_values, noise=SIGMA**2)
    with assuming(question.assumed):
        return derivation_of(question.subject, names, dim, user_quantities=user_quantities, assumed=assumed)


def _symbolic_dimension(density: object, dim: object) -> sp.Expr | None:
    """Read the name of a sphere's dimension, which is d by default. None means a number, or other inputs."""
    is_sphere = isinstance(density, str) and density.strip().lower() == "sphere"
    if not is_sphere:
        return None
    name = "d" if dim is None else dim
    return formula.expression(name, formula.Scope()) if isinstance(name, str) else None


def _check_symbolic_dimension(dim: sp.Expr, subject: Subject) -> None:
    """Refuse a dimension that is not a new name, and a kernel whose formula makes sense in one dimension only."""
    if not dim.is_Symbol or dim in subject.sample_values or _may_use_coordinates(subject):
        raise InputError(
            "The dimension of a sphere can stay symbolic only if its name is not that of a parameter, and the kernel "
            "is a formula in dot and r alone. Give --dim a number."
        )


def _may_use_coordinates(subject: Subject) -> bool:
    """Say whether the kernel is a callable, or a formula that names a coordinate such as x1."""
    assert subject.problem
    kernel = subject.problem.kernel
    coordinates = [symbol for pair in kernel.space.pairs for symbol in pair]
    return kernel.expr is None or kernel.expr.has(*coordinates)


def derivation_of(
    subject: Subject,
    names: Sequence[str] | None = None,
    dim: sp.Symbol | None = None,
    or_rate: bool = True,
    user_quantities: Mapping[str, sp.Expr] | None = None,
    assumed: Sequence[Sentence] = (),
) -> Derivation:
    """Return the derivation of a problem that has been read already.

    `names` are the bounds to write out. With None, the text has the default ones and the formulas have them all. `dim`
    is the symbol for a sphere's dimension, if it has one. `user_quantities` are formulas in n, with their sums written
    in terms of D where possible. `assumed` are the user's assumptions, as clauses.

    With `or_rate`, a problem without a closed form gets the argument for its rate. The report, which shows rates
    elsewhere, turns that off and gets NoClosedFormError.
    """
    spectrum, growth = _spectrum_and_growth(subject, dim, or_rate)
    values = dict(subject.sample_values)
    title = subject.text
    if dim:
        values[dim] = sp.Integer(_SAMPLE_DIM)
        title = title.replace(f"in {_SAMPLE_DIM} dimensions", f"in {dim} dimensions")

    spectrum = _under_assumptions(spectrum, growth, subject, values, assumed)
    consequences = Consequences(spectrum, growth, values)
    bounds = consequences.bounds(names or _DEFAULT_QUANTITIES)
    # With a symbolic dimension the subject is only a sample, so its sums are not those of the problem.
    user_formulas, user_steps = _close_user_quantities(user_quantities or {}, None if dim else subject, spectrum.logdet)
    bounds += user_steps
    propositions = (*map(_lemma, spectrum.lemmas), _main_proposition(consequences, bounds))
    checks = _distinct_checks(spectrum)

    return Derivation(
        title=title,
        propositions=tuple(abbreviated(proposition, subject.sample_values) for proposition in propositions),
        assumptions=tuple(assumptions(spectrum, subject.sample_values)),
        determinant=spectrum.determinant,
        eigenvalues=spectrum.eigenvalues,
        multiplicities=spectrum.multiplicities,
        eigenfunctions=spectrum.eigenfunctions,
        eigenvalue_asymptotics=consequences.eigenvalue_asymptotics(),
        families=_public_families(spectrum.families, values),
        quantities=_quantity_formulas(spectrum.logdet, names or logdet_formulas()) | user_formulas,
        checks=checks,
        _drafts=propositions,
        _parameters=tuple(subject.sample_values),
        _summary=summary_of(title, consequences, bounds, checks),
    )


def _under_assumptions(
    spectrum: DerivedSpectrum, growth: Growth | None, subject: Subject, values: Values, assumed: Sequence[Sentence]
) -> DerivedSpectrum:
    """Add the user's assumptions to the hypotheses, and exclude the values at which a law of growth fails."""
    stated = spectrum.parameter_range
    exceptions = []
    has_own_conditions = spectrum.growth is not None and spectrum.growth.theorem.is_proved  # as a closed form has
    if growth and not has_own_conditions:
        # Only the sample dimension has a problem whose validity can be tried.
        dimension = {spectrum.dim: sp.Integer(_SAMPLE_DIM)} if spectrum.dim else {}
        sample_growth = replace(
            growth, terms=[(constant.xreplace(dimension), order) for constant, order in growth.terms]
        )
        exceptions = exceptions_to(sample_growth, subject.source, values, assumed_region())
    exclusions = [Sentence(Relation(formula, "≠", 0)) for formula in exceptions]
    conditions = [*stated.other_conditions, *exclusions]
    return replace(spectrum, parameter_range=replace(stated, other_conditions=conditions, assumed=assumed))


def _spectrum_and_growth(
    subject: Subject, dim: sp.Symbol | None, or_rate: bool
) -> tuple[DerivedSpectrum, Growth | None]:
    """Return what is derived of the spectrum, and the growth of D. Either may be missing, but not both.

    A missing closed form is a DerivedSpectrum that states nothing, and a missing growth is None. If both are missing,
    the user is told why there is no closed form.
    """
    no_closed_form = None
    try:
        spectrum = derive_spectrum(subject, dim)
    except NoClosedFormError as error:
        # The argument for a rate opens with the kernel's formula, and holds in one given dimension.
        has_formula = subject.problem is not None and subject.problem.kernel.expr is not None
        if not or_rate or dim or not has_formula:
            raise
        spectrum = DerivedSpectrum(subject.problem)
        no_closed_form = error
    try:
        return spectrum, _confirmed_growth(spectrum, subject, dim)
    except (NoAnswerError, InputError):  # whatever stops the search for a growth, a closed form still stands
        if no_closed_form:
            raise no_closed_form from None
        return spectrum, None


def _confirmed_growth(spectrum: DerivedSpectrum, subject: Subject, dim: sp.Symbol | None) -> Growth | None:
    """Return the growth that came with the closed form, or else one that a law derives. A fitted one will not do.

    A growth that rests on a law makes predictions. It is *confirmed* if computed eigenvalues agree with those, and
    otherwise NoAnswerError is raised.
    """
    if spectrum.growth:
        return confirmed(spectrum.growth)
    if dim:
        return None  # a search would only find the growth in the sample dimension
    return find_growth(subject.source, method="exact")


def _lemma(factor: DerivedSpectrum) -> Proposition:
    """State and prove the spectrum of one factor of a product. No bounds are drawn from it."""
    assert factor.problem is not None
    statement = (*opening(factor, factor.problem.parameters), *factor.statement)
    return Proposition(statement, tuple(factor.proof), kind="lemma")


def _main_proposition(consequences: Consequences, bounds: Sequence[Step]) -> Proposition:
    """Arrange the proposition about the whole problem, with the steps on the `bounds` among its consequences.

    If there is a closed form, then that is the statement, and the growth of D is a consequence. Otherwise the growth
    is the statement, and the theorem behind it stands in place of the proof.
    """
    spectrum = consequences.spectrum
    growth = consequences.growth
    setting = opening(spectrum, consequences.values.keys() - {spectrum.dim})
    about_logdet = consequences.logdet_steps
    reasons = _reasons_for_growth(growth, spectrum) if growth else []

    if growth and not spectrum.statement:
        return Proposition(
            statement=(*setting, *about_logdet),
            proof=tuple(reasons),
            consequences=tuple(bounds),
            is_proved=growth.theorem.is_proved,
        )
    return Proposition(
        statement=(*setting, *spectrum.statement),
        proof=tuple(spectrum.proof),
        consequences=(*about_logdet, *reasons, *spectrum.remarks, *bounds),
    )


def _reasons_for_growth(growth: Growth, spectrum: DerivedSpectrum) -> list[Step]:
    """Say on what theorem the growth of D rests, unless it simply follows from the closed form that was stated."""
    notes = [Step(note) for note in growth.notes]
    if growth.theorem.is_proved and spectrum.statement:
        # For a product it does not follow at a glance, so the first note on how it was found is kept.
        return notes[:1] if spectrum.lemmas else []
    return [step(growth.theorem.text), *notes, step(growth.theorem.status)]


def _close_user_quantities(
    quantities: Mapping[str, sp.Expr], subject: Subject | None, logdet: sp.Expr | None
) -> tuple[dict[str, sp.Expr], list[Step]]:
    """Return the closed forms of those user's quantities that have one, and a step about each quantity.

    A quantity has a closed form once no *ingredient* is left in it, which is a number that only the spectrum can
    supply. Ingredients are replaced from the `subject` and from the formula `logdet` for D, where these are not None.
    """
    closed_forms = {}
    steps = []
    for name, expr in quantities.items():
        if subject:
            expr = in_closed_form(expr, subject.source)
        if logdet is not None:
            expr = _with_logdet_written_out(expr, logdet)
        if ingredients(expr):
            steps.append(step("No closed form for {} follows from the formula for $D$.", name))
            continue
        closed_forms[name] = expr
        in_z_and_sigma = expr.xreplace({N: Z * NOISE_VARIANCE}).xreplace({NOISE_VARIANCE: SIGMA**2})
        symbol = auxiliary(name.replace("_", " "))
        steps.append(step("It follows that the quantity {} is", name, equation(symbol, in_z_and_sigma)))
    return closed_forms, steps


def _with_logdet_written_out(expr: sp.Expr, logdet: sp.Expr) -> sp.Expr:
    """Put in the formula for D and its derivatives. It holds for z > 0, so any other argument keeps its `Logdet`."""
    D = symbolic_logdet(logdet)
    return expr.replace(Logdet, lambda order, z: D(z, order) if z.is_positive else Logdet(order, z))


def _quantity_formulas(logdet: sp.Expr | None, names: Iterable[str]) -> dict[str, sp.Expr]:
    """Return the named bounds as formulas in n and the noise variance. There are none without a formula for D."""
    if logdet is None:
        return {}
    D = symbolic_logdet(logdet)
    return {name: logdet_formulas()[name](D, N, NOISE_VARIANCE) for name in names}


def _public_families(families: Sequence[Family], parameters: Iterable[sp.Symbol]) -> tuple[Family, ...]:
    """Rename the frequency ω to a symbol that a user can type: omega, or omega_ if a parameter has that name."""
    is_taken = any(parameter.name == "omega" for parameter in parameters)
    omega = Symbol("omega_" if is_taken else "omega", positive=True)
    return tuple(family.substituted({OMEGA: omega}) for family in families)


def _distinct_checks(spectrum: DerivedSpectrum) -> tuple[DerivationCheck, ...]:
    """Return the checks of the lemmas and then those of the whole problem, without any that repeats another."""
    checks = [check for part in (*spectrum.lemmas, spectrum) for check in part.checks]
    return tuple(dict.fromkeys(checks))
