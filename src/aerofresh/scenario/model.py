"""A scenario with its files read: plain NumPy data that can travel to a worker."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aerofresh.errors import InputError
from aerofresh.scenario.aircraft import Aircraft, aircraft_of
from aerofresh.scenario.keys import (
    FIELDS,
    IDEAL_ON_PAPER_KEYS,
    OTHER_STATIONS,
    PATH_KEYS,
    PER_DEVICE_KEYS,
    as_written,
    flatten,
    why_unused,
)
from aerofresh.scenario.lorawan import uplink_gap_slots
from aerofresh.scenario.schema import Settings
from aerofresh.scenario.toml_text import toml_text

if TYPE_CHECKING:
    from aerofresh.scenario.calibration import Calibration
    from aerofresh.scenario.surroundings import Surroundings

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]

# (generator, slots, devices) -> who is awake in one frame, as a (slots, devices) array.
OwnActivation = Callable[[np.random.Generator, int, int], NDArray[np.bool_]]
# (devices_m, uav_m, base_station_m, elements) -> each device's gain in dB, from its antenna to the base station's.
OwnChannel = Callable[[Floats, Floats, Floats, float], Floats]


@dataclass(frozen=True, eq=False)
class Fleet:
    """The devices, in the file's order. Every array has one row per device."""

    ids: tuple[str, ...]
    position_m: Floats  # east and north, in the site's coordinates
    height_m: Floats  # of the antenna, above the ground
    weight: Floats
    power_dbm: Floats
    extra_loss_db: Floats
    rhythm: Mapping[str, Floats]  # exactly the per-device values that the activation model needs, by column name
    from_file: frozenset[str] = frozenset()  # the per-device values that the file gives for every device

    def ids_where(self, chosen: NDArray[np.bool_]) -> tuple[str, ...]:
        return tuple(self.ids[device] for device in np.flatnonzero(chosen))


@dataclass(frozen=True, eq=False)
class ReportLog:
    """The slots in which each device reported, counted from the log's first report."""

    slots: Ints  # device by device; ascending and distinct within a device
    offsets: Ints  # device i has slots[offsets[i]:offsets[i + 1]]
    awake_slots: int
    training: Ints  # (stretches, 2): first slot and end of each stretch free of outages
    scored: Ints  # the same for the later part; a stated frame fits in it
    lost: NDArray[np.bool_] | None = (
        None  # for each of `slots`, where the base station recorded the log: did it miss it?
    )


@dataclass(frozen=True, eq=False)
class Service:
    """How a run of continuous service is laid out. Times are on a log's clock, or from the run's start."""

    warmup_slots: int
    span_slots: int  # scored
    horizon_slots: int  # what policies see in place of a frame's length: the span, unless slow traffic or a log sets it
    route_slots: int  # how much of a route shows all of it
    is_long_enough: bool  # for the slowest device's age to settle
    stretches: Ints  # (stretches, 3): first slot, first scored slot and end. Only a log's outages make several
    # On a log, a device is scored from its first report in each stretch until it is taken for dead.
    first_report: Ints | None = None  # (stretches, devices)
    scored_until: Ints | None = None  # per device; 0 for one that has no scored report
    batches: int | None = None  # on a log, how many batch means an interval rests on

    @property
    def played_slots(self) -> int:
        return int((self.stretches[:, 2] - self.stretches[:, 0]).sum())


