from itertools import permutations
from unittest.mock import patch

import jax
import numpy as np
import pytest
from matplotlib.path import Path as Outline
from pytest import approx
from support import VALUES, hill_scenario, reference_scenario, write_zones

from aerofresh import load_scenario
from aerofresh.arrays import Flag
from aerofresh.policies.briefing import fit_policy
from aerofresh.policies.index import Rhythms
from aerofresh.policies.index.scheduler import Scheduler
from aerofresh.policies.registry import resolve
from aerofresh.policies.routes import loops, planner
from aerofresh.policies.routes.circuit import circuit_of, turn_for_home_slots
from aerofresh.policies.routes.following import Flight, absence_slots, flight_along
from aerofresh.policies.routes.frame_search import hovering
from aerofresh.policies.routes.gain_table import with_gain_table
from aerofresh.policies.routes.mean_age import periodic_mean_age
from aerofresh.policies.routes.paths import Pathfinder
from aerofresh.policies.routes.route import route_through
from aerofresh.policies.routes.steering import Steering
from aerofresh.policies.routes.surrogates import frame_surrogate, service_surrogate
from aerofresh.rollout.score import esa_and_unserved
from aerofresh.rollout.timetable import frame_timetable, span_timetable
from aerofresh.world import build_site, build_world, observe, scored_frames
from aerofresh.world.build import origin_m
from aerofresh.world.slot import first_state, flight

FLYING = {"uav.speed_m_per_s": 10}
INERTIA = FLYING | {"uav.acceleration_m_per_s2": 3}
# Beside its mast a UAV would cover everyone, so this one is out of its reach.
SERVICE = FLYING | {"frame.continuous": True, "frame.slots": None, "activation.activity": 0.5, "uav.steering": False}
SERVICE |= {"base_station.height_m": 800, "uav.max_altitude_m": 120, "ris.elements": 60}
HOOK = [(200, 150), (330, 150), (330, 350), (200, 350), (200, 330), (300, 330), (300, 170), (200, 170)]


def steady(site):
    return Scheduler(site, Rhythms(np.full(site.device_count, 0.5, np.float32)), Flag(False), site.start_m)


def planned_loop(site):
    """The route alone, after a short search, which needs no compilation."""
    with patch.object(loops, "_MOST_EVALUATIONS", 0):
        return planner._loop_planner(steady(site), np.random.default_rng(0)).for_service()[0]


def frame_esa(scenario):
    """In the shapes that the planner has just compiled: 250 frames, and a fixed loop as steering that cannot stray."""
    world = build_world(scenario)
    scheduler = fit_policy(resolve("lookahead"), scenario, world, 0).policy
    place = scheduler.place._replace(steering=scheduler.place.steering or Steering(np.float32(0), np.float32(1)))
    world, frames = world._replace(activation=scheduler.rhythms), scored_frames(scenario, 250, 0)
    return esa_and_unserved(world, scheduler._replace(place=place), frames, frame_timetable(120))[0].mean()


def lap_m(site, route):
    """Every slot's position, on the way to the loop and round it."""
    return route.position_m(site, np.arange(route.leaves_slots[-1] + 1, dtype=np.float32))


@jax.jit(static_argnames="slots")
def followed(site, route, slots, pushed_m=0.0):
    def one_slot(carried, _):
        (state, route_slots), seen = carried, observe(site, carried[0], None, jax.numpy.zeros(site.device_count))
        route_slots, move_m = Flight(route, None, None).move(site, route_slots, seen, np.zeros(3))
        return (state._replace(**flight(site, state, move_m)._asdict()), route_slots), seen

    state = first_state(site, jax.numpy.int32(0))
    return jax.lax.scan(one_slot, (state._replace(position_m=state.position_m + pushed_m), 0.0), length=slots)[1]


def test_the_ideal_aircraft_flies_at_full_speed_and_repeats():
    site = build_site(load_scenario("paper", FLYING))
    route = route_through(site, np.float32([[30, 40, 80, 1], [30, 0, 80, 0]]))
    positions_m = route.position_m(site, np.float32([0, 1, 5, 6, 8, 10, 14, 17, 17 + 900]))
    expected_m = [(0, 0, 100), (6, 8, 90), (30, 40, 80), (30, 40, 80), (30, 20, 80), (30, 0, 80), (30, 40, 80)]
    assert positions_m == approx(np.array([*expected_m, (30, 20, 80), (30, 20, 80)]), abs=1e-3)


