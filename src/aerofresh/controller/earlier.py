"""The scenario that an earlier release ran, for a state that it saved.

A state is matched to its scenario by a hash. Since then keys have been added, defaults have changed and two built-in
scenarios have been redrawn. A state that matches what its scenario meant then goes on under that meaning.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aerofresh.errors import InputError
from aerofresh.scenario import load_scenario
from aerofresh.scenario.aircraft import INSTANT_M_PER_S2
from aerofresh.scenario.keys import IDEAL_ON_PAPER_KEYS, flatten
from aerofresh.scenario.model import Scenario

_BUILT_INS = Path(__file__).with_name("earlier_built_ins")
_DEFAULT_FRAME_SLOTS, _GENERATED_CEILING_M = 120, 1000
_LATER_KEYS = IDEAL_ON_PAPER_KEYS | {"uav.airframe", "uav.acceleration_m_per_s2", "base_station.direct_loss_db"}
_PHYSICAL_KEYS = {
    "ris.mount": "gimbal",
    "channel.direct": False,
    "devices.height_m": 0,
    "uav.weight_n": 20,
    "uav.climb_m_per_s": 10,
    "uav.pointing_error_deg": 0,
    "uav.wind_m_per_s": 0,
    "uav.acceleration_m_per_s2": INSTANT_M_PER_S2,
    "uav.power_source": "unlimited",
}


class Earlier(NamedTuple):
    scenario: Scenario
    framed: Scenario | None  # where it was saved by a release that knew no continuous service


def earlier_meaning(scenario: Scenario, fingerprint: str | None) -> Earlier | None:
    """None if no earlier meaning has this fingerprint."""
    with suppress(InputError):  # such as a log that is shorter than a frame
        for earlier in _meanings(scenario):
            if _fingerprint(earlier) == fingerprint:
                return Earlier(earlier, None)
            if earlier.service is not None and "frame.continuous" not in earlier.stated:
                framed = load_scenario(earlier, {"frame.slots": _DEFAULT_FRAME_SLOTS})
                if _fingerprint(framed) == fingerprint:
                    return Earlier(earlier, framed)
    return None


def _meanings(scenario: Scenario) -> list[Scenario]:
    candidates = [scenario]
    if (path := _BUILT_INS / f"{scenario.name}.toml").exists():
        built_in = load_scenario(scenario.name).stated
        changes = {key: value for key, value in scenario.stated.items() if built_in.get(key) != value}
        own = {"activation": scenario.own_activation, "channel": scenario.own_channel}
        candidates.append(load_scenario(path, changes, **own))  # type: ignore[arg-type]
    return [_with_earlier_defaults(one) for one in candidates if not one.stated.keys() & _LATER_KEYS]


def _with_earlier_defaults(scenario: Scenario) -> Scenario:
    unstated = {key: value for key, value in _PHYSICAL_KEYS.items() if key not in scenario.stated}
    if "devices.file" not in scenario.stated and "uav.max_altitude_m" not in scenario.stated:
        unstated["uav.max_altitude_m"] = _GENERATED_CEILING_M
    if scenario.calibration is not None:
        unstated["activation.signal_column"] = "none"
    return load_scenario(scenario, unstated) if scenario.settings.channel.is_physical else scenario


def _fingerprint(scenario: Scenario) -> str:
    keys = flatten(scenario.resolved())
    keys.pop("activation.signal_column", None)
    return scenario.fingerprint_with({key: value for key, value in keys.items() if key not in _LATER_KEYS})
