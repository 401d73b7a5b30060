"""The ideal AoI, which a device would have if every update arrived at once, from the slots in which it is awake.

Axes: N slots, M devices, R runs, S pairs of a frame or run and a device, W scored stretches, and E entries of a list.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import ceil_div
from aerofresh.scenario.model import Scenario, Service
from aerofresh.world import Frame, World
from aerofresh.world.draws import Use, uniforms
from aerofresh.world.traffic import Activation, Bernoulli, Bursty, Periodic, UsersActivation

Entries: TypeAlias = Int[np.ndarray, "E"]

HELD_DEVICE_SLOTS = 40_000_000  # frames x slots x devices in memory at once
_HELD_REPORTS = 4_000_000
_KEY = 2**32  # above any slot, so that device x this + slot sorts by device and then by slot


class Reports(NamedTuple):
    """A log, for frames of one length."""

    keys: Entries  # device x `_KEY` + slot, ascending, with a sentinel at both ends
    awake_slots: int
    frame_slots: int
    age_sums: Entries  # of the ideal AoI before each report, which is right between two reports of a frame

    def mean_ages(self, first_clock: Int[np.ndarray, "R"], devices: int) -> Float[np.ndarray, "R M"]:
        """Of frames that start at these clocks, with an AoI of 0."""
        keys, awake_slots, slots = self[:3]
        start = np.arange(devices)[:, None] * _KEY + first_clock
        first, end = np.searchsorted(keys, start), np.searchsorted(keys, start + slots)
        before = np.maximum(keys[first - 1], start - awake_slots + 1)  # the start is as good as an awake slot
        head = _age_sum(np.minimum(keys[first], start + slots) - before, awake_slots) - (start - before)
        tail = _age_sum((start + slots - keys[end - 1]).clip(max=slots), awake_slots)
        return (head + (end > first) * (self.age_sums[end - 1] - self.age_sums[first] + tail)).T / slots


def reports_of(scenario: Scenario, frame_slots: int) -> Reports | None:
    """None where no log says who is awake."""
    if (log := scenario.log) is None or scenario.own_activation is not None:
        return None
    keys = np.repeat(np.arange(-1, len(log.offsets)) * _KEY, np.r_[1, np.diff(log.offsets), 1])
    keys[1:-1] += log.slots
    age_sums = np.zeros(len(keys), int)
    for first in range(0, len(keys), _HELD_REPORTS):
        gaps = np.diff(keys[first : first + _HELD_REPORTS + 1]).clip(max=frame_slots)
        age_sums[first + 1 : first + 1 + len(gaps)] = age_sums[first] + _age_sum(gaps, log.awake_slots).cumsum()
    return Reports(keys, log.awake_slots, frame_slots, age_sums)


def _age_sum(slots: np.ndarray, awake_slots: int) -> np.ndarray:
    """Of the ideal AoI, over so many slots from a report on."""
    ramp_slots = (slots - awake_slots).clip(min=0)
    return slots + ramp_slots * (ramp_slots + 1) // 2


def awake_in(
    activation: Activation | Reports, frames: Frame, device: Int[np.ndarray, "S"], first_slot: np.ndarray, slots: int
) -> Bool[np.ndarray, "N S"]:
    """Of one device in each of these frames, with the same draws as when they are played.

    A bursty device's chain starts at `first_slot`, which does not change its distribution.
    """
    slot = np.arange(slots, dtype=np.int32)[:, None] + np.broadcast_to(first_slot, device.shape).astype(np.int32)
    if isinstance(activation, Reports):
        keys = (device * _KEY + frames.clock + slot).T
        return (activation.keys[np.searchsorted(activation.keys, keys, "right") - 1] > keys - activation.awake_slots).T
    if isinstance(activation, UsersActivation):
        awake = np.empty(slot.shape, bool)
        for stream in np.unique(frames.stream):
            some = frames.stream == stream
            awake[:, some] = activation.draw_frame(stream)[slot[:, some], device[some]]
        return awake
    activation = jax.tree.map(lambda values: values[device], activation)
    if isinstance(activation, Periodic):
        return activation.begin(frames._replace(clock=frames.clock + slot)) < activation.awake_slots
    draws = uniforms(frames.stream, slot, Use.WAKING, device[:, None])[..., 0]
    if isinstance(activation, Bernoulli):
        return draws < activation.activity
    assert isinstance(activation, Bursty)
    awake, if_awake = draws < activation.wake_chance, draws < activation.stay_chance
    before = uniforms(frames.stream, 0, Use.FIRST_STATE, device[:, None])[:, 0] < activation.activity
    for row, staying in zip(awake, if_awake, strict=True):
        np.copyto(row, staying, where=before)
        before = row
    return awake


def typical_ages(world: World) -> Float[np.ndarray, "M"]:
    """Each device's mean ideal AoI in the long run, where its rhythm gives that, and otherwise 1."""
    if isinstance(activation := world.activation, Bernoulli | Bursty):
        wake_prob = activation.wake_chance if isinstance(activation, Bursty) else activation.activity
        return 1 + (1 - activation.activity) / wake_prob.astype(float).clip(min=1e-9)
    if isinstance(activation, Periodic):
        return _age_sum(activation.period_slots.astype(float), activation.awake_slots) / activation.period_slots
    return np.ones(world.site.device_count)


