"""Lengths of edges across a batch, each by its own instance's metric."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from diconet_geo.solver.attempts import Job

from .metrics import METRICS
from .ways import coordinates


class Ruler:
    """Measures between the elements of `jobs`, numbered as in their packed batch."""

    def __init__(self, jobs: Sequence[Job], device: torch.device) -> None:
        points = [coordinates(job.instance).numpy()[job.seen.input_rows] for job in jobs]
        self.points = torch.from_numpy(np.concatenate(points)).to(device)
        names, metric = np.unique([job.instance.metric for job in jobs], return_inverse=True)
        self.metrics = [METRICS[name] for name in names]
        self.metric = torch.from_numpy(metric.repeat([len(each) for each in points])).to(device)

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        start, end, metric = self.points[a], self.points[b], self.metric[a]
        lengths = self.metrics[0](start, end)
        for number, measure in enumerate(self.metrics[1:], 1):
            lengths = measure(start, end).where(metric == number, lengths)
        return lengths
