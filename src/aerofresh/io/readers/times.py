"""A log's times as microseconds since 1970. Each step works on whole columns or on their distinct parts."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aerofresh.errors import InputError
from aerofresh.io.readers import headings
from aerofresh.io.readers.columns import Columns, coded
from aerofresh.io.readers.headings import words
from aerofresh.scenario.reports import Micros
from aerofresh.scenario.schema import Activation
from aerofresh.scenario.wording import shown

Quote = Callable[[int | np.intp], str]  # a row's index -> its file, row and text

SECOND = 1_000_000
DAY = 86_400 * SECOND
_HOUR = DAY // 24
_QUARTER_HOUR = _HOUR // 4  # clocks change only on a quarter of an hour
_UNITS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9, "days": float(DAY)}
_UNIT_WORDS = {"sec": "s", "seconds": "s", "millis": "ms", "minutes": "min", "hours": "h", "day": "days"}
_SPREADSHEET_1970 = 25_569
_COMPACT = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))[T_ ]?(?:([01]\d|2[0-3])(?:([0-5]\d)([0-5]\d)?)?)?"
_NUMBER = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_PARTS = (
    r"(?s)^(?P<date>.*?)(?:(?:^|[T_\s:,]+)(?P<clock>\d{1,2}:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))?(?P<rest>.*))?$"
)
_YEAR_1973, _YEAR_2100 = 1e8 * SECOND, 4.1e9 * SECOND
_EARLIEST, _LATEST = -6e10 * SECOND, 2e11 * SECOND  # within the years 1 to 9999

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = " 01:00:00 "  # stands in for the time of day, so that "PM" and zones are read in their place
MICROSECOND = timedelta(microseconds=1)
_NO_YEAR = datetime(4, 1, 1)
_NUMERIC_DATE = re.compile(r"(?<![\d:/.-])(\d{1,2})[-/. ] ?(\d{1,2})[-/. ] ?(\d{4}|\d\d)(?![\d:])")
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_OFFSET = re.compile(r"(?<!\d)[-+]\d\d?(:?\d\d)?")
_ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}  # places of year, month, day
_MIDNIGHT = r"[T ](0?0:00(:00(\.0+)?)?Z?|12:00(:00)? AM)$"  # as databases and spreadsheets add it to a date
_MOST_QUOTED = 3
_DATED = r"\d[-/.]\d+[-/.]\d"
_ROUNDED = r"^\d([.,]\d{1,6})?[eE]\+?(09|1\d)$"
_HALF_DAY = re.compile(r"(?i)\b([ap])\.?\s?m\b\.?|(?<=:00 )\s*([ap])\b\.?")


class Clocks(NamedTuple):
    micros: Micros  # since 1970: in UTC for a time that has a zone, and by its own clock for the others
    has_zone: NDArray[np.bool_]
    description: str


def time_columns(log: Columns, stated: str | None) -> list[int]:
    """The column of times, or those of the date and of the time of day."""
    table = log.table
    if stated:
        return table.named("activation.time_column", stated)
    samples = {column: log.samples[column] for column in headings.times(table.names)}
    if not samples:  # whatever its heading, a column of dates with times of day is plain
        samples = {
            column: own
            for column, own in enumerate(log.samples)
            if _kind_of(own) in ("full", "date", "clock") and re.search(r"\d[-/.:]\d+[-/.:]\d|\d:\d\d", own[-1])
        }
    kinds: dict[str | None, list[int]] = {}
    past_midnight = any(_kind_of(texts) == "clock" and "".join(texts).strip("0:") for texts in samples.values())
    for column, texts in samples.items():
        kind = _kind_of([re.sub(_MIDNIGHT, "", text) for text in texts] if past_midnight else texts)
        if kind == "number" and max(len(text.partition(".")[0]) for text in texts) >= 10:
            kind = "full"  # Unix time
        kinds.setdefault(kind, []).append(column)
    full, day, clock, number = (kinds.get(kind, []) for kind in ("full", "date", "clock", "number"))
    if len(clock) == 1 and len(day) == 1 and not full:
        return day + clock
    # Beside a full time, a bare T is a temperature.
    numeric_times = [own for own in number if re.match(r"time\b|t (s|ms)$", " ".join(words(table.names[own])))]
    choices = full + numeric_times if full else (day + clock + number if day or number else list(samples))
    if number and choices == number and not numeric_times:  # nor does such a T stand in for a time that is missing
        choices = number + [own for own in kinds.get(None, []) if 2 * len(samples[own]) < len(samples[number[0]])]
    if not choices:
        raise table.lacking("times", "Name it with activation.time_column.")
    return [table.only("the time", choices, 'activation.time_column, or join two as in "date + time"')]


def time_texts(log: Columns, columns: Sequence[int], time_format: str | None) -> pa.ChunkedArray:
    """One text a row, with the zone that a logger writes in the heading or above the table."""
    table = log.table
    said = [*(table.names[own] for own in columns), *(own for own in table.captions if not re.search(_DATED, own))]
    zone = None if time_format else re.search(r"\b(?:GMT|UTC) ?([-+])(\d\d?):?(\d\d)?\b", " ".join(said))

    def text(*parts: pa.Array) -> pa.Array:
        if len(parts) == 2:
            day = pc.replace_substring_regex(parts[0], _MIDNIGHT, "")
            parts = day, pc.replace_substring_regex(parts[1], r"^(\d\d?)$", r"\1:00")  # a bare hour
        joined = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, " ")
        if zone is None:
            return joined
        offset = f"{zone[1]}{zone[2]:0>2}:{zone[3] or '00'}"
        return pc.replace_substring_regex(joined, r"(?i)([ T]\d\d?:\d\d[\d:.]*( ?[AP]M)?)$", rf"\1 {offset}")

    # A batch at a time, since each step copies the text.
    batches = pa.table([log.cells[own] for own in columns], list(map(str, columns))).to_batches()
    return pa.chunked_array([text(*batch.columns) for batch in batches], pa.string())


def _kind_of(samples: list[str]) -> str | None:
    """Whether most of a column's values are full times, dates, times of day or numbers."""

    def kind(text: str) -> str | None:
        clock = re.search(r"\d:\d\d", text)
        date = re.search(
            r"\d+[-/. ]\d+[-/. ]\d+|[^\W\d]{3}.*\d\d|\d[- ]?[^\W\d]{3}.*\d", re.sub(r"\d+:[\d:.]+.{0,9}$", "", text)
        )
        if re.match(_NUMBER, text):
            return "date" if len(text) == 8 and re.match(_COMPACT, text) else "number"
        if clock or re.match(_COMPACT, text):
            return "full" if date or not clock else "clock"
        return "date" if date else None

    kinds = [kind(text[:100]) for text in samples]
    return max(kinds, key=kinds.count, default=None)


