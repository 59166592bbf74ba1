import functools

import gymnasium as gym
import numpy as np
import polars as pl
import pytest

from tdoffline import inspect, learn
from tests.data.logs import cut_up, linked, values

ENVS = {
    "lake": ("FrozenLake-v1", {}),
    "taxi": ("Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3", {"max_episode_steps": 30}),
    "blackjack": ("Blackjack-v1", {}),
    "open floor": ("FrozenLake-v1", {"desc": ["SFFF", "FFFF", "FFFF"], "max_episode_steps": 12}),
}
COPIES = 3


@functools.cache
def vector_log(name, mode, steps=400):
    """What a plain loop over a vector environment writes down. `reset` is the truth."""
    env_id, options = ENVS[name]
    makers = [lambda: gym.wrappers.FlattenObservation(gym.make(env_id, **options))] * COPIES
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode[mode])
    envs.action_space.seed(0)

    def ids(observations):
        return np.array(
            [sum(int(at) * 64**k for k, at in enumerate(o.nonzero()[0])) for o in observations]
        )

    state, rows = ids(envs.reset(seed=0)[0]), []
    ended, episode, step = np.zeros(COPIES, bool), np.zeros(COPIES, int), np.zeros(COPIES, int)
    for _ in range(steps):
        action = envs.action_space.sample()
        seen, reward, terminated, truncated, _ = envs.step(action)
        rows.append(
            {
                "env": np.arange(COPIES),
                "episode": episode,
                "step": step,
                "state": state,
                "action": action,
                "reward": reward,
                "next_state": ids(seen),
                "terminated": terminated,
                "truncated": truncated,
                "reset": ended & (mode == "NEXT_STEP"),
            }
        )
        state, ended = ids(seen), terminated | truncated
        episode, step = episode + ended, (step + 1) * ~ended
    return pl.DataFrame({key: np.concatenate([row[key] for row in rows]) for key in rows[0]})


def clean(log):
    """The true transitions, episode by episode."""
    real = log.filter(~pl.col("reset")).sort("env", maintain_order=True)
    return real.with_columns(episode=pl.col("env") * 10**6 + pl.col("episode")).drop("env", "reset")


LAYOUTS = {
    "in turns": lambda log: log.drop("env", "episode", "step"),
    "in turns, over files": lambda log: cut_up(log.drop("env", "episode", "step"), 0),
    "env column": lambda log: log.drop("episode", "step"),
    "episodes counted per copy": lambda log: log,
    "unique episodes": lambda log: log.with_columns(
        episode=pl.col("episode") * COPIES + pl.col("env")
    ).drop("env"),
    "copy by copy": lambda log: log.sort("env", maintain_order=True).drop("env", "episode"),
}


@pytest.mark.parametrize("name", ENVS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
def test_exactly_the_auto_reset_rows_are_left_out(name, layout, mode):
    log = vector_log(name, mode)
    data = LAYOUTS[layout](log)
    assert linked(data) == linked(clean(log))
    model = learn(data, gamma=0.9)
    assert values(model) == pytest.approx(values(learn(clean(log), gamma=0.9)))
    assert (model.rows, model.rows_left_out) == (len(log), log["reset"].sum())
    assert any("auto-reset" in note for note in model.notes) == (mode == "NEXT_STEP")


@pytest.mark.parametrize("name", ["lake", "taxi"])
@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
def test_episodes_written_whole_as_they_finish(name, mode):
    log = vector_log(name, mode)
    finish = pl.col("index").max().over("env", "episode")
    flushed = log.with_row_index().sort(finish, "index").with_columns(episode=finish).drop("env")
    assert linked(flushed) == linked(clean(log))


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "sarsa"},
        {"algo": "td-lambda"},
        {"algo": "double-q"},
        {"alpha": 0.5},
        {"alpha": 0.5, "unlogged": "allow"},
    ],
    ids=str,
)
def test_no_method_sees_a_reset(options):
    log = vector_log("lake", "NEXT_STEP")
    model = learn(log.drop("env", "episode", "step"), gamma=0.9, **options)
    assert model.table["visits"].sum() == len(clean(log))


@pytest.mark.parametrize("name", ["lake", "taxi"])
@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
def test_a_trajectory_table_loses_its_resets_too(name, mode):
    log = vector_log(name, mode)
    model = learn(log.drop("next_state", "episode", "step"), gamma=0.9)
    expected = learn(clean(log).drop("next_state"), gamma=0.9)
    assert values(model) == pytest.approx(values(expected))


def test_inspect_finds_no_fault_in_a_vector_log():
    log = vector_log("lake", "NEXT_STEP")
    found = inspect(log)
    assert (found.faults, found.terminated) == (0, log["terminated"].sum())


@pytest.mark.parametrize("flag", ["truncated", "done"])
@pytest.mark.parametrize(("states", "paid"), [(3, 0.0), (25, 0.0), (25, 0.02), (2000, 0.001)])
def test_a_continuing_log_chopped_by_a_time_limit_loses_nothing(flag, states, paid):
    for seed in range(10):
        random = np.random.default_rng(seed)
        rows = int(random.choice([60, 600, 6000]))
        action = random.integers(2, size=rows)
        walk = np.append(0, np.cumsum(2 * action - random.integers(2, size=rows))) % states
        frame = pl.DataFrame(
            {
                "state": walk[:-1],
                "action": action,
                "reward": random.random(rows) < paid,
                "next_state": walk[1:],
                flag: np.arange(rows) % 20 == 19,
            }
        )
        assert learn(frame, gamma=0.5).rows_left_out == 0


def test_one_reset_in_a_short_log_is_found():
    steps = {"s": list("ABTAB"), "a": 0, "r": [0, 1, 0, 0, 1], "sp": list("BTABT")}
    model = learn(pl.DataFrame({**steps, "terminated": [0, 1, 0, 0, 1]}), gamma=0.5)
    assert values(model) == pytest.approx({("A", 0): 0.5, ("B", 0): 1})


def test_a_start_that_is_never_seen_again_is_not_taken_for_a_reset():
    games = {"s": [0, 1] * 50, "a": 0, "r": [0, 1] * 50, "sp": [1, 0] * 50, "done": [0, 1] * 50}
    assert learn(pl.DataFrame(games)).rows_left_out == 0
