"""What a design must meet, how it does with `lookahead` planned for it, and what keeps it from the target."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aerofresh import limits
from aerofresh.bounds.relaxation import least_age_sum
from aerofresh.errors import InputError
from aerofresh.policies.briefing import fit_policy
from aerofresh.policies.index.scheduler import Scheduler
from aerofresh.policies.registry import resolve
from aerofresh.policies.routes.planner import FALLBACK_SEED, stations_m
from aerofresh.radio.link import NO_LINK_DB
from aerofresh.results.plan import Limit, Obstacle
from aerofresh.rollout import Score, score_scenario
from aerofresh.rollout.statistics import MOST_UNSERVED_SHARE, Estimate
from aerofresh.rollout.timetable import Timetable, service_timetable, shaped_like
from aerofresh.scenario import load_scenario
from aerofresh.scenario.model import Floats, Scenario
from aerofresh.scenario.payload import aircraft_with_panel, largest_panel, panel_keys
from aerofresh.studies import pooling
from aerofresh.studies.bound import sleep_ages
from aerofresh.world import Frame, World, build_world
from aerofresh.world.site import in_parts

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
_AGE = re.compile(r"\s*(\+?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-z]*)\s*")
PHYSICAL_MARGIN_DB, _MOST_MARGIN_DB = 3.0, 60

_UNSERVED_SHORTFALL = 1e9  # for each unserved device too many: worse than any age
_SIGNIFICANCE, _FEWEST_FRAMES = 0.01, 60
_PILOT_RUNS, _CLEAR_HALF_WIDTHS = 8, 2
_LEAST_PILOTED_DEVICE_SLOTS = 20_000_000  # a shorter trial would not repay the compilation of its pilot

_WITHIN_1_PERCENT = 1.01
_PANEL_RATIOS = (4, 16, 64, 256, 1024)  # to the largest that can be flown


class Target(NamedTuple):
    """Ages are in slots."""

    esa: float | None
    worst_age: float | None
    allow_unserved: int
    margin_db: float


def target_of(
    scenario: Scenario,
    esa: float | str | None,
    worst_age: float | str | None,
    allow_unserved: int,
    margin_db: float | None,
) -> Target:
    if esa is None and worst_age is None:
        raise InputError("This needs a target. Give --target-esa, --target-worst-age or both, such as 10min.")
    devices = int(np.count_nonzero(scenario.fleet.weight)) - len(scenario.silent)
    if not (isinstance(allow_unserved, int | np.integer) and 0 <= allow_unserved < max(devices, 1)):
        raise InputError(
            f"--allow-unserved is {allow_unserved!r}. Give a whole number from 0 to {max(devices - 1, 0):,}, "
            "so that at least one device is served."
        )
    if margin_db is None:
        margin_db = PHYSICAL_MARGIN_DB if scenario.settings.channel.is_physical else 0.0
    if not (isinstance(margin_db, int | float | np.number) and 0 <= margin_db <= _MOST_MARGIN_DB):
        raise InputError(f"--margin-db is {margin_db!r}. Give a loss from 0 to {_MOST_MARGIN_DB} dB.")
    slot_s = scenario.settings.frame.slot_s
    ages = _slots("--target-esa", esa, slot_s), _slots("--target-worst-age", worst_age, slot_s)
    return Target(*ages, int(allow_unserved), float(margin_db))


def _slots(option: str, age: float | str | None, slot_s: float) -> float | None:
    """From a number of slots, or from text with a unit of time."""
    if age is None:
        return None
    slots: object = age
    if isinstance(age, str) and (match := _AGE.fullmatch(age.lower())):
        number, unit = float(match[1]), match[2]
        slots = number if unit in ("", "slot", "slots") else number * _SECONDS.get(unit, math.nan) / slot_s
    if not (isinstance(slots, int | float | np.number) and 0 < slots < math.inf):
        raise InputError(
            f"{option} is {age!r}. Give an age above 0, such as 90s, 10min or 1.5h. A bare number is slots."
        )
    return float(slots)


class Performance(NamedTuple):
    scores: Sequence[Score]  # for each seed of the route search
    unserved: np.ndarray  # per device
    esa: Estimate
    stalest: int | None  # among the served devices with a weight
    worst_age: Estimate

    def shortfall(self, target: Target, half_widths: float = 1) -> float:
        """At most 1 where the target is met: the age over its target, for the one that is hardest to meet.

        Each age is raised by so many `half_widths` of its interval.
        """
        too_many = max(int(self.unserved.sum()) - target.allow_unserved, 0)
        ratio = max(
            (age.mean + half_widths * (age.ci95 or 0)) / slots
            for age, slots in ((self.esa, target.esa), (self.worst_age, target.worst_age))
            if slots is not None
        )
        # Slightly less, so that the rounding of float32 cannot miss a target that is met exactly.
        return too_many * _UNSERVED_SHORTFALL + min(ratio * (1 - 1e-6), _UNSERVED_SHORTFALL)

    def meets(self, target: Target) -> bool:
        """Without an interval nothing is known to be met."""
        return self.shortfall(target) <= 1 and self.esa.ci95 is not None


class Design(NamedTuple):
    scenario: Scenario
    schedulers: Sequence[Scheduler]  # for each seed of the route search
    timetable: Timetable | None = None  # in place of the scenario's own

    def scores(self, frames: Frame, world: World | None = None) -> list[Score]:
        world = world or build_world(self.scenario)
        return [
            score_scenario(self.scenario, world, scheduler, frames, self.timetable) for scheduler in self.schedulers
        ]

    def performance(self, frames: Frame, worst_age_interval: bool, scores: Sequence[Score] = ()) -> Performance:
        """`scores` may pass what is already known for these frames. The stalest's interval takes another scoring."""
        scenario, world = self.scenario, build_world(self.scenario)
        scores = scores or self.scores(frames, world)
        unserved = pooling.unserved_devices(scores) | self._is_at_risk(world, scores, len(frames.stream))
        esa, mean_age = pooling.esa_estimate(scenario, scores), pooling.pooled(scores, "mean_age")
        stalest = _stalest_device(scenario, mean_age, unserved)
        worst_age = Estimate(math.inf if stalest is None else float(mean_age[stalest]), None)
        if worst_age_interval and stalest is not None:
            # One device's mean age is the ESA of a world in which only it counts.
            only = np.eye(1, len(mean_age), stalest, np.float32)[0] * len(mean_age)
            alone = world._replace(site=world.site._replace(weight=only))
            worst_age = pooling.esa_estimate(scenario, self.scores(frames, alone))
        return Performance(scores, unserved, esa, stalest, worst_age)

    def pilot(self, runs: Frame, target: Target) -> Performance | None:
        """The performance on the first few runs, if that leaves no doubt whether all of them would meet the target."""
        few = runs.only(np.arange(_PILOT_RUNS))
        found = self.performance(few, target.worst_age is not None)
        unserved_share = pooling.pooled(found.scores, "unserved_share")
        unserved = self._is_at_risk(build_world(self.scenario), found.scores, len(runs.stream)) | (unserved_share > 0.5)
        found = found._replace(unserved=unserved)
        surely_meets = found.shortfall(target, _CLEAR_HALF_WIDTHS) <= 1 and not unserved_share[~unserved].any()
        return found if surely_meets or found.shortfall(target, -_CLEAR_HALF_WIDTHS) > 1 else None

    def _is_at_risk(self, world: World, scores: Sequence[Score], frames: int) -> np.ndarray:
        """The devices whose outage probability under blockage is too high. One sample of frames may not show it."""
        site, outage_probs = world.site, []
        if site.clutter is None:
            return np.zeros(site.device_count, bool)
        for scheduler, score in zip(self.schedulers, scores, strict=True):
            places_m = stations_m(scheduler) if site.continuous else np.unique(score.routes_m.reshape(-1, 3), axis=0)
            outage_probs.append(1 - in_parts(site.cover_prob, places_m).max(axis=0))
        counts = (site.weight > 0) & ~np.isin(self.scenario.fleet.ids, self.scenario.silent)
        return (np.mean(outage_probs, axis=0) > safe_outage_prob(frames)) & counts


