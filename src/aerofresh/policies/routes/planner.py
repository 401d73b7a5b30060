"""Choose where the scheduler flies: rank many places and routes by a surrogate, then simulate the best few."""

import jax
import numpy as np
from jaxtyping import Float, Int

from aerofresh.arrays import Array, Flag
from aerofresh.policies.index import Rhythms
from aerofresh.policies.index.scheduler import Scheduler
from aerofresh.policies.routes.circuit import circuit_of
from aerofresh.policies.routes.following import Flight, flight_along
from aerofresh.policies.routes.frame_search import hovering, search_routes
from aerofresh.policies.routes.gain_table import with_gain_table
from aerofresh.policies.routes.loops import LoopPlanner
from aerofresh.policies.routes.route import is_ideal, route_through
from aerofresh.policies.routes.steering import Steering
from aerofresh.policies.routes.surrogates import frame_surrogate, mean_news_prob, service_surrogate
from aerofresh.rollout.score import esa_and_unserved
from aerofresh.rollout.timetable import frame_timetable, span_timetable
from aerofresh.rollout.xla import QUICK_TO_COMPILE
from aerofresh.world import Frame, Purpose, Site, World
from aerofresh.world.flight import UP
from aerofresh.world.slot import NO_READING

FALLBACK_SEED = 0  # of every search whose outcome must not depend on the seed that a user gives
_ALTITUDES, _ALTITUDE_FINALISTS, _ROUTE_FINALISTS = 64, 4, 3
_ALTITUDE_LOS_DRAWS, _ROUTE_LOS_DRAWS = 640, 80
_ALTITUDE_STEPS, _ROUTE_STEPS = 600, 2000  # by then the ages have settled, and more steps would rank alike
_STEERINGS = ((np.inf, 5), (np.inf, 20), (15, 5))  # the greatest deviation and the half-weight distance, in slots
_SIMULATED_CELLS, _MOST_SIMULATED_FRAMES = 300_000, 256  # devices x slots x frames for each finalist
_SEED_ALTITUDES, _LONG_FRAME_SLOTS, _MOST_STATIONS = 5, 600, 512
_PROB_TOLERANCE = 1e-4

_ideal_route = jax.jit(route_through, compiler_options=QUICK_TO_COMPILE)


def build_scheduler(site: Site, rhythms: Rhythms, buffered: bool, seed: int) -> Scheduler:
    """The scheduler with the best place or route that the planner finds. Only a frame's route depends on the seed.

    It is for one UAV. `team` calls it for each of several.
    """
    scheduler = Scheduler(site, rhythms, Flag(buffered), site.start_m)
    points_m = above_start_m(site)
    success_prob = site.mean_success_prob(points_m)
    best_for_all_m = points_m[(success_prob >= success_prob.max(axis=0) - _PROB_TOLERANCE).all(axis=1)]
    if len(best_for_all_m):
        hover_m = best_for_all_m[np.abs(best_for_all_m[:, 2] - site.start_m[2]).argmin()]
    else:
        hover_m = _best_altitude_m(scheduler, points_m)
    scheduler = scheduler._replace(place=hover_m)
    if site.limits.travel_m is None or site.mean_success_prob(hover_m).min() >= 1 - _PROB_TOLERANCE:
        return scheduler
    scheduler = scheduler._replace(site=with_gain_table(site))
    if site.continuous:  # whom a design serves must not depend on the seed
        return scheduler._replace(place=_route_for_service(scheduler, _generator(FALLBACK_SEED)))
    return scheduler._replace(place=_route_for_frame(scheduler, _generator(seed)))


def stations_m(scheduler: Scheduler, uav: int | None = None) -> Float[Array, "P 3"]:
    """The positions that a UAV, or any, keeps returning to: its place, or points round its loop or along its sortie."""
    site, place = scheduler.site, jax.device_get(scheduler.place)
    if uav is None:
        return np.vstack([stations_m(scheduler, uav) for uav in range(site.uav_count)])
    place = place if site.uav_count == 1 else jax.tree.map(lambda rows: rows[uav], place)
    if not isinstance(place, Flight):
        return place[None]
    circuit = circuit_of(site.alone(uav), place.route, _MOST_STATIONS)
    return circuit.positions_m[circuit.is_aloft]


def above_start_m(site: Site, count: int = _ALTITUDES) -> Float[Array, "P 3"]:
    return site.start_m * (1 - UP) + _altitudes_m(site, count)[:, None] * UP


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, Purpose.PLANNING])


def _altitudes_m(site: Site, count: int = _ALTITUDES) -> Float[Array, "P"]:
    """The start, then altitudes within a frame's climb: evenly spaced in ratio, which suits elevation angles."""
    limits, start_m = site.limits, site.start_m[2]
    climb_m = limits.climb_m * (site.slots - 1)
    lowest_m, highest_m = max(limits.min_altitude_m, start_m - climb_m), min(limits.max_altitude_m, start_m + climb_m)
    if limits.airspace is not None:
        lowest_m = max(lowest_m, limits.airspace.floor_m.nearest(site.start_m[:2]))
    return np.append(start_m, np.geomspace(lowest_m, highest_m, count - 1)).astype(np.float32)