def last_awake_slot(awake: Bool[np.ndarray, "N S"]) -> Int[np.ndarray, "N S"]:
    """The generation time of the newest update. Before the first it is 0, as if there were none."""
    last = awake * np.arange(len(awake), dtype=np.int32)[:, None]
    for before, row in pairwise(last):  # several times faster than np.maximum.accumulate
        np.maximum(before, row, out=row)
    return last


def mean_in_frames(scenario: Scenario, world: World, frames: Frame) -> Float[np.ndarray, "M"]:
    """Over as many of these frames as fit in memory."""
    slots, devices = int(world.site.slots), world.site.device_count
    frames = frames.only(np.s_[:: ceil_div(len(frames.stream) * slots * devices, HELD_DEVICE_SLOTS)])
    if (reports := reports_of(scenario, slots)) is not None:
        return reports.mean_ages(frames.clock, devices).mean(axis=0)
    pairs, newest = np.arange(len(frames.stream) * devices), []
    for some in np.array_split(pairs, ceil_div(len(pairs) * slots, HELD_DEVICE_SLOTS)):
        awake = awake_in(world.activation, frames.only(some // devices), some % devices, np.zeros(1), slots)
        newest.append(last_awake_slot(awake).mean(axis=0))
    return (slots + 1) / 2 - np.concatenate(newest).reshape(-1, devices).mean(axis=0)


class Ramps(NamedTuple):
    """The ideal AoI I in the scored slots of continuous service, as ramps 1, 2, ..., n from one update to the next.

    A ramp that is scored only from m + 1 on counts as one of n less one of m. R is 1 where all runs wake alike.
    """

    keys: Entries  # device x `_KEY` + n, ascending. Each run numbers its devices on from the run before
    sums: Int[np.ndarray, "3 E+1"]  # of 1, n and n (n + 1) / 2, over the ramps before each key
    scored_slots: Int[np.ndarray, "R M"]
    windows: Int[np.ndarray, "R M"]  # how many stretches score the device, or 0 in the long run
    has_update: Bool[np.ndarray, "R M"]

    @classmethod
    def of(cls, keys: Entries, count: Entries, *per_device: np.ndarray) -> "Ramps":
        """From `count` ramps of each key, and then the last three fields."""
        order = np.argsort(keys)
        slots = keys[order] % _KEY
        terms = count[order] * np.stack([np.ones_like(slots), slots, slots * (slots + 1) // 2])
        return cls(keys[order], np.pad(terms.cumsum(axis=1), [(0, 0), (1, 0)]), *np.atleast_2d(*per_device))

    def mean_at_least(self, level: Float[np.ndarray, "..."]) -> Float[np.ndarray, "R M"]:
        """Eq. B22: E max(I, g) for a whole level g. A ramp of n > g slots exceeds it by (n - g) (n - g + 1) / 2."""
        device_key = _KEY * np.arange(self.windows.size).reshape(self.windows.shape)
        first = np.searchsorted(self.keys, device_key + np.minimum(level, _KEY - 1).astype(np.int64))
        ramps, slots, ages = self.sums[:, np.searchsorted(self.keys, device_key + _KEY)] - self.sums[:, first]
        return level + (ages - level * slots + ramps * (level * (level - 1) / 2)) / self.scored_slots.clip(min=1)


def ramps_of(scenario: Scenario, world: World, streams: np.ndarray) -> Ramps:
    """Of periodic devices, a log, or a user's model in the runs of these streams."""
    activation, service, log, devices = world.activation, scenario.service, scenario.log, world.site.device_count
    device = np.arange(devices)
    assert service is not None
    if isinstance(activation, Periodic):
        # The ramp starts in the last awake slot. The other awake slots have the AoI 1, which no level is below.
        keys = device * _KEY + (activation.period_slots - activation.awake_slots + 1).clip(min=1)
        return Ramps.of(keys, np.ones(devices, int), activation.period_slots, 0 * device, activation.awake_slots > 0)
    if isinstance(activation, UsersActivation):
        return ramps_between(
            service, devices, ((np.arange(len(one)), one) for one in map(activation.draw_frame, streams))
        )
    assert log is not None
    _, opens, closes = _windows(service, devices)
    ramps = []
    for some in _in_groups(log.offsets):
        offsets = log.offsets[some.start : some.stop + 1]
        reports = np.repeat(device[: len(offsets) - 1] * _KEY, np.diff(offsets)) + log.slots[offsets[0] : offsets[-1]]
        keys, count = _count_ramps(reports, log.awake_slots, opens[:, some], closes[:, some])
        ramps.append([keys + some.start * _KEY, count])
    windows = (closes > opens).sum(axis=0)
    return Ramps.of(*np.hstack(ramps), (closes - opens).sum(axis=0), windows, windows > 0)


def ramps_between(
    service: Service, devices: int, runs: Iterable[tuple[Int[np.ndarray, "N"], Bool[np.ndarray, "N M"]]]
) -> Ramps:
    """Each run gives the times of its slots, and in which of them each device can deliver."""
    starts, opens, closes = _windows(service, devices)
    ramps, has_update = [], []
    for run, (time, can_deliver) in enumerate(runs):
        has_update.append(can_deliver.any(axis=0))
        # A device starts at AoI 0, which is as good as a delivery in its first slot.
        can_deliver[np.searchsorted(time, starts[closes > opens]), np.nonzero(closes > opens)[1]] = True
        for some in _in_groups(np.arange(devices + 1) * len(time)):
            device, slot = np.nonzero(can_deliver[:, some].T)
            keys, count = _count_ramps(device * _KEY + time[slot], 1, opens[:, some], closes[:, some])
            ramps.append([keys + (run * devices + some.start) * _KEY, count])
    (keys, count), by_run = np.hstack(ramps), np.ones((len(has_update), 1), int)
    scored_slots, windows = (closes - opens).sum(axis=0), (closes > opens).sum(axis=0)
    return Ramps.of(keys, count, by_run * scored_slots, by_run * windows, np.array(has_update))


def _in_groups(reports_before: Int[np.ndarray, "M+1"]) -> Iterator[slice]:
    """Of devices, whose reports fit in memory together."""
    first = np.unique(reports_before[:-1] // _HELD_REPORTS, return_index=True)[1]
    return starmap(slice, pairwise([*first.tolist(), len(reports_before) - 1]))


def _windows(service: Service, devices: int) -> tuple[Int[np.ndarray, "W M"], ...]:
    """When each device's age starts, and from when until when `rollout.metrics` scores it."""
    starts, opens, closes = np.repeat(service.stretches.T[..., None], devices, axis=2)
    if service.first_report is None or service.scored_until is None:
        return starts, opens, closes
    opens = np.maximum(service.first_report, opens)
    return np.maximum(service.first_report, starts), opens, np.maximum(np.minimum(service.scored_until, closes), opens)


def _count_ramps(
    reports: Int[np.ndarray, "_"], awake_slots: int, opens: Int[np.ndarray, "W M"], closes: Int[np.ndarray, "W M"]
) -> tuple[Entries, Entries]:
    """The keys of the ramps in these windows, and their counts. `reports` are sorted keys, and no window opens before
    its device's first.
    """
    starts, ends = ((np.arange(edge.shape[1]) * _KEY + edge)[closes > opens] for edge in (opens, closes))
    first, end = np.searchsorted(reports, starts, "right"), np.searchsorted(reports, ends)
    opened, closed = (np.bincount(edge, minlength=len(reports) + 1) for edge in (first, end))
    inside = np.flatnonzero(np.cumsum(opened - closed) > 0)

    def ramps_until(clock: Entries, next_report: Entries) -> Entries:
        """A ramp starts in the last awake slot of the report before."""
        last = reports[next_report - 1]
        return last // _KEY * _KEY + (clock - last - awake_slots + 1).clip(min=0)

    keys, count = np.unique(np.r_[ramps_until(reports[inside], inside), ramps_until(ends, end)], return_counts=True)
    return np.r_[keys, ramps_until(starts, first)], np.r_[count, np.full(len(starts), -1)]
