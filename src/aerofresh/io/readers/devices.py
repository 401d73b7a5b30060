"""Read a device file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers import headings
from aerofresh.io.readers.cells import Cells
from aerofresh.io.readers.files import Wanted, files_in
from aerofresh.io.readers.formats import read_each
from aerofresh.io.readers.positions import Positions, position_columns, read_positions
from aerofresh.io.readers.table import EMPTY_CELLS, Problems, Record, Table, records_table
from aerofresh.scenario.listing import Listing
from aerofresh.scenario.model import Floats
from aerofresh.scenario.schema import MAX_RHYTHM_SLOTS, Devices
from aerofresh.scenario.wording import counted, listed, shown

# Each optional column's least and greatest value, and the unit that may be typed beside it.
_VALUES = {
    "height_m": (0, 1000, "m"),
    "weight": (0, 1e9, ""),
    "power_dbm": (-200, 200, "dbm"),
    "extra_loss_db": (-100, 300, "db"),
    "activity": (0, 1, "%"),
    "burst_slots": (1, limits.MAX_SLOTS, ""),
    "period_slots": (1, MAX_RHYTHM_SLOTS, ""),
    "awake_slots": (1, MAX_RHYTHM_SLOTS, ""),
    "phase_slots": (-MAX_RHYTHM_SLOTS, MAX_RHYTHM_SLOTS, ""),
}
_VALUE_WORD = re.compile("height|weight|(tx)?power|loss|activity|burst|period|interval|awake|phase")
_WHOLE = ("period_slots", "awake_slots", "phase_slots")
_ROLES = ("id", *headings.POSITION_ROLES)
_OWN_ID = re.compile("dev|sensor|node|logger|eui")  # unlike a site's or a station's, which devices may share
_LETTER = re.compile(r"\s*[^\W\d_]")
_SAMPLE_ROWS = 10_000
_GPS_NOISE_M, _LEAST_GPS_FIXES = 100, 10


def read_devices(keys: Devices) -> Listing:
    path = Path(keys.file or "")
    stated = [name for role in _ROLES if (name := getattr(keys, f"{role}_column"))]
    wanted = Wanted("the device file (devices.file)", limits.MAX_DEVICE_FILE_BYTES, section="devices")
    wanted = wanted._replace(sheet=keys.sheet, encoding=keys.encoding, roles=_ROLES, stated=stated)
    with files_in(path, wanted) as paths:

        def with_positions(table: Table) -> Table:
            if len(paths) > 1:
                position_columns(table, keys)
            return table

        tables, notes = read_each(path.name, paths, wanted, with_positions)
        listing = _listing(tables[0] if len(tables) == 1 else _stacked(path.name, tables), keys)
    return replace(listing, notes=(*listing.notes, *notes))


def _stacked(source: str, tables: Sequence[Table]) -> Table:
    """The tables of a folder as one. A file's name is the id where it has no other."""
    if len({table.crs for table in tables}) > 1:
        raise InputError(f"The files of {source} are in several coordinate systems. Export all in one.")
    names = {headings.normalized(name): name for table in tables for name in table.names}
    by_file = not headings.candidates("id", list(names.values()))

    def records() -> Iterator[Record]:
        for table in tables:
            own = [names[headings.normalized(name)] for name in table.names]
            stem = {"name": "".join(table.captions[:1])} if by_file else {}
            for place, cells in table.rows():
                yield f"{place} of {table.source}", dict(zip(own, cells, strict=True)) | stem

    columns = [*names.values(), "name"] if by_file else names.values()
    notes = [note for table in tables for note in table.notes]
    return records_table(source, columns, records, row_word=tables[0].row_word, notes=notes, crs=tables[0].crs)