def _best_altitude_m(scheduler: Scheduler, points_m: Float[Array, "P 3"]) -> Float[Array, "3"]:
    if scheduler.site.continuous:
        return min(points_m, key=service_surrogate(scheduler).hover_cost)
    # The draws are fixed, so that a hovering policy is the same for every seed and its interval need span none.
    generator = _generator(FALLBACK_SEED)
    surrogate = frame_surrogate(scheduler, _ALTITUDE_LOS_DRAWS, generator, _ALTITUDE_STEPS)
    order = np.argsort(surrogate.costs(hovering(points_m)), kind="stable")
    finalists_m = list(points_m[order[:_ALTITUDE_FINALISTS]])
    if surrogate.is_cut_short:  # a single long frame would be simulated, whose draws of blockage would decide
        return finalists_m[0]
    return finalists_m[_best_simulated(scheduler, finalists_m, generator)]


def _route_for_frame(scheduler: Scheduler, generator: np.random.Generator) -> Flight | Float[Array, "3"]:
    site, hover_m = scheduler.site, np.asarray(scheduler.place)
    surrogate = frame_surrogate(scheduler, _ROUTE_LOS_DRAWS, generator, _ROUTE_STEPS)
    # Hovering stays a finalist, so that being allowed to fly never does harm.
    if is_ideal(site.limits) and site.battery is None and site.fading is None:
        found = search_routes(site, hover_m, _altitudes_m(site), surrogate.costs, surrogate.cells, generator)
        routes = [_ideal_route(site, corners) for corners in (hovering(hover_m), *found[:_ROUTE_FINALISTS])]
    else:
        planner = _loop_planner(scheduler, generator)
        routes = [route_through(site, hovering(hover_m)[:1])]
        if not surrogate.is_cut_short:
            routes += planner.for_frame(surrogate)
        if site.slots >= _LONG_FRAME_SLOTS:  # its surrogate is slow there, and knows no battery
            routes += planner.for_service()
        routes = [route.padded() for route in routes]
    flights = [flight_along(site, mean_news_prob(scheduler), route) for route in routes]
    best = _best_flight(scheduler, flights, flights[min(1, len(flights) - 1)], generator)
    return hover_m if best is flights[0] else best


def _route_for_service(scheduler: Scheduler, generator: np.random.Generator) -> Flight | Float[Array, "3"]:
    site, routes = scheduler.site, _loop_planner(scheduler, generator).for_service()
    if not routes:
        return scheduler.place
    points_m = routes[0].points_m
    if (points_m[1:] == points_m[-1]).all() and (points_m[-1, :2] == site.start_m[:2]).all():
        return points_m[-1]
    flight = flight_along(site, mean_news_prob(scheduler), routes[0].padded())
    return _best_flight(scheduler, [flight], flight, generator)


def _loop_planner(scheduler: Scheduler, generator: np.random.Generator) -> LoopPlanner:
    altitudes_m = np.append(_altitudes_m(scheduler.site, _SEED_ALTITUDES + 1)[1:], np.asarray(scheduler.place)[2])
    return LoopPlanner(service_surrogate(scheduler), np.unique(altitudes_m), generator)


def _best_flight(scheduler: Scheduler, fixed: list[Flight], to_steer: Flight, generator: np.random.Generator) -> Flight:
    """The best of some fixed routes and, where steering is allowed, of one with each kind of it."""
    travel_m = scheduler.site.limits.travel_m
    assert travel_m is not None
    if not scheduler.site.steering:
        return fixed[0 if len(fixed) == 1 else _best_simulated(scheduler, [*fixed], generator)]
    steered = [
        to_steer._replace(steering=Steering(np.float32(deviation * travel_m), np.float32(half_weight)))
        for deviation, half_weight in _STEERINGS
    ]
    # With no deviation allowed a route is fixed, and all finalists share one compiled form.
    unsteered = [flight._replace(steering=Steering(np.float32(0), np.float32(1))) for flight in fixed]
    return [*fixed, *steered][_best_simulated(scheduler, [*unsteered, *steered], generator)]


def _best_simulated(scheduler: Scheduler, places: list[Flight | Array], generator: np.random.Generator) -> int:
    site, slots = scheduler.site, int(scheduler.site.slots)
    count = int(np.clip(_SIMULATED_CELLS // (site.device_count * slots), 1, _MOST_SIMULATED_FRAMES))
    esa, unserved = simulated([scheduler._replace(place=place) for place in places], slots, count, generator)
    ranks = list(zip(unserved * site.continuous, esa.mean(axis=1), strict=True))
    return ranks.index(min(ranks))


def simulated(
    schedulers: list[Scheduler], slots: int, count: int, generator: np.random.Generator
) -> tuple[Float[Array, "schedulers frames"], Int[Array, "schedulers"]]:
    """The ESAs, and how often a device went unserved, on frames drawn from their own rhythms, the same for all."""
    site, rhythms, buffered, *_ = schedulers[0]
    buffers = np.full(site.device_count, NO_READING, np.int32) if buffered else None
    frames = Frame(generator.integers(2**32, size=count, dtype=np.uint32), np.zeros(count, np.int32))
    if site.continuous and site.battery is not None and site.uav_count > 1:  # they take turns to land, as in service
        frames = frames._replace(charge=np.ones(count, np.float32))
    timetable = span_timetable(slots // 4, slots) if site.continuous else frame_timetable(slots)
    scores = [esa_and_unserved(World(site, rhythms, buffers), one, frames, timetable) for one in schedulers]
    return np.array([esa for esa, _ in scores]), np.array([unserved.sum() for _, unserved in scores])
