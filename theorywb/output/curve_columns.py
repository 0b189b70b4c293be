"""The quantities of a `Curves` as a reader meets them: in which order, under which headings, and which matter most.

The summary on a terminal and the table for a paper both start from here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from theorywb.base.estimate import Estimate
from theorywb.output import labels
from theorywb.output.labels import Kind, QuantityLabel, Topic
from theorywb.output.numerals import Approximate

# The mean squared error comes first, then the risk, then the rest. What concerns the user's true function comes before
# the average over the prior. Any other topic follows these.
_ORDER_OF_TOPICS = (
    labels.TRUTH_MSE,
    labels.TRUTH_BIAS,
    labels.TRUTH_VARIANCE,
    labels.MSE,
    labels.MSE_MAX,
    labels.TRUTH_RISK,
    labels.RISK,
    labels.TRUTH_LOSS,
    labels.LOSS,
    labels.TRUTH_GIBBS_SQUARED,
    labels.GIBBS_SQUARED,
    labels.TRUTH_GIBBS_HELLINGER,
    labels.GIBBS_HELLINGER,
)

# Within a topic its own value comes first, and the rest run from below to above.
_ORDER_OF_KINDS: tuple[Kind, ...] = ("value", "lower", "approximation", "upper", "formal")

# The quantities to show where there is no room for all, with the most important first.
CHIEF_QUANTITIES = (
    "truth_mse",
    "truth_mse_predicted",
    "mse",
    "mse_lower",
    "mse_lower_noise_free",
    "mse_upper",
    "truth_risk",
    "risk",
    "information",
    "risk_lower",
    "mse_lc",
    "mse_uc",
    "truth_risk_upper",
    "truth_bias",
    "truth_bias_predicted",
    "truth_variance",
    "truth_variance_predicted",
)


@dataclass(frozen=True)
class ShownQuantity:
    """A ShownQuantity is one quantity with its label, and its value at each n, which is None where it is missing.

    `ranges` has, by the position of an n, the text of a range that is shown in place of a value with a lopsided error.
    """

    name: str
    label: QuantityLabel
    kind: Kind
    values: Sequence[Estimate | None]
    ranges: Mapping[int, str] = field(default_factory=dict)

    @property
    def topic(self) -> Topic:
        return self.label.topic

    @property
    def is_approximate(self) -> bool:
        """Whether its error says nothing of its distance from what it describes, so that no ± may be shown."""
        return self.kind in ("approximation", "formal")

    @property
    def words(self) -> str:
        """How it relates to its topic. A bound always says from which side, and a formal quantity that it is none."""
        words = self.label.words
        if self.kind == "formal":
            return f"{words} (formal)"
        if self.kind in ("upper", "lower") and self.kind not in words:
            return words.replace("bound", f"{self.kind} bound")
        return words

    @property
    def cells(self) -> list[Estimate | Approximate | str | None]:
        """Its values as the cells of a table."""
        cells = [Approximate(value) if value and self.is_approximate else value for value in self.values]
        return [self.ranges.get(position, cell) for position, cell in enumerate(cells)]


@dataclass(frozen=True)
class ShownCount:
    """A ShownCount is a number of observations as `text`, and says whether it lies beyond what a sample supports."""

    text: str
    is_extrapolated: bool


def in_reading_order(quantities: Sequence[ShownQuantity]) -> list[ShownQuantity]:
    """Return the quantities sorted by their topics, and within a topic by their kinds, with the chief ones first."""
    topics = list(dict.fromkeys([*_ORDER_OF_TOPICS, *(quantity.topic for quantity in quantities)]))

    def position(quantity: ShownQuantity) -> tuple[int, int, bool]:
        if quantity.topic.symbol is None:  # the user's own quantities come last, in the user's order
            return len(topics), 0, False
        is_minor = quantity.name not in CHIEF_QUANTITIES
        return topics.index(quantity.topic), _ORDER_OF_KINDS.index(quantity.kind), is_minor

    return sorted(quantities, key=position)


def in_running_text(heading: str) -> str:
    """Return a heading as it is written inside a sentence, where only a person's name keeps its capital."""
    return heading if heading.startswith(("Hellinger", "Gibbs")) else heading[0].lower() + heading[1:]
