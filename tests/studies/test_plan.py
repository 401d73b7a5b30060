import json
import math
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fleet_scenario, logged_scenario

from aerofresh import InputError, compare, link, load_scenario, plan
from aerofresh.rollout.statistics import Estimate
from aerofresh.scenario.payload import largest_panel
from aerofresh.studies.plan.design import Design, Performance, Target, obstacle_of, target_of, tried, with_loss
from aerofresh.studies.plan.search import Elements, Power, Search
from aerofresh.world import scored_frames

seeded = settings(derandomize=True, deadline=None, database=None)
SMALL = load_scenario("paper", {"devices.count": 3, "frame.slots": 24, "activation.activity": 0.8})
FRAME = {"frame.continuous": False, "frame.slots": 24}
# With instant turns, a relieved UAV and an ideal one share their compiled code.
YARD = load_scenario(
    "factory-yard",
    {"devices.count": 3, "activation.model": "bernoulli", "activation.activity": 0.8, "channel.environment": "open"}
    | {"frame.continuous": True, "frame.slots": 300, "uav.acceleration_m_per_s2": 1000},
)


def lookahead(scenario, changes=None):
    return compare(scenario, ["lookahead"], set=changes).best


@settings(seeded, max_examples=100)
@given(needed=st.integers(1, 10_000_000) | st.integers(1, 300))
def test_the_search_finds_a_threshold_in_few_trials(needed):
    tried = []
    search = Search(Elements(SMALL), lambda elements: tried.append(elements) or needed / elements)
    assert needed <= search.least(lambda elements: True) <= needed * 1.005
    assert len(tried) == len(set(tried)) < 32


@settings(seeded, max_examples=100)
@given(
    seed=st.integers(0, 1000), needed=st.integers(20, 5000), variable=st.sampled_from([Elements(SMALL), Power(SMALL)])
)
def test_a_noisy_search_ends_confirmed_with_a_tenth_less_failing(seed, needed, variable):
    def shortfall(setting, frames=0):
        noise = np.random.default_rng([seed, abs(setting), frames]).normal(0, 0.05)
        return 1 + (math.log10(needed) - variable.gain_db(setting) / 20) + noise

    answer = Search(variable, shortfall).least(lambda setting: shortfall(setting, frames=1) <= 1)
    if answer is None:
        assert shortfall(variable.most) > 0.8
    else:
        assert max(shortfall(answer), shortfall(answer, frames=1)) <= 1
        assert max(shortfall(variable.tenth_less(answer)), shortfall(variable.tenth_less(answer), frames=1)) > 1


@pytest.mark.parametrize("start", [1, 100, 5000, 10_000_000])
def test_a_miss_shows_where_more_stops_helping(start):
    search = Search(Elements(load_scenario(SMALL, {"ris.elements": start})), lambda elements: max(2, 600 / elements))
    assert search.least(lambda elements: True) is None
    assert 297 <= search.nearest_miss() < 600


@pytest.mark.parametrize("start", [1, 20, 340])
def test_the_search_finds_a_peak_below_the_largest_panel(start):
    search = Search(
        Elements(load_scenario(YARD, {"ris.elements": start})), lambda count: 0.9 + math.log(count / 60) ** 2
    )
    assert search.least(lambda elements: True) == 44


