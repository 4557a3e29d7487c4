"""Pictures of a tour or of routes, and of the fragments that they grew from."""

from typing import TYPE_CHECKING

from torch_geometric.data import Data

from diconet_geo import Solution
from diconet_geo.data.instances import PRECOMPUTED

from .metrics import LATITUDE_FIRST, SPHERICAL
from .ways import coordinates

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from diconet_geo.plots.places import Places


def draw(solution: Solution, ax: "Axes", depot: int | None = None) -> None:
    from diconet_geo.plots import routes  # matplotlib is slow to load

    places = _places(solution.instance)
    if depot is None:
        routes.draw_tour(ax, places, solution.answer, "ends" not in solution.instance)
    else:
        routes.draw_routes(ax, places, solution.routes, depot)


def draw_levels(solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
    from diconet_geo.plots import recursion

    recursion.draw_fragments(solution, figure, levels, _places(solution.instance))


def _places(instance: Data) -> "Places":
    from diconet_geo.plots import places, routes

    if instance.metric == PRECOMPUTED:
        return routes.places_by_cost(instance.x.numpy())
    if instance.metric in SPHERICAL:
        way = -1 if instance.metric in LATITUDE_FIRST else 1
        return places.Places(coordinates(instance).numpy()[:, ::way], ("longitude", "latitude"))
    found = places.places_of(instance)
    return places.Places(found.xy, found.axes)
