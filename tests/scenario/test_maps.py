"""Terrain and footprints as people have them: each gives the right heights, or a message that names the cause."""

import gzip
import json
import pickle
import socket
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from pyproj import CRS, Transformer

from aerofresh import InputError
from aerofresh.io.readers.maps import read_ground, read_polygons
from aerofresh.radio.diffraction import path_loss_db
from aerofresh.scenario.geodesy import to_degrees, to_metres
from aerofresh.scenario.schema import GroundKeys

rasterio, pyogrio, shapely = map(pytest.importorskip, ("rasterio", "pyogrio", "shapely"))

ORIGIN, UTM, STATE_PLANE_FEET = (34.3, -118.2), "EPSG:32611", "EPSG:2229"
BOX_M = np.array([[-1000, -1000], [1000, 1000]])
PLACES_M = np.random.default_rng(0).uniform(-900, 900, (200, 2))


def hill_m(east_m, north_m):
    return 400 + 0.03 * east_m + 90 * np.exp(-((east_m - 100) ** 2 + (north_m + 200) ** 2) / 300**2)


def in_system(xy_m, crs, origin=ORIGIN):
    latitude, longitude = to_degrees(np.asarray(xy_m, float), origin).T
    return np.transpose(Transformer.from_crs(4326, CRS(crs).to_2d(), always_xy=True).transform(longitude, latitude))


def read(antennas_m=((0, 0, 1.5),), box_m=BOX_M, origin=ORIGIN, **keys):
    keys = {key: str(value) if key.endswith("_file") else value for key, value in keys.items()}
    return read_ground(GroundKeys(**keys), origin, box_m, antennas_m, [f"device {i}" for i in range(len(antennas_m))])


def said(ground):
    return " ".join(ground.notes)


@pytest.fixture
def raster(tmp_path):
    """Write `heights` as a square raster around the origin. `size` is a cell's, in the system's unit."""

    def write(heights=hill_m, crs=UTM, size=30, cells=100, name="dem.tif", origin=ORIGIN, tags=(), **profile):
        ((x, y),) = in_system([[0, 0], [0, 0]], crs, origin)[:1]
        transform = rasterio.Affine(size, 0, x - size * cells / 2, 0, -size, y + size * cells / 2)
        steps = (np.arange(cells) + 0.5 - cells / 2) * size
        to_site = Transformer.from_crs(CRS(crs).to_2d(), 4326, always_xy=True)
        lat_lon = np.stack(to_site.transform(*np.meshgrid(x + steps, y - steps))[::-1], axis=-1)
        values = heights(*np.moveaxis(to_metres(lat_lon, origin), -1, 0))
        profile = {"crs": crs, "transform": transform, "dtype": "float32", "count": 1} | profile
        if profile.pop("without_crs", False):
            profile["crs"] = None
        with rasterio.open(tmp_path / name, "w", width=cells, height=cells, **profile) as file:
            file.write(np.stack([values] * profile["count"]).astype(profile["dtype"]))
            for key, value in dict(tags).items():
                setattr(file, key, [value])
        return tmp_path / name

    return write


def assert_is_the_hill(ground, within_m=0.5):
    np.testing.assert_allclose(ground.terrain_at_m(PLACES_M), hill_m(*PLACES_M.T), atol=within_m)


@pytest.mark.parametrize(
    ("crs", "size", "cells"),
    [(UTM, 30, 100), ("EPSG:4326", 1 / 3600, 100), ("EPSG:3857", 12, 220), ("EPSG:5070", 20, 160), (UTM, 60, 50)],
)
def test_another_system_or_resolution_gives_the_same_losses(raster, crs, size, cells):
    ground = read(terrain_file=raster(crs=crs, size=size, cells=cells))
    assert_is_the_hill(ground, 2 if size == 60 else 0.6)
    north_m, east_m = np.indices(ground.terrain_m.shape) * ground.cell_m - 1000
    exact = type(ground)(ground.corner_m, ground.cell_m, hill_m(east_m, north_m), None, ground.on_map)
    ends_m = np.c_[PLACES_M[:100], [1.5] * 100], np.c_[PLACES_M[100:], [30] * 100]
    loss_db, exact_db = (path_loss_db(one, *ends_m, 0.345) for one in (ground, exact))
    assert (exact_db > 20).sum() > 10 and np.percentile(abs(loss_db - exact_db), 90) < 1


