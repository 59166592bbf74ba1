"""Adding columns to Parquet files without decoding the ones that they have.

Decoding and encoding again is most of the cost of adding a column. But Parquet stores each column
of a row group as a chunk by itself, so the old chunks can be copied as they are, with new ones
after them and a footer that lists both. Field numbers are those of parquet.thrift.
"""

import base64
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import polars as pl

from tdoffline.data.output import Output
from tdoffline.data.table import Table
from tdoffline.pipeline import thrift
from tdoffline.pipeline.thrift import BINARY, I32, I64, LIST, STRUCT, Struct

_MAGIC = b"PAR1"
_ARROW_KEY = b"ARROW:schema"
# Of a file, an element of its schema, a row group, a column chunk, and that chunk's metadata.
_VERSION, _SCHEMA, _ROWS, _GROUPS, _KEY_VALUES, _WRITER, _ORDERS, _ENCRYPTION = range(1, 9)
_CHILDREN = 5
_CHUNKS, _GROUP_BYTES, _GROUP_ROWS = 1, 2, 3
_CHUNK_OFFSET, _CHUNK_FACTS = 2, 3
_STORED_BYTES, _PAGE_OFFSETS, _BLOOM_FILTER = 7, (9, 10, 11), (14, 15)

# Small row groups are not worth the overhead of each. A huge one would have to fit in memory.
_FEWEST_ROWS = 1 << 14
_MOST_ROWS = 1 << 22
_BYTES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Splice:
    """Parquet files of one schema. `sizes` has the rows in each row group of each."""

    paths: Sequence[Path]
    sizes: Sequence[Sequence[int]]

    @classmethod
    def of(cls, tables: Sequence[Table]) -> "Splice | None":
        """None if the tables have to be decoded, or are better decoded."""
        paths, sizes, first = [], [], None
        for table in tables:
            if table.path is None or table.spool is not None or not table.path.is_file():
                return None
            with table.path.open("rb") as file:
                footer = _read_footer(file)
            if not footer or _ENCRYPTION in footer:
                return None
            types = footer[_SCHEMA], table.schema, _arrow_fields(footer)
            if types != (first := first or types):
                return None
            paths.append(table.path)
            sizes.append([group[_GROUP_ROWS][1] for group in _groups(footer)])
        every = [size for own in sizes for size in own]
        fits = every and max(every) <= _MOST_ROWS and sum(every) >= _FEWEST_ROWS * len(every)
        return cls(paths, sizes) if fits else None

    def write(self, added: Iterator[bytes], output: Output, metadata: Mapping[str, str]) -> None:
        """`added` gives the new columns of each row group in turn, as `encoded` makes them."""
        groups = []
        with output.writing() as path, path.open("wb") as out:
            out.write(_MAGIC)
            for source in self.paths:
                with source.open("rb") as file:
                    old = _read_footer(file)
                    for group in _groups(old):
                        piece = io.BytesIO(next(added))
                        new = _read_footer(piece)
                        (beside,) = _groups(new)
                        groups.append(_copied(out, (file, group), (piece, beside)))
            footer = bytearray()
            thrift.write(footer, _joined(old, new, groups, metadata))
            out.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def encoded(frame: pl.DataFrame) -> bytes:
    """A Parquet file of one row group."""
    buffer = io.BytesIO()
    frame.rechunk().write_parquet(buffer, compression="lz4", row_group_size=len(frame))
    return buffer.getvalue()


def _read_footer(file: IO[bytes]) -> Struct:
    """Empty if this is not a Parquet file."""
    if file.read(4) != _MAGIC:
        return {}
    file.seek(-8, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    file.seek(-8 - length, os.SEEK_END)
    footer: Struct = thrift.read(io.BytesIO(file.read(length)))
    return footer


def _items(struct: Struct, field: int) -> list[Any]:
    return list(struct[field][1][1]) if field in struct else []


def _listed(items: list[Struct]) -> tuple[int, Any]:
    return LIST, (STRUCT, items)


def _groups(footer: Struct) -> list[Struct]:
    return [group for group in _items(footer, _GROUPS) if group[_GROUP_ROWS][1]]


def _copied(out: IO[bytes], *parts: tuple[IO[bytes], Struct]) -> Struct:
    """One row group from the chunks of several that hold the same rows."""
    chunks = [_copied_chunk(out, file, c) for file, group in parts for c in _items(group, _CHUNKS)]
    size = sum(group[_GROUP_BYTES][1] for _, group in parts)
    rows = parts[0][1][_GROUP_ROWS]
    return {_CHUNKS: _listed(chunks), _GROUP_BYTES: (I64, size), _GROUP_ROWS: rows}


def _copied_chunk(out: IO[bytes], file: IO[bytes], chunk: Struct) -> Struct:
    """Page indexes and Bloom filters lie outside the chunk, and are left behind."""
    facts = {f: fact for f, fact in chunk[_CHUNK_FACTS][1].items() if f not in _BLOOM_FILTER}
    # Some writers put 0 for a page that they do not have.
    pages = {f: at for f in _PAGE_OFFSETS if (at := facts.pop(f, (I64, 0))[1])}
    start, size = file.seek(min(pages.values())), facts[_STORED_BYTES][1]
    facts |= {field: (I64, at - start + out.tell()) for field, at in pages.items()}
    for done in range(0, size, _BYTES_AT_ONCE):
        out.write(file.read(min(_BYTES_AT_ONCE, size - done)))
    if file.tell() != start + size:
        raise OSError("an input was cut short while it was read")
    return {_CHUNK_OFFSET: (I64, 0), _CHUNK_FACTS: (STRUCT, facts)}


def _joined(old: Struct, new: Struct, groups: list[Struct], metadata: Mapping[str, str]) -> Struct:
    """Other writers' metadata is dropped: Spark would trust its own list of the columns."""
    import pyarrow as pa

    (root, *columns), (new_root, *new_columns) = _items(old, _SCHEMA), _items(new, _SCHEMA)
    root = root | {_CHILDREN: (I32, root[_CHILDREN][1] + new_root[_CHILDREN][1])}
    pairs = {key.encode(): value.encode() for key, value in metadata.items()}
    if fields := _arrow_fields(old):
        pairs[_ARROW_KEY] = base64.b64encode(pa.schema(fields + _arrow_fields(new)).serialize())
    footer = {field: old[field] for field in (_VERSION, _WRITER) if field in old} | {
        _SCHEMA: _listed([root, *columns, *new_columns]),
        _ROWS: (I64, sum(group[_GROUP_ROWS][1] for group in groups)),
        _GROUPS: _listed(groups),
        _KEY_VALUES: _listed([{1: (BINARY, k), 2: (BINARY, v)} for k, v in pairs.items()]),
    }
    if _ORDERS in old and _ORDERS in new:
        footer[_ORDERS] = _listed(_items(old, _ORDERS) + _items(new, _ORDERS))
    return footer


def _arrow_fields(footer: Struct) -> list[Any]:
    """What Parquet's own types leave out, such as time zones and categories."""
    import pyarrow as pa

    for pair in _items(footer, _KEY_VALUES):
        if pair[1][1] == _ARROW_KEY:
            return list(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(pair[2][1]))))
    return []
