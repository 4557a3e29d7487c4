"""Graphs whose edges come from shared groups, such as exams that share a student."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from ..limits import Limits
from .records import Record, graph_record
from .source import Source

#: Members whose edges are made at a time, so that the limit stops a graph before it is built.
_BLOCK = 1024


def shared_groups(
    group: np.ndarray, member: np.ndarray, names: Sequence[str], limits: Limits
) -> Record:
    """Return the graph of the members `names`; an edge weighs as many groups as its ends share."""
    limits.enforce("elements", len(names))
    shape = (int(group.max(initial=0)) + 1, len(names))
    belongs = scipy.sparse.csr_array((np.ones(len(group)), (group, member)), shape)
    belongs.data[:] = 1  # a repeated row counts once
    largest = int(np.diff(belongs.indptr).max())
    limits.enforce("edges", largest * (largest - 1) // 2)
    by_member, edges, count = belongs.T.tocsr(), [np.zeros((3, 0), np.int64)], 0
    for first in range(0, len(names), _BLOCK):
        shared = scipy.sparse.triu(by_member[first : first + _BLOCK] @ belongs, first + 1)
        count += shared.nnz
        limits.enforce("edges", count)
        edges.append(np.stack([shared.row + first, shared.col, shared.data]).astype(np.int64))
    listed = np.hstack(edges)
    note = f"{len(names)} members in {len(np.unique(group))} groups"
    record = graph_record(listed[:2], names, listed[2], notes=[note])
    record.instance.grouped = True  # its answers are drawn as a timetable
    return record


def read_toronto(source: Source) -> Record:
    """Return the exams of a `.stu` file, in which each line lists the exams of one student."""
    students = [line.partition("#")[0].split() for line in source.text.split("\n")]
    for number, exams in enumerate(students, 1):
        if wrong := [exam for exam in exams if not exam.isdecimal()]:
            raise ValueError(f"line {number}: expected exam numbers, found {wrong[0][:40]!r}")
    taken = [exam for exams in students for exam in exams]
    names = {int(exam): exam for exam in reversed(taken)}  # 0001 and 1 are one exam
    place = {exam: i for i, exam in enumerate(sorted(names))}
    student = np.repeat(np.arange(len(students)), list(map(len, students)))
    member = np.array([place[int(exam)] for exam in taken], np.int64)
    return shared_groups(student, member, [names[exam] for exam in place], source.limits)
