"""From a step test to set-point tracking on the Temperature Control Lab: two coupled heaters.

Needs `pip install tclab`. It runs on the package's simulator, faster than real time.
"""

import numpy as np
import pandas as pd
import tclab

import holler

PERIOD = 5  # seconds
lab, now = tclab.TCLabModel(synced=False), 0


def read():
    return {"T1": lab.T1, "T2": lab.T2}


def apply(heat):
    global now
    lab.Q1(heat["Q1"])
    lab.Q2(heat["Q2"])
    lab.update(now := now + PERIOD)


rows = []
for q1, q2 in [(0, 0), (60, 0), (60, 70), (10, 70), (90, 30), (30, 100), (100, 100), (20, 20)]:
    for _ in range(90):
        heat = {"Q1": float(q1), "Q2": float(q2)}
        rows.append({"time": now, **read(), **heat})
        apply(heat)

log = holler.read_log(pd.DataFrame(rows), action=["Q1", "Q2"])
controller = holler.Controller(log, targets={"T1": 50, "T2": 40})
print(controller.model.equations(), controller.verdict, sep="\n")

for targets in [{"T1": 50, "T2": 40}, {"T1": 40, "T2": 45}, {"T1": 60, "T2": 50}]:
    controller.targets.update(targets)
    seen = []
    for _ in range(120):
        seen.append(read())
        heat = controller.step(seen[-1], applied=heat)
        apply(heat)
    print(targets, "->", np.round(pd.DataFrame(seen[-30:]).mean(), 2).to_dict())
