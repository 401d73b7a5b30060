"""From an elevation raster to the site's grid: the window, voids, and the sea."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aerofresh.errors import InputError
from aerofresh.io.readers import gis
from aerofresh.io.readers.rasters import Raster
from aerofresh.limits import MAX_RASTER_CELLS
from aerofresh.scenario.ground import bilinear, nearest
from aerofresh.scenario.model import Floats
from aerofresh.scenario.wording import counted

FILLED_WITHIN_M = 250.0  # a void is filled if none of it is further than this from a known height
_SHORE_M = 10.0  # a large void whose rim is mostly this close to sea level is the sea
_PIT_WALL_M, _PIT_WALL_SLOPE = 50.0, 2.0  # no shore drops by this much in one cell along its whole length
_LOWEST_LAND_M, _HIGHEST_LAND_M = -440.0, 8_900.0
_LATTICE_M = 320.0  # over this distance a projection is straight to within millimetres

Heights = NDArray[np.float32]
Mask = NDArray[np.bool_]


class Terrain(NamedTuple):
    heights_m: Heights
    on_map: Mask
    measured: Mask  # on the map, and not merely taken for the sea
    notes: list[str]


def _cells_of(raster: Raster, xy_m: Floats, origin_deg: tuple[float, float]) -> Floats:
    """The raster's column and row at places of the site."""
    xy = gis.projected(xy_m, origin_deg, raster.crs)
    if not np.isfinite(xy).all():
        raise InputError(f"The site lies outside the coordinate system of {raster.name}. {coverage(raster)}")
    if raster.crs.is_geographic:  # longitudes may run from 0 to 360, or across the date line
        middle = (raster.transform @ (raster.shape[1] / 2, raster.shape[0] / 2, 1))[0]
        here = middle + (origin_deg[1] - middle + 180) % 360 - 180
        xy[..., 0] = here + (xy[..., 0] - here + 180) % 360 - 180
    inverse = np.linalg.inv(raster.transform)
    return xy @ inverse[:2, :2].T + inverse[:2, 2]


def coverage(raster: Raster) -> str:
    corners = np.array([[0, raster.shape[0], 1], [raster.shape[1], 0, 1]]) @ raster.transform[:2].T
    return f"That file reaches {gis.extent(corners, raster.crs)}."


def spacing_m(raster: Raster, origin_deg: tuple[float, float]) -> Floats:
    """The distance on the ground between the raster's rows, and between its columns."""
    cells = _cells_of(raster, np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]), origin_deg)
    return 1 / np.linalg.norm(cells[1:] - cells[0], axis=0)[::-1]


