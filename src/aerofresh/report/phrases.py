"""What several results say in the same words: titles, warnings and assumptions."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from aerofresh.report import units
from aerofresh.report.text import listed, number, shortened
from aerofresh.results.link import PanelShape
from aerofresh.results.sorties import Needs
from aerofresh.scenario.aircraft import RESERVE_SHARE
from aerofresh.scenario.lorawan import uplink_s
from aerofresh.scenario.model import Floats, Scenario
from aerofresh.scenario.own_channel import is_nominal_link, is_varying_link
from aerofresh.scenario.payload import cannot_be_flown, kilograms
from aerofresh.scenario.rules import LEGAL_CEILING_M
from aerofresh.scenario.wording import counted

SERVED_ONLY = "The ESA is over the served devices, so it can fall when fewer are served."

_FEW_DEVICES = 20

ESA = "ESA is the paper's expected sum of the Age of Information (AoI): here, the devices' weighted mean age."


def title(scenario: Scenario) -> str:
    settings = scenario.settings
    channel = "own" if scenario.own_channel is not None else settings.channel.model
    activation = "own" if scenario.own_activation else settings.activation.model
    parts = [
        counted(len(scenario.fleet.ids), "device"),
        _payload(scenario),
        "continuous service" if scenario.service else f"frames of {units.length(scenario, settings.frame.slots)}",
        f"{channel} channel",
        f"{activation} activation",
    ]
    if len(settings.base_stations) > 1:
        parts.insert(2, f"{len(settings.base_stations)} base stations")
    if (speed_m_per_s := scenario.aircraft.speed_m_per_s) > 0:
        parts.append(f"flight at up to {speed_m_per_s:.3g} m/s")
    return f"{shortened(scenario.name, 60)}: {', '.join(parts)}"


def carries(scenario: Scenario) -> Literal["surface", "relay"] | None:
    """None where there is no UAV."""
    return scenario.settings.uav.payload if scenario.settings.uav.count else None


def _payload(scenario: Scenario) -> str:
    names = {"surface": counted(scenario.settings.ris.elements, "element"), "relay": "a relay", None: "no UAV"}
    count = scenario.settings.uav.count
    return f"{count} UAVs with {names[carries(scenario)]} each" if count > 1 else names[carries(scenario)]


def the_uavs(scenario: Scenario) -> str:
    count = scenario.settings.uav.count
    return f"the {count} UAVs" if count > 1 else "the UAV"


def base_station(scenario: Scenario) -> str:
    return "the base station" if len(scenario.base_stations_m) == 1 else "a base station"


def unflyable(scenario: Scenario) -> list[str]:
    """The sentences that open the answer where the design cannot be flown."""
    why = cannot_be_flown(scenario.settings)
    return [] if why is None else [why, "What follows is for an ideal aircraft."]


def answer(scenario: Scenario, sentences: str) -> str:
    return " ".join([*unflyable(scenario), sentences])


def needs(one: Needs) -> str | None:
    """What service round the clock takes, where that is a matter of sorties."""
    if not one.sortie_s:
        return None
    if not one.sorties_per_day:
        return "more than any number of aircraft, since the way to the station and back takes the whole battery"
    sorties = f"{number(one.sorties_per_day, 2)} sorties of {units.clock_time(one.sortie_s)} a day"
    batteries = "1 battery" if one.batteries_needed == 1 else f"{one.batteries_needed:,} batteries"
    return f"{sorties}, {one.aircraft_needed:,} aircraft and {batteries}"


def needs_notes(scenario: Scenario, one: Needs, policy: str) -> list[str]:
    if (text := needs(one)) is None:
        return []
    charge = units.clock_time(scenario.settings.uav.charge_s)
    return [f"Round the clock, {policy} takes {text}. That is if a battery charges in {charge} (uav.charge_s)."]


def frame_word(scenario: Scenario) -> str:
    return "frame" if scenario.service is None else "run"


def reference_ages(scenario: Scenario, unit: units.Unit, log_mean_age: float | None = None) -> list[str]:
    """Sentences on the ESA of a perfect network and of none, where there are such figures."""
    ages = {"every report in the log arrived at once": log_mean_age, "nothing ever arrived": scenario.never_served}
    return [
        f"If {case}, the ESA would be {unit.text(slots)}."
        for case, slots in ages.items()
        if slots is not None and math.isfinite(slots)
    ]


def unserved_count(count: float) -> str:
    """A mean over layouts need not be whole."""
    return f"{count:,.1f}".removesuffix(".0")


def nobody_served(by: str) -> str:
    return f"{by} serves no device, so there is no age to give. `aerofresh link` shows who can be reached."


def panel(one: PanelShape) -> str:
    size = "" if one.size_m is None else f", {number(one.size_m[0], 3)} m by {number(one.size_m[1], 3)} m"
    return f"{counted(one.elements, 'element')} ({one.rows} by {one.columns}{size})"


def place(scenario: Scenario, position_m: Sequence[float]) -> str:
    if scenario.geographic:
        spot = "latitude {:.5f}, longitude {:.5f}".format(*scenario.to_lat_lon(position_m[:2]))
    else:
        spot = f"({position_m[0]:z.0f}, {position_m[1]:z.0f})"
    return f"{position_m[2]:,.0f} m above {spot}"


def worst_first(badness: Floats) -> tuple[list[int], bool]:
    """The order in which to list devices, and whether it differs from the file's: a screen shows only the first few.

    A device with no value is the worst.
    """
    if len(badness) <= _FEW_DEVICES:
        return list(range(len(badness))), False
    return np.argsort(-np.nan_to_num(badness, nan=np.inf), kind="stable").tolist(), True


def warnings(
    scenario: Scenario,
    unserved: Sequence[str] = (),
    *,
    by: str = "The best policy",
    growing: Sequence[str] = (),
    endurance_s: float | None = None,
) -> list[str]:
    """`by` opens the sentence on the unserved devices. `growing` names the policies whose ages had not settled."""
    found, service = [], scenario.service
    if unserved:
        found.append(_unserved(scenario, unserved, by))
    if growing:
        found.append(_growing(scenario, growing))
    if service is not None and not service.is_long_enough:
        remedy = "Raise frame.slots and frame.warmup_slots." if scenario.log is None else "Score a longer log."
        found.append(f"A run is too short for the slowest device's age to settle, so ages may be too low. {remedy}")
    if silent := scenario.silent:
        found.append(
            f"Every figure leaves out {counted(len(silent), 'silent device')}, with no report in the scored part of "
            f"the log: {listed(silent)}."
        )
    if endurance_s is not None and scenario.settings.uav.power_source == "unlimited" and not unflyable(scenario):
        found += _battery(scenario, endurance_s)
    return found


def assumptions(scenario: Scenario, interval_spans: str | None, margin_db: float = 0) -> list[str]:
    """`interval_spans` is None where the result has no interval."""
    lines = [ESA, _timing(scenario)]
    if interval_spans is not None:
        lines.append(f"± is a 95% interval over {interval_spans}.")
    lines += [*radio_assumptions(scenario, margin_db), _polling(scenario), *_airtime(scenario), *_relay(scenario)]
    return [*lines, *_flight(scenario)]


def radio_assumptions(scenario: Scenario, margin_db: float = 0) -> list[str]:
    settings, lines = scenario.settings, [channel_assumption(scenario, margin_db)]
    if is_varying_link(scenario.own_channel):
        lines.append("Your link varies the SNR through the UAV. Link budgets, maps and planners use the nominal one.")
    if not settings.channel.is_physical:
        return lines
    ground = settings.ground
    maps = {"terrain": ground and ground.terrain_file, "buildings": ground and ground.buildings_file}
    mapped, unmapped = ([name for name, file in maps.items() if bool(file) == wanted] for wanted in (True, False))
    of_maps = [f"Every hop is diffracted over the mapped {listed(mapped)}."] if mapped else []
    of_maps += [f"There is no map of {' or '.join(unmapped)}."] if unmapped else []
    lines.append(
        f"{' '.join(of_maps)} Each device's shadowing and blockage, in {settings.channel.environment} surroundings, "
        f"are drawn once a {frame_word(scenario)}."
    )
    if carries(scenario) is None:
        paths = f"With no UAV, every update takes the direct link to {base_station(scenario)}."
    elif settings.channel.direct:
        paths = f"An update also arrives if the direct link to {base_station(scenario)} carries it."
    else:
        paths = "The direct link is left out, so every update goes through the UAV."
    if carries(scenario) == "surface" and (error_deg := settings.uav.pointing_error_deg):
        paths += f" The panel has a pointing error of {error_deg:g}° per axis."
    return [*lines, paths]


def _relay(scenario: Scenario) -> list[str]:
    if carries(scenario) != "relay":
        return []
    settings = scenario.settings
    timing = "A poll's slot holds both hops" if settings.activation.polled else "It does so within the uplink's slot"
    return [
        f"The relay decodes each update and sends it on at {settings.uav.relay_power_dbm:g} dBm. {timing}, and the "
        "relay's own duty cycle is not modelled."
    ]


def _flight(scenario: Scenario) -> list[str]:
    uav, aircraft = scenario.settings.uav, scenario.aircraft
    if not uav.count:
        return []
    each = "Each UAV" if uav.count > 1 else "The UAV"
    if aircraft.unflyable:
        return [f"{each} is taken to be ideal: it stays aloft throughout, whatever its load and the wind."]
    swap = units.clock_time(uav.swap_s)
    power = {
        "battery": f"{each} lands in time to keep {RESERVE_SHARE:.0%} of its battery, and relays nothing in the "
        f"{swap} that a swap takes.",
        "relief": "A relief UAV takes over on station before the battery runs out, so the service has no gap.",
        "tether": f"{each} is tethered, so it stays aloft and keeps its place.",
        "unlimited": f"{each} is taken to stay aloft throughout.",
    }[uav.power_source]
    if uav.power_source == "battery" and aircraft.cycle_s is None:
        power = f"A battery swap of {swap} fits within a slot, so the UAV is taken to be aloft for each slot's update."
    if uav.wind_m_per_s and aircraft.payload_kg is not None:
        power += f" It carries {kilograms(aircraft.payload_kg)} in a wind of {uav.wind_m_per_s:g} m/s."
    if scenario.settings.channel.is_physical and uav.max_altitude_m > LEGAL_CEILING_M:
        power += f" It may climb to {uav.max_altitude_m:,g} m, past the usual legal ceiling of {LEGAL_CEILING_M} m."
    if zones := len(scenario.surroundings.keep_out_m):
        power += f" It stays out of {counted(zones, 'keep-out zone')}."
    if uav.count > 1:
        apart = f"stay {uav.separation_m:g} m apart" if uav.separation_m else "need not keep apart (uav.separation_m)"
        power += f" The UAVs {apart}, and each has a radio channel of its own."
    return [power]


def _polling(scenario: Scenario) -> str:
    activation, slot = scenario.settings.activation, f"A slot is {units.clock_time(scenario.settings.frame.slot_s)}"
    if not activation.polled:
        if carries(scenario) != "surface":
            heard = "every uplink that is strong enough is heard, with no aim and no collisions"
        elif scenario.settings.channel.direct:
            heard = "the surface carries an uplink only if it is aimed at it in its slot. The direct link needs no aim"
        else:
            heard = "an uplink arrives only if the surface is aimed at it in its slot"
        return f"{slot}. Devices are not polled: {heard}."
    slot += " and holds one poll" + (f" for each of {the_uavs(scenario)}" if scenario.settings.uav.count > 1 else "")
    if activation.buffered:
        return f"{slot}. A device buffers its newest reading until it is polled."
    return f"{slot}. Readings are not buffered: a poll must find the device awake."


def _airtime(scenario: Scenario) -> list[str]:
    settings = scenario.settings
    if (lorawan := settings.lorawan) is None:
        return []
    duty_cycle = f"The duty cycle is {100 * lorawan.duty_cycle:g}%"
    if lorawan.duty_cycle == 1:
        limit = "No duty cycle limits it."
    elif scenario.log is not None and not settings.activation.polled:
        limit = f"{duty_cycle}, but every logged uplink is kept."
    else:
        gap = units.clock_time(scenario.uplink_gap_slots * settings.frame.slot_s)
        limit = f"{duty_cycle}, so a device's uplinks are at least {gap} apart."
    return [
        f"Devices are LoRaWAN class {lorawan.device_class}: at spreading factor {lorawan.spreading_factor}, an uplink "
        f"of {counted(lorawan.payload_bytes, 'byte')} takes {1000 * uplink_s(lorawan):,.0f} ms. {limit}"
    ]


def _unserved(scenario: Scenario, unserved: Sequence[str], by: str) -> str:
    fleet = counted(len(scenario.fleet.ids), "device")
    if scenario.service is None:
        meaning = "Such a device is out of reach. The ESA counts it, at an age that the frame caps."
    else:
        meaning = "Such a device is out of reach or never heard in over 5% of the runs, whose ESA then leaves it out."
    if scenario.is_free_to_place:
        meaning += " No position is stated, so the UAV is over the fleet's middle. `aerofresh plan` chooses one."
    return f"{by} leaves {len(unserved):,} of {fleet} unserved: {listed(unserved, 8)}. {meaning}"


def _growing(scenario: Scenario, policies: Sequence[str]) -> str:
    growing = f"Under {listed(policies)}, ages were still growing at the end of the"
    if scenario.service is not None:
        return f"{growing} span, so the ESA measures the span's length. Raise frame.warmup_slots and frame.slots."
    remedy = "For continuous service, set frame.continuous=true and remove any frame.slots of your own."
    return f"{growing} frame, so the ESA measures the frame's length. {remedy}"


def _battery(scenario: Scenario, endurance_s: float) -> list[str]:
    frame, lasts = scenario.settings.frame, f"The battery lasts {units.clock_time(endurance_s)}"
    if scenario.service is not None:
        return [f'{lasts}, but uav.power_source is "unlimited", so no swap is simulated. Set it to "battery".']
    frame_s = frame.slots * frame.slot_s
    return [f"{lasts}, but a frame takes {units.clock_time(frame_s)}."] if endurance_s < frame_s else []


def _timing(scenario: Scenario) -> str:
    if (service := scenario.service) is None:
        return f"Every age restarts at 0 in each frame of {units.length(scenario, scenario.settings.frame.slots)}."
    warmup, span = (units.length(scenario, slots) for slots in (service.warmup_slots, service.span_slots))
    return f"Service is continuous: each run warms up for {warmup} and is then scored for {span}."


def channel_assumption(scenario: Scenario, margin_db: float = 0) -> str:
    settings = scenario.settings.channel
    if is_nominal_link(scenario.own_channel):
        model = "your own channel model"
    elif settings.model == "physical":
        model = f"the physical channel model at {settings.frequency_mhz:g} MHz"
    else:
        model = "the paper's channel model"
    margin = f"less a margin of {margin_db:g} dB" if margin_db else "with no margin"
    if scenario.calibration is not None:
        return f"SNRs come from {model} and from the log's measured signal, {margin}."
    return f"SNRs are not measured: they come from {model}, {margin}."
