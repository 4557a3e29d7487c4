"""The merges that grow tours and routes: the ends of fragments point at each other, all at once."""

import torch

from ...core.layers import Builder
from ...core.merge import Answers, Merge
from ...core.options import Option
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.kernels.shared_tours import JoinSchedule
from ...ops.link_network import EndNetwork
from ...ops.segments import Segments
from ...settings import Settings

#: With no network: the weight of a link's saving, against the schedule's noise.
_SAVINGS_ALONE = 2.0
#: With no recursion, handshakes go on until no link is left.
_ENDLESS = 1 << 30


class Chain(Merge):
    """Joins the points of a plane into one tour, or into one path between two given ends.

    The subtrees of a level are paths. A GNN scores the links between their open ends, the surest
    are joined, and the smaller problem is scored again. It goes with the rule `BottomUp`.
    """

    taught = True
    pooled = Option[bool]()
    #: The number of nearest open ends that each open end is linked to.
    neighbours = Option(6, 2, 64)
    #: The control with no network: links are scored by their length, or by what they save.
    by_length = Option(False)
    #: Off for the control with no recursion: all that can be joined is, on the first scores.
    rescore = Option(True)
    #: Whether `network` sees costs and loads, in place of a plane.
    by_cost = False
    #: In a plane. Nothing takes the first merge back, so it goes more slowly than a pass.
    first_schedule = JoinSchedule(share=0.1, noise=0.1, sure=4.0)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.network = EndNetwork(settings.merge_width, settings.layers, self.by_cost, self.pooled)

    def network_for(self, by_cost: bool) -> EndNetwork:
        """Return the network for a plane, or for costs."""
        if by_cost != self.by_cost:
            raise ValueError(
                "this model knows only points in a plane, and paths with both ends given; "
                "the shipped one also takes matrices, more coordinates and free ends"
            )
        return self.network

    def adapted(self, schedule: JoinSchedule) -> JoinSchedule:
        """Return `schedule` as the options change it."""
        schedule = schedule._replace(neighbours=self.neighbours)
        if self.by_length:
            savings = schedule.savings or _SAVINGS_ALONE
            schedule = schedule._replace(by_network=False, savings=savings, sure=torch.inf)
        return schedule if self.rescore else schedule._replace(sure=-torch.inf, turns=_ENDLESS)

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        """The tags are places in the answer. Those that none has are the first element's."""
        instances = run.batch.instances
        answers = Segments(instances.max(hierarchy.tag.double()).long() + 1)
        places = hierarchy.tag + instances.spread(answers.ptr[:-1])
        depots = answers.spread(instances.ptr[:-1])
        return Answers(depots.scatter(0, places, hierarchy.order), answers)


class RouteChain(Chain):
    """`Chain` on costs and loads: joins must fit the capacity, and other ends take the depot."""

    by_cost = True


class TourChain(Chain):
    """`Chain`, with a second network for tours that are known only by their costs."""

    cost_layers = Option(3, 1, 32)
    #: With a small network, passes mend a first answer faster than a slow merge improves it.
    first_schedule = JoinSchedule(share=0.5, noise=0.1, sure=2.0)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.cost_network = EndNetwork(settings.merge_width, self.cost_layers, True, self.pooled)

    def network_for(self, by_cost: bool) -> EndNetwork:
        return self.cost_network if by_cost else self.network
