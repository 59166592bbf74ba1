"""States and actions of any type as small integer ids, and back.

Ids are given out while a log streams by, from several threads, so they follow no order and may
have gaps. A missing label has the id -1.
"""

import functools
from collections.abc import Sequence

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.data.labels.base import BadLabels, Labels
from tdoffline.data.labels.composite import Lists, Tuples
from tdoffline.data.labels.single import Numbers, Texts, typed_text

__all__ = ["BadLabels", "Labels", "labels_for", "typed_text"]


def labels_for(role: str, dtypes: Sequence[pl.DataType]) -> Labels:
    """The labels for columns of these types. A column of a text file has the type Unknown."""
    typed = [dtype for dtype in dtypes if dtype not in (pl.Unknown, pl.Null)]
    from_text = pl.Unknown in dtypes
    if any(dtype.is_nested() for dtype in typed):
        structs = [dtype for dtype in typed if isinstance(dtype, pl.Struct)]
        lists = [dtype for dtype in typed if isinstance(dtype, pl.List | pl.Array)]
        widths = {len(struct.fields) for struct in structs}
        if from_text or len(widths) > 1 or len(typed) not in (len(structs), len(lists)):
            raise DataError(
                f"The {role} and next_{role} columns differ in their number of parts. Name as many "
                f"for each, with --column {role}=A,B --column next_{role}=C,D."
            )
        if widths == {0}:
            raise DataError(f"The {role} column is a struct with no fields. Name another column.")
        for_part = functools.partial(labels_for, role)
        return Tuples(structs, for_part) if structs else Lists(lists, for_part)
    if not typed or from_text:
        return Texts(pl.String() if pl.String in typed else None)
    if all(dtype in (pl.Categorical, pl.Enum) for dtype in typed):
        return Texts(pl.Categorical())
    common = _common_type(role, typed)
    if common in (pl.Int128, pl.UInt128, pl.Decimal, pl.String, pl.Binary):
        return Texts(common)
    return Numbers(common)


def _common_type(role: str, dtypes: list[pl.DataType]) -> pl.DataType:
    dtypes = [pl.String() if d in (pl.Categorical, pl.Enum) else d for d in dtypes]
    if pl.Object in dtypes:
        raise DataError(f"The {role} column holds Python objects. Use integers or text.")
    kinds = " and ".join(dict.fromkeys(map(str, dtypes)))
    mixed = DataError(f"The {role} columns mix {kinds}. Give them one type.")
    if any(d.is_temporal() for d in dtypes) and any(d.is_numeric() for d in dtypes):
        raise mixed
    try:
        frames = [pl.DataFrame(schema={role: dtype}) for dtype in dict.fromkeys(dtypes)]
        return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError as error:
        raise mixed from error
