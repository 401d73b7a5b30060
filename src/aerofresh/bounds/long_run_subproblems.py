"""Lower bounds on one device's long-run subproblem. Equation numbers are those of docs/methods.md.

Its cost C is the least of mean AoI + `poll_cost` x polls per slot (Eq. B15). `success_prob` is q, the probability that
a poll of an awake device gets through. Steady devices are solved exactly, and bursty ones without a buffer nearly so.

Any device can be bounded by levels. Its AoI is never below the ideal AoI I, and the slots that it spends below a level
g are a reward that only deliveries earn (Eq. B18). If a poll costs all it can earn, then C >= E max(I, g) (Eq. B19).

Axes: M devices and P costs of a poll. Arrays of the type `Batch` broadcast against each other, with the devices last.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from aerofresh.bounds.ideal_aoi import Ramps
from aerofresh.bounds.induction import belief_grid
from aerofresh.world.traffic import Bernoulli, Bursty, Periodic

Batch: TypeAlias = Float[np.ndarray, "*#batch"]

LEAST_PROB = 1e-9  # keeps the formulas finite; a higher probability only lowers the bound
_BELIEFS = 17
_TAIL_SLEEPS = 2  # how far above the mean AoI the induction starts, in mean sleeps of the slowest device


def steady_cost(delivery_prob: Batch, poll_cost: Batch) -> Batch:
    """Eq. B17: the optimum where each poll delivers a fresh update with the same probability p.

    The device waits whole slots after a delivery, and is then polled until the next. The cost is convex in the mean
    cycle, wait + 1 / p, so the best wait lies next to the real minimum.
    """
    return _renewal_cost(1 / delivery_prob, (1 - delivery_prob) / delivery_prob**2, poll_cost / delivery_prob)


def rested_cost(activity: Batch, success_prob: Batch, gap_slots: int, poll_cost: Batch) -> Batch:
    """Eq. D2: the same for a Bernoulli device that rests after each uplink, and learns when one was lost.

    Polled without a wait, it sends every m = gap - 1 + 1 / activity slots on average, and a cycle has a geometric
    number of uplinks with the mean 1 / q. With an activity of 1 this also bounds buffered, bursty and periodic devices.
    """
    uplink_slots = gap_slots - 1 + 1 / activity
    variance = (1 - activity) / activity**2 / success_prob + uplink_slots**2 * (1 - success_prob) / success_prob**2
    return _renewal_cost(uplink_slots / success_prob, variance, poll_cost / (activity * success_prob))


def _renewal_cost(least_slots: Batch, variance: Batch, cost_of_polls: Batch) -> Batch:
    """From a cycle's mean length without a wait, its variance, and what its polls cost."""
    per_cycle = variance / 2 + cost_of_polls
    cycle_slots = np.floor(np.sqrt(2 * per_cycle) - least_slots).clip(min=0) + least_slots
    return np.minimum(*((slots + 1) / 2 + per_cycle / slots for slots in (cycle_slots, cycle_slots + 1)))


def periodic_cost(rhythm: Periodic, success_prob: Batch, poll_cost: Batch, buffered: bool) -> Batch:
    """As a steady device that is always awake, or, with one update per period, as one whose slot is that (Eq. B24).

    A buffer allows retries within a period, so then they take no time here, and are only paid for.

    With C_p for Eq. B17 and the period P: C(c) >= P (C_q(c / P^2) - 1/2) + 1/2, or C_1(c / (q P^2)) with a buffer.
    """
    period_slots = np.where(rhythm.awake_slots == 1, rhythm.period_slots, 1).astype(float)
    prob = np.ones(1) if buffered else success_prob
    in_periods = steady_cost(prob, poll_cost * prob / success_prob / period_slots**2)
    return np.maximum(period_slots * (in_periods - 0.5) + 0.5, steady_cost(success_prob, poll_cost))


