"""Search for the least design that meets a target, and confirm it on fresh frames."""

from functools import cache
from typing import Any, Literal

import numpy as np

from aerofresh.errors import InputError
from aerofresh.own_code import errors_from_callbacks
from aerofresh.policies.registry import resolve
from aerofresh.policies.routes.planner import stations_m
from aerofresh.radio.panel import panel_shape
from aerofresh.results.plan import CurvePoint, Loss, Plan
from aerofresh.scenario import load_scenario
from aerofresh.scenario.model import Floats, Scenario
from aerofresh.scenario.payload import largest_panel
from aerofresh.studies import pooling
from aerofresh.studies.bound import bound_for_frames, bound_for_service
from aerofresh.studies.experiment import experiment_of
from aerofresh.studies.plan.design import (
    Design,
    Performance,
    obstacle_of,
    shared_timetable,
    target_of,
    tried,
    with_loss,
)
from aerofresh.studies.plan.place import age_savings, best_place
from aerofresh.studies.plan.search import DESIGN_VARIABLES, Search, Uavs
from aerofresh.studies.progress import Progress, silent
from aerofresh.studies.seeds import run_seeds
from aerofresh.studies.sorties import sorties_of
from aerofresh.world import Purpose, scored_frames
from aerofresh.world.build import origin_m
from aerofresh.world.coverage import route_coverage

_USUAL_DESIGNS = 16
_STILL_M = 0.1
_LOSSES_DB = (0, 1, 3, 6)


