"""Mission files, read back by two independent readers and flown again in the simulator."""

import json
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

import jax.numpy as jnp
import mavsdk
import numpy as np
import pytest
from matplotlib.path import Path as Outline
from mavsdk.plugins.mission_raw import MissionRaw
from pymavlink import mavwp
from pymavlink.dialects.v20 import common as mavlink

from aerofresh import load_scenario
from aerofresh.report import mission as mission_files
from aerofresh.report import style, units
from aerofresh.report.charts import day
from aerofresh.report.figure import images
from aerofresh.report.page import describe
from aerofresh.results.sorties import Sorties
from aerofresh.rollout import score_scenario
from aerofresh.scenario.geodesy import to_metres
from aerofresh.studies import pooling
from aerofresh.studies import sorties as study
from aerofresh.studies.sorties import missions_of, sorties_of
from aerofresh.world import Action, build_world, scored_frames
from aerofresh.world.flight import shortened, towards
from aerofresh.world.waypoints import with_nearest

WAYPOINT, LAND, TAKEOFF, CHANGE_SPEED = 16, 21, 22, 178
FLOOR_M, CEILING_M, RUNS = 60, 120, 16
DEVICES = [(36.300, -84.250), (36.305, -84.245), (36.298, -84.238), (36.292, -84.247), (36.307, -84.256)]
ZONE = [(-84.2500, 36.3005), (-84.2450, 36.3005), (-84.2450, 36.3012), (-84.2500, 36.3012)]
# East, north, altitude and wait. The loop lies behind the zone, and touches both the floor and the ceiling.
WAY_OUT = [(350, 0, 120, 0), (350, 350, 120, 0)]
LOOP = [(200, 650, 120, 20), (-700, 800, 60, 10), (-100, 330, 60, 0)]


class Autopilot(NamedTuple):
    """It flies a list of waypoints from each take-off, and polls the stalest device that it covers."""

    site: object
    rows: np.ndarray  # east, north, altitude above the ground, wait and speed
    dither_m: np.float32 = np.float32(0)

    def start(self, seen):
        return jnp.int32(0), jnp.float32(0)

    def act(self, memory, seen, noise):
        index, waited_s = (value * (seen.station_slots > 0) for value in memory)
        row, slot_s = self.rows[index], self.site.slot_s
        wait_s = row[3]
        is_there = jnp.linalg.norm(row[:3] - seen.position_m) < jnp.where(wait_s > 0, 0.5, 5 + 10 * slot_s)
        moves_on = is_there & (waited_s >= wait_s)
        index, waited_s = jnp.minimum(index + moves_on, len(self.rows) - 1), (waited_s + is_there * slot_s) * ~moves_on
        move_m = towards(self.site.limits, self.rows[index, :3] - seen.position_m) + self.dither_m * noise[0]
        device = jnp.argmax((seen.age + 1) * self.site.covered(seen.snr_db))
        return (index, waited_s), Action(device, shortened(move_m, self.rows[index, 4] * slot_s))

    def hear(self, memory, action, outcome):
        return memory


def scored(scenario, rows):
    """All lists have one length, so that they share their compiled code."""
    world = build_world(scenario)
    policy = Autopilot(world.site, np.pad(np.float32(rows), [(0, 500 - len(rows)), (0, 0)], "edge"))
    return policy, score_scenario(scenario, world, policy, scored_frames(scenario, RUNS, 0))


