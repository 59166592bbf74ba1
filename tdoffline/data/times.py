"""Times written as text. The order of day, month and year is what the whole column allows."""

from collections.abc import Iterable

import polars as pl

# Where the year, the month and the day stand.
Order = tuple[int, int, int]
YEAR_FIRST: Order = (0, 1, 2)
_ORDERS = (YEAR_FIRST, (2, 1, 0), (2, 0, 1))

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELD = r"(\d{1,4}|[a-z]{3,9})"
_TIME = (
    rf"^{_FIELD}[-/. ]+{_FIELD}[-/., ]+(\d{{1,4}})"
    r"(?:[t, ]+(?<h>\d\d?):(?<m>\d\d)(?::(?<s>\d\d(?:[.,]\d+)?))?\s*(?<half>am|pm)?"
    r"\s*(?:z|utc|gmt)?(?:(?<sign>[+-])(?<zh>\d\d):?(?<zm>\d\d)?)?)?$"
)
LOOKS_LIKE = r"(?i)\d[-/:.]\d+[-/:.]\d|:|[a-z]{3}.*\d.*\d\d|\d.[a-z]{3}.*\d\d"


def fields(text: pl.Series) -> pl.DataFrame:
    """The three parts of each date, then those of its time of day."""
    return text.str.strip_chars().str.to_lowercase().str.extract_groups(_TIME).struct.unnest()


def possible_orders(dates: pl.DataFrame) -> list[Order]:
    """The orders that read all of `dates`, without those that read them as an earlier one does."""
    readings: dict[Order, pl.Series] = {}
    for order in _ORDERS:
        days = dates.select(_days(order)).to_series()
        if not days.has_nulls() and not any(map(days.equals, readings.values())):
            readings[order] = days
    return list(readings)


def distinct_dates(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """The dates in `columns` that some order can read."""
    dates = pl.concat(fields(text).select(pl.nth(0, 1, 2)).unique() for text in columns).unique()
    return dates.filter(pl.any_horizontal(_days(order).is_not_null() for order in _ORDERS))


def unreadable(parts: pl.DataFrame) -> pl.Series:
    return parts.select(pl.all_horizontal(_instant(o).is_null() for o in _ORDERS)).to_series()


def microseconds(parts: pl.DataFrame, order: Order) -> pl.Series:
    """Each time since 1970, or null. A time without a zone counts as UTC."""
    return parts.select(_instant(order)).to_series()


def _days(order: Order) -> pl.Expr:
    year, month, day = map(pl.nth, order)
    names = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
    century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year)
    text = pl.concat_str(year, month.str.head(3).replace(names), day, separator="-")
    fits = text.str.contains(r"^\d{4}-\d\d?-\d\d?$")
    return pl.when(fits).then(text).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)


def _instant(order: Order) -> pl.Expr:
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)
        for name in ("h", "m", "s", "zh", "zm")
    )
    half = pl.col("half")
    valid = (hour < pl.when(half.is_null()).then(24).otherwise(13)) & (minute < 60) & (second < 61)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (60 * zone_hours + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    minutes = (_days(order) * 24 + hour) * 60 + minute - zone
    return pl.when(valid).then(minutes * 60e6 + (second * 1e6).round())
