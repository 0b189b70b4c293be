"""The bounds on a learning curve, evaluated."""

from decimal import Decimal
from functools import cache
from typing import Any

import mpmath as mp
import sympy as sp

from theorywb.curves import Curves, Row, count_text
from theorywb.estimate import Estimate, aimed_digits, working_precision
from theorywb.model import formula
from theorywb.spectra.base import as_mpf
from theorywb.spectra.choose import as_spectrum
from theorywb.theory.quantities import QUANTITIES


def bounds(
    kernel: Any = None, density: Any = None, *, n: Any, noise_variance: Any, digits: int | None = None, **options: Any
) -> Curves:
    """Bounds on the risk and the errors of Gaussian-process regression after n samples.

    The first argument is a Spectrum, or a kernel followed by the other arguments of `spectrum`.

    >>> bounds("min(x, y)", "uniform(0, 1)", n=10, noise_variance=0.1)["information"].value.round(6).tolist()
    [4.653426]
    """
    counts = formula.constants(n, "n", positive=True)
    noise = formula.constant(noise_variance, "The noise variance", positive=True)
    aim = aimed_digits(digits)
    spectrum = as_spectrum(kernel, density, **options)

    @cache
    def D(z: mp.mpf, derivative: int) -> Estimate:
        return spectrum.logdet_near(z, derivative, aim + 2)

    rows = {}
    with working_precision(digits):
        for count in sorted(counts, reverse=True):  # the largest first: what resolves it resolves the rest
            label = _label(count)
            values = {name: q.formula(D, as_mpf(count), as_mpf(noise)) for name, q in QUANTITIES.items()}
            delivered = Estimate.stack(list(values.values())).delivered(digits, f"n = {count_text(label)}")
            rows[count] = Row(label, dict(zip(values, delivered, strict=True)))
    proper = spectrum.problem is None or spectrum.problem.density.is_probability
    kinds = {name: q.kind if proper or q.survives_majorant else "formal" for name, q in QUANTITIES.items()}
    title = f"{spectrum.text}, noise variance {noise_variance} ({spectrum.method})"
    return Curves(
        [rows[count] for count in counts], spectrum.method, kinds, title=title, digits=aim, tail=spectrum.tail
    )


def _label(count: sp.Expr) -> int | Decimal:
    return int(count) if count.is_Integer else Decimal(str(count.evalf(20))).normalize()
