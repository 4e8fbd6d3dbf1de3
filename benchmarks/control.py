"""Controllers from logs: against PIDs, on random plants and poor logs, and beside GEKKO's MPC.

Set HOLLER_TANKS to the Cascaded Tanks benchmark's dataBenchmark.csv to score a real rig too.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Entry, Venv, compare, report

PEERS = Venv("control", "gekko==1.3.2")
LOGS, RANDOM_PLANTS = 3, 200
POOR_LOGS = ("one set-point", "faint steps", "short", "great loads", "no effect")

PEAK = """
import sys, holler
holler.Controller(holler.read_log(sys.argv[1], action="OP*"), {"PV1": 50, "PV2": 50})
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def controller_for(plant, table):
    import holler

    loops = range(1, plant.loops + 1)
    return holler.Controller(
        holler.read_log(table, action="OP*"),
        targets={f"PV{i}": table[f"PV{i}"].median() for i in loops},
        bounds={f"OP{i}": (0, 100) for i in loops},
        limits={f"PV{plant.loops + 1}": (None, plant.limit)} if plant.limit else None,
    )


def as_control(controller):
    """The controller as the plants' `run` calls it."""

    def control(seen, targets):
        wanted = {f"PV{i + 1}": target for i, target in enumerate(targets[:, 0])}
        if wanted != dict(controller.targets):
            controller.targets.update(wanted)
        readings = {f"PV{i + 1}": value for i, value in enumerate(seen[:, 0])}
        return np.array([*controller.step(readings).values()])[:, None]

    return control


def against_pids():
    from benchmarks._plants import PID, PLANTS, best_pid, least_error, mediocre_pid, record, score

    print("plant (* tuned nothing)  mediocre   best  travel  offset  limit/noise  seconds  floor")
    rows = {}
    for plant in PLANTS:
        best, poor = score(plant, PID(*best_pid(plant))), score(plant, mediocre_pid(plant))
        runs = []
        for seed in range(100, 100 + LOGS):
            table, start = record(plant, seed), time.process_time()
            controller = controller_for(plant, table)
            seconds = time.process_time() - start
            ours = score(plant, as_control(controller))
            ratios = [
                ours["error"] / poor["error"],
                *(ours[k] / best[k] for k in ("error", "travel")),
            ]
            runs.append(
                [*np.ravel([*ratios, ours["offset"], ours["excess"] / plant.noise]), seconds]
            )
        rows[plant.name] = row = np.append(np.median(runs, axis=0)[:4], np.max(runs, axis=0)[4:])
        name = plant.name + "*" * plant.held_out
        figures = "{:9.2f}{:7.2f}{:8.2f}{:8.1%}{:13.1f}{:9.1f}".format(*row)
        floor = f"{least_error(plant) / best['error'].item():7.2f}" if plant.bent else ""
        print(f"{name:<24}{figures}{floor}", flush=True)
    poor, best, travel, offset, excess, seconds = np.transpose([*rows.values()])
    report("error over the mediocre PID's, worst plant", poor.max(), at_most=0.65)
    report("error over the best PID's, geometric mean", np.exp(np.log(best).mean()), at_most=0.9)
    report("the same, worst plant", best.max(), at_most=1.15)
    report("the same, the steeper titration", rows["titration 50:1"][1], at_most=0.5)
    report("travel over the best PID's, worst plant", travel.max(), at_most=1.6)
    report("offset over the step, worst plant", 100 * offset.max(), "%", at_most=3)
    report("a limit passed, over the noise, worst log", excess.max(), at_most=3)
    report("log to controller, slowest", seconds.max(), "s", at_most=5)


