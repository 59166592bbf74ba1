import json
import shlex
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdoffline
from tdoffline.data.models import read_model
from tdoffline.learning.methods import METHODS
from tdoffline.views.panels import episode_curves

DATASETS = Path(__file__).parents[2] / "datasets"


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """These runs are short, and each method would take seconds to compile."""
    monkeypatch.setenv("TDOFFLINE_JIT", "never")


def same_values(ours, theirs):
    keys, column = (["state", "action"], "q") if ours.has_actions else (["state"], "value")
    tried = ours.table.filter(pl.col("visits") > 0)
    both = tried.join(theirs.table, on=keys)
    assert len(both) == len(tried) > 0
    assert both[column].to_list() == pytest.approx(both[f"{column}_right"].to_list(), abs=1e-12)
    assert both["visits"].equals(both["visits_right"])


@pytest.mark.parametrize("algo", ["q-learning", "sarsa"])
@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("gridworld", {}),
        ("cliff", {"max_steps": 30}),
        ("FrozenLake-v1", {"epsilon": "1/n^0.2"}),
        ("Blackjack-v1", {}),
        (DATASETS / "maze.txt", {"policy": "uniform"}),
    ],
)
def test_an_online_run_equals_the_replay_of_its_log(tmp_path, algo, env, options):
    shared, log = {"algo": algo, "alpha": "1/n^0.6", "init": 0.5}, tmp_path / "log.parquet"
    lived = tdoffline.online(env, steps=1500, log=log, **shared, **options)
    same_values(lived, tdoffline.learn(log, unlogged="allow", **shared))


@pytest.mark.parametrize(
    "algo",
    ["td0", "n-step-td", "n-step-sarsa", "td-lambda", "sarsa-lambda", "q-lambda", "mc", "mc-q"],
)
def test_so_do_the_methods_with_longer_returns(tmp_path, algo):
    shared, log = {"algo": algo, "alpha": 0.2}, tmp_path / "log.parquet"
    lived = tdoffline.online("random-walk", episodes=150, gamma=0.95, log=log, **shared)
    same_values(lived, tdoffline.learn(log, unlogged="allow", **shared))


@pytest.mark.parametrize("algo", ["q-learning", "sarsa", "expected-sarsa"])
def test_actions_and_updates_follow_a_plain_reference(tmp_path, algo):
    """Each logged probability must be epsilon-greedy on the table as it stood at that moment."""
    log = tmp_path / "log.parquet"
    lived = tdoffline.online(algo=algo, epsilon="0.9/n^0.3", alpha=0.5, steps=2000, log=log)
    q, visits = defaultdict(lambda: np.zeros(5)), defaultdict(int)

    def policy(state):
        visits[state] += 1
        epsilon, best = 0.9 / visits[state] ** 0.3, q[state] == q[state].max()
        return epsilon / 5 + (1 - epsilon) * best / best.sum()

    chances = policy(0)
    columns = ["state", "action", "reward", "next_state", "next_action", "action_prob"]
    for s, a, r, s2, a2, logged in pl.read_parquet(log, columns=columns).select(columns).rows():
        assert logged == pytest.approx(chances[a])
        if algo == "q-learning":
            q[s][a] += 0.5 * (r + 0.9 * q[s2].max() - q[s][a])
            chances = policy(s2)
        else:
            chances = policy(s2)
            value = q[s2][a2] if algo == "sarsa" else sum(chances * q[s2])
            q[s][a] += 0.5 * (r + 0.9 * value - q[s][a])
    assert lived.table["q"].to_list() == pytest.approx(np.ravel([q[s] for s in sorted(q)]))


@pytest.mark.parametrize(
    ("special", "general"),
    [
        ({"algo": "sarsa"}, {"algo": "n-step-sarsa", "n": 1}),
        ({"algo": "sarsa"}, {"algo": "sarsa-lambda", "lambda_": 0}),
        ({"algo": "mc-q"}, {"algo": "n-step-sarsa", "n": 10_000}),
        ({"algo": "q-learning"}, {"algo": "q-lambda", "lambda_": 0}),
        ({"algo": "q-learning", "epsilon": 0}, {"algo": "expected-sarsa", "epsilon": 0}),
    ],
)
def test_reductions(special, general):
    shared = {"env_options": {"r_left": -1}, "episodes": 60, "gamma": 0.9, "init": 1}
    same_values(*(tdoffline.online("random-walk", **shared, **how) for how in (special, general)))


@pytest.mark.parametrize("algo", [name for name, method in METHODS.items() if method.actions])
def test_every_method_learns_when_to_service_the_machine(algo):
    machine = DATASETS / "machine.csv"
    lived = tdoffline.online(
        machine, algo=algo, gamma=0.5, steps=4000, epsilon=0.3, alpha="1/n^0.7"
    )
    assert (
        lived.table.group_by("state")
        .agg(pl.col("probability").sum())["probability"]
        .round(9)
        .eq(1)
        .all()
    )
    chosen = dict(lived.by_state().select("state", "action").rows())
    assert (chosen["good"], chosen["worn"]) == ("run", "service")


