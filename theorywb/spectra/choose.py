"""The public function `spectrum`, and the reading of its arguments.

A user can describe a spectrum in four ways: by a kernel with its inputs, by the eigenvalues themselves, by a Gram
matrix, or by a `Spectrum` from an earlier call. `read_subject` turns any of these into a `Subject`, which is that
description with a function that makes its solver when one is first needed. The functions of the theory, such as
`bounds`, take the same arguments and read them here too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from typing import Unpack

from sympy.core.cache import clear_cache

from theorywb.base.errors import InputError, suggestion
from theorywb.base.files import names_a_file
from theorywb.base.isolation import isolated
from theorywb.data.layout import FileKeywords
from theorywb.model.aliases import AssignmentsLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.assumptions import NO_ASSUMPTIONS, Assumptions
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
    certify: bool = False,
    set: AssignmentsLike | None = None,
    **options: Unpack[SpectrumKeywords],
) -> Spectrum:
    """Return the eigenvalues and eigenfunctions of a kernel under a density of inputs, as a `Spectrum`.

    The eigenvalues λ and eigenfunctions φ of a kernel K under a density f are the solutions of the integral equation
    ∫K(x, y) φ(y) f(y) dy = λ φ(x). They are the terms of the kernel's Mercer expansion, and the bounds and rates of a
    learning curve are computed from them.

    Parameters
    ----------
    kernel : str, SymPy expression or callable, optional
        The covariance function K(x, y): a formula such as `"min(x, y)"`, a named kernel such as `"matern(3/2, 0.5)"`,
        or a vectorised callable. Leave the kernel out if you give `eigenvalues` or `gram`.
    density : str, SymPy expression, callable, SciPy distribution or list, optional
        The density f of the inputs: a named density such as `"normal(0, 1)"`, a formula in x, a vectorised callable, or
        a distribution from `scipy.stats`. A list gives one density for each of several independent input variables.
        Leave the density out if you give `data`, `eigenvalues` or `gram`.
    method : {"auto", "exact", "numeric"}, default "auto"
        How the spectrum is found. "exact" derives a closed form, and "numeric" uses a numerical solver. "auto" uses a
        closed form if one can be derived, and the solver otherwise.
    certify : bool, default False
        If True, every eigenvalue and every sum over them comes with a proved error bound, or is refused with the
        reason. By default, errors are proved only where that takes little time, and are estimated elsewhere.
    set : dict, optional
        The values of the parameters in the formulas, as in `set={"b": 2}`. Every parameter needs a value.

    Returns
    -------
    Spectrum
        An object that computes the eigenvalues, the eigenfunctions and sums over the eigenvalues when you ask for them.

    Raises
    ------
    InputError
        If the problem is not valid, for example because the kernel is not positive semidefinite.
    NoAnswerError
        If `method` is "exact" and no closed form can be derived, or if `certify` is True and the problem is of a kind
        for which there is no proof.

    Examples
    --------
    The kernel of Brownian motion on [0, 1] has the eigenvalues 1/((k + 1/2)π)².

    >>> import theorywb as tw
    >>> spectrum = tw.spectrum("min(x, y)", "uniform(0, 1)")
    >>> spectrum.eigenvalues(2).value.round(6).tolist()
    [0.405285, 0.045032]

    You can also give the eigenvalues themselves, as a list or as a formula in k.

    >>> tw.spectrum(eigenvalues="2^-k").eigenvalues(3).value.tolist()
    [1.0, 0.5, 0.25]
    """
    subject = valued_subject(kernel, density, method=method, set=set, **options)
    return Spectrum(replace(subject, needs_proof=True) if certify else subject)


def valued_subject(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    *,
    method: str = "auto",
    set: AssignmentsLike | None = None,
    **options: Unpack[SpectrumKeywords],
) -> Subject:
    """Return the Subject for a call that computes numbers, in which every parameter must have a value.

    The arguments are those of `spectrum`. If `kernel` is a Spectrum, it has a method already, and another is refused.
    """
    if isinstance(kernel, Spectrum) and method not in ("auto", kernel.method):
        raise InputError(
            f"This Spectrum was made with the {kernel.method} method, which cannot be changed. To use another method, "
            f"make a new Spectrum by giving method={method!r} to `spectrum`."
        )
    return read_subject(kernel, density, set, method, **options)


def read_subject(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    values: AssignmentsLike | None,
    /,
    method: str = "auto",
    symbolic: bool = False,
    assumptions: Assumptions = NO_ASSUMPTIONS,
    **options: Unpack[SpectrumKeywords],
) -> Subject:
    """Return the Subject that the arguments of `spectrum` describe. Nothing is solved yet.

    `values` are those of the parameters. If `symbolic`, a parameter may lack one, as it may in a rate or a derivation.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggestion(str(method), METHODS)}")
    if symbolic:
        # A user's own symbol may equal one of our parameters. SymPy's cache would then put it into our formulas, and
        # `subs` would no longer find that parameter by its name.
        clear_cache()
    eigenvalues = options.pop("eigenvalues", None)
    first_index = options.pop("first_index", 0)
    gram = options.pop("gram", None)

    if isinstance(kernel, Spectrum):
        # A Spectrum is a whole description, so this refuses any other argument that was given.
        kernel._stand_alone(density, values or None, eigenvalues, gram, *options.values())
        return kernel._subject
    if eigenvalues is None and first_index:
        raise InputError(
            "--first-index goes with --eigenvalues: it is the first value of k in a formula for the eigenvalues."
        )
    if eigenvalues is None and gram is None:
        problem = read_problem(kernel, density, values, symbolic, assumptions, **selected(ProblemKeywords, options))
        return Subject.from_problem(problem, method)

    unused_options: dict[str, object] = dict(options)
    if isinstance(eigenvalues, str | PathLike) and names_a_file(eigenvalues):
        eigenvalues = _read_eigenvalue_file(fspath(eigenvalues), options)
        for name in (*keyword_names(FileKeywords), "inputs"):
            unused_options.pop(name, None)
    _refuse_second_description([kernel, density, eigenvalues, gram], unused_options)
    if gram is not None:
        return Subject(None, partial(geometries.from_gram, gram), method)

    from theorywb.spectra.given.reading import given_source  # imported late, to keep start-up quick

    return Subject(
        None, partial(given_source, eigenvalues, first_index, values, symbolic, assumptions=assumptions), method
    )


def _read_eigenvalue_file(file: str, options: ProblemKeywords) -> list[str]:
    """Return the eigenvalues in a file, as text with all their digits. The option `inputs` picks the column."""
    from theorywb.data.columns import read_list

    return read_list(file, options.get("inputs"), MAX_EIGENVALUES, **selected(FileKeywords, options))


def _refuse_second_description(arguments: list[object], unused_options: Mapping[str, object]) -> None:
    """Refuse eigenvalues or a Gram matrix that come with any other argument or option, which would be ignored."""
    parts = list(arguments)
    for name, value in unused_options.items():
        is_default = name == "normalize" and value is True  # the default of every other option is None
        if not is_default:
            parts.append(value)
    if sum(part is not None for part in parts) > 1:
        raise InputError(
            "Give either a kernel with its inputs, or the eigenvalues, or a Gram matrix, but only one of the three."
        )
