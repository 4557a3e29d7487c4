"""How an instance's two columns give places on the globe, where its source says so.

A task with a `metric` finds this in the instance's `globe`.
"""

import re
from collections.abc import Iterable
from typing import Any

LON_LAT, LAT_LON = "lon,lat", "lat,lon"
#: Latitude first, each as degrees with the minutes after the point.
MINUTES = "lat,lon in degrees.minutes"
ADVICE = "these look like degrees: --metric haversine measures them on the globe"
OF_TSPLIB: dict[str | None, str] = {"GEO": MINUTES, "GEOM": LAT_LON}


def named(columns: Iterable[Any]) -> str | None:
    """Return the order that the names of two columns show, if they do."""
    words = [{*re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))} for name in columns]
    if len(words) != 2:
        return None
    is_lat, is_lon = (
        [any(word.lower() in names for word in each) for each in words]
        for names in (("lat", "latitude"), ("lon", "long", "lng", "longitude"))
    )
    lon_first, lat_first = is_lon[0] + is_lat[1], is_lat[0] + is_lon[1]
    return LON_LAT if lon_first > lat_first else LAT_LON if lat_first > lon_first else None
