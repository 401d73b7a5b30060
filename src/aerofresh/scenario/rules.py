"""Rules that span several keys, checked before any file is opened."""

import math

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.scenario.aircraft import AIRFRAMES
from aerofresh.scenario.keys import FIELDS, IDEAL_ON_PAPER_KEYS, Keys, has_lorawan, validate, why_unused
from aerofresh.scenario.lorawan import EUROPEAN_BAND_MHZ, EUROPEAN_DUTY_CYCLE, least_slot_s, threshold_db
from aerofresh.scenario.schema import Settings
from aerofresh.scenario.wording import shown

LEGAL_CEILING_M = 120
GENERATED_FREQUENCY_MHZ = 868

PHYSICAL_DEFAULTS = {
    "channel.direct": True,
    "devices.height_m": 1.5,
    "uav.pointing_error_deg": 1,
    "uav.climb_m_per_s": 3,  # a mission file sets no rate of climb, and this is PX4's default (MPC_Z_V_AUTO_UP)
    "uav.acceleration_m_per_s2": 3,
    "uav.wind_m_per_s": 5,
    "uav.separation_m": 20,
    "uav.power_source": "battery",
}
_LISTENING_SLOTS = 1_000_000
REAL_RADIO_KEYS = ("channel.frequency_mhz", "channel.environment", "channel.noise_dbm", "channel.snr_threshold_db")


def settle(stated: Keys, source: str, *, own_channel: bool = False) -> Settings:
    """The settings that `stated` describes, with the defaults that depend on other keys."""
    settings = validate(implied_keys(stated) | stated, source)
    defaults = {} if settings.lorawan is None else _lorawan_defaults(settings)
    if settings.activation.model == "log" and settings.frame.continuous and not settings.activation.buffered:
        # Each device's clock must be listened for in turn, which takes far longer than to learn an activity.
        defaults["training.practice_slots"] = _LISTENING_SLOTS
    if defaults:
        settings = validate(implied_keys(stated) | defaults | stated, source)
    for key, value in stated.items():
        is_ideal = key in IDEAL_ON_PAPER_KEYS and value == FIELDS[key].default
        if not is_ideal and (reason := why_unused(key, settings)):
            raise InputError(f"{source}: {key} = {shown(value)} {reason}.")
    if settings.activation.model == "log" and not settings.activation.file:
        raise InputError(f'{source}: activation.model = "log" needs the log. Add activation.file = "reports.csv".')
    _check_polling(settings, source)
    _check_places(settings, source)
    if settings.uav.count == 0 and not settings.channel.direct:
        raise InputError(
            f"{source}: uav.count = 0 leaves only the direct link, which this scenario lacks. "
            'Use channel.model = "physical" with channel.direct = true.'
        )
    _check_altitudes(settings, source)
    if settings.devices.file:
        _check_real_site(settings, stated, source, own_channel)
    return settings


def implied_keys(stated: Keys) -> Keys:
    implied: Keys = {}
    if "activation.file" in stated:
        implied["activation.model"] = "log"
    if "frame.slots" not in stated and ("activation.file" in stated or stated.get("channel.model", "paper") != "paper"):
        implied["frame.continuous"] = True
    if stated.get("channel.model", "paper") != "paper":
        implied["uav.max_altitude_m"] = LEGAL_CEILING_M
        if "devices.file" not in stated:
            implied["channel.frequency_mhz"] = GENERATED_FREQUENCY_MHZ
            start_m = stated.get("uav.start_altitude_m")
            if isinstance(start_m, int | float) and start_m > LEGAL_CEILING_M:  # such a study has left the law aside
                del implied["uav.max_altitude_m"]
        implied |= PHYSICAL_DEFAULTS
        implied["uav.airframe"] = "small" if stated.keys() & {"uav.weight_n", "uav.battery_wh"} else "heavy"
    elif stated.get("uav.power_source", "unlimited") != "unlimited":
        implied["uav.airframe"] = "small"
    elif "uav.airframe" not in stated:
        implied["uav.weight_n"] = AIRFRAMES["small"]["weight_n"]
    is_logged = (implied | stated).get("activation.model") == "log"
    if is_class_a(stated):
        implied["activation.polled"] = False
    elif is_logged:
        if has_lorawan(stated) and stated.get("activation.polled", True):
            implied["activation.buffered"] = True  # a poll would hardly ever fall in the very slot of a report
        implied["activation.polled"] = (implied | stated).get("activation.buffered", False)
    return implied


