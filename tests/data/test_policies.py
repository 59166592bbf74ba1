import polars as pl
import pytest

from tdoffline import learn
from tdoffline.core.errors import DataError
from tests.data.forms import FILES, LOG, q_of

# Under the policy, 1 is worth (2 + 3 * 4) / 4, and Q(0, 0) is 0.5 plus half of that.
POLICY = pl.DataFrame({"state": [0, 1, 1], "action": [0, 0, 1], "probability": [1.0, 0.25, 0.75]})
PARTS = pl.DataFrame(
    {
        "x": [0, 1, 1],
        "y": [1, 0, 0],
        "action": [0, 0, 1],
        "reward": [0.0, 2.0, 4.0],
        "next_x": [1, None, None],
        "next_y": [0, None, None],
        "done": [False, True, True],
    }
)


@pytest.mark.parametrize("form", FILES)
def test_a_policy_in_any_form(form, tmp_path):
    assert q_of(LOG, algo="expected-sarsa", policy=FILES[form](POLICY, tmp_path))[0, 0] == 2.25


def value_under(text, tmp_path, first="x"):
    (tmp_path / "policy.csv").write_text(text)
    log = PARTS.rename({"x": first, "next_x": f"next_{first}"})
    options = {"columns": {"state": [first, "y"]}, "policy": tmp_path / "policy.csv"}
    return q_of(log, algo="expected-sarsa", **options)[(0, 1), 0]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,action\n0,1,0\n1,0,1\n",
        "Y;X;Action\n1;0;0\n0;1;1\n",
        "x,y,action,remark\n0.0,1,0,\n1.0,0,1,best\n",
    ],
)
def test_a_column_for_each_part_of_the_state(text, tmp_path):
    assert value_under(text, tmp_path) == 2


def test_a_part_may_be_named_state(tmp_path):
    assert value_under("state,y,action\n0,1,0\n1,0,1\n1,1,0\n", tmp_path, "state") == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,z,action\n0,1,0\n", "each part of the state: x, y"),
        ("x,y,action\n0,1,0\n0,1,1\n", "row 2.*comes twice"),
        ("x,y,action,note\n0,1,0,a\n0,1,1,b\n", "row 2.*comes twice"),
        ("x,y,action,p\n0,1,0,0.5\n", "sum to 0.5"),
        ("x,y,move\n0,1,0\n", "no action column"),
    ],
)
def test_a_wrong_policy_is_explained(text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        value_under(text, tmp_path)


def test_a_column_for_each_part_of_the_action(tmp_path):
    log = PARTS.rename({"action": "dose"}).with_columns(rate=1 - pl.col("dose"))
    (tmp_path / "policy.csv").write_text("x,y,Action.rate,action.dose\n0,1,1,0\n1,0,0.0,1\n")
    columns = {"state": "x,y", "action": "dose,rate"}
    options = {"algo": "expected-sarsa", "policy": tmp_path / "policy.csv", "gamma": 0.5}
    assert learn(log, columns=columns, **options).table["q"].to_list() == [2, 2, 4]


def test_a_model_whose_parts_stand_in_another_order():
    model = learn(PARTS, columns={"state": "y,x"})
    found = q_of(PARTS, algo="expected-sarsa", policy=model, columns={"state": "x,y"})
    assert found[(0, 1), 0] == 2


def test_a_mistyped_label_is_pointed_out(tmp_path, caplog):
    (tmp_path / "policy.csv").write_text("state,action\n0,O\n1,1\n")
    q_of(LOG, algo="expected-sarsa", policy=tmp_path / "policy.csv")
    assert "1 of its actions, such as 'O', never occur" in caplog.text


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("first", [0.5, 1.0])
def test_whole_doses_meet_their_labels(form, first, tmp_path):
    log = FILES[form](LOG.with_columns(action=0.5 + pl.col("action") / 2), tmp_path)
    (tmp_path / "policy.csv").write_text(f"state,action\n0,{first}\n1,1.0\n")
    assert (
        next(iter(q_of(log, algo="expected-sarsa", policy=tmp_path / "policy.csv").values())) == 2.5
    )
