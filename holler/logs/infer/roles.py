"""Decide what each column is for: the user's word first, then its name, checked by its cells."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from holler.data.transitions import MAX_LEVELS
from holler.logs import cells, names
from holler.logs.infer.fillers import drop_bad_quality, drop_padding, find_copies
from holler.logs.infer.timeline import Timeline, find_rigs, tells_time
from holler.logs.request import Request
from holler.logs.table import Column, Mask, Table

_REWARD = r"(step|immediate|next)?(rewards?|rews?|rwd)(t1?)?"
_EPISODE = (
    r"(episodes?|eps?|runs?|trial|traj|trajectory|rollout|session|batch|experiment|env|worker|seed"
    r"|test|game|flight|trip|file|subject|subj|participant|patient|volunteer|animal|specimen)"
    r"(ids?|idx|index|no|nr|num|number|name)?|id"
    r"|(unit|device|machine|rig|agent|robot|vehicle|battery|engine|user|person|mouse|rat|serial)"
    r"(id|no|nr|number)"
)
_FLAGS = {
    "terminated": r"(is|next)?(terminated|terminations?|terminals?|terminate|term)",
    "truncated": r"(is|next|.*timelimit)?(truncated|truncations?|trunc|timeouts?|timedout)",
    "done": r"(is|next|episode)?(dones?|last|end|ended|finished|gameover)(flag)?|endofepisode",
    "first": r"(is)?first|episodestarts?|newepisode",
}
_ALSO_SWITCHES = {"run", "trip", "test", "end", "last", "first"}  # as a rig's panel labels them
_BOOKKEEPING = re.compile(
    r"\b(rewards?|episodes?|next|infos?|probs?|probabilit(y|ies)|logp|logprobs?|logits)\b"
    r"|^((ep|total|cum|cumulative|discounted) )?returns?$|^(q values?( \d+)?|(is )?success)$"
    r"|^(seed|task index|discount|advantages?|(prev|previous|last) action)$"
    r"|^action (name|label|mask.*)$"
)
_NUMBERING = re.compile(rf"\b(id|uuid)\b|^((time ?|global )?step|index|idx|t|{names.UNNAMED})$")


@dataclass
class Roles:
    """The columns, by what they are for."""

    action: list[Column]
    reward: Column | None
    episode: list[Column]
    flags: dict[str, list[Column]]
    timeline: Timeline
    state: list[Column] = field(default_factory=list)
    next_state: list[Column] = field(default_factory=list)  # empty if the next row holds it
    left_out: dict[str, str] = field(default_factory=dict)  # why, by name
    doubtful: list[Column] = field(default_factory=list)  # state that nobody declared to be so


def assign_roles(table: Table, request: Request) -> Roles:
    """Give each column one role, or a reason why it has none."""
    free = dict(table.columns)

    def named(role: str, requests: Sequence[str]) -> list[Column]:
        chosen = names.select(requests, table.columns, role)
        if role in ("action", "state") and any("*" in request for request in requests):
            clocks = Timeline(table, [], [], [table.columns[n] for n in chosen], Request()).columns
            meant = names.select([r for r in requests if "*" not in r], table.columns, role)
            stray = {clock.name for clock in clocks} - set(meant)  # t* is torque, but not time
            chosen = [name for name in chosen if name not in stray] or chosen
        if role == "state" and request.guesses("next"):  # x* may mean x1, but not x1_next
            twins = set(names.pair_up(chosen).values())
            chosen = [name for name in chosen if name not in twins]
        for name in chosen:
            if name not in free:
                raise ValueError(f"column {name!r} cannot be the {role} as well: it has a role")
            if table.columns[name].kind == "empty":
                raise ValueError(f"the {role} column {name!r} is empty")
        if role in ("reward", "time") and len(chosen) > 1:
            raise ValueError(f"the {role} must be one column, not {names.listing(chosen)}")
        return [free.pop(name) for name in chosen]

    def guessed(role: str, pattern: str, fits: Callable[[Column], bool] = bool) -> list[Column]:
        found = _called(pattern, free.values()) if request.guesses(role) else []
        return [free.pop(column.name) for column in found if fits(column)]

    action = named("action", action_requests(request, table.columns))
    for column in filter(_holds_labels, action):
        column.kind = "words"
    afters = named("next state", request.next_state)
    ends = {flag: named(flag, getattr(request, flag)) for flag in ("terminated", "truncated")}
    state = named("state", request.state)
    episode = named("episode", request.episode)
    time = named("time", request.time)
    terse = names.key(action[0].name) in ("a", "at")  # r is a reward only in s, a, r
    reward = named("reward", request.reward) or guessed("reward", _REWARD + "|rt?" * terse)
    if len(reward) > 1:
        raise ValueError(f"name the reward: it may be {names.listing([c.name for c in reward])}")
    flags = {f: ends.get(f) or guessed("flags", pattern, _is_flag) for f, pattern in _FLAGS.items()}
    flags["done"] += guessed("flags", "d", lambda column: terse and _is_flag(column))
    if len(episode) == 1 and _marks_single_rows(episode[0]):
        flags["first" if episode[0].numbers[0] == 1 else "done"].append(episode.pop())
    episode = (episode or guessed("episode", _EPISODE, _is_id)) + table.parts
    others = list(free.values())
    masks = drop_padding(table, others, action, episode) if request.guesses("padding") else []
    used = (state or others) + action
    grades = drop_bad_quality(table, others, used, episode) if request.guesses("codes") else []
    others = [column for column in others if column.name not in masks + grades]
    timeline = Timeline(table, episode, time, others, request)
    times = timeline.times if not request.episode and request.guesses("episode") else None
    take_turns = times is not None and np.count_nonzero(times[1:] == times[:-1]) > 0.2 * table.rows
    if take_turns and (unit := find_rigs(episode + timeline.columns[:1], others)):
        episode.append(others.pop(others.index(unit)))
        timeline = Timeline(table, episode, time, others, request)
    timeline.put_in_order(table, request)
    free = {column.name: column for column in others if column not in timeline.columns}
    roles = Roles(action, reward[0] if reward else None, episode, flags, timeline)
    if afters and len(afters) != len(state):
        raise ValueError("name as many state columns as next-state columns, in the same order")
    twins = dict(zip((column.name for column in state), afters, strict=False))
    if not twins and request.guesses("next"):
        twins = _twins(state, free)
    _choose_state(roles, state, free, twins)
    roles.left_out |= dict.fromkeys(masks, "a mask for padding") | dict.fromkeys(grades, "quality")
    if request.guesses("gaps") and not roles.next_state and (twice := _written_twice(roles)).any():
        table.tally("rows left out as written twice", twice.sum())
        table.keep(np.flatnonzero(~twice))
        roles.timeline = Timeline(table, episode, timeline.columns, [], request)
    return roles


def _written_twice(roles: Roles) -> Mask:
    """Mark the rows that the next repeats, time and all, unless the clock is only a coarse one."""
    if (times := roles.timeline.times) is None:
        return np.zeros(0, dtype=bool)
    twice = np.append((times[1:] == times[:-1]) & ~roles.timeline.starts[1:], False)
    if not len(rows := np.flatnonzero(twice)):
        return twice
    is_often = len(rows) >= (len(times) - 1) / 10
    for column in roles.state + roles.action * is_often:
        values = column.labels[0] if column.kind == "words" else column.numbers
        twice[rows] &= values[rows] == values[rows + 1]
    for flag in chain(*roles.flags.values()):
        twice &= flag.blank | (flag.numbers == 0)
    # Under a coarse clock, something moves within ticks as it does between them.
    return twice & (not is_often or twice.sum() == len(rows) >= 10)


def action_requests(request: Request, columns: Collection[str]) -> Sequence[str]:
    usual = [name for name in Request().action_names if names.any_of([name], columns)]
    if not (request.action or usual):
        raise ValueError(f"name the action column; the columns are {names.listing(columns)}")
    return request.action or usual[:1]


def find_timeline(
    table: Table, request: Request, free: list[Column]
) -> tuple[list[Column], Timeline]:
    """Return the ids and the timeline of a table whose rows are not yet steps."""
    ids, time = (
        [table.columns[name] for name in names.select(getattr(request, role), table.columns, role)]
        for role in ("episode", "time")
    )
    if not ids and request.guesses("episode"):
        ids = list(filter(_is_id, _called(_EPISODE, free)))
    ids = [column for column in ids if not _marks_single_rows(column)] + table.parts
    free = [column for column in free if column not in ids + time]
    timeline = Timeline(table, ids, time, free, request)
    if not (time or timeline.unit) and (time := [*filter(tells_time, timeline.columns)][:1]):
        # A record's number moves on every row, but only the time says which records go together.
        timeline = Timeline(table, ids, time, [c for c in free if c not in time], request)
    return ids, timeline


def _called(pattern: str, columns: Iterable[Column]) -> list[Column]:
    found = (column for column in columns if re.fullmatch(pattern, names.bare_key(column.name)))
    return [column for column in found if column.kind != "empty"]


def is_event(name: str) -> bool:
    """Whether a column is named as a reward or a flag is, which is not held between records."""
    return any(re.fullmatch(role, names.bare_key(name)) for role in (_REWARD, *_FLAGS.values()))


def is_first_flag(name: str) -> bool:
    return bool(re.fullmatch(_FLAGS["first"], names.bare_key(name)))


def _holds_labels(column: Column) -> bool:
    """Whether an action is words after all: on and off, or gears R, N, 1 and 2."""
    if column.cells.dtype.kind in "iuf":
        return False
    counts = Counter(map(cells.label, column.sample))
    if column.kind == "switch":
        return counts.keys().isdisjoint(cells.TRUTH)
    words = [word for word in counts.keys() - cells.NO_NUMBER if not cells.is_numeric(word)]
    rarest = min((counts[word] for word in words), default=0)
    return column.kind == "numbers" and len(counts) <= MAX_LEVELS and rarest >= 5


def _is_flag(column: Column) -> bool:
    if column.kind == "words":  # the reason for each ending, and otherwise nothing
        return bool(column.blank.mean() > 0.5)
    if _is_switch(column) and not _marks_single_rows(column):
        return False
    return bool(np.isin(column.numbers[~column.blank], (0, 1)).mean() > 0.75)


def _is_switch(column: Column) -> bool:
    """Whether a column such as Run or End goes on and off, and stays so for a while."""
    if names.key(column.name) not in _ALSO_SWITCHES or not np.isin(column.numbers, (0, 1)).all():
        return False
    return bool(1 < np.count_nonzero(np.diff(column.numbers)) < len(column.numbers) / 5)


def _marks_single_rows(column: Column) -> bool:
    """Whether a column named as the episode is a flag rather than an id."""
    if column.kind == "words" or not np.isin(column.numbers, (0, 1)).all():
        return False
    share = (raised := column.numbers == 1).mean()
    return bool(raised[:-1].any() and 4 * (raised[1:] & raised[:-1]).mean() < share < 0.4)


def _has_fractions(column: Column) -> bool:
    return column.kind == "numbers" and bool((np.floor(column.numbers) < column.numbers).any())


def _is_id(column: Column) -> bool:
    if _has_fractions(column) or _is_switch(column):
        return False
    return "episode" in column.name.lower() or not column.cells.is_unique


def why_not_state(column: Column) -> str | None:
    if column.kind not in ("numbers", "switch"):
        return {"empty": "empty", "moments": "dates or times", "words": "text"}[column.kind]
    name = names.phrase(column.name)
    is_number = _NUMBERING.search(name) and names.bare(column.name) != "T"
    if _BOOKKEEPING.search(name) or (is_number and not _has_fractions(column)):
        return "bookkeeping"
    return "mostly empty" if np.count_nonzero(column.blank) > len(column.blank) / 2 else None


def may_be_sensor(column: Column) -> bool:
    return why_not_state(column) in (None, "mostly empty")


def _twins(chosen: list[Column], free: dict[str, Column]) -> dict[str, Column]:
    """Take from the `free` columns those that hold another's next value, under its name."""
    pairs = names.pair_up([*(column.name for column in chosen), *free])
    for column in [*chosen, *free.values()]:  # s2 and x_ are twins only if the values say so
        vector = names.whole(column.name)
        for twin in (column.name.replace(vector, vector + end, 1) for end in ("2", "_2", "_", "p")):
            if twin in free and _follows(free[twin], column):
                pairs.setdefault(column.name, twin)
    return {name: free.pop(twin) for name, twin in pairs.items() if twin in free}