@pytest.mark.parametrize("algo", ["q-learning", "double-q"])
def test_interpreted_and_compiled_runs_are_the_same(monkeypatch, algo):
    def run():
        return tdoffline.online("max-bias", algo=algo, epsilon="1/n^0.5", episodes=700)

    interpreted = run()
    monkeypatch.setenv("TDOFFLINE_JIT", "always")
    assert run().table.equals(interpreted.table)


def test_a_fixed_policy_gives_its_own_values_or_the_optimal_ones():
    shared = {"policy": "uniform", "episodes": 1500, "alpha": "1/n^0.6"}
    for algo, truth in {
        "td0": np.arange(1, 6) / 6,
        "sarsa": np.arange(1, 6) / 6,
        "q-learning": np.ones(5),
    }.items():
        values = tdoffline.online("random-walk", algo=algo, **shared).by_state()["value"]
        assert values.to_list() == pytest.approx(truth, abs=0.08)


def test_the_files_agree_and_the_command_makes_them_again(cli):
    files = ["-o", "m.parquet", "--log", "log.parquet", "--history", "h.csv", "--plot", "p.svg"]
    facts = json.loads(
        cli("online", "--env", "windy", "--steps", 4000, "--alpha", 0.5, *files, "--json").stdout
    )
    log, history = pl.read_parquet("log.parquet"), pl.read_csv("h.csv")
    totals = log.group_by("episode", maintain_order=True).agg(
        pl.len(), pl.col("reward").sum(), pl.col("terminated").last()
    )
    assert history.rows() == totals.rows()
    assert (facts["steps"], facts["episodes"]) == (4000, len(history))
    whole = history.filter("terminated")
    assert facts["late"]["steps"] == pytest.approx(whole.tail(len(whole) // 10)["steps"].mean())
    assert Path("p.svg").read_text().startswith("<?xml")
    model = read_model("m.parquet")
    assert "Last " in cli(*shlex.split(model.command)[1:], "-o", "again.parquet").stdout
    assert read_model("again.parquet").table.equals(model.table)


@given(steps=st.integers(1, 700), max_steps=st.integers(1, 12))
def test_the_history_accounts_for_every_step(steps, max_steps):
    history = tdoffline.online("windy", steps=steps, max_steps=max_steps).history
    whole, rest = divmod(steps, max_steps)
    assert history["steps"].to_list() == [max_steps] * whole + [rest] * (rest > 0)
    assert (history["reward"] == -history["steps"]).all()


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("FrozenLake-v1", {"algo": "sarsa"}),
        ("Blackjack-v1", {}),
        ("max-bias", {}),
        (DATASETS / "machine.csv", {"policy": "uniform", "steps": 500}),
    ],
)
def test_a_model_is_not_scored_on_the_steps_that_it_lived_through(tmp_path, env, options):
    model, own, other = (tmp_path / f"{name}.parquet" for name in ("model", "own", "other"))
    tdoffline.online(env, output=model, log=own, **options)
    declined = tdoffline.evaluate(own, policy=model)
    assert (declined.overlap, declined.estimate) == ("found", None)
    assert "another --seed" in declined.reason
    tdoffline.online(env, log=other, seed=1, **options)
    assert tdoffline.evaluate(other, policy=model).estimate is not None


def test_the_file_keeps_an_outline_of_the_history(tmp_path):
    lived = tdoffline.online("max-bias", episodes=1000, output=tmp_path / "m.parquet")
    curve = pl.DataFrame(read_model(tmp_path / "m.parquet").details["curve"])
    means = lived.history["reward"].to_numpy().reshape(200, 5).mean(axis=1)
    assert curve["reward"].to_list() == pytest.approx(means)
    assert episode_curves(curve)[0].x_label == "Episode (means of 5)"
    assert not {"curve", "history", "origin"} & lived.to_dict().keys()


def test_a_run_that_diverges_writes_no_model(cli):
    traces = ["--algo", "sarsa-lambda", "--alpha", 1, "--lambda", 1]
    run = cli("online", "--env", "cliff", "--steps", 3000, *traces, "-o", "m.parquet", status=1)
    assert "diverged" in run.output
    assert not any(Path().iterdir())


def test_monte_carlo_says_what_it_could_not_use():
    lived = tdoffline.online("windy", algo="mc-q", episodes=3, max_steps=10)
    assert "learned nothing from 30 steps" in lived.notes[-1]
    assert (lived.table["q"] == 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--algo q", "is not a method"),
        ("--n 3", "--n is for n-step-td and n-step-sarsa"),
        ("--epsilon often", "epsilon must be"),
        ("--epsilon 2", "epsilon must be"),
        ("--alpha 0", "alpha must be"),
        ("--policy optimal --epsilon 1/n", "constant --epsilon"),
        ("--algo td0 --epsilon 0.1", "no action values"),
        ("--episodes 3", "continuing task"),
        ("--plot p.png", "Add --max-steps"),
        ("--plot p.txt", ".png"),
        ("-o a.parquet --log ./a.parquet", "different files"),
    ],
)
def test_mistakes_get_one_message(cli, arguments, message):
    assert message in cli("online", *arguments.split(), status=2).output
    assert not any(Path().iterdir())