def test_a_log_is_sized_on_its_later_part(tmp_path):
    """Nobody could meet the target in the quiet first half."""
    (tmp_path / "devices.csv").write_text("id,x_m,y_m\na,100,100\nb,200,400\nc,450,250\n")
    reports = [(name, slot) for slot in range(200) for name in "abc" if slot >= 100 or slot % 20 == 0]
    (tmp_path / "log.csv").write_text("id,time\n" + "".join(f"{name},{1_700_000_000 + at}\n" for name, at in reports))
    site = {
        "frame": {"slots": 24},
        "devices": {"file": str(tmp_path / "devices.csv")},
        "activation": {"file": str(tmp_path / "log.csv")},
        "base_station": {"position_m": [2000, 500]},
        "channel": {"model": "paper"},
    }
    result = plan(site, 5)
    assert lookahead(result.scenario).esa == result.esa <= 5
    assert lookahead(site, {"ris.elements": result.elements * 9 // 10}).esa > 5


def test_the_answer_meets_the_target_and_one_element_less_does_not():
    result = plan(SMALL, 3)
    assert result.feasible
    assert result.lower_bound < result.esa == lookahead(SMALL, {"ris.elements": result.elements}).esa <= 3
    assert lookahead(SMALL, {"ris.elements": result.elements - 1}).esa > 3
    assert result.hover_m[:2] == (250, 250)
    assert [point.elements for point in result.curve] == sorted({point.elements for point in result.curve})
    assert result.curve[0].esa > 3 > result.curve[-1].esa
    assert json.loads(result.to_json()).keys() >= {"feasible", "elements", "esa", "ci95"}


def test_power_trades_against_elements():
    needed_db = 20 * math.log10(plan(SMALL, 3).elements / 100)
    result = plan(SMALL, 3, solve_for="power")
    assert (result.elements, result.scenario.resolved()["devices"]["power_dbm"]) == (100, result.power_dbm)
    assert result.power_dbm == pytest.approx(20 + needed_db, abs=0.15)


def test_powers_of_their_own_keep_their_differences_in_the_saved_design(tmp_path):
    scenario = fleet_scenario(tmp_path, FRAME, activity=[0.8] * 3, power_dbm=[-20, -26, -23])
    result = plan(scenario, 3, solve_for="power")
    rebuilt = load_scenario(tomllib.loads(result.scenario.to_toml()))
    assert rebuilt.fleet.power_dbm - result.power_dbm == pytest.approx([0, -6, -3])
    assert lookahead(rebuilt).esa == result.esa <= 3


def test_every_device_is_served_unless_that_is_waived():
    whole, waived = plan(SMALL, 12.5), plan(SMALL, 12.5, allow_unserved=1)
    assert 1 < waived.elements < whole.elements
    assert (whole.unserved, len(waived.unserved)) == ((), 1)
    assert waived.worst_device not in waived.unserved


def test_a_target_for_the_stalest_device_is_met_at_its_intervals_upper_end():
    result = plan(SMALL, target_worst_age=8)
    assert result.worst_age == pytest.approx(result.mean_age.max())
    assert result.worst_age + result.worst_age_ci95 < 8


def test_a_mean_that_meets_the_target_is_not_enough():
    best = lookahead(SMALL, {"ris.elements": 5000})
    result = plan(SMALL, best.esa + best.ci95 / 2, set={"ris.elements": 5000})
    assert (result.feasible, result.limited_by) == (False, "interval")


@pytest.mark.parametrize(("typed", "slots"), [("3", 3), ("6s", 3), ("0.5 MIN", 15), ("1h", 1800), ("2 days", 86_400)])
def test_a_target_takes_a_unit(typed, slots):
    assert target_of(load_scenario(SMALL, {"frame.slot_s": 2}), typed, None, 0, None).esa == slots


def test_a_design_for_a_real_site_holds_in_service():
    """Under a new seed, and with the margin's loss. The scenario's own payload is a relay."""
    result = plan(YARD, "4s", solve_for="elements", frames=60, set={"uav.payload": "relay"})
    afresh = compare(result.scenario, ["lookahead"], frames=60, seed=1, set={"base_station.extra_loss_db": 3})
    assert (result.feasible, result.margin_db, result.unserved, afresh.best.unserved) == (True, 3, (), ())
    assert max(result.esa + result.ci95, afresh.best.esa) <= 4
    assert [(loss.loss_db, loss.meets_target) for loss in result.losses] == [(0, 1), (1, 1), (3, 1), (6, 0)]
    assert result.scenario.settings.uav.payload == "surface" and "carries a relay, but" in result.verdict[-1]
    data = json.loads(result.to_json())
    assert (data["flyable"], data["uavs"], data["aircraft_needed"]) == (True, 1, 2)
    assert data["sorties_per_day"] == pytest.approx(86_400 / result.endurance_s, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [({"ris.mass_kg": 200}, "payload"), ({"uav.wind_m_per_s": 80}, "wind"), ({"channel.noise_dbm": -20}, "reach")],
)
def test_it_stops_at_the_largest_panel_that_flies_and_says_whether_a_larger_would_do(changes, limit):
    result = plan(YARD, "4s", frames=60, set=changes)
    most = largest_panel(load_scenario(YARD, changes).settings).elements
    assert (result.feasible, result.flyable, result.limited_by) == (False, True, limit)
    assert max(point.elements for point in result.curve) == result.most_elements == most
    assert not link(result.scenario, set={"ris.elements": 2 * most, "ris.mass_kg": changes.get("ris.mass_kg")}).flyable
    if limit == "reach":
        assert "a larger panel would not do either" in result.verdict[1]
    else:
        assert f"{result.obstacle.needed_elements} would do" in result.verdict[1]
        assert result.obstacle.needed_elements > most


def test_gaps_for_battery_swaps_are_named_where_they_alone_miss_the_target():
    scenario = load_scenario(YARD, {"uav.power_source": "battery"})
    target, frames = target_of(scenario, "4s", None, 0, 0), scored_frames(scenario, 60, 0)
    found = tried(scenario, target, frames)
    limit, obstacle = obstacle_of(scenario, found, target, frames, seed=0)
    assert limit == "battery" and obstacle.without_swaps < 4 < found.esa.mean


def test_no_power_makes_a_design_that_cannot_be_flown_feasible():
    result = plan(YARD, "4s", solve_for="power", frames=60, set={"ris.elements": 400})
    assert (result.feasible, result.limited_by, result.elements) == (False, "payload", 400)
    assert result.esa < 4 and result.verdict[0].startswith("This design cannot be flown")


def test_the_margin_lowers_every_path():
    usual, weaker = (link(with_loss(YARD, loss_db)).devices[0] for loss_db in (0, 3))
    for path in ("snr_db", "direct_snr_db", "relay_snr_db"):
        assert getattr(usual, path) - getattr(weaker, path) == pytest.approx(3)


def test_no_target_is_met_by_delivering_nothing(tmp_path):
    scenario = logged_scenario(tmp_path, [np.arange(first, 12_000, 600) for first in (0, 100)])
    result = plan(scenario, "4min", set={"ris.elements": 1})
    assert (result.feasible, result.limited_by, result.unserved) == (False, "sleep", ())
    assert result.obstacle.sleep_floor == pytest.approx(300, rel=0.02)
    assert result.scored_on == "the log's later part, which the search played too"


def test_a_chosen_place_needs_fewer_elements():
    result = plan(SMALL, 3, choose_place=True)
    assert result.elements < plan(SMALL, 3).elements
    assert result.hover_m[:2] == pytest.approx(result.scenario.uav_m)
    assert lookahead(result.scenario).esa == result.esa <= 3


@pytest.mark.parametrize(
    ("changes", "target_esa", "solve_for", "limit"),
    [
        ({"activation.activity": 1}, 1.5, "elements", "devices per slot"),
        ({"activation.activity": 0.1}, 4, "elements", "sleep"),
        ({"channel.noise_dbm": -70}, 4, "power", "reach"),
    ],
)
def test_where_nothing_meets_the_target_it_names_the_limit(changes, target_esa, solve_for, limit):
    result = plan(SMALL, target_esa, solve_for=solve_for, set=changes)
    assert (result.feasible, result.limited_by) == (False, limit)
    assert result.esa > target_esa
    assert result.elements <= 200


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "needs a target"),
        ({"target_esa": -1}, "--target-esa is -1"),
        ({"target_worst_age": math.nan}, "--target-worst-age is nan"),
        ({"target_esa": 5, "solve_for": "height"}, "one of elements, power, uavs"),
        ({"target_esa": "10m"}, "such as 90s, 10min or 1.5h"),
        ({"target_esa": 5, "allow_unserved": 3}, "at least one device is served"),
        ({"target_esa": 5, "margin_db": -1}, "--margin-db is -1"),
        ({"target_esa": 5, "frames": 0}, "frames is 0"),
    ],
)
def test_bad_arguments_get_one_message(arguments, words):
    with pytest.raises(InputError, match=words):
        plan(SMALL, **arguments)


@pytest.mark.parametrize(
    ("esa", "unserved_share", "meets"),
    [(7, 0, True), (9, 0, None), (11, 0, None), (13, 0, False), (7, 1 / 8, None), (13, 1 / 8, False), (7, 1, False)],
)
def test_a_few_runs_settle_only_a_clear_case(monkeypatch, esa, unserved_share, meets):
    scores, target = [SimpleNamespace(unserved_share=np.array([0, 0, unserved_share]))], Target(10, None, 0, 0)
    few = Performance(scores, scores[0].unserved_share > 0, Estimate(esa, 1), 0, Estimate(esa, None))
    monkeypatch.setattr(Design, "performance", lambda *_: few)
    found = Design(SMALL, []).pilot(scored_frames(SMALL, 100, 0), target)
    assert (found and found.meets(target)) == meets
