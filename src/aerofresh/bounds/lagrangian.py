"""The Lagrangian lower bound on the ESA of a frame. Equation numbers are those of docs/methods.md.

1. The relaxation. The limit of one poll per slot and UAV (Eq. B3) moves into the objective, with a multiplier for
   each slot (Hawkins, 2003). The problem splits into one subproblem per device (Eq. B5), which `induction` solves.
2. The dual function (Eq. B6) adds up their values. By weak duality it is a lower bound at any multipliers of 0 or more.
   Where there are too many subproblems, a sample of them gives a lower confidence limit (Eq. B13).
3. Its maximisation only tightens the bound, so it may work on a smaller problem and stop early.

Axes: N slots, R frames or rows, and S subproblems, one for each row and device.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from aerofresh.arrays import ceil_div
from aerofresh.bounds import induction, lbfgs
from aerofresh.bounds.induction import Subproblems
from aerofresh.bounds.relaxation import Pairs, Relaxation, evenly_spaced
from aerofresh.bounds.varying import KnownLinks
from aerofresh.rollout.statistics import Estimate, estimate
from aerofresh.scenario.model import Scenario
from aerofresh.world import Frame, World

# These limit time and memory. None affects the bound's validity. Work is counted as slots x states x subproblems.
# The least amounts take about a second together, and the shares keep the rest under the time of scoring.
_LEAST_WORK, _WORK_PER_SCORED_DEVICE_SLOT = 60_000_000, 0.1
_LEAST_PIECE_SLOTS, _SCORED_DEVICE_SLOTS_PER_SLOT = 18_000, 40_000
_GRIDS_AND_BELIEFS = ((16, 9), (8, 9), (8, 5), (4, 5))  # from the finest on
_FEWEST_SAMPLED, _AMPLE_SAMPLED = 16, 40
_CACHED_SUBPROBLEMS, _HELD_SUBPROBLEM_SLOTS = 1024, 20_000_000
_SEARCH_WORK, _SEARCH_GRID, _SEARCH_BELIEFS = 700_000, 8, 5
_SEARCH_SLOT_ITERATIONS, _SEARCH_ITERATIONS = 24_000, (6, 40)
_FEWEST_SEARCHED, _MOST_SEARCHED = 16, 512  # subproblems
_SEARCH_FLEET, _SEARCH_SLOTS, _EVERY_SLOT_WORK = 30, 400, 1_500_000


class FrameBound(NamedTuple):
    esa: Estimate
    log_mean_age: float | None  # on a log, the ESA if every report were delivered at once
    differs_by_frame: bool


def frame_bound(
    scenario: Scenario, world: World, links: KnownLinks, frames: Frame, disjoint_frames: int | None
) -> FrameBound:
    """The mean of the dual function over the frames."""
    scored_device_slots = len(frames.stream) * world.site.device_count * int(world.site.slots)
    most_slots = max(_LEAST_PIECE_SLOTS, scored_device_slots // _SCORED_DEVICE_SLOTS_PER_SLOT)
    relaxation = Relaxation(scenario, world, links, frames, most_slots)
    least_esa, ideal_esa = relaxation.least_esa()
    rows, given = relaxation.rows(), relaxation.distinct_frame_of
    pairs = relaxation.pairs(rows)
    multipliers = _best_multipliers(relaxation, pairs)
    work = _LEAST_WORK + int(_WORK_PER_SCORED_DEVICE_SLOT * scored_device_slots)
    added_age, margin = _added_ages(relaxation, pairs, multipliers, work)
    gain = added_age.reshape(len(rows), -1).sum(axis=1) - world.site.uav_count * multipliers.mean()  # Eq. B6

    if len(rows) == relaxation.frame_count * relaxation.pieces:
        gain = gain.reshape(relaxation.frame_count, -1).mean(axis=1)
        # A guess at a frame's gain may be too high or too low, so only a solved one may be raised to 0.
        dual = least_esa + (gain.clip(min=0) if margin is None else gain - margin / len(rows))
        mean, ci95 = estimate(dual[given], disjoint_frames)
    else:  # Eq. B13. The low end of the interval keeps a lucky sample from raising the bound.
        mean = least_esa[given].mean() + gain.mean() - np.hypot((margin or 0) / len(rows), estimate(gain).ci95 or 0)
        ci95 = estimate(least_esa[rows // relaxation.pieces] + gain, disjoint_frames).ci95
    in_pieces = relaxation.pieces * relaxation.slots / relaxation.frame_slots  # a few slots may be left over
    esa = Estimate(float(max(mean * in_pieces, least_esa[given].mean())), ci95)
    log_mean_age = None if ideal_esa is None else float(ideal_esa[given].mean())
    return FrameBound(esa, log_mean_age, relaxation.differs_by_draw or scenario.log is not None)


def _added_ages(
    relaxation: Relaxation, pairs: Pairs, multipliers: Float[np.ndarray, "N"], work: int
) -> tuple[Float[np.ndarray, "S"], float | None]:
    """What each subproblem's weighted cost adds to its `least_age`.

    Where they are too many, these are guesses that a sample has scaled, and come with the 95% margin of their sum.

    Eq. B13: the sum is taken as (r - h) x the sum of the guesses, where r is the sample's mean ratio of the solved to
    the guessed value, and h is the half-width of Student's interval for r. The bound then holds at a one-sided
    confidence of 97.5%. That is nominal, since it treats the sample as random and its mean as normal.
    """
    slots, guess = relaxation.slots, _guessed_added_ages(relaxation, pairs, multipliers.mean())
    key = pairs.draw * relaxation.devices + pairs.device if relaxation.same_in_all_rows else np.arange(len(guess))
    open_pairs = np.flatnonzero(guess)
    _, first, same_as = np.unique(key[open_pairs], return_index=True, return_inverse=True)
    for grid, beliefs in _GRIDS_AND_BELIEFS:
        most = work // induction.work(slots, grid, beliefs if relaxation.has_beliefs else 1)
        if most >= min(len(first), _AMPLE_SAMPLED):
            break

    def solved(some: np.ndarray) -> Float[np.ndarray, "_"]:
        chosen = pairs.take(some)
        values = _optimal_values(relaxation, chosen, multipliers, grid, beliefs)
        added = chosen.weight * ((slots + 1) / 2 - chosen.least_age) - values / slots
        # `least_age` holds for the whole frame, and so not for each of several pieces that differ.
        return added.clip(min=0) if relaxation.pieces == 1 or relaxation.same_in_all_rows else added

    added = np.zeros(len(guess))
    if len(first) <= (count := max(most, _FEWEST_SAMPLED)):
        added[open_pairs] = solved(open_pairs[first])[same_as]
        return added, None
    # A systematic sample, in proportion to the guesses. In this order, neighbours are alike.
    order = open_pairs[np.argsort((pairs.free_age * pairs.weight / guess.clip(min=1e-300))[open_pairs], kind="stable")]
    at = np.searchsorted(np.cumsum(guess[order]), (np.arange(count) + 0.5) / count * guess.sum())
    _, first, same_as = np.unique(key[order[at]], return_index=True, return_inverse=True)
    ratio = solved(order[at][first])[same_as] / guess[order[at]]
    # The spread within a stratum shows in the differences between neighbours.
    steps = np.diff(ratio) / np.sqrt(2)
    return guess * ratio.mean(), guess.sum() * (estimate(steps).ci95 or 0)


def _guessed_added_ages(relaxation: Relaxation, pairs: Pairs, multiplier: float) -> Float[np.ndarray, "S"]:
    """By Eq. B17 for long waits. It is 0 for a subproblem that is not worth solving."""
    never_served, least_age = (relaxation.slots + 1) / 2, pairs.least_age
    squared_wait = 2 * multiplier * ~pairs.is_overheard / (pairs.weight * pairs.poll_prob).clip(min=1e-100)
    cost = np.sqrt(pairs.free_age**2 + squared_wait).clip(max=2 * never_served)
    cost *= 1 - cost / (4 * never_served)  # the frame starts at an AoI of 0
    added = np.maximum(cost - least_age, 0.05 * np.minimum(least_age, never_served - least_age))
    lost_by_cutting = least_age**2 / relaxation.slots if relaxation.pieces > 1 else 1e-9
    return pairs.weight * added * (added > lost_by_cutting)


def _optimal_values(
    relaxation: Relaxation, pairs: Pairs, multipliers: Float[np.ndarray, "N"], grid: int, beliefs: int
) -> Float[np.ndarray, "S"]:
    """Eq. B5."""
    values, slots = np.zeros(len(pairs.row)), relaxation.slots
    at_once = min(_CACHED_SUBPROBLEMS // (beliefs if relaxation.has_beliefs else 1), _HELD_SUBPROBLEM_SLOTS // slots)
    by_row = np.argsort(pairs.row, kind="stable")
    for part in np.array_split(by_row, ceil_div(len(values), at_once)) if len(values) else ():
        some = relaxation.subproblems(pairs.take(part), beliefs, slots)
        paid = multipliers
        if pairs.is_overheard[part].any():
            paid = multipliers[:, None] * ~pairs.is_overheard[part]
        values[part] = induction.optimal_values(some, paid, induction.blocks_of(some, grid), relaxation.pieces > 1)
    return values


def _best_multipliers(relaxation: Relaxation, pairs: Pairs) -> Float[np.ndarray, "N"]:
    """Maximise the dual function of a smaller problem, and stretch its multipliers over the frame.

    Constant multipliers in the middle of a long frame leave a small periodic fleet's bound some percent lower.
    """
    slots, rows, uavs = relaxation.slots, len(pairs.row) // relaxation.devices, relaxation.world.site.uav_count
    rate = pairs.weight * pairs.poll_prob
    polled = np.flatnonzero(
        (rate > 0) & ~pairs.is_overheard & (pairs.least_age < (relaxation.frame_slots + 1) / 2 - 1e-6)
    )
    if len(polled) <= uavs:
        return np.zeros(slots)
    devices = len(polled) / rows / uavs  # U UAVs have the multipliers of one with that share of the fleet
    beliefs = _SEARCH_BELIEFS if relaxation.has_beliefs else 1

    # A large fleet behaves as a smaller one in faster time, and the middle of a long frame is stationary. Only where
    # it is known who wakes when, in all the frames, does every slot need a multiplier of its own.
    is_whole = rows == 1 or (relaxation.same_in_all_rows and relaxation.knows_activation)
    one_row_work = devices * uavs * induction.work(slots, _SEARCH_GRID, 1)
    every_slot = relaxation.knows_activation and is_whole and relaxation.pieces == 1 and one_row_work < _EVERY_SLOT_WORK
    stride = 1 if every_slot else max(min(int(devices // _SEARCH_FLEET), ceil_div(slots, _SEARCH_SLOTS // 2)), 1)
    fewer_slots = slots if every_slot else min(slots // stride, _SEARCH_SLOTS)
    count = int(
        np.clip(_SEARCH_WORK // induction.work(fewer_slots, _SEARCH_GRID, beliefs), _FEWEST_SEARCHED, _MOST_SEARCHED)
    )
    count = max(count, round(devices * uavs)) if every_slot else count
    sample = pairs.take(polled[np.lexsort([pairs.free_age[polled], rate[polled]])][evenly_spaced(count, len(polled))])
    smaller = relaxation.subproblems(sample, beliefs, fewer_slots * stride).in_faster_time(stride, fewer_slots)
    is_partial = not every_slot and (fewer_slots < slots or count < len(polled))
    start = _first_multipliers(smaller.weight, sample.poll_prob, devices / stride, fewer_slots)
    found = _maximise_dual(smaller, devices / stride, start, is_partial)

    found = stride * np.interp(np.arange(fewer_slots * stride) / stride, np.arange(fewer_slots + 1), [*found, 0])
    stationary = found[len(found) // 3 : len(found) - len(found) // 3].mean()
    return np.insert(found, len(found) // 2, np.full(slots - len(found), stationary))


def _first_multipliers(
    weight: Float[np.ndarray, "S"], poll_prob: Float[np.ndarray, "S"], devices: float, slots: int
) -> Float[np.ndarray, "N"]:
    """The level at which steady devices ask for one poll a slot (Eq. B17). It fades at both ends of the frame."""
    levels = np.geomspace(1e-3, 1, 100)[:, None] ** 4 * (weight * poll_prob).max() * slots**2
    cycle_slots = np.sqrt(2 * levels / (weight * poll_prob) + 1 / poll_prob**2)
    polls = devices * ((1 / cycle_slots - 0.5 / slots).clip(min=0) / poll_prob).mean(axis=1)
    at = min(int((polls > 1).sum()), len(polls) - 1)
    slot, fade_slots = np.arange(slots), min(np.median(cycle_slots[at]), slots)
    return levels[at] * np.tanh(1.5 * (slot + 0.5) / fade_slots) * np.tanh(2.1 * (slots - slot) / fade_slots)


def _maximise_dual(
    sample: Subproblems, devices: float, start: Float[np.ndarray, "N"], is_partial: bool
) -> Float[np.ndarray, "N"]:
    """For a frame of this many devices like those of the sample. Searching square roots keeps them at 0 or more."""
    slots, copies = len(sample.stage), devices / len(sample.weight)
    blocks = list(induction.blocks_of(sample, _SEARCH_GRID, keep_advantage=True))

    def dual_and_gradient(roots: Float[np.ndarray, "N"], iteration: int) -> tuple[float, Float[np.ndarray, "N"]]:
        multipliers = roots**2
        values = copies * induction.optimal_values(sample, multipliers, blocks)
        # Eq. B11: the gradient is each slot's excess of polls. Its kinks are smoothed, by less in each iteration.
        smoothing = 0.1 * 0.9**iteration * (multipliers + 0.1 * multipliers.mean())
        excess_polls = copies * induction.expected_polls(sample, blocks, smoothing) - 1
        # Eq. B6, for weights that may sum to less than 1, and N times its gradient with respect to the square roots.
        dual = copies * sample.weight.sum() * (slots + 1) / 2 - (values.sum() + multipliers.sum()) / slots
        return dual, 2 * roots * excess_polls

    width_slots = max(6.0, min(devices, slots) / 8)
    iterations = int(np.clip(_SEARCH_SLOT_ITERATIONS // (slots * sample.beliefs), *_SEARCH_ITERATIONS))
    multipliers = lbfgs.maximise(dual_and_gradient, np.sqrt(start), iterations, width_slots, is_partial) ** 2
    if sample.beliefs == 1:  # a poll in slot 0 changes no AoI, so it can only serve to learn
        multipliers[0] = 0
    return multipliers