def test_a_larger_box_has_the_same_heights_and_may_reach_off_the_map(raster):
    path = raster()
    small, large = read(terrain_file=path), read(terrain_file=path, box_m=BOX_M * 2.0137)
    np.testing.assert_allclose(large.terrain_at_m(PLACES_M), small.terrain_at_m(PLACES_M), atol=1e-3)
    assert large.is_on_map([[0, 1400], [0, 1600], [0, 9000]]).tolist() == [True, False, False]
    assert large.terrain_at_m([0, 1900]) == pytest.approx(hill_m(0, 1500), abs=1)
    assert pickle.loads(pickle.dumps(large)).corner_m == large.corner_m == (-2020, -2020)


def test_a_site_across_the_date_line(raster):
    origin = (-16.8, 179.999)
    assert_is_the_hill(read(terrain_file=raster(crs="EPSG:4326", size=1 / 3600, origin=origin), origin=origin), 0.6)


def test_a_national_raster_is_read_only_at_the_site_and_a_fine_one_with_a_stride(tmp_path):
    ((x, y),) = in_system([[0, 0], [0, 0]], UTM)[:1]
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "sparse_ok": True, "compress": "zstd"}
    transform = rasterio.Affine(1, 0, x - 50_000, 0, -1, y + 50_000)
    with rasterio.open(tmp_path / "all.tif", "w", "GTiff", 10**5, 10**5, 1, UTM, transform, "int16", **layout) as file:
        file.write(np.tile(np.arange(1000, dtype="int16"), (1000, 1)), 1, window=((49_500, 50_500),) * 2)
    tracemalloc.start()
    ground = read(terrain_file=tmp_path / "all.tif")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ground.terrain_at_m([[0, 0], [200, 0]]) == pytest.approx([499.5, 699.5], abs=0.2) and peak_bytes < 30e6
    with pytest.raises(InputError, match="coarser copy"):
        read(terrain_file=tmp_path / "all.tif", box_m=[[-20_000, -20_000], [20_000, 20_000]])


@pytest.mark.parametrize(
    ("how", "keys"),
    [
        ({"tags": {"units": "ft"}}, {}),
        ({"crs": "EPSG:26911+6360"}, {}),
        ({}, {"terrain_unit": "ft"}),
        ({"crs": STATE_PLANE_FEET, "size": 100}, {"terrain_unit": "ft"}),
    ],
)
def test_feet(raster, how, keys):
    ground = read(terrain_file=raster(lambda *xy: hill_m(*xy) / 0.3048, **how), **keys)
    assert_is_the_hill(ground)
    assert "in feet" in said(ground)


def test_scale_and_offset(raster):
    path = raster(lambda *xy: (hill_m(*xy) - 100) * 50, dtype="uint16", tags={"scales": 0.02, "offsets": 100})
    assert_is_the_hill(read(terrain_file=path))


def test_archives_mosaics_and_a_stated_system(raster, tmp_path):
    with zipfile.ZipFile(tmp_path / "dem.zip", "w") as archive:
        archive.write(raster(), "tiles/dem.tif")
    pytest.importorskip("rasterio.shutil").copy(tmp_path / "dem.tif", tmp_path / "dem.vrt", driver="VRT")
    for name in ("dem.zip", "dem.vrt"):
        assert_is_the_hill(read(terrain_file=tmp_path / name))
    assert_is_the_hill(read(terrain_file=raster(name="dem.asc", driver="AAIGrid", without_crs=True), crs="32611"))


