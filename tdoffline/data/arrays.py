"""Logs that are kept as NumPy arrays: D4RL's .npz archives and Minari's datasets."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tdoffline.core.errors import DataError, import_extra
from tdoffline.data.columns import known_names, name_key
from tdoffline.data.table import Table

_MOST_PARTS = 1000
_EPISODES_AT_ONCE = 1000


def open_npz(path: Path, name: str) -> Table:
    """Each array with an entry for every step is a column. Nothing is ever unpickled."""
    known = known_names({})
    arrays = {}
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        for key in archive.files:
            try:
                arrays[key] = np.atleast_1d(archive[key])
            except ValueError as error:
                if name_key(key) in known:
                    raise DataError(
                        f"{name}: the array {key!r} is damaged or holds Python objects, which are "
                        "never unpickled. Save it as numbers or text."
                    ) from error
    lengths = {key: len(array) for key, array in arrays.items() if name_key(key) in known}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{key} has {length:,}" for key, length in lengths.items())
        raise DataError(f"{name}: its arrays differ in length: {listed}. Save one entry per step.")
    steps = max(lengths.values() or map(len, arrays.values()), default=0)
    columns = {
        key: _column(array, f"{name}: {key!r}")
        for key, array in arrays.items()
        if len(array) == steps and (key in lengths or _fits(array))
    }
    return Table(name, pl.LazyFrame(columns))


def _fits(array: Any) -> bool:
    return array.dtype.kind in "biufUSM" and 0 < np.prod(array.shape[1:]) <= _MOST_PARTS


def _column(values: Any, name: str) -> pl.Series:
    """An array, or a tuple or mapping of arrays, with the steps along the first axis."""
    if isinstance(values, tuple | Mapping):
        parts = values.items() if isinstance(values, Mapping) else enumerate(values)
        return pl.DataFrame({str(key): _column(part, name) for key, part in parts}).to_struct()
    array = np.asarray(values)
    if not _fits(array):
        raise DataError(
            f"{name} holds {array.dtype} of shape {array.shape[1:]} for each step. "
            f"A step may have up to {_MOST_PARTS:,} real numbers or texts."
        )
    if array.dtype.kind == "S":
        array = np.strings.decode(array, errors="backslashreplace")
    width = int(np.prod(array.shape[1:]))
    flat = pl.Series(array.astype(array.dtype.newbyteorder("="), copy=False).reshape(-1))
    return flat if width == 1 else flat.reshape((len(array), width))


def open_minari(folder: Path, name: str) -> Table:
    """`folder` is a dataset's `data` folder, in any of Minari's storage formats."""
    storages = import_extra("minari.dataset.minari_storage", "minari").MinariStorage
    try:
        if not {"observation_space", "action_space"} <= set(storages.read_raw_metadata(folder)):
            # To learn them, Minari would import and run whatever code the dataset names.
            raise DataError(f"{name} does not record its spaces. Save it with a newer Minari.")
        storage = storages.read(folder)
        episodes = iter(storage.get_episodes(range(storage.total_episodes)))
        frames = list(_transitions(episodes, name))
    except ImportError as error:
        raise DataError(f"Could not read {name}. For HDF5, run: pip install h5py") from error
    except (ValueError, KeyError, AssertionError, TypeError, NotImplementedError) as error:
        raise DataError(f"Could not read the Minari dataset {name}: {error}") from error
    if not frames:
        raise DataError(f"{name} has no episodes.")
    return Table(name, pl.concat(frames, how="vertical_relaxed").lazy())


def _transitions(episodes: Iterator[dict[str, Any]], name: str) -> Iterator[pl.DataFrame]:
    """An episode has one more observation than it has steps."""
    while some := list(itertools.islice(episodes, _EPISODES_AT_ONCE)):
        seen, action, reward, terminated, truncated = (
            _column(_joined([episode[key] for episode in some]), f"{name}: {key!r}")
            for key in ("observations", "actions", "rewards", "terminations", "truncations")
        )
        steps = [len(episode["rewards"]) for episode in some]
        at = np.arange(sum(steps)) + np.repeat(np.arange(len(some)), steps)
        yield pl.DataFrame(
            {
                "episode": np.repeat([episode["id"] for episode in some], steps),
                "step": np.concatenate([np.arange(count) for count in steps]),
                "state": seen.gather(at),
                "action": action,
                "reward": reward,
                "next_state": seen.gather(at + 1),
                "terminated": terminated,
                "truncated": truncated,
            }
        )


def _joined(parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, Mapping):
        return {key: _joined([part[key] for part in parts]) for key in sorted(first)}
    if isinstance(first, tuple):
        return tuple(_joined(list(column)) for column in zip(*parts, strict=True))
    return np.concatenate(parts)
