"""From what a user typed to a Spectrum."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from theorywb.base.errors import InputError, suggestion
from theorywb.base.files import names_a_file
from theorywb.base.isolation import isolated
from theorywb.data.layout import LAYOUT_KEYWORDS
from theorywb.model.arguments import OF_SPECTRA, takes_a_problem
from theorywb.model.reading import check_keywords, read_problem
from theorywb.spectra import geometries
from theorywb.spectra.core.refiner import MAX_EIGENVALUES
from theorywb.spectra.public import Spectrum
from theorywb.spectra.subject import Subject

METHODS = ("auto", "exact", "numeric")


@isolated
@takes_a_problem(*OF_SPECTRA)
def spectrum(
    kernel: Any = None,
    density: Any = None,
    *,
    method: str = "auto",
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> Spectrum:
    """The spectrum of ∫K(x, y) φ(y) f(y) dy = λ φ(x).

    The kernel and the density are formulas, SymPy expressions or vectorised callables; the density may also be a
    `scipy.stats` distribution, or a list with a density for each input. `method` is "exact" (a derived closed form),
    "numeric" (the solver) or "auto" (the first where there is one, and otherwise the second). `set={"b": 2}` gives
    parameters their values. The options are

        variables="s,t"    the names of the kernel's inputs, if they are not x and y
        domain=(a, b)      restricts the density, which is uniform if none is given; or a list with one for each input
        normalize=False    keeps its mass
        dim=d              applies it to each of d coordinates; or the density is "sphere"
        data=              in place of a density: an array with a row for each case, or a file, which may come with
                           inputs=, delimiter=, decimal=, skip_rows=, header=, encoding= and missing=
        weights=           with data: an array or a column's name, which makes the rows a rule or a mesh
        eigenvalues=       in place of both: a list, a file, or a formula in k from k = first_index
        gram=              in place of both: the kernel's matrix on a sample of inputs

    >>> spectrum("min(x, y)", "uniform(0, 1)").eigenvalues(2).value.round(6).tolist()
    [0.405285, 0.045032]
    """
    return Spectrum(valued_subject(kernel, density, method=method, set=set, **options))


def valued_subject(
    kernel: Any, density: Any, *, method: str = "auto", set: Mapping[str, Any] | None = None, **options: Any
) -> Subject:
    """From the arguments of `spectrum`, of which the first may be a Spectrum already. Parameters need values."""
    if isinstance(kernel, Spectrum) and method not in ("auto", kernel.method):
        raise InputError(f"This Spectrum is {kernel.method}; give method={method!r} to `spectrum`.")
    return read_subject(kernel, density, set, method, **options)


def read_subject(
    kernel: Any,
    density: Any,
    values: Mapping[str, Any] | None,
    /,
    method: str = "auto",
    symbolic: bool = False,
    *,
    eigenvalues: Any = None,
    first_index: int = 0,
    gram: Any = None,
    **options: Any,
) -> Subject:
    """What a question is about, from the arguments of `spectrum`. If `symbolic`, parameters may lack a value."""
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggestion(str(method), METHODS)}")
    if isinstance(kernel, Spectrum):
        kernel._stand_alone(density, values or None, eigenvalues, gram, *options.values())
        return kernel._subject
    if eigenvalues is None and first_index:
        raise InputError("--first-index goes with --eigenvalues.")
    if eigenvalues is None and gram is None:
        return Subject.of(read_problem(kernel, density, values, symbolic, **options), method)
    check_keywords(options)
    if names_a_file(eigenvalues):
        eigenvalues = _from_file(eigenvalues, options)
    others = (value for name, value in options.items() if (name, value is True) != ("normalize", True))
    if sum(part is not None for part in (kernel, density, eigenvalues, gram, *others)) > 1:
        raise InputError("Give either a kernel with its inputs, or the eigenvalues or the Gram matrix, and not both.")
    if gram is not None:
        return Subject(None, partial(geometries.from_gram, gram), method)
    from theorywb.spectra.given.source import given_source

    return Subject(None, partial(given_source, eigenvalues, first_index, values, symbolic), method)


def _from_file(file: str | Path, options: dict[str, Any]) -> list[str]:
    """Takes the options of a file out of `options`."""
    from theorywb.data.columns import read_list

    layout = {name: options.pop(name, None) for name in LAYOUT_KEYWORDS}
    return read_list(file, options.pop("inputs", None), MAX_EIGENVALUES, **layout)
