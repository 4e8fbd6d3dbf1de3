"""An agent's greedy policy as C: a network, a plan on a graph, or a table."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.agent._actor import REMEMBERED
from holler.agent.planners._graph import Lookahead
from holler.agent.planners._policy import Policy
from holler.data.archive import StrPath
from holler.data.arrays import Floats
from holler.export.source import initialiser, write_c
from holler.model.records import CONTACT, OUTPUT, TERM, VARIABLE
from holler.runtime.spaces import Actions, Observations

Fields = Mapping[str, NDArray[Any]]

EXACT = 2**24  # the largest whole number that a float is sure to hold
C_TYPES = {
    **{np.dtype(code): name for code, name in (("f4", "float"), ("f8", "double"))},
    **{np.dtype(code): name for code, name in (("u1", "uint8_t"), ("i4", "int32_t"))},
    **{VARIABLE: "hl_variable", TERM: "hl_term", OUTPUT: "hl_output", CONTACT: "hl_contact"},
}

DECLARATION = """
/* Writes the greedy action for an observation. Both are flat, in the order at the top of this file,
 * and a label is its number. Returns 0, or else 1 and leaves `action` alone: if a reading is not
 * finite or, where readings are labels, not one of them. It keeps no state. */
int hl_act(const float *observation, float *action);
"""

ACT = """
int hl_act(const float *observation, float *action) {
    double seen[HL_OBSERVATIONS];
    for (int i = 0; i < HL_OBSERVATIONS; i++) {
        seen[i] = observation[i];
        if (!isfinite(seen[i])) return 1;
    }%s    return 0;
}
"""

STEP_DECLARATIONS = """
/* The latest steps of the episode. Declare one, and leave its members alone. */
typedef struct {
    int known;
    double steps[%d][HL_OBSERVATIONS + HL_ACTIONS]; /* latest first */
} hl_state;

/* Begins an episode. */
void hl_init(hl_state *memory);

/* Writes the greedy action, and is called once a step. The arrays are flat, in the order at the top
 * of this file, and a label is its number. Returns 0, or else 1 if a reading is not finite: it then
 * leaves `action` alone, and forgets the earlier steps. */
int hl_step(hl_state *memory, const float *observation, float *action);

/* Says what was really applied, if that was not the action just written. */
void hl_applied(hl_state *memory, const float *action);
"""

STEP = """
void hl_init(hl_state *memory) { memory->known = 0; }

void hl_applied(hl_state *memory, const float *action) {
    for (int i = 0; i < HL_ACTIONS; i++) {
        memory->steps[0][HL_OBSERVATIONS + i] = action[i];
        if (!isfinite(action[i])) hl_init(memory);
    }
}

int hl_step(hl_state *memory, const float *observation, float *action) {
    double now[HL_OBSERVATIONS], seen[HL_WIDEST];
    const double *past[HL_DEPTH];
    for (int i = 0; i < HL_OBSERVATIONS; i++) {
        now[i] = observation[i];
        if (!isfinite(now[i])) return hl_init(memory), 1;
    }
    for (int back = 0; back < HL_DEPTH; back++) past[back] = memory->steps[back];
    hl_recall(remembered, HL_WIDEST - HL_OBSERVATIONS, HL_OBSERVATIONS, past, memory->known, now,
              seen);%s    memory->known += memory->known < HL_DEPTH;
    for (int back = memory->known - 1; back > 0; back--)
        for (int i = 0; i < HL_OBSERVATIONS + HL_ACTIONS; i++)
            memory->steps[back][i] = memory->steps[back - 1][i];
    for (int i = 0; i < HL_OBSERVATIONS; i++) memory->steps[0][i] = now[i];
    hl_applied(memory, action);
    return 0;
}
"""

BY_NETWORK = """
    hl_follow(&plan, seen, action);
"""

BY_GRAPH = """
    double state[HL_MAX_STATE], q[HL_CHOICES];
    hl_encode(plan.variables, HL_MAX_STATE, seen, state);
    hl_lookahead_q_values(&greedy, state, q);
    int best = 0;
    for (int a = 1; a < HL_CHOICES; a++)
        if (q[a] > q[best]) best = a;
    for (int i = 0; i < HL_ACTIONS; i++) action[i] = plan.choices[best * HL_ACTIONS + i];
