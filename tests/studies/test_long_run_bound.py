import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import trial

from aerofresh import load_scenario
from aerofresh.bounds.ceiling import success_ceiling
from aerofresh.bounds.ideal_aoi import Ramps
from aerofresh.bounds.long_run import dual_maximum, ideal_ages, long_run_bound
from aerofresh.bounds.long_run_subproblems import Chain, known_cost, steady_cost
from aerofresh.bounds.varying import KnownLinks
from aerofresh.world import build_site, build_world, scored_frames

SERVICE = {"frame.continuous": True, "ris.elements": 300}
URBAN = {"channel.model": "physical", "channel.environment": "urban", "channel.frequency_mhz": 868}
HOVERING = {"uav.climb_m_per_s": 0, "ris.elements": 600}  # there is then no route to plan, which is slow
BURSTY = {"activation.model": "bursty", "activation.activity": 0.75, "activation.burst_slots": 10}
PERIODIC = {"activation.model": "periodic", "activation.period_slots": 600, "activation.awake_slots": 1}
BUFFERED = {"activation.buffered": True}


def bounds(scenario, counted=None, link=None):
    devices = len(scenario.fleet.ids)
    counted = np.ones((1, devices), bool) if counted is None else counted
    ceiling = success_ceiling(build_site(scenario, np.float64))
    if link is not None:
        ceiling = ceiling._replace(success_prob=np.full((1, 1, devices), link), overheard=np.zeros((1, devices), bool))
    runs = scored_frames(scenario, len(counted), 0)
    return long_run_bound(scenario, build_world(scenario), KnownLinks(ceiling), runs, counted)


def ideal(scenario, runs=1):
    return ideal_ages(scenario, build_world(scenario), scored_frames(scenario, runs, 0))


def steady_bound(prob, polls_per_slot=1):
    prob = np.array([prob])
    return dual_maximum(lambda poll_cost: steady_cost(prob, poll_cost), np.ones(prob.shape), polls_per_slot).item()


def least_mean_cost(step, shape):
    """Relative value iteration. Half steps keep it from cycling."""
    value = np.zeros(shape)
    for _ in range(20_000):
        change = step(value) - value
        if np.ptp(change) < 1e-7:
            return change.max()
        value += (change - change.flat[0]) / 2
    raise AssertionError("no convergence")


def older(value, axis=0):
    return value.take(np.arange(1, value.shape[axis] + 1), axis, mode="clip")


def plain_cost(wake_prob, stay_prob, link, poll_cost, buffered, ages=70):
    """One device that is told whether each poll's link worked.

    The state is the age, the slots since a poll last got through, and whether the device was awake then.
    """
    moves = np.array([[1 - wake_prob, wake_prob], [1 - stay_prob, stay_prob]])
    awake = np.array([np.linalg.matrix_power(moves, slots + 1)[:, 1] for slots in range(ages)])
    # The probability of finding a reading of each age, for each state of knowledge.
    found = np.zeros((ages, ages, 2))
    found[0] = awake
    for held in range(1, ages if buffered else 1):
        found[held, held:] = awake[:-held] * (1 - stay_prob) * (1 - wake_prob) ** (held - 1)

    def step(value):
        waited, asleep = older(older(value), 1), value[:, 0, 0]
        news = np.tensordot(np.append(value[0, 0, 1], asleep[1:]), found, 1)
        polled = news + (1 - found.sum(axis=0)) * older(asleep)[:, None, None]
        return np.arange(1, ages + 1)[:, None, None] + waited + np.minimum(poll_cost + link * (polled - waited), 0)

    return least_mean_cost(step, (ages, ages, 2))


def chain_of(wake_prob, stay_prob):
    return Chain(*np.array([[wake_prob / (wake_prob + 1 - stay_prob)], [wake_prob], [stay_prob]]))


@pytest.mark.parametrize(("polls_per_slot", "expected"), [(1, 15.50), (2, 8.18), (3, 5.81)])
def test_twelve_steady_devices_have_the_check_values(polls_per_slot, expected):
    assert steady_bound(np.linspace(0.1, 1, 12), polls_per_slot) == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize(
    ("changes", "ideal_age", "with_half_a_link"),
    [
        (BURSTY, 1.8333, 1.8333 + 1 / 0.75),
        (BURSTY | BUFFERED, 1.8333, 2.8333),
        ({"activation.activity": 0.2}, 5, 10),
        ({"activation.activity": 1} | BUFFERED, 1, 2),
        (PERIODIC, 300.5, 900.5),
        (PERIODIC | BUFFERED, 300.5, 300.5),
    ],
)
def test_a_single_device_is_always_polled(changes, ideal_age, with_half_a_link):
    scenario = load_scenario("paper", SERVICE | {"devices.count": 1} | changes)
    assert [*bounds(scenario), *ideal(scenario)] == pytest.approx([ideal_age] * 2, abs=1e-4)
    assert bounds(scenario, link=0.5) == pytest.approx([with_half_a_link], rel=1e-3)


