"""Join rows into steps, and say how each episode ends."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.faults import coded_readings
from holler.data.transitions import Transitions, find_period, short_way
from holler.logs.infer import values
from holler.logs.infer.autoreset import find_autoresets, find_sequels
from holler.logs.infer.lateness import action_comes_late
from holler.logs.infer.request import Request
from holler.logs.infer.resets import find_resets
from holler.logs.infer.roles import Roles
from holler.logs.table import Column, Mask, Rows, Table

_SHORTEST_LIMIT = 10  # steps; shorter episodes share a length by chance
_CUT = re.compile("time|limit|trunc|abort|stop", re.IGNORECASE)


class StepFinder:
    """The steps in a table. Row numbers and masks here follow the timeline's order.

    Step k starts at row `first[k]`. Row `second[k]` holds its next state or, where rows bring
    their own, is the same row, unless one follows that only closes the episode.
    """

    def __init__(self, table: Table, roles: Roles, request: Request) -> None:
        self.request, self.index = request, roles.timeline.index
        self.table, self.roles, self.order = table, roles, roles.timeline.order
        if not request.period:
            roles.timeline.require_one_period(table)
        self.notes: list[str] = []
        self.bad = values.BadCells(table, self.order)
        self.flags = self._flags()
        self.ended = self.flags["terminated"] | self.flags["truncated"] | self.flags["done"]
        self.idle = np.all([column.blank for column in roles.action], axis=0)[self.index]
        self.starts = roles.timeline.starts | self.flags["first"]
        self.series = values.readings(roles.state, self.index, roles.next_state)
        self.names = list(self.series)
        self.late_action = self.late_reward = False
        self.rewards = self._rewards()
        self._check_cells()
        usable = self._own_next_states() if roles.next_state else self._next_rows()
        if self.bad.found and not request.skip_bad_rows:
            raise self.bad.error()
        bad = self.bad.rows()
        if bad.any():
            where = table.place(table.columns[next(iter(self.bad.found))], self.order[bad].min())
            self.notes.append(f"rows left out for bad cells: {bad.sum():,}, the first on {where}")
        self.first: Rows = np.flatnonzero(usable & ~bad)
        if roles.next_state:
            closes = np.r_[~usable[1:] & ~self.starts[1:] & ~bad[1:], False]
            self.second: Rows = self.first + closes[self.first]
        else:
            self.first = self.first[~bad[self.first + 1]]
            self.second = self.first + 1
        if len(self.first) == 0:
            raise ValueError("the log is too short: no row has a next state in its episode")

    @cached_property
    def states(self) -> Floats:
        """The readings side by side, made only once the searches have freed their memory."""
        return values.matrix(self.series)

    def transitions(self) -> Transitions:
        """Build the result. This uses up the table's state columns, to save memory."""
        first, roles = self.first, self.roles
        for column in roles.state + roles.next_state:
            column.keep(first[:0])
        states, self.series = self.states, {}
        actions, action_names = self._actions(first + self.late_action)
        rewards = None if self.rewards is None else self.rewards[first + self.late_reward]
        terminated, truncated = self._endings(rewards)
        if roles.next_state:
            after = _compacted(self.afters, first)
        elif first[-1] == len(first) - 1:  # one unbroken run, which need not be held twice
            after = states[1 : len(first) + 1]
        else:
            after = states.take(self.second, axis=0)
        return object.__new__(Transitions)._adopt(
            observations=_compacted(states, first),
            actions=actions,
            next_observations=after,
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            names=tuple(self.names),
            periods=self.periods,
            action_names=tuple(action_names),
            period=self.request.period or roles.timeline.period,
        )

    def _actions(self, rows: Rows) -> tuple[NDArray[Any], list[str]]:
        discrete = self.table.discrete if self.request.discrete is None else self.request.discrete
        return values.action_array(self.roles.action, self.order[rows], discrete)

    def _flags(self) -> dict[str, Mask]:
        raised = {flag: np.zeros(self.table.rows, dtype=bool) for flag in self.roles.flags}
        for flag, columns in self.roles.flags.items():
            for column in columns:
                if column.kind == "words":
                    codes, reasons = column.labels
                    cuts = [code for code, reason in enumerate(reasons) if _CUT.search(reason)]
                    raised["truncated"] |= np.isin(codes, cuts)
                    raised[flag] |= ~np.isin(codes, [-1, *cuts])
                else:
                    odd = ~(np.isin(column.numbers, (0, 1)) | column.blank)
                    self.bad.add(column, odd[self.index])
                    raised[flag] |= column.numbers == 1
        return {flag: rows[self.index] for flag, rows in raised.items()}

    def _rewards(self) -> Floats | None:
        if (column := self.roles.reward) is None:
            return None
        if column.kind not in ("numbers", "switch"):
            raise ValueError(f"the reward column {column.name!r} holds text: {column.sample[0]!r}")
        if column.blank.mean() <= 0.5:
            return column.numbers[self.index]
        self.notes.append(f"{column.name} is mostly empty, and an empty cell is read as 0")
        return np.where(column.blank, 0.0, column.numbers)[self.index]

    def _check_cells(self) -> None:
        """Note the cells that are bad wherever episodes turn out to end."""
        for column in self.roles.state:
            self.bad.add(column, self._unread(column))
        for column in self.roles.action + self.roles.timeline.columns[:1]:
            self.bad.add(column, values.unusable(column)[self.index] & ~self.idle)
        if reward := self.roles.reward:
            self.bad.add(reward, (values.unusable(reward) & ~reward.blank)[self.index])

    def _unread(self, column: Column) -> Mask:
        """Mark a sensor's unusable cells, and its codes for no reading."""
        bad = values.unusable(column)[self.index]
        is_coded = column.kind == "numbers" and self.request.guesses("codes")
        return bad | coded_readings(column.numbers[self.index]) if is_coded else bad

    def _find_periods(self, columns: Iterable[tuple[Floats, Floats]]) -> None:
        periods = [find_period(readings, changes) for readings, changes in columns]
        self.periods = np.array(periods) * self.request.guesses("angles")

    def _require(self, acting: Mask, rewarded: Mask) -> None:
        self.bad.add(self.roles.action[0], acting & self.idle)
        if self.roles.reward and self.rewards is not None:
            self.bad.add(self.roles.reward, rewarded & np.isnan(self.rewards))

    def _own_next_states(self) -> Mask:
        """Mark the rows that are steps, where each brings its next state."""
        roles = self.roles
        if roles.timeline.scrambled:  # a shuffled buffer: its counters say nothing of episodes
            self.starts[1:] = False
        self.afters = values.matrix(
            afters := values.readings(roles.next_state, self.index, roles.state)
        )
        last = self.ended | np.r_[(self.starts | roles.timeline.gaps)[1:], True]
        blank = np.all([column.blank for column in roles.next_state], axis=0)[self.index]
        usable = ~(blank & (last | self.idle))
        sequels = find_sequels(self.states, self.afters, self.ended)
        resets, overwritten = self._autoresets(self.afters, sequels)
        usable[resets] = usable[overwritten] = False
        self.starts[resets] = True
        if len(overwritten):
            self.notes.append(f"last steps whose next state is a new start: {len(overwritten):,}")
        for column in roles.next_state:
            self.bad.add(column, self._unread(column) & usable)
        self._require(usable, usable)
        self.starts[1:] |= self.ended[:-1] & usable[1:]
        columns = zip(self.series.values(), afters.values(), strict=True)
        self._find_periods((x, (after - x)[usable]) for x, after in columns)
        return usable

    def _autoresets(self, afters: Floats, sequels: Rows) -> tuple[Rows, Rows]:
        """Start an episode after each row that only resets, and return `find_autoresets`."""
        if not self.request.guesses("resets"):
            return sequels[:0], sequels[:0]
        rows = slice(len(afters))
        rewards = None if self.rewards is None else self.rewards[rows]
        found = find_autoresets(self.states[rows], afters, self.ended[rows], rewards, sequels)
        if len(resets := found[0]):
            self.starts[resets[resets + 1 < len(self.starts)] + 1] = True
            self.notes.append(f"rows that only reset a vector environment: {len(resets):,}")
        return found

    def _next_rows(self) -> Mask:
        """Mark the rows from which a step leads to the row below."""
        roles, idle = self.roles, self.idle
        if roles.timeline.scrambled:
            raise ValueError(
                f"{roles.timeline.columns[0].name!r} is out of order and repeats, so the rows "
                "cannot be sorted; name the episode column"
            )
        linked = ~(self.starts | roles.timeline.gaps)[1:]
        self._cut_at_repeats(linked)
        sequels = np.flatnonzero(self.ended[:-1]) + 1
        sequels[idle[sequels] | (sequels == len(linked))] = -1
        resets = self._autoresets(self.states[1:], sequels)[0] if len(sequels) else sequels
        linked[resets] = False
        inside = linked & ~self.ended[:-1]
        self._find_periods((x, np.diff(x)[inside]) for x in self.series.values())
        marked = self.starts[1:].any() or self.ended[:-1].any()
        after_ending = np.r_[False, self.ended[:-2]][: len(linked)]  # may close the episode
        linked[self._unmarked_resets(inside & ~after_ending)] = False
        opening = self.starts | np.r_[False, self.ended[:-1]]
        self.late_action = self._is_late(inside & linked, hinted=bool(idle[opening].all()))
        no_reward = np.isnan(self.rewards) if self.rewards is not None else np.zeros_like(idle)
        # A row with no action closes an episode, or opens one if actions are logged late. Where
        # ids or flags mark the episodes, such a row anywhere else has simply lost its action.
        bounding = idle & (no_reward | (idle.sum() > 2 and self.rewards is None))
        bounding &= not (marked or (idle[1:] & idle[:-1]).any())
        if count := np.count_nonzero(bounding[1:-1]):
            self.notes.append(f"rows with no action read as breaks between episodes: {count:,}")
        if self.late_action:
            self.starts[1:] |= self.ended[:-1] | bounding[1:]
            self.notes.append("each row holds the action that led to it, and is read so")
        else:
            final = np.r_[self.starts[1:], True] & bool(roles.episode)
            # A copy of a vector environment may stop one row after an ending, by chance.
            follows = (final | idle)[1:][self.ended[:-1] & ~self.starts[1:]]
            closing = idle | (final & (2 * follows.sum() >= len(follows)))
            closing[resets] = True
            self.starts[1:] |= self.ended[:-1] & ~closing[1:]
            self.starts[2:] |= self.ended[:-2] & closing[1:-1]
            self.starts[1:] |= bounding[:-1]
        usable = np.r_[linked & ~self.starts[1:], False]
        arrived = np.r_[False, usable[:-1]]
        self.late_reward = self.late_action or bool(no_reward[self.starts].all())
        if self.late_reward and not self.late_action:
            self.notes.append("each row holds the reward for reaching it, and is read so")
        self._require(
            arrived if self.late_action else usable, arrived if self.late_reward else usable
        )
        return usable

    def _cut_at_repeats(self, linked: Mask) -> None:
        """A row that was written twice, time and all, is not a step that changed nothing."""
        if (times := self.roles.timeline.times) is not None:
            rows = np.flatnonzero(linked & (np.diff(times[self.index]) == 0))
            if len(rows) < len(linked) / 10:
                linked[rows] = np.any([x[rows] != x[rows + 1] for x in self.series.values()], 0)

    def _unmarked_resets(self, linked: Mask) -> Rows:
        """Start an episode after each step that is a reset, and return those steps."""
        rows = np.arange(min(len(self.order), 20_000))
        acted = ~(self.idle | self.bad.rows())[rows]
        if not acted.any() or not self.request.guesses("resets"):
            return rows[:0]
        known = values.amounts(self._actions(rows[acted])[0])
        amounts = np.full((len(rows), known.shape[1]), np.nan)
        amounts[acted] = known
        marks = np.flatnonzero(self.starts[1:] | self.ended[:-1])
        resets = find_resets([*self.series.values()], self.periods, linked, amounts, marks)
        if len(resets):
            where = self.table.place(self.roles.action[0], self.order[resets[0] + 1])
            self.notes.append(f"jumps read as resets: {len(resets):,}, the first on {where}")
            resets = np.union1d(resets, self._take_ids(np.union1d(resets, marks)))
            self.starts[resets + 1] = True
        return resets

    def _take_ids(self, breaks: Rows) -> Rows:
        """Take from the state what only numbers the runs, and return the steps at which it does."""
        roles, steps = self.roles, breaks[:0]
        for column in [c for c in roles.doubtful if c in roles.state]:
            changes = np.diff(column.numbers[self.index])
            at = np.flatnonzero(changes)
            counts = len(at) and (changes[at] == 1).all() and len(roles.state) > 1
            if counts and np.isin(at, breaks).mean() >= 0.5:
                place = self.names.index(column.name)
                vars(self).pop("states", None)
                self.periods = np.delete(self.periods, place)
                del self.names[place], self.series[column.name]
                roles.state.remove(column)
                roles.episode.append(column)
                steps = np.union1d(steps, at)
        return steps

    def _is_late(self, linked: Mask, hinted: bool) -> bool:
        if self.request.late_action is not None:
            return self.request.late_action
        sound = ~self.idle & ~self.bad.rows()
        steps = linked & sound[:-1] & sound[1:]
        rows = np.flatnonzero(steps[:-1] & steps[1:]) + 1
        rows = rows[:: len(rows) // 2000 + 1]
        if len(rows) == 0:
            return hinted
        own, following = np.split(values.amounts(self._actions(np.r_[rows, rows + 1])[0]), 2)
        before = self.states[rows]
        changes = short_way(self.states[rows + 1] - before, self.periods)
        earlier = short_way(before - self.states[rows - 1], self.periods)
        return action_comes_late(before, changes, own, following, earlier, hinted)

    def _endings(self, rewards: Floats | None) -> tuple[Mask, Mask]:
        """Return terminated and truncated, and move an ending's own reward to its last step."""
        first, second = self.first, self.second
        breaks = (self.starts | self.roles.timeline.gaps)[first[1:]] | (np.diff(first) > 1)
        last = np.r_[breaks, True]
        terminated, truncated, done = (
            last & (self.flags[flag][first] | self.flags[flag][second])
            for flag in ("terminated", "truncated", "done")
        )
        given = {flag for flag, columns in self.roles.flags.items() if columns} - {"first"}
        if rewards is not None and self.rewards is not None:
            ordinary, unused = rewards[~last], self.rewards[second]
            filler = self.idle[second] & (unused == 0)
            moved = last & ~self.ended[first] & ~filler & _stands_out(unused, ordinary)
            if not given and last.sum() > 1 and self.request.guesses("endings"):
                done = moved | (last & _stands_out(rewards, ordinary))
        if "terminated" not in given:
            terminated = done & ~truncated
            if "truncated" not in given and done.any() and self.request.guesses("endings"):
                terminated &= ~self._timed_out(done, last, by_reward=not given)
        if not given and terminated.any():
            self.notes.append("a reward that only last steps earn marks a termination")
        if rewards is not None and self.rewards is not None:
            moved &= terminated | (unused != 0)  # a final score counts at a time-out too
            rewards[moved] = unused[moved]
        last[-1] = done[-1] or not given  # a log that flags its ends may stop in mid-episode
        return terminated, truncated | (last & ~terminated)

    def _timed_out(self, done: Mask, last: Mask, by_reward: bool) -> Mask:
        """Mark the ends of the longest episodes, if they share a length or it is a round one."""
        episodes = np.cumsum(self.starts) - 1
        lengths = np.bincount(episodes)[episodes[self.first]]
        longest = lengths[last].max()
        full = last & (lengths == longest)
        is_limit = full.sum() > 1 or longest % 50 == 0
        is_goal = by_reward and not done[full].all() and not full[last].all()
        if longest < _SHORTEST_LIMIT or not is_limit or is_goal:
            return np.zeros_like(done)
        if (full & done).any():
            self.notes.append(f"episodes that end after {longest:,} rows are read as timed out")
        return full


def _stands_out(rewards: Floats, ordinary: Floats) -> Mask:
    """Mark rewards that lie further outside the ordinary ones than those are spread."""
    if len(ordinary) == 0 or (len(ordinary) < _SHORTEST_LIMIT and np.ptp(ordinary) > 0):
        return np.zeros(len(rewards), dtype=bool)
    low, high = ordinary.min(), ordinary.max()
    return (rewards > 2 * high - low) | (rewards < 2 * low - high)


def _compacted(matrix: Floats, rows: Rows) -> Floats:
    """Return matrix[rows], for rows that ascend, in the matrix's own memory."""
    for start in range(0, len(rows), 8192):
        if (block := rows[start : start + 8192])[-1] >= start + len(block):
            matrix[start : start + len(block)] = matrix.take(block, axis=0)
    return matrix[: len(rows)]
