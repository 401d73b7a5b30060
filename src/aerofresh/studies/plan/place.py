"""The search for the best place: for a UAV to start from, or for another gateway.

A place is better if it serves more devices, and then if their updates need fewer tries. Both come from closed forms, so
thousands of places cost less than one simulation. On terrain the merit has many peaks. The search therefore lays a grid
over the whole site, and climbs from the best of its peaks on ever finer grids.
"""

from collections.abc import Callable, Sequence

import numpy as np

from aerofresh.arrays import ceil_div
from aerofresh.policies.routes.surrogates import SAFE_MISS_PROB
from aerofresh.radio.fading import LEAST_SUCCESS_PROB
from aerofresh.scenario import load_scenario
from aerofresh.scenario.ground import Ground
from aerofresh.scenario.keys import Keys
from aerofresh.scenario.model import Floats, Scenario
from aerofresh.scenario.surroundings import box_around_m
from aerofresh.studies.bound import sleep_ages
from aerofresh.studies.plan.design import PHYSICAL_MARGIN_DB, with_loss
from aerofresh.world import Frame, Site, build_site, build_world
from aerofresh.world.flight import UP
from aerofresh.world.terrain import Losses, Traced, at_altitudes

# Of places (P, 2) in the scenario's coordinates, and of whether a rough figure will do. It is -inf where barred.
Merit = Callable[[Floats, bool], Floats]

_MOST_DEVICES = 256
_ALTITUDES, _ALTITUDES_ON_MAP, _ROUGH_EVERY = 16, 8, 3
_DRAWS, _ROUGH_DRAWS = 10, 3
_NODES, _MOST_NODES_ON_MAP, _PATHS_ON_MAP = 400, 4000, 80_000  # of a first grid
_MOST_ENDS, _NEAR_END_M = 50, 60.0
_CLIMBERS = (32, 14, 6, 3, 2, 1, 1)  # on each finer grid
_CELLS_AT_ONCE = 50_000  # which stay in the processor's cache
_TIE_PER_DB = 1e-6
_FROM_MAST_M = 20.0  # a UAV takes off from the ground beneath its place


def age_savings(scenario: Scenario, frames: Frame) -> Floats:
    """How much weighted age it would save to reach each device."""
    if scenario.service is not None:
        return scenario.fleet.weight * ~np.isin(scenario.fleet.ids, scenario.silent)
    return scenario.fleet.weight * (scenario.never_served - sleep_ages(scenario, build_world(scenario), frames))


def best_place(scenario: Scenario, savings: Floats, miss_prob: float = SAFE_MISS_PROB) -> Keys:
    """The keys that start the UAV at the best place. A device is served if it is out of reach no likelier than so."""
    by_altitude, altitudes_m = uav_merits(scenario, savings, miss_prob)
    place_m = best_spot_m(scenario, lambda places_m, rough: by_altitude(places_m, rough).max(axis=1))
    if place_m is None:
        return {}
    keys = {f"uav.{name}": value for name, value in place_keys(scenario, place_m).items()}
    if scenario.settings.channel.is_physical:  # where the stated altitude may be too near a roof
        keys["uav.start_altitude_m"] = float(altitudes_m[by_altitude(place_m[None], False).argmax()])
    return keys


def better_place(scenario: Scenario) -> Keys:
    """The keys of `best_place` if more devices are served from there, with a plan's usual margin. Otherwise none."""
    scenario, savings = with_loss(scenario, PHYSICAL_MARGIN_DB), scenario.fleet.weight

    def unserved(variant: Scenario) -> int:
        site, counts = searched_site(variant, savings)
        altitudes_m = np.geomspace(site.limits.min_altitude_m, site.limits.max_altitude_m, _ALTITUDES)
        positions_m = altitudes_m[:, None] * UP if site.limits.climb_m else site.starts_m
        return int(((1 - site.cover_prob(positions_m) > SAFE_MISS_PROB) & (counts > 0)).sum(axis=1).min())

    if not (before := unserved(scenario)):
        return {}
    keys = best_place(scenario, savings)
    return keys if unserved(load_scenario(scenario, keys)) < before else {}


