from importlib import import_module

import jax
import numpy as np
import pytest
from pytest import approx
from scipy import stats
from support import trial

from aerofresh import load_scenario
from aerofresh.policies.baselines import RandomWalk, RoundRobin
from aerofresh.policies.ppo.paper import PaperPpo, new_network
from aerofresh.rollout import record, score
from aerofresh.rollout.statistics import crossed_estimate, estimate
from aerofresh.rollout.xla import Strategy
from aerofresh.world import Action, Purpose, build_world, frame_source, reset, scored_frames, step

scoring = import_module("aerofresh.rollout.score")


@pytest.mark.parametrize("buffered", [False, True])
def test_the_compiled_rollout_matches_a_plain_loop_on_numpy(buffered):
    scenario = load_scenario("paper", {"activation.model": "bursty", "activation.buffered": buffered})
    world, scored = build_world(scenario), trial(scenario, "hover-greedy", frames=3)
    ages, peaks = np.zeros((3, 120, 10)), np.ma.masked_all((3, 120, 10))
    for number, frame in enumerate(map(frame_source(scenario, 0, Purpose.SCORING).spread(3).only, range(3))):
        episode = reset(world, frame)
        for slot in range(120):
            seen = episode.seen(world.site)
            oldest = max(np.flatnonzero(seen.snr_db >= 0), key=seen.age.__getitem__)
            episode, outcome = step(
                world, episode, seen, Action(oldest, scored.fitted.policy.hover_m - seen.position_m)
            )
            ages[number, slot] = episode.state.age
            if outcome.delivered and slot > 0:
                peaks[number, slot, oldest] = seen.age[oldest]
    assert scored.score.peak_aoi == approx(peaks.mean(axis=1).mean(axis=0).filled(np.nan), nan_ok=True)
    assert scored.score.frame_esa == approx(ages.mean(axis=(1, 2)))
    assert scored.score.mean_age == approx(ages.mean(axis=(0, 1)))
    assert scored.score.peak_age == approx(ages.max(axis=1).mean(axis=0))
    assert scored.score.age_by_slot == approx(ages.mean(axis=(0, 2)), abs=1e-4)


def test_chunking_changes_no_frame(monkeypatch):
    whole = trial(load_scenario("paper"), "random-walk").score
    monkeypatch.setitem(scoring._CELLS, jax.default_backend(), 70)
    pieces = trial(load_scenario("paper"), "random-walk", frames=21).score
    assert pieces.frame_esa == approx(whole.frame_esa[:21], rel=1e-6)
    assert pieces.mean_age.mean() == approx(whole.frame_esa[:21].mean(), rel=1e-6)


def test_a_long_job_gives_the_same_digits_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(scoring, "_LEAST_THREADED_DEVICE_SLOTS", 0)
    scores = []
    for threads in (1, 3):
        monkeypatch.setattr(scoring, "thread_count", lambda *sizes, threads=threads: threads)
        scores.append(trial(load_scenario("paper"), "random-walk", frames=7).score)
    np.testing.assert_equal(*scores)
    assert scores[0].frame_esa == approx(trial(load_scenario("paper"), "random-walk").score.frame_esa[:7], rel=1e-6)


def test_a_users_code_is_never_shared_among_threads(monkeypatch):
    monkeypatch.setattr(scoring, "_LEAST_THREADED_DEVICE_SLOTS", 0)
    monkeypatch.setattr(scoring, "in_threads", lambda *given: pytest.fail("it was called in threads"))
    scenario = load_scenario("paper", activation=lambda generator, slots, devices: np.ones((slots, devices), bool))
    assert len(trial(scenario, "round-robin", frames=3).score.frame_esa) == 3


@pytest.mark.parametrize("strategy", [Strategy.IN_TURN, Strategy.TUNED, Strategy.FRAMES_LAST, Strategy.ALL_CORES])
def test_no_strategy_of_compiling_changes_a_frame(monkeypatch, strategy):
    usual = trial(load_scenario("paper"), "lookahead").score
    monkeypatch.setattr(Strategy, "of", lambda *sizes: strategy)
    assert trial(load_scenario("paper"), "lookahead", frames=3).score.frame_esa == approx(usual.frame_esa[:3], rel=1e-6)


