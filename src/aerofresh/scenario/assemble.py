"""Put settings and files together as a Scenario."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.scenario.calibration import Calibration, calibration_of, heard_shares, with_lost_uplinks
from aerofresh.scenario.keys import (
    DEVICE_READING_KEYS,
    LOG_READING_KEYS,
    PER_DEVICE_KEYS,
    REPLAY_KEYS,
    RHYTHM_KEYS,
    Keys,
)
from aerofresh.scenario.listing import Listing, generate
from aerofresh.scenario.model import Fleet, Floats, OwnActivation, OwnChannel, ReportLog, Scenario
from aerofresh.scenario.own_channel import is_nominal_link
from aerofresh.scenario.placement import place, within_radius
from aerofresh.scenario.reports import Reports, check_frame_fits, replay
from aerofresh.scenario.retiming import in_frame_slots
from aerofresh.scenario.rules import settle
from aerofresh.scenario.schema import Settings
from aerofresh.scenario.service import service_notes, service_of
from aerofresh.scenario.surroundings import clear_start_m, read_surroundings
from aerofresh.scenario.wording import counted, listed, shown

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    name: str
    label: str  # how messages call the scenario
    settings: Settings
    stated: Keys
    changed: frozenset[str] = frozenset()  # the keys that overrides have just set
    own_activation: OwnActivation | None = None
    own_channel: OwnChannel | None = None


class Readings(dict[str, tuple[Hashable, Any]]):
    """The result of each slow stage, with the keys that it rests on."""

    def recall(self, stage: str, keys: Hashable, compute: Callable[[], T]) -> T:
        if stage not in self or self[stage][0] != keys:
            self[stage] = (keys, compute())
        return self[stage][1]


def assemble(request: Request, earlier: Mapping[str, Any]) -> Scenario:
    readings = Readings(earlier)
    listing = read_listing(request.settings, request.label, readings)
    request = _with_implied_model(request, listing)
    notes = list(listing.notes)
    log = reports = calibration = None
    if request.settings.activation.model == "log":
        reports = read_reports(request.settings, listing, readings)
        silent, listing = list(listing.ids[reports.counts == 0]), listing.only(reports.counts > 0)
    if len(listing.ids) * (stations := len(request.settings.base_stations)) > limits.MAX_DEVICE_STATIONS:
        raise InputError(
            f"{len(listing.ids):,} devices x {stations} base stations is more than {limits.MAX_DEVICE_STATIONS:,}. "
            "Plan for a part of the site at a time."
        )
    site = place(listing, request.settings, request.label)
    if reports is not None:
        calibration = calibration_of(reports, request.settings, listing, site, request.label)
        log = _replayed(request.settings, reports, calibration, readings, notes)
        notes += _notes_on_log(request.settings, log, reports.source, listing, silent)
    if request.own_activation is not None:
        log = None  # the user's function takes its place
    if calibration is None and request.settings.calibration is not None:
        stated = {key: value for key, value in request.stated.items() if not key.startswith("calibration.")}
        request = replace(request, settings=request.settings.model_copy(update={"calibration": None}), stated=stated)
    fleet = _fleet(request, listing, site.devices_m, notes)
    settings, service = request.settings, None
    surroundings = read_surroundings(settings, fleet, site, listing.crs, readings.recall, request.label)
    if surroundings.ground is not None:
        notes += surroundings.ground.notes
    uav_m = clear_start_m(surroundings, settings, site.uav_m, request.label)
    if moved_m := math.dist(uav_m, site.uav_m):
        notes.append(f"The middle of the devices has no room, so the UAV starts {moved_m:.0f} m from it.")
    if settings.uav.payload == "relay" and (idle := sorted(key for key in request.changed if key.startswith("ris."))):
        notes.append(f"The UAV carries a relay. For {listed(idle)} to count, add --set uav.payload=surface.")
    if settings.frame.continuous:
        stated_slots = settings.frame.slots if "frame.slots" in request.stated else None
        service = service_of(settings, fleet, log, stated_slots, request.own_activation is not None)
        notes += service_notes(service, log, settings.frame.slot_s)
        frame = settings.frame.model_copy(update={"slots": service.span_slots})
        settings = settings.model_copy(update={"frame": frame})
    return Scenario(
        name=request.name,
        settings=settings,
        fleet=fleet,
        uav_m=uav_m,
        base_stations_m=site.base_stations_m,
        surroundings=surroundings,
        log=log,
        service=service,
        calibration=calibration,
        heard_shares=None if log is None or log.lost is None else heard_shares(log),
        notes=tuple(notes),
        own_activation=request.own_activation,
        own_channel=request.own_channel,
        origin_deg=site.origin_deg,
        stated=request.stated,
        readings=dict(readings),
    )


def read_listing(settings: Settings, label: str, readings: Readings) -> Listing:
    devices = settings.devices
    if devices.file is None:
        return generate(settings, label)

    def read() -> Listing:
        from aerofresh.io.readers.devices import read_devices

        return read_devices(devices)

    listing = readings.recall("devices", tuple(getattr(devices, key) for key in DEVICE_READING_KEYS), read)
    if not devices.exclude:
        return within_radius(listing, settings, label)
    excluded = set(devices.exclude)
    if unknown := excluded.difference(listing.ids):
        raise InputError(f"{label}: devices.exclude has {listed(sorted(unknown))}, not in {listing.source}. Remove it.")
    kept = listing.only(np.array([name not in excluded for name in listing.ids]))
    if not len(kept.ids):
        raise InputError(f"{label}: devices.exclude leaves no device in {listing.source}. Keep at least one.")
    kept = replace(kept, notes=(*kept.notes, f"Left out by devices.exclude: {listed(devices.exclude)}."))
    return within_radius(kept, settings, label)


def read_reports(settings: Settings, listing: Listing, readings: Readings) -> Reports:
    def read() -> Reports:
        from aerofresh.io.readers.logs import read_log

        return read_log(settings.activation, listing)

    return readings.recall("reports", _report_keys(settings), read)


def _report_keys(settings: Settings) -> Hashable:
    return (
        *(getattr(settings.devices, key) for key in (*DEVICE_READING_KEYS, "exclude", "count", "radius_m")),
        settings.devices.radius_m and settings.base_station,
        *(getattr(settings.activation, key) for key in LOG_READING_KEYS),
    )


def _replayed(
    settings: Settings, reports: Reports, calibration: Calibration | None, readings: Readings, notes: list[str]
) -> ReportLog:
    """The log in slots. The base station's own log of devices that are not polled also has the uplinks that it lost."""
    keys = settings.activation
    is_own = calibration is not None and calibration.station is not None and not keys.polled
    replay_keys = (getattr(keys, key) for key in REPLAY_KEYS)
    slot_keys = (_report_keys(settings), settings.frame.slot_s, settings.lorawan is None, is_own, *replay_keys)
    log, replay_notes = readings.recall(
        "replay", slot_keys, lambda: replay(with_lost_uplinks(reports, keys.outage_s) if is_own else reports, settings)
    )
    notes += [*reports.notes, *replay_notes, *([calibration.note] if calibration else [])]
    if log.lost is not None and log.lost.any():
        notes.append(f"The base station lost {counted(int(log.lost.sum()), 'uplink')}, which another path may carry.")
    return log


