"""Tables that other libraries hand over: Polars, pandas, DuckDB and Arrow streams."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from tdoffline.core.errors import DataError, UsageError
from tdoffline.core.files import Scratch
from tdoffline.data.columns import distinct
from tdoffline.data.metadata import stored_facts
from tdoffline.data.stores import Store
from tdoffline.data.table import Table, reading


def open_frame(source: Any) -> Table:
    name = f"the {type(source).__name__}"
    libraries = {kind.__module__.partition(".")[0].lstrip("_") for kind in type(source).__mro__}
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return Table(name, source.lazy())
    if "pandas" in libraries and hasattr(source, "columns"):
        return Table(name, _from_pandas(source).lazy())
    with reading(name):
        if "duckdb" in libraries:
            return open_arrow_stream(_from_duckdb(source), "the DuckDB result")
        if hasattr(source, "__arrow_c_stream__"):
            return open_arrow_stream(source, name)
    raise UsageError(f"Cannot read {name}. Give a path, a frame or an Arrow stream.")


def open_arrow_stream(source: Any, name: str) -> Table:
    """A stream can be read only once, so it is copied to a temporary file."""
    spool = Scratch()
    path = spool.folder / "spool"
    pl.scan_arrow_c_stream(source).sink_ipc(path)
    return Table(name, pl.scan_ipc(path, glob=False), spool=spool)


def _from_duckdb(source: Any) -> Any:
    import duckdb

    try:
        return source.to_arrow_reader()
    except duckdb.Error as error:
        raise DataError(f"Could not read the DuckDB result: {error}") from error


def _from_pandas(source: Any) -> pl.DataFrame:
    """A named index counts as columns."""
    columns = list(source.items())
    for level, name in enumerate(source.index.names):
        if name is not None and name not in source.columns:
            columns.append((name, source.index.get_level_values(level).to_series()))
    names = distinct(str(name) for name, _ in columns)
    return pl.DataFrame({n: _column(cells) for n, (_, cells) in zip(names, columns, strict=True)})


def _column(cells: Any) -> pl.Series:
    """NaN is missing. Objects of mixed or foreign types are taken as their text."""
    import pyarrow as pa

    try:
        array = pa.array(cells, from_pandas=True)
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        if not isinstance(array.type, pa.BaseExtensionType):
            return pl.Series(array)
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return pl.Series(list(map(_text, cells, cells.isna())), dtype=pl.String)


def _text(cell: object, missing: bool) -> str | None:
    if missing:
        return None
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def open_stored_parquet(store: Store, key: str, name: str) -> Table:
    """Only the footer is fetched now; later, the wanted columns of one row group at a time."""
    import pyarrow.parquet as pq

    with store.open(key) as file:
        footer = pq.ParquetFile(file)
        schema = pl.DataFrame(footer.schema_arrow.empty_table()).schema
        stored = {k.decode(): v for k, v in (footer.metadata.metadata or {}).items()}

    def groups(
        columns: list[str] | None, keep: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        with store.open(key) as file:
            parquet = pq.ParquetFile(file, pre_buffer=True)
            left = parquet.metadata.num_rows if most is None else most
            for group in range(parquet.num_row_groups):
                if left <= 0:
                    break
                frame = pl.DataFrame(parquet.read_row_group(group, columns)).head(left)
                left -= len(frame)
                yield frame if keep is None else frame.filter(keep)

    frame = register_io_source(groups, schema=schema)
    return Table(name, frame, metadata=stored_facts(stored, name), spool=store)
