"""Devices that send on a clock of their own, which drifts, jitters, skips uplinks and now and then restarts.

The uplinks are a renewal process. The time of the next one and the period are tracked by a Kalman filter, as one
hypothesis. The other is that the device has restarted, at a phase that is uniform. Watching a slot in vain removes its
probability from both, by Bayes' rule. This is approximate: it forgets which phases earlier cycles watched, and treats
rounding to slots as noise. Times are in slots.
"""

from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from aerofresh.arrays import Array, Scalar, namespace, narrowed
from aerofresh.policies.index.evidence import Runs

ROUNDING_VARIANCE = 1 / 12  # an uplink's time is known only to its slot
_T_SCALE = 0.8  # of the Student distribution, in standard deviations
_OUTLIER_VARIANCES = 9  # a larger squared innovation means that the phase has jumped
SHORTEST_PERIOD = 4
LONGEST_FLOAT_PERIOD = 2**22  # in a longer one, float32 could not tell one slot from the next
_FEWEST_GAPS, ENOUGH_GAPS, _MOST_GAPS = 2, 10, 100_000
_MOST_JITTER = 0.04  # as a share of the period; a device with more jitter gets no clock
PRIOR_JITTER = 1e-3  # the standard deviation of a gap, as a share of the period, before any is seen
_WANDER = 1e-6  # of the period from one cycle to the next, as a share of it: a crystal follows its temperature
_BROKEN_GAP_PROB = 0.05  # that a gap is no whole number of periods, for judging a period


class Clocks(NamedTuple):
    """A device without a clock has a `sent_prob` of 0."""

    period_slots: Float[Array, "M"]  # P
    last_slot: Int[Array, "M"]  # of a known uplink
    period_variance: Float[Array, "M"]
    jitter_variance: Float[Array, "M"]  # q, what each gap adds to the variance of the phase
    sent_prob: Float[Array, "M"]  # h, that an uplink which is due is not lost
    restart_prob: Float[Array, "M"]  # in each cycle
    stray_prob: Float[Array, "M"]  # in each slot, of an uplink that the clock did not cause

    def mean_activity(self) -> Float[Array, "M"]:
        return self.sent_prob / self.period_slots + self.stray_prob


class ClockBelief(NamedTuple):
    """A cycle runs from half a period before an uplink is due until half a period after it, or until it is heard."""

    due_slots: Float[Array, "*P M"]  # mu, from the start of the coming slot
    period_slots: Float[Array, "*P M"]
    due_variance: Float[Array, "*P M"]
    covariance: Float[Array, "*P M"]
    period_variance: Float[Array, "*P M"]
    in_phase_prob: Float[Array, "*P M"]  # w, that the device had not restarted when this cycle began
    watched_in_phase: Float[Array, "*P M"]  # m, the share of the cycle's uplink that was watched for in vain
    watched_restarted: Float[Array, "*P M"]  # f, the same under the other hypothesis


def prior_clock_belief(clocks: Clocks, clock: Scalar) -> ClockBelief:
    """Whole slots go in integers, because a log's clock is large."""
    period, since = clocks.period_slots, clock - clocks.last_slot
    cycles, whole = jnp.round(since / period), jnp.floor(period)
    due_slots = (cycles.astype(jnp.int32) * whole.astype(jnp.int32) - since) + cycles * (period - whole) + 0.5
    return belief_at(clocks, due_slots, cycles)


def belief_at(clocks: Clocks, due_slots: Float[Array, "M"], cycles: Float[Array, "M"] | int) -> ClockBelief:
    """About the uplink that is so many cycles from a known one."""
    period = clocks.period_slots
    return ClockBelief(
        due_slots=due_slots,
        period_slots=period,
        due_variance=ROUNDING_VARIANCE + abs(cycles) * clocks.jitter_variance + cycles**2 * clocks.period_variance,
        covariance=cycles * clocks.period_variance,
        period_variance=clocks.period_variance,
        in_phase_prob=(1 - clocks.restart_prob) ** jnp.maximum(abs(cycles), 1),
        watched_in_phase=jnp.zeros_like(period),
        watched_restarted=jnp.zeros_like(period),
    )


def uplink_prob(clocks: Clocks, belief: ClockBelief) -> Float[Array, "M"]:
    """Eq. C2: that the coming slot holds the uplink that the clock causes.

    With k for the slot's mass (Eq. C1), Bayes' rule gives h (w k + (1 - w) / P) / Z, where Z = 1 - h (w m + (1 - w) f)
    is the probability that nothing has been heard in this cycle.
    """
    in_phase = belief.in_phase_prob
    prior = clocks.sent_prob * (in_phase * _slot_mass(belief) + (1 - in_phase) / belief.period_slots)
    return jnp.minimum(prior / _unheard_prob(clocks, belief), 1)


