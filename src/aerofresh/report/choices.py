"""The options in words: what each one takes, and which to choose."""

import math
from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from aerofresh.report import phrases, units
from aerofresh.results.options import Option, Options
from aerofresh.results.plan import Plan
from aerofresh.scenario.aircraft import panel_area_m2
from aerofresh.scenario.model import Scenario
from aerofresh.scenario.schema import OptionsKeys
from aerofresh.scenario.wording import counted

_STILL_M = 0.1


def verdict(result: Options) -> tuple[str, ...]:
    if result.recommended is not None:
        option = result[result.recommended]
        if option.name == "as-is":
            return "The site needs no UAV and no other change.", f"As it is, {_found(result, option)}."
        uav = "" if option.stations_m is not None else " No UAV is needed."
        return (
            f"Recommended: {option.name}, the simplest option that meets the target.{uav}",
            f"It takes {what(option, result.scenario)}.",
            f"Then {_found(result, option)}.",
            *_as_is(result),
            *_left_out(takewhile(lambda one: one is not option, result.options), "simpler and might do"),
        )
    if result.nearest is None:
        return ("No option applies to this scenario.",)
    option = result[result.nearest]
    return (
        "No option meets the target.",
        f"The nearest is {option.name}, which takes {what(option, result.scenario)}.",
        f"Then {_found(result, option)}.",
        _remedy(result, option),
        *_left_out(result.options, "worth a try"),
    )


def instead_of(plan: Plan) -> list[str]:
    """For a plan's verdict."""
    if (option := plan.alternative) is None:
        is_missed = plan.obstacle is not None and plan.scenario.settings.channel.direct
        allowed = " that the scenario allows" if (plan.scenario.settings.options or OptionsKeys()).leave_out else ""
        none = f"No other option{allowed} meets the target: `aerofresh options` shows what comes nearest."
        return [none] if is_missed else []
    found = option.with_margin
    assert found is not None and found.esa_s is not None
    unserved = f", and {counted(len(found.unserved), 'device')} unserved" if found.unserved else ""
    figures = f"with an ESA of {units.time_unit(found.esa_s, 1).text(found.esa_s, found.ci95_s)}{unserved}"
    if option.name == "as-is":
        return [f"The site needs no UAV: as it is, the direct link meets the target, {figures}."]
    return [
        f"The option {option.name} would meet the target, {figures}. It takes {what(option, plan.scenario)}. "
        "`aerofresh options` compares them all."
    ]


def unit_of(result: Options) -> units.Unit:
    """For seconds. It is the target's, so that every age can be read against it."""
    return units.time_unit(result.target_esa_s or result.target_worst_age_s or 0, 1)


def with_margin_phrase(result: Options) -> str:
    return f", with the margin of {result.margin_db:g} dB taken off" if result.margin_db else ""


def outcome(option: Option) -> str:
    return "met" if option.meets_target else "missed"


def in_brief(option: Option) -> str:
    """For a table's cell."""
    if option.scenario is None:
        return "not scored"
    settings = option.scenario.settings
    match option.name:
        case "spreading-factor" if settings.lorawan is not None:
            return f"SF{settings.lorawan.spreading_factor}"
        case "taller-mast":
            return f"{_mast_m(option.scenario):g} m"
        case "second-gateway":
            return f"{settings.base_stations[-1].height_m:g} m high"
        case "relay" if settings.uav.count > 1:
            return counted(settings.uav.count, "UAV")
        case "relay" if option.stations_m is not None:
            return "on a loop" if _flies(option) else f"at {option.stations_m[0, 0, 2]:.0f} m"
        case "surface":
            panel = counted(settings.ris.elements, "element")
            return panel if settings.uav.count == 1 else f"{settings.uav.count} x {panel}"
    return "no UAV"


def what(option: Option, given: Scenario) -> str:
    """What an option takes, as the object of a sentence."""
    assert option.scenario is not None
    scenario, settings = option.scenario, option.scenario.settings
    uavs = "a UAV" if settings.uav.count == 1 else f"{settings.uav.count} UAVs, each"
    match option.name:
        case "spreading-factor" if settings.lorawan is not None and given.settings.lorawan is not None:
            factor, now = settings.lorawan.spreading_factor, given.settings.lorawan.spreading_factor
            change = "as now" if factor == now else f"in place of {now}"
            return f"spreading factor {factor} on every device, {change}"
        case "taller-mast":
            height_m, now_m = _mast_m(scenario), _mast_m(given)
            masts = "a mast of" if len(scenario.base_stations_m) == 1 else "masts of at least"
            return f"{masts} {height_m:g} m, {'as now' if height_m == now_m else f'in place of {now_m:g} m'}"
        case "second-gateway":
            place_m, ground = scenario.base_stations_m[-1], scenario.surroundings.ground
            roof_m = 0 if ground is None else float(ground.building_at_m(place_m))
            place = phrases.place(scenario, [*place_m, settings.base_stations[-1].height_m])
            return f"another gateway, with its antenna {place}{f', on a roof of {roof_m:.0f} m' if roof_m else ''}"
        case "relay":
            return f"{uavs} with a relay, {_flight(option, scenario)}"
        case "surface":
            panel = f"{counted(settings.ris.elements, 'element')} ({panel_area_m2(settings):.2g} m²)"
            return f"{uavs} with a panel of {panel}, {_flight(option, scenario)}"
    return "no UAV and no other change"


