"""How cells divide."""

from dataclasses import dataclass

from torch import Tensor

#: The budget of a child that must not be split again.
LEAF = -1


@dataclass(frozen=True)
class Cut:
    """How `C` cells divide, each into at most `W` children.

    Attributes:
        side: `[M]`, each element's child, `0..W-1`.
        budget: `W` tensors `[C]`: the children's budgets, or `LEAF`.
        tag: `W` numbers or tensors `[C]`, added to the parent's tag. The root's is 0, and a leaf's
            tag is the label of its elements.
    """

    side: Tensor
    budget: list[Tensor]
    tag: list[Tensor | int] | None = None