def known_cost(ramps: Ramps, success_prob: Batch, poll_cost: Batch) -> Batch:
    """Eq. B19 for devices that know when they will be awake, less the reward of a free delivery before each window.

    Such a device retries a failed link at once, at the cost of 1 / q polls. The bound is for exactly the slots that are
    scored, and a window of them may open just after a delivery that no scored poll pays for.
    """
    free_per_slot = ramps.windows / ramps.scored_slots.clip(min=1)

    def least_cost(level: Batch) -> Batch:
        return ramps.mean_at_least(level) - free_per_slot * _fresh_reward(level)

    # Above the length of a window, a level loses more to the free deliveries than it adds.
    level = np.minimum(_level_of(poll_cost / success_prob), np.floor(1 / free_per_slot.clip(min=1e-18)))
    by_levels = _on_chord(level, poll_cost, lambda level: success_prob * _fresh_reward(level), least_cost)
    return np.maximum(by_levels, least_cost(np.ones(1)))


def known_rested_cost(ramps: Ramps, success_prob: Batch, gap_slots: int) -> Batch:
    """Eq. D3: the rests allow only so many deliveries. Each window is granted two more, one at either end.

    With at most d deliveries a slot, Eq. B18 at the level g = ceil(1 / d) gives C >= E max(I, g) - d g (g - 1) / 2.
    """
    deliveries_per_slot = success_prob / gap_slots + 2 * ramps.windows / ramps.scored_slots.clip(min=1)
    level = np.ceil(1 / deliveries_per_slot)
    return ramps.mean_at_least(level) - deliveries_per_slot * _fresh_reward(level)


