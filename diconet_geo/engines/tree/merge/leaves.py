"""The merges with nothing to learn: they read the answer off the leaves."""

from ....core.merge import Answers, Merge, also_takes_forest, labelled
from ....core.run import Run
from ....data.constraints import FREE
from ....data.hierarchy import Hierarchy
from ....ops.segments import Segments, positions_of
from ...multilevel.graphs import constraints_alone
from ...multilevel.projection import projected


class Concatenate(Merge):
    """The answer is the order of the leaves, as in quicksort."""

    @also_takes_forest
    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        return Answers(hierarchy.order, run.batch.instances)


class Collect(Merge):
    """The answer is the elements of the leaves tagged 1."""

    ordered = False
    collects = True

    @also_takes_forest
    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        chosen = hierarchy.tag == 1
        counts = run.batch.instances.sum(chosen)
        return Answers(hierarchy.order[positions_of(chosen)], Segments(counts))


class Label(Merge):
    """The answer labels each element with its leaf's tag, projected onto any pins and bounds."""

    answer = "labels"

    @also_takes_forest
    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        answers = labelled(hierarchy, run, hierarchy.tag)
        rules = [each.constraints for each in run.batch.members]
        if not any(each is not None and each.is_asked_for for each in rules):
            return answers
        graph, labels = constraints_alone(run.batch), answers.values
        if graph.pinned is not None:
            labels = labels.where(graph.pinned == FREE, graph.pinned)
        return Answers(projected(graph, labels), answers.segments)


class LabelLeaves(Merge):
    """The answer labels each element with its leaf's number."""

    answer = "labels"

    @also_takes_forest
    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        leaves, by_instance = hierarchy.leaves()
        return labelled(hierarchy, run, leaves.spread(by_instance.ranges(0 * by_instance.sizes)))