def tried(scenario: Scenario, target: Target, frames: Frame, timetable: Timetable | None = None) -> Performance:
    """With one route search. In continuous service every seed gets the same loop."""
    scheduler: Any = fit_policy(resolve("lookahead"), scenario, build_world(scenario), FALLBACK_SEED).policy
    design, count = Design(scenario, [scheduler], timetable), len(frames.stream)
    is_long = count * scenario.played_slots * len(scenario.fleet.ids) >= _LEAST_PILOTED_DEVICE_SLOTS
    found = design.pilot(frames, target) if scenario.service and is_long and count >= 4 * _PILOT_RUNS else None
    return found or design.performance(frames, target.worst_age is not None)


def shared_timetable(scenario: Scenario, first: Scenario) -> Timetable | None:
    """For panels of any size, in the same shapes as for the `first` that was tried.

    A run's length follows the battery's cycle, and so the panel's weight. Each length would be compiled anew.
    """
    service, cycle_s = first.service, aircraft_with_panel(first.settings, 1).cycle_s
    if service is None or scenario.service is None or cycle_s is None:
        return None
    if scenario.log is not None:  # the log sets the run, and only the length of the kept route differs
        return service_timetable(replace(scenario.service, route_slots=service.route_slots))
    more_slots = math.ceil(cycle_s / first.settings.frame.slot_s)
    stretches = service.stretches + np.array([0, 0, more_slots], np.int32)
    longest = replace(service, span_slots=service.span_slots + more_slots, stretches=stretches)
    return shaped_like(scenario.service, longest) if scenario.service.played_slots <= longest.played_slots else None


