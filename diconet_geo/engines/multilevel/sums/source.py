"""Where a graph task's terms come from."""

from torch_geometric.data import Data

from ....data.elements import Costs
from .checking import checked
from .declared import Summed, declared_costs, declares
from .inferred import InferredSum
from .probing import NoSum


class CostSum:
    """Gives the terms of a partition's cost, unless there is an `obstacle`."""

    def __init__(self, task: Summed, parts_argument: str | None) -> None:
        self._task, self._parts_argument = task, parts_argument
        self._inferred: list[InferredSum] = []
        #: Why the cost is not taken for a sum, or `None`.
        self.obstacle: str | None = None
        if not task.graph or not task.attributes:
            self.obstacle = "the instances are not weighted graphs"
        elif not declares(task):
            try:
                self._inferred_for(max(task.part_count(task.probe), 2))
            except NoSum as error:
                self.obstacle = str(error)

    def __call__(self, instance: Data) -> Costs:
        """Return the terms, in the sense of `cost`, and if they were inferred up to a factor."""
        if declares(self._task):
            return declared_costs(self._task, instance)
        parts = self._task.part_count(instance)
        if parts == 1:
            return 0 * instance.edge_weight.numpy(), None
        try:
            inferred = self._inferred_for(parts)(instance)
        except NoSum as error:
            raise ValueError(
                f"with {parts} parts {error}; declare edge_costs and node_costs, "
                'or use recipe="bisection"'
            ) from error
        return checked(self._task, instance, inferred)

    def _inferred_for(self, parts: int) -> InferredSum:
        if not self._inferred:
            self._inferred.append(InferredSum(self._task))
        if not any(each.covers(parts) for each in self._inferred):
            assert self._parts_argument is not None
            self._inferred.append(InferredSum(self._task, **{self._parts_argument: parts}))
        return next(each for each in self._inferred if each.covers(parts))
