"""What rasters and vector maps share: GDAL, which is optional and kept offline, and coordinate systems."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from aerofresh.errors import InputError
from aerofresh.scenario.geodesy import to_degrees
from aerofresh.scenario.model import Floats
from aerofresh.scenario.wording import shown

METRES_PER = {"m": 1.0, "ft": 0.3048}

# A map can name a URL in many ways, which GDAL would fetch. With these settings every request fails before it is sent.
OFFLINE = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://offline",
    "GDAL_HTTPS_PROXY": "offline://offline",
}


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError("Map files need the extra `maps`. In aerofresh's folder, run: pip install '.[maps]'") from None


def local_file(name: str | Path, what: str) -> Path:
    if ":/" in str(name)[2:] or str(name).startswith("/vsi"):
        raise InputError(f"{shown(str(name))} is not a local file. Download {what}, and give its path.")
    return Path(name).absolute()


def system_of(path: Path | str, own: str | None, stated: str | None, bounds: Any) -> CRS:
    """A file's own coordinate system, or else the one that ground.crs states. `bounds` are two opposite corners."""
    fault = "no coordinate system. Put its .prj file beside it"
    for name in filter(None, (own, stated)):
        try:
            crs = CRS(f"EPSG:{name}" if name.isdigit() else name)
            if not (crs.is_geographic or crs.is_projected):
                continue
            Transformer.from_crs("EPSG:4326", crs.to_2d())
        except (ProjError, UnicodeError):
            which = f"The system of {path}" if name is own else f"ground.crs = {shown(stated)}"
            raise InputError(f'{which} is no known coordinate system. Write it as "EPSG:32611".') from None
        # GeoJSON counts as degrees, whatever it holds. A raster's cells may reach a little past a pole.
        if not crs.is_geographic or (np.abs(bounds) <= (361, 91, 361, 91)).all():
            return crs
        fault = (
            f"coordinates such as ({bounds[0]:.7g}, {bounds[1]:.7g}), which are not longitude and latitude. "
            "Put the longitude first"
        )
    raise InputError(f'{path} has {fault}, or state its system as in ground.crs = "EPSG:32611".')


def projected(xy_m: Floats, origin_deg: tuple[float, float], crs: CRS) -> Floats:
    """Places of the site in a file's coordinates, east first."""
    latitude, longitude = to_degrees(xy_m, origin_deg).reshape(-1, 2).T.tolist()
    x, y = Transformer.from_crs("EPSG:4326", crs.to_2d(), always_xy=True).transform(longitude, latitude)
    return np.stack([x, y], axis=-1).reshape(xy_m.shape)


def in_degrees(xy: Floats, crs: CRS) -> Floats:
    """Latitude and longitude of (N, 2) places in a file's coordinates."""
    longitude, latitude = Transformer.from_crs(crs.to_2d(), "EPSG:4326", always_xy=True).transform(*xy.T.tolist())
    return np.stack([latitude, longitude], axis=-1)


def place(lat_lon: Any) -> str:
    latitude, longitude = lat_lon
    if not np.isfinite(lat_lon).all():
        return "no place on earth"
    return f"{abs(latitude):.4f} {'NS'[int(latitude < 0)]}, {abs(longitude):.4f} {'EW'[int(longitude < 0)]}"


def extent(bounds: Any, crs: CRS) -> str:
    """Where a file lies, for a message, from two opposite corners in its own coordinates."""
    first, second = in_degrees(np.reshape(bounds, (2, 2)), crs)
    return f"from {place(first)} to {place(second)}"
