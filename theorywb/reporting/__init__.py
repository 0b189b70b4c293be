"""One HTML page on a problem: its derivation, spectrum and rates, and its bounds against simulation."""

from theorywb.reporting.writing import report

__all__ = ["report"]
