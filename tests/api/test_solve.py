import json

import numpy as np
import polars as pl
import pytest

import tdoffline
from tdoffline.data.models import read_model

MOVES = {"U": "up", "R": "right", "D": "down", "L": "left", "S": "stay"}
FIGURE_7_4B = [
    [5.8, 5.6, 6.2, 6.5, 5.8],
    [6.5, 7.2, 8.0, 7.2, 6.5],
    [7.2, 8.0, 10.0, 8.0, 7.2],
    [8.0, 10.0, 10.0, 10.0, 8.0],
    [7.2, 9.0, 10.0, 9.0, 8.1],
]


def values(model):
    return model.by_state()["value"].to_numpy()


def test_the_default_is_zhaos_figure_7_4b(cli):
    facts = json.loads(cli("solve", "--json", "-o", "exact.parquet").stdout)
    assert facts["value"] == pytest.approx(10 * 0.9**4 - 0.9**3, abs=1e-6)
    assert values(read_model("exact.parquet")).round(1).tolist() == np.ravel(FIGURE_7_4B).tolist()
    assert "8.0 10.0 10.0 10.0 8.0" in cli("solve").stdout


def test_every_printed_table_of_zhao(shared_data):
    book = json.loads((shared_data / "books" / "zhao.json").read_text())
    for name, figure in book["tables"].items():
        policy = "uniform" if "uniform" in figure["kind"] else "optimal"
        if letters := figure.get("policy") or figure.get("greedy"):
            moves = [MOVES[letter] for letter in letters.replace(" ", "")]
            policy = pl.DataFrame({"state": range(25), "action": moves})
        solved = tdoffline.solve(
            env_options={"r_forbidden": figure["r_forbidden"]},
            policy=policy,
            epsilon=figure.get("epsilon"),
            gamma=figure["gamma"],
        )
        assert values(solved) == pytest.approx(np.ravel(figure["printed"]), abs=0.05 + 1e-9), name
    chosen = tdoffline.solve().by_state()["action"]
    assert all(
        "URDLS"[a] in best for a, best in zip(chosen, book["optimal_actions_7_4"], strict=True)
    )


@pytest.mark.parametrize(
    ("env", "options", "value"),
    [
        ("cliff", {}, -13),
        ("cliff", {"epsilon": 0.1}, -45.8033),
        ("CliffWalking-v1", {"gamma": 1}, -13),
        ("windy", {}, -15),
        ("gridworld-episodic", {}, -(1 - 0.9**10) / 0.1),
        ("gridworld-episodic", {"gamma": 1}, -10),
        ("max-bias", {}, 0),
        ("max-bias", {"policy": "uniform"}, -0.05),
        ("FrozenLake-v1", {"gamma": 1}, 14 / 17),
        ("FrozenLake-v1", {"env_options": {"is_slippery": "false"}}, 0.99**5),
    ],
)
def test_known_values_at_the_start(env, options, value):
    assert tdoffline.solve(env, **options).value == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("states", [1, 4, 5, 19])
def test_a_random_walk_has_evenly_spaced_values(states):
    options = {"states": states, "r_left": -1}
    solved = tdoffline.solve("random-walk", env_options=options, policy="uniform")
    assert values(solved) == pytest.approx(np.linspace(-1, 1, states + 2)[1:-1], abs=1e-7)


def test_a_policy_that_never_ends_has_no_value_at_gamma_1():
    policy = pl.DataFrame({"state": [36], "action": ["left"]})
    solved = tdoffline.solve("cliff", policy=policy, gamma=0.5)
    assert solved.value == pytest.approx(-2)
    assert "says nothing of 36 of the 37 states" in solved.notes[0]
    best = tdoffline.solve("cliff").by_state().select("state", "action")
    stuck = best.with_columns(action=pl.when(pl.col("state") == 36).then(3).otherwise("action"))
    solved = tdoffline.solve("cliff", policy=stuck)
    assert solved.value is None
    assert "No value for 1 of the states" in solved.notes[0]


def test_endless_reward_names_the_users_state():
    table = pl.DataFrame({"s": ["home"], "a": ["rest"], "r": [1], "sp": ["home"]})
    with pytest.raises(tdoffline.DataError, match="'home' lies on a cycle"):
        tdoffline.solve(table, gamma=1)


def test_a_stepped_environment_cannot_be_solved(cli):
    assert "no full table" in cli("solve", "--env", "Blackjack-v1", status=2).output
