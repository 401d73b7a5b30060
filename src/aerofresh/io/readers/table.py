"""The table of text cells that every format is read into, and the problems that are found in it."""

import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers.headings import normalized
from aerofresh.scenario.wording import listed, shown

Row = tuple[int | str, Sequence[str]]  # where it stands in its file, and its cells
Record = tuple[int | str, Mapping[str, Any]]  # the same, with values by the column's name

EMPTY_CELLS = frozenset(
    spelling
    for word in ("", "NA", "N/A", "N.A.", "#N/A", "#NV", "NaN", "Null", "None", "Undefined", "-", "--", "---", "\\N")
    for spelling in (word, word.lower(), word.upper())
)
_MOST_PROBLEMS = 8


class Unsuited(InputError):
    """A file that does not hold what is wanted at all. In a folder, it is left out."""


class TooLarge(InputError):
    """Input past a limit. Reading stops at once, with no search for other problems."""


class Problems(list[InputError]):
    """`with problems:` keeps an InputError and goes on after the block. `check` raises all of them as one."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, InputError) or isinstance(error, TooLarge):
            return False
        self.append(error.with_traceback(None))  # a traceback would keep the file's cells in memory
        return True

    def check(self) -> None:
        if len(self) == 1:
            raise self[0]
        if self:
            numbered = " ".join(f"({number}) {error}" for number, error in enumerate(self[:_MOST_PROBLEMS], 1))
            kind = Unsuited if any(isinstance(error, Unsuited) for error in self) else InputError
            raise kind(f"There are {len(self):,} problems. {numbered}")


class Delimited(NamedTuple):
    """How a text file is laid out, so that Arrow can load its columns."""

    path: Path
    encoding: str
    separator: str
    lines_before: int  # before the first row of data


@dataclass(frozen=True)
class Table:
    source: str
    names: Sequence[str]
    rows: Callable[[], Iterable[Row]]  # one pass over the file; each row is as long as `names`
    row_word: str = "row"
    notes: Sequence[str] = ()
    captions: Sequence[str] = ()  # the file's name without its suffix, and the cells above the header
    delimited: Delimited | None = None
    crs: str | None = None
    value_column: str | None = None  # where the format itself tells which rows carry a reading
    gateway_deg: tuple[float, float] | None = None  # of the gateway whose signal the rows give

    def where(self, index: int) -> str:
        """The place of the row with this index, as a message gives it."""
        place, _ = next(islice(self.rows(), index, None))
        return f"{self.source}, {self.row_word} {place}"

    def title(self, *columns: int) -> str:
        return " + ".join(listed([self.names[column]]) for column in columns)

    def titles(self, columns: Iterable[int] | None = None) -> str:
        names = self.names if columns is None else [self.names[column] for column in columns]
        return listed(filter(None, names), most=30)

    def named(self, key: str, name: str) -> list[int]:
        """The column that a key of the scenario names, or the columns if it joins several with a plus."""
        for spelling in (str.strip, normalized):
            found = [column for column, own in enumerate(self.names) if own and spelling(own) == spelling(name)]
            if len(found) > 1:
                raise InputError(f"{self.source}: {len(found)} columns are called {shown(name)}. Rename all but one.")
            if found:
                return found
        if "+" in name:
            return [column for part in name.split("+") for column in self.named(key, part)]
        raise Unsuited(f"{self.source} has no column {shown(name)} ({key}). Its columns are {self.titles()}.")

    def only(self, what: str, columns: Sequence[int], key: str) -> int:
        """The one column among these candidates."""
        if len(columns) > 1:
            raise InputError(f"{self.source}: {what} could be any of {self.titles(columns)}. Choose one with {key}.")
        return columns[0]

    def lacking(self, what: str, remedy: str) -> InputError:
        return Unsuited(f"{self.source}: found no column with {what} among {self.titles()}. {remedy}")


def records_table(source: str, names: Iterable[str], records: Callable[[], Iterable[Record]], **fields: Any) -> Table:
    """A table of records that need not all have the same keys."""
    kept = list(islice(names, limits.MAX_COLUMNS))

    def rows() -> Iterator[Row]:
        return ((place, [cell_text(record.get(name)) for name in kept]) for place, record in records())

    return Table(source, kept, rows, **fields)


class NumberCell(str):
    """A cell that its file stores as a number, so that its point is a decimal point."""


def cell_text(value: object) -> str:
    """A value of a workbook, a record or a feature, as a cell."""
    if value is None or isinstance(value, NumberCell):
        return value or ""
    if isinstance(value, float | int) and not isinstance(value, bool):
        return NumberCell(repr(value).removesuffix(".0"))
    # JSON can spell half a character, and can nest a list too deeply to print whole.
    text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def tidy(cell: str) -> str:
    """Without the padding and the invisible differences that saving a file brings."""
    if isinstance(cell, NumberCell):
        return cell
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip(" \t\r\n\0\ufeff\u200b")
