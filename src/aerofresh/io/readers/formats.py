"""Each file as a table. Text and workbooks are rows of cells, with the header somewhere near the top."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat, zip_longest
from pathlib import Path
from statistics import mode
from typing import NamedTuple, TypeVar

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers import records, workbooks
from aerofresh.io.readers.files import Wanted, encoding_of, format_of, open_text
from aerofresh.io.readers.headings import roles_named
from aerofresh.io.readers.table import Delimited, Problems, Row, Table, TooLarge, Unsuited, tidy
from aerofresh.scenario.wording import counted, listed, shown

T = TypeVar("T")
Numbered = tuple[int, Sequence[str]]

_VAGUE_SUFFIXES = (".txt", ".dat")  # which a licence or a logger's program may have too
_HEAD_ROWS, _HEAD_CHARACTERS = 100, 200_000
_ALIGNED = "  "  # columns kept apart by runs of spaces, so that one space may stand inside a value
_END = "\uffff"  # which is no character
_SEPARATORS = (",", ";", "\t", "|", _ALIGNED, " ")
_MEASUREMENT = re.compile(r"-?\d+[.,]\d+|(\d.*)?\d:\d\d.*|.*[;\t]-?\d+")  # which no header has


def read_each(
    source: str, paths: Sequence[Path], wanted: Wanted, read: Callable[[Table], T]
) -> tuple[list[T], list[str]]:
    """What `read` makes of each table, and a note on the files that hold something else."""
    groups: dict[Path | None, list[Path]] = {}
    for path in paths:  # a server may write a JSON file for each event, and together they are one table
        groups.setdefault(None if format_of(path) == "json" else path, []).append(path)
    results, problems, unsuited, left_out = [], Problems(), Problems(), []
    for group in groups.values():
        with problems:
            try:
                results += [read(table) for table in _tables(source, group, wanted)]
            except InputError as error:
                may_skip = isinstance(error, Unsuited) or group[0].suffix.lower() in _VAGUE_SUFFIXES
                if isinstance(error, TooLarge) or not may_skip:
                    raise
                unsuited.append(error.with_traceback(None))
                left_out += [path.name for path in group]
    (problems if problems or results else unsuited).check()
    if not left_out:
        return results, []
    return results, [f"Left out {counted(len(left_out), 'file')} of {source}: {listed(left_out)}. {unsuited[0]}"]


def _tables(source: str, group: Sequence[Path], wanted: Wanted) -> list[Table]:
    path = group[0]
    if wanted.sheet and format_of(path) not in ("workbook", "gdal"):
        raise Unsuited(f"{path.name} is not a workbook, so it has no sheets. Remove {wanted.section}.sheet.")
    match format_of(path):
        case "workbook":
            return _sheets(path, wanted)
        case "json":
            return [records.read_records(source if len(group) > 1 else path.name, group, wanted)]
        case "geojson" | "kml" | "gdal":
            from aerofresh.io.readers.features import read_points  # few files need the libraries that it imports

            return [read_points(path, wanted)]
        case "zip" | "gzip":
            raise Unsuited(f"{path.name} is an archive within an archive or a folder. Unpack it first.")
        case "markup":
            raise Unsuited(f"{path.name} is HTML or XML. Open it in a spreadsheet, and save it as xlsx or CSV.")
    return [_delimited(path, wanted)]


class _Header(NamedTuple):
    number: int = 0
    names: Sequence[str] = ()
    above: Sequence[str] = ()
    roles: int = 0  # how many of the wanted columns it names
    fits: bool = False  # whether it is as long as most rows

    @property
    def merit(self) -> int:
        return self.roles + self.fits if self.roles else 0


def _header(numbered: Iterable[Numbered], wanted: Wanted) -> _Header:
    """The row that names most of what is wanted, and is as long as most rows. Failing that, the fullest."""
    rows = []
    with suppress(csv.Error):  # the fault is named when the rows are read
        for number, cells in islice(numbered, _HEAD_ROWS):
            rows.append((number, [tidy(cell) for cell in cells[: limits.MAX_COLUMNS]]))
    usual_width = mode([len(cells) for _, cells in reversed(rows) if any(cells)] or [0])
    candidates, above = [_Header()], list[str]()
    for number, cells in rows:
        if any(cells) and not any(map(_MEASUREMENT.fullmatch, cells)):
            candidates.append(_Header(number, cells, above, _roles(cells, wanted), len(cells) == usual_width))
            # In a header of two rows, a heading that is merged downwards stands only in the upper one.
            upper, lower = candidates[-2:]
            both = [own or over for own, over in zip_longest(cells, upper.names, fillvalue="")]
            if upper.roles and upper.number == number - 1 and _roles(both, wanted) > max(upper.roles, lower.roles):
                candidates[-1] = lower._replace(names=both, roles=_roles(both, wanted))
        above = [*above, *filter(None, cells)]
    best = max(candidates, key=lambda header: (header.merit, sum(map(bool, header.names))))
    # Headings that repeat are told apart by the cell above them, which may be merged across several.
    over = dict(rows).get(best.number - 1, [])
    names, group = [], ""
    for own, cell in zip(best.names, chain(over if sum(map(bool, over)) > 1 else [], repeat("")), strict=False):
        group = cell or group
        names.append(f"{group} {own}".strip() if own and best.names.count(own) > 1 else own)
    return best._replace(names=names)


def _roles(cells: Sequence[str], wanted: Wanted) -> int:
    words = [cell for cell in cells if cell[:1].strip("-0123456789")]
    return roles_named(words, wanted.roles, wanted.stated) if sum(map(bool, cells)) > 1 else 0


def _sheets(path: Path, wanted: Wanted) -> list[Table]:
    source, key = path.name, f"{wanted.section}.sheet"
    names, rows_of = workbooks.open_sheets(path, wanted.max_bytes)
    if wanted.sheet and wanted.sheet not in names:
        raise InputError(f"{source} has no sheet {shown(wanted.sheet)}. Set {key} to {listed(names)}.")
    headers = {name: _header(rows_of(name), wanted) for name in names if wanted.sheet in (None, name)}
    name = max(headers, key=lambda own: (headers[own].roles, len(headers[own].names)), default="")
    if not name or not (header := headers[name]).names:
        raise Unsuited(f"{source} has no table. Give it a first row that names the columns.")
    with_data = [own for own in headers if headers[own].roles >= min(max(header.roles, 1), 2)]
    with_data = with_data or [own for own in headers if headers[own].names == header.names]
    # A log may have a sheet for each device or month. Two lists of devices may be an old and a new one.
    if len({tuple(headers[own].names) for own in with_data} if "time" in wanted.roles else with_data) > 1:
        raise InputError(f"{source}: the data could be on any of {listed(with_data)}. Choose with {key}.")

    def table(name: str, header: _Header) -> Table:
        return Table(
            source if len(names) == 1 else f"{source} (sheet {listed([name])})",
            header.names,
            lambda: ((number, cells[: len(header.names)]) for number, cells in rows_of(name) if number > header.number),
            captions=[name, path.stem, *header.above] if len(with_data) > 1 else [path.stem, name, *header.above],
        )

    return [table(own, headers[own]) for own in with_data]


def _delimited(path: Path, wanted: Wanted) -> Table:
    source, (encoding, notes) = path.name, encoding_of(path, wanted)
    with open_text(path, encoding) as text:
        head = text.read(_HEAD_CHARACTERS)
    headers = {own: _header(_split(io.StringIO(head, newline=""), own), wanted) for own in _SEPARATORS}

    def merit(separator: str) -> tuple[int, int]:
        header = headers[separator]
        # Any heading falls into words at its spaces, which means nothing unless the rows do too.
        return (header.merit, len(header.names)) if separator.strip(" ") else (header.merit * header.fits, 0)

    header = headers[separator := max(headers, key=merit)]
    if not (width := len(header.names)):
        raise Unsuited(f"{source} has no header. Add a first row that names the columns.")

    def fitted(number: int, cells: Sequence[str]) -> Sequence[str]:
        if any(cell.strip() for cell in cells[width:]):
            remedy = "Put quotes around any value that holds the separator, such as a decimal comma."
            if cells[0].startswith("#") or len({*cells} & {*header.names} - {""}) > 1:
                remedy = "Another table seems to start there. Save each as a file of its own, in one folder."
        elif len(cells) > 1 and not separator.strip(" "):
            remedy = "Spaces cannot show which is missing, so write NA in the empty cell."
        else:
            return [*cells[:width], *[""] * (width - len(cells))]
        raise InputError(
            f"{source}, row {number} has {len(cells)} cells under a header of {width}: {shown(list(cells))}. {remedy}"
        )

    def rows() -> Iterator[Row]:
        number = 0
        try:
            with open_text(path, encoding) as lines:
                for number, cells in _split(lines, separator):
                    if number > header.number and cells:
                        yield number, cells if len(cells) == width else fitted(number, cells)
        except csv.Error:
            raise InputError(f"{source}, row {number + 1}: a quote opens and is not closed. Correct it.") from None

    layout = Delimited(path, encoding, separator, header.number)
    return Table(source, header.names, rows, notes=notes, delimited=layout, captions=[path.stem, *header.above])


def _split(lines: Iterable[str], separator: str) -> Iterator[Numbered]:
    """Rows, with the number of their last line. Raises `csv.Error` where a quote is not closed."""
    if separator == _ALIGNED:
        yield from ((number, re.split(r"\s{2,}|\t", line.strip())) for number, line in enumerate(lines, 1))
        return
    # An open quote swallows whole rows, up to the next quote or to the mark that is put at the file's end.
    lines = chain(map(str.strip, lines) if separator == " " else lines, [_END])
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        if reader.line_num > last + 1:
            swallowed = (line for cell in cells for line in cell.splitlines()[1:])
            if cells[-1].endswith(_END) or any(line.count(separator) >= max(len(cells) - 1, 1) for line in swallowed):
                raise csv.Error
        if cells != [_END]:
            yield (last := reader.line_num), cells
