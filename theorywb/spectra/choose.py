"""From what a user typed to a Spectrum."""

from collections.abc import Mapping
from typing import Any

from theorywb.errors import InputError, NoClosedFormError, suggestion
from theorywb.model.problem import Problem
from theorywb.spectra.base import Spectrum

METHODS = ("auto", "exact", "numeric")


def spectrum(
    kernel: Any = None,
    density: Any = None,
    *,
    domain: Any = None,
    normalize: bool = True,
    set: Mapping[str, Any] | None = None,
    method: str = "auto",
    eigenvalues: Any = None,
    first_index: int = 0,
) -> Spectrum:
    """The spectrum of ∫K(x, y) φ(y) f(y) dy = λ φ(x).

    The kernel and the density are formulas, SymPy expressions or vectorised callables; the density may also be a frozen
    `scipy.stats` distribution. `domain=(a, b)` restricts it, `normalize=False` keeps its mass, and `set={"b": 2}` gives
    parameters their values. `method` is "exact" (a derived closed form), "numeric" (the solver) or "auto" (the first
    where there is one, and otherwise the second).

    In place of a kernel and a density, `eigenvalues` is a list, or a formula in k from k = `first_index`.

    >>> spectrum("min(x, y)", "uniform(0, 1)").eigenvalues(2).value.round(6).tolist()
    [0.405285, 0.045032]
    """
    check_method(method)
    subject = read_subject(
        kernel,
        density,
        set,
        method,
        domain=domain,
        normalize=normalize,
        eigenvalues=eigenvalues,
        first_index=first_index,
    )
    return subject if isinstance(subject, Spectrum) else spectrum_of(subject, method)


def read_subject(
    kernel: Any,
    density: Any,
    values: Mapping[str, Any] | None,
    method: str = "auto",
    symbolic: bool = False,
    *,
    domain: Any = None,
    normalize: bool = True,
    eigenvalues: Any = None,
    first_index: int = 0,
) -> Problem | Spectrum:
    """What a question is about, from the arguments of `spectrum`. If `symbolic`, parameters may lack a value."""
    if eigenvalues is None:
        if first_index:
            raise InputError("--first-index goes with --eigenvalues.")
        return Problem.read(kernel, density, domain, normalize, values, symbolic)
    if kernel is not None or density is not None or domain is not None or not normalize:
        raise InputError("Give either a kernel with its density, or the eigenvalues, and not both.")
    from theorywb.spectra.given import given_spectrum

    return given_spectrum(eigenvalues, first_index, values, "numeric" if method == "numeric" else "exact", symbolic)


def spectrum_of(problem: Problem, method: str) -> Spectrum:
    if method != "numeric":
        from theorywb.spectra.symbolic import exact_spectrum

        try:
            return exact_spectrum(problem)
        except NoClosedFormError:
            if method == "exact":
                raise
    from theorywb.spectra.numeric import NumericSpectrum

    return NumericSpectrum(problem)


def as_spectrum(kernel: Any, density: Any, **options: Any) -> Spectrum:
    """The first argument if it is a Spectrum already, and otherwise the spectrum of the problem."""
    if not isinstance(kernel, Spectrum):
        return spectrum(kernel, density, **options)
    if density is not None or options:
        raise InputError("A Spectrum already has its density and its method; give those to `spectrum`.")
    return kernel


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggestion(str(method), METHODS)}")
