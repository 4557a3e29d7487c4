"""The losses, against plain recursive and dense transcriptions of the equations."""

import itertools

import numpy as np
import pytest
import torch
from conftest import draw

from diconet_geo import DiCoNet, Recipe, Settings, Task, nn
from diconet_geo.core.networks import Step, columns, end_gaps, squash
from diconet_geo.engines.tree.merges import EPSILON
from diconet_geo.tasks.convex_hull import ConvexHull
from diconet_geo.training import Pairs


class FixedTree(ConvexHull):
    def recipes(self):
        settings = Settings(training_leaf_size=4, rollouts=1, quantize=0.5)
        return {
            merge.__name__: Recipe(nn.Halves, merge, settings) for merge in (nn.Cycle, nn.Product)
        }


def hull_case(recipe):
    model = DiCoNet(FixedTree(), recipe, seed=3)
    instance = model.task.example(14)
    return model, instance, model.task.target(instance).tolist()


def test_the_survival_loss_equals_a_plain_recursion():
    model, instance, target = hull_case("Cycle")
    merge, points = model.engine.merge, instance.x

    def decode(left, right, root):
        rows = left + right
        mean = points[rows].mean(0, keepdim=True)
        scale = (points[rows] - mean).abs().mean(0, keepdim=True)
        z = squash((points - mean) / scale)
        keys = merge.embed(z)
        pooled = [keys[child].mean(0) if child else 0 * keys[0] for child in (left, right)]
        state, picks, loss = merge.start(torch.cat(pooled)).tanh(), [], 0
        missed = dict.fromkeys(rows, 1)
        while True:
            options = [row for row in rows if row not in picks[1:]]
            one, x = nn.Segments(torch.tensor([len(options)])), points[options]
            if picks:
                step = Step(x, one, points[picks[-1:]], points[picks[-2:][:1]], mean, scale)
                closes = torch.tensor(options) == picks[0]
                scores = merge.relation(
                    torch.cat([model.task.pair_features(step), closes[:, None]], 1)
                )
                scores = scores.masked_fill(closes & (len(picks) == 1), -1e9)
            else:
                gaps = columns(end_gaps(x[:, 0], one) + end_gaps(x[:, 1], one))
                scores = merge.opening(torch.cat([z[options], gaps], 1))
            p = dict(zip(options, (scores + keys[options] @ state / len(state)).softmax(0)))
            pick = [*target, target[0]][len(picks)] if root else max(p, key=p.get)
            loss = loss - p[pick].log()
            missed |= {row: missed[row] * (1 - p[row]) for row in options}
            if picks and pick == picks[0]:
                break
            picks.append(pick)
            state = merge.decoder(keys[pick], state)
        wanted = [row for row in rows if row in target]
        loss = loss if root else -sum((1 - missed[row]).log() for row in wanted)
        return picks + [row for row in wanted if row not in picks], loss

    def solve(rows, root=False):
        if len(rows) <= 4:
            return decode(rows, [], root)
        (left, a), (right, b) = solve(rows[: len(rows) // 2]), solve(rows[len(rows) // 2 :])
        kept, loss = decode(left, right, root)
        return kept, loss + a + b

    expected = solve(list(range(14)), root=True)[1]
    torch.testing.assert_close(model.loss([instance]), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("soft", [True, False])
def test_the_papers_loss_equals_a_dense_product_of_matrices(soft):
    model, instance, target = hull_case("Product")
    net, x = model.engine.merge, instance.x
    x = (4 * (x - x.amin(0)) / (x.amax(0) - x.amin(0)) - 2).float()

    def pointer(children, teach=False):
        """Return Γ of one merge: with the end's column if taught, otherwise as it is composed."""
        y = torch.cat(children)
        middle, scale = (y.amax(0) + y.amin(0)) / 2, ((y.amax(0) - y.amin(0)) / 4).clamp(min=1e-3)
        embedded = [net.embed((child - middle) / scale) for child in children]
        keys = [net.encoder(each)[0] + each for each in embedded]
        finals = [each[-1] for each in keys] + [0 * keys[0][0]] * (2 - len(keys))
        state, fed = net.start(torch.cat(finals)).tanh()[None], torch.zeros(2)
        keys, rows, free = torch.cat([*keys, net.end[None]]), [], torch.ones(len(y), dtype=bool)
        while len(rows) <= len(target) if teach else free.any():
            state = net.decoder(net.embed(fed)[None], state)[1]
            u = keys @ net.query(state[0])
            if teach:
                fed = (x[target[len(rows) % len(target)]] - middle) / scale
                rows.append(u.softmax(0))
                continue
            scores = u[:-1].masked_fill(~free, -torch.inf)
            if rows and u[-1] >= scores.max():
                break
            rows.append(scores.softmax(0))
            free[scores.argmax()] = False
            fed = (y[scores.argmax()] - middle) / scale
        return torch.stack(rows)

    outputs, product = list(x.split([3, 4, 3, 4])), torch.eye(14)
    for groups in ([[0], [1], [2], [3]], [[0, 1], [2, 3]]):
        inputs = [[outputs[i] for i in group] for group in groups]
        gammas = carried = [pointer(children) for children in inputs]
        if not soft:
            carried = [torch.eye(g.shape[1])[g.argmax(1)] for g in gammas]
            floors = [min(EPSILON ** (1 / 3), 0.01 / g.shape[1]) for g in gammas]
            gammas = [g * (1 - g.shape[1] * e) + e for g, e in zip(carried, floors)]
        outputs = [g @ torch.cat(children) for g, children in zip(carried, inputs)]
        product = torch.block_diag(*gammas) @ product
    root = pointer(outputs, teach=True)
    expected = (
        -(root[:-1, :-1] @ product)[range(len(target)), target].log().sum() - root[-1, -1].log()
    )
    found = Pairs(model.engine)([instance], progress=0.0 if soft else 1.0).loss
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)


class Linear(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.w = torch.nn.Parameter(torch.tensor([0.7, -0.2]))

    def forward(self, x, cell, edge_index, edge_attr):
        return self.w[0] * x[:, 0] + self.w[1]


class Quarters(Task):
    parts = 4

    def sample(self, size, rng):
        return rng.random(size)

    def features(self, cells):
        return cells.values.float()

    def cost(self, instance, labels):
        return float(labels[0] == labels[1]) + 0.3 * float(labels[2]) - float(labels[1] == 3)


def test_the_reinforce_gradient_matches_the_exact_expectation():
    x = torch.tensor([-1.0, 0.5, 2.0])
    model = DiCoNet(Quarters(), split=Linear, rounds=0, rollouts=4, standardize=False)
    w = model.engine.split.w
    p, expected = (w[0] * x + w[1]).sigmoid(), 0
    for bits in itertools.product([0, 1], repeat=6):
        first, second = torch.tensor(bits).view(2, 3)
        chance = (
            torch.where(first == 1, p, 1 - p).prod() * torch.where(second == 1, p, 1 - p).prod()
        )
        shares_its_cell = (first[:, None] == first).sum(1) > 1  # a lone element is not split again
        expected = expected + chance * model.task.cost(None, 2 * first + second * shares_its_cell)
    exact = torch.autograd.grad(expected, w)[0]
    torch.manual_seed(0)
    estimate = torch.autograd.grad(model.loss([x] * 5000), w)[0]
    assert exact.abs().min() > 0.04
    torch.testing.assert_close(estimate, exact, atol=0.02, rtol=0)


def test_the_regulariser_is_minus_the_variance_of_the_split_probabilities():
    class Flat(Quarters):
        parts = 2

        def cost(self, instance, labels):
            return 0

    x = torch.tensor([-1.0, 0.5, 2.0])
    model = DiCoNet(Flat(), split=Linear, rounds=0, balance=3.0)
    expected = -3 * (0.7 * x - 0.2).sigmoid().var(correction=0)
    torch.testing.assert_close(model.loss([x]), expected)


def test_loss_draws_from_torchs_generator_and_reaches_every_network(task):
    model = DiCoNet(task)
    sizes = (400, 450) if task == "max_cut" else (40, 45)  # small cuts are all optimal, and tie
    batch, losses = draw(model, *sizes), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        losses.append(model.loss(batch))
    assert losses[0] == losses[1] != losses[2]
    losses[0].backward()
    for part in (model.engine.split, model.engine.merge):
        grads = [p.grad for p in part.parameters()]
        assert not grads or sum(g.abs().sum() for g in grads if g is not None) > 0


def test_y_replaces_the_target():
    model = DiCoNet("convex_hull", "flat")
    instance = model.task.example(12)
    plain = model.loss([instance])
    instance.y = torch.from_numpy(model.task.target(instance))
    assert model.loss([instance]) == plain
    instance.y = instance.y.flip(0)
    assert model.loss([instance]) != plain
    instance.y = np.array([0, 99])
    with pytest.raises(ValueError, match=r"Data.y must give distinct indices from 0 to 11"):
        model.loss([instance])
