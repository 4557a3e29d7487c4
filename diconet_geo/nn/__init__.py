"""The parts from which recipes, features, rules and merges are put together."""

from ..data.cells import Cells
from ..data.edges import Edges
from ..data.hierarchy import Hierarchy
from ..data.segments import Segments, positions_of
from .chooser import Chooser
from .features import columns, end_gaps, squash
from .gnn import MeanLayer, SplitNetwork
from .layers import Builder, Scorer
from .merge.base import Answers, Merge, labelled
from .merge.chain import Chain
from .merge.contract import Contract
from .merge.fuse import Fuse
from .merge.leaves import Collect, Concatenate, Label, LabelLeaves
from .merge.pointer import Cycle, Order, Select, Subset
from .merge.product import Product
from .merge.walk import Candidates, note_pooled, walk_up
from .options import Option
from .pairs import Step
from .run import Run
from .split.binary import Binary
from .split.bottom_up import BottomUp
from .split.budget import Budget, Fill
from .split.coarse_to_fine import CoarseToFine
from .split.halves import Halves
from .split.independent import Growing, IndependentSet
from .split.no_split import NoSplit
from .split.one_shot import OneShot
from .split.overshoot import Overshoot
from .split.parts import Parts
from .split.random_split import RandomSplit
from .split.rule import LEAF, Cut, GrowingRule, SplitRule
from .split.selection import IndependentSelection, Selection
from .split.set2set import Set2Set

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
