import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdoffline import DataError, learn
from tdoffline.data import episodes as linking
from tdoffline.data.log import Log
from tdoffline.data.rows import Need
from tests.data.logs import cut_up, frame_of, linked, linked_by_hand, random_episodes, values

seeds = st.integers(0, 10**6)


@pytest.fixture(
    autouse=True, params=[8, 1 << 15], ids=["short-blocks", "one-block"], scope="module"
)
def block_size(request):
    """Short blocks put seams inside episodes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linking, "_ROWS_TO_JUDGE", request.param)
        yield


def interleaved(episodes, seed):
    turns = [at for at, episode in enumerate(episodes) for _ in episode]
    random.Random(seed).shuffle(turns)
    rows = [iter(episode) for episode in episodes]
    return pl.DataFrame([next(rows[at]) for at in turns])


def timed(frame):
    return frame.with_columns(time=pl.from_epoch(pl.col("step") * 60)).drop("step")


def restarted(episodes):
    halves = episodes[:6], episodes[6:]
    return [frame_of(half).with_columns(pl.col("episode") % 6) for half in halves]


LAYOUTS = {
    "ordered": lambda e, seed: cut_up(frame_of(e), seed),
    "shuffled": lambda e, seed: cut_up(
        frame_of(e).sample(fraction=1, shuffle=True, seed=seed), seed
    ),
    "shuffled times": lambda e, seed: timed(frame_of(e)).sample(
        fraction=1, shuffle=True, seed=seed
    ),
    "interleaved, no steps": lambda e, seed: interleaved(e, seed).drop("step"),
    "text ids": lambda e, seed: cut_up(
        interleaved(e, seed).with_columns(episode=pl.format("0{}", "episode")), seed
    ),
    "restarted ids": lambda e, seed: restarted(e),
    "restarted and shuffled": lambda e, seed: [
        half.sample(fraction=1, shuffle=True, seed=seed) for half in restarted(e)
    ],
    "restarted ids, no steps": lambda e, seed: [half.drop("step") for half in restarted(e)],
    "no steps": lambda e, seed: frame_of(e).drop("step"),
    "steps restart": lambda e, seed: cut_up(frame_of(e).drop("episode"), seed),
    "times restart": lambda e, seed: timed(frame_of(e)).drop("episode"),
    "flags alone": lambda e, seed: frame_of(e).drop("episode", "step"),
    "one shuffled clock": lambda e, seed: (
        frame_of(e).drop("episode", "step").with_row_index("t").reverse()
    ),
}


def without(data, *columns):
    return [frame.drop(*columns) for frame in (data if isinstance(data, list) else [data])]


@given(seeds, st.sampled_from(list(LAYOUTS)))
def test_every_layout_gives_the_episodes_that_were_written(seed, layout):
    episodes = random_episodes(seed)
    assert linked(LAYOUTS[layout](episodes, seed)) == linked_by_hand(episodes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_trajectory_table_loses_only_the_rows_that_were_cut_off(layout):
    for seed in range(3):
        episodes = random_episodes(seed)
        whole = [[row for row in episode if not row["truncated"]] for episode in episodes]
        found = linked(without(LAYOUTS[layout](episodes, seed), "next_state"))
        assert without_last_next_action(found) == without_last_next_action(linked_by_hand(whole))


def without_last_next_action(episodes):
    return sorted(repr((*steps[:-1], steps[-1][:4])) for steps in episodes.elements())


def with_final_observation(episode, flags_on_it):
    last = episode[-1]
    flags = {flag: last[flag] if flags_on_it else None for flag in ("terminated", "truncated")}
    final = last | {"step": len(episode), "state": last["next_state"], "action": None}
    cleared = {"terminated": False, "truncated": False} if flags_on_it else {}
    return [*episode[:-1], last | cleared, final | flags | {"reward": None}]


def arriving(episode, *late):
    """Each row holds the `late` columns of the step that led to it."""
    rows = with_final_observation(episode, flags_on_it=True)
    return [
        row | {name: before.get(name) for name in late}
        for before, row in zip([{}, *rows], rows, strict=False)
    ]


CONVENTIONS = {
    "flags on the observation": lambda e: with_final_observation(e, True),
    "flags on the last step": lambda e: with_final_observation(e, False),
    "late rewards": lambda e: arriving(e, "reward"),
    "late rewards and actions": lambda e: arriving(e, "reward", "action"),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("layout", ["ordered", "shuffled", "steps restart", "flags alone"])
def test_a_final_observation_completes_the_row_before_it(convention, layout):
    for seed in range(3):
        episodes = random_episodes(seed)
        written = [CONVENTIONS[convention](episode) for episode in episodes]
        data = without(LAYOUTS[layout](written, seed), "next_state")
        assert linked(data) == linked_by_hand(episodes)


@pytest.mark.parametrize(
    "rows",
    [
        "0,A,x,1\n0,B,x,10\n0,END,,\n",
        "0,A,x,1\n0,B,x,0\n0,END,,10\n",
        "0,A,x,\n0,B,x,1\n0,END,,10\n",
        "0,A,,NaN\n0,B,x,1\n0,END,x,10\n",
    ],
)
def test_without_flags_the_final_observation_is_terminal(tmp_path, rows):
    (path := tmp_path / "log.csv").write_text("episode,state,action,reward\n" + rows)
    model = learn(path, gamma=0.9)
    assert values(model) == pytest.approx({("A", "x"): 10, ("B", "x"): 10})
    assert (model.rows, model.rows_left_out) == (3, 1)
    assert any("final observation" in note for note in model.notes)
    assert values(learn(path, gamma=0.9, algo="mc")) == pytest.approx({"A": 10, "B": 10})


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ("0,A,x,1\n0,B,x,\n0,C,x,1\n", "row 2, column 'reward'"),
        ("0,A,x,1\n0,B,,1\n0,C,x,1\n", "row 2, column 'action'"),
        ("0,A,x,1\n0,B,x,\n", "row 2, column 'reward'"),
        ("0,A,,1\n0,B,x,1\n", "row 1, column 'action'"),
        ("0,A,x,\n0,B,x,1\n1,A,x,1\n1,B,x,1\n", "row 3, column 'reward'"),
        ("0,A,x,\n0,B,x,1\n0,A,x,\n0,B,x,1\n", "row 3, column 'reward'"),
    ],
)
def test_any_other_blank_is_refused_by_row(tmp_path, rows, place):
    (path := tmp_path / "log.csv").write_text("episode,state,action,reward\n" + rows)
    with pytest.raises(DataError, match=place.replace(",", r" \(line .\),")):
        learn(path)


def three_steps(**more):
    steps = {"state": ["A", "B", "C"], "reward": 1, "next_state": ["B", "C", "END"]}
    return pl.DataFrame({"episode": 0, **steps, "terminated": [False, False, True], **more})


@pytest.mark.parametrize("more", [{}, {"step": [0, 1, 2]}])
def test_an_episode_spans_files_and_row_groups(tmp_path, more):
    frame = three_steps(**more)
    frame[:2].write_parquet(tmp_path / "part-9.parquet", row_group_size=1)
    frame[2:].write_csv(tmp_path / "part-10.csv")
    assert values(learn(tmp_path, algo="mc", gamma=0.9))["A"] == pytest.approx(2.71)


def test_a_trajectory_with_no_clock_spans_files_unless_its_ids_restart():
    def table(ids, states):
        return pl.DataFrame({"episode": ids, "state": list(states), "reward": 1})

    spanning = learn([table([0, 1], "XA"), table([1, 1], "BC")], algo="mc", gamma=1)
    apart = learn([table([0], "A"), table([0, 0], "BC")], algo="mc", gamma=1)
    assert (values(spanning)["A"], values(apart)["A"]) == (3, 1)


def test_a_row_before_a_missing_step_is_left_out_and_counted():
    frame = pl.DataFrame({"episode": 0, "step": [0, 1, 3, 4], "state": list("ABAB"), "reward": 1})
    model = learn(frame, algo="td0", gamma=1)
    assert values(model) == pytest.approx({"A": 2, "B": 1})
    assert (model.rows, model.rows_left_out) == (4, 1)


@pytest.mark.parametrize("again", [0, 1, 2])
def test_a_repeated_step_is_refused(again):
    frame = three_steps(step=[0, 1, 2])[sorted([0, 1, 2, again])]
    with pytest.raises(DataError, match=f"row {again + 2}, column 'step'.* {again} twice"):
        learn(frame, algo="mc")


def test_rows_that_do_not_chain_have_no_episodes():
    frame = frame_of(random_episodes(0, 200)).sample(fraction=1, shuffle=True, seed=0)
    with pytest.raises(DataError, match="episodes are unknown"):
        learn(frame.drop("episode", "step")[: 8 * 50], algo="mc")
    with pytest.raises(DataError, match="order is unknown"):
        learn(frame.drop("episode", "next_state"))


def test_a_strangers_weight_changes_nothing_unless_it_is_named():
    frame = pl.DataFrame({"s": 0, "a": 0, "r": [0, 4], "sp": 1, "weight": [3, 1]})
    assert values(learn(frame)) == {(0, 0): 2}
    assert values(learn(frame, columns={"weight": "weight"})) == {(0, 0): 1}


def test_a_later_file_may_bring_new_labels_and_other_types():
    early = pl.DataFrame({"s": [0, 1], "a": "x", "r": 1, "sp": [1, 0]})
    late = pl.DataFrame({"sp": [0, 2**40], "r": 5.0, "a": ["y", "a"], "s": [2**40, 1]})
    narrow = early.cast({"s": pl.Int8, "sp": pl.UInt16, "a": pl.Categorical})
    whole = pl.concat([early, late[early.columns]], how="vertical_relaxed")
    assert learn([narrow, late]).table.equals(learn(whole).table)


def test_next_actions_are_linked_only_if_one_is_missing():
    frame = frame_of(random_episodes(1)).with_columns(
        next_action=pl.col("action").shift(-1).over("episode")
    )

    def was_linked(frame):
        return any(Log(frame).map(lambda rows: len(rows.last), Need(next_actions=True)))

    gappy = frame.with_columns(pl.when(pl.col("step") != 1).then("next_action"))
    assert (was_linked(frame), was_linked(gappy)) == (False, True)
    assert values(learn(gappy, algo="sarsa")) == pytest.approx(values(learn(frame, algo="sarsa")))


def test_a_negative_action_prob_is_named_as_a_log_probability():
    log = Log(three_steps(action="x", action_prob=-0.7))
    with pytest.raises(DataError, match="log-probabilities"):
        list(log.map(len, Need(action_probs=True)))
