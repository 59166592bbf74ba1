"""Thrift's compact protocol, in which a Parquet footer is written.

A struct is a dictionary from field numbers to (type, value), and a list is (type, items). Nothing
here knows what the fields mean, so those of newer writers pass through unchanged.
"""

import io
from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)

Struct = dict[int, tuple[int, Any]]

_WIDTHS = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}


def read(source: io.BytesIO, kind: int = STRUCT) -> Any:
    if I16 <= kind <= I64:
        number = _read_varint(source)
        return (number >> 1) ^ -(number & 1)
    if kind == STRUCT:
        fields, field = {}, 0
        while header := source.read(1)[0]:
            field = field + (header >> 4) if header >> 4 else read(source, I16)
            kind = header & 15
            fields[field] = kind, None if kind <= FALSE else read(source, kind)
        return fields
    if kind in (LIST, SET):
        size, kind = divmod(source.read(1)[0], 16)
        size = _read_varint(source) if size == 15 else size
        return kind, [read(source, kind) for _ in range(size)]
    return source.read(_read_varint(source) if kind == BINARY else _WIDTHS[kind])


def write(out: bytearray, value: Any, kind: int = STRUCT) -> None:
    if I16 <= kind <= I64:
        _write_varint(out, (value << 1) ^ (value >> 63))
    elif kind == STRUCT:
        previous = 0
        for field, (kind, item) in sorted(value.items()):
            step = field - previous if field - previous < 16 else 0
            out.append(step << 4 | kind)
            if not step:
                write(out, field, I16)
            if kind > FALSE:
                write(out, item, kind)
            previous = field
        out.append(0)
    elif kind in (LIST, SET):
        kind, items = value
        out.append(min(len(items), 15) << 4 | kind)
        if len(items) >= 15:
            _write_varint(out, len(items))
        for item in items:
            write(out, item, kind)
    else:
        if kind == BINARY:
            _write_varint(out, len(value))
        out += value


def _read_varint(source: io.BytesIO) -> int:
    number = shift = 0
    while (byte := source.read(1)[0]) > 127:
        number |= (byte & 127) << shift
        shift += 7
    return number | byte << shift


def _write_varint(out: bytearray, number: int) -> None:
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
