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
#: No length counts as less than this share of the local scale.
SHORTEST = 0.03
LEAST_SCALE = 1e-30

#: What is seen of a link and of an end in a plane.
PLANE_LINK_FEATURES = (
    "length",
    "log length",
    "x",
    "y",
    "cosine",
    "sine",
    "change of scale",
    "log span of the joined fragment",
    "nearness of its ends",
)
PLANE_END_FEATURES = (
    "x of the mate",
    "y of the mate",
    "nearness of the mate",
    "is a lone city",
    "fewness of fragments",
)
#: What is seen of them by their costs alone. A fragment is anchored once an end is at the depot.
#: Its spare room is what is left after joining the heaviest other anchored one that fits, and the
#: slack is the room that the fewest possible routes would have.
COST_LINK_FEATURES = (
    "cost",
    "cheapness",
    "regret of the tail",
    "regret of the head",
    "change of scale",
    "outwardness",
    "saving",
    "way back",
    "nearness of the joined fragment's ends",
    "completes a route",
    "load",
    "tightness",
    "share of the slack",
    "spare room left",
    "spare room missed",
)
COST_END_FEATURES = (
    "is a lone stop",
    "nearness of the depot",
    "fewness of ends",
    "has a depot",
    "is directed",
    "is anchored",
    "nearness of the mate",
    "outwardness of the mate",
    "load",
    "tightness",
    "lightness",
    "lack of spare room",
    "lack of slack",
)
#: From these on, the features are pooled over a fragment.
FIRST_POOLED_LINK = COST_LINK_FEATURES.index("nearness of the joined fragment's ends")
FIRST_POOLED_END = COST_END_FEATURES.index("is anchored")
#: A saving is seen up to this many times the local scale.
LARGEST_SAVING = 1e3
#: Sums of loads that differ by this share of the capacity count as equal in a feature.
LOAD_TOLERANCE = 1e-7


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


#: With no network, scores by length in a plane spread as widely as log-odds do.
LENGTH_WEIGHT = 6.0
#: The bits by which a link's second key is moved, and the factor of its first, for its noise.
KEY_SHIFT, KEY_FACTOR = 21, 3

# The cells of a pass over routes

#: The fewest and the most strings of links that a cell erases, and the most links in them all.
FEWEST_STRINGS, MOST_STRINGS, MOST_ERASED = 2, 7, 24
#: A cell's strings lie at this many nearest sites for each string, at most.
WIDEST = 5.0
#: The nearest sites that are listed for each, itself included.
NEAR = 32
#: How often a string is moved to the start or the end of its route, and to any route's.
AT_OWN_DEPOT, AT_ANY_DEPOT = 0.08, 0.04
#: The seeds of two cells are further apart than a cell has ends.
CELL_SHIFT = 32
#: A gain below this share of the links erased may be rounding.
LEAST_GAIN = 1e-12


class RuinEffort(NamedTuple):
    """What a pass over routes does.

    Attributes:
        cells: how many are joined again, one after another.
        first_centre: the site at which the first lies. The others follow in the sites' order.
        stride: the sites from one to the next.
        detours: the share of the seeds at which a detour starts. Its first cell is taken whatever
            it costs, more are joined around that, and the whole is kept if it is no longer.
        patience: a detour ends after so many cells in a row that gain nothing.
    """

    cells: int
    first_centre: int
    stride: int
    detours: float
    patience: int
