"""The ground under a UAV, and what it takes from the two hops: on a smooth earth, or on a map.

Each kind has the same methods. A position is east and north from the UAV's start, and then the altitude above the
ground beneath it. Axes: M devices, G base stations, and Z levels of altitude.

A ground model already has the loss of a smooth earth in it. On a device's hop a map therefore counts only with what it
adds to that, and a flat map gives the same losses as none.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from aerofresh.arrays import Array, Scalar, computed_once, interpolated, namespace
from aerofresh.radio import diffraction
from aerofresh.radio.link import NO_LINK_DB
from aerofresh.scenario.ground import Ground

_HOVERING_LEVELS, _FLYING_LEVELS = 121, 7
_MOST_LOSSES, _MOST_NODES, _FEWEST_NODES = 2_000_000, 97, 5  # in the table, and along each side of it


class Losses(NamedTuple):
    first_db: Float[Array, "... M"]
    second_db: Float[Array, "..."]  # its last axis is G


class Ends(NamedTuple):
    """The hops' ends on the ground: east, north and the antenna's height above the ground."""

    devices_m: Float[Array, "M 3"]
    base_stations_m: Float[Array, "G 3"]


class SmoothEarth(NamedTuple):
    """Where there is no map. What lies beyond the radio horizon is out of reach."""

    ends: Ends
    wavelength_m: Scalar

    def height_m(self, xy_m: Float[Array, "*P 2"]) -> Scalar:
        return 0.0

    def losses(self, position_m: Float[Array, "*P 3"]) -> Losses:
        to_devices_m, to_masts_m = (_distances_m(position_m, ends_m) for ends_m in self.ends)
        return self.losses_at(to_devices_m, to_masts_m, position_m[..., 2:], self.ends.base_stations_m[:, 2])

    def losses_at(self, to_devices_m: Array, to_masts_m: Array, altitude_m: Array, mast_m: Array) -> Losses:
        """From distances along the ground. No loss falls with a distance, or rises with the altitude."""
        curve_db = diffraction.smooth_earth_db(to_masts_m, altitude_m, mast_m, self.wavelength_m)
        first_db = _beyond_horizon_db(to_devices_m, altitude_m, self.ends.devices_m[:, 2])
        return Losses(first_db, computed_once(curve_db + _beyond_horizon_db(to_masts_m, altitude_m, mast_m)))

    def curve_db(self, position_m: Float[Array, "*P 3"]) -> Float[Array, "*P G"]:
        """The diffraction loss to each base station."""
        masts_m = self.ends.base_stations_m
        return diffraction.smooth_earth_db(
            _distances_m(position_m, masts_m), position_m[..., 2:], masts_m[:, 2], self.wavelength_m
        )

    def direct_loss_db(self) -> Float[np.ndarray, "G M"]:
        return self.losses(self.ends.base_stations_m).first_db

    def only(self, devices: Array) -> "SmoothEarth":
        return self._replace(ends=self.ends._replace(devices_m=self.ends.devices_m[devices]))


class Traced(NamedTuple):
    """A map, on which each hop's profile is traced when it is asked for. It is exact, but for NumPy only."""

    ends: Ends
    wavelength_m: float
    ground: Ground
    origin_m: Float[np.ndarray, "3"]  # the UAV's start in the map's coordinates, at the height 0

    def height_m(self, xy_m: Float[Array, "*P 2"]) -> Float[Array, "*P"]:
        """Of the terrain, above that under the start."""
        return self.ground.terrain_at_m(xy_m + self.origin_m[:2]) - self.ground.terrain_at_m(self.origin_m[:2])

    def diffraction_db(self, ends_m: Float[Array, "K 3"], position_m: Float[Array, "*P 3"]) -> Float[Array, "*P K"]:
        """The whole delta-Bullington loss."""
        paths_m = ends_m + self.origin_m, position_m[..., None, :] + self.origin_m
        return diffraction.path_loss_db(self.ground, *paths_m, self.wavelength_m)

    def losses(self, position_m: Float[Array, "*P 3"]) -> Losses:
        first_db, second_db = (self.diffraction_db(ends_m, position_m) for ends_m in self.ends)
        return Losses(self._over_smooth_db(first_db, position_m), second_db)

    def losses_by_altitude(self, xy_m: Float[Array, "*P 2"], altitudes_m: Float[Array, "Z"]) -> Losses:
        """At (*P, Z) positions. Each profile is traced once for all the altitudes."""

        def diffraction_db(ends_m: Float[Array, "K 3"]) -> Array:
            paths_m = ends_m + self.origin_m, xy_m[..., None, :] + self.origin_m[:2]
            by_height_db = diffraction.path_losses_by_height_db(self.ground, *paths_m, altitudes_m, self.wavelength_m)
            return by_height_db.swapaxes(-1, -2)

        first_db, second_db = map(diffraction_db, self.ends)
        return Losses(self._over_smooth_db(first_db, at_altitudes(xy_m, altitudes_m)), second_db)

    def direct_loss_db(self) -> Float[np.ndarray, "G M"]:
        masts_m = self.ends.base_stations_m
        return self._over_smooth_db(self.diffraction_db(self.ends.devices_m, masts_m), masts_m)

    def only(self, devices: Array) -> "Traced":
        return self._replace(ends=self.ends._replace(devices_m=self.ends.devices_m[devices]))

    def _over_smooth_db(self, loss_db: Float[Array, "*P M"], position_m: Float[Array, "*P 3"]) -> Float[Array, "*P M"]:
        devices_m = self.ends.devices_m
        # The far end has the height that the ground model gives it, or a low antenna on a hill would be credited with
        # a loss that the model never charged.
        uphill_m = self.height_m(position_m[..., :2])[..., None] - self.height_m(devices_m[:, :2])
        path_m = _distances_m(position_m, devices_m), position_m[..., 2:] + np.maximum(uphill_m, 0), devices_m[:, 2]
        return np.maximum(loss_db - diffraction.smooth_earth_db(*path_m, self.wavelength_m), 0)


