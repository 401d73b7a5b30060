"""The rows of a workbook's sheets, once it is sure that they fit in memory."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers.files import BLOCK_BYTES, check_unpacked, open_zip
from aerofresh.io.readers.table import TooLarge, cell_text

Extent = tuple[int, int, float]  # rows and columns so far, and the bytes that this part adds by repeating others
Loader = Callable[[str], Callable[[], Iterable[Sequence[object]]]]  # from a sheet's name to a pass over its rows


def open_sheets(path: Path, max_bytes: int) -> tuple[list[str], Callable[[str], Iterator[tuple[int, list[str]]]]]:
    """The sheets' names, and a function from a name to its numbered rows."""
    names, load = _open_zipped(path, max_bytes) if is_zipfile(path) else _open_xls(path, max_bytes)
    loaded: dict[str, Any] = {}

    def rows_of(name: str) -> Iterator[tuple[int, list[str]]]:
        with _faults_named(path):
            if name not in loaded:
                loaded.clear()  # one sheet at a time
                loaded[name] = load(name)
        return ((number, list(map(cell_text, row))) for number, row in enumerate(loaded[name](), 1))

    return names, rows_of


def _open_zipped(path: Path, max_bytes: int) -> tuple[list[str], Loader]:
    from python_calamine import CalamineWorkbook

    _check_size(path, max_bytes)
    with _faults_named(path):
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
    return book.sheet_names, lambda name: book.get_sheet_by_name(name, load_merged_cells=False).iter_rows


def _open_xls(path: Path, max_bytes: int) -> tuple[list[str], Loader]:
    """Excel's older format. xlrd keeps neither empty cells nor copies of a text, so a sheet is safe to load."""
    import xlrd

    if path.stat().st_size > (most := limits.MAX_XLS_BYTES):
        raise TooLarge(f"{path.name} is an xls workbook of over {most / 1e6:,.0f} MB. Save it as xlsx or CSV.")
    with _faults_named(path):
        book = xlrd.open_workbook(
            None, io.StringIO(), file_contents=path.read_bytes(), on_demand=True, ragged_rows=True
        )

    def value(kind: int, stored: Any) -> object:
        if kind == xlrd.XL_CELL_DATE:
            with suppress(OverflowError, ValueError):  # a number that is only formatted as a date
                moment = xlrd.xldate_as_datetime(stored, book.datemode)
                return moment.time() if stored < 1 else moment if stored % 1 else moment.date()
        return bool(stored) if kind == xlrd.XL_CELL_BOOLEAN else "" if kind == xlrd.XL_CELL_ERROR else stored

    def load(name: str) -> Callable[[], Iterator[list[object]]]:
        sheet = book.sheet_by_name(name)
        book.unload_sheet(name)
        values = chain.from_iterable(map(sheet.row_values, range(sheet.nrows)))
        check_unpacked(path, sum(len(own) for own in values if isinstance(own, str)), max_bytes)
        return lambda: (
            [*map(value, sheet.row_types(row), sheet.row_values(row)), *[""] * (sheet.ncols - sheet.row_len(row))]
            for row in range(sheet.nrows)
        )

    return book.sheet_names(), load


@contextmanager
def _faults_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, InputError):
        raise
    except BaseException:  # a damaged file raises anything from zlib's errors to a Rust panic, which is no Exception
        raise InputError(f"{path.name} is damaged, locked or not a workbook. Save it again, as xlsx or CSV.") from None


def _check_size(path: Path, max_bytes: int) -> None:
    """A sheet is loaded as a full rectangle, with a copy of a text for each cell that repeats it."""
    with open_zip(path, max_bytes) as archive:
        if "xl/workbook.bin" in archive.namelist():
            raise InputError(f"{path.name} is a binary workbook. Save it as xlsx or CSV.")
        size: float = sum(member.file_size for member in archive.infolist())
        extents = _ods_extents if "content.xml" in archive.namelist() else _xlsx_extents
        for rows, columns, repeated in extents(archive):
            if rows * columns > limits.MAX_SHEET_CELLS:
                raise TooLarge(
                    f"{path.name} has a sheet of at least {rows:,} rows by {columns:,} columns, past "
                    f"{limits.MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
                )
            check_unpacked(path, size := size + repeated, max_bytes)


def _elements(archive: ZipFile, member: str, start: bytes) -> Iterator[bytes]:
    """A member's XML, cut wherever this pattern starts an element."""
    rest = b""
    with archive.open(member) as xml:
        while block := xml.read(BLOCK_BYTES):
            *whole, rest = re.split(start, rest + block)
            yield from whole
    yield rest


def _xlsx_extents(archive: ZipFile) -> Iterator[Extent]:
    texts = (_elements(archive, name, rb"<(?:\w+:)?si>") for name in archive.namelist() if "sharedStr" in name)
    sizes = np.fromiter(map(len, next(texts, [b""])), np.int32)
    for sheet in (name for name in archive.namelist() if "worksheets/" in name):
        rows = columns = 0
        for number, row in enumerate(_elements(archive, sheet, rb"<(?:\w+:)?row\b")):
            if filled := re.findall(rb' r="([A-Z]+)(\d+)"[^<>]*(?<!/)>', row):
                rows, columns = max(rows, int(filled[-1][1])), max(columns, _column_number(filled[-1][0]))
            elif count := row.count(b"</c>"):  # cells need not say where they are
                rows, columns = max(rows, number), max(columns, count)
            shared = [int(index) + 1 for index in re.findall(rb't="s"[^<>]*><(?:\w+:)?v>(\d+)', row)]
            yield rows, columns, int(sizes[shared].sum()) if shared else 0


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _ods_extents(archive: ZipFile) -> Iterator[Extent]:
    """All sheets count as one, since they are loaded together."""
    rows = pending = columns = 0
    for row in islice(_elements(archive, "content.xml", rb"<table:table-row\b"), 1, None):
        pending += (down := sum(map(int, re.findall(rb'rows-repeated="(\d+)"', row))) or 1)
        if filled := row.rpartition(b"office:value-type")[0]:
            written = max(1, len(re.findall(rb"<table:(?:covered-)?table-cell", filled)))
            across = written + sum(int(count) - 1 for count in re.findall(rb'columns-repeated="(\d+)"', filled))
            rows, pending, columns = rows + pending, 0, max(columns, across)
            yield rows, columns, len(row) * (down * across / written - 1)
        if b"</table:table>" in row:
            pending = 0  # the empty rows at the end of a sheet are not loaded
