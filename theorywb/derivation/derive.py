"""A derivation of the spectrum and of the bounds, checked before it is shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.base.isolation import isolated
from theorywb.derivation.consequences import SIGMA, Consequences
from theorywb.derivation.proofs.choose import account_of
from theorywb.derivation.proofs.derived_spectrum import DET, EIGENVALUE, LOGDET, OMEGA, DerivedSpectrum, Family
from theorywb.derivation.proofs.setting import assumptions, opening
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N, Symbol, Z, formula_text
from theorywb.model.aliases import AssignmentsLike, NamesLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    DensityLike,
    SpectrumKeywords,
)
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
from theorywb.theory.user_formulas.closed import in_closed_form, in_terms_of_logdet, symbolic_logdet
from theorywb.writing import pages
from theorywb.writing.abbreviations import abbreviated
from theorywb.writing.notation import BigO, Series, auxiliary
from theorywb.writing.relations import displayed_formula, equation
from theorywb.writing.sentences import Proposition, Step, step

if TYPE_CHECKING:
    from rich.console import Console

_USUAL = ("information", "effective_dimension", "mse_lower")
_SAMPLE_DIM = 3  # of a sphere whose dimension is a symbol
_FORMULAS = ("determinant", "characteristic_equation", "eigenvalues", "eigenfunctions")


@dataclass(frozen=True, repr=False)
class Derivation(Result):
    """`determinant` is det(I + zK), which is 0 at each z = −1/λ. Any formula is None if it was not derived.

    `eigenvalues` and `eigenfunctions` are formulas in k and x; for a product in k_1, k_2… and x1, x2…. On a sphere k is
    the degree, which has its `multiplicities`. Each of the `families` has a frequency equation. `quantities` are
    formulas in n and noise_variance. `checks` are those that passed; a failure raises NoAnswerError instead.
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

    @property
    def characteristic_equation(self) -> sp.Expr | None:
        return self.determinant

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(one for proposition in self.propositions for one in proposition.steps)

    def _sections(self) -> list[tuple[str, Sequence[Step]]]:
        return [section for proposition in self.propositions for section in pages.sections(proposition)]

    def _evidence(self) -> list[str]:
        return [f"{check.name}: {check.evidence}" for check in self.checks]

    def to_markdown(self) -> str:
        blocks = [f"**{heading}.** {pages.markdown(steps)}" for heading, steps in self._sections()]
        listed = "\n".join(f"- {pages.escaped_for_markdown(line)}" for line in self._evidence())
        return "\n\n".join(
            [f"### {pages.escaped_for_markdown(self.title)}", *blocks, *["**Checks**", listed] * bool(listed)]
        )

    def _latex(self) -> str:
        return "\n".join(
            [*map(tex.comment, [self.title, *self._evidence()]), pages.propositions_as_latex(self.propositions)]
        )

    def to_json(self) -> dict[str, Any]:
        formulas = (*_FORMULAS, "multiplicities", "eigenvalue_asymptotics")
        return {
            "steps": [{"text": one.text, "latex": list(map(displayed_formula, one.equations))} for one in self.steps],
            "assumptions": list(self.assumptions),
            **{name: None if (found := getattr(self, name)) is None else _line(found) for name in formulas},
            "families": [{name: _line(part) for name, part in vars(family).items()} for family in self.families],
            "quantities": {name: _line(formula) for name, formula in self.quantities.items()},
            "checks": [asdict(passed) for passed in self.checks],
        }

    def _table(self) -> Table:
        rows = [(name, _line(formula)) for name, formula in self.quantities.items()]
        return Table(["quantity", "formula"], rows, self.title)

    def _show(self, console: Console) -> None:
        blocks = [f"{heading}\n{pages.text(steps)}" for heading, steps in self._sections()]
        checks = "\n".join(["Checks", *(f"    {line}" for line in self._evidence())])
        console.out("\n\n".join([self.title, *blocks, *[checks] * bool(self.checks)]), highlight=False)

    def _repr_html_(self) -> None:
        """None, so that a notebook typesets the Markdown."""

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def _line(formula: sp.Expr) -> str:
    """Without the padding that SymPy gives the entries of a matrix."""
    return " ".join(formula_text(formula).split())


