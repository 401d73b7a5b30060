"""The two halves of a live slot, the decision and its outcome, as compiled pure functions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aerofresh.arrays import Array
from aerofresh.controller.reports import NOBODY
from aerofresh.controller.silence import Silence, no_silence
from aerofresh.rollout import Policy
from aerofresh.world import Action, Outcome, Site, State, advance, observe
from aerofresh.world.draws import policy_noise
from aerofresh.world.slot import NO_READING, first_state, flight, without_resting

# As the clutter draw, it gives no shadowing, and a line of sight where that is the likelier.
_MEDIAN = np.array([0.5], np.float32)


class Carried(NamedTuple):
    state: State
    memory: Any
    slot: Array
    stream: Array  # of the policy's random numbers
    silence: Silence


def uav_axis(site: Site) -> tuple[int, ...]:
    """With which actions, outcomes and SNRs begin. One UAV has none."""
    return () if site.uav_count == 1 else (site.uav_count,)


def waiting(site: Site) -> Action:
    """Every UAV hovers, and polls nobody."""
    return Action(np.full(uav_axis(site), NOBODY, np.int32), np.zeros((*uav_axis(site), 3), np.float32))


@jax.jit
def begin(site: Site, policy: Policy, clock: Array, stream: Array, charge: Array | None = None) -> Carried:
    state = first_state(site, clock, charge)
    return Carried(state, first_memory(site, policy, state), jnp.uint32(0), stream, no_silence(site))


@jax.jit
def first_memory(site: Site, policy: Policy, state: State) -> Any:
    return policy.start(observe(site, state, site.drawn(jnp.asarray(_MEDIAN))))


@jax.jit
def decide(site: Site, policy: Policy, carried: Carried, measured_db: Array) -> tuple[Array, Any, Action]:
    """A row for each UAV with its device, position, target and SNRs; then the policy's memory, and its action."""
    seen = observe(site, carried.state, site.drawn(jnp.asarray(_MEDIAN)))
    snr_db = jnp.where(jnp.isnan(measured_db), seen.snr_db, measured_db)
    seen = seen._replace(snr_db=carried.silence.hiding(without_resting(site, carried.state, snr_db)))
    memory, action = policy.act(carried.memory, seen, policy_noise(carried.stream, carried.slot))
    state = carried.state
    columns = action.device, state.position_m, flight(site, state, action.move_m).position_m, snr_db
    rows = jnp.hstack([values.reshape(site.uav_count, -1) for values in columns])
    return rows, memory, action


@jax.jit(static_argnames="endless_frame")
def report(
    site: Site,
    policy: Policy,
    carried: Carried,
    action: Action,
    told: Array,
    played_slots: Array | None,
    endless_frame: bool,
) -> Carried:
    """`told` is a packed `Report`. `played_slots` sets the back-off from silent devices, which None turns off."""
    of_polls, overheard = jnp.split(told, [2 * site.uav_count])
    delivered, reading_age = of_polls.reshape(2, *uav_axis(site))
    outcome = Outcome(delivered > 0, reading_age, overheard > 0 if len(overheard) else None)
    state = advance(site, carried.state, action, outcome)
    # Without a last slot, ages and the clock would overflow.
    age, clock = jnp.minimum(state.age, NO_READING), jnp.maximum(state.clock, 0)
    state = state._replace(age=age, clock=clock, slots_left=state.slots_left + endless_frame)
    silence = no_silence(site) if played_slots is None else carried.silence.after(played_slots, action, outcome)
    return Carried(state, policy.hear(carried.memory, action, outcome), carried.slot + 1, carried.stream, silence)


@jax.jit(static_argnames="endless_frame")
def idle(
    site: Site, policy: Policy, carried: Carried, slots: Array, played_slots: Array | None, endless_frame: bool
) -> Carried:
    """The policy acts in each slot, and hears that nobody was polled."""
    unmeasured_db = jnp.full(site.device_count, jnp.nan)
    missed = jnp.zeros(2 * site.uav_count, jnp.int32)

    def idle_slot(_: Array, carried: Carried) -> Carried:
        carried = carried._replace(memory=decide(site, policy, carried, unmeasured_db)[1])
        return report(site, policy, carried, waiting(site), missed, played_slots, endless_frame)

    return jax.lax.fori_loop(0, slots, idle_slot, carried)
