import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdoffline import DataError, inspect, learn
from tdoffline.data import labels
from tdoffline.data.columns import LOG_ROLES, NAMES
from tdoffline.data.interner import Interner, SequenceInterner

KINDS = [
    pl.Series([-(2**63), 2**63 - 1]),
    pl.Series([10**18, 10**18 + 1]),
    pl.Series([0, 2**64 - 1], dtype=pl.UInt64),
    pl.Series([1, 2**100], dtype=pl.Int128),
    pl.Series([-1, 1], dtype=pl.Int8),
    pl.Series([False, True]),
    pl.Series([0.5, 1.0], dtype=pl.Float32),
    pl.Series([Decimal("0.50"), Decimal("1.00")]),
    pl.Series([dt.date(1900, 1, 1), dt.date(2024, 2, 29)]),
    pl.Series([dt.datetime(2024, 1, 1), dt.datetime(2025, 1, 1)]).dt.replace_time_zone(
        "Asia/Tokyo"
    ),
    pl.Series([dt.timedelta(0), dt.timedelta(days=1)]),
    pl.Series([b"", b"\xff\x00"]),
    pl.Series(["007", "NA"]),
    pl.Series(["1", "2"]),
    pl.Series(["a", "b"], dtype=pl.Categorical),
    pl.Series([[], [1, 2]]),
    pl.Series([["a", "b"], ["a,b"]]),
    pl.Series(np.arange(8).reshape(2, 2, 2)),
    pl.Series([{"x": 1, "name": "a", "hand": [2]}, {"x": 1, "name": "b", "hand": []}]),
]


def round_trip(kind):
    columns = {"state": kind, "action": kind, "reward": [1, 0], "next_state": kind.gather([1, 0])}
    return pl.DataFrame(columns)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: str(kind.dtype))
def test_ids_decode_to_their_labels(kind):
    table = labels.labels_for("state", [kind.dtype])
    ids = table.encode(kind.extend_constant(None, 1))
    assert ids[-1] == -1
    assert table.decode(ids[:-1]).equals(kind, check_dtypes=True)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: str(kind.dtype))
def test_labels_come_back_as_they_went_in(kind, tmp_path):
    round_trip(kind).write_parquet(tmp_path / "log.parquet")
    table = learn(tmp_path / "log.parquet", gamma=0.5).table
    for role in ("state", "action"):
        assert (table[role].dtype, table[role].to_list()) == (kind.dtype, kind.to_list())
    assert table["q"].to_list() == pytest.approx([4 / 3, 2 / 3])
    assert learn(round_trip(kind), alpha=1, gamma=0.5).table["q"].to_list() == [1, 0.5]


@given(st.lists(st.lists(st.none() | st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1))))
def test_equal_numbers_get_one_id_however_they_arrive(batches):
    table = labels.labels_for("state", [pl.Int64()])
    ids = [table.encode(pl.Series(batch, dtype=pl.Int64)).tolist() for batch in batches]
    pairs = {pair for both in zip(batches, ids, strict=True) for pair in zip(*both, strict=True)}
    assert len(pairs) == len(dict(pairs))
    for label, at in pairs:
        assert label == (None if at < 0 else table.decode(np.array([at], np.int32)).item())


def test_interners_number_in_order_of_appearance_as_they_grow(engine):
    random = np.random.default_rng(0)
    single, sequences, numbers, tuples = Interner(), SequenceInterner(), {}, {}
    for _ in range(3):
        keys = random.integers(3000, size=2000) << 40
        expected = [numbers.setdefault(key, len(numbers)) for key in keys.tolist()]
        assert single.intern(keys).tolist() == expected
        first = np.append(0, random.integers(6, size=4000).cumsum())
        items = random.integers(20, size=first[-1], dtype=np.int32)
        expected = [tuples.setdefault(tuple(s), len(tuples)) for s in np.split(items, first[1:-1])]
        assert sequences.intern(items, first).tolist() == expected


def test_whole_floats_are_the_integers_of_the_other_column():
    frame = pl.DataFrame({"s": [0, 1], "a": 0.0, "r": 1, "sp": [1.0, np.nan], "done": [0, 1]})
    assert learn(frame, gamma=1).table.select("state", "action", "q").rows() == [
        (0, 0, 2),
        (1, 0, 1),
    ]
    with pytest.raises(DataError, match="rounded"):
        learn(frame.with_columns(pl.col("s", "sp") + 2**53))


def test_columns_and_struct_fields_are_matched_by_name():
    one = pl.DataFrame({"s": [{"x": 0, "y": 1}], "a": 0, "r": 1, "sp": [{"y": 1, "x": 0}]})
    assert learn(one, gamma=0.5).table["q"].to_list() == pytest.approx([2])
    wide = pl.DataFrame({"x": [0], "y": "u", "a": 0, "r": 1, "next_y": "u", "next_x": 0})
    table = learn(wide, gamma=0.5, columns={"state": "x,y"}).table
    assert table.select("state", "q").row(0) == ({"x": 0, "y": "u"}, pytest.approx(2))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (["x" * 10_001, "y"], "10,001 bytes"),
        ([[0] * 1001, [1]], "1,001 parts"),
        ([[0, 1], [1, None]], "row 2, column 'state'"),
        ([1.0, np.nan], "row 2, column 'state'"),
    ],
)
def test_a_bad_label_is_refused_by_column(state, message):
    with pytest.raises(DataError, match=message):
        learn(round_trip(pl.Series(state)).with_columns(action=0, terminated=True))


@pytest.mark.parametrize("as_label", [lambda c: -c, lambda c: c.cast(pl.String), pl.concat_list])
@pytest.mark.parametrize("role", ["state", "action"])
def test_too_many_labels_are_refused(monkeypatch, as_label, role):
    monkeypatch.setattr(labels.base, "MOST_LABELS", 50)
    frame = pl.select(n=pl.int_range(120) // 2, state=0, action=0, reward=0)
    frame = frame.with_columns(as_label(pl.col("n")).alias(role)).with_columns(next_state="state")
    with pytest.raises(DataError, match=f"column '{role}': more than 50 distinct"):
        learn(frame)


def test_memory_follows_the_logged_pairs():
    random = np.random.default_rng(0)
    state = 10**18 + random.integers(10**5, size=(2, 10**5)) * 999
    frame = pl.DataFrame({"s": state[0], "a": random.integers(10**4, size=10**5), "r": 1})
    model = learn(frame.with_columns(sp=state[1]), gamma=0.5)
    assert len(model.table) == frame.n_unique(["s", "a"])


def numbered(rows, actions):
    state = pl.int_range(rows)
    return pl.select(state=state, action=state % actions, reward=1, next_state=state + 1)


def test_a_row_id_is_refused_and_is_a_fault():
    with pytest.raises(DataError, match="'state' looks like a row id"):
        learn(numbered(10_000, 2))
    assert inspect(numbered(10_000, 2)).findings[0].kind == "row-id"


def test_a_corridor_is_learned_with_a_note_and_a_second_visit_clears_it():
    assert "row id" in learn(numbered(10_000, 1), gamma=0.5).notes[0]
    twice = learn([numbered(40_000, 2)] * 2, gamma=0.5)
    assert not any("row id" in note for note in twice.notes)


def test_the_manual_lists_every_recognized_name():
    page = (Path(__file__).parents[2] / "docs" / "logs.md").read_text()
    assert [
        name for role in LOG_ROLES for name in NAMES[role].split() if f"`{name}`" not in page
    ] == []
