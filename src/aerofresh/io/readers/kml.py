"""The placemarks of KML or KMZ, as GeoJSON would write them. GDAL picks the wrong documents of a KMZ."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from zipfile import is_zipfile

from aerofresh.errors import InputError
from aerofresh.io.readers.files import BLOCK_BYTES, check_shape_size, open_zip

Keep = Callable[[str, dict[str, Any]], None]  # takes the name of a placemark's folder, and the placemark


def read_kml(path: Path, max_bytes: int, keep: Keep) -> list[str]:
    """Returns the links that it did not follow. A KMZ is its main document, and those in it that this links to."""
    if not is_zipfile(path):
        return _parse(path.name, path.open("rb"), keep)
    with open_zip(path, max_bytes) as archive:
        members, unread = [name for name in archive.namelist() if name.lower().endswith(".kml")], []
        documents = sorted(members, key=lambda name: (name != "doc.kml", name.count("/")))[:1]
        for name in documents:
            for link in _parse(path.name, archive.open(name), keep):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(link)))
                if target not in members:
                    unread.append(link)
                elif target not in documents:
                    documents.append(target)
    return unread


def _parse(source: str, document: IO[bytes], keep: Keep) -> list[str]:
    """Without namespaces, since ArcGIS uses a prefix that it never declares. Returns the document's links."""
    builder, parser, parents = TreeBuilder(), expat.ParserCreate(), [Element("")]

    def end(tag: str) -> None:
        builder.end(tag := tag.rpartition(":")[2])
        element = parents.pop()
        check_shape_size(source, len(element.text or ""))
        if tag == "Placemark":
            folder = next((child.text for child in parents[-1][:5] if child.tag == "name"), "")
            keep(folder or "", _feature(element))
            del parents[-1][-1:]  # a city's whole tree would take gigabytes

    parser.StartElementHandler = lambda tag, fields: parents.append(builder.start(tag.rpartition(":")[2], fields))
    parser.EndElementHandler, parser.CharacterDataHandler, parser.buffer_text = end, builder.data, True
    try:
        with document:
            parser.Parse(document.read(BLOCK_BYTES).lstrip())
            parser.ParseFile(document)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{source} is not valid KML: {error}. Export it again.") from None
    return [link.text.strip() for link in builder.close().iterfind(".//NetworkLink//href") if link.text]


def _feature(placemark: Element) -> dict[str, Any]:
    properties = {"name": placemark.findtext("name")}
    properties |= {field.get("name", ""): field.findtext("value") for field in placemark.iter("Data")}
    properties |= {field.get("name", ""): field.text for field in placemark.iter("SimpleData")}
    parts: list[dict[str, Any]] = []
    for element in (child for parent in (placemark, *placemark.iter("MultiGeometry")) for child in parent):
        if element.tag == "Polygon":
            rings = [*element.iterfind("outerBoundaryIs/*"), *element.iterfind("innerBoundaryIs/*")]
            parts.append({"type": "Polygon", "coordinates": list(map(_corners, rings))})
        elif element.tag == "Point":
            parts.append({"type": "Point", "coordinates": next(iter(_corners(element)), [])})
        elif element.tag in ("LineString", "LinearRing"):
            parts.append({"type": "LineString", "coordinates": _corners(element)})
    geometry = parts[0] if len(parts) == 1 else {"type": "GeometryCollection", "geometries": parts}
    return {"geometry": geometry, "properties": properties}


def _corners(element: Element) -> list[list[str]]:
    """A corner of over three numbers has decimal commas, and is left without any."""
    text = re.sub(r"\s*,\s*", ",", element.findtext("coordinates", ""))
    return [corner.split(",")[:2] if corner.count(",") < 3 else [] for corner in text.split()]
