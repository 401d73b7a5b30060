# ruff: noqa: RUF001
import gzip
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workbook_support import workbook

from aerofresh import InputError, limits, load_scenario
from aerofresh.io.readers import workbooks
from aerofresh.io.readers.positions import read_angle

BASE = (-37.8, 144.96)
IDS = ("007", "3261E8", "Café")
PLACES = [(-37.8125, 144.965), (-37.81, 144.9625), (-37.8175, 144.97)]
ROWS = [(name, *place) for name, place in zip(IDS, PLACES, strict=True)]
CLEAN = "id,latitude,longitude\n" + "".join(f"{name},{lat},{lon}\n" for name, lat, lon in ROWS)


def table(header, row):
    return "\n".join([header, *(row.format(*values) for values in ROWS)])


def zipped(name, text):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    return stream.getvalue()


def feature(name, kind, coordinates):
    return {"type": "Feature", "properties": {"name": name}, "geometry": {"type": kind, "coordinates": coordinates}}


SHEET = [("Sensor ID", "Lat", "Lon"), *ROWS]
FEATURES = [feature(name, "Point", [lon, lat, 30]) for name, lat, lon in ROWS] + [feature("road", "LineString", [])]
KML = table(
    '<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark><name>fence</name><LineString/></Placemark>',
    "<Folder><Placemark><name>{0}</name><Point><coordinates> {2},{1},0 </coordinates></Point></Placemark></Folder>",
)
KML += "</kml>"
DMS = "id;lat;lon\n007;37°48'45\"S;144°57'54\"E\n3261E8;S 37 48.6;E 144 57.75\nCafé;37º 49′ 3,0''S;144:58:12\n"

