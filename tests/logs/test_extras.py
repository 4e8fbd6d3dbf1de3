"""What logs hold beside true steps: resets, padding, ids, indices and copies of the action."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from holler import Agent, collect, read_log


def mass(rows=100, seed=0, start=(0.0, 0.0), law=None):
    """A damped mass, pushed at random or by a law."""
    rng, (pos, vel), table = np.random.default_rng(seed), start, []
    for _ in range(rows):
        table.append((pos, vel, push := law(pos, vel) if law else rng.uniform(-1, 1)))
        pos, vel = pos + 0.1 * vel, 0.95 * vel - 0.1 * pos + 0.2 * push
    return pd.DataFrame(table, columns=["pos", "vel", "action"])


def assert_true_steps(log, lengths):
    assert log.episode_lengths.tolist() == lengths
    np.testing.assert_allclose(log.changes[:, 0], 0.1 * log.observations[:, 1], atol=1e-9)


def vector_log(task, mode, seed):
    """Step three copies by hand. Return arrays (steps, copies, ...), and which steps are true."""
    rng, copies = np.random.default_rng(seed), []
    for copy in range(3):
        env, rows, over = gym.make(task, max_episode_steps=30), [], False
        env.action_space.seed(seed + copy)
        obs = env.reset(seed=int(rng.integers(99)))[0]
        for _ in range(150):
            action, true = env.action_space.sample(), not over
            after, reward, *flags, _ = env.step(action) if true else (env.reset()[0], 0, 0, 0, 0)
            over = any(flags)
            if over and mode == "SameStep":
                after, over, true = env.reset()[0], False, False
            rows.append((np.ravel(obs), action, np.ravel(after), reward, *flags, true))
            obs = after
        copies.append(rows)
    names = ["obs", "action", "next_obs", "reward", "terminated", "truncated", "true"]
    arrays = {n: np.array([[r[i] for r in c] for c in copies]) for i, n in enumerate(names)}
    return {n: a.swapaxes(0, 1) for n, a in arrays.items() if n != "true"}, arrays["true"].T


def pairs(before, after):
    return sorted(map(tuple, np.hstack([before, after]).tolist()))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("without", [(), ("next_obs",), ("reward",), ("next_obs", "reward")])
def test_no_step_spans_an_autoreset(tmp_path, task, mode, without, seed):
    arrays, true = vector_log(task, mode, seed)
    np.savez(tmp_path / "log.npz", **{k: v for k, v in arrays.items() if k not in without})
    log = read_log(tmp_path / "log.npz")
    true[-1] &= "next_obs" not in without
    expected = pairs(arrays["obs"][true], arrays["next_obs"][true])
    assert pairs(log.observations, log.next_observations) == expected
    if mode == "NextStep":
        assert log.terminated.sum() == arrays["terminated"][true].sum()


@pytest.mark.parametrize("form", ["in turns", "numbered"])
def test_autoresets_in_rows(form):
    arrays, true = vector_log("CartPole-v1", "NextStep", 0)
    rows = pd.DataFrame({k: list(v.reshape(450, *v.shape[2:])) for k, v in arrays.items()})
    if form == "numbered":
        ended = arrays["terminated"] | arrays["truncated"]
        rows = rows.assign(env=np.arange(450) % 3, episode=(ended.cumsum(0) - ended).ravel())
    log = read_log(rows)
    expected = pairs(arrays["obs"][true], arrays["next_obs"][true])
    assert pairs(log.observations, log.next_observations) == expected


def test_a_rig_that_runs_on_through_its_time_outs_loses_no_step():
    rig = mass(301).assign(reward=0, truncated=np.arange(301) % 50 == 49)
    rig = rig.join(rig[["pos", "vel"]].shift(-1).add_prefix("next_"))[:-1]
    assert_true_steps(read_log(rig), [50] * 6)


@pytest.mark.parametrize("filler", [0, np.nan])
@pytest.mark.parametrize("name", ["action_is_pad", "padding", "mask", "valid"])
@pytest.mark.parametrize("in_turns", [False, True])
def test_padding_is_left_out(name, filler, in_turns):
    parts = []
    for run, real in enumerate((100, 30, 20)):
        part, pad = mass(seed=run), np.arange(100) >= real
        part[pad] = filler
        parts.append(part.assign(run=run, step=range(100), **{name: pad == ("pad" in name)}))
    rig = pd.concat(parts)
    log = read_log(rig.sort_index(kind="stable") if in_turns else rig)
    assert log.names == ("pos", "vel")
    assert_true_steps(log, [99, 29, 19])


def test_padding_cuts_an_episode_and_errors_still_name_the_row():
    rig = mass().assign(is_pad=np.arange(100) // 10 == 4)
    assert_true_steps(read_log(rig), [39, 49])
    with pytest.raises(ValueError, match="row 70, column 'pos' has no value"):
        read_log(rig.assign(pos=rig.pos.drop(70)))
    with pytest.raises(ValueError, match="every row is padding"):
        read_log(rig.assign(is_pad=True))


def test_a_valid_light_on_real_rows_is_a_sensor():
    log = read_log(mass().assign(valid=np.arange(100) // 10 % 2))
    assert (len(log), log.names[-1]) == (99, "valid")


@pytest.mark.parametrize("mark", ["episode", "truncated", "time"])
def test_restarts_inside_marked_episodes(mark):
    rig, row = pd.concat([mass(seed=i, start=(3, -3)) for i in range(6)]), np.arange(600)
    marks = {"episode": row // 300, "truncated": row % 300 == 299, "time": row % 300}
    assert_true_steps(read_log(rig.assign(**{mark: marks[mark]})), [99] * 6)


@pytest.mark.parametrize("name", ["subject", "Participant No", "robot_id", "Proband"])
def test_who_was_measured_is_an_id(name):
    runs = [mass(seed=i, start=(3 * i, -i)).assign(**{name: i + 1}) for i in range(3)]
    log = read_log(pd.concat(runs))
    assert log.names == ("pos", "vel")
    assert_true_steps(log, [99] * 3)


@pytest.mark.parametrize("saves", [1, 2])
def test_a_pattern_takes_no_index_and_no_clock(tmp_path, saves):
    rig = mass().rename(columns={"action": "u"}).assign(uptime=np.arange(100) / 10)
    for _ in range(saves):
        rig.to_csv(tmp_path / "log.csv")
        rig = pd.read_csv(tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv", "u*")
    assert (log.action_names, log.names) == (("u",), ("pos", "vel"))


@pytest.mark.parametrize("copy", [lambda u: u, lambda u: u.round(2), lambda u: (255 * u).round()])
def test_a_copy_of_the_action_is_no_sensor(copy, capsys):
    rig = mass().assign(applied=lambda rig: copy(rig.action))
    assert read_log(rig, verbose=True).names == ("pos", "vel")
    assert "applied: a copy of the action" in capsys.readouterr().out
    assert read_log(rig, state="pos,applied").names == ("pos", "applied")


def test_a_relay_that_repeats_a_word_is_no_sensor():
    rig = mass().assign(relay=lambda rig: rig.action > 0)
    assert read_log(rig.assign(action=np.where(rig.relay, "up", "down"))).names == ("pos", "vel")


@pytest.mark.parametrize("gain", [-0.8, 0.3])
def test_a_sensor_that_drives_the_action_is_no_copy(gain):
    assert read_log(mass(start=(1, 0), law=lambda pos, _: gain * pos)).names == ("pos", "vel")


def test_the_last_action_is_no_copy():
    rig = mass().assign(applied=lambda rig: rig.action.shift(fill_value=0))
    assert read_log(rig).names == ("pos", "vel", "applied")


def test_the_account_says_which_action_never_changes(capsys):
    read_log(mass().assign(fan=1), ["action", "fan"], verbose=True)
    account = capsys.readouterr().out
    assert "fan never changes" in account
    assert "action never changes" not in account


def test_several_stepped_actions_are_numbers_that_an_agent_takes():
    levels = np.random.default_rng(0).choice([0, 50, 100], (100, 2))
    rig = mass().drop(columns="action").assign(u1=levels[:, 0], u2=levels[:, 1], reward=-1)
    log, env = read_log(rig, "u*"), gym.Env()
    env.observation_space, env.action_space = (
        gym.spaces.Box(*ends, (2,)) for ends in ((-9, 9), (0, 100))
    )
    np.testing.assert_array_equal(Agent(env).ingest(log).experience.actions, levels[:-1])
    labels = read_log(rig, "u*", discrete=True).actions
    assert labels.tolist() == [f"{a}, {b}" for a, b in levels[:-1]]


@pytest.mark.parametrize("code", [-999, 32767, 9.9e37])
def test_codes_for_no_reading_are_bad_cells(code):
    rig = mass()
    rig.loc[40, "vel"] = code
    with pytest.raises(ValueError, match="row 40, column 'vel'"):
        read_log(rig)
    assert_true_steps(read_log(rig, skip_bad_rows=True), [39, 58])


@pytest.mark.parametrize(("rows", "seed"), [(1000, 1), (2500, 11)])
def test_short_episodes_hold_no_resets(rows, seed):
    steps = collect("holler/CartPole-v1", steps=rows, seed=seed, policy="persistent")
    rig = pd.DataFrame(steps.observations).add_prefix("x")
    log = read_log(rig.assign(action=steps.actions, episode=steps.episodes))
    assert log.episode_lengths.tolist() == (steps.episode_lengths - 1).tolist()