def _choose_state(
    roles: Roles, chosen: list[Column], free: dict[str, Column], twins: dict[str, Column]
) -> None:
    """Pick the state from the columns that are left, and its next-step twins if it has them."""
    if chosen:
        state, why = chosen, dict.fromkeys(free, "not named as state")
    else:
        why = {name: reason for name in free if (reason := why_not_state(free[name]))}
        state = [column for name, column in free.items() if name not in why]
        vectors = [c for c in state if names.whole(c.name) != c.name]
        state = [c for c in vectors if names.key(names.whole(c.name)) in names.OBSERVATION] or state
        why = dict.fromkeys(free, "outside the observation") | why
        roles.doubtful = [c for c in state if c not in vectors and len(state) > 1]
        copies = find_copies(roles.doubtful, roles.action)
        why |= {column.name: "a copy of the action" for column in copies}
        state = [column for column in state if column not in copies] or state
    paired = [column for column in state if column.name in twins]
    chained = bool(paired) and _follows(twins[paired[0].name], paired[0])
    if not chosen and paired and (2 * len(paired) >= len(state) or not chained):
        why |= {column.name: "no next-state column" for column in state}
        state = paired
    if not state:
        reasons = names.listing([f"{name} ({reason})" for name, reason in why.items()])
        raise ValueError("no column is left to be the state" + f": not {reasons}" * bool(why))
    if len(paired) == len(state):
        roles.next_state = [twins.pop(column.name) for column in state]
        for now, then in zip(state, roles.next_state, strict=True):
            if (now.kind == "words") != (then.kind == "words"):
                raise ValueError(f"only one of {now.name!r} and {then.name!r} holds numbers")
    elif paired and not chained:
        lone = next(column for column in state if column not in paired)
        raise ValueError(f"the state column {lone.name!r} has no next-state column, as others do")
    roles.state = state
    why |= {twin.name: "an unused next value" for twin in twins.values()}
    used = {column.name for column in state}
    roles.left_out = {name: reason for name, reason in why.items() if name not in used}


def _follows(twin: Column, column: Column) -> bool:
    """Whether `twin` mostly holds what `column` does in the next row, on rows where that moves."""
    if not {twin.kind, column.kind} <= {"numbers", "switch"}:
        return False
    values = column.numbers[:10_000]
    same = (twin.numbers[: len(values) - 1] == values[1:])[values[:-1] != values[1:]]
    return bool(3 * same.sum() > 2 * len(same))
