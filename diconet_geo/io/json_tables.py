"""Tables in JSON, JSON Lines and GeoJSON."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from .records import warn
from .source import Source
from .table import Table, padded

_GEOMETRIES = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon")
_GEOJSON = (*_GEOMETRIES, "Feature", "FeatureCollection", "GeometryCollection")


def load_json(source: Source) -> Any:
    """Return the document; for JSON Lines, the list of its lines' values."""
    is_lines = source.suffix in (".jsonl", ".ndjson") or source.options.format == "jsonl"
    source.has_lines = is_lines
    text, decoder, values, place = source.text.rstrip(), json.JSONDecoder(), [], 0
    try:
        while place < len(text):
            place += text[place].isspace()
            if not text[place].isspace():
                value, place = decoder.raw_decode(text, place)
                values.append(value)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not readable JSON: {error}") from None
    return values if is_lines or len(values) != 1 else values[0]


def json_table(document: Any) -> Table:
    """Return the table of a list of numbers, rows or objects, or of any layout of `to_json`."""
    first = document[0] if isinstance(document, list) and document else document
    if isinstance(first, dict) and first.get("type") in _GEOJSON:
        return _geojson_table(document if isinstance(document, list) else [document])
    if isinstance(document, dict):
        return _object_table(document)
    if not isinstance(document, list):
        raise ValueError(f"the JSON must hold a list or an object, found {document!r}")
    if document and all(isinstance(each, dict) for each in document):
        return Table.named(pd.DataFrame(document, dtype=object))
    rows = [each if isinstance(each, list) else [each] for each in document]
    is_named = bool(rows) and all(isinstance(cell, str) for cell in rows[0])
    return Table(padded(rows, range(1, len(rows) + 1)), None if is_named else False)


def _object_table(document: dict[str, Any]) -> Table:
    values = list(document.values())
    if isinstance(document.get("data"), list) and {"columns", "schema", "name"} & set(document):
        table = json_table(document["data"])
        if isinstance(names := document.get("columns"), list) and table.head:
            if len(names) != len(table.head[0][1]):
                raise ValueError(f"the JSON names {len(names)} columns, which its data lacks")
            table.header = list(map(str, names))
        return table
    if all(isinstance(each, dict) for each in values):
        frame = pd.DataFrame(document, dtype=object)
        outer, inner = (all(map(str.isdecimal, keys)) for keys in (frame.columns, frame.index))
        if outer == inner:
            warn('the outer keys are taken for columns; write orient="records" if they are rows')
        return Table.named(frame.T if outer and not inner else frame)
    if all(isinstance(each, list) for each in values) and len(set(map(len, values))) == 1:
        if not any(isinstance(cell, list | dict) for each in values for cell in each):
            return Table.named(pd.DataFrame(document, dtype=object))
        if len(values) == 1:
            return json_table(values[0])
    if not any(isinstance(each, list | dict) for each in values):
        return Table.named(pd.DataFrame({"key": list(document), "value": values}, dtype=object))
    raise ValueError(
        f"this JSON object is not one table: its keys are {', '.join(list(document)[:8])}; "
        "save the list of rows alone"
    )


def _geojson_table(objects: list[Any]) -> Table:
    """The points come first, and each feature's properties after them."""
    try:
        points = [point for each in objects for point in _points(each, {})]
        places = padded([place[:3] for place, _ in points])
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"it is not readable GeoJSON: {error!r}") from None
    places.columns = ["lon", "lat", "elevation"][: places.shape[1]]
    properties = pd.DataFrame([each for _, each in points], dtype=object)
    table = Table.named(pd.concat([places, properties], axis=1))
    table.coordinates = range(min(places.shape[1], 2))
    return table


def _points(item: Any, properties: dict[str, Any]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    kind = None if item is None else item["type"]
    if kind is None:
        yield [None, None], properties
    elif kind == "Feature":
        yield from _points(item["geometry"], item.get("properties") or {})
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for each in item["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _points(each, properties)
    elif kind in ("Point", "MultiPoint"):
        for place in [item["coordinates"]] if kind == "Point" else item["coordinates"]:
            yield list(place), properties
    else:
        raise ValueError(f"this GeoJSON holds a {kind}, and only points are read")