@isolated
@takes_a_problem
def derive(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    set: AssignmentsLike | None = None,
    quantities: NamesLike | None = None,
    define: AssignmentsLike | None = None,
    **options: Unpack[SpectrumKeywords],
) -> Derivation:
    """State and prove the eigenpairs and det(I + zK), and give the bounds that follow.

    The arguments are those of `spectrum`, but parameters without a value stay symbolic. So does the dimension of a
    sphere, if `dim` is a name or is left out. `quantities` picks the bounds to write out, and `define` adds your
    own. Without a closed form the result is the argument for the rate; without either, NoAnswerError is raised.

    >>> derive("min(x, y)", "uniform(0, T)").determinant
    cosh(sqrt(T)*sqrt(z))
    """
    names = None if quantities is None else read_names(quantities, logdet_formulas(), has_truth=False)
    dim = None
    if isinstance(density, str) and density.strip().lower() == "sphere" and isinstance(options.get("dim") or "d", str):
        dim = formula.expression(options.get("dim") or "d", formula.Scope())
        options["dim"] = _SAMPLE_DIM
    question = Question.read(
        kernel, density, noise_variance=NOISE_VARIANCE, define=define, set=set, symbolic=True, **options
    )
    subject = question.subject
    if dim is not None and (not dim.is_Symbol or dim in subject.sample_values or _has_coordinates(subject)):
        raise InputError(
            "A sphere's dimension may be a name of its own, for a kernel of dot and r. Give --dim a number."
        )
    mine = {
        name: in_terms_of_logdet(in_n(expr, question.setting), question.setting)
        for name, expr in question.language.defined.items()
    }
    return derivation_of(subject, names, dim, defined=mine)


def _has_coordinates(subject: Subject) -> bool:
    assert subject.problem
    kernel = subject.problem.kernel
    return kernel.expr is None or kernel.expr.has(*(symbol for pair in kernel.space.pairs for symbol in pair))


def derivation_of(
    subject: Subject,
    names: Sequence[str] | None = None,
    dim: sp.Symbol | None = None,
    or_rate: bool = True,
    defined: Mapping[str, sp.Expr] | None = None,
) -> Derivation:
    """Unless `or_rate`, only a closed form will do."""
    account, growth = _account_and_growth(subject, dim, or_rate)
    values = {**subject.sample_values, **({dim: sp.Integer(_SAMPLE_DIM)} if dim else {})}
    following = Consequences(account, growth, values)
    lemmas = (
        Proposition((*opening(one, one.problem.parameters), *one.statement), (*one.proof,), kind="lemma")  # type: ignore[union-attr]
        for one in account.lemmas
    )
    main = _proposition(following, names or _USUAL)
    mine, steps = _own(defined or {}, None if dim else subject, account.logdet)
    main = replace(main, consequences=(*main.consequences, *steps))
    propositions = (abbreviated(one, subject.sample_values) for one in (*lemmas, main))
    omega = {OMEGA: Symbol("omega" + "_" * any(name.name == "omega" for name in values), positive=True)}
    title = subject.text.replace(f"in {_SAMPLE_DIM} dimensions", f"in {dim} dimensions") if dim else subject.text
    return Derivation(
        title,
        tuple(propositions),
        tuple(assumptions(account, subject.sample_values)),
        account.determinant,
        account.eigenvalues,
        account.multiplicities,
        account.eigenfunctions,
        _asymptotics(following),
        tuple(family.substituted(omega) for family in account.families),
        _quantities(account.logdet, names or logdet_formulas()) | mine,
        tuple(dict.fromkeys(check for one in (*account.lemmas, account) for check in one.checks)),
    )


