"""The quantities that follow from D(z) = Σ log(1 + zλ_k) and its derivatives, with z = n/s.

Each formula takes D(z, j), the j-th derivative at z, and works alike on Estimates and on SymPy expressions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from theorywb.output.curves import Kind

Logdet = Callable[[Any, int], Any]


@dataclass(frozen=True)
class Quantity:
    """`survives_majorant` says that it stays a bound when the density is replaced by a larger function."""

    kind: Kind
    formula: Callable[[Logdet, Any, Any], Any]
    survives_majorant: bool = False


def _information(D: Logdet, n: Any, s: Any) -> Any:
    """D/2, which is above the cumulative risk because log det is concave."""
    return D(n / s, 0) / 2


def _risk_upper(D: Logdet, n: Any, s: Any) -> Any:
    """D/2 + zD′/2: Opper's eq. 9, averaged over the prior."""
    return (D(n / s, 0) + D(n / s, 1) * (n / s)) / 2


def _risk_upper_printed(D: Logdet, n: Any, s: Any) -> Any:
    """The same at z/2, as eq. 14 is printed."""
    return _risk_upper(D, n / 2, s)


def _gibbs_hellinger_upper(D: Logdet, n: Any, s: Any) -> Any:
    """Eq. 16."""
    return _risk_upper(D, n, s) / n


def _gibbs_squared_lower(D: Logdet, n: Any, s: Any) -> Any:
    """Σ λ(1 + zλ)/(1 + 2zλ)²/(2s): eq. 18."""
    return (D(2 * n / s, 1) + D(2 * n / s, 2) * (n / s)) / (2 * s)


def _effective_dimension(D: Logdet, n: Any, s: Any) -> Any:
    """Σ zλ/(1 + zλ)."""
    return D(n / s, 1) * (n / s)


def _mse_lower(D: Logdet, n: Any, s: Any) -> Any:
    """Σ λ/(1 + zλ), Opper and Vivarelli's bound on the Bayes mean squared error."""
    return D(n / s, 1)


def limiting_forms(largest_variance: Any, finite_rank: bool, closes: bool) -> dict[str, Quantity | None]:
    """For the quantities that do not follow from D alone, a formula with the same leading term, or None.

    `largest_variance` is sup K(x, x), or None if that is unknown or infinite. `closes` says that the local bounds meet
    the others at large n. Those of the true error and risk are then known too.
    """

    def leave_one_out(D: Logdet, n: Any, s: Any) -> Any:
        return D(n / s, 1) * (1 + largest_variance / s)

    def projection(D: Logdet, n: Any, s: Any) -> Any:
        return D(n / (s + largest_variance), 1)

    bounded = largest_variance is not None
    loosest = Quantity("upper", leave_one_out) if bounded else None
    least = Quantity("upper", projection) if bounded and not finite_rank else None
    closed = Quantity("upper", _mse_lower) if closes else None
    return {
        "mse_upper_leave_one_out": loosest,
        "mse_upper_projection": least,
        "mse_upper_local": closed,
        "mse_upper": closed or least,
        "mse_lc": Quantity("approximation", _mse_lower),
        "mse_uc": Quantity("approximation", _mse_lower),
        "risk_lower": Quantity("lower", _information) if closes else None,
        "mse": Quantity("value", _mse_lower) if closes else None,
        "risk": Quantity("value", _information) if closes else None,
    }


QUANTITIES = {
    "information": Quantity("upper", _information, survives_majorant=True),
    "risk_upper": Quantity("upper", _risk_upper, survives_majorant=True),
    "risk_upper_printed": Quantity("upper", _risk_upper_printed, survives_majorant=True),
    "gibbs_hellinger_upper": Quantity("upper", _gibbs_hellinger_upper, survives_majorant=True),
    "gibbs_squared_lower": Quantity("lower", _gibbs_squared_lower),
    "effective_dimension": Quantity("value", _effective_dimension),
    "mse_lower": Quantity("lower", _mse_lower),
}
