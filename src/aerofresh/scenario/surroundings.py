"""The terrain, the buildings and the keep-out zones around a site, and where among them the UAV may start."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from aerofresh.errors import InputError
from aerofresh.scenario.model import Fleet, Floats
from aerofresh.scenario.placement import Placement
from aerofresh.scenario.schema import Settings
from aerofresh.scenario.wording import shown

if TYPE_CHECKING:
    from aerofresh.scenario.ground import Ground

_MOST_ROOF_CLEARANCE_M = 10.0
_MARGIN_SHARE, _LEAST_MARGIN_M, _BOX_STEP_M = 0.3, 300.0, 500.0
_BERTH_M, _SEARCH_STEP_M, _SEARCH_STEPS = 60.0, 30.0, 50
_LATTICE_STEPS = 10


class Surroundings(NamedTuple):
    ground: "Ground | None" = None
    keep_out_m: tuple[Floats, ...] = ()  # each polygon's corners, east and north

    def is_kept_out(self, xy_m: Floats) -> Any:
        """Whether each point lies in a keep-out zone, or off the map."""
        barred = np.zeros(xy_m.shape[:-1], bool) if self.ground is None else ~self.ground.is_on_map(xy_m)
        if self.keep_out_m:
            from matplotlib.path import Path as Outline

            for corners_m in self.keep_out_m:
                barred = barred | Outline(corners_m).contains_points(xy_m.reshape(-1, 2)).reshape(barred.shape)
        return barred

    def floor_m(self, settings: Settings, xy_m: Floats) -> Floats:
        """The least altitude at which a UAV may be above each point. It is infinite where there is none."""
        roof_m = np.zeros(xy_m.shape[:-1]) if self.ground is None else self.ground.building_at_m(xy_m)
        floor_m = np.maximum(roof_m + roof_clearance_m(settings), settings.uav.min_altitude_m)
        return np.where(self.is_kept_out(xy_m), np.inf, floor_m)

    def floor_around_m(self, settings: Settings, xy_m: Floats) -> Floats:
        """The same for the neighbourhood of each point. A start needs that room, to leave and to come back."""
        steps_m = np.linspace(-_BERTH_M, _BERTH_M, 13)
        around_m = np.stack(np.meshgrid(steps_m, steps_m), axis=-1).reshape(-1, 2)
        return self.floor_m(settings, xy_m[..., None, :] + around_m).max(axis=-1)

    def side_by_side_m(self, settings: Settings, first_m: tuple[float, float], spacing_m: float) -> Floats:
        """The offsets at which UAVs can start: the points of a square lattice that have room, nearest ones first."""
        uav = settings.uav
        steps = np.array(sorted(range(-_LATTICE_STEPS, _LATTICE_STEPS + 1), key=lambda step: (abs(step), -step)))
        offsets_m = spacing_m * np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        others_m = offsets_m[np.argsort(np.hypot(*offsets_m.T).round(6), kind="stable")[1:]]
        if spacing_m and (self.ground is not None or self.keep_out_m):
            floor_m = self.floor_around_m if uav.speed_m_per_s else self.floor_m
            others_m = others_m[floor_m(settings, others_m + first_m) <= uav.start_altitude_m]
        return np.vstack([np.zeros(2), others_m])


def roof_clearance_m(settings: Settings) -> float:
    return min(settings.uav.min_altitude_m, _MOST_ROOF_CLEARANCE_M)


def box_around_m(points_m: Floats) -> Floats:
    """The south-west and north-east corners of the points with a margin. Rounding lets nearby sites share maps."""
    margin_m = _MARGIN_SHARE * np.ptp(points_m, axis=0).max() + _LEAST_MARGIN_M
    low, high = (points_m.min(axis=0) - margin_m) / _BOX_STEP_M, (points_m.max(axis=0) + margin_m) / _BOX_STEP_M
    return np.array([np.floor(low), np.ceil(high)]) * _BOX_STEP_M


def read_surroundings(
    settings: Settings, fleet: Fleet, placed: Placement, crs: str | None, recall: Callable[..., Any], label: str
) -> Surroundings:
    """`crs` is that of the device file. `recall` is `Readings.recall`."""
    ground, keep_out_m, keys = None, (), settings.ground
    if keys is not None and (keys.terrain_file or keys.buildings_file):
        if placed.origin_deg is None:
            raise InputError(
                f"{label}: [ground] needs a site on the map, but the devices are in plain metres. Give a device file "
                "with latitudes and longitudes, or name its coordinate system with devices.crs."
            )
        heights_m = [*fleet.height_m, *(station.height_m for station in settings.base_stations)]
        antennas_m = np.column_stack([np.vstack([fleet.position_m, placed.base_stations_m]), heights_m])
        box_m = box_around_m(np.vstack([antennas_m[:, :2], placed.uav_m]))
        identity: Hashable = (keys, placed.origin_deg, box_m.tobytes(), antennas_m.tobytes())

        def read_ground() -> "Ground":
            from aerofresh.io.readers import maps

            names = [*(f"device {shown(name)}" for name in fleet.ids), *_station_names(placed.base_stations_m)]
            return maps.read_ground(keys, placed.origin_deg, box_m, antennas_m, names)

        ground = recall("ground", identity, read_ground)
    if (file := settings.uav.keep_out_file) is not None:
        if keys is not None and keys.crs and placed.origin_deg is not None:
            crs = keys.crs

        def read_polygons() -> tuple[Floats, ...]:
            from aerofresh.io.readers import maps

            return tuple(maps.read_polygons(Path(file), placed.origin_deg, crs))

        keep_out_m = recall("keep-out", (file, placed.origin_deg, crs), read_polygons)
    return Surroundings(ground, keep_out_m)


def _station_names(base_stations_m: Sequence[object]) -> list[str]:
    count = len(base_stations_m)
    return ["the base station"] if count == 1 else [f"base station {number + 1}" for number in range(count)]


def clear_start_m(
    surroundings: Surroundings, settings: Settings, start_m: tuple[float, float], label: str
) -> tuple[float, float]:
    """A stated start is checked. The default one moves to the nearest spot that has room."""
    uav, point_m = settings.uav, np.array(start_m)
    if uav.count == 0 or (surroundings.ground is None and not surroundings.keep_out_m):
        return start_m
    if uav.position_m is None and uav.latitude is None:
        for steps in range(_SEARCH_STEPS):
            bearings_rad = np.linspace(0, 2 * np.pi, 6 * steps + 1)
            ring_m = point_m + steps * _SEARCH_STEP_M * np.column_stack([np.sin(bearings_rad), np.cos(bearings_rad)])
            if (is_clear := surroundings.floor_around_m(settings, ring_m) <= uav.start_altitude_m).any():
                east_m, north_m = ring_m[is_clear.argmax()].tolist()
                return east_m, north_m
    floor_m = float(surroundings.floor_m(settings, point_m))
    if floor_m <= uav.start_altitude_m:
        return start_m
    if np.isfinite(floor_m):
        fault = f"too close to a roof: it must be at {floor_m:.0f} m or more there. Raise uav.start_altitude_m, or move"
    elif surroundings.ground is not None and not surroundings.ground.is_on_map(point_m):
        fault = "off the terrain map. Use a larger map, or move"
    else:
        fault = "in a zone of uav.keep_out_file. Move"
    raise InputError(f"{label}: the UAV starts {fault} its position under [uav].")