class Chain(NamedTuple):
    """Devices that wake by a hidden two-state Markov chain. Bernoulli is the chain that forgets its state."""

    activity: Float[np.ndarray, "M"]
    wake_prob: Float[np.ndarray, "M"]
    stay_prob: Float[np.ndarray, "M"]

    @classmethod
    def of(cls, model: Bernoulli | Bursty) -> "Chain":
        return cls(*np.broadcast_to(np.array(model, float), (3, len(model.activity))).clip(min=LEAST_PROB))

    def cost(self, success_prob: Batch, poll_cost: Batch, buffered: bool) -> Batch:
        """The best of three lower bounds: by levels, with free polls, and as a steady device that delivers more."""

        def reward(level: Batch) -> Batch:
            return success_prob * self._reward(level, buffered)

        # A poll earns between `activity` and 1 times what a fresh delivery does, which brackets the level.
        low, high = _level_of(poll_cost / success_prob), _level_of(poll_cost / (success_prob * self.activity)) + 1
        while (high - low).max() > 1:
            middle = (low + high) // 2
            is_paid = reward(middle) <= poll_cost
            low, high = np.where(is_paid, middle, low), np.where(is_paid, high, middle)
        by_levels = _on_chord(low, poll_cost, reward, self.mean_at_least)
        # The link loses (1 - q) / q polls for each delivery. Without a buffer, those need awake slots.
        retry_slots = (1 - success_prob) / success_prob / (1 if buffered else self.activity)
        most_prob = success_prob if buffered else success_prob * np.maximum(self.wake_prob, self.stay_prob)
        with_free_polls = self.mean_at_least(np.ones(1)) + retry_slots
        return np.maximum(np.maximum(by_levels, with_free_polls), steady_cost(most_prob, poll_cost))

    def mean_at_least(self, level: Batch) -> Batch:
        """Eq. B20: E max(I, level), from P(I > k) = (1 - activity) (1 - wake_prob)^(k - 1)."""
        return level + (1 - self.activity) * (1 - self.wake_prob) ** (level - 1) / self.wake_prob

    def _reward(self, level: Batch, buffered: bool) -> Batch:
        """Eq. B21: the most that a poll can expect to earn if its link works.

        Let S be what a poll at a random time earns at most, and S1 the part that it earns in its first slot. Tell the
        device its state at the last poll whose link worked. With the activity rho, the probability alpha of waking and
        the chain's correlation r, the probability that it is awake k slots later is no more than
        max(rho, alpha) + (1 - rho) r^k, against rho at a random time. The second term needs it to have been awake at
        that poll. The update is then only k slots newer than the last, and earns at most k times its first slot's
        reward. Since k r^k <= -1 / (e ln r), a poll earns at most

            (max(rho, alpha) S + (1 - rho) min(r S, -S1 / (e ln r))) / rho
        """
        activity, wake_prob, stay_prob = self
        fresh = _fresh_reward(level)
        # What a poll at a random time earns in its first slot, and in all.
        if buffered:
            first_slot = self.mean_at_least(level) - self.mean_at_least(np.ones(1))
            woken = -np.expm1(level * np.log1p(-wake_prob.clip(max=1 - 1e-16)))
            all_slots = fresh - (1 - activity) / wake_prob * (level - woken / wake_prob)
        else:
            first_slot, all_slots = activity * (level - 1), activity * fresh
        correlation = np.clip(stay_prob - wake_prob, 1e-300, 1 - 1e-16)
        most_newer_slots = -1 / (np.exp(1) * np.log(correlation))  # the maximum of k r^k
        from_memory = (1 - activity) * np.minimum(correlation * all_slots, most_newer_slots * first_slot)
        return np.minimum((np.maximum(activity, wake_prob) * all_slots + from_memory) / activity, fresh)

    def costs_by_induction(self, poll_costs: Float[np.ndarray, "M P"], most_slots: int) -> Float[np.ndarray, "M P"]:
        """Eq. B23: C for a device without a buffer and with a perfect link.

        Each delivery starts a cycle at AoI 1 with the device awake. C >= g if no policy can give a cycle a negative
        expected sum of AoI - g and the costs c of its polls. The least such sum W depends only on the excess
        x = AoI - g and on the belief b, which is b' a slot later (Eq. B8):

            W(x, b) = x + min(W(x + 1, b'), c + (1 - b') W(x + 1, 0))

        One backward induction over x therefore tries every g, and C is the root in g of W(1 - g, 1). W is concave in b
        and in g, so interpolating in either is on the safe side. The induction covers `most_slots` at most, and may
        stop short of the root.
        """
        awake_prob, transition = belief_grid(Bursty(*self), _BELIEFS)
        asleep_prob, transition = 1 - awake_prob.T[..., None], np.ascontiguousarray(transition.transpose(2, 0, 1))
        activity, wake_prob = self.activity[:, None, None], self.wake_prob[:, None, None]
        poll_cost, last = poll_costs[:, None], int(min(_TAIL_SLEEPS / wake_prob.min(), most_slots // 2))
        # The last values grant both the earliest delivery, at the end of a geometric sleep, and the fewest polls.
        if_asleep = last / wake_prob + 1 / wake_prob**2 + poll_cost / np.maximum(activity, wake_prob)
        value = last + poll_cost + asleep_prob * if_asleep
        costs, before = np.zeros((2, *poll_costs.shape))
        for excess in range(last - 1, last - most_slots, -1):
            value = np.minimum(transition @ value, poll_cost + asleep_prob * value[:, :1]) + excess
            if excess <= 0:  # each step adds 1 to g until the value turns negative
                after = value[:, -1]
                costs += np.where(after >= 0, 1, before / (before - after.clip(max=-1e-300)))
                before = after.clip(min=0)
                if not before.any():
                    break
        return costs


def _fresh_reward(level: Batch) -> Batch:
    """The most that one delivery earns: (g - 1) + (g - 2) + ... + 1."""
    return level * (level - 1) / 2


def _level_of(reward: Batch) -> Batch:
    """The highest whole level at which a fresh delivery earns no more than this."""
    return np.floor(0.5 + np.sqrt(0.25 + 2 * reward))


def _on_chord(level: Batch, poll_cost: Batch, reward: Callable[..., Batch], cost: Callable[..., Batch]) -> Batch:
    """C is concave, so it is above the chord from this level's reward and cost to the next level's."""
    paid, least = reward(level), cost(level)
    fraction = np.clip((poll_cost - paid) / np.maximum(reward(level + 1) - paid, 1e-300), 0, 1)
    return least + fraction * (cost(level + 1) - least)
