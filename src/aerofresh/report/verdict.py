"""A plan's answer in words: the design, or what stands in its way and the remedy."""

import math

import numpy as np

from aerofresh.limits import PLANNED_POWER_DBM
from aerofresh.report import choices, phrases
from aerofresh.report.text import number
from aerofresh.report.units import Unit, clock_time, unit_for
from aerofresh.results.plan import Obstacle, Plan
from aerofresh.scenario.model import Scenario
from aerofresh.scenario.payload import aircraft_with_panel, kilograms
from aerofresh.scenario.wording import counted

_WITHIN_1_PERCENT = 1.01


def verdict(result: Plan) -> tuple[str, ...]:
    """The design, or what stands in its way and the remedy. Then what would do in its place."""
    return *_of_design(result), *choices.instead_of(result)


def _of_design(result: Plan) -> tuple[str, ...]:
    if not result.flyable:
        return *phrases.unflyable(result.scenario), f"On that aircraft, {_found(result)}", *_other_payload(result)
    if result.feasible:
        return f"The target is met: {_found(result)}", *_chosen_place(result), *_other_payload(result)
    if result.obstacle is None:
        return f"The target is not confirmed: {_found(result)}", _unconfirmed(result), *_other_payload(result)
    refusal = f"No power up to {PLANNED_POWER_DBM[1]:g} dBm"
    if result.solved_for == "elements":
        refusal = "No surface" if result.most_elements is None else "No surface that can be flown"
    if result.solved_for == "uavs":
        refusal = f"No number of UAVs up to {result.curve[-1].uavs}"
    explain = _too_many_unserved if result.obstacle.missed == "unserved" else _too_stale
    reasons = *_no_room(result), *explain(result, result.obstacle)
    return f"{refusal} meets the target: {_found(result)}", *reasons, *_other_payload(result)


def _chosen_place(result: Plan) -> list[str]:
    if not (result.choose_place and result.uavs):
        return []
    scenario = result.scenario
    start_m = [*scenario.uav_m, scenario.settings.uav.start_altitude_m]
    return [f"That is for a start {phrases.place(scenario, start_m)}, which the plan chose."]


def _no_room(result: Plan) -> list[str]:
    if result.solved_for != "uavs" or result.curve[-1].uavs < (room := result.scenario.room_for_uavs):
        return []
    return [
        f"Buildings, keep-out zones or the map's edge leave room for only {room} side by side. "
        "For more, move the position under [uav], or lower uav.separation_m."
    ]


def _other_payload(result: Plan) -> list[str]:
    if result.solved_for != "elements" or result.stated_payload == "surface":
        return []
    stated, kept = ("has no UAV", "it so") if result.stated_payload is None else ("carries a relay", "the relay")
    return [f"The scenario {stated}, but this plan is for a UAV with a surface. --solve-for power keeps {kept}."]


def scored_on(scenario: Scenario) -> str:
    if scenario.log is None:
        return f"{'frames' if scenario.service is None else 'runs'} that the search never saw"
    later_part = "the log's later part, which the search played too"
    if scenario.settings.channel.model == "paper":
        return later_part
    return f"{later_part}, with other draws of the channel"


def unit_of(result: Plan) -> Unit:
    """That of the target, so that every age can be read against it."""
    return unit_for(result.scenario, result.target_esa or result.target_worst_age or result.esa)


def _found(result: Plan) -> str:
    unit, design = unit_of(result), _design_phrase(result)
    if result.margin_db:
        design += f" and a margin of {result.margin_db:g} dB"
    if not math.isfinite(result.esa):
        return f"{design}, no device is served."
    found = f"{design}, lookahead has an ESA of {unit.text(result.esa, result.ci95)}"
    if result.target_esa is not None:
        found += f" (target {unit.rounded(result.target_esa)})"
    if result.target_worst_age is not None and result.worst_device is not None:
        found += f", and its stalest device a mean age of {unit.text(result.worst_age, result.worst_age_ci95)}"
        found += f" (target {unit.rounded(result.target_worst_age)})"
    if not result.unserved:
        return f"{found}. Every device is served."
    return f"{found}. It leaves {counted(len(result.unserved), 'device')} unserved."


