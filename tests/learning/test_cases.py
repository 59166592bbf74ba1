"""Small logs that each stand for a kind of mistake."""

import polars as pl
import pytest

import tdoffline
from tests.learning.reference import values

ACTION_VALUES = {
    "timeout": {("A", "x"): 10},
    "last-step": {("A", "x"): 12.6, ("B", "x"): 14, ("C", "x"): 10},
    "one-step": {("A", "x"): 4},
    "gaps-in-ids": {("A", 0): -3, ("A", 2): -1, ("A", 300): -2},
    "unlogged-action": {("A", "x"): -2.8, ("B", "y"): -2},
    "row-order": {("A", "x"): 5},
    "final-reward": {("A", "x"): 4.5, ("B", "x"): 5},
    "ragged": {("A", "x"): 1, ("B", "x"): 8.1, ("C", "x"): 9, ("D", "x"): 10},
}
CONTROL = ["q-learning", "double-q", "q-lambda"]
PREDICTION = ["sarsa", "expected-sarsa", "n-step-sarsa", "sarsa-lambda", "double-sarsa"]


def chosen(model):
    return dict(model.by_state().select("state", "action").rows())


def log(*rows, names="s a r sp terminated"):
    return pl.DataFrame(rows, names.split(), orient="row")


@pytest.mark.parametrize("algo", ["q-learning", "sarsa", "expected-sarsa"])
@pytest.mark.parametrize("case", ACTION_VALUES)
def test_action_values(cases, case, algo):
    model = tdoffline.learn(cases / f"{case}.csv", algo=algo, gamma=0.9)
    assert values(model) == pytest.approx(ACTION_VALUES[case], abs=1e-7)


def test_gaps_in_ids_make_no_actions(cases):
    model = tdoffline.learn(cases / "gaps-in-ids.csv")
    assert (model.actions, chosen(model)) == (3, {"A": 2})


@pytest.mark.parametrize("how", [{}, {"alpha": 1, "epochs": 3}])
@pytest.mark.parametrize("algo", CONTROL)
def test_control_is_not_drawn_to_the_unknown(cases, algo, how):
    model = tdoffline.learn(cases / "unknown-state.csv", algo=algo, gamma=0.9, **how)
    assert values(model) == pytest.approx({("A", "x"): -46, ("A", "y"): -5})
    assert (chosen(model), model.unknown_states) == ({"A": "y"}, 1)
    model = tdoffline.learn(cases / "unlogged-action.csv", algo=algo, gamma=0.9, **how)
    assert chosen(model) == {"A": "x", "B": "y"}


def test_the_floor_at_gamma_1_is_the_least_reward_for_every_state(cases):
    assert values(tdoffline.learn(cases / "unknown-state.csv", gamma=1))["A", "x"] == -1 - 5 * 2


def test_a_tie_is_not_broken_towards_the_unknown():
    rows = log(("A", "x", 0, "nowhere", False), ("A", "y", 0, "B", False), ("B", "x", 0, "B", True))
    assert chosen(tdoffline.learn(rows))["A"] == "y"


def test_allow_lets_an_unlogged_action_win(cases):
    model = tdoffline.learn(cases / "unlogged-action.csv", gamma=0.9, unlogged="allow")
    assert values(model) == {("A", "x"): -1, ("A", "y"): 0, ("B", "x"): 0, ("B", "y"): -2}
    assert model.table["visits"].to_list() == [1, 0, 0, 1]


@pytest.mark.parametrize("how", [{}, {"alpha": 1, "epochs": 3}])
@pytest.mark.parametrize("algo", PREDICTION)
def test_evaluation_leaves_out_what_leads_to_the_unknown(algo, how):
    rows = log(
        ("A", "x", 5, "END", True),
        ("A", "x", 1, "B", False),
        ("B", "x", 1, "C", False),
        ("C", "x", 1, "nowhere", False),
    )
    model = tdoffline.learn(rows, algo=algo, gamma=0.9, **how)
    assert values(model) == {("A", "x"): 5, ("B", "x"): None, ("C", "x"): None}
    assert model.rows_left_out == 3
    assert any("3 (75.00%)" in note for note in model.notes)


