"""Sets of vertices: the groups of a cost or a constraint, and the nets of a hypergraph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.hypergraph_data import HyperGraphData

from ..arrays import as_matrix
from ..limits import Infeasible, Limits, whole_number
from .row_names import by_number

METRICS = ("cut", "km1")
_EDGE_NAMES = ("edge_index", "edge_weight", "edge_attr")


@dataclass(frozen=True)
class NetList:
    """`P` distinct pins, by ascending net: each one's `net` and vertex `pin`; `weight` is `[H]`."""

    net: np.ndarray
    pin: np.ndarray
    weight: np.ndarray

    def cost(self, labels: np.ndarray, metric: str) -> float:
        bound = int(labels.max(initial=0)) + 1
        touched = np.unique(self.net * bound + labels[self.pin]) // bound
        others = (np.bincount(touched, minlength=len(self.weight)) - 1).clip(0)
        return float(self.weight @ (others if metric == "km1" else others > 0))


def is_hypergraph(value: Any) -> bool:
    return isinstance(value, HyperGraphData)


def nets_of(instance: Data) -> NetList | None:
    """Return the nets that `with_nets` gave the instance, if it did."""
    nets = instance.get("nets")
    return nets if isinstance(nets, NetList) else None


def with_nets(hypergraph: HyperGraphData, limits: Limits) -> Data:
    """Return a `Data` with no edges, the hypergraph's other attributes, and its `nets`."""
    index = torch.as_tensor(hypergraph.get("edge_index", [[], []]), device="cpu").numpy()
    if index.ndim != 2 or len(index) != 2 or (index.size and index.dtype.kind not in "iu"):
        raise ValueError(
            "a hypergraph's edge_index must be integers of shape [2, P], vertices above "
            f"hyperedges, found {index.dtype} {list(index.shape)}"
        )
    limits.enforce("edges", index.shape[1])
    pin, net = index.astype(np.int64)
    n = _vertex_count(hypergraph, pin)
    limits.enforce("elements", n)
    limits.enforce("edges", count := int(net.max(initial=-1)) + 1)
    if index.size and (index.min() < 0 or pin.max() >= n):
        raise ValueError(
            f"edge_index must name vertices 0 to {n - 1} and hyperedges from 0, found vertices "
            f"{pin.min()} to {pin.max()} and hyperedges from {net.min()}"
        )
    keys = np.unique(net * n + pin)
    nets = NetList(keys // max(n, 1), keys % max(n, 1), _net_weights(hypergraph, count))
    others = {name: own for name, own in hypergraph.items() if name not in _EDGE_NAMES}
    none = torch.zeros(2, 0, dtype=torch.long, device="cpu")
    return Data(**others | {"edge_index": none, "num_nodes": n, "nets": nets})


def _vertex_count(hypergraph: HyperGraphData, pin: np.ndarray) -> int:
    stated = hypergraph.to_dict()
    rows = [len(stated[name]) for name in ("x", "pos", "node_weight") if name in stated]
    return int(stated.get("num_nodes", rows[0] if rows else pin.max(initial=-1) + 1))


def _net_weights(hypergraph: HyperGraphData, count: int) -> np.ndarray:
    """`edge_weight`, or a one-column `edge_attr`. Hyperedges at the end may have no pins."""
    given = hypergraph.get("edge_weight")
    if given is None and (attr := hypergraph.get("edge_attr")) is not None:
        given = attr if as_matrix(attr, "edge_attr").shape[1] == 1 else None
    if given is None:
        return np.ones(count)
    weight = as_matrix(by_number(given), "edge_weight", 1)[:, 0].astype(np.float64)
    is_by_pin = count < len(weight) == hypergraph.edge_index.shape[1]
    if len(weight) < count or is_by_pin or weight.min(initial=0) < 0:
        raise ValueError(
            f"edge_weight must hold a number, 0 or more, for each of the {count} hyperedges, "
            f"found {len(weight)} with a least of {weight.min(initial=np.inf):g}"
        )
    return weight


#: A count may miss a bound by this share of its members' total weight, which is rounding.
_ROUNDING = 1e-12
_MOST_GROUPS = 100_000_000


@dataclass(frozen=True, eq=False)
class Groups:
    """Each group counts its members that have a given label, and wants that within its bounds.

    Attributes:
        member, group: `[P]`, one entry for each membership. Groups are numbered from 0.
        label, weight: one number or `[P]`: the label that counts, and for how much.
        least, most: one number or `[G]`; `None` for no bound.
        penalty: one number or `[G]`, paid for each unit by which a count leaves its bounds. With
            `None`, or where it is infinite, the bounds are hard, and part of `valid`.
        num_groups: `G`. Without it or a `[G]` above, the last group is the last with a member, so
            give it wherever a group may have none.
    """

    member: Any
    group: Any
    label: Any = 1
    weight: Any = 1
    least: Any = None
    most: Any = None
    penalty: Any = None
    num_groups: int | None = None


@dataclass(frozen=True, eq=False)
class GroupTerms:
    """Checked `Groups`, spelt out in arrays. An absent bound or penalty is infinite."""

    member: np.ndarray
    group: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    least: np.ndarray
    most: np.ndarray
    penalty: np.ndarray

    @classmethod
    def of(cls, given: Any, elements: int, parts: int) -> "GroupTerms":
        """Return one `Groups`, or a list of them whose groups are numbered on; or say why not."""
        listed = [given] if isinstance(given, Groups) else given
        if not (isinstance(listed, Sequence) and all(isinstance(g, Groups) for g in listed)):
            raise TypeError(f"expected Groups or a list of them, found {type(given).__name__}")
        columns = [_columns(each, elements, parts) for each in listed or [_NO_GROUPS]]
        first = 0
        for own in columns:
            own["group"], first = own["group"] + first, first + len(own["least"])
        return cls(**{name: np.concatenate([own[name] for own in columns]) for name in columns[0]})

    @cached_property
    def is_hard(self) -> np.ndarray:
        return np.isinf(self.penalty)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Return `[G]`: the sum of `values` `[P]` over each group's memberships."""
        return np.bincount(self.group, values, len(self.least))

    def counts(self, labels: np.ndarray) -> np.ndarray:
        return self.totals(self.weight * (labels[self.member] == self.label))

    def missed(self, labels: np.ndarray) -> np.ndarray:
        """Return `[G]`: by how much each count leaves its bounds."""
        return self._beyond(self.counts(labels))

    def costs(self, count: np.ndarray) -> np.ndarray:
        """Return what each `count` `[..., G]` pays, which is infinite if it breaks a hard bound."""
        missed = self._beyond(count)
        return np.multiply(missed, self.penalty, out=missed, where=missed > 0)

    def _beyond(self, count: np.ndarray) -> np.ndarray:
        missed = np.abs(count - count.clip(self.least, self.most))
        return missed * (missed > self._noise)

    @cached_property
    def _noise(self) -> np.ndarray:
        return _ROUNDING * self.totals(np.abs(self.weight))

    def paid(self, labels: np.ndarray) -> float:
        """Return the sum of the penalties."""
        return float(self.missed(labels)[~self.is_hard] @ self.penalty[~self.is_hard])

    def violation(self, labels: np.ndarray) -> str | None:
        """Return the hard bounds that `labels` break, if any."""
        broken = np.flatnonzero(self.is_hard & (self.missed(labels) > 0))
        if not len(broken):
            return None
        group, count = broken[0], self.counts(labels)[broken[0]]
        others = f" ({len(broken)} groups are out of bounds)" * (len(broken) > 1)
        return (
            f"group {group} counts {count:g}, and must count {self._wanted(group, count)}{others}"
        )

    def require_possible(self) -> None:
        """Raise `Infeasible` if some hard group is out of bounds whatever its members do."""
        lowest, highest = self.totals(self.weight.clip(max=0)), self.totals(self.weight.clip(0))
        is_short, is_over = highest + self._noise < self.least, lowest - self._noise > self.most
        for group in np.flatnonzero(self.is_hard & (is_short | is_over))[:1]:
            nearest = highest[group] if is_short[group] else lowest[group]
            raise Infeasible(
                f"group {group} must count {self._wanted(group, nearest)}, and its members "
                f"can come no nearer than {nearest:g}; give it a penalty, or other bounds"
            )

    def _wanted(self, group: int, count: float) -> str:
        least, most = self.least[group], self.most[group]
        return f"at least {least:g}" if count < least else f"at most {most:g}"


_NO_GROUPS = Groups([], [], least=0)


def _columns(groups: Groups, elements: int, parts: int) -> dict[str, np.ndarray]:
    if groups.least is None and groups.most is None:
        raise ValueError("Groups need least, most or both, found neither")
    size = len(groups.member)
    member = _whole("member", groups.member, size, elements)
    per_group = {
        name: _numbers(name, absent if value is None else by_number(value))
        for name, value, absent in (
            ("least", groups.least, -np.inf),
            ("most", groups.most, np.inf),
            ("penalty", groups.penalty, np.inf),
        )
    }
    count = next((len(each) for each in per_group.values() if each.ndim), None)
    if groups.num_groups is not None:
        count = whole_number("num_groups", groups.num_groups, 0, _MOST_GROUPS)
    group = _whole("group", groups.group, size, _MOST_GROUPS if count is None else count)
    count = int(group.max(initial=-1)) + 1 if count is None else count
    found = {name: _spread(name, value, count, "group") for name, value in per_group.items()}
    weight = _spread("weight", _numbers("weight", groups.weight), size, "membership")
    if not np.isfinite(weight).all() or (found["penalty"] < 0).any():
        raise ValueError("the weights of Groups must be finite, and their penalties 0 or more")
    is_empty = (found["least"] > found["most"]) | np.isposinf(found["least"])
    for own in np.flatnonzero(is_empty | np.isneginf(found["most"]))[:1]:
        raise ValueError(
            f"no count is at least {found['least'][own]:g} and at most {found['most'][own]:g}, "
            f"as group {own} asks"
        )
    label = _whole("label", groups.label, size, parts)
    return {"member": member, "group": group, "label": label, "weight": weight, **found}


def _numbers(name: str, value: Any) -> np.ndarray:
    value = value.numpy(force=True) if isinstance(value, Tensor) else value
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biuf" or np.isnan(numbers).any():
        found = "NaN" if numbers.dtype.kind == "f" else numbers.dtype
        raise ValueError(f"the {name} of Groups must be numbers, found {found}")
    return numbers.astype(np.float64)


def _spread(name: str, numbers: np.ndarray, size: int, unit: str) -> np.ndarray:
    if numbers.shape not in ((), (size,)):
        raise ValueError(
            f"the {name} of Groups must be one number, or one for each {unit} ({size}), "
            f"found shape {list(numbers.shape)}"
        )
    return np.broadcast_to(numbers, (size,))


def _whole(name: str, value: Any, size: int, end: int) -> np.ndarray:
    numbers = np.asarray(value.numpy(force=True) if isinstance(value, Tensor) else value)
    if numbers.dtype == np.int64 and numbers.min(initial=0) >= 0 and numbers.max(initial=0) < end:
        return _spread(name, numbers, size, "membership")
    numbers = _spread(name, _numbers(name, numbers), size, "membership")
    if len(wrong := numbers[(numbers < 0) | (numbers >= end) | (numbers != numbers.round())]):
        raise ValueError(
            f"the {name} of Groups must be whole numbers from 0 to {end - 1}, found {wrong[0]:g}"
        )
    return numbers.astype(np.int64)
