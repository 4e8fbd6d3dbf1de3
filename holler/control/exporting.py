"""A controller as C: the solver that Python calls, sized to one design, behind three functions."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from holler.control.design import Design
from holler.data.archive import StrPath
from holler.export.source import fixed, write_c

PARTS = "design", "optimiser", "health", "estimator", "solver"  # each after those that it includes

DECLARATIONS = """
/* Call before the first step, and before switching on again. */
void hl_init(hl_state *state);

/* Call once every %s. The arrays are in the order at the top of this file. Pass NAN for a
 * reading that is missing. Returns 0, or else an error with the last move in `actions`, which are
 * left alone if there has been none. */
int hl_step(hl_state *state, const float *readings, const float *targets, float *actions);

/* Before a step, report what was really applied, if that was not the last move. Before the first
 * step, it makes the start bumpless. Returns 0, or HL_FAULTY_ACTION if it is far out of bounds. */
int hl_applied(hl_state *state, const float *actions);
"""

DEFINITIONS = """
void hl_init(hl_state *state) { hl_reset(state); }

int hl_step(hl_state *state, const float *readings, const float *targets, float *actions) {
    double seen[HL_READINGS], wanted[HL_TARGETS];
    for (int i = 0; i < HL_READINGS; i++) seen[i] = readings[i];
    for (int i = 0; i < HL_TARGETS; i++) wanted[i] = targets[i];
    const int status = hl_decide(&design, state, seen, wanted);
    for (int i = 0; i < HL_ACTIONS && state->has_move; i++) actions[i] = (float)state->move[i];
    return status;
}

int hl_applied(hl_state *state, const float *actions) {
    double applied[HL_ACTIONS];
    for (int i = 0; i < HL_ACTIONS; i++) applied[i] = actions[i];
    return hl_override(&design, state, applied);
}
"""


def export(
    path: StrPath,
    design: Design,
    readings: Iterable[str],
    targets: Iterable[str],
    actions: Iterable[str],
    period: float | None,
) -> list[Path]:
    """Write the C file and its header."""
    design = design.copy()
    names = {"reading": [*readings], "target": [*targets], "action": [*actions]}
    responses, actuators = design["response"][: design["outputs"]], design["actuator"]
    strides = int(max(np.diff(design["times"]).max(), design["aim"]["lead"].max())).bit_length()
    strides = min(strides, responses["strides"].max())
    responses["strides"] = np.minimum(responses["strides"], strides)
    responses["decay"][:, strides:] = responses["uptake"][:, strides:] = 0

    # Moves leave as floats, whose rounding must pass neither a bound nor a rate.
    for end, inward in (("low", 1), ("high", -1)):
        near = actuators[end].astype(np.float32)
        outside = inward * (near - actuators[end]) < 0
        actuators[end] = np.where(outside, np.nextafter(near, np.float32(inward * np.inf)), near)
    size = np.maximum(np.abs(actuators["low"]), np.abs(actuators["high"]))
    actuators["rate"] -= np.minimum(size * 2**-22, actuators["rate"] / 2)

    sizes = {
        **{part.upper(): int(design[part]) for part in ("outputs", "signals")},
        "INPUTS": responses["inputs"].max(),
        "STRIDES": strides,
        "MEMORY": 2 ** int(responses["delay"].max() + 2).bit_length(),
    }
    return write_c(
        path,
        headers=["model/response.h", *(f"control/{part}.h" for part in PARTS)],
        sizes=sizes,
        data=("hl_design design", design),
        names=names,
        declarations=fixed("control/interface.h")
        + DECLARATIONS % (f"{period:g} s" if period else "period of the log"),
        definitions=DEFINITIONS,
    )