def _design_phrase(result: Plan) -> str:
    if result.solved_for == "elements":
        return f"with {counted(result.elements, 'element')}"
    if result.solved_for == "uavs":
        return f"with {counted(result.uavs, 'UAV')}"
    if np.ptp(result.scenario.fleet.power_dbm) == 0:
        return f"with a transmit power of {result.power_dbm:g} dBm"
    return f"with every device's power shifted so that the highest is {result.power_dbm:g} dBm"


def _unconfirmed(result: Plan) -> str:
    if result.ci95 is None:
        return (
            f"The mean meets the target, but {result.interval_spans} cannot give an interval, so that may be luck. "
            f"{'Raise --frames.' if result.scenario.log is None else 'Use a longer log, or raise --frames.'}"
        )
    return (
        "The mean meets the target, but the upper end of its 95% interval does not. "
        "Raise --frames to narrow the interval, or relax the target a little."
    )


def _too_many_unserved(result: Plan, obstacle: Obstacle) -> list[str]:
    allow = f"To accept the unserved devices, pass --allow-unserved {len(result.unserved)}."
    remedies = [allow] if result.worst_device is not None else []
    if of_aircraft := _aircraft_limit(result, obstacle):
        return [of_aircraft, *remedies]
    if result.limited_by == "reach":
        left = obstacle.unserved_if_all_linked or "none"
        return [f"Reach limits it: if every link worked, {left} would be unserved. {_reach_remedy(result)}", *remedies]
    asleep = counted(obstacle.unserved_if_all_linked, "device")
    return [
        f"Sleep limits it: even if every link worked, {asleep} would be unserved. {_sleep_remedy(result)}",
        *remedies,
    ]


def _too_stale(result: Plan, obstacle: Obstacle) -> list[str]:
    """The main limit, and then any other that would block the target by itself."""
    if obstacle.missed == "esa":
        what, wanted, found = "the ESA", result.target_esa, result.esa
    else:
        what, wanted, found = "the stalest device's mean age", result.target_worst_age, result.worst_age
    assert wanted is not None
    age = unit_of(result).text
    if of_aircraft := _aircraft_limit(result, obstacle):
        return [of_aircraft]
    if not math.isfinite(obstacle.if_all_linked):
        return [f"Sleep limits it: even if every link worked, no reading would arrive. {_sleep_remedy(result)}"]
    if_linked = f"if every link worked, {what} would be {age(obstacle.if_all_linked)}."
    if result.limited_by == "reach":
        return [f"Reach limits it: {if_linked} {_reach_remedy(result)}"]
    more_uavs = "" if result.solved_for == "uavs" else "add UAVs (--solve-for uavs), "
    fewer_polls = f"Serve fewer devices, {more_uavs}or shorten the slot (frame.slot_s) if the radio allows it."
    sleep = (
        f"Sleep limits it: even if every reading arrived at once, {what} would be {age(obstacle.sleep_floor)}. "
        "Wake the devices more often."
    )
    crowding = (
        f"Too many devices share {'one poll' if result.uavs < 2 else f'{result.uavs} polls'} per slot: even if all "
        f"were always awake and within reach, {what} would be at least {age(obstacle.crowding_floor)}. {fewer_polls}"
    )
    together = (
        f"Sleep and the number of devices per slot limit it together: even {if_linked} Sleep alone would allow "
        f"{age(obstacle.sleep_floor)}, and the number of devices alone {age(obstacle.crowding_floor)}. "
        f"{_sleep_remedy(result)} Fewer devices, or more UAVs, would help too."
    )
    floors = [(obstacle.sleep_floor, sleep), (obstacle.crowding_floor, crowding)]
    if obstacle.duty_cycle_floor > 1:
        resting = (
            f"The duty cycle limits it: even {if_linked} The rests alone would allow {age(obstacle.duty_cycle_floor)}. "
            "Use a lower spreading factor, or a shorter payload."
        )
        floors.append((obstacle.duty_cycle_floor, resting))
        together = resting if result.limited_by == "duty cycle" else together
    sentences = [sentence for floor, sentence in sorted(floors, reverse=True) if floor > wanted] or [together]
    if found > obstacle.if_all_linked * _WITHIN_1_PERCENT:
        more = "More reach" if result.scenario.aircraft.cycle_s is None else "More reach, or no gaps for battery swaps,"
        sentences.append(f"{more} would help, but not enough: {if_linked}")
    return sentences


