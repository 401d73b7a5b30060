import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from aerofresh import InputError, init, link, load_scenario
from aerofresh.cli import main

ANSWERS = {"radio": "lora-sf9", "base_station": (-37.8, 144.9), "environment": "suburban"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Five sensors that report every ten minutes for two days, a gateway, and two rows with no real position."""
    monkeypatch.chdir(tmp_path)
    rows = [f"s{index},-37.81{index},144.91{index}" for index in range(5)]
    Path("sensors.csv").write_text("\n".join(["id,lat,lon", *rows, "gw,-37.8,144.9", "new,0,0", "lost,,"]))
    reports = [f"s{index},{1_700_000_000 + 600 * turn + 97 * index}" for turn in range(288) for index in range(5)]
    Path("log.csv").write_text("\n".join(["id,time", *reports]))


def test_the_written_file_is_the_scenario_that_was_checked():
    starter = init("sensors.csv", log="log.csv", out="sites/farm.toml", **ANSWERS)
    scenario = load_scenario("sites/farm.toml")
    assert scenario.fingerprint() == starter.scenario.fingerprint()
    assert scenario.fleet.ids == ("s0", "s1", "s2", "s3", "s4")
    assert 'file = "../sensors.csv"' in starter.text
    assert "new, lost" in starter.text
    channel, uav = scenario.settings.channel, scenario.settings.uav
    assert (channel.model, channel.snr_threshold_db, channel.noise_dbm, uav.max_altitude_m) == (
        "physical",
        -12.5,
        -117,
        120,
    )


@pytest.mark.parametrize(("place", "mhz"), [((34.3, -118.2), 915), ((-37.8, 144.9), 915), ((45.1, 7.2), 868)])
def test_lora_takes_the_band_of_the_sites_region(place, mhz):
    Path("one.csv").write_text(f"id,lat,lon\na,{place[0] + 0.01},{place[1]}\n")
    starter = init("one.csv", out="farm.toml", set={"activation.activity": 0.01}, **ANSWERS | {"base_station": place})
    assert starter.scenario.settings.channel.frequency_mhz == mhz


@pytest.mark.parametrize("source", [{"log": "log.csv"}, {"set": ["activation.activity=0.0017"]}])
def test_it_states_no_frame(source):
    starter = init("sensors.csv", out="farm.toml", **source, **ANSWERS)
    assert tomllib.loads(starter.text)["frame"] == {"slot_s": 1}
    assert load_scenario("farm.toml").service.span_slots > 10 * 600


def test_without_buffers_a_slot_is_as_long_as_the_wait_for_a_report():
    changes = {"activation.buffered": False, "lorawan.device_class": "C"}
    starter = init("sensors.csv", log="log.csv", out="farm.toml", set=changes, **ANSWERS)
    assert starter.scenario.settings.frame.slot_s == 600


def test_a_frame_spans_the_nights_of_a_fleet_that_reports_by_day():
    times = [86_400 * day + 60 * minute for day in range(40) for minute in range(240)]
    Path("days.csv").write_text("\n".join(["id,time_s", *(f"s0,{time}" for time in times)]))
    starter = init("sensors.csv", log="days.csv", out="farm.toml", set={"lorawan.device_class": "C"}, **ANSWERS)
    frame = starter.scenario.settings.frame
    assert frame.slots * frame.slot_s > 4 * 86_400


def test_a_log_with_no_rhythm_is_refused():
    Path("once.csv").write_text("id,time\ns0,2024-01-01 10:00\n")
    with pytest.raises(InputError, match="No device reports twice"):
        init("sensors.csv", log="once.csv", out="farm.toml", **ANSWERS)


def test_one_error_names_every_missing_option():
    with pytest.raises(InputError, match=r"--base-station LATITUDE,LONGITUDE; --radio .*; --environment .*; --log"):
        init("sensors.csv", out="farm.toml")
    assert not Path("farm.toml").exists()


def test_it_asks_and_asks_again_after_a_bad_answer():
    replies, prompts = iter(["gw", "wifi", "lora-sf7", "Urban", "0.5"]), []
    scenario = init("sensors.csv", out="farm.toml", ask=lambda prompt: prompts.append(prompt) or next(replies)).scenario
    assert "There is no radio 'wifi'" in prompts[2]
    assert "gw" not in scenario.fleet.ids
    np.testing.assert_allclose(scenario.to_lat_lon(scenario.base_station_m), (-37.8, 144.9))
    assert (scenario.settings.channel.environment, set(scenario.fleet.rhythm["activity"])) == ("urban", {0.5})


def test_it_replaces_its_own_file_until_that_is_edited():
    for radio in ("lora-sf7", "lora-sf12"):
        text = init("sensors.csv", log="log.csv", out="farm.toml", **ANSWERS | {"radio": radio}).text
    assert Path("farm.toml").read_text() == text
    Path("farm.toml").write_text(edited := text.replace("loss_db = 5", "loss_db = 4"))
    for out in ("farm.toml", "sensors.csv"):
        with pytest.raises(InputError, match="did not make it or it has been edited"):
            init("sensors.csv", log="log.csv", out=out, **ANSWERS)
    assert Path("farm.toml").read_text() == edited


def test_its_panel_is_the_largest_that_flies_unless_one_is_stated():
    scenario = init("sensors.csv", log="log.csv", out="farm.toml", set=["uav.payload=surface"], **ANSWERS).scenario
    one_more = load_scenario("farm.toml", {"ris.elements": scenario.settings.ris.elements + 1})
    assert (scenario.aircraft.unflyable, one_more.aircraft.unflyable) == (None, "payload")
    stated = init("sensors.csv", log="log.csv", out="farm.toml", set={"ris.elements": 196}, **ANSWERS)
    assert str(stated).startswith("This design cannot be flown: its panel of 196 elements weighs 42.1 kg")


def test_the_uav_carries_a_relay_and_leaves_the_middle_only_to_serve_more_devices():
    flat = init("sensors.csv", log="log.csv", out="farm.toml", **ANSWERS).scenario
    assert (flat.settings.uav.payload, flat.settings.uav.climb_m_per_s, flat.is_free_to_place) == ("relay", 3, True)
    assert "uav.payload=surface" in load_scenario(flat, {"ris.elements": 9}).notes[-1]
    weak = {"uav.relay_power_dbm": -40, "channel.direct": False}
    moved = init("sensors.csv", log="log.csv", out="farm.toml", set=weak, **ANSWERS).scenario
    assert load_scenario("farm.toml").uav_m == moved.uav_m
    in_middle = load_scenario(moved, {"uav.latitude": None, "uav.longitude": None})
    assert [sum(one.covered for one in link(each).devices) for each in (in_middle, moved)] == [0, 5]
    kept = init("sensors.csv", log="log.csv", out="farm.toml", set=weak | {"uav.start_altitude_m": 57}, **ANSWERS)
    assert (kept.scenario.settings.uav.start_altitude_m, kept.scenario.uav_m) == (57, moved.uav_m)


def test_defaults_that_follow_other_keys_are_shown_but_not_frozen():
    assert '# power_source = "battery"' in init("sensors.csv", log="log.csv", out="farm.toml", **ANSWERS).text
    on_paper = load_scenario("farm.toml", {"channel.model": "paper"}).settings
    assert (on_paper.uav.power_source, on_paper.uav.wind_m_per_s, on_paper.devices.height_m) == ("unlimited", 0, 0)
    assert on_paper.uav.climb_m_per_s == 10
    assert load_scenario("farm.toml", {"uav.airframe": "small"}).aircraft.max_payload_kg == 1


def test_it_takes_maps():
    Path("hills.csv").write_text("id,lat,lon,activity\na,36.3,-84.25,1\nb,36.305,-84.245,1\n")
    ring = [[-84.249, 36.301], [-84.248, 36.301], [-84.248, 36.302], [-84.249, 36.301]]
    barn = {"type": "Feature", "properties": {"height": 12}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
    Path("barns.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [barn]}))
    command = "init hills.csv --radio lora-sf7 --base-station 36.31,-84.24 --environment open --out sites/hills.toml"
    assert main([*command.split(), "--terrain", "builtin:jacksboro", "--buildings", "barns.geojson"]) == 0
    ground = load_scenario("sites/hills.toml").surroundings.ground
    assert np.ptp(ground.terrain_m) > 100 and ground.building_m.max() == pytest.approx(12)


def test_an_id_cannot_write_keys():
    Path("odd.csv").write_text('id,x_m,y_m,activity\na,0,0,1\n"b\n[training]\nepochs = 1\x7f",,,1\n')
    init("odd.csv", out="odd.toml", base_station="-5,9", set=["channel.model=paper"])
    scenario = load_scenario("odd.toml")
    assert (scenario.fleet.ids, scenario.base_station_m, scenario.settings.training.epochs) == (("a",), (-5, 9), 4)


def test_the_command_takes_a_southern_position(capsys):
    command = "init sensors.csv --log log.csv --radio lora-sf7 --base-station -37.8,144.9 --environment open"
    assert main([*command.split(), "--out", "farm.toml", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["scenario"]["base_station"]["latitude"] == -37.8
    assert "Read 1,440 reports from log.csv" in printed.err


def test_a_stated_period_is_not_met_with_a_request_for_a_log():
    with pytest.raises(InputError, match=r'set activation\.model to "periodic"'):
        init("sensors.csv", out="farm.toml", set={"activation.period_slots": 600}, **ANSWERS)


@pytest.mark.parametrize(
    ("changes", "device_class", "slot_s"),
    [({}, "A", 2), ({"lorawan.device_class": "C"}, "C", 12), ({"activation.buffered": True}, "C", 12)],
)
def test_the_class_decides_the_polling_and_the_slot(changes, device_class, slot_s):
    starter = init(
        "sensors.csv",
        log="log.csv",
        out="farm.toml",
        set=changes | {"channel.frequency_mhz": 868},
        **ANSWERS | {"radio": "lora-sf12"},
    )
    settings = load_scenario("farm.toml").settings
    assert (settings.lorawan.device_class, settings.lorawan.duty_cycle) == (device_class, 0.01)
    assert (settings.activation.polled, settings.activation.buffered) == (device_class == "C",) * 2
    assert settings.frame.slot_s == slot_s
    assert ("is assumed" in " ".join(starter.notes)) == ("lorawan.device_class" not in changes)


def chirpstack_uplink(device, time, factor, gateways):
    return {
        "time": time,
        "deviceInfo": {"devEui": device, "deviceClassEnabled": "CLASS_C"},
        "data": "AQIDBA==",
        "rxInfo": gateways,
        "txInfo": {"frequency": 916_800_000, "modulation": {"lora": {"spreadingFactor": factor}}},
    }


def things_stack_uplink(device, time, factor, gateways):
    settings = {"frequency": "916800000", "data_rate": {"lora": {"spreading_factor": factor}}}
    message = {"frm_payload": "AQIDBA==", "rx_metadata": gateways, "settings": settings}
    return {"end_device_ids": {"device_id": device}, "received_at": time, "uplink_message": message}


@pytest.mark.parametrize(("uplink", "device_class"), [(chirpstack_uplink, "C"), (things_stack_uplink, "A")])
def test_uplink_events_tell_the_radio_and_the_gateway(uplink, device_class):
    near, far = ({"location": {"latitude": latitude, "longitude": 144.9}} for latitude in (-37.8, -37.7))
    unplaced = [{"location": {}}, {"location": {"latitude": 0, "longitude": 0}}, None]
    heard = [(7, [far, near]), ("fast", None), *[(10, [*unplaced, near])] * 20]
    events = [uplink("s0", f"2024-05-01T{hour:02}:00:{hour:02}Z", *one) for hour, one in enumerate(heard)]
    Path("up.jsonl").write_text("\n".join(map(json.dumps, events)))

    starter = init("sensors.csv", log="up.jsonl", out="farm.toml", environment="open")
    channel, gateway = starter.scenario.settings.channel, starter.scenario.settings.base_station
    assert tuple(starter.scenario.settings.lorawan.model_dump().values()) == (10, device_class, 4, 1)
    assert (channel.frequency_mhz, channel.snr_threshold_db, gateway.latitude) == (916.8, -15, -37.8)
    assert "differ in lorawan.spreading_factor" in " ".join(starter.notes)

    told = init("sensors.csv", log="up.jsonl", out="farm.toml", **ANSWERS | {"base_station": (-37.9, 145)})
    settings = told.scenario.settings
    assert (settings.lorawan.spreading_factor, settings.base_station.latitude) == (9, -37.9)
    assert (settings.channel.frequency_mhz, settings.channel.snr_threshold_db) == (916.8, -12.5)
