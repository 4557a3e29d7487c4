"""Tabu search over independent sets, in which a network chooses the moves, and how it learns."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch_geometric.data import Data

from ...core.networks import Builder
from ...core.parts import NO_SPLIT_NETWORK, Option, Rule
from ...core.run import Run
from ...data.cells import Cells, Elements
from ...data.hierarchy import UNCUT, Hierarchy
from ...ops.dispatch import arrays, runs_kernels, side_by_side
from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from ...ops.shared import Weights, hashed
from ...solver.resplit import Resplit
from ...training import Evolution, Loss
from . import shared
from .networks import Perceptron, for_kernel, outputs
from .shared import MOVE_FEATURES, OUT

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


def exchange(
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
    """
    weight = torch.ones_like(labels, dtype=torch.float32) if weight is None else weight
    if not runs_kernels(labels):
        return _in_torch(edges, instances, weights, labels, sets, steps, seed, weight)
    from . import set_kernels as kernel

    starts, work, layers = for_kernel(instances, edges.by_source.ptr, weights)
    first_edge, target, counts, seeds = arrays(edges.by_source.ptr, edges.target, sets, seed)
    columns = arrays(weight, labels.clone(), labels.clone())
    cost, computed = np.zeros(instances.count), np.zeros(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in start + np.flatnonzero(counts[start:stop]):
            first, end = starts[each : each + 2]
            own = counts[each], steps, seeds[each], *(column[first:end] for column in columns)
            found = kernel.exchange(first_edge, target, first, end, layers, *own)
            cost[each], computed[each] = found

    side_by_side(job, work + shared.MOST_MOVES * steps * np.arange(len(work)))
    return SearchState(*map(torch.from_numpy, (*columns[1:], cost, computed)))


def _in_torch(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    labels: Tensor,
    sets: Tensor,
    steps: int,
    seed: Tensor,
    weight: Tensor,
) -> SearchState:
    """It sees every move on offer, where the kernel stops at `MOST_MOVES`."""
    spread, owner, degree = instances.spread, instances.index, edges.degree.float() + 1
    each_set = torch.arange(max(int(sets.max()), 1), device=labels.device)
    name = instances.ranges(torch.zeros_like(seed)) * spread(sets)
    burden = 2 * degree / spread(instances.mean(degree))
    left_at = weight.new_full((len(labels), len(each_set)), -shared.NEVER)
    best, computed = labels, torch.zeros_like(seed)
    missing = least = instances.sum(weight.double() * (labels == OUT))
    cost = torch.zeros_like(least)
    for time in range(steps):
        is_in, is_out = labels.unsqueeze(1) == each_set, labels == OUT
        loss = edges.sum(is_in * weight.unsqueeze(1)) - weight.unsqueeze(1)
        pressure = edges.sum(is_in * burden.unsqueeze(1))
        loss.masked_fill_(~is_out.unsqueeze(1) | (each_set >= spread(sets).unsqueeze(1)), torch.inf)
        slack = (instances.min(loss.amin(1)) - shared.MOST_LOSS).floor().clamp(min=-1)
        vertex, own = (loss < spread(shared.MOST_LOSS + slack + 1).unsqueeze(1)).nonzero().T
        if not len(vertex):
            break
        at, age, pressed = owner[vertex], time - left_at[vertex, own], pressure[vertex, own]
        usual = (instances.sum(burden * burden) / instances.sum(burden))[at]
        behind = (missing - least).float()
        features = [
            2 * loss[vertex, own].clamp(min=-shared.LARGEST_GAIN) - 1,
            2 * (shared.JUST + 1) / (shared.JUST + age),
            2 * shared.LATELY / (shared.LATELY + age),
            burden[vertex] / (burden[vertex] + usual),
            pressed / (pressed + usual),
            shared.NOISE * hashed(seed[at] + (time << 32) + name[vertex] + own),
            (behind / (behind + shared.BEHIND))[at],
            (2 * shared.FEW / (shared.FEW + instances.sum(is_out).float()))[at],
        ]
        moving, counts = at.unique_consecutive(return_counts=True)
        move = Segments(counts, len(at)).argmax(outputs(weights, torch.stack(features, 1))[:, 0])
        enters = torch.zeros_like(loss).index_put_((vertex[move], own[move]), loss.new_ones(()))
        is_evicted = is_in & (edges.sum(enters) > 0)
        labels = labels.masked_fill(is_evicted.any(1), OUT).index_put((vertex[move],), own[move])
        left_at, burden = left_at.masked_fill(is_evicted, time), burden + is_evicted.any(1)
        missing = instances.sum(weight.double() * (labels == OUT))
        best, least = labels.where(spread(missing <= least), best), least.minimum(missing)
        cost.index_add_(0, moving, (least + shared.NOW * missing)[moving])
        computed.index_add_(0, moving, counts)
    return SearchState(labels, best, cost / max(steps, 1), computed)


# Rules whose sets one small network grows and another improves, and how the two learn.


#: A move in torch takes hundreds of times as long, so there a walk has this many times fewer.
_FEWER_IN_TORCH = 32
#: Costs of walks that differ by less than about this teach little.
_LEAST_SPREAD = 0.1
#: The first step of training walks this share of `training_moves`, and the last step all.
_FIRST_SHARE = 0.05
_MOST_SEED = 2**60


class TabuRule(Rule):
    """Its network has two perceptrons: `grow` for the first answer, and `exchange` for passes."""

    owns_network = True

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
        mover = Perceptron(len(MOVE_FEATURES), self.settings.width)
        return nn.ModuleDict({"grow": self.grower(), "exchange": mover})

    def part(self, run: Run, name: str) -> nn.Module:
        """Return the perceptron `grow` or `exchange`."""
        assert run.network is not None
        return run.network.get_submodule(name)

    def walk(
        self, run: Run, labels: Tensor, sets: Tensor, moves: int, weights: Weights | None = None
    ) -> SearchState:
        """Return the end of `ops.exchange` over the run's graphs."""
        batch, weights = run.batch, weights or self.part(run, "exchange")()
        assert batch.edges is not None
        moves = moves if runs_kernels(labels) else -(-moves // _FEWER_IN_TORCH)
        weight = self.weight(run, labels)
        walk = exchange(
            batch.edges, batch.instances, weights, labels, sets, moves, batch.seed, weight
        )
        run.split_scores += walk.computed
        return walk


def set_counts(labels: Tensor, graphs: Segments) -> Tensor:
    """Return `[B]`: each instance's greatest label, plus 1."""
    return torch.zeros_like(graphs.sizes).scatter_reduce_(0, graphs.index, labels + 1, "amax")


def peeled(run: Run, turn: Tensor, tag: Tensor) -> Hierarchy:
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


def walked(
    resplit: Resplit, run: Run, labels: Sequence[np.ndarray], sets: Sequence[int], moves: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each job's last and best labels after a pass's walk. `run` holds all the jobs."""
    rule, batch = resplit.engine.rule, run.batch
    assert isinstance(rule, TabuRule)
    batch.seed = batch.joined([rng.integers(_MOST_SEED, size=1) for rng in resplit.rngs])
    walk = rule.walk(run, batch.joined(labels), batch.joined([np.array(sets)]), moves)
    resplit.split_scores += walk.computed.numpy(force=True)
    bounds = np.cumsum([len(each) for each in labels])[:-1]
    last, best = (np.split(each.numpy(force=True), bounds) for each in (walk.last, walk.best))
    return last, best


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
        own = list(rule.part(run, "grow").parameters())
        slopes = torch.autograd.grad(found.loss, own)
        loss = torch.stack([(x * slope).sum() for x, slope in zip(own, slopes)]).sum()
        moves = round(self.training_moves * max(progress, _FIRST_SHARE))
        return found._replace(loss=loss + self._walks(rule, run, max(moves, 1)))

    def _walks(self, rule: TabuRule, run: Run, moves: int) -> Tensor:
        """Return a loss whose gradient is the estimate for `exchange`."""
        network, (labels, sets) = rule.part(run, "exchange"), rule.unfinished(run, moves)
        sets = sets * ((sets > 0).cumsum(0) <= self.training_walks)
        weights, costs, along = dict(network.named_parameters()), [], []
        for _ in range(max(self.settings.rollouts // 2, 1)):
            direction = {name: self._noise(x) for name, x in weights.items()}
            reach = torch.stack([(x * direction[name]).sum() for name, x in weights.items()]).sum()
            for sign in (1, -1):
                step = sign * self.mutation
                moved = {name: x.detach() + step * direction[name] for name, x in weights.items()}
                costs.append(
                    rule.walk(run, labels, sets, moves, functional_call(network, moved)).cost
                )
                along.append(sign * reach)
        cost = torch.stack(costs, 1)
        worse = (cost - cost.mean(1, keepdim=True)) / (cost.std(1, keepdim=True) + _LEAST_SPREAD)
        return (worse.sum(0).float() * torch.stack(along)).mean() / max(self.training_walks, 1)
