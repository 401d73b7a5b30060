"""A few columns of a log of millions of rows, as Arrow text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from aerofresh import limits
from aerofresh.io.readers.files import BLOCK_BYTES
from aerofresh.io.readers.table import EMPTY_CELLS, Delimited, Table, TooLarge, tidy

_NUMBER, _FRACTION = re.compile(r"[-+\u2212]?\d[\d., ]*(\D{0,6}|e.\d+)$"), re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_NO_READING = EMPTY_CELLS | {"unavailable", "unknown", "No data", "No Data", "-9999", "-9999.0"}
_SAMPLE_ROWS = 200
_UNLIKE_ANY_FLEET = 2 * limits.MAX_DEVICES  # rows that all differ
_BATCH_CELLS = 300_000
_PADDING = ' \t\r\n\0"'


class Budget:
    """How much of a log has been read, since its limits hold for the sum of its files."""

    def __init__(self, source: str) -> None:
        self.source, self.cells, self.text_bytes, self.reports = source, 0, 0, 0

    def refusal(self, what: str) -> TooLarge:
        return TooLarge(
            f"{what}. Export a shorter time, or fewer devices. In all, {self.source} may have "
            f"{limits.MAX_LOG_ROWS:,} reports, and {limits.MAX_LOG_CELLS:,} cells with "
            f"{limits.MAX_LOG_TEXT_BYTES / 1e6:,.0f} MB of text in the columns that are read."
        )


class Columns:
    """A table's columns, each read when it is first needed, and its first values, which tell what it holds."""

    def __init__(self, table: Table, budget: Budget) -> None:
        self.table, self._budget = table, budget
        self.cells: dict[int, pa.ChunkedArray] = {}
        rows = [cells for _, cells in islice(table.rows(), _SAMPLE_ROWS)]
        self.samples = [[text for text in map(tidy, own) if text not in _NO_READING] for own in zip(*rows, strict=True)]

    def load(self, columns: Iterable[int]) -> None:
        if not (wanted := sorted(set(columns) - self.cells.keys())):
            return
        # Arrow is ten times faster than Python, but reads only text whose rows all have the header's length.
        if self.table.delimited and self.table.delimited.separator.strip(" "):
            with suppress(pa.ArrowInvalid, UnicodeError):
                return self._keep(wanted, _arrow_batches(self.table.delimited, len(self.table.names), wanted))
        self._keep(wanted, _row_batches(self.table, wanted))

    def _keep(self, columns: Sequence[int], batches: Iterable[Sequence[pa.Array]]) -> None:
        """Batch by batch, so that untrimmed text is never all in memory, and too long a table is soon refused."""
        chunks, rows, size = [], 0, self._budget.text_bytes
        most = min(limits.MAX_LOG_ROWS, (limits.MAX_LOG_CELLS - self._budget.cells) // len(columns))
        for batch in batches:
            if (rows := rows + len(batch[0])) > most:
                amount = "too many" if self._budget.cells else f"over {most:,}"
                raise self._budget.refusal(f"{self.table.source} has {amount} rows")
            if (size := size + sum(own.nbytes - 4 * len(own) for own in batch)) > limits.MAX_LOG_TEXT_BYTES:
                raise self._budget.refusal(f"{self.table.source} has too much text")
            chunks.append([pc.ascii_trim(own, _PADDING) if _may_be_padded(own) else own for own in batch])
        self._budget.cells, self._budget.text_bytes = self._budget.cells + rows * len(columns), size
        for place, column in enumerate(columns):
            self.cells[column] = pa.chunked_array([batch[place] for batch in chunks], pa.string())

    def filled(self, *columns: int) -> NDArray[np.bool_]:
        """The rows that have a value in any of these columns."""
        self.load(columns)
        return reduce(np.logical_or, (_filled(self.cells[column]) for column in columns))

    def is_numeric(self, column: int) -> bool:
        return 2 * sum(bool(_NUMBER.match(text)) for text in self.samples[column]) > len(self.samples[column])

    def has_fractions(self, column: int) -> bool:
        return any(map(_FRACTION.fullmatch, self.samples[column]))

    def is_counter(self, column: int) -> bool:
        """Whole numbers that only rise or only fall, as those of the rows do."""
        numbers = [int(text) for text in self.samples[column] if text.isdecimal() and len(text) < 30]
        return len(numbers) > 2 and sorted(set(numbers)) in (numbers, numbers[::-1])

    def names_rows(self, column: int, fleet_size: int) -> bool:
        """Whether it tells the rows apart and not the devices, as a counter or the id of a message does."""
        first = self.cells[column][:_UNLIKE_ANY_FLEET]
        is_long = len(first) == _UNLIKE_ANY_FLEET or self.is_counter(column)
        return is_long and fleet_size < len(first) == len(first.unique())


def _filled(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    shortest, longest = (own or 0 for own in pc.min_max(pc.binary_length(cells)).as_py().values())
    if not (marks := [mark for mark in _NO_READING if shortest <= len(mark) <= longest]):
        return np.ones(len(cells), bool)
    return ~pc.is_in(cells, pa.array(marks)).to_numpy()


def coded(cells: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct texts, and each row's index into them."""
    chunks = cells.dictionary_encode().chunks or [pa.array([], pa.string()).dictionary_encode()]
    # The chunks share one dictionary, which combine_chunks would merge with itself once for each.
    return chunks[-1].dictionary.to_pylist(), np.concatenate([chunk.indices.to_numpy() for chunk in chunks])


def _may_be_padded(cells: pa.Array) -> bool:
    """Looking at the bytes is ten times faster than trimming. All padding comes before the digits and letters."""
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8).min(initial=255) <= ord(max(_PADDING))


def _row_batches(table: Table, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
    rows = ([cells[column] for column in columns] for _, cells in table.rows())
    while batch := list(islice(rows, 1 + _BATCH_CELLS // len(columns))):
        yield [pa.array(texts, pa.string()) for texts in zip(*batch, strict=True)]


def _arrow_batches(text: Delimited, width: int, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
    names = [str(column) for column in range(width)]
    wanted = [names[column] for column in columns]
    with text.path.open("rb") as stream:
        quotes = sum(block.count(b'"') for block in iter(partial(stream.read, BLOCK_BYTES), b"") if b'"' in block)
    if quotes % 2:
        raise pa.ArrowInvalid("Arrow would let a quote that is never closed swallow the rows after it.")
    with pa.input_stream(text.path, compression=None) as stream:
        reader = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=text.lines_before, encoding=text.encoding),
            pyarrow.csv.ParseOptions(delimiter=text.separator, newlines_in_values=quotes > 0),
            pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
        )
        yield from (batch.columns for batch in reader)
