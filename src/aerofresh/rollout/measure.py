"""Play one frame, or one run of continuous service, and measure it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, UInt

from aerofresh.arrays import Array, Scalar
from aerofresh.radio.link import NO_LINK_DB
from aerofresh.rollout.metrics import BestSnr, Heard, Metric, ScoredSlot, served_devices, weighted_esa
from aerofresh.rollout.play import Play, Policy, Poll, begin, play_slot
from aerofresh.rollout.timetable import Block, Timetable
from aerofresh.world import Frame, Site, World
from aerofresh.world.slot import arrivals, draws_power


class Sums(NamedTuple):
    """What a frame leaves behind. `measures_of` does the rest on NumPy, which needs no compiling."""

    age_sums: Float[Array, "*F blocks M"]
    last_age: Int[Array, "*F M"]
    totals: list[Any]  # of `_SERVED` and then of each metric
    saved_age: Float[Array, "*F slots"] | None  # only of a frame
    route_m: Float[Array, "*F slots U 3"] | None
    kept: Any  # what `kept_of_slot` gives, by block and slot


class Measures(NamedTuple):
    """Of F frames. Ages are in slots. What a device has no value for is NaN."""

    esa: Float[Array, "F"]
    batch_esa: Float[Array, "F batches"]
    age_by_slot: Float[Array, "F points"]  # of a frame, its change in each slot; of a run, its mean in each block
    unserved: Bool[Array, "F M"]
    mean_age: Float[Array, "F M"]
    others: dict[str, Array]  # what each metric gives


_SERVED: list[Metric] = [BestSnr(), Heard()]  # these decide who is served


class _Carried(NamedTuple):
    play: Play
    totals: list[Any]  # of each metric
    age_sum: UInt[Array, "M"]  # in this block; an integer, which keeps it exact
    overflows: Int[Array, "M"]  # of that sum


def measure(
    frame: Frame,
    world: World,
    policy: Policy,
    timetable: Timetable,
    metrics: list[Metric],
    kept_of_slot: Callable[[Poll, Play, ScoredSlot], Any] | None = None,
) -> Sums:
    """For use under `jit` and `vmap`, where what the caller leaves unused is never computed."""
    site, blocks = world.site, timetable.blocks
    metrics = [*_SERVED, *metrics]
    may_overflow = timetable.block_slots**2 * (2 * timetable.block_count - 1) >= 2**33 - timetable.block_slots
    zeros = jnp.zeros(site.device_count, jnp.int32)

    def play_block(play: Play, totals: list[Any], block: Block | None) -> tuple[Play, list[Any], Array, tuple]:
        def one_slot(before: _Carried, _: None) -> tuple[_Carried, tuple]:
            play, totals, age_sum, overflows = before
            after, poll = play_slot(world, policy, play)
            slot = _scored_slot(site, poll, play, after, block)
            totals = [metric.update(total, slot) for metric, total in zip(metrics, totals, strict=True)]
            next_sum = age_sum + slot.age.astype(jnp.uint32)
            if may_overflow:
                overflows += next_sum < age_sum
            kept = None if kept_of_slot is None else kept_of_slot(poll, after, slot)
            by_slot = play.episode.state.position_m, poll.saved_age(site.weight), kept
            return _Carried(after, totals, next_sum, overflows), by_slot

        first = _Carried(play, totals, zeros.astype(jnp.uint32), zeros)
        last, by_slot = jax.lax.scan(one_slot, first, length=timetable.block_slots)
        return last.play, last.totals, last.age_sum + last.overflows * 2.0**32, by_slot

    totals = [metric.start(site) for metric in metrics]
    if blocks is None:
        last, totals, age_sum, (route_m, saved_age, kept) = play_block(begin(world, policy, frame), totals, None)
        totals, kept = [totals[0], None, *totals[2:]], jax.tree.map(lambda leaf: leaf[None], kept)
        return Sums(age_sum[None], last.episode.state.age, totals, saved_age, route_m, kept)

    def play_next_block(before: tuple[Play, list[Any], Array], block: Block) -> tuple[tuple, tuple]:
        play, totals, route_m = before
        if block.restarts is not None:
            play = _restarted(play, begin(world, policy, frame._replace(clock=block.first_clock)), block.restarts)
        row = jnp.minimum(play.episode.hidden.slot, timetable.route_slots)
        play, totals, age_sum, (positions_m, _, kept) = play_block(play, totals, block)
        return (play, totals, jax.lax.dynamic_update_slice_in_dim(route_m, positions_m, row, 0)), (age_sum, kept)

    if blocks.lifetimes is not None:
        frame = frame._replace(clock=blocks.first_clock[0])  # the same for all runs, which then share a log's replay
    # The route has one block to spare, which takes all the later positions.
    route_m = jnp.zeros((timetable.route_slots + timetable.block_slots, *site.starts_m.shape))
    first = begin(world, policy, frame), totals, route_m
    (last, totals, route_m), (age_sums, kept) = jax.lax.scan(play_next_block, first, blocks)
    return Sums(age_sums, last.episode.state.age, totals, None, route_m[: timetable.route_slots], kept)


def _restarted(play: Play, fresh: Play, restarts: Scalar) -> Play:
    """The slot's number goes on, so that no random number is used twice."""
    hidden = fresh.episode.hidden._replace(slot=play.episode.hidden.slot)
    fresh = fresh._replace(episode=fresh.episode._replace(hidden=hidden))
    return jax.tree.map(lambda new, old: jnp.where(restarts, new, old), fresh, play)


