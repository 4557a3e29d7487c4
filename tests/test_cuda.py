"""What needs a GPU. `make gpu` runs this file by itself, without conftest.py."""

import numpy as np
import pytest
import torch
import torch.distributed as dist

from diconet_geo import DiCoNet
from diconet_geo.api.pretrained import task_names

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
EVERY_TASK = pytest.mark.parametrize("task", task_names())


def draw(model, *sizes):
    rng = np.random.default_rng(0)
    return [model.task.sample_test(size, rng) for size in sizes]


@EVERY_TASK
def test_cuda_solves_like_the_cpu(task):
    on_cpu, model = DiCoNet.from_pretrained(task), DiCoNet.from_pretrained(task).to("cuda")
    batch = draw(model, 30, 400)
    for ours, reference in zip(model.solve_batch(batch), on_cpu.solve_batch(batch)):
        assert ours.valid and ours.cost == pytest.approx(reference.cost, rel=0.15)
    assert model.solve(batch[0], samples=3, passes=2).valid


@EVERY_TASK
def test_cuda_trains_and_saves(task, tmp_path):
    model = DiCoNet(task, batch_size=2).to("cuda")
    model.fit(steps=2, out=tmp_path, progress=False)
    assert model.loss(draw(model, 30)).is_cuda
    assert DiCoNet.from_pretrained(tmp_path).device.type == "cpu"


def test_a_step_goes_through_nccl(tmp_path):
    dist.init_process_group("nccl", (tmp_path / "store").as_uri(), world_size=1, rank=0)
    try:
        history = DiCoNet("knapsack").to("cuda").fit(steps=2, progress=False)
    finally:
        dist.destroy_process_group()
    assert len(history) == 2 and np.isfinite(history[-1]["loss"])
