"""Telling a picture that has changed from one that differs by rounding alone."""

from pathlib import Path

import numpy as np
from matplotlib.image import imread

# Rounding moves a curve by a sliver of a pixel, which changes the shade of its edge by a level or two of 255.
# A curve that moves by a tenth of a pixel, or a digit that changes in a label, is well beyond this.
_MOST_SHADES = 8


def looks_the_same(old: Path, new: Path) -> bool:
    """Return whether two PNG files show the same picture, whatever their compression and their metadata."""
    try:
        before = imread(old)
    except (OSError, SyntaxError, ValueError):  # the old file is missing or damaged; Pillow raises all three
        return False
    after = imread(new)
    if before.shape != after.shape:
        return False
    shades = np.rint(255 * np.abs(after - before).max())
    return bool(shades <= _MOST_SHADES)