class Grid(NamedTuple):
    """Values at evenly spaced nodes, in rows that go north. Outside it, a point gets those of the nearest edge."""

    corner_m: Float[Array, "2"]
    cell_m: Scalar
    values: Array  # (rows, columns, ...)

    def nodes_m(self) -> Float[Array, "rows columns 2"]:
        rows, columns = self.values.shape[:2]
        return self.corner_m + self.cell_m * np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)

    def nearest(self, xy_m: Float[Array, "*P 2"]) -> Array:
        column, row = (index.round().astype(np.int32) for index in self._indices(xy_m))
        return namespace(xy_m).asarray(self.values)[row, column]

    def around(self, xy_m: Float[Array, "*P 2"]) -> list[tuple[Array, Array, Array]]:
        """The row, the column and the bilinear weight of each node around the points."""
        xp, (rows, columns), (east, north) = namespace(xy_m), self.values.shape[:2], self._indices(xy_m)
        column, row = xp.minimum(xp.floor(east), columns - 2), xp.minimum(xp.floor(north), rows - 2)
        return [
            ((row + up).astype(np.int32), (column + right).astype(np.int32), weight)
            for up in (0, 1)
            for right in (0, 1)
            for weight in [(1 - abs(north - row - up)) * (1 - abs(east - column - right))]
        ]

    def _indices(self, xy_m: Float[Array, "*P 2"]) -> list[Array]:
        xp, at = namespace(xy_m), (xy_m - self.corner_m) / self.cell_m
        return [xp.minimum(xp.maximum(at[..., axis], 0), self.values.shape[1 - axis] - 1) for axis in range(2)]


def grid_over(box_m: Float[np.ndarray, "2 2"], cell_m: float) -> Grid:
    """Of zeros. It covers the box, and has a node at the UAV's start."""
    first, last = np.floor(box_m[0] / cell_m), np.ceil(box_m[1] / cell_m)
    return Grid(first * cell_m, cell_m, np.zeros((last - first + 1).astype(int)[::-1]))