def test_the_optimum_of_three_devices_is_above_the_bound():
    probs, ages = (0.9, 0.5, 0.3), 36

    def step(value):
        waited = older(older(older(value), 1), 2)
        fresh = (older(older(value.take([0], axis), axis - 1), axis - 2) for axis in range(3))
        gains = [prob * (after - waited) for prob, after in zip(probs, fresh, strict=True)]
        return 1 + np.indices(value.shape).mean(axis=0) + waited + np.min(gains, axis=0)

    assert least_mean_cost(step, (ages,) * 3) == pytest.approx(4.242, abs=1e-3)
    assert 0.8 * 4.242 < steady_bound(probs) < 4.242


@pytest.mark.parametrize(("prob", "poll_cost"), [(1, 7), (0.5, 0.3), (0.3, 20)])
def test_the_steady_cost_is_that_of_value_iteration(prob, poll_cost):
    cost = steady_cost(*np.array([[prob], [poll_cost]], float))
    assert cost == pytest.approx(plain_cost(prob, prob, 1, poll_cost, False), rel=1e-5)


@pytest.mark.parametrize("buffered", [False, True])
@pytest.mark.parametrize(("wake_prob", "stay_prob"), [(0.3, 0.3), (0.15, 0.85), (0.15, 0.5), (0.9, 0.2), (1, 0.5)])
def test_hidden_devices_cost_a_little_less_than_by_value_iteration(wake_prob, stay_prob, buffered):
    chain = chain_of(wake_prob, stay_prob)
    for link, poll_cost in ((1, 0.5), (1, 30), (0.7, 5)):
        exact = plain_cost(wake_prob, stay_prob, link, poll_cost, buffered)
        assert 0.65 * exact < chain.cost(*np.array([[link], [poll_cost]], float), buffered) <= exact * 1.0001
        if not buffered:
            induced = chain.costs_by_induction(np.array([[poll_cost / link]]), 1000)
            assert (0.97 if link == 1 else 0.7) * exact < induced <= exact * 1.0001
            assert chain.costs_by_induction(np.array([[poll_cost / link]]), 6) <= exact * 1.0001


@settings(max_examples=40)
@given(gaps=st.lists(st.integers(1, 12), min_size=1, max_size=7), poll_cost=st.floats(0, 300))
def test_a_told_device_costs_no_more_than_with_its_best_choice_of_reports(gaps, poll_cost):
    one, slots = np.ones(1, int), sum(gaps)
    ramps = Ramps.of(np.array(gaps), np.ones(len(gaps), int), slots * one, one, one > 0)
    reports = np.cumsum(gaps)[:-1]
    choices = (chosen for count in range(len(gaps)) for chosen in itertools.combinations(reports, count))
    cycles = (np.diff([0, *chosen, slots]) for chosen in choices)
    least = min((cycle * (cycle + 1) / 2).sum() + poll_cost * (len(cycle) - 1) for cycle in cycles) / slots
    assert known_cost(ramps, np.ones(1), np.full(1, poll_cost)) <= least + 1e-9


def test_each_run_is_bounded_for_the_devices_that_it_counts():
    scenario = load_scenario("paper", SERVICE | {"activation.activity": 1})
    counted = np.arange(10) < np.array([[10], [0], [3], [10]])
    assert bounds(scenario, counted) == pytest.approx([5.5, np.nan, 2, 5.5], rel=1e-4, nan_ok=True)
    assert np.isnan(bounds(scenario, counted & False)).all()


def test_a_device_that_sleeps_for_longer_than_the_run_counts_with_a_quarter_of_the_span():
    scenario = load_scenario("paper", SERVICE | PERIODIC | {"devices.count": 1, "frame.slots": 200})
    assert bounds(scenario) == pytest.approx([50])


def test_continuous_service_reaches_every_position_in_one_stage():
    site = build_site(load_scenario("paper", SERVICE | {"ris.elements": 50, "uav.speed_m_per_s": 0.1}), np.float64)
    ((ceiling,),) = success_ceiling(site).success_prob
    overhead = np.array([site.mean_success_prob(device_m + np.array([0, 0, 10])) for device_m in site.devices_m])
    assert overhead.any()
    assert (overhead <= ceiling).all()


