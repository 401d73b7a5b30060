"""The devices' radio: from the user, from a log's uplinks, or as is usual for LoRa."""

import numpy as np

from aerofresh.errors import InputError
from aerofresh.io.readers.records import LoggedRadio
from aerofresh.io.starter import LABEL
from aerofresh.scenario.keys import Keys, validate, why_unused
from aerofresh.scenario.listing import Listing
from aerofresh.scenario.lorawan import SPREADING_FACTORS, threshold_db
from aerofresh.scenario.wording import listed, shown

# LoRa at 125 kHz with a 6 dB noise figure, on Europe's default channels.
RADIOS: dict[str, Keys] = {
    f"lora-sf{factor}": {
        "lorawan.spreading_factor": factor,
        "channel.frequency_mhz": 868,
        "devices.power_dbm": 14,
        "channel.noise_dbm": -117,
        "channel.snr_threshold_db": threshold_db(factor),
    }
    for factor in SPREADING_FACTORS
}


def radio_keys(name: str) -> Keys:
    if name.lower() not in RADIOS:
        raise InputError(f"There is no radio {shown(name)}. Use {', '.join(RADIOS)}, or --set the radio's own keys.")
    return RADIOS[name.lower()]


def with_radio(keys: Keys, radio: str | None, logged: LoggedRadio, listing: Listing, notes: list[str]) -> Keys:
    """What the user states comes first, then what the log's uplinks tell, and then what is usual for LoRa."""
    settings = validate(keys, LABEL)
    if radio:
        keys = {"lorawan.spreading_factor": radio_keys(radio)["lorawan.spreading_factor"]} | keys
    # The paper's channel has no frequency.
    taken = {key: value for key, value in logged.keys.items() if key not in keys and not why_unused(key, settings)}
    if _wants_polls(keys) and taken.get("lorawan.device_class") == "A":
        del taken["lorawan.device_class"]
    if taken:
        values = listed(f"{key} = {value}" for key, value in taken.items())
        notes.append(f"From the log's uplinks: {values}.")
    if varying := [key for key in logged.varying if key in taken]:
        notes.append(f"The uplinks differ in {listed(varying)}. Every device gets the most common value.")
    keys = taken | keys
    if (lorawan := validate(keys, LABEL).lorawan) is None or "lorawan.spreading_factor" not in keys:
        return keys
    usual = RADIOS[f"lora-sf{lorawan.spreading_factor}"]
    if settings.channel.is_physical and "channel.frequency_mhz" not in keys and _is_in_915_mhz_region(listing):
        usual = usual | {"channel.frequency_mhz": 915}
        notes.append("The site is in the Americas, Australia or New Zealand, so LoRa is taken to use 915 MHz.")
    return {key: value for key, value in usual.items() if not why_unused(key, settings)} | keys


def _is_in_915_mhz_region(listing: Listing) -> bool:
    if not listing.geographic:
        return False
    latitude, longitude = np.median(np.nan_to_num(listing.points), axis=0)
    return bool(-170 < longitude < -32 or (latitude < -10.5 and longitude > 112))


def _wants_polls(keys: Keys) -> bool:
    return bool(keys.get("activation.polled") or keys.get("activation.buffered"))


def with_class(keys: Keys, notes: list[str]) -> Keys:
    if "lorawan.device_class" not in keys:
        keys = keys | {"lorawan.device_class": "C" if _wants_polls(keys) else "A"}
        notes.append(f"Nothing gives the devices' LoRaWAN class, so class {keys['lorawan.device_class']} is assumed.")
    if keys["lorawan.device_class"] == "A":
        notes.append(
            "Devices of class A send on their own clocks, and are neither polled nor buffered. "
            "If yours can be polled, add --set lorawan.device_class=C."
        )
    elif keys.get("activation.polled", True):
        keys = {"activation.polled": True, "activation.buffered": True} | keys
    return keys
