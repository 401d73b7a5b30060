"""A made-up site, for the tests of terrain files and of vector maps."""

import numpy as np
import pytest
from pyproj import CRS, Transformer

from aerofresh.io.readers.maps import read_ground
from aerofresh.scenario.geodesy import to_degrees, to_metres
from aerofresh.scenario.schema import GroundKeys

rasterio = pytest.importorskip("rasterio")

ORIGIN, UTM, STATE_PLANE_FEET = (34.3, -118.2), "EPSG:32611", "EPSG:2229"
BOX_M = np.array([[-1000, -1000], [1000, 1000]])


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


def write_raster(
    folder, heights=hill_m, crs=UTM, size=30, cells=100, name="dem.tif", origin=ORIGIN, tags=(), **profile
):
    """`heights` as a square raster around the origin. `size` is a cell's, in the system's unit."""
    ((x, y),) = in_system([[0, 0], [0, 0]], crs, origin)[:1]
    transform = rasterio.Affine(size, 0, x - size * cells / 2, 0, -size, y + size * cells / 2)
    steps = (np.arange(cells) + 0.5 - cells / 2) * size
    to_site = Transformer.from_crs(CRS(crs).to_2d(), 4326, always_xy=True)
    lat_lon = np.stack(to_site.transform(*np.meshgrid(x + steps, y - steps))[::-1], axis=-1)
    values = heights(*np.moveaxis(to_metres(lat_lon, origin), -1, 0))
    profile = {"crs": crs, "transform": transform, "dtype": "float32", "count": 1} | profile
    if profile.pop("without_crs", False):
        profile["crs"] = None
    with rasterio.open(folder / name, "w", width=cells, height=cells, **profile) as file:
        file.write(np.stack([values] * profile["count"]).astype(profile["dtype"]))
        for key, value in dict(tags).items():
            setattr(file, key, [value])
    return folder / name
