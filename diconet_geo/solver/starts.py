"""Answers from elsewhere, as the start of passes."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor
from torch_geometric.data import Data

from ..data.row_names import in_row_order, is_unnamed, key_for, names_of, rows_named
from .engine import Engine, has_routes, judge
from .resplit import Resplit
from .solution import Solution


def checked_start(
    engine: Engine, resplit: type[Resplit] | None, instance: Data, start: Any
) -> np.ndarray:
    """Return `start` as a valid answer: from a `Solution`, its `to_dict()`, labels or indices."""
    task, kind = engine.task, engine.merge.answer
    if isinstance(start, pd.Series):
        start = _from_series(instance, start, kind, engine.merge.ordered)
    if has_routes(routing := task):
        start = routing.start_from(instance, start)
    elif task.arrangement:
        start = task.arrangement.start_from(instance, start)
    answer = _whole_numbers(_listed(instance, start, kind), kind)
    if kind == "indices" and not engine.merge.ordered:
        answer = np.sort(answer)
    problem = task.check_form(instance, answer, kind)
    if problem is None:
        answer = answer if resplit is None else resplit.adopted(instance, answer)
        if not has_routes(routing):  # their search repairs a start
            problem, _ = judge(task, instance, answer, kind)
    if problem is not None:
        raise ValueError(f"start is not a valid answer: {problem}")
    return answer


def _from_series(instance: Data, start: pd.Series, kind: str, is_ordered: bool) -> Any:
    """Labels go by the index. An order is a list of names, or gives each name its place."""
    keys = names_of(instance)
    if kind == "labels":
        return in_row_order(start, "start", keys)
    if is_unnamed(start.index) and start.dtype.kind in "biuf":
        return start.to_numpy()
    if not keys or (start.dtype.kind in "biuf" and start.index.dtype.kind in "iu"):
        raise ValueError(
            "start is a Series that may list rows, or give each row its place; pass "
            "start.to_numpy() for the former, or start.to_dict() for the latter"
        )
    if start.dtype.kind in "biuf":
        listed = start[start >= 0].sort_values() if is_ordered else start[start > 0]
        start = listed.index.to_series()
    rows = rows_named(start, key_for(pd.Index(start), keys))
    if None in rows:
        stranger = start.iloc[rows.index(None)]
        raise ValueError(f"start names {stranger!r}, which the instance does not have")
    return rows


def _listed(instance: Data, start: Any, kind: str) -> Any:
    names = getattr(instance, "nodes", range(instance.num_nodes))
    if isinstance(start, Solution):
        if start.lists_rows != (kind == "indices"):
            raise ValueError(f"start must hold {kind}, found a solution of {start.task.name}")
        is_named = "nodes" in instance and "nodes" in start.instance
        start = start.to_dict() if is_named else start.answer
    if not isinstance(start, Mapping | Set):
        return start.numpy(force=True) if isinstance(start, Tensor) else start
    row_of = {name: row for row, name in enumerate(names)}
    if strangers := [name for name in start if name not in row_of]:
        raise ValueError(f"start names {strangers[0]!r}, which the instance does not have")
    if kind == "indices":
        ranked = sorted(start, key=start.__getitem__) if isinstance(start, Mapping) else start
        return [row_of[name] for name in ranked]
    if not isinstance(start, Mapping):
        raise TypeError("start must give labels, found a set")
    if missing := [name for name in names if name not in start]:
        raise ValueError(f"start gives no label for {missing[0]!r}")
    return [start[name] for name in names]


def _whole_numbers(start: Any, kind: str) -> np.ndarray:
    try:
        values = np.asarray(start)
    except ValueError:  # rows of unequal length
        values = np.asarray(start, object)
    if values.dtype == bool and kind == "indices":
        raise TypeError("start must list indices, found a mask; np.flatnonzero turns it into them")
    is_whole = values.dtype.kind in "biu" or (
        values.dtype.kind == "f" and (np.abs(values) < 2.0**63).all() and (values % 1 == 0).all()
    )
    if values.ndim != 1 or not is_whole:
        raise TypeError(
            f"start must be a Solution, or {kind} as a 1-D array of whole numbers, "
            f"found {values.dtype} of shape {list(values.shape)}"
        )
    return values.astype(np.int64)
