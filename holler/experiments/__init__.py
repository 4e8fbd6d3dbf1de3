"""Experiments described as data: run them, load their results, and report on them."""

import lazy_loader

# Lazily, so that a worker starts without the runner and the reports.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
