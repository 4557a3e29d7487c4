"""Tabu search over independent sets, in which a network chooses the moves, and how it learns."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from ...base.seeding import MOST_SEED
from ...core.networks import Builder
from ...core.parts import NO_SPLIT_NETWORK, Option, Rule
from ...core.run import Run
from ...data.cells import Cells, Elements
from ...data.hierarchy import UNCUT, Hierarchy
from ...ops.dispatch import arrays, side_by_side
from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from ...ops.shared import Weights
from ...solver.resplit import Resplit
from ...training import Evolution, Loss
from . import shared
from .networks import MoveNetwork, Perceptron, for_kernel

# Growing full independent sets further: a small network lets a vertex in, and others give way.


class SearchState(NamedTuple):
    """Where the moves of `B` instances have led.

    Attributes:
        last, best: `[N]`, the labels in the end, and the latest with least weight out.
        cost: `[B]`, the mean over the steps of the least weight out, and a little of the present.
        computed: `[B]`, the number of scores.
    """

    last: Tensor
    best: Tensor
    cost: Tensor
    computed: Tensor


def tabu_search(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    labels: Tensor,
    sets: Tensor,
    steps: int,
    seed: Tensor,
    weight: Tensor | None = None,
) -> SearchState:
    """Make up to `steps` moves in each instance, until no vertex is `OUT`.

    `labels` `[N]` gives `sets` `[B]` independent sets; an instance with none stands still. A move
    puts a vertex that is out into a set, and evicts its neighbours there. The network makes every
    move, among those that lose little `weight` `[N]`, which is about 1 for a usual vertex.
    The search is sequential, so it runs on the host whatever the device.
    """
    weight = torch.ones_like(labels, dtype=torch.float32) if weight is None else weight
    from . import set_kernels as kernel

    starts, work = for_kernel(instances, edges.by_source.ptr)
    first_edge, target, counts, seeds = arrays(edges.by_source.ptr, edges.target, sets, seed)
    columns = arrays(weight, labels.clone(), labels.clone())
    cost, computed = np.zeros(instances.count), np.zeros(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in start + np.flatnonzero(counts[start:stop]):
            first, end = starts[each : each + 2]
            own = counts[each], steps, seeds[each], *(column[first:end] for column in columns)
            found = kernel.tabu_search(first_edge, target, first, end, weights, *own)
            cost[each], computed[each] = found

    side_by_side(job, work + shared.MOST_MOVES * steps * np.arange(len(work)))
    found = *columns[1:], cost, computed
    return SearchState(*(torch.from_numpy(each).to(labels.device) for each in found))


# Rules whose sets one small network grows and another improves, and how the two learn.


#: Costs of walks that differ by less than about this teach little.
_LEAST_SPREAD = 0.1
#: The first step of training walks this share of `training_moves`, and the last step all.
_FIRST_SHARE = 0.05


class TabuRule(Rule):
    """Its network has two perceptrons: `grow` for the first answer, and `exchange` for passes."""

    owns_network = takes_guide = True

    @abstractmethod
    def grower(self) -> Perceptron:
        """Build the network that grows a set."""

    @abstractmethod
    def unfinished(self, run: Run, moves: int) -> tuple[Tensor, Tensor]:
        """Return `labels` and `sets` for `walk` to practise on, which `moves` do not finish."""

    def weight(self, run: Run, labels: Tensor) -> Tensor | None:
        """Return what each vertex weighs `[N]` in a walk from `labels`; `None` if all weigh 1."""
        return None

    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module:
        if builder is not None:
            raise ValueError(NO_SPLIT_NETWORK)
        if probe.edges is None:
            raise TypeError("an independent set needs a graph, found a set of elements")
        mover = MoveNetwork(self.settings.width)
        return nn.ModuleDict({"grow": self.grower(), "exchange": mover})

    def walk(
        self, run: Run, labels: Tensor, sets: Tensor, moves: int, weights: Weights | None = None
    ) -> SearchState:
        """Return the end of a tabu search over the run's graphs."""
        batch, weights = run.batch, weights or run.network.exchange.weights()
        assert batch.edges is not None
        weight = self.weight(run, labels)
        walk = tabu_search(
            batch.edges, batch.instances, weights, labels, sets, moves, batch.seed, weight
        )
        run.split_scores += walk.computed
        return walk

    def searched(
        self,
        resplit: Resplit,
        run: Run,
        labels: Sequence[np.ndarray],
        sets: Sequence[int],
        moves: int,
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return each job's last and best labels after a pass's walk. `run` holds all the jobs."""
        batch = run.batch
        batch.seed = batch.joined([rng.integers(MOST_SEED, size=1) for rng in resplit.rngs])
        walk = self.walk(run, batch.joined(labels), batch.joined([np.array(sets)]), moves)
        resplit.split_scores += walk.computed.numpy(force=True)
        bounds = np.cumsum([len(each) for each in labels])[:-1]
        last, best = (np.split(each.numpy(force=True), bounds) for each in (walk.last, walk.best))
        return last, best


def set_counts(labels: Tensor, graphs: Segments) -> Tensor:
    """Return `[B]`: each instance's greatest label, plus 1."""
    return torch.zeros_like(graphs.sizes).scatter_reduce_(0, graphs.index, labels + 1, "amax")


def taken_in_turns(run: Run, turn: Tensor, tag: Tensor) -> Hierarchy:
    """Return the trees in which a leaf is taken out at each `turn` `[N]`, and none is empty.

    The rest after `t` turns is a cell of level `t`, and the last rest is a leaf itself.
    """
    graphs = run.batch.instances
    chains = Segments(set_counts(turn, graphs))
    run.limits.enforce("depth", int(chains.sizes.max()))
    link = graphs.spread(chains.ptr[:-1]) + turn
    order, leaves = link.argsort(stable=True), Segments(link.bincount(), len(link))
    level, start = chains.ranges(torch.zeros_like(chains.sizes)), leaves.ptr[:-1]
    rest = chains.spread(graphs.ptr[1:]) - start
    above = torch.arange(chains.total, device=link.device) - (level > 0).long()
    split = positions_of(rest > leaves.sizes, chains.total - chains.count)
    return Hierarchy(
        level=torch.cat([level, level[split] + 1]),
        parent=torch.cat([above, split]),
        start=torch.cat([start, start[split]]),
        count=torch.cat([rest, leaves.sizes[split]]),
        batch=torch.cat([chains.index, chains.index[split]]),
        order=order,
        tag=tag[order],
        reach=torch.full_like(order, UNCUT, dtype=torch.int32),
        num_nodes=chains.total + len(split),
    )


class TwoEvolutions(Evolution):
    """`grow` learns from the task's cost, and `exchange` from the weight that a walk leaves out."""

    #: The moves of a walk at the end of training, and how many instances of a batch are walked.
    training_moves = Option(4000, low=1)
    training_walks = Option(4, low=0)

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        found, rule = super().measure(instances, seen, progress), self.engine.rule
        if not (isinstance(rule, TabuRule) and found.loss.requires_grad):
            return found
        run = self.engine.begin(seen, self.seeds(len(seen)), training=True, progress=progress)
        # First answers say nothing of `exchange`, so its part of their estimate is noise.
        own = list(run.network.grow.parameters())
        slopes = torch.autograd.grad(found.loss, own)
        loss = torch.stack([(x * slope).sum() for x, slope in zip(own, slopes)]).sum()
        moves = round(self.training_moves * max(progress, _FIRST_SHARE))
        return found._replace(loss=loss + self._walks(rule, run, max(moves, 1)))

    def _walks(self, rule: TabuRule, run: Run, moves: int) -> Tensor:
        """Return a loss whose gradient is the estimate for `exchange`."""
        network, (labels, sets) = run.network.exchange, rule.unfinished(run, moves)
        sets = sets * ((sets > 0).cumsum(0) <= self.training_walks)
        weights, costs, along = dict(network.named_parameters()), [], []
        for _ in range(max(self.settings.rollouts // 2, 1)):
            direction = {name: self._noise(x) for name, x in weights.items()}
            reach = torch.stack([(x * direction[name]).sum() for name, x in weights.items()]).sum()
            for sign in (1, -1):
                step = sign * self.mutation
                moved = {name: x.detach() + step * direction[name] for name, x in weights.items()}
                costs.append(rule.walk(run, labels, sets, moves, network.weights(moved)).cost)
                along.append(sign * reach)
        cost = torch.stack(costs, 1)
        worse = (cost - cost.mean(1, keepdim=True)) / (cost.std(1, keepdim=True) + _LEAST_SPREAD)
        return (worse.sum(0).float() * torch.stack(along)).mean() / max(self.training_walks, 1)
