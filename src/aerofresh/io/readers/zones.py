"""From the times that local clocks showed to UTC, through the changes of summer time."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from aerofresh.errors import InputError
from aerofresh.io.readers.times import DAY, EPOCH, MICROSECOND, Clocks, Quote
from aerofresh.scenario.reports import Micros
from aerofresh.scenario.wording import shown

_HOUR = DAY // 24
_QUARTER_HOUR = _HOUR // 4  # clocks change only on a quarter of an hour
_NO_HALF_DAY = "All times are from 1:00 to 12:59. If they lack AM and PM, add these, or export a 24-hour clock."


def in_utc(
    clocks: Clocks, devices: NDArray[np.int32], quote: Quote, timezone: str | None
) -> tuple[Micros, str, tuple[str, ...]]:
    """The times, how they were read, and notes."""
    micros, has_zone, description = clocks
    some = micros[:: 1 + len(micros) // 10_000]
    notes = (_NO_HALF_DAY,) if np.ptp(some) > DAY and {*(some // _HOUR % 24)} == {*range(1, 13)} else ()
    if has_zone.all():
        return micros, description, notes
    if timezone:
        micros = micros.copy()
        micros[~has_zone] = _to_utc(micros[~has_zone], devices[~has_zone], timezone)
        return micros, f"{description}, in {timezone}", notes
    if has_zone.any():
        raise InputError(
            f"{quote(has_zone.argmin())} has no zone, and other times in the log have one. "
            'Say where its clock was with activation.timezone, such as "UTC" or "Europe/Madrid".'
        )
    return micros, f"{description}, with no zone", (*notes, *_ran_back(micros))


def _wall(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(micros))


def _direction(local: Micros) -> int:
    """-1 for a log that has its newest rows first."""
    steps = np.diff(local[:10_000])
    return 1 if np.count_nonzero(steps > 0) >= np.count_nonzero(steps < 0) else -1


def _ran_back(local: Micros) -> tuple[str, ...]:
    """A note, if a log that is otherwise in order steps back early on a Sunday, which is when summer time ends."""
    local = local[:: _direction(local)]
    if np.count_nonzero(back := local[1:] < local[:-1]) > len(local) / 10:
        return ()
    before, after = local[:-1][back], local[1:][back]
    hour_of_week = (after // _HOUR + 4 * 24) % (7 * 24)  # 1970 began on a Thursday
    within_hour = (before // _HOUR == after // _HOUR) & (before - after > _QUARTER_HOUR)
    return tuple(
        f"The log's clock ran back on {_wall(own):%Y-%m-%d at %H:%M}, so two hours of reports fall into one. "
        'If summer time ended there, set activation.timezone, such as "Europe/Madrid".'
        for own in after[within_hour & (hour_of_week >= 1) & (hour_of_week <= 3)][:1]
    )


def _to_utc(local: Micros, devices: NDArray[np.int32], name: str) -> Micros:
    try:
        zone = ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f'activation.timezone = {shown(name)} is not a zone such as "UTC" or "Europe/Madrid".'
        ) from None
    quarters, quarter_of_row = np.unique(local // _QUARTER_HOUR, return_inverse=True)
    walls = [_wall(quarter * _QUARTER_HOUR) for quarter in quarters]
    offsets = [[wall.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for wall in walls] for fold in (0, 1)]
    first, second = (np.array([offset // MICROSECOND for offset in own])[quarter_of_row] for own in offsets)
    repeated = np.flatnonzero(first > second)[:: _direction(local)]
    for night in np.unique(local[repeated] // DAY):
        rows = repeated[local[repeated] // DAY == night]
        later = rows[_is_second_pass(local[rows], devices[rows], np.ptp(rows) < len(rows))]
        first[later] = second[later]
    return local - first


def _is_second_pass(local: Micros, devices: NDArray[np.int32], are_adjacent: bool) -> NDArray[np.bool_]:
    """For the rows of an hour that the clock went through twice. Only their order tells the two passes apart."""
    turns = np.cumsum(np.diff(local, prepend=local[0]) < -_QUARTER_HOUR)
    if are_adjacent and turns[-1] == 1:
        return turns == 1
    later = np.ones(len(local), bool)
    for device in np.unique(devices):
        rows = np.flatnonzero(devices == device)
        turns = np.cumsum(np.diff(local[rows], prepend=local[rows[0]]) < 0)
        # If the device's times step back exactly once, the second pass starts there. Otherwise, as in a sorted or an
        # hourly log, a row belongs to the second pass if an earlier row has the same time.
        later[rows[turns == 0 if turns[-1] == 1 else np.unique(local[rows], return_index=True)[1]]] = False
    return later
