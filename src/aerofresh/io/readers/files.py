"""From a path to files, their formats and their text."""

import codecs
import gzip
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TextIO

from charset_normalizer import from_bytes

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.files import check_readable, check_size
from aerofresh.io.readers import headings
from aerofresh.io.readers.table import TooLarge, Unsuited
from aerofresh.scenario.wording import listed, shown

MAP_SUFFIXES = (".shp", ".gpkg", ".geojson", ".kml", ".kmz", ".json", ".gpx", ".fgb")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *_WORKBOOK_SUFFIXES, *_JSON_SUFFIXES, *MAP_SUFFIXES, ".gz", ".zip")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
BLOCK_BYTES = 4_000_000
_LABEL = r"[\w/:@.-]+ "  # before each object of a recorded stream, as an MQTT topic is
_BETWEEN_RECORDS = re.compile(rf"[\s,\[\]\x1e]*({_LABEL}(?=\{{))?")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")


class Wanted(NamedTuple):
    """What a reader looks for."""

    what: str  # as a message calls the file
    max_bytes: int
    suffixes: Sequence[str] = _SUFFIXES  # of the files to read in a folder or an archive
    is_map: bool = False  # GDAL reads a map only where the site lies, so its formats may have any size
    max_corners: int | None = None  # of a map that is read whole, and not only where the site lies
    section: str | None = None  # of the scenario, where it has the keys `sheet` and `encoding`
    sheet: str | None = None
    encoding: str | None = None
    roles: Sequence[str] = ()  # of the columns that are looked for
    stated: Sequence[str] = ()  # names of columns that the scenario gives

    def keeps(self, name: str) -> bool:
        """A city's map has too many properties to hold all of them."""
        return not self.is_map or headings.roles_named([name], self.roles, self.stated) > 0


