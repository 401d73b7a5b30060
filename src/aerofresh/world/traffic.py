"""Who is awake. Hidden from every policy."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from aerofresh.arrays import Array, namespace, on_host, repeatable_results
from aerofresh.errors import InputError
from aerofresh.scenario.model import OwnActivation, ReportLog
from aerofresh.world.draws import Use, uniforms
from aerofresh.world.frames import Frame

_CLEAR_OF_ROUNDING = 2e-3  # of the tables of chances


class Activation(Protocol):
    def begin(self, frame: Frame) -> Any:
        """Whatever the model carries from slot to slot, as it stands before the frame."""

    def wake(self, carried: Any, clock: Array, uniform: Array) -> tuple[Any, Array]:
        """What to carry on, and who is awake in this slot, given one uniform number per device."""


class Bernoulli(NamedTuple):
    activity: Array

    def begin(self, frame: Frame) -> None:
        return None

    def wake(self, carried: None, clock: Array, uniform: Array) -> tuple[None, Array]:
        return None, uniform < self.activity


class Bursty(NamedTuple):
    """A two-state chain that starts in its stationary state."""

    activity: Array
    wake_chance: Array
    stay_chance: Array

    def begin(self, frame: Frame) -> Array:
        return uniforms(frame.stream, 0, Use.FIRST_STATE, len(self.activity)) < self.activity

    def wake(self, carried: Array, clock: Array, uniform: Array) -> tuple[Array, Array]:
        awake = uniform < namespace(carried).where(carried, self.stay_chance, self.wake_chance)
        return awake, awake


def bursty_chain(activity: Array, burst_slots: Array) -> Bursty:
    """Where bursts of this length cannot give the activity, the device wakes at once and its bursts grow."""
    with np.errstate(divide="ignore"):
        wake_chance = np.minimum(activity / ((1 - activity) * burst_slots), 1)
        sleep_chance = np.minimum(1 / burst_slots, (1 - activity) / activity)
    return Bursty(activity, wake_chance, 1 - sleep_chance)


class Periodic(NamedTuple):
    period_slots: Array
    awake_slots: Array
    phase_slots: Array

    def begin(self, frame: Frame) -> Array:
        """The slots since each device last woke. Counting them on spares a division in every slot."""
        return (frame.clock - self.phase_slots) % self.period_slots

    def wake(self, carried: Array, clock: Array, uniform: Array) -> tuple[Array, Array]:
        return (carried + 1) * (carried + 1 < self.period_slots), carried < self.awake_slots


class Replay(NamedTuple):
    """A log, kept sparse: each device holds a cursor at its next report."""

    slots: Array  # report slots, grouped by device. Each group has a sentinel at both ends
    first: Array  # where each device's slots begin
    last: Array
    awake_slots: Array

    def begin(self, frame: Frame) -> Array:
        xp = namespace(frame.clock)
        before, cursor = self.first, self.last
        for _ in range(len(self.slots).bit_length()):
            middle = before + (cursor - before) // 2
            past = self.slots[middle] < frame.clock
            before, cursor = xp.where(past, middle, before), xp.where(past, cursor, middle)
        return cursor

    def wake(self, carried: Array, clock: Array, uniform: Array) -> tuple[Array, Array]:
        cursor = carried + (self.slots[carried] <= clock)
        return cursor, self.slots[cursor - 1] > clock - self.awake_slots


def replay(slots: Array, offsets: Array, awake_slots: int) -> Replay:
    ends = np.iinfo(np.int32)
    first = offsets[:-1] + 2 * np.arange(len(offsets) - 1)
    fenced = _fenced(slots.astype(np.int32), offsets, [ends.min, ends.max])
    return Replay(fenced, first, first + np.diff(offsets) + 1, awake_slots)


def _fenced(values: Array, offsets: Array, sentinels: list[int]) -> Array:
    places = np.stack([offsets[:-1], offsets[1:]], axis=-1).ravel()
    return np.insert(values, places, np.tile(sentinels, len(offsets) - 1))


class LoggedFades(NamedTuple):
    """For each entry of `Replay.slots`, the range in which the uplink's fading draw lies.

    The base station heard an uplink if that draw was under its share of heard ones. So it hears again just what it did,
    and a better path carries those and some of the others.
    """

    least: Array
    width: Array

    def draws(self, cursor: Array, uniform: Array) -> Array:
        """For the uplinks that `Replay.wake` has just passed."""
        return self.least[cursor - 1] + self.width[cursor - 1] * uniform


def logged_fades(log: ReportLog, heard_shares: Array, is_replayed: Array) -> LoggedFades:
    share, is_replayed = (np.repeat(values, np.diff(log.offsets)) for values in (heard_shares, is_replayed))
    least = np.where(is_replayed & log.lost, share + _CLEAR_OF_ROUNDING, 0)
    most = np.where(is_replayed & np.logical_not(log.lost), share - _CLEAR_OF_ROUNDING, 1)  # type: ignore[arg-type]
    return LoggedFades(*(_fenced(values, log.offsets, [0, 0]) for values in (least, most - least)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class UsersActivation:
    """A user's NumPy function, which draws a whole frame at a time."""

    function: OwnActivation = field(metadata={"static": True})
    shape: tuple[int, int] = field(metadata={"static": True})

    def begin(self, frame: Frame) -> Array:
        return on_host("Your activation model", self._draw_frames, self.shape, bool, frame.stream)

    def wake(self, carried: Array, clock: Array, uniform: Array) -> tuple[Array, Array]:
        return carried, carried[clock]

    def _draw_frames(self, streams: Array) -> Array:
        refusal = (
            "Your activation model gave different frames for the same arguments, so policies would not meet the same "
            "traffic. Draw random numbers only from the generator that it is given, and keep no state."
        )
        return repeatable_results(self.draw_frame, streams.ravel(), refusal).reshape(*streams.shape, *self.shape)

    def draw_frame(self, stream: Array) -> Array:
        awake = np.asarray(self.function(np.random.default_rng(int(stream)), *self.shape))
        if awake.shape != self.shape or not np.isin(awake, (0, 1)).all():
            raise InputError(f"Your activation model must return booleans of shape (slots, devices) = {self.shape}.")
        return awake.astype(bool)
