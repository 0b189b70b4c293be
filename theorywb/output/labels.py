"""How a quantity is named for a reader, in a table, in a legend and on an axis.

Users type identifiers such as `mse_lower`, but a page of a paper needs words and symbols. A quantity's label has two
parts. Its `Topic` is what the quantity is about, such as the mean squared error, and is shared by all the bounds on
that. Its `words` say how it relates to the topic, as in "lower bound". The theory and the simulation both take their
topics from this module, so that a bound and the value that it bounds appear under one heading.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# How a quantity relates to what it describes: as an upper or a lower bound, as an approximation, or as its value. A
# "formal" quantity is only the value of a formula whose theorem needs a probability density, under a weight whose
# mass is not 1.
Kind = Literal["upper", "lower", "approximation", "value", "formal"]

# The panels of a figure, in the order in which they are drawn. A Gibbs error is that of one function drawn from the
# posterior, in place of the posterior mean.
Panel = Literal["risk and dimension", "Gibbs error and loss", "mean squared error", "other quantities"]


@dataclass(frozen=True)
class Topic:
    """A Topic is what some quantities bound, approximate or measure.

    `heading` names it in words, `symbol` is how the field writes it, in LaTeX without dollar signs, and `panel` is the
    panel of a figure in which its quantities are drawn.
    """

    heading: str
    symbol: str | None
    panel: Panel


@dataclass(frozen=True)
class QuantityLabel:
    """A QuantityLabel says what a quantity is about, and in a few `words` how it relates to that, as "lower bound"."""

    topic: Topic
    words: str


# On average over functions drawn from the prior.
MSE = Topic("Mean squared error", r"\varepsilon(n)", "mean squared error")
MSE_MAX = Topic("Largest error", r"\varepsilon_{\max}(n)", "mean squared error")
RISK = Topic("Cumulative risk", "R(n)", "risk and dimension")
LOSS = Topic("Excess log loss", r"\ell(n)", "Gibbs error and loss")
GIBBS_SQUARED = Topic("Squared Gibbs error", r"\varepsilon_2(n)", "Gibbs error and loss")
GIBBS_HELLINGER = Topic("Hellinger Gibbs error", r"\varepsilon_H(n)", "Gibbs error and loss")
DIMENSION = Topic("Effective dimension", "d_e(n)", "risk and dimension")
GAIN = Topic("Worst-case information gain", r"\gamma_n", "risk and dimension")

# The same for one true function.
TRUTH_MSE = Topic("Mean squared error for the true function", r"\varepsilon^*(n)", "mean squared error")
TRUTH_BIAS = Topic("Squared bias", "B(n)", "mean squared error")
TRUTH_VARIANCE = Topic("Variance", "V(n)", "mean squared error")
TRUTH_RISK = Topic("Cumulative risk for the true function", "R^*(n)", "risk and dimension")
TRUTH_LOSS = Topic("Excess log loss for the true function", r"\ell^*(n)", "Gibbs error and loss")
TRUTH_GIBBS_SQUARED = Topic("Squared Gibbs error for the true function", r"\varepsilon_2^*(n)", "Gibbs error and loss")
TRUTH_GIBBS_HELLINGER = Topic(
    "Hellinger Gibbs error for the true function", r"\varepsilon_H^*(n)", "Gibbs error and loss"
)
RIDGE = Topic("Ridge", r"\rho", "other quantities")

# A quantity that the user defined goes on the first panel that lists a part of its name.
_WORDS_OF_PANELS: dict[Panel, tuple[str, ...]] = {
    "risk and dimension": ("risk", "information", "dimension", "gain"),
    "Gibbs error and loss": ("gibbs", "loss"),
    "mean squared error": ("mse", "truth_"),
}


def own_label(name: str) -> QuantityLabel:
    """Return the label of a quantity that the user defined. Its words are its name, which is the user's text."""
    panels = [panel for panel, words in _WORDS_OF_PANELS.items() if any(word in name for word in words)]
    topic = Topic("Defined by you", None, panels[0] if panels else "other quantities")
    return QuantityLabel(topic, name)