def _listing(table: Table, keys: Devices) -> Listing:
    problems, places = Problems(), {}
    id_columns: list[int] = []
    with problems:
        places = position_columns(table, keys)
    with problems:
        id_columns, others = _id_columns(table, keys, list(places.values()))
    if not places:
        problems.check()
    cells = Cells(table, id_columns, list(places.values()), keys.decimal, problems)
    ignored = set()
    for name in keys.ignore_columns:
        with problems:
            ignored.update(table.named("devices.ignore_columns", name))
    values, faults, used = _values(cells, ignored)
    for column in id_columns:
        remedy = "Give the device an id, or choose another column with devices.id_column."
        cells.refuse([not text for text in cells.texts(column)], column, f"is empty. {remedy}")
    ids = ["-".join(parts) for parts in zip(*map(cells.texts, id_columns), strict=True)]
    # Where the positions cannot be read, their texts still show which rows differ.
    texts = [[hash(own[column]) for column in (*places.values(), *places.values())][:2] for _, own in cells.rows]
    positions = Positions(np.array(texts, float), False, None, "")
    with problems:
        positions = read_positions(cells, places, keys)
    with problems:
        rows, points = _one_row_each(cells, ids, positions, list(values.values()))
    if problems:
        problems += map(InputError, faults.values())
    problems.check()
    id_title = table.title(*id_columns)
    notes = [f"Read {counted(len(rows), 'device')} from {table.source}: id from {id_title}, {positions.description}."]
    if len(rows) < len(ids):
        notes.append(f"Merged {counted(len(ids) - len(rows), 'repeated row')} of {table.source}.")
    if cells.skipped:
        notes.append(f"Skipped units, totals, remarks or areas in {table.source}: row {listed(cells.skipped)}.")
    taken = {*places.values(), *id_columns, *ignored, *used.values()}
    unused = (name for column, name in enumerate(table.names) if column not in taken)
    if near := [name for name in unused if any(map(_VALUE_WORD.fullmatch, headings.words(name)))]:
        notes.append(
            f"Did not use {listed(near)} of {table.source}. To give devices their own values, head the columns "
            f"{listed(_VALUES, before_last=' or ')}."
        )
    return Listing(
        source=table.source,
        ids=np.array(ids, dtype=object)[rows],
        rows=np.array([cells.label(row) for row in rows], dtype=object),
        points=points,
        geographic=positions.geographic,
        crs=positions.crs,
        id_title=id_title,
        aliases={table.title(column): np.array(cells.texts(column), dtype=object)[rows] for column in others},
        values={name: column[rows] for name, column in values.items()},
        titles={name: table.title(column) for name, column in used.items() if name in values},
        faults=faults,
        notes=(*notes, *table.notes),
    )


def _id_columns(table: Table, keys: Devices, places: Sequence[int]) -> tuple[list[int], list[int]]:
    """The columns that make up the id, and those with other names by which a log may know the devices."""
    if keys.id_column:
        return table.named("devices.id_column", keys.id_column), []
    placed = (cells for _, cells in table.rows() if all(re.search(r"\d", cells[column]) for column in places))
    sample = list(zip(*islice(placed, _SAMPLE_ROWS), strict=True)) or [() for _ in table.names]
    distinct = [column for column, own in enumerate(sample) if len(set(own) - EMPTY_CELLS) == len(own) > 0]
    names = [name if any(own) else "" for name, own in zip(table.names, sample, strict=True)]
    names = names if headings.ids(names) else list(table.names)  # an empty column is the id only if no other can be
    known = headings.candidates("id", names)
    if surest := next(iter(headings.tiers("id", names)), None) or headings.ids(names):
        unique = [column for column in surest if column in distinct][:1]
        if (owner := _owner_in_log(table, sample, known, unique, places)) is not None:
            surest, known = [owner], [column for column in known if column not in distinct]
        else:
            known, surest = known or surest, unique or surest
    else:  # no heading says so, but names that all differ are ids
        taken = {*places, *headings.times(table.names)}
        known = [
            column
            for column in distinct
            if column not in taken
            and (headings.normalized(table.names[column]).endswith("id") or all(map(_LETTER.match, sample[column])))
        ]
        surest = known[:1]
    if not surest:
        raise table.lacking("ids", "Add a column id, or name one with devices.id_column.")
    return [table.only("the id", surest, "devices.id_column")], [column for column in known if [column] != surest]


def _owner_in_log(
    table: Table, sample: Sequence[Sequence[str]], known: Sequence[int], unique: Sequence[int], places: Sequence[int]
) -> int | None:
    """The column of the devices, if the rows are their reports. A `unique` id then only numbers the rows.

    A list of devices looks much the same where it has dates, and a column such as `sensor` for each one's model.
    """
    times = [sample[column] for column in headings.times(table.names)]
    owners = (own for own in known if _OWN_ID.search(headings.normalized(table.names[own])))
    owner = next((own for own in owners if _is_log(sample[own], times)), None)
    if owner is None or not unique:
        return owner
    rows, positions = len(sample[owner]), set(zip(*(sample[column] for column in places), strict=True))
    if 2 * len(positions) <= rows:
        return owner
    if rows < _LEAST_GPS_FIXES * len(set(sample[owner])):
        return None
    if any(headings.tiers(role, table.names) for role in ("rssi_dbm", "snr_db", "frame_counter")):
        return owner
    if not all(map(_LETTER.match, sample[unique[0]])):  # numbers may count either, so the user must say
        table.only("the id", [*unique, owner], "devices.id_column")
    return None