def update_clocks(
    clocks: Clocks, belief: ClockBelief, success_prob: Float[Array, "M"], heard: Bool[Array, "M"]
) -> ClockBelief:
    """For the next slot. `success_prob` is 0 for the devices that the surface was not aimed at.

    An uplink that is heard, and is likelier from the clock than stray, measures mu at mid-slot (Eq. C3). Where a cycle
    ends, w becomes 1 if it was heard and otherwise w (1 - h m) / Z, times the probability of no restart (Eq. C4).
    """
    heard &= uplink_prob(clocks, belief) >= clocks.stray_prob
    due, period, due_variance, covariance, period_variance, in_phase, watched, watched_restarted = belief
    watched = jnp.minimum(watched + success_prob * _slot_mass(belief), 1)
    watched_restarted = jnp.minimum(watched_restarted + success_prob / period, 1)

    # Eq. C3. A jump widens the phase alone, so that a restart does not bend the period.
    innovation = 0.5 - due
    jump_variance = jnp.maximum(innovation**2 - _OUTLIER_VARIANCES * (due_variance + ROUNDING_VARIANCE), 0)
    precision = 1 / (due_variance + jump_variance + ROUNDING_VARIANCE)
    kept = ROUNDING_VARIANCE * precision
    due = jnp.where(heard, 0.5 - kept * innovation, due) - 1
    period += heard * covariance * precision * innovation
    period_variance = jnp.maximum(period_variance - heard * covariance**2 * precision, 0)
    due_variance = jnp.where(heard, (1 - kept) * ROUNDING_VARIANCE, due_variance)
    covariance = jnp.where(heard, kept * covariance, covariance)

    # Eq. C4, where a cycle ends.
    ends = heard | (due < -period / 2)
    in_phase_now = jnp.where(heard, 1, in_phase * (1 - clocks.sent_prob * watched) / _unheard_prob(clocks, belief))
    return ClockBelief(
        due_slots=due + ends * period,
        period_slots=period,
        due_variance=due_variance + ends * (2 * covariance + period_variance + clocks.jitter_variance),
        covariance=covariance + ends * period_variance,
        period_variance=period_variance + ends * (_WANDER * period) ** 2,
        in_phase_prob=jnp.where(ends, in_phase_now * (1 - clocks.restart_prob), in_phase),
        watched_in_phase=jnp.where(ends, 0, watched),
        watched_restarted=jnp.where(ends, 0, watched_restarted),
    )


def _unheard_prob(clocks: Clocks, belief: ClockBelief) -> Float[Array, "M"]:
    in_phase = belief.in_phase_prob
    return 1 - clocks.sent_prob * (in_phase * belief.watched_in_phase + (1 - in_phase) * belief.watched_restarted)


def _slot_mass(belief: ClockBelief) -> Float[Array, "M"]:
    return _mass_around(0.5 - belief.due_slots, belief.due_variance)


def _mass_around(offset_slots: Array, variance: Array) -> Array:
    """Eq. C1: within half a slot of this offset. Student's distribution with two degrees of freedom has heavy tails."""
    xp, spread = namespace(offset_slots), 2 * _T_SCALE**2 * variance
    after, before = offset_slots + 0.5, offset_slots - 0.5
    return xp.maximum(after / xp.sqrt(spread + after**2) - before / xp.sqrt(spread + before**2), 0) / 2


def fit_clocks(runs: Runs, devices: int) -> Clocks:
    """From the runs of one history, in order of device and time."""
    edges = np.searchsorted(runs.device, np.arange(devices + 1))
    fits = [_fit_device(Runs(*(column[first:end] for column in runs))) for first, end in pairwise(edges)]
    no_clock = Clocks(float(LONGEST_FLOAT_PERIOD), 0, 0.0, 0.0, 0.0, 0.0, 0.0)
    return narrowed(Clocks(*map(np.array, zip(*(fit or no_clock for fit in fits), strict=True))))


def _fit_device(runs: Runs) -> Clocks | None:
    """Its clock, if that explains its uplinks better than a steady rate, by the Bayesian information criterion."""
    slots = runs.start[runs.awake][-_MOST_GAPS:].astype(np.int64)
    if len(slots) <= _FEWEST_GAPS or np.median(runs.length[runs.awake]) > 1:
        return None
    watched = np.cumsum(runs.length * runs.success_prob)[runs.awake][-_MOST_GAPS:]
    gaps, watched_slots = np.diff(slots), np.diff(watched)
    usual = np.quantile(gaps, [0, 0.2, 0.5], method="lower")
    periods = np.unique([*usual, usual[0] / 2])
    periods = periods[(periods >= SHORTEST_PERIOD) & (periods <= LONGEST_FLOAT_PERIOD)]
    fits = [_fit_period(slots[-1], gaps, watched_slots, period) for period in periods]
    log_ratio, clocks = max(fits, key=lambda fit: fit[0], default=(0, None))
    if clocks is None or log_ratio <= 1.5 * np.log(len(gaps)) + 0.1 * len(gaps):
        return None
    # A few uplinks amid a long silence can be evenly spaced by chance.
    is_attested = len(gaps) >= min(0.3 * runs.length.sum() / clocks.period_slots, ENOUGH_GAPS)
    return clocks if is_attested and clocks.jitter_variance <= (_MOST_JITTER * clocks.period_slots) ** 2 + 1 else None


