import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdoffline
from tdoffline.data import sources
from tests.data.test_vector import LAYOUTS, vector_log
from tests.pipeline.logs import ONE_STEP, SHAPES, assert_same, random_log, write, write_days


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that get opened."""
    names, open_file = set(), sources.open_file

    def watched(*args):
        table = open_file(*args)
        names.add(Path(table.name).stem)
        return table

    monkeypatch.setattr(sources, "open_file", watched)
    return names


def cached(logs, **options):
    return tdoffline.learn(logs, cache=logs.parent / "cache", **options)


def check(logs, **options):
    found = cached(logs, **options)
    assert_same(found, tdoffline.learn(logs, **options))
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_each_day_equals_a_run_from_nothing(logs, shape):
    for _ in write_days(random_log(1, shape), logs, 3):
        check(logs, algo="sarsa")
    check(logs, algo="td0")
    (logs / "day-1.parquet").unlink()
    check(logs, algo="sarsa")


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
@pytest.mark.parametrize("layout", ["in turns", "episodes counted per copy", "unique episodes"])
def test_each_day_of_a_vector_environment(logs, layout, mode):
    log = vector_log("lake", mode)
    for _ in write_days(LAYOUTS[layout](log), logs, 3):
        found = check(logs, algo="sarsa")
    assert found.rows_left_out == check(logs).rows_left_out == log["reset"].sum()


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([shape for shape in SHAPES if shape != "pairs"]),
    algo=st.sampled_from(ONE_STEP),
    present=st.lists(st.sets(st.integers(0, 4), min_size=2), min_size=2, max_size=3),
)
def test_files_of_any_format_come_and_go(seed, shape, algo, present):
    log = random_log(seed, shape)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kinds = [list(write_days(log, folder, 5, suffix)) for suffix in (".csv", ".parquet")]
        for days in present:
            files = [kinds[seed >> day & 1][day] for day in sorted(days)]
            found = tdoffline.learn(files, algo=algo, cache=folder / "cache")
            assert_same(found, tdoffline.learn(files, algo=algo))


@pytest.mark.parametrize(
    ("shape", "algo", "days"),
    [
        ("full", "q-learning", [5]),
        ("full", "sarsa", [5]),
        ("bare", "q-learning", [5]),
        ("no next action", "sarsa", [3, 4, 5]),
        ("trajectories", "q-learning", [3, 4, 5]),
    ],
)
def test_a_new_day_opens_no_history(logs, opened, shape, algo, days):
    files = write_days(random_log(2, shape, ending=0.02), logs, 6)
    for _ in range(5):
        next(files)
    cached(logs, algo=algo)
    next(files)
    opened.clear()
    cached(logs, algo=algo)
    assert {"day-5"} <= opened <= {f"day-{day}" for day in days}


def test_ids_that_restart_in_each_file_leave_the_files_apart(logs, opened):
    for day in range(5):
        write(random_log(day, "trajectories"), logs / f"day-{day}.parquet")
        opened.clear()
        found = cached(logs, algo="sarsa")
        assert opened == {f"day-{day}"}
    assert_same(found, tdoffline.learn(logs, algo="sarsa"))


def test_a_changed_file_is_read_again_and_a_deleted_one_is_forgotten(logs):
    first, second, _ = write_days(random_log(3), logs, 3)
    before = check(logs)
    write(pl.read_parquet(first).with_columns(pl.col("reward") + 1), first)
    assert not check(logs).table.equals(before.table)
    entries = len(list((logs.parent / "cache").iterdir()))
    second.unlink()
    assert check(logs).rows < before.rows
    assert len(list((logs.parent / "cache").iterdir())) == entries - 1


def test_a_later_file_can_show_that_a_state_is_not_terminal(logs):
    write(pl.DataFrame({"s": "A", "a": 0, "r": 1, "sp": "B"}), logs / "1.csv")
    assert check(logs, gamma=0.5).table["q"].to_list() == [1]
    write(pl.DataFrame({"s": "B", "a": 1, "r": 4, "sp": "C"}), logs / "2.csv")
    assert check(logs, gamma=0.5).table["q"].to_list() == [3, 4]


def test_a_later_file_can_change_the_type_of_labels(logs):
    expected = [pl.Int64, pl.String, pl.String, pl.String]
    for day, state in enumerate(["1", "true", "007", "7"]):
        write(pl.DataFrame({"s": state, "a": 0, "r": day, "sp": "1"}), logs / f"{day}.csv")
        found = check(logs)
        assert (found.table["state"].dtype, found.states) == (expected[day], day + 1)


def test_a_later_file_can_change_how_labels_are_spelled(logs):
    for day, (state, states) in enumerate([("1.0", 1), ("2.0", 2), ("1", 2), ("1.5", 4)]):
        write(pl.DataFrame({"s": state, "a": 0, "r": day, "sp": "9"}), logs / f"{day}.csv")
        assert check(logs).states == states


def test_auto_resets_are_known_across_files(logs):
    """After each end comes a row from the final state 9 to a new start, which pays nothing."""
    episode = [(0, 0, 1.0, 1, False), (1, 0, 1.0, 9, True), (9, 0, 0.0, 0, False)]
    log = pl.DataFrame(episode * 16, ["s", "a", "r", "sp", "done"], orient="row")
    for _ in write_days(log, logs, 7):
        found = check(logs)
    assert (found.states, found.rows_left_out) == (2, 16)


def test_late_rewards_are_known_across_files(logs):
    late = pl.col("reward").shift().over("episode")
    for _ in write_days(random_log(1, "trajectories").with_columns(late), logs, 3):
        check(logs)


def test_continuous_states_are_still_refused(logs):
    log = random_log(1).with_columns(pl.col("state", "next_state") + pl.col("reward"))
    list(write_days(log, logs, 2))
    with pytest.raises(tdoffline.DataError, match="--bins"):
        cached(logs)


def test_a_model_beside_the_log_is_no_part_of_it(logs):
    for _ in write_days(random_log(1), logs, 3):
        check(logs, output=logs / "model.parquet")


def test_folders_can_hold_a_column(logs):
    logs.mkdir()
    for (action,), rows in random_log(1).partition_by("action", as_dict=True).items():
        write(rows.drop("action"), logs / f"action={action}" / "0.parquet")
        assert check(logs).pairs


def test_the_least_reward_outlives_its_mean(logs):
    log = pl.DataFrame({"s": 0, "a": 0, "r": [-10, 10], "sp": 1, "done": False})
    write(log, logs / "1.csv")
    for _ in range(2):
        assert check(logs, gamma=0.5).table["q"].to_list() == pytest.approx([-10])


def test_files_without_transitions_add_nothing(logs):
    log = random_log(4, "trajectories")
    write(log.clear(), logs / "0.parquet")
    with pytest.raises(tdoffline.DataError, match="no rows"):
        cached(logs)
    write(log.head(1).with_columns(episode=-1, terminated=False), logs / "1.parquet")
    with pytest.raises(tdoffline.DataError, match="no whole transitions"):
        cached(logs)
    write(log, logs / "2.parquet")
    assert check(logs).rows_left_out


def test_changed_options_share_a_cache(logs):
    log = random_log(5).with_columns(cost=pl.col("reward") * -2)
    list(write_days(log, logs, 3))
    options = [
        *({"algo": algo} for algo in [*ONE_STEP, "double-q", "n-step-td"]),
        {"columns": {"reward": "cost"}},
        {"gamma": 0.5, "unlogged": "allow"},
        {"alpha": 0.1},
        {"bins": {"state": "1.5,3.5"}},
        {"bins": {"state": "2.5"}},
    ]
    for chosen in options * 2:
        check(logs, **chosen)


def test_a_number_of_bins_follows_the_whole_log(logs):
    edges = []
    for day in range(3):
        states = pl.col("state", "next_state") / 7 + day
        write(random_log(day).with_columns(states), logs / f"{day}.parquet")
        edges.append(check(logs, bins={"state": 3}, algo="sarsa").bins["state"])
    assert edges[0] != edges[1] != edges[2]


def test_gamma_and_inputs_are_those_of_all_files(logs):
    for day, gamma in enumerate([0.5, 0.5, 0.7]):
        tdoffline.collect(steps=200, seed=day, gamma=gamma, output=logs / f"{day}.parquet")
        check(logs, gamma=0.9)
    with pytest.raises(tdoffline.DataError, match="disagree on gamma"):
        cached(logs)
    for day in range(3):
        with pytest.raises(tdoffline.TdofflineError, match="also an input"):
            cached(logs, gamma=0.9, output=logs / f"{day}.parquet", overwrite=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: b"",
        lambda stored: stored[: len(stored) // 2],
        lambda stored: stored.replace(b"0", b"1"),
        lambda stored: stored[:-900] + bytes(8) + b"\x7f" * 8 + stored[-884:],
    ],
)
def test_a_damaged_cache_is_rebuilt(logs, opened, damage):
    list(write_days(random_log(6), logs, 3))
    cached(logs)
    for entry in (logs.parent / "cache").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    check(logs)
    opened.clear()
    cached(logs)
    assert len(opened) == 1  # For its columns.


def test_runs_on_different_logs_share_a_cache_at_once(logs):
    files = list(write_days(random_log(7), logs, 4))
    subsets = [files, files[:2], files[1:], files[::2]]
    expected = [tdoffline.learn(subset) for subset in subsets]
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda data: tdoffline.learn(data, cache=logs / "cache"), subsets * 4)
        for found, fresh in zip(runs, expected * 4, strict=True):
            assert_same(found, fresh)


def test_only_abandoned_temporary_files_are_swept(logs):
    list(write_days(random_log(8), logs, 2))
    (folder := logs.parent / "cache").mkdir()
    old, live, foreign = (folder / n for n in (".a.counts.1.tmp", ".b.counts.2.tmp", ".c.tmp"))
    for path in (old, live, foreign):
        path.touch()
    for path in (old, foreign):
        os.utime(path, (0, 0))
    cached(logs)
    assert [path.exists() for path in (old, live, foreign)] == [False, True, True]


def test_mistakes_are_explained(cli, logs):
    file = write(random_log(9), logs / "log.csv")
    assert (
        "need files" in cli("learn", "-", "--cache", "c", input=file.read_text(), status=2).output
    )
    assert "Could not write the cache" in cli("learn", file, "--cache", file, status=1).output
    for folder in ("s3://bucket/cache", ""):
        assert "mounted disk" in cli("learn", file, "--cache", folder, status=2).output
    assert "cache is not used" in cli("learn", file, "--cache", "c", "--alpha", 0.1).stderr
    assert "Reading 1 of 1 files" in cli("learn", file, "--cache", "c").stderr
    assert "Reading 0 of 1 files" in cli("learn", file, "--cache", "c").stderr
