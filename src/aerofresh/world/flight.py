"""How the UAV may move. Lengths are per slot, and altitudes are above the ground beneath the UAV.

With inertia, a move is made only if the UAV could brake to a stop after it without breaking a limit. If not, it brakes
now, which the slot before has shown to be safe. No action can therefore lead it anywhere that it may not be.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from aerofresh.arrays import Array, Scalar, computed_once, namespace
from aerofresh.world.airspace import Airspace

_ROUNDING_M = 1e-2  # float32 steps that should end on an altitude limit may end this far past it
UP = np.array([0, 0, 1], np.float32)


class Limits(NamedTuple):
    min_altitude_m: Scalar
    max_altitude_m: Scalar
    climb_m: Scalar
    step_m: Scalar  # the paper's "up" and "down"
    travel_m: Scalar | None  # horizontally; None where the UAV keeps its place
    acceleration_m: Scalar | None = None  # how much one slot's move may differ from the last; None without inertia
    airspace: Airspace | None = None  # for a UAV that flies over a map or among keep-out zones
    separation_m: Scalar | None = None  # for several that fly; those that keep their places start far enough apart


def length_m(move_m: Float[Array, "*P axes"]) -> Float[Array, "*P 1"]:
    """Axis by axis, which XLA and NumPy both do faster than a sum over a short last axis."""
    return namespace(move_m).sqrt(sum(move_m[..., axis, None] ** 2 for axis in range(move_m.shape[-1])))


def shortened(move_m: Float[Array, "*P axes"], most_m: Array) -> Float[Array, "*P axes"]:
    return move_m * (most_m / namespace(move_m).maximum(length_m(move_m), most_m))


def travel_limit_m(limits: Limits, position_m: Float[Array, "*P 3"]) -> Array:
    return (
        limits.travel_m if limits.airspace is None else limits.airspace.travel_m.nearest(position_m[..., :2])[..., None]
    )


def within_speed(limits: Limits, position_m: Float[Array, "*P 3"], move_m: Float[Array, "*#P 3"]) -> Array:
    """As much of a move as one slot allows."""
    xp = namespace(move_m)
    climb_m = xp.minimum(xp.maximum(move_m[..., 2:], -limits.climb_m), limits.climb_m)
    if limits.travel_m is None:
        return climb_m * UP
    travel_m = shortened(move_m[..., :2], travel_limit_m(limits, position_m))
    return xp.concatenate([travel_m, climb_m + 0 * travel_m[..., :1]], axis=-1)


def in_range(limits: Limits, altitude_m: Array) -> Array:
    return (altitude_m >= limits.min_altitude_m - _ROUNDING_M) & (altitude_m <= limits.max_altitude_m + _ROUNDING_M)


def fly(limits: Limits, position_m: Array, move_m: Array, last_move_m: Array | None = None) -> Array:
    """The next position (Samir et al., Eq. 1-2). A climb or descent out of the altitude range is cancelled."""
    xp, move_m = namespace(position_m + move_m), within_speed(limits, position_m, move_m)
    move_m = move_m - UP * move_m * ~in_range(limits, position_m[..., 2:] + move_m[..., 2:])
    if limits.acceleration_m is not None or limits.airspace is not None:
        last_move_m = 0 * position_m if last_move_m is None else last_move_m
        move_m = computed_once(accelerated(limits, last_move_m, move_m))
        stop_m = computed_once(position_m + move_m + braking_m(limits, move_m))
        is_safe = in_range(limits, stop_m[..., 2:])
        if limits.airspace is not None:
            is_safe &= limits.airspace.is_clear(position_m, stop_m)[..., None] & follows_terrain(
                limits, position_m, move_m
            )
        move_m = computed_once(xp.where(is_safe, move_m, accelerated(limits, last_move_m, 0 * move_m)))
    target_m = position_m + move_m
    altitude_m = xp.minimum(xp.maximum(target_m[..., 2:], limits.min_altitude_m), limits.max_altitude_m)
    return xp.concatenate([target_m[..., :2], altitude_m], axis=-1)


def follows_terrain(limits: Limits, position_m: Array, move_m: Array) -> Array:
    return length_m(move_m[..., :2]) <= travel_limit_m(limits, position_m) + _ROUNDING_M


def accelerated(limits: Limits, last_move_m: Array, wanted_m: Array) -> Array:
    """The move nearest to the wanted one that can follow the last."""
    if limits.acceleration_m is None:
        return wanted_m
    return last_move_m + shortened(wanted_m - last_move_m, limits.acceleration_m)


def braking_m(limits: Limits, move_m: Float[Array, "*P 3"]) -> Float[Array, "*P 3"]:
    """How far the UAV goes after this move, if it then brakes as hard as it can."""
    if limits.acceleration_m is None:
        return 0 * move_m
    xp = namespace(move_m)
    ratio = xp.maximum(length_m(move_m) / limits.acceleration_m, 1e-9)
    slots = xp.floor(ratio)
    return move_m * (slots - slots * (slots + 1) / (2 * ratio))


def towards(limits: Limits, offset_m: Float[Array, "*P 3"]) -> Float[Array, "*P 3"]:
    """The longest move towards a point that lies so far off, after which the UAV can still stop at it."""
    if limits.acceleration_m is None:
        return offset_m
    xp = namespace(offset_m)
    ratio = xp.maximum(length_m(offset_m) / limits.acceleration_m, 1e-9)
    slots = xp.floor((xp.sqrt(1 + 8 * ratio) - 1) / 2)  # of braking after this one
    return offset_m * (1 / (slots + 1) + slots / (2 * ratio))


def stepped_altitudes_m(limits: Limits, start_altitude_m: float) -> Array:
    """The altitudes a whole number of steps from the start, nearest first, then lower first."""
    step_m = float(limits.step_m)
    reach = int((limits.max_altitude_m - limits.min_altitude_m) / step_m) + 1 if step_m > 0 else 0
    steps = np.array(sorted(range(-reach, reach + 1), key=abs))
    altitudes_m = (start_altitude_m + steps * step_m).astype(np.float32)
    return altitudes_m[in_range(limits, altitudes_m)].clip(limits.min_altitude_m, limits.max_altitude_m)
