"""Dates as seconds from 1970 on the local clock, and the cycles of the calendar."""

import datetime
import math
import re
from typing import Any, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.arrays import Floats
from .numbers import is_gap
from .tables import Entries

# The name of a time zone, or its seconds ahead of UTC; None for clock times without one.
Zone: TypeAlias = str | float | None

DAY = 86400.0
ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T].*)?)?")
_EPOCH = datetime.datetime(1970, 1, 1)
# Python's dates reach from the year 1 to 9999.
_FIRST_DAY, _LAST_DAY = -719_000, 2_932_000
# Dates whose places on a cycle have less variance than this are all at one place.
_LEAST_VARIANCE = 0.01


class Cycle(NamedTuple):
    name: str
    tick: float  # in seconds
    period: float  # in ticks
    n_harmonics: int


_CYCLES = Cycle("season", DAY, 365.2425, 8), Cycle("weekday", DAY, 7, 3), Cycle("hour", 1, DAY, 8)


def parsed_date(text: str) -> datetime.datetime:
    """Only ISO 8601 is read, since 01/02/2020 is another day in another country."""
    if not (found := ISO_DATE.fullmatch(text := text.strip())):
        raise ValueError(f"{text!r} is not in the form 2020-12-31")
    return datetime.datetime.fromisoformat(text if found[1] else f"{text}-01")


def _moment(value: Any) -> datetime.datetime:
    if isinstance(value, str):
        return parsed_date(value)
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    elif type(value).__name__ == "Period":
        value = value.start_time
    if isinstance(value, datetime.datetime):
        return value
    return datetime.datetime.combine(value, datetime.time())


def _offset(moment: datetime.datetime) -> float:
    offset = moment.utcoffset()
    return math.nan if offset is None else offset.total_seconds()


def _seconds_and_offsets(entries: Entries) -> tuple[Floats, Floats, set[str]]:
    """Seconds on each entry's own clock, how far that is ahead of UTC (or NaN), and the zones."""
    values = entries.values
    if values.dtype.kind == "M":
        # Whole seconds first, so that every unit gives the same bits.
        whole = values.astype("M8[s]")
        second = np.timedelta64(1, "s")
        seconds = (whole - np.datetime64(0, "s")) / second + (values - whole) / second
        if entries.zone is None:
            return seconds, np.full(len(values), np.nan), set()
        offset = _offset(entries.zone[1])
        return seconds + offset, np.full(len(values), offset), {entries.zone[0]}
    seconds, offsets, zones = np.full(len(values), np.nan), np.full(len(values), np.nan), set()
    for row, value in enumerate(values):
        if is_gap(value):
            continue
        try:
            moment = _moment(value)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {entries.name} of X held dates in the fit, but {error}. Convert it to "
                "dates, as pandas.to_datetime does."
            ) from None
        seconds[row] = (moment.replace(tzinfo=None) - _EPOCH).total_seconds()
        if moment.tzinfo is not None:
            offsets[row] = _offset(moment)
            zones.add(str(moment.tzinfo))
    return seconds, offsets, zones


def zone_of(entries: Entries) -> Zone:
    """The zone that all the dates share, or else their usual distance from UTC."""
    _, offsets, zones = _seconds_and_offsets(entries)
    if not zones:
        return None
    try:
        [name] = zones
        # dateutil's zones go by the path of their file.
        return ZoneInfo(re.sub(r".*(zoneinfo|dateutil)/|'\)$", "", name)).key
    except (ValueError, KeyError, OSError):
        return float(np.nanquantile(offsets, 0.5, method="lower"))


def utc_offsets(utc: Floats, zone: str | float) -> Floats:
    """The seconds that the zone's clocks are ahead at these moments."""
    if not isinstance(zone, str):
        return np.full(len(utc), zone)
    rules = ZoneInfo(zone)

    def at(moments: Floats) -> Floats:
        starts = (_EPOCH.replace(tzinfo=datetime.UTC) + datetime.timedelta(0, t) for t in moments)
        return np.array([_offset(start.astimezone(rules)) for start in starts])

    # Python is asked twice for each day, and for each row only on days when the clocks change.
    utc = np.nan_to_num(utc).clip(_FIRST_DAY * DAY, _LAST_DAY * DAY)
    days, places = np.unique(utc // DAY, return_inverse=True)
    offsets = at(days * DAY)[places]
    changes = offsets != at((days + 1) * DAY)[places]
    offsets[changes] = at(utc[changes])
    return offsets


def clock_changes(zone: str | float) -> tuple[Floats, Floats]:
    """When the offset changes from 1900 to 2100, and its values before, between and after."""
    days = DAY * np.arange(-25_567, 47_847, 4)
    offsets = utc_offsets(days, zone)
    changes = np.flatnonzero(np.diff(offsets))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_before = utc_offsets(middle, zone) == offsets[changes]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after, np.append(offsets[0], offsets[changes + 1])


def as_clock_times(entries: Entries, zone: Zone) -> Floats:
    """Seconds from 1970 on the clocks of `zone`, which dates without a zone are taken to show."""
    seconds, offsets, zones = _seconds_and_offsets(entries)
    if not zones:
        return seconds
    if zone is None:
        raise ValueError(
            f"Column {entries.name} of X has a time zone, but had none in the fit. Convert it to "
            "the zone of the fit's clock times, then drop the zone, as dt.tz_localize(None) does."
        )
    return seconds + np.nan_to_num(utc_offsets(seconds - offsets, zone) - offsets)


def turns(seconds: Any, tick: Floats | float, period: Floats | float, xp: Any = np) -> Any:
    """How far round a cycle each time is, from 0 to 1."""
    rounds = xp.floor(seconds / tick) / period
    return rounds - xp.floor(rounds)


def cycles_in(seconds: Floats) -> list[Cycle]:
    """The cycles that these ascending times go round more than once, and resolve."""
    days = np.unique(seconds // DAY)
    # Monthly dates fall on all weekdays, but only by accident.
    skips_weeks = len(days) > 1 and np.quantile(np.diff(days), 0.1) > 7
    return [
        cycle
        for cycle in _CYCLES
        if seconds[-1] - seconds[0] > cycle.tick * cycle.period
        and not (cycle.name == "weekday" and skips_weeks)
        and np.exp(2j * np.pi * turns(seconds, cycle.tick, cycle.period)).var() > _LEAST_VARIANCE
    ]
