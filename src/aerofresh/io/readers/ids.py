"""Whose report a log's row is: a column holds the ids, or the headings do, or the name of the file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from aerofresh.errors import InputError
from aerofresh.io.readers import headings
from aerofresh.io.readers.columns import Columns, coded
from aerofresh.io.readers.table import EMPTY_CELLS, Unsuited, tidy
from aerofresh.scenario.listing import Listing
from aerofresh.scenario.wording import counted, listed, shown

UNLISTED = -1
_SMALL_NUMBER = re.compile(r"\d{1,4}(\.0+)?")  # an id that a reading, a channel or a date could equal by chance
_NUMBERED = re.compile(r"(.*?)(\d{1,9})\W*")

Owners = dict[int, tuple[int, str]]  # for a column, its device, and its heading without the device


class Series(NamedTuple):
    devices: NDArray[np.int32]  # for each row, its device or UNLISTED
    names: Sequence[str]  # what each column measures; empty for those that are not this series' own


class Layout(NamedTuple):
    kind: str  # "rows", "columns" or "file"
    series: list[Series]
    description: str
    notes: Sequence[str] = ()


class Names:
    """One column of ids in the device file."""

    def __init__(self, names: Sequence[str], title: str = "") -> None:
        self.names, self.title = names, title
        self._exact = _unique(names)

    @cached_property
    def _loose(self) -> dict[str, int]:
        return _unique([_folded(name) for name in self.names])

    def devices(self, logged: Sequence[str]) -> NDArray[np.int32]:
        exact = self._exact
        return np.array(
            [exact[own] if own in exact else self._loose.get(_folded(own), UNLISTED) for own in logged], np.int32
        )


class _Match(NamedTuple):
    """A log's column, matched against one of the device file's columns of ids."""

    columns: Sequence[int]
    logged: list[str]  # its distinct texts
    codes: NDArray[np.int32]  # each row's index into `logged`
    names: Names
    devices: NDArray[np.int32]  # for each of `logged`, its device or UNLISTED

    def found(self) -> list[str]:
        return [name for name, device in zip(self.logged, self.devices, strict=True) if device != UNLISTED]

    def distinct(self) -> int:
        return len(set(self.logged) - EMPTY_CELLS)


class Roster:
    """Every name that the device file gives its devices, and where a log has them."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        columns = {listing.id_title: listing.ids, **listing.aliases}
        self._columns = [Names(list(names), title) for title, names in columns.items()]

    def layout(self, log: Columns, names: Sequence[str], stated: str | None, dated: NDArray[np.bool_]) -> Layout:
        """The surest evidence comes first. `names` are the headings, with the time's left empty."""
        table, listing = log.table, self.listing
        if stated:
            named = [self._match(log, table.named("activation.id_column", stated))]
        else:
            named = self._matches(log, headings.ids(names))
        if fitting := [match for match in named if match.found()]:
            return self._by_rows(log, names, fitting, dated)
        if not stated:
            owners = {column: own for column, name in enumerate(names) if (own := self._named_in(name))}
            # A file that bears a device's name is that device's, and `pond level` is then only something it measures.
            bears_name = any(headings.normalized(stem) in self._by_words for stem in table.captions[:1])
            is_of_one = bears_name and all(measured for _, measured in owners.values())
            if len({device for device, _ in owners.values()}) > 1 and not is_of_one:
                return self._by_columns(names, owners, len(dated))
            device = next((own[0] for text in table.captions if (own := self._named_in(text))), None)
            # Small numbers must all be ids, since readings are small numbers too.
            others = (own for own, name in enumerate(names) if name == table.names[own] and not log.has_fractions(own))
            tried = self._matches(log, list(others))
            evident = [
                match
                for match in tried
                if not all(map(_SMALL_NUMBER.fullmatch, found := match.found()))
                or (device is None and match.distinct() == len(found) > max(len(listing.ids) / 2, 1))
            ]
            if evident:
                return self._by_rows(log, names, evident, dated)
            if all(match.distinct() in (0, 1, len(dated)) for match in named):  # one logger's serial, or rows' own ids
                if device is not None:
                    description = f"the file's name or title ({table.source} for {listing.ids[device]})"
                    return Layout("file", [Series(np.full(len(dated), device, np.int32), names)], description)
                if owners := owners or self._by_number(names):
                    return self._by_columns(names, owners, len(dated))
        if within := list(filter(None, map(self._within, named if stated else tried))):
            return self._by_rows(log, names, within, dated)
        if not named:
            raise table.lacking(
                f"ids of {listing.source}, such as {listed(listing.ids, 3)},",
                "Name it with activation.id_column, or call each device's column or file by its id.",
            )
        for match in named:
            self._check_unlisted(table.source, match.logged, match.names.names)
        seen = (f"{table.title(*own.columns)} has {listed(filter(None, own.logged), 3) or 'nothing'}" for own in named)
        raise Unsuited(
            f"{table.source} names no device of {listing.source}: {'; '.join(seen)}, where {listing.id_title} has "
            f"{listed(listing.ids, 3)}. Choose columns that match with activation.id_column and devices.id_column."
        )

    def _matches(self, log: Columns, columns: Sequence[int]) -> list[_Match]:
        log.load(columns)
        return [self._match(log, [column]) for column in columns if not log.names_rows(column, len(self.listing.ids))]

    def _match(self, log: Columns, columns: Sequence[int]) -> _Match:
        """Against the device file's ids or, where it fits better, another of its columns such as the EUI."""
        log.load(columns)
        parts = [log.cells[column] for column in columns]
        texts, codes = coded(parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "-"))
        logged, title = list(map(tidy, texts)), headings.normalized(log.table.title(*columns))

        def merit(match: _Match) -> tuple[bool, int]:
            found = len(set(match.devices.tolist()) - {UNLISTED})
            return found > 0 and headings.normalized(match.names.title) == title, found

        return max((_Match(columns, logged, codes, own, own.devices(logged)) for own in self._columns), key=merit)

    def _within(self, match: _Match) -> _Match | None:
        """If most texts hold an id among words, as `sensor.well_level` does. With a number, it is another device's."""
        found = map(self._named_in, match.logged if len(match.logged) <= 10 * len(self.listing.ids) else [])
        devices = np.array([own[0] if own and own[1].strip("0123456789 ") else UNLISTED for own in found], np.int32)
        is_plain = len({*devices} - {UNLISTED}) > 1 and np.mean(devices[match.codes] != UNLISTED) > 0.5
        return match._replace(devices=devices) if is_plain else None

    def _by_rows(self, log: Columns, names: Sequence[str], fitting: list[_Match], dated: NDArray[np.bool_]) -> Layout:
        """Several columns may name the devices, if they agree."""
        table, devices = log.table, [match.devices[match.codes] for match in fitting]
        for one, other in combinations(devices, 2):
            if ((one != other) & (one != UNLISTED) & (other != UNLISTED)).any():
                table.only("the id", [match.columns[0] for match in fitting], "activation.id_column")
        best = int(np.argmax([np.count_nonzero(own != UNLISTED) for own in devices]))
        match, notes = fitting[best], []
        if (unlisted := (devices[best] == UNLISTED) & dated).any():
            unknown = [match.logged[code] or "(empty or merged cells)" for code in np.unique(match.codes[unlisted])]
            heard = set(match.devices.tolist())
            silent = [name for device, name in enumerate(match.names.names) if device not in heard]
            self._check_unlisted(table.source, unknown, silent)
            rows = counted(int(unlisted.sum()), "row")
            notes.append(f"Left out {rows} of {table.source} for ids with no position: {listed(unknown, 100)}.")
        matched = "" if match.names.title == self.listing.id_title else f" (matched to {match.names.title})"
        series = Series(devices[best], ["" if own in match.columns else name for own, name in enumerate(names)])
        return Layout("rows", [series], table.title(*match.columns) + matched, notes)

    def _by_columns(self, names: Sequence[str], owners: Owners, rows: int) -> Layout:
        owned: dict[int, list[str]] = {}
        for column, (device, measured) in owners.items():
            owned.setdefault(device, [""] * len(names))[column] = measured or "value"
        series = [Series(np.broadcast_to(np.int32(device), rows), own) for device, own in owned.items()]
        pairs = listed((f"{names[column]} for {self.listing.ids[own]}" for column, (own, _) in owners.items()), 3)
        others = [name for column, name in enumerate(names) if name and column not in owners]
        notes = [f"These columns name no listed device, and are not read: {listed(others)}."] if others else []
        return Layout("columns", series, f"the headings ({pairs})", notes)

    @cached_property
    def _by_words(self) -> dict[str, int]:
        columns = (_unique(list(map(headings.normalized, column.names))) for column in self._columns[::-1])
        return {name: device for column in columns for name, device in column.items()}

    def _named_in(self, text: str) -> tuple[int, str] | None:
        """The device in a text such as `Level (well)`, and the other words. `well 2` comes before `well`."""
        parts = headings.words(text)
        for size in range(len(parts), 0, -1):
            for start in range(len(parts) - size + 1):
                name, rest = "".join(parts[start : start + size]), [*parts[:start], *parts[start + size :]]
                if name in self._by_words and not (rest and _SMALL_NUMBER.fullmatch(name)):
                    return self._by_words[name], " ".join(rest)
        return None

    def _by_number(self, names: Sequence[str]) -> Owners:
        """Headings such as RSSI_01 and RSSI_02, for the one series of ids that has most of those numbers."""
        matches = enumerate(map(_NUMBERED.fullmatch, names))
        numbered = {column: (int(match[2]), match[1]) for column, match in matches if match}
        numbers = {number for number, _ in numbered.values()}
        ids = enumerate(map(_NUMBERED.fullmatch, self.listing.ids))
        devices = {(match[1], int(match[2])): device for device, match in ids if match}
        series = Counter(stem for stem, number in devices if number in numbers)
        (stem, most), (_, next_most) = [*series.most_common(2), ("", 0), ("", 0)][:2]
        if most <= max(next_most, 1):
            return {}
        owners = {own: (devices[stem, n], rest) for own, (n, rest) in numbered.items() if (stem, n) in devices}
        measured = Counter(rest for _, rest in owners.values())  # a heading on its own, such as CO2, numbers no device
        return {own: owner for own, owner in owners.items() if measured[owner[1]] > 1}

    def _check_unlisted(self, source: str, unlisted: Sequence[str], silent: Sequence[str]) -> None:
        """An unlisted id and a silent device's id may be one and the same, which saving a file has changed."""
        numbers: dict[Decimal | None, str] = {number: name for name in silent if (number := _number(name)) is not None}
        accented = {_is_western(name): name for name in silent if not name.isascii()}
        for name in unlisted:
            if "\N{REPLACEMENT CHARACTER}" in name:
                raise InputError(f"{source} has ids in another encoding than its first rows. Save it as UTF-8.")
            if alike := numbers.get(_number(name)):
                cause = "Ids are text, and a spreadsheet may have turned one into a number. Write both alike"
            elif alike := None if name.isascii() else accented.get(not _is_western(name)):
                section = "activation" if _is_western(name) else "devices"
                cause = (
                    "One looks like another script that was read as Windows-1252. "
                    f'Set {section}.encoding, such as "cp1251" or "shift_jis",'
                )
            if alike:
                raise InputError(
                    f"{source} has id {shown(name)} where {self.listing.source} has {shown(alike)}. {cause} or, if "
                    "they are two devices, list the silent one in devices.exclude."
                )


def _unique(names: Sequence[str]) -> dict[str, int]:
    counts = Counter(names)
    return {name: device for device, name in enumerate(names) if name and counts[name] == 1}


def _folded(name: str) -> str:
    """Without letter case, an EUI's punctuation, a full stop, or the .0 that a column of floats adds."""
    text = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
    if re.fullmatch(r"(eui-|0x)?([0-9a-f]{2}[-: ]?){8}", text):
        return re.sub("^eui|^0x|[-: ]", "", text)
    return re.sub(r"^(\d+)\.0+$", r"\1", text)


def _number(name: str) -> Decimal | None:
    with suppress(ArithmeticError):
        if (number := Decimal(name)).is_finite():
            return number
    return None


def _is_western(name: str) -> bool:
    return len(name.encode("cp1252", "ignore")) == len(name)
