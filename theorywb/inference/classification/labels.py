"""A caller's class labels, checked and numbered."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from theorywb.base.errors import Doubt, InputError, notify

MAX_CLASSES = 30
_MOST_FRACTIONS = 10  # distinct numbers, not all whole, that can still pass for classes


def encode(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and for each row the index of its class. Text that is all numerals is sorted by value."""
    given = np.asarray(y, dtype=object)
    if given.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{rows} rows of inputs need as many labels, not the shape {given.shape}.")
    if len(missing := np.flatnonzero(pd.isna(given))):
        raise InputError(f"The label is missing in {len(missing)} of the rows, first at index {missing[0]}. Drop them.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in given.ravel()]
    is_text = all(isinstance(label, str) for label in labels)
    if not is_text and not all(isinstance(label, int | float) and abs(label) < 2**63 for label in labels):
        raise InputError("The labels must be all text or all finite numbers.")
    classes, codes = np.unique(labels, return_inverse=True)
    if (values := _numbers(classes)) is not None:
        order = np.argsort(values, kind="stable")
        classes, codes = classes[order], np.argsort(order)[codes]
    return classes, codes


def check(classes: np.ndarray, codes: np.ndarray) -> None:
    """Refuses labels that cannot be learnt as classes, and remarks on doubtful ones."""
    count, rows, values = len(classes), len(codes), _numbers(classes)
    if count == 1:
        raise InputError(f"Every row has the class {classes[0].item()!r}. A classifier needs at least two classes.")
    sparse = count > rows / 2
    if values is not None and count > 2:
        fractions = (values % 1).any()
        if count > (_MOST_FRACTIONS if fractions else MAX_CLASSES) or (sparse and (fractions or count > 5)):
            raise InputError(
                f"The response looks continuous: {count} different numbers in {rows} rows. "
                "Use fit for a regression, or group the values into classes."
            )
    if count > MAX_CLASSES or (sparse and count > 10):
        raise InputError(
            f"The response has {count} different labels in {rows} rows, too many to learn: the limit is {MAX_CLASSES} "
            "classes, most with several members. Group them, or use fit if they are measurements."
        )
    if values is not None and classes.dtype.kind == "U" and len(same := np.flatnonzero(np.diff(values) == 0)):
        raise InputError(f"The labels {classes[same[0]]} and {classes[same[0] + 1]} are one number. Spell it one way.")
    if lone := classes[np.bincount(codes) == 1].tolist():
        which = f"The class {lone[0]!r} has" if len(lone) == 1 else f"The classes {', '.join(map(repr, lone))} have"
        notify(f"{which} only one member, so the probabilities there owe more to the prior than to the data.", Doubt)


def _numbers(classes: np.ndarray) -> np.ndarray | None:
    try:
        values = classes.astype(float)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None