@pytest.fixture(scope="module")
def hills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hills")
    (folder / "d.csv").write_text("id,lat,lon\n" + "".join(f"d{n},{a},{b}\n" for n, (a, b) in enumerate(DEVICES)))
    zone = {"type": "Feature", "properties": {}, "geometry": {"type": "Polygon", "coordinates": [[*ZONE, ZONE[0]]]}}
    (folder / "zone.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [zone]}))
    uav = {"payload": "relay", "speed_m_per_s": 10, "min_altitude_m": FLOOR_M, "keep_out_file": folder / "zone.geojson"}
    uav["climb_m_per_s"] = 10  # so that no slope slows it
    radio = {"frequency_mhz": 868, "environment": "open", "noise_dbm": -117, "snr_threshold_db": 10}
    return load_scenario(
        {
            "devices": {"file": folder / "d.csv", "power_dbm": 14},
            "activation": {"activity": 0.5},
            "uav": uav,
            "base_station": {"latitude": 36.31, "longitude": -84.24, "height_m": 60},
            "channel": {"model": "physical", "direct": False, **radio},
            "ground": {"terrain_file": "builtin:jacksboro"},
        }
    )


@pytest.fixture(scope="module")
def flown(hills):
    return scored(hills, [(*row, 10) for row in WAY_OUT + LOOP * 100])


@pytest.fixture(scope="module")
def sorties(hills, flown):
    return sorties_of(hills, *flown, seed=0)


def written(scenario, sorties, folder):
    for name, make in mission_files.files(scenario, sorties).items():
        (folder / name).write_text(make())
    return folder


@pytest.fixture(scope="module")
def folder(hills, sorties, tmp_path_factory):
    return written(hills, sorties, tmp_path_factory.mktemp("mission"))


def read_back(folder):
    loader = mavwp.MAVWPLoader()
    loader.load(str(folder / "mission.waypoints"))
    return [loader.wp(number) for number in range(loader.count())]


def waypoints_of(scenario, items):
    """East, north, altitude above the sea, wait and speed, from the file alone."""
    (home, *items), speed, rows = items, None, []
    for item in items:
        speed = item.param2 if item.command == CHANGE_SPEED else speed
        if item.command == WAYPOINT:
            rows.append(
                [*to_metres(np.array([item.x, item.y]), scenario.origin_deg), home.z + item.z, item.param1, speed]
            )
    return np.array(rows)


def test_a_mission_is_one_sortie_from_home(hills, folder):
    home, takeoff, speed, *_, last, landing = items = read_back(folder)
    assert [item.command for item in (takeoff, speed, last, landing)] == [TAKEOFF, CHANGE_SPEED, WAYPOINT, LAND]
    assert {item.command for item in items} == {WAYPOINT, LAND, TAKEOFF, CHANGE_SPEED} and len(items) <= 500
    assert {item.frame for item in items[1:] if item.command != CHANGE_SPEED} == {mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT}
    for item in (home, takeoff, last, landing):
        assert (item.x, item.y) == pytest.approx(hills.to_lat_lon(hills.uav_m), abs=1e-6)
    assert (home.z, takeoff.z, speed.param2) == pytest.approx(
        (hills.surroundings.ground.terrain_at_m(hills.uav_m), 100, 10), abs=0.1
    )
    assert {round(item.param1 / 10) for item in items if item.command == WAYPOINT} == {0, 1, 2}


def test_mavsdk_reads_in_both_files_what_pymavlink_does(folder):
    """Its bytes are handed over in memory, so it opens no socket."""
    heartbeat = mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_PX4, 0, 0, 0, 3)
    with mavsdk.Mavsdk(mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.GROUND_STATION)) as station:
        station.add_any_connection("raw://")
        station.pass_received_raw_bytes(heartbeat.pack(mavlink.MAVLink(None, 1, 1)))
        reader = MissionRaw(station.first_autopilot(10))
        plan = reader.import_qgroundcontrol_mission(str(folder / "mission.plan"))
        text = reader.import_mission_planner_mission(str(folder / "mission.waypoints"))
    expected = [(item.command, item.param1, item.param2, item.x, item.y, item.z) for item in read_back(folder)[1:]]
    for items in (plan.mission_items, text.mission_items[-len(expected) :]):
        found = np.array([(one.command, one.param1, one.param2, one.x / 1e7, one.y / 1e7, one.z) for one in items])
        np.testing.assert_allclose(found, expected, atol=1e-4)
        np.testing.assert_allclose(found[:, 3:5], np.array(expected)[:, 3:5], rtol=0, atol=2e-7)
    assert {item.command for item in plan.geofence_items} == {mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION}
    fence = sorted((item.y / 1e7, item.x / 1e7) for item in plan.geofence_items)
    np.testing.assert_allclose(fence, sorted(ZONE), rtol=0, atol=1e-6)
    assert "has not been flown" in (folder / "mission.plan").read_text()


