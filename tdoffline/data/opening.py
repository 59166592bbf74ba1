"""One file or stream of bytes as a table, whatever its format and its compression."""

import bz2
import contextlib
import dataclasses
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.core.files import Scratch
from tdoffline.data import formats, lines
from tdoffline.data.arrays import open_minari, open_npz
from tdoffline.data.columns import Known
from tdoffline.data.frames import open_arrow_stream, open_stored_parquet
from tdoffline.data.listing import File
from tdoffline.data.metadata import read_footer
from tdoffline.data.sheets import open_workbook
from tdoffline.data.table import Table, reading
from tdoffline.data.text import open_text

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def open_file(file: File, known: Known) -> Table:
    with reading(file.name):
        if file.store:
            table = _open_stored(file, known)
        elif file.members:
            table = open_minari(file.path, file.name)
        elif file.stamp:
            table = _open(file.path, file.name, known, file.path.name)
        else:
            with file.path.open("rb") as pipe:
                return open_stream(pipe, file.name, known)
    return dataclasses.replace(table, path=file.path, location=file.location, stamp=file.stamp)


def open_stream(stream: IO[bytes], name: str, known: Known) -> Table:
    """Streams are copied to a temporary file, since most methods read a log twice."""
    spool = Scratch()
    with reading(name):
        return _keeping(spool, _open(_spooled(stream, spool, name), name, known, ""))


def _open_stored(file: File, known: Known) -> Table:
    """Parquet is read in place, only the columns needed. Anything else is downloaded."""
    assert file.store
    if formats.by_name(file.path.name) == (formats.PARQUET, None):
        return open_stored_parquet(file.store, file.key, file.name)
    spool = Scratch()
    path = spool.folder / "download"
    for member in file.members or [file]:
        inside = member.path.relative_to(file.path).parts
        if ".." not in inside:
            file.store.download(member.key, path.joinpath(*inside))
    if file.members:
        return open_minari(path, file.name)
    return _keeping(spool, _open(path, file.name, known, file.path.name))


def _keeping(spool: Scratch, table: Table) -> Table:
    return dataclasses.replace(table, spool=(spool, table.spool))


def _open(path: Path, name: str, known: Known, suffixed: str) -> Table:
    kind = _format(path, name)
    if kind not in formats.PACKED:
        formats.check_name(name, suffixed, kind, None)
        return _open_plain(path, name, known, kind)
    spool = Scratch()
    with _unpacked(path, name, kind) as stream:
        plain = _spooled(stream, spool, name)
    inner = _format(plain, name)
    if inner in formats.PACKED:
        raise DataError(f"{name} is compressed twice. Unpack it first.")
    formats.check_name(name, suffixed, inner, kind)
    return _keeping(spool, _open_plain(plain, name, known, inner))


def _format(path: Path, name: str) -> str:
    with path.open("rb") as file:
        start = file.read(formats.START_BYTES)
    if not start:
        raise DataError(f"{name} is empty.")
    kind = formats.by_contents(start)
    if kind != formats.ZIP:
        return kind
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if "xl/workbook.xml" in members:
        return formats.XLSX
    return formats.NPZ if members and all(m.endswith(".npy") for m in members) else kind


def _open_plain(path: Path, name: str, known: Known, kind: str) -> Table:
    match kind:
        case formats.PARQUET:
            frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            return Table(name, frame, metadata=read_footer(path, name))
        case formats.ARROW:
            return Table(name, pl.scan_ipc(path, glob=False, hive_partitioning=False))
        case formats.ARROW_STREAM:
            return _open_ipc_stream(path, name)
        case formats.JSON_LINES:
            return lines.open_json_lines(path, name)
        case formats.XLSX:
            return open_workbook(path, name, known)
        case formats.NPZ:
            return open_npz(path, name)
    return open_text(path, name, known)


def _open_ipc_stream(path: Path, name: str) -> Table:
    import pyarrow as pa

    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_END_OF_STREAM)))
        if file.read() != _END_OF_STREAM:
            raise DataError(f"{name} is an Arrow stream that is cut short. Write it again.")
    with pa.OSFile(str(path)) as source:
        reader = pa.ipc.open_stream(source)
        batches = pa.RecordBatchReader.from_batches(reader.schema, map(_validated, reader))
        return open_arrow_stream(batches, name)


def _validated(batch: Any) -> Any:
    """Polars trusts the offsets that it is handed, and crashes on damaged ones."""
    batch.validate(full=True)
    return batch


@contextlib.contextmanager
def _unpacked(path: Path, name: str, packing: str) -> Iterator[Any]:
    if packing == formats.ZSTD:
        import pyarrow as pa

        with pa.input_stream(str(path), compression="zstd") as stream:
            yield stream
    elif packing == formats.ZIP:
        with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive, name)) as stream:
            yield stream
    else:
        module: Any = {formats.GZIP: gzip, formats.BZIP2: bz2, formats.XZ: lzma}[packing]
        with module.open(path) as stream:
            yield stream


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith(("._", ".DS_Store"))
    ]
    if len(members) != 1:
        raise DataError(f"{name} holds {len(members)} files. Unpack it, and give the folder.")
    if members[0].flag_bits & 1:
        raise DataError(f"{name} is locked with a password. Unpack it first.")
    return members[0]


def _spooled(stream: IO[bytes], spool: Scratch, name: str) -> Path:
    """An endless line is refused before it fills the disk."""
    path = spool.folder / "spool"
    block = stream.read(lines.LONGEST + 1)
    has_lines = formats.by_contents(block) in (formats.TEXT, formats.JSON_LINES)
    with path.open("wb") as file:
        while block:
            if has_lines and len(block) > lines.LONGEST and not (b"\n" in block or b"\r" in block):
                lines.refuse_long_line(name)
            file.write(block)
            block = stream.read(lines.LONGEST + 1)
    return path
