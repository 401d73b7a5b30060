"""A ceiling on each device's success probability, over every position that any UAV can have reached by each slot.

Space is cut into cells, and each length and angle of the two hops takes its best value anywhere in a cell (Eq. B14 of
docs/methods.md). No position between the points of a grid can therefore do better.

Axes: N slots, M devices, R frames, K stages of slots that share a ceiling, C equal classes of the clutter draw, and G
base stations.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import ceil_div
from aerofresh.radio.clutter import Hop
from aerofresh.radio.link import NEAREST_M, NO_LINK_DB, Geometry
from aerofresh.world import Frame, Site
from aerofresh.world.draws import Use, uniforms
from aerofresh.world.terrain import SmoothEarth, Tabulated

ROUNDING_DB = 1e-3  # the simulation works in float32
_PATHS_AT_ONCE = 100  # of a device and a base station
_CLASSES = 128
_UNLIMITED_MOVES = 2**31  # more than the clock can count; infinity would turn distances into NaN
# Rings around a device, in units of its distance from the base station: no UAV is close to both.
_RINGS = np.array([0, 0.1, 0.5, 0.9, np.inf])


class Ceiling(NamedTuple):
    stage: Int[np.ndarray, "N"]
    payload_db: Float[np.ndarray, "K C M"]  # the SNR through the UAV
    direct_prob: Float[np.ndarray, "C M"]
    success_prob: Float[np.ndarray, "K C M"]  # on the better of those paths
    overheard: Bool[np.ndarray, "C M"]  # whether its uplinks can arrive with no aim, which the bound cannot limit

    @classmethod
    def of(cls, site: Site, stage: Int[np.ndarray, "N"], payload_db: Float[np.ndarray, "K C M"]) -> "Ceiling":
        classes = payload_db.shape[1]
        draw, direct_prob = site.drawn(np.arange(classes)[:, None] / classes), np.zeros(payload_db.shape[1:])
        if draw is not None and draw.direct_prob is not None and draw.direct_db is not None:
            direct_prob = np.maximum(draw.direct_prob, site.success_prob(draw.direct_db + ROUNDING_DB))
        if site.direct is not None and site.direct.logged is not None:  # its losses are the log's, and not by chance
            direct_prob = np.maximum(direct_prob, site.direct.logged.is_replayed)
        direct = cls(stage, payload_db, direct_prob, direct_prob + 0 * payload_db, direct_prob > 0)
        return direct.with_payload(site, site.success_prob(payload_db + ROUNDING_DB))

    def with_payload(self, site: Site, payload_prob: Float[np.ndarray, "K C M"] | float) -> "Ceiling":
        """With another chance for the path through the UAV."""
        success_prob = np.broadcast_to(np.maximum(payload_prob, self.direct_prob), self.payload_db.shape)
        overheard = site.overhears & ((success_prob[-1] if site.relays else self.direct_prob) > 0)
        return self._replace(success_prob=success_prob, overheard=overheard)

    def given(self, quantile: Float[np.ndarray, "R M"]) -> Float[np.ndarray, "K R M"]:
        return self.success_prob[:, *self._classes(quantile)]

    def in_frames(self, frames: Frame) -> Float[np.ndarray, "K R M"]:
        return self.success_prob[:, *self.classes_in(frames)]

    def overheard_in(self, frames: Frame) -> Bool[np.ndarray, "R M"]:
        return self.overheard[self.classes_in(frames)]

    def classes_in(self, frames: Frame) -> tuple[np.ndarray, np.ndarray]:
        """An index from the axes (C, M) to (R, M)."""
        return self._classes(uniforms(frames.stream, 0, Use.CLUTTER, self.success_prob.shape[-1]))

    @property
    def highest(self) -> Float[np.ndarray, "M"]:
        """In the last stage, with the best draw."""
        return self.success_prob[-1, 0]

    def _classes(self, quantile: Float[np.ndarray, "R M"]) -> tuple[np.ndarray, np.ndarray]:
        _, classes, devices = self.success_prob.shape
        return (quantile.astype(float) * classes).astype(int), np.arange(devices)


class _Span(NamedTuple):
    """A distance's range in each cell. The arrays broadcast to (altitude cells, rings, base stations, devices)."""

    least_m: Float[np.ndarray, "..."]
    most_m: Float[np.ndarray, "..."]


