"""Terrain as people have it: each file gives the right heights, or a message that names the cause."""

import json
import pickle
import socket
import sys
import tracemalloc
import zipfile
from functools import partial

import numpy as np
import pytest
from map_support import BOX_M, STATE_PLANE_FEET, UTM, hill_m, in_system, read, said, write_raster

from aerofresh import InputError
from aerofresh.radio.diffraction import path_loss_db

rasterio = pytest.importorskip("rasterio")

PLACES_M = np.random.default_rng(0).uniform(-900, 900, (200, 2))


@pytest.fixture
def raster(tmp_path):
    return partial(write_raster, tmp_path)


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


def test_a_zipped_srtm_tile_with_sea_and_voids(real_data):
    keys = {"terrain_file": real_data / "terrain/N43E007.hgt.zip", "origin": (43.6965, 7.2705)}  # the old town of Nice
    ground = read(box_m=[[-3000, -3000], [7000, 7000]], **keys)
    assert ground.terrain_at_m([0, -2000]) == 0 < ground.terrain_at_m([0, 0]) < 30 and ground.terrain_m.max() > 600
    assert "Filled" in said(ground) and ground.on_map.all()
