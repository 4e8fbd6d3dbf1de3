"""Reinforcement learning from very few samples, by learning what is similar."""

from importlib.util import find_spec

__version__ = "0.1.0"

if find_spec("holler._status") is None:
    raise ImportError("this checkout of holler is not built: run `pip install -e .` in it")

import lazy_loader

from holler import envs as envs  # registers the holler/… ids with Gymnasium

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