def read_times(texts: pa.ChunkedArray, title: str, quote: Quote, keys: Activation) -> Clocks:
    """`quote` gives a value's file, row and text, for a message."""
    if keys.time_format and "%" in keys.time_format:
        return Clocks(*_by_pattern(texts, keys.time_format, quote), "read with activation.time_format")
    first = texts[0].as_py()
    if (
        not keys.time_format
        and re.match(_COMPACT, first)
        and _all_match(texts, _COMPACT + r"([.,]\d+)?(Z|[-+][\d:]+)?$")
    ):
        texts = pc.replace_substring_regex(texts, _COMPACT, r"\1 \2:\3:\4")
        texts = pc.replace_substring_regex(pc.replace_substring(texts, " ::", " 00::"), r"::|:(\D|$)", r":00\1")
    elif keys.time_format or re.match(_NUMBER, first):
        return _from_numbers(texts, title, quote, keys)
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):
            kind = pa.timestamp("ns", zone)
            texts[:1].cast(kind)  # a cast that fails is slow, so try one value first
            micros = texts.cast(kind).cast(pa.int64()).to_numpy() // 1000
            return Clocks(micros, np.full(len(micros), zone is not None), "ISO 8601")
    return _from_text(texts, quote, keys)


def _all_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, pattern)).as_py()


def _from_numbers(texts: pa.ChunkedArray, title: str, quote: Quote, keys: Activation) -> Clocks:
    try:
        values = pc.replace_substring(texts, ",", ".").cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        odd = max(pc.index(pc.match_substring_regex(texts, _NUMBER), False).as_py(), 0)
        raise InputError(f"{quote(odd)} is not a number, as other times are. Write all times in one way.") from None
    if (huge := ~(np.abs(values) < 1e20)).any():
        raise _unreadable(quote(huge.argmax()))
    # A program that writes numbers in full may use an exponent for the odd round one, but not for one in ten.
    has_exponent = any(pc.any(pc.match_substring(texts, letter)).as_py() for letter in "Ee")
    if has_exponent and (rounded := pc.match_substring_regex(texts, _ROUNDED).to_numpy()).mean() > 0.1:
        raise InputError(
            f"{quote(rounded.argmax())} has lost its last digits, as when a spreadsheet saves a long number. "
            "Write all times in full: use the original export, or format the column as a whole number."
        )
    unit = keys.time_format or _unit_of(values, title, quote)
    if unit == "spreadsheet":
        micros, description = np.rint((values - _SPREADSHEET_1970) * 86_400) * SECOND, "spreadsheet days"
    elif unit in _UNITS:
        micros, description = np.rint(values * _UNITS[unit]), f"in {unit} since 1970 or since the log began"
    else:
        raise InputError(
            f"activation.time_format = {unit!r} should be {', '.join(_UNITS)}, spreadsheet, or a pattern such as "
            '"%d/%m/%Y %H:%M".'
        )
    if (odd := (micros < _EARLIEST) | (micros > _LATEST)).any():
        raise InputError(f"{quote(odd.argmax())} is no possible time {description}. Check activation.time_format.")
    return Clocks(micros.astype(np.int64), np.full(len(micros), unit != "spreadsheet"), description)


