"""draft"""
from __future__ import annotations
from dataclasses import dataclass
import mpmath as mp
from theorywb.learning.true_curve.guide import Prediction

@dataclass(frozen=True)
class Range:
    value: mp.mpf
    low: mp.mpf
    high: mp.mpf