def head_of(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(16_384)


def format_of(path: Path) -> str:
    """By what the file holds, more than by what it is called."""
    head, suffix = head_of(path), path.suffix.lower()
    if head.startswith(b"PK\x03\x04"):
        with open_zip(path) as archive:
            is_workbook = not {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}.isdisjoint(archive.namelist())
        return "workbook" if is_workbook else "kml" if suffix == ".kmz" else "zip"
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    if head.startswith((b"\0\0\x27\x0a", b"SQLite format 3\0", b"fgb\x03")):
        return "gdal"
    # Without a byte-order mark and the zeros of UTF-16, text starts alike in any encoding.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe\x1e").lstrip()
    if root := re.match(rb"(?is)(?:\s|<\?.*?\?>|<!--.*?-->|<!doctype.*?>)*+<(gpx|html|table|workbook)\b", text):
        return "gdal" if root[1] == b"gpx" else "markup"
    if re.match(rb"<(\?xml|kml|!--|Document)", text):
        return "kml"
    if suffix in (".geojson", *_JSON_SUFFIXES) or re.match(rb'\{|\[\s*[{\]]|%b\{"' % _LABEL.encode(), text):
        is_map = suffix == ".geojson" or re.search(rb'"type"\s*:\s*"Feature(Collection)?"', text)
        return "geojson" if is_map else "json"
    return "text"


@contextmanager
def files_in(path: Path, wanted: Wanted) -> Iterator[list[Path]]:
    """The files of a folder or an archive, which is unpacked for the while; or else the file itself."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        yield _folder_files(path, path.name, wanted)
        return
    check_readable(path, wanted.what, 2**63)
    if (kind := format_of(path)) not in ("zip", "gzip"):
        if not wanted.is_map or kind in ("geojson", "json", "kml"):
            check_size(path, path.stat().st_size, wanted.what, wanted.max_bytes)
        yield [path]
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if kind == "zip":
            with open_zip(path, wanted.max_bytes) as archive:
                archive.extractall(folder)
            yield _folder_files(Path(folder), path.name, wanted)
        else:
            with _damage_named(path), gzip.open(path) as packed, Path(folder, path.stem).open("wb") as unpacked:
                while unpacked.write(packed.read(BLOCK_BYTES)):
                    check_unpacked(path, unpacked.tell(), wanted.max_bytes)
            yield [Path(folder, path.stem)]


def _folder_files(folder: Path, source: str, wanted: Wanted) -> list[Path]:
    found = (path for path in folder.rglob("[!.~]*") if path.suffix.lower() in wanted.suffixes)
    if not (paths := sorted(found, key=Path.as_posix)):
        raise InputError(f"{source} holds no file such as {listed(wanted.suffixes, 5)}. Give {wanted.what}.")
    for path in paths:
        check_readable(path, wanted.what, wanted.max_bytes)
    check_size(folder, sum(path.stat().st_size for path in paths), wanted.what, wanted.max_bytes)
    return paths


@contextmanager
def open_zip(path: Path, max_bytes: float = float("inf")) -> Iterator[zipfile.ZipFile]:
    with _damage_named(path), zipfile.ZipFile(path) as archive:
        check_unpacked(path, sum(member.file_size for member in archive.infolist()), max_bytes)
        yield archive


def check_unpacked(path: Path, size: float, max_bytes: float) -> None:
    if size > max_bytes:
        raise TooLarge(f"{path.name} unpacks to over {max_bytes / 1e6:,.0f} MB. Cut it down.")


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception:  # zipfile, gzip and zlib have many errors for a damaged archive
        raise InputError(f"Cannot read {path.name}: it is damaged or locked. Save it again.") from None


def encoding_of(path: Path, wanted: Wanted) -> tuple[str, list[str]]:
    """And a note if it is a guess: the bytes of a short file fit any of the older encodings equally well."""
    with path.open("rb") as stream:
        sample = stream.read(2 * BLOCK_BYTES)
    if len(sample) == 2 * BLOCK_BYTES:  # cut between two characters, in UTF-16 too
        sample = sample[: (max(sample.rfind(b"\n"), sample.rfind(b",")) + 1) & ~1]
    elif not sample.strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"):
        raise Unsuited(f"{path.name} is empty. Export it again.")
    remedy = f'set {wanted.section}.encoding, such as "cp1251" or "shift_jis"' if wanted.section else "export it again"
    if wanted.encoding:
        try:
            b"a".decode(wanted.encoding, "replace")  # some codecs are not for text files
            codecs.getincrementaldecoder(wanted.encoding)().decode(sample)
        except (LookupError, ValueError):
            raise InputError(f"{path.name} is not text in {shown(wanted.encoding)}. Check it, or {remedy}.") from None
        return codecs.lookup(wanted.encoding).name.replace("-", "_"), []
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not (possible := {encoding for match in matches for encoding in match.could_be_from_charset}):
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or {remedy}.")
    if (encoding := min(possible, key=_ENCODINGS.index)) != "cp1252":
        return encoding, []
    return encoding, [f"{path.name} is not UTF-8, so it is read as Windows-1252. If its names look garbled, {remedy}."]


def open_text(path: Path, encoding: str) -> TextIO:
    return path.open(encoding="utf_8_sig" if encoding == "utf_8" else encoding, errors="replace", newline="")


def json_objects(path: Path, encoding: str, max_bytes: int, hook: Callable[[Any], Any] | None = None) -> Iterator[Any]:
    """The objects of JSON lines or of an array, one at a time. `max_bytes` is for each one."""
    decoder, text, at, lines_before = json.JSONDecoder(object_hook=hook), "", 0, 0
    with open_text(path, encoding) as stream:
        blocks = _blocks(stream, path.name)
        while True:
            at = _BETWEEN_RECORDS.match(text, at).end()  # type: ignore[union-attr]
            try:
                if not text.startswith("{", at):
                    raise json.JSONDecodeError("Expecting an object", text, at)
                found, at = decoder.raw_decode(text, at)
            except RecursionError:
                raise too_deep(path.name) from None
            except ValueError as error:
                # The text may end within the object. If a whole block did not hold it, read all that it may take.
                unread, line = len(text) - at, lines_before + getattr(error, "lineno", 1)
                count = 1 if unread < BLOCK_BYTES else max(0, (max_bytes - unread) // BLOCK_BYTES + 1)
                lines_before += text.count("\n", 0, at)
                text, at = "".join([text[at:], *islice(blocks, count)]), 0
                if not text:
                    return
                if len(text) == unread:
                    too_long = f", or an object has over {max_bytes / 1e6:,.0f} MB" if unread > max_bytes else ""
                    fault = f"line {line:,} is not valid JSON ({getattr(error, 'msg', error)}){too_long}"
                    raise InputError(f"{path.name}: {fault}. Correct or remove it.") from None
            else:
                yield found


def _blocks(stream: TextIO, source: str) -> Iterator[str]:
    """JSON in ASCII, since one wide character would make Python store the whole text in four bytes a character."""
    since_object = 0
    while block := stream.read(BLOCK_BYTES):
        since_object = 0 if "{" in block else since_object + len(block)
        check_shape_size(source, since_object)
        yield block if block.isascii() else _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], block)


def check_shape_size(source: str, size: int) -> None:
    """While it is parsed, a list of corners takes fifteen times the memory of its text."""
    if size > (most := limits.MAX_RECORD_BYTES):
        raise TooLarge(f"{source} has one shape or list of over {most / 1e6:,.0f} MB. Cut it down, or simplify it.")


def too_deep(source: str) -> InputError:
    return InputError(f"{source} nests values more than {limits.MAX_NESTING} deep. Export it as plain records.")
