"""A workbench for the theory of Gaussian-process learning.

The names listed here are the public interface; the modules behind them are not. Each is imported on first use, which
keeps the command line quick to start.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