class Tabulated(NamedTuple):
    """A map in the simulation. Its losses are traced at the nodes of a table, and are linear in dB between them."""

    level_m: Scalar  # the levels are at 0 and its multiples
    losses_db: Grid  # (rows, columns, Z, M + G), with a single node for a lone UAV that keeps its place
    heights_m: Grid | None  # for any other
    stations: Float[Array, "G"]  # only their number counts

    def height_m(self, xy_m: Float[Array, "*P 2"]) -> Scalar:
        if self.heights_m is None:
            return 0.0
        heights_m = namespace(xy_m).asarray(self.heights_m.values)
        return computed_once(
            sum(weight * heights_m[row, column] for row, column, weight in self.heights_m.around(xy_m))
        )

    def losses(self, position_m: Float[Array, "*P 3"]) -> Losses:
        xp = namespace(position_m)
        table_db, at = xp.asarray(self.losses_db.values), position_m[..., 2] / self.level_m
        if self.heights_m is None:
            return self._split(computed_once(interpolated(table_db[0, 0], at)))
        level = xp.minimum(xp.floor(at), table_db.shape[2] - 2)
        weighted_db = (
            (weight * (1 - abs(at - level - up)))[..., None] * table_db[row, column, (level + up).astype(np.int32)]
            for row, column, weight in self.losses_db.around(position_m[..., :2])
            for up in (0, 1)
        )
        return self._split(computed_once(sum(weighted_db)))

    def least_losses(self, lowest_m: Float[np.ndarray, "K"], highest_m: Float[np.ndarray, "K"]) -> Losses:
        """Anywhere in each of some ranges of altitude."""
        least_db = self.losses_db.values.min(axis=(0, 1))
        first, last = np.floor(lowest_m / self.level_m).astype(int), np.ceil(highest_m / self.level_m).astype(int)
        ranges = zip(first.clip(max=len(least_db) - 1), last, strict=True)
        return self._split(np.array([least_db[low : high + 1].min(axis=0) for low, high in ranges]))

    def only(self, devices: Array) -> "Tabulated":
        kept_db, masts_db = self._split(self.losses_db.values)
        return self._replace(
            losses_db=self.losses_db._replace(values=np.concatenate([kept_db[..., devices], masts_db], -1))
        )

    def _split(self, losses_db: Array) -> Losses:
        return Losses(losses_db[..., : -len(self.stations)], losses_db[..., -len(self.stations) :])


def tabulated(
    traced: Traced, max_altitude_m: float, box_m: Float[np.ndarray, "2 2"] | None, places: Grid | None = None
) -> Tabulated:
    """`box_m` is where UAVs may fly, or None if they keep their places. Several do that at nodes of `places`."""
    nodes, heights_m, levels = Grid(np.zeros(2), 1.0, np.zeros((1, 1))), None, _HOVERING_LEVELS
    if box_m is None and places is not None:
        nodes, heights_m = places, places._replace(values=traced.height_m(places.nodes_m()))
    if box_m is not None:
        levels, cell_m = _FLYING_LEVELS, traced.ground.cell_m
        per_side = np.clip((_MOST_LOSSES / levels / sum(map(len, traced.ends))) ** 0.5, _FEWEST_NODES, _MOST_NODES)
        nodes = grid_over(box_m, max(np.prod(box_m[1] - box_m[0]) ** 0.5 / per_side, cell_m))
        # These nodes are the map's own, so that the simulation's ground is the map's.
        heights_m = grid_over(box_m + traced.origin_m[:2], cell_m)
        heights_m = heights_m._replace(corner_m=heights_m.corner_m - traced.origin_m[:2])
        heights_m = heights_m._replace(values=traced.height_m(heights_m.nodes_m()))
    losses_db = np.concatenate(traced.losses_by_altitude(nodes.nodes_m(), np.linspace(0, max_altitude_m, levels)), -1)
    stations = np.zeros(len(traced.ends.base_stations_m))
    return Tabulated(max_altitude_m / (levels - 1), nodes._replace(values=losses_db), heights_m, stations)


def at_altitudes(xy_m: Float[np.ndarray, "*P 2"], altitudes_m: Float[np.ndarray, "Z"]) -> Float[np.ndarray, "*P Z 3"]:
    return np.stack(np.broadcast_arrays(xy_m[..., :1], xy_m[..., 1:], altitudes_m), axis=-1)


def _distances_m(position_m: Float[Array, "*P 3"], ends_m: Float[Array, "K 3"]) -> Float[Array, "*P K"]:
    east_m, north_m = position_m[..., :1] - ends_m[:, 0], position_m[..., 1:2] - ends_m[:, 1]
    return namespace(east_m).sqrt(east_m**2 + north_m**2)


def _beyond_horizon_db(distance_m: Array, height_m: Array, other_height_m: Array) -> Array:
    is_beyond = distance_m > diffraction.horizon_m(height_m, other_height_m)
    return is_beyond.astype(distance_m.dtype) * -NO_LINK_DB
