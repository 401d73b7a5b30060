"""Find the columns of a device file that hold positions, and read them as angles or metres."""

import math
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from aerofresh.errors import InputError
from aerofresh.io.readers import headings
from aerofresh.io.readers.cells import OTHER_UNITS, Cells, plain_characters
from aerofresh.io.readers.table import EMPTY_CELLS, Problems, Table
from aerofresh.scenario.model import Floats
from aerofresh.scenario.schema import MAX_COORDINATE, Devices
from aerofresh.scenario.wording import listed, shown

_NUMBER = r"\d+(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[NSEWO])?\s*(?P<sign>[-+])?\s*(?P<degrees>{_NUMBER}(?:E[-+]?\d+)?|\.\d+)"
    rf"(?:(?:\s*(?:[°:]|DEG)\s*|\s+)(?P<minutes>{_NUMBER})(?:(?:\s*[':]\s*|\s+)(?P<seconds>{_NUMBER}))?)?"
    r"\s*(?:°|'{1,2}|\")?\s*(?P<after>[NSEWO])?"
)
# Before Unicode's own folding, which would turn the ordinal sign into the letter o.
_SIGNS = str.maketrans("º˚′’‘´`″”“", "°°'''''\"\"\"")  # noqa: RUF001
_WKT_POINT = re.compile(r"(?i)(?:SRID=4326;)?(?:MULTI)?POINT\s*Z?[\s(]+([^\s(]+)\s+([^\s)]+)[^),]*\)+")
_PAIR_SEPARATORS = (r"\s*[;/]\s*", r",\s+", r",", r"\s+", r"(?<=[NSEWO])\s*(?=\d)", r"\s+(?=[NSEWO]\s*\d)")
_LONGEST_CELL = 100
_REST_OF_ANGLE = re.compile(r"|min(utes)?|sec(onds)?|hem\w*")
_HEMISPHERE = re.compile("[NSEWO]?|north|south|east|west", re.IGNORECASE)

_KINDS = (("latitude", "longitude"), ("x", "y"), ("coordinates",))
_LETTERS = {"latitude": "NS", "longitude": "EWO"}
_LIMITS = {"latitude": 90, "longitude": 180}
_FEET, _METRES = "(us)?(ft|feet)", "m|met(re|er)s"


class Angle(NamedTuple):
    degrees: float  # as written, before the letter gives it a sign
    letter: str  # N, S, E, W, O or nothing


_NO_ANGLE = Angle(np.nan, "")


def read_angle(cell: str) -> Angle | None:
    """From decimal degrees, degrees and minutes, or degrees, minutes and seconds."""
    match = _ANGLE.fullmatch(plain_characters(cell.translate(_SIGNS)).upper()) if len(cell) < _LONGEST_CELL else None
    if match is None or (match["before"] and match["after"]):
        return None
    written = [part for part in match.group("degrees", "minutes", "seconds") if part]
    parts = [float(part.replace(",", ".")) for part in written]
    degrees = sum(part / 60**place for place, part in enumerate(parts))
    letter = match["before"] or match["after"] or ""
    if not math.isfinite(degrees) or not all(map(str.isdigit, written[:-1])) or max(parts[1:], default=0) > 60:
        return None
    if match["sign"] == "-" and letter in ("N", "E"):
        return None
    return Angle(-degrees if match["sign"] == "-" else degrees, letter)


def read_pair(cell: str) -> tuple[Angle, Angle] | None:
    """Two angles in one cell. A WKT point is always longitude first, so its angles come back with letters."""
    if len(cell) >= _LONGEST_CELL:
        return None
    if point := _WKT_POINT.fullmatch(cell):
        east, north = read_angle(point[1]), read_angle(point[2])
        if east is None or north is None:
            return None
        return Angle(abs(east.degrees), "EW"[east.degrees < 0]), Angle(abs(north.degrees), "NS"[north.degrees < 0])
    for separator in _PAIR_SEPARATORS:
        match [read_angle(half) for half in re.split(separator, cell.strip("()[] ,"))]:
            case [Angle() as first, Angle() as second]:
                return first, second
    return None


class Positions(NamedTuple):
    points: Floats
    geographic: bool
    crs: str | None
    description: str


def position_columns(table: Table, keys: Devices) -> dict[str, int]:
    """The column of each coordinate, by role: latitude and longitude, x and y, or coordinates."""
    stated = {role: name for kind in _KINDS for role in kind if (name := getattr(keys, f"{role}_column"))}
    kinds = [kind for kind in _KINDS if stated.keys() & kind]
    if len(kinds) > 1:
        named = " and ".join(f"devices.{role}_column" for role in stated)
        raise InputError(f"{table.source}: {named} give the position in more than one way. Keep one way.")
    for kind in kinds or (_KINDS[1:2] + _KINDS if keys.crs else _KINDS):
        if all(role in stated or headings.tiers(role, table.names) for role in kind):
            columns, problems = {}, Problems()
            for role in kind:
                with problems:
                    key = f"devices.{role}_column"
                    found = table.named(key, stated[role]) if role in stated else headings.tiers(role, table.names)[0]
                    columns[role] = table.only(f"the {role}", found, key)
            problems.check()
            return columns
    raise table.lacking(
        "positions",
        "A device file needs latitude and longitude, or x_m and y_m. Name its columns with devices.latitude_column "
        "and longitude_column, x_column and y_column, or coordinates_column.",
    )


