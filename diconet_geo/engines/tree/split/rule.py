"""The interface of a rule that splits from the top."""

import inspect
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from ....core.gnn import SplitNetwork
from ....core.layers import Builder, built
from ....core.rule import NO_SPLIT_NETWORK, Rule
from ....core.run import Run
from ....data.cells import Cells
from ....data.hierarchy import Hierarchy
from .cut import Cut
from .growth import grow


class SplitRule(Rule):
    """Turns the split network's scores into children."""

    #: Scores per element that the network gives; 0 if the rule needs no network.
    outputs = 1

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        """Return the network's input `[M, F]` for the first scoring of `cells`."""
        return run.task.features(cells)

    def start(self, roots: Cells, run: Run) -> Tensor:
        """Return the roots' budgets `[B]`."""
        return roots.budget

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        """Return `[C]`: which cells are split again. Empty and `LEAF` cells never are."""
        return sizes > 0

    @abstractmethod
    def cut(self, cells: Cells, run: Run) -> Cut:
        """Score the elements, as often as needed, and divide every cell."""

    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module | None:
        if not self.outputs:
            if builder is not None:
                raise ValueError(NO_SPLIT_NETWORK)
            return None
        x = self.inputs(probe, run)
        if x.dim() != 2 or len(x) != probe.segments.total or x.dtype != torch.float32:
            raise ValueError(
                f"{run.task.name}.features must return float32 of shape [elements, F], "
                f"found {x.dtype} of shape {list(x.shape)} for {probe.segments.total} elements"
            )
        if builder is not None:
            return built(builder, x.shape[1])
        edge_channels = None if probe.edges is None else probe.edges.channels
        width, layers = self.settings.width, self.settings.layers
        return SplitNetwork(x.shape[1], width, layers, edge_channels, self.outputs)

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        return grow(self, run)

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        """Return the split network's view of each element, or its input if it has no `embed`."""
        if run.network is None:
            return super().embed_elements(roots, run, merge)
        x, embed = self.inputs(roots, run), getattr(run.network, "embed", None)
        return embed(x, *run.structure(roots)) if inspect.ismethod(embed) else x
