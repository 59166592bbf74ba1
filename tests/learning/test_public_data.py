"""Other people's logs and environments, against published and independently computed values."""

import json

import gymnasium
import numpy as np
import polars as pl
import pytest

import tdoffline

FIGURE_7_4_B = [
    [5.8, 5.6, 6.2, 6.5, 5.8],
    [6.5, 7.2, 8.0, 7.2, 6.5],
    [7.2, 8.0, 10.0, 8.0, 7.2],
    [8.0, 10.0, 10.0, 10.0, 8.0],
    [7.2, 9.0, 10.0, 9.0, 8.1],
]
OPTIMAL_ACTIONS = "D R D D DL  D D D D DL  RD RD D DL DL  R R S L L  U R U L L"


def state_values(model):
    return dict(model.by_state().select("state", "value").rows())


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_the_two_commands_give_zhaos_figure(cli):
    cli("collect")
    shown = cli("learn", "dataset.parquet", "-o", "model.parquet").stdout
    printed = shown.partition("Values\n")[2].splitlines()[:5]
    assert [[float(cell) for cell in line.split()] for line in printed] == FIGURE_7_4_B
    taken = pl.read_parquet("model.parquet").filter(probability=1)["action"]
    assert all("URDLS"[a] in best for a, best in zip(taken, OPTIMAL_ACTIONS.split(), strict=True))


def test_retrosheet(shared_data):
    folder = shared_data / "retrosheet-2016"
    log, known = pl.read_parquet(folder / "transitions.parquet"), expected(folder)

    def learned(rows, algo, **options):
        columns = {"episode": "half_inning"}
        return state_values(tdoffline.learn(rows, algo=algo, gamma=1, columns=columns, **options))

    assert learned(log, "td0") == pytest.approx(known["batch_td_all_rows"], abs=1e-6)
    assert learned(log, "mc") == pytest.approx(known["mc_every_visit_complete"], abs=1e-6)
    first = learned(log, "mc", first_visit=True)
    assert first == pytest.approx(known["mc_first_visit_complete"], abs=1e-6)
    changed = log.filter((pl.col("s") != pl.col("sp")) | (pl.col("r") != 0))
    assert learned(changed, "mc") == pytest.approx(known["published"]["values"], abs=1e-6)


def test_tic_tac_toe(shared_data):
    folder, empty = shared_data / "tictactoe", "." * 9
    known = expected(folder)
    table = tdoffline.learn(folder / "tictactoe.parquet", gamma=1).table
    q = dict(table.filter(state=empty).select("action", "q").rows())
    assert q == pytest.approx(known["q_star_empty_board_gamma1_logged_actions"], abs=1e-6)
    for algo, name in [("mc", "mc_empty_board"), ("td0", "batch_td_empty_board_gamma1")]:
        model = tdoffline.learn(folder / "tictactoe.parquet", algo=algo, gamma=1)
        assert state_values(model)[empty] == pytest.approx(known[name], abs=1e-6)


def play(model, env, episodes):
    action = dict(model.by_state().select("state", "action").rows())
    for seed in range(episodes):
        start = state = env.reset(seed=seed)[0]
        total, over = 0, False
        while not over:
            state, reward, terminated, truncated, _ = env.step(action[state])
            total, over = total + reward, terminated or truncated
        yield start, total


def test_the_taxi_policy_earns_the_optimal_return_in_gymnasium(tmp_path):
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    tdoffline.collect(env=name, steps=2_000_000, output=tmp_path / "taxi.parquet")
    env = gymnasium.make(name)
    best = np.zeros(500)
    for _ in range(30):
        outcomes = ([env.unwrapped.P[s][a][0] for a in range(6)] for s in range(500))
        best = [max(r + best[s2] * (not end) for _, s2, r, end in each) for each in outcomes]
    for start, total in play(tdoffline.learn(tmp_path / "taxi.parquet"), env, 200):
        assert total == best[start]


@pytest.mark.parametrize(("slippery", "least"), [(False, 1), (True, 0.75)])
def test_the_frozen_lake_policy_reaches_the_goal_at_gamma_1(tmp_path, slippery, least):
    log, options = tmp_path / "lake.parquet", {"is_slippery": slippery}
    tdoffline.collect(env="FrozenLake-v1", env_options=options, steps=500_000, output=log)
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=5000, **options)
    # The slippery lake's optimum is 14/17.
    assert np.mean([total for _, total in play(tdoffline.learn(log, gamma=1), env, 300)]) >= least