def safe_outage_prob(frames: int) -> float:
    """The greatest outage probability at which a sample of so many frames seldom finds a device unserved."""
    from scipy.special import bdtri

    frames = max(frames, _FEWEST_FRAMES)
    return float(bdtri(int(MOST_UNSERVED_SHARE * frames), frames, 1 - _SIGNIFICANCE))


def with_loss(scenario: Scenario, loss_db: float) -> Scenario:
    """More noise lowers every end-to-end SNR alike, on any channel and any path, a measured one too."""
    if not loss_db:
        return scenario
    return load_scenario(scenario, {"channel.noise_dbm": scenario.settings.channel.noise_dbm + loss_db})


def _stalest_device(scenario: Scenario, mean_age: Floats, unserved: np.ndarray) -> int | None:
    counts = (scenario.fleet.weight > 0) & ~unserved & ~np.isnan(mean_age)
    return int(np.where(counts, mean_age, 0).argmax()) if counts.any() else None


def obstacle_of(
    scenario: Scenario, best: Performance, target: Target, frames: Frame, seed: int, sizes_panel: bool = False
) -> tuple[Limit, Obstacle | None]:
    """The main limit of the best design that was tried, and the figures that show it.

    `sizes_panel` says that the search tried the panels that can be flown, so that a larger one is the next question.
    """
    if (unflyable := scenario.aircraft.unflyable) is not None:
        return unflyable, None
    limit, obstacle = _obstacle_in_service(scenario, best, target, frames, seed)
    if limit != "reach" or obstacle is None:
        return limit, obstacle
    # Working links would do, but links also fail while the UAV is on the ground, or for want of a larger panel.
    if scenario.aircraft.cycle_s is not None:
        relieved = tried(load_scenario(scenario, {"uav.power_source": "relief"}), target, frames)
        if relieved.shortfall(target) <= 1:
            age = relieved.worst_age if obstacle.missed == "worst_age" else relieved.esa
            return "battery", replace(obstacle, without_swaps=age.mean)
    most, fault = largest_panel(scenario.settings)
    sizes = [most * ratio for ratio in _PANEL_RATIOS if most * ratio <= limits.MAX_ELEMENTS]
    if not sizes_panel or fault is None or not sizes:
        return limit, obstacle

    def would_do(elements: int) -> bool:
        """On an ideal aircraft, as which any that cannot be flown is simulated."""
        larger = load_scenario(scenario, panel_keys(scenario.settings, elements))
        return tried(larger, target, frames).shortfall(target) <= 1

    if (needed := next(filter(would_do, sizes), None)) is None:
        return limit, replace(obstacle, futile_elements=sizes[-1])
    return fault, replace(obstacle, needed_elements=needed // 2 if would_do(needed // 2) else needed)


def _obstacle_in_service(
    scenario: Scenario, best: Performance, target: Target, frames: Frame, seed: int
) -> tuple[Limit, Obstacle | None]:
    if best.shortfall(target, half_widths=0) <= 1:
        return "interval", None
    # Of two targets, explain the one that is missed by more.
    for_esa = best.esa.mean / (target.esa or math.inf) >= best.worst_age.mean / (target.worst_age or math.inf)
    for_esa = target.worst_age is None or (target.esa is not None and for_esa)
    wanted, found = (target.esa, best.esa.mean) if for_esa else (target.worst_age, best.worst_age.mean)
    assert wanted is not None

    def age(ages: Floats) -> float:
        if for_esa:
            return pooling.fleet_mean(scenario, ages) or math.inf
        stalest = _stalest_device(scenario, ages, np.isnan(ages))
        return math.inf if stalest is None else float(ages[stalest])

    world = build_world(scenario)
    linked = world._replace(site=world.site._replace(threshold_db=np.float32(2 * NO_LINK_DB)))
    scored = score_scenario(scenario, linked, fit_policy(resolve("lookahead"), scenario, linked, seed).policy, frames)
    crowded, slots, gap_slots = _crowded_ages(scenario), scenario.settings.frame.slots, scenario.uplink_gap_slots
    obstacle = Obstacle(
        missed="unserved" if best.unserved.sum() > target.allow_unserved else "esa" if for_esa else "worst_age",
        if_all_linked=age(scored.mean_age),
        unserved_if_all_linked=int(pooling.unserved_devices([scored]).sum()),
        sleep_floor=age(sleep_ages(scenario, world, frames)),
        # Taking turns, no device need be staler than the fleet's plain mean.
        crowding_floor=age(crowded) if for_esa else float(np.nanmean(crowded)),
        duty_cycle_floor=least_age_sum(slots, gap_slots) / slots if scenario.service is None else (gap_slots + 1) / 2,
    )
    if obstacle.missed == "unserved":
        return "reach" if obstacle.unserved_if_all_linked <= target.allow_unserved else "sleep", obstacle
    if obstacle.if_all_linked <= wanted and found > obstacle.if_all_linked * _WITHIN_1_PERCENT:
        return "reach", obstacle
    if obstacle.duty_cycle_floor > max(obstacle.sleep_floor, obstacle.crowding_floor):
        return "duty cycle", obstacle
    return "sleep" if obstacle.sleep_floor >= obstacle.crowding_floor else "devices per slot", obstacle


def _crowded_ages(scenario: Scenario) -> Floats:
    """With U deliveries per slot, the k-th freshest device is at least k / U slots old. The heaviest come first."""
    weight = scenario.fleet.weight * ~np.isin(scenario.fleet.ids, scenario.silent)
    slots = scenario.settings.frame.slots if scenario.service is None else math.inf
    rank = np.argsort(np.argsort(-weight, kind="stable")) // max(scenario.settings.uav.count, 1)
    rank = np.minimum(rank + 1.0, slots)
    return np.where(weight > 0, rank - rank * (rank - 1) / (2 * slots), np.nan)