def logged(folder, awake, changes):
    """`awake` is (slots, devices)."""
    start, devices = np.datetime64("2024-01-01T00:00:00"), range(awake.shape[1])
    (folder / "devices.csv").write_text("id,x,y\n" + "".join(f"d{i},{200 + 9 * i},250\n" for i in devices))
    (folder / "log.csv").write_text("id,time\n" + "".join(f"d{i},{start + slot}\n" for slot, i in np.argwhere(awake)))
    files = {"devices.file": str(folder / "devices.csv"), "activation.file": str(folder / "log.csv")}
    return load_scenario("paper", SERVICE | files | {"activation.model": "log"} | changes)


def eventful_reports():
    """Device 0 dies, 1 joins late, 2 is silent in the later part, and there is an outage."""
    awake = np.random.default_rng(0).random((2000, 8)) < np.linspace(0.05, 0.6, 8)
    awake[1300:, 0] = awake[:1700, 1] = awake[500:, 2] = awake[1400:1600] = False
    return awake


@pytest.mark.parametrize("awake_slots", [1, 4])
def test_ideal_ages_on_a_log_are_those_of_the_scored_slots(tmp_path, awake_slots):
    scenario = logged(tmp_path, eventful_reports(), {"activation.outage_s": 100, "activation.awake_slots": awake_slots})
    service, expected = scenario.service, []
    assert len(service.stretches) == 2
    for device, reports in enumerate(np.split(scenario.log.slots, scenario.log.offsets[1:-1])):
        ages = [
            max(slot - reports[reports <= slot].max() - awake_slots + 1, 0) + 1
            for (_, first, end), first_report in zip(service.stretches, service.first_report, strict=True)
            for slot in range(max(first, first_report[device]), min(end, service.scored_until[device]))
        ]
        expected.append(np.mean(ages) if ages else np.nan)
    assert np.isnan(expected).sum() == 1
    assert ideal(scenario) == pytest.approx(expected, nan_ok=True)


def test_on_a_log_the_bound_lies_between_the_ideal_age_and_the_score(tmp_path):
    scenario = logged(tmp_path, eventful_reports(), BUFFERED | {"activation.outage_s": 100})
    score = trial(scenario, "round-robin", 2).score
    lower = bounds(scenario, score.counted)
    assert (ideal(scenario)[score.counted[0]].mean() < lower).all()
    assert (lower < score.frame_esa).all()


def test_your_own_activation_model_is_bounded_by_what_it_draws():
    def every_tenth_slot(generator, slots, devices):
        return (np.arange(slots)[:, None] % 10 == generator.integers(10, size=devices)) & (np.arange(devices) > 0)

    scenario = load_scenario("paper", SERVICE | {"devices.count": 21}, activation=every_tenth_slot)
    assert ideal(scenario, 2) == pytest.approx([np.nan] + [5.5] * 20, nan_ok=True)
    lower = bounds(scenario, np.arange(21) > np.array([[0], [15]]))
    assert lower == pytest.approx([10.5, 5.5], rel=0.01)
    assert (lower <= [10.5, 5.5]).all()


@pytest.mark.parametrize(
    ("model", "changes"), [("bernoulli", URBAN | BUFFERED), ("bursty", {}), ("periodic", BUFFERED)]
)
def test_the_bound_is_under_the_simulated_esa(tmp_path, model, changes):
    for seed in range(3):
        generator, file = np.random.default_rng(seed), tmp_path / f"{seed}.csv"
        columns = {
            "id": range(6),
            "x": generator.uniform(0, 500, 6),
            "y": generator.uniform(0, 500, 6),
            "weight": [0, 1, 1, 2, 5, 1],
            "activity": [0.5, 0, 1, *generator.uniform(0.3, 1, 3)],
            "burst_slots": generator.uniform(1, 8, 6),
            "period_slots": generator.integers(4, 12, 6),
            "awake_slots": generator.integers(1, 4, 6),
            "phase_slots": generator.integers(0, 4, 6),
        }
        np.savetxt(file, np.transpose(list(columns.values())), "%g", ",", header=",".join(columns), comments="")
        run = {"frame.slots": 3000, "frame.warmup_slots": 500, "devices.file": str(file), "devices.power_dbm": 20}
        scenario = load_scenario("paper", SERVICE | HOVERING | run | {"activation.model": model} | changes)
        score = trial(scenario, "lookahead", 16).score
        above = (score.frame_esa - bounds(scenario, score.counted))[score.counted.any(axis=1)]
        assert len(above) > 8
        assert above.mean() > -3 * above.std() / np.sqrt(len(above)) - 1e-4
