"""Nothing strays from the model's device, and the host waits per step, not per instance."""

import pytest
import torch
from conftest import draw, quietly, shipped
from torch.overrides import TorchFunctionMode

from diconet_geo import DiCoNet

WAITS = {
    "item",
    "tolist",
    "cpu",
    "nonzero",
    "unique",
    "__bool__",
    "__int__",
    "__float__",
    "__iter__",
}
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Waits(TorchFunctionMode):
    """Counts the calls that would make the host wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        indices = args[1] if function.__name__ in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        masked = any(isinstance(i, torch.Tensor) and i.dtype == torch.bool for i in indices)
        self.count += masked or function.__name__ in WAITS
        return function(*args, **(kwargs or {}))


def test_host_synchronisations_do_not_grow_with_the_batch(task):
    model, solving, training = shipped(task), [], []
    instance = model.task.example(300 if task == "convex_hull" else 40)
    for copies in (2, 16):
        torch.manual_seed(0)
        with Waits() as waits:
            model.solve_batch([instance] * copies)
        solving.append(waits.count)
        with Waits() as waits:
            model.loss([instance] * copies)
        training.append(waits.count)
    assert 0 < solving[0] == solving[1]
    assert training[1] < 2 * training[0]  # the deepest of more sampled trees is a little deeper


def test_no_tensor_is_made_on_the_default_device(task):
    for recipe in shipped(task).task.recipes():
        model = DiCoNet(task, recipe, leaf_size=4, rollouts=2)
        batch = draw(model, 20, 41)
        expected = quietly(model.solve_batch, batch, samples=2)
        with torch.device("meta"):
            found = quietly(model.solve_batch, batch, samples=2)
            assert model.loss(batch).isfinite()
        assert [s.answer.tolist() for s in found] == [s.answer.tolist() for s in expected]


@cuda
def test_cuda_solves_like_the_cpu(task):
    model = DiCoNet.from_pretrained(task).to("cuda")
    batch = draw(model, 30, 400)
    for ours, reference in zip(model.solve_batch(batch), shipped(task).solve_batch(batch)):
        assert ours.valid and ours.cost == pytest.approx(reference.cost, rel=0.15)
    assert model.solve(batch[0], samples=3).valid


@cuda
def test_cuda_trains_and_saves(task, tmp_path):
    model = DiCoNet(task, batch_size=2).to("cuda")
    model.fit(steps=2, out=tmp_path, progress=False)
    assert model.loss(draw(model, 30)).is_cuda
    assert DiCoNet.from_pretrained(tmp_path).device.type == "cpu"
