"""The time of each row of a table, from its columns of dates, clock times or calendar numbers."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_CALENDAR, _CLOCK = ("year", "month", "day"), ("hour", "minute", "second")
_DATE = (
    r"\d{4}[-/.]\d\d?([-/.]\d\d?)?\b|\d{4}-\d\d-\d\dT|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d"
)
_CLOCK_TIME = r"(\d\d?:\d\d(:\d\d(\.\d+)?)?|\d\d\.\d\d\.\d\d)$"
_TIME_NAME = re.compile(r"(date|time|datetime|timestamp)(_start|_end|_utc|_s| ?[(\[].*)?")
_SAMPLE = 100  # texts that show what a column holds


def plain_name(label: Any) -> str:
    return str(label).strip().lower()


def is_calendar(label: Any) -> bool:
    return plain_name(label) in _CALENDAR + _CLOCK


def _dates(texts: pd.Series, label: Any) -> pd.Series | None:
    """Distinct `texts` as instants. Where day and month could swap, the even steps decide."""
    example = texts[texts.str.match(_DATE).idxmax()]
    if example[:4].isdigit():
        patterns = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):  # that the example suits only one order
            found = (guess_datetime_format(example, dayfirst) for dayfirst in (True, False))
            patterns = list(dict.fromkeys(filter(None, found))) or ["%d/%m/%y", "%m/%d/%y"]
    readings = {p: pd.to_datetime(texts, format=p, errors="coerce", utc=True) for p in patterns}
    most = max(dates.count() for dates in readings.values())
    readings = {pattern: dates for pattern, dates in readings.items() if dates.count() == most}

    def unevenness(pattern: str) -> float:
        steps = np.diff(readings[pattern].dropna().values).astype(float)
        return np.abs(steps).max() / max(np.median(np.abs(steps)), 1) if steps.size else 0

    if 2 * most <= len(texts):
        return None
    if len(readings) == 1:
        return readings.popitem()[1]
    best = min(readings, key=unevenness)
    warnings.warn(f"read {label!r} as {best}, the order with the more even steps", stacklevel=2)
    return readings[best]


def numeric_time(column: pd.Series) -> pd.Series | None:
    """A column of numbers that is named as a time, if it reads as 20240131 does or only rises."""
    if column.dtype.kind not in "iuf" or not _TIME_NAME.fullmatch(plain_name(column.name)):
        return None
    known = column.dropna().astype(float)
    for digits, pattern in (
        (8, "%Y%m%d"),
        (10, "%Y%m%d%H"),
        (12, "%Y%m%d%H%M"),
        (14, "%Y%m%d%H%M%S"),
    ):
        if (known // 10 ** (digits - 4)).between(1800, 2200).all() and (known % 1 == 0).all():
            with suppress(ValueError):
                return pd.to_datetime(
                    column.astype("Int64").astype("string"), format=pattern, utc=True
                )
    if not known.is_monotonic_increasing or known.nunique() < 2:
        return None  # perhaps a measured duration
    steps = known.diff()
    # Only the ratios of the steps matter, so the usual one is called a second.
    return pd.to_timedelta(
        (column.astype(float) - known.iloc[0]) / steps[steps > 0].median(), "s"
    ).dt.round("ms")


def _as_time(column: pd.Series) -> pd.Series | None:
    """`column` as instants or as durations, if it holds either."""
    if column.dtype.kind in "biufc":
        return numeric_time(column)
    if column.dtype.kind == "m":
        return pd.to_timedelta(column)
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True)
    sample = column.dropna().iloc[:_SAMPLE].astype(str).str.strip()
    is_clock = sample.str.match(_CLOCK_TIME).mean() > 0.5
    if not (is_clock or sample.str.match(_DATE).mean() > 0.5):
        return None
    codes, distinct = pd.factorize(column)
    texts = pd.Series(distinct).astype(str).str.strip()
    if is_clock:
        texts = texts.str.replace(r"^(\d\d)\.(\d\d)\.", r"\1:\2:", regex=True)
        times = pd.to_timedelta(
            texts.mask(texts.str.count(":") == 1, texts + ":00"), None, "coerce"
        )
    elif (times := _dates(texts, column.name)) is None:
        return None
    return pd.Series(times.array.take(codes, allow_fill=True))


def row_times(frame: pd.DataFrame) -> pd.Index | None:
    """The finest column of dates; with the time of day added, if that has columns of its own."""
    columns = [column.reset_index(drop=True) for _, column in frame.items()]
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        columns = [pd.Series(frame.index), *(c for c in columns if c.dtype.kind != "M")]
    times = [time for time in map(_as_time, columns) if time is not None and time.count()]
    dates = [time for time in times if time.dtype.kind == "M"]
    clocks = [time for time in times if time.dtype.kind == "m"]
    numbers = {plain_name(c.name): c for c in columns if c.dtype.kind in "iuf"}
    if not dates and {"year", "month"} <= numbers.keys():
        calendar = pd.DataFrame({name: numbers.get(name, 1) for name in _CALENDAR})
        with suppress(ValueError):
            dates = [pd.to_datetime(calendar, utc=True)]
    if not dates:  # a clock alone starts again at midnight
        return next((pd.Index(clock) for clock in clocks if clock.is_monotonic_increasing), None)
    date = max(dates, key=pd.Series.nunique) if dates[1:] else dates[0]
    clocks = clocks[:1] or [pd.to_timedelta(numbers[n], n) for n in _CLOCK if n in numbers]
    if clocks and date.dt.normalize().equals(date):
        date = sum(clocks, date)
    return pd.Index(date.dt.tz_localize(None))