def can_move(site: Site) -> bool:
    limits = site.limits
    if limits.travel_m is not None or site.battery is not None:
        return True
    return bool(limits.climb_m > 0 and limits.min_altitude_m < limits.max_altitude_m)


def success_ceiling(site: Site, every_slot: bool = False) -> Ceiling:
    """`site` is in float64. Without `every_slot`, later slots share the ceiling of the last in their stage.

    In continuous service the UAV has had time to get anywhere, so there is one stage, after unlimited moves.
    """
    slots, devices = int(site.slots), site.device_count
    if can_move(site) and not site.has_ceiling:
        return perfect_links(site)
    # In a large fleet single devices matter less, so cells may be larger.
    stations = len(site.base_stations_m)
    detail = float(np.clip(500 / (devices * stations), 1 / 8, 1))
    if site.clutter is not None and site.limits.travel_m is not None and not site.continuous:
        detail = float(np.clip((20 / (devices * stations)) ** 0.5, 1 / 16, detail))  # every stage has all the cells
    if site.continuous:
        moves = np.array([_UNLIMITED_MOVES])
    else:
        single = 32 if site.clutter is None else 12  # with clutter, a stage has many classes to work out
        moves = _stage_moves(site, slots if every_slot else round(single * detail), 1 + 3.2 / single / detail)
    altitudes, first_stage = _altitude_cells(site, moves, detail)
    classes = 1 if site.clutter is None else round(_CLASSES * detail)
    snr_db = np.full((len(moves), classes, devices), NO_LINK_DB)
    at_once = ceil_div(_PATHS_AT_ONCE, stations) if site.has_ceiling else devices
    for first in range(0, devices, at_once):
        some = slice(first, first + at_once)
        for number, count in enumerate(moves):
            # A UAV that keeps its place has nothing new to find at altitudes that it could reach before.
            new = first_stage == number if site.limits.travel_m is None else first_stage <= number
            if new.any():
                cells = _Span(altitudes.least_m[new, None, None, None], altitudes.most_m[new, None, None, None])
                radius_m = count * (site.limits.travel_m or 0.0) + np.hypot(*site.starts_m[:, :2].T).max()
                snr_db[number, :, some] = _best_snr_db(site.only(some), cells, radius_m, classes)
    stage = np.searchsorted(moves, np.arange(slots)).clip(max=len(moves) - 1)
    return Ceiling.of(site, stage, np.maximum.accumulate(snr_db))


def perfect_links(site: Site) -> Ceiling:
    """Where every path through a UAV works."""
    return Ceiling.of(site, np.zeros(int(site.slots), int), np.full((1, 1, site.device_count), -NO_LINK_DB))


def _stage_moves(site: Site, single: int, growth: float) -> Int[np.ndarray, "K"]:
    """How many moves have been made by the end of each stage. After the last, more moves reach nothing new."""
    limits, last = site.limits, int(site.slots) - 1
    if limits.travel_m is None and site.battery is not None:
        last = min(last, int(np.ceil(limits.max_altitude_m / site.battery.landing_m)))
    elif limits.travel_m is None:
        span_m = max(limits.max_altitude_m - site.start_m[2], site.start_m[2] - limits.min_altitude_m)
        last = min(last, int(np.ceil(span_m / limits.climb_m))) if can_move(site) else 0
    crossed = last
    if limits.travel_m is not None:  # once it can be anywhere over the site, one stage does for all that follows
        across_m = np.hypot(*np.vstack([site.devices_m, site.base_stations_m])[:, :2].T).max()
        crossed = max(across_m / limits.travel_m, site.start_m[2] / (limits.climb_m or np.inf), single)
    moves = list(range(min(single, last) + 1))
    while moves[-1] < last:
        moves.append(min(max(int(np.ceil(moves[-1] * growth)), moves[-1] + 1), last) if moves[-1] < crossed else last)
    return np.array(moves)