@errors_from_callbacks()
def plan(
    scenario: Any = "paper",
    target_esa: float | str | None = None,
    *,
    target_worst_age: float | str | None = None,
    allow_unserved: int = 0,
    margin_db: float | None = None,
    solve_for: Literal["elements", "power", "uavs"] | None = None,
    choose_place: bool | None = None,
    frames: int | None = None,
    seed: int = 0,
    set: Any = None,
    progress: Progress = silent,
) -> Plan:
    """The fewest elements or UAVs, or the least transmit power, with which `lookahead` meets the targets.

    A target is a number of slots, or a time such as "10min". `target_worst_age` is for the mean age of the stalest
    device. Every device must be served, but for `allow_unserved`, with every SNR `margin_db` lower than the model's:
    by default 3 dB on the physical channel. `choose_place` also moves the UAV's start. That is the default for one that
    hovers on the physical channel, unless the scenario states its position.

    By default it solves for the UAVs if they carry relays, and else for elements. Solving for elements plans a panel
    that the UAV can fly, whatever the scenario's payload is.
    """
    scenario = load_scenario(scenario, set)
    target = target_of(scenario, target_esa, target_worst_age, allow_unserved, margin_db)
    stated_uav = scenario.settings.uav
    if solve_for is None:
        solve_for = "uavs" if stated_uav.count and stated_uav.payload == "relay" else "elements"
    if solve_for not in DESIGN_VARIABLES:
        raise InputError(f"A plan cannot solve for {solve_for!r}. Choose one of {', '.join(DESIGN_VARIABLES)}.")
    lookahead = resolve("lookahead")
    variable = DESIGN_VARIABLES[solve_for](scenario)
    first = variable.applied(variable.start)  # the scenario's own design may have another payload, or no battery swaps
    experiment = experiment_of(first, [lookahead], frames, 1, None, seed)
    frames, for_worst = experiment.frames, target.worst_age is not None
    # A log has one history, and its training part may be nothing like the rest. A design must serve the part that the
    # policy was not fitted to, so the search plays that part too, with other draws of blockage and fading.
    searched, fresh = scored_frames(first, frames, seed, Purpose.PLANNING), scored_frames(first, frames, seed)
    choose_place = first.is_free_to_place if choose_place is None else choose_place

    def placed(variant: Scenario) -> Scenario:
        savings = age_savings(scenario, searched)
        return load_scenario(variant, best_place(with_loss(variant, target.margin_db), savings))

    if choose_place and solve_for == "uavs":  # they start side by side, and the place decides how many have room
        variable = Uavs(placed(first))
    curve: dict[int, CurvePoint] = {}
    sizes_panel = solve_for == "elements"

    @cache
    def built(setting: int) -> Scenario:
        """Without the margin."""
        variant = variable.applied(setting)
        return placed(variant) if choose_place and solve_for != "uavs" else variant

    def shortfall(setting: int) -> float:
        progress("Planning", len(curve), max(len(curve) + 1, _USUAL_DESIGNS))
        weakened = with_loss(built(setting), target.margin_db)
        timetable = shared_timetable(weakened, first) if sizes_panel else None
        found = tried(weakened, target, searched, timetable)
        unserved, uavs = int(found.unserved.sum()), weakened.settings.uav.count
        curve[setting] = CurvePoint(*_hardware(weakened), *found.esa, found.worst_age.mean, unserved, uavs)
        return found.shortfall(target)

    @cache
    def confirmation(setting: int) -> tuple[Design, Performance]:
        """What `compare` would find with the margin's loss: on its frames, and over its seeds of the route search."""
        weakened = with_loss(built(setting), target.margin_db)
        trials = run_seeds(experiment._replace(scenario=weakened), lookahead, silent)
        design = Design(weakened, [trial.fitted.policy for trial in trials])  # type: ignore[misc]
        return design, design.performance(fresh, for_worst, [trial.score for trial in trials])

    search = Search(variable, shortfall)
    answer = search.least(lambda setting: confirmation(setting)[1].shortfall(target) <= 1)
    setting = search.nearest_miss() if answer is None else answer
    design, found = confirmation(setting)
    found = found if for_worst else design.performance(fresh, True, found.scores)
    # The search's own frames can narrowly miss a target that the fresh ones meet.
    feasible = found.meets(target) and not design.scenario.aircraft.unflyable
    limit, obstacle = None, None
    if not feasible:
        limit, obstacle = obstacle_of(design.scenario, found, target, fresh, seed, sizes_panel)

    losses = []
    for loss_db in sorted({*_LOSSES_DB, target.margin_db}):
        with_it = found
        if loss_db != target.margin_db:
            with_it = design._replace(scenario=with_loss(built(setting), loss_db)).performance(fresh, for_worst)
        ages = (*with_it.esa, with_it.worst_age.mean)
        losses.append(Loss(float(loss_db), *ages, int(with_it.unserved.sum()), with_it.meets(target)))
    if scenario.service is None:
        bound = bound_for_frames(design.scenario, frames, seed)
    else:
        bound = bound_for_service(design.scenario, frames, seed, [score.counted for score in found.scores])
    from aerofresh.studies.options.advice import alternative  # which builds on this package

    other = alternative(scenario, target, frames, seed, has_design=feasible or limit == "interval")
    progress("Planning", len(curve), len(curve))

    largest = largest_panel(scenario.settings)
    is_capped = sizes_panel and largest.limit is not None
    is_real_limit = is_capped or solve_for == "uavs"  # and not a setting far beyond any use
    scenario, scores, settings = built(setting), found.scores, design.scenario.settings
    routes_m, power_w = scores[0].routes_m.swapaxes(0, 1) + origin_m(scenario), float(pooling.pooled(scores, "power_w"))
    uavs = range(settings.uav.count)
    hovers_m = [_hover_m(stations_m(design.schedulers[0], uav) + origin_m(scenario)) for uav in uavs]
    elements, power_dbm = _hardware(scenario)
    return Plan(
        scenario=scenario,
        solved_for=solve_for,
        stated_payload=stated_uav.payload if stated_uav.count else None,
        alternative=other,
        choose_place=choose_place,
        target_esa=target.esa,
        target_worst_age=target.worst_age,
        allow_unserved=target.allow_unserved,
        margin_db=target.margin_db,
        feasible=feasible,
        limited_by=limit,
        obstacle=obstacle,
        elements=elements,
        most_elements=largest.elements if is_capped else None,
        uavs=settings.uav.count,
        power_dbm=power_dbm,
        panel=panel_shape(settings),
        unserved=scenario.fleet.ids_where(found.unserved),
        esa=found.esa.mean,
        ci95=found.esa.ci95,
        esa_s=found.esa.mean * settings.frame.slot_s,
        still_growing=pooling.is_still_growing(scenario, scores),
        worst_age=found.worst_age.mean,
        worst_age_ci95=found.worst_age.ci95,
        worst_device=None if found.stalest is None else scenario.fleet.ids[found.stalest],
        peak_aoi=pooling.fleet_mean(scenario, pooling.pooled(scores, "peak_aoi")),
        stale_share=pooling.fleet_mean(scenario, pooling.pooled(scores, "stale_share")),
        mean_age=pooling.pooled(scores, "mean_age"),
        lower_bound=bound.lower_bound,
        never_served=scenario.never_served,
        frames=frames,
        seed=seed,
        interval_spans=pooling.interval_spans(scenario, frames, seeds=len(scores)),
        losses=tuple(losses),
        curve=tuple(curve[one] for one in sorted(curve) if one < variable.most or one == setting or is_real_limit),
        route_m=routes_m[0],
        routes_m=routes_m[: len(uavs)],
        hover_m=next(iter(hovers_m), None),
        hovers_m=tuple(hovers_m),
        coverage=route_coverage(design.scenario, routes_m),
        power_w=power_w,
        energy_wh=pooling.energy_wh(scenario, scores, power_w),
        endurance_s=scenario.aircraft.endurance_s(power_w / len(routes_m)),
        sorties=sorties_of(design.scenario, design.schedulers[0], scores[0], seed),
    )


def _hardware(scenario: Scenario) -> tuple[int, float]:
    return scenario.settings.ris.elements, round(float(scenario.fleet.power_dbm.max()), 6)


def _hover_m(places_m: Floats) -> tuple[float, float, float] | None:
    """A loop whose corners coincide counts as hovering."""
    return tuple(places_m[-1].tolist()) if np.ptp(places_m, axis=0).max() < _STILL_M else None
