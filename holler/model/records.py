"""The structs of ``dynamics.h`` as NumPy types, and the model made of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats

Records = NDArray[Any]


def _struct(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


VARIABLE = _struct(column="i4", base="i4", frequency="f8", phase="f8", centre="f8", scale="f8")
TERM = _struct(
    parent="i4", input="i4", slope="f8", offset="f8", floor="f8", output="i8", coefficient="f8"
)
OUTPUT = _struct(least="f8", most="f8", similar="i8", doubt="f8")
CONTACT = _struct(variable="i4", output="i4", side="f8", keep="f8", offset="f8")

CHANGES, REWARD, BONUS = slice(-2), -2, -1  # among the outputs


class DynamicsArrays(NamedTuple):
    """The arrays of ``hl_dynamics``, and the map of states into the graph's space."""

    variables: Records
    to_place: Floats
    terms: Records
    kinks: Floats
    outputs: Records
    contacts: Records
    impact_terms: Records
    metric: Floats
    keys: Floats
    residuals: Floats
    ending_terms: Records
    endings: Floats
    bonuses: Floats
    best_reward: Floats
    gains: Floats