def test_with_inertia_a_route_is_followed_without_lag_or_overshoot_and_regained_after_a_push():
    site = build_site(load_scenario("paper", INERTIA))
    corners = np.float32([[200, 0, 100, 0], [200, 12, 100, 2], [0, 0, 10, 0]])
    route = route_through(site, corners)
    assert route.flying_slots[:2] == approx([200 / 10 + 10 / 3, 2 * (12 / 3) ** 0.5], rel=0.01)
    planned_m = route.position_m(site, np.arange(200, dtype=np.float32))
    assert np.asarray(followed(site, route.padded(), 200, np.zeros(3)).position_m) == approx(planned_m, abs=0.01)
    assert planned_m[route.leaves_slots[1:-1].astype(int)] == approx(corners[:, :3], abs=1e-3)
    north_m = followed(site, route.padded(), 200, np.array([0.0, 20, 0])).position_m[:, 1] - planned_m[:, 1]
    assert abs(north_m[40:]).max() < 0.01


def test_absence_is_felt_only_as_a_device_is_about_to_drop_out_of_reach():
    reach = np.float32([1] * 30 + [0] * 10 + [1] * 60)[:, None]
    absence = np.asarray(absence_slots(reach, np.ones(1, np.float32)))[:, 0]
    assert absence[[0, 27, 28, 29, 50]] == approx([0, 2.5, 5, 10, 0], abs=1e-3)


