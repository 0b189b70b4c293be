"""All the zeros of F(t) = det(I − tK) = Π(1 − t/t_k), in order, from values of F alone.

The zeros t_k = 1/λ_k are real, so with u_k = t_k − t

    |F(t + iη)/F(t)|² = Π(1 + η²/u_k²).

Every factor is at least 1. Once those of the known zeros are divided out, what is left therefore bounds the distance
from t to any unknown zero. Overlapping intervals of this kind prove that none was missed; a change of sign, or the
growth of |F| away from the axis, proves that each one found is there, with its multiplicity.
"""

from bisect import bisect, insort
from collections.abc import Callable
from dataclasses import dataclass

from flint import acb, arb, ctx

from theorywb.base.errors import NoAnswerError
from theorywb.spectra.exact.precision import Sharpener

_NEIGHBOURS = 6  # known zeros that are divided out on each side
_PATIENCE = 400  # probes without a new zero


@dataclass(frozen=True)
class _Probe:
    """The unknown zeros as seen from one point: none is within `clear`; `step` leads to the nearest, of this order."""

    clear: arb
    step: arb
    order: int
    dominant: bool


class DeterminantZeros:
    """The zeros of F above `floor`, below which there is none, each with a relative error of 2^−bits."""

    def __init__(self, function: Callable[[acb], acb], floor: arb, bits: int) -> None:
        self.bits = bits
        self._function = function
        self._sharpen = Sharpener()
        self._known: list[tuple[arb, int]] = []  # disjoint balls, each with at least so many zeros
        self._frontier = floor  # every zero below it is known
        self._reach = floor / 2

    def first(self, count: int) -> list[tuple[arb, int]]:
        """The smallest zeros with their multiplicities, enough of them to make `count`."""
        settled: list[tuple[arb, int]] = []
        idle = total = 0
        with ctx.workprec(2 * self.bits + 128):
            while total < count:
                if len(settled) < len(self._known) and self._known[len(settled)][0] < self._frontier:
                    settled.append(self._known[len(settled)])
                    idle, total = 0, total + settled[-1][1]
                elif (idle := idle + 1) > _PATIENCE + self.bits:
                    raise NoAnswerError(f"Eigenvalue {total} could not be told apart from its neighbours.")
                else:
                    self._advance()
        return settled

    def _advance(self) -> None:
        t = (self._frontier + self._reach).mid()
        probe = self._probe(t)
        joined = probe.clear > self._reach
        if joined:
            self._frontier = (t + probe.clear).lower()
        if (probe.dominant or not joined) and self._locate(t, probe):
            self._reach = self._reach.max(probe.clear / 2).mid()
        else:
            self._reach = (probe.clear / 2 if joined else self._reach / 3).mid()

    def _locate(self, t: arb, probe: _Probe) -> bool:
        """Follow Ostrowski's square-root iteration, which converges cubically, and record the zero that it reaches."""
        order = probe.order
        for _ in range(40):
            t = (t + probe.step).mid()
            if not t > 0:
                return False
            width = t * arb(2) ** -self.bits
            if abs(probe.step) < width / 256:
                return self._record(t, width.mid(), order)
            order, t = probe.order, (t + width / 4099).mid()  # never exactly on a rational zero
            probe = self._probe(t)
        return False

    def _record(self, t: arb, width: arb, expected: int) -> bool:
        ball = arb(t, width)
        if any(ball.overlaps(zero) for zero, _ in self._near(t)):
            return False
        if expected == 1 and (self._value(t - width, 0, 8) * self._value(t + width, 0, 8)).real < 0:
            order = 1
        else:
            # A zero adds under 1 to a growth. Beyond `width` it adds under 1/77 as much to the first as to the second.
            least = self._growth(t, width / 16) - self._growth(t, width) / 77
            order = int(least.lower().ceil().unique_fmpz())
        if order > 0:
            insort(self._known, (ball, order), key=lambda zero: zero[0].mid())
        return order > 0

    def _growth(self, t: arb, height: arb) -> arb:
        """log₂|F(t + 2iη)/F(t + iη)|, a smooth count of the zeros within η of t."""
        return abs(self._value(t, 2 * height, 30) / self._value(t, height, 30)).log() / arb.const_log2()

    def _probe(self, t: arb) -> _Probe:
        height = (t * arb(2) ** -(self.bits + 20)).mid()
        bits = 2 * self.bits + 80
        ratio = self._value(t, height, bits) / self._value(t, 0, bits)
        excess = abs(ratio) ** 2
        phase = -ratio.arg().mid()
        for zero, order in self._near(t):
            excess /= (1 + (height / (zero - t)) ** 2) ** order
            phase -= order * (height / (zero - t)).atan()
        excess = (excess - 1).upper()
        if not (excess.is_finite() and excess > 0):  # t is inside the ball of a known zero
            return _Probe(arb(0), arb(0), 1, False)
        clear = (height / excess.sqrt()).lower()
        weight = float((phase**2 / excess).mid())  # (Σ1/u)²/Σ1/u², the order of a zero that is much the nearest
        order = max(1, round(weight))
        dominant = abs(weight - order) < 0.3
        order = order if dominant else 1
        return _Probe(clear, clear * arb(order).sqrt() * (1 if phase.mid() > 0 else -1), order, dominant)

    def _near(self, t: arb) -> list[tuple[arb, int]]:
        place = bisect(self._known, t, key=lambda zero: zero[0].mid())
        return self._known[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]

    def _value(self, t: arb, height: arb | int, bits: int) -> acb:
        return self._sharpen(lambda: self._function(acb(t, height)), bits)