@dataclass(frozen=True, eq=False)
class Scenario:
    """Everything that a study needs to know."""

    name: str
    settings: Settings
    fleet: Fleet
    uav_m: tuple[float, float]
    base_stations_m: tuple[tuple[float, float], ...]
    surroundings: "Surroundings"
    log: ReportLog | None = None
    service: Service | None = None  # None where ages start at 0 in each frame
    calibration: "Calibration | None" = None  # where the log has a measured signal
    heard_shares: Floats | None = None  # of each device's uplinks, where the log says which were lost
    notes: tuple[str, ...] = ()  # what was read from where, and what was left out
    own_activation: OwnActivation | None = None
    own_channel: OwnChannel | None = None
    origin_deg: tuple[float, float] | None = None  # latitude and longitude of (0, 0), for a site on the map
    stated: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the keys that the user gave
    readings: Mapping[str, Any] = field(default_factory=dict, repr=False)  # parsed files, which overrides reuse

    def __repr__(self) -> str:
        return f"<Scenario {self.name!r}: {len(self.fleet.ids):,} devices, {self.settings.frame.slots:,} slots>"

    @property
    def base_station_m(self) -> tuple[float, float]:
        """The first one's."""
        return self.base_stations_m[0]

    @property
    def uav_spacing_m(self) -> float:
        """Between the starts of neighbours. UAVs that fly leave room for one to pass between two others."""
        return self.settings.uav.separation_m * (2.5 if self.aircraft.speed_m_per_s else 1.001)

    @cached_property
    def uav_offsets_m(self) -> Floats:
        """East and north of each UAV's start from the first one's, which is `uav_m`. With no UAV there is one row."""
        if (count := self.settings.uav.count) < 2:
            return np.zeros((1, 2))
        if count > self.room_for_uavs:
            raise InputError(
                f"uav.count = {count}, but buildings, keep-out zones or the map's edge leave room for only "
                f"{self.room_for_uavs} side by side. Move the position under [uav], or raise uav.start_altitude_m."
            )
        return self._free_offsets_m[:count]

    @property
    def room_for_uavs(self) -> int:
        """How many can start side by side."""
        return len(self._free_offsets_m)

    @cached_property
    def _free_offsets_m(self) -> Floats:
        return self.surroundings.side_by_side_m(self.settings, self.uav_m, self.uav_spacing_m)

    @property
    def is_free_to_place(self) -> bool:
        """Whether a study may choose where the UAV hovers, unasked. One that flies finds its own places."""
        uav = self.settings.uav
        is_open = uav.count > 0 and uav.position_m is None and uav.latitude is None and not self.aircraft.speed_m_per_s
        return is_open and self.settings.channel.is_physical and self.own_channel is None

    @property
    def aircraft(self) -> Aircraft:
        return aircraft_of(self.settings)

    @property
    def geographic(self) -> bool:
        """Whether the site has a place on the map. Its metres then run east and north from the devices' middle."""
        return self.origin_deg is not None

    @property
    def played_slots(self) -> int:
        """In one frame, or in one run with its warm-up."""
        return self.settings.frame.slots if self.service is None else self.service.played_slots

    @property
    def uplink_gap_slots(self) -> int:
        """The fewest slots from one uplink of a device to its next."""
        return uplink_gap_slots(self.settings, self.log is not None)

    @property
    def never_served(self) -> float:
        """The ESA of a network that delivers nothing."""
        return (self.settings.frame.slots + 1) / 2 if self.service is None else math.inf

    @property
    def silent(self) -> tuple[str, ...]:
        """The devices of a log that continuous service leaves out, because they have no report in the scored span."""
        if self.service is None or self.service.scored_until is None:
            return ()
        return self.fleet.ids_where(self.service.scored_until == 0)

    def to_lat_lon(self, xy_m: ArrayLike) -> Floats:
        """Latitude and longitude, along the last axis, of points in the site's metres."""
        if self.origin_deg is None:
            raise InputError(f"{self.name} is in plain metres. Give latitudes and longitudes, or set devices.crs.")
        from aerofresh.scenario.geodesy import to_degrees

        return to_degrees(np.asarray(xy_m, dtype=float), self.origin_deg)

    def resolved(self) -> dict[str, Any]:
        """Every key that the chosen models use, with its value, ready for JSON. It loads to this same scenario."""
        keys = flatten(self.settings.model_dump(mode="json"))
        for name, xy_m in (("uav", self.uav_m), ("base_station", self.base_station_m)):
            if keys[f"{name}.position_m"] is None and keys[f"{name}.latitude"] is None:
                if self.origin_deg is None:
                    keys[f"{name}.position_m"] = list(xy_m)
                else:  # only the UAV has a default there, which is the origin if that has room
                    lat_lon = self.to_lat_lon(xy_m).tolist() if any(xy_m) else self.origin_deg
                    keys[f"{name}.latitude"], keys[f"{name}.longitude"] = lat_lon
        if self.service is None:
            del keys["frame.continuous"]  # the frame's length says so
        elif "frame.slots" not in self.stated:
            del keys["frame.slots"]  # the span follows from the other keys, and must follow changes to them
        keys = {key: value for key, value in keys.items() if key in self.stated or not key.startswith("calibration.")}
        if self.settings.uav.count < 2 and "uav.separation_m" not in self.stated:
            del keys["uav.separation_m"]
        if self.log is not None:
            keys["activation.awake_slots"] = self.log.awake_slots
        for name in self.fleet.from_file & PER_DEVICE_KEYS.keys():
            del keys[PER_DEVICE_KEYS[name]]
        if not self.settings.channel.is_physical:  # a scenario of the paper's system need not list its ideals
            keys |= {key: None for key in IDEAL_ON_PAPER_KEYS if keys.get(key) == FIELDS[key].default}

        def is_used(key: str, value: Any) -> bool:
            return value not in (None, []) and not why_unused(key, self.settings)

        keys[OTHER_STATIONS] = [
            {name: value for name, value in station.items() if is_used(f"base_station.{name}", value)}
            for station in keys[OTHER_STATIONS]
        ]
        return as_written({key: value for key, value in keys.items() if is_used(key, value)})

    def to_toml(self) -> str:
        """A scenario file that rebuilds this scenario."""
        return toml_text(self.resolved())

    def fingerprint(self) -> str:
        """A hash of the settings and of the data that was read, wherever the files lie."""
        return self.fingerprint_with(flatten(self.resolved()))

    def fingerprint_with(self, keys: Mapping[str, Any]) -> str:
        """With other keys in place of those that `resolved` gives."""
        keys = {key: value for key, value in keys.items() if key not in PATH_KEYS}
        activation = self.settings.activation
        if activation.polled == (activation.buffered or activation.model != "log"):
            del keys["activation.polled"]  # stored states are matched by this hash, and earlier ones had no such key
        own = [
            f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', type(function).__qualname__)}"
            for function in (self.own_activation, self.own_channel)
        ]
        fleet, log = self.fleet, self.log
        arrays: list[NDArray[Any]] = [fleet.position_m, fleet.weight, fleet.power_dbm, fleet.extra_loss_db]
        arrays += fleet.rhythm.values()
        if log is not None:
            arrays += [log.slots, log.offsets, log.training, log.scored]
        if "height_m" in fleet.from_file:
            arrays.append(fleet.height_m)
        if (ground := self.surroundings.ground) is not None:
            arrays += [heights_m for heights_m in (ground.terrain_m, ground.building_m) if heights_m is not None]
        arrays += self.surroundings.keep_out_m
        if self.calibration is not None:
            arrays.append(self.calibration.signal_dbm)
        digest = hashlib.sha256(json.dumps([keys, fleet.ids, own, [array.shape for array in arrays]]).encode())
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()
