"""The parts from which a task's recipes and features are put together."""

from .binary import Binary, Halves, NoSplit, OneShot, Overshoot, Parts, RandomSplit
from .budget import Budget, Fill
from .cells import Cells
from .features import columns, end_gaps, squash
from .fuse import Fuse
from .independent import IndependentSet
from .merge import Collect, Concatenate, Label, LabelLeaves, Merge
from .pairs import Step
from .paper import Product, Set2Set
from .pointer import Cycle, Order, Select, Subset
from .rule import SplitRule
from .segments import Segments

__all__ = [
    "Binary",
    "Budget",
    "Cells",
    "Collect",
    "Concatenate",
    "Cycle",
    "Fill",
    "Fuse",
    "Halves",
    "IndependentSet",
    "Label",
    "LabelLeaves",
    "Merge",
    "NoSplit",
    "OneShot",
    "Order",
    "Overshoot",
    "Parts",
    "Product",
    "RandomSplit",
    "Segments",
    "Select",
    "Set2Set",
    "SplitRule",
    "Step",
    "Subset",
    "columns",
    "end_gaps",
    "squash",
]
