"""What an aircraft can carry, the wind that it can bear, and the power that it draws."""

import math
from typing import Any, Literal, NamedTuple

from aerofresh.scenario.schema import Settings

GRAVITY_M_PER_S2 = 9.81
RESERVE_SHARE = 0.2  # of the battery, which is left on landing
INSTANT_M_PER_S2 = 1000  # from this acceleration on, turns take neither time nor energy
# The rotors are the two parameter sets of Zeng, Xu and Zhang. The batteries and payloads are our assumptions.
AIRFRAMES = {
    "small": {"weight_n": 20, "disc_m2": 0.503, "tip_m_per_s": 120, "drag_ratio": 0.6}
    | {"battery_wh": 100, "max_payload_kg": 1},
    "heavy": {"weight_n": 100, "disc_m2": 0.79, "tip_m_per_s": 200, "drag_ratio": 0.3}
    | {"battery_wh": 800, "max_payload_kg": 5},
}

_AIR_KG_PER_M3 = 1.225
_PROFILE_DRAG, _SOLIDITY, _INDUCED_CORRECTION = 0.012, 0.05, 0.1
_PLATE_DRAG = 1.2
_MOST_TILT_DEG = 30
_LANDING_M_PER_S = 3.0  # autopilots take off and land no faster, whatever the aircraft could do
_FEWEST_SORTIE_SLOTS = 8

Unflyable = Literal["payload", "wind", "battery"]


def _sqrt(value: Any) -> Any:
    return value**0.5


class Rotorcraft(NamedTuple):
    """An airframe with its load. The method uses only arithmetic, so it takes numbers and any kind of array."""

    weight_n: Any
    disc_m2: Any
    tip_m_per_s: Any
    drag_ratio: Any  # of the fuselage
    sail_m2: Any  # the area that the panel shows to the worst wind
    wind_m_per_s: Any

    def drag_n(self, airspeed_m_per_s: Any) -> Any:
        """Of the panel."""
        return _PLATE_DRAG * _AIR_KG_PER_M3 / 2 * self.sail_m2 * airspeed_m_per_s**2

    def power_w(
        self, speed_m_per_s: Any = 0.0, climb_m_per_s: Any = 0.0, acceleration_m_per_s2: Any = 0.0, sqrt: Any = _sqrt
    ) -> Any:
        """Zeng, Xu and Zhang (2019), with the thrust in place of the weight, and what the climb adds to a hover.

        The wind is against the aircraft and gives it no lift. A descent costs as much as level flight.
        JAX arrays need JAX's `sqrt`, which is several times as fast there as a power of one half.
        """
        sideways_n = self.drag_n(speed_m_per_s + self.wind_m_per_s)
        sideways_n += self.weight_n / GRAVITY_M_PER_S2 * acceleration_m_per_s2
        thrust_n = sqrt(self.weight_n**2 + sideways_n**2)
        blades_kg_per_m = _AIR_KG_PER_M3 * _SOLIDITY * self.disc_m2
        profile_w = _PROFILE_DRAG * blades_kg_per_m * self.tip_m_per_s**3 / 8
        downwash_m_per_s = sqrt(thrust_n / (2 * _AIR_KG_PER_M3 * self.disc_m2))
        induced_w = (1 + _INDUCED_CORRECTION) * thrust_n * downwash_m_per_s
        forward = speed_m_per_s**2 / (2 * downwash_m_per_s**2)
        upward = climb_m_per_s * (climb_m_per_s > 0) / (2 * downwash_m_per_s)
        return (
            profile_w * (1 + 3 * speed_m_per_s**2 / self.tip_m_per_s**2)
            + induced_w * (1 / sqrt(sqrt(1 + forward**2) + forward) + upward + sqrt(1 + upward**2) - 1)
            + self.drag_ratio * blades_kg_per_m * speed_m_per_s**3 / 2
        )


class Aircraft(NamedTuple):
    """One that cannot be flown is simulated as an ideal one, without wind, inertia or battery."""

    rotorcraft: Rotorcraft
    payload_kg: float | None  # unknown on the paper's channel, where a panel has no size, unless it is stated
    max_payload_kg: float | None
    strongest_wind_m_per_s: float  # in which it can still hover
    usable_j: float | None  # of one battery
    unflyable: Unflyable | None
    speed_m_per_s: float  # the stated one, as far as a tether and the wind allow
    climb_m_per_s: float  # the fastest in any part of a sortie
    landing_m_per_s: float  # and of the take-off
    acceleration_m_per_s2: float | None
    cycle_s: float | None  # from one take-off to the next if it hovers at its start; None where it never lands

    def endurance_s(self, power_w: float) -> float | None:
        return None if self.usable_j is None or self.payload_kg is None or not power_w else self.usable_j / power_w


