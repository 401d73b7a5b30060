"""The Lagrangian lower bound on the ESA of continuous service. Equation numbers are those of docs/methods.md.

1. The relaxation. One poll per slot and UAV need only hold on average, with a single multiplier (Whittle, 1988). The
   problem then splits into one subproblem per device (Eq. B15), which `long_run_subproblems` bounds from below.
2. The dual function (Eq. B16) adds up their costs. By weak duality it is a lower bound at any multiplier of 0 or more.
3. Its maximisation is a search in one dimension, for all runs at once.

Axes: R runs and M devices.
"""

from collections.abc import Callable
from itertools import starmap
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Float

from aerofresh.arrays import ceil_div
from aerofresh.bounds.ideal_aoi import HELD_DEVICE_SLOTS, ramps_between, ramps_of
from aerofresh.bounds.long_run_subproblems import (
    LEAST_PROB,
    Chain,
    known_cost,
    known_rested_cost,
    periodic_cost,
    rested_cost,
    steady_cost,
)
from aerofresh.bounds.varying import Foresight, KnownLinks
from aerofresh.radio.fading import LEAST_SUCCESS_PROB
from aerofresh.scenario.model import Scenario
from aerofresh.world import Frame, World
from aerofresh.world.traffic import Bernoulli, Bursty, Periodic, UsersActivation

ByDevice: TypeAlias = Float[np.ndarray, "R M"]
Costs: TypeAlias = Callable[[ByDevice], ByDevice]  # C of Eq. B15, from each device's cost of a poll

_LOG_MULTIPLIER_RANGE, _SEARCH_ITERATIONS = (-8, 14), 20  # around the multiplier of a fleet whose every poll delivers
_MANY_PAIRS, _FEWER_ITERATIONS = 10_000, 12  # of a run and a device
_GOLDEN_SHARE = (5**0.5 - 1) / 2
_BURSTY_MULTIPLIERS = np.append(0, 2.0 ** np.arange(-6, 2))  # in units of the multiplier of a steady fleet
_MOST_INDUCTION_SLOTS, _INDUCTION_DEVICE_SLOTS = 10_000, 3_000_000
_SMALL_FLEET = 50
_HELD_PAIRS = 2**20  # of a run and a device


def long_run_bound(
    scenario: Scenario, world: World, links: KnownLinks, runs: Frame, counted: Bool[np.ndarray, "R M"]
) -> Float[np.ndarray, "R"]:
    """For each run, the weighted mean AoI of its `counted` devices that no policy can beat. NaN if it has none."""
    if counted.size > _HELD_PAIRS and len(counted) > 1:
        parts = np.array_split(np.arange(len(counted)), min(ceil_div(counted.size, _HELD_PAIRS), len(counted)))
        return np.concatenate([long_run_bound(scenario, world, links, runs.only(one), counted[one]) for one in parts])
    weight, ceiling = scenario.fleet.weight * counted, links.ceiling
    success_prob, outage_costs = ceiling.in_frames(runs)[-1], None
    if links.foresight is not None:
        success_prob, outage_costs = _with_foresight(scenario, links.foresight, runs)
    # With a link that varies, one lucky slot can serve a device, and a run is then too short to show its long-run AoI.
    least_prob = LEAST_SUCCESS_PROB if world.site.link_varies else LEAST_PROB
    success_prob = np.where(weight > 0, success_prob.clip(min=least_prob), 1)
    is_overheard = ceiling.overheard_in(runs)
    bounds, solved = np.full(len(weight), np.nan), np.flatnonzero(weight.any(axis=1))
    if len(solved) == 0:
        return bounds
    distinct = same_as = np.arange(len(solved))
    if not (isinstance(world.activation, UsersActivation) or outage_costs):  # runs differ only in what is in these rows
        rows = np.hstack([weight, success_prob, is_overheard])[solved]
        row_bytes = rows.view(f"V{rows[0].nbytes}").ravel()
        _, distinct, same_as = np.unique(row_bytes, return_index=True, return_inverse=True)
    some = solved[distinct]
    costs = _subproblems(scenario, world, runs.stream[some], success_prob[some], weight[some])
    if scenario.uplink_gap_slots > 1:
        costs = _with_rests(costs, scenario, world, runs.stream[some], success_prob[some])
    # A device that sleeps for much of a span cannot show its long-run AoI in a run. It counts with a quarter of the
    # span, the least mean AoI that a single delivery within it allows.
    quarter_slots = scenario.settings.frame.slots / 4
    is_long_run = scenario.log is None and scenario.own_activation is None
    sleeps_long = is_long_run and ideal_ages(scenario, world, runs) > quarter_slots

    def least_costs(poll_cost: ByDevice) -> ByDevice:
        paid = poll_cost * ~is_overheard[some]
        cost = np.where(sleeps_long, quarter_slots, costs(paid))
        if outage_costs is None:
            return cost
        in_all_runs = np.zeros(weight.shape)
        in_all_runs[some] = paid
        return np.maximum(cost, outage_costs(in_all_runs)[some])

    best = dual_maximum(least_costs, weight[some], world.site.uav_count)
    bounds[solved] = best[same_as]
    return bounds


