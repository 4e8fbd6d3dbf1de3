"""The way up from each earlier version of a saved `Agent`.

The settings, the experience and the record are always kept. The plan, whose arrays are those
under ``agent.plan.``, is a cache: where a migration drops it, loading plans again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.versions import Format
from holler.model.records import TERM

PLAN = "agent.plan."


def _to_two_planners(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """Version 1's plans from logs trust what the logs never showed. Its other plans hold."""
    epsilon, planned_at = arrays.pop("agent.epsilon"), arrays.pop("agent.planned_at")
    header["shortfall"] = None
    header["settings"]["memory"] = False  # its programs pass `predict` no state
    # It kept neither the step limit nor whether the discount had followed from that.
    limit = round(horizon := 1 / (1 - header["settings"]["gamma"]))
    usual = 20 <= limit <= 1000 and abs(horizon - limit) < 1e-6
    arrays["agent.gamma_is_given"] = np.array(not usual)
    arrays["agent.step_limit"] = np.array(limit * usual, np.int64)
    arrays["agent.noise"] = np.zeros(64, np.float32)
    arrays["agent.noise_age"] = np.array(0, np.int64)
    if header["ingested"] or not planned_at:
        for name in [name for name in arrays if name.startswith(PLAN)]:
            del arrays[name]
        return
    arrays[PLAN + "epsilon"], arrays[PLAN + "planned_at"] = epsilon, planned_at
    arrays[PLAN + "judged"], arrays[PLAN + "base_reward"] = planned_at, np.array(0.0)
    arrays[PLAN + "kind"], arrays[PLAN + "cautious"] = np.array(0, np.int64), np.array(False)
    arrays[PLAN + "memory.columns"] = np.zeros(0, np.int64)
    arrays[PLAN + "memory.changes"] = arrays[PLAN + "memory.actions"] = np.array(0, np.int64)
    arrays[PLAN + "optimistic_value"] = arrays.pop(PLAN + "hope")
    arrays[PLAN + "gains"] = np.ones(len(arrays[PLAN + "to_place"]))
    arrays[PLAN + "kinks"] = np.zeros((0, arrays[PLAN + "metric"].shape[1] + 2))
    for field in TERM.names or ():
        arrays[f"{PLAN}impact_terms.{field}"] = arrays[f"{PLAN}terms.{field}"][:1]
    arrays[PLAN + "pull"] = np.array(0.0)
    for name in arrays:  # of an output that it lacked, the bonus
        if name.startswith((PLAN + "outputs", PLAN + "residuals")):
            arrays[name] = np.insert(arrays[name], arrays[name].shape[-1], 0, axis=-1)
    arrays[PLAN + "best_reward"] = np.array(arrays["agent.experience"][:, -3].max())


FORMAT = Format(_to_two_planners)
