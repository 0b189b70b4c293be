"""The n from which a leading term stays within 10% of its quantity, as far as quick sums over the spectrum reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
import scipy  # it loads scipy.interpolate on first use
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate, working_precision
from theorywb.base.isolation import isolated
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import N
from theorywb.model.setting import Setting
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source, Stage
from theorywb.spectra.core.tail import Request
from theorywb.spectra.subject import Subject
from theorywb.theory.curves.curve import Curve, CurvePoint
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.settling.second_scales import Scales, Stretch, scales_of

TOLERANCE = 0.1
_DECADES = np.concatenate([np.arange(-2, 8, 2 / 3), 8 * 1.27 ** np.arange(16)])  # of z times the trace
_WIDEST = 0.03  # the relative error of a sum at which the table ends
_MARGIN = np.log(100)  # of n at the end of the table, over which the leading term must hold and not get worse
_FINE_STEP = 0.75  # of log z in the table, where the spectrum has a second scale
_WIDENING = 0.25  # of that step, for each unit of log z by which the second scale is away


class Settled(NamedTuple):
    """The n, or else why there is none."""

    n: float | None = None
    why: str | None = None


@dataclass(frozen=True)
class Settling:
    subject: Subject
    noise: sp.Expr
    growth: Growth

    def __reduce__(self) -> Any:
        return Settling, (self.subject, self.noise, self.growth)

    @isolated
    def of(self, name: str, leading: sp.Expr) -> Settled:
        if self.subject.sample_values or not self.noise.is_number:
            return Settled(why="From which n the leading terms hold depends on the parameters; give them values.")
        if self.growth.relative_error > TOLERANCE:
            return Settled(why="The constant is not known well enough to say from which n the leading terms hold.")
        with working_precision(None):
            if doubt := self._scales.doubt:
                return Settled(why=f"{doubt} So it is not known from which n the leading terms hold.")
            found = [self._of(side, leading) for side in QUANTITIES[name].between or [name]]
        return max(found, key=lambda settled: settled.n or np.inf)

    def _of(self, name: str, leading: sp.Expr) -> Settled:
        if (name, leading) not in self._known:
            try:
                self._known[name, leading] = self._searched(name, leading)
            except NoAnswerError:
                self._known[name, leading] = Settled(why="The sums do not reach far enough to say where it settles.")
        return self._known[name, leading]

    @cached_property
    def _known(self) -> dict[tuple[str, sp.Expr], Settled]:
        return {}

    def _searched(self, name: str, leading: sp.Expr) -> Settled:
        """Down the table until the leading term first fails, and then by bisection."""

        @cache
        def ratio(log_n: float) -> float:
            n = mp.exp(log_n)
            found = QUANTITIES[name].value_at(CurvePoint(self._curve, sp.Float(n), n, mp.mpf(self.noise.evalf(20))))
            with np.errstate(all="ignore"):
                return float(found.value / mp.mpf(float(floats(leading, {N: float(n)})) or 1e-300))

        nodes = self._table.log_z + float(sp.log(self.noise)) - np.log(2)
        is_local = QUANTITIES[name].uses_local_bounds
        is_sparse = is_local and not self._scales.stretches
        nodes = np.append(0, nodes[(nodes > 0) & (nodes < (52 if is_local else 700))])[:: -3 if is_sparse else -1]
        last, before = (abs(ratio(log_n) - 1) for log_n in (nodes[0], max(nodes[0] - _MARGIN, 0)))
        if any(stop + float(sp.log(self.noise)) > nodes[0] for _, stop in self._scales.stretches):
            return Settled(why="The eigenvalues have a second scale beyond the largest n that can be evaluated.")
        is_steady = max(last, before) < TOLERANCE and last < max(before, _WIDEST) and nodes[0] > _MARGIN
        if self.growth.terms[0][1].log_logs or not is_steady:
            return Settled(why=self._unsettled(name, nodes[0], ratio(nodes[0])))
        failed = next((j for j, node in enumerate(nodes) if not abs(ratio(node) - 1) < TOLERANCE), None)
        if failed is None:
            return Settled(1.0)
        low, high = nodes[failed], nodes[failed - 1]
        while high - low > 0.04 * (1 + high / 20):
            middle = (low + high) / 2
            low, high = (low, middle) if abs(ratio(middle) - 1) < TOLERANCE else (middle, high)
        unit = 10.0 ** max(int(high / np.log(10)) - 1, 0)
        return Settled(float(f"{np.ceil(np.exp(high) / unit) * unit:.2g}"))

    def _unsettled(self, name: str, log_n: float, ratio: float) -> str:
        slow = " Its corrections fall only like powers of log log n." * bool(self.growth.terms[0][1].log_logs)
        return (
            f"The leading term is not seen to settle within {TOLERANCE:.0%}: at n = {np.exp(log_n):.0e}, the largest "
            f"that was evaluated, {name} is {ratio:.3g} times it.{slow} Use `bounds` for a number."
        )

    @cached_property
    def _scales(self) -> Scales:
        return scales_of(self.subject.source, self.growth)

    @cached_property
    def _table(self) -> _Table:
        return _Table(self.subject.source, self._scales.stretches)

    @cached_property
    def _curve(self) -> Curve:
        return Curve(self._table, Setting(self.noise, self.noise, ""), 3)


def _refined(nodes: np.ndarray, stretches: Sequence[Stretch]) -> np.ndarray:
    """Add values of log z, so that the steps are fine over the stretches and widen gradually away from them."""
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


class _Table(Source):
    """A spectrum whose D, D′ and D″ are interpolated between sums that take only the quick stages of another."""

    def __init__(self, source: Source, stretches: Sequence[Stretch]) -> None:
        self._source, self.problem, self.largest_z = source, source.problem, source.largest_z
        self._spline: Any = None
        rows: list[Any] = []
        sums = Refiner(self, 2)
        self._trace = source.problem.at_sample_values.trace if source.problem else sums.logdet(mp.mpf(0), 1)
        usual = _DECADES * np.log(10) - float(mp.log(self._trace.value))
        for log_z in _refined(usual, stretches).clip(max=690):
            try:
                found = [sums.logdet(mp.exp(log_z), derivative) for derivative in range(3)]
            except NoAnswerError:
                break
            if (rows and log_z == rows[-1][0]) or not all(f.error < _WIDEST * abs(f.value) for f in found[:2]):
                break
            rows.append([log_z, *(float(mp.log(abs(part.value))) for part in found)])
        table = np.reshape(rows, (-1, 4))
        self.log_z = table[:, 0]
        self._spline = scipy.interpolate.CubicSpline(self.log_z, table[:, 1:]) if len(rows) > 3 else False

    def stages(self, request: Request) -> Iterator[Stage]:
        if self._spline is False:
            raise NoAnswerError("The table is empty.")
        return islice(self._source.stages(request), self._source.quick_stages)

    def logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate | None:
        if not self._spline:
            return self._source.logdet(z, derivative, digits)
        if not z and derivative == 1:
            return self._trace
        log_z = float(mp.log(z or mp.mpf("1e-1000")))
        below = min(log_z - self.log_z[0], 0)
        value = mp.exp(self._spline(log_z - below)[derivative] + below * (derivative == 0))
        return Estimate(-value if derivative == 2 else value, 0)

    @property
    def rank(self) -> int | None:
        return self._source.rank

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._source.mode_variances()
