"""Files of every released format open whole. Add a folder for a new format; never remake one."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tdoffline
from tdoffline.data.metadata import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
every_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@every_version
@pytest.mark.parametrize("log", ["transitions", "compacted"])
@pytest.mark.parametrize(
    ("model", "algo"), [("action-values", "q-learning"), ("state-values", "td0")]
)
def test_a_stored_log_gives_its_stored_model(version, log, model, algo):
    folder = STORED / f"v{version}"
    stored = tdoffline.load(folder / f"{model}.parquet")
    learned = tdoffline.learn(folder / f"{log}.parquet", algo=algo)
    assert_frame_equal(stored.to_polars(), pl.read_parquet(folder / f"{model}.parquet"))
    assert_frame_equal(stored.to_polars(), learned.to_polars())
    assert (stored.algo, stored.gamma, stored.scene) == (algo, 1, learned.scene)


@every_version
def test_a_stored_model_acts_and_knows_its_log(version):
    folder = STORED / f"v{version}"
    model = folder / "action-values.parquet"
    assert tdoffline.load(model).act(3) == 1
    assert tdoffline.evaluate(folder / "transitions.parquet", policy=model).overlap != "none"
