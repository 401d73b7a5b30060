"""The belief: the probability that each device has news, given the outcomes of the scheduler's own polls.

It is the exact posterior for known `bernoulli`, `bursty` and `periodic` devices without buffers, given each link's
success probability. Estimated activities are tracked by an approximate Kalman filter on their log-odds.
Symbols and equation numbers are those of docs/methods.md.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, Real

from aerofresh.arrays import Array, Scalar, computed_once
from aerofresh.policies.choose import by_device, is_chosen
from aerofresh.policies.index.clock_search import Search
from aerofresh.policies.index.clocks import ClockBelief, Clocks, prior_clock_belief, update_clocks, uplink_prob
from aerofresh.policies.index.rhythms import SURELY_AWAKE, Rhythms
from aerofresh.world import Outcome

_LEAST_ACTIVITY = 1e-6
_LEAST_VARIANCE = 0.05  # as a share of the prior's, so that a long run can still follow a change
_VARIANCE_PER_SHIFT = 0.5  # what a device's variance gains, per squared shift of the fleet's log-odds
_RARE_STRAYS = 0.1  # per cycle: with fewer, a reading outside the window means that the window has moved
_MOVED_PROB, _SILENT_PERIODS = 0.05, 3
_ALIVE_ODDS, _LEAST_ALIVE_ODDS = 20_000.0, 1e-12  # after a delivery, and after any number of failed polls
_OVERDUE_ODDS = _ALIVE_ODDS / 50  # about three uplinks in a row were awaited in vain
_FADING_POWER, _CLOCK_FADING_POWER = 8, 3  # a clock fades more slowly, since it is sought in random slots
_PROBE_SHARE = 0.1  # of the slots, shared evenly by all devices
_RISE = 0.02  # a silence that is likelier than this raises no index
_MOST_ANSWER_PROB = 0.4  # caps the evidence of death in one failed poll, since the rhythm may be wrong


class Buffers(NamedTuple):
    """What devices that keep their readings may hold from earlier slots."""

    news_prob: Float[Array, "*P M"]
    saving_slots: Float[Array, "*P M"]
    unchecked_slots: Float[Array, "*P M"]  # expected, since the last poll over a link that held


class Belief(NamedTuple):
    """A part is None where the rhythms do not need it."""

    activity: Float[Array, "*P M"]  # p
    variance: Float[Array, "*P M"] | None  # v
    shift_variance: Scalar | None  # V
    shift: Scalar | None  # of the whole fleet's log-odds since the frame began
    excess: Float[Array, "*P M"] | None  # e, a bursty device's probability of being awake, less its activity
    phase_slots: Real[Array, "*P M"] | None
    buffers: Buffers | None
    alive_odds: Float[Array, "*P M"] | None  # in continuous service, where a dead device would draw every poll
    clocks: ClockBelief | None
    search: Search | None


class Prediction(NamedTuple):
    """What a poll in this slot would find, if the link held."""

    awake_prob: Float[Array, "*P M"]  # q
    news_prob: Float[Array, "*P M"]  # n: that the device is awake, or has buffered a reading that is still news
    saving_slots: Float[Array, "*P M"]  # g, the expected fall in its AoI


def prior_belief(rhythms: Rhythms, clock: Scalar, buffered: bool, continuous: bool = False) -> Belief:
    zeros = jnp.zeros_like(rhythms.activity)
    return Belief(
        activity=rhythms.activity,
        variance=rhythms.variance,
        shift_variance=rhythms.shift_variance,
        shift=None if rhythms.shift_variance is None else jnp.float32(0),
        excess=None if rhythms.persistence is None else zeros,
        phase_slots=None if rhythms.cycle is None else rhythms.cycle.phase_slots(clock),
        buffers=Buffers(zeros, zeros, zeros) if buffered else None,
        alive_odds=zeros + _ALIVE_ODDS if continuous else None,
        clocks=None if rhythms.clocks is None else prior_clock_belief(rhythms.clocks, clock),
        search=None if rhythms.search is None else Search.begin(rhythms.search),
    )


def _clocks(rhythms: Rhythms, belief: Belief) -> Clocks | None:
    if belief.search is None or belief.clocks is None or rhythms.clocks is None:
        return rhythms.clocks
    return belief.search.clocks(rhythms.clocks, belief.clocks)


def predict(rhythms: Rhythms, belief: Belief, age: Float[Array, "M"]) -> Prediction:
    """Eq. U1 and U2.

    Outside the window q = min(p / p0, 1) (stray activity + max(p0 - p, 0) window / period), for the prior activity p0.
    The second term is a heuristic. Where p is known, a small constant takes the place of p0 - p after a long silence.
    """
    awake = belief.activity if belief.excess is None else jnp.clip(belief.activity + belief.excess, 0, 1)
    if (cycle := rhythms.cycle) is not None:
        # Activity that the window turns out to lack may have moved elsewhere in the cycle, unless the device has died.
        lacking = jnp.maximum(rhythms.activity - belief.activity, 0)
        if rhythms.variance is None:  # even a stated phase can move, as when a device restarts
            lacking = _MOVED_PROB * (age / _SILENT_PERIODS > cycle.period_slots)
        moved = lacking * (cycle.window_slots / cycle.period_slots)
        alive = jnp.minimum(belief.activity / jnp.maximum(rhythms.activity, _LEAST_ACTIVITY), 1)
        awake = jnp.where(belief.phase_slots < cycle.window_slots, awake, alive * (cycle.stray_activity + moved))
    if (clocks := _clocks(rhythms, belief)) is not None and belief.clocks is not None:
        on_clock = jnp.minimum(uplink_prob(clocks, belief.clocks) + clocks.stray_prob, 1)
        awake = jnp.where(clocks.sent_prob > 0, on_clock, awake)
    if (held := belief.buffers) is None:
        return Prediction(awake, awake, awake * age)
    news_prob, saving_slots = awake + (1 - awake) * held.news_prob, awake * age + (1 - awake) * held.saving_slots
    if rhythms.persistence is not None:
        # A burst that goes on makes the held reading one slot newer, and is no second chance of news.
        persistence = jnp.maximum(rhythms.persistence, 0)
        goes_on = jnp.maximum(awake - belief.activity * (1 - persistence), 0) * (persistence > 0)
        news_prob += goes_on * held.news_prob - jnp.minimum(goes_on, persistence * held.news_prob)
        saving_slots -= goes_on * (jnp.maximum(age - 1, 0) - held.saving_slots)
    return Prediction(awake, news_prob, saving_slots)


def alive_factor(rhythms: Rhythms, belief: Belief, uniform: Scalar) -> Float[Array, "M"]:
    """Eq. U9: what the index is multiplied by, for the chance that the device has died.

    A clock that was sought in vain is most likely hidden in the slots that went to other devices. So its index rises
    until it wins those too, and once it is likely dead it gets a random share of the slots, not the least wanted ones.
    Every device keeps a small share in which it counts as alive, since an outage looks just like death.

    A delivery resets the odds O that it is alive. A failed poll that a live device would have answered with the
    probability x multiplies them by 1 - x min(O, 1)^(1 / power), which is Bayes' rule slowed down (Eq. U8).
    """
    assert belief.alive_odds is not None
    factor = jnp.minimum(belief.alive_odds, 1)
    if (clocks := _clocks(rhythms, belief)) is not None:
        rise = jnp.clip(_RISE * _ALIVE_ODDS / belief.alive_odds, 1, clocks.period_slots)
        factor = jnp.where(clocks.sent_prob > 0, rise * (uniform < factor), factor)
    probed = jnp.floor((1 - uniform) / _PROBE_SHARE * len(factor))
    return jnp.maximum(factor, jnp.arange(len(factor)) == probed)


def update(
    rhythms: Rhythms,
    belief: Belief,
    predicted: Prediction,
    devices: Int[Array, "*U"],
    success_prob: Float[Array, "*U"],
    outcome: Outcome,
) -> Belief:
    """The belief for the next slot, after polling `devices` (-1 for none) over links that hold with `success_prob`."""
    count = len(belief.activity)
    chosen, device = is_chosen(devices, count), devices if jnp.ndim(devices) == 0 else slice(None)
    success_prob, delivered, reading_age = (by_device(each, devices, count) for each in (success_prob, *outcome[:2]))
    outcome, polled = outcome._replace(delivered=delivered, reading_age=reading_age), chosen & (success_prob > 0)
    excess, phase_slots, buffers, alive_odds = belief.excess, belief.phase_slots, belief.buffers, belief.alive_odds
    clocks = _clocks(rhythms, belief)
    has_clock = jnp.zeros_like(chosen) if clocks is None else clocks.sent_prob > 0
    heard = chosen & outcome.delivered
    if outcome.overheard is not None:  # such an uplink shows a device's clock too, but its absence is not weighed
        heard |= outcome.overheard

    if alive_odds is not None:  # Eq. U8
        answer_prob = success_prob * _news_prob_if_alive(rhythms, belief, predicted, has_clock)[device]
        # The rhythm may be wrong, so odds under 1 fall only as a power of the number of polls.
        power = jnp.where(has_clock[device], _CLOCK_FADING_POWER, _FADING_POWER)
        slowing = jnp.exp(jnp.log(jnp.minimum(alive_odds[device], 1)) / power)  # XLA has no vector code for a power
        step = jnp.minimum(answer_prob, _MOST_ANSWER_PROB) * slowing
        lowered = computed_once(jnp.maximum(alive_odds[device] * (1 - step), _LEAST_ALIVE_ODDS))
        alive_odds = jnp.where(heard, _ALIVE_ODDS, jnp.where(chosen, lowered, alive_odds))
    if belief.variance is not None:
        belief = _filter_activity(rhythms, belief, predicted, device, polled & ~has_clock, success_prob, outcome)
    if clocks is not None:
        belief = _track_clocks(rhythms, belief._replace(alive_odds=alive_odds), clocks, chosen * success_prob, heard)

    # Eq. U3, Bayes' rule: news outlasts a poll only if the link failed, so its probability shrinks by this factor.
    missed = (1 - success_prob) / jnp.maximum(1 - success_prob * predicted.news_prob[device], 1e-6)
    missed = jnp.where(outcome.delivered, 0, missed)
    if buffers is not None:
        kept = jnp.where(polled, missed, 1)
        buffers = Buffers(*(kept * part for part in (*predicted[1:], buffers.unchecked_slots + 1)))
    if excess is not None and rhythms.persistence is not None:  # Eq. U4
        was_awake = (outcome.delivered & (outcome.reading_age == 0)) + predicted.awake_prob[device] * missed
        excess = jnp.where(polled, was_awake - belief.activity, excess) * rhythms.persistence
    if (cycle := rhythms.cycle) is not None and phase_slots is not None:
        period, _, window, stray_activity = cycle.only(device)
        stray = outcome.delivered & ((phase_slots[device] - outcome.reading_age) % period >= window)
        moved = polled & stray & (stray_activity * period < _RARE_STRAYS)
        # A window that has moved is centred on the reading.
        offset_slots = window / 2
        if buffers is not None:  # but the last reading of a device that fills its window marks the window's end
            closed = (outcome.reading_age > 0) & (rhythms.activity[device] > SURELY_AWAKE) & (period > 1)
            moved, offset_slots = moved | (polled & closed), jnp.where(closed, window - 0.5, offset_slots)
        found_slots = ((outcome.reading_age + offset_slots) % period).astype(phase_slots.dtype)
        phase_slots = cycle.next_phase_slots(jnp.where(moved, found_slots, phase_slots))
    return belief._replace(excess=excess, phase_slots=phase_slots, buffers=buffers, alive_odds=alive_odds)


def _track_clocks(
    rhythms: Rhythms, belief: Belief, clocks: Clocks, watched_prob: Float[Array, "M"], heard: Bool[Array, "M"]
) -> Belief:
    assert belief.clocks is not None
    has_clock, search = clocks.sent_prob > 0, belief.search
    tracked = update_clocks(clocks, belief.clocks, watched_prob, heard)
    activity = jnp.where(has_clock, clocks.mean_activity(), belief.activity)
    if search is not None and rhythms.search is not None and belief.alive_odds is not None:
        overdue, last_rate = belief.alive_odds < _OVERDUE_ODDS, 1 / (search.silent_slots + 1)
        search, tracked = search.after(rhythms.search, heard, overdue, has_clock, belief.clocks, tracked)
        # A device whose clock is given up is no longer expected as often as that clock said.
        activity = jnp.where(has_clock & search.wanted, jnp.minimum(activity, last_rate), activity)
    return belief._replace(activity=activity, clocks=tracked, search=search)


def _news_prob_if_alive(
    rhythms: Rhythms, belief: Belief, predicted: Prediction, has_clock: Bool[Array, "M"]
) -> Float[Array, "M"]:
    news_prob = predicted.news_prob
    if rhythms.variance is not None:  # the filter has already lowered the activity for the same failed polls
        news_prob *= jnp.where(has_clock, 1, rhythms.activity / belief.activity)
    if belief.shift is not None:  # a whole fleet that has gone quiet has not died
        news_prob *= jnp.exp(jnp.minimum(belief.shift, 0))
    if rhythms.search is not None:  # a device that training never heard may be as slow as any that is sought
        slowest_prob = jnp.maximum(predicted.news_prob, 1 / rhythms.search.patience_slots)
        news_prob = jnp.where(rhythms.search.unheard & ~has_clock, slowest_prob, news_prob)
    return news_prob


def _filter_activity(
    rhythms: Rhythms,
    belief: Belief,
    predicted: Prediction,
    device: Scalar | slice,
    polled: Bool[Array, "M"],
    success_prob: Float[Array, "*M"],
    outcome: Outcome,
) -> Belief:
    """Correct the activities by a poll that tested `trials` slots, and found one of them awake or none.

    The log-odds of p are an own part of variance v, plus on a log a shift of variance V that the fleet shares. Their
    correlation is dropped after each poll. A poll of L trials has the weight kappa. One Newton step on the
    log-posterior of L s Bernoulli trials then has the form of a Kalman update, with the Fisher information J:

        J = kappa L s p (1 - p)                 step = kappa (y - L s q) / (1 + (v + V) J)          (U5)
        p += p (1 - p) v step                   1 / v += kappa (y (1 - p)^2 + max(L s - y, 0) p^2)  (U6)
        shift += V step                         1 / V += J / (1 + v J)                              (U7)

    For a steady device with s = 1, V = 0 and a Beta(a, b) prior, so that v = 1 / a + 1 / b, U6 gives the posterior mean
    exactly and 1 / v to first order.
    """
    assert belief.variance is not None and rhythms.variance is not None
    activity, variance, shift_variance = belief.activity[device], belief.variance[device], belief.shift_variance

    trials, awake_prob = jnp.float32(1), predicted.awake_prob[device]
    if belief.buffers is not None:  # the device has slept since its reading, or since it was last checked
        trials = jnp.where(outcome.delivered, outcome.reading_age, belief.buffers.unchecked_slots[device]) + 1.0
        awake_prob = activity
    relevance = polled[device]  # kappa
    if rhythms.persistence is not None:  # within a burst, an outcome mostly repeats the last one
        relevance *= 1 - jnp.maximum(rhythms.persistence[device], 0)
    if rhythms.cycle is not None and belief.phase_slots is not None:
        cycle, phase_slots = rhythms.cycle.only(device), belief.phase_slots[device]
        if belief.buffers is None:
            relevance *= phase_slots < cycle.window_slots
        else:
            inside = cycle.open_slots(phase_slots + 0.5) - cycle.open_slots(phase_slots + 0.5 - trials)
            trials = inside + (trials - inside) * cycle.stray_activity / rhythms.activity[device]

    # Eq. U5: one Newton step. Each log-odds moves by its variance times `step`.
    innovation = outcome.delivered - trials * success_prob * awake_prob
    slope = activity * (1 - activity)  # of the activity in its log-odds
    information = relevance * trials * success_prob * slope
    step = relevance * innovation / (1 + (variance + (0 if shift_variance is None else shift_variance)) * information)

    # Eq. U6. As in a beta posterior, failures hardly narrow a rare device's variance, so a dead one keeps fading.
    failures = jnp.maximum(trials * success_prob - outcome.delivered, 0)
    precision_gain = relevance * (outcome.delivered * (1 - activity) ** 2 + failures * activity**2)
    narrower = jnp.maximum(variance / (1 + variance * precision_gain), _LEAST_VARIANCE * rhythms.variance[device])
    activities = jnp.where(polled, _clipped(activity + variance * slope * step), belief.activity)
    variances = jnp.where(polled, narrower, belief.variance)
    if shift_variance is None or belief.shift is None or rhythms.shift_variance is None:
        return belief._replace(activity=activities, variance=variances)

    # Eq. U7. Devices do not all follow the fleet alike, so the farther it has shifted, the less is known of each.
    change = jnp.clip(shift_variance * step.sum(), -1, 1)
    odds_ratio = jnp.exp(change)
    variances += _VARIANCE_PER_SHIFT * change * (2 * belief.shift + change)
    shift_variance /= 1 + (shift_variance * information / (1 + variance * information)).sum()
    return belief._replace(
        activity=_clipped(activities * odds_ratio / (1 + activities * (odds_ratio - 1))),
        variance=jnp.maximum(variances, _LEAST_VARIANCE * rhythms.variance),
        shift_variance=jnp.maximum(shift_variance, _LEAST_VARIANCE**2 * rhythms.shift_variance),
        shift=belief.shift + change,
    )


def _clipped(activity: Float[Array, "*M"]) -> Float[Array, "*M"]:
    return jnp.clip(activity, _LEAST_ACTIVITY, 1 - _LEAST_ACTIVITY)