def _with_foresight(scenario: Scenario, foresight: Foresight, runs: Frame) -> tuple[ByDevice, Costs | None]:
    """A chance that no poll of a run exceeds, and the costs of a device that is awake whenever its link may work."""
    service, shape = scenario.service, (len(runs.stream), len(scenario.fleet.ids))
    assert service is not None
    if foresight.is_steady:
        return foresight.mean_in_runs(runs), None
    if service.played_slots * shape[1] > HELD_DEVICE_SLOTS:
        return np.ones(shape), None
    highest = []

    def may_work(time: np.ndarray, success_prob: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        highest.append(success_prob.max(axis=0))
        return time, success_prob > 0

    ramps = ramps_between(service, shape[1], starmap(may_work, foresight.in_runs(service, runs)))
    success_prob, scored_share = np.array(highest, float).clip(min=LEAST_PROB), ramps.scored_slots / service.span_slots
    return success_prob, lambda poll_cost: known_cost(ramps, success_prob, poll_cost * scored_share)


def dual_maximum(costs: Costs, weight: ByDevice, polls_per_slot: int = 1) -> Float[np.ndarray, "R"]:
    """The highest value found of each run's dual function. A device that does not count has the weight 0."""
    weight = weight / weight.sum(axis=1, keepdims=True)
    per_weight = np.divide(1, weight, out=np.zeros(weight.shape), where=weight > 0)

    def dual_function(multiplier: Float[np.ndarray, "R"]) -> Float[np.ndarray, "R"]:  # Eq. B16
        return (weight * costs(multiplier[:, None] * per_weight)).sum(axis=1) - multiplier * polls_per_slot

    # A golden-section search of the logarithm, written out because SciPy 1.13 has none for many runs at once.
    near, far = np.add.outer(_LOG_MULTIPLIER_RANGE, np.log(_steady_multiplier(weight) / polls_per_slot**2))
    best_at = far + _GOLDEN_SHARE * (near - far)
    best = dual_function(np.exp(best_at))
    for _ in range(_SEARCH_ITERATIONS if weight.size < _MANY_PAIRS else _FEWER_ITERATIONS):
        tried_at = near + _GOLDEN_SHARE * (far - near)
        tried = dual_function(np.exp(tried_at))
        near, far, best_at = np.where(tried > best, (best_at, far, tried_at), (tried_at, near, best_at))
        best = np.maximum(best, tried)
    return np.maximum(best, dual_function(np.zeros(len(weight))))


def _steady_multiplier(weight_over_prob: ByDevice) -> Float[np.ndarray, "R"]:
    """Roughly the best multiplier for steady devices, since Eq. B17 tends to sqrt(2 c / p)."""
    return np.sqrt(weight_over_prob).sum(axis=1) ** 2 / 2


def _subproblems(
    scenario: Scenario, world: World, streams: np.ndarray, success_prob: ByDevice, weight: ByDevice
) -> Costs:
    """Each device gets the highest of the lower bounds that apply to its activation model."""
    activation, buffered = world.activation, world.empty_buffers is not None
    if isinstance(activation, Bernoulli | Bursty):
        chain = Chain.of(activation)
        if buffered:
            return lambda poll_cost: chain.cost(success_prob, poll_cost, buffered)
        if isinstance(activation, Bernoulli):
            return lambda poll_cost: steady_cost(success_prob * chain.activity, poll_cost)
        tabulated = _tabulated_bursty_costs(chain, success_prob, weight)
        return lambda poll_cost: np.maximum(chain.cost(success_prob, poll_cost, buffered), tabulated(poll_cost))
    ramps = ramps_of(scenario, world, streams)
    if isinstance(activation, Periodic):
        return lambda poll_cost: np.maximum(
            known_cost(ramps, success_prob, poll_cost), periodic_cost(activation, success_prob, poll_cost, buffered)
        )
    # The polls are counted over the whole span, but a device's AoI is a mean over its own scored slots.
    assert scenario.service is not None
    scored_share = ramps.scored_slots / scenario.service.span_slots
    return lambda poll_cost: known_cost(ramps, success_prob, poll_cost * scored_share)


def _with_rests(costs: Costs, scenario: Scenario, world: World, streams: np.ndarray, success_prob: ByDevice) -> Costs:
    """A duty cycle only takes deliveries away, so `costs` still hold, and the rests give one more lower bound."""
    activation, gap_slots = world.activation, scenario.uplink_gap_slots
    if not isinstance(activation, Bernoulli | Bursty | Periodic):
        least = known_rested_cost(ramps_of(scenario, world, streams), success_prob, gap_slots)
        return lambda poll_cost: np.maximum(costs(poll_cost), least)
    activity = np.ones(1)  # any device does at best as well as one that is always awake
    if isinstance(activation, Bernoulli) and world.empty_buffers is None:
        activity = Chain.of(activation).activity
    return lambda poll_cost: np.maximum(costs(poll_cost), rested_cost(activity, success_prob, gap_slots, poll_cost))


def _tabulated_bursty_costs(chain: Chain, success_prob: ByDevice, weight: ByDevice) -> Costs:
    """One table of Eq. B23 serves all runs: a lossy link is relaxed to a perfect one that costs 1 / q polls.

    C is concave and rising, so it is above its chords and above the table's last value.
    """
    device = np.flatnonzero(weight.any(axis=0))
    most_slots = min(_INDUCTION_DEVICE_SLOTS // len(device), _MOST_INDUCTION_SLOTS)
    if most_slots < 2 * len(device):  # the induction would stop short of most devices' AoI
        return np.zeros_like
    mean_weight = (weight / weight.sum(axis=1, keepdims=True)).mean(axis=0)[device]
    mean_prob = np.average(success_prob[:, device], axis=0, weights=weight[:, device])
    chain = Chain(*np.array(chain)[:, device])
    multipliers = _steady_multiplier(mean_weight[None] / (mean_prob * chain.activity)) * _BURSTY_MULTIPLIERS
    poll_costs = multipliers / (mean_weight * mean_prob)[:, None]
    # The induction lasts as long as its slowest device needs, so the few slow ones go on their own.
    table, by_sleep = np.empty(poll_costs.shape), np.argsort(chain.wake_prob)
    for some in filter(len, np.split(by_sleep, [len(device) // 10 * (len(device) > _SMALL_FLEET)])):
        table[some] = Chain(*np.array(chain)[:, some]).costs_by_induction(poll_costs[some], most_slots)

    def costs(poll_cost: ByDevice) -> ByDevice:
        cost = np.zeros(poll_cost.shape)
        cost.T[device] = list(map(np.interp, (poll_cost / success_prob).T[device], poll_costs, table))
        return cost

    return costs


def ideal_ages(scenario: Scenario, world: World, runs: Frame) -> Float[np.ndarray, "M"]:
    """Each device's long-run mean AoI if every update arrived at once. NaN if it has no update, or is silent."""
    if isinstance(activation := world.activation, Bernoulli | Bursty):
        return np.where(activation.activity > 0, Chain.of(activation).mean_at_least(np.ones(1)), np.nan)
    ramps = ramps_of(scenario, world, runs.stream)
    total, count = (ramps.mean_at_least(np.ones(1)) * ramps.has_update).sum(axis=0), ramps.has_update.sum(axis=0)
    return np.where(count > 0, total / count.clip(min=1), np.nan)
