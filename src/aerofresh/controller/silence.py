"""Back off from devices that have stopped answering.

Live, a dead device's age grows without end, and under most policies it would win every poll. Nothing here acts before
a device has failed as many polls as a frame or a run has slots, so no simulated one would have gone differently.
"""

from typing import NamedTuple

import jax.numpy as jnp

from aerofresh.arrays import Array
from aerofresh.policies.choose import by_device, is_chosen
from aerofresh.radio.link import NO_LINK_DB
from aerofresh.world import Action, Outcome, Site

_MOST_DOUBLINGS = 20  # past the longest frame


class Silence(NamedTuple):
    """Per device. After each further failure it is hidden for a pause, which about doubles with every frame's worth."""

    failures: Array  # polls in a row
    rest_slots: Array

    def hiding(self, snr_db: Array) -> Array:
        return jnp.where(self.rest_slots > 0, NO_LINK_DB, snr_db)

    def after(self, played_slots: Array, action: Action, outcome: Outcome) -> "Silence":
        devices = len(self.failures)
        polled, delivered = is_chosen(action.device, devices), by_device(outcome.delivered, action.device, devices)
        one_more = jnp.minimum(self.failures + 1, _MOST_DOUBLINGS * played_slots)
        failures = jnp.where(polled, one_more * ~delivered, self.failures)
        rest_slots = jnp.minimum((1 << failures // played_slots) - 1, played_slots)
        return Silence(failures, jnp.where(polled, rest_slots, jnp.maximum(self.rest_slots - 1, 0)))


def no_silence(site: Site) -> Silence:
    return Silence(*jnp.zeros((2, site.device_count), jnp.int32))
