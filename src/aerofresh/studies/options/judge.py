"""Whether a variant of a scenario meets the target, as `plan` judges it, with as little simulation as will do."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from aerofresh.policies.briefing import fit_policy
from aerofresh.policies.registry import resolve
from aerofresh.policies.routes.planner import FALLBACK_SEED, stations_m
from aerofresh.results.options import Option, WithMargin
from aerofresh.rollout import Score
from aerofresh.rollout.score import score, timetable_of
from aerofresh.scenario.model import Floats, Scenario
from aerofresh.scenario.retiming import rounding_share
from aerofresh.scenario.schema import OptionName
from aerofresh.studies import pooling
from aerofresh.studies.experiment import Experiment, experiment_of
from aerofresh.studies.plan.design import Design, Target, safe_outage_prob, with_loss
from aerofresh.studies.plan.place import age_savings
from aerofresh.world import Frame, Purpose, World, build_site, build_world, scored_frames
from aerofresh.world.build import origin_m
from aerofresh.world.flight import UP
from aerofresh.world.site import in_parts

T = TypeVar("T")

_ALTITUDES = 64
_SEARCHED_DEVICE_SLOTS = 120_000_000  # in one trial of a search


class Confirmation(NamedTuple):
    with_margin: WithMargin
    shortfall: float  # at most 1 where the target is met
    meets_target: bool


class _AgesOnly(Design):
    """Without the other measures, which take up to as long again."""

    def scores(self, frames: Frame, world: World | None = None) -> list[Score]:
        world = world or build_world(self.scenario)
        return [score(world, scheduler, frames, timetable_of(self.scenario)) for scheduler in self.schedulers]


def _stations_m(design: Design) -> Floats:
    each_m = [stations_m(design.schedulers[0], uav) for uav in range(design.scenario.settings.uav.count)]
    places = np.arange(max(map(len, each_m)))
    return np.array([own_m.take(places, axis=0, mode="clip") for own_m in each_m]) + origin_m(design.scenario)


class Judge:
    """Each method takes a variant of the scenario as it would be deployed, and takes the margin off itself."""

    def __init__(self, scenario: Scenario, target: Target, frames: int | None, seed: int) -> None:
        """Without `frames`, each variant gets as many as `compare` gives it."""
        self._scenario, self._target, self._frames, self._seed = scenario, target, frames, seed
        self._known: dict[tuple[str, str], Any] = {}
        self._experiment(scenario)  # a wrong count is an error now, and no reason against one option

    def to_search(self, variant: Scenario) -> tuple[Scenario, Floats, float]:
        """What the search for a place takes: the scenario, the savings, and the outage probability that is allowed."""
        frames = self._experiment(variant).frames
        savings = age_savings(variant, scored_frames(variant, frames, self._seed, Purpose.PLANNING))
        return self._weakened(variant), savings, safe_outage_prob(frames)

    def may_reach(self, variant: Scenario) -> bool:
        """By a closed form, whether few enough devices are out of reach."""
        return int(self._at_risk(variant).sum()) <= self._target.allow_unserved

    def shortfall(self, variant: Scenario) -> float:
        """For a search, on frames that no answer is scored on. Where they are long it takes a few, and their mean."""
        target, frames = self._target_for(variant), self._experiment(variant).frames
        count = int(np.clip(_SEARCHED_DEVICE_SLOTS // (len(variant.fleet.ids) * variant.played_slots), 1, frames))
        design = self._design(self._weakened(variant), [FALLBACK_SEED])
        searched = scored_frames(variant, count, self._seed, Purpose.PLANNING)
        return design.performance(searched, target.worst_age is not None).shortfall(target, float(count == frames))

    def confirmation(self, variant: Scenario) -> Confirmation:
        """What `compare` would find with the margin's loss."""

        def confirm() -> Confirmation:
            (design, frames, scores), target = self._played(self._weakened(variant)), self._target_for(variant)
            found = design.performance(frames, target.worst_age is not None, scores)
            ages_s = (slots and slots * variant.settings.frame.slot_s for slots in (*found.esa, *found.worst_age))
            with_margin = WithMargin(variant.fleet.ids_where(found.unserved), *ages_s)
            return Confirmation(with_margin, found.shortfall(target), found.meets(target))

        return self._recalled("confirmation", variant, confirm)

    def meets_target(self, variant: Scenario) -> bool:
        return self.may_reach(variant) and self.confirmation(variant).meets_target

    def option(self, name: OptionName, variant: Scenario) -> Option:
        """Its row. One that the closed form rules out is not simulated with the margin."""
        (design, frames, scores), slot_s = self._played(variant), variant.settings.frame.slot_s
        esa, unserved = pooling.esa_estimate(variant, scores), pooling.unserved_devices(scores)
        if self.may_reach(variant):
            with_margin = self.confirmation(variant).with_margin
        else:
            with_margin = WithMargin(variant.fleet.ids_where(self._at_risk(variant) | unserved))
        return Option(
            name=name,
            meets_target=self.meets_target(variant),
            esa_s=esa.mean * slot_s,
            ci95_s=esa.ci95 and esa.ci95 * slot_s,
            unserved=variant.fleet.ids_where(unserved),
            mean_unserved=float(pooling.pooled(scores, "unserved_share").sum()),
            scenario=variant,
            with_margin=with_margin,
            frames=len(frames.stream),
            still_growing=pooling.is_still_growing(variant, scores),
            rounding_share=rounding_share(self._scenario, variant),
            stations_m=_stations_m(design) if variant.settings.uav.count else None,
        )

    def _at_risk(self, variant: Scenario) -> np.ndarray:
        """From the best altitude. It rules out nobody for several UAVs, a route, or a climb during a frame."""

        def at_risk() -> np.ndarray:
            uavs = variant.settings.uav.count
            if uavs > 1 or variant.aircraft.speed_m_per_s > 0 or (variant.service is None and uavs):
                return np.zeros(len(variant.fleet.ids), bool)
            site = build_site(self._weakened(variant), np.float64, traced=True)
            limits, positions_m = site.limits, site.starts_m
            if limits.climb_m > 0:
                altitudes_m = np.geomspace(limits.min_altitude_m, limits.max_altitude_m, _ALTITUDES - 1)
                positions_m = np.vstack([positions_m, altitudes_m[:, None] * UP])
            risky = 1 - in_parts(site.cover_prob, positions_m) > safe_outage_prob(self._experiment(variant).frames)
            risky &= (site.weight > 0) & ~np.isin(variant.fleet.ids, variant.silent)
            return risky[risky.sum(axis=1).argmin()]

        return self._recalled("at risk", variant, at_risk)

    def _played(self, scenario: Scenario) -> tuple[Design, Frame, list[Score]]:
        """On the frames of `compare`, and with its seeds of the route search."""

        def play() -> tuple[Design, Frame, list[Score]]:
            experiment = self._experiment(scenario)
            design = self._design(scenario, experiment.seeds_of(experiment.recipes[0]))
            frames = scored_frames(scenario, experiment.frames, self._seed)
            return design, frames, design.scores(frames)

        return self._recalled("played", scenario, play)

    def _design(self, scenario: Scenario, seeds: list[int]) -> Design:
        world = build_world(scenario)
        schedulers: list[Any] = [fit_policy(resolve("lookahead"), scenario, world, seed).policy for seed in seeds]
        return _AgesOnly(scenario, schedulers)

    def _experiment(self, variant: Scenario) -> Experiment:
        return experiment_of(variant, [resolve("lookahead")], self._frames, 1, None, self._seed)

    def _weakened(self, variant: Scenario) -> Scenario:
        return with_loss(variant, self._target.margin_db)

    def _target_for(self, variant: Scenario) -> Target:
        """The same times, in its slots."""
        target, ratio = self._target, self._scenario.settings.frame.slot_s / variant.settings.frame.slot_s
        esa, worst_age = (slots and slots * ratio for slots in (target.esa, target.worst_age))
        return target._replace(esa=esa, worst_age=worst_age)

    def _recalled(self, stage: str, variant: Scenario, compute: Callable[[], T]) -> T:
        """Several options can come to the same scenario, such as the site as it is."""
        if (key := (stage, json.dumps(variant.resolved()))) not in self._known:
            self._known[key] = compute()
        return self._known[key]
