import io
import json
import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aerofresh import InputError, limits
from aerofresh.io.readers.logs import read_measures

FLEET = "id,dev_eui,x_m,y_m\n007,70B3D57ED0000001,0,0\n3261E8,70B3D57ED0000002,10,0\nPump,70B3D57ED0000003,0,10\n"
PAIR = "id,x_m,y_m\na,0,0\nb,1,1\n"
START = datetime(2024, 3, 12, 23, 58, tzinfo=UTC)
SECONDS = {"007": [0, 120, 300], "3261E8": [60, 185], "Pump": [61, 240]}
REPORTS = sorted(((name, START + timedelta(seconds=s)) for name in SECONDS for s in SECONDS[name]), key=lambda r: r[1])
EUIS = {name: f"70B3D57ED000000{number}" for number, name in enumerate(SECONDS, 1)}


def slots_by_id(scenario):
    parts = np.split(scenario.log.slots, scenario.log.offsets[1:-1])
    return {name: part.tolist() for name, part in zip(scenario.fleet.ids, parts, strict=True)}


def text(row, header="id,time"):
    return "\n".join([header, *(row(name, time) for name, time in REPORTS)]) + "\n"


def formatted(pattern, header="id,time", zone=UTC):
    return text(lambda name, time: f"{name},{time.astimezone(zone):{pattern}}", header)


def seconds_log(**seconds):
    return "id,time_s\n" + "".join(f"{name},{second}\n" for name in seconds for second in seconds[name])


def things_stack(name, time, kind="uplink_message"):
    message = {"rx_metadata": [{"time": "2001-01-01T00:00:00Z", "location": {"latitude": 1, "longitude": 2}}]}
    ids = {"device_id": f"node-{name}", "dev_eui": EUIS[name]}
    return {"end_device_ids": ids, "received_at": f"{time:%Y-%m-%dT%H:%M:%S}.000000001Z", kind: message}


def chirpstack(name, time, **fields):
    return {"time": time.isoformat(), "deviceInfo": {"devEui": EUIS[name].lower(), "deviceName": "x"}, **fields}


def workbook():
    book = openpyxl.Workbook()
    for row in [("Device", "Received"), *((name, time.replace(tzinfo=None)) for name, time in REPORTS)]:
        book.active.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