"""

BY_TABLE = """
    const int32_t row = hl_row(plan.first, plan.labels, seen);
    if (row < 0) return 1;
    action[0] = plan.actions[row];
"""


class Exporter:
    """Takes a plan as the ``Actor`` does, and so with the same limits, and writes it to files."""

    def __init__(self, path: StrPath, observations: Observations, actions: Actions) -> None:
        self.path, self.observations, self.actions = path, observations, actions
        self.whole = np.dtype(actions.space.dtype).kind != "f"
        self.written: list[Path] = []
        self.memory = np.empty(0, REMEMBERED)
        if self.whole:
            _require_exact(actions)

    def remember(self, table: NDArray[np.void]) -> None:
        self.memory = table.copy()
        self.memory["label"] += self.actions.start

    def follow_networks(
        self,
        greedy: Policy,
        explorer: Policy,
        least: Floats,
        most: Floats,
        tried: NDArray[np.uint8],
        hold: int,
        spread: float,
    ) -> None:
        scales, coding, space = greedy.scales, greedy.actions, self.actions
        first, second, last, linear = greedy.network.layers
        labelled, blank, width = len(coding.labels) > 0, np.zeros(space.size), coding.features
        lowest, highest = self._bounds(*((space.low, space.high) if labelled else (least, most)))
        fields: Fields = {
            "centre": scales.centre,
            "gain": scales.gain,
            "turn": scales.turn,
            "low": scales.low.astype(np.float32),
            "high": scales.high.astype(np.float32),
            "first": first,
            "second": second,
            "last": last[:, :width],
            "linear": linear[:, :width],
            "labels": (coding.labels if labelled else blank).astype(int),
            "tried": tried if labelled else np.zeros(width, int),
            "whole": np.array(int(self.whole)),
            "middle": blank if labelled else coding.middle,
            "reach": blank if labelled else coding.reach,
            "least": lowest,
            "most": highest,
        }
        sizes = {"HIDDEN": first.shape[1], "OUTPUTS": width}
        data = "hl_network plan", _record(fields)
        self._write(["export/network.h"], sizes, data, BY_NETWORK)

    def follow_graph(
        self, greedy: Lookahead, explorer: Lookahead, stand_ins: Floats | None, epsilon: float
    ) -> None:
        """The very code that the agent runs. Only its points and instances lose precision."""
        graph, space = greedy.graph, self.actions
        model, dim = graph.dynamics.model, len(graph.dynamics.model.variables)
        choices = (space.listed if stand_ins is None else stand_ins) + space.start
        similar = int(model.outputs["similar"].max())
        used = len(model.keys) if similar else 0
        trees = {
            "places": graph.states @ model.to_place.T,
            "instances": model.keys[:used],
            "endings": model.endings,
        }
        counted = "terms", "kinks", "contacts", "impact_terms", "ending_terms"
        shared = "variables", "outputs", "metric", "bonuses", *counted
        fields: dict[str, NDArray[Any]] = {
            **{name: getattr(model, name) for name in (*shared, "to_place")},
            "residuals": model.residuals[:used].astype(np.float32),
            "actions": graph.actions,
            "values": greedy.values,
            "choices": choices.astype(np.float32).clip(*self._bounds(space.low, space.high)),
        }
        structs = ""
        for name, points in trees.items():
            arrays = {f"{name}_{part}": array for part, array in _tree(points).items()}
            listed = ", ".join(f"plan.{array}" for array in arrays)
            structs += (
                f"static hl_kdtree {name} = {{{len(points)}, {points.shape[1]}, {listed}}};\n"
            )
            fields |= arrays
        structs += _struct(
            "hl_dynamics model",
            **{name: f"plan.{name}" for name in (*shared, "residuals")},
            **{f"n_{name}": len(fields[name]) for name in counted},
            dim=dim,
            n_inputs=model.metric.shape[1],
            key_dim=model.metric.shape[0],
            similar=similar,
            instances="&instances",
            endings="&endings",
            best_reward=float(model.best_reward),
        )
        structs += _struct(
            "hl_graph graph",
            model="&model",
            n_actions=len(choices),
            actions="plan.actions",
            to_place="plan.to_place",
            gamma=graph.gamma,
            spacing=graph.spacing,
            places="&places",
        )
        structs += _struct(
            "hl_lookahead greedy",
            graph="&graph",
            values="plan.values",
            steps=greedy.steps,
            blend=greedy.blend,
            pull=greedy.pull,
        )
        sizes = {
            "CHOICES": len(choices),
            "MAX_STATE": dim,
            "MAX_INPUTS": max(model.metric.shape),
            "MAX_TERMS": max(2, *(len(fields[name]) for name in counted)),
            "MAX_SIMILAR": max(similar, 1),
            "MAX_BLEND": greedy.blend,
        }
        headers = ["export/nearest.h", "model/dynamics.h"]
        headers += ["agent/planners/blend.h", "agent/planners/lookahead.h"]
        self._write(headers, sizes, _flat(fields), BY_GRAPH, structs)

    def follow_table(self, greedy: Callable[[Floats], Floats]) -> None:
        """``greedy`` gives the flat actions at a batch of flat observations, which are labels."""
        _require_exact(seen := self.observations)
        labels = (seen.high - seen.low + 1).astype(np.int32)
        rows = np.array(list(np.ndindex(*labels))) + seen.low
        actions = (greedy(rows) + self.actions.start).astype(np.float32)
        data = _flat({"first": seen.low, "labels": labels, "actions": actions})
        self._write(["export/table.h"], {}, data, BY_TABLE)

    def _bounds(self, least: Floats, most: Floats) -> list[NDArray[np.float32]]:
        """As floats within the space, rounded inward so that no action passes them."""
        ends = np.round([least, most]) if self.whole else np.array([least, most])
        ends, inward = ends.clip(self.actions.low, self.actions.high), np.array([[1], [-1]], "f4")
        near = ends.astype(np.float32)
        return [*np.where(inward * (near - ends) < 0, np.nextafter(near, inward * np.inf), near)]

    def _write(
        self,
        headers: Sequence[str],
        sizes: Mapping[str, int],
        data: tuple[str, Any],
        choice: str,
        structs: str = "",
    ) -> None:
        seen, taken, memory = self.observations, self.actions, self.memory
        sizes = {"WIDEST": seen.size + len(memory), **sizes}
        if depth := memory["lag"].max(initial=0):
            headers, sizes = [*headers, "agent/recall.h"], {"DEPTH": depth, **sizes}
            structs += f"static const hl_remembered remembered[] = {initialiser(memory)};\n"
        self.written = write_c(
            self.path,
            headers=headers,
            sizes=sizes,
            data=data,
            names={
                "observation": seen.names or [f"x{i}" for i in range(seen.size)],
                "action": taken.names or [f"u{i}" for i in range(taken.size)],
            },
            declarations=STEP_DECLARATIONS % depth if depth else DECLARATION,
            definitions=structs + (STEP if depth else ACT) % choice,
        )


def _require_exact(space: Observations | Actions) -> None:
    if np.abs([space.low, space.high]).max() > EXACT:
        raise ValueError(
            f"C is given floats, which hold no label past {EXACT:,}, as {space.space} has"
        )


def _record(fields: Fields) -> NDArray[Any]:
    layout = [(name, array.dtype, array.shape) for name, array in fields.items()]
    return np.array(tuple(fields.values()), layout)


def _flat(fields: Fields) -> tuple[str, Any]:
    """The declaration and record of a struct of flat arrays. C has no empty ones."""
    flat = {name: a.ravel() if a.size else np.zeros(1, a.dtype) for name, a in fields.items()}
    members = "".join(f"    {C_TYPES[a.dtype]} {name}[{a.size}];\n" for name, a in flat.items())
    return f"struct {{\n{members}}} plan", _record(flat)


def _struct(declaration: str, **members: object) -> str:
    lines = "".join(f"    .{name} = {value},\n" for name, value in members.items())
    return f"static const {declaration} = {{\n{lines}}};\n"


def _tree(exact: Floats) -> Fields:
    """The arrays of a kd-tree, as in ``nearest.h``."""
    points = exact.astype(np.float32)
    order, axes = np.arange(len(points), dtype=np.int32), np.zeros(len(points), np.uint8)
    stretches = [(0, len(points))]
    for first, end in stretches:
        if end - first > 1:
            middle, own = (first + end) // 2, points[order[first:end]]
            axes[middle] = np.ptp(own, axis=0).argmax()
            order[first:end] = order[first:end][np.argsort(own[:, axes[middle]], kind="stable")]
            stretches += [(first, middle), (middle + 1, end)]
    return {"points": points, "order": order, "axes": axes}
