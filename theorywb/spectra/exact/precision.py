"""Raising the working precision until a ball is narrow enough."""

from collections.abc import Callable
from typing import Any

from flint import ctx

from theorywb.base.errors import NoAnswerError

MAX_EXTRA_BITS = 1 << 17


class Sharpener:
    """Repeats a computation at rising precision. It remembers the precision that the last one lost."""

    def __init__(self) -> None:
        self._extra = 64

    def __call__(self, compute: Callable[[], Any], bits: int, loss: int = 0) -> Any:
        """The ball, or the list of balls, that `compute` returns, each with a relative error below 2^−bits.

        `loss` is the number of bits that it is known to lose.
        """
        while self._extra <= MAX_EXTRA_BITS + 8 * bits:
            with ctx.workprec(bits + loss + self._extra):
                found = compute()
            parts = found if isinstance(found, list) else [found]
            spare = min(part.rel_accuracy_bits() if part.is_finite() else -1 for part in parts) - bits
            if spare >= 0:
                self._extra = max(64, self._extra - spare // 128 * 64)
                return found
            self._extra *= 2
        self._extra = 64
        raise NoAnswerError(f"The closed form loses more than {MAX_EXTRA_BITS} bits to cancellation here.")


def bits_for(digits: int) -> int:
    return int(digits * 3.33) + 20