@pytest.mark.parametrize(
    ("how", "keys", "cause"),
    [
        ({"without_crs": True}, {}, r"no coordinate system.*ground\.crs"),
        ({"without_crs": True}, {"crs": "nonsense"}, "no known coordinate system"),
        ({"without_crs": True}, {"crs": "EPSG:32633"}, "That file reaches"),
        ({"crs": STATE_PLANE_FEET}, {}, r"coordinates in feet.*terrain_unit"),
        ({"heights": lambda x, y: 0 * x + 12_000}, {}, r"above any mountain.*terrain_unit"),
        ({"tags": {"units": "degC"}}, {}, "values in 'degC'"),
        ({"heights": lambda x, y: 0 * x + 99, "count": 3, "dtype": "uint8"}, {}, "colour picture"),
        ({"heights": lambda x, y: 0 * x + 99, "dtype": "uint8"}, {}, "shaded relief"),
        ({"heights": lambda x, y: np.nan * x}, {}, "no height for device 0"),
        ({"origin": (35.3, -118.2)}, {}, r"no height for device 0 at 34\.3000 N, 118\.2000 W.*reaches from 35\.2"),
    ],
)
def test_a_raster_that_cannot_be_used_names_the_cause(raster, how, keys, cause):
    with pytest.raises(InputError, match=cause):
        read(terrain_file=raster(cells=20, **how), **keys)


@pytest.mark.parametrize("key", ["terrain_file", "buildings_file"])
@pytest.mark.parametrize("name", ["map.tif", "map.zip", "map.geojson.gz", "map.shp"])
def test_a_missing_or_broken_file(tmp_path, key, name):
    with pytest.raises(InputError, match="does not exist"):
        read(**{key: tmp_path / name})
    (tmp_path / name).write_bytes(b"\x1f\x8b\xff not a map")
    with pytest.raises(InputError, match=r"Cannot read|not a whole zip"):
        read(**{key: tmp_path / name})


def test_no_map_is_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/map"
        source = f"<SimpleSource><SourceFilename>/vsicurl/{url}</SourceFilename></SimpleSource>"
        band = f"<VRTRasterBand>{source}</VRTRasterBand>"
        files = {
            "a.vrt": f'<VRTDataset rasterXSize="9" rasterYSize="9">{band}</VRTDataset>',
            "b.xml": f"<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>",
            "c.vrt": f"<OGRVRTDataSource><OGRVRTLayer name='a'><SrcDataSource>{url}</SrcDataSource></OGRVRTLayer>",
            "d.json": json.dumps(
                {"type": "FeatureCollection", "crs": {"type": "link", "properties": {"href": url}}, "features": []}
            ),
        }
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        for name in [url, f"/vsicurl/{url}", *(tmp_path / name for name in files)]:
            for key in ("terrain_file", "buildings_file"):
                with pytest.raises(InputError):
                    read(**{key: name})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def with_void(radius_m, mark):
    return lambda x, y: np.where(np.hypot(x + 400, y - 400) < radius_m, mark, hill_m(x, y))


@pytest.mark.parametrize(
    ("mark", "declared"), [(-32768, None), (np.nan, None), (-3.4e38, None), (0, 0), (0, None), (-999, None)]
)
def test_a_small_void_is_filled(raster, mark, declared):
    ground = read([(-400, 400, 1.5)], terrain_file=raster(with_void(120, mark), nodata=declared))
    assert_is_the_hill(ground, 2)
    assert ground.terrain_at_m([-400, 400]) == pytest.approx(hill_m(-400, 400), abs=1)
    assert "Filled 1 void" in said(ground) and ground.on_map.all()


def test_a_large_void_is_off_the_map(raster):
    path, beside_m = raster(with_void(350, np.nan)), [(-900, -500, 2), (900, -500, 2), (900, 400, 2)]
    ground = read(beside_m, terrain_file=path)
    assert not ground.is_on_map([-400, 400]) and 380 < ground.terrain_at_m([-400, 400]) < 410
    with pytest.raises(InputError, match=r"no height for device 3 .* large void"):
        read([*beside_m, (-400, 500, 2)], terrain_file=path)
    with pytest.raises(InputError, match=r"path from device . to device 3 leaves the map or crosses a large void"):
        read([*beside_m, (-900, 400, 2)], terrain_file=path)


