"""The parts from which recipes, features, rules and merges are put together."""

from .core.networks import Builder, MeanLayer, Scorer, SplitNetwork, Step, columns, end_gaps, squash
from .core.parts import Answers, GrowingRule, Merge, Option, labelled
from .core.run import Chooser, Run
from .data.cells import Cells
from .data.hierarchy import Hierarchy
from .engines.multilevel.coarse_to_fine import CoarseToFine
from .engines.multilevel.coarsening import Contract
from .engines.orders.joining import BottomUp, Chain
from .engines.sets.gnn_rules import Growing, IndependentSelection, MaximalSet
from .engines.tree.growth import LEAF, Cut, SplitRule
from .engines.tree.merges import Collect, Concatenate, Fuse, Label, LabelLeaves, Product
from .engines.tree.pointer import Candidates, Cycle, Order, Select, Subset, note_pooled, walk_up
from .engines.tree.splits import (
    Binary,
    Budget,
    Fill,
    Halves,
    NoSplit,
    OneShot,
    Overshoot,
    Parts,
    RandomSplit,
    Selection,
    Set2Set,
)
from .ops.edges import Edges
from .ops.segments import Segments, positions_of

__all__ = [
    "LEAF",
    "Answers",
    "Binary",
    "BottomUp",
    "Budget",
    "Builder",
    "Candidates",
    "Cells",
    "Chain",
    "Chooser",
    "CoarseToFine",
    "Collect",
    "Concatenate",
    "Contract",
    "Cut",
    "Cycle",
    "Edges",
    "Fill",
    "Fuse",
    "Growing",
    "GrowingRule",
    "Halves",
    "Hierarchy",
    "IndependentSelection",
    "Label",
    "LabelLeaves",
    "MaximalSet",
    "MeanLayer",
    "Merge",
    "NoSplit",
    "OneShot",
    "Option",
    "Order",
    "Overshoot",
    "Parts",
    "Product",
    "RandomSplit",
    "Run",
    "Scorer",
    "Segments",
    "Select",
    "Selection",
    "Set2Set",
    "SplitNetwork",
    "SplitRule",
    "Step",
    "Subset",
    "columns",
    "end_gaps",
    "labelled",
    "note_pooled",
    "positions_of",
    "squash",
    "walk_up",
]
