"""Plan for several UAVs: `split`'s clusters, and `lookahead`'s choice among joint plans, which it makes by simulation.

The plans are: a route for each k-means cluster; places to hover that are chosen together; and the route of a lone UAV,
shared by all at even intervals. Under each, any UAV may poll any device. In flight, `split` itself competes too.
"""

from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float

from aerofresh.arrays import Array, Flag, ceil_div, narrowed
from aerofresh.policies.index import Rhythms
from aerofresh.policies.index.scheduler import Duties, Scheduler
from aerofresh.policies.routes.following import Flight, flight_along
from aerofresh.policies.routes.gain_table import with_gain_table
from aerofresh.policies.routes.paths import Pathfinder
from aerofresh.policies.routes.placement import best_places, delivery_probs
from aerofresh.policies.routes.planner import FALLBACK_SEED, above_start_m, build_scheduler, simulated, stations_m
from aerofresh.policies.routes.route import Corners, Route, route_through
from aerofresh.policies.routes.seeds import places_for, sample_of_fleet
from aerofresh.policies.routes.steering import Steering
from aerofresh.policies.routes.surrogates import mean_news_prob, service_surrogate
from aerofresh.world import Site
from aerofresh.world.flight import UP
from aerofresh.world.separation import PASSING_SHARE

_FLYING_ALTITUDES, _MOST_PLACES = 5, 600
_SIMULATED_CELLS, _FEWEST_FRAMES, _MOST_FRAMES = 8_000_000, 2, 256  # UAVs x devices x slots x frames, for each plan
_MOST_SIMULATED_SLOTS = 8000
_SLOTS_ROUNDED_TO = 400  # so that similar designs share a compiled simulation
_LEAST_GAIN = 0.002  # in the logarithm of the ESA, for which a later plan is preferred to an earlier one
_RUNS_PER_ROUND, _NEGLIGIBLE_GAIN = 8, 0.005  # a gain that is not worth another round

Place: TypeAlias = Flight | Float[Array, "3"]


class _Plan(NamedTuple):
    places: list[Place]  # each UAV's route, or its point to hover
    attends: Bool[Array, "U M"]  # as in `Duties`


def build_split(site: Site, rhythms: Rhythms, buffered: bool, seed: int) -> Scheduler:
    """Each UAV plans for its own cluster, and polls no other."""
    if site.uav_count == 1:
        return build_scheduler(site, rhythms, buffered, seed)
    scheduler = Scheduler(with_gain_table(site), rhythms, Flag(buffered), site.starts_m)
    return _kept_to_clusters(*_schedulers(scheduler, [_by_cluster(scheduler, seed)]))


def build_team(site: Site, rhythms: Rhythms, buffered: bool, seed: int) -> Scheduler:
    """`lookahead` for any number of UAVs."""
    if site.uav_count == 1:
        return build_scheduler(site, rhythms, buffered, seed)
    scheduler = Scheduler(site, rhythms, Flag(buffered), site.starts_m)
    if site.mean_success_prob(site.starts_m, 2).min() >= 1 - 1e-4:  # there is nothing to gain by moving
        return scheduler
    scheduler = scheduler._replace(site=with_gain_table(site))
    plans = [_by_cluster(scheduler, seed), _hovering_together(scheduler), _on_one_route(scheduler, seed)]
    schedulers = _schedulers(scheduler, plans)
    if site.limits.travel_m is None:  # the plans often agree on the altitudes
        return _best(list({np.asarray(one.place).round().tobytes(): one for one in schedulers}.values()))
    return _best([_kept_to_clusters(schedulers[0]), *schedulers])


def _kept_to_clusters(scheduler: Scheduler) -> Scheduler:
    assert scheduler.duties is not None
    return scheduler._replace(duties=scheduler.duties._replace(polls=scheduler.duties.attends))


def _clusters(site: Site) -> Bool[Array, "U M"]:
    """By k-means of the devices with a weight, each given to the UAV that starts nearest.

    A UAV has none if the devices are at fewer spots than there are UAVs.
    """
    from scipy.cluster.vq import kmeans, vq
    from scipy.optimize import linear_sum_assignment

    devices_m = site.devices_m[:, :2].astype(float)
    counted_m = devices_m[site.weight > 0]
    centres_m = kmeans(counted_m, min(site.uav_count, len(counted_m)), seed=FALLBACK_SEED)[0]
    uavs = linear_sum_assignment(((centres_m[:, None] - site.starts_m[:, :2]) ** 2).sum(axis=-1))[1]
    return uavs[vq(devices_m, centres_m)[0]] == np.arange(site.uav_count)[:, None]


