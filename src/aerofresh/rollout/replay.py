"""Play scored frames again, and keep every slot of them. Scoring keeps only sums, which is what makes it fast."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import Array
from aerofresh.rollout.measure import measure
from aerofresh.rollout.metrics import ScoredSlot
from aerofresh.rollout.play import Play, Policy, Poll, for_each_frame
from aerofresh.rollout.score import strategy_for
from aerofresh.rollout.timetable import Timetable
from aerofresh.rollout.xla import Strategy
from aerofresh.world import Frame, World
from aerofresh.world.slot import arrivals


class Slots(NamedTuple):
    """As in `results.traces.Traces`, but with positions from the UAV's start, and unserved devices still counted."""

    clock: Int[Array, "frames slots"]
    position_m: Float[Array, "frames slots *U 3"]
    device: Int[Array, "frames slots *U"]
    delivered: Bool[Array, "frames slots *U"]
    reading_age: Int[Array, "frames slots *U"]
    arrived: Bool[Array, "frames slots M"]
    age: Int[Array, "frames slots M"]
    counted: Bool[Array, "frames slots M"]


def replay(world: World, policy: Policy, frames: Frame, timetable: Timetable, scored_frames: int) -> Slots:
    """Compiled as it is for scoring that many frames, so that no choice between near equals is rounded otherwise."""
    # The last block of a stretch runs past its end.
    is_played = np.ones((1, timetable.block_slots), bool)
    if (blocks := timetable.blocks) is not None:
        is_played = np.arange(timetable.block_slots) < (blocks.end - blocks.first_clock)[:, None]
    strategy = strategy_for(world, policy, frames, timetable, scored_frames)
    played = strategy.jit(_replay)(world, policy, frames, timetable)
    return Slots(*(np.asarray(values)[:, is_played] for values in played))


def _replay(strategy: Strategy, world: World, policy: Policy, frames: Frame, timetable: Timetable) -> Slots:
    """The slots of each frame are in blocks, which are those of `measure`."""
    devices = world.site.device_count

    def of_slot(poll: Poll, after: Play, scored: ScoredSlot) -> Slots:
        seen, action, outcome = poll
        age = jnp.where(scored.age > 0, scored.age, after.episode.state.age)
        arrived = arrivals(devices, action, outcome).reshape(-1, devices).any(axis=0)
        of_poll = seen.clock, seen.position_m, action.device, outcome.delivered, outcome.reading_age
        return Slots(*of_poll, arrived, age, scored.age > 0)

    def of_frame(frame: Frame, world: World, policy: Policy, timetable: Timetable) -> Slots:
        return measure(frame, world, policy, timetable, [], of_slot).kept

    return for_each_frame(strategy, of_frame, frames, world, policy, timetable)