def place_keys(scenario: Scenario, place_m: Floats) -> Keys:
    if not scenario.geographic:
        return {"position_m": place_m.round(1).tolist()}
    latitude, longitude = scenario.to_lat_lon(place_m).round(6).tolist()
    return {"latitude": latitude, "longitude": longitude}


def searched_site(scenario: Scenario, savings: Floats) -> tuple[Site, Floats]:
    """With the maps' exact losses. A large fleet is thinned, and its savings with it."""
    site = build_site(scenario, np.float64, traced=True)
    if not site.has_ceiling:
        return site, savings
    some = np.linspace(0, site.device_count - 1, min(site.device_count, _MOST_DEVICES)).astype(int)
    return site.only(some), savings[some]


def uav_merits(scenario: Scenario, savings: Floats, miss_prob: float) -> tuple[Merit, Floats]:
    """The merit of places at each of some altitudes, and those altitudes. A rough merit takes only a few of them."""
    (site, savings), uav = searched_site(scenario, savings), scenario.settings.uav
    all_m = site.start_m[2:]
    if uav.climb_m_per_s > 0:
        count = _ALTITUDES_ON_MAP if isinstance(site.terrain, Traced) else _ALTITUDES
        all_m = np.geomspace(uav.max_altitude_m, uav.min_altitude_m, count).round()
        all_m = all_m.clip(uav.min_altitude_m, uav.max_altitude_m)

    def at_positions(positions_m: Floats, losses: Losses | None, rough: bool) -> Floats:
        hops = site.hops(positions_m, losses)

        def links(quantile: Floats) -> tuple[Floats, Floats]:
            snr_db = site.snr_over_db(hops, site.drawn(quantile))
            return site.success_prob(snr_db), snr_db

        return merit_over_draws(site, links, savings, miss_prob, rough)

    def merits(places_m: Floats, rough: bool) -> Floats:
        altitudes_m = all_m[::_ROUGH_EVERY] if rough else all_m
        has_room = altitudes_m >= scenario.surroundings.floor_around_m(scenario.settings, places_m)[:, None]
        to_masts_m = np.linalg.norm(places_m[:, None] - scenario.base_stations_m, axis=-1)
        has_room &= (to_masts_m >= _FROM_MAST_M).all(axis=1, keepdims=True)
        found, free = np.full(has_room.shape, -np.inf), np.flatnonzero(has_room.any(axis=1))
        xy_m = places_m[free] - scenario.uav_m
        traced = site.terrain.losses_by_altitude(xy_m, altitudes_m) if isinstance(site.terrain, Traced) else None
        step = ceil_div(_CELLS_AT_ONCE, len(altitudes_m) * site.device_count * len(site.base_stations_m))
        for part in (slice(first, first + step) for first in range(0, len(free), step)):
            losses = traced and Losses(traced.first_db[part], traced.second_db[part])
            found[free[part]] = at_positions(at_altitudes(xy_m[part], altitudes_m), losses, rough)
        return np.where(has_room, found, -np.inf)

    return merits, all_m


def merit_over_draws(
    site: Site, links: Callable[[Floats], tuple[Floats, Floats]], savings: Floats, miss_prob: float, rough: bool
) -> Floats:
    """`links` gives, for a quantile of the clutter draw, each device's success probability and SNR at each place."""
    deep_prob, deep_snr_db = links(np.array([1 - miss_prob]))
    tries = 1 / np.maximum(deep_prob, LEAST_SUCCESS_PROB)
    if site.clutter is not None:
        # The classes of the draw narrow towards the deep clutter, since that is where the tries add up.
        edges = (1 - miss_prob) * (1 - np.linspace(1, 0, (_ROUGH_DRAWS if rough else _DRAWS) + 1) ** 2)
        tries = miss_prob * tries
        for middle, share in zip((edges[1:] + edges[:-1]) / 2, np.diff(edges), strict=True):
            tries = tries + share / np.maximum(links(np.array([middle]))[0], LEAST_SUCCESS_PROB)
    served = ((deep_prob >= LEAST_SUCCESS_PROB) & (savings > 0)).sum(axis=-1)
    mean_tries = tries @ savings / max(savings.sum(), 1e-300)
    # Among equal places, the one whose weakest device is strongest lies towards those not yet reached.
    return served - LEAST_SUCCESS_PROB * mean_tries + _TIE_PER_DB * deep_snr_db.min(axis=-1)


