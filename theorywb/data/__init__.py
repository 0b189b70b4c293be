"""Data files, as people save them."""

from theorywb.data.columns import Data, read_data, read_points

__all__ = ["Data", "read_data", "read_points"]
