"""The parts from which recipes, features, rules and merges are put together."""

from .core.chooser import Chooser
from .core.features import columns, end_gaps, squash
from .core.gnn import MeanLayer, SplitNetwork
from .core.layers import Builder, Scorer
from .core.merge import Answers, Merge, labelled
from .core.options import Option
from .core.pairs import Step
from .core.rule import GrowingRule
from .core.run import Run
from .data.cells import Cells
from .data.hierarchy import Hierarchy
from .engines.multilevel.coarse_to_fine import CoarseToFine
from .engines.multilevel.contract import Contract
from .engines.tours.bottom_up import BottomUp
from .engines.tours.chain import Chain
from .engines.tree.merge.fuse import Fuse
from .engines.tree.merge.leaves import Collect, Concatenate, Label, LabelLeaves
from .engines.tree.merge.pointer import Cycle, Order, Select, Subset
from .engines.tree.merge.product import Product
from .engines.tree.merge.walk import Candidates, note_pooled, walk_up
from .engines.tree.split.binary import Binary
from .engines.tree.split.budget import Budget, Fill
from .engines.tree.split.cut import LEAF, Cut
from .engines.tree.split.halves import Halves
from .engines.tree.split.independent import Growing, MaximalSet
from .engines.tree.split.no_split import NoSplit
from .engines.tree.split.one_shot import OneShot
from .engines.tree.split.overshoot import Overshoot
from .engines.tree.split.parts import Parts
from .engines.tree.split.random_split import RandomSplit
from .engines.tree.split.rule import SplitRule
from .engines.tree.split.selection import IndependentSelection, Selection
from .engines.tree.split.set2set import Set2Set
from .ops.edges import Edges
from .ops.segments import Segments, positions_of

#: The released name of `MaximalSet`.
IndependentSet = MaximalSet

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
    "IndependentSet",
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
