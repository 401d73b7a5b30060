"""Whether a vector map has too many shapes, found long before they could all be parsed."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers.files import Wanted, head_of, open_zip
from aerofresh.io.readers.table import TooLarge
from aerofresh.scenario.model import Floats

Window = tuple[float, ...] | None  # west, south, east and north, in a map's own coordinates
WindowOf = Callable[[str | None, Floats], Window]  # from a layer's coordinate system and bounds

_NUMBER = rb"(-?\d++(?:\.\d*+)?+(?:[eE][-+]?\d++)?+)"
# The corners of a shape in GeoJSON or KML. KML lists those of a courtyard apart, and they make no shape.
_CORNERS = re.compile(
    rb'coordinates(?:(?P<json>")\s*:[\s\[]*+|>\s*+)%b\s*,\s*%b(?P<height>\s*,)?+[^"}<]*+' % (_NUMBER, _NUMBER)
    + rb"(?!(?:</[\w:]+>\s*){2}</(?:\w+:)?inner)"
)
_SHAPES_AT_ONCE = 100_000


def check_size(source: str, count: int, corners: int, wanted: Wanted) -> None:
    most_corners = wanted.max_corners or limits.MAX_MAP_CORNERS
    for own, most, what in ((corners, most_corners, "corners"), (count, limits.MAX_FOOTPRINTS, "shapes")):
        if own > most:
            where = "" if wanted.max_corners else " where the site lies"
            raise TooLarge(f"{source} has over {most:,} {what}{where}. Cut it down, or simplify it.")


def check_text(path: Path, wanted: Wanted, window: WindowOf) -> None:
    """A search of GeoJSON or KML is many times as quick as parsing it. A shape counts where its first corner is."""
    most = limits.MAX_MAP_TEXT_SHAPES if wanted.is_map else limits.MAX_DEVICE_ROWS
    stated = re.search(rb'"crs"[^\[]*?EPSG:+(\d+)', head_of(path))
    shapes, total, count, corners = _first_corners(path, wanted.max_bytes), 0, 0, 0
    while len(some := np.array(list(islice(shapes, _SHAPES_AT_ONCE)))):
        if (total := total + len(some)) > most:
            raise TooLarge(f"{path.name} has over {most:,} shapes. Cut it down to the site.")
        xy = some[:, :2]
        with suppress(InputError):  # a fault in the coordinate system is named when the file is read
            box = window(f"EPSG:{stated[1].decode() if stated else 4326}", np.append(xy.min(axis=0), xy.max(axis=0)))
            near = some if box is None else some[((xy >= box[:2]) & (xy <= box[2:])).all(axis=1)]
            count, corners = count + len(near), corners + int(near[:, 2].sum())
        if wanted.is_map:
            check_size(path.name, count, corners, wanted)


def _first_corners(path: Path, max_bytes: int) -> Iterator[tuple[float, float, int]]:
    """The x and y of each shape's first corner, and how many corners its commas show."""
    for text in _documents(path, max_bytes):
        for found in _CORNERS.finditer(text):
            is_json, x, y, has_height = found.groups()
            commas = text.count(b",", *found.span()) + bool(is_json)
            yield float(x), float(y), commas // (1 + bool(is_json) + bool(has_height))


def _documents(path: Path, max_bytes: int) -> Iterator[bytes]:
    if not is_zipfile(path):
        yield path.read_bytes()
        return
    with open_zip(path, max_bytes) as archive:
        yield from (archive.read(name) for name in archive.namelist() if name.lower().endswith(".kml"))
