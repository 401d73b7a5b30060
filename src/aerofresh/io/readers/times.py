"""A log's times as microseconds since 1970. Each step works on whole columns or on their distinct parts."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aerofresh.errors import InputError
from aerofresh.io.readers.columns import coded
from aerofresh.io.readers.headings import words
from aerofresh.scenario.reports import Micros
from aerofresh.scenario.schema import Activation

Quote = Callable[[int | np.intp], str]  # a row's index -> its file, row and text

SECOND = 1_000_000
DAY = 86_400 * SECOND
_UNITS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9, "days": float(DAY)}
_UNIT_WORDS = {"sec": "s", "seconds": "s", "millis": "ms", "minutes": "min", "hours": "h", "day": "days"}
_SPREADSHEET_1970 = 25_569
COMPACT = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))[T_ ]?(?:([01]\d|2[0-3])(?:([0-5]\d)([0-5]\d)?)?)?"
NUMBER = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_PARTS = (
    r"(?s)^(?P<date>.*?)(?:(?:^|[T_\s\pZ:,]+)"
    r"(?P<clock>\d{1,2}:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))?(?P<rest>.*))?$"
)
_YEAR_1973, _YEAR_2100 = 1e8 * SECOND, 4.1e9 * SECOND
_EARLIEST, _LATEST = -6e10 * SECOND, 2e11 * SECOND  # within the years 1 to 9999

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = " 01:00:00 "  # stands in for the time of day, so that "PM" and zones are read in their place
MICROSECOND = timedelta(microseconds=1)
_NO_YEAR = datetime(4, 1, 1)
_NUMERIC_DATE = re.compile(r"(?<![\d:/.-])(\d{1,2})[-/. ] ?(\d{1,2})[-/. ] ?(\d{4}|\d\d)(?![\d:])")
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
# A group for each month, as it starts in the main languages of western Europe.
_NAMED_MONTH = re.compile(
    r"(?i)(\d\W+)(?:(j[aä]n|ene|gen)|(f[eé][bv])|(m[aä]a?r(?!r)|mrt)|(a[bpv]r)|(ma[gijy]|mei)|(jui?n|giu)|(jui?l|lug)"
    r"|(aug|ago|ao[uû])|(se[pt])|(o[cku]t|ott)|(nov)|(d[eéi][cz]))[^\W\d]*\.?(?=\W+\d)"
)
_WEEKDAY = r"^[^\W\d]\D*(?=\d+[-/.]\d+[-/.]\d|\d\d?\W+(de )?[^\W\d]{3,}\W+(de )?\d{4})"  # any word before a whole date
_FILLER = re.compile(rf"(?i){_WEEKDAY}|\b(de|um|uhr|à|alle|h)\b|@")
_OFFSET = re.compile(r"(?<!\d)[-+]\d\d?(:?\d\d)?")
_ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}  # places of year, month, day
_MOST_QUOTED = 3
_ROUNDED = r"^\d([.,]\d{1,6})?[eE]\+?(09|1\d)$"
_HALF_DAY = re.compile(r"(?i)\b([ap])\.?\s?m\b\.?|(?<=:00 )\s*([ap])\b\.?")


class Clocks(NamedTuple):
    micros: Micros  # since 1970: in UTC for a time that has a zone, and by its own clock for the others
    has_zone: NDArray[np.bool_]
    description: str


def read_times(texts: pa.ChunkedArray, title: str, quote: Quote, keys: Activation) -> Clocks:
    """`quote` gives a value's file, row and text, for a message."""
    if keys.time_format and "%" in keys.time_format:
        return Clocks(*_by_pattern(texts, keys.time_format, quote), "read with activation.time_format")
    first = texts[0].as_py()
    if not keys.time_format and re.match(COMPACT, first) and _all_match(texts, COMPACT + r"([.,]\d+)?(Z|[-+][\d:]+)?$"):
        texts = pc.replace_substring_regex(texts, COMPACT, r"\1 \2:\3:\4")
        texts = pc.replace_substring_regex(pc.replace_substring(texts, " ::", " 00::"), r"::|:(\D|$)", r":00\1")
    elif keys.time_format or re.match(NUMBER, first):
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
        odd = max(pc.index(pc.match_substring_regex(texts, NUMBER), False).as_py(), 0)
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
    distinct = list(map(_in_english, distinct))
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


def _in_english(text: str) -> str:
    """With an English month, and without a leading weekday or the small words around a date."""
    months = _MONTH.pattern.split("|")
    return _NAMED_MONTH.sub(lambda own: own[1] + months[(own.lastindex or 0) - 2], _FILLER.sub(" ", text))


def _unreadable(quoted: str, *others: str) -> InputError:
    return InputError(
        f"{quoted} is not a date and time. Write it as 2024-01-31 14:05:00, "
        'check activation.time_column and activation.date_order, or give activation.time_format as in "%d.%m.%Y %H.%M".'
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

    if len(text := _in_english(text)) > 100:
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