def read_positions(cells: Cells, columns: dict[str, int], keys: Devices) -> Positions:
    table = cells.table
    read_from = ", ".join(f"{role} from {table.title(column)}" for role, column in columns.items())
    _check_units(cells, columns, (keys.crs or table.crs) if "x" in columns else None)
    if "x" in columns:
        return _planar(cells, columns, keys, read_from)
    if keys.crs and keys.crs.upper() not in ("EPSG:4326", "4326", "WGS84"):
        raise InputError(
            f"{table.source}: devices.crs = {shown(keys.crs)} is for x and y, but this reads {read_from}. "
            "Remove it, or name the projected columns with devices.x_column and devices.y_column."
        )
    if "coordinates" in columns:
        angles, order = _pairs(cells, columns["coordinates"], keys)
        columns, read_from = dict.fromkeys(_LETTERS, columns["coordinates"]), f"{read_from} ({order})"
    else:
        angles = {role: _angles(cells, column, role) for role, column in columns.items()}
    degrees = [_degrees(cells, columns[role], role, angles[role], keys) for role in _LETTERS]
    return Positions(np.stack(degrees, axis=1), True, None, read_from)


def _check_units(cells: Cells, columns: dict[str, int], crs: str | None) -> None:
    """A unit in a heading, or in the row under it, must be that of the coordinate system."""
    unit = _METRES
    if crs:
        from aerofresh.scenario.geodesy import is_in_feet

        unit = _FEET if is_in_feet(crs) else _METRES
    for column in columns.values():
        for word in headings.words(f"{cells.table.names[column]} {cells.units.get(column, '')}")[1:]:
            if re.fullmatch(f"{OTHER_UNITS}|{_METRES}", word) and not re.fullmatch(unit, word):
                raise InputError(
                    f"{cells.table.source}: {cells.table.title(column)} is in {word}, but positions are read in "
                    f"{'feet' if unit == _FEET else 'metres or degrees'}. Convert it, or check devices.crs."
                )


def _planar(cells: Cells, columns: dict[str, int], keys: Devices, read_from: str) -> Positions:
    table, crs = cells.table, keys.crs or cells.table.crs
    points = np.stack([cells.numbers(column, -MAX_COORDINATE, MAX_COORDINATE, "m") for column in columns.values()], 1)
    if crs:
        from aerofresh.scenario.geodesy import unproject

        lat_lon = unproject(points, crs)
        outside = np.isinf(lat_lon).any(axis=1) & ~np.isnan(points).any(axis=1)
        cells.refuse(outside, columns["x"], f"and its y lie outside {shown(crs)}. Check devices.crs.")
        return Positions(np.where(np.isinf(lat_lon), np.nan, lat_lon), True, crs, f"{read_from} (in {listed([crs])})")
    x_name, y_name = (table.title(column) for column in columns.values())
    if not keys.x_column and not headings.normalized(x_name).endswith("m") and _could_be_degrees(points):
        raise InputError(
            f"{table.source}: {x_name} and {y_name} could be degrees or metres. Set devices.longitude_column = "
            f'"{x_name}" and devices.latitude_column = "{y_name}" for degrees, or devices.x_column for metres.'
        )
    # Web Mercator's metres are too long by two fifths at a latitude of 45 degrees.
    doubt = '; if they are a web map\'s, set devices.crs = "EPSG:3857"' if (np.abs(points) > 1e5).any() else ""
    return Positions(points, False, None, f"{read_from} (metres{doubt})")


def _could_be_degrees(points: Floats) -> bool:
    """Within a degree or two of each other, and fractional: as metres that would be a fleet on a table top."""
    known = points[~np.isnan(points).any(axis=1) & points.any(axis=1)]
    return bool(
        len(known) > 0 and np.abs(known).max() <= 180 and np.ptp(np.abs(known), axis=0).max() < 2 and (known % 1).any()
    )