def _is_log(ids: Sequence[str], times: Iterable[Sequence[str]]) -> bool:
    """Whether the rows are reports, several for each device, and not devices."""
    return any(len(set(own)) >= 2 * len(set(ids)) > 0 for own in times)


def _values(cells: Cells, ignored: set[int]) -> tuple[dict[str, Floats], dict[str, str], dict[str, int]]:
    """The optional columns. A fault in one is kept for later, since the chosen models may not need that column."""
    table = cells.table
    values, faults, used = {}, {}, {}
    for name, (low, high, unit) in _VALUES.items():
        columns = [column for column in headings.candidates(name, table.names) if column not in ignored]
        if not columns:
            continue
        used[name], before = columns[0], len(cells.problems)
        with cells.problems:
            table.only(name, columns, "devices.ignore_columns")
        numbers = cells.numbers(columns[0], low, high, unit)
        cells.refuse((numbers % 1 > 0) & (name in _WHOLE), columns[0], "is not a whole number. Round it.")
        if found := " ".join(map(str, cells.problems[before:])):
            faults[name] = f"{found} If the column means something else, list it in devices.ignore_columns."
            del cells.problems[before:]
        else:
            values[name] = numbers
    return values, faults, used


def _one_row_each(
    cells: Cells, ids: Sequence[str], positions: Positions, values: Sequence[Floats]
) -> tuple[list[int], Floats]:
    """One row per device, in the file's order, and its point. Its rows must agree, unless they are its reports."""
    points, geographic, *_ = positions
    table, facts, groups = cells.table, np.column_stack([points, *values]), defaultdict(list)
    for row, name in enumerate(ids):
        groups[name].append(row)
    is_log = _is_log(ids, map(cells.texts, headings.times(table.names)))
    chosen, clashes = [rows[0] for rows in groups.values()], []
    points, has_fix = points.copy(), np.asarray(~np.isnan(points).any(axis=1) & points.any(axis=1))
    for device, (name, rows) in enumerate(groups.items()):
        if len(rows) == 1 or not name:
            continue
        differs = (facts[rows] != facts[rows[0]]) & ~(np.isnan(facts[rows]) & np.isnan(facts[rows[0]]))
        if not differs.any():
            continue
        if table.row_word == "record" and "time" in table.names:  # events tell of a device's moves
            time = table.names.index("time")
            chosen[device] = max(rows, key=lambda row: (has_fix[row], cells.rows[row][1][time]))
        elif is_log and not differs[:, 2:].any() and _stays(fixes := points[rows][has_fix[rows]], geographic):
            points[rows[0]] = np.median(fixes, axis=0)
        else:
            clashes.append((rows[int(differs.any(axis=1).argmax())], rows[0]))
    if clashes:
        (row, first), *others = clashes
        likewise = f" Likewise {listed((ids[own] for own, _ in others), 5)}." if others else ""
        raise InputError(
            f"{cells.where(row)}: duplicate id {shown(ids[row])}, which {cells.label(first)} has with another "
            f"position or other values.{likewise} Give each device its own id, or set "
            f"devices.id_column{_unique_id(cells, ids)}."
        )
    return chosen, points[chosen]


def _stays(fixes: Floats, geographic: bool) -> bool:
    """Whether GPS fixes differ only by their noise, but for the odd wild one."""
    if not len(fixes):
        return False
    middle = np.median(fixes, axis=0)
    metres_per_unit = 111_000 * np.array([1, np.cos(np.radians(middle[0]))]) if geographic else 1
    return bool(np.mean(np.linalg.norm((fixes - middle) * metres_per_unit, axis=1) <= _GPS_NOISE_M) >= 0.9)


def _unique_id(cells: Cells, ids: Sequence[str]) -> str:
    """A suggestion: a column of text that tells the devices apart, with the present id or without it."""
    table = cells.table
    own = next((column for column in range(len(table.names)) if cells.texts(column) == ids), None)
    for column, name in enumerate(table.names):
        texts = cells.texts(column)
        if own is not None and name and all(text[:1].isalpha() for text in texts):
            if len(set(texts)) == len(ids):
                return f' = "{table.title(column)}"'
            if len(set(zip(texts, ids, strict=True))) == len(ids):
                return f' = "{table.title(*sorted([column, own]))}"'
    return ""
