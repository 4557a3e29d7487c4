"""The task `qubo` as a sampler of dimod's."""

from typing import Any

import dimod
import numpy as np

from diconet_geo import DiCoNet


class DiCoNetSampler(dimod.Sampler):
    """Samples with `model`; by default the shipped one."""

    def __init__(self, model: DiCoNet | None = None) -> None:
        self.model = DiCoNet.from_pretrained("qubo") if model is None else model

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in ("num_reads", "seed", "passes", "seconds")}

    @property
    def properties(self) -> dict[str, Any]:
        return {}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        num_reads: int | None = None,
        seed: int | None = None,
        passes: int | None = None,
        seconds: float | None = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Return one answer for each of `num_reads` seeds. `passes` and `seconds` are for each.

        By default there is one read, and the first seed is 0. Ctrl-C in the passes of one
        makes it the last.
        """
        self.remove_unknown_kwargs(**unknown)
        num_reads, seed = 1 if num_reads is None else num_reads, seed or 0
        if num_reads < 1:
            raise ValueError(f"num_reads must be at least 1, found {num_reads}")
        effort: dict[str, Any] = {"passes": passes, "seconds": seconds}
        reads = [self.model.solve(bqm, seed=seed, **effort)]
        while len(reads) < num_reads and not reads[-1].interrupted:
            reads.append(self.model.solve(bqm, seed=seed + len(reads), **effort))
        ones = np.array([each.answer for each in reads], np.int8)
        values = 2 * ones - 1 if bqm.vartype is dimod.SPIN else ones
        return dimod.SampleSet.from_samples_bqm((values, list(bqm.variables)), bqm)
