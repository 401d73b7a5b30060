import json
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import REFERENCE

from aerofresh import InputError, load_scenario
from aerofresh.scenario import builtin_names, parse_overrides
from aerofresh.scenario.keys import FIELDS

RHYTHMS = str(REFERENCE / "rhythm-m10-0.csv")
REAL_SITE = {"devices": {"file": RHYTHMS}, "base_station": {"position_m": [0, 0]}, "channel": {"model": "paper"}}
RADIO = {
    "channel.model": "physical",
    "channel.frequency_mhz": 868,
    "channel.environment": "urban",
    "channel.noise_dbm": -117,
    "channel.snr_threshold_db": -20,
    "devices.power_dbm": 14,
}


def test_the_defaults_are_the_paper():
    assert load_scenario({}).resolved() == load_scenario("paper").resolved()


def test_the_paper_draws_the_reference_layout():
    drawn, stored = (
        load_scenario("paper").fleet,
        load_scenario("paper", {"devices.file": REFERENCE / "m10-0.csv"}).fleet,
    )
    assert drawn.ids == stored.ids
    np.testing.assert_allclose(drawn.position_m, stored.position_m, atol=0.05)
    np.testing.assert_allclose(drawn.rhythm["activity"], stored.rhythm["activity"], atol=0.001)


@pytest.mark.parametrize("model", ["bursty", "periodic"])
def test_positions_do_not_depend_on_the_activation_model(model):
    other = load_scenario("paper", {"activation.model": model})
    np.testing.assert_array_equal(other.fleet.position_m, load_scenario("paper").fleet.position_m)


def test_drawn_phases_and_awake_slots_fit_a_given_period():
    rhythm = load_scenario("paper", {"activation.model": "periodic", "activation.period_slots": 1}).fleet.rhythm
    assert (set(rhythm["awake_slots"]), set(rhythm["phase_slots"])) == ({1}, {0})


# valley has a device file and a map, which rule out some of these changes. The tests of options reload it.
@pytest.mark.parametrize("name", [name for name in builtin_names() if name != "valley"])
@pytest.mark.parametrize(
    "change",
    [
        [],
        ["activation.model=periodic"],
        ["activation.model=bursty", "activation.burst_slots=5"],
        ["channel.model=physical"],
        ["channel.model=paper"],
        [f"devices.file={RHYTHMS}"],
    ],
)
def test_a_scenario_loads_again_from_its_json_and_its_toml(name, change):
    scenario = load_scenario(name, change)
    for settings in (json.loads(json.dumps(scenario.resolved())), tomllib.loads(scenario.to_toml())):
        again = load_scenario(settings)
        assert (again.resolved(), again.fingerprint()) == (scenario.resolved(), scenario.fingerprint())


