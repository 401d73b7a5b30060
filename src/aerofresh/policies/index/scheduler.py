"""The scheduler behind `lookahead` and `learner`: poll the device with the highest index, and fly the route.

The index is Whittle's (Kadota et al., arXiv 1801.01803), extended by heuristics. docs/methods.md derives it.
Several UAVs share one belief. Each has its own row of indices, and its own place or route along a leading axis U.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import Array, Flag, Scalar, computed_once, of_polled
from aerofresh.policies.choose import best_device, best_devices, by_device, is_chosen
from aerofresh.policies.index.belief import Belief, Prediction, alive_factor, predict, prior_belief, update
from aerofresh.policies.index.lost_uplinks import LostUplinks, UnheardUplinks
from aerofresh.policies.index.rhythms import Cycle, Rhythms
from aerofresh.policies.routes.following import Flight
from aerofresh.policies.routes.steering import best_heading
from aerofresh.world import Action, Observation, Outcome, Site
from aerofresh.world.flight import towards
from aerofresh.world.separation import passing_move_m
from aerofresh.world.slot import arrivals

_TINY = 1e-6
# These were chosen on generated fleets of 2 to 50 devices. Neither moves the ESA by more than a few percent.
_PATIENCE, _DEFERRAL_DISCOUNT = 3.0, 0.95
_MOST_NEWS_PROB = 0.99
_LEAST_GAIN_SHARE = 1e-3
_MOST_UNCHECKED_ROUNDS = 3  # a round has one slot for each device

_OF_EACH_UAV = ("position_m", "snr_db", "last_move_m", "battery_share", "station_slots")

PerDevice: TypeAlias = Float[Array, "... M"]


def index(
    saving_slots: PerDevice,
    age: PerDevice,
    wait_slots: PerDevice | Scalar,
    slots_left: Scalar,
    recovery_per_slot: PerDevice | None = None,
) -> PerDevice:
    """Eq. I3: the AoI that a poll is expected to save now, times how long that saving lasts.

    For a steady device, which saves p a and waits 1 / p, this is Whittle's index (Eq. I2), cut off at the frame's end.
    A device whose chances are recovering loses little by waiting, so its saving counts for less.
    """
    lasts_slots = (age - 1) / 2 + wait_slots
    if recovery_per_slot is not None:
        lasts_slots /= 1 + recovery_per_slot * lasts_slots
    return saving_slots * jnp.minimum(lasts_slots, slots_left)


class SchedulerMemory(NamedTuple):
    belief: Belief
    route_slots: Scalar  # how far along its route the UAV is
    heading: Float[Array, "*P 3"]
    predicted: Prediction  # for the slot whose outcome is awaited
    success_prob: Scalar  # of that slot's poll
    lost: LostUplinks | None = None  # where polled devices have a duty cycle
    unheard: UnheardUplinks | None = None  # where the others have one
    profile_share: Scalar | None = None  # of that poll's device, where a daily profile and `lost` meet


class Duties(NamedTuple):
    """Of each of several UAVs."""

    polls: Bool[Array, "U M"]  # whom it may poll
    attends: Bool[Array, "U M"]  # whom it steers towards


class Scheduler(NamedTuple):
    site: Site
    rhythms: Rhythms
    buffered: Flag
    place: Flight | Float[Array, "*U 3"]  # or a point to hover at
    epsilon: Scalar | None = None  # in practice, the share of polls that go to a random device within reach
    duties: Duties | None = None

    def start(self, seen: Observation) -> SchedulerMemory:
        belief = prior_belief(self.rhythms, seen.clock, bool(self.buffered), bool(self.site.continuous))
        zeros, by_uav = jnp.zeros_like(belief.activity), jnp.zeros(seen.position_m.shape[:-1], jnp.float32)
        memory = SchedulerMemory(belief, by_uav, jnp.zeros((*by_uav.shape, 3)), Prediction(zeros, zeros, zeros), by_uav)
        unheard = None if self.rhythms.rested_prob is None else UnheardUplinks(zeros, zeros)
        lost = LostUplinks.prior(self.site)
        share = None if lost is None or self.rhythms.profile is None else by_uav + 1
        return memory._replace(lost=lost, unheard=unheard, profile_share=share)

    def act(
        self, memory: SchedulerMemory, seen: Observation, noise: Float[Array, "4"]
    ) -> tuple[SchedulerMemory, Action]:
        belief, cycle = memory.belief, self.rhythms.cycle
        link_prob = computed_once(self.site.usable_prob(seen.snr_db))
        if self.duties is not None:
            link_prob *= self.duties.polls
        success_prob, usual_prob = self._success_probs(memory, seen, link_prob)
        # At age 0 nothing can be saved, but the first poll may as well learn something.
        age = jnp.maximum(seen.age.astype(jnp.float32), _TINY)
        if belief.search is not None and self.rhythms.search is not None:
            # The uplinks that show a period are worth as much as the first one was.
            listened = belief.search.listened(self.rhythms.search)
            age += listened * belief.search.first_age
        predicted = predict(self.rhythms, belief, age)
        if (held := belief.buffers) is not None:
            # A buffered reading is not lost by waiting, so what a poll gains depends on the time between polls.
            age = held.unchecked_slots + 1
            if self.rhythms.variance is not None:
                # If news were certain, a dead device's silence would be put down to the link, poll after poll.
                predicted = predicted._replace(news_prob=jnp.minimum(predicted.news_prob, _MOST_NEWS_PROB))

        absence_slots, slots_away = 0.0, None
        if isinstance(self.place, Flight):
            absence_slots, slots_away = _for_each_uav(self._absence, seen, self.place, memory.route_slots)
        wait_slots = self._wait_slots(belief, _of_best_uav(usual_prob)) + absence_slots
        recovery = self._recovery_per_slot(belief, success_prob)
        per_slot_saved = index(self.site.weight * success_prob, age, wait_slots, self._slots_left(seen), recovery)
        indices = per_slot_saved * predicted.saving_slots
        if cycle is not None and not self.buffered:
            in_window = per_slot_saved * belief.activity * age
            indices = _for_each_uav(
                lambda _, now, later: _deferred(now, later, cycle, belief), seen, indices, in_window
            )
        if belief.alive_odds is not None:
            indices *= alive_factor(self.rhythms, belief, noise[3])
        if belief.search is not None:  # slots that were shared among several searches would show no period
            pooled = (indices * belief.search.wanted).max()
            indices = jnp.where(listened & (success_prob > 0), 2 * pooled, indices)
        if seen.overheard_prob is not None:  # an aim adds only the uplinks that would not arrive without it
            indices *= jnp.maximum(1 - seen.overheard_prob / jnp.maximum(link_prob, _TINY), _LEAST_GAIN_SHARE)
        if self.site.continuous and held is not None and self.rhythms.variance is not None:
            # An estimated rhythm can be wrong, and no device may go unserved for that.
            overdue = (held.unchecked_slots > _MOST_UNCHECKED_ROUNDS * len(age)) & (self.site.weight * success_prob > 0)
            indices = jnp.where(overdue, 2 * indices.max() + 1, indices)
        if self.epsilon is not None:
            shuffled = (noise[1] + jnp.arange(len(age)) * (1 + noise[2]) / 3) % 1
            indices = jnp.where(noise[0] < self.epsilon, shuffled * (link_prob > 0.5), indices)
        device = best_devices(computed_once(indices))

        memory = memory._replace(predicted=predicted, success_prob=of_polled(success_prob, device))
        if memory.profile_share is not None and self.rhythms.profile is not None:
            memory = memory._replace(profile_share=jnp.maximum(self.rhythms.profile.at(seen.clock)[device], _TINY))
        if memory.unheard is not None:
            aimed, awake_prob = jnp.arange(len(age)) == device[..., None], predicted.awake_prob
            watched = _of_best_uav(aimed * link_prob), _of_best_uav(aimed * success_prob * awake_prob)
            memory = memory._replace(unheard=memory.unheard.in_vain(self.site, seen.age, awake_prob, *watched))
        memory, move_m = self._move(memory, seen, device, slots_away)
        return memory, Action(device, passing_move_m(self.site.limits, seen.position_m, move_m))

    def hear(self, memory: SchedulerMemory, action: Action, outcome: Outcome) -> SchedulerMemory:
        belief = update(self.rhythms, memory.belief, memory.predicted, action.device, memory.success_prob, outcome)
        devices = len(belief.activity)
        if memory.lost is not None:
            # An uplink that a quiet hour never sent begins no rest, unlike one that was lost.
            share = jnp.ones_like(memory.success_prob) if memory.profile_share is None else memory.profile_share
            of_poll = share, memory.success_prob / share, outcome.delivered
            share, success_prob, delivered = (by_device(values, action.device, devices) for values in of_poll)
            polled, news_prob = is_chosen(action.device, devices), memory.predicted.news_prob * share
            memory = memory._replace(lost=memory.lost.after(self.site, polled, news_prob, success_prob, delivered))
        if memory.unheard is not None:
            heard = _of_best_uav(arrivals(devices, action, outcome))
            memory = memory._replace(unheard=memory.unheard.delivered(heard))
        return memory._replace(belief=belief)

    def _success_probs(
        self, memory: SchedulerMemory, seen: Observation, link_prob: PerDevice
    ) -> tuple[PerDevice, PerDevice]:
        """That a poll of a device with news delivers: in this slot, and in a later one."""
        prob = link_prob if memory.lost is None else link_prob * (1 - memory.lost.resting_prob)
        if self.rhythms.profile is not None:  # to a poll, an uplink that is not sent is like one that is lost
            prob *= self.rhythms.profile.at(seen.clock)
        if memory.unheard is None or (long_run_prob := self.rhythms.rested_prob) is None:
            return prob, prob
        return prob * memory.unheard.rested_prob(long_run_prob), prob * long_run_prob

    def _slots_left(self, seen: Observation) -> Scalar:
        return jnp.inf if self.site.continuous else seen.slots_left

    def _wait_slots(self, belief: Belief, success_prob: PerDevice) -> PerDevice:
        """Eq. I4: how long until the next delivery, if the device were polled in every slot after this one.

        A buffered reading is not lost by waiting. Polls every k slots delay each fall in AoI by (k - 1) / 2 slots on
        average, and the AoI falls by 1 a slot in the long run, however seldom the device wakes. The cost per slot is w
        (k - 1) / 2 + lambda / k, which is the same for k and k + 1 at lambda = w k (k + 1) / 2. That is Eq. I3 with k
        as the saving and in place of the age.
        """
        if self.buffered:
            return 1 / jnp.maximum(success_prob, _TINY)
        wait_slots = 1 / jnp.maximum(belief.activity * success_prob, _TINY)
        if (cycle := self.rhythms.cycle) is not None:
            wait_slots += jnp.maximum(cycle.period_slots - belief.phase_slots - 0.5, 0)
        return wait_slots

    def _recovery_per_slot(self, belief: Belief, success_prob: PerDevice) -> PerDevice | None:
        """Eq. I6: how fast a poll's chances improve by waiting, after a bursty device has been found asleep.

        Take s = 1. A device that was found asleep k slots ago is awake with q = p (1 - rho^k), which rises by d = (1 -
        rho) (p - q) in the next slot. Polling it every k slots takes 1 / q polls and k / q slots to deliver, and a slot
        of delay costs about w a. The cost (lambda + w a k) / q is the same for k and k + 1 at

            lambda = w a (q - k d) / d, which is about w q a (q / p + 1 - rho) / (2 d)

        The second form needs no k, is exact at k = 1, and is never under half of the first. It has the form of Eq. I3,
        with the last fraction as the time that the saving lasts. That time grows without limit as the belief recovers,
        and then L must hold instead, so Eq. I3 adds their reciprocals. `_PATIENCE` is tuned, and replaces the 2.
        """
        if self.buffered or belief.excess is None or self.rhythms.persistence is None:
            return None
        activity, persistence = belief.activity, self.rhythms.persistence
        shortfall = jnp.clip(-belief.excess, 0, activity) * (persistence > 0)  # p - q
        recovered = 1 - shortfall / jnp.maximum(activity, _TINY)  # q / p
        return _PATIENCE * success_prob * (1 - persistence) * shortfall / (recovered + (1 - persistence) + _TINY)

    def _absence(self, seen: Observation, flight: Flight, route_slots: Scalar) -> tuple[PerDevice, Array | None]:
        return flight.absence(self.site, route_slots, seen)

    def _move(
        self, memory: SchedulerMemory, seen: Observation, device: Int[Array, "*U"], slots_away: Array | None
    ) -> tuple[SchedulerMemory, Float[Array, "*U 3"]]:
        if not isinstance(self.place, Flight):
            return memory, towards(self.site.limits, self.place - seen.position_m)
        urgency = None
        if slots_away is not None:
            urgency = self._urgency(memory, seen, device, jnp.maximum(slots_away[..., 0, :], 0))
            urgency = urgency if self.duties is None else urgency * self.duties.attends

        def moved(seen: Observation, flight: Flight, route_slots: Scalar, heading: Array, needs: tuple) -> tuple:
            if flight.steering is not None:
                heading = best_heading(flight.steering, needs[0], needs[1], heading)
            return heading, *flight.move(self.site, route_slots, seen, heading)

        of_uav = self.place, memory.route_slots, memory.heading, (slots_away, urgency)
        heading, route_slots, move_m = _for_each_uav(moved, seen, *of_uav)
        return memory._replace(route_slots=route_slots, heading=heading), move_m

    def _urgency(self, memory: SchedulerMemory, seen: Observation, device: Array, slots_away: PerDevice) -> PerDevice:
        """Each device's index by the time that the UAV could reach it."""
        if self.buffered:
            prob, age = jnp.float32(1), memory.predicted.saving_slots
        else:
            prob, age = memory.predicted.awake_prob, seen.age + 1 + slots_away / 2
            if (cycle := self.rhythms.cycle) is not None:
                prob = jnp.where(cycle.window_slots < cycle.period_slots, self.rhythms.mean_activity(), prob)
        devices = self.site.device_count
        served = (
            is_chosen(device, devices) * by_device(memory.success_prob, device, devices) * memory.predicted.news_prob
        )
        slots_left = jnp.maximum(self._slots_left(seen) - 1 - slots_away, 0)
        return index(self.site.weight * (1 - served) * prob * age, age, 1 / jnp.maximum(prob, _TINY), slots_left)