def _altitude_cells(site: Site, moves: Int[np.ndarray, "K"], detail: float) -> tuple[_Span, Int[np.ndarray, "cells"]]:
    """Cells that cover all altitudes within reach, and the stage at which each comes within it."""
    limits, start_m = site.limits, site.start_m[2]
    climb_m, floor_m = limits.climb_m, limits.min_altitude_m
    if site.battery is not None:
        climb_m, floor_m = max(climb_m, site.battery.landing_m), 0
    lowest_m = np.maximum(start_m - moves * climb_m, floor_m)
    highest_m = np.minimum(
        start_m + moves * climb_m, limits.max_altitude_m if limits.climb_m or limits.airspace else start_m
    )
    count = round((48 if limits.travel_m is not None else 512 if site.clutter is None else 128) * detail**0.5)
    between_m = np.geomspace(max(lowest_m[-1], highest_m[-1] / 1000), highest_m[-1], count).clip(
        lowest_m[-1], highest_m[-1]
    )
    edges_m = np.array(sorted({*lowest_m, *highest_m, *between_m}))
    cells = _Span(np.append(start_m, edges_m[:-1]), np.append(start_m, edges_m[1:]))
    return cells, np.maximum(np.searchsorted(-lowest_m, -cells.least_m), np.searchsorted(highest_m, cells.most_m))


def _best_snr_db(site: Site, altitude: _Span, radius_m: float, classes: int) -> Float[np.ndarray, "C M"]:
    """Through the payload: over these altitudes, within this radius of the start, and over the base stations.

    No loss falls as the clutter draw rises, so a class stands for its lowest draw. A cell gets the ground model's loss
    for its shortest hop and greatest height, a line of sight if its steepest angle would have one, and on a map the
    least tabulated loss at its altitudes. A fixed panel counts as one on a gimbal, which no direction of it beats.
    """
    draw = site.drawn(np.arange(classes)[:, None] / classes)  # the best of each class
    if site.link is None:
        return np.full((classes, site.device_count), NO_LINK_DB)
    if not can_move(site):
        snr_db = [site.snr_db(start_m, draw and draw._replace(direct_db=None)) for start_m in site.starts_m]
        return np.max(snr_db, axis=0).reshape(classes, -1)
    to_device, to_mast = _ground_distances(site, radius_m)
    rise = _rises(site, altitude, site.devices_m[:, 2])
    geometry = _best_geometry(site, to_device, to_mast, rise, _rises(site, altitude, site.base_stations_m[:, 2:]))
    is_in_reach = to_device.least_m <= to_device.most_m

    def best_db(sent_dbm: Float[np.ndarray, "..."]) -> Float[np.ndarray, "C M"]:
        assert site.link is not None
        snr_db = np.where(is_in_reach, site.link.snr_db(sent_dbm, geometry), NO_LINK_DB)
        return snr_db.reshape(classes, -1, site.device_count).max(axis=1)

    if draw is None or (clutter := site.clutter) is None:
        return best_db(site.sent_dbm)
    first_db, second_db = _least_losses(site, altitude, to_device, to_mast)
    geometry = geometry._replace(second_loss_db=second_db)
    height_m = np.maximum(altitude.most_m, rise.most_m + clutter.height_m)
    steepest, flattest = (
        clutter.hop_at(geometry.first_m, np.degrees(extreme(*(np.arctan2(rise_m, one) for one in to_device))), height_m)
        for extreme, rise_m in ((np.maximum, rise.most_m), (np.minimum, rise.least_m))
    )
    # The loss is linear in the air model's share, so it is least at one end of that share's range.
    ends = [Hop(steepest.ground_db, hop.air_share, steepest.los_prob + 1e-5) for hop in (steepest, flattest)]
    by_class = [values[:, None, None, None] for values in (draw.quantile, draw.shadow_db)]
    return best_db(site.sent_dbm - first_db - np.minimum(*(clutter.loss_db(hop, *by_class) for hop in ends)))


