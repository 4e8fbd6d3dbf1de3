"""Simulate the rig behind heater.csv, and write that log into the current folder.

A heater, driven by OP in percent, warms its own element, T2, and through it a bath, PV. The room
cools the bath. A slow PI controller follows PV_SP, and the mains voltage has no effect.
"""

import numpy as np
import pandas as pd

rng, rows = np.random.default_rng(0), []
element, bath, integral, room = 42.0, 36.4, 36.0, 20.0
pipe = [element] * 6  # the bath feels the element 30 s later
for step in range(1440):
    wanted = [36, 48, 40, 55, 45, 32, 52, 42][step // 180]
    pv, t2 = bath + rng.normal(0, 0.05), element + rng.normal(0, 0.05)
    integral = np.clip(integral + 0.04 * (wanted - pv), 0, 100)
    op = np.clip(integral + 1.6 * (wanted - pv), 0, 100)
    rows.append((5 * step, pv, wanted, t2, room + rng.normal(0, 0.02), rng.normal(230, 1), op))
    room += 0.01 * (20 - room) + rng.normal(0, 0.2)
    element += (20 + 0.6 * op - element) / 9
    pipe.append(element)
    bath += (0.75 * pipe.pop(0) + 0.25 * room - bath) / 30 + rng.normal(0, 0.003)

columns = ["time (s)", "PV", "PV_SP", "T2", "room", "mains", "OP"]
pd.DataFrame(rows, columns=columns).round(2).to_csv("heater.csv", index=False)
