"""`init`: read a user's files, ask what they do not tell, choose a UAV, and write a commented scenario."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aerofresh.errors import InputError
from aerofresh.io import outputs
from aerofresh.io.readers.records import LoggedRadio, read_radio
from aerofresh.io.starter import LABEL
from aerofresh.io.starter.questions import Ask, answers, base_station_keys, has_base_station, open_questions
from aerofresh.io.starter.radio import with_class, with_radio
from aerofresh.io.starter.text import is_unedited, scenario_text
from aerofresh.io.starter.timing import with_timing
from aerofresh.scenario.assemble import Readings, Request, assemble, read_listing
from aerofresh.scenario.keys import Keys, flatten, has_lorawan, validate
from aerofresh.scenario.listing import Listing
from aerofresh.scenario.load import anchored, load_scenario
from aerofresh.scenario.model import Scenario
from aerofresh.scenario.overrides import Overrides, parse_overrides
from aerofresh.scenario.payload import aircraft_with_panel, cannot_be_flown, kilograms, largest_panel
from aerofresh.scenario.rules import settle
from aerofresh.scenario.wording import counted, listed


@dataclass(frozen=True)
class Starter:
    """What `init` wrote. `notes` say what was read, what was left out and what was chosen."""

    path: Path
    text: str
    scenario: Scenario
    notes: tuple[str, ...]

    def __str__(self) -> str:
        wrote = f"Wrote {self.path}. Check its values, then run `aerofresh link` and `aerofresh compare` on it."
        if self.scenario.settings.channel.is_physical:
            wrote += "\n`aerofresh options` tells whether the site needs a UAV at all."
        return "\n".join(filter(None, [cannot_be_flown(self.scenario.settings), wrote]))

    def to_json(self) -> str:
        fields = {"path": str(self.path), "scenario": self.scenario.resolved(), "devices": self.scenario.fleet.ids}
        flyable = self.scenario.aircraft.unflyable is None
        return json.dumps({"format_version": 1, **fields, "flyable": flyable, "notes": self.notes})


def init(
    devices: outputs.StrPath,
    *,
    out: outputs.StrPath,
    log: outputs.StrPath | None = None,
    radio: str | None = None,
    base_station: str | Sequence[float] | None = None,
    environment: str | None = None,
    terrain: outputs.StrPath | None = None,
    buildings: outputs.StrPath | None = None,
    set: Overrides | None = None,
    ask: Ask | None = None,
) -> Starter:
    """Write a commented scenario for a device file and, if there is one, a log.

    `base_station` is a position in the device file's terms, or the id of its row there. `terrain` is a raster of
    elevations, and `buildings` a file of footprints with heights. `set` gives any other key.
    What is still missing is put to `ask`, such as `input`; without that, the error names the options to add.
    """
    outputs.check_file(out, is_ours=is_unedited)
    given = flatten({"devices.file": devices, "activation.file": log, "channel.environment": environment})
    given |= flatten({"ground.terrain_file": terrain, "ground.buildings_file": buildings})
    keys = {key: value for key, value in (given | parse_overrides(set)).items() if value is not None}
    keys = {"channel.model": "physical"} | keys | anchored(keys, Path.cwd())
    readings, settings = Readings(), validate(keys, LABEL)
    listing = read_listing(settings, LABEL, readings)
    log_file, encoding = settings.activation.file, settings.activation.encoding
    logged = read_radio(Path(log_file), encoding) if log_file else LoggedRadio({}, None, [])
    notes: list[str] = []
    keys = with_radio(keys, radio, logged, listing, notes)
    found = {} if base_station is None else base_station_keys(_as_text(base_station), listing)
    if logged.gateway_deg and listing.geographic and not has_base_station(found | keys):
        found = base_station_keys(_as_text(logged.gateway_deg), listing)
        notes.append(f"The base station is the gateway that heard most uplinks, at {_as_text(logged.gateway_deg)}.")
    found |= answers(open_questions(found | keys, listing), ask)
    unplaced = _unplaced(listing)
    excluded = [*keys.get("devices.exclude", ()), *found.get("devices.exclude", ()), *unplaced]
    keys = found | keys | ({"devices.exclude": excluded} if excluded else {})
    if unplaced:
        notes.append(f"These devices have no position, or stand at (0, 0): {listed(unplaced)}.")
    if keys["channel.model"] == "paper" and not keys.keys() & {"activation.file", "frame.slots"}:
        keys.setdefault("frame.continuous", True)  # a real fleet is in service on any channel
    if has_lorawan(keys):
        keys = with_class(keys, notes)
    keys = _with_panel(with_timing(_with_payload(keys, notes), readings, notes), notes)

    scenario = _placed(assemble(Request(Path(out).stem, LABEL, settle(keys, LABEL), keys), readings), notes)
    notes = [*scenario.notes, *notes]
    text = scenario_text(scenario, notes, Path(out).resolve().parent)
    outputs.write_file(out, text, is_ours=is_unedited)
    return Starter(Path(out), text, scenario, tuple(notes))


def _as_text(base_station: str | Sequence[float]) -> str:
    return base_station if isinstance(base_station, str) else ", ".join(map(str, base_station))


def _unplaced(listing: Listing) -> list[str]:
    unplaced = np.isnan(listing.points).any(axis=1) | (listing.geographic & ~listing.points.any(axis=1))
    if unplaced.all():
        raise InputError(f"{listing.source} gives no device a position. Use a file that lists where the devices are.")
    return list(listing.ids[unplaced])


def _with_payload(keys: Keys, notes: list[str]) -> Keys:
    """A relay, unless a key speaks for a surface. It comes before the timing, since a relay may need a longer slot."""
    settings = validate(keys, LABEL)
    is_chosen = "uav.payload" in keys or any(key.startswith("ris.") for key in keys)
    if is_chosen or not settings.channel.is_physical or not settings.uav.count:
        return keys
    notes.append(
        "The UAV carries a relay, which mostly reaches far more devices than a panel that it can lift. "
        "For a panel, add --set uav.payload=surface."
    )
    return keys | {"uav.payload": "relay"}


def _placed(scenario: Scenario, notes: list[str]) -> Scenario:
    """With the UAV at the best place, if that serves more devices than the middle does."""
    if not scenario.is_free_to_place:
        return scenario
    from aerofresh.studies.plan.place import better_place  # only now is JAX worth its import

    keys = better_place(scenario)
    if keys and "uav.start_altitude_m" in scenario.stated:  # that stays, so the place must have room for it
        place_m = np.array(load_scenario(scenario, keys).uav_m)
        floor_m = scenario.surroundings.floor_around_m(scenario.settings, place_m)
        is_clear = floor_m <= scenario.settings.uav.start_altitude_m
        keys = {key: value for key, value in keys.items() if is_clear and key != "uav.start_altitude_m"}
    if keys:
        notes.append(
            "The UAV's position is the best that a search found, and serves more devices than their middle. "
            "It takes off there. If you change the site or the payload, delete the position and let `plan` choose."
        )
    return load_scenario(scenario, keys)


def _with_panel(keys: Keys, notes: list[str]) -> Keys:
    """The usual number of elements, or the most that the UAV can fly. A stated mass belongs to a stated panel."""
    settings = settle(keys, LABEL)
    most = largest_panel(settings).elements
    if keys.keys() & {"ris.elements", "ris.mass_kg"} or most >= settings.ris.elements:
        return keys
    aircraft = aircraft_with_panel(settings, most)
    if settings.uav.count and settings.uav.payload == "surface" and not aircraft.unflyable:
        notes.append(
            f"The panel is the largest that the UAV can fly: {counted(most, 'element')}, which weigh "
            f"{kilograms(aircraft.payload_kg)}."
        )
    return keys | {"ris.elements": most}