def _notes_on_log(
    settings: Settings, log: ReportLog, source: str, listing: Listing, silent: Sequence[str]
) -> list[str]:
    """`listing` has the devices that the log mentions, and `silent` names the others. A frame must fit in the log."""
    notes = []
    if silent:
        notes.append(
            f"Left out {counted(len(silent), 'listed device')} that the log never mentions: {listed(silent, 100)}."
        )
    if settings.frame.continuous:
        return notes
    check_frame_fits(log, source, settings)
    if len(ended := listing.ids[log.slots[log.offsets[1:] - 1] < log.scored[0, 0]]):
        notes.append(
            f"The scored part has no report from {counted(len(ended), 'device')}, which no policy can keep fresh: "
            f"{listed(ended, 100)}. List any that are retired in devices.exclude."
        )
    return notes


def _with_implied_model(request: Request, listing: Listing) -> Request:
    """A file with periods and no activities needs no `activation.model`."""
    columns = {*listing.values, *listing.faults}
    if request.stated.keys() & {"activation.model", "activation.file", "activation.activity"}:
        return request
    if "activity" in columns or "period_slots" not in columns:
        return request
    stated = request.stated | {"activation.model": "periodic"}
    return replace(request, settings=settle(stated, request.label, own_channel=is_nominal_link(request.own_channel)))