def test_sarsa_leaves_out_an_unlogged_next_action_and_averages_a_missing_one():
    rows = log(
        (0, "B", "x", 2, "END", None, True),
        (1, "B", "y", 4, "END", None, True),
        (2, "A", "x", 0, "B", "z", False),
        (3, "A", "x", 0, "B", None, False),
        (4, "A", "y", 0, "B", "y", False),
        names="episode s a r sp ap terminated",
    )
    for how in ({}, {"alpha": 1}):
        found = values(tdoffline.learn(rows, algo="sarsa", gamma=1, **how))
        assert (found["A", "x"], found["A", "y"]) == (3, 4)


def test_without_flags_a_state_never_acted_from_is_terminal_unless_an_action_follows():
    rows = log(("A", "x", -1, "B", None), ("A", "y", -1, "C", "x"), names="s a r sp ap")
    for how in ({}, {"alpha": 1}):
        model = tdoffline.learn(rows, gamma=0.5, **how)
        assert values(model) == {("A", "x"): -1, ("A", "y"): -2}


def test_done_means_terminated_except_on_a_timeout():
    rows = log(("A", 1, "A", 1, 1), ("B", 1, "B", 1, 0), names="s r sp done timeouts")
    found = values(tdoffline.learn(rows, algo="td0", gamma=0.9))
    assert found == pytest.approx({("A", 0): 10, ("B", 0): 1})


def test_a_policy_is_evaluated_on_its_logged_actions():
    rows = log(("A", "x", 0, "B", False), ("B", "x", 2, "B", True), ("B", "y", 6, "B", True))
    policy = log(("A", "x", 1.0), ("B", "x", 0.1), ("B", "y", 0.3), ("B", "z", 0.6), names="s a p")
    model = tdoffline.learn(rows, algo="expected-sarsa", policy=policy, gamma=1)
    assert values(model)["A", "x"] == pytest.approx(5)
    assert any("40.00% of the policy" in note for note in model.notes)


def test_zero_cycle(cases):
    model = tdoffline.learn(cases / "zero-cycle.csv", gamma=1)
    assert values(model) == {("A", "go"): -1, ("A", "stay"): 0, ("B", "x"): -2}
    assert chosen(model)["A"] == "stay"


@pytest.mark.parametrize("algo", ["q-learning", "td0", "sarsa", "double-q", "td-lambda"])
def test_a_gaining_cycle_is_named(algo):
    rows = log(("A", "x", 0, "pump", False), *[("pump", "x", 1, "pump", False)] * 9)
    with pytest.raises(tdoffline.DataError, match="'pump'"):
        tdoffline.learn(rows, algo=algo, gamma=1)


@pytest.mark.parametrize("algo", ["q-learning", "sarsa", "q-lambda", "n-step-sarsa", "double-q"])
def test_a_losing_cycle_has_no_value(algo):
    rows = log(("A", "x", 3, "A", True), *[("pit", "x", -1, "pit", False)] * 3)
    model = tdoffline.learn(rows, algo=algo, gamma=1)
    assert values(model) == {("A", "x"): 3, ("pit", "x"): None}


@pytest.mark.parametrize("algo", ["mc", "n-step-td", "td-lambda", "td0"])
def test_interleaved(cases, algo):
    found = values(tdoffline.learn(cases / "interleaved.csv", algo=algo, gamma=0.9))
    assert (found["A", 0], found["C", 0]) == pytest.approx((0.9, 90))


@pytest.mark.parametrize(("algo", "a"), [("td0", 0.75), ("mc", 0)])
def test_predictor(cases, algo, a):
    found = values(tdoffline.learn(cases / "predictor.csv", algo=algo, gamma=1))
    assert found == pytest.approx({("A", 0): a, ("B", 0): 0.75})