def _aircraft_limit(result: Plan, obstacle: Obstacle) -> str | None:
    settings = result.scenario.settings
    if obstacle.without_swaps is not None:
        what = "the stalest device's mean age" if obstacle.missed == "worst_age" else "the ESA"
        return (
            f"The battery limits it: nothing is relayed during each swap of {clock_time(settings.uav.swap_s)}. Without "
            f"those gaps the target would be met, and {what} would be {unit_of(result).text(obstacle.without_swaps)}. "
            'Let a relief UAV take over (uav.power_source = "relief"), use a tether, or swap faster (uav.swap_s).'
        )
    if obstacle.needed_elements is None or result.most_elements is None:
        return None
    larger = aircraft_with_panel(settings, obstacle.needed_elements)
    side_m = math.sqrt(obstacle.needed_elements) * settings.channel.wavelength_m / 2
    most = counted(result.most_elements, "element")
    would_do = (
        f"On an ideal aircraft {obstacle.needed_elements:,} would do, but that panel is {number(side_m, 2)} m across "
        f"and weighs {kilograms(larger.payload_kg)}."
    )
    if result.limited_by == "payload":
        cause = f"The payload limits it: the UAV lifts {kilograms(larger.max_payload_kg)}, which is {most}."
        remedy = "a stronger UAV (uav.max_payload_kg) or a lighter panel (ris.kg_per_m2)"
    elif result.limited_by == "wind":
        cause = f"Wind limits it: in {settings.uav.wind_m_per_s:g} m/s the UAV holds its place with at most {most}."
        remedy = 'calmer days (uav.wind_m_per_s) or a panel that lies flat (ris.mount = "level")'
    else:
        cause = f"The battery limits it: with more than {most} the UAV has next to no time on station."
        remedy = "a larger battery (uav.battery_wh) or a tether"
    return f'{cause} {would_do} Try a relay (uav.payload = "relay"), {remedy}.'


def _reach_remedy(result: Plan) -> str:
    uav = result.scenario.settings.uav
    if not uav.count:
        return "Raise or move the base station, add another, or add a UAV (uav.count)."
    flight = "Fly faster" if uav.speed_m_per_s else "Let the UAV fly (uav.speed_m_per_s)"
    if uav.power_source == "tether":
        flight = "Let the UAV fly without a tether" if result.choose_place else "Move the UAV (--choose-place)"
    elif not (uav.speed_m_per_s or result.choose_place):
        flight = "Move the UAV (--choose-place), let it fly (uav.speed_m_per_s)"
    radio = "strengthen the radio"
    if uav.payload == "relay":
        radio = "strengthen the relay (uav.relay_power_dbm)"
    elif result.stated_payload == "relay":
        radio = "keep the relay"
    elif result.scenario.settings.channel.is_physical:
        radio = 'carry a relay (uav.payload = "relay")'
    remedy = f"{flight}, allow other altitudes, move the base station, or {radio}."
    if result.obstacle is None or result.obstacle.futile_elements is None:
        return remedy
    return (
        f"The UAV can fly {counted(result.most_elements or 0, 'element')}, but a larger panel would not do either: "
        f"up to {result.obstacle.futile_elements:,} were tried. {remedy}"
    )


def _sleep_remedy(result: Plan) -> str:
    if result.scenario.settings.activation.buffered:
        return "Wake the devices more often."
    if not result.scenario.settings.activation.polled:
        return "Wake the devices more often, or use ones that can be polled for a buffered reading (LoRaWAN class C)."
    return "Wake the devices more often, or buffer their readings (activation.buffered)."
