"""A table of D(z) = Σ log(1 + zλ_k) and two derivatives, which stands in for a spectrum where few digits will do.

The search for where a leading term settles evaluates quantities at hundreds of n, up to about 1e300. Each needs only
two digits or so. So the sums are taken once on a grid of z, without the costly stages of the solver. Their logarithms
are smooth functions of log z, and are interpolated by a cubic spline.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import mpmath as mp
import numpy as np
import scipy  # it loads scipy.interpolate on first use

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.theory.settling.second_scales import LARGEST_LOG_Z, Stretch

# The table ends at the first z at which D or D′ has this relative error. It is tuned to be well within the 10% to which
# a leading term is held.
WIDEST_ERROR = 0.03
_DIGITS = 2  # that the sums aim at, which is a little better than that

# The usual grid, as decades of z times the trace, from −2 to about 290. Its steps widen, since D is ever closer to its
# law. It is tuned.
_DECADES = np.concatenate([np.arange(-2, 8, 2 / 3), 8 * 1.27 ** np.arange(16)])
# The step of log z where the spectrum has a second scale, and how much it grows with each unit of log z away from
# there. Both are tuned: one eigenvalue changes the sums over a few units of log z, and the spline must follow that.
_FINE_STEP = 0.75
_WIDENING = 0.25
_FEWEST_ROWS = 4  # that determine a cubic


class SumTable(Source):
    """A SumTable is a spectrum whose D, D′ and D″ are interpolated between quick sums over another spectrum.

    `log_z` holds the nodes of the table, which are dense over the `stretches`. It ends where the sums are refused or
    too uncertain. The interpolated values carry no error.
    """

    def __init__(self, source: Source, stretches: Sequence[Stretch]) -> None:
        self._source = source
        self.problem = source.problem
        self.largest_z = source.largest_z
        self._spline: scipy.interpolate.CubicSpline | None = None
        self._is_too_short = False

        # Until it has its spline, this object passes the sums on to the quick stages of the other spectrum.
        sums = Refiner(self, _DIGITS)
        # The trace is D′(0). A problem has it as the mean of K(x, x), which needs no eigenvalues.
        self._trace = source.problem.at_sample_values.trace if source.problem else sums.logdet(mp.mpf(0), 1)
        usual_nodes = _DECADES * np.log(10) - float(mp.log(self._trace.value))
        table = _tabulated(sums, _refined(usual_nodes, stretches).clip(max=LARGEST_LOG_Z))

        self.log_z = table[:, 0]
        self._is_too_short = len(table) < _FEWEST_ROWS
        if not self._is_too_short:
            self._spline = scipy.interpolate.CubicSpline(self.log_z, table[:, 1:])

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield the other spectrum's first stages, which take a second or two at most. The table is built from them.

        Raises NoAnswerError once it is known that they give too few sums for a table.
        """
        if self._is_too_short:
            raise NoAnswerError("The table is empty.")
        return islice(self._source.stages(request), self._source.quick_stages)

    def logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate | None:
        """Interpolate a derivative of D. Below the table, D is proportional to z, and its derivatives are constant."""
        if self._spline is None:
            return self._source.logdet(z, derivative, digits)
        if not z and derivative == 1:
            return self._trace
        log_z = float(mp.log(z or mp.mpf("1e-1000")))  # a z of 0 is taken to lie far below the table
        below_table = min(log_z - self.log_z[0], 0)
        log_size = self._spline(log_z - below_table)[derivative]
        if derivative == 0:
            log_size += below_table
        size = mp.exp(log_size)
        return Estimate(-size if derivative == 2 else size, 0)

    @property
    def rank(self) -> int | None:
        return self._source.rank

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pass on the other spectrum's leading eigenvalues, each with the mean of K(x, x) under its φ_k².

        The bound that projects on the leading modes needs them, and they do not follow from D.
        """
        return self._source.mode_variances()


def _tabulated(sums: Refiner, nodes: np.ndarray) -> np.ndarray:
    """Return rows of log z, log D, log D′ and log |D″|, at as many of the nodes as the sums reach.

    Only the errors of D and D′, of which most quantities are made, can end the table. That of D″ is not examined.
    """
    rows: list[list[float]] = []
    for log_z in nodes:
        try:
            derivatives = [sums.logdet(mp.exp(log_z), order) for order in range(3)]
        except NoAnswerError:
            break
        if rows and log_z == rows[-1][0]:  # the remaining nodes were all clipped to the largest z
            break
        if not all(total.error < WIDEST_ERROR * abs(total.value) for total in derivatives[:2]):
            break
        rows.append([log_z, *(float(mp.log(abs(total.value))) for total in derivatives)])
    return np.reshape(rows, (-1, 4))


def _refined(nodes: np.ndarray, stretches: Sequence[Stretch]) -> np.ndarray:
    """Return values of log z whose steps are fine over the stretches, and widen to those of `nodes` away from them."""
    if not stretches:
        return nodes
    starts, stops = np.transpose(stretches)
    refined = [nodes[0]]
    while refined[-1] < nodes[-1]:
        here = refined[-1]
        distance = max(np.maximum(starts - here, here - stops).min(), 0)
        usual_step = np.diff(nodes)[np.searchsorted(nodes, here, side="right") - 1]
        refined.append(here + min(usual_step, _FINE_STEP + _WIDENING * distance))
    return np.array(refined)