def _by_cluster(scheduler: Scheduler, seed: int) -> _Plan:
    site, clusters = scheduler.site, _clusters(scheduler.site)
    size = clusters.sum(axis=1).max()

    def place(uav: int) -> Place:
        if not (members := np.flatnonzero(clusters[uav] & (site.weight > 0))).size:
            return site.starts_m[uav]
        # Copies without weight give every cluster one size, so that the planner's parts compile once.
        devices, is_counted = np.resize(members, size), np.arange(size) < len(members)
        if not site.has_ceiling:  # such a link may know only the whole fleet
            devices, is_counted = np.arange(site.device_count), clusters[uav]
        part = site.alone(uav).only(devices)
        part = part._replace(weight=part.weight * is_counted)
        return build_scheduler(part, scheduler.rhythms.only(devices), bool(scheduler.buffered), seed).place

    return _Plan([place(uav) for uav in range(site.uav_count)], clusters)


def _hovering_together(scheduler: Scheduler) -> _Plan:
    """UAVs that cannot fly choose only their altitudes. Others choose among places all over the site."""
    site = scheduler.site
    surrogate = service_surrogate(scheduler).only(sample_of_fleet(site))
    everyone = np.ones((site.uav_count, site.device_count), bool)
    if site.limits.travel_m is None:
        choices_m = [above_start_m(site.alone(uav)) for uav in range(site.uav_count)]
        chosen = best_places(surrogate, [delivery_probs(surrogate, places_m) for places_m in choices_m])
        return _Plan([places_m[number] for places_m, number in zip(choices_m, chosen, strict=True)], everyone)
    from scipy.optimize import linear_sum_assignment

    first = surrogate.site.alone(0)
    places_m = places_for(Pathfinder(first), above_start_m(first, _FLYING_ALTITUDES + 1)[1:, 2]).positions_m
    if not site.continuous:  # the way there may take a third of the frame
        places_m = places_m[np.hypot(*places_m[:, :2].T) <= site.limits.travel_m * site.slots / 3]
    sample = np.random.default_rng(FALLBACK_SEED).permutation(len(places_m))[:_MOST_PLACES]
    places_m = np.vstack([above_start_m(first, 8), places_m[sample]])
    places_m = places_m[best_places(surrogate, [delivery_probs(surrogate, places_m)] * site.uav_count)]
    order = linear_sum_assignment(((site.starts_m[:, None] - places_m)[..., :2] ** 2).sum(axis=-1))[1]
    return _Plan(list(places_m[order]), everyone)


def _on_one_route(scheduler: Scheduler, seed: int) -> _Plan:
    """The first UAV flies as it would alone. The others join its loop at corners that are evenly spread over a lap."""
    site, count = scheduler.site, scheduler.site.uav_count
    lone = build_scheduler(site.alone(0), scheduler.rhythms, bool(scheduler.buffered), seed).place
    everyone = np.ones((count, site.device_count), bool)
    if not isinstance(lone, Flight):
        return _Plan([start_m * (1 - UP) + lone * UP for start_m in site.starts_m], everyone)
    route = jax.device_get(lone.route)
    corners, places = route.corners(site), [lone]
    left_slots = route.leaves_slots[route.entry or 1 :][: len(corners)] - route.entry_slots
    for uav, lead_slots in enumerate(np.arange(1, count) / count * route.lap_slots, 1):
        entry = abs(left_slots - lead_slots).argmin()
        own = Pathfinder(site.alone(uav)).route(np.roll(corners, -entry, axis=0))
        # A wait at the start makes the spacing exact. It is not worth a part of every sortie, or of a frame.
        if own is not None and site.battery is None and site.continuous:
            early_slots = route.entry_slots + left_slots[entry] - lead_slots - own.entry_slots
            own = own._replace(leaves_slots=own.leaves_slots + np.floor(early_slots % route.lap_slots))
        places.append(site.starts_m[uav] if own is None else lone._replace(route=own))
    return _Plan(places, everyone if lone.steering is None else _clusters(site))


def _schedulers(scheduler: Scheduler, plans: list[_Plan]) -> list[Scheduler]:
    """One for each plan, all of one shape, so that they share a compiled simulation."""
    site, places = scheduler.site, [place for plan in plans for place in plan.places]
    duties = [Duties(np.ones_like(plan.attends), plan.attends) for plan in plans]
    if site.limits.travel_m is None:
        stacked = [np.array(plan.places) for plan in plans]
    else:
        routes = [_routes(site, plan.places) for plan in plans]
        points = max(len(route.points_m) for each in routes for route in each)
        steers = any(isinstance(place, Flight) and place.steering for place in places)
        unsteered = Steering(np.float32(0), np.float32(1)) if steers else None

        def flight(route: Route, place: Place) -> Flight:
            along = flight_along(site.alone(0), mean_news_prob(scheduler), route.padded(points))
            return along._replace(steering=getattr(place, "steering", None) or unsteered)

        flights = [map(flight, each, plan.places) for each, plan in zip(routes, plans, strict=True)]
        stacked = [jax.tree.map(lambda *rows: np.stack(rows), *each) for each in flights]
    return [scheduler._replace(place=narrowed(place), duties=own) for place, own in zip(stacked, duties, strict=True)]


