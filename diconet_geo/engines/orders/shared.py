"""What the kernels on tours and the torch code must agree on. This loads no Numba."""

from typing import Any, NamedTuple

# Distances

#: How a leg's cost follows from the `table`: it is an entry, or a distance between two rows.
MATRIX, STRAIGHT, MANHATTAN, CHESSBOARD, ARC = range(5)
#: How the cost is then rounded.
EXACT, NEAREST, UP, ABOVE, DOWN = range(5)
#: A length that is this little below a whole number is not rounded down from it.
WHOLE_WITHIN = 1e-9


class DistanceArrays(NamedTuple):
    """The cost of going from one of `n` sites to another.

    Attributes:
        table: float64 `[n, d]` points, of length 1 for `ARC`, or an `[n, n]` `MATRIX`.
        factor: multiplies a distance before it is rounded.
        is_directed: whether the way back may cost something else.
        to_anywhere: the cost to and from site `n`, which stands for the free ends of a path.
        grain: multiplies a distance after it is rounded `DOWN`.
        unit: what a cost of 1 is in the input's own unit.
        forbidden: the cost that stands for a forbidden leg, if there is one.
    """

    table: Any
    norm: int = STRAIGHT
    factor: float = 1.0
    rounding: int = EXACT
    is_directed: bool = False
    to_anywhere: float = 0.0
    grain: float = 1.0
    unit: float = 1.0
    forbidden: float = float("inf")


class Sites(NamedTuple):
    """A tour through sites, or routes from a depot at site 0.

    Attributes:
        demand: float64, one for each site; all 0 for a tour.
        unit: the mean demand, and 1 for a tour.
        vehicles: the most routes allowed.
        is_path: whether a tour's last link, back to site 0, is given.
    """

    legs: DistanceArrays
    demand: Any
    capacity: float = 1.0
    unit: float = 1.0
    vehicles: int = 1
    has_depot: bool = False
    is_path: bool = False


# The network

#: The width of a fragment's learnt embedding.
POOLED = 8
#: Kernels take channels in blocks of this many, which is `lanes.LANES`.
CHANNELS = 16
#: Brings a sum over one side of an end near the size of its terms.
SUM_WEIGHT = 0.5
LEAST_SCALE = 1e-30


class LinkWeights(NamedTuple):
    """An `EndNetwork` of `K` layers and width `H`, as arrays. An extra last row is a bias.

    Attributes:
        link_input, end_input: `[F + 1, H]`.
        of_end: `[K, H + 1, 4H]`, what an end sends left and right, keeps, and tells its mate.
        of_link: `[K + 1, H, H]`.
        heard: `[K, 2H, H]`.
        link_change, end_change: `[K, H, H]`.
        of_last_end: `[H + 1, 2H + CHANNELS]`, what it sends last, and its part of the embedding.
        score: `[H + 1]`.
    """

    link_input: Any
    end_input: Any
    of_end: Any
    of_link: Any
    heard: Any
    link_change: Any
    end_change: Any
    of_last_end: Any
    score: Any


# Joining


class JoinSchedule(NamedTuple):
    """How a merge scores links, and how boldly it goes up.

    Attributes:
        share: of the joins that an instance still needs, how many one level may make.
        noise: the most that is added to a score or taken from it. Without any, scores that rise
            steadily along a curve would allow only one handshake a turn.
        sure: a link with a higher score may be joined whatever the share.
        savings: the weight in a score of the link's saving, against the usual cost of a link.
        by_network: whether the network's log-odds are a part of the score.
        neighbours: the number of nearest open ends that each open end is linked to.
        turns: of handshakes on one level's scores. A fragment takes part in one join a turn.
    """

    share: float
    noise: float
    sure: float = float("inf")
    savings: float = 0.0
    by_network: bool = True
    neighbours: int = 6
    turns: int = 4