def _ground_distances(site: Site, radius_m: float) -> tuple[_Span, _Span]:
    """Each cell's, from the device and from the base station. A ring out of reach has a least above its most."""
    devices_m, masts_m = site.devices_m[:, :2], site.base_stations_m[:, None, :2]
    to_device, to_mast = (
        _Span(np.maximum(distance_m - radius_m, 0), distance_m + radius_m)
        for distance_m in (np.linalg.norm(devices_m, axis=-1), np.linalg.norm(masts_m, axis=-1))
    )
    if radius_m > 0:
        apart_m = np.linalg.norm(devices_m - masts_m, axis=-1)
        inner_m, outer_m = (edge[:, None, None] * np.maximum(apart_m, NEAREST_M) for edge in (_RINGS[:-1], _RINGS[1:]))
        to_device = _Span(np.maximum(to_device.least_m, inner_m), np.minimum(to_device.most_m, outer_m))
        to_mast = to_mast._replace(least_m=np.maximum(to_mast.least_m, apart_m - to_device.most_m))
    return to_device, to_mast


def _rises(site: Site, altitude: _Span, antennas_m: Float[np.ndarray, "..."]) -> _Span:
    """How far the UAV is above these antennas, over any ground that it may fly to."""
    ground_m = np.zeros(1)
    if isinstance(site.terrain, Tabulated) and site.terrain.heights_m is not None:
        ground_m = site.terrain.heights_m.values
    return _Span(altitude.least_m + ground_m.min() - antennas_m, altitude.most_m + ground_m.max() - antennas_m)


def _best_geometry(site: Site, to_device: _Span, to_mast: _Span, over_device: _Span, over_mast: _Span) -> Geometry:
    """The shortest hops and the largest cosines that each cell allows."""
    first, second = _slant(to_device, over_device), _slant(to_mast, over_mast)
    # By the law of cosines, 1 + cos = ((d1 + d2)^2 - c^2) / (2 d1 d2), for a device at the distance c from the mast.
    apart_m2 = ((site.devices_m - site.base_stations_m[:, None]) ** 2).sum(axis=-1)
    cos_between = ((first.most_m + second.most_m) ** 2 - apart_m2) / (2 * first.least_m * second.least_m) - 1
    downward = (np.maximum(rise.most_m, 0) / hop.least_m for rise, hop in ((over_device, first), (over_mast, second)))
    # With a margin for the simulation's float32.
    return Geometry(
        first.least_m, second.least_m, *(np.clip(cosine + 2e-6, -1, 1) for cosine in (cos_between, *downward))
    )


def _least_losses(site: Site, altitude: _Span, to_device: _Span, to_mast: _Span) -> tuple[np.ndarray, np.ndarray]:
    """What the terrain takes from each hop."""
    if isinstance(terrain := site.terrain, SmoothEarth):
        return terrain.losses_at(to_device.least_m, to_mast.least_m, altitude.most_m, site.base_stations_m[:, 2:])
    assert isinstance(terrain, Tabulated)
    first_db, second_db = terrain.least_losses(altitude.least_m.ravel(), altitude.most_m.ravel())
    return first_db[:, None, None, :], second_db[:, None, :, None]


def _slant(ground: _Span, rise: _Span) -> _Span:
    height = _Span(np.maximum(np.maximum(rise.least_m, -rise.most_m), 0), np.maximum(rise.most_m, -rise.least_m))
    return _Span._make(np.maximum(np.sqrt(a**2 + b**2), NEAREST_M) for a, b in zip(ground, height, strict=True))
