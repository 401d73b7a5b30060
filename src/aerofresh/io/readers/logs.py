"""Read a log: which listed device reported, when, and what the base station measured."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers import headings
from aerofresh.io.readers.cells import read_number
from aerofresh.io.readers.columns import Budget, Columns, coded
from aerofresh.io.readers.files import Wanted, files_in
from aerofresh.io.readers.formats import read_each
from aerofresh.io.readers.ids import UNLISTED, Roster
from aerofresh.io.readers.table import EMPTY_CELLS, Problems, Table, Unsuited
from aerofresh.io.readers.time_columns import time_columns, time_texts
from aerofresh.io.readers.times import Quote, read_times
from aerofresh.io.readers.zones import in_utc
from aerofresh.scenario.listing import Listing
from aerofresh.scenario.reports import Reports, gather
from aerofresh.scenario.schema import Activation
from aerofresh.scenario.wording import counted, listed, shown

_EDGE_ROWS = 3  # units stand within so many rows of the header, and totals within so many of the end
_MOST_NOTES = 12
_ROWS_AT_ONCE = 1_000_000
# A value must lie strictly between the two numbers. Loggers write 0 or -999 for a signal that they did not measure.
_PLAUSIBLE = {"rssi_dbm": (-200, 0, "dbm"), "snr_db": (-50, 100, "db"), "frame_counter": (-1, 2**32, "")}
_THOUSANDS_MARK = re.compile(r"\D(?=\d{3}\b)")


class _Part(NamedTuple):
    """The rows of one series that have a listed device and a time."""

    table: Table
    rows: pa.Table  # their "row" in the table, "device", "has_value", "time", and what the base station measured
    titles: dict[str, str]  # where the texts and the "id" come from
    notes: Sequence[str]


def read_log(keys: Activation, listing: Listing) -> Reports:
    path = Path(keys.file or "")
    roster, budget = Roster(listing), Budget(path.name)
    named = (keys.id_column, keys.time_column, keys.value_column, keys.signal_column)
    stated = [name for name in named if name and name != "none"]
    wanted = Wanted("the log (activation.file)", limits.MAX_LOG_BYTES, section="activation")
    wanted = wanted._replace(sheet=keys.sheet, encoding=keys.encoding, roles=("id", "time"), stated=stated)
    with files_in(path, wanted) as paths:
        tables, notes = read_each(path.name, paths, wanted, lambda table: list(_parts(table, keys, roster, budget)))
        parts = [part for own in tables for part in own]
        source = parts[0].table.source if len(tables) == 1 else path.name
        titles = {role: title for part in parts[::-1] for role, title in part.titles.items()}
        rows = pa.concat_tables([part.rows for part in parts], promote_options="default")
        devices, has_value = rows["device"].to_numpy(), rows["has_value"].to_numpy()
        notes += dict.fromkeys(note for part in parts for note in part.notes)
        gateway_deg = parts[0].table.gateway_deg
        quote = _quote(parts, titles["time"])
        clocks = read_times(rows["time"], titles["time"], quote, keys)
        micros, how, time_notes = in_utc(clocks, devices, quote, keys.timezone)
    cells = {role: rows[role].fill_null("") for role in titles.keys() - {"id", "time"}}
    del tables, parts, rows, quote, clocks  # the text is the bulk of the memory
    measures, measure_notes = read_measures(cells, titles, source, keys.signal_column)
    del cells
    if not has_value.all():
        if "frame_counter" in measures:
            measures["frame_counter"] = _closed_up(measures["frame_counter"], has_value, np.lexsort((micros, devices)))
        devices, micros = devices[has_value], micros[has_value]
        measures = {role: values[has_value] for role, values in measures.items()}
    signal = f", signal from {titles['rssi_dbm']}" if "rssi_dbm" in measures else ""
    summary = (
        f"Read {counted(len(devices), 'report')} from {source}: id from {titles['id']}, "
        f"time from {titles['time']} ({how}){signal}."
    )
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"The other files of {source} have {len(notes) - _MOST_NOTES:,} more such notes."]
    notes = [summary, *notes, *time_notes, *measure_notes]
    return replace(gather(source, devices, micros, len(listing.ids), tuple(notes), measures), gateway_deg=gateway_deg)


def _quote(parts: Sequence[_Part], title: str) -> Quote:
    def quote(index: int | np.intp) -> str:
        for table, rows, *_ in parts:
            if index < len(rows):
                return f"{table.where(rows['row'][index].as_py())}: {title} {shown(rows['time'][index].as_py())}"
            index -= len(rows)
        raise IndexError(index)

    return quote


def _parts(table: Table, keys: Activation, roster: Roster, budget: Budget) -> Iterator[_Part]:
    log, problems, clock, layout = Columns(table, budget), Problems(), [], None
    if not any(log.samples):
        raise Unsuited(f"{table.source} has no reports. Export it again.")
    with problems:
        clock = time_columns(log, keys.time_column)
    names = ["" if column in clock else name for column, name in enumerate(table.names)]
    value = keys.value_column or table.value_column
    # One pass over the file serves most logs.
    usual = [*clock, *headings.ids(names), *_measured(names, keys.signal_column).values()]
    log.load([*usual, *([names.index(value)] if value and value in names else _readings(log, names)[:1])] or [0])
    dated = np.logical_and.reduce([log.filled(column) for column in clock or [min(log.cells)]])
    with problems:
        layout = roster.layout(log, names, keys.id_column, dated)
    is_wide = layout is not None and layout.kind == "columns"
    with problems:
        if keys.value_column and not is_wide:
            table.named("activation.value_column", keys.value_column)
    if clock:
        texts, title = time_texts(log, clock, keys.time_format), table.title(*clock)
        log.cells |= dict.fromkeys(clock, texts)  # which frees the parts that it was joined from
        if not (layout and layout.kind == "rows"):  # where rows have ids, these tell reports from units and totals
            for row in [*range(len(dated))[:_EDGE_ROWS], *range(len(dated))[-_EDGE_ROWS:]]:
                dated[row] &= bool(re.search(r"\d", texts[row].as_py()))
        timed = {"row": pa.array(np.arange(len(dated), dtype=np.int32)), "time": texts}
        if problems and dated.any():
            with problems:
                part = _Part(table, pa.table(timed).filter(dated), {}, ())
                read_times(part.rows["time"], title, _quote([part], title), keys)
    problems.check()
    assert layout is not None
    if is_wide:
        log.load(column for series in layout.series for column, name in enumerate(series.names) if name)
    found = False
    for devices, own_names in layout.series:
        # Where each device has its own columns, a key names what they measure.
        headed = replace(table, names=own_names) if is_wide else table
        kept, notes = (devices != UNLISTED) & dated, [*table.notes, *layout.notes]
        if undated := int(np.count_nonzero((devices != UNLISTED) & ~dated)):
            notes.append(f"Left out {counted(undated, 'row')} of {table.source} with no time in {title}.")
        if value:
            readings = headed.named("activation.value_column", value)
        else:
            readings = [column for column, own in enumerate(own_names) if own] if is_wide else _readings(log, own_names)
        if is_wide:
            kept &= (has_value := log.filled(*readings))
        else:
            has_value = _has_value(log, readings, devices, kept, keys.value_column, notes)
        columns = _measured(own_names, keys.signal_column)
        if keys.signal_column and keys.signal_column != "none":
            columns["rssi_dbm"] = headed.named("activation.signal_column", keys.signal_column)[0]
        log.load(columns.values())
        measured = {role: log.cells[column] for role, column in columns.items()}
        rows = pa.table({**timed, "device": devices, "has_value": has_value, **measured})
        titles = {"id": layout.description, "time": title} | {role: table.title(own) for role, own in columns.items()}
        budget.reports += int(np.count_nonzero(kept))
        if budget.reports > limits.MAX_LOG_ROWS:
            raise budget.refusal(f"{table.source} has too many reports")
        found |= bool((has_value & kept).any())
        yield _Part(table, rows if kept.all() else rows.filter(kept), titles, notes)
    if not found:
        raise Unsuited(
            f"{table.source}: {keys.value_column or title} is empty for every listed device, or they have no "
            "readings. Check activation.time_column and activation.value_column."
        )


def _measured(names: Sequence[str], signal_column: str | None) -> dict[str, int]:
    """The column of each measured field of `Reports`, and of the gateway, where one heading plainly means it."""
    roles = ["frame_counter"] if signal_column == "none" else [*_PLAUSIBLE, "gateway"]
    surest = {role: tiers[0] for role in roles if (tiers := headings.tiers(role, names))}
    return {role: columns[0] for role, columns in surest.items() if len(columns) == 1 or role == "gateway"}


def _readings(log: Columns, names: Sequence[str]) -> list[int]:
    """The columns of numbers that a device sends, unlike those that its logger or the network adds."""
    added = {*headings.ids(names), *_measured(names, None).values()}
    others = (column for column, name in enumerate(names) if name == log.table.names[column] and column not in added)
    return [column for column in others if log.is_numeric(column) and not log.is_counter(column)]


def _has_value(
    log: Columns,
    columns: Sequence[int],
    devices: NDArray[np.int32],
    kept: NDArray[np.bool_],
    stated: str | None,
    notes: list[str],
) -> NDArray[np.bool_]:
    """A row with no reading at all is no report: many exports write one for every device and time."""
    table, every_row = log.table, np.ones(len(kept), bool)
    if not columns or log.filled(columns[0]).all():
        return every_row
    has_value = log.filled(*columns)
    if not (stated or table.value_column) and (numberless := kept & ~np.isin(devices, devices[has_value])).any():
        # Such a device's readings may be words, as a door's are. Unlike its name, those are missing from other rows.
        fullest = max(map(len, log.samples))
        if worded := [own for own, texts in enumerate(log.samples) if len(texts) < fullest and not log.is_numeric(own)]:
            has_value |= numberless & log.filled(*worded)
    if not (empty := int(np.count_nonzero(kept & ~has_value))):
        return has_value
    title = listed((table.names[own] for own in columns), 5, " and ")
    rows = f"{counted(empty, 'row')} of {table.source} in which {title} {'is' if len(columns) == 1 else 'are'} empty"
    if not (stated or table.value_column) and 2 * empty > kept.sum():  # a value that is seldom sent, as a battery's is
        notes.append(f"Counted {rows} as reports. To leave them out, set activation.value_column.")
        return every_row
    notes.append(f"Left out {rows}." + ("" if stated else " To count them, name the time as activation.value_column."))
    return has_value


def read_measures(
    cells: dict[str, pa.ChunkedArray], titles: dict[str, str], source: str, signal_column: str | None
) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """Those that have a plausible value somewhere. The other values are NaN, or -1 for a counter."""
    measures, notes = {}, []
    for role in filter(cells.__contains__, _PLAUSIBLE):
        low, high, unit = _PLAUSIBLE[role]
        missing, parts, odd, any_known = np.float32("nan") if unit else np.int64(-1), [], dict[str, None](), False
        for first in range(0, len(cells[role]), _ROWS_AT_ONCE):  # every row may have a text of its own
            texts, codes = coded(cells[role][first : first + _ROWS_AT_ONCE])
            values = _numbers(texts, unit)
            known = (low < values) & (values < high)
            odd |= dict.fromkeys(texts[code] for code in np.flatnonzero(~known) if texts[code] not in EMPTY_CELLS)
            parts.append(np.where(known, values, missing).astype(missing.dtype)[codes])
            any_known |= bool(known.any())
        if odd:
            notes.append(f"These values of {titles[role]} in {source} are not plausible, so unknown: {listed(odd, 3)}.")
        if any_known:
            measures[role] = np.concatenate(parts)
    if signal_column not in (None, "none") and "rssi_dbm" not in measures:
        raise InputError(
            f"{source}: activation.signal_column = {shown(signal_column)} gives no signal in dBm, such as -95. "
            'Choose another column, or "none".'
        )
    if "gateway" in cells and (signals := measures.keys() - {"frame_counter"}):
        gateways, codes = coded(cells["gateway"])
        if len(gateways) > 1:
            busiest = int((np.bincount(codes) * [name not in EMPTY_CELLS for name in gateways]).argmax())
            notes.append(f"The signal is that of gateway {shown(gateways[busiest])}, which heard most reports.")
            for role in signals:
                measures[role][codes != busiest] = np.nan
    return measures, notes


def _numbers(texts: list[str], unit: str) -> NDArray[np.float64]:
    if not unit:  # a counter has no fraction, so 1.234 is above a thousand
        texts = [text if text.isdecimal() else _THOUSANDS_MARK.sub("", text) for text in texts]
    try:
        return pa.array([text or None for text in texts], pa.string()).cast(pa.float64()).to_numpy(False)
    except pa.ArrowInvalid:
        return np.array([read_number(text, unit) for text in texts])


def _closed_up(counter: NDArray[np.int64], kept: NDArray[np.bool_], order: NDArray[np.intp]) -> NDArray[np.int64]:
    """The counters as if the rows that are not kept had never been sent, so that a gap still means a loss.

    `order` sorts the rows by device and time.
    """
    order = order[counter[order] >= 0]
    steps = np.diff(counter[order], prepend=2**32)
    skipped = ~kept[order] & (steps != 0)
    before = np.cumsum(skipped) - skipped
    closed = counter.copy()
    # A fall is a restart, or the next device.
    closed[order] -= before - np.maximum.accumulate(np.where(steps < 0, before, 0))
    return closed
