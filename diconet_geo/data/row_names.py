"""Which row a label stands for. Position decides only where there are no names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import Data

#: What may hold values under the names of their rows.
NAMED = (pd.Series, pd.DataFrame, Mapping)


@dataclass(frozen=True, eq=False)
class RowNames:
    """What may name an instance's rows: its table's index, and then each unused column."""

    keys: list[pd.Index]

    @classmethod
    def of_ids(cls, ids: Sequence[int], name: str) -> "RowNames":
        return cls([pd.RangeIndex(len(ids)), pd.Index(ids, name=name)])


def is_unnamed(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def names_of(instance: Data) -> list[pd.Index]:
    """Return what may name an instance's rows. A graph's vertices have at least their numbers."""
    if "nodes" in instance:
        return [pd.Index(list(instance.nodes), dtype=object, tupleize_cols=False)]
    if "row_names" in instance:
        return instance.row_names.keys
    return [pd.RangeIndex(instance.num_nodes)] if "edge_index" in instance else []


def rows_named(labels: Iterable[Any], names: Iterable[Any]) -> list[int | None]:
    """Return the row of each label. A file names its rows as text, so spellings match too."""
    row_of: dict[Any, int] = {name: row for row, name in enumerate(names)}
    row_of = {str(name): row for name, row in row_of.items()} | row_of
    return [row_of.get(label, row_of.get(str(label))) for label in labels]


def key_for(index: pd.Index, keys: Sequence[pd.Index]) -> pd.Index:
    """Return the one of `keys` that has the name of `index`, or else the most of its labels."""
    same = [key for key in keys if index.name is not None and key.name == index.name]
    if not same and index.equals(keys[0]):
        return keys[0]
    fitting = same or [keys[0], *(key for key in keys[1:] if key.is_unique)]
    if len(fitting) == 1:
        return fitting[0]
    return max(fitting, key=lambda key: len({*rows_named(index, key)} - {None}))


def in_row_order(given: Any, name: str, keys: Sequence[pd.Index]) -> Any:
    """Return a Series, a DataFrame or a dict as an array in the order of the rows.

    `keys` are `names_of` the instance. Anything else is in that order already.
    """
    if not isinstance(given, NAMED):
        return given
    given = pd.Series(given) if isinstance(given, Mapping) else given
    index, values = given.index, given.to_numpy()
    if not keys and by_number(given) is not given:
        raise ValueError(
            f"the index of {name} numbers the rows in another order, and the input has no index "
            f"to match; pass {name}.sort_index() to go by it, or {name}.to_numpy() not to"
        )
    if not keys or index.equals(key := key_for(index, keys)):
        return values
    rows = rows_named(index, key)
    if len(rows) == len(key) == len({*rows} - {None}):
        return values[np.argsort(np.array(rows))]
    has_no_names = key is keys[0] and is_unnamed(key) and {*rows} == {None}
    if is_unnamed(index) or has_no_names:
        return values
    if None in rows:
        fault = f"names {index[rows.index(None)]!r}, which the instance does not have"
    elif index.has_duplicates:
        fault = f"names {index[index.duplicated()][0]!r} twice"
    else:
        fault = f"gives nothing for {key[min({*range(len(key))} - {*rows})]!r}"
    raise ValueError(f"{name} {fault}; to go by position instead, pass {name}.to_numpy()")


def by_number(given: Any) -> Any:
    """Return a Series or a DataFrame sorted by its index, if that numbers its rows from 0."""
    if isinstance(given, pd.Series | pd.DataFrame) and given.index.dtype.kind in "iu":
        ordered = given.sort_index()
        is_shuffled = not given.index.is_monotonic_increasing
        return ordered if is_shuffled and is_unnamed(ordered.index) else given
    return given