def is_class_a(stated: Keys) -> bool:
    return has_lorawan(stated) and stated.get("lorawan.device_class", "A") == "A"


def _lorawan_defaults(settings: Settings) -> Keys:
    assert settings.lorawan is not None
    low_mhz, high_mhz = EUROPEAN_BAND_MHZ
    in_europe = low_mhz <= (settings.channel.frequency_mhz or 0) <= high_mhz
    of_radio = {"channel.snr_threshold_db": threshold_db(settings.lorawan.spreading_factor)}
    return (of_radio if settings.channel.is_physical else {}) | {
        "lorawan.duty_cycle": EUROPEAN_DUTY_CYCLE if in_europe else 1,
        "frame.slot_s": math.ceil(least_slot_s(settings)),
    }


def _check_polling(settings: Settings, source: str) -> None:
    activation, lorawan = settings.activation, settings.lorawan
    if lorawan is not None and lorawan.device_class == "A" and (activation.polled or activation.buffered):
        key = "activation.buffered" if activation.buffered else "activation.polled"
        raise InputError(
            f"{source}: {key} = true, but a LoRaWAN device of class A sends on its own clock and cannot be polled. "
            f'Set {key} = false, or lorawan.device_class = "C".'
        )
    if activation.buffered and not activation.polled:
        raise InputError(
            f"{source}: activation.buffered = true keeps a reading for a poll, but activation.polled = false. "
            "Change one."
        )
    if lorawan is not None and settings.frame.slot_s < (least_s := least_slot_s(settings)):
        needs = "a poll, its answer and the gateway's duty cycle need" if activation.polled else "an uplink takes"
        raise InputError(
            f"{source}: frame.slot_s = {settings.frame.slot_s:g} is too short: at spreading factor "
            f"{lorawan.spreading_factor}, {needs} {least_s:.7g} s. Set frame.slot_s = {math.ceil(least_s)}."
        )


def _check_places(settings: Settings, source: str) -> None:
    if any(other.position_m is None and other.latitude is None for other in settings.base_station.others):
        raise InputError(f"{source}: a base station has no position. Give each position_m, or latitude and longitude.")
    for name, place in (("uav", settings.uav), *(("base_station", station) for station in settings.base_stations)):
        if (place.latitude is None) != (place.longitude is None):
            raise InputError(f"{source}: {name}.latitude and {name}.longitude go together. Give both.")
        if place.latitude is not None and place.position_m is not None:
            raise InputError(f"{source}: [{name}] has both position_m and latitude and longitude. Keep one.")


def _check_altitudes(settings: Settings, source: str) -> None:
    uav = settings.uav
    low, high = uav.min_altitude_m, uav.max_altitude_m
    if low > high:
        raise InputError(f"{source}: uav.min_altitude_m = {low:g} is above uav.max_altitude_m = {high:g}. Change one.")
    if not low <= uav.start_altitude_m <= high:
        raise InputError(
            f"{source}: uav.start_altitude_m = {uav.start_altitude_m:g} is outside {low:g}..{high:g}. "
            "Start within that range, or change uav.min_altitude_m or uav.max_altitude_m."
        )
    step_m = min(uav.altitude_step_m, uav.climb_m_per_s * settings.frame.slot_s)
    if step_m > 0 and high - low > step_m * limits.MAX_ALTITUDE_LEVELS:
        cause = "uav.altitude_step_m" if step_m == uav.altitude_step_m else "uav.climb_m_per_s x frame.slot_s"
        raise InputError(
            f"{source}: steps of {step_m:g} m ({cause}) from {low:g} to {high:g} m make more than "
            f"{limits.MAX_ALTITUDE_LEVELS:,} altitude levels. Take longer steps, narrow the range with "
            "uav.min_altitude_m and uav.max_altitude_m, or hold the altitude with uav.climb_m_per_s = 0."
        )


def _check_real_site(settings: Settings, stated: Keys, source: str, own_channel: bool) -> None:
    missing = []
    if settings.base_station.position_m is None and settings.base_station.latitude is None:
        missing.append("base_station.position_m (or its latitude and longitude)")
    if "channel.model" not in stated and not own_channel:
        missing.append('channel.model ("physical" for planning, or "paper")')
    if settings.channel.is_physical:
        missing += [key for key in REAL_RADIO_KEYS if key not in stated]
    if missing:
        raise InputError(
            f"{source}: devices.file describes a real site, where the paper's values would be guesses. "
            f"State {', '.join(missing)}, or let `aerofresh init` write the scenario."
        )