def check_legs(scenario, items):
    legs = pairwise(waypoints_of(scenario, items)[:, :3])
    points_m = np.vstack([np.linspace(*leg, int(3 * np.linalg.norm(leg[1] - leg[0])) + 2) for leg in legs])
    terrain_m = scenario.surroundings.ground.terrain_at_m(points_m[:, :2])
    assert np.ptp(terrain_m) > CEILING_M - FLOOR_M  # so that no one altitude above home would do
    assert FLOOR_M <= (points_m[:, 2] - terrain_m).min() < FLOOR_M + 10
    assert CEILING_M - 10 < (points_m[:, 2] - terrain_m).max() <= CEILING_M
    assert not Outline(ZONE).contains_points(scenario.to_lat_lon(points_m[:, :2])[:, ::-1]).any()


def test_every_leg_keeps_the_clearance_the_ceiling_and_the_zone(hills, folder):
    check_legs(hills, read_back(folder))


def test_flying_the_file_gives_the_reported_esa(hills, flown, folder):
    rows = waypoints_of(hills, read_back(folder))
    rows[:, 2] -= hills.surroundings.ground.terrain_at_m(rows[:, :2])
    rows[:, :2] -= hills.uav_m
    reported, again, hovering = (
        pooling.esa_estimate(hills, [score]) for _, score in (flown, scored(hills, rows), scored(hills, rows[:1]))
    )
    assert abs(again.mean - reported.mean) <= reported.ci95 < abs(hovering.mean - reported.mean)


