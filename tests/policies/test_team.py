"""Several UAVs: who polls whom, what they learn together, and where they go."""

import jax
import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linear_sum_assignment
from support import fleet_scenario, hill_scenario, trial, write_zones

from aerofresh import InputError, load_scenario
from aerofresh.policies.choose import best_devices
from aerofresh.policies.index.belief import predict, prior_belief, update
from aerofresh.policies.index.rhythms import Cycle, Rhythms
from aerofresh.policies.index.scheduler import Scheduler
from aerofresh.policies.routes import team
from aerofresh.policies.routes.placement import best_places, delivery_probs
from aerofresh.policies.routes.planner import above_start_m
from aerofresh.policies.routes.surrogates import service_surrogate
from aerofresh.policies.routes.team import build_split
from aerofresh.studies.bound import bound_for_frames, bound_for_service
from aerofresh.studies.plan.search import Search, Uavs
from aerofresh.world import Outcome, build_site
from aerofresh.world.flight import towards
from aerofresh.world.separation import passing_move_m
from aerofresh.world.slot import first_state, flight

RUNS = 16
THREE = {"uav.count": 3, "frame.slots": 4000}


def service_bound(scenario):
    return bound_for_service(scenario, RUNS, 0, [np.ones((RUNS, len(scenario.fleet.ids)), bool)]).lower_bound


@pytest.mark.parametrize(("uavs", "bound", "pooled_index"), [(2, 8.18, 8.67), (3, 5.81, 6.07)])
def test_the_published_values_for_two_and_three_polls_a_slot(uavs, bound, pooled_index, tmp_path):
    scenario = fleet_scenario(tmp_path, THREE | {"uav.count": uavs}, activity=np.linspace(0.1, 1, 12))
    assert service_bound(scenario) == approx(bound, abs=0.006)
    assert trial(scenario, "lookahead", RUNS).score.frame_esa.mean() == approx(pooled_index, rel=0.01)


@pytest.mark.parametrize("policy", ["lookahead", "round-robin"])
def test_three_uavs_whose_every_poll_delivers_take_turns(policy, tmp_path):
    scenario = fleet_scenario(tmp_path, THREE, activity=[1] * 12)
    assert trial(scenario, policy, RUNS).score.frame_esa == approx((12 / 3 + 1) / 2)
    assert service_bound(fleet_scenario(tmp_path, THREE, activity=[1] * 10)) == approx(2.2, abs=1e-3)


def test_split_spends_no_uav_on_a_far_device_without_a_weight(tmp_path):
    site = build_site(fleet_scenario(tmp_path, {"uav.count": 2}, activity=[1] * 40, weight=[1, 1] + [0] * 38))
    polls = build_split(site, Rhythms(np.ones(40, np.float32)), False, 0).duties.polls
    assert polls[:, :2].sum(axis=1).tolist() == [1, 1] and (polls.sum(axis=0) == 1).all()


@pytest.mark.parametrize("uavs", [2, 5, 14])
def test_no_team_beats_the_bound_and_another_uav_lowers_it(uavs):
    for seed, elements in enumerate((130, 170, 400)):
        keys = {"devices.seed": seed, "ris.elements": elements, "frame.slots": 30, "uav.count": uavs}
        scenario = load_scenario("paper", keys)
        esa = trial(scenario, "hover-greedy", 400).score.frame_esa
        bound = bound_for_frames(scenario, 400, 0).lower_bound
        assert bound <= esa.mean() + 3 * esa.std() / 20
        assert bound <= bound_for_frames(load_scenario(scenario, {"uav.count": uavs - 1}), 400, 0).lower_bound + 1e-3


@pytest.mark.parametrize("uavs", [2, 5])
def test_the_assignment_is_near_the_hungarian_method_s(uavs):
    generator = np.random.default_rng(uavs)
    links = generator.random((300, uavs, 8)) * (generator.random((300, uavs, 8)) < 0.6)
    links[:50] = 1
    scores = (links * generator.exponential(size=(300, 1, 8))).astype(np.float32)
    chosen = np.asarray(jax.jit(jax.vmap(best_devices))(scores))
    shares = []
    for table, devices in zip(scores, chosen, strict=True):
        taken = table[np.arange(uavs), devices][devices >= 0]
        assert len(set(devices[devices >= 0])) == len(taken) and (taken > 0).all()
        shares.append(taken.sum() / table[linear_sum_assignment(table, maximize=True)].sum())
    assert shares[: 50 if uavs > 2 else None] == approx(np.ones(50 if uavs > 2 else 300), abs=1e-5)
    assert np.mean(shares[50:]) > 0.97


@pytest.mark.parametrize("buffered", [False, True])
def test_each_poll_of_a_team_teaches_what_it_would_alone(buffered):
    values = np.random.default_rng(0).uniform(0.2, 0.8, (4, 5)).astype(np.float32)
    rhythms = Rhythms(*values[:2], Cycle(*np.float32([[9] * 5, [0] * 5, [4] * 5, [0.001] * 5])), values[2])
    devices, probs, delivered, ages = np.array([3, -1, 0]), values[3, :3], np.array([1, 0, 0]) > 0, [2 * buffered, 0, 0]

    @jax.jit
    def after(rhythms, *poll):
        belief = prior_belief(rhythms, 2, buffered, continuous=True)
        return update(rhythms, belief, predict(rhythms, belief, np.arange(3.0, 8)), *poll[:2], Outcome(*poll[2:]))

    together = after(rhythms, devices, probs, delivered, np.array(ages))
    for device in range(5):
        uav = {3: 0, 0: 2}.get(device, 1)
        alone = after(rhythms, devices[uav], probs[uav], delivered[uav], np.array(ages)[uav])
        for one, other in zip(jax.tree.leaves(together), jax.tree.leaves(alone), strict=True):
            assert float(one[device]) == approx(float(other[device]), rel=1e-5)