def test_the_mean_age_of_repeated_laps_is_that_of_a_plain_integration():
    rate, step_slots = np.float32([1e-9, 0.3, 1e-9, 0.02, 0.1, 1e-9]), np.float32([9, 2, 12, 5, 4, 30])
    order = [0, *[1, 2, 3] * 7, 4, 5]
    age, ages = 0.0, []
    for fine_rate in np.tile(np.repeat(rate[order], (50 * step_slots[order]).astype(int)), 3).tolist():
        ages.append(age := age + (1 - fine_rate * age) / 50)
    assert periodic_mean_age(rate, step_slots, slice(1, 4), 7) == approx(np.mean(ages[-len(ages) // 3 :]), rel=0.01)


@pytest.mark.parametrize(("changes", "most_esa"), [(FLYING, 15.2), (INERTIA, 16.0)])
def test_flight_on_the_reference_layouts(changes, most_esa):
    scores = [frame_esa(reference_scenario(row["devices"], 100, set=changes)) for row in VALUES["flight"]]
    assert np.mean(scores) <= most_esa
    assert (np.array(scores) <= [1.07 * row["searched_route"] for row in VALUES["flight"]]).all()


def test_in_service_a_loop_of_few_waypoints_serves_everyone_and_beats_the_shortest_tour():
    scenario = load_scenario("paper", SERVICE | {"devices.count": 8, "devices.seed": 5})
    world, frames = build_world(scenario), scored_frames(scenario, 4, 0)
    site, rhythms = world.site, steady(world.site).rhythms
    loop, again = (planner.build_scheduler(site, rhythms, False, seed) for seed in (0, 1))
    assert (loop.place.route.points_m == again.place.route.points_m).all()
    assert 2 <= len(np.unique(loop.place.route.points_m[1:], axis=0)) <= 7

    def scored(scheduler):
        ages, unserved = esa_and_unserved(world, scheduler, frames, span_timetable(500, 3000))
        return unserved.sum(), ages.mean()

    tours_m = site.devices_m[[(0, *order, 0) for order in permutations(range(1, 8))], :2]
    tour_m = tours_m[np.linalg.norm(np.diff(tours_m, axis=1), axis=-1).sum(axis=1).argmin(), :-1]
    routes = (route_through(site, np.hstack([tour_m, [(up_m, 0)] * 8], dtype="f4")) for up_m in (10, 30, 60, 120))
    tour = min(scored(loop._replace(place=flight_along(site, rhythms.activity, one.padded()))) for one in routes)
    unserved, loop_esa = scored(loop)
    assert unserved == tour[0] == 0
    assert loop_esa < 0.9 * tour[1]


@pytest.mark.parametrize("devices", [1, 250])
def test_a_far_device_is_not_dropped_to_flatter_the_mean(devices):
    site = build_site(load_scenario("paper", SERVICE | {"devices.count": devices}))
    site.devices_m[devices // 2, :2] = -1500, 900
    site.sent_dbm[devices // 2] += 6
    assert site.cover_prob(lap_m(site, planned_loop(site))).any(axis=0).all()


def test_a_part_of_the_fleet_is_planned_for_from_its_own_start():
    site = build_site(load_scenario("paper", SERVICE | {"devices.count": 12}))
    part = site.only(np.flatnonzero(site.devices_m[:, 0] > 0))._replace(starts_m=np.float32([[40, -30, 90]]))
    positions_m = lap_m(part, planned_loop(part))
    assert positions_m[0] == approx([40, -30, 90])
    assert part.cover_prob(positions_m).any(axis=0).all()
    assert not site.cover_prob(positions_m).any(axis=0).all()


def test_sorties_go_round_a_zone_and_repeat(tmp_path):
    """The start lies within the zone's hook, so the way out and the way home both go round it."""
    changes = {"uav.keep_out_file": write_zones(tmp_path / "zones.geojson", HOOK), "devices.count": 6}
    changes |= {"uav.power_source": "battery", "uav.battery_wh": 30, "uav.swap_s": 30}
    scenario = load_scenario("paper", SERVICE | INERTIA | changes)
    site = build_site(scenario)
    route = planned_loop(site)
    seen = jax.device_get(followed(site, route.padded(), 2400))
    assert not Outline(HOOK).contains_points((seen.position_m + origin_m(scenario))[:, :2]).any()
    assert site.cover_prob(seen.position_m[seen.station_slots > 0]).any(axis=0).all()

    first, second, third, fourth = np.flatnonzero(seen.station_slots == 0)[:4]
    on_route = seen.station_slots >= 0
    planned_m = route.position_m(site, seen.station_slots[on_route].astype(np.float32))
    assert seen.position_m[on_route] == approx(planned_m, abs=0.05)
    assert seen.position_m[second:third] == approx(seen.position_m[third:fourth], abs=0.05)
    assert seen.station_slots[first:second].max() == approx(turn_for_home_slots(site, route), abs=1)
    circuit = circuit_of(site, route, 50)
    cycle_slots = circuit.step_slots.sum() + (circuit.laps - 1) * route.lap_slots
    assert cycle_slots == approx(third - second, rel=0.05)


def test_a_battery_makes_a_far_loop_cost_more():
    changes = SERVICE | {"uav.power_source": "battery", "uav.battery_wh": 30, "ris.elements": 1000}
    site = build_site(load_scenario("paper", changes))
    site = site._replace(sent_dbm=site.sent_dbm - 22)
    corners = np.float32([[*xy_m, 60, 0] for xy_m in site.devices_m[:, :2]])
    far = site._replace(starts_m=np.float32([[-600, 0, 100]]))
    near_cost, far_cost, endless_cost = (
        service_surrogate(steady(one)).cost(circuit_of(one, route_through(one, corners), 100))[0]
        for one in (site, far, far._replace(battery=None))
    )
    assert endless_cost < near_cost < far_cost


def test_a_route_clears_roofs_and_slows_on_slopes(tmp_path):
    block_m = np.array([(100, -300), (160, -300), (160, 300), (100, 300)])
    scenario = hill_scenario(tmp_path, devices=2)
    block = scenario.to_lat_lon(block_m + scenario.uav_m)[..., ::-1].tolist()
    changes = {"ground.buildings_file": write_zones(tmp_path / "block.geojson", block), "uav.climb_m_per_s": 3}
    scenario = load_scenario(scenario, changes | {"uav.speed_m_per_s": 15, "uav.start_altitude_m": 30})
    site = build_site(scenario)
    paths = Pathfinder(site)
    corners = np.float32([[300, 0, 20, 0], [-100, 50, 20, 0]])
    assert paths.route(corners) is None
    route = paths.route(paths.with_detours(corners))
    assert paths.can_fly(route)
    assert not paths.can_fly(route_through(site, corners))
    positions_m = lap_m(site, route) + origin_m(scenario)
    assert (positions_m[:, 2] >= scenario.surroundings.floor_m(scenario.settings, positions_m[:, :2])).all()
    assert positions_m[:, 2].max() >= 70
    heights_m = positions_m[:, 2] + scenario.surroundings.ground.terrain_at_m(positions_m[:, :2])
    assert abs(np.diff(heights_m)).max() <= 3


def test_on_the_physical_channel_a_frames_loop_has_few_waypoints_and_beats_any_hover(monkeypatch):
    monkeypatch.setattr(loops, "_MOST_EVALUATIONS", 0)
    changes = {"devices.count": 10, "channel.environment": "urban", "frame.slots": 120}
    site, generator = build_site(load_scenario("factory-yard", FLYING | changes)), np.random.default_rng(0)
    searched, fresh = (frame_surrogate(steady(site), 80, generator) for _ in range(2))
    route = planner._loop_planner(steady(site), generator).for_frame(searched)[0]
    hovers = (route_through(site, np.float32([[0, 0, up_m, 1]])) for up_m in range(20, 121, 20))
    assert len(route.points_m) <= 8
    assert fresh.cost(route) < min(map(fresh.cost, hovers))


@pytest.mark.parametrize(("name", "by_default"), [("paper", True), ("factory-yard", False)])
def test_steering_is_on_request_off_the_papers_channel(name, by_default, monkeypatch):
    monkeypatch.setattr(planner, "_best_simulated", lambda scheduler, places, generator: len(places) - 1)
    fixed = Flight(None, None, None)
    for stated in (None, True, False):
        scenario = load_scenario(name, FLYING | {"uav.steering": stated})
        chosen = planner._best_flight(steady(build_site(scenario)), [fixed], fixed, None)
        assert (chosen.steering is not None) == (by_default if stated is None else stated)
        assert scenario.resolved()["uav"].get("steering") == stated


def test_the_beginning_of_a_long_frame_finds_the_altitude_that_all_of_it_would():
    site = build_site(load_scenario("factory-yard", {"frame.slots": 2400, "devices.count": 6}))
    scheduler, altitudes_m = steady(site), np.geomspace(20, 120, 8)
    whole, beginning = (frame_surrogate(scheduler, 24, np.random.default_rng(0), steps) for steps in (None, 600))
    assert beginning.is_cut_short and not whole.is_cut_short
    routes = hovering(altitudes_m[:, None] * [0, 0, 1])
    costs = np.asarray(whole.costs(routes))
    assert costs[np.argmin(beginning.costs(routes))] < 1.01 * costs.min() < 0.9 * costs.max()


def test_a_table_stands_for_a_numpy_channel_in_flight():
    def gain_db(devices_m, uav_m, base_station_m, elements):
        return -23 * np.log10(np.linalg.norm(devices_m - uav_m, axis=1) * np.linalg.norm(base_station_m - uav_m))

    scenario = load_scenario("paper", FLYING | {"devices.count": 4, "uav.climb_m_per_s": 0}, channel=gain_db)
    site = build_site(scenario)
    tabulated = with_gain_table(site)
    positions_m = np.insert(np.random.default_rng(0).uniform(-200, 200, (50, 2)), 2, 100, axis=1).astype("f4")
    assert tabulated.link is not site.link
    assert tabulated.clear_snr_db(positions_m) == approx(site.clear_snr_db(positions_m), abs=0.3)
    scheduler = Scheduler(tabulated, Rhythms(np.float32([0.9, 0.2, 0.6, 0.4])), Flag(False), site.start_m)
    reordered = frame_surrogate(scheduler, 1, np.random.default_rng(0)).site
    assert reordered.clear_snr_db(positions_m) == approx(site.clear_snr_db(positions_m)[:, [1, 3, 2, 0]], abs=0.3)