def _for_each_uav(function: Callable[..., Any], seen: Observation, *arguments: Any) -> Any:
    """`function` of what one UAV sees, and of its own part of each argument."""
    if seen.position_m.ndim == 1:
        return function(seen, *arguments)
    axes = Observation._make(0 if name in _OF_EACH_UAV else None for name in seen._fields)
    return jax.vmap(function, (axes, *[0] * len(arguments)))(seen, *arguments)


def _of_best_uav(values: PerDevice) -> Float[Array, "M"]:
    return values if values.ndim == 1 else values.max(axis=0)


def _deferred(indices: PerDevice, in_window: PerDevice, cycle: Cycle, belief: Belief) -> PerDevice:
    """Eq. I5: the best device whose window stays open can wait a slot, at the cost of the poll that it then displaces.

    `in_window` is the index that each device has while its window is open.
    """
    open_next = cycle.next_phase_slots(belief.phase_slots) < cycle.window_slots
    leads = jnp.arange(len(indices)) == best_device(in_window * open_next)
    displaced = computed_once((in_window * (open_next & ~leads)).max())
    deferred = displaced + (1 - _DEFERRAL_DISCOUNT * belief.activity) * indices
    return jnp.where(leads & (cycle.window_slots < cycle.period_slots), jnp.minimum(indices, deferred), indices)
