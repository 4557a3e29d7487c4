"""The merge that grows a tour: the ends of its fragments point at each other, all at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...core.layers import Builder
from ...core.levels import Level
from ...core.merge import Answers, Merge
from ...core.options import Option
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.noise import hashed, salted
from ...ops.segments import positions_of
from ...settings import Settings
from .fragments import Fragments
from .links import Links
from .network import POOLED, EndNetwork

#: Turns of handshakes on one level's scores. A fragment takes part in one join a turn.
_TURNS = 4
#: Scores by length spread as widely as log-odds do, so that one noise suits both.
_LENGTH_WEIGHT = 6.0


@dataclass(frozen=True)
class JoinSchedule:
    """How boldly a merge goes up.

    Attributes:
        share: of the joins that an instance still needs, how many one level may make.
        noise: the most that is added to a score or taken from it. Without any, scores that rise
            steadily along a curve would allow only one handshake a turn.
        sure: a link with a higher score may be joined whatever the share.
    """

    share: float
    noise: float
    sure: float = torch.inf


class Chain(Merge):
    """Joins the points of a plane into one tour, or into one path between two given ends.

    The subtrees of a level are paths. A GNN scores the links between their open ends, the surest
    are joined, and the smaller problem is scored again. It goes with the rule `BottomUp`.
    """

    taught = True
    pooled = Option[bool]()
    #: The number of nearest open ends that each open end is linked to.
    neighbours = Option(6, 2, 64)
    #: The control with no network: the shorter a link, the higher its score.
    by_length = Option(False)
    #: Off for the control with no recursion: all that can be joined is, on the first scores.
    rescore = Option(True)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.network = EndNetwork(settings.merge_width, settings.layers)

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        instances = run.batch.instances
        places = hierarchy.tag + instances.spread(instances.ptr[:-1])
        return Answers(torch.empty_like(places).scatter_(0, places, hierarchy.order), instances)

    def score(self, fragments: Fragments) -> tuple[Links, Tensor, Tensor]:
        """Return the candidate links, their scores `[L]`, and the embeddings `[F, POOLED]`."""
        links = Links.of(fragments, self.neighbours)
        if self.by_length:
            length = (fragments.points[links.a] - fragments.points[links.b]).norm(dim=1)
            scores = -_LENGTH_WEIGHT * length.log().float()
            return links, scores, scores.new_zeros(fragments.instances.total, POOLED)
        scores, embedding = self.network(fragments, links)
        return links, scores, embedding if self.pooled else 0 * embedding

    @torch.no_grad()
    def close(
        self,
        fragments: Fragments,
        schedule: JoinSchedule,
        run: Run,
        owner: Tensor,
        levels: list[Level] | None = None,
    ) -> Tensor:
        """Join each instance's fragments into one cycle. Returns the partner `[2M]` of each port.

        `owner` `[B]` names the run's instances. The levels are added to any `levels`.
        """
        partner, level = fragments.given_partners(), 0
        while not (level and fragments.is_finished):
            links, scores, embedding = self.score(fragments)
            run.note_work(owner, links.instances.sizes, links.instances.total)
            scores = scores + schedule.noise * _link_noise(fragments, links, level)
            sizes = fragments.instances.sizes
            best = surest(links, scores, self._allowance(schedule, sizes, links, scores))
            if fragments.pooled is not None:  # a finished instance goes up unchanged
                is_active = fragments.instances.spread(sizes > 1).unsqueeze(1)
                embedding = embedding.where(is_active, fragments.pooled)
            turns = _TURNS if self.rescore else len(best) + 1
            coarse, parent, ports = fragments.joined(
                links.a[best], links.b[best], scores[best], turns, embedding
            )
            partner[ports] = ports.flip(1)
            if levels is not None:
                levels.append(Level(fragments.instances, parent, sizes > 1, embedding))
            fragments, level = coarse, level + 1
            run.limits.enforce("depth", level)
        ports = fragments.closing_ports()
        partner[ports] = ports.flip(1)
        return partner

    def _allowance(
        self, schedule: JoinSchedule, fragments: Tensor, links: Links, scores: Tensor
    ) -> Tensor:
        """Return `[B]`: how many links each instance of so many `fragments` may join along."""
        if not self.rescore:
            return links.instances.sizes
        share = (schedule.share * (fragments - 1)).ceil().long()
        if self.by_length:
            return share
        return share.maximum(links.instances.sum(scores > schedule.sure))


def _link_noise(fragments: Fragments, links: Links, level: int) -> Tensor:
    """Return `[L]` in (-1, 1), which depends only on the level and on each link's two ends."""
    left, right = fragments.key[links.a], fragments.key[links.b]
    return hashed(salted((3 * left) ^ (right << 21), level))


def surest(links: Links, scores: Tensor, count: Tensor) -> Tensor:
    """Return the `count` `[B]` links of each instance that have the highest `scores`."""
    groups = links.instances
    is_early = groups.ranges(-count) < 0
    return groups.descending(scores)[positions_of(is_early)]