def _unit_of(values: NDArray[np.float64], title: str, quote: Quote) -> str:
    last_word = "".join(words(title)[-1:])
    if (named := _UNIT_WORDS.get(last_word, last_word)) in _UNITS:
        return named
    if values.min() > 30_000 and values.max() < 70_000:
        raise InputError(
            f'{quote(0)} could be a spreadsheet\'s date, or seconds. Set activation.time_format = "spreadsheet" or "s".'
        )
    unit = next((unit for unit in ("s", "ms", "us") if values.max() * _UNITS[unit] < _YEAR_2100), "ns")
    # Each unit is a thousandth of the last, so one that is too small puts a Unix time before 1973.
    if (odd := (values > _YEAR_1973 / SECOND) & (values * _UNITS[unit] < _YEAR_1973)).any():
        raise InputError(
            f"{quote(odd.argmax())} is neither a date such as 20140131140500 nor a Unix time in the others' unit. "
            "Write all times in full and in one way, or set activation.time_format."
        )
    return unit


def _each_distinct(texts: pa.ChunkedArray, read: Callable[[str], tuple[int, ...] | None], quote: Quote) -> Micros:
    """`read` applied once to each distinct text, spread back over the rows."""
    distinct, codes = coded(texts)
    values: list[tuple[int, ...] | None] = []
    for text in distinct:
        values.append(read(text))
        if values[-1] is None and values.count(None) == _MOST_QUOTED:
            break
    if bad := [int((codes == code).argmax()) for code, value in enumerate(values) if value is None]:
        raise _unreadable(*map(quote, bad))
    return np.array(values, dtype=np.int64)[codes].T


def _by_pattern(texts: pa.ChunkedArray, pattern: str, quote: Quote) -> tuple[Micros, NDArray[np.bool_]]:
    def read(text: str) -> tuple[int, bool] | None:
        with suppress(ValueError, re.error):
            time = datetime.strptime(text, pattern)
            return (time.replace(tzinfo=time.tzinfo or UTC) - EPOCH) // MICROSECOND, bool(time.tzinfo)
        return None

    micros, has_zone = _each_distinct(texts, read, quote)
    return micros, has_zone.astype(bool)


