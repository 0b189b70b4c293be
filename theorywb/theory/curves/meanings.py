"""How the field writes each quantity: the symbol of what it bounds, and a clause that introduces it."""

import sympy as sp

from theorywb.formulas.symbols import N
from theorywb.writing.relations import indexed, own
from theorywb.writing.sentences import Sentence, say

SIGNS = {"upper": "≤", "lower": "≥", "value": "=", "approximation": "≈"}
_RISK, _ERROR, _GAIN = indexed("R")(N), sp.Function("ε")(N), indexed("γ")(N)
_MEANINGS = {
    "information": (_RISK, "Since $log det$ is concave, the cumulative risk obeys"),
    "risk_upper": (_RISK, "Opper's variational bound on the cumulative risk is"),
    "risk_upper_printed": (_RISK, "Opper's bound as it is printed, with $z/2$ in place of $z$, is"),
    "risk_lower": (_RISK, "The observations near each input bound the cumulative risk from below:"),
    "risk": (_RISK, "The cumulative risk itself is"),
    "gibbs_hellinger_upper": (sp.Function("ε_H")(N), "The Hellinger error of a draw from the posterior obeys"),
    "gibbs_squared_lower": (sp.Function("ε_2")(N), "The squared error of a draw from the posterior, over $2σ²$, obeys"),
    "effective_dimension": (sp.Function("d_e")(N), "The effective dimension $zD′(z)$ is"),
    "mse_lower": (_ERROR, "By Opper and Vivarelli's bound $D′(z)$, the mean squared error obeys"),
    "mse_upper_leave_one_out": (_ERROR, "The leave-one-out bound on the mean squared error is"),
    "mse_upper_projection": (_ERROR, "The projection bound on the mean squared error is"),
    "mse_upper_local": (_ERROR, "The observations near each input bound the mean squared error from above:"),
    "mse_upper": (_ERROR, "The least of the upper bounds on the mean squared error is"),
    "mse_lc": (_ERROR, "Sollich's lower continuous approximation of the mean squared error is"),
    "mse_uc": (_ERROR, "Sollich's upper continuous approximation of the mean squared error is"),
    "mse": (_ERROR, "The mean squared error itself is"),
    "gain_lower": (_GAIN, "A good design bounds the worst-case information gain from below:"),
    "gain_upper": (_GAIN, "The worst-case information gain obeys"),
}


def meaning(name: str, is_formal: bool = False) -> tuple[sp.Expr, Sentence]:
    """A formula that `is_formal` bounds nothing, so it stands under its own name."""
    if is_formal or name not in _MEANINGS:
        return own(name.replace("_", " ")), say("The quantity {} is", name)
    symbol, words = _MEANINGS[name]
    return symbol, say(words)