SPELLINGS = {
    "clean.csv": CLEAN,
    "bom-crlf.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "windows.csv": CLEAN.encode("cp1252"),
    "unicode-text.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal-commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "minus-signs.csv": CLEAN.replace("-", "−"),
    "decomposed.csv": CLEAN.replace("é", "e\u0301"),
    "spaces.txt": CLEAN.replace(",", " "),
    "aligned.txt": table("device ID   latitude (N)  longitude(E)\n---------   -----  ---", "{}   {}    {}"),
    "markdown.txt": table("| id | lat | lon |\n|---|---|---|", "| {} | {} | {} |"),
    "titles.csv": "Sensors, by position\nExported,2024-01-31\n\n"
    + CLEAN.replace("\n", "\n,,\n")
    + "Total,-113.4,434.9",
    "units.csv": CLEAN.replace("\n", "\n,deg,deg\n", 1),
    "twice.csv": CLEAN + CLEAN,
    "reordered.csv": table("Note,LNG,GPS Latitude,DeviceId", '"two\nlines, here", {2}, {1}, {0}'),
    "south.csv": table("id,Latitude (S),Longitude (E)", "{},{},{}").replace("-", ""),
    "pair.csv": table("id,Location", '{},"{}, {}"'),
    "wkt.csv": table("id,geometry", "{0},POINT ({2} {1})"),
    "dms.csv": DMS,
    "book.xlsx": workbook(Notes=[("Read me",)], Sensors=[("Survey",), (), *SHEET]),
    "map.geojson": json.dumps({"type": "FeatureCollection", "features": FEATURES}),
    "records.json": json.dumps([{"id": name, "position": {"lat": lat, "lng": lon}} for name, lat, lon in ROWS]),
    "page.json": json.dumps({"count": 3, "results": [dict(zip(SHEET[0], row, strict=True)) for row in ROWS]}),
    "empty-code.csv": table("Name,Code,lat,lon", "{},,{},{}"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "map.kml": KML,
    "outlined.kml": KML.replace("<Point>", "<MultiGeometry><LineString/><Point>").replace(
        "</Point>", "</Point></MultiGeometry>"
    ),
    "map.kmz": zipped("doc.kml", KML),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_fleet(site, name):
    scenario = site(SPELLINGS[name], name=name, geo=BASE)
    assert scenario.fleet.ids == IDS
    np.testing.assert_allclose(scenario.to_lat_lon(scenario.fleet.position_m), PLACES, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "id,x_m,y_m\na,1234.5,1.234\nb,0,0.5",
        'ID,X (m),Y (m)\na,"1,234.5",1.234 m\nb,0,5e-1',
        "id;Easting;Northing\na;1.234,5;1,234\nb;0;0,5",
        "id;x;y\na;1\xa0234,5;1,234\nb;0;,5",
        "id;x;y\na;1 234,500;1,234\nb;0;0,5",
    ],
)
def test_metres_with_any_marks(site, text):
    assert site(text).fleet.position_m.tolist() == [[1234.5, 1.234], [0, 0.5]]


@pytest.mark.parametrize(
    ("text", "geo", "setting", "first_point"),
    [
        ("id;x_m;y_m\na;1,234;5", None, "devices.decimal=,", (1.234, 5)),
        ("id;x_m;y_m\na;1.234;5", None, "devices.decimal=,", (1234, 5)),
        ("device_id,sensor_id,x_m,y_m\na,b,1,2\na,b,1,2", None, "devices.id_column=sensor_id", (1, 2)),
        ("id,X,Y\na,9.5,48.5", None, "devices.x_column=X", (9.5, 48.5)),
        ('id,location\na,"9.5, 48.5"', (48.5, 9.5), "devices.coordinate_order=lon-lat", (48.5, 9.5)),
        ("id,latitude,longitude\na,48°30'N,0°15'O", (48.5, 0), "devices.letter_o=west", (48.5, -0.25)),
        ("id,lat,Latitude,lon\na,1,2,3", (2, 3), "devices.latitude_column=Latitude", (2, 3)),
        ("id,lat,lon\na,2,3\nb,0,0", (2, 3), "devices.exclude=b", (2, 3)),
        ("id,lat,lon\na,2,3\nb,,", (2, 3), "devices.exclude=b", (2, 3)),
        (workbook(North=SHEET, South=SHEET), BASE, "devices.sheet=South", PLACES[0]),
    ],
    ids=lambda value: value if isinstance(value, str) and "=" in value else "",
)
def test_the_message_names_the_key_that_settles_a_doubt(site, text, geo, setting, first_point):
    with pytest.raises(InputError, match=setting.partition("=")[0]):
        site(text, geo=geo)
    scenario = site(text, geo=geo, set=[setting])
    point = scenario.fleet.position_m[0]
    np.testing.assert_allclose(scenario.to_lat_lon(point) if geo else point, first_point)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,lat,lon\na,144.96,-37.8", "row 2: lat '144.96' is outside -90..90. Are latitude and longitude swapped?"),
        ("id,lat,lon\na,-37.8,144.9\nb,37.8,144.9", "is a minus sign missing"),
        ("id,lat,lon\na,-37.8,144.9\n\na,-37.7,144.9", "row 4: duplicate id 'a', which row 2 has"),
        ("id,lat,lon\na,room 12,144.9", "row 2: lat 'room 12' is not an angle"),
        ("id,lat,lon\na,-37,8,144,9", "row 2 has 5 cells under a header of 3"),
        ('id,lat,lon,note\na,-37.8,144.9,"open\nb,-37.8,144.9,x\n', "row 2: a quote opens"),
        ('id,lat,lon,note\na,-37.8,144.9,"open\nb,-37.8,144.9,"x"\n', "row 2: a quote opens"),
        ("id,lat,lon,activity\na,-37.8,144.9,1.5", "row 2: activity '1.5' is outside 0..1"),
        ("id,lat,lon,weight\na,-37.8,144.9,0", "every weight is 0"),
        ("id,lat,lon\n,-37.8,144.9", "row 2: id '' is empty"),
        ("id,x (km),y (km)\na,1,2", "among id, x (km), y (km)"),
        ("id,x,y\n,km,km\na,1,2", "x is in km"),
        ("id,x_m,y_m\na,1,2", "devices.crs"),
        ("id,lat,lon\n", "no devices"),
        ("", "is empty"),
        ("[" * 10 + '{"a":' * 100_000, "nests values"),
        (zipped("doc.pdf", "hello"), "holds no file such as .csv"),
    ],
    ids=range(17),
)
def test_a_fault_names_its_row_and_value(site, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        site(text, geo=BASE, name="a.json" if text[:1] == "[" else "a.csv")


def test_position_m_has_no_meaning_on_a_map(site):
    with pytest.raises(InputError, match=r"Give base_station\.latitude"):
        site(CLEAN)


def test_columns_give_values_and_keys_fill_their_gaps(site):
    text = "id,x_m,y_m,Weight,Power (dBm),extra_loss_db,activity,period_slots\na,0,0,2,14 dBm,,25%,junk\nb,1,1,,,9,,\n"
    fleet = site(text).fleet
    values = [fleet.weight, fleet.power_dbm, fleet.extra_loss_db, fleet.rhythm["activity"]]
    assert np.array(values).tolist() == [[2, 1], [14, 20], [0, 9], [0.25, 1]]


def test_a_projected_system_gives_true_metres(site):
    # Web Mercator doubles every length at 60 degrees north.
    text, north = "id,x,y\na,0,8399737.89\nb,2000,8399737.89", 8399737.89
    scenario = site(text, set={"devices.crs": "EPSG:3857", "base_station.position_m": [1000, north]})
    assert np.ptp(scenario.fleet.position_m[:, 0]) == pytest.approx(1000, rel=0.005)
    assert scenario.to_lat_lon(scenario.base_station_m)[0] == pytest.approx(60)
    assert load_scenario(scenario.resolved()).fingerprint() == scenario.fingerprint()


def test_a_site_across_the_date_line(site):
    scenario = site("id,lat,lon\na,0,179.995\nb,0,-179.985", geo=(0, 180))
    metres_per_degree = 111_319.5
    np.testing.assert_allclose(scenario.fleet.position_m[:, 0] / metres_per_degree, [-0.01, 0.01], rtol=1e-5)
    assert scenario.base_station_m[0] / metres_per_degree == pytest.approx(-0.005, rel=1e-5)
    assert scenario.to_lat_lon(scenario.uav_m).tolist() == pytest.approx([0, -179.995])


def test_files_past_the_limits_are_refused_before_they_are_unpacked(site, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(stream := io.BytesIO())
    with pytest.raises(InputError, match="stray cell"):
        site(stream.getvalue())
    monkeypatch.setattr(limits, "MAX_DEVICE_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacks to"):
        site(zipped("doc.kml", " " * 100_000), name="map.kmz")
    monkeypatch.setattr(limits, "MAX_DEVICES", 2)
    with pytest.raises(InputError, match="3 devices, past 2"):
        site(CLEAN, geo=BASE)


def spreadsheet(rows, columns):
    """An ods file in which one row and one of its cells are repeated."""
    cell = '<table:table-cell {} office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    header = "".join(cell("", name) for name in ("id", "x_m", "y_m"))
    row = cell("", "a") + cell(f'table:number-columns-repeated="{columns - 1}"', 5)
    blank = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f'<table:table table:name="s"><table:table-row>{header}</table:table-row>'
            f'<table:table-row table:number-rows-repeated="{rows}">{row}</table:table-row>{blank}</table:table>',
        )
    return stream.getvalue()


def test_what_a_workbook_repeats_counts_towards_its_limits(site, monkeypatch):
    assert site(spreadsheet(2, 3)).fleet.position_m.tolist() == [[5, 5]]
    with pytest.raises(InputError, match="1,000,001 rows by 90 columns"):
        site(spreadsheet(1_000_000, 90))
    monkeypatch.setattr(limits, "MAX_DEVICE_FILE_BYTES", 100_000)
    for book in (spreadsheet(10_000, 3), workbook(Sensors=[("id", "x_m", "y_m"), *[("a" * 10_000, 0, 0)] * 20])):
        with pytest.raises(InputError, match="unpacks to"):
            site(book)


def test_an_xls_workbook_is_read_up_to_its_limit(site, monkeypatch):
    book = Path(__file__).with_name("exports") / "plain" / "two-sheets.xls"
    assert site(book).fleet.position_m.tolist() == [[0, 0], [10, 20.5]]
    with pytest.raises(InputError, match="unpack"):
        workbooks.open_sheets(book, max_bytes=5)[1](workbooks.open_sheets(book, 5)[0][0])
    monkeypatch.setattr(limits, "MAX_XLS_BYTES", 1000)
    with pytest.raises(InputError, match="xls workbook of over"):
        site(book)


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 179), st.integers(0, 59), st.integers(0, 5999), st.sampled_from(["{}°{}'{}\"W", "W {} {} {}"]))
def test_degrees_minutes_and_seconds_add_up(degrees, minutes, hundredths, form):
    angle = read_angle(form.format(degrees, minutes, hundredths / 100))
    assert angle == (pytest.approx(degrees + minutes / 60 + hundredths / 360_000), "W")


