"""The subproblems of the scored frames: what is known of each in closed form, and the data for its induction.

A very long frame is cut into pieces, each of which starts at an AoI of 0, which can only lower the bound. A row is one
piece of one frame.

Axes: N slots of a piece, M devices, R frames or rows, C classes of the clutter draw, and S subproblems.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import ceil_div
from aerofresh.bounds import ideal_aoi, induction
from aerofresh.bounds.induction import Subproblems
from aerofresh.bounds.varying import KnownLinks
from aerofresh.scenario.model import Scenario
from aerofresh.world import Frame, World
from aerofresh.world.traffic import Bernoulli, Bursty, Periodic, UsersActivation

_HELD_PAIRS = 2**18  # of a row and a device
_DRAWN_DEVICE_SLOTS, _FEWEST_ROWS = 20_000_000, 4  # where a user's code must be run for the whole fleet


class Pairs(NamedTuple):
    """Subproblems before their data is made."""

    row: Int[np.ndarray, "S"]
    device: Int[np.ndarray, "S"]
    draw: Int[np.ndarray, "S"]  # the class of the clutter draw
    weight: Float[np.ndarray, "S"]  # a frame's sum to 1
    least_age: Float[np.ndarray, "S"]  # the mean AoI over the whole frame is at least this
    is_overheard: Bool[np.ndarray, "S"]
    # Rough values, which steer the search and the sampling:
    poll_prob: Float[np.ndarray, "S"]  # that a poll delivers
    free_age: Float[np.ndarray, "S"]  # the mean AoI where polls are free

    def take(self, some: np.ndarray) -> "Pairs":
        return Pairs._make(values[some] for values in self)


class Relaxation:
    """Frames whose subproblems are sure to be equal are held once."""

    def __init__(self, scenario: Scenario, world: World, links: KnownLinks, frames: Frame, most_slots: int) -> None:
        self.scenario, self.world, self.ceiling, self.foresight = scenario, world, links.ceiling, links.foresight
        self.frame_slots, self.devices = len(self.ceiling.stage), world.site.device_count
        self.pieces = ceil_div(self.frame_slots, most_slots)
        self.slots = self.frame_slots // self.pieces
        is_markov = isinstance(world.activation, Bernoulli | Bursty)
        # Activation stays hidden only where the induction models it exactly. Its mean would give a false bound.
        self.knows_activation = world.empty_buffers is not None or not is_markov
        self.has_beliefs = isinstance(world.activation, Bursty) and not self.knows_activation
        # Whether a device's subproblem depends on nothing but the class of its clutter draw.
        wakes_alike = not self.knows_activation or (isinstance(world.activation, Periodic) and self.pieces == 1)
        self.same_in_all_rows = wakes_alike and self.foresight is None
        self._runs_users_code = isinstance(world.activation, UsersActivation) or self.foresight is not None
        knows_draws = self._runs_users_code or (is_markov and self.knows_activation)
        self.differs_by_draw = knows_draws or world.site.clutter is not None
        is_new = self.differs_by_draw | (np.diff(frames.clock, prepend=-1) > 0)
        self.frames, self.frame_count = frames.only(is_new), int(is_new.sum())
        self.distinct_frame_of = np.cumsum(is_new) - 1  # for each frame that was given
        self._weight = scenario.fleet.weight / scenario.fleet.weight.sum()
        self._reports = ideal_aoi.reports_of(scenario, self.frame_slots)
        self._least_age = self._closed_form_ages()

    def least_esa(self) -> tuple[Float[np.ndarray, "R"], Float[np.ndarray, "R"] | None]:
        """Of each frame: the weighted sum of `Pairs.least_age`, and a log's ESA if every report arrived at once."""
        least, ideal = [], []
        for some in np.array_split(np.arange(self.frame_count), ceil_div(self.frame_count * self.devices, _HELD_PAIRS)):
            least_age, ideal_age = self._least_ages(self.frames.only(some))
            least.append(least_age @ self._weight)
            ideal.append(ideal_age @ self._weight)
        return np.concatenate(least), np.concatenate(ideal) if self._reports else None

    def rows(self) -> Int[np.ndarray, "R"]:
        """All of them, or as many as fit in memory."""
        most = _HELD_PAIRS // self.devices
        if self._runs_users_code:
            most = min(most, _DRAWN_DEVICE_SLOTS // (self.devices * self.slots))
        frame = evenly_spaced(max(most // self.pieces, _FEWEST_ROWS), self.frame_count)
        rows = (frame[:, None] * self.pieces + np.arange(self.pieces)).ravel()
        return rows[evenly_spaced(max(most, _FEWEST_ROWS), len(rows))]

    def pairs(self, rows: Int[np.ndarray, "R"]) -> Pairs:
        """Row by row, and in each row device by device."""
        frames = self.frames.only(rows // self.pieces)
        by_class, least_age = self.ceiling.classes_in(frames), self._least_ages(frames)[0]
        success_prob = self.ceiling.success_prob[-1][by_class].clip(min=1e-9)
        free_age = sleep_age = ideal_aoi.typical_ages(self.world)
        poll_prob = success_prob
        if not self.knows_activation:
            activity = self.world.activation.activity.clip(min=1e-9)  # type: ignore[attr-defined]
            poll_prob = 1 / (1 / activity + 1 / success_prob - 1) if self.has_beliefs else activity * success_prob
        elif self.world.empty_buffers is None:  # a lost update must wait for the next
            free_age = (sleep_age - 0.5) * (2 / success_prob - 1) + 0.5
        # Classes of the draw with the same ceiling count as the first of them.
        is_new = np.diff(self.ceiling.success_prob, axis=1, prepend=-1).any(axis=0)
        is_new |= np.diff(self.ceiling.overheard, axis=0, prepend=False)
        draw = np.maximum.accumulate(is_new * np.arange(len(is_new))[:, None])[by_class]
        columns = rows[:, None], by_class[1], draw, self._weight, least_age, self.ceiling.overheard[by_class]
        free_age = np.maximum(free_age, least_age)
        return Pairs._make(column.ravel() for column in np.broadcast_arrays(*columns, poll_prob, free_age))

    def subproblems(self, pairs: Pairs, beliefs: int, slots: int) -> Subproblems:
        """For the first `slots` of each one's piece."""
        frames, first_slot = self.frames.only(pairs.row // self.pieces), pairs.row % self.pieces * self.slots
        activation, stage = self.world.activation, self.ceiling.stage[:slots]
        if self.pieces > 1:
            stage = np.full(slots, self.ceiling.stage[-1])
        plain = Subproblems(stage, pairs.weight, self.ceiling.success_prob[:, pairs.draw, pairs.device])
        if self.foresight is not None:
            link_prob = self.foresight.in_frames(frames, pairs.device, first_slot, slots, len(self.rows()) * self.slots)
            plain = plain._replace(link_prob=link_prob)
        if self.knows_activation:
            awake = ideal_aoi.awake_in(self._reports or activation, frames, pairs.device, first_slot, slots)
            if self.world.empty_buffers is None:
                return plain._replace(awake=awake)
            return plain._replace(generation_time=ideal_aoi.last_awake_slot(awake))
        if isinstance(activation, Bursty):
            awake_prob, transition = induction.belief_grid(Bursty(*np.array(activation)[:, pairs.device]), beliefs)
            return plain._replace(awake_prob=awake_prob, transition=transition)
        assert isinstance(activation, Bernoulli)
        return plain._replace(success_prob=plain.success_prob * activation.activity[pairs.device])

    def _least_ages(self, frames: Frame) -> tuple[Float[np.ndarray, "R M"], Float[np.ndarray, "R M"]]:
        """With the ideal AoI of a log, which is otherwise given as 1."""
        least_age = self._least_age[self.ceiling.classes_in(frames)]
        ideal_age = self._reports.mean_ages(frames.clock, self.devices) if self._reports else np.ones(least_age.shape)
        return np.maximum(least_age, ideal_age), ideal_age

    def _closed_form_ages(self) -> Float[np.ndarray, "C M"]:
        """The highest mean AoI of three with free polls: by the link's losses, by the sleeps, and by the duty cycle."""
        activation, slots, prob = self.world.activation, self.frame_slots, self.ceiling.success_prob[-1]
        if isinstance(activation, Bernoulli) and not self.knows_activation:
            prob = prob * activation.activity
        age = _age_with_free_polls(1 - prob, prob, slots)
        # A mean over the sleeps is no floor for a frame whose own are known, but pieces would miss the long ones.
        if isinstance(activation, Bernoulli | Bursty) and (not self.knows_activation or self.pieces > 1):
            wake_prob = activation.wake_chance if isinstance(activation, Bursty) else activation.activity
            age = np.maximum(age, _age_with_free_polls(1 - activation.activity.astype(float), wake_prob, slots))
        if isinstance(activation, Periodic):
            in_whole_periods = (slots // activation.period_slots - 1) * activation.period_slots / slots
            age = np.maximum(age, in_whole_periods * ideal_aoi.typical_ages(self.world))
        gap_slots = self.scenario.uplink_gap_slots
        return age if gap_slots == 1 else np.maximum(age, least_age_sum(slots, gap_slots) / slots)


def _age_with_free_polls(miss_prob: np.ndarray, next_prob: np.ndarray, slots: int) -> np.ndarray:
    """Eq. B12: a slot brings no update with `miss_prob`, and the one after a miss brings one with `next_prob`.

    With m and p for those, the mean AoI over N slots is at least 1 + (m / p) (1 - (1 - (1 - p)^N) / (p N)).
    """
    prob = next_prob.astype(float).clip(1e-300, 1 - 1e-16)
    is_rare = prob * slots < 1e-4  # the formula would be lost in rounding, and its series starts below it
    usual = np.where(is_rare, 0.5, prob)
    excess = (1 + np.expm1(slots * np.log1p(-usual)) / (usual * slots)) / usual
    return 1 + miss_prob * np.where(is_rare, (slots - 1) / 2 * (1 - prob * (slots - 2) / 3), excess)


def least_age_sum(slots: int, gap_slots: int) -> float:
    """Eq. D1: over a frame whose deliveries are at least so far apart. Its first and last ramp of AoI may be short.

    With T(m) = m (m + 1) / 2 for a ramp of m slots, it is the least over k of k T(gap) + T(first) + T(last), where the
    first and the last share the other slots evenly. It ignores lost uplinks, and is loose where they are common.
    """
    gaps = np.arange(slots // gap_slots + 1.0)
    first_slots = (slots - gaps * gap_slots) // 2
    last_slots = slots - gaps * gap_slots - first_slots
    sums = gaps * gap_slots * (gap_slots + 1) + first_slots * (first_slots + 1) + last_slots * (last_slots + 1)
    return float(sums.min() / 2)


def evenly_spaced(most: int, total: int) -> Int[np.ndarray, "R"]:
    count = min(most, total)
    return ((np.arange(count) + 0.5) * total / count).astype(int)