@pytest.mark.parametrize("at_sea", [lambda x: 0 * x, lambda x: (abs(x) - 500) / 2, lambda x: np.nan * x])
def test_a_strait_is_at_sea_level_whether_it_is_zero_or_sea_bed_or_blank(raster, at_sea):
    path = raster(lambda x, y: np.where(abs(x) < 500, at_sea(x), (abs(x) - 500) / 10))
    ground = read([(-800, 0, 2), (800, 0, 2)], terrain_file=path)
    assert ground.terrain_at_m([[0, 0], [400, 300], [800, 0]]) == pytest.approx([0, 0, 30], abs=0.01)
    assert ground.on_map.all()


def test_a_device_on_a_blank_sea_is_off_the_map(raster):
    with pytest.raises(InputError, match="no height for device 0"):
        read(terrain_file=raster(lambda x, y: np.where(x < 500, np.nan, 2)))


def test_dry_land_below_sea_level_keeps_its_hills(raster):
    ground = read(terrain_file=raster(lambda *xy: hill_m(*xy) - 700))
    assert ground.terrain_at_m([100, -200]) == pytest.approx(-207, abs=0.5) and "dry land" in said(ground)


def test_the_built_in_terrain_lies_where_cross_mountain_does_and_needs_no_extra(monkeypatch, raster):
    path = raster(cells=4)
    for name in ("rasterio", "pyogrio", "shapely"):
        monkeypatch.setitem(sys.modules, name, None)
    summit, town = (36.19833, -84.23056), (36.3315, -84.1888)  # 1,077 m, and Jacksboro in the valley below it
    ground = read(terrain_file="builtin:jacksboro", origin=summit)
    assert ground.terrain_at_m([0, 0]) == pytest.approx(1077, abs=5)
    assert read(terrain_file="builtin:jacksboro", origin=town).terrain_at_m([0, 0]) < 400
    with pytest.raises(InputError, match="builtin:jacksboro"):
        read(terrain_file="builtin:alps")
    for key in ("terrain_file", "buildings_file"):
        with pytest.raises(InputError, match=r"pip install '\.\[maps\]'"):
            read(**{key: path})


def square_m(east_m, north_m=200, half_m=20):
    return np.array([east_m, north_m]) + half_m * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1.0]])


@pytest.fixture
def geojson(tmp_path):
    """Write (outline in the site's metres, properties) pairs."""

    def write(*features, crs="EPSG:4326", kind="Polygon"):
        def feature(outline_m, properties):
            ring = (outline_m if crs is None else in_system(outline_m, crs)).tolist()
            coordinates = {"Polygon": [ring], "MultiPolygon": [[ring]], "LineString": ring, "Point": ring[0]}[kind]
            return {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": coordinates}}

        collection = {"type": "FeatureCollection", "features": [feature(*one) for one in features]}
        (tmp_path / "shapes.geojson").write_text(json.dumps(collection))
        return tmp_path / "shapes.geojson"

    return write


@pytest.mark.parametrize(
    ("properties", "keys", "expected_m"),
    [
        ([{"height": 12}, {"height": 7.5}], {}, [12, 7.5]),
        ([{"Height": h} for h in ("12 m", "7,5", "40 ft", "10'6\"")], {}, [12, 7.5, 12.192, 3.2004]),
        ([{"height": "12"}, {"building:levels": "5"}, {"height": "tall"}], {}, [12, 15, 13.5]),
        ([{"height": 12}, {"height": 0}, {"height": None}], {"building_height_m": 6}, [12, 6, 6]),
        ([{"height": "1,200 ft"}], {}, [365.76]),
        ([{}], {"building_height_m": 9}, [9]),
        ([{"h": 100}], {"height_column": "H", "height_unit": "ft"}, [30.48]),
        ([{"height_ft": 100}], {}, [30.48]),
        ([{"z-top": 62, "z-foot": 40}], {"height_column": "z-top - z-foot"}, [22]),
    ],
)
def test_the_heights_of_buildings(geojson, properties, keys, expected_m):
    path = geojson(*((square_m(100 * i), one) for i, one in enumerate(properties)))
    ground = read(buildings_file=path, **keys)
    assert ground.building_at_m([[100 * i, 200] for i in range(len(properties))]) == pytest.approx(expected_m)
    assert ground.building_at_m([[0, 218], [0, 222]]) == pytest.approx([expected_m[0], 0])
    assert ground.among_buildings([[0, 90], [0, 70], [-110, 200], [-130, 200]]).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("feature", "how", "keys", "cause"),
    [
        ((square_m(0), {"top": 9}), {}, {}, r"no height for 1 of .* columns are: top\. .*building_height_m"),
        ((square_m(0), {"top": 9}), {}, {"height_column": "tip"}, "'tip' is not a column.*top"),
        ((square_m(0), {"height": 1650}), {}, {}, "top - foot"),
        ((square_m(0), {"height": 9}), {"kind": "Point"}, {}, "no polygons"),
        ((square_m(0), {"height": 9}), {"crs": UTM}, {}, r"not longitude and latitude.*ground\.crs"),
        ((square_m(9000), {"height": 9}), {}, {}, r"no building where the site lies: it reaches from 34\.30"),
    ],
)
def test_footprints_that_cannot_be_used_name_the_cause(geojson, feature, how, keys, cause):
    with pytest.raises(InputError, match=cause):
        read(buildings_file=geojson(feature, **how), **keys)


