"""What the networks on independent sets and their kernels agree on. This loads no Numba."""

#: A network's hidden units come in blocks of this many, which is `lanes.LANES`.
UNITS = 16

# Recursive largest first

#: What is seen of a vertex once for each colour,
PICK_FIXED = (
    "degree over the greatest",
    "degree against the mean",
    "degree in deviations",
    "wide mass",
    "narrow mass",
    "mass around",
    "density",
    "few neighbours",
)
#: and again whenever a neighbour is excluded.
PICK_COUNTED = ("rivals", "few rivals", "excluded", "few excluded")
#: The heads: the score on the set's rim, and the score elsewhere.
ON_RIM, OPENING = range(2)
#: What the best try takes most of: edges, the mass of a wide dense region, or that of a clique.
BY_EDGES, BY_REGION, BY_CLIQUE = range(3)
#: A score is cut off at this size, and off the rim it is lowered below any score on it.
LARGEST_SCORE, OFF_RIM = 250.0, 1000.0
#: The noise of try `t` of `T` is `t / T` and this.
LEAST_NOISE = 0.01
#: Mass drifts for this many rounds. Each vertex keeps the least, as subnormal numbers are slow.
MASS_ROUNDS, LEAST_MASS = 4, 1e-9
#: Masses are computed again once more than one in this many vertices have left.
STALE = 16
#: Added to the degrees' mean deviation before dividing by it.
SMOOTHING = 0.25
#: A try keeps up to this share of an old colour.
MOST_KEPT = 0.45

# Tabu search

#: The label of a vertex in no set.
OUT = -1
#: What is seen of a move, which puts a vertex into a set and evicts its neighbours there.
MOVE_FEATURES = (
    "weight lost",
    "just left this set",
    "lately left this set",
    "often evicted",
    "evicts the often evicted",
    "noise",
    "behind the best",
    "few are out",
)
#: A move is on offer if it loses less than this. With none on offer, the bound rises by ones.
MOST_LOSS = 1.5
#: The kernel stops looking for moves once it has this many, and goes on from there next time.
MOST_MOVES = 64
#: A gain is cut off at this size.
LARGEST_GAIN = 3.0
#: The ages at which "just" and "lately" are halved; the age of a move never undone.
JUST, LATELY, NEVER = 3.0, 24.0, 1e4
#: The weight at which "behind the best" is halved, and the count at which "few are out" is.
BEHIND, FEW = 2.0, 4.0
NOISE = 0.25
#: A walk's cost counts the weight that is out now by this much, beside the least so far.
NOW = 0.05

# Claims

#: What a candidate sees in each round. Its claim is its share in the set so far, from 0 to 1, and
#: its bid is that times its weight. Rivals' bids count against its own weight.
CLAIM_FEATURES = (
    "claim",
    "small claim",
    "rivals' bids",
    "rivals' best bid",
    "memory",
    "few neighbours",
    "share of the weight around",
    "time",
)
#: The heads: how the claim grows, and the next memory.
GROWTH, MEMORY = range(2)
#: A claim stays this far from 0 and 1; "small claim" is halved at the second.
LEAST_CLAIM, SMALL_CLAIM = 1e-4, 0.125
#: With this claim, a candidate that outbids its rivals joins the set.
SURE_CLAIM = 0.95
#: The noise in the first claims. After the last round, that in the bids grows by the second.
FIRST_NOISE, LATE_NOISE = 0.1, 0.01
