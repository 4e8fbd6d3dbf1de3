"""Decide what each column is for: the user's word first, then its name, checked by its cells."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from holler.data.logs import names
from holler.data.logs.table import Column, Table
from holler.data.logs.timeline import Timeline, find_interleaving

ACTIONS = ("action", "actions", "act")

_REWARD = r"(step|immediate|next)?(rewards?|rews?|rwd)(t1?)?"
_EPISODE = (
    r"(episodes?|eps?|runs?|trial|traj|trajectory|rollout|session|batch|experiment|env|worker|seed)"
    r"(ids?|idx|index|no|nr|num|number|name)?|(test|unit|device|machine|rig|agent)?id"
)
_FLAGS = {
    "terminated": r"(is|next)?(terminated|terminations?|terminals?|terminate|term)",
    "truncated": r"(is|next|.*timelimit)?(truncated|truncations?|trunc|timeouts?|timedout)",
    "done": r"(is|next|episode)?(dones?|last|end|ended|finished|gameover)(flag)?|endofepisode",
    "first": r"(is)?first|episodestarts?|newepisode",
}
_BOOKKEEPING = re.compile(
    r"\b(rewards?|episodes?|next|infos?|probs?|probabilit(y|ies)|logp|logprobs?|logits)\b"
    r"|^((ep|total|cum|cumulative|discounted) )?returns?$|^(q values?( \d+)?|(is )?success)$"
    r"|^(seed|discount|advantages?|(prev|previous|last) action|action (name|label|mask.*))$"
)
_NUMBERING = re.compile(rf"\b(id|uuid)\b|^((time ?|global )?step|index|idx|t|{names.UNNAMED})$")


@dataclass
class Request:
    """The columns that the user named."""

    action: Sequence[str]
    state: Sequence[str]
    episode: Sequence[str]
    reward: Sequence[str]
    time: Sequence[str]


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


def assign_roles(table: Table, request: Request) -> Roles:
    """Give each column one role, or a reason why it has none."""
    free = dict(table.columns)

    def named(role: str, requests: Sequence[str]) -> list[Column]:
        chosen = names.select(requests, table.columns, role)
        if role == "state":  # so that x* may mean x1 and x2, but not x1_next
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

    def guessed(pattern: str, fits: Callable[[Column], bool]) -> list[Column]:
        found = [name for name in free if re.fullmatch(pattern, names.key(names.bare(name)))]
        return [free.pop(name) for name in found if free[name].kind != "empty" and fits(free[name])]

    action = named("action", request.action or [_usual_action(table)])
    state = named("state", request.state)
    episode = named("episode", request.episode)
    time = named("time", request.time)
    terse = names.key(action[0].name) in ("a", "at")  # r is a reward only in s, a, r
    reward = named("reward", request.reward) or guessed(_REWARD + "|rt?" * terse, lambda _: True)
    if len(reward) > 1:
        raise ValueError(f"name the reward: it may be {names.listing([c.name for c in reward])}")
    flags = {flag: guessed(pattern, _is_flag) for flag, pattern in _FLAGS.items()}
    episode = episode or guessed(_EPISODE, _is_id)
    timeline = Timeline(table, episode, time, list(free.values()))
    if not request.episode and (unit := find_interleaving(timeline, list(free.values()))):
        episode.append(free.pop(unit.name))
        timeline = Timeline(table, episode, time, list(free.values()))
    for clock in timeline.columns:
        free.pop(clock.name, None)
    roles = Roles(action, reward[0] if reward else None, episode, flags, timeline)
    _choose_state(roles, state, free)
    return roles


def _usual_action(table: Table) -> str:
    for name in ACTIONS:
        if names.matching(name, table.columns):
            return name
    raise ValueError(f"name the action column; the columns are {names.listing(table.columns)}")


def _is_flag(column: Column) -> bool:
    if column.kind not in ("numbers", "switch"):
        return False
    return bool(np.isin(column.numbers[~column.blank], (0, 1)).mean() > 0.75)


def _has_fractions(column: Column) -> bool:
    return column.kind == "numbers" and np.nanmax(column.numbers % 1, initial=0) > 0


def _is_id(column: Column) -> bool:
    if _has_fractions(column):
        return False
    return "episode" in column.name.lower() or not column.cells.is_unique


def _why_not_state(column: Column) -> str | None:
    if column.kind not in ("numbers", "switch"):
        return {"empty": "empty", "moments": "dates or times", "words": "text"}[column.kind]
    name = " ".join(names.words(column.name))
    is_number = _NUMBERING.search(name) and names.bare(column.name) != "T"
    if _BOOKKEEPING.search(name) or (is_number and not _has_fractions(column)):
        return "bookkeeping"
    return "mostly empty" if column.blank.mean() > 0.5 else None


def _choose_state(roles: Roles, chosen: list[Column], free: dict[str, Column]) -> None:
    """Pick the state from the columns that are left, and its next-step twins if it has them."""
    pairs = names.pair_up([*(column.name for column in chosen), *free])
    twins = {name: free.pop(twin) for name, twin in pairs.items() if twin in free}
    if chosen:
        state, why = chosen, dict.fromkeys(free, "not named as state")
    else:
        why = {name: reason for name in free if (reason := _why_not_state(free[name]))}
        state = [column for name, column in free.items() if name not in why]
        vectors = [c for c in state if names.whole(c.name) != c.name]
        state = [c for c in vectors if names.key(names.whole(c.name)) in names.OBSERVATION] or state
        why = dict.fromkeys(free, "outside the observation") | why
    paired = [column for column in state if column.name in twins]
    if (
        not chosen
        and paired
        and (2 * len(paired) >= len(state) or not _chained(paired[0], twins, roles))
    ):
        why |= {column.name: "no next-state column" for column in state}
        state = paired
    if not state:
        reasons = names.listing([f"{name} ({reason})" for name, reason in why.items()])
        raise ValueError("no column is left to be the state" + f": not {reasons}" * bool(why))
    if len(paired) == len(state):
        roles.next_state = [twins.pop(column.name) for column in state]
    elif paired and not _chained(paired[0], twins, roles):
        lone = next(column for column in state if column not in paired)
        raise ValueError(f"the state column {lone.name!r} has no next-state column, as others do")
    roles.state = state
    why |= {twin.name: "an unused next value" for twin in twins.values()}
    used = {column.name for column in state}
    roles.left_out = {name: reason for name, reason in why.items() if name not in used}


def _chained(column: Column, twins: dict[str, Column], roles: Roles) -> bool:
    """Whether rows follow one another, so that the next row can stand in for a missing twin."""
    order = roles.timeline.order
    same = twins[column.name].numbers[order][:-1] == column.numbers[order][1:]
    return bool(2 * same.sum() > len(same))