def test_footprints_with_too_many_corners_are_refused(geojson, monkeypatch):
    monkeypatch.setattr("aerofresh.limits.MAX_MAP_CORNERS", 8)
    with pytest.raises(InputError, match="has over 8 corners"):
        read(buildings_file=geojson(*((square_m(100 * number), {"height": 9}) for number in range(2))))


@pytest.mark.parametrize("name", ["shapes.geojson", "utm.geojson", "a.kml", "a.kmz"])
def test_too_many_shapes_are_refused_before_any_is_parsed(geojson, tmp_path, monkeypatch, name):
    outlines_m = [square_m(east_m) for east_m in (0, 100, 9000)]
    features = [(outline_m, {}) for outline_m in outlines_m]
    system = '{"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32611"}}, '
    (tmp_path / "utm.geojson").write_text(system + geojson(*features, crs=UTM).read_text()[1:])
    geojson(*features)

    def ring(side, outline_m):
        corners = " ".join(f"{x},{y},0" for x, y in in_system(outline_m, "EPSG:4326"))
        return f"<{side}BoundaryIs><LinearRing><coordinates>{corners}</coordinates></LinearRing></{side}BoundaryIs>"

    polygons = (ring("outer", square_m(x)) + ring("inner", square_m(x, half_m=5)) for x in (0, 100, 9000))
    placemarks = "".join(f"<Placemark><Polygon>{polygon}</Polygon></Placemark>" for polygon in polygons)
    (tmp_path / "a.kml").write_text(f"<kml>{placemarks}</kml>")
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.write(tmp_path / "a.kml", "doc.kml")
    keys = {"buildings_file": tmp_path / name, "building_height_m": 9}
    monkeypatch.setattr("aerofresh.limits.MAX_FOOTPRINTS", 2)
    assert "2 footprints" in said(read(**keys))

    monkeypatch.delattr("aerofresh.io.readers.features.Map._feature")
    for limit, most, cause in (
        ("MAP_CORNERS", 9, "9 corners where the site lies"),
        ("FOOTPRINTS", 1, "1 shapes where the site lies"),
        ("MAP_TEXT_SHAPES", 2, "2 shapes. Cut"),
    ):
        with monkeypatch.context() as patch, pytest.raises(InputError, match=cause):
            patch.setattr(f"aerofresh.limits.MAX_{limit}", most)
            read(**keys)
    monkeypatch.setattr("aerofresh.io.readers.maps.MAX_KEEP_OUT_CORNERS", 14)
    with pytest.raises(InputError, match="over 14 corners"):
        read_polygons(tmp_path / name, ORIGIN)


