"""Passes over an independent set whose cost is its weight."""

import numpy as np

from diconet_geo.solver.resplits.regions import Regions, Swaps, swapped


class WeighedRegions(Regions):
    """Knows what each swap gains without a call of `cost`, and so affords many more tries."""

    most_tries = 48

    def kept(self, job: int, chosen: np.ndarray, offers: list[Swaps]) -> np.ndarray:
        cutter, ranked = self.cutters[job], []
        weights = self.jobs[job].instance.node_weight.numpy()[cutter.seen.input_rows]
        for swaps in offers:
            gains = np.bincount(swaps.swap, np.where(swaps.joins, 1, -1) * weights[swaps.vertices])
            if gains.max() >= 0:
                ranked.append((gains.clip(min=0).sum(), swaps.only(gains[swaps.swap] >= 0)))
        for _, swaps in sorted(ranked, key=lambda offer: -offer[0]):
            chosen = swapped(cutter, chosen, swaps)
        return chosen