def random_case(seed):
    """A random plant, a log of it, and what is wrong with that log, if anything."""
    from benchmarks._plants import PID, Lag, Plant, linear, record

    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    lag, gain = between(4, 60), between(0.4, 2.5) * rng.choice([-1, 1])
    delay = int(min(lag * between(0.03, 2), 60))
    lags, above, below = [lag, *lag * rng.uniform(0.05, 0.8, rng.integers(3))], [1], [1]
    shape = rng.choice(
        ["lags", "zero", "integrator", "resonance", "bend"], p=[0.3, 0.2, 0.15, 0.15, 0.2]
    )
    if shape == "zero":
        lags, above = [lag, lag / 3, *lags[2:]], [lag * rng.uniform(-0.8, 0.7), 1]
    elif shape == "integrator":
        lags, below = [x / 3 for x in lags[1:]], [3 * lag, 0]
    elif shape == "resonance":
        lags, below = lags[2:], [lag**2 / 9, 2 * between(0.08, 0.6) * lag / 3, 1]
    bends = {}
    if shape == "bend":
        width = between(20, 60)
        bends = (
            {"before": lambda u: width * np.expm1((u - 50) / width)}
            if seed % 2
            else {"after": lambda y: 50 + width * np.tanh(y / width)}
        )
    slow = delay + sum(lags[1:]) + max(0, -above[0]) + 1 + lag * (shape == "resonance") * 3
    pace = int(np.clip(4 * (lag + slow), 60, 450))
    plant = Plant(
        shape,
        linear([Lag(gain, lags, delay, above, below)], **bends),
        pace,
        int(np.clip(pace * rng.uniform(6, 12), 600, 3000)),
        closed=shape == "integrator" or rng.random() < 0.45,
        noise=abs(gain) * between(0.02, 0.6),
        swing=12 * abs(gain),
        load=between(1, 12),
    )
    flaw = POOR_LOGS[seed // 3 % len(POOR_LOGS)] if seed % 3 == 0 else None
    changes = {
        "one set-point": {"closed": True, "swing": 0.0},
        "faint steps": {"swing": plant.noise * between(0.5, 5), "steps": between(0.1, 2)},
        "short": {"rows": int(plant.pace * between(0.9, 3))},
        "great loads": {"load": between(40, 200)},
        "no effect": {"closed": False},
    }
    reach = 3 * lag if shape == "integrator" else lag
    time_ = 8 * slow + lag if shape == "integrator" else lag
    pid = PID(min(reach / (4 * slow), 3) / gain, time_, 0.0, 0.0)
    table = record(replace(plant, **changes.get(flaw, {})), seed, pid)
    if flaw == "no effect":
        table["OP1"] = record(replace(plant, closed=False), seed + 1000)["OP1"]
    return plant, table, flaw


def is_stable(plant, controller, table):
    """Whether the true loop comes to rest at a target in the log, with no noise to excite it."""
    from benchmarks._plants import run

    n, target = 12 * plant.pace, np.quantile(table["PV1"], 0.6)
    targets = np.full((n, 1), np.clip(target, *controller.verdict.target_range["PV1"]))
    rng, loads = np.random.default_rng(0), np.zeros((n, 1))
    try:
        y, _, u = run(replace(plant, noise=0), as_control(controller), targets, loads, rng)
    except ValueError:  # readings that it could no longer believe
        return False
    _, middle, last = (np.ptp(part) for part in np.array_split(u, 3))
    is_stuck = not 0 < u[-1].item() < 100 and abs(y[-1].item() - targets[0, 0]) > plant.swing
    return (last < 0.5 or last < 0.7 * middle) and not is_stuck


def random_plants(seeds=range(3000, 3000 + RANDOM_PLANTS)):
    import holler

    outcomes = []
    for seed in seeds:
        plant, table, flaw = random_case(seed)
        try:
            outcome = (
                "stable" if is_stable(plant, controller_for(plant, table), table) else "unstable"
            )
        except holler.InsufficientData:
            outcome = "refused"
        outcomes.append((flaw, outcome))
    for flaw in (None, *POOR_LOGS):
        own = [outcome for its, outcome in outcomes if its == flaw]
        print(f"{flaw or 'informative':<16}{len(own):4} logs, {own.count('refused'):3} refused")
    good = [outcome == "refused" for flaw, outcome in outcomes if not flaw]
    report("unstable loops", sum(outcome == "unstable" for _, outcome in outcomes), at_most=0)
    report("informative logs refused", 100 * np.mean(good), "%", at_most=5)


def tanks(path):
    import pandas as pd

    import holler

    table = pd.read_csv(path)
    fit, test = (holler.read_log(table, action=f"u{k}", state=f"y{k}") for k in ("Est", "Val"))
    runs = [holler.Model(seed).fit(fit).simulate(test) for seed in range(200, 210)]
    errors = [np.sqrt(np.mean((run - test.next_observations)[50:] ** 2)) for run in runs]
    report("cascaded tanks, RMSE, median of 10 seeds", np.median(errors))
    report("the same, worst seed", max(errors), at_most=0.3)


def first_controller():
    from benchmarks._plants import PLANTS, record

    return controller_for(PLANTS[0], record(PLANTS[0], 100))


def our_steps(count):
    """The readings and targets are those of a closed loop, so that bounds bind now and then."""
    from benchmarks._plants import PLANTS, run, trial

    controller, (targets, loads) = first_controller(), trial(PLANTS[0])
    seen = [*run(PLANTS[0], as_control(controller), targets, loads, np.random.default_rng(0))][1]
    rows = [
        ({"PV1": y}, target)
        for y, target in zip(seen[:count].ravel(), targets[:count, 0], strict=True)
    ]

    def call():
        controller.reset()
        last = None
        for readings, target in rows:
            if target != last:
                controller.targets["PV1"] = last = target
            controller.step(readings)

    return call


def gekko_steps(count, rates, gain, times):
    """The same two lags on the same horizon. It is spared the dead time and the estimator."""
    from gekko import GEKKO

    m = GEKKO(remote=False)
    m.time, m.options.IMODE, m.options.CV_TYPE, m.options.NODES = times, 6, 2, 2
    u, hidden, y = m.MV(0, lb=-1, ub=1), m.Var(0), m.CV(0)
    u.STATUS, u.DCOST, y.STATUS, y.FSTATUS, y.SP = 1, 0.01, 1, 1, 0.5
    m.Equations([y.dt() == rates[0] * (hidden - y), hidden.dt() == rates[1] * (gain * u - y)])

    def call():
        for _ in range(count):
            y.MEAS = 0.1
            m.solve(disp=False)

    return call


def costs():
    from benchmarks._plants import PLANTS, THREE_LOOPS, record

    table, start = record(THREE_LOOPS, 100), time.process_time()
    controller_for(THREE_LOOPS, table)
    report("log to controller, three loops", time.process_time() - start, "s", at_most=5)
    controller, count = first_controller(), 2000
    call = our_steps(count)
    start = time.process_time()
    call()
    report("step, from Python", 1e3 * (time.process_time() - start) / count, "ms", at_most=0.2)
    law, times = controller._plant.laws[0], controller._design["times"].tolist()
    model = law.rates.tolist(), float(law["gain"][0, 1]), times
    peer = Entry("GEKKO", gekko_steps, 5, *model, count=5, venv=PEERS)
    ours = Entry("holler", our_steps, count, count=count)
    compare("one move", ours, peer, target=100, unit="step", clock=time.perf_counter)
    with tempfile.TemporaryDirectory() as folder:
        source = controller.export(Path(folder) / "loop.c")[0]
        (whole := Path(folder) / "whole.c").write_text(
            f'#include "{source.name}"\nloop_state state = {{0}};\n'
        )
        subprocess.run(["cc", "-std=c99", "-Os", "-c", whole.name], cwd=folder, check=True)
        sizes = subprocess.check_output(["size", "whole.o"], cwd=folder, text=True).split()
        report("exported code, constants and state", int(sizes[9]) / 1e3, "kB", at_most=64)
        coupled = next(plant for plant in PLANTS if plant.loops > 1)
        record(coupled, 100).to_csv(path := Path(folder) / "log.csv", index=False)
        if sys.platform == "linux":
            kibibytes = int(subprocess.check_output([sys.executable, "-c", PEAK, path]))
            report("peak memory, imports included", kibibytes * 1024 / 1e6, "MB", at_most=300)


def main():
    against_pids()
    costs()
    if path := os.environ.get("HOLLER_TANKS"):
        tanks(path)
    random_plants()
