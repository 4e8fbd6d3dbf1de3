import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from holler.data.arrays import Floats
from holler.model.records import DynamicsArrays, Records
from holler.model.steps import Steps

MAX_STATE: int
MAX_INPUTS: int
MAX_TERMS: int
MAX_SIMILAR: int

def encode(variables: Records, observations: Floats) -> Floats: ...
def select_terms(
    factors: Floats,
    variables: int,
    inputs: int,
    values: Floats,
    weights: Floats,
    extra: int,
    ridge: float,
    precision: float,
    evidence: float,
    hinge_credit: float,
    threads: int,
) -> tuple[NDArray[np.int32], Floats, Floats]: ...

@disjoint_base
class Points:
    def __new__(cls, points: Floats) -> Points: ...

@disjoint_base
class Dynamics:
    def __new__(cls, model: DynamicsArrays) -> Dynamics: ...
    @property
    def model(self) -> DynamicsArrays: ...
    def step(self, states: Floats, features: Floats) -> tuple[Floats, Floats, Floats]: ...
    def filter(self, steps: Steps, gains: Floats) -> Floats: ...