def _routes(site: Site, places: list[Place]) -> list[Route]:
    """Each place as a route. A UAV that would hover too near another moves to a free point on rings round its place."""
    routes, taken_m = [], np.zeros((0, 2))
    spacing_m = 1.05 * PASSING_SHARE * (site.limits.separation_m or 0)
    for uav, place in enumerate(places):
        route = jax.device_get(place.route) if isinstance(place, Flight) else None
        corners = _stop(place) if route is None else route.corners(site)
        if (corners[:, :3] == corners[0, :3]).all():  # it hovers
            paths, wanted_m = Pathfinder(site.alone(uav)), corners[0, :3]
            bearings_rad = np.arctan2(*(site.starts_m[uav] - wanted_m)[1::-1]) + np.arange(12) * np.pi / 6
            ring_m = spacing_m * np.column_stack([np.cos(bearings_rad), np.sin(bearings_rad), 0 * bearings_rad])
            nearby_m = np.vstack([wanted_m, paths.permitted_m(wanted_m + np.vstack([n * ring_m for n in range(1, 9)]))])
            is_free = (np.linalg.norm(nearby_m[:, None, :2] - taken_m, axis=-1) >= 0.99 * spacing_m).all(axis=1)
            if route is None or not is_free[0]:
                route = paths.route(_stop(nearby_m[is_free.argmax()]))
                route = route or route_through(paths.site, _stop(site.starts_m[uav]))
            taken_m = np.vstack([taken_m, route.points_m[-1, :2]])
        assert route is not None
        routes.append(route)
    return routes


def _stop(point_m: Array) -> Corners:
    return np.append(point_m, 1)[None].astype(np.float32)


def _best(schedulers: list[Scheduler]) -> Scheduler:
    """By simulated ESA. In continuous service the cost of unserved devices is computed, since few runs are played."""
    if len(schedulers) == 1:
        return schedulers[0]
    site = schedulers[0].site
    slots = int(site.slots)
    if site.continuous:
        laps = [one.place.route.leaves_slots.max() for one in schedulers if isinstance(one.place, Flight)]
        sortie_slots = 0 if site.battery is None else site.battery.usable_j / site.battery.hover_j
        slots = int(min(max(slots, 4 * max(laps, default=0), 2 * sortie_slots), _MOST_SIMULATED_SLOTS))
        slots = ceil_div(slots, _SLOTS_ROUNDED_TO) * _SLOTS_ROUNDED_TO
    cells = site.uav_count * site.device_count * slots
    frames = int(np.clip(_SIMULATED_CELLS // cells, _FEWEST_FRAMES, _MOST_FRAMES))
    offsets = _LEAST_GAIN * np.arange(len(schedulers))
    if not site.continuous:
        return _raced(schedulers, offsets, slots, frames, 1)
    surrogate = service_surrogate(schedulers[0])
    offsets += [surrogate.miss_cost(delivery_probs(surrogate, stations_m(one)).any(axis=0)) for one in schedulers]
    return _raced(schedulers, offsets, slots, min(frames, _RUNS_PER_ROUND), ceil_div(frames, _RUNS_PER_ROUND))


def _raced(schedulers: list[Scheduler], offsets: Float[Array, "S"], slots: int, frames: int, rounds: int) -> Scheduler:
    """The least logarithm of the ESA plus its offset. Only those that might yet beat the leader play on."""
    generator, racing = np.random.default_rng(FALLBACK_SEED), np.arange(len(schedulers))
    esa = np.zeros((len(racing), 0))
    for _ in range(rounds):
        more = simulated([schedulers[number] for number in racing], slots, frames, generator)[0]
        esa = np.hstack([esa, np.nan_to_num(more, nan=slots)])
        costs = np.log(esa.mean(axis=1)) + offsets[racing]
        leader, shares = costs.argmin(), esa / esa.mean(axis=1, keepdims=True)
        best, errors = racing[leader], (shares - shares[leader]).std(axis=1, ddof=1) / esa.shape[1] ** 0.5
        stays = (costs - 2 * errors < costs[leader] - _NEGLIGIBLE_GAIN) | (racing == best)
        racing, esa = racing[stays], esa[stays]
        if len(racing) == 1:
            break
    return schedulers[best]