def read_terrain(raster: Raster, origin_deg: tuple[float, float], east_m: Floats, north_m: Floats) -> Terrain:
    """The heights at every crossing of these eastings and northings, which are evenly spaced."""
    # Projecting each cell would take seconds, so a coarse lattice is projected and the cells are interpolated in it.
    knots = [np.arange(axis[0] // _LATTICE_M, axis[-1] // _LATTICE_M + 2) * _LATTICE_M for axis in (east_m, north_m)]
    lattice = _cells_of(raster, np.stack(np.meshgrid(*knots), axis=-1), origin_deg)
    column, row = (
        _stretched(_stretched(lattice[..., axis].T, knots[0], east_m).T, knots[1], north_m) for axis in range(2)
    )
    inside = (row >= 0) & (row <= raster.shape[0]) & (column >= 0) & (column <= raster.shape[1])
    if not inside.any():
        return Terrain(np.zeros(inside.shape, np.float32), inside, inside, [])

    spacing, cell_m = spacing_m(raster, origin_deg), east_m[1] - east_m[0]
    spans = [_span(*axis, cell_m) for axis in zip((row, column), raster.shape, spacing, strict=True)]
    if (count := np.prod([float(span.stop - span.start) for span in spans])) > MAX_RASTER_CELLS:
        raise InputError(
            f"{raster.name} has {count:,.0f} cells where the site lies, and at most {MAX_RASTER_CELLS:,} are read. "
            f"Make a coarser copy, as with: gdalwarp -tr {cell_m:g} {cell_m:g}"
        )
    heights_m = raster.read_m(*spans)
    if (heights_m > _HIGHEST_LAND_M).any():
        raise InputError(
            f"{raster.name} has a height of {np.nanmax(heights_m):,.0f} m, above any mountain. If its heights are in "
            'feet, set ground.terrain_unit = "ft". If that value marks a void, declare it as the no-data value.'
        )
    size = " by ".join(dict.fromkeys(f"{side:.3g}" if side < 1000 else f"{side:,.0f}" for side in spacing[::-1]))
    notes = [f"The terrain is {raster.name}, with cells of {size} m{' and heights in feet' * (raster.unit == 'ft')}."]
    if not raster.is_unit_known and (heights_m > 0).any():
        notes.append(
            f"It states no unit, so its heights around the site, up to {np.nanmax(heights_m):,.0f}, are taken as "
            'metres. If they are feet, set ground.terrain_unit = "ft".'
        )
    read_spacing = spacing * [span.step for span in spans]
    if (pits := _pits(heights_m, float(read_spacing.max()))).any():
        notes.append(
            f"Took {counted(int(pits.sum()), 'cell')} at or below 0 m, with a sheer drop all round, for voids."
        )
        heights_m[pits] = np.nan
    large, sea = np.zeros((2, *heights_m.shape), bool)
    if np.isnan(heights_m).any():
        at_edge = [(span.start == 0, span.stop + span.step > n) for span, n in zip(spans, raster.shape, strict=True)]
        heights_m, large, sea = _mended(heights_m, read_spacing, at_edge, notes)

    # A height belongs to the centre of its cell.
    row, column = (
        (cells - span.start - span.step // 2 - 0.5) / span.step
        for cells, span in zip((row, column), spans, strict=True)
    )
    heights_m = np.pad(heights_m, [(0, int(side < 2)) for side in heights_m.shape], "edge")
    terrain_m = np.empty(inside.shape, np.float32)
    for first in range(0, len(row), 32):  # a strip at a time stays in the processor's cache
        strip = slice(first, first + 32)
        terrain_m[strip] = bilinear(heights_m.ravel(), heights_m.shape, row[strip], column[strip])
    if not large.any():
        return Terrain(terrain_m, inside, inside, notes)
    in_void, at_sea = (nearest(mask.ravel(), mask.shape, row, column) for mask in (large, sea))
    return Terrain(terrain_m, inside & (at_sea | ~in_void), inside & ~in_void, notes)


def _stretched(rows: Floats, knots_m: Floats, places_m: Floats) -> Floats:
    """A row for each place, interpolated between those of the knots."""
    below, beyond_m = np.divmod(places_m - knots_m[0], _LATTICE_M)
    return rows[below.astype(int)] + np.diff(rows, axis=0)[below.astype(int)] * (beyond_m / _LATTICE_M)[:, None]


def _span(cells: Floats, count: int, spacing: float, cell_m: float) -> slice:
    """The rows or columns to read. Strides start at the raster's edge, so that they do not depend on the site."""
    stride = min(max(1, round(cell_m / spacing)), count)
    margin = 2 * FILLED_WITHIN_M / spacing + 2 * stride  # enough to tell a small void from a large one
    first, last = max(0, int((cells.min() - margin) // stride)), int((cells.max() + margin) // stride) + 1
    return slice(first * stride, min(last, count // stride) * stride, stride)


def _pits(heights_m: Heights, cell_m: float) -> Mask:
    """Voids with an undeclared mark that could also be a height, such as the 0 with which gdalwarp pads a map."""
    low, wall_m = heights_m <= 0, _PIT_WALL_M + _PIT_WALL_SLOPE * cell_m
    if not low.any() or not (heights_m > wall_m).any():
        return np.zeros_like(low)
    from scipy import ndimage

    labels = ndimage.label(low)[0]
    walled, shored = (
        labels[ndimage.binary_dilation(land)] for land in (heights_m > wall_m, ~low & (heights_m <= wall_m))
    )
    return low & np.isin(labels, np.setdiff1d(walled, shored))


def _mended(heights_m: Heights, spacing: Floats, at_edge: Any, notes: list[str]) -> tuple[Heights, Mask, Mask]:
    """Heights without voids, where the voids were too large to fill, and which of those are the sea."""
    from scipy import ndimage

    void = np.isnan(heights_m)
    if void.all():
        return np.zeros_like(heights_m), void, ~void
    depth_m, known = ndimage.distance_transform_edt(void, spacing, return_indices=True)
    heights_m, (labels, count) = heights_m[tuple(known)], ndimage.label(void)
    reach_m = max(FILLED_WITHIN_M, spacing.max())
    # A void that touches the raster's edge is the blank collar around a map, however thin.
    (top, bottom), (left, right) = at_edge
    edges = [labels[0] * top, labels[-1] * bottom, labels[:, 0] * left, labels[:, -1] * right]
    large_labels = np.setdiff1d(np.concatenate([labels[depth_m > reach_m], *edges]), [0])
    large = np.isin(labels, large_labels)

    rim_labels = labels * (large & (depth_m <= spacing.max()))
    rim, low = (np.bincount(rim_labels[mask], minlength=count + 1) for mask in (large, abs(heights_m) <= _SHORE_M))
    sea = np.isin(labels, large_labels[2 * low[large_labels] > rim[large_labels]])
    if sea.any():
        heights_m[sea] = 0
        notes.append("An area without heights has a shore at sea level, so it is taken as the sea.")
    if (large & ~sea).any():
        notes.append("An area without heights is too large to fill, and counts as off the map.")
    if (small := void & ~large).any():
        search = np.ceil(2 * reach_m / spacing.min())
        filled_m = gis.library("rasterio.fill").fillnodata(heights_m.copy(), ~small, search)
        heights_m[small] = filled_m[small]
        voids, cells = counted(count - len(large_labels), "void"), counted(int(small.sum()), "cell")
        notes.append(f"Filled {voids} in the terrain ({cells}) from the heights around.")
    return heights_m, large, sea


def flooded(terrain_m: Heights, feet_m: Floats, notes: list[str]) -> Heights:
    """Radio passes over the water and not over the sea bed. `feet_m` is the terrain under the antennas.

    A raster does not say which of its low ground is dry, so the antennas decide.
    """
    lowest_m = float(terrain_m.min())
    if lowest_m >= 0:
        return terrain_m
    if len(feet_m) and lowest_m >= _LOWEST_LAND_M and (np.median(feet_m) < -0.5 or feet_m.min() < -_SHORE_M):
        notes.append(
            f"Antennas stand as much as {-feet_m.min():,.0f} m below sea level, so that ground is taken as dry land. "
            "If they float, set the sea bed to 0 in the terrain file."
        )
        return terrain_m
    if lowest_m < -0.5:
        notes.append(f"Ground below sea level, down to {-lowest_m:,.0f} m, is taken as sea bed under water at 0 m.")
    return np.maximum(terrain_m, 0)
