"""The parts from which recipes, features, rules and merges are put together."""

from .core.networks import MeanLayer
from .core.parts import Answers, Merge, Option
from .core.run import Chooser, Run
from .data.cells import Cells
from .data.hierarchy import Hierarchy
from .engines.multilevel.coarse_to_fine import CoarseToFine
from .engines.multilevel.coarsening import Contract
from .engines.orders.rule import BottomUp
from .engines.sets.gnn_rules import MaximalSet
from .engines.tree.growth import Cut, SplitRule
from .engines.tree.merges import Collect, Concatenate, Fuse, Label, Product
from .engines.tree.pointer import Candidates, Cycle, Order, Select, Subset, walk_up
from .engines.tree.splits import (
    Binary,
    Budget,
    Halves,
    Overshoot,
    Parts,
    Set2Set,
)
from .ops.segments import Segments

__all__ = [
    "Answers",
    "Binary",
    "BottomUp",
    "Budget",
    "Candidates",
    "Cells",
    "Chooser",
    "CoarseToFine",
    "Collect",
    "Concatenate",
    "Contract",
    "Cut",
    "Cycle",
    "Fuse",
    "Halves",
    "Hierarchy",
    "Label",
    "MaximalSet",
    "MeanLayer",
    "Merge",
    "Option",
    "Order",
    "Overshoot",
    "Parts",
    "Product",
    "Run",
    "Segments",
    "Select",
    "Set2Set",
    "SplitRule",
    "Subset",
    "walk_up",
]
