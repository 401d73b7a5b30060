"""Numbers as people type them, and the rows of a device file that describe devices.

A number that could mean two things is refused, never guessed.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers.table import EMPTY_CELLS, NumberCell, Problems, Row, Table, TooLarge, tidy
from aerofresh.scenario.model import Floats
from aerofresh.scenario.wording import listed, shown

_WORD, _DIGIT = re.compile(r"[^\W_]"), re.compile(r"\d")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|(?P<mean>average|mean)):?", re.IGNORECASE)
_LINE_OR_AREA = re.compile("(MULTI)?(POLYGON|LINESTRING)", re.IGNORECASE)
OTHER_UNITS = "[kcm]m|kilomet(re|er)s|(us)?(ft|feet)|yd|yards|mi|miles|rad|gon"
_UNIT = re.compile(rf"[(\[]?(m|metres|meters|deg|degrees|decimal degrees|°|°[NE]|units?|{OTHER_UNITS})[)\]]?", re.I)

_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# By the decimal mark. All groups of thousands have the same separator.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, '’])\d{3}(\1\d{3})*(\.\d*)?"),  # noqa: RUF001
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. '’])\d{3}(\1\d{3})*(,\d*)?"),  # noqa: RUF001
}
_SPREADSHEET_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")  # (95) and 95-
_MINUS_SIGNS = str.maketrans(dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-"))
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234


class Cells:
    def __init__(
        self, table: Table, id_columns: Sequence[int], places: Sequence[int], decimal: str | None, problems: Problems
    ) -> None:
        """`places` are the columns with positions. The faults of cells are added to `problems`."""
        self.table, self._decimal, self.problems = table, decimal, problems
        self.rows: list[Row] = []
        self.skipped: list[str] = []
        self.units: dict[int, str] = {}  # what a row under the header says of the positions' columns
        most_rows = min(limits.MAX_DEVICE_ROWS, limits.MAX_DEVICE_CELLS // len(table.names))
        for place, raw in table.rows():
            cells = [tidy(cell) for cell in raw]
            if not _WORD.search("".join(cells)):
                continue
            if not self.rows:
                self.units |= {column: cells[column] for column in places if _UNIT.fullmatch(cells[column])}
            if self._is_remark(cells, id_columns, places):
                self.skipped.append(str(place))
                continue
            self.rows.append((place, cells))
            if len(self.rows) > most_rows:
                raise TooLarge(f"{table.source} has over {most_rows:,} rows. Give one row per device.")
        if self.rows and table.row_word == "row" and self._ends_in_total(id_columns, places):
            self.skipped.append(str(self.rows.pop()[0]))
        if not self.rows:
            raise InputError(f"{table.source} has a header but no devices. Add one row per device.")

    def _ends_in_total(self, id_columns: Sequence[int], places: Sequence[int]) -> bool:
        """A last row that is called a total, and whose position is a sum, a mean, a count or missing."""
        last = self.rows[-1][1]
        labels = map(_TOTAL.fullmatch, [next(filter(None, last)), *(last[column] for column in id_columns)])
        if not (label := next(filter(None, labels), None)):
            return False
        for column in places:
            *values, own = map(read_number, self.texts(column))
            total = np.nansum(values) / (max(np.isfinite(values).sum(), 1) if label["mean"] else 1)
            decimals = re.search(r"[.,](\d*)$", last[column])
            is_rounded_total = abs(own - total) <= max(10.0 ** -len(decimals[1] if decimals else ""), 1e-9 * abs(total))
            if is_rounded_total or own == len(values) or not _DIGIT.search(last[column]):
                return True
        return False

    def _is_remark(self, cells: Sequence[str], id_columns: Sequence[int], places: Sequence[int]) -> bool:
        """A repeated header, a row of units, a comment, a footnote, or a line or an area that a map has too."""
        position = [cells[column] for column in places]
        if _LINE_OR_AREA.match(position[0]):
            return True
        if _DIGIT.search("".join(position)) or self.table.row_word != "row":
            return False
        return (
            all(cells[column] in EMPTY_CELLS for column in id_columns)
            or cells[0].startswith("#")
            or position == [self.table.names[column] for column in places]
            or (not self.rows and bool(self.units))
        )

    def texts(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def label(self, row: int) -> str:
        return f"{self.table.row_word} {self.rows[row][0]}"

    def where(self, row: int) -> str:
        return f"{self.table.source}, {self.label(row)}"

    def quote(self, row: int, column: int) -> str:
        return f"{self.where(row)}: {self.table.title(column)} {shown(self.rows[row][1][column])}"

    def refuse(self, faulty: ArrayLike, column: int, fault: str) -> None:
        """Keep one problem for all the rows that have this fault."""
        if len(rows := np.flatnonzero(faulty)):
            likewise = f" Likewise {listed(map(self.label, rows[1:]), 5)}." if len(rows) > 1 else ""
            self.problems.append(InputError(f"{self.quote(rows[0], column)} {fault}{likewise}"))

    def numbers(self, column: int, low: float, high: float, unit: str = "") -> Floats:
        """NaN for an empty cell or a refused one. `unit` may be typed after a number."""
        cells, values = self.texts(column), np.full(len(self.rows), np.nan)
        # The decimal marks tell how to read 1,234. That is in doubt only where a value can pass a thousand.
        marks = self._decimal_marks(cells) if high > 1000 else None
        in_doubt = np.zeros(len(cells), bool)
        for row, cell in enumerate(cells):
            text = _bare(cell, unit)
            if marks is not None and not isinstance(cell, NumberCell) and _AMBIGUOUS.fullmatch(text):
                in_doubt[row] = len(marks) != 1
                text = text if text[-4] in marks else text[:-4] + text[-3:]
            values[row] = read_number(text) / (100 if unit == "%" and cell.endswith("%") else 1)
        doubt = "could have a decimal mark or a thousands separator. Say which is the decimal mark with"
        self.refuse(in_doubt, column, f'{doubt} devices.decimal = "." or ",".')
        is_filled = np.array([cell not in EMPTY_CELLS for cell in cells])
        self.refuse(np.isnan(values) & is_filled, column, "is not a number. Correct it, as in -12.5.")
        self.refuse(outside := (values < low) | (values > high), column, f"is outside {low:g}..{high:g}. Correct it.")
        return np.where(outside, np.nan, values)

    def _decimal_marks(self, texts: Sequence[str]) -> set[str]:
        """As stated, or as this column shows them, or else as the rest of the file does."""
        if marks := {self._decimal} if self._decimal else _marks_shown(texts) or self._marks_anywhere:
            return marks
        semicolons = self.table.delimited is not None and self.table.delimited.separator == ";"
        return set() if semicolons or any("," in text for text in texts) else {"."}

    @cached_property
    def _marks_anywhere(self) -> set[str]:
        return _marks_shown(cell for _, cells in self.rows[:1000] for cell in cells)


def _marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that the cells show beyond doubt."""
    marks = set()
    for cell in cells:
        text = _bare(cell, "m")
        if not isinstance(cell, NumberCell) and not _AMBIGUOUS.fullmatch(text):
            if _DECIMAL.fullmatch(text):
                marks |= {mark for mark in ".," if mark in text}
            elif len(fitting := {mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(text)}) == 1:
                marks |= fitting
    return marks


def plain_characters(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_MINUS_SIGNS).strip()


def _bare(cell: str, unit: str) -> str:
    """Without the unit, and with a plain minus sign."""
    text = plain_characters(cell)
    text = text[: -len(unit)].rstrip() if unit and text.lower().endswith(unit) else text
    return _SPREADSHEET_NEGATIVE.sub(r"-\1\2", text) if text.endswith((")", "-")) else text


def read_number(cell: str, unit: str = "") -> float:
    """NaN for what is none. A single mark is taken for a decimal mark."""
    text = _bare(cell, unit)
    if _DECIMAL.fullmatch(text):
        return float(text.replace(",", "."))
    for mark, pattern in _GROUPED.items():
        if pattern.fullmatch(text):
            return float(re.sub(rf"[^-\d{mark}]", "", text).replace(",", "."))
    return math.nan
