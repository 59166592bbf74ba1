"""What a file holds, by its first bytes, and what its name promises."""

import re

from tdoffline.core.errors import DataError

PARQUET = "Parquet"
ARROW = "Arrow IPC"
ARROW_STREAM = "an Arrow stream"
JSON_LINES = "JSON Lines"
TEXT = "text"
XLSX = "an Excel workbook"
NPZ = "a NumPy archive"
ZIP = "a zip archive"
GZIP, BZIP2, XZ, ZSTD = "gzip", "bzip2", "xz", "Zstandard"
PACKED = (GZIP, BZIP2, XZ, ZSTD, ZIP)
START_BYTES = 512

_STARTS = {
    PARQUET: rb"PAR1",
    ARROW: rb"ARROW1",
    ARROW_STREAM: rb"\xff\xff\xff\xff",
    ZIP: rb"PK\x03\x04|PK\x05\x06",
    GZIP: rb"\x1f\x8b",
    BZIP2: rb"BZh[1-9](1AY&SY|\x17rE8P)",
    XZ: rb"\xfd7zXZ\0",
    ZSTD: rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    JSON_LINES: rb"(\xef\xbb\xbf)?\s*(\{\s*[\"}]|\[\s*\{)",
}
_SUFFIXES = {
    PARQUET: "parquet pq parq",
    ARROW: "arrow ipc feather arrows",
    JSON_LINES: "jsonl ndjson",
    TEXT: "csv tsv tab",
    XLSX: "xlsx xlsm",
    NPZ: "npz",
    ZIP: "zip",
    GZIP: "gz gzip",
    BZIP2: "bz2",
    XZ: "xz",
    ZSTD: "zst zstd",
}
_PROMISED = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def by_contents(start: bytes) -> str:
    """The format of a file that begins with `start`. Workbooks and NumPy's archives are zips."""
    return next((kind for kind, magic in _STARTS.items() if re.match(magic, start)), TEXT)


def by_name(name: str) -> tuple[str | None, str | None]:
    """The format and the packing that `name` promises, if any."""
    *_, before, last = (None, None, *map(_PROMISED.get, name.lower().split(".")[1:]))
    return (None if before in PACKED else before, last) if last in PACKED else (last, None)


def is_data(name: str) -> bool:
    return by_name(name)[0] is not None


def check_name(name: str, suffixed: str, kind: str, packing: str | None) -> None:
    """Refuse a file whose name `suffixed` promises something else than it holds."""
    promised, promised_packing = by_name(suffixed)
    kind = ARROW if kind == ARROW_STREAM else kind
    if promised not in (None, kind):
        found = "" if kind == TEXT else f": it is {kind}"
        raise DataError(f"{name} is not {promised}{found}. Is it damaged, or named wrongly?")
    if packing and promised and not promised_packing:
        suffix = _SUFFIXES[packing].split()[0]
        raise DataError(f"{name} is compressed ({packing}). Add .{suffix} to its name.")
    # A name such as log.parquet.gzip speaks of the compression inside the file.
    if promised_packing and not packing and promised != PARQUET:
        raise DataError(f"{name} is not compressed ({promised_packing}). Is it named wrongly?")
