"""Footprints and keep-out zones as people have them: each file is read rightly, or a message names the cause."""

import gzip
import json
import zipfile

import numpy as np
import pytest
from map_support import BOX_M, ORIGIN, UTM, hill_m, in_system, read, said, write_raster

from aerofresh import InputError
from aerofresh.io.readers.maps import read_polygons
from aerofresh.radio.diffraction import path_loss_db

pyogrio, shapely = map(pytest.importorskip, ("pyogrio", "shapely"))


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


def test_stacked_tiers_stand_on_the_terrain_in_any_format(geojson, tmp_path):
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
    ground = read(buildings_file=tmp_path / "d.zip", terrain_file=write_raster(tmp_path), box_m=BOX_M / 4)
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


def test_melbourne_s_shapefile_agrees_with_the_heights_derived_from_it(real_data):
    folder, where = real_data / "melbourne-buildings", {"origin": (-37.815, 144.963), "box_m": BOX_M / 3}
    with pytest.raises(InputError, match=r"footprin_2.*top - foot"):
        read(buildings_file=folder / "cbd-buildings-shapefile.zip", **where)
    original = read(
        buildings_file=folder / "cbd-buildings-shapefile.zip", height_column="footprin_2 - structur_3", **where
    )
    derived = read(buildings_file=folder / "cbd-buildings.geojson.gz", **where)
    assert (abs(original.building_m - derived.building_m) < 0.1).mean() > 0.98 and original.building_m.mean() > 15