def test_one_huge_shape_is_refused_before_it_is_parsed(geojson, tmp_path, monkeypatch):
    monkeypatch.setattr("aerofresh.limits.MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr("aerofresh.io.readers.files.BLOCK_BYTES", 100)
    (tmp_path / "a.kml").write_text(f"<kml><Placemark><coordinates>{'1,2 ' * 300}</coordinates></Placemark></kml>")
    for path in (geojson((np.tile(square_m(0), (10, 1)), {})), tmp_path / "a.kml"):
        with pytest.raises(InputError, match="one shape or list of over"):
            read_polygons(path, ORIGIN)


def test_stacked_tiers_stand_on_the_terrain_in_any_format(geojson, raster, tmp_path):
    tiers = (square_m(0, half_m=8), {"height": 80}), (square_m(0), {"height": 10})
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(geojson(*tiers, kind="MultiPolygon").read_bytes()))
    blobs = shapely.to_wkb([shapely.Polygon(in_system(outline_m, UTM)) for outline_m, _ in tiers])
    for name in ("b.gpkg", "c.shp"):
        pyogrio.raw.write(tmp_path / name, blobs, [np.array([80, 10])], ["height"], crs=UTM, geometry_type="Polygon")
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        for part in tmp_path.glob("c.*"):
            archive.write(part, f"city/{part.name}")
    (tmp_path / "c.prj").unlink()
    with pytest.raises(InputError, match="no coordinate system"):
        read(buildings_file=tmp_path / "c.shp")
    for name in (geojson(*tiers, crs=UTM), "a.geojson.gz", "b.gpkg", "c.shp"):
        ground = read(buildings_file=tmp_path / name, crs=UTM)
        assert ground.building_at_m([[0, 200], [15, 200], [30, 200]]).tolist() == [80, 10, 0]
    ground = read(buildings_file=tmp_path / "d.zip", terrain_file=raster(), box_m=BOX_M / 4)
    assert ground.building_at_m([0, 200]) == 80 and ground.terrain_at_m([0, 200]) == pytest.approx(
        hill_m(0, 200), abs=1
    )


@pytest.mark.parametrize("inside_m", [-0.4, 0.3, 2, 4.4, 8])
def test_an_antenna_on_a_wall_sees_the_street_and_not_through_the_building(geojson, inside_m):
    antenna_m = (0.7, 179.4 + inside_m, 2)
    ground = read([antenna_m], buildings_file=geojson((square_m(0, 199.4), {"height": 30})))
    street_db, behind_db = path_loss_db(ground, antenna_m, [(0, -100, 60), (0, 500, 60)], 0.345)
    assert street_db == 0 and behind_db > 30
    assert ("outer wall" in said(ground) and "device 0" in said(ground)) == (inside_m > 0)


def test_an_antenna_on_a_roof_keeps_its_building_and_one_deep_inside_is_named(geojson):
    ground = read(
        [(0, 200, 32), (100, 200, 2)], buildings_file=geojson(*((square_m(x), {"height": 30}) for x in (0, 100)))
    )
    assert ground.building_at_m([[0, 200], [100, 200], [100, 210]]).tolist() == [30, 0, 30]
    assert "over the roof: device 1." in said(ground) and "device 0" not in said(ground)


