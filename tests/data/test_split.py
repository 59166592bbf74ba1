import numpy as np
import polars as pl
import pytest

from tdoffline import DataError, UsageError
from tdoffline.data.log import Log
from tdoffline.data.rows import Need, Rows
from tdoffline.data.split import Split, split_log


def numbered(rows, length):
    """A log whose rewards number its rows."""
    row = np.arange(rows)
    columns = {"episode": row // length, "state": row % 3, "next_state": (row + 1) % 3}
    return pl.DataFrame(columns | {"action": 0, "reward": row * 1.0, "terminated": False})


def sides(data, share, seed=0):
    portions = split_log(Log(data), Split(share, seed))
    return [Rows.joined(list(side.map(lambda rows: rows, Need()))) for side in portions]


def test_episodes_go_whole_to_one_side():
    rest, held = sides(numbered(3000, 3), 0.2)
    assert sorted([*rest.reward, *held.reward]) == list(range(3000))
    assert not set(rest.reward // 3) & set(held.reward // 3)
    assert held.last.sum() == pytest.approx(200, abs=2)


def test_the_seed_decides_and_files_and_growth_do_not():
    log = numbered(300, 3)
    held = sides(log, 0.3)[1].reward.tolist()
    assert sides([log[:100], log[100:]], 0.3)[1].reward.tolist() == held
    assert sides(numbered(600, 3), 0.3)[1].reward[: len(held)].tolist() == held
    assert sides(log, 0.3, seed=1)[1].reward.tolist() != held


def test_one_trajectory_is_cut_into_blocks():
    rest, held = sides(numbered(5000, 5000), 0.3)
    assert sorted([*rest.reward, *held.reward]) == list(range(5000))
    for block in np.split(held.reward, np.flatnonzero(held.last)[:-1] + 1):
        assert block.tolist() == list(range(int(block[0]), int(block[0]) + 100))
    assert len(held.reward) == pytest.approx(1500, abs=100)


def test_a_split_needs_two_sides():
    with pytest.raises(UsageError, match="--split"):
        Split(1.0)
    with pytest.raises(DataError, match="so few episodes"):
        sides(numbered(3, 3), 0.5)
