"""What a policy is, and letting one play slot by slot."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Float

from aerofresh.arrays import Array, Scalar, of_polled
from aerofresh.radio.own import GainFunction
from aerofresh.rollout.xla import Strategy, fits_one_kernel, in_turn, renewed_if
from aerofresh.world import Action, Episode, Frame, Observation, Outcome, Site, World, reset, step
from aerofresh.world.draws import policy_noise
from aerofresh.world.slot import arrivals, observe, saved_slots

Memory = Any

# JAX then traces and batches these once for all policies, and not again in each of its passes over a loop.
_reset, _seen, _step, _snr_db = jax.jit(reset), jax.jit(Episode.seen), jax.jit(step), jax.jit(Site.snr_db)


class Policy(Protocol):
    """A pytree of arrays, such as a NamedTuple, with three pure JAX methods.

    The policy lasts across frames. Its memory, any pytree, lasts one.
    """

    def start(self, seen: Observation) -> Memory:
        """The memory with which a frame begins, given its first observation."""

    def act(self, memory: Memory, seen: Observation, noise: Array) -> tuple[Memory, Action]:
        """Whom to poll and how to move. `noise` holds four uniform numbers in [0, 1)."""

    def hear(self, memory: Memory, action: Action, outcome: Outcome) -> Memory:
        """Take in what the poll brought."""


class LastSnrs(NamedTuple):
    """The SNRs where the UAVs last were. On the physical channel they cost more than all the rest of a slot."""

    position_m: Float[Array, "*U 3"]
    snr_db: Float[Array, "*U M"]

    def at(self, site: Site, episode: Episode) -> "LastSnrs":
        position_m = episode.state.position_m.reshape(self.position_m.shape)
        has_moved = (position_m != self.position_m).any()
        arguments = site, position_m, episode.hidden.channel
        if site.fading is None:  # so cheap that frames side by side do best to work them all out
            return LastSnrs(position_m, jax.lax.cond(has_moved, lambda: _snr_db(*arguments), lambda: self.snr_db))
        return LastSnrs(position_m, renewed_if(has_moved, self.snr_db, _snr_db, *arguments))


class Play(NamedTuple):
    """A frame under way, and what the policy remembers of it."""

    episode: Episode
    memory: Memory
    last_snrs: LastSnrs | None = None


class Poll(NamedTuple):
    """One slot as the policy saw it."""

    seen: Observation
    action: Action
    outcome: Outcome

    def saved_age(self, weight: Float[Array, "M"]) -> Scalar:
        """What the deliveries took off the fleet's weighted mean age."""
        if self.outcome.overheard is not None:
            arrived = arrivals(len(weight), self.action, self.outcome).reshape(-1, len(weight)).any(axis=0)
            return (arrived * self.seen.age * weight).mean()
        device = self.action.device
        saved_age = saved_slots(self.seen.age, self.action, self.outcome) * (weight / len(weight))[device]
        # With several UAVs, a device that two of them serve counts once.
        return saved_age if device.ndim == 0 else jnp.zeros_like(weight).at[device].max(saved_age).sum()


class Record(NamedTuple):
    """What happened in each slot. A policy could have noted all of it."""

    device: Array
    delivered: Array
    reading_age: Array
    saved_age: Array  # what the delivery took off the fleet's weighted mean age
    snr_db: Array  # of the polled device
    position_m: Array  # at the poll


def begin(world: World, policy: Policy, frame: Frame) -> Play:
    episode = _reset(world, frame)
    site, seen, last_snrs = world.site, _seen(episode, world.site), None
    if not site.link_varies and not isinstance(site.link, GainFunction):
        nowhere_m = jnp.full(seen.position_m.shape, jnp.nan)  # so that the first slot works them out
        last_snrs = LastSnrs(nowhere_m, jnp.zeros(seen.snr_db.shape))
    return Play(episode, policy.start(seen), last_snrs)


def play_slot(world: World, policy: Policy, play: Play) -> tuple[Play, Poll]:
    episode, memory, last_snrs = play
    if last_snrs is None:
        seen = _seen(episode, world.site)
    else:
        last_snrs = last_snrs.at(world.site, episode)
        seen = observe(world.site, episode.state, episode.hidden.channel, last_snrs.snr_db)
    memory, action = policy.act(memory, seen, policy_noise(episode.hidden.stream, episode.hidden.slot))
    episode, outcome = _step(world, episode, seen, action)
    return Play(episode, policy.hear(memory, action, outcome), last_snrs), Poll(seen, action, outcome)


def choose_strategy(world: World, policy: Policy, frames: Frame, at_once: int, all_slots: int) -> Strategy:
    """For playing so many frames like these `at_once`, and so many slots in all."""
    first = jax.tree.map(lambda leaf: leaf[0], frames)
    return Strategy.of(at_once, world.site, all_slots, lambda: fits_one_kernel(_first_slot, world, policy, first))


@jax.jit
def _first_slot(world: World, policy: Policy, frame: Frame) -> tuple[Play, Poll]:
    return play_slot(world, policy, begin(world, policy, frame))


def for_each_frame(
    strategy: Strategy, function: Callable[..., Any], frames: Frame, world: World, policy: Policy, *others: Any
) -> Any:
    """`function(frame, world, policy, *others)`. Side by side, what frames share, such as a route, is computed once."""
    over_frames = in_turn if getattr(policy, "one_frame_at_a_time", False) else strategy.map
    return over_frames(function, frames, world, policy, *others)


def record(world: World, policy: Policy, frames: Frame, slots: int | None = None) -> Record:
    """The first `slots` of these frames, by default `Site.slots`, as NumPy arrays of shape (frames, slots, ...)."""
    slots = int(slots or world.site.slots)
    strategy = choose_strategy(world, policy, frames, len(frames.stream), len(frames.stream) * slots)
    return jax.device_get(strategy.jit(_record, "slots")(world, policy, frames, slots))


def _record(strategy: Strategy, world: World, policy: Policy, frames: Frame, slots: int) -> Record:
    def record_frame(frame: Frame, world: World, policy: Policy) -> Record:
        def record_slot(play: Play, _: None) -> tuple[Play, Record]:
            play, poll = play_slot(world, policy, play)
            device, saved_age = poll.action.device, poll.saved_age(world.site.weight)
            delivered, reading_age, _ = poll.outcome
            snr_db = of_polled(poll.seen.snr_db, device)
            return play, Record(device, delivered, reading_age, saved_age, snr_db, poll.seen.position_m)

        return jax.lax.scan(record_slot, begin(world, policy, frame), length=slots)[1]

    return for_each_frame(strategy, record_frame, frames, world, policy)
