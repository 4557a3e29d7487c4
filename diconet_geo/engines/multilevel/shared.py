"""What the networks of this room and their kernels agree on. This loads no Numba."""

from typing import Any, NamedTuple

TINY = 1e-24


# Matching

#: An embedding's first columns are probes: seeded noise that mean aggregation has smoothed, so
#: that well-connected subtrees lie close. They change sign with the subtree's label.
PROBES = 4
#: Its other columns describe the subtree's shape.
TRAITS = 4
#: The stages of an instance's noise: one for each probe, then these.
LINK_STAGE, FIRST_SWEEP_STAGE = PROBES, PROBES + 1
HANDSHAKES = 3
#: A subtree is heavy at this many times its level's mean weight. Two heavy ones never join.
HEAVY = 3
#: Added to a ratio before its logarithm is taken.
LEAST_RATIO = 1e-3

# Refinement

#: A cycle has at most this many sweeps, so with very many parts the shortest borders wait.
MOST_SWEEPS = 48
#: Pairs of parts meet by the length of their border, up to this; and then by chance, in steps.
LONGEST_BORDER, CHANCE_STEPS = 127, 8
#: A vertex's edges are padded to whole chunks of this many, so that a round needs no branch.
CHUNK = 4
#: Where uneven weights miss their bounds, all choices for so many least sure vertices are tried.
UNSURE = 10
#: A pin has at least this chance of being in either part, so that a product can be divided by it.
LEAST_CHANCE = 1e-3
#: In a graph this small, every vertex takes part.
SMALL_GRAPH = 100
#: How far from the middle a fresh position starts.
FRESH_SPREAD = 0.3
#: A change in weight below this share of the whole is rounding.
ROUNDING = 1e-9
#: Added to a region's gain, so that a change which costs nothing is kept.
PLATEAU = 1e-12
#: The most that the mean of a repelling graph may pull.
STRONGEST_MEAN_FIELD = 4.0
#: Rounds count as few or many against the first; the network cannot tell more than the second.
USUAL_ROUNDS, MANY_ROUNDS = 12, 24
#: Newton's steps on the push that restores balance; the share of it kept for the next round;
#: the longest step; and how far out a position still counts as movable.
NEWTON_STEPS, PUSH_KEPT, LONGEST_STEP, MOVABLE = 2, 0.5, 0.5, 1.3
#: The least slope in a Newton step, and the least relative degree by which a push is divided.
LEAST_SLOPE, LOOSEST = 1e-3, 0.2

# Groups

#: A count misses its bounds by more than this, in mean member weights; in the rounds' float32, by
#: more than the second.
COUNT_ROUNDING, VIOLATED = 1e-9, 1e-3
#: When a pair's changes are judged, a hard group costs this many times its price.
HARD_MARKUP = 2
#: What groups tell a member is cut off at `LOUDEST`. All but the cost of its flip is scaled by
#: `SECOND_THOUGHT`, and the flip's net cost is also seen `SHARPNESS` times as steep.
LOUDEST, SECOND_THOUGHT, SHARPNESS = 4.0, 0.25, 4.0

# Communities

#: Vertices choose their communities in this many turns a round.
CLASSES = 8
#: What a vertex sees of a community: by how much it gains less than the best, in mean edges; the
#: share of the vertex's edges that lead there; and its share of their joint weight.
CHOICE = ("regret", "is best", "is own", "link", "size", "noise", "progress")


class ChoiceWeights(NamedTuple):
    """The network that scores communities: as `MatchWeights`, over `CHOICE`."""

    layer: Any
    bias: Any
    readout: Any


class GroupArrays(NamedTuple):
    """`Memberships` as arrays. `first_membership` `[N + 1]` says where each vertex's start."""

    first_membership: Any
    group: Any
    label: Any
    weight: Any
    least: Any
    most: Any
    price: Any
    is_hard: Any


class NetArrays(NamedTuple):
    """`Nets` as arrays: each net's pins from `first_pin`, each vertex's nets from `first_net`."""

    first_pin: Any
    pin: Any
    first_net: Any
    net: Any
    weight: Any
    counts_parts: Any


class MatchWeights(NamedTuple):
    """The network that scores links, as tensors or as arrays.

    Attributes:
        layer: `[W + 1, 5 + TRAITS]`, over a link's strength, distance and noise, and the sums of
            its ends' weights, degrees and traits. The last row bypasses the hidden units.
        bias: `[W + 1]`.
        readout: `[W]`.
    """

    layer: Any
    bias: Any
    readout: Any


#: What a vertex sees in each round, times its own sign, which makes the two parts symmetric.
SEEN = ("position", "velocity", "memory", "pull", "pull of signs", "pull of memory", "push", "one")
SAID = ("velocity", "memory", "noise")
#: What a member of groups also sees: what they would charge for its flip, for a step the other
#: way, and for a second step each way; and the flip's net cost, at three scales.
COUNTED = ("flip", "back", "second flip", "second back", "net", "sharp net", "wide net", "one")
#: How a multiplier moves: by `rise` while its group is violated, less `fade` of that at the end;
#: and by `decay` of the way to `rest`.
RATES = ("rise", "fade", "decay", "rest")
#: What stays fixed through the rounds, besides the traits of the vertex's subtree.
STATIC = ("evenness", "weight", "degree", "is fresh", "length", "smallness")


class RoundWeights(NamedTuple):
    """The network of the rounds, as tensors or as arrays.

    Attributes:
        early, drift: `[W + len(SAID), len(SEEN)]`; the first layer goes linearly from `early` to
            `early + drift`. Its last rows bypass the hidden units. For groups, as many rows
            follow that weigh `COUNTED`.
        static: `[W, len(STATIC) + TRAITS]`.
        readout: `[len(SAID), W]`.
        rates: `[2, len(RATES)]`, for soft groups and for hard ones.
    """

    early: Any
    drift: Any
    static: Any
    readout: Any
    rates: Any


class Schedule(NamedTuple):
    """How a level is revised.

    Attributes:
        rounds: for each pair of parts.
        band: how many edges from their border a vertex may be.
        fresh: whether positions start from noise, and the result is taken as it comes.
        deadline: by `time.monotonic`. Rounds are left out so as to meet it.
    """

    rounds: int
    band: int
    fresh: bool
    deadline: float


class Cooling(NamedTuple):
    """How k-way annealing runs on `B` instances.

    Attributes:
        sweeps: `[B]`, the visits to each vertex that could move.
        heat: `[B]`, the first temperature, in mean edge costs.
        deadline: by `time.monotonic`. The search cools faster so as to meet it.
    """

    sweeps: Any
    heat: Any
    deadline: float