def test_keep_out_polygons(geojson, tmp_path):
    outlines_m = [square_m(0), square_m(300)]
    features = [(outline_m, {}) for outline_m in outlines_m]
    rings = [" ".join(f"{x},{y},0" for x, y in in_system(outline_m, "EPSG:4326")) for outline_m in outlines_m]
    polygon = (
        "<Polygon><outerBoundaryIs><LinearRing><coordinates>{}</coordinates></LinearRing></outerBoundaryIs></Polygon>"
    )
    pin = f"<Point><coordinates>{','.join(map(str, in_system([[0, 200]] * 2, 'EPSG:4326')[0]))}</coordinates></Point>"
    shapes = [pin, *map(polygon.format, rings)]
    folders = "".join(f"<Folder><name>Area</name><Placemark>{shape}</Placemark></Folder>" for shape in shapes)
    (tmp_path / "a.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>')
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.write(tmp_path / "a.kml", "doc.kml")
    for found in (
        read_polygons(tmp_path / "a.kml", ORIGIN, None),
        read_polygons(tmp_path / "a.kmz", ORIGIN, None),
        read_polygons(geojson(*features, kind="MultiPolygon"), ORIGIN, None),
        read_polygons(geojson(*features, kind="LineString"), ORIGIN, None),
        read_polygons(geojson(*features, crs=UTM), ORIGIN, UTM),
        read_polygons(geojson(*features, crs=None), None, None),
    ):
        np.testing.assert_allclose(found, [outline_m[:-1] for outline_m in outlines_m], atol=0.01)
    with pytest.raises(InputError, match="seems to be in degrees"):
        read_polygons(geojson(*features), None, None)
    with pytest.raises(InputError, match="no polygons"):
        read_polygons(geojson(*features, kind="Point"), ORIGIN, None)
    with pytest.raises(InputError, match="km from the site"):
        read_polygons(geojson(*features), (-34.3, -118.2), None)
    with pytest.raises(InputError, match="1 shape with no area"):
        read_polygons(geojson(features[0], (outlines_m[1][:3], {}), kind="LineString"), ORIGIN, None)


def test_a_kmz_gives_the_zones_that_it_shows_and_names_a_link_that_it_cannot_follow(tmp_path):
    def document(east_m, link=""):
        corners = " ".join(f"{x},{y}" for x, y in in_system(square_m(east_m), "EPSG:4326"))
        ring = f"<Placemark><LinearRing><coordinates>{corners}</coordinates></LinearRing></Placemark>"
        return f"<kml><Document>{ring}<NetworkLink><Link><href>{link}</href></Link></NetworkLink></Document></kml>"

    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("files/legend.kml", document(600))
        archive.writestr("doc.kml", document(0, "files/more.kml"))
        archive.writestr("files/more.kml", document(300))
    np.testing.assert_allclose(np.mean(read_polygons(tmp_path / "a.kmz", ORIGIN), 1), [[0, 200], [300, 200]], atol=0.01)
    (tmp_path / "a.kml").write_text(document(0, "files/more.kml"))
    with pytest.raises(InputError, match=r"1 link to another file \(files/more\.kml\)"):
        read_polygons(tmp_path / "a.kml", ORIGIN)


def test_a_zone_or_building_with_a_mistyped_feature_is_not_dropped_unseen(geojson):
    path = geojson((square_m(0), {"height": 9}), (square_m(100), {"height": 9}))
    path.write_text(path.read_text().replace('"Feature"', '"feature"', 1))
    with pytest.raises(InputError, match="Feature 1 of"):
        read_polygons(path, ORIGIN, None)
    with pytest.raises(InputError, match="Feature 1 of"):
        read(buildings_file=path)


@pytest.mark.parametrize("fault", [('"Polygon"', '"Polygone"'), ("], [", "], [NaN, 1], [")])
def test_a_malformed_shape_is_not_dropped_unseen(geojson, fault):
    path = geojson((square_m(0), {"height": 9}), (square_m(100), {"height": 9}))
    path.write_text(path.read_text().replace(*fault, 1))
    assert "Left out 1 feature" in said(read(buildings_file=path))
    with pytest.raises(InputError, match="1 feature with a missing or malformed shape"):
        read_polygons(path, ORIGIN, None)


def test_a_zipped_srtm_tile_with_sea_and_voids(real_data):
    keys = {"terrain_file": real_data / "terrain/N43E007.hgt.zip", "origin": (43.6965, 7.2705)}  # the old town of Nice
    ground = read(box_m=[[-3000, -3000], [7000, 7000]], **keys)
    assert ground.terrain_at_m([0, -2000]) == 0 < ground.terrain_at_m([0, 0]) < 30 and ground.terrain_m.max() > 600
    assert "Filled" in said(ground) and ground.on_map.all()


def test_melbourne_s_shapefile_agrees_with_the_heights_derived_from_it(real_data):
    folder, where = real_data / "melbourne-buildings", {"origin": (-37.815, 144.963), "box_m": BOX_M / 3}
    with pytest.raises(InputError, match=r"footprin_2.*top - foot"):
        read(buildings_file=folder / "cbd-buildings-shapefile.zip", **where)
    original = read(
        buildings_file=folder / "cbd-buildings-shapefile.zip", height_column="footprin_2 - structur_3", **where
    )
    derived = read(buildings_file=folder / "cbd-buildings.geojson.gz", **where)
    assert (abs(original.building_m - derived.building_m) < 0.1).mean() > 0.98 and original.building_m.mean() > 15
