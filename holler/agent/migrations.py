"""The way up from each earlier version of a saved `Agent`.

The settings, the experience and the record are always kept. The plan, whose arrays are those
under ``agent.plan.``, is a cache: where a migration drops it, loading plans again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.versions import Format

PLAN = "agent.plan."


def _to_cautious_plans(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """Version 1's plans from logs trust what the logs never showed. Its other plans hold."""
    epsilon, planned_at = arrays.pop("agent.epsilon"), arrays.pop("agent.planned_at")
    if header["ingested"] or not planned_at:
        for name in [name for name in arrays if name.startswith(PLAN)]:
            del arrays[name]
        return
    arrays[PLAN + "epsilon"], arrays[PLAN + "planned_at"] = epsilon, planned_at
    arrays[PLAN + "cautious"] = np.array(False)
    arrays[PLAN + "optimistic_value"] = arrays.pop(PLAN + "hope")
    arrays[PLAN + "best_reward"] = np.array(arrays["agent.experience"][:, -3].max())


FORMAT = Format(_to_cautious_plans)