def panel_area_m2(settings: Settings) -> float | None:
    """Its elements are half a wavelength apart."""
    return settings.ris.elements * (settings.channel.wavelength_m / 2) ** 2 if settings.channel.is_physical else None


def aircraft_of(settings: Settings) -> Aircraft:
    uav, ris, area_m2 = settings.uav, settings.ris, panel_area_m2(settings)
    # The paper's aircraft has the small rotor, and only such a battery and payload as are stated.
    frame: dict[str, Any] = AIRFRAMES[uav.airframe or "small"] | (
        {} if uav.airframe else {"battery_wh": None, "max_payload_kg": None}
    )
    frame = {name: usual if getattr(uav, name) is None else getattr(uav, name) for name, usual in frame.items()}
    payload_kg: float | None
    if uav.payload == "relay":
        payload_kg, sail_m2 = uav.relay_mass_kg, 0.0
    else:
        payload_kg = ris.mass_kg if ris.mass_kg is not None or area_m2 is None else area_m2 * ris.kg_per_m2
        sail_m2 = 0.0 if area_m2 is None or ris.mount == "level" else area_m2  # the others may stand upright
    weight_n = frame["weight_n"] + (payload_kg or 0) * GRAVITY_M_PER_S2
    rotor = (frame[name] for name in ("disc_m2", "tip_m_per_s", "drag_ratio"))
    rotorcraft = Rotorcraft(*map(float, (weight_n, *rotor, sail_m2, uav.wind_m_per_s)))
    most_drag_n = weight_n * math.tan(math.radians(_MOST_TILT_DEG))
    strongest_m_per_s = math.sqrt(most_drag_n / rotorcraft.drag_n(1)) if sail_m2 else math.inf

    has_reserve = settings.channel.is_physical or uav.power_source != "unlimited"
    usable_j = frame["battery_wh"] and 3600 * frame["battery_wh"] * (1 - RESERVE_SHARE * has_reserve)
    climb_m_per_s = uav.climb_m_per_s or _LANDING_M_PER_S
    landing_m_per_s = min(climb_m_per_s, _LANDING_M_PER_S)
    aloft_s = climb_s = uav.start_altitude_m / landing_m_per_s
    if uav.power_source in ("battery", "relief"):
        aloft_s += (usable_j - climb_s * rotorcraft.power_w(0.0, landing_m_per_s)) / rotorcraft.power_w()

    unflyable: Unflyable | None = None
    if frame["max_payload_kg"] is not None and (payload_kg or 0) > frame["max_payload_kg"] + 1e-9:
        unflyable = "payload"
    elif uav.wind_m_per_s > strongest_m_per_s:
        unflyable = "wind"
    elif uav.power_source in ("battery", "relief") and aloft_s < 3 * climb_s:
        unflyable = "battery"
    unflyable = unflyable if uav.count else None
    is_real = uav.count > 0 and unflyable is None
    speed_m_per_s = uav.speed_m_per_s if uav.count and uav.power_source != "tether" else 0.0
    has_inertia = (uav.acceleration_m_per_s2 or INSTANT_M_PER_S2) < INSTANT_M_PER_S2
    # Where a slot outlasts both the swap and much of a sortie, its poll can be made while the aircraft is up.
    slot_s = settings.frame.slot_s
    swaps_within_slot = uav.swap_s <= slot_s and aloft_s < _FEWEST_SORTIE_SLOTS * slot_s
    lands = is_real and uav.power_source == "battery" and not swaps_within_slot
    return Aircraft(
        rotorcraft=rotorcraft,
        payload_kg=payload_kg,
        max_payload_kg=frame["max_payload_kg"],
        strongest_wind_m_per_s=strongest_m_per_s,
        usable_j=None if uav.power_source == "tether" else usable_j,
        unflyable=unflyable,
        speed_m_per_s=min(speed_m_per_s, strongest_m_per_s - uav.wind_m_per_s) if is_real else speed_m_per_s,
        climb_m_per_s=climb_m_per_s,
        landing_m_per_s=landing_m_per_s,
        acceleration_m_per_s2=uav.acceleration_m_per_s2 if is_real and has_inertia else None,
        cycle_s=aloft_s + uav.swap_s if lands else None,
    )
