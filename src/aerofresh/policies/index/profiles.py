"""Activity that follows the time of day, as each hour's share of the activity in the device's busiest hour."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from aerofresh.arrays import Array, Scalar
from aerofresh.policies.index.evidence import Runs

_HOURS = 24
_PRIOR_WAKINGS = 4  # in each hour, which pull a profile towards the fleet's, and the fleet's towards a flat one
_LEAST_GAIN = 0.02  # in log-likelihood for each slot awake, on days that the profile was not fitted to


class Profile(NamedTuple):
    """The share of a device's activity that is left in each of H equal parts of a day, counted from clock 0."""

    part_slots: Scalar
    shares: Float[Array, "H M"]

    def at(self, clock: Scalar) -> Float[Array, "M"]:
        return jnp.asarray(self.shares)[(clock / self.part_slots).astype(jnp.int32) % len(self.shares)]


def fit_profile(runs: Runs, devices: int, hour_slots: float) -> Profile | None:
    """By two-fold cross-validation over alternate days. A device that gains nothing by a profile has a flat one."""
    if hour_slots < 1:
        return None
    awake_slots, watched_slots = (
        _by_hour(runs, weight, devices, hour_slots) for weight in (runs.awake, runs.success_prob)
    )
    gains = []
    for fitted, held_out in ((0, 1), (1, 0)):
        relative = _relative_activity(awake_slots[fitted], watched_slots[fitted])
        # The Poisson likelihood ratio given the held-out total, so that a change of level is no evidence.
        mean = np.average(relative, 0, watched_slots[held_out] + 1e-9)
        gain = (awake_slots[held_out] * np.log(relative / mean)).sum(axis=0)
        gains.append(gain > _LEAST_GAIN * awake_slots[held_out].sum(axis=0) + 1)
    if not (is_daily := gains[0] & gains[1]).any():
        return None
    relative = _relative_activity(awake_slots.sum(axis=0), watched_slots.sum(axis=0))
    return Profile(np.float32(hour_slots), np.where(is_daily, relative / relative.max(axis=0), 1))


def _relative_activity(awake_slots: Float[Array, "H M"], watched_slots: Float[Array, "H M"]) -> Float[Array, "H M"]:
    """Each hour's activity over the device's mean: the mean of a gamma posterior."""
    expected = watched_slots * awake_slots.sum(axis=0) / (watched_slots.sum(axis=0) + 1e-9)
    fleet = (awake_slots.sum(axis=1) + _PRIOR_WAKINGS) / (expected.sum(axis=1) + _PRIOR_WAKINGS)
    return (awake_slots + _PRIOR_WAKINGS) / (expected + _PRIOR_WAKINGS / fleet[:, None])


def _by_hour(runs: Runs, weight: Array, devices: int, hour_slots: float) -> Float[Array, "2 H M"]:
    """The weighted slots of the runs in each hour of the even days, and of the odd days."""
    hours = 2 * _HOURS
    total = np.zeros((devices, hours))
    for sign, clock in ((-1, runs.start), (1, runs.start + runs.length)):
        # Up to this clock, every hour has passed `laps` times, and the earlier ones once more.
        laps, hour = np.divmod(clock / hour_slots, hours)
        cell, signed = runs.device * hours + hour.astype(int), sign * weight.astype(float)
        ending, part = (np.bincount(cell, signed * one, total.size).reshape(total.shape) for one in (1, hour % 1))
        later = ending.sum(axis=1, keepdims=True) - ending.cumsum(axis=1)
        total += runs.total(signed * laps, devices)[:, None] + later + part
    return (total.T * hour_slots).clip(min=0).reshape(2, _HOURS, devices)