def test_two_uavs_take_the_places_that_together_reach_most():
    site = build_site(load_scenario("paper", {"ris.elements": 110, "uav.count": 2, "frame.continuous": True}))
    site = site.only(np.arange(3))
    surrogate = service_surrogate(Scheduler(site, Rhythms(np.full(3, 0.5, np.float32)), False, site.starts_m))
    probs = np.zeros((3, 1, 3), np.float32)
    probs[0, 0, :2], probs[1, 0, 2], probs[2, 0, 0] = 0.5, 0.5, 0.5  # two near ones, the far one, and one near one
    assert sorted(best_places(surrogate, [probs, probs])) == [0, 1]
    reached = delivery_probs(surrogate, above_start_m(site))[:, 0] > 0
    assert (reached == (site.snr_db(above_start_m(site), None) >= 0)).all()


def test_uavs_that_swap_places_pass_each_other():
    keys = {"uav.count": 3, "uav.speed_m_per_s": 10, "uav.acceleration_m_per_s2": 3, "uav.separation_m": 20}
    site = build_site(load_scenario("paper", keys))
    targets_m, state, nearest_m = site.starts_m[[0, 2, 1]], first_state(site, np.int32(0)), np.inf
    for _ in range(60):
        move_m = passing_move_m(site.limits, state.position_m, towards(site.limits, targets_m - state.position_m))
        state = state._replace(**flight(site, state, move_m)._asdict())
        nearest_m = min(nearest_m, np.hypot(*(state.position_m - np.roll(state.position_m, 1, 0))[:, :2].T).min())
    assert state.position_m == approx(targets_m, abs=0.01)
    assert 20 <= nearest_m < 30


def test_a_move_into_another_uav_is_cancelled_and_one_away_is_not():
    site = build_site(load_scenario("paper", {"uav.count": 2, "uav.speed_m_per_s": 200, "uav.separation_m": 20}))
    state = first_state(site, np.int32(0))
    assert site.starts_m[:, 0] == approx([0, 50])
    for moves_m, east_m in [((29, 0), (29, 50)), ((31, 0), (0, 50)), ((150, 0), (0, 50)), ((20, -20), (20, 50))]:
        flown = flight(site, state, np.float32(moves_m)[:, None] * np.float32([1, 0, 0]))
        assert flown.position_m[:, 0] == approx(east_m)


def test_each_hovering_uav_has_the_map_s_losses_at_its_own_place(tmp_path):
    scenario = hill_scenario(tmp_path, {"uav.count": 4, "uav.separation_m": 150})
    site, exact = build_site(scenario), build_site(scenario, np.float64, traced=True)
    low_m = site.starts_m * np.float32([1, 1, 0.2])
    exact_db = np.hstack(exact.terrain.losses(low_m))
    assert np.hstack(site.terrain.losses(low_m)) == approx(exact_db, abs=0.01)
    assert site.point_m(low_m) == approx(exact.point_m(low_m), abs=0.01)
    assert np.ptp(exact_db, axis=0).max() > 3
    with pytest.raises(InputError, match="less than or equal to 50"):
        load_scenario(scenario, {"uav.count": 51})


@pytest.mark.parametrize(
    ("enough", "floor", "answer"), [(1, 0, 1), (5, 0, 5), (11, 0, 11), (30, 0, None), (9, 3, None)]
)
def test_the_search_finds_the_fewest_uavs_or_stops_where_more_do_no_good(enough, floor, answer):
    tried = []
    search = Search(Uavs(load_scenario("paper")), lambda count: tried.append(count) or max(enough / count, floor))
    assert search.least(lambda count: True) == answer
    if floor:
        assert (search.nearest_miss(), max(tried)) == (3, 6)


def test_the_search_ends_with_the_uavs_that_have_room(tmp_path):
    """Four zones leave a strip for the start and one neighbour to each side."""
    boxes_m = [(-900, 10, 900, 900), (-900, -900, 900, -10), (-900, -20, -30, 20), (30, -20, 900, 20)]
    zones = write_zones(tmp_path / "zones.geojson", *([(w, s), (e, s), (e, n), (w, n)] for w, s, e, n in boxes_m))
    variable = Uavs(load_scenario("lora-farm", {"uav.position_m": [0, 0], "uav.keep_out_file": zones}))
    search = Search(variable, lambda count: 9 / len(variable.applied(count).uav_offsets_m))
    assert (search.least(lambda count: True), search.nearest_miss()) == (None, 3)
    with pytest.raises(InputError, match="room for only 3"):
        build_site(variable.applied(4))


def test_plans_are_simulated_only_while_they_might_win(monkeypatch):
    """Each plan is its own mean ESA, and has noise of the size that real runs show."""
    played = []

    def simulated(plans, slots, runs, generator):
        played.extend(plans)
        return np.array(plans)[:, None] * generator.normal(1, 0.03, (len(plans), runs)), None

    monkeypatch.setattr(team, "simulated", simulated)
    assert team._raced([20.0, 10.3, 10.0], np.zeros(3), 400, 8, 30) == 10
    assert played.count(20) == 1 < played.count(10.3) < 30
    assert team._raced([20.0, 10.0], np.array([0, 4]), 400, 8, 30) == 20