def test_values_are_typed_as_on_a_command_line():
    typed = [
        "ris.elements = 1e3",
        "devices.area_m=5,6",
        "devices.id_column=007",
        "devices.exclude=007,a b",
        "ris.mount=",
    ]
    assert list(parse_overrides(typed).values()) == [1000, [5, 6], "007", ["007", "a b"], None]
    assert load_scenario("paper", {"ris": {"elements": np.int64(7)}}).settings.ris.elements == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("ris.element=3", "unknown key ris.element. Did you mean ris.elements?"),
        ("elements=3", "Did you mean ris.elements?"),
        ("chanel.model=paper", "Did you mean channel.model?"),
        ("ris.elements", "has no value"),
        ("ris.elements=true", "cannot be true or false"),
        ("devices.count=0", "devices.count = 0 should be greater than or equal to 1"),
        ("devices.area_m=5", "pair of numbers"),
        ("devices.power_dbm=nan", "finite"),
        ("devices.power_dbm=1e30", "less than or equal to 200"),
        ("activation.activity=1.5", "activation.activity = 1.5"),
        ("uav.start_altitude_m=5", "uav.start_altitude_m = 5 is outside 10..1000"),
        ("uav.altitude_step_m=0.01", "more than 40,000 altitude levels"),
        ("uav.latitude=3", "go together"),
        ("ris.mount=level", 'not used with channel.model = "paper"'),
        ("activation.burst_slots=5", 'set activation.model to "bursty"'),
        ("activation.model=log", "needs the log"),
        ("devices.crs=4326", "this fleet is generated"),
        ("devices.file=absent.csv", "absent.csv does not exist"),
        ("base_station.position_m=1e6,0", "km from the base station"),
        ("format_version=2", "Upgrade aerofresh"),
    ],
)
def test_a_bad_key_gets_one_clear_message(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_scenario("paper", [change])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[ris\n", "line 1"),
        (b"a = " + b"[" * 10_000, "nested too deeply"),
        (b"#" * 6_000_000, "may have 5 MB"),
        (b"\xff\xfe[\0", "UTF-8"),
        (b"[[ris]]\nelements = 1", "is a section"),
    ],
    ids=["syntax", "nesting", "size", "encoding", "array"],
)
def test_a_bad_file_gets_one_clear_message(tmp_path, content, message):
    (tmp_path / "site.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_scenario(tmp_path / "site.toml")


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean paper"):
        load_scenario("papre")


def test_a_real_site_states_what_the_paper_guesses():
    with pytest.raises(InputError, match=r"base_station.position_m.*channel.model"):
        load_scenario({"devices": {"file": RHYTHMS}})
    for key in RADIO.keys() - {"channel.model"}:
        with pytest.raises(InputError, match=key):
            load_scenario(REAL_SITE, {**RADIO, key: None})
    assert load_scenario(REAL_SITE, RADIO).settings.uav.max_altitude_m == 120
    assert load_scenario(REAL_SITE).settings.uav.max_altitude_m == 1000
    generated = {"channel": {"model": "physical"}}
    assert load_scenario(generated).settings.uav.max_altitude_m == 120
    assert load_scenario(generated, {"uav.start_altitude_m": 300}).settings.uav.max_altitude_m == 1000


def test_a_real_fleet_gets_no_made_up_values():
    plain = {"devices.file": REFERENCE / "m3-0.csv", "activation.model": "bursty"}
    with pytest.raises(InputError, match=r"activation\.burst_slots"):
        load_scenario("paper", plain)
    assert set(load_scenario("paper", {**plain, "activation.burst_slots": 7}).fleet.rhythm["burst_slots"]) == {7}


def test_a_key_that_a_column_would_hide_is_refused():
    with pytest.raises(InputError, match="ignore_columns=activity"):
        load_scenario(REAL_SITE, ["activation.activity=1"])
    flat = load_scenario(REAL_SITE, ["activation.activity=1", "devices.ignore_columns=activity"])
    assert set(flat.fleet.rhythm["activity"]) == {1}


def test_paths_are_relative_to_the_scenario_file(tmp_path):
    (tmp_path / "fleet.csv").write_text("id,x_m,y_m,period_slots,awake_slots,phase_slots\na,0,0,9,1,0\nb,10,40,9,1,3\n")
    text = 'devices.file = "fleet.csv"\nchannel.model = "paper"\nbase_station.position_m = [1, 2]\n'
    (tmp_path / "site.toml").write_text(text, encoding="utf-8-sig")
    scenario = load_scenario(tmp_path / "site.toml")
    assert (scenario.name, scenario.uav_m, scenario.settings.activation.model) == ("site", (5, 20), "periodic")


def test_a_loaded_scenario_needs_its_files_no_more(site, tmp_path):
    scenario = site("id,x_m,y_m\na,0,0\nb,1,1\n", "id,time\na,0\nb,10\na,20\nb,30\n")
    assert load_scenario(scenario) is scenario
    for path in tmp_path.iterdir():
        path.unlink()
    travelled = pickle.loads(pickle.dumps(scenario))
    assert travelled.fingerprint() == scenario.fingerprint()
    changed = load_scenario(travelled, {**RADIO, "ris.elements": 5, "frame.slot_s": 10})
    assert changed.log.slots.tolist() == [0, 2, 1, 3]
    with pytest.raises(InputError, match="does not exist"):
        load_scenario(travelled, {"activation.time_column": "time"})


def test_the_fingerprint_follows_the_data_and_not_the_path(site):
    fleet, moved = "id,x_m,y_m\na,0,0\nb,1,1\nc,9,9\n", "id,x_m,y_m\na,0,0\nb,2,1\nc,9,9\n"
    first = site(fleet).fingerprint()
    assert site(fleet, name="other.csv").fingerprint() == first
    assert first not in (site(moved).fingerprint(), site(fleet, set={"ris.elements": 101}).fingerprint())


def test_own_models_stand_in_for_a_real_sites_keys_and_outlive_overrides(tmp_path):
    (tmp_path / "fleet.csv").write_text("id,x_m,y_m\na,0,0\n")
    bare = {"devices": {"file": tmp_path / "fleet.csv"}, "base_station": {"position_m": [1, 2]}}
    scenario = load_scenario(load_scenario(bare, activation=np.ones, channel=np.zeros), {"ris.elements": 4})
    assert (scenario.own_activation, scenario.own_channel) == (np.ones, np.zeros)


def test_the_paper_needs_no_reader_and_no_jax():
    script = """
import sys, aerofresh
aerofresh.load_scenario("paper")
print(sorted({"pyarrow", "pyproj", "jax", "charset_normalizer"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["[]"]


def test_the_reference_page_has_every_key():
    page = (Path(__file__).parents[2] / "docs" / "scenario.md").read_text()
    sections = {part.split("]")[0]: part for part in page.split("\n## `[")}
    for section, _, key in (name.rpartition(".") for name in FIELDS):
        assert f"`{key}`" in (sections[section] if section else page), (section, key)


def test_too_many_devices_for_so_many_base_stations_are_refused():
    others = [{"position_m": [400 + number, 75]} for number in range(19)]
    with pytest.raises(InputError, match="50,001 devices x 20 base stations is more than 1,000,000"):
        load_scenario("paper", {"devices.count": 50_001, "base_station.others": others})
