"""A vector map: its points as a table of devices, or any of its shapes in a site's metres.

GeoJSON and KML are plain text, and need no extra. GDAL reads shapefiles, GeoPackage, FlatGeobuf and GPX.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import shapely
import shapely.geometry

from aerofresh import limits
from aerofresh.errors import InputError
from aerofresh.io.readers import gis, headings
from aerofresh.io.readers.census import Window, WindowOf, check_size, check_text
from aerofresh.io.readers.files import Wanted, encoding_of, files_in, format_of, json_objects
from aerofresh.io.readers.kml import read_kml
from aerofresh.io.readers.table import Table, Unsuited, records_table
from aerofresh.scenario.geodesy import to_metres
from aerofresh.scenario.model import Floats
from aerofresh.scenario.wording import counted, listed

_DEGREES = "EPSG:4326"
_BYTES_PER_CORNER, _PROJECTED_AT_ONCE = 16, 20_000

T = TypeVar("T")


class Feature(NamedTuple):
    layer: str
    shape: Any  # shapely's, or None where it is missing or malformed
    properties: dict[str, Any]  # those that are wanted


class Map:
    """The features of some files. Of several files or layers, those whose name holds `preferred`, or else all.

    GDAL reads only the part of a layer that `window` returns.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        wanted: Wanted,
        preferred: str = "",
        window: WindowOf = lambda crs, bounds: None,
    ) -> None:
        self._wanted, self._preferred, self._window = wanted, preferred, window
        self.features: list[Feature] = []
        self.names: dict[str, bool] = {}  # of all properties, and whether each is wanted
        self.links: list[str] = []  # to other documents, which are not read
        self._systems: set[str | None] = set()
        self._extents: list[Any] = []  # of the layers that were read only in part
        readers = {"geojson": self._add_geojson, "kml": self._add_kml, "gdal": self._add_gdal}
        for path in self._chosen(paths, lambda own: own.stem):
            if (kind := format_of(path)) in readers or len(paths) == 1:
                if kind != "gdal":
                    check_text(path, wanted, window)
                with warnings.catch_warnings(action="ignore"):  # GDAL and shapely remark on what they convert or mend
                    readers.get(kind, self._add_geojson)(path)
        if len(self._systems) > 1:
            systems = listed(sorted(map(str, self._systems)))
            raise InputError(f"{paths[0].name} mixes the coordinate systems {systems}. Export all in one.")
        self.crs = next(iter(self._systems), _DEGREES)
        self.features = self._chosen(self.features, lambda feature: feature.layer)
        self.shapes = np.array([feature.shape for feature in self.features], object)
        xy, owners = shapely.get_coordinates(self.shapes, return_index=True)
        self.shapes[owners[~np.isfinite(xy).all(axis=1)]] = None
        self.bounds = shapely.total_bounds([None, *self.shapes, *self._extents])

    def _chosen(self, items: Sequence[T], name: Callable[[T], str]) -> list[T]:
        return [item for item in items if self._preferred in name(item).lower()] or list(items)

    def _kept(self, names: Iterable[str]) -> list[str]:
        for name in names:
            if name not in self.names and len(self.names) < limits.MAX_COLUMNS:
                self.names[name] = self._wanted.keeps(name)
        return [name for name in names if self.names.get(name)]

    def _feature(self, layer: str, one: dict[str, Any]) -> Feature:
        """From a feature or a bare geometry, as GeoJSON writes them."""
        geometry, shape = one.get("geometry", one), None
        with suppress(shapely.errors.ShapelyError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            if geometry["type"] == "Point":  # a GPS receiver may add a time to the height
                geometry["coordinates"] = geometry["coordinates"][:2]
            shape = shapely.geometry.shape(geometry)
        properties = {"feature id": one["id"]} if "id" in one else {}
        properties |= one["properties"] if isinstance(one.get("properties"), dict) else {}
        return Feature(layer, shape, {name: properties[name] for name in self._kept(properties)})

    def _add_geojson(self, path: Path) -> None:
        def parsed(one: dict[str, Any]) -> Any:  # a city's corners would take gigabytes as Python's lists
            return self._feature(layer, one) if one.get("type") == "Feature" else one

        layer, first = path.stem, len(self.features)
        for document in json_objects(path, encoding_of(path, self._wanted)[0], self._wanted.max_bytes, parsed):
            members = document.get("features") if isinstance(document, dict) else None
            for one in members if isinstance(members, list) else [document]:
                if isinstance(one, dict) and not {"type", "geometry"} <= one.keys():
                    one = self._feature(layer, one)
                if not isinstance(one, Feature):
                    number = len(self.features) - first + 1
                    raise InputError(f'Feature {number} of {path.name} lacks "type": "Feature", spelled exactly so.')
                self.features.append(one)
            match document:
                case {"crs": {"properties": {"name": str(name)}}} if not name.endswith(("CRS84", ":4326")):
                    self._systems.add(name)
                case _:
                    self._systems.add(_DEGREES)

    def _add_kml(self, path: Path) -> None:
        self._systems.add(_DEGREES)
        self.links += read_kml(path, self._wanted.max_bytes, lambda *one: self.features.append(self._feature(*one)))

    def _add_gdal(self, path: Path) -> None:
        pyogrio, sheet = gis.library("pyogrio"), self._wanted.sheet
        before = {key: pyogrio.get_gdal_config_option(key) for key in gis.OFFLINE}
        pyogrio.set_gdal_config_options(gis.OFFLINE)
        try:
            kinds = {name: kind for name, kind in pyogrio.list_layers(path.absolute()) if kind}
            # The other layers of a GPX file hold its routes and tracks.
            layers = ["waypoints"] if "track_points" in kinds else self._chosen(list(kinds), str)
            if not self._wanted.is_map:  # a table is one layer of points
                layers = [sheet] if sheet else [own for own in layers if re.search("Point|Unknown", kinds[own])]
                if len(layers) > 1 or not kinds.keys() >= set(layers):
                    key = f"{self._wanted.section}.sheet"
                    raise InputError(f"{path.name} has the layers {listed(kinds)}. Choose one with {key}.")
            for layer in layers:
                self._add_layer(pyogrio, path.absolute(), layer)
        except InputError:
            raise
        except (RuntimeError, ValueError, LookupError, shapely.errors.ShapelyError) as error:
            cause = str(error).split("; It might help")[0].rstrip(".")[:300]
            raise InputError(f"Cannot read {path.name}: {cause}. A shapefile needs its .shx and .dbf too.") from None
        finally:
            pyogrio.set_gdal_config_options(before)

    def _add_layer(self, pyogrio: Any, path: Path, layer: str) -> None:
        encoding, window, count, size = self._wanted.encoding, None, len(self.features), 0
        info = pyogrio.read_info(path, layer, encoding, force_total_bounds=True)
        if self._wanted.is_map and np.isfinite(info["total_bounds"] or np.nan).all():
            self._extents.append(shapely.box(*info["total_bounds"]))
            window = self._window(info["crs"], np.array(info["total_bounds"]))
            # The file may have any size, so it is measured before it is held in memory.
            with pyogrio.raw.open_arrow(path, layer, None, [], bbox=window, batch_size=999, use_pyarrow=True) as opened:
                for part in opened[1]:
                    count, size = count + len(part), size + part.nbytes
                    check_size(path.name, count, size // _BYTES_PER_CORNER, self._wanted)
        meta, _, blobs, fields = pyogrio.raw.read(
            path, layer, encoding, self._kept(info["fields"]), bbox=window, force_2d=True, datetime_as_string=True
        )
        rows = zip(shapely.from_wkb(blobs, on_invalid="fix"), *(field.tolist() for field in fields), strict=True)
        self.features += (Feature(layer, shape, dict(zip(meta["fields"], own, strict=True))) for shape, *own in rows)
        self._systems |= {info["crs"]} if len(blobs) or window else set()


def read_points(path: Path, wanted: Wanted) -> Table:
    """A row for each point, with a column for each axis and for each property."""
    source, whole = path.name, Map([path], wanted)
    word = "placemark" if format_of(path) == "kml" else "feature"
    notes = [f"Did not follow the links in {source}, to {listed(whole.links, 3)}."] if whole.links else []
    parts, owners = _parts(whole.shapes, np.arange(len(whole.shapes)))
    # A device is one point, whatever else is drawn with it. A feature with no shape is a device with no position.
    is_point = shapely.get_dimensions(parts) == 0
    is_point[is_point] = np.bincount(owners[is_point])[owners[is_point]] == 1
    if not is_point.any():
        raise Unsuited(" ".join([f"{source} has no points. Each device must be a {word} with a Point.", *notes]))
    xy, crs = shapely.get_coordinates(parts[is_point]), whole.crs
    places = {row: [np.nan] * 2 for row, shape in enumerate(whole.shapes) if shape is None}
    places |= zip(owners[is_point].tolist(), xy.tolist(), strict=True)
    if others := len(whole.shapes) - len(places):
        notes.append(f"Left out {counted(others, word)} of {source}: lines and areas are not devices.")
    if crs is None:
        crs = _DEGREES if not (np.abs(xy) > (180, 90)).any() and (xy % 1 > 0).any() else None
        taken = "longitude and latitude, which it looks like" if crs else "metres, unless devices.crs names one"
        notes.append(f"{source} names no coordinate system, so it is read as {taken}.")
    axes, crs = (("longitude", "latitude"), None) if crs == _DEGREES else (("x", "y"), crs)
    records = [
        (row + 1, whole.features[row].properties | dict(zip(axes, at, strict=True)))
        for row, at in sorted(places.items())
    ]
    filled = {name: None for _, own in records for name, value in own.items() if value is not None}
    # The shape is the position, whatever copies of it the properties hold.
    columns = [*axes, *(name for name in filled if not headings.roles_named([name], headings.POSITION_ROLES, ()))]
    return records_table(source, columns, lambda: records, row_word=word, notes=notes, crs=crs, captions=[path.stem])


class Shapes(NamedTuple):
    shapes: Any  # an array of shapely's points, lines and polygons
    properties: list[dict[str, Any]]  # for each shape
    names: list[str]  # of all properties, wanted or not
    extent: str  # where the file lies, for a message; empty if it has no shape
    left_out: list[str]  # what could not be read, for a message


def read_shapes(
    path: Path | str,
    wanted: Wanted,
    origin_deg: tuple[float, float] | None,
    stated_crs: str | None,
    box_m: Floats | None = None,
    preferred: str = "",
) -> Shapes:
    """Those that reach into the box. Without an origin, the file's numbers are kept."""

    def window(crs: str | None, bounds: Floats) -> Window:
        if origin_deg is None or box_m is None or not np.isfinite(bounds).all():
            return None
        lattice_m = np.stack(np.meshgrid(*np.linspace(box_m[0], box_m[1], 5).T), axis=-1).reshape(-1, 2)
        xy = gis.projected(lattice_m, origin_deg, gis.system_of(path, crs, stated_crs, bounds))
        # A window that holds all would only hide the features that have no shape.
        holds_all = (xy.min(axis=0) <= bounds[:2]).all() and (xy.max(axis=0) >= bounds[2:]).all()
        return (*xy.min(axis=0), *xy.max(axis=0)) if np.isfinite(xy).all() and not holds_all else None

    with files_in(gis.local_file(path, wanted.what), wanted) as paths:
        whole = Map(paths, wanted, preferred, window)
    corners, near, extent = shapely.get_num_coordinates(whole.shapes), np.arange(len(whole.shapes)), ""
    if box := window(whole.crs, whole.bounds):
        near = np.sort(shapely.STRtree(whole.shapes).query(shapely.box(*box)))
    check_size(str(path), len(near), corners[near].sum(), wanted)
    shapes, owners = _parts(whole.shapes[near], near)
    if origin_deg is not None and np.isfinite(whole.bounds).all():
        crs = gis.system_of(path, whole.crs, stated_crs, whole.bounds)
        extent = gis.extent(whole.bounds, crs)
        for first in range(0, len(shapes), _PROJECTED_AT_ONCE):
            some = shapes[first : first + _PROJECTED_AT_ONCE]  # a view, which changes in place
            xy_m = to_metres(gis.in_degrees(shapely.get_coordinates(some), crs), origin_deg)
            if not np.isfinite(xy_m).all():
                raise InputError(f"{path} has coordinates outside its coordinate system, {crs.name}. Export it again.")
            shapely.set_coordinates(some, xy_m)
    left_out = []
    if unreadable := int(np.count_nonzero(corners == 0)):
        left_out.append(f"{counted(unreadable, 'feature')} with a missing or malformed shape")
    if whole.links:
        left_out.append(f"{counted(len(whole.links), 'link')} to another file ({listed(whole.links, 3)})")
    return Shapes(shapes, [whole.features[owner].properties for owner in owners], list(whole.names), extent, left_out)


def _parts(shapes: Any, owners: Any) -> tuple[Any, Any]:
    """The single points, lines and polygons, each with its whole's owner."""
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, wholes = shapely.get_parts(shapes, return_index=True)
        owners = owners[wholes]
    is_shape = shapely.get_num_coordinates(shapes) > 0
    return shapes[is_shape], owners[is_shape]
