"""Find the columns of a log that hold its times, and join them into one text a row."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from aerofresh.io.readers import headings
from aerofresh.io.readers.columns import Columns
from aerofresh.io.readers.headings import words
from aerofresh.io.readers.times import COMPACT, NUMBER

_MIDNIGHT = r"[T ](0?0:00(:00(\.0+)?)?Z?|12:00(:00)? AM)$"  # as databases and spreadsheets add it to a date
_DATED = r"\d[-/.]\d+[-/.]\d"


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
        if re.match(NUMBER, text):
            return "date" if len(text) == 8 and re.match(COMPACT, text) else "number"
        if clock or re.match(COMPACT, text):
            return "full" if date or not clock else "clock"
        return "date" if date else None

    kinds = [kind(text[:100]) for text in samples]
    return max(kinds, key=kinds.count, default=None)
