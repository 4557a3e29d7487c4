"""Demands, capacity and vehicles: their checks, and the sites that the network gets."""

import math
from numbers import Real

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.arrays import as_matrix
from diconet_geo.engines.tours.costed import Costed
from diconet_geo.limits import Infeasible, whole_number
from diconet_geo.ops.kernels.shared_tours import Sites
from diconet_geo.tasks.tsp.ways import by_costs

#: A load may pass the capacity by this share, so that 0.1 and 0.2 fit in 0.3. Whole ones may not.
_ROUNDING = 1e-9
#: Sums of whole numbers are exact up to this.
_EXACT = 2**53


def check_loads(instance: Data) -> None:
    """Raise an error unless the vehicles can carry the demands, which become a float64 tensor."""
    size, capacity = len(instance.x), instance.capacity
    depot = whole_number("depot", instance.depot, 0, size - 1)
    demand = as_matrix(instance.demand, "demand", 1)[:, 0].astype(np.float64)
    if len(demand) != size:
        raise ValueError(
            f"demand must have an entry for each of the {size} rows, with 0 for the depot, "
            f"found {len(demand)}"
        )
    if isinstance(capacity, bool) or not isinstance(capacity, Real):
        raise TypeError(f"capacity must be a number, found {capacity!r}")
    if not 0 < float(capacity) < math.inf:
        raise ValueError(f"capacity must be a finite number above 0, found {capacity!r}")
    if demand[row := int(demand.argmin())] < 0:
        raise ValueError(f"demand must not be negative, found {demand[row]:.15g} in row {row}")
    if demand[depot]:
        raise ValueError(
            f"the depot, row {depot}, must have no demand, found {demand[depot]:.15g}; "
            "depot= or --depot names another row"
        )
    if demand[row := int(demand.argmax())] > capacity:
        raise Infeasible(
            f"row {row} has the demand {demand[row]:.15g}, which is above the capacity "
            f"{capacity:.15g}; split it over several rows"
        )
    instance.demand = torch.from_numpy(demand)
    if "vehicles" in instance:
        _check_vehicles(whole_number("vehicles", instance.vehicles, 1), demand, most_load(instance))


def _check_vehicles(vehicles: int, demand: np.ndarray, capacity: float) -> None:
    by_total, large = math.ceil(demand.sum() / capacity), int((2 * demand > capacity).sum())
    if vehicles < max(by_total, large):
        reason = f"{large} demands are each above half of the capacity"
        if by_total >= large:
            reason = f"the demands add up to {demand.sum():.15g}, and each carries {capacity:.8g}"
        raise Infeasible(
            f"vehicles={vehicles} is too few: {reason}; it takes at least {max(by_total, large)}"
        )


def most_load(instance: Data, rounding: float = _ROUNDING) -> float:
    """Return the most that a route's demands may add up to."""
    is_exact = instance.capacity < _EXACT and not (instance.demand.numpy() % 1).any()
    return float(instance.capacity) * (1 if is_exact else 1 + rounding)


def customers(instance: Data) -> Costed:
    """Return the depot and then the customers."""
    rows, values, legs = by_costs(instance, instance.depot)
    demand, capacity = instance.demand.numpy()[rows], most_load(instance, _ROUNDING / 2)
    unit = float(demand.sum() / max(len(rows) - 1, 1)) or capacity / len(rows)
    vehicles = min(int(instance.get("vehicles", len(rows))), len(rows))
    return Costed(values, rows, sites=Sites(legs, demand, capacity, unit, vehicles, has_depot=True))
