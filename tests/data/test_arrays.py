import gymnasium as gym
import minari
import numpy as np
import polars as pl
import pytest
from minari.data_collector import EpisodeBuffer

from tdoffline import learn
from tdoffline.core.errors import DataError
from tests.data.forms import Q, q_of

D4RL = {
    "observations": np.array([[0], [0], [1], [1]], np.float32),
    "actions": np.array([1, 0, 0, 1]),
    "rewards": np.array([-1.25, 0.5, 2, 4], ">f4"),
    "terminals": np.array([0, 0, 1, 1], bool),
    "timeouts": np.zeros(4, bool),
    "metadata/algorithm": np.array("SAC"),
}


@pytest.mark.parametrize("more", [{}, {"next_observations": np.array([[0], [1], [0], [0]])}])
def test_d4rl(more, tmp_path):
    np.savez_compressed(tmp_path / "log.npz", **D4RL, **more)
    assert q_of(tmp_path / "log.npz") == Q


def test_nothing_is_unpickled(tmp_path):
    class Marks:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    objects = np.array([Marks()] * 4)
    np.savez(tmp_path / "log.npz", **D4RL, infos=objects)
    assert q_of(tmp_path / "log.npz") == Q
    np.savez(tmp_path / "log.npz", **D4RL | {"actions": objects})
    with pytest.raises(DataError, match=r"'actions'.*never unpickled"):
        learn(tmp_path / "log.npz")
    assert not (tmp_path / "unpickled").exists()


def test_arrays_of_different_lengths_are_refused(tmp_path):
    np.savez(tmp_path / "log.npz", **D4RL | {"rewards": np.zeros(3)})
    with pytest.raises(DataError, match="rewards has 3"):
        learn(tmp_path / "log.npz")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("game", ["FrozenLake-v1", "Blackjack-v1"])
def test_minari_gives_the_steps_that_were_taken(game, storage, tmp_path, monkeypatch):
    if storage == "hdf5":
        pytest.importorskip("h5py")
    home = tmp_path / ".minari" / "datasets"
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(home))
    env = gym.make(game, max_episode_steps=4)
    env.action_space.seed(0)
    rows, buffers = [], []
    for seed in range(12):
        state, over, steps = env.reset(seed=seed)[0], False, []
        while not over:
            action = env.action_space.sample()
            following, reward, terminated, truncated, _ = env.step(action)
            steps.append((state, action, reward, following, terminated, truncated))
            state, over = following, terminated or truncated
        states, actions, rewards, _, ends, cuts = map(list, zip(*steps, strict=True))
        seen = np.array([*states, state])
        buffers.append(
            EpisodeBuffer(
                observations=tuple(seen.T) if seen.ndim > 1 else seen,
                actions=actions,
                rewards=rewards,
                terminations=ends,
                truncations=cuts,
            )
        )
        rows += steps
    minari.create_dataset_from_buffers("games/mine-v0", buffers, env=env, data_format=storage)

    def label(state):
        return dict(zip("012", state, strict=True)) if isinstance(state, tuple) else state

    names = ["state", "action", "reward", "next_state", "terminated", "truncated"]
    plain = [(label(s), int(a), float(r), label(n), *ends) for s, a, r, n, *ends in rows]
    expected = q_of(pl.DataFrame(plain, names, orient="row"))
    folder = home / "games" / "mine-v0"
    for source in ["games/mine-v0", folder, folder / "data", folder.parent]:
        assert q_of(source) == expected
