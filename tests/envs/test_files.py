"""Environments that users type: maps and tables."""

import numpy as np
import polars as pl
import pytest

import tdoffline
from tdoffline.envs.catalog import open_environment

MACHINE = """\
State; Action; Next state; Probability; Reward
good; run; good; 0,5; 4
good; run; worn; 0,5; 4
worn; run; scrap; 1; 1
worn; fix; good; 1; -2
"""


@pytest.fixture
def typed(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_a_map_of_the_textbook_grid_is_the_built_in_one(typed):
    path = typed("map.txt", "\ufeff. . . . .\r\n. # # . .\r\n\r\n..#..\n.#t#.\n.,#,.,.,.\n")
    options = {"r_forbidden": -10}
    ours, built_in = (tdoffline.solve(env, env_options=options) for env in (path, "gridworld"))
    assert ours.table.equals(built_in.table)


@pytest.mark.parametrize(
    ("cells", "options", "value"),
    [
        ("S#G", {"r_target": 10}, -1 + 9),
        ("SWG\n...", {}, 0.9**3),
        ("SHG\nFFF", {}, 0.9**3),
        ("SHG", {"r_hole": 5}, 5),
        ("SCG", {"r_cliff": 1}, 10),
        ("S.T", {}, 9),
        ("S.T", {"episodic": "True"}, 0.9),
        ("S.T", {"stay": False}, 0.9 / (1 - 0.81)),
        ("S.GS", {}, (0.9 + 1) / 2),
    ],
)
def test_each_kind_of_cell(typed, cells, options, value):
    solved = tdoffline.solve(typed("map.txt", cells), env_options=options)
    assert solved.value == pytest.approx(value)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("S.\n.x", "line 2: 'X' is not a cell"),
        ("S.\n\n...", "line 3 has 3"),
        ("Sxx\n..G", "line 1: 'X' is not a cell"),
        ("S.. # top row\n..G", "line 1: 'O' is not a cell"),
        ("S,,G\n.,,.", "line 1 has an empty cell"),
        ("\n", "empty"),
        ("G", "no cell"),
    ],
)
def test_bad_maps(typed, cells, message):
    with pytest.raises(tdoffline.DataError, match=message):
        open_environment(typed("map.txt", cells))


def test_a_title_above_a_map_is_skipped_with_a_word(typed, caplog):
    assert tdoffline.solve(typed("map.txt", '"My maze";;\n\n"S";".";"G"\n')).value == 0.9
    assert "line 1 is taken for a title" in caplog.text


def test_a_table_as_typed(typed):
    rows = "s,a,sp,p,r,done,start\na,go,b,1/3,0,no,\na,go,,2/3,3,yes,\nb,go,a,100%,1,no,x\n"
    # With v = 2 + w / 6 for a, and w = 1 + v / 2 for b.
    assert tdoffline.solve(typed("mdp.csv", rows), gamma=0.5).value == pytest.approx(24 / 11)


def test_a_table_from_pandas_with_a_gap_keeps_whole_labels():
    table = pl.DataFrame({"s": [0, 1], "a": 0, "sp": [1, np.nan], "r": 1}, strict=False)
    solved = tdoffline.solve(table.with_columns(done=pl.col("s") == 1), gamma=1)
    assert (solved.table["state"].dtype, solved.value) == (pl.Int64, 1.5)
    with pytest.raises(tdoffline.DataError, match=r"row 2.*the next state is missing"):
        tdoffline.solve(table)


def test_labels_of_a_table_that_look_alike_are_pointed_out(typed):
    solved = tdoffline.solve(typed("mdp.csv", "s,a,sp,r\nin use,go,in\xa0use,1\n"))
    assert "are read as two labels" in solved.notes[0]


def test_a_table_keeps_its_labels(typed):
    path, start = typed("machine.csv", MACHINE), {"start": "good"}
    solved = tdoffline.solve(path, env_options=start, gamma=0.5)
    assert solved.value == pytest.approx(4.25 / 0.75)  # v = 4 + (v + 1) / 4
    assert solved.notes == ("States without actions end the episode: 'scrap'.",)
    policy = typed("policy.csv", "state,action\ngood,run\nworn,run\n")
    log = tdoffline.collect(path, env_options=start, policy=policy, episodes=20).to_polars()
    assert log.filter(step=0)["state"].to_list() == ["good"] * 20
    assert set(log.select("state", "next_state", "next_action", "terminated").rows()) == {
        ("good", "good", "run", False),
        ("good", "worn", "run", False),
        ("worn", "scrap", None, True),
    }


def test_integer_labels_need_not_start_at_zero_and_ends_belong_to_rows():
    table = pl.DataFrame(
        {
            "s": [10**12, -5],
            "a": [7, 9],
            "sp": [-5, -5],
            "r": [1, 2],
            "done": [0, 1],
            "start": [1, 0],
        }
    )
    log = tdoffline.collect(table, episodes=1).to_polars()
    assert log.select("state", "action", "next_state").rows() == [(10**12, 7, -5), (-5, 9, -5)]
    assert tdoffline.solve(table, gamma=1).value == pytest.approx(3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("worn; 0,5", "worn; 0,4", r"line 2.*'good' with this action sum to 0\.9"),
        ("Probability", "Chance", "Add a probability column"),
        ("Reward", "Pay", "no reward column"),
        ("-2", "low", r"line 5.*not a number"),
    ],
)
def test_bad_tables(typed, old, new, message):
    with pytest.raises(tdoffline.DataError, match=message):
        open_environment(typed("machine.csv", MACHINE.replace(old, new)))


def test_a_start_must_have_actions(typed):
    with pytest.raises(tdoffline.UsageError, match="such as 'good'"):
        open_environment(typed("machine.csv", MACHINE), {"start": "scrap"})


def test_icu_sepsis_as_a_table_has_its_published_values(shared_data):
    known = np.load(shared_data / "icu-sepsis" / "dynamics.npz")
    chances = known["tx_mat"]
    state, action, reached = at = np.nonzero(chances[:713])
    table = pl.DataFrame(
        {
            "state": state,
            "action": action,
            "next_state": reached,
            "probability": chances[at],
            "reward": known["r_mat"][at],
            "start": known["d_0"][state],
        }
    )
    assert tdoffline.solve(table, gamma=1).value == pytest.approx(0.87514, abs=1e-5)
    assert tdoffline.solve(table, gamma=1, policy="uniform").value == pytest.approx(
        0.78007, abs=1e-5
    )
