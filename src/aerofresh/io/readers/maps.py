"""A site's maps: terrain and buildings as one grid, and the polygons that a UAV must keep out of."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike

from aerofresh.errors import InputError
from aerofresh.io.readers import gis, terrain
from aerofresh.io.readers.features import read_shapes
from aerofresh.io.readers.files import MAP_SUFFIXES, Wanted
from aerofresh.io.readers.footprints import read_buildings
from aerofresh.io.readers.rasters import Raster, open_raster
from aerofresh.limits import MAX_GROUND_CELLS, MAX_KEEP_OUT_CORNERS, MAX_MAP_TEXT_BYTES
from aerofresh.scenario.geodesy import to_degrees
from aerofresh.scenario.ground import Ground
from aerofresh.scenario.model import Floats
from aerofresh.scenario.schema import GroundKeys
from aerofresh.scenario.wording import counted

_CELL_M = 5.0  # cells are this, doubled or halved
_SMALL_SITE_M2 = 2_500**2  # up to this area, buildings get cells of half that
_ELSEWHERE_M = 500_000
_MOST_CHECKED_PATHS = 500_000


def read_ground(
    keys: GroundKeys,
    origin_deg: tuple[float, float] | None,
    box_m: ArrayLike,
    antennas_m: ArrayLike,
    names: Sequence[str],
) -> Ground:
    """The ground in `box_m`, which is [[west, south], [east, north]] and may reach off the map.

    `antennas_m` has a row of east, north and height above the ground for each of `names`. They must be on the map.
    """
    if origin_deg is None:
        raise InputError("A map needs to know where the site is. Give the devices in latitude and longitude.")
    box, antennas = np.asarray(box_m, float), np.asarray(antennas_m, float).reshape(-1, 3)
    cell_m = np.inf
    if keys.buildings_file is not None:
        cell_m = _CELL_M / 2 if np.prod(box[1] - box[0]) <= _SMALL_SITE_M2 else _CELL_M
    if keys.terrain_file is None:
        east_m, north_m = _axes(box, min(cell_m, _CELL_M))
        everywhere = np.ones((len(north_m), len(east_m)), bool)
        ground = _ground(east_m, north_m, np.zeros(everywhere.shape, np.float32), everywhere)
    else:
        with open_raster(keys) as raster:
            # Cells of at most half the raster's keep its ridges from being smoothed a second time.
            spacing_m = terrain.spacing_m(raster, origin_deg)
            east_m, north_m = _axes(
                box, min(cell_m, _CELL_M * 2 ** max(0, np.floor(np.log2(spacing_m.min() / 2 / _CELL_M))))
            )
            read = terrain.read_terrain(raster, origin_deg, east_m, north_m)
        ground = _ground(east_m, north_m, read.heights_m, read.on_map)
        _check_antennas(replace(ground, on_map=read.measured), raster, origin_deg, antennas[:, :2], names)
        _check_paths(ground, raster, origin_deg, antennas[:, :2], names)
        terrain_m = terrain.flooded(ground.terrain_m, ground.terrain_at_m(antennas[:, :2]), read.notes)
        # A profile has about one point for each of the raster's cells.
        per_step = max(1.0, round(float(spacing_m.mean()), 1) / ground.cell_m)
        ground = replace(ground, terrain_m=terrain_m, notes=tuple(read.notes), cells_per_step=per_step)
    if keys.buildings_file is None:
        return ground
    building_m, notes = read_buildings(keys, origin_deg, east_m, north_m, antennas, names)
    if ground.cell_m > _CELL_M:
        notes.append(f"The site is so large that its cells are {ground.cell_m:g} m, which miss smaller buildings.")
    return replace(ground, building_m=building_m, notes=(*ground.notes, *notes), cells_per_step=1)


def _axes(box_m: Floats, cell_m: float) -> tuple[Floats, Floats]:
    """The eastings and northings of cells that cover the box: multiples of `cell_m`, doubled until they fit."""
    while True:
        first, last = np.floor(box_m[0] / cell_m), np.floor(box_m[1] / cell_m) + 1
        if np.prod(last - first + 1) <= MAX_GROUND_CELLS:
            return np.arange(first[0], last[0] + 1) * cell_m, np.arange(first[1], last[1] + 1) * cell_m
        cell_m *= 2


def _ground(east_m: Floats, north_m: Floats, terrain_m: terrain.Heights, on_map: terrain.Mask) -> Ground:
    return Ground((float(east_m[0]), float(north_m[0])), float(east_m[1] - east_m[0]), terrain_m, None, on_map)


def _check_antennas(
    ground: Ground, raster: Raster, origin_deg: tuple[float, float], xy_m: Floats, names: Sequence[str]
) -> None:
    if len(off := np.flatnonzero(~ground.is_on_map(xy_m))):
        others = f", nor for {counted(len(off) - 1, 'other')}" if len(off) > 1 else ""
        where = gis.place(to_degrees(xy_m[off[0]], origin_deg))
        raise InputError(
            f"{raster.name} has no height for {names[off[0]]} at {where}"
            f"{others}: that is off the map, or in a large void. {terrain.coverage(raster)} Check the position, or "
            "give a terrain file that covers it."
        )


def _check_paths(
    ground: Ground, raster: Raster, origin_deg: tuple[float, float], xy_m: Floats, names: Sequence[str]
) -> None:
    """Walk from antenna to antenna, each time as far as the nearest place off the map."""
    if len(xy_m) < 2:
        return
    rows, columns = (slice(max(0, int(cells.min())), int(cells.max()) + 2) for cells in ground.cells(xy_m))
    if ground.on_map[rows, columns].all():
        return
    from scipy import ndimage

    room_m = ndimage.distance_transform_edt(ground.on_map, ground.cell_m)
    room = replace(ground, terrain_m=room_m.astype(np.float32))
    # In a large fleet, only the paths to the last antennas are walked, which are the masts and the UAV.
    ends = np.arange(len(xy_m))[::-1][: max(1, _MOST_CHECKED_PATHS // len(xy_m))]
    last, first = np.nonzero(np.arange(len(xy_m)) < ends[:, None])
    last, at_m = ends[last], xy_m[first]
    while len(at_m):
        if len(off := np.flatnonzero(~ground.is_on_map(at_m))):
            raise InputError(
                f"The path from {names[first[off[0]]]} to {names[last[off[0]]]} leaves the map or crosses a large "
                f"void: {raster.name} has no height at {gis.place(to_degrees(at_m[off[0]], origin_deg))}. "
                "Give a terrain file that covers the whole site, with its voids filled."
            )
        ahead_m, step_m = xy_m[last] - at_m, np.maximum(room.terrain_at_m(at_m) - ground.cell_m, ground.cell_m / 2)
        left_m = np.linalg.norm(ahead_m, axis=-1)
        on = left_m > step_m
        first, last, at_m = first[on], last[on], at_m[on] + ahead_m[on] * (step_m[on] / left_m[on])[:, None]


def read_polygons(path: str | Path, origin_deg: tuple[float, float] | None, crs: str | None = None) -> list[Floats]:
    """The corners of each polygon's outer ring, as (K, 2) metres of the site. The first is not repeated at the end.

    Without an origin, the file's numbers are taken as those metres. `crs` serves a file that has no system of its own.
    """
    wanted = Wanted(
        "the keep-out file", MAX_MAP_TEXT_BYTES, MAP_SUFFIXES, is_map=True, max_corners=MAX_KEEP_OUT_CORNERS
    )
    shapes, *_, left_out = read_shapes(path, wanted, origin_deg, crs)
    if left_out:
        raise InputError(f"{path} has {' and '.join(left_out)}. Draw each area in the file itself, or remove these.")
    # An outline drawn as a line that ends where it began is an area too.
    outlines = np.where(shapely.get_dimensions(shapes) == 2, shapely.get_exterior_ring(shapes), shapes)
    is_area = shapely.is_closed(outlines) & (shapely.get_num_coordinates(outlines) >= 4)
    rings = [shapely.get_coordinates(outline)[:-1] for outline in outlines[is_area]]
    if not rings:
        raise InputError(f"{path} has no polygons. Draw each area to keep out of as a polygon.")
    # A pin inside an area is its label. Any other shape may be meant as an obstacle, and must not be dropped unseen.
    areas = shapely.union_all(shapely.make_valid([shapely.Polygon(ring) for ring in rings]))
    if stray := int((~shapely.covers(areas, shapes[~is_area])).sum()):
        raise InputError(
            f"{path} has {counted(stray, 'shape')} with no area, such as a point or an open line, outside its "
            "polygons. Draw each as a polygon, or remove it."
        )
    if origin_deg is None and all(np.ptp(ring, axis=0).max() < 0.5 for ring in rings):
        raise InputError(
            f"{path} seems to be in degrees, and the site is in plain metres. Give the polygons in those metres, or "
            "the devices in latitude and longitude."
        )
    if origin_deg is not None and (away_m := areas.distance(shapely.Point(0, 0))) > _ELSEWHERE_M:
        raise InputError(
            f"The nearest polygon of {path} is {away_m / 1000:,.0f} km from the site. Check its coordinate system, and "
            "that the longitude comes first."
        )
    return rings