def _scored_slot(site: Site, poll: Poll, before: Play, after: Play, block: Block | None) -> ScoredSlot:
    old, new = before.episode.state, after.episode.state
    arrived, snr_db = arrivals(len(new.age), poll.action, poll.outcome), before.episode.actual(site, poll.seen).snr_db
    if arrived.ndim > 1:
        arrived, snr_db = arrived.any(axis=0), snr_db.max(axis=0)
    # A move in a frame's last slot leads nowhere, so that slot counts as hovering.
    next_m = jnp.where(new.slots_left > 0, new.position_m, old.position_m)
    power_w = site.power_w(old.position_m, next_m, old.last_move_m)
    if old.sortie is not None:
        power_w *= draws_power(old.sortie, new.sortie)[:, 0]  # type: ignore[index]
    slot = ScoredSlot(new.age, old.age, arrived, snr_db, power_w, True)
    if (quiet_slots := after.episode.hidden.quiet_slots) is not None:
        slot = slot._replace(sent=quiet_slots == 1)
    if block is None:
        return slot
    clock = before.episode.hidden.slot if block.lifetimes is None else old.clock
    in_span = counts = (clock >= block.scored_from) & (clock < block.end)
    if (lifetimes := block.lifetimes) is not None:
        slot = slot._replace(age=lifetimes.capped(new.age, clock), age_before=lifetimes.capped(old.age, clock - 1))
        counts &= lifetimes.counts(clock)
    snr_db = jnp.where(in_span, snr_db, 4 * NO_LINK_DB)
    return slot._replace(age=slot.age * counts, arrived=arrived & counts, best_snr_db=snr_db, in_span=in_span)


@np.errstate(divide="ignore", invalid="ignore")
def measures_of(site: Site, timetable: Timetable, metrics: list[Metric], sums: Sums) -> Measures:
    if timetable.blocks is not None:
        return _of_runs(site, timetable, metrics, sums)
    others: dict[str, Array] = {}
    for metric, total in zip(metrics, sums.totals[2:], strict=True):
        others |= metric.finish(total, timetable.block_slots, sums.last_age)
    mean_age = sums.age_sums[:, 0].astype(float) / timetable.block_slots
    unserved = ~site.covered(sums.totals[0]) & (site.weight > 0)
    esa = weighted_esa(mean_age, site.weight.astype(float))
    nothing = np.zeros((len(esa), 0))
    return Measures(esa, nothing, nothing if sums.saved_age is None else 1 - sums.saved_age, unserved, mean_age, others)


def _of_runs(site: Site, timetable: Timetable, metrics: list[Metric], sums: Sums) -> Measures:
    assert timetable.in_batch is not None
    age_sums = sums.age_sums.astype(float)
    block_slots = np.broadcast_to(timetable.scored_device_slots(), age_sums.shape[1:]).astype(float)
    slots, span_slots = block_slots.sum(axis=0), timetable.scored_slots().sum()
    served = served_devices(site, *sums.totals[:2])
    weight, mean_age = site.weight.astype(float) * served, age_sums.sum(axis=1) / slots.clip(min=1)
    esa = weighted_esa(mean_age, weight)

    def by_block(by_device: Float[Array, "F M"]) -> Float[Array, "F blocks"]:
        return np.einsum("fbm,fm->fb", age_sums, by_device)

    # Each block's share in the ESA's deviation. Devices may be scored for different times, so it is no plain mean.
    share = weight / weight.sum(axis=1, keepdims=True) / slots.clip(min=1)
    deviation = by_block(share) - (share * mean_age) @ block_slots.T
    others: dict[str, Array] = {}
    for metric, total in zip(metrics, sums.totals[2:], strict=True):
        if getattr(metric, "per_device", True):
            by_name = metric.finish(total, slots, sums.last_age)
            others |= {name: np.where(served, values, np.nan) for name, values in by_name.items()}
        else:
            others |= metric.finish(total, span_slots, sums.last_age)
    return Measures(
        esa=esa,
        batch_esa=esa[:, None] + timetable.in_batch.shape[1] * deviation @ timetable.in_batch,
        age_by_slot=by_block(weight) / (weight @ block_slots.T),
        unserved=~served & (site.weight > 0) & (slots > 0),
        mean_age=np.where(served, mean_age, np.nan),
        others=others,
    )
