"""From footprints to the site's grid: the buildings' heights, and antennas that stand on a wall."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofresh.errors import InputError
from aerofresh.io.readers import gis, headings
from aerofresh.io.readers.cells import read_number
from aerofresh.io.readers.features import read_shapes
from aerofresh.io.readers.files import MAP_SUFFIXES, Wanted
from aerofresh.io.readers.gis import METRES_PER
from aerofresh.io.readers.table import cell_text
from aerofresh.limits import MAX_MAP_TEXT_BYTES
from aerofresh.scenario.model import Floats
from aerofresh.scenario.schema import GroundKeys
from aerofresh.scenario.wording import counted, listed, shown

STOREY_M = 3.0
ON_WALL_M = 10.0  # an antenna this close to the open air is taken to be on the outside of the wall
_TALLEST_M = 1_000.0
_DRAWN_AT_ONCE = 20_000  # as Python's lists, a city's outlines would take gigabytes
_ROLES = ("roof_height", "storeys")
_FEET = re.compile(r"(.*?)\s*(?:ft|feet|foot|')\s*(?:(\d+)\s*(?:\"|in))?\.?", re.IGNORECASE)  # and inches
_METRES = re.compile(r"(.*?)\s*(?:m|met(?:re|er)s?)\.?", re.IGNORECASE)


def read_buildings(
    keys: GroundKeys,
    origin_deg: tuple[float, float],
    east_m: Floats,
    north_m: Floats,
    antennas_m: Floats,
    names: Sequence[str],
) -> tuple[NDArray[np.float32], list[str]]:
    """The height of the roof above the terrain at every crossing of these eastings and northings, and notes."""
    assert keys.buildings_file is not None
    rasterio, cell_m = gis.library("rasterio"), east_m[1] - east_m[0]
    footprints, heights_m, notes = _footprints(keys, origin_deg, np.array([east_m[[0, -1]], north_m[[0, -1]]]).T)

    # The highest of stacked tiers is drawn last.
    order = np.argsort(heights_m, kind="stable")
    building_m = np.zeros((len(north_m), len(east_m)), np.float32)
    transform = rasterio.Affine(cell_m, 0, east_m[0] - cell_m / 2, 0, cell_m, north_m[0] - cell_m / 2)
    for some in np.array_split(order, 1 + len(order) // _DRAWN_AT_ONCE):
        roofs = zip(_as_geojson(footprints[some]), heights_m[some], strict=True)
        gis.library("rasterio.features").rasterize(roofs, out=building_m, transform=transform)
    tree = shapely.STRtree(footprints)
    notes += _free_antennas(building_m, east_m, north_m, tree, heights_m, antennas_m, names)
    return building_m, notes


def _as_geojson(footprints: Any) -> list[dict[str, Any]]:
    """Shapely converts one polygon at a time, which would take most of the time for a city."""
    _, xy, (rings, polygons) = shapely.to_ragged_array(footprints)
    outlines = [ring.tolist() for ring in np.split(xy, rings[1:-1])]
    return [{"type": "Polygon", "coordinates": outlines[first:last]} for first, last in pairwise(polygons)]


def _footprints(keys: GroundKeys, origin_deg: tuple[float, float], box_m: Floats) -> tuple[Any, Floats, list[str]]:
    path, stated = keys.buildings_file or "", [own for pair in _splits(keys.height_column or "") for own in pair]
    wanted = Wanted("the buildings file", MAX_MAP_TEXT_BYTES, MAP_SUFFIXES, True, roles=_ROLES, stated=stated)
    read = read_shapes(path, wanted, origin_deg, keys.crs, box_m, preferred="build")
    if read.extent and not len(read.shapes):
        raise InputError(
            f"{path} has no building where the site lies: it reaches {read.extent}. Check its coordinate system, or "
            "leave out ground.buildings_file."
        )
    if not len(areas := np.flatnonzero(shapely.get_dimensions(read.shapes) == 2)):
        raise InputError(f"{path} has no polygons. Give the buildings' footprints, not points or lines.")
    heights_m, notes = _heights_m([read.properties[area] for area in areas], read.names, keys)
    footprints = counted(len(areas), "footprint")
    summary = f"The buildings are {footprints} of {Path(path).name}, up to {heights_m.max():.0f} m."
    return read.shapes[areas], heights_m, [summary, *notes, *(f"Left out {what}." for what in read.left_out)]


def _heights_m(buildings: Sequence[dict[str, Any]], columns: list[str], keys: GroundKeys) -> tuple[Floats, list[str]]:
    """Each footprint's stated height, or else its storeys, or else ground.building_height_m."""

    def lengths_m(column: str, unit_m: float) -> Floats:
        bare_m = STOREY_M if headings.tiers("storeys", [column]) else unit_m
        return np.array([_length_m(building.get(column), bare_m) for building in buildings])

    path, count, notes = keys.buildings_file, len(buildings), []
    stated = keys.height_column or next((columns[own] for own in headings.candidates("roof_height", columns)), None)
    heights_m = np.full(count, np.nan)
    if stated is not None:
        unit = keys.height_unit or ("ft" if headings.words(stated)[-1:] in (("ft",), ("feet",)) else "m")
        top_m, *foot_m = (lengths_m(column, METRES_PER[unit]) for column in _stated_columns(path, columns, stated))
        heights_m = top_m - sum(foot_m)
    # Surveys write 0 or -9999 for a height that they lack.
    heights_m[~(heights_m > 0) | np.isinf(heights_m)] = np.nan
    if (heights_m > _TALLEST_M).any():
        raise InputError(
            f"{path} has a building of {np.nanmax(heights_m):,.0f} m in {shown(stated)}. If that is in feet, set "
            'ground.height_unit = "ft". If it is above sea level, write ground.height_column = "top - foot".'
        )
    if np.isfinite(heights_m).any():
        notes.append(f"Their heights above the ground are {shown(stated)}{', in feet' if unit == 'ft' else ''}.")
    for storeys in (columns[own] for own in headings.candidates("storeys", columns)):
        by_storeys_m = lengths_m(storeys, STOREY_M)
        if (used := np.isnan(heights_m) & (by_storeys_m > 0) & (by_storeys_m < _TALLEST_M)).any():
            heights_m[used] = by_storeys_m[used]
            notes.append(f"Took {STOREY_M:g} m for each of {shown(storeys)} for {counted(used.sum(), 'footprint')}.")
    if (missing := np.isnan(heights_m)).any():
        if keys.building_height_m is not None:
            fill_m, source = keys.building_height_m, "ground.building_height_m"
        elif missing.mean() <= 0.5:
            fill_m, source = float(np.nanmedian(heights_m)), "the median of the others"
        else:
            raise InputError(
                f"{path} gives no height for {missing.sum():,} of its {counted(count, 'footprint')} at the site. "
                f"Its columns are: {listed(columns) or 'none'}. Name one in ground.height_column, or two as "
                '"top - foot" if they are above sea level, or set ground.building_height_m for those that have none.'
            )
        heights_m[missing] = fill_m
        notes.append(f"Took {fill_m:.3g} m, {source}, for {counted(missing.sum(), 'footprint')} without a height.")
    return heights_m, notes


