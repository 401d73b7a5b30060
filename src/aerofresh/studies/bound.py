"""The lower bound of a scenario, on the frames that `compare` scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from aerofresh.bounds import ideal_aoi
from aerofresh.bounds.ceiling import can_move
from aerofresh.bounds.exact import optimum
from aerofresh.bounds.lagrangian import frame_bound
from aerofresh.bounds.long_run import ideal_ages, long_run_bound
from aerofresh.bounds.varying import KnownLinks, links_of
from aerofresh.errors import InputError
from aerofresh.policies.registry import resolve
from aerofresh.radio.fading import LEAST_SUCCESS_PROB
from aerofresh.results.scores import Bound
from aerofresh.rollout.statistics import MOST_UNSERVED_SHARE, Estimate, estimate, mean_of_known
from aerofresh.scenario import load_scenario
from aerofresh.scenario.model import Scenario
from aerofresh.studies import pooling
from aerofresh.studies.trial import check_counts, default_frames, run_trial
from aerofresh.world import Frame, World, build_site, build_world, scored_frames
from aerofresh.world.traffic import Bernoulli, Bursty

_DECIMALS = 8  # so that ages which are equal but for rounding come out equal


def bound(
    scenario: Any = "paper", *, exact: bool = False, frames: int | None = None, seed: int = 0, set: Any = None
) -> Bound:
    """The ESA that no policy can beat. `exact` adds the optimum, which only small `bernoulli` fleets allow.

    Where it depends on the frame, it is averaged over those that `compare` scores with these `frames` and `seed`.
    In continuous service it is for the devices that `lookahead` serves.
    """
    scenario = load_scenario(scenario, set)
    frames = default_frames(scenario) if frames is None else frames
    check_counts(scenario, frames, seed=seed)
    if scenario.service is None:
        best = optimum(scenario, build_site(scenario, np.float64)) if exact else None
        return replace(bound_for_frames(scenario, frames, seed), optimum=best and round(best, _DECIMALS))
    if exact:
        raise InputError(
            "No exact optimum: it is found for frames, and this is continuous service. "
            "State frame.slots, or leave out --exact to get the lower bound."
        )
    score = run_trial(scenario, resolve("lookahead"), frames, seed, seed).score
    return bound_for_service(scenario, frames, seed, [score.counted])


def bound_for_frames(scenario: Scenario, frames: int, seed: int) -> Bound:
    links = links_of(world := build_world(scenario), build_site(scenario, np.float64))
    found = frame_bound(
        scenario, world, links, scored_frames(scenario, frames, seed), pooling.disjoint_frames(scenario)
    )
    return _result(
        scenario, world, links, found.esa, found.log_mean_age, frames if found.differs_by_frame else None, seed
    )


def bound_for_service(scenario: Scenario, runs: int, seed: int, counted: Sequence[Bool[np.ndarray, "R M"]]) -> Bound:
    """`counted` has, for each training seed of the best policy, which of the M devices each of its R runs serves."""
    world = build_world(scenario)
    links, frames = links_of(world, build_site(scenario, np.float64)), scored_frames(scenario, runs, seed)
    distinct = {one.tobytes(): one for one in counted}
    by_counted = {key: long_run_bound(scenario, world, links, frames, one) for key, one in distinct.items()}
    by_run = np.array([by_counted[one.tobytes()] for one in counted])
    log_mean_age = pooling.fleet_mean(scenario, ideal_ages(scenario, world, frames)) if scenario.log else None
    counts = (scenario.fleet.weight > 0) & ~np.isin(scenario.fleet.ids, scenario.silent)
    unserved = scenario.fleet.ids_where(counts & (1 - np.mean(counted, axis=(0, 1)) > MOST_UNSERVED_SHARE + 1e-9))
    result = _result(scenario, world, links, estimate(mean_of_known(by_run)), log_mean_age, runs, seed)
    return replace(result, unserved=unserved)


def sleep_ages(scenario: Scenario, world: World, frames: Frame) -> Float[np.ndarray, "M"]:
    """Each device's mean AoI if every update arrived at once."""
    return (
        ideal_aoi.mean_in_frames(scenario, world, frames)
        if scenario.service is None
        else ideal_ages(scenario, world, frames)
    )


def _result(
    scenario: Scenario,
    world: World,
    links: KnownLinks,
    lower: Estimate,
    log_mean_age: float | None,
    frames: int | None,
    seed: int,
) -> Bound:
    least_prob = 1e-6 if scenario.service is None else LEAST_SUCCESS_PROB
    return Bound(
        scenario=scenario,
        lower_bound=round(lower.mean, _DECIMALS),
        ci95=0.0 if frames is None else lower.ci95 and round(lower.ci95, _DECIMALS),
        lower_bound_s=lower.mean * scenario.settings.frame.slot_s,
        optimum=None,
        never_served=scenario.never_served,
        log_mean_age=log_mean_age and round(log_mean_age, _DECIMALS),
        frames=frames,
        seed=seed,
        out_of_reach=scenario.fleet.ids_where(links.ceiling.highest < least_prob),
        unserved=(),
        concessions=_concessions(world, links),
    )


def _concessions(world: World, links: KnownLinks) -> tuple[str, ...]:
    site = world.site
    is_drawn, buffered = isinstance(world.activation, Bernoulli | Bursty), world.empty_buffers is not None
    is_exact = isinstance(world.activation, Bernoulli) and not buffered
    granted = ["A slot may hold more polls: Lagrangian relaxation replaces the limit of one per UAV with a penalty."]
    if site.uav_count > 1:
        granted.append("Every poll has the best link of any UAV, and the UAVs need not keep apart.")
    if not is_drawn or (buffered and not site.continuous):
        granted.append("It is known in advance who will be awake.")
    elif not is_exact:
        granted.append("A little more is known about who is awake than polls reveal.")
    if site.continuous and site.fading is not None and not is_exact:
        granted.append("A poll that fading spoils may be repeated at once.")
    if site.duty_cycle is not None and site.duty_cycle.gap_slots > 1:
        granted.append("A device keeps to its duty cycle, but may choose when to send, and is known to be resting.")
    if links.concession is not None:
        granted.append(links.concession)
    elif can_move(site) and not site.has_ceiling:
        granted.append(
            "Every link works, because nothing limits your own channel between the positions at which it is called. "
            "With uav.climb_m_per_s = 0 and uav.speed_m_per_s = 0 the bound uses its true gains."
        )
    if can_move(site) and site.has_ceiling:
        place = "altitude" if site.limits.travel_m is None else "position"
        granted.append(f"Each device is served from its own best {place} among those that a UAV can have reached.")
    if site.overhears:
        granted.append("A device that a base station or a relay can overhear needs no aim at all.")
    if site.battery is not None:
        granted.append("No UAV ever lands.")
    if site.clutter is not None:
        granted.append("Each device's shadowing is known, and from where it has a line of sight.")
    return tuple(granted)
