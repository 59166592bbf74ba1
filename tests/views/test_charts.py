import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tdoffline
from tdoffline.api.results import ModelResult

DATASETS = Path(__file__).parents[2] / "datasets"
PNG = b"\x89PNG"


def model_of(**columns):
    return ModelResult(table=pl.DataFrame(columns), algo="td0", gamma=1.0)


def bars(figure):
    axes = figure.axes[0]
    names = (tick.get_text() for tick in axes.get_yticklabels())
    return dict(zip(names, (bar.get_width() for bar in axes.patches), strict=True))


def arrows(figure):
    """The direction, as right and down, in each row and column that has an arrow."""
    (drawn,) = (part for part in figure.axes[0].collections if part.get_gid() == "arrows")
    parts = zip(drawn.X, drawn.Y, np.sign(drawn.U), np.sign(drawn.V), strict=True)
    return {(int(y), int(x)): (right, down) for x, y, right, down in parts}


def test_the_cliff_is_drawn_with_its_shortest_path():
    figure = tdoffline.solve("cliff").plot()
    assert figure.axes[0].yaxis_inverted()
    path = {(3, 0): (0, -1), **{(2, x): (1, 0) for x in range(11)}, (2, 11): (0, 1)}
    assert path.items() <= arrows(figure).items()
    values = figure.axes[0].collections[0].get_array()
    assert values[3, 0] == pytest.approx(-13)
    assert values.mask[3, 1:].all()


def test_arrows_follow_the_names_of_actions_and_not_their_ids():
    corridor = tdoffline.solve("random-walk", gamma=0.9)
    assert arrows(corridor.plot()) == {(0, x): (1, 0) for x in range(1, 6)}


def test_a_large_grid_is_one_picture(tmp_path):
    path = tmp_path / "field.txt"
    path.write_text("\n".join(["S" + "." * 59, *["." * 60] * 58, "." * 59 + "G"]))
    axes = tdoffline.solve(path).plot().axes[0]
    assert [mesh.get_rasterized() for mesh in axes.collections] == [True]
    assert not axes.texts


def test_a_few_states_are_bars_whose_labels_are_not_formulas():
    figure = model_of(state=["$\\bad{$", "b", "c"], value=[-1.0, 2.0, None], visits=1).plot()
    assert list(bars(figure).items()) == [("b", 2.0), ("$\\bad{$", -1.0)]
    assert figure._repr_png_().startswith(PNG)


@pytest.mark.parametrize("values", [np.arange(100.0), np.zeros(100), 1 + np.arange(100) * 1e-17])
def test_many_states_are_a_histogram(values):
    figure = model_of(state=np.arange(100), value=values, visits=1).plot()
    assert sum(bar.get_height() for bar in figure.axes[0].patches) == 100


def test_coverage_counts_every_pair_once():
    visits = [0.5, 4, 5, 99, 1000]
    model = model_of(state=[0, 0, 1, 2, 3], action=[0, 1, 0, 0, 0], q=0.0, visits=np.array(visits))
    assert list(bars(model.plot("coverage")).values()) == [3, 2, 1, 1, 0, 1]


def test_the_curve_is_the_history_also_after_saving(tmp_path):
    log, path = DATASETS / "grid-uniform.parquet", tmp_path / "model.parquet"
    fresh = tdoffline.learn(log, history=True, reference=tdoffline.solve(), output=path)
    for model in (fresh, tdoffline.load(path)):
        td_error, rmse = (line.get_ydata() for line in model.plot("curve").axes[0].lines)
        assert list(td_error) == fresh.history["td_error"].drop_nulls().to_list()
        assert list(rmse) == fresh.history["rmse"].to_list()


@pytest.mark.parametrize(
    ("kind", "words"), [("curve", "history=True"), ("coverage", "no coverage"), ("pie", "values")]
)
def test_a_chart_that_the_model_lacks_is_explained(kind, words):
    with pytest.raises(tdoffline.UsageError, match=words):
        tdoffline.solve().plot(kind)


def test_plotting_leaves_pyplot_alone():
    code = (
        "import sys, tdoffline; tdoffline.solve().plot()._repr_png_();"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_dataset_plots_the_coverage_of_its_model():
    log = tdoffline.collect(steps=300)
    assert bars(log.plot()) == bars(tdoffline.learn(log).plot("coverage"))
    assert sum(bars(log.plot()).values()) == 5 * log.to_polars()["state"].n_unique()


def test_an_online_curve_is_the_reward_of_each_episode():
    run = tdoffline.online("cliff", episodes=5)
    assert list(run.plot("curve").axes[0].lines[0].get_ydata()) == list(run.history["reward"])
    assert arrows(run.plot())


def test_an_inspection_plots_the_same_coverage_in_fewer_bands():
    log = DATASETS / "grid-narrow.parquet"
    never, rare, *often = bars(tdoffline.learn(log).plot("coverage")).values()
    assert list(bars(tdoffline.inspect(log).plot()).values()) == [never, rare, sum(often)]


def test_an_evaluation_plots_each_interval_and_says_where_there_is_no_estimate():
    rows = [(0, 0, float(n % 2), 0, True) for n in range(100)] + [(1, 1, 0.0, 1, True)]
    log = pl.DataFrame(rows, ["s", "a", "r", "sp", "done"], orient="row").with_row_index("episode")
    unlogged = pl.DataFrame({"state": [0], "action": [1]})
    found = tdoffline.evaluate(log, policy=["behavior", unlogged])
    axes = found.plot().axes[0]
    drawn = [tuple(line.get_xdata()) for line in axes.lines]
    assert drawn == [found.interval, (found.estimate,)]
    assert [text.get_text() for text in axes.texts] == ["no estimate"]
