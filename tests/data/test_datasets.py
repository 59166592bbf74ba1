import contextlib
import itertools
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

from tdoffline.data.datasets import write_dataset
from tdoffline.data.output import Output

DATASETS = Path(__file__).parents[2] / "datasets"
FRAME = pl.DataFrame({"state": range(100_000)})


def test_the_readme_remakes_every_dataset(cli):
    shutil.copytree(DATASETS, "datasets", ignore=shutil.ignore_patterns("*.parquet"))
    for line in (DATASETS / "README.md").read_text().splitlines():
        if line.startswith("tdoffline "):
            cli(*shlex.split(line)[1:])
    kept = sorted(DATASETS.glob("*.parquet"))
    assert len(kept) >= 4
    for path in kept:
        remade = Path("datasets", path.name)
        assert pl.read_parquet(remade).equals(pl.read_parquet(path))
        assert (
            pl.read_parquet_metadata(remade)["tdoffline"]
            == pl.read_parquet_metadata(path)["tdoffline"]
        )


def test_a_failing_source_raises_its_own_error_and_leaves_no_file(tmp_path):
    def frames():
        yield from [FRAME] * 5
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        write_dataset(frames(), Output(tmp_path / "log.parquet"), {})
    assert not any(tmp_path.iterdir())


def test_a_failing_writer_stops_an_endless_source(tmp_path):
    class Vanishing(Output):
        def writing(self):
            return contextlib.nullcontext(tmp_path / "gone" / "log.parquet")

    with pytest.raises(FileNotFoundError):
        write_dataset(itertools.repeat(FRAME), Vanishing(tmp_path), {})
