"""How far one step's lesson carries."""

import numpy as np

from holler.metric.neighbours import Cases
from holler.metric.steps import rms
from holler.metric.update import Floats

MODEL_BREADTH = 0.03  # of Fitted R-max's kernel, in the paper and by default


def breadth(cases: Cases, factor: Floats) -> float:
    """The kernel's breadth under G."""
    return float(np.linalg.norm(rms(cases.states @ factor.T))) / np.sqrt(len(factor))