def _from_text(texts: pa.ChunkedArray, quote: Quote, keys: Activation) -> Clocks:
    """Millions of times have few distinct dates, times of day and zones, so each part is parsed apart."""
    parts = []
    for chunk in texts.chunks:  # each part of all rows at once would take gigabytes
        date, clock, fraction, rest = pc.extract_regex(chunk, _PARTS).flatten()
        micros = pc.utf8_slice_codeunits(pc.utf8_rpad(fraction, 6, "0"), 0, 6).cast(pa.int32())
        parts.append((pc.binary_join_element_wise(date, rest, _CLOCK).dictionary_encode(), clock, micros))
    around, clocks, fraction = map(pa.chunked_array, zip(*parts, strict=True))
    distinct, codes = coded(around := around.unify_dictionaries())
    order = keys.date_order or _date_order(distinct, lambda text: quote((codes == distinct.index(text)).argmax()))
    zone_names: set[str] = set()
    day, has_zone, half_day = _each_distinct(around, lambda text: _read_day(text, order, zone_names), quote)
    if len(zone_names) > 1 and not keys.timezone:
        raise InputError(
            f"{quote(0)}: the log has times in {' and '.join(sorted(zone_names))}, and such names stand for several "
            'zones. Set activation.timezone, such as "Europe/Madrid".'
        )
    (clock,) = _each_distinct(clocks, _read_clock, quote)
    clock = np.where(half_day, clock % (DAY // 2), clock)
    return Clocks(day + clock + fraction.to_numpy(), has_zone.astype(bool), order or "dates")


def _unreadable(quoted: str, *others: str) -> InputError:
    return InputError(
        f"{quoted} is not a date and time. Write it as 2024-01-31 14:05:00, "
        "or check activation.time_column, activation.date_order and activation.time_format."
        + "".join(f" Nor is {other}." for other in others)
    )


def _date(match: re.Match[str], order: str) -> date | None:
    year, month, day = (int(match[place + 1]) for place in _ORDERS[order])
    with suppress(ValueError):
        return date(year if year > 99 else year + (2000 if year < 70 else 1900), month, day)
    return None


def _date_order(texts: Sequence[str], quote: Callable[[str], str]) -> str | None:
    """The one order in which all dates such as 03/04/2024 are valid. None if there are no such dates."""
    orders = list(_ORDERS)
    numeric = [match for text in filter(_is_one_date, texts) if (match := _NUMERIC_DATE.search(text))]
    for match in numeric:
        orders = [order for order in orders if _date(match, order)]
        if not orders:
            raise InputError(f"{quote(match.string)} is no date in the order of the other rows. Write all in one way.")
    if len({tuple(_date(match, order) for match in numeric) for order in orders}) > 1:
        options = " or ".join(f'"{order}"' for order in orders)
        raise InputError(
            f"{quote(numeric[0].string)} can be read in several orders. Set activation.date_order = {options}."
        )
    return orders[0] if numeric else None


def _read_day(text: str, order: str | None, zone_names: set[str]) -> tuple[int, bool, bool] | None:
    """From a time with _CLOCK in it: when its clock reads 0, whether it has a zone, and whether it is AM or PM.

    The names of zones that have no known offset are added to `zone_names`.
    """
    from dateutil import parser

    def offset_s(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            zone_names.add(name)
        return offset

    if len(text) > 100:
        return None
    if order and (match := _NUMERIC_DATE.search(text)):
        text = text.replace(match[0], str(_date(match, order)), 1)
    # dateutil reads GMT+2 as POSIX does, two hours behind. Programs that write it mean two hours ahead.
    text = re.sub(r"(GMT|UTC)\s*(?=[-+])|\(.*\)|\[.*\]", "", text)
    text = re.sub(r"(?<=[-+]\d{4}) [-+\w]{3,5}( m=\S+)?$", "", text)  # Go repeats the zone by its name
    text, half_day = _HALF_DAY.subn(r" \1\2m ", text)
    if not _is_one_date(text):
        return None
    with suppress(ValueError, ArithmeticError, IndexError):
        time = parser.parse(text, default=_NO_YEAR, tzinfos=offset_s, dayfirst=False, yearfirst=order == "year-first")
        if time.year >= 1900:
            midnight = time.replace(tzinfo=time.tzinfo or UTC) - EPOCH - timedelta(hours=1)
            return midnight // MICROSECOND, time.tzinfo is not None, half_day > 0
    return None


def _is_one_date(text: str) -> bool:
    """dateutil would make up a missing part of a date, and would take a number too many for a time of day."""
    before, _, after = text.partition(_CLOCK)
    date_text = f"{before} {re.sub(_OFFSET, '', after)}"
    numbers = re.findall(r"\d+", date_text)
    return len(numbers) == (2 if _MONTH.search(date_text) else 1 if re.search(r"\d{8}", date_text) else 3)


def _read_clock(text: str) -> tuple[int] | None:
    hour, minute, second = [*map(int, filter(None, text.split(":"))), 0, 0, 0][:3]
    seconds = 3600 * hour + 60 * minute + second
    return (seconds * SECOND,) if minute < 60 and second <= 60 and seconds <= 86_400 else None


def in_utc(
    clocks: Clocks, devices: NDArray[np.int32], quote: Quote, timezone: str | None
) -> tuple[Micros, str, tuple[str, ...]]:
    """The times, how they were read, and notes."""
    micros, has_zone, description = clocks
    if has_zone.all():
        return micros, description, ()
    if timezone:
        micros = micros.copy()
        micros[~has_zone] = _to_utc(micros[~has_zone], devices[~has_zone], timezone)
        return micros, f"{description}, in {timezone}", ()
    if has_zone.any():
        raise InputError(
            f"{quote(has_zone.argmin())} has no zone, and other times in the log have one. "
            'Say where its clock was with activation.timezone, such as "UTC" or "Europe/Madrid".'
        )
    return micros, f"{description}, with no zone", _ran_back(micros)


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
        # With no single turn, as in a sorted or an hourly log, a time that comes again belongs to the second pass.
        later[rows[turns == 0 if turns[-1] == 1 else np.unique(local[rows], return_index=True)[1]]] = False
    return later