@pytest.mark.parametrize(("policy", "strategy"), [("round-robin", Strategy.IN_TURN), ("ppo", Strategy.TUNED)])
def test_a_large_physical_fleet_goes_in_turn_only_if_one_kernel_can_play_the_policy(policy, strategy):
    scenario = load_scenario("factory-yard", {"devices.count": 40, "frame.slots": 10_000})
    world, frames = build_world(scenario), scored_frames(scenario, 200, 0)
    weights = new_network("actor", (81, 48), 1, np.random.default_rng(0)) | new_network("critic", (81, 1), 1, np.random)
    played = PaperPpo(world.site, weights) if policy == "ppo" else RoundRobin(world.site, world.site.start_m)
    if jax.default_backend() != "cpu":
        strategy = Strategy.ALL_CORES
    assert scoring.strategy_for(world, played, frames, scoring.timetable_of(scenario), 200) is strategy


def test_other_powers_places_and_elements_compile_nothing_new():
    trial(load_scenario("paper"), "lookahead")
    programs = [strategy.jit(scoring._score_chunk) for strategy in Strategy]
    compiled = [program._cache_size() for program in programs]
    changes = {"devices.power_dbm": 17, "devices.seed": 5, "ris.elements": 333, "channel.snr_threshold_db": 1.5}
    trial(load_scenario("paper", changes), "lookahead")
    assert [program._cache_size() for program in programs] == compiled


def test_sums_past_32_bits_stay_right():
    slots = 200_000
    scenario = load_scenario("paper", {"devices.count": 2, "frame.slots": slots, "activation.activity": 0})
    scored = trial(scenario, "hover-greedy", frames=1).score
    assert scored.frame_esa == approx((slots + 1) / 2, rel=1e-6)
    assert scored.peak_age.tolist() == [slots, slots]


@pytest.mark.parametrize("count", [2, 5, 101, 3000])
def test_the_interval_is_students(count):
    samples = np.random.default_rng(0).normal(size=count)
    low, high = stats.t.interval(0.95, count - 1, samples.mean(), stats.sem(samples))
    assert estimate(samples).ci95 == approx((high - low) / 2, rel=2e-4)


@pytest.mark.parametrize("spreads", [(0, 0, 1, 0), (1, 0.1, 1, 0), (0.1, 3, 1, 0), (0.3, 1, 1, 0.5)], ids=str)
def test_crossed_intervals_cover_95_times_in_100(spreads):
    """Of seeds, frames, single samples and a log's batches."""
    generator, covered = np.random.default_rng(0), []
    for _ in range(400):
        seeds, frames, singles, batches = (
            generator.normal(0, spread, shape) for spread, shape in zip(spreads, [(8, 1), 30, (8, 30), 10], strict=True)
        )
        mean, ci95 = crossed_estimate(seeds + frames + singles + batches.mean(), None, batches)
        covered.append(abs(mean) <= ci95)
    assert 0.91 <= np.mean(covered) <= 0.985


def test_overlapping_frames_narrow_no_interval():
    samples = np.array([1.0, 2, 6])
    assert estimate(samples.repeat(100), independent=3) == approx(estimate(samples))
    assert estimate(samples, independent=1).ci95 is None


def test_intervals_cover_the_exact_esa_95_times_in_100():
    """Under a random walk a covered device is served with chance p / M in every slot, which gives a closed form."""
    scenario = load_scenario("paper", {"devices.count": 3, "ris.elements": 10_000})
    missed = 1 - scenario.fleet.rhythm["activity"] / 3
    exact = np.mean((1 - missed ** np.arange(1, 121)[:, None]) / (1 - missed))
    world, policy = build_world(scenario), trial(scenario, "random-walk", frames=200).fitted.policy
    frames = (frame_source(scenario, seed, Purpose.SCORING).spread(200) for seed in range(200))
    estimates = [estimate(score(world, policy, some).frame_esa) for some in frames]
    assert 0.91 <= np.mean([abs(mean - exact) <= ci95 for mean, ci95 in estimates]) <= 0.985


def test_the_snrs_that_are_kept_between_moves_are_those_of_each_frames_position():
    scenario = load_scenario("factory-yard", {"frame.slots": 20, "devices.count": 4, "uav.power_source": "unlimited"})
    world, frames = build_world(scenario), frame_source(scenario, 0, Purpose.SCORING).spread(30)
    played = record(world, RandomWalk(world.site.limits.step_m), frames)
    has_moved = np.diff(played.position_m[..., 2]) != 0
    assert 0.2 < has_moved.mean() < 0.8
    for number in range(30):
        snr_db = world.site.snr_db(played.position_m[number], reset(world, frames.only(number)).hidden.channel)
        assert played.snr_db[number] == approx(snr_db[np.arange(20), played.device[number]], abs=1e-2)