CLEAN = formatted("%Y-%m-%dT%H:%M:%SZ")
LATER = START + timedelta(seconds=7)
THINGS_STACK = [things_stack(*report) for report in REPORTS] + [things_stack("Pump", LATER, "join_accept")]
CHIRPSTACK = [chirpstack(*report, rxInfo=[{}]) for report in REPORTS] + [
    chirpstack("Pump", LATER, **fields) for fields in ({"devAddr": "01"}, {"margin": 5}, {"txInfo": {}, "fCntDown": 1})
]
SPELLINGS = {
    "iso": CLEAN,
    "newest first": "id,time\n" + "\n".join(CLEAN.splitlines()[:0:-1]),
    "repeated": CLEAN + CLEAN,
    "titles": "Export of reports\n\n" + CLEAN.replace("\n", "\r\n\r\n") + "Total,\n",
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "ragged": CLEAN.replace("id,time", "id,time,note"),
    "letter case": CLEAN.replace("Pump", "PUMP").replace("E8", "e8").replace("id,time", "Sensor ID, Timestamp"),
    "row numbers": text(lambda name, time: f"{time.timestamp():.0f},{name},{time}", "id,device_id,created_at"),
    "euis": text(lambda name, time: f"eui-{EUIS[name].lower()},{time}", "DevEUI,time"),
    "offsets": text(lambda name, time: f"{name},{time.astimezone(timezone(timedelta(hours=len(name) - 4.5)))}"),
    "unix": text(lambda name, time: f"{name},{time.timestamp()}"),
    "unix ms": text(lambda name, time: f"{name},{time.timestamp():.0f}000"),
    "unix ns": text(lambda name, time: f"{name},{time.timestamp():.0f}000000000"),
    "compact": formatted("%Y%m%d%H%M%S"),
    "compact iso": formatted("%Y%m%dT%H%M%SZ"),
    "day first": formatted("%d.%m.%Y %H:%M:%S"),
    "month first": formatted("%m/%d/%Y %I:%M:%S %p"),
    "slashes": formatted("%Y/%m/%d %H:%M:%S.%f"),
    "month name": formatted('"%b %d, %Y %H:%M:%S UTC"'),
    "web server": formatted("%d/%b/%Y:%H:%M:%S %z"),
    "ctime": formatted("%a %b %d %H:%M:%S %Y"),
    "javascript": formatted("%a %b %d %Y %H:%M:%S GMT%z (CET)", zone=timezone(timedelta(hours=1))),
    "two columns": formatted("%d/%m/%Y,%H:%M:%S", "id,Date,Time"),
    "date at midnight": formatted("%Y-%m-%d 00:00:00,%H:%M:%S", "id,Date,Time"),
    "workbook": workbook(),
    "things stack": json.dumps(THINGS_STACK, indent=1),
    "things stack storage": "\n\n".join(json.dumps({"result": event}) for event in THINGS_STACK),
    "chirpstack": "\n".join(map(json.dumps, CHIRPSTACK)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_reports(site, name):
    scenario = site(FLEET, SPELLINGS[name])
    assert slots_by_id(scenario) == SECONDS
    assert any("from 2024-03-12 23:58:00 to 2024-03-13 00:03:00" in note for note in scenario.notes)


@pytest.mark.parametrize(("limit", "most"), [("MAX_LOG_ROWS", 3), ("MAX_LOG_CELLS", 6)])
def test_too_long_a_log_is_refused(site, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(InputError, match=r"has over 3 rows\. Export a shorter time"):
        site(FLEET, formatted("%Y-%m-%d %H:%M:%S"))


@pytest.mark.parametrize(("limit", "most"), [("MAX_LOG_ROWS", 10), ("MAX_LOG_CELLS", 20), ("MAX_LOG_TEXT_BYTES", 250)])
def test_the_limits_hold_for_the_sum_of_a_folder(site, tmp_path, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    (folder := tmp_path / "logs").mkdir()
    (folder / "a.csv").write_text(CLEAN)
    assert slots_by_id(site(FLEET, folder)) == SECONDS
    (folder / "b.txt").write_text(CLEAN)
    with pytest.raises(InputError, match=r"b\.txt has .* In all, logs may have"):
        site(FLEET, folder)


@pytest.mark.parametrize("name", ["things stack", "things stack storage", "chirpstack"])
def test_json_is_read_in_blocks_that_may_end_anywhere(site, monkeypatch, name):
    monkeypatch.setattr("aerofresh.io.readers.files.BLOCK_BYTES", 37)
    assert slots_by_id(site(FLEET, SPELLINGS[name])) == SECONDS
    with pytest.raises(InputError, match=f"line {SPELLINGS[name].count(chr(10)) + 2} is not valid JSON"):
        site(FLEET, SPELLINGS[name] + '\n{"a": }')


def test_a_folder_of_events(site, tmp_path):
    (folder := tmp_path / "events").mkdir()
    for number, event in enumerate(CHIRPSTACK):
        (folder / f"{number}.json").write_text(json.dumps(event, indent=2))
    scenario = site(FLEET, folder)
    assert slots_by_id(scenario) == SECONDS
    assert any("Left out 3 events" in note for note in scenario.notes)


def test_a_gateways_position_is_not_the_devices(site):
    with pytest.raises(InputError, match="has no position"):
        site(json.dumps(THINGS_STACK), geo=(1, 2))


@pytest.mark.parametrize(
    ("log", "setting", "expected"),
    [
        ("id,time\na,01/02/2024 00:00\nb,02/02/2024 00:00", "date_order=day-first", 86_400),
        ("id,time\na,01/02/2024 00:00\nb,02/02/2024 00:00", "date_order=month-first", 31 * 86_400),
        ("id,time\na,24/03/12 00:00\nb,24/03/13 00:00", "date_order=year-first", 86_400),
        ("id,time\na,2024-01-01 01:00\nb,2024-01-01T00:00:05Z", "timezone=Europe/Madrid", 5),
        ("id,time\na,2024-03-31 01:59 CET\nb,2024-03-31 03:00 CEST", "timezone=Europe/Madrid", 60),
        ("id,time\na,45000.25\nb,45000.5", "time_format=spreadsheet", 21_600),
        ("id,time\na,2024-01-01 10.00.00\nb,2024-01-01 10.00.09", "time_format=%Y-%m-%d %H.%M.%S", 9),
        ("id,sent_at,received_at\na,2024-01-01,2024-01-01\nb,2024-01-02,2024-01-03", "time_column=sent_at", 86_400),
        ("id,date,hour\na,2024-01-01,9\nb,2024-01-01,10", "time_column=date + hour", 3600),
        ("node_id,sensor_id,time\na,b,0\nb,a,4", "id_column=node_id", 4),
    ],
)
def test_the_message_names_the_key_that_settles_a_doubt(site, log, setting, expected):
    with pytest.raises(InputError, match=f"activation.{setting.partition('=')[0]}"):
        site(PAIR, log)
    assert slots_by_id(site(PAIR, log, set=[f"activation.{setting}"])) == {"a": [0], "b": [expected]}


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("id,time\n007,2024-01-01 10:00\n\nPump,2024-01-32 10:00", "row 4: time '2024-01-32 10:00' is not a date"),
        ("id,time\n007,2024-01-01 1030", "is not a date"),
        ("id,time\n007,10:30", "is not a date"),
        ("id,time\n007,13/01/2024\nPump,01/14/2024", "row 3: time '01/14/2024' is no date in the order"),
        ("id,time\n007,1700000000\nPump,soon", "row 3: time 'soon' is not a number"),
        ("id,time\n007,1700000000000\nPump,1700000001", "row 3: time '1700000001' is neither"),
        ("id,time\n007,2.01401E+13", "Write all times in full"),
        ("id,installed_at,time\n007,2020-01-01 10:00,5", "could be any of installed_at, time"),
        ("id,timestamp,T\n,TS,degC\n007,,20.5\n007,,21.5", "could be any of T, timestamp"),
        ("id,T_Avg\n007,20.5", "found no column with times"),
        ("id,time\n007,1970-01-01\nPump,2024-01-01", "clock was wrong"),
        ("id,time\n7,1\nPump,2", "has id '7' where devices.csv has '007'"),
        ("id,time\nx,1", "names no device of devices.csv: id has x, where id has 007"),
        ('id,time,note\n007,1,"open\nPump,2,x\n', "a quote opens"),
        ("id,time\n", "no reports"),
        ("id,value\n007,1", "activation.time_column"),
    ],
)
def test_a_fault_names_its_row_and_value(site, log, message):
    with pytest.raises(InputError, match=re.escape(message)):
        site(FLEET, log)


@pytest.mark.parametrize("direction", [1, -1])
def test_the_hour_that_repeats_in_autumn(site, direction):
    times = [datetime(2024, 10, 26, 23, tzinfo=UTC) + timedelta(minutes=10 * step) for step in range(24)]
    rows = [f"a,{time.astimezone(ZoneInfo('Europe/Madrid')):%Y-%m-%d %H:%M}" for time in times][::direction]
    scenario = site(PAIR, "\n".join(["id,time", *rows]), set=["activation.timezone=Europe/Madrid", "frame.slot_s=600"])
    assert slots_by_id(scenario) == {"a": list(range(24))}


def test_a_device_that_falls_silent_before_the_scored_part_is_named(site):
    notes = " ".join(site(FLEET, "id,time\nPump,0\n007,1\nPump,4\n007,9\n").notes)
    assert "no report from 1 device, which no policy can keep fresh: Pump." in notes


def test_what_is_left_out_is_named(site):
    log = "id,time,level\nghost,0,1\nPump,3,NA\nPump,5,1\n007,6,\n3261E8,9,0\n"
    scenario = site(FLEET, log, set=["activation.value_column=level"])
    assert slots_by_id(scenario) == {"3261E8": [4], "Pump": [0]}
    notes = " ".join(scenario.notes)
    assert all(part in notes for part in ("no position: ghost.", "never mentions: 007.", "2 rows of log.csv in which"))


def measured(scenario):
    _, reports = scenario.readings["reports"]
    fields = (reports.rssi_dbm, reports.snr_db, reports.frame_counter)
    return [None if own is None else np.nan_to_num(own, nan=99).tolist() for own in fields]


@pytest.mark.parametrize(
    ("log", "changes", "expected"),
    [
        ("id,time\nb,0\na,9", [], [None, None, None]),
        (
            "id;time;RSSI (dBm);SNR;fCnt\nb;0;-90,5;0;7\nx;1;-1;1;1\na;9;-999;-999;\na;2;\u221280 dBm;-3;0\nb;5;0;;8",
            [],
            [[-80, 99, -90.5, 99], [-3, 99, 0, 99], [0, -1, 7, 8]],
        ),
        ("id,time,rssi,snr,f_cnt\na,0,-90,1,4", ["activation.signal_column=none"], [None, None, [4]]),
        ("id,time,rssi,level\na,0,-90,-70", ["activation.signal_column=level"], [[-70], None, None]),
        ("id,time,signal\na,0,4", [], [None, None, None]),
        ("id,time,gateway,rssi\na,0,far,-120\na,1,near,-70\nb,2,near,-80", [], [[99, -70, -80], None, None]),
        ("time,b level,b RSSI,a level\n0,1,-70,\n5,,,2\n7,1,,3", [], [[99, 99, -70, 99], None, None]),
    ],
)
def test_the_signal_stays_with_its_report(site, log, changes, expected):
    assert measured(site(PAIR, log, set=changes)) == expected


def test_the_signal_of_uplink_events_is_that_of_the_gateway_that_heard_most(site):
    def heard(name, rssi_dbm, north):
        place = {"latitude": north, "longitude": 7}
        return {"gateway_ids": {"gateway_id": name}, "rssi": rssi_dbm, "snr": 5, "location": place}

    messages = [
        {"rx_metadata": [heard("far", -120, 46), heard("near", -70, 45)]},
        {"f_cnt": 1, "rx_metadata": [heard("other", -110, 44)]},
        {"f_cnt": 3, "rx_metadata": [heard("near", -72, 45)]},
    ]
    events = [
        things_stack("Pump", START + timedelta(minutes=minute)) | {"uplink_message": {"f_port": 1, **message}}
        for minute, message in enumerate(messages)
    ]
    scenario = site(FLEET, json.dumps(events[::-1]))
    assert measured(scenario) == [[-70, 99, -72], [5, 99, 5], [0, 1, 3]]
    assert scenario.readings["reports"][1].gateway_deg == (45, 7)


def test_a_week_of_silence_is_an_outage_that_no_frame_crosses(site):
    minutes = [*range(300), *range(10_380, 10_480)]
    log, slot = seconds_log(a=[60 * minute for minute in minutes]), "frame.slot_s=60"
    scenario = site(PAIR, log, set=[slot])
    assert scenario.log.training.tolist() == [[0, 200]]
    assert scenario.log.scored.tolist() == [[200, 300], [10_380, 10_480]]
    assert any("outage of the log: 7 days" in note for note in scenario.notes)
    with pytest.raises(InputError, match=r"Set frame\.slots = 100 or less"):
        site(PAIR, log, set=[slot, "frame.slots=101"])
    assert site(PAIR, log, set=[slot, "frame.slots=101", "activation.outage_s=1e6"]).log.scored.tolist() == [
        [5240, 10_480]
    ]


def habits():
    generator = np.random.default_rng(0)
    by_day = generator.uniform(0, 10 * 86_400, 5000).round()
    spells = np.cumsum(generator.geometric(1 / 20, 400))
    return {
        "at random": generator.uniform(0, 1e6, 2000).round(),
        "by day only": by_day[by_day % 86_400 < 8 * 3600],
        "together on the hour": [3600 * hour + second for hour in range(48) for second in range(30)],
        "in bursts": np.concatenate([np.arange(start, end) for start, end in spells.reshape(-1, 2)]),
    }


@pytest.mark.parametrize("habit", habits())
def test_a_fleets_habits_are_not_outages_but_a_long_stop_is(site, habit):
    seconds = np.array(habits()[habit], dtype=int)
    for stop_s, stretches in ((0, 2), (7 * 86_400, 3)):
        moved = np.where(seconds > np.quantile(seconds, 0.7), seconds + stop_s, seconds)
        log = site(PAIR, seconds_log(a=moved[::2], b=moved[1::2])).log
        assert len(log.training) + len(log.scored) == stretches


def test_a_year_of_one_second_slots_stays_sparse(site):
    log = site(PAIR, seconds_log(a=range(0, 365 * 86_400 + 1, 86_400))).log
    assert (len(log.slots), log.scored[-1, 1]) == (366, 365 * 86_400 + 1)


@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 5000)), min_size=1),
    st.sampled_from([1, 3, 100, 600]),
    st.sampled_from([0, 0.3, 0.5, 0.99]),
)
def test_slots_and_parts_agree_with_plain_arithmetic(site, reports, slot_tenths, share):
    log = "id,time_s\n" + "".join(f"{name},{tenths / 10}\n" for name, tenths in reports)
    scenario = site(PAIR, log, set={"frame.slot_s": slot_tenths / 10, "activation.train_share": share})
    first, expected = min(tenths for _, tenths in reports), {}
    for name, tenths in reports:
        expected.setdefault(name, set()).add((tenths - first) // slot_tenths)
    assert slots_by_id(scenario) == {name: sorted(slots) for name, slots in expected.items()}
    training, scored = (
        [s for span in part for s in range(*span)] for part in (scenario.log.training, scenario.log.scored)
    )
    assert training + scored == sorted(set(training + scored) | set(scenario.log.slots.tolist()))
    assert len(training) == pytest.approx(share * len(training + scored), abs=1)


def test_a_signal_may_have_a_spreadsheet_s_negatives():
    cells = {"rssi_dbm": pa.chunked_array([["(90.5)", "91,5-", "-92.5", "-"]])}
    measures, _ = read_measures(cells, {"rssi_dbm": "rssi"}, "log.csv", None)
    assert measures["rssi_dbm"] == pytest.approx([-90.5, -91.5, -92.5, np.nan], nan_ok=True)


def hourly(header, *cells):
    return header + "\n" + "".join(f"2024-05-01 {hour:02}:00,{own}\n" for hour in range(12) for own in cells)


def test_a_device_that_sends_only_words_reports_and_one_with_empty_rows_does_not(site):
    devices = "id,x_m,y_m\nwell,0,0\nbarn,1,0\ndoor,2,0\ndead,3,0\npond,4,0\n"
    rows = "well,N,20.5,", "barn,N,20.5,", "pond,N,20.5,", "door,N,,open", "dead,N,,"
    assert site(devices, hourly("time,device,field,temp,state", *rows)).fleet.ids == ("well", "barn", "door", "pond")


def test_a_file_that_is_named_for_a_device_is_that_devices_whatever_it_measures(site):
    log = hourly("time,pond level,well level", "2.5,3")
    assert site("id,x_m,y_m\nwell,0,0\npond,1,0\nbarn,2,0\n", log, log_name="barn.csv").fleet.ids == ("barn",)


def test_the_digits_of_chemical_names_number_no_device(site):
    with pytest.raises(InputError, match=r"activation\.id_column"):
        site("id,x_m,y_m\n1,0,0\n2,1,0\n3,2,0\n", hourly("time,PM1,CO2,O3", "0.5,400.5,30.5"))
