"""Pick the device with the highest score, or one for each of several UAVs, and spread their polls over the fleet."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, Shaped

from aerofresh.arrays import Array

_FEW_DEVICES = 10  # up to here XLA unrolls a reduction over pairs, and runs it for many frames at once


def best_device(scores: Array) -> Array:
    """The first device with the highest score, or -1 if none is above 0."""
    count = len(scores)
    # On a CPU, both ways are several times faster than `argmax`, each on its side of the limit.
    if count <= _FEW_DEVICES:
        return jax.lax.reduce((scores, jnp.arange(count)), (jnp.float32(0), jnp.int32(-1)), _better, (0,))[1]
    best = scores.max()
    from_end = jnp.where(scores == best, count - jnp.arange(count, dtype=jnp.float32), 1).max()
    return jnp.where(best > 0, count - from_end.astype(jnp.int32), -1)


def best_devices(scores: Float[Array, "*U M"]) -> Int[Array, "*U"]:
    """A different device for each UAV, or -1, with a high sum of scores. The work is in proportion to U x M.

    The UAVs choose in order of their regret, which is how much worse their second choice is (Vogel's approximation).
    That is optimal for two UAVs, and for any number that give the same scores. Pairs then swap where that pays.
    No score may be negative, and 0 rules a device out.
    """
    if scores.ndim == 1:
        return best_device(scores)
    uavs, devices = jnp.arange(len(scores)), jnp.arange(scores.shape[1])
    first = jax.vmap(best_device)(scores)
    regret = scores.max(axis=1) - jnp.where(devices == first[:, None], 0, scores).max(axis=1)

    def choose(chosen: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], None]:
        regret, device, is_free = chosen
        is_next = uavs == (uav := regret.argmax())
        best = best_device(scores[uav] * is_free)
        return (jnp.where(is_next, -1, regret), jnp.where(is_next, best, device), is_free & (devices != best)), None

    device = jax.lax.scan(choose, (regret, first, devices >= 0), length=len(scores))[0][1]
    if len(scores) == 2:
        return device
    value = scores[:, device] * (device >= 0)  # to each UAV, of each one's choice
    gain = value - jnp.diag(value)[:, None]
    partner = jax.vmap(best_device)(gain + gain.T)
    swapped = jnp.where((partner >= 0) & (partner[partner] == uavs), partner, uavs)
    return jnp.where(value[uavs, swapped] > 0, device[swapped], -1)


def by_device(values: Shaped[Array, "*U"], device: Int[Array, "*U"], devices: int) -> Shaped[Array, "*M"]:
    """What several UAVs know of their polls, as one value for each device, which is 0 where it was not polled.

    One UAV's value stands for the whole fleet as it is, which spares the work for all the other devices.
    """
    if jnp.ndim(device) == 0:
        return values
    return jnp.zeros(devices, values.dtype).at[device].max(values, mode="drop", wrap_negative_indices=False)


def is_chosen(device: Int[Array, "*U"], devices: int) -> Bool[Array, "M"]:
    return jnp.arange(devices) == device if jnp.ndim(device) == 0 else by_device(device >= 0, device, devices)


def _better(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of two (score, device) pairs."""
    other_wins = (other[0] > one[0]) | ((other[0] == one[0]) & (other[1] < one[1]))
    return jnp.maximum(one[0], other[0]), jnp.where(other_wins, other[1], one[1])
