"""Training learns, survives interruptions, and runs on several processes."""

import csv
import multiprocessing
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import POSIX, draw, same_weights

from diconet_geo import DiCoNet
from diconet_geo.tasks.sorting import Sorting
from diconet_geo.training.checkpoint import Checkpoint

SMALL = {"batch_size": 2, "rollouts": 2, "max_size": 12}


def test_validation_keeps_the_starting_weights_if_nothing_beats_them():
    model = DiCoNet.from_pretrained("knapsack", batch_size=2)
    data = draw(model, *[40] * 30)
    history = model.fit(data[:5], validation=data[5:], steps=3, lr=5.0, progress=False)
    assert "val_cost" in history[-1] and same_weights(model, DiCoNet.from_pretrained("knapsack"))


def test_a_non_finite_loss_never_reaches_the_weights():
    class Broken(Sorting):
        def features(self, cells):
            return super().features(cells) * torch.nan

    model = DiCoNet(Broken(), **SMALL)
    with pytest.warns(UserWarning, match="skipped"), pytest.raises(ValueError, match="not finite"):
        model.fit(steps=50, progress=False)
    assert same_weights(model, DiCoNet(Broken(), **SMALL))


@pytest.mark.parametrize("request_to_stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_a_checkpoint_that_resumes_exactly(request_to_stop, tmp_path):
    class Interrupted(Sorting):
        calls = 0

        def training_costs(self, instances, answers):
            self.calls += 1
            if self.calls == 3:
                signal.raise_signal(request_to_stop)
            return super().training_costs(instances, answers)

    options = {"steps": 8, "validation": [np.arange(9.0)], "progress": False}
    with pytest.raises(KeyboardInterrupt):
        DiCoNet(Interrupted(), **SMALL).fit(out=tmp_path, **options)
    assert Checkpoint.read(tmp_path).state.step == 3
    resumed, straight = DiCoNet("sorting", seed=7, **SMALL), DiCoNet("sorting", **SMALL)
    with pytest.raises(ValueError, match="started with steps=8"):
        resumed.fit(out=tmp_path, resume=True, steps=9)
    with pytest.raises(ValueError, match="with a validation set; pass it again"):
        resumed.fit(out=tmp_path, resume=True)
    with pytest.raises(ValueError, match="the same validation set"):
        resumed.fit(out=tmp_path, resume=True, validation=[np.arange(9.0) + 1])
    assert not (tmp_path / "model.safetensors").exists()
    histories = resumed.fit(out=tmp_path, resume=True, **options), straight.fit(**options)
    assert same_weights(resumed, straight)
    assert [row["loss"] for row in histories[0]] == [row["loss"] for row in histories[1]]
    with (tmp_path / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 8 and all(
        rows[-1][name] for name in ("loss", "val_cost", "balance", "depth")
    )


def test_resuming_with_other_inputs_is_refused(tmp_path):
    model, items = DiCoNet("knapsack", **SMALL), np.random.default_rng(0).random((2, 9, 2))
    for data, out in ((None, tmp_path / "sampled"), (items, tmp_path / "given")):
        model.fit(data, steps=1, out=out, capacity=2, progress=False)
        with pytest.raises(ValueError, match="cannot resume: pass the same"):
            model.fit(data, out=out, resume=True, capacity=3)
        assert len(model.fit(data, out=out, resume=True, capacity=2.0, progress=False)) == 1
    with pytest.raises(ValueError, match="the same training data"):
        model.fit(items[::-1], out=out, resume=True, capacity=2)


def test_a_folder_that_a_live_run_holds_is_refused(tmp_path):
    class Intruded(Sorting):
        def training_costs(self, instances, answers):
            with pytest.raises(ValueError, match="in use by a run"):
                DiCoNet("sorting", **SMALL).fit(out=tmp_path, resume=True)
            return super().training_costs(instances, answers)

    assert len(DiCoNet(Intruded(), **SMALL).fit(steps=1, out=tmp_path, progress=False)) == 1


@pytest.mark.parametrize("name", ["convex_hull", "clustering"])
def test_distributed_data_parallel_needs_no_flag(name, tmp_path):
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        model = torch.nn.parallel.DistributedDataParallel(DiCoNet(name))
        for size in (5, 40, 5):
            model(draw(model.module, size)).loss.backward()
        assert all(each.grad is not None for each in model.parameters())
        del model  # if it outlives the group, it may wait for gloo's threads while holding the GIL
    finally:
        torch.distributed.destroy_process_group()


@POSIX
@pytest.mark.skipif(torch.cuda.is_available(), reason="a forked child lacks autograd's threads")
def test_after_kill_9_resume_ends_with_the_same_weights(tmp_path, cli, monkeypatch):
    train = ["train", "sorting", "--out", str(tmp_path), "--device", "cpu"]
    options = ["--steps", "60", *(f"--set={name}={value}" for name, value in SMALL.items())]
    run = multiprocessing.get_context("fork").Process(target=cli, args=(*train, *options))
    with monkeypatch.context() as patch:
        patch.setattr("diconet_geo.training.loop.CHECKPOINT_SECONDS", 0)
        run.start()
    metrics = tmp_path / "metrics.csv"
    while run.is_alive() and not (metrics.exists() and metrics.read_text().count("\n") > 3):
        time.sleep(0.01)
    run.kill()
    run.join()
    assert 0 < Checkpoint.read(tmp_path).state.step < 60
    assert cli(*train, "--resume")[0] == 0
    straight = DiCoNet("sorting", **SMALL)
    straight.fit(steps=60, progress=False)
    assert same_weights(DiCoNet.from_pretrained(tmp_path), straight)


def test_tensorboard_gets_the_metrics(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    DiCoNet("sorting", **SMALL).fit(steps=3, out=tmp_path, progress=False)
    assert len(events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")) == 3


RANK_SCRIPT = """
import json, os, sys
from pathlib import Path
from diconet_geo import DiCoNet
from diconet_geo.cli import main
from diconet_geo.tasks.convex_hull import ConvexHull

rank, folder, fit = int(os.environ["RANK"]), Path(sys.argv[1]), DiCoNet.fit
ConvexHull.sample = lambda self, size, rng: rng.random((60 if rank else 5, 2))  # 5 never split

def watched(model, *args, **options):
    history = fit(model, *args, **options)
    model.save_pretrained(folder / f"rank{rank}")
    return history

DiCoNet.fit = watched
fit(DiCoNet("sorting", seed=rank), steps=2, out=folder / "shared", progress=False)
assert DiCoNet.from_pretrained(folder / "shared").runs[0]["steps"] == 2
main(["train", "convex_hull", "--steps=3", "--set=batch_size=2", "--device=cpu", f"--seed={rank}",
      f"--out={folder}/out{rank}"])
"""


#: The ranks are forked from a launcher that has already loaded the package.
TORCHRUN = "import diconet_geo.model, torch.distributed.run as run; run.main()"


@POSIX
def test_ranks_with_trees_of_different_depth_end_with_identical_weights(tmp_path, file):
    launch = "--nproc-per-node 2 --start-method fork --run-path --local-addr 127.0.0.1"
    launch += " --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    command = [sys.executable, "-c", TORCHRUN, *launch.split(), file(RANK_SCRIPT, "ranks.py")]
    subprocess.run([*command, tmp_path], check=True, timeout=200)
    first, second, saved = (
        DiCoNet.from_pretrained(tmp_path / n) for n in ("rank0", "rank1", "out0")
    )
    assert same_weights(first, second) and same_weights(first, saved)
    assert not same_weights(first.engine.split, DiCoNet("convex_hull").engine.split)
    assert not (tmp_path / "out1").exists()


def test_a_run_begun_under_other_defaults_resumes_with_its_own(tmp_path):
    saved = Path(__file__).parent / "fixtures" / "format2" / "interrupted_partition"
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    resume = {"validation": [nx.path_graph(8)], "out": tmp_path, "resume": True, "progress": False}
    with pytest.raises(ValueError, match="started with rounds=12, found 5"):
        DiCoNet("partition", rounds=5).fit(**resume)
    model = DiCoNet("partition", min_size=40, max_size=40, batch_size=2)
    assert [row["step"] for row in model.fit(**resume)] == [1, 2, 3, 4]
    assert model.settings.pooled and model.settings.options["band"] == 3
