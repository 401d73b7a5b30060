"""One small site, laid out as people and their tools save it. Each layout gives the same devices and reports."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from workbook_support import workbook

from aerofresh import InputError, init

FLEET = "id,x_m,y_m\nwell,0,0\nbarn,10,10"
REPORTS = [(("well", "barn")[turn % 2], datetime(2024, 5, 13, 9, turn)) for turn in range(6)]
BASE = (45.1, -7.2)


def lines(header, row):
    return "\n".join([header, *(row(name, time) for name, time in REPORTS)])


def wide(mark):
    return lines("time,well,barn", lambda name, time: f"{time},1.5,{mark}" if name == "well" else f"{time},{mark},2")


def event(name, time):
    return json.dumps({"end_device_ids": {"device_id": name}, "received_at": f"{time}Z", "uplink_message": {}})


def reports_of(scenario):
    return scenario.readings["reports"][1]


LOGS = {
    **{f"no reading as {mark}": wide(mark) for mark in ("--", "n.a.", "\\N", "No data", "-9999")},
    "entities": lines("entity_id,state,last_changed", "sensor.{}_level,1.5,{}".format)
    + "\nsensor.well_level,unavailable,2024-05-13 09:30:00",
    "topics": lines("topic,time", "farm/{}/up,{}".format),
    "tags": lines("name,tags,time,value", "level,device={},{},1.5".format),
    "topics before events": lines("", lambda name, time: f"v3/farm@ttn/devices/{name}/up {event(name, time)}"),
    "an event stream": lines("", lambda name, time: f"data: {event(name, time)}\n"),
    "devices above the header": workbook(
        Log=[
            [None, "well", None, "barn"],
            ["Time", "Temp", "RH", "Temp", "RH"],
            *([time, 20.5, 50] if name == "well" else [time, None, None, 20.5, 50] for name, time in REPORTS),
        ]
    ),
    "a sheet per device": workbook(
        **{own: [["Time"], *([time] for name, time in REPORTS if name == own)] for own in ("barn", "well")}
    ),
    "a sheet per period": workbook(early=[["id", "time"], *REPORTS[:3]], late=[["id", "time"], *REPORTS[3:]]),
}


@pytest.mark.parametrize("layout", LOGS)
def test_a_logs_layouts(site, layout):
    reports = reports_of(site(FLEET, LOGS[layout]))
    assert (reports.counts.tolist(), (reports.micros / 60e6).tolist()) == ([3, 3], [0, 2, 4, 1, 3, 5])


def test_the_dates_of_an_xls_workbook(site):
    book = Path(__file__).with_name("exports") / "plain" / "dates.xls"  # every 601 s from midnight, by turns
    reports = reports_of(site("id,x_m,y_m\na,0,0\nb,9,9", book, set=["activation.time_column=time"]))
    assert (reports.micros / 1e6).tolist() == [601, 0, 1202]  # from the second row, as the first has no reading


def test_the_ids_of_rows_do_not_hide_the_device_in_a_files_name(site):
    log = lines("id,created_at", lambda _, time: f"0FK{time:%M}X,{time}")
    assert reports_of(site(FLEET, log, log_name="barn-20240515.csv")).counts.tolist() == [0, 6]


def test_an_eui_may_be_written_as_a_hexadecimal_number(site):
    log = "DevEUI,time\n0xa84041000181c0e1,0\n0xa84041000181c0e1,9"
    assert reports_of(site("id,x_m,y_m\nA84041000181C0E1,0,0", log)).counts.tolist() == [2]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (lines("id,time", "{}-2,{}".format), "names no device"),
        (lines("id,time,note", lambda name, time: f"x,{time},{f'by the {name}' * (time.minute < 2)}"), "names no"),
        (workbook(Data=[["id", "time"], *REPORTS], Events=[["id", "time", "event"]]), "activation.sheet"),
        ("<!DOCTYPE html>\n<html><table><tr><th>id</th><th>time</th></tr></table></html>", "is HTML or XML"),
        ('<?xml version="1.0"?>\n<Workbook></Workbook>', "is HTML or XML"),
        (lines("id,time", "{},{}".format) + "\n\nid,time,site\nwell,2024-05-13 10:00,north", "Another table"),
    ],
    ids=range(6),
)
def test_a_log_that_cannot_be_read_names_the_cause(site, log, cause):
    with pytest.raises(InputError, match=cause):
        site(FLEET, log)


@pytest.mark.parametrize(
    ("form", "months"),
    [
        ("Montag, 13. {} 2024 um 09:05 Uhr", "Januar Februar März April Mai Juni Juli August Sept. Okt. Nov. Dez."),
        ("mar. 13 {} 2024 à 09:05", "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."),
        ("13 de {} de 2024, 9:05", "enero febrero marzo abril mayo junio julio agosto septiembre oct nov diciembre"),
        ("13-{}-24 09:05", "gen feb mar apr mag giu lug ago set ott nov dic"),
        ("13/{}/2024 09:05 h", "jan fev mar abr mai jun jul ago set out nov dez"),
        ("13\xa0{}\xa02024\xa009:05", "jan feb mrt apr mei jun jul aug sep okt nov dec"),
        ("{} 13, 2024 @ 09:05:00.000", "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"),
    ],
)
def test_months_by_name(site, form, months):
    log = "\n".join(["id;time", *(f"well;{form.format(month)}" for month in months.split())])
    reports = reports_of(site(FLEET, log, set=["frame.slot_s=86400"]))
    assert list(map(reports.date, reports.micros)) == [f"2024-{month:02}-13 09:05:00" for month in range(1, 13)]


@pytest.mark.parametrize(("hour", "is_noted"), [("%I", True), ("%H", False)])
def test_a_clock_of_twelve_hours_without_am_and_pm_is_noted(site, hour, is_noted):
    times = (datetime(2024, 5, 13) + timedelta(hours=count) for count in range(72))
    log = "\n".join(["id,time", *(f"well,{time:%Y-%m-%d {hour}:%M}" for time in times)])
    assert ("lack AM and PM" in " ".join(site(FLEET, log).notes)) == is_noted


DEVICES = {
    "hemispheres apart": "name,Latitude,N/S,Longitude,E/W\nwell,45.11,N,7.21,W",
    "hemispheres in words": "name,GPSLatitudeRef,GPSLatitude,GPSLongitudeRef,GPSLongitude\nwell,North,45.11,West,7.21",
    "parts apart": "name,lat_deg,lat_min,lat_sec,lon_sec,lon_min,lon_deg\nwell,45.0,6.0,36.0,36,12,-7",
    "bounds beside": "name,lat,lat_min,lon,lon_min,active\nwell,45.11,45,-7.21,8,S",
    "deg": "name\tlat\tlon\nwell\t45 deg 6' 36.00\" N\t7 deg 12' 36.00\" W",
    "parts under one heading": workbook(
        Sensors=[["name", "Latitude", None, None, "Longitude"], ["well", 45, 6.6, "N", 7, 12.6, "W"]]
    ),
    "two header rows": workbook(Sensors=[["Sensor", "Position"], [None, "Lat", "Long"], ["well", 45.11, -7.21]]),
    "WKT with an area": 'wkt_geom,name\n"MULTIPOINT ((-7.21 45.11))",well\n"POLYGON ((0 0, 1 0, 1 1, 0 0))",Field',
}


@pytest.mark.parametrize("layout", DEVICES)
def test_a_device_files_layouts(site, layout):
    scenario = site(DEVICES[layout], geo=BASE)
    assert scenario.fleet.ids == ("well",)
    np.testing.assert_allclose(scenario.to_lat_lon(scenario.fleet.position_m), [[45.11, -7.21]], atol=1e-6)


@pytest.mark.parametrize("header", ["Punkt;Ostwert;Nordwert", "Nome;Este (m);Norte (m)", "Point;E;N"])
def test_projected_positions_with_decimal_commas(site, header):
    scenario = site(f"{header}\nwell;641620,50;4995635,24", geo=BASE, set=["devices.crs=EPSG:32629"])
    np.testing.assert_allclose(scenario.to_lat_lon(scenario.fleet.position_m), [BASE], atol=1e-6)


@pytest.mark.parametrize(
    ("devices", "cause"),
    [
        ("Nazwa;Szer;Dlug\nwell;45,1;-7,2", "positions among Nazwa, Szer, Dlug"),
        ("name,lat,lat_min,lon\nwell,45,75,7", "and its other columns make no angle"),
        ("WKT,name\nPOINT (641620.5 4995635.2),well", "is not in degrees"),
    ],
)
def test_positions_that_cannot_be_read_name_the_cause(site, devices, cause):
    with pytest.raises(InputError, match=cause):
        site(devices, geo=BASE)


def test_metres_that_may_be_a_web_maps_are_noted(site):
    scenario = site("id,x,y\nwell,-801500,5637278", set=["base_station.position_m=-801000,5637000"])
    assert "EPSG:3857" in scenario.notes[0] and "EPSG:3857" not in site(FLEET).notes[0]


def test_the_gateways_row_may_be_given_by_its_name(tmp_path):
    (tmp_path / "d.csv").write_text("id,name,x_m,y_m\n0,well,0,0\n1,gateway,300,400")
    keys = {"channel.model": "paper", "activation.activity": 1}
    scenario = init(tmp_path / "d.csv", out=tmp_path / "s.toml", base_station="gateway", set=keys).scenario
    assert (scenario.fleet.ids, scenario.settings.base_station.position_m) == (("0",), (300, 400))
