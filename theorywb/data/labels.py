"""A file's column of class labels, in which a word that marks a gap among numbers may be the name of a class."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from theorywb.base.errors import notify
from theorywb.data import values
from theorywb.data.cells import UNDECODED
from theorywb.data.layout import Layout
from theorywb.data.sheet import Sheet

# What programs and people write for a missing label, in exactly this case: "Na" is sodium, and "None" is a treatment.
_GAPS = frozenset({"NA", "na", "N/A", "n/a", "N/a", "#N/A", "<NA>", "NaN", "nan", "NAN", ".", "?", "–", "—"})
_DASHES = frozenset({"–", "—"})
_CODE = re.compile(r"[A-Z]{2}")  # such as EU, among which NA is North America


def read_labels(sheet: Sheet, column: int, layout: Layout) -> np.ndarray:
    """The labels of a column, with "" for those that are missing. With `--missing none`, only an empty cell is."""
    cells = sheet.cells[column]
    labels = cells.mask(values.gaps(cells, layout.missing), "")
    if sheet.has_undecoded:
        for line, label in labels.items():
            if UNDECODED in label:
                raise sheet.error(f"the label {label!r} cannot be read.", line)
    if values.gap_codes(layout.missing) is None:
        return labels.to_numpy(dtype=str)

    counts = Counter(label for label in labels if label)
    gaps = counts.keys() & _GAPS
    if "+" in counts:
        gaps -= _DASHES
    if "NA" in gaps and _is_na_a_class(sheet, column, counts):
        gaps.remove("NA")
        notify(f"{sheet.name}: the label NA was taken for a class. If it marks a gap, give --missing NA.")
    if gaps:
        words = ", ".join(map(repr, sorted(gaps)))
        notify(f"{sheet.name}: among the labels, {words} was taken for a gap. If it is a class, give --missing none.")
    return labels.mask(labels.isin(gaps), "").to_numpy(dtype=str)


def _is_na_a_class(sheet: Sheet, column: int, counts: Counter[str]) -> bool:
    """NA is a class if it marks no gap elsewhere, and is stored as text or is one of several codes like it."""
    if (sheet.cells.drop(columns=column) == "NA").any(axis=None):
        return False
    if sheet.marks_na_as_text:
        return True
    others = {label: count for label, count in counts.items() if label not in _GAPS}
    are_codes = bool(others) and all(map(_CODE.fullmatch, others))
    return are_codes and 2 * counts["NA"] >= min(others.values())
