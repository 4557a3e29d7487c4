"""Rules, merges, objectives and costs that users write, from public names only."""

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import same_weights
from released_tasks import OwnRecipe

from diconet_geo import DiCoNet, Recipe, Settings, Task, nn
from diconet_geo.engines.tree.pointer import note_pooled
from diconet_geo.engines.tree.splits import NoSplit
from diconet_geo.training import Pairs, Reward


class Thirds(nn.SplitRule):
    """Cuts a cell in three, by the rank of its scores."""

    smallest = nn.Option(3, low=3)

    def divides(self, sizes, budget, run):
        return sizes >= self.smallest

    def cut(self, cells, run):
        segments, scores = cells.segments, run.score(self.inputs(cells, run), cells)
        place = segments.descending(scores).argsort() - segments.spread(segments.ptr[:-1])
        return nn.Cut(3 * place // segments.spread(segments.sizes), [cells.budget] * 3)


class Tournament(nn.Merge):
    """Each cell keeps one of its children's winners."""

    def __init__(self, settings, probe, run, scorer):
        super().__init__(settings, probe, run, scorer)
        self.judge = scorer(1)

    def forward(self, hierarchy, run):
        def keep(candidates):
            x, cells = run.batch.values[candidates.elements].float(), candidates.segments
            note_pooled(hierarchy, candidates.cell, cells.mean(x))
            picks = run.merge_chooser.pick(self.judge(x, cells.index), cells, candidates.instance)
            return candidates.elements[picks], nn.Segments(torch.ones_like(picks))

        return nn.walk_up(hierarchy, keep)


class Least(Task):
    def sample(self, size, rng):
        return rng.random(size)

    def batch_cost(self, batch, answers):
        return batch.x.new_zeros(batch.num_graphs).index_add(
            0, batch.batch[answers], batch.x[answers, 0]
        )

    def recipes(self):
        return {"default": Recipe(Thirds, Tournament, Settings(batch_size=4, max_size=20))}


def test_a_users_rule_and_merge_learn_and_are_saved(tmp_path):
    numbers = np.random.default_rng(0).random(300)
    models = (DiCoNet(Least, seed=seed, smallest=5) for seed in range(9))
    model = next(each for each in models if each.solve(numbers).cost > 0.5)
    model.fit(steps=40, lr=0.05, progress=False)
    model.save_pretrained(tmp_path)
    loaded = DiCoNet.from_pretrained(tmp_path, Least)
    found = loaded.solve(numbers)
    assert loaded.engine.rule.smallest == 5 and found.valid
    assert found.indices.tolist() == [numbers.argmin()] and found.cost == numbers.min()
    assert found.hierarchy.at_level(1).count.tolist() == [100] * 3
    assert found.hierarchy.x.shape[1] == 1 and len(found.tree.survivors(1)) == 3
    with pytest.raises(ValueError, match="smallest must be a whole number of at least 3"):
        DiCoNet(Least, smallest=1)
    with pytest.raises(TypeError, match="this recipe also has smallest"):
        DiCoNet(Least, smalest=4)


def test_batch_cost_trains_as_the_plain_cost_does():
    class Batched(OwnRecipe):
        def batch_cost(self, batch, labels):
            (u, v), total = batch.edge_index, batch.edge_weight.new_zeros(len(batch.k))
            return (
                total.index_add(0, batch.batch[u], batch.edge_weight * (labels[u] != labels[v])) / 2
            )

        def cost(self, instance, labels):
            raise AssertionError("training must not come here")

    costs = [
        [row["cost"] for row in DiCoNet(task).fit(steps=3, progress=False)]
        for task in (OwnRecipe, Batched)
    ]
    assert costs[0] == pytest.approx(costs[1])


def test_the_recipe_chooses_the_objective():
    class Either(Least):
        def target(self, instance):
            return [int(instance.x.argmin())]

        def recipes(self):
            return {
                each.__name__: Recipe(NoSplit, nn.Subset, objective=each)
                for each in (Pairs, Reward)
            }

    numbers = [np.full(4, 1000.0)]
    pairs, reward = (
        DiCoNet(Either, name).loss(numbers, details=True) for name in ("Pairs", "Reward")
    )
    assert pairs.cost < 20 and reward.cost > 100 and reward.loss.requires_grad


@pytest.mark.parametrize("merge", [nn.Label, nn.Collect])
def test_independent_sets_as_labels_and_as_a_selection(merge):
    class Sets(Task):
        def sample(self, size, rng):
            return nx.path_graph(size)

        def cost(self, instance, answer):
            return len(answer)

        def recipes(self):
            return {each.__name__: Recipe(nn.MaximalSet, each) for each in (nn.Label, nn.Collect)}

    graph = nx.gnp_random_graph(40, 0.2, seed=0)
    found = DiCoNet(Sets, merge.__name__).solve(graph, refine=True)
    chosen = np.flatnonzero(found.labels == 0) if merge is nn.Label else found.indices
    assert found.valid and not found.refined
    assert nx.is_dominating_set(graph, chosen) and not graph.subgraph(chosen).edges


def test_a_users_dropout_is_seeded_by_the_run():
    class Dropping(torch.nn.Linear):
        def __init__(self, channels):
            super().__init__(channels, 1)

        def forward(self, x, *structure):
            return super().forward(torch.nn.functional.dropout(x, 0.5, self.training))

    before, models = torch.get_rng_state(), [DiCoNet(OwnRecipe, split=Dropping) for _ in range(2)]
    for model in models:
        model.fit(steps=2, progress=False)
    assert same_weights(*models) and torch.equal(before, torch.get_rng_state())