def _fleet(request: Request, listing: Listing, position_m: Floats, notes: list[str]) -> Fleet:
    settings = request.settings
    from_file = settings.devices.file is not None
    must_state_power = from_file and settings.channel.is_physical and "devices.power_dbm" not in request.stated
    fillers = {"weight": 1, "extra_loss_db": 0, "power_dbm": None if must_state_power else settings.devices.power_dbm}
    fillers["height_m"] = settings.devices.height_m
    rhythm = {name: getattr(settings.activation, name) for name in RHYTHM_KEYS[settings.activation.model]}
    if request.own_activation and not all(name in listing.values or rhythm[name] is not None for name in rhythm):
        rhythm = {}
    values = {name: _filled(name, filler, listing, request) for name, filler in (fillers | rhythm).items()}
    if used := [f"{name} from {title}" for name, title in listing.titles.items() if name in values]:
        notes.insert(1, f"Also read {', '.join(used)}.")
    complete = [name for name in values if from_file and not np.isnan(listing.values.get(name, np.nan)).any()]
    for name in complete:
        if (key := PER_DEVICE_KEYS.get(name)) in request.stated:
            if key in request.changed:
                raise InputError(
                    f"--set: {key} would change nothing, because {listing.source} gives every device its own {name}. "
                    f"To use the key in place of the column, add --set devices.ignore_columns={name}."
                )
            notes.append(f"The file's {name} column takes the place of {key}.")
    if not values["weight"].any():
        raise InputError(f"{listing.source}: every weight is 0. Give at least one device a weight above 0.")
    if "period_slots" in rhythm:
        _check_periods(values, listing)
    return Fleet(
        ids=tuple(listing.ids),
        position_m=position_m,
        height_m=values["height_m"],
        weight=values["weight"],
        power_dbm=values["power_dbm"] + (settings.devices.power_shift_db or 0),
        extra_loss_db=values["extra_loss_db"],
        rhythm=in_frame_slots({name: values[name] for name in rhythm}, settings),
        from_file=frozenset(complete),
    )


def _filled(name: str, filler: float | None, listing: Listing, request: Request) -> Floats:
    """A per-device value: from its column, and from `filler` where that is empty."""
    if name in listing.faults:
        raise InputError(listing.faults[name])
    column = listing.values.get(name, np.full(len(listing.ids), np.nan))
    empty = np.isnan(column)
    if filler is not None or not empty.any():
        return np.where(empty, filler or 0.0, column)
    key = PER_DEVICE_KEYS[name]
    if name in listing.values:
        device = int(empty.argmax())
        raise InputError(
            f"{listing.where(device)}: device {shown(listing.ids[device])} has no {name}. "
            f"Fill it in, or set {key} for the devices that have none."
        )
    user = (
        "the physical channel" if name == "power_dbm" else f'activation.model = "{request.settings.activation.model}"'
    )
    other = ", or replay a log with activation.file" if name == "activity" else ""
    raise InputError(
        f"{request.label}: {user} needs {name}, and a real fleet gets no made-up values. "
        f"Add a column {name} to {listing.source}, or set {key} for all devices{other}."
    )


def _check_periods(values: Mapping[str, Floats], listing: Listing) -> None:
    awake, period = values["awake_slots"], values["period_slots"]
    for device in np.flatnonzero(awake > period)[:1]:
        raise InputError(
            f"{listing.where(device)}: awake_slots = {awake[device]:g} is more than period_slots = {period[device]:g}. "
            "A device is awake for at most its whole period."
        )
