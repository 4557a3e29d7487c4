"""Unions of an answer's labels: forming them, and taking their new labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Relabelling(NamedTuple):
    """New `labels`, from 0, for a union's elements at `positions`; no more labels than it had."""

    gain: Any
    positions: np.ndarray
    labels: np.ndarray


def rows_by_label(labels: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """Return the ascending positions of each label's elements, for at least `count` labels."""
    return np.split(labels.argsort(kind="stable"), np.bincount(labels, None, count).cumsum()[:-1])


def joined(count: int, links: np.ndarray, size: int) -> list[list[int]]:
    """Return the labels below `count` in unions of up to `size`, joined along `links` in turn."""
    union_of = [[label] for label in range(count)]
    for a, b in links.tolist():
        if union_of[a] is not union_of[b] and len(both := union_of[a] + union_of[b]) <= size:
            for label in both:
                union_of[label] = both
    return [union for label, union in enumerate(union_of) if union[0] == label]


def relabelled(labels: np.ndarray, offers: Sequence[Relabelling]) -> np.ndarray:
    """Return `labels` after each offer that shares no label with a better one that was taken."""
    after, is_spent = labels.copy(), np.zeros(labels.max() + 1, bool)
    for offer in sorted(offers, key=lambda each: each.gain, reverse=True):
        union = np.unique(labels[offer.positions])
        if not is_spent[union].any():
            after[offer.positions], is_spent[union] = union[offer.labels], True
    return after
