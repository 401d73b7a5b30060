"""Opening an elevation raster: where its cells lie, and their heights in metres."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS

from aerofresh.errors import InputError
from aerofresh.io.readers import gis
from aerofresh.io.readers.files import Wanted, files_in, head_of
from aerofresh.io.readers.gis import METRES_PER
from aerofresh.limits import MAX_MAP_TEXT_BYTES
from aerofresh.scenario.model import Floats
from aerofresh.scenario.schema import GroundKeys
from aerofresh.scenario.wording import listed, shown

BUILTIN = "builtin:jacksboro"

# These formats describe a service or point to other files. A VRT is opened once its sources have been checked.
_INDIRECT_DRIVERS = {
    *("DAAS", "DERIVED", "EEDA", "EEDAI", "GDALG", "GTI", "HTTP", "KMLSUPEROVERLAY", "NGW", "OGCAPI", "PLMOSAIC"),
    *("PostGISRaster", "STACIT", "STACTA", "VRT", "WCS", "WMS", "WMTS"),
}
_VOID_MARKS = (-99999, -32768, -32767, -9999, 32767, 65535)  # files often use one without declaring it
_UNITS = {"ft": r".*(ft|foot|feet).*", "m": r"m|met(re|er)s?\b.*"}
_RASTER_SUFFIXES = (".tif", ".tiff", ".hgt", ".asc", ".bil", ".img", ".dem", ".flt", ".xyz", ".dt1", ".dt2")
_MAX_VRT_DEPTH = 4


class Raster(NamedTuple):
    name: str
    crs: CRS
    transform: Floats  # 3 by 3, from (column, row, 1) to (x, y, 1); whole numbers are the cells' corners
    shape: tuple[int, int]
    read_m: Callable[[slice, slice], NDArray[np.float32]]  # of rows and columns: each stride's middle, NaN in a void
    unit: str = "m"
    is_unit_known: bool = True


@contextmanager
def open_raster(keys: GroundKeys) -> Iterator[Raster]:
    assert keys.terrain_file is not None
    if keys.terrain_file.startswith("builtin:"):
        yield _builtin(keys.terrain_file)
        return
    wanted = Wanted("the terrain file", MAX_MAP_TEXT_BYTES, _RASTER_SUFFIXES, is_map=True)
    path = gis.local_file(keys.terrain_file, wanted.what)
    with ExitStack() as stack:
        # An ArcInfo grid is a folder.
        found = [path] if (path / "hdr.adf").is_file() else stack.enter_context(files_in(path, wanted))
        if len(found) > 1:
            raise InputError(
                f"{path} holds several rasters, {listed(own.name for own in found)}. Give one file, or a mosaic made "
                "with gdalbuildvrt."
            )
        rasterio = gis.library("rasterio")
        gdal = stack.enter_context(rasterio.Env(GDAL_CACHEMAX=64_000_000, **gis.OFFLINE))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        drivers = [driver for driver in gdal.drivers() if driver not in _INDIRECT_DRIVERS]
        try:
            yield _described(stack.enter_context(_open(found[0], drivers)), path, keys)
        except rasterio.errors.RasterioError as error:
            raise InputError(
                f"Cannot read {path} as a raster of heights: {str(error.__cause__ or error).rstrip('.')}. "
                "Give a whole GeoTIFF, an SRTM tile or the like."
            ) from None


def _builtin(name: str) -> Raster:
    if name != BUILTIN:
        raise InputError(f'ground.terrain_file = {shown(name)} is not built in. The one that is, is "{BUILTIN}".')
    matplotlib = find_spec("matplotlib")  # importing it would take longer than the rest
    assert matplotlib is not None and matplotlib.origin is not None
    with np.load(Path(matplotlib.origin).parent / "mpl-data/sample_data/jacksboro_fault_dem.npz") as sample:
        heights_m = sample["elevation"].astype(np.float32)
        # Row 0 is the northern edge, at `ymax`. The file's `ymin` lies on the wrong side of that, 64 km too far north.
        transform = np.array([[sample["dx"], 0, sample["xmin"]], [0, -sample["dy"], sample["ymax"]], [0, 0, 1]])

    def read_m(*spans: slice) -> NDArray[np.float32]:
        return heights_m[np.ix_(*(np.arange(span.start, span.stop, span.step) + span.step // 2 for span in spans))]

    return Raster(BUILTIN, CRS("EPSG:4326"), transform, heights_m.shape, read_m)


def _open(path: Path, drivers: list[str], depth: int = 0) -> Any:
    """Every source of a mosaic must be a raster on this computer."""
    reader = gis.library("rasterio").io.DatasetReader
    if path.is_dir() or b"<VRTDataset" not in head_of(path):
        return reader(path, driver=drivers)
    try:
        elements = list(ElementTree.parse(path).iter())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not a whole VRT: {error}. Make it again with gdalbuildvrt.") from None
    if depth > _MAX_VRT_DEPTH:
        raise InputError(f"{path} is a VRT that refers to itself, or is nested too deeply. Convert it to a GeoTIFF.")
    for element in elements:
        if element.tag.lower().endswith(("sourcefilename", "sourcedataset")):
            name = (element.text or "").strip()
            source = (path.parent if element.get("relativeToVRT") == "1" else Path.cwd()) / name
            if "://" in name or not source.is_file():
                raise InputError(f"{path} refers to {shown(name)}, which is not a local file. Download or unpack it.")
            if not head_of(source).startswith((b"II", b"MM")):  # a country has too many TIFFs to open each
                _open(source, drivers, depth + 1).close()
    return reader(path, driver=["VRT"])


def _described(dataset: Any, path: Path, keys: GroundKeys) -> Raster:
    if not dataset.count:
        raise InputError(f"{path} holds several grids or none. Save the heights alone as a GeoTIFF.")
    scale, offset, colours = dataset.scales[0], dataset.offsets[0], {colour.name for colour in dataset.colorinterp}
    if colours & {"red", "palette"} or (dataset.count >= 3 and dataset.dtypes[0] == "uint8"):
        raise InputError(f"{path} is a colour picture, not a grid of heights. Download the elevation model (DEM).")
    if dataset.transform.is_identity or dataset.transform.is_degenerate:
        raise InputError(
            f"{path} has no coordinate system and does not say where its cells lie. Put its world file (.tfw) beside "
            "it, or export it again as a GeoTIFF."
        )
    if dataset.dtypes[0] == "uint8" and scale == 1 and not (keys.terrain_unit or dataset.units[0]):
        raise InputError(
            f"{path} holds only values from 0 to 255, like a picture of shaded relief. Download the elevation model "
            '(DEM), or set ground.terrain_unit = "m" if these are heights.'
        )
    crs = gis.system_of(path, dataset.crs.to_wkt() if dataset.crs else None, keys.crs, dataset.bounds)
    unit = keys.terrain_unit or _unit(path, crs, dataset.units[0])

    def read_m(rows: slice, columns: slice) -> NDArray[np.float32]:
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        shape = tuple((span.stop - span.start) // span.step for span in (rows, columns))
        stored = dataset.read(1, window=window, out_shape=shape, masked=True)
        void = np.ma.getmaskarray(stored) | np.isin(stored.data, _VOID_MARKS) | ~(np.abs(stored.data) < 1e9)
        heights = np.where(void, 0, stored.data).astype(np.float32)
        heights[void] = np.nan
        return (heights * scale + offset) * METRES_PER[unit or "m"]

    return Raster(path.name, crs, np.reshape(dataset.transform, (3, 3)), dataset.shape, read_m, unit or "m", bool(unit))


def _unit(path: Path, crs: CRS, of_band: str | None) -> str | None:
    """The unit of the heights, if the file states one."""
    for text in [of_band or "", *(axis.unit_name for axis in crs.axis_info if axis.direction == "up")]:
        for unit, pattern in _UNITS.items():
            if re.fullmatch(pattern, text.lower()):
                return unit
        if text.lower() not in ("", "unknown", "unspecified", "none"):
            raise InputError(
                f"{path} gives its values in {shown(text)}. Convert them to metres, or if they are heights in metres "
                'or feet, set ground.terrain_unit = "m" or "ft".'
            )
    if "foot" in crs.axis_info[0].unit_name.lower():
        raise InputError(
            f"{path} has its coordinates in feet, and does not say whether its heights are too. "
            'Set ground.terrain_unit = "ft" or "m".'
        )
    return None