def why_not(result: Options, option: Option) -> str:
    assert option.why_not is not None
    reasons = {
        "left out": "options.leave_out lists it.",
        "not LoRa": "only LoRa has a spreading factor, and the scenario has no [lorawan].",
        "mast limit": f"the mast is already at the limit of {result.max_mast_m:g} m, which options.max_mast_m sets.",
        "no place": "the map has no dry ground and no roof for it.",
        "own channel": "your own channel is the link through the UAV, and it is scored as the surface.",
        "own traffic": "it needs a longer slot, and your own activation model counts in slots of the present length.",
    }
    return option.fault or reasons[option.why_not]


def _mast_m(scenario: Scenario) -> float:
    return min(station.height_m for station in scenario.settings.base_stations)


def _flies(option: Option) -> bool:
    return option.stations_m is not None and np.ptp(option.stations_m, axis=1).max() >= _STILL_M


def _flight(option: Option, scenario: Scenario) -> str:
    assert option.stations_m is not None
    start = phrases.place(scenario, [*scenario.uav_m, scenario.settings.uav.start_altitude_m])
    if _flies(option):
        return f"flying {'a loop' if len(option.stations_m) == 1 else 'loops'} from {start}"
    return "hovering " + ", and ".join(phrases.place(scenario, own_m[0].tolist()) for own_m in option.stations_m)


def _found(result: Options, option: Option) -> str:
    found, unit, margin = option.with_margin, unit_of(result), with_margin_phrase(result)
    assert found is not None and found.esa_s is not None and found.worst_age_s is not None
    if not math.isfinite(found.worst_age_s):
        return f"no device is served{margin}"
    served = (
        f"{counted(len(found.unserved), 'device')} would be unserved" if found.unserved else "every device is served"
    )
    ages = f"the ESA is {unit.text(found.esa_s, found.ci95_s)}"
    if result.target_esa_s is not None:
        ages += f" (target {unit.rounded(result.target_esa_s)})"
    if result.target_worst_age_s is not None:
        stalest = unit.text(found.worst_age_s, found.worst_age_ci95_s)
        ages += f", and the stalest device's mean age {stalest} (target {unit.rounded(result.target_worst_age_s)})"
    return f"{served} and {ages}{margin}"


def _as_is(result: Options) -> list[str]:
    if (found := result["as-is"].with_margin) is None:
        return []
    if len(found.unserved) > result.allow_unserved or found.esa_s is None:
        return [f"As it is, {len(found.unserved):,} of {len(result.scenario.fleet.ids):,} would be unserved."]
    return [f"As it is, the ESA would be {unit_of(result).text(found.esa_s, found.ci95_s)}."]


def _left_out(options: Iterable[Option], hope: str) -> list[str]:
    if not (names := [option.name for option in options if option.why_not == "left out"]):
        return []
    verb, them = ("is", "it") if len(names) == 1 else ("are", "them")
    return [
        f"The scenario leaves out {' and '.join(names)}, which {verb} {hope}. To score {them}, empty options.leave_out."
    ]


def _remedy(result: Options, option: Option) -> str:
    found = option.with_margin
    assert found is not None and found.esa_s is not None and found.worst_age_s is not None
    if len(found.unserved) > result.allow_unserved:
        together = "Each option is scored alone: to combine two, run options again on the scenario of one."
        accept = f" To accept that many, pass --allow-unserved {len(found.unserved)}."
        return together + (accept if math.isfinite(found.worst_age_s) else "")
    pairs = (found.esa_s, result.target_esa_s), (found.worst_age_s, result.target_worst_age_s)
    if all(age_s <= (target_s or math.inf) for age_s, target_s in pairs):
        return "Its mean meets the target, but its 95% interval does not confirm that. Raise --frames."
    sooner = "It reaches the devices, so they must report more often or be polled sooner, or the target be relaxed."
    more_uavs = " More UAVs may do: try `aerofresh plan --solve-for uavs` on its scenario."
    return sooner if option.stations_m is None else sooner + more_uavs