def _angles(cells: Cells, column: int, role: str) -> list[Angle]:
    """Other columns may hold the minutes, the seconds and the hemisphere: the next ones, or those named for them."""
    texts = written = cells.texts(column)
    names = list(map(headings.normalized, cells.table.names))
    parts = list(takewhile(lambda own: _REST_OF_ANGLE.fullmatch(names[own]), range(column + 1, len(names))))
    axis, letters = rf"(gps)?{role[:3]}\w*", _LETTERS[role][:2].lower()
    for heading in (rf"{axis}min\w*", rf"{axis}sec\w*", rf"{axis}(ref|dir|hem)\w*|({axis})?{letters}"):
        parts += [own for own, name in enumerate(names) if re.fullmatch(heading, name) and own != column]
    for more in map(cells.texts, parts):
        is_letter, whole = all(map(_HEMISPHERE.fullmatch, more)), [text.removesuffix(".0") for text in texts]
        if is_letter or not re.search("[.,]", "".join(whole)):
            texts = [f"{text} {rest[:1] if is_letter else rest}" for text, rest in zip(whole, more, strict=True)]
    angles = [
        _NO_ANGLE if own in EMPTY_CELLS else read_angle(text.strip()) for own, text in zip(written, texts, strict=True)
    ]
    fault = "and its other columns make no angle" if parts else "is not an angle"
    cells.refuse([own is None for own in angles], column, f"{fault}. Write it as -37.8135 or 37°48'49\"S.")
    return [angle or _NO_ANGLE for angle in angles]


def _pairs(cells: Cells, column: int, keys: Devices) -> tuple[dict[str, Sequence[Angle]], str]:
    nowhere = _NO_ANGLE, _NO_ANGLE
    pairs = [nowhere if cell in EMPTY_CELLS else read_pair(cell) for cell in cells.texts(column)]
    cells.refuse(
        [pair is None for pair in pairs],
        column,
        "is not a pair of coordinates such as -37.8135, 144.9652. Correct it, or name the columns with "
        "devices.latitude_column and devices.longitude_column.",
    )
    first, second = zip(*(pair or nowhere for pair in pairs), strict=True)
    readings = {
        "lat-lon": {"latitude": first, "longitude": second},
        "lon-lat": {"latitude": second, "longitude": first},
    }
    valid = [order for order, own in readings.items() if all(_fits(angle, role) for role in own for angle in own[role])]
    name = headings.normalized(cells.table.names[column])
    lat_at, lon_at = name.find("lat"), max(name.find("lon"), name.find("lng"))
    if keys.coordinate_order:
        order: str = keys.coordinate_order
    elif len(valid) == 1 or not any(pair and pair is not nowhere for pair in pairs):
        order = valid[0]
    elif min(lat_at, lon_at) >= 0:
        order = "lat-lon" if lat_at < lon_at else "lon-lat"
    elif not valid and max(abs(angle.degrees) for angle in first) > 360:
        raise InputError(f"{cells.quote(0, column)} is not in degrees. Export x and y apart, and set devices.crs.")
    else:
        raise InputError(
            f"{cells.quote(0, column)} could be latitude then longitude, or the reverse. "
            'Set devices.coordinate_order = "lat-lon" or "lon-lat".'
        )
    return dict(readings[order]), order


def _fits(angle: Angle, role: str) -> bool:
    return angle.letter in _LETTERS[role] and not abs(angle.degrees) > _LIMITS[role]


def _degrees(cells: Cells, column: int, role: str, angles: Sequence[Angle], keys: Devices) -> Floats:
    words = headings.words(cells.table.names[column])
    heading_letter = words[-1][0].upper() if words and words[-1] in ("s", "south", "w", "west") else ""
    letters = {angle.letter for angle in angles}
    negative = set("SWO" if "O" in letters and _o_is_west(cells, column, letters, keys) else "SW")
    degrees = np.array([angle.degrees for angle in angles])
    if role == "longitude":  # some files count it from 0 to 360
        degrees[(degrees > 180) & (degrees <= 360) & [not angle.letter for angle in angles]] -= 360
    misfits = np.array([not _fits(Angle(own, angle.letter), role) for own, angle in zip(degrees, angles, strict=True)])
    is_negative = [(angle.letter or heading_letter) in negative for angle in angles]
    first = angles[int(misfits.argmax())]
    fault = f"is outside -{_LIMITS[role]}..{_LIMITS[role]}" if first.letter in _LETTERS[role] else f"is no {role}"
    hint = "Are latitude and longitude swapped?"
    if abs(first.degrees) > 360:
        hint = "Is a decimal mark missing? For projected coordinates, set devices.x_column, y_column and crs."
    cells.refuse(misfits, column, f"{fault}. {hint}")
    return np.where(misfits, np.nan, np.where(is_negative, -abs(degrees), degrees))


def _o_is_west(cells: Cells, column: int, letters: set[str], keys: Devices) -> bool:
    """O is oeste, ouest or ovest in the Romance languages, and Ost or oost in German and Dutch."""
    if keys.letter_o:
        return keys.letter_o == "west"
    if len(letters & {"E", "W"}) == 1:
        return "E" in letters
    if {"longitud", "longitudine"}.intersection(headings.words(cells.table.names[column])):
        return True
    raise InputError(
        f"{cells.table.source}: the O in {cells.table.title(column)} is west in Spanish and French, and east in "
        'German and Dutch. Set devices.letter_o = "west" or "east".'
    )
