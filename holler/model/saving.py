"""An ensemble and its parts as named arrays, and back. Each function loads if it is given None."""

import numpy as np

from holler.data.stored import Exchange
from holler.model._networks import FACTOR, Network
from holler.model.ensemble import MEMBERS, Ensemble
from holler.model.readout import Readout
from holler.model.scales import Scales

SINGLE = (-3e38, 3e38)  # what a float32 holds


def exchange_network(
    io: Exchange, name: str, network: Network | None, inputs: int, *outputs: int
) -> Network:
    """Save or load a network that has these ``inputs``, and one of these numbers of ``outputs``."""
    with io.part(name) as own:
        sizes: tuple[int, int, int] = own.field(network, "sizes", int, 3, within=(1, 1024))
        if sizes[0] != inputs or sizes[2] not in outputs:
            raise ValueError(f"the network {name!r} has the wrong sizes")
        length = len(Network(*sizes).weights)
        return Network(*sizes, own.field(network, "weights", np.float32, length))


def exchange_readout(io: Exchange, name: str, readout: Readout | None, inputs: int) -> Readout:
    """Save or load a readout of outcomes of so many numbers."""
    with io.part(name) as own:
        network = exchange_network(
            own, "network", readout.network if readout else None, inputs, 1, 2
        )
        return Readout(network, *(own.field(readout, each, float) for each in Readout._fields[1:]))


def exchange_ensemble(io: Exchange, model: Ensemble | None, dim: int, features: int) -> Ensemble:
    """Save or load a model of ``dim`` observed numbers, and actions of so many ``features``."""
    inputs = dim + features
    with io.part("scales") as own:
        given = model.scales if model else None
        scales = Scales(
            *(own.field(given, name, float, dim) for name in Scales._fields[:2]),
            *(own.field(given, name, float, dim, within=SINGLE) for name in Scales._fields[2:]),
        )
    members = tuple(
        exchange_network(io, f"members.{i}", member, inputs, 2 * dim)
        for i, member in enumerate(model.members if model else [None] * MEMBERS)
    )
    ending = model.ending if model else None
    if io("ends", ending is not None):
        ending = exchange_network(io, "ending", ending, inputs + dim, 2)
    with io.part("trend") as own:
        trend = model.trend if model else np.zeros(0, FACTOR)
        trend = own.records(trend, None, input=(0, inputs - 1), output=(-1, dim - 1))
    record = io.field(model, "record", float, 4, dim, within=(-100, 100))
    rows = io.field(model, "rows", int, within=(1, 2**62))
    if (scales.unit <= 0).any() or (record[:2] < 0).any() or (trend["output"][-1:] < 0).any():
        raise ValueError("the model's scales, record or trend are not valid")
    model = Ensemble(scales, members, ending, trend, record, rows)
    _ = model.stepper  # which checks what C will follow
    return model
