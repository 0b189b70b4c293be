"""From what a user typed to a Spectrum."""

from __future__ import annotations

from functools import partial
from os import PathLike, fspath
from typing import Unpack

from theorywb.base.errors import InputError, suggestion
from theorywb.base.files import names_a_file
from theorywb.base.isolation import isolated
from theorywb.data.layout import FileKeywords
from theorywb.model.aliases import AssignmentsLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import DensityLike, ProblemKeywords, SpectrumKeywords, keyword_names, selected
from theorywb.model.reading import read_problem
from theorywb.spectra import geometries
from theorywb.spectra.core.refiner import MAX_EIGENVALUES
from theorywb.spectra.public import Spectrum
from theorywb.spectra.subject import Subject

METHODS = ("auto", "exact", "numeric")


@isolated
@takes_a_problem
def spectrum(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    method: str = "auto",
    set: AssignmentsLike | None = None,
    **options: Unpack[SpectrumKeywords],
) -> Spectrum:
    """The spectrum of ∫K(x, y) φ(y) f(y) dy = λ φ(x).

    The kernel and the density are formulas, SymPy expressions or vectorised callables; the density may also be a
    `scipy.stats` distribution, or a list with a density for each input. `method` is "exact" (a derived closed form),
    "numeric" (the solver) or "auto" (the first where there is one, and otherwise the second). `set={"b": 2}` gives
    parameters their values. The other keywords are those of `theorywb.model.keywords`, which `help` lists below.

    >>> spectrum("min(x, y)", "uniform(0, 1)").eigenvalues(2).value.round(6).tolist()
    [0.405285, 0.045032]
    """
    return Spectrum(valued_subject(kernel, density, method=method, set=set, **options))


def valued_subject(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    *,
    method: str = "auto",
    set: AssignmentsLike | None = None,
    **options: Unpack[SpectrumKeywords],
) -> Subject:
    """From the arguments of `spectrum`, of which the first may be a Spectrum already. Parameters need values."""
    if isinstance(kernel, Spectrum) and method not in ("auto", kernel.method):
        raise InputError(f"This Spectrum is {kernel.method}; give method={method!r} to `spectrum`.")
    return read_subject(kernel, density, set, method, **options)


def read_subject(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    values: AssignmentsLike | None,
    /,
    method: str = "auto",
    symbolic: bool = False,
    **options: Unpack[SpectrumKeywords],
) -> Subject:
    """What a question is about, from the arguments of `spectrum`. If `symbolic`, parameters may lack a value."""
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggestion(str(method), METHODS)}")
    eigenvalues = options.pop("eigenvalues", None)
    first_index = options.pop("first_index", 0)
    gram = options.pop("gram", None)
    if isinstance(kernel, Spectrum):
        kernel._stand_alone(density, values or None, eigenvalues, gram, *options.values())
        return kernel._subject
    if eigenvalues is None and first_index:
        raise InputError("--first-index goes with --eigenvalues.")
    if eigenvalues is None and gram is None:
        return Subject.from_problem(
            read_problem(kernel, density, values, symbolic, **selected(ProblemKeywords, options)), method
        )
    unused: dict[str, object] = dict(options)
    if isinstance(eigenvalues, str | PathLike) and names_a_file(eigenvalues):
        eigenvalues = _from_file(fspath(eigenvalues), options)
        for name in (*keyword_names(FileKeywords), "inputs"):
            unused.pop(name, None)
    others = (value for name, value in unused.items() if (name, value is True) != ("normalize", True))
    if sum(part is not None for part in (kernel, density, eigenvalues, gram, *others)) > 1:
        raise InputError("Give either a kernel with its inputs, or the eigenvalues or the Gram matrix, and not both.")
    if gram is not None:
        return Subject(None, partial(geometries.from_gram, gram), method)
    from theorywb.spectra.given.reading import given_source

    return Subject(None, partial(given_source, eigenvalues, first_index, values, symbolic), method)


def _from_file(file: str, options: ProblemKeywords) -> list[str]:
    """Return the eigenvalues in a file, as text with all their digits."""
    from theorywb.data.columns import read_list

    return read_list(file, options.get("inputs"), MAX_EIGENVALUES, **selected(FileKeywords, options))