def _splits(stated: str) -> list[list[str]]:
    """The ways to read it as one column, or as the two of "top - foot"."""
    return [[stated], *([stated[: dash.start()], stated[dash.end() :]] for dash in re.finditer(r"\s*-\s*", stated))]


def _stated_columns(path: str | None, columns: list[str], stated: str) -> list[str]:
    by_name = {name.lower(): name for name in columns} | {name: name for name in columns}
    for parts in _splits(stated):
        if all(names := [by_name.get(part, by_name.get(part.lower(), "")) for part in parts]):
            return names
    raise InputError(
        f'ground.height_column = {shown(stated)} is not a column of {path}, nor two as in "top - foot". '
        f"Its columns are: {listed(columns) or 'none'}."
    )


def _length_m(value: Any, bare_m: float) -> float:
    """Of a number, which counts `bare_m`, or of text such as "12 m" or "40 ft". Anything else is NaN."""
    text = cell_text(value).strip()
    if feet := _FEET.fullmatch(text):
        text, bare_m = feet[1], METRES_PER["ft"]
    elif metres := _METRES.fullmatch(text):
        text, bare_m = metres[1], 1
    if bare_m == METRES_PER["ft"]:  # only in feet can a building's height reach the thousands
        text = re.sub(r"^([12]),(\d{3})$", r"\1\2", text)
    return (read_number(text) + (float(feet[2] or 0) / 12 if feet else 0)) * bare_m


def _free_antennas(
    building_m: NDArray[np.float32],
    east_m: Floats,
    north_m: Floats,
    tree: Any,
    heights_m: Floats,
    antennas_m: Floats,
    names: Sequence[str],
) -> list[str]:
    """Lower the cells that would bury an antenna: its own, and those between it and a wall close by.

    The rest of the building stays, so an antenna on a wall is still shadowed from behind.
    """
    cell_m = east_m[1] - east_m[0]
    points = shapely.points(antennas_m[:, :2])
    on_wall: list[str] = []
    indoors: list[str] = []
    for antenna in np.unique(tree.query(points, "dwithin", cell_m)[0]):
        point, (*xy_m, height_m) = points[antenna], antennas_m[antenna]
        around = tree.query(point, "dwithin", ON_WALL_M + cell_m)
        holds, higher = shapely.intersects(tree.geometries[around], point), heights_m[around] > height_m
        way_out = point
        if (holds & higher).any():
            block = shapely.union_all(shapely.make_valid(tree.geometries[around[higher]]))
            open_air = point.buffer(ON_WALL_M).difference(block.buffer(0.25))  # the buffer closes cracks in a terrace
            if not open_air.is_empty:
                way_out = shapely.shortest_line(point, open_air)
            (indoors if open_air.is_empty else on_wall).append(names[antenna])
        rows, columns = (
            np.flatnonzero(abs(axis_m - at_m) <= ON_WALL_M + cell_m)
            for axis_m, at_m in zip((north_m, east_m), xy_m[::-1], strict=True)
        )
        x_m, y_m = np.meshgrid(east_m[columns], north_m[rows])
        cells = shapely.box(x_m - cell_m / 2, y_m - cell_m / 2, x_m + cell_m / 2, y_m + cell_m / 2)
        near_m = building_m[np.ix_(rows, columns)]
        near_m[shapely.intersects(cells, way_out) & (near_m > height_m)] = heights_m[around[holds & ~higher]].max(
            initial=0
        )
        building_m[np.ix_(rows, columns)] = near_m
    notes = []
    if on_wall:
        notes.append(
            f"Inside a footprint but within {ON_WALL_M:g} m of the open air, and so taken to be on the outer wall, "
            f"with the cells up to that wall cleared: {listed(on_wall)}."
        )
    if indoors:
        notes.append(
            f"Deep inside a footprint and under its roof, and so reached only over the roof: {listed(indoors)}. "
            "For an antenna on the roof, give its height above the ground."
        )
    return notes