def test_kilometres_are_never_read_as_metres(site):
    with pytest.raises(InputError, match="is in km"):
        site("id,x_km,y_km\na,0.1,0.2\n", set=["devices.x_column=x_km", "devices.y_column=y_km"])


def test_the_antennas_height_is_read_and_the_height_above_the_sea_is_not(site):
    _, listing = site("id,x_m,y_m,elevation,height,Antenna height (m)\na,0,0,300,300,2.5\nb,1,1,310,310,").readings[
        "devices"
    ]
    np.testing.assert_array_equal(listing.values["height_m"], [2.5, np.nan])


def dated_list(ids, extra=""):
    rows = (f"{name},{'ab'[n % 2]},2024-03-01 10:{n:02},{n},{n % 7}{extra and ',-90'}\n" for n, name in enumerate(ids))
    return f"id,sensor,date,x_m,y_m{extra}\n" + "".join(rows)


@pytest.mark.parametrize("ids", [[f"P{number}" for number in range(40)], list("12345678")])
def test_a_list_with_models_and_dates_is_not_taken_for_a_log(site, ids):
    assert list(site(dated_list(ids)).fleet.ids) == ids


def test_many_numbered_rows_are_gps_fixes_only_where_a_signal_or_a_key_says_so(site):
    with pytest.raises(InputError, match=r"devices\.id_column"):
        site(dated_list(range(40)))
    assert len(site(dated_list(range(40)), set={"devices.id_column": "id"}).fleet.ids) == 40
    assert site(dated_list(range(40), ",rssi")).fleet.ids == ("a", "b")
