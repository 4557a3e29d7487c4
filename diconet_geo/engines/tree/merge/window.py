"""The candidates of an ordering that looks only a few elements ahead (3.4.3)."""

from torch import Tensor

from ....ops.segments import Segments


class Window:
    """The first `size` survivors of each child that are not picked yet."""

    def __init__(self, children: Segments, size: int) -> None:
        self.children = children
        self.shown = Segments(children.sizes.clamp(max=size))
        self.next = children.ptr[:-1] + self.shown.sizes

    def opening(self) -> tuple[Tensor, Segments]:
        cells = Segments(self.shown.sizes.view(-1, 2).sum(1), self.shown.total)
        return self.shown.ranges(self.children.ptr[:-1]), cells

    def follow(self, picked: Tensor) -> tuple[Tensor, Tensor]:
        """Return the candidate `[C]` that replaces each pick, and whether there is one."""
        child = self.children.index[picked]
        following = self.next[child]
        self.next[child] = following + 1
        return following, following < self.children.ptr[child + 1]