def test_a_sortie_with_too_many_items_lands_early_and_says_so(hills, flown, sorties, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "MOST_MISSION_ITEMS", most := sorties.missions[0].item_count // 2)
    short = Sorties(missions=missions_of(hills, *flown, seed=0))
    items = read_back(written(hills, short, tmp_path))
    assert len(items) <= most and short.missions[0].duration_s < sorties.missions[0].duration_s
    assert "lands early" in mission_files.warnings(hills, short)[0] and not mission_files.warnings(hills, sorties)
    check_legs(hills, items)


def test_a_route_that_depends_on_chance_has_no_mission(hills, flown):
    sorties = Sorties(no_mission=missions_of(hills, flown[0]._replace(dither_m=np.float32(1)), flown[1], seed=0))
    assert not mission_files.files(hills, sorties)
    assert "cannot fly it alone" in mission_files.notes(sorties, "mine")[0]


def test_a_day_keeps_the_reserve_and_has_the_sorties_that_are_counted(hills, sorties, read_csv):
    rows = read_csv(day.files(hills, sorties.day)["day.csv"]())
    aloft, battery, age = (
        np.array([float(row[key]) for row in rows]) for key in ("aloft", "battery_share", "mean_age")
    )
    assert float(rows[-1]["time_s"]) == pytest.approx(86_400, abs=10)
    assert np.count_nonzero(np.diff(aloft) < 0) == pytest.approx(sorties.needs.sorties_per_day, abs=1)
    assert 0.2 <= battery.min() < 0.25 and age[aloft == 0].mean() > age[aloft == 1].mean()
    assert sorties.needs.sortie_s == pytest.approx(sorties.missions[0].duration_s, rel=0.02)
    # One battery is in the air for half an hour, while two charge for an hour each.
    assert sorties.needs[2:] == (1, 3)
    (chart,) = day.charts(hills, sorties.day, "mine", style.PLAIN, units.unit_for(hills, 60))
    assert b"on the ground" in images(chart, ["svg"])["svg"]


@pytest.mark.parametrize(("source", "wait_s", "needs"), [("tether", 8 * 3600, (1, 0)), ("relief", 1535, (2, 4))])
def test_a_uav_that_never_lands_gets_a_sortie_of_its_own(hills, flown, tmp_path, source, wait_s, needs):
    """With the relay it draws 1,436 W, so its 640 Wh last 1,604 s, of which the way up and down takes 67."""
    scenario = load_scenario(hills, {"uav.power_source": source, "uav.speed_m_per_s": 0})
    hovering = flown[1]._replace(routes_m=np.full((9, 1, 3), [0.0, 0, 100]), power_w=1436)
    sorties = sorties_of(scenario, None, hovering, seed=0)
    _, takeoff, _, waypoint, landing = read_back(written(scenario, sorties, tmp_path))
    assert (takeoff.z, waypoint.z, landing.command, sorties.needs[2:]) == (100, 100, LAND, needs)
    assert waypoint.param1 == pytest.approx(wait_s, rel=0.01)
    assert sorties.needs.sorties_per_day == (None if source == "tether" else pytest.approx(86_400 / 1538, rel=0.01))


def test_a_report_has_the_files_unless_the_design_cannot_be_flown(hills, flown, sorties, comparison):
    page = describe(replace(comparison(hills), sorties=sorties))
    assert page.files.keys() >= {"mission.plan", "mission.waypoints", "day.csv"}
    assert "has not been flown" in page.notes[-1] and " m above home." in page.notes[-1]

    heavy = load_scenario(hills, {"uav.payload": "surface", "ris.elements": 196})
    unflown = sorties_of(heavy, *flown, seed=0)
    page = describe(result := replace(comparison(heavy), sorties=unflown))
    assert page.answer.startswith("This design cannot be flown: its panel of 196 elements weighs 46.8 kg, and the UAV")
    assert page.notes == ["There are no mission files, because this design cannot be flown."]
    assert not any(name.startswith("mission") for name in page.files) and result.to_dict()["flyable"] is False


def test_each_uav_has_its_own_files_and_paths_that_cross_are_named(hills, tmp_path):
    team = load_scenario(hills, {"uav.count": 3, "uav.speed_m_per_s": 0, "uav.power_source": "tether"})
    hovering = SimpleNamespace(routes_m=build_world(team).site.starts_m[None].repeat(4, axis=0), power_w=3000)
    sorties = sorties_of(team, None, hovering, seed=0)
    names = {path.name for path in written(team, sorties, tmp_path).iterdir()}
    assert names == {f"mission{number}.{kind}" for number in ("", "-2", "-3") for kind in ("plan", "waypoints")}
    homes_deg = [
        json.loads((tmp_path / f"mission{n}.plan").read_text())["mission"]["plannedHomePosition"] for n in ("", "-3")
    ]
    assert np.diff(to_metres(np.array(homes_deg)[:, :2], team.origin_deg), axis=0)[0] == pytest.approx(
        [-20, 0], abs=0.05
    )
    assert [one.nearest_m for one in sorties.missions] == pytest.approx([20] * 3, abs=0.05)
    assert not mission_files.warnings(team, sorties)

    first, second, third = sorties.missions
    across = second.waypoints[0]._replace(x_m=first.home_m[0] - 5, y_m=first.home_m[1] + 40)
    over_first = replace(second, waypoints=(across, across._replace(x_m=first.home_m[0] + 5, y_m=first.home_m[1] - 40)))
    far = replace(third, home_m=(900, 0, 0), waypoints=(across._replace(x_m=900, y_m=0),))
    (warning,) = mission_files.warnings(team, Sorties(missions=with_nearest([first, over_first, far])))
    assert "the operator must keep them apart" in warning and warning.endswith("UAVs 1 and 2.")