class _Gaps(NamedTuple):
    """A device's gaps between uplinks, measured against a period."""

    cycles: Float[np.ndarray, "G"]
    is_counted: Bool[np.ndarray, "G"]  # short enough for its number of cycles to be beyond doubt
    is_whole: Bool[np.ndarray, "G"]  # counted, and a whole number of periods


def _fit_period(
    last_slot: int, gaps: Int[np.ndarray, "G"], watched_slots: Float[np.ndarray, "G"], period: float
) -> tuple[float, Clocks | None]:
    """The clock whose period is near this one, and its log-likelihood ratio over a steady rate (Eq. C5).

    A gap of c cycles, of which the share x was watched, has the likelihood h k (1 - h)^(x (c - 1)). It is mixed with
    the steady rate's, so that one broken gap cannot rule a period out.
    """
    if (refined := _refined_period(gaps, period)) is None:
        return -np.inf, None
    period, period_variance, jitter_variance, (cycles, is_counted, is_whole) = refined

    # Each uplink that was due in a gap is taken to have been watched for as much as the gap was.
    judged, watched_cycles = is_counted | (2 * watched_slots > gaps), (cycles - 1) * watched_slots / gaps
    sent_prob = (judged.sum() + 1) / (judged.sum() + watched_cycles[judged].sum() + 2)
    strays, restarts = _strays_and_restarts(gaps, is_counted & ~is_whole, period, jitter_variance)
    restart_prob, stray_prob = (restarts + 0.5) / (cycles[is_counted].sum() + 20), strays / watched_slots.sum()

    rate = len(gaps) / watched_slots.sum()
    variance = ROUNDING_VARIANCE + cycles * jitter_variance + cycles**2 * period_variance
    on_clock = np.log(sent_prob * _mass_around(gaps - cycles * period, variance) + 1e-300)
    on_clock += watched_cycles * np.log1p(-sent_prob)
    steady = np.log(rate) + (watched_slots - 1).clip(min=0) * np.log1p(-min(rate, 0.99))
    log_ratio = np.logaddexp(np.log1p(-_BROKEN_GAP_PROB) + on_clock - steady, np.log(_BROKEN_GAP_PROB))[judged].sum()
    return log_ratio, Clocks(period, last_slot, period_variance, jitter_variance, sent_prob, restart_prob, stray_prob)


def _refined_period(gaps: Int[np.ndarray, "G"], period: float) -> tuple[float, float, float, _Gaps] | None:
    """The period, its variance and the jitter's, from the gaps that are near its multiples. None if there are none."""
    near = abs(gaps - period) <= max(period / 8, 1)
    if near.any():
        period = np.median(gaps[near])
    jitter_variance = 2 * np.median(abs(gaps[near] - period)) ** 2 if near.any() else 0.0
    jitter_variance += (PRIOR_JITTER * period) ** 2
    period_variance = jitter_variance + 2 * ROUNDING_VARIANCE
    for _ in range(3):
        cycles = np.maximum(np.round(gaps / period), 1)
        residual = gaps - cycles * period
        variance = 2 * ROUNDING_VARIANCE + cycles * jitter_variance + cycles**2 * period_variance
        is_counted = (cycles == 1) | (variance < (period / 8) ** 2)
        is_whole = is_counted & (residual**2 <= _OUTLIER_VARIANCES * variance + 1)
        is_whole &= abs(residual) <= max(period / 4, 1)
        if not is_whole.any():
            return None
        count, total = is_whole.sum(), cycles[is_whole].sum()
        period = gaps[is_whole].sum() / total
        excess = ((gaps - cycles * period) ** 2 - 2 * ROUNDING_VARIANCE)[is_whole] / cycles[is_whole]
        jitter_variance = (max(excess.sum(), 0) + (PRIOR_JITTER * period) ** 2) / count
        period_variance = jitter_variance / total + 2 * ROUNDING_VARIANCE / total**2
    return period, period_variance, jitter_variance, _Gaps(cycles, is_counted, is_whole)


def _strays_and_restarts(
    gaps: Int[np.ndarray, "G"], is_broken: Bool[np.ndarray, "G"], period: float, jitter_variance: float
) -> tuple[int, int]:
    """A stray uplink leaves two broken gaps that add up to whole periods. A restart leaves only one."""
    joined_gaps = gaps[1:] + gaps[:-1]
    adds_up = abs(joined_gaps - period * np.round(joined_gaps / period)) <= 1 + 4 * jitter_variance**0.5
    strays = (is_broken[1:] & is_broken[:-1] & adds_up).sum()
    return strays, max(is_broken.sum() - 2 * strays, 0)
