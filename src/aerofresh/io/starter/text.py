"""The scenario as a commented file, signed so that an edited one is never replaced."""

import hashlib
import os
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aerofresh.io.starter.questions import ENVIRONMENTS
from aerofresh.scenario.keys import PATH_KEYS, as_written, flatten
from aerofresh.scenario.model import Scenario
from aerofresh.scenario.toml_text import toml_text

_SIGNATURE = "# Written by aerofresh init, which never replaces this file once it is edited: "
_UNWRITTEN = (
    *("training.", "frame.continuous", "channel.direct", "uav.weight_n", "uav.position_m", "uav.latitude"),
    *("uav.longitude", "uav.count", "uav.relay_", "uav.pointing_error_deg", "uav.acceleration_m_per_s2"),
    "uav.charge_s",
)
# These defaults follow the channel's model. They are shown as comments, so that they still do under --set.
_SHOWN_DEFAULTS = ("devices.height_m", "uav.climb_m_per_s", "uav.airframe", "uav.wind_m_per_s", "uav.power_source")
_COMMENTS = {
    "frame.slots": "ages start at 0 in each frame; leave it out for continuous service",
    "frame.continuous": "ages never restart",
    "frame.slot_s": "the time for one uplink, and for its poll if there is one",
    "devices.power_dbm": "transmit power",
    "devices.exclude": "ids to leave out",
    "activation.buffered": "true: a device keeps its latest reading for a poll; false: it answers only while awake",
    "activation.polled": "false: a device sends on its own clock, and a surface carries that only if aimed at it",
    "devices.height_m": "of the antennas, above the ground",
    "lorawan.spreading_factor": "sets the airtime; channel.snr_threshold_db goes with it",
    "lorawan.device_class": '"A" sends on its own clock; "B" and "C" can be polled',
    "lorawan.payload_bytes": "of one reading, without LoRaWAN's 13",
    "lorawan.duty_cycle": "the share of time for which a device may send: 0.01 in Europe",
    "activation.awake_slots": "slots for which a device is awake",
    "activation.train_share": "policies learn on this share of the log, and are scored on the rest",
    "uav.start_altitude_m": "over the middle of the devices, unless a position is given here",
    "uav.max_altitude_m": "120 is the usual legal ceiling",
    "uav.climb_m_per_s": "and descent; as your autopilot is set",
    "uav.speed_m_per_s": "above 0, the UAV may fly a route",
    "uav.payload": '"relay" is lighter and mostly reaches farther; "surface" is the panel of [ris]',
    "uav.airframe": '"heavy" lifts 5 kg, and "small" 1 kg',
    "uav.wind_m_per_s": "the strongest in which it must fly",
    "uav.power_source": 'or "relief" (a second UAV takes over), or "tether"',
    "uav.swap_s": "on the ground between sorties",
    "ris.elements": "for a surface only; a guess: `aerofresh plan --solve-for elements` finds the number",
    "ris.kg_per_m2": "the panel's mass; ris.mass_kg replaces it",
    "ris.mount": '"fixed" steers by its phases; "gimbal" turns for each device; "level" faces straight down',
    "ris.loss_db": "the panel's hardware loss",
    "base_station.height_m": "a guess: the antenna's height above the ground",
    "base_station.extra_loss_db": "your own margin on the hop from the UAV",
    "channel.rician_k_db": "fading: device hop, base station hop",
    "channel.noise_dbm": "in the receiver's bandwidth, with its noise figure",
    "channel.snr_threshold_db": "the least SNR that the receiver decodes",
    "channel.frequency_mhz": "LoRa uses 868 in Europe, and 915 in the Americas and Australia",
    "channel.environment": ", ".join(ENVIRONMENTS),
}


def scenario_text(scenario: Scenario, notes: Sequence[str], folder: Path) -> str:
    keys = {
        key: value
        for key, value in flatten(scenario.resolved()).items()
        if key in scenario.stated or not key.startswith(_UNWRITTEN)
    }
    for key in keys.keys() & PATH_KEYS:
        if keys[key].startswith("builtin:"):
            continue
        path = Path(keys[key]).parent.resolve() / Path(keys[key]).name
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            path = Path(os.path.relpath(path, folder))
        keys[key] = path.as_posix()
    printable = ("".join(filter(str.isprintable, note)) for note in notes)
    remarks = [f"# {line}\n" for note in printable for line in textwrap.wrap(note, 110, break_on_hyphens=False)]
    defaults = [key for key in _SHOWN_DEFAULTS if key not in scenario.stated]
    return _signed("".join(remarks) + "\n" + _commented_out(toml_text(as_written(keys), _COMMENTS), defaults))


def _commented_out(text: str, keys: Sequence[str]) -> str:
    lines, section = [], ""
    for line in text.split("\n"):
        section = line.strip("[]") if line.startswith("[") else section
        lines.append(f"# {line}" if f"{section}.{line.partition(' = ')[0]}" in keys else line)
    return "\n".join(lines)


def _signed(body: str) -> str:
    return f"{_SIGNATURE}{hashlib.sha256(body.encode(errors='replace')).hexdigest()[:12]}\n{body}"


def is_unedited(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as stream:
        first_line = stream.readline(200)
        return first_line.startswith(_SIGNATURE) and _signed(stream.read()).startswith(first_line)