def _account_and_growth(
    subject: Subject, dim: sp.Symbol | None, or_rate: bool
) -> tuple[DerivedSpectrum, Growth | None]:
    refusal = None
    try:
        account = account_of(subject, dim)
    except NoClosedFormError as error:
        if not or_rate or dim or not subject.problem or subject.problem.kernel.expr is None:
            raise
        account, refusal = DerivedSpectrum(subject.problem), error
    try:
        if account.growth or dim:
            return account, account.growth and confirmed(account.growth)
        return account, find_growth(subject.source, "exact")
    except (NoAnswerError, InputError):
        if refusal:
            raise refusal from None
        return account, None


def _proposition(following: Consequences, names: Sequence[str]) -> Proposition:
    account, growth = following.account, following.growth
    start = opening(account, following.values.keys() - {account.dim})
    laws, reasons = [], []
    if growth:
        stated = (relation for one in account.statement for relation in one.equations)
        has_formula = account.eigenvalues is not None and any(found.lhs == EIGENVALUE(INDEX) for found in stated)
        decay = [step("and for large $k$,", found)] if (found := following.decay) and not has_formula else []
        laws = [step("For large $z$ the logarithm $D(z) = log Δ(z)$ obeys", following.logdet()), *decay]
        if growth.formula.has(sp.elliptic_k):
            laws.append(
                step(
                    "Here {} is the complete elliptic integral of the first kind, of the modulus $√m$.",
                    sp.elliptic_k(auxiliary("m")),
                )
            )
        if error := growth.printed_error:
            laws.append(step(f"The constant of $D$ has a relative error of at most {1.05 * error:.2g}."))
        if growth.theorem.is_proved and account.statement:
            reasons = [*map(Step, growth.notes[: bool(account.lemmas)])]
        else:
            reasons = [step(growth.theorem.text), *map(Step, growth.notes), step(growth.theorem.status)]
    else:
        laws = [step("Put", equation(LOGDET, sp.log(DET)))]
    bounds = following.bounds(names)
    if growth and not account.statement:
        return Proposition((*start, *laws), (*reasons,), (*bounds,), growth.theorem.is_proved)
    return Proposition((*start, *account.statement), (*account.proof,), (*laws, *reasons, *account.remarks, *bounds))


def _asymptotics(following: Consequences) -> sp.Expr | None:
    account, decay = following.account, following.decay
    if decay and not isinstance(decay.lhs, sp.log):
        terms = decay.rhs.args if isinstance(decay.rhs, Series) else [decay.rhs]
        found = sp.Add(*(term for term in terms if not isinstance(term, BigO))).xreplace(account.names)
    else:
        found = None
    is_plain = account.eigenvalues is not None and not account.lemmas and account.multiplicities is None
    return account.eigenvalues if is_plain and decay and not account.eigenvalues.has(sp.Piecewise) else found  # type: ignore[union-attr]


def _own(
    defined: Mapping[str, sp.Expr], subject: Subject | None, logdet: sp.Expr | None
) -> tuple[dict[str, sp.Expr], list[Step]]:
    """The closed forms of the user's quantities, and a step for each."""
    found, steps = {}, []
    for name, expr in defined.items():
        expr = in_closed_form(expr, subject.source) if subject else expr
        if logdet is not None:
            D = symbolic_logdet(logdet)
            expr = expr.replace(Logdet, lambda order, z, D=D: D(z, order) if z.is_positive else Logdet(order, z))
        if ingredients(expr):
            steps.append(step("No closed form for {} follows from that of $D$.", name))
        else:
            found[name], expr = expr, expr.xreplace({N: Z * NOISE_VARIANCE}).xreplace({NOISE_VARIANCE: SIGMA**2})
            steps.append(
                step(
                    "By partial fractions, the quantity {} is", name, equation(auxiliary(name.replace("_", " ")), expr)
                )
            )
    return found, steps


def _quantities(logdet: sp.Expr | None, names: Iterable[str]) -> dict[str, sp.Expr]:
    if logdet is None:
        return {}
    D = symbolic_logdet(logdet)
    return {name: logdet_formulas()[name](D, N, NOISE_VARIANCE) for name in names}