def best_spot_m(scenario: Scenario, merit: Merit) -> Floats | None:
    """None where every place is barred."""
    boxes_m, ground = search_boxes_m(scenario), scenario.surroundings.ground
    nodes = _NODES
    if ground is not None:
        nodes = int(np.clip(_PATHS_ON_MAP / len(scenario.fleet.ids), _NODES, _MOST_NODES_ON_MAP))

    def within(places_m: Floats, rough: bool) -> Floats:
        is_inside = np.any([((low <= places_m) & (places_m <= high)).all(axis=1) for low, high in boxes_m], axis=0)
        found = np.full(len(places_m), -np.inf)
        found[is_inside] = merit(places_m[is_inside], rough)
        return found

    grids = [_first_grid(box_m, nodes, ground) for box_m in boxes_m]
    if scenario.settings.channel.is_physical:  # a panel's gain has a narrow peak near each end of a path
        some_m = scenario.fleet.position_m[:: ceil_div(len(scenario.fleet.ids), _MOST_ENDS)]
        ends_m = np.vstack([some_m, scenario.base_stations_m[:_MOST_ENDS]])
        grids.append(((ends_m[:, None] + _square(3, _NEAR_END_M)).reshape(-1, 2), _NEAR_END_M))
    places_m = np.vstack([grid_m for grid_m, _ in grids])
    steps_m = np.concatenate([np.full(len(grid_m), step_m) for grid_m, step_m in grids])
    merits = within(places_m, True)
    if not np.isfinite(merits).any():
        return None
    for climbers in _CLIMBERS:
        kept = _peaks(places_m, steps_m, merits, climbers)
        places_m = (places_m[kept, None] + steps_m[kept, None, None] * _square(5, 0.8)).reshape(-1, 2)
        steps_m, merits = np.repeat(steps_m[kept] * 0.45, 25), within(places_m, False)
    return places_m[merits.argmax()]


def search_boxes_m(scenario: Scenario) -> Sequence[Floats]:
    """The corners of the area around the fleet, and of the whole site where that is much larger."""
    devices_m, settings = scenario.fleet.position_m, scenario.settings
    middle_m, half_m = (devices_m.min(axis=0) + devices_m.max(axis=0)) / 2, 0.75 * np.ptp(devices_m, axis=0).max()
    fleet_m = middle_m + np.array([[-1], [1]]) * max(half_m, 1)
    # An unmapped obstacle blocks only direct links, so a place beside its mast would cheat it. The paper's channel has
    # no ground at all, and would send the UAV to the mast.
    if not settings.channel.is_physical or any(station.direct_loss_db for station in settings.base_stations):
        return [fleet_m]
    site_m = box_around_m(np.vstack([devices_m, scenario.base_stations_m]))
    return [fleet_m.clip(*site_m), site_m]


def _first_grid(box_m: Floats, nodes: int, ground: Ground | None) -> tuple[Floats, float]:
    """Its places and its step. On a map it also has the highest point of each cell."""
    step_m = float(np.prod(box_m[1] - box_m[0]) / nodes) ** 0.5
    axes_m = (np.linspace(low, high, 2 * max(round((high - low) / step_m), 1) + 1)[1::2] for low, high in box_m.T)
    grid_m = np.stack(np.meshgrid(*axes_m), axis=-1).reshape(-1, 2)
    if ground is None:
        return grid_m, step_m
    cells_m = grid_m[:, None] + step_m * _square(12, 0.5)
    highest = (ground.terrain_at_m(cells_m) + ground.building_at_m(cells_m)).argmax(axis=1)
    return np.vstack([grid_m, cells_m[np.arange(len(grid_m)), highest]]), step_m


def _square(side: int, half: float) -> Floats:
    return np.stack(np.meshgrid(*[np.linspace(-half, half, side)] * 2), axis=-1).reshape(-1, 2)


def _peaks(places_m: Floats, steps_m: Floats, merits: Floats, count: int) -> list[int]:
    """The best places, but for those within a step of a better one."""
    peaks: list[int] = []
    merits = merits.copy()
    while len(peaks) < count and np.isfinite(merits).any():
        peaks.append(best := int(merits.argmax()))
        merits[abs(places_m - places_m[best]).max(axis=1) <= steps_m[best]] = -np.inf
    return peaks
