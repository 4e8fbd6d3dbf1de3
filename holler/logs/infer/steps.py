"""Join rows into steps, and say how each episode ends."""

import re
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.faults import coded_readings, dropouts
from holler.data.transitions import Transitions, find_period, may_wrap, short_way
from holler.logs.cells import ABSENT
from holler.logs.infer import values
from holler.logs.infer.resets import find_autoresets, find_resets, find_sequels
from holler.logs.infer.roles import Roles
from holler.logs.request import Request
from holler.logs.table import Column, Mask, Rows, Table

_SHORTEST_LIMIT = 10  # steps; shorter episodes share a length by chance
_FIRST_ROWS = 20_000  # whose actions show which jumps are only responses to them
_RARE = 0.05  # of the rows; what is commoner is a habit of the rig or its logger, and no mishap
_BRIEF, _DEAD_TIME = 3, 30  # rows
_CUT = re.compile("time|limit|trunc|abort|stop", re.IGNORECASE)


class StepFinder:
    """The steps in a table whose rows are in order.

    Each mask is over the rows: `starts` marks those that begin an episode, `ended` those with a
    flag, `idle` those with no action, and `steps` those from which a step is taken.
    """

    def __init__(self, table: Table, roles: Roles, request: Request) -> None:
        self.table, self.roles, self.request, self.notes = table, roles, request, table.notes
        self.bad: dict[Column, Mask] = {}  # the cells that a step needs and cannot have
        self.sound = np.ones(table.rows, dtype=bool)  # the rows with none
        self.flags = self._flags()
        self.ended = self.flags["terminated"] | self.flags["truncated"] | self.flags["done"]
        self.idle = np.all([column.blank for column in roles.action], axis=0)
        self.starts, self.gaps = roles.timeline.starts | self.flags["first"], roles.timeline.gaps
        self.series = values.readings(roles.state, roles.next_state)
        self.afters = values.readings(roles.next_state, roles.state) if roles.next_state else {}
        self.late_action = self.late_reward = False
        self.rewards = self._rewards()
        self._check_readings(roles.state, self.sound.copy())
        for column in roles.action:
            self._spoil(column, column.unusable & ~self.idle)
        *_, last = table.columns.values()  # where a line is short, any cell may be the lost one
        if last.name in roles.left_out and last.cells.dtype.kind == "O":
            short = last.cells.isin([ABSENT]).to_numpy() & ~self.idle
            self._spoil(last, short & (short.sum() < 2 + _RARE * len(short)))  # or it is optional
        if roles.timeline.times is not None:
            self._spoil(roles.timeline.columns[0], np.isnan(roles.timeline.times) & ~self.idle)
        usable = self._own_next_states() if self.afters else self._next_rows()
        edges = self.starts | ~_next(~self.starts)
        for column in roles.state + roles.next_state if request.guesses("codes") else ():
            if column.kind == "numbers" and not self.periods.get(column.name):
                self._check_dropouts(column, edges)
        if self.bad and not request.skip_bad_rows:
            raise values.bad_cells(table, self.bad)
        if self.bad:
            where = table.place(next(iter(self.bad)), int(self.sound.argmin()))
            count = np.count_nonzero(~self.sound)
            self.notes.append(f"rows left out for bad cells: {count:,}, the first on {where}")
        # The row below holds a step's next state or, if it brings its own, may close its episode.
        self.uses_next = _next(self.sound & ~usable & ~self.starts if self.afters else self.sound)
        self.steps = usable & self.sound if self.afters else usable & self.sound & self.uses_next
        if not self.steps.any():
            raise ValueError("the log is too short: no row has a next state in its episode")

    def transitions(self) -> Transitions:
        """Build the result, which uses up the table."""
        steps, later = self.steps, _previous(self.steps)
        actions, action_names = self._actions(later if self.late_action else steps)
        earning = later if self.late_reward else steps
        rewards = None if self.rewards is None else self.rewards[earning]
        terminated, truncated = self._endings(rewards)
        names, period = tuple(self.series), self.request.period or self.roles.timeline.period
        for column in [*self.table.columns.values(), *self.table.parts]:
            column.release()  # so that only `series` and `afters` hold the readings
        self.roles.timeline.times = None
        before, after = self._states()
        return object.__new__(Transitions)._adopt(
            observations=before,
            actions=actions,
            next_observations=after,
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            names=names,
            periods=np.array([self.periods[name] for name in names]),
            action_names=tuple(action_names),
            period=period,
        )

    def _states(self) -> tuple[Floats, Floats]:
        """Return the observations and the next ones, with no reading held three times at once."""
        steps, series = self.steps, self.series
        if self.afters:
            return values.moved(series, steps), values.moved(self.afters, steps)
        last = steps & ~_next(steps)
        if np.count_nonzero(last) == 1:  # one unbroken run need not even be held twice
            states = values.moved(series, steps | _previous(steps))
            return states[:-1], states[1:]
        finals = values.moved(dict(series), _previous(last))
        after = np.roll(before := values.moved(series, steps), -1, axis=0)
        after[last[steps]] = finals
        return before, after

    def _actions(self, rows: Rows | Mask) -> tuple[NDArray[Any], list[str]]:
        discrete = self.request.discrete
        if discrete is None and len(self.roles.action) == 1:  # several stay numbers, unless asked
            discrete = self.table.discrete
        return values.action_array(self.roles.action, rows, discrete)

    def _amounts(self, rows: int) -> Floats:
        """The actions of so many rows as numbers, with NaN where there is none."""
        if not (acted := (~self.idle & self.sound)[:rows]).any():
            return np.empty((len(acted), 0))
        known = values.amounts(self._actions(np.flatnonzero(acted))[0])
        return np.where(acted[:, None], known[np.cumsum(acted) - 1], np.nan)

    def _spoil(self, column: Column, bad: Mask) -> None:
        if bad.any():
            self.bad[column] = bad | self.bad.get(column, False)
            self.sound &= ~bad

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
                    self._spoil(column, ~(np.isin(column.numbers, (0, 1)) | column.blank))
                    raised[flag] |= column.numbers == 1
        return raised

    def _rewards(self) -> Floats | None:
        if (column := self.roles.reward) is None:
            return None
        if column.kind not in ("numbers", "switch"):
            raise ValueError(f"the reward column {column.name!r} holds text: {column.sample[0]!r}")
        self._spoil(column, column.unusable & ~column.blank)
        if column.blank.mean() <= 0.5 or not self.request.guesses("blanks"):
            return column.numbers
        self.notes.append(f"{column.name} is mostly empty, and an empty cell is read as 0")
        return np.where(column.blank, 0.0, column.numbers)

    def _check_readings(self, columns: list[Column], needed: Mask) -> None:
        """Note the sensors' unusable cells, and their codes for no reading."""
        for column in columns:
            self._spoil(column, column.unusable & needed)
            if column.kind == "numbers" and self.request.guesses("codes"):
                self._spoil(column, coded_readings(column.numbers, column.extremes) & needed)

    def _check_dropouts(self, column: Column, edges: Mask) -> None:
        """Note where a sensor drops out, unless the action has switched it off."""
        if not len(at := dropouts(x := column.numbers, column.extremes, edges)):
            return
        offs = [off for off in self._amounts(len(x)).T <= 0 if off.sum() <= 2 * np.sum(x == 0)]
        if any(off.take(at - lag, mode="clip").all() for off in offs for lag in range(_DEAD_TIME)):
            return
        is_brief = len(at) < 2 + _RARE * len(x) and _BRIEF not in at[_BRIEF:] - at[:-_BRIEF]
        is_bad = is_brief | (x[at] < 0) | (x[at] % 1 > 0)  # a motor may well stop for a while
        self._spoil(column, np.isin(np.arange(len(x)), at[is_bad]))
        for row in at[~is_bad][:1]:
            where = self.table.place(column, row)
            self.notes.append(f"{column.name} leaps to {x[row]:g} on {where}, and may drop out")

    def _find_periods(self, steps: Mask) -> None:
        """Find each angle's full turn. A column that wraps leaps across most of one."""
        self.periods = dict.fromkeys(self.series, 0.0)
        pairs = zip_longest(self.roles.state, self.roles.next_state)
        for column, twin in pairs if self.request.guesses("angles") else ():
            x = column.numbers if column.kind == "numbers" else np.zeros(0)
            if len(x) and (twin or np.isnan(column.extremes).any() or may_wrap(column.extremes)):
                changes = twin.numbers - x if twin else np.diff(x)
                if (changes > np.pi).any() or (changes < -np.pi).any():  # half the smallest turn
                    self.periods[column.name] = find_period(x, changes[steps[: len(changes)]])

    def _require(self, acting: Mask, rewarded: Mask) -> None:
        self._spoil(self.roles.action[0], acting & self.idle)
        if self.roles.reward and self.rewards is not None:
            self._spoil(self.roles.reward, rewarded & np.isnan(self.rewards))

    def _own_next_states(self) -> Mask:
        """Mark the rows that are steps, where each brings its next state."""
        if self.roles.timeline.scrambled:  # a shuffled buffer: its counters say nothing of episodes
            self.starts[1:] = False
        last = self.ended | ~_next(~(self.starts | self.gaps))
        blank = np.all([column.blank for column in self.roles.next_state], axis=0)
        usable = ~(blank & (last | self.idle))
        afters = [*self.afters.values()]
        sequels = find_sequels([*self.series.values()], afters, self.ended)
        resets, overwritten = self._autoresets(afters, sequels)
        usable[resets] = usable[overwritten] = False
        self.starts[resets] = True
        self.table.tally("last steps whose next state is a new start", len(overwritten))
        self._check_readings(self.roles.next_state, usable)
        self._require(usable, usable)
        self.starts |= _previous(self.ended) & usable
        self._find_periods(usable)
        return usable

    def _autoresets(self, afters: list[Floats], sequels: Rows) -> tuple[Rows, Rows]:
        """Start an episode after each row that only resets, and return `find_autoresets`."""
        if not self.request.guesses("resets") or not (sequels >= 0).any():
            return sequels[:0], sequels[:0]
        ended = self.ended[: len(afters[0])]
        states = [*self.series.values()]
        resets, overwritten = find_autoresets(states, afters, ended, self.rewards, sequels)
        self.starts[1:][resets[resets + 1 < len(self.starts)]] = True
        self.table.tally("rows that only reset a vector environment", len(resets))
        return resets, overwritten

    def _next_rows(self) -> Mask:
        """Mark the rows from which a step leads to the row below."""
        roles, idle, ended = self.roles, self.idle, self.ended
        if roles.timeline.scrambled:
            raise ValueError(
                f"{roles.timeline.columns[0].name!r} is out of order and repeats, so the rows "
                "cannot be sorted; name the episode column"
            )
        linked = _next(~(self.starts | self.gaps))
        sequels = np.flatnonzero(ended[:-1]) + 1
        sequels[idle[sequels] | (sequels == len(idle) - 1)] = -1
        resets = self._autoresets([x[1:] for x in self.series.values()], sequels)[0]
        linked[resets] = False
        self._find_periods(linked & ~ended)
        marked = self.starts[1:].any() or ended[:-1].any()
        # The row after an ending may only close its episode.
        linked[self._unmarked_resets((linked & ~ended & ~_previous(ended))[:-1])] = False
        reads_blanks = self.request.guesses("blanks")
        hinted = reads_blanks and bool(idle[self.starts | _previous(ended)].all())
        self.late_action = self._is_late(linked & ~ended, hinted)
        no_reward = np.zeros_like(idle) if self.rewards is None else np.isnan(self.rewards)
        # A row with no action closes an episode, or opens one if actions are logged late. Where
        # ids or flags mark the episodes, such a row anywhere else has simply lost its action.
        bounding = idle if self.rewards is None and np.count_nonzero(idle) > 2 else idle & no_reward
        if marked or not reads_blanks or (idle & _next(idle)).any():
            bounding = np.zeros_like(idle)
        breaks = np.count_nonzero(bounding[1:-1])
        self.table.tally("rows with no action read as breaks between episodes", breaks)
        if self.late_action:
            self.starts |= _previous(ended) | bounding
            self.notes.append("each row holds the action that led to it, and is read so")
        else:
            final = ~_next(~self.starts) if roles.episode else np.zeros_like(idle)
            # A copy of a vector environment may stop one row after an ending, by chance.
            follows = (final | idle)[_previous(ended) & ~self.starts]
            closing = idle | final if 2 * follows.sum() >= len(follows) else idle.copy()
            closing[resets] = True
            closing &= _previous(ended)
            self.starts |= (_previous(ended) & ~closing) | _previous(closing | bounding)
        usable = linked & ~_next(self.starts)
        self.late_reward = self.late_action or (reads_blanks and bool(no_reward[self.starts].all()))
        if self.late_reward and not self.late_action:
            self.notes.append("each row holds the reward for reaching it, and is read so")
        lates = (self.late_action, self.late_reward)
        self._require(*(_previous(usable) if late else usable for late in lates))
        return usable

    def _unmarked_resets(self, linked: Mask) -> Rows:
        """Start an episode after each step that is a reset, and return those steps."""
        if not self.request.guesses("resets") or not (taken := self._amounts(_FIRST_ROWS)).size:
            return np.array([], np.intp)
        marks = np.flatnonzero(self.starts[1:] | self.ended[:-1])
        columns = [(x, self.periods[name]) for name, x in self.series.items()]
        if len(resets := find_resets(columns, linked, taken, marks)):
            where = self.table.place(self.roles.action[0], resets[0] + 1)
            self.notes.append(f"jumps read as resets: {len(resets):,}, the first on {where}")
            resets = np.union1d(resets, self._take_ids(np.union1d(resets, marks)))
            self.starts[resets + 1] = True
        return resets

    def _take_ids(self, breaks: Rows) -> Rows:
        """Take from the state what only numbers the runs, and return the steps at which it does."""
        roles, steps = self.roles, breaks[:0]
        for column in [c for c in roles.doubtful if c in roles.state]:
            at = np.flatnonzero(changes := np.diff(column.numbers))
            counts = len(at) and (changes[at] == 1).all() and len(roles.state) > 1
            if counts and np.isin(at, breaks).mean() >= 0.5 and self.request.guesses("episode"):
                del self.series[column.name]
                roles.state.remove(column)
                roles.episode.append(column)
                steps = np.union1d(steps, at)
        return steps

    def _is_late(self, linked: Mask, hinted: bool) -> bool:
        if self.request.late_action is not None:
            return self.request.late_action
        sound = ~self.idle & self.sound
        steps = linked & sound & _next(sound)
        rows = np.flatnonzero(steps & _previous(steps))
        if len(rows := rows[:: len(rows) // 2000 + 1]) == 0:
            return hinted
        own, following = np.split(values.amounts(self._actions(np.r_[rows, rows + 1])[0]), 2)
        states = np.array([x[rows + np.c_[-1:2]] for x in self.series.values()])
        periods = np.array([self.periods[name] for name in self.series])
        earlier, changes = (short_way(d.T, periods) for d in np.diff(states, axis=1).swapaxes(0, 1))
        return values.action_comes_late(states[:, 1].T, changes, own, following, earlier, hinted)

    def _endings(self, rewards: Floats | None) -> tuple[Mask, Mask]:
        """Return terminated and truncated, and move an ending's own reward to its last step."""
        is_end = self.steps & ~_next(self.steps & ~self.starts & ~self.gaps)
        last, ends = is_end[self.steps], np.flatnonzero(is_end)  # among steps, and among rows
        closing = ends + self.uses_next[ends]
        raised = {flag: rows[ends] | rows[closing] for flag, rows in self.flags.items()}
        terminated, truncated, done = raised["terminated"], raised["truncated"], raised["done"]
        given = {flag for flag, columns in self.roles.flags.items() if columns} - {"first"}
        if rewards is not None and self.rewards is not None:
            ordinary, unused = rewards[~last], self.rewards[closing]
            filler = self.idle[closing] & (unused == 0)
            moved = ~self.ended[ends] & ~filler & _stands_out(unused, ordinary)
            if not given and len(ends) > 1 and self.request.guesses("endings"):
                done = moved | _stands_out(rewards[last], ordinary)
        if "terminated" not in given:
            terminated = done & ~truncated
            if "truncated" not in given and done.any() and self.request.guesses("endings"):
                terminated &= ~self._timed_out(ends, done, by_reward=not given)
        if not given and terminated.any():
            self.notes.append("a reward that only last steps earn marks a termination")
        if rewards is not None and self.rewards is not None:
            moved &= terminated | (unused != 0)  # a final score counts at a time-out too
            rewards[last] = np.where(moved, unused, rewards[last])
        is_over = np.append(np.ones(len(ends) - 1, bool), done[-1] or not given)  # or it runs on
        flags = np.zeros((2, len(last)), dtype=bool)
        flags[:, np.flatnonzero(last)] = terminated, truncated | (is_over & ~terminated)
        return flags[0], flags[1]

    def _timed_out(self, ends: Rows, done: Mask, by_reward: bool) -> Mask:
        """Mark the longest episodes, if they share a length or it is a round one."""
        starts = np.flatnonzero(self.starts)
        lengths = np.diff(starts, append=self.table.rows)[starts.searchsorted(ends, "right") - 1]
        full = lengths == (longest := lengths.max())
        is_limit = full.sum() > 1 or longest % 50 == 0
        is_goal = by_reward and not done[full].all() and not full.all()
        if longest < _SHORTEST_LIMIT or not is_limit or is_goal:
            return np.zeros_like(done)
        if (full & done).any():
            self.notes.append(f"episodes that end after {longest:,} rows are read as timed out")
        return full


def _next(rows: Mask) -> Mask:
    """Give each row the mark of the one below it."""
    return np.append(rows[1:], False)


def _previous(rows: Mask) -> Mask:
    return np.append(False, rows[:-1])


def _stands_out(rewards: Floats, ordinary: Floats) -> Mask:
    """Mark rewards that lie further outside the ordinary ones than those are spread."""
    if len(ordinary) == 0 or (len(ordinary) < _SHORTEST_LIMIT and np.ptp(ordinary) > 0):
        return np.zeros(len(rewards), dtype=bool)
    low, high = ordinary.min(), ordinary.max()
    return (rewards > 2 * high - low) | (rewards < 2 * low - high)
