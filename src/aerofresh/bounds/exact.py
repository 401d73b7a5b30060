"""The optimum of a small fleet, by backward induction over all its devices' ages together.

Equation numbers are those of docs/methods.md. Axes: N slots and M devices.
"""

from typing import NoReturn

import numpy as np
from jaxtyping import Float

from aerofresh import limits
from aerofresh.bounds.ceiling import can_move, success_ceiling
from aerofresh.errors import InputError
from aerofresh.scenario.model import Scenario
from aerofresh.world import Site
from aerofresh.world.flight import UP

_SAME_PROB = 1e-6


def optimum(scenario: Scenario, site: Site) -> float:
    """The least ESA of any policy. `site` is in float64."""
    _check_model(scenario, site)
    activity = scenario.fleet.rhythm["activity"].astype(np.float32)  # as the simulation and the bound have it
    weight = site.weight / site.device_count
    slots = int(site.slots)
    matters = (activity * weight * success_ceiling(site).highest) > 0
    _check_size(int(matters.sum()), slots)
    if not matters.any():
        return (slots + 1) / 2
    site = site._replace(weight=weight, battery=None).only(matters)
    return (slots + 1) / 2 - _best_value(_success_on_best_route(site) * activity[matters], site.weight) / slots


def _refuse(reason: str, remedy: str) -> NoReturn:
    raise InputError(f"No exact optimum: {reason}. {remedy}, or leave out --exact to get the lower bound.")


def _check_model(scenario: Scenario, site: Site) -> None:
    settings = scenario.settings
    if site.link_varies and hasattr(scenario.own_channel, "true_snr_db"):
        _refuse("your link's true SNR varies", "Use a link without true_snr_db")
    if site.uav_count > 1:
        _refuse("it searches the polls of one UAV", "Set uav.count = 1")
    if scenario.own_activation is not None or settings.activation.model != "bernoulli":
        model = "your own function" if scenario.own_activation else settings.activation.model
        _refuse(f"it needs bernoulli activation, and this is {model}", 'Set activation.model = "bernoulli"')
    if settings.activation.buffered:
        _refuse("buffered readings are hidden state", "Set activation.buffered = false")
    if scenario.uplink_gap_slots > 1:
        _refuse("a rest after a lost uplink is hidden state", "Set lorawan.duty_cycle = 1")
    if site.limits.travel_m is not None:
        _refuse("it cannot search all routes", "Set uav.speed_m_per_s = 0")
    if np.ptp(success_ceiling(site).success_prob, axis=1).max() > _SAME_PROB:
        remedy = 'Set channel.environment = "open" and channel.direct = false, with a UAV that stays high'
        _refuse("with blockage or shadowing every frame is a different problem", remedy)
    if site.overhears:
        _refuse("it needs devices that are polled", "Set activation.polled = true")
    if site.battery is not None and site.slots * site.slot_s > (scenario.aircraft.cycle_s or 0) / 2:
        _refuse("it cannot choose when to land", 'Set uav.power_source = "unlimited"')
    if can_move(site._replace(battery=None)) and not site.has_ceiling:
        _refuse("it cannot search all altitudes of your own channel", "Set uav.climb_m_per_s = 0")


def _check_size(devices: int, slots: int) -> None:
    def fits(devices: int, slots: int) -> bool:
        states = max(slots, 2) ** min(devices, 64)
        return states <= limits.MAX_EXACT_STATES and states * slots <= limits.MAX_EXACT_STEPS

    if not fits(devices, slots):
        most_devices = max(count for count in range(64) if fits(count, slots))
        most_slots = next(count for count in range(1, slots + 1) if not fits(devices, count)) - 1
        _refuse(
            f"{devices:,} devices within reach over {slots:,} slots have too many combinations of ages",
            f"Use at most {most_devices} devices" + (f" or frame.slots = {most_slots}" if most_slots > 1 else ""),
        )


def _success_on_best_route(site: Site) -> Float[np.ndarray, "N M"]:
    """The success probabilities on a route that is the best for every device in every slot, and so optimal."""
    slots, start_m = int(site.slots), site.start_m[2]
    if not can_move(site):
        return np.tile(site.mean_success_prob(site.start_m), (slots, 1))
    ceiling = success_ceiling(site, every_slot=True)
    climbed_m = np.arange(len(ceiling.success_prob)) * site.limits.climb_m * (site.limits.acceleration_m is None)
    for target_m in (start_m, *np.geomspace(site.limits.min_altitude_m, site.limits.max_altitude_m, 64)):
        altitude_m = start_m + np.clip(target_m - start_m, -climbed_m, climbed_m)
        success_prob = site.mean_success_prob(altitude_m[:, None] * UP)
        if (success_prob >= ceiling.success_prob[:, 0] - _SAME_PROB).all():
            return success_prob[ceiling.stage]
    _refuse("no one altitude is provably the best for every device", "Set uav.climb_m_per_s = 0")


def _best_value(delivery_prob: Float[np.ndarray, "N M"], weight: Float[np.ndarray, "M"]) -> float:
    """The highest expected sum of weighted generation times (Eq. B25). Each axis is one device's generation time.

    The induction keeps the limit of one poll a slot. With H(tau) = sum of w tau + J_{n+1}(tau), and p for
    `delivery_prob`:

        J_n(tau) = H(tau) + max over i of p_i(n) (H(tau with tau_i = n) - H(tau))
    """
    slots, devices = delivery_prob.shape
    value = np.zeros((slots,) * devices)
    for slot in range(slots - 1, 0, -1):
        for device in range(devices):
            value += (weight[device] * np.arange(slot + 1)).reshape(-1, *[1] * (devices - 1 - device))
        earlier = [slice(slot)] * devices
        unserved = value[tuple(earlier)]
        advantage = np.zeros(unserved.shape)
        for device in range(devices):
            served = value[(*earlier[:device], slice(slot, None), *earlier[device + 1 :])]
            np.maximum(advantage, delivery_prob[slot, device] * (served - unserved), out=advantage)
        value = unserved + advantage
    return value.item()
